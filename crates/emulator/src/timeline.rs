//! A launch as its blocks one after another, in a memory of its own, so that any moment of it can be reached again.
//!
//! Runs are deterministic. A moment is therefore just a block and the number of its operations before it, and going
//! back to one is running that block again. The memory is kept as it is at the start of some block's turn, so that
//! costs one block and not the grid. Blocks that wait for each other cannot be parted, and all have one turn.

use crate::exec::{Context, Harvest, Tracer};
use crate::launch::{guarded, work};
use crate::{Control, DeviceMemory, Launch, Observer, RunOptions, Snapshot, Start, Stop, ThreadId, Trace};
use std::ops::Range;

/// So many turns run between two looks at whether an observer has seen enough. Then they are undone together.
const BATCH: u64 = 64;

pub struct Timeline {
    launch: Launch,
    seed: u64,
    start: Snapshot,
    memory: DeviceMemory,
    /// The turns before it have had their effect on `memory`.
    next_turn: u64,
}

fn no_memory() -> Stop {
    Stop::Internal("there is no memory for a copy of the launch's buffers".into())
}

impl Timeline {
    pub fn new(launch: Launch, start: Snapshot, seed: u64) -> Result<Self, Stop> {
        Ok(Timeline { launch, seed, memory: start.restore().ok_or_else(no_memory)?, start, next_turn: 0 })
    }

    fn is_entangled(&self) -> bool {
        self.launch.cooperative || self.launch.kernel.waits_for_other_blocks()
    }

    pub fn turns(&self) -> u64 {
        if self.is_entangled() { 1 } else { self.launch.turns() }
    }

    pub fn turn_of(&self, block: u64) -> u64 {
        if self.is_entangled() { 0 } else { self.launch.turn_of(block, self.seed) }
    }

    /// Memory as it is before a turn, or with [`Timeline::turns`], after the last.
    pub fn seek(&mut self, turn: u64, control: &Control) -> Result<&DeviceMemory, Stop> {
        if turn < self.next_turn {
            (self.memory, self.next_turn) = (self.start.restore().ok_or_else(no_memory)?, 0);
        }
        if self.next_turn < turn {
            self.advance(turn, &mut [], control)?;
        }
        Ok(&self.memory)
    }

    /// Runs turns under an observer, until it or `control` ends that with [`Stop::Interrupted`].
    pub fn play(&mut self, turns: Range<u64>, observer: &mut dyn Observer, control: &Control) -> Result<(), Stop> {
        self.seek(turns.start, control)?;
        while self.next_turn < turns.end {
            self.advance(turns.end.min(self.next_turn + BATCH), &mut [&mut *observer], control)?;
        }
        Ok(())
    }

    /// Runs the turn of a block under an observer, and undoes it. `build` is the launch, or the same with another
    /// compilation of its kernel.
    pub fn visit(
        &mut self,
        build: &Launch,
        block: u64,
        observer: &mut dyn Observer,
        control: &Control,
    ) -> Result<(), Stop> {
        let (harvest, _) = self.rehearse(build, block, &mut [observer], None, control)?;
        harvest.stop.map_or(Ok(()), |(_, stop)| Err(stop))
    }

    /// All that a thread does.
    pub fn trace(&mut self, build: &Launch, thread: ThreadId, control: &Control) -> Result<Trace, Stop> {
        let unread = build.kernel.objects_only_written(&build.arguments, &self.memory);
        let tracer = Tracer::new(thread, &|_| false, unread);
        Ok(self.rehearse(build, thread.block, &mut [], Some(tracer), control)?.1)
    }

    fn rehearse(
        &mut self,
        build: &Launch,
        block: u64,
        observers: &mut [&mut dyn Observer],
        tracer: Option<Tracer>,
        control: &Control,
    ) -> Result<(Harvest, Trace), Stop> {
        let turn = self.turn_of(block);
        self.seek(turn, control)?;
        let run = self.run(turn..turn + 1);
        self.memory.rehearse(Start::Now, |memory| run.on(build, memory, observers, tracer, control))
    }

    /// If the run is cut short, it is undone.
    fn advance(&mut self, end: u64, observers: &mut [&mut dyn Observer], control: &Control) -> Result<(), Stop> {
        let ran = self.run(self.next_turn..end).on(&self.launch, &mut self.memory, observers, None, control);
        match ran.map(|(harvest, _)| harvest.stop) {
            Ok(None) => {
                self.next_turn = end;
                Ok(())
            }
            Ok(Some((_, stop))) | Err(stop) => {
                self.memory.undo_launch();
                Err(stop)
            }
        }
    }

    fn run(&self, turns: Range<u64>) -> Run {
        let options = RunOptions { journal: true, uninit: true, seed: self.seed, ..RunOptions::default() };
        Run { options, turns: Some(turns).filter(|_| !self.is_entangled()) }
    }
}

/// Some turns of a launch, or all.
struct Run {
    options: RunOptions,
    turns: Option<Range<u64>>,
}

impl Run {
    fn on(
        self,
        launch: &Launch,
        memory: &mut DeviceMemory,
        observers: &mut [&mut dyn Observer],
        tracer: Option<Tracer>,
        control: &Control,
    ) -> Result<(Harvest, Trace), Stop> {
        let mut journals = memory.begin_launch(1);
        let mut context = Context::new(launch, memory, self.options, control, 1);
        context.turns = self.turns;
        let result = guarded(&context, || work(&context, observers, &mut journals[0], tracer));
        memory.end_launch(journals);
        result
    }
}
