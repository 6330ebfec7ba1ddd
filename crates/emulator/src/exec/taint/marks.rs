//! How followed numbers pass through memory, and the record of those that leave the launch.

use super::Taint;
use super::numbers::{Input, Making, Occasion, Source, is_disguised};
use crate::code::{AtomicKind, Code, Memory, Numeric, Op};
use crate::collect::Key;
use crate::exec::Machine;
use crate::exec::places::{Home, Place};
use crate::numbers::format_of;
use crate::{ArithmeticFault, FaultKind, OriginId, Pattern, Stack, Usage};
use std::ops::Range;

impl<'a> Machine<'a> {
    fn private_key(&self, place: &Place) -> (u64, u64) {
        let id = self.block.id;
        (if let Home::Shared { .. } = place.home { id.cluster } else { id.index }, place.storage_key())
    }

    /// Whether this run follows numbers, and any may lie in these bytes of a place.
    #[inline]
    pub(in crate::exec) fn may_be_marked(&self, place: &Place, bytes: impl FnOnce() -> Range<u64>) -> bool {
        self.harvest.following.as_ref().is_some_and(|following| match place.home {
            Home::Object(object) => following.trail.marks.may_have(object.id(), bytes()),
            Home::Local { .. } => following.private.may_have(self.private_key(place), 0..u64::MAX),
            _ => following.private.may_have(self.private_key(place), bytes()),
        })
    }

    /// The taint of up to eight bytes at a lane's `offset` in a place.
    pub(super) fn marked_taint(&mut self, place: &Place<'a>, lane: usize, offset: u64, size: u32) -> Taint {
        let (at, key) = (self.stored_at(place, lane, offset), self.private_key(place));
        let (bytes, following) = (at..at + u64::from(size), self.following());
        let add =
            |taint: Taint, byte: u64, origin| Taint { bits: taint.bits | 0xff << ((byte - at) * 8), origin, ..taint };
        following.followed.work += 1;
        let taint = if let Home::Object(object) = place.home {
            let marks = following.trail.marks.among(object.id(), bytes);
            let taint = marks.fold(Taint::CLEAN, |taint, (byte, mark)| add(taint, byte, mark.into()));
            if taint.bits == 0 {
                return taint;
            } else if !following.followed.read.contains(&object.id()) {
                following.followed.read.push(object.id());
            }
            Taint { origin: following.adopt(taint.origin as u16), ..taint }
        } else {
            following.private.among(key, bytes).fold(Taint::CLEAN, |taint, (byte, origin)| add(taint, byte, origin))
        };
        self.block.tainted |= taint.bits != 0;
        taint
    }

    pub(in crate::exec) fn erase_marks(&mut self, place: &Place, lane: usize, offset: u64, size: u32) {
        let (at, key) = (self.stored_at(place, lane, offset), self.private_key(place));
        let Some(following) = &mut self.harvest.following else { return };
        match place.home {
            Home::Object(object) => following.trail.erase(object, at..at + u64::from(size)),
            _ => following.private.erase(key, at..at + u64::from(size)),
        }
    }

    /// Called for a store, before its taints are kept.
    #[cold]
    pub(in crate::exec) fn erase_stored_marks(&mut self, memory: &Memory, place: &Place, pattern: &Pattern) {
        let bytes = memory.element.bytes();
        self.following().followed.work += u64::from(pattern.lanes().count());
        for lane in pattern.lanes().iter() {
            for start in (0..memory.size).step_by(bytes as usize) {
                self.erase_marks(place, lane, pattern.offset(lane) + u64::from(start), bytes);
            }
        }
    }

    pub(super) fn keep_mark(
        &mut self,
        op: &Op,
        bytes: u32,
        place: &Place<'a>,
        (lane, offset): (usize, u64),
        taint: Taint,
    ) {
        let (at, key) = (self.stored_at(place, lane, offset), self.private_key(place));
        let is_tainted = |byte: &u64| (taint.bits >> (byte * 8)) as u8 != 0;
        let width = if (0..bytes.into()).all(|byte| is_tainted(&byte)) { bytes.into() } else { 1 };
        let tainted = (0..bytes.into()).step_by(width as usize).filter(is_tainted);
        let tainted = tainted.map(|byte| at + byte..at + byte + width);
        let Home::Object(object) = place.home else {
            return tainted.for_each(|byte| self.following().private.set(key, byte, taint.origin));
        };
        let Some(format) = format_of(taint.origin) else { return self.note_use(op, lane, taint, Usage::Kept) };
        let Some(origin) = self.origin_of(taint) else { return };
        let following = self.following();
        tainted.for_each(|byte| following.trail.mark(object, byte, format, origin));
        if !following.followed.stored.contains(&origin) {
            following.followed.stored.push(origin);
        }
    }

    /// The user's line of a stack. Code without lines counts as one.
    fn line_of(&self, stack: &Stack) -> u64 {
        let kernel = &self.context.launch.kernel;
        let is_users = |site: &&_| !kernel.info(**site).foreign && kernel.site(**site).instruction.location.is_some();
        stack.iter().find(is_users).map_or(0, |&site| kernel.info(site).line)
    }

    fn record_making(&mut self, tag: &'static str, making: &Making, fault: ArithmeticFault) {
        let key = Key::Line(tag, self.line_of(&making.stack));
        self.record(key, making.lane, |_| (making.stack.to_vec(), FaultKind::Arithmetic(fault)));
    }

    /// A number leaves the launch.
    fn origin_of(&mut self, taint: Taint) -> Option<OriginId> {
        let history = self.following().history(taint.origin).clone();
        let origin = match &history.source {
            Source::Marked(origin) => *origin,
            Source::Made(making) => {
                let line = (std::sync::Arc::as_ptr(&self.context.launch.kernel).addr(), self.line_of(&making.stack));
                let origin = self.following().trail.origin_at(line, making.is_sum)?;
                let calculation = making.calculation.clone();
                self.record_making("number", making, ArithmeticFault::InvalidNumber { origin, calculation });
                origin
            }
            Source::Quotient(_) => return None,
        };
        if let Some(turn) = history.turn.filter(|_| !is_disguised(taint)) {
            self.following().followed.turns.entry(origin).or_insert_with(|| (*turn).clone());
        }
        Some(origin)
    }

    pub(super) fn note_use(&mut self, op: &Op, lane: usize, taint: Taint, usage: Usage) {
        // What a thread does after one of its accesses has been dropped may be due to that.
        if taint.bits == 0 || self.block.dropped.get(lane).is_some_and(|&dropped| dropped > 0) {
            return;
        }
        let history = self.following().history(taint.origin).clone();
        if let Source::Quotient(making) = &history.source {
            let fault = ArithmeticFault::DivisionByZero { used_at: self.stack(op), usage };
            return self.record_making("quotient", making, fault);
        }
        let Some(origin) = matches!(usage, Usage::Printed | Usage::Kept).then(|| self.origin_of(taint)).flatten()
        else {
            return;
        };
        let stack = self.stack(op);
        let followed = &mut self.following().followed;
        match history.turn.filter(|_| is_disguised(taint)) {
            Some(turn) if followed.vanished.iter().all(|(own, _)| *own != origin) => {
                followed.vanished.push((origin, (*turn).clone()));
            }
            None if followed.printed.iter().all(|(own, _)| *own != origin) => followed.printed.push((origin, stack)),
            _ => {}
        }
    }

    /// Called for each lane of an atomic, with what memory held and holds now.
    pub(in crate::exec) fn follow_atomic(
        &mut self,
        (op, memory): (&Op, &Memory),
        place: &Place<'a>,
        (lane, offset): (usize, u64),
        [old, given, new]: [u64; 3],
    ) {
        let (bytes, taints) = (memory.element.bytes(), &self.block.frame.taints);
        let operands = [2, 3].map(|index| taints.get(op.regs[index], lane));
        let held = self.marked_taint(place, lane, offset, bytes);
        let taint = match (op.numeric, &op.code) {
            _ if is_disguised(held) => held,
            _ if is_disguised(operands[0]) => operands[0],
            (Numeric::AtomicSum(format), _) => {
                let mut sum = Taint::CLEAN;
                for shift in (0..bytes * 8).step_by(format.bits() as usize) {
                    let inputs = [(old, held), (given, operands[0])].map(|(bits, taint)| Input {
                        value: format.widen(bits >> shift),
                        origin: (taint.bits >> shift & format.mask() != 0).then_some(taint.origin),
                        is_picked: false,
                    });
                    let (result, is_sum) = ((format.widen(new >> shift), format), format == isa::Format::F16);
                    if let Some(origin) = self.judge(&mut Occasion { op, stack: None }, lane, &inputs, result, is_sum) {
                        sum = Taint { bits: sum.bits | format.mask() << shift, origin, computed: true };
                    }
                }
                sum
            }
            _ if (old ^ new) << (64 - bytes * 8) == 0 => held,
            (_, Code::Atomic(_, atomic)) => operands[usize::from(atomic.kind == AtomicKind::CompareAndSwap)],
            _ => Taint::CLEAN,
        };
        self.block.frame.taints.set(op.regs[0], lane, held);
        self.erase_marks(place, lane, offset, bytes);
        self.keep_taint(op, (bytes, false), place, (lane, offset), taint);
    }
}
