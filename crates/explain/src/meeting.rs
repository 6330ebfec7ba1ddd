//! Finds a fault again in a replay of its thread, which is of another build if there is a `-G` one.

use crate::chain::{Replay, Rerun, is_same_target};
use crate::launched::Launched;
use emulator::{AccessKind, Fault, FaultKind, Kernel, MemoryFault, Problem, SiteId, Target};
use isa::Unit;
use std::mem::discriminant;

/// An event of one thread.
pub struct Moment {
    pub replay: Replay,
    pub event: usize,
}

pub struct Meeting<'a> {
    pub rerun: Rerun<'a>,
    pub own: Moment,
    /// The other side of a race, or the thread at the other barrier.
    pub other: Option<Moment>,
}

type Line = Option<(String, u32)>;

fn line(launched: &Launched, kernel: &Kernel, stack: &[SiteId]) -> Line {
    launched.locator.place(kernel, stack).map(|place| (place.location.file, place.location.line))
}

/// A statement may span lines, of which two builds name different ones.
fn is_on(replay: &Replay, event: usize, line: &Line) -> bool {
    let Some((place, (file, line))) = replay.place(event).zip(line.as_ref()) else { return line.is_none() };
    let spans = place.statement.as_ref().is_some_and(|own| (own.line()..=own.last_token().line()).contains(line));
    place.location.file == *file && (place.location.line == *line || spans)
}

/// The accesses to some bytes. Those on `line` are all that count, if there are any, since the optimizer may have given
/// the fault the line of a neighbour.
fn touching(replay: &Replay, kind: AccessKind, target: &Target, offset: u64, size: u32, line: &Line) -> Vec<usize> {
    let overlaps = |&(event, own): &(usize, i64)| {
        let own_size = replay.events[event].access.as_ref().map_or(0, |access| access.size);
        // Each build lays out a thread's own memory in its own way.
        matches!(target, Target::Local { .. })
            || own < offset as i64 + i64::from(size) && (offset as i64) < own + i64::from(own_size)
    };
    let (on_line, elsewhere): (Vec<usize>, Vec<usize>) = replay
        .accesses(kind, target)
        .filter(overlaps)
        .map(|(event, _)| event)
        .partition(|&event| is_on(replay, event, line));
    if on_line.is_empty() && !matches!(target, Target::Local { .. }) { elsewhere } else { on_line }
}

/// The waits on a line, with first those that not all threads came to.
fn waiting(replay: &Replay, line: &Line) -> Option<usize> {
    let waits = |&event: &usize| {
        let unit = isa::Opcode::named(replay.instruction(event).opcode()).unit;
        matches!(unit, Unit::Barrier | Unit::Collective) && is_on(replay, event, line)
    };
    let is_split = |&event: &usize| {
        replay.branches_above(event).any(|branch| replay.events[branch].branch.is_some_and(|own| own.splits))
    };
    let all = || (0..replay.events.len()).filter(waits);
    all().find(is_split).or_else(|| all().next())
}

/// The last test of the outermost loop that a thread still goes round at the end of its replay.
fn endless_test(replay: &Replay) -> Option<usize> {
    /// No loop is known to be endless before it has gone round more often than this.
    const LATEST_EVENTS: usize = 4096;
    let start = replay.events.len().checked_sub(LATEST_EVENTS)?;
    let nesting = |event: usize| {
        let statement = replay.events[event].branch.and(replay.statement(event))?.control_mate();
        let loops = statement.loops();
        loops.first()?.starts_with(&statement).then_some((replay.events[event].depth, loops.len()))
    };
    let tests = (start..replay.events.len()).rev().filter_map(|event| Some((nesting(event)?, event)));
    tests.min_by_key(|(nesting, _)| *nesting).map(|(_, event)| event)
}

fn is_like(one: &Fault, other: &Fault) -> bool {
    let (FaultKind::Memory(one), FaultKind::Memory(other)) = (&one.kind, &other.kind) else {
        return discriminant(&one.kind) == discriminant(&other.kind);
    };
    one.problem == other.problem
        && match (&one.target, &other.target) {
            (Some(one), Some(other)) => is_same_target(one, other),
            (one, other) => one.is_none() && other.is_none(),
        }
}

impl<'a> Meeting<'a> {
    pub fn find(launched: &Launched<'a>, fault: &Fault) -> Option<Self> {
        // A thread's replay has none of an agent's accesses.
        let sites = [fault.stack[0]].into_iter().chain(fault.other_access().map(|other| other.site));
        let is_stalled = matches!(&fault.kind, FaultKind::Deadlock(deadlock) if !deadlock.mbarriers.is_empty());
        if is_stalled || sites.into_iter().any(|site| launched.launch.kernel.is_by_agent(site)) {
            return None;
        }
        launched.reruns().into_iter().find_map(|rerun| {
            let (own, other) = moments(launched, &rerun, fault)?;
            Some(Meeting { rerun, own, other })
        })
    }

    /// The fault as the replay met it, since the optimizer may have merged or reordered the accesses of a statement.
    pub fn restate(&self, fault: &Fault) -> Fault {
        let mut fault = fault.clone();
        if let (FaultKind::Memory(own), Some(Fault { kind: FaultKind::Memory(met), .. })) =
            (&mut fault.kind, &self.own.replay.fault)
        {
            (own.access, own.size, own.address, own.offset) = (met.access, met.size, met.address, met.offset);
            own.reach = own.reach.start.min(met.offset)..own.reach.end.max(met.offset.saturating_add(met.size.into()));
        }
        fault
    }
}

fn moments(launched: &Launched, rerun: &Rerun, fault: &Fault) -> Option<(Moment, Option<Moment>)> {
    let original = |stack: &[SiteId]| line(launched, &launched.launch.kernel, stack);
    let (wanted, whole) = (original(&fault.stack), |thread| rerun.replay(thread, &|_| false));
    let mut other = None;
    let own = match &fault.kind {
        FaultKind::Memory(_) | FaultKind::Assert { .. } | FaultKind::Trap => {
            let is_it = |met: &Fault| is_like(met, fault) && line(launched, &rerun.launch.kernel, &met.stack) == wanted;
            let replay = rerun.replay(fault.thread, &is_it);
            // Unoptimized code may move a wide value in narrow pieces, none of which is misaligned.
            let narrow = || {
                let FaultKind::Memory(memory @ MemoryFault { problem: Problem::Misaligned, .. }) = &fault.kind else {
                    return None;
                };
                let events =
                    touching(&replay, memory.access, memory.target.as_ref()?, memory.offset as u64, 1, &wanted);
                events.into_iter().find(|&event| is_on(&replay, event, &wanted))
            };
            Moment { event: replay.fault.as_ref().and(replay.events.len().checked_sub(1)).or_else(narrow)?, replay }
        }
        FaultKind::Uninitialized(read) => {
            let replay = whole(fault.thread);
            let reads = [AccessKind::Read, AccessKind::Atomic].into_iter();
            let mut events =
                reads.flat_map(|kind| touching(&replay, kind, &read.target, read.offset, read.size, &wanted));
            let is_unwritten =
                |&event: &usize| replay.events[event].access.as_ref().is_some_and(|own| own.last_writer.is_none());
            Moment { event: events.find(is_unwritten)?, replay }
        }
        FaultKind::Objected(emulator::Objected { bytes: Some(bytes), other: None, .. }) => {
            let replay = whole(fault.thread);
            Moment {
                event: *touching(&replay, bytes.kind, &bytes.target, bytes.offset, bytes.size, &wanted).first()?,
                replay,
            }
        }
        FaultKind::Objected(objected) => {
            let (bytes, earlier) = objected.bytes.as_ref().zip(objected.other)?;
            let (replay, theirs) = (whole(fault.thread), whole(earlier.thread));
            let events = touching(&replay, bytes.kind, &bytes.target, bytes.offset, bytes.size, &wanted);
            let rivals =
                touching(&theirs, earlier.kind, &bytes.target, bytes.offset, bytes.size, &original(&[earlier.site]));
            // Within a block, two accesses can meet only between the same two barriers.
            let beside = |&event: &usize| {
                let at = rivals.partition_point(|&rival| theirs.events[rival].barriers < replay.events[event].barriers);
                let rival = *rivals.get(at).filter(|_| fault.thread.block == earlier.thread.block)?;
                (theirs.events[rival].barriers == replay.events[event].barriers).then_some((event, rival))
            };
            let (event, rival) =
                events.iter().find_map(beside).or(events.first().copied().zip(rivals.first().copied()))?;
            other = Some(Moment { replay: theirs, event: rival });
            Moment { replay, event }
        }
        FaultKind::Deadlock(deadlock) if deadlock.is_endless_loop() => {
            let replay = whole(fault.thread);
            Moment { event: endless_test(&replay)?, replay }
        }
        FaultKind::BarrierDivergence { .. } | FaultKind::WarpMask(_) | FaultKind::Deadlock(_) => {
            if let FaultKind::BarrierDivergence { other: stack, other_thread, .. } = &fault.kind {
                let replay = whole(*other_thread);
                other = waiting(&replay, &original(stack)).map(|event| Moment { replay, event });
            }
            let replay = whole(fault.thread);
            let is_test = |&event: &usize| replay.events[event].branch.is_some() && is_on(&replay, event, &wanted);
            let spinning =
                || (0..replay.events.len()).rfind(is_test).filter(|_| matches!(fault.kind, FaultKind::Deadlock(_)));
            Moment { event: waiting(&replay, &wanted).or_else(spinning)?, replay }
        }
        _ => return None,
    };
    Some((own, other))
}
