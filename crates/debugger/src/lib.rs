//! The debugger, inside the debugged process. The command line's prompt and adapter drive it through `report::debug`.
//!
//! **Method.** A kernel is marked so that its lines can be seen and its variables lie in memory (`marks`, `code`). A
//! launch is then looked at in a copy of its memory, before it runs for the program. Nothing is kept of a run but a
//! place in it: each command runs the block in focus again from its start, so going back is no harder than going on
//! (`tape`, `motion`, `inspect`). The launch runs for the program, under all checks, when a motion meets a fault or
//! the launch's end, and its findings become places to stop at (`findings`).
//!
//! **Order.** Blocks run one after another, and the threads of a block together. That is one order that a GPU may take.

mod code;
mod copies;
mod expression;
mod findings;
mod focus;
mod inspect;
mod marks;
mod motion;
mod session;
mod tape;
mod triggers;

use emulator::{Control, Fault, Kernel, Launch};
use explain::why::Inquiry;
use model::HostCall;
use report::debug::Line;
use std::sync::Arc;

/// The variables that marking adds take stack too.
const LEAST_STACK: u64 = 1 << 16;

/// What the debugger needs of the runtime during one launch.
pub trait Debuggee {
    fn inquire(&mut self, ask: &mut dyn FnMut(Inquiry));

    /// Lets Ctrl-C interrupt `run`, and not the program.
    fn attend(&mut self, run: &mut dyn FnMut(&Control));

    /// Runs the launch for the program. Gives the fault behind each new finding, with the finding's id.
    fn check(&mut self) -> Vec<(Fault, u64)>;
}

/// What lasts from launch to launch.
#[derive(Default)]
pub struct Debugger {
    /// Each original, and its marked form.
    units: Vec<(Arc<ptx::Module>, Arc<ptx::Module>)>,
    kernels: Vec<(Arc<Kernel>, Arc<code::Code>)>,
    watches: Vec<triggers::Watch>,
}

impl Debugger {
    /// The launch to run in this one's place. The program runs marked code too, so that it computes just what is shown.
    pub fn marked(&mut self, launch: &Launch) -> Launch {
        let kernel = self.code(&launch.kernel).kernel.clone();
        Launch { kernel, stack_limit: launch.stack_limit.max(LEAST_STACK), ..launch.clone() }
    }

    fn code(&mut self, kernel: &Arc<Kernel>) -> Arc<code::Code> {
        let is_it = |(own, code): &&(Arc<Kernel>, Arc<code::Code>)| {
            Arc::ptr_eq(own, kernel) || Arc::ptr_eq(&code.kernel, kernel)
        };
        if let Some((_, code)) = self.kernels.iter().find(is_it) {
            return code.clone();
        }
        let module = kernel.module();
        let units = module.units().iter().map(|unit| self.unit(unit)).collect();
        let code = Arc::new(code::Code::new(module.edited(kernel, units)));
        self.kernels.push((kernel.clone(), code.clone()));
        code
    }

    fn unit(&mut self, unit: &Arc<ptx::Module>) -> Arc<ptx::Module> {
        // A kernel that a marked one launches is marked already.
        let known = self.units.iter().find(|(own, marked)| Arc::ptr_eq(own, unit) || Arc::ptr_eq(marked, unit));
        known.map(|(_, marked)| marked.clone()).unwrap_or_else(|| {
            let marked = Arc::new(marks::mark(unit));
            self.units.push((unit.clone(), marked.clone()));
            marked
        })
    }

    /// Obeys the front end until it lets a marked launch end. The launch is the latest in the history.
    pub fn serve(&mut self, line: Line, launch: &Launch, call: &HostCall, debuggee: &mut dyn Debuggee) {
        let code = self.code(&launch.kernel);
        session::Session::new(code, launch, call, &mut self.watches, debuggee, line).serve();
    }
}
