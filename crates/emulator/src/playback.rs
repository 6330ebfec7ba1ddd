//! A launch with the memory that it started from, which can be run again any number of times and changes nothing.
//!
//! Runs are deterministic, so a place in one is just the number of operations before it, and going back to that place
//! is running again from the start.

use crate::exec::{Context, Harvest, Tracer};
use crate::launch::{guarded, work};
use crate::{
    Control, Detail, DeviceMemory, Fault, FaultKind, Launch, Objection, Observer, Operation, Outcome, RunOptions,
    Start, Stop, SuspectWords, ThreadId, Trace,
};
use std::time::Duration;

pub struct Playback<'a> {
    launch: &'a Launch,
    memory: &'a mut DeviceMemory,
    start: Start,
    seed: u64,
}

/// The place of an operation in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Checkpoint(u64);

impl Checkpoint {
    pub fn next(self) -> Self {
        Checkpoint(self.0 + 1)
    }
}

/// Is shown the operation at which a run has paused. Gives the place of the next pause, earlier or later, or ends the run.
pub type Pause<'a> = &'a mut dyn FnMut(Checkpoint, &Operation) -> Option<Checkpoint>;

struct Pauser<'a> {
    pause: Pause<'a>,
    now: Checkpoint,
    until: Option<Checkpoint>,
}

impl Observer for Pauser<'_> {
    fn detail(&self) -> Detail {
        Detail::Operations
    }

    fn operation(&mut self, operation: &Operation, _: &mut Vec<Objection>) -> bool {
        if self.until == Some(self.now) {
            self.until = (self.pause)(self.now, operation);
        }
        self.now = self.now.next();
        self.until >= Some(self.now)
    }
}

impl<'a> Playback<'a> {
    /// `launch` must be the last that ran in `memory`. If it kept no journal, runs start from memory as it is now.
    pub fn of_last_launch(launch: &'a Launch, memory: &'a mut DeviceMemory, seed: u64) -> Self {
        Playback::new(launch, memory, Start::BeforeLastLaunch, seed)
    }

    pub fn new(launch: &'a Launch, memory: &'a mut DeviceMemory, start: Start, seed: u64) -> Self {
        Playback { launch, memory, start, seed }
    }

    /// Runs to `first`, and on from pause to pause. Returns when `pause` says so or the launch ends.
    pub fn visit(&mut self, first: Checkpoint, control: &Control, pause: Pause) -> Result<(), Stop> {
        let mut pauser = Pauser { pause, now: Checkpoint::default(), until: Some(first) };
        loop {
            self.run(true, control, &mut [&mut pauser], None, None)?;
            if pauser.until.is_none_or(|until| until >= pauser.now) {
                return Ok(());
            }
            pauser.now = Checkpoint::default();
        }
    }

    /// Runs the block of `thread` to its end, or until the thread has a fault for which `until` holds.
    pub fn trace(&mut self, thread: ThreadId, until: &dyn Fn(&Fault) -> bool) -> Trace {
        /// The tracer bounds the work of the thread's own block. This is for the blocks that it waits for.
        const LONGEST: Duration = Duration::from_secs(20);
        let tracer =
            Tracer::new(thread, until, self.launch.kernel.objects_only_written(&self.launch.arguments, self.memory));
        let traced = Control::within(LONGEST, |control| self.run(false, control, &mut [], Some(tracer), None));
        traced.map(|(_, trace)| trace).unwrap_or_default()
    }

    /// Takes out the launch's objections, if they all doubt values that it turns out never to use.
    pub fn drop_harmless_objections(&mut self, outcome: &mut Outcome, control: &Control) {
        let Some(suspects) = outcome.suspects.take() else { return };
        let rerun = self.run(true, control, &mut [], None, Some(&suspects));
        if rerun.is_ok_and(|(harvest, _)| !harvest.used_suspect && harvest.stop.is_none()) {
            outcome.faults.retain(
                |fault| !matches!(&fault.kind, FaultKind::Objected(objected) if !objected.reason.is_tolerated()),
            );
        } else {
            crate::collect::drop_reads_behind_objections(self.launch, &mut outcome.faults);
        }
    }

    fn run(
        &mut self,
        exact: bool,
        control: &Control,
        observers: &mut [&mut dyn Observer],
        tracer: Option<Tracer>,
        suspects: Option<&SuspectWords>,
    ) -> Result<(Harvest, Trace), Stop> {
        let options = RunOptions { journal: true, exact, seed: self.seed, ..RunOptions::default() };
        self.memory.rehearse(self.start, |memory| {
            let mut journals = memory.begin_launch(1);
            let mut context = Context::new(self.launch, memory, options, control, 1);
            context.suspects = suspects;
            let result = guarded(&context, || work(&context, observers, &mut journals[0], tracer));
            memory.end_launch(journals);
            result
        })
    }
}
