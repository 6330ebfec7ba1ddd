//! The launch that is running, for Ctrl-C, for showing progress, and for a process that ends inside it.

use emulator::{Control, Launch};
use report::{Device, Reporter, SharedPulse};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};

pub struct Activity {
    reporter: Arc<Reporter>,
    /// For launches that run beside the program, of which the command line is not to know.
    hidden: Option<SharedPulse>,
    is_emulating: AtomicBool,
    /// Ctrl-C has stopped a launch, and the program has not had its signal yet.
    owes_signal: AtomicBool,
    /// The kernels' names as in the source, by their mangled ones.
    names: Mutex<FxHashMap<String, String>>,
}

impl Activity {
    pub(crate) fn new(reporter: Arc<Reporter>) -> Self {
        let (is_emulating, owes_signal, names) = Default::default();
        let hidden = (reporter.settings().device == Device::Gpu).then(SharedPulse::unshared);
        Activity { reporter, hidden, is_emulating, owes_signal, names }
    }

    /// Asks the running launch to stop and say where it is. Gives false if there is none. Safe in a signal handler.
    pub fn interrupt(&self) -> bool {
        let pulse = self.reporter.existing_pulse().filter(|_| self.is_emulating.load(SeqCst));
        let stops = pulse.is_some_and(|pulse| !pulse.interrupt.swap(true, SeqCst));
        self.owes_signal.fetch_or(stops, SeqCst);
        stops
    }

    /// Whether Ctrl-C has stopped a launch since the last call.
    pub fn take_interrupt(&self) -> bool {
        let owed = self.owes_signal.load(SeqCst) && self.owes_signal.swap(false, SeqCst);
        if owed {
            self.reporter.pulse().interrupt.store(false, SeqCst);
        }
        owed
    }

    /// The process counts as inside the launch until [`Activity::settle`], which follows the report of its faults.
    pub(crate) fn during<T>(&self, launch: &Launch, run: impl FnOnce(&Control) -> T) -> T {
        let (pulse, mangled) = (self.hidden.as_deref().unwrap_or_else(|| self.reporter.pulse()), launch.kernel.name());
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        if !names.contains_key(mangled) {
            names.insert(mangled.to_owned(), checks::kernel_name(mangled));
        }
        pulse.begin_launch(&names[mangled], launch.blocks());
        self.is_emulating.store(true, SeqCst);
        let result = run(&Control { interrupt: &pulse.interrupt, blocks_done: &pulse.blocks_done });
        self.is_emulating.store(false, SeqCst);
        result
    }

    pub(crate) fn settle(&self) {
        self.hidden.as_deref().or(self.reporter.existing_pulse()).inspect(|pulse| pulse.busy.store(false, SeqCst));
    }
}
