//! The moments of a launch, and running to them.

use emulator::{Control, Detail, Launch, Observer, Paused, Stop, ThreadId, Timeline};
use std::ops::Range;

/// The time just before an operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    pub turn: u64,
    /// How many operations of the turn come before it.
    pub tick: u64,
}

/// A moment at which the thread's block runs, and the thread has not ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub moment: Moment,
    pub thread: ThreadId,
}

impl Position {
    pub fn of(moment: Moment, paused: &Paused, lane: usize) -> Self {
        Position { moment, thread: ThreadId { block: paused.block(), thread: lane as u32 } }
    }

    pub fn lane(&self) -> usize {
        self.thread.thread as usize
    }
}

/// Whether a thread is among those that are about to run an operation.
#[inline]
pub fn runs(paused: &Paused, thread: ThreadId) -> bool {
    paused.block() == thread.block && paused.running().contains(thread.thread as usize)
}

/// Returns whether the run goes on.
pub type Look<'l> = &'l mut dyn FnMut(Moment, &Paused) -> bool;

struct Pauses<'l> {
    look: Look<'l>,
    next: Moment,
    has_one_turn: bool,
}

impl Observer for Pauses<'_> {
    fn detail(&self) -> Detail {
        Detail::Pauses
    }

    fn pause(&mut self, paused: &Paused) -> bool {
        if !self.has_one_turn && paused.turn() != self.next.turn {
            self.next = Moment { turn: paused.turn(), tick: 0 };
        }
        let now = self.next;
        self.next.tick += 1;
        (self.look)(now, paused)
    }
}

pub struct Tape {
    pub launch: Launch,
    pub timeline: Timeline,
}

impl Tape {
    fn pauses<'l>(&self, look: Look<'l>) -> Pauses<'l> {
        Pauses { look, next: Moment::default(), has_one_turn: self.timeline.turns() == 1 }
    }

    /// Runs the turn of a block. Only the turns before it heed `control`; `look` must end an endless one itself.
    pub fn visit(&mut self, block: u64, control: &Control, look: Look) -> Result<(), String> {
        self.timeline.seek(self.timeline.turn_of(block), control).map_err(refusal)?;
        let mut pauses = self.pauses(look);
        ended(self.timeline.visit(&self.launch, block, &mut pauses, &Control::default()))
    }

    pub fn play(&mut self, turns: Range<u64>, control: &Control, look: Look) -> Result<(), String> {
        self.timeline.seek(turns.start, control).map_err(refusal)?;
        let mut pauses = self.pauses(look);
        ended(self.timeline.play(turns, &mut pauses, &Control::default()))
    }

    /// Gives `look` the block at a position, and how many operations the block has run.
    pub fn at<T>(&mut self, position: Position, look: impl FnOnce(&Paused, u64) -> T) -> Result<T, String> {
        let (mut look, mut result, mut time) = (Some(look), None, 0);
        self.visit(position.thread.block, &Control::default(), &mut |moment, paused| {
            result = look.take_if(|_| moment == position.moment).map(|look| look(paused, time));
            time += u64::from(paused.block() == position.thread.block);
            result.is_none()
        })?;
        result.ok_or_else(|| "the launch did not run the same way again".into())
    }
}

/// An instruction that cannot run ends the launch, and the check will name it.
fn ended(run: Result<(), Stop>) -> Result<(), String> {
    match run {
        Err(Stop::Internal(problem)) => Err(problem),
        _ => Ok(()),
    }
}

pub fn refusal(stop: Stop) -> String {
    match stop {
        Stop::Interrupted(_) => "interrupted on the way to that block".into(),
        Stop::Unsupported { what, .. } => format!("an earlier block needs {what}, which cuwhy cannot run"),
        Stop::Internal(problem) => problem,
    }
}
