//! Tests of a register that write no other.

use super::sweep::lane_ops;
use super::{Class, LaneOp, LaneSet, Reg, Registers, Rule, ops};
use isa::Format;

lane_ops! {
    CARRIES_32, Rule::None, |a: u32, ones: u32, lowest: u32| -> bool { (a & ones).wrapping_add(lowest) & !ones != 0 }
    CARRIES_64, Rule::None, |a: u64, ones: u64, lowest: u64| -> bool { (a & ones).wrapping_add(lowest) & !ones != 0 }
}

/// The test for a NaN or infinity among the floats in the low `bytes` of a register, and its other operands.
fn invalid(class: Class, format: Format, bytes: u32) -> (&'static LaneOp, [u64; 2]) {
    (if class == Class::Wide { &CARRIES_64 } else { &CARRIES_32 }, format.invalid_masks(bytes))
}

impl Registers {
    /// Those of `lanes` in which the low `bytes` of a register hold a NaN or an infinity.
    #[inline]
    pub fn invalid_lanes(&mut self, reg: Reg, format: Format, bytes: u32, lanes: &LaneSet) -> LaneSet {
        let (test, operands) = invalid(self.class(reg), format, bytes);
        self.probe(None, &[0, reg, 0, 0], (test, operands), lanes)
    }

    /// The same of what an operation would give.
    pub fn invalid_results(
        &mut self,
        op: &LaneOp,
        regs: &[Reg; 4],
        (format, bytes): (Format, u32),
        lanes: &LaneSet,
    ) -> LaneSet {
        self.probe(Some(op), regs, invalid(op.result, format, bytes), lanes)
    }

    #[inline]
    pub fn zero_lanes(&mut self, reg: Reg, lanes: &LaneSet) -> LaneSet {
        let test = if self.class(reg) == Class::Wide { &ops::EQ_64 } else { &ops::EQ_32 };
        self.probe(None, &[0, reg, 0, 0], (test, [0; 2]), lanes)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tests_find_each_invalid_half_and_no_other() {
        for format in [isa::Format::F16, isa::Format::BF16] {
            let [ones, lowest] = format.invalid_masks(4);
            for (bits, test) in (0..=0xffff).flat_map(|bits| super::ALL.iter().map(move |test| (bits, test))) {
                let wanted = u64::from(!format.widen(bits).is_finite());
                assert_eq!([bits, bits << 16].map(|word| (test.scalar)(word, ones, lowest)), [wanted; 2]);
            }
        }
    }
}
