//! The preloaded library that checks a program on a real GPU.
//!
//! It stands between the program and NVIDIA's driver. Modules are loaded in their checked form, launches get the
//! bounds of their arguments, and a fault's records become the same findings as on the emulator. The other checks come from
//! replays of some launches, on another thread.

mod allocations;
mod calls;
mod compile;
mod contexts;
mod driver;
mod findings;
mod graphs;
mod indexes;
mod intercept;
mod launches;
mod lifetime;
mod modules;
mod peek;
mod python;
mod quarantine;
mod replays;
mod state;
mod transfers;
mod watch;

use calls::Call;
use process::run::reporter;
use report::{Cause, Event, Incomplete};
use runtime::Status;
use state::State;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, OnceLock};

static STATE: OnceLock<Mutex<State>> = OnceLock::new();

thread_local! {
    /// The thread is in a call already, so any further one is the driver's own.
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// The lock is not held while the program's own call waits for the GPU, so that its other threads can go on.
fn state() -> MutexGuard<'static, State> {
    let start = || {
        let reporter = reporter().expect("calls are handled only under cuwhy");
        // The library has its own copy of the standard library, so this does not touch a Rust program's hook.
        std::panic::set_hook(Box::new(|panic| {
            reporter.incomplete(Incomplete::new(Cause::Internal, format!("cuwhy {panic}")))
        }));
        reporter.send(Event::Attached);
        process::blocks::track();
        lifetime::started();
        Mutex::new(State::new(reporter))
    };
    process::python::lock(STATE.get_or_init(start))
}

fn handle(call: Call) -> Status {
    let result = if reporter().is_none() || lifetime::is_forked() || INSIDE.replace(true) {
        call.forward()
    } else {
        let result = catch_unwind(AssertUnwindSafe(|| call.handle()));
        INSIDE.set(false);
        result.unwrap_or(Err(Status::UNKNOWN))
    };
    result.err().unwrap_or(Status::SUCCESS)
}
