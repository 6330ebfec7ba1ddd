//! The quick looks at numbers that decide whether a launch has to be followed. See `numbers`.

use super::Machine;
use super::places::{Home, Place};
use crate::Pattern;
use crate::code::{Memory, Numeric, Op};
use crate::memory::Storage;
use isa::Format;

impl<'a> Machine<'a> {
    #[cold]
    fn doubt(&mut self) {
        self.harvest.doubts.blocks.push(self.block.id.index);
    }

    #[inline]
    fn is_screening(&self) -> bool {
        self.context.options.numeric && self.harvest.doubts.blocks.last() != Some(&self.block.id.index)
    }

    pub(super) fn screen(&mut self, op: &Op) {
        if !self.is_screening() {
            return;
        }
        let (registers, active) = (&mut self.block.frame.registers, &self.block.active);
        let found = match op.numeric {
            Numeric::Divisor => registers.zero_lanes(op.regs[1], active),
            _ => registers.invalid_lanes(op.regs[1], Format::F16, 2, active),
        };
        if !found.is_empty() {
            // A plan leaves out what is the same in every block.
            self.fast.recorder = None;
            self.doubt();
        }
    }

    /// What is stored in shared memory is screened when it moves on, unless an agent moves it.
    #[inline(never)]
    pub(super) fn screen_store(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, pattern: &Pattern) {
        if !self.is_screening() || !matches!(place.home, Home::Object(_)) && !self.program.has_agents {
            return;
        }
        let (registers, bytes) = (&mut self.block.frame.registers, memory.element.bytes());
        let mut formats = op.numeric.screened().iter().filter(|format| format.bytes() <= bytes);
        let mut is_invalid = |reg, format| !registers.invalid_lanes(reg, format, bytes, pattern.lanes()).is_empty();
        if formats.any(|format| op.inputs[1..].iter().any(|&reg| is_invalid(reg, format))) {
            self.doubt();
        }
    }

    /// Called after an atomic. Only a sum of halves is likely to overflow though its terms are finite.
    pub(super) fn screen_sums(&mut self, op: &Op, memory: &Memory, storage: &Storage, pattern: &Pattern) {
        let (Numeric::AtomicSum(Format::F16), true) = (op.numeric, self.context.options.numeric) else { return };
        let sums = pattern.lanes().iter().map(|lane| storage.get(pattern.offset(lane), memory.element.bytes()));
        if sums.into_iter().any(|bits| Format::F16.is_invalid(bits) || Format::F16.is_invalid(bits >> 16)) {
            self.harvest.doubts.spans_blocks = true;
            self.doubt();
        }
    }
}
