//! Turns faults into findings: the value chain, the pattern over threads, the host's side and the likely cause.
//!
//! All wording of findings is here. Nothing in this crate runs before a fault, except [`Explainer::shadowed_symbols`].

mod api;
mod chain;
mod device;
mod draft;
mod gaps;
mod host;
mod input;
mod kernel;
mod python;
mod sizing;
mod source;
mod subject;
mod words;

pub use gaps::*;
pub use host::is_user_file;
pub use input::*;
pub use words::kernel_name;

use draft::{Desk, Draft, Library};
use emulator::{Fault, Kernel, Launch, Object, Stop};
use report::{Event, Finding, Kind, Location, Reporter};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What makes two faults the same mistake: the kind, and the places involved.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Lines(Kind, Vec<Location>),
    /// For code without line information.
    Sites(Kind, String, emulator::SiteId),
    Call(Kind, HostCall),
}

/// Writes and sends the findings of one process, each once.
#[derive(Default)]
pub struct Explainer {
    library: Library,
    /// The id of the finding for each mistake.
    reported: FxHashMap<Key, u64>,
    /// See [`Explainer::late_call`].
    late_calls: FxHashMap<Key, Finding>,
}

const _: fn() = || {
    fn is_send<T: Send>() {}
    is_send::<Explainer>();
};

impl Explainer {
    /// Notes a unit's source files. They are searched for host code too, if the program has no line table.
    pub fn add_ptx(&mut self, unit: &ptx::Module) {
        let files = unit.files.values().filter(|path| host::is_user_file(path));
        self.library.resolver.get_mut().add_device_files(files);
    }

    /// The innermost frame in the user's own code.
    pub fn locate(&mut self, stack: &HostStack) -> Option<Location> {
        self.library.frames(&HostCall { api: "", stack: stack.clone() }).location()
    }

    /// Reports the faults of a launch that has just run.
    pub fn kernel_faults(&mut self, reporter: &Reporter, faults: &[Fault], mut context: LaunchContext) {
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        let mut drafts: Vec<(Vec<Key>, Draft)> = Vec::new();
        let mut repeated = Vec::new();
        let launch = context.launch;
        let keyed: Vec<(&Fault, Key)> = faults
            .iter()
            .filter(|fault| {
                reporter.wants(kernel::kind(fault))
                    && !kernel::follows_from_overrun(desk, &launch.kernel, fault, faults)
            })
            .map(|fault| (fault, kernel::key(desk, &launch.kernel, fault)))
            .collect();
        // The process may be killed while it explains, so the facts go first.
        let new: Vec<_> = keyed.iter().filter(|(_, key)| !self.reported.contains_key(key)).collect();
        let has_news = !new.is_empty();
        if has_news {
            reporter.provisional(new.iter().map(|(fault, _)| kernel::bare_facts(desk, fault, launch)));
        }
        for (fault, key) in keyed {
            if let Some(&id) = self.reported.get(&key) {
                repeated.push(id);
            } else if !drafts.iter().any(|(keys, _)| keys.contains(&key)) {
                let draft = kernel::explain(desk, fault, &mut context);
                match drafts.iter_mut().find(|(_, earlier)| earlier.has_same_mistake(&draft)) {
                    Some((keys, earlier)) => {
                        keys.push(key);
                        earlier.absorb(desk, draft);
                    }
                    None => drafts.push((vec![key], draft)),
                }
            }
        }
        repeated.sort_unstable();
        repeated.dedup();
        repeated.into_iter().for_each(|id| reporter.send(Event::Repeat { id, times: 1 }));
        for (keys, draft) in drafts {
            let id = reporter.finding(draft.finish());
            self.reported.extend(keys.into_iter().map(|key| (key, id)));
        }
        if has_news {
            reporter.provisional([]);
        }
    }

    /// Says whether the facts make a finding.
    pub fn host_fault(&mut self, reporter: &Reporter, fault: &HostFault) -> bool {
        api::note_failed_allocation(&mut self.library, fault);
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        if !reporter.wants(api::kind(fault)) || api::is_harmless(desk, fault) {
            return false;
        }
        let key = api::key(desk, fault);
        match self.reported.get(&key) {
            Some(&id) => reporter.send(Event::Repeat { id, times: 1 }),
            None => drop(self.reported.insert(key, reporter.finding(api::explain(desk, fault).finish()))),
        }
        true
    }

    /// Reports a call that failed during the exit, unless [`Explainer::withdraw_late_calls`] follows.
    pub fn late_call(&mut self, reporter: &Reporter, fault: HostFault) {
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        let key = api::key(desk, &fault);
        if reporter.wants(api::kind(&fault)) && !self.late_calls.contains_key(&key) {
            self.late_calls.insert(key, api::explain(desk, &fault).finish());
            reporter.provisional(self.late_calls.values().cloned());
        }
    }

    pub fn withdraw_late_calls(&mut self, reporter: &Reporter) {
        if !std::mem::take(&mut self.late_calls).is_empty() {
            reporter.provisional([]);
        }
    }

    /// Reports the blocks of the device heap that are still live, by the line that allocated them.
    pub fn heap_leaks(&mut self, reporter: &Reporter, blocks: &[Arc<Object>]) {
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        for draft in kernel::heap_leaks(desk, blocks).into_iter().filter(|_| reporter.wants(Kind::Leak)) {
            reporter.finding(draft.finish());
        }
    }

    /// Reports parameters that hide `__device__` variables, and such variables that `call` passes by value.
    pub fn shadowed_symbols(&mut self, reporter: &Reporter, kernel: &Arc<Kernel>, call: &HostCall) {
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        let draft = reporter.wants(Kind::ShadowedSymbol).then(|| api::shadowed_symbols(desk, kernel, call));
        if let Some(finding) = draft.flatten().map(Draft::finish) {
            let key = Key::Lines(finding.kind, finding.location.iter().cloned().collect());
            self.reported.entry(key).or_insert_with(|| reporter.finding(finding));
        }
    }

    /// Reports that a launch was not checked to its end.
    pub fn stop(&mut self, reporter: &Reporter, stop: &Stop, launch: &Launch, call: &HostCall) {
        let desk = Desk { library: &self.library, settings: reporter.settings() };
        reporter.incomplete(kernel::stopped(desk, stop, launch, call));
    }
}
