//! Where `continue`, `next`, `step` and `finish` lead, forwards and backwards.

use crate::code::Code;
use crate::expression::{Lanes, Scope};
use crate::tape::{Moment, Position, Tape, runs};
use crate::triggers::{Hit, Triggers};
use emulator::{Control, Paused, ThreadId};
use report::Location;
use report::debug::{Line, Reason, Stride};
use std::sync::atomic::Ordering::Relaxed;

/// The front end is listened to once in so many operations, since that takes a system call.
const LISTENING_PERIOD: u64 = 1024;

/// A thread's coming to a line.
#[derive(Clone, Copy)]
struct Arrival {
    /// How many of the user's calls it is in.
    level: usize,
    /// It comes back from a call that the line made.
    resumes: bool,
}

/// Follows one thread from line to line.
struct Path<'p> {
    code: &'p Code,
    thread: ThreadId,
    /// Those of its open calls, the outermost first.
    lines: Vec<Option<Location>>,
}

impl Path<'_> {
    fn arrival(&mut self, paused: &Paused) -> Option<Arrival> {
        (self.code.is_mark(paused.site()) && runs(paused, self.thread)).then_some(())?;
        let levels = self.code.levels(&paused.stack(self.thread.thread as usize)?);
        let (level, line) = (levels.len(), Some(levels.into_iter().next()?.location));
        let has_returned = self.lines.len() > level;
        self.lines.resize(level, None);
        let resumes = std::mem::replace(&mut self.lines[level - 1], line.clone()) == line;
        (has_returned || !resumes).then_some(Arrival { level, resumes })
    }
}

impl Arrival {
    /// `level` is that of the start.
    fn ends(self, stride: Stride, level: usize) -> bool {
        match stride {
            Stride::Continue => false,
            Stride::Step => true,
            Stride::Next => self.level < level || self.level == level && !self.resumes,
            Stride::Finish(frame) => self.level + frame < level,
        }
    }
}

pub enum Ahead {
    Hit(Hit),
    /// The launch has a fault before any hit, and has yet to be checked.
    Fault,
    End,
}

pub struct Mover<'m> {
    pub tape: &'m mut Tape,
    pub triggers: Triggers<'m>,
    pub control: &'m Control<'m>,
    pub line: &'m Line,
    pub heeds_faults: bool,
}

/// All that a front end sends during a motion is a pause.
#[inline]
fn listen(line: &Line, control: &Control, moment: Moment) {
    if (moment.turn + moment.tick).is_multiple_of(LISTENING_PERIOD) && line.is_ready() {
        control.interrupt.store(true, Relaxed);
    }
}

fn interruption(control: &Control, moment: Moment, paused: &Paused, focus: Option<ThreadId>) -> Option<Hit> {
    control.interrupt.load(Relaxed).then(|| {
        let lane =
            focus.filter(|&thread| runs(paused, thread)).map_or(paused.running().first(), |own| own.thread as usize);
        Hit::new(Position::of(moment, paused, lane), Reason::Interrupted)
    })
}

/// A change is shown after its write when going on.
fn after_write(hit: Hit, moment: Moment) -> Hit {
    Hit { position: Position { moment, ..hit.position }, ..hit }
}

/// What stops `continue` at an operation. It is kept out of line, since most operations do not get here.
#[inline(never)]
fn first_hit(
    triggers: &mut Triggers,
    control: &Control,
    (from, reported): (Option<Position>, Option<usize>),
    moment: Moment,
    paused: &Paused,
) -> Option<Hit> {
    let focus = from.map(|own| own.thread);
    let change = triggers.changes(paused).map(|hit| after_write(hit, moment));
    let mut hits = triggers.breakpoints(moment, paused, None);
    if from.is_some_and(|from| from.moment == moment) {
        let is_new = |hit: &Hit| reported.map_or(Some(hit.position.thread) != focus, |last| hit.position.lane() > last);
        hits.retain(|hit| hit.is_conditional && is_new(hit));
    }
    let own = hits.iter().position(|hit| !hit.is_conditional && Some(hit.position.thread) == focus);
    let breakpoint = hits.into_iter().nth(own.unwrap_or(0));
    let interrupted = || interruption(control, moment, paused, focus).filter(|_| triggers.code.is_mark(paused.site()));
    change.or(breakpoint).or_else(interrupted)
}

impl Mover<'_> {
    /// The next hit of any thread. `reported` is the last lane that has been reported at the moment of `from`.
    pub fn onward(&mut self, from: Option<Position>, reported: Option<usize>) -> Result<Ahead, String> {
        let (triggers, control, heeds_faults) = (&mut self.triggers, self.control, self.heeds_faults);
        let (start, mut ahead) = (from.map(|own| own.moment), Ahead::End);
        let turns = start.map_or(0, |start| start.turn)..self.tape.timeline.turns();
        self.tape.play(turns, control, &mut |moment, paused| {
            if Some(moment) < start {
                return true;
            } else if heeds_faults && paused.has_faulted() {
                ahead = Ahead::Fault;
                return false;
            }
            listen(self.line, control, moment);
            if !triggers.may_hit(paused) && !control.interrupt.load(Relaxed) {
                return true;
            } else if let Some(hit) = first_hit(triggers, control, (from, reported), moment, paused) {
                ahead = Ahead::Hit(hit);
                return false;
            }
            triggers.note_writes(moment, paused);
            true
        })?;
        Ok(ahead)
    }

    /// Moves one thread on. Only its own hits come before the stride's end.
    pub fn step(&mut self, from: Position, stride: Stride) -> Result<Ahead, String> {
        let (triggers, control, heeds_faults, thread) =
            (&mut self.triggers, self.control, self.heeds_faults, from.thread);
        let (code, mut ahead) = (triggers.code, Ahead::Hit(Hit::new(from, Reason::ThreadEnd)));
        let mut path = Path { code, thread, lines: Vec::new() };
        let (mut levels, mut is_waiting, mut returned) = (Vec::new(), false, None);
        self.tape.visit(thread.block, control, &mut |moment, paused| {
            let arrival = path.arrival(paused);
            if moment == from.moment {
                (levels, is_waiting) =
                    (code.levels(&paused.stack(from.lane()).unwrap_or_default()), !runs(paused, thread));
            }
            if moment < from.moment {
                return true;
            } else if heeds_faults && paused.has_faulted() {
                ahead = Ahead::Fault;
                return false;
            }
            listen(self.line, control, moment);
            let mut hit = triggers
                .changes(paused)
                .filter(|hit| hit.position.thread == thread)
                .map(|hit| after_write(hit, moment));
            // A thread that was waiting for others is shown at the instruction that it will run next.
            let has_moved = moment > from.moment && runs(paused, thread) && !std::mem::take(&mut is_waiting);
            if has_moved {
                let here = Position { moment, thread };
                if let (Stride::Finish(frame), "ret") = (stride, code.kernel.site(paused.site()).instruction.opcode()) {
                    let level = levels.get(frame).filter(|own| own.depth == paused.depth() && own.inlined.is_none());
                    let lanes = Lanes { paused, lanes: &[from.lane()], depth: paused.depth(), are_running: true };
                    let result = level
                        .and_then(|level| Scope::new(code, paused.launch(), level).result()?.show(&lanes, None).ok());
                    returned = result.or(returned.take());
                }
                let arrived = arrival.filter(|arrival| arrival.ends(stride, levels.len()));
                let arrived =
                    arrived.map(|_| Hit::new(here, returned.take().map_or(Reason::Stepped, Reason::Returned)));
                hit = hit.or_else(|| triggers.breakpoints(moment, paused, Some(thread)).into_iter().next()).or(arrived);
                ahead = Ahead::Hit(Hit::new(here, Reason::ThreadEnd));
            }
            if let Some(hit) = hit.or_else(|| interruption(control, moment, paused, Some(thread))) {
                ahead = Ahead::Hit(hit);
                return false;
            }
            triggers.note_writes(moment, paused);
            // The others may go on for long after the thread has ended.
            paused.block() != thread.block || paused.is_alive(from.lane())
        })?;
        Ok(ahead)
    }

    /// Moves one thread back. A change of watched memory stops `continue` whichever thread made it.
    pub fn back(&mut self, from: Position, stride: Stride) -> Result<Hit, String> {
        let (code, thread) = (self.triggers.code, from.thread);
        let (mut level, mut last_mark, mut end) = (0, None, from.moment);
        self.tape.visit(thread.block, self.control, &mut |moment, paused| {
            if runs(paused, thread) && code.is_mark(paused.site()) {
                last_mark = Some(moment);
            }
            if moment == from.moment {
                level = code.levels(&paused.stack(from.lane()).unwrap_or_default()).len();
                // Since its last mark the thread has done nothing that shows, so a step back to that would seem none.
                end = last_mark.filter(|_| runs(paused, thread) && stride != Stride::Continue).unwrap_or(moment);
            }
            moment < from.moment
        })?;
        let (triggers, mut path) = (&mut self.triggers, Path { code, thread, lines: Vec::new() });
        let (mut latest, mut first) = (None, None);
        self.tape.visit(thread.block, self.control, &mut |moment, paused| {
            let change =
                triggers.changes(paused).filter(|hit| stride == Stride::Continue || hit.position.thread == thread);
            latest = change.or(latest.take());
            let (here, arrival) = (Position { moment, thread }, path.arrival(paused));
            first = first.or(arrival.map(|_| here));
            if moment == end {
                return false;
            }
            let arrived =
                arrival.filter(|arrival| arrival.ends(stride, level)).map(|_| Hit::new(here, Reason::Stepped));
            latest =
                triggers.breakpoints(moment, paused, Some(thread)).into_iter().next().or(arrived).or(latest.take());
            triggers.note_writes(moment, paused);
            true
        })?;
        let is_watching = triggers.watches.iter().any(|watch| watch.is_enabled && watch.outlasts_launch());
        if latest.is_none() && stride == Stride::Continue && is_watching {
            self.tape.play(0..from.moment.turn, self.control, &mut |moment, paused| {
                latest = triggers.changes(paused).or(latest.take());
                triggers.note_writes(moment, paused);
                true
            })?;
        }
        let mut hit = latest.unwrap_or(Hit::new(first.unwrap_or(from), Reason::ThreadStart));
        if let Reason::Watchpoint { old, new, .. } = &mut hit.reason {
            std::mem::swap(old, new);
        }
        Ok(hit)
    }
}
