//! A launch with the memory that it started from, which can be run again any number of times and changes nothing.

use crate::exec::{Context, Harvest, Tracer};
use crate::launch::{gather, guarded, work};
use crate::sample::NO_FAULTS;
use crate::{
    Control, DeviceMemory, Fault, FaultKind, Launch, Outcome, RunOptions, Sample, Start, Stop, SuspectWords, ThreadId,
    Trace,
};
use std::time::Duration;

pub struct Playback<'a> {
    launch: &'a Launch,
    memory: &'a mut DeviceMemory,
    start: Start,
    seed: u64,
}

impl<'a> Playback<'a> {
    /// `launch` must be the last that ran in `memory`. If it kept no journal, runs start from memory as it is now.
    pub fn of_last_launch(launch: &'a Launch, memory: &'a mut DeviceMemory, seed: u64) -> Self {
        Playback::new(launch, memory, Start::BeforeLastLaunch, seed)
    }

    pub fn new(launch: &'a Launch, memory: &'a mut DeviceMemory, start: Start, seed: u64) -> Self {
        Playback { launch, memory, start, seed }
    }

    /// Runs the block of `thread` to its end, or until the thread has a fault for which `until` holds.
    pub fn trace(&mut self, thread: ThreadId, until: &dyn Fn(&Fault) -> bool) -> Trace {
        /// The tracer bounds the work of the thread's own block. This is for the blocks that it waits for.
        const LONGEST: Duration = Duration::from_secs(20);
        let tracer =
            Tracer::new(thread, until, self.launch.kernel.objects_only_written(&self.launch.arguments, self.memory));
        let traced = Control::within(LONGEST, |control| {
            self.run(RunOptions::default(), control, Some(tracer), ALL, |_, (_, trace)| trace)
        });
        traced.unwrap_or_default()
    }

    /// Takes out the launch's objections, if they all doubt values that it turns out never to use. Those from a sample
    /// have stood this test.
    pub fn drop_harmless_objections(&mut self, outcome: &mut Outcome, control: &Control) {
        let Some(suspects) = outcome.suspects.take() else { return };
        if !self.uses(&suspects, u64::MAX, control) {
            let is_doubted = |fault: &Fault| matches!(fault.kind, FaultKind::Objected(_)) && !fault.is_tolerated();
            outcome.faults.retain(|fault| !is_doubted(fault) || fault.spread.is_partial);
        }
        crate::collect::drop_reads_behind_objections(self.launch, &mut outcome.faults);
    }

    /// Whether a sample's faults hold, whatever the rest of the launch does.
    pub fn confirms(&mut self, sample: &Sample, control: &Control) -> bool {
        sample.doubts.as_ref().is_none_or(|(suspects, last_turn)| self.uses(suspects, *last_turn, control))
    }

    /// Following a value is slow, and in a real race the first thread to read one mostly uses it. So that is tried first.
    fn uses(&mut self, suspects: &SuspectWords, last_turn: u64, control: &Control) -> bool {
        let all = Focus { suspects: Some(suspects), blocks: suspects.readers(), last_turn, ..ALL };
        let first = suspects.first_reader.as_ref().map(|reader| {
            // A GPU too may run that block before all others.
            Focus { reader: Some(*reader), blocks: Some(std::slice::from_ref(&reader.block)), ..all }
        });
        first.into_iter().chain([all]).any(|focus| {
            let rerun =
                self.run(RunOptions { exact: true, ..RunOptions::default() }, control, None, focus, |_, run| run);
            !rerun.is_ok_and(|(harvest, _)| !harvest.used_suspect && harvest.stop.is_none())
        })
    }

    /// Gives an outcome the faults of its `unreported` blocks, which must be free of races.
    pub fn find_faults(&mut self, outcome: &mut Outcome, options: RunOptions, control: &Control) {
        let (launch, focus) = (self.launch, Focus { blocks: Some(&outcome.unreported), ..ALL });
        let gathered =
            |memory: &mut DeviceMemory, (harvest, _)| gather(launch, memory, vec![harvest], (u64::MAX, &NO_FAULTS));
        match self.run(options, control, None, focus, gathered) {
            Ok(found) => {
                (outcome.faults, outcome.hides_faults) = (found.faults, found.hides_faults);
                outcome.stopped = outcome.stopped.take().or(found.stopped);
            }
            Err(stop) => outcome.stopped = Some(stop),
        }
    }

    /// `conclude` sees memory as the run has left it.
    fn run<T>(
        &mut self,
        options: RunOptions,
        control: &Control,
        tracer: Option<Tracer>,
        focus: Focus,
        conclude: impl FnOnce(&mut DeviceMemory, (Harvest, Trace)) -> T,
    ) -> Result<T, Stop> {
        let options = RunOptions { journal: true, seed: self.seed, ..options };
        self.memory.rehearse(self.start, |memory| {
            let mut journals = memory.begin_launch(1);
            let mut context = Context::new(self.launch, memory, options, control, 1);
            (context.suspects, context.only_reader, context.only_blocks) = (focus.suspects, focus.reader, focus.blocks);
            context.last_turn = focus.last_turn.into();
            let result = guarded(&context, || work(&context, &mut [], &mut journals[0], tracer));
            memory.end_launch(journals);
            result.map(|run| conclude(memory, run))
        })
    }
}

/// What a run is for.
#[derive(Clone, Copy)]
struct Focus<'a> {
    suspects: Option<&'a SuspectWords>,
    reader: Option<ThreadId>,
    blocks: Option<&'a [u64]>,
    last_turn: u64,
}

const ALL: Focus = Focus { suspects: None, reader: None, blocks: None, last_turn: u64::MAX };
