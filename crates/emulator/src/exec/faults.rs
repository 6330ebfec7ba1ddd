//! Records the faults of the running block.

use super::Machine;
use super::access::kind_of;
use super::places::{Home, Place};
use super::schedule::State;
use crate::code::{Memory, Op, Root};
use crate::collect::{Entry, Key};
use crate::memory::host_has_mapped;
use crate::{
    AccessKind, Fault, FaultKind, LaneSet, MemoryFault, Objected, Objection, Pattern, Problem, Stack, Stop, ThreadId,
    TouchedBytes,
};
use std::sync::atomic::Ordering::Relaxed;

/// One access that is not made.
#[derive(Clone, Copy)]
pub(super) struct BadAccess<'a> {
    pub access: AccessKind,
    pub address: u64,
    pub size: u32,
    pub place: Option<Place<'a>>,
    pub roots: u64,
}

impl<'a> Machine<'a> {
    pub(super) fn thread(&self, lane: usize) -> ThreadId {
        ThreadId { block: self.block.id.index, thread: lane as u32 }
    }

    /// Counts a thread towards a fault, which `describe` makes if the block has none with this key. Returns its entry.
    pub(super) fn record(
        &mut self,
        key: Key,
        lane: usize,
        describe: impl FnOnce(&Self) -> (Stack, FaultKind),
    ) -> usize {
        let index = self.block.faults.iter().position(|entry| entry.key == key).unwrap_or_else(|| {
            let ((stack, kind), index) = (describe(self), self.block.faults.len());
            let fault = Fault { kind, stack, thread: self.thread(lane), spread: Default::default() };
            self.block.faults.push(Entry { key, fault, turn: (self.block.turn, index), lanes: LaneSet::default() });
            index
        });
        self.block.faults[index].lanes.insert(lane);
        index
    }

    /// Records a fault in the running operation that ends a replay. What a thread does after one of its accesses has
    /// been dropped may be due to that, so it counts only towards faults that are already known.
    pub(super) fn report(
        &mut self,
        op: &Op,
        key: Key,
        lane: usize,
        kind: impl FnOnce(&Self) -> FaultKind,
    ) -> Option<usize> {
        let thread = self.thread(lane);
        if let Some(tracer) = self.tracer.as_ref().filter(|tracer| tracer.thread == thread) {
            let fault = Fault { kind: kind(self), stack: self.stack(op), thread, spread: Default::default() };
            if (tracer.until)(&fault) {
                self.end_trace(Some(fault));
            }
            return None;
        }
        let misled = self.block.dropped.get(lane).is_some_and(|&dropped| dropped > 0);
        (!misled || self.block.faults.iter().any(|entry| entry.key == key))
            .then(|| self.record(key, lane, |this| (this.stack(op), kind(this))))
    }

    pub(super) fn line_key(&self, tag: &'static str, op: &Op) -> Key {
        Key::Line(tag, self.context.launch.kernel.info(op.site).line)
    }

    /// Ends threads with a fault.
    pub(super) fn abort(&mut self, op: &Op, lanes: &LaneSet, tag: &'static str, kind: impl Fn(&Self) -> FaultKind) {
        let key = if tag == "stack" { Key::Line(tag, 0) } else { self.line_key(tag, op) };
        lanes.iter().for_each(|lane| _ = self.report(op, key, lane, &kind));
        self.end_threads(lanes);
    }

    /// Ends some active threads and parks the others after the running operation, which leaves none to go on.
    pub(super) fn go_on_without(&mut self, op: &Op, ended: &LaneSet) -> bool {
        let mut rest = LaneSet::clone(&self.block.active);
        rest.subtract(ended);
        if !rest.is_empty() {
            let ops = &self.block.frame.function.ops;
            let pc = ops.iter().position(|other| std::ptr::eq(other, op)).unwrap_or(0);
            // Within a segment, its temporaries are live: these threads must be the next to run.
            self.block.park(&rest, pc + 1, State::Ready);
        }
        let barriers = std::mem::take(&mut self.block.barriers);
        self.end_threads(ended);
        self.block.barriers = barriers;
        if rest.is_empty() {
            self.end_threads(&LaneSet::default());
        }
        false
    }

    pub(super) fn halt(&mut self) {
        self.halted = true;
        self.context.last_turn.fetch_min(if self.context.cores > 1 { self.block.turn } else { u64::MAX - 1 }, Relaxed);
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        self.harvest.stop.get_or_insert((self.block.turn, stop));
        self.halt();
    }

    /// A dropped load gives zero. Returns whether the thread goes on.
    #[cold]
    pub(super) fn drop_access(
        &mut self,
        op: &Op,
        memory: &Memory,
        lane: usize,
        address: u64,
        place: Option<Place<'a>>,
    ) -> bool {
        self.report_bad_access(
            op,
            lane,
            BadAccess { access: kind_of(op), address, size: memory.size, place, roots: memory.roots },
        );
        op.outputs.iter().for_each(|&reg| self.block.frame.registers.put(reg, lane, 0));
        // A loop that such zeros keep going must end, and sooner when there are many threads to wait for.
        let threads = self.context.launch.blocks().saturating_mul(self.geometry.threads as u64);
        u64::from(self.block.dropped[lane]) < ((1 << 24) / threads).clamp(16, 1 << 16)
    }

    pub(super) fn report_bad_call(&mut self, op: &Op, lane: usize, address: u64) {
        self.report_bad_access(
            op,
            lane,
            BadAccess { access: AccessKind::Read, address, size: 0, place: None, roots: 0 },
        );
    }

    pub(super) fn report_bad_access(&mut self, op: &Op, lane: usize, bad: BadAccess<'a>) {
        if bad.place.is_none() && self.context.memory.is_truncated(bad.address) {
            let what = "a pointer whose top 16 bits were cleared, as if to keep a tag there".into();
            self.stop(Stop::Unsupported { stack: self.stack(op), what });
            self.block.dropped.resize(self.geometry.threads, u32::MAX);
            return;
        }
        let bad = BadAccess { place: self.far_origin(&bad).or(bad.place), ..bad };
        let offset = bad.place.map_or(0, |place| bad.address.wrapping_sub(place.base) as i64);
        let end = offset.saturating_add(bad.size.into());
        let problem = match bad.place {
            Some(place) => {
                let inside = offset >= 0 && end as u64 <= place.size;
                self.objection(&place, bad.access != AccessKind::Read).unwrap_or(if inside {
                    Problem::Misaligned
                } else {
                    Problem::OutOfBounds
                })
            }
            None => Problem::Wild,
        };
        let key =
            Key::Memory { problem, target: bad.place.map_or(bad.roots, |place| place.identity()), before: offset < 0 };
        let entry = self.report(op, key, lane, |this| {
            let argument = this.argument_behind(bad);
            FaultKind::Memory(MemoryFault {
                problem: if bad.place.is_some() {
                    problem
                } else {
                    stray(bad.address, argument.map(|(_, value)| value))
                },
                access: bad.access,
                size: bad.size,
                address: bad.address,
                target: bad.place.map(|place| this.target(&place)),
                offset,
                reach: offset..end,
                argument_offset: argument.map(|(offset, _)| offset),
                tensor_map: None,
            })
        });
        // Blocks from one `malloc` differ in size, so only the first one's accesses say how far the fault reaches.
        if let Some(FaultKind::Memory(fault)) = entry.map(|entry| &mut self.block.faults[entry].fault.kind)
            && fault.address.wrapping_sub(fault.offset as u64) == bad.address.wrapping_sub(offset as u64)
        {
            fault.reach = fault.reach.start.min(offset)..fault.reach.end.max(end);
        }
        self.block.dropped.resize(self.geometry.threads, 0);
        self.block.dropped[lane] += 1;
    }

    /// The object that an address came from, if it has strayed out of that object's window of addresses.
    fn far_origin(&self, bad: &BadAccess<'a>) -> Option<Place<'a>> {
        /// Nearer than this to an object, an address has more likely come from that one.
        const NEAR: u64 = 1 << 28;
        let distance = |place: &Place| bad.address.abs_diff(place.base).saturating_sub(place.size);
        let is_near = |place: Place| !matches!(place.home, Home::Object(_)) || distance(&place) < NEAR;
        if bad.place.is_some_and(is_near) || bad.place.is_none() && !crate::address::is_object_address(bad.address) {
            return None;
        }
        let pointers = self.program.roots_in(bad.roots).filter_map(|root| root.value(&self.context.launch.arguments));
        let places = pointers.filter_map(|pointer| self.resolve(pointer, false));
        places.filter(|place| matches!(place.home, Home::Object(_))).min_by_key(distance)
    }

    /// The offset and value of the argument from which the address most likely derives.
    fn argument_behind(&self, bad: BadAccess) -> Option<(u32, u64)> {
        const FURTHEST: u64 = 1 << 37;
        let arguments = self.program.roots_in(bad.roots).filter_map(|root| match root {
            Root::Argument(offset) => Some((offset, root.value(&self.context.launch.arguments)?)),
            Root::Variable(_) => None,
        });
        let distance = |&(_, value): &(u32, u64)| bad.address.wrapping_sub(value).cast_signed().unsigned_abs();
        arguments
            .filter(|argument| distance(argument) < FURTHEST)
            .min_by_key(|argument| (argument.1 != 0 && argument.1 < FURTHEST, distance(argument)))
    }

    #[cold]
    pub(super) fn report_objections(&mut self, op: &Op, access: Option<(AccessKind, &Place<'a>, &Pattern)>) {
        let mut objections = std::mem::take(&mut self.objections);
        for objection in objections.drain(..) {
            let Objection { lane, offset, other, ref reason } = objection;
            // The values that an agent reads are not followed, so an objection to that always stands.
            let followed = access.filter(|_| offset.is_none()).map(|(_, place, pattern)| (place, pattern));
            self.note_suspect_words(kind_of(op), followed, &objection);
            let describe = |this: &Self| {
                let bytes = access.map(|(kind, place, pattern)| TouchedBytes {
                    kind,
                    target: this.target(place),
                    offset: offset.unwrap_or(pattern.offset(lane)),
                    size: if offset.is_some() { 1 } else { pattern.size() },
                });
                (this.stack(op), FaultKind::Objected(Objected { reason: reason.clone(), bytes, other }))
            };
            let target = access.map_or(self.context.launch.kernel.info(op.site).line, |(_, place, _)| place.identity());
            let check = (&**reason as &dyn std::any::Any).type_id();
            let key = Key::Objection { check, target, tolerated: reason.is_tolerated() };
            if other.is_some() && !(reason.is_tolerated() && self.context.known.has(key)) {
                self.start_sample();
            }
            let entry = self.record(key, lane, describe);
            if let FaultKind::Objected(known) = &self.block.faults[entry].fault.kind
                && known.reason.weight() < reason.weight()
            {
                let ((stack, kind), thread) = (describe(self), self.thread(lane));
                self.block.faults[entry].fault = Fault { kind, stack, thread, spread: Default::default() };
            }
        }
        self.objections = objections;
    }
}

/// What to call an address that belongs to no device object.
fn stray(address: u64, argument: Option<u64>) -> Problem {
    /// Linux maps nothing below this.
    const NEAR_NULL: u64 = 4 << 20;
    match argument {
        Some(0) => Problem::Null,
        _ if address.cast_signed().unsigned_abs() < NEAR_NULL && argument.is_none() => Problem::Null,
        _ if host_has_mapped(address) || argument.is_some_and(host_has_mapped) => Problem::Host,
        _ => Problem::Wild,
    }
}
