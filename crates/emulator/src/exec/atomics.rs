//! Read-modify-writes, lane after lane.

use super::Machine;
use super::places::{Home, Place};
use crate::code::{Atomic, AtomicKind, Memory, Op};
use crate::lanes::{Class, Element, Registers, is_plain, plain_sum};
use crate::memory::Storage;
use crate::{Pattern, bits};
use std::cell::Cell;

impl<'a> Machine<'a> {
    /// The result must be open.
    pub(super) fn atomic(
        &mut self,
        op: &Op,
        memory: &Memory,
        atomic: Atomic,
        (place, storage): (&Place<'a>, &Storage),
        pattern: &Pattern,
    ) {
        let is_local = matches!(place.home, Home::Local { .. });
        let object = if let Home::Object(object) = place.home { Some(object) } else { None };
        let contended = object.filter(|_| self.context.cores > 1);
        let follows_writes = self.context.options.uninit && (is_local || !storage.all_written(pattern));
        let follows_numbers = self.harvest.following.is_some();
        let follows_taint = (follows_writes || self.block.tainted) && !follows_numbers;
        let can_wait = atomic.kind == AtomicKind::IntegerAdd && !memory.order.observed && !follows_taint;
        let sums = contended.filter(|_| can_wait).and_then(|object| self.fast.tallies.sums_for(object, pattern.size()));
        if sums.is_some() {
            self.harvest.shortcuts.note(crate::Shortcut::Tally);
        }
        let storage = sums.as_deref().unwrap_or(storage);
        // Cores exclude each other for the whole instruction, which is cheaper than a locked operation per lane.
        let _exclusive = contended.filter(|_| sums.is_none()).map(|object| {
            self.fast.tallies.hand_in(object);
            object.atomics.lock()
        });
        if follows_taint {
            self.atomic_taint(op, memory, atomic, place, pattern);
        }
        let (bytes, lanes) = (memory.element.bytes(), pattern.lanes());
        let host_visible = object.is_some_and(|object| object.is_host_visible());
        let registers = &mut self.block.frame.registers;
        let takes_words = memory.element == Element::B32 && registers.class(op.regs[2]) == Class::Narrow;
        if takes_words && !is_local && self.context.options.seed == 0 && !follows_numbers {
            let words = Words { registers, op, observed: memory.order.observed, storage, pattern, host_visible };
            if let Some(changed) = words.update(atomic) {
                self.changes += u64::from(changed);
                return;
            }
        }
        // Which warp's atomic comes first is the schedule's choice.
        let first = (self.context.options.seed % self.geometry.warps() as u64) as u32;
        for warp in bits(lanes.warp_bits().rotate_right(first)).map(|warp| (warp + first as usize) % 32) {
            for lane in bits(lanes.word(warp)).map(|lane| warp * 32 + lane) {
                let offset = self.stored_at(place, lane, pattern.offset(lane));
                let registers = &mut self.block.frame.registers;
                let operands = (registers.get(op.regs[2], lane), registers.get(op.regs[3], lane));
                let change = |old| (atomic.update)(old, operands.0, operands.1);
                let old = if host_visible { storage.update(offset, bytes, change) } else { storage.get(offset, bytes) };
                if !host_visible {
                    storage.put(offset, bytes, change(old));
                }
                self.changes += u64::from((change(old) ^ old) << (64 - bytes * 8) != 0);
                registers.put(op.regs[0], lane, old);
                if follows_numbers {
                    self.follow_atomic(
                        (op, memory),
                        place,
                        (lane, pattern.offset(lane)),
                        [old, operands.0, change(old)],
                    );
                }
            }
        }
    }
}

/// An instruction that updates 32-bit words in the order of its lanes.
struct Words<'a> {
    registers: &'a mut Registers,
    op: &'a Op,
    observed: bool,
    storage: &'a Storage,
    pattern: &'a Pattern<'a>,
    host_visible: bool,
}

impl Words<'_> {
    /// Returns whether memory changed, or `None` if each lane needs a locked operation.
    #[inline(always)]
    fn update(mut self, atomic: Atomic) -> Option<bool> {
        let general = |old: u32, a: u32, b: u32| (atomic.update)(old.into(), a.into(), b.into()) as u32;
        let amount = self.registers.uniform(self.op.regs[2]).filter(|_| !self.observed && !self.host_visible);
        match (atomic.kind, amount) {
            (AtomicKind::IntegerAdd, Some(amount)) => {
                self.registers.count(self.storage, self.pattern, amount as u32);
                Some(amount != 0)
            }
            (AtomicKind::IntegerAdd, _) => self.fold_or_apply(|old, value, _| old.wrapping_add(value)),
            (AtomicKind::SingleAdd, _) => {
                let add = |old, value| match plain_sum(old, value) {
                    (sum, true) => sum,
                    _ => general(old, value, 0),
                };
                if self.pattern.has_runs() && !self.observed && !self.host_visible {
                    return Some(self.registers.add_floats(self.op.regs[2], (self.storage, self.pattern), add));
                }
                self.sum_in_one_word().or_else(|| self.fold_or_apply(|old, value, _| add(old, value)))
            }
            (AtomicKind::CompareAndSwap, _) => {
                self.apply(|old, expected, new| std::hint::select_unpredictable(old == expected, new, old))
            }
            (AtomicKind::Exchange | AtomicKind::Bitwise | AtomicKind::Other, _) => self.fold_or_apply(general),
        }
    }

    /// Adds floats that all go to one word, if every sum on the way is plain. Kept as a float, it waits only for the additions.
    fn sum_in_one_word(&mut self) -> Option<bool> {
        (self.pattern.is_broadcast() && !self.observed && !self.host_visible).then_some(())?;
        let (lanes, offset) = (self.pattern.lanes(), self.pattern.span().start);
        let (values, first) =
            (self.registers.narrow(self.op.regs[2], lanes.warp_bits()), self.storage.get(offset, 4) as u32);
        let (mut sum, mut are_plain) = (f32::from_bits(first), is_plain(first));
        lanes.for_each(
            #[inline(always)]
            |lane| {
                sum += f32::from_bits(values[lane]);
                are_plain &= is_plain(values[lane]) & is_plain(sum.to_bits());
            },
        );
        are_plain.then(|| self.storage.put(offset, 4, sum.to_bits().into()))?;
        Some(sum.to_bits() != first)
    }

    #[inline(always)]
    fn apply(self, change: impl Fn(u32, u32, u32) -> u32) -> Option<bool> {
        let [result, _, a, b] = self.op.regs;
        let result = self.observed.then_some(result);
        (!self.host_visible).then(|| self.registers.update(result, [a, b], self.storage, self.pattern, change))
    }

    /// For an operation with one operand. A word that all lanes share, and none looks at, is read and written once.
    #[inline(always)]
    fn fold_or_apply(self, change: impl Fn(u32, u32, u32) -> u32) -> Option<bool> {
        if self.observed || !self.pattern.is_broadcast() {
            return self.apply(change);
        }
        let (lanes, offset, changed) = (self.pattern.lanes(), self.pattern.span().start, Cell::new(false));
        let values = self.registers.narrow(self.op.regs[2], lanes.warp_bits());
        let fold = |first: u64| {
            let (mut word, mut differences) = (first as u32, 0);
            lanes.for_each(|lane| {
                word = change(word, values[lane], 0);
                differences |= word ^ first as u32;
            });
            changed.set(differences != 0);
            word.into()
        };
        if self.host_visible {
            self.storage.update(offset, 4, fold);
        } else {
            self.storage.put(offset, 4, fold(self.storage.get(offset, 4)));
        }
        Some(changed.get())
    }
}
