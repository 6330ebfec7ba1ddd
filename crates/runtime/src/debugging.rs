//! Hands each launch to the debugger, which says when it is to run.

use crate::Runtime;
use crate::clock::Clock;
use crate::work::Context;
use checks::Inquiry;
use debugger::{Debuggee, Debugger};
use emulator::{Control, Fault, Launch};

#[derive(Default)]
pub(crate) struct Debugging {
    debugger: Debugger,
    /// The faults behind the latest launch's new findings, with their ids.
    found: Vec<(Fault, u64)>,
}

impl Debugging {
    pub fn note(&mut self, told: Vec<checks::Told>) {
        self.found.extend(told.into_iter().filter_map(|own| Some((own.fault, own.new_id?))));
    }
}

/// A launch that has yet to run.
struct Held<'a> {
    runtime: &'a mut Runtime,
    launch: &'a Launch,
    checked: bool,
    context: &'a Context<'a>,
    clock: &'a mut Clock,
    children: Vec<Launch>,
}

impl Debuggee for Held<'_> {
    fn inquire(&mut self, ask: &mut dyn FnMut(Inquiry)) {
        self.runtime.inquire(ask);
    }

    fn attend(&mut self, run: &mut dyn FnMut(&Control)) {
        let activity = &self.runtime.activity;
        activity.during(self.launch, run);
        activity.take_interrupt();
        activity.settle();
    }

    fn check(&mut self) -> Vec<(Fault, u64)> {
        self.children = self.runtime.run_grid(self.launch, self.checked, self.context, self.clock);
        std::mem::take(&mut self.runtime.debugging.found)
    }
}

impl Runtime {
    /// Gives the launches that it made in turn.
    pub(crate) fn run_launch(
        &mut self,
        launch: &Launch,
        checked: bool,
        context: &Context,
        clock: &mut Clock,
    ) -> Vec<Launch> {
        let reporter = &self.findings.reporter;
        let Some(line) = reporter.settings().is_debugged.then(|| reporter.call_debugger()).flatten() else {
            self.record_launch(launch, context.call);
            return self.run_grid(launch, checked, context, clock);
        };
        let mut debugger = std::mem::take(&mut self.debugging.debugger);
        let launch = &debugger.marked(launch);
        self.record_launch(launch, context.call);
        let mut held = Held { runtime: self, launch, checked, context, clock, children: Vec::new() };
        debugger.serve(line, launch, context.call, &mut held);
        held.runtime.debugging.debugger = debugger;
        held.children
    }
}
