//! The functions that the driver provides to device code, run for one thread after another.

use super::Machine;
use super::faults::BadAccess;
use super::places::{Home, Place};
use super::printf;
use crate::code::{Intrinsic, Op};
use crate::{AccessKind, FaultKind, HeapCall, HeapOrigin, LaneSet, ObjectKind, RefusedMalloc, Stack, Stop, Usage};
use smallvec::SmallVec;
use std::sync::Arc;

const OUT_OF_MEMORY: u64 = 2;

impl<'a> Machine<'a> {
    /// Returns whether the active threads go on.
    pub(super) fn intrinsic(&mut self, op: &'a Op, intrinsic: Intrinsic) -> bool {
        self.open_outputs(op);
        let active = LaneSet::clone(&self.block.active);
        for lane in active.iter() {
            let given: SmallVec<[u64; 8]> =
                op.inputs.iter().map(|&reg| self.block.frame.registers.get(reg, lane)).collect();
            let arguments: [u64; 8] = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
            let result = match intrinsic {
                Intrinsic::Printf => self.printf(op, lane, arguments[0], arguments[1]),
                Intrinsic::Malloc => self.malloc(op, lane, arguments[0]),
                Intrinsic::Free | Intrinsic::DeviceFree => self.free(op, lane, arguments[0]),
                Intrinsic::AssertFail => self.assert_fail(op, lane, arguments),
                Intrinsic::DeviceMalloc => {
                    let pointer = self.malloc(op, lane, arguments[1]);
                    self.write_word(op, lane, arguments[0], pointer);
                    if pointer == 0 { self.fail(lane, OUT_OF_MEMORY) } else { 0 }
                }
                _ => self.device_runtime(op, lane, intrinsic, arguments),
            };
            op.outputs.iter().for_each(|&reg| self.block.frame.registers.put(reg, lane, result));
        }
        if intrinsic == Intrinsic::AssertFail {
            self.end_threads(&active);
        }
        intrinsic != Intrinsic::AssertFail && !self.halted
    }

    /// Checks one thread's access, and returns the place and the offset in it.
    fn reach(&mut self, op: &Op, lane: usize, access: AccessKind, address: u64, size: u32) -> Option<(Place<'a>, u64)> {
        let place = self.resolve(address, false);
        let allowed = place.filter(|place| self.objection(place, access != AccessKind::Read).is_none());
        let found = allowed
            .map(|place| (place, address.wrapping_sub(place.base)))
            .filter(|(place, offset)| place.size.checked_sub(*offset) >= Some(size.into()));
        if found.is_none() {
            self.report_bad_access(op, lane, BadAccess { access, address, size, place, roots: 0 });
        }
        found
    }

    /// Reads a value of up to eight bytes that is about to be printed.
    fn read_printed(&mut self, op: &Op, lane: usize, address: u64, size: u32) -> Option<u64> {
        let (place, offset) = self.reach(op, lane, AccessKind::Read, address, size)?;
        let (storage, mut value) = (self.storage_of(&place), 0);
        for byte in 0..u64::from(size) {
            let at = self.stored_at(&place, lane, offset + byte);
            value |= storage.get(at, 1) << (byte * 8);
            let is_marked = self.may_be_marked(&place, || at..at + 1);
            if is_marked || self.context.options.uninit && storage.unwritten_bits(at, 1) != 0 {
                let taint = self.taint_in_memory(op, &place, lane, offset + byte, 1);
                self.report_use(op, lane, taint, Usage::Printed);
            }
        }
        Some(value)
    }

    pub(super) fn write_word(&mut self, op: &Op, lane: usize, address: u64, value: u64) {
        let Some((place, offset)) = self.reach(op, lane, AccessKind::Write, address, 8) else { return };
        if let (Home::Object(object), Some(journal)) = (place.home, &mut self.journal) {
            journal.save_range(object, offset..offset + 8);
        }
        let storage = self.storage_of(&place);
        for (byte, value) in (0..).zip(value.to_le_bytes()) {
            let at = self.stored_at(&place, lane, offset + byte);
            storage.put(at, 1, value.into());
            storage.mark_written(at..at + 1);
        }
    }

    fn read_text(&mut self, op: &Op, lane: usize, address: u64, at_most: usize) -> Vec<u8> {
        let bytes = (0..at_most as u64)
            .map_while(|index| self.read_printed(op, lane, address.wrapping_add(index), 1).filter(|&byte| byte != 0));
        bytes.map(|byte| byte as u8).collect()
    }

    fn printf(&mut self, op: &Op, lane: usize, format: u64, mut next: u64) -> u64 {
        if format == 0 {
            return u64::MAX;
        }
        let (format, mut count) = (self.read_text(op, lane, format, usize::MAX), 0);
        let text = printf::format(&format, &mut |wanted| match wanted {
            printf::Wanted::Number(size) => {
                let at = next.wrapping_add(next.wrapping_neg() % u64::from(size));
                (next, count) = (at.wrapping_add(size.into()), count + 1);
                printf::Given::Number(self.read_printed(op, lane, at, size).unwrap_or(0))
            }
            printf::Wanted::Text { address, at_most } => {
                printf::Given::Text(self.read_text(op, lane, address, at_most))
            }
        });
        self.block.printed.extend(text);
        count
    }

    fn assert_fail(&mut self, op: &Op, lane: usize, [condition, file, line, function, ..]: [u64; 8]) -> u64 {
        let [condition, file, function] = [condition, file, function]
            .map(|text| String::from_utf8_lossy(&self.read_text(op, lane, text, usize::MAX)).into_owned());
        self.report(op, self.line_key("assert", op), lane, |_| FaultKind::Assert {
            condition,
            file,
            line: line as u32,
            function,
        });
        0
    }

    fn origin(&mut self, op: &Op, lane: usize) -> HeapOrigin {
        let new =
            |stack: &Stack| Arc::new(HeapCall { kernel: self.context.launch.kernel.clone(), stack: stack.clone() });
        let stack = self.stack(op);
        HeapOrigin { thread: self.thread(lane), call: self.heap_calls.entry(stack).or_insert_with_key(new).clone() }
    }

    fn malloc(&mut self, op: &Op, lane: usize, bytes: u64) -> u64 {
        let memory = self.context.memory;
        self.harvest.heap_asked = self.harvest.heap_asked.saturating_add(bytes);
        if let Some(block) = memory.heap_allocate(bytes, self.origin(op, lane)) {
            return block.base();
        }
        if memory.is_exhausted() {
            self.stop(Stop::Unsupported {
                stack: self.stack(op),
                what: format!("over {} allocations in one process", crate::address::MAX_OBJECTS),
            });
        } else if self.harvest.refused_malloc.is_none() {
            let (stack, thread) = (self.stack(op), self.thread(lane));
            self.harvest.refused_malloc =
                Some(RefusedMalloc { stack, thread, bytes, limit: memory.heap_limit(), total_asked: 0 });
        }
        0
    }

    fn free(&mut self, op: &Op, lane: usize, address: u64) -> u64 {
        let object = self.context.memory.lookup(address);
        match object.filter(|block| block.kind() == ObjectKind::Heap && block.base() == address && !block.is_freed()) {
            Some(block) => {
                let release = self.origin(op, lane);
                self.context.memory.heap_free(block, release);
                self.harvest.written.remove(&block.id());
                if let Some(observer) = &mut self.observer {
                    observer.forget(block);
                }
            }
            None if address == 0 => {}
            None => {
                _ = self.report(op, self.line_key("free", op), lane, |_| FaultKind::InvalidFree {
                    address,
                    object: object.cloned(),
                })
            }
        }
        0
    }
}
