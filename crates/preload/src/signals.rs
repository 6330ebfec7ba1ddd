//! Faults of host code on CUDA's memory, and Ctrl-C. Whatever is not cuwhy's goes on to the program's own handler.
#![allow(unsafe_code)]

use crate::session::{self, Session};
use libc::{SIGBUS, SIGINT, SIGSEGV, SIGTRAP, c_int, siginfo_t, ucontext_t};
use model::HostStack;
use process::processor::{Fault, Interrupted};
use process::signals::{on_roomy_stack, pass_on};
use report::Event;
use runtime::Touch;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// This many steps take about a second.
const NOTICEABLE_STEPS: u64 = 200_000;

thread_local! {
    /// The addresses whose pages are open for the one instruction that is being stepped over. A gather has the most.
    static STEPPING: Cell<[u64; 32]> = const { Cell::new([0; 32]) };
}

fn take_over(signal: c_int) {
    process::signals::take_over(signal, handle);
}

pub fn install() {
    [SIGSEGV, SIGBUS, SIGINT].into_iter().for_each(take_over);
}

/// Gets ahead of any handler that the program has installed since, which would take a protected page for a crash.
pub fn reclaim() {
    take_over(SIGSEGV);
}

/// Gives the program the Ctrl-C that stopped a launch.
pub fn deliver_interrupt() {
    // SAFETY: raising a signal has no precondition.
    unsafe { libc::raise(SIGINT) };
}

extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the kernel passes both structures, and errno is the thread's own.
    let (mut thread, errno) = unsafe { (Interrupted::new(info, context), *libc::__errno_location()) };
    let handled = session::existing().filter(|_| !session::is_forked()).is_some_and(|session| match signal {
        SIGINT => session.activity.interrupt(),
        SIGTRAP => end_step(session, &mut thread),
        _ => match thread.fault() {
            Fault::Protected { address, write } => page_fault(session, address, write, &mut thread),
            Fault::Foreign { addresses, write } => {
                blame(session, &addresses, write);
                false
            }
            Fault::Other => false,
        },
    });
    // SAFETY: as above.
    unsafe { *libc::__errno_location() = errno };
    if !handled {
        pass_on(signal, info, context);
    }
}

pub fn interrupted_stack() -> HostStack {
    HostStack::new(process::stack::uncached(), process::python::frames_behind)
}

/// If the runtime is busy, its next call reports them.
pub fn report_races(session: &Session) {
    if session.watch.has_news() && !session::is_in_runtime() {
        on_roomy_stack(|| _ = session.try_with(1, runtime::Runtime::report_host_races));
    }
}

fn page_fault(session: &Session, address: u64, write: bool, thread: &mut Interrupted) -> bool {
    match session.watch.touch(address..address + 1, write, &interrupted_stack) {
        Touch::Foreign if blame(session, &[address], Some(write)) && crate::arenas::open_page(address) => {}
        Touch::Foreign => return false,
        Touch::Step => note_open_page(address),
        Touch::Retry => report_races(session),
    }
    if STEPPING.get()[0] != 0 {
        begin_step(thread);
    }
    true
}

fn note_open_page(address: u64) {
    let mut open = STEPPING.get();
    open.iter_mut().find(|slot| **slot == 0).into_iter().for_each(|slot| *slot = address);
    STEPPING.set(open);
}

fn tell(event: Event) {
    on_roomy_stack(|| {
        if let Some(reporter) = process::run::reporter() {
            reporter.send(event);
        }
    });
}

fn begin_step(thread: &mut Interrupted) {
    static STEPS: AtomicU64 = AtomicU64::new(0);
    take_over(SIGTRAP);
    if !thread.begin_step() {
        // The pages stay open.
        STEPPING.take();
        tell(Event::BlindSpot("early host accesses to a page after one that cuwhy could not step over".into()));
    } else if STEPS.fetch_add(1, Relaxed) == NOTICEABLE_STEPS {
        let text = "the host works on the same pages as unfinished device work, which is slow under cuwhy; \
            give each side its own allocation to avoid that";
        tell(Event::Note(text.into()));
    }
}

fn end_step(session: &Session, thread: &mut Interrupted) -> bool {
    let open = STEPPING.take();
    if open[0] != 0 {
        open.into_iter()
            .filter(|address| *address != 0)
            .for_each(|address| session.watch.restore(address..address + 1));
        thread.end_step();
    }
    open[0] != 0
}

/// Reports the first of `addresses` that is in or beside CUDA's memory. Says whether the program may go on.
fn blame(session: &Session, addresses: &[u64], write: Option<bool>) -> bool {
    let mut survives = false;
    if !session::is_in_runtime() {
        let stack = interrupted_stack();
        let report = |runtime: &mut runtime::Runtime| {
            let found = addresses.iter().find(|address| runtime.host_touched(**address, write, stack.clone()));
            found.is_some_and(|address| runtime.is_beside_shared_memory(*address))
        };
        on_roomy_stack(|| survives = session.try_with(1000, report) == Some(true));
    }
    survives
}
