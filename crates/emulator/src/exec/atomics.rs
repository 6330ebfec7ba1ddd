//! Read-modify-writes, lane after lane.

use super::Machine;
use super::places::{Home, Place};
use crate::code::{Atomic, AtomicKind, Memory, Op};
use crate::lanes::{Class, Element};
use crate::memory::Storage;
use crate::{Pattern, bits};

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
        let follows_taint = follows_writes || self.block.tainted;
        let can_wait = atomic.kind == AtomicKind::IntegerAdd && !memory.order.observed && !follows_taint;
        let sums = contended.filter(|_| can_wait).and_then(|object| self.tallies.sums_for(object, pattern.size()));
        let storage = sums.as_deref().unwrap_or(storage);
        // Cores exclude each other for the whole instruction, which is cheaper than a locked operation per lane.
        let _exclusive = contended.filter(|_| sums.is_none()).map(|object| {
            self.tallies.hand_in(object);
            object.atomics.lock()
        });
        if follows_taint {
            self.atomic_taint(op, memory, atomic, place, pattern);
        }
        let (bytes, lanes) = (memory.element.bytes(), pattern.lanes());
        let host_visible = object.is_some_and(|object| object.is_host_visible());
        let registers = &mut self.block.frame.registers;
        if memory.element == Element::B32
            && registers.class(op.regs[2]) == Class::Narrow
            && !is_local
            && !host_visible
            && self.context.options.seed == 0
        {
            let operands = [op.regs[2], op.regs[3]];
            let result = memory.order.observed.then_some(op.regs[0]);
            let amount = registers.uniform(operands[0]).filter(|_| result.is_none());
            let changed = match (atomic.kind, amount) {
                (AtomicKind::IntegerAdd, Some(amount)) => {
                    registers.count(storage, pattern, amount as u32);
                    amount != 0
                }
                (AtomicKind::IntegerAdd, _) => {
                    registers.update(result, operands, storage, pattern, |old, value, _| old.wrapping_add(value))
                }
                (AtomicKind::CompareAndSwap, _) => {
                    registers.update(result, operands, storage, pattern, |old, expected, new| {
                        std::hint::select_unpredictable(old == expected, new, old)
                    })
                }
                (AtomicKind::Other, _) => registers.update(result, operands, storage, pattern, |old, a, b| {
                    (atomic.update)(old.into(), a.into(), b.into()) as u32
                }),
            };
            self.changes += u64::from(changed);
            return;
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
            }
        }
    }
}
