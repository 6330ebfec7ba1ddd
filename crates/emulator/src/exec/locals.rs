//! Accesses to local arrays, whose threads are interleaved in one storage.

use super::Machine;
use super::places::Place;
use crate::Pattern;
use crate::code::{Code, Memory, Op};
use crate::memory::Storage;

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn perform_local(
        &mut self,
        op: &Op,
        memory: &Memory,
        at: (&Place<'a>, &Storage),
        pattern: &Pattern,
        (start, whole): (u64, bool),
    ) {
        let ((place, storage), element, uninit) = (at, memory.element, self.context.options.uninit);
        if let Code::Atomic(_, atomic) = op.code {
            self.open_outputs(op);
            return self.atomic(op, memory, atomic, at, pattern);
        }
        let (mut offsets, mut unwritten) = (self.offsets.take().unwrap_or_default(), false);
        let loads = matches!(op.code, Code::Load(_));
        for (&reg, index) in if loads { &op.outputs[..] } else { &op.inputs[1..] }.iter().zip(0..) {
            let delta = start + u64::from(index * element.bytes());
            let piece = pattern.interleaved(delta, element.bytes(), self.program.local_granule, &mut offsets);
            let keep = loads && whole && self.block.keeps(reg);
            let (registers, watchdog) = (&mut self.block.frame.registers, &mut self.block.watchdog);
            if loads {
                registers.open(reg, keep);
                registers.load(reg, element, storage, &piece, 0);
                unwritten |= uninit && !storage.all_written(&piece);
                continue;
            }
            let differs = |lane| {
                (storage.get(piece.offset(lane), element.bytes()) ^ registers.get(reg, lane))
                    << (64 - element.bytes() * 8)
                    != 0
            };
            watchdog.local_changed = watchdog.local_changed || !watchdog.doubts || piece.lanes().iter().any(differs);
            registers.store(reg, element, storage, &piece, 0);
            if uninit {
                storage.mark_pattern(&piece, false);
            }
        }
        self.offsets = Some(offsets);
        if !loads {
            self.follow_store(op, memory, place, pattern);
        } else if unwritten || self.may_be_marked(place, || pattern.span()) {
            self.load_unwritten(op, memory, place, pattern);
        }
    }
}
