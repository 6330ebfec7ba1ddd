//! Which bits of an operation's result can depend on the unknown bits of its operands.
//!
//! The answer is "all of them" unless a rule here proves otherwise, for every value that those bits could have. No rule
//! clears a float: zero times an unknown float may be a NaN. The rules for integers are those that Valgrind's Memcheck
//! describes (Seward and Nethercote, 2005).

use isa::{Opcode, Reach, Unit};

use crate::lanes::{Compare, LaneOp, Rule};

/// A value of which the bits in `unknown` could be anything.
#[derive(Clone, Copy, Default)]
pub(in crate::exec) struct Partial {
    pub value: u64,
    pub unknown: u64,
}

impl Partial {
    fn least(self) -> u64 {
        self.value & !self.unknown
    }

    fn most(self) -> u64 {
        self.value | self.unknown
    }

    /// The lowest and the highest number that it could be. `sign` is its sign bit, or 0.
    fn range(self, sign: u64) -> [u64; 2] {
        [self.least() | self.unknown & sign, self.most() & !(self.unknown & sign)]
    }
}

/// How an operation's result depends on its operands.
#[derive(Clone, Copy)]
pub(in crate::exec) enum Flow {
    /// Any bit may depend on any other.
    Mixes,
    /// Each bit depends on at most one bit of each operand, as long as the operands from `controls` on are known.
    Routes {
        controls: usize,
    },
    Adds,
    Subtracts,
    /// The third operand, if any, is added.
    Multiplies {
        extends_sign: bool,
    },
    TestsEquality,
    TestsOrder {
        signed: bool,
    },
    /// A minimum or maximum.
    Picks {
        signed: bool,
    },
    /// Two operations on 16 bits, side by side.
    Halves,
    /// A sum of the products of bytes.
    DotProduct,
}

const NO_CONTROLS: Flow = Flow::Routes { controls: usize::MAX };

impl Flow {
    pub fn of_lane_op(op: &LaneOp) -> Self {
        let family = op.name.split('_').next().unwrap_or_default();
        match (op.rule, family) {
            (Rule::ShiftLeft | Rule::ShiftRight(_), _) => Flow::Routes { controls: 1 },
            (_, "FUNNEL" | "PERMUTE") => Flow::Routes { controls: 2 },
            (_, "DOT") => Flow::DotProduct,
            _ if op.only_routes_bits() => NO_CONTROLS,
            (Rule::Add, _) => Flow::Adds,
            (Rule::Subtract, _) => Flow::Subtracts,
            (Rule::Multiply | Rule::MultiplyAdd, _) => Flow::Multiplies { extends_sign: false },
            (Rule::MultiplyWide(signed), _) => Flow::Multiplies { extends_sign: signed },
            (Rule::Compare(Compare::Equal | Compare::Unequal, _), _) => Flow::TestsEquality,
            (_, "EQ" | "NE") if op.name.ends_with("_16") => Flow::TestsEquality,
            (Rule::Compare(_, signed), _) => Flow::TestsOrder { signed },
            (Rule::Minimum(signed) | Rule::Maximum(signed), _) => Flow::Picks { signed },
            _ if op.name.ends_with("F16") && !op.name.contains("FROM") => Flow::Halves,
            _ => Flow::Mixes,
        }
    }

    pub fn of_instruction(instruction: &ptx::Instruction) -> Self {
        let is_paired = instruction.modifiers().next_back().is_some_and(|ty| ty.ends_with("16x2"));
        let opcode = Opcode::named(instruction.opcode());
        match opcode.reach {
            _ if opcode.unit == Unit::Conversion && converts_integers(instruction) => NO_CONTROLS,
            Reach::One { controls } => Flow::Routes { controls },
            Reach::DotProduct => Flow::DotProduct,
            Reach::Half if is_paired => Flow::Halves,
            Reach::Half | Reach::All => Flow::Mixes,
        }
    }

    /// The unknown bits of what `run` makes of the operands, which have the bits in `width`. It may give bits that the
    /// result does not have.
    pub fn unknown_bits(self, operands: &[Partial], width: u64, run: &dyn Fn(&[u64; 5]) -> u64) -> u64 {
        let operand = |index: usize| operands.get(index).copied().unwrap_or_default();
        let (a, b, c) = (operand(0), operand(1), operand(2));
        let ranges = |signed: bool| [a, b].map(|each| each.range(if signed { width ^ width >> 1 } else { 0 }));
        let all_if = |is_unknown: bool| if is_unknown { u64::MAX } else { 0 };
        let any = operands.iter().fold(0, |bits, operand| bits | operand.unknown);
        match self {
            _ if any == 0 => 0,
            Flow::Mixes => u64::MAX,
            Flow::Routes { controls } if operands.iter().skip(controls).any(|it| it.unknown != 0) => u64::MAX,
            Flow::Routes { .. } => {
                // A bit of the result sees one bit of each operand, so these tries show it every combination.
                let attempt = |ones: u32| {
                    let value =
                        |index| if ones >> index & 1 == 1 { operand(index).most() } else { operand(index).least() };
                    run(&std::array::from_fn(value))
                };
                let varied =
                    (0..operands.len()).fold(0, |set, index| set | u32::from(operand(index).unknown != 0) << index);
                let first = attempt(0);
                (1..=varied).filter(|ones| ones & !varied == 0).fold(0, |bits, ones| bits | attempt(ones) ^ first)
            }
            Flow::Adds => sum(a, b),
            Flow::Subtracts => any | a.least().wrapping_sub(b.most()) ^ a.most().wrapping_sub(b.least()),
            Flow::Multiplies { extends_sign } => sum(product(a, b, extends_sign), c),
            Flow::TestsEquality => all_if((a.value ^ b.value) & !any & width == 0),
            Flow::TestsOrder { signed } => {
                let [[a_low, a_high], [b_low, b_high]] = ranges(signed);
                all_if(run(&[a_low, b_high, 0, 0, 0]) != run(&[a_high, b_low, 0, 0, 0]))
            }
            Flow::Picks { signed } => {
                let [[a_low, a_high], [b_low, b_high]] = ranges(signed);
                up_to_highest(run(&[a_low, b_low, 0, 0, 0]) ^ run(&[a_high, b_high, 0, 0, 0]))
            }
            Flow::Halves => [0xffff, 0xffff_0000].into_iter().filter(|half| any & half != 0).sum(),
            Flow::DotProduct => {
                let matters =
                    |byte: u64| (a.unknown | b.unknown) & byte != 0 && a.most() & byte != 0 && b.most() & byte != 0;
                all_if(c.unknown != 0 || (0..4).any(|index| matters(0xff << (8 * index))))
            }
        }
    }
}

pub(in crate::exec) fn converts_integers(instruction: &ptx::Instruction) -> bool {
    instruction.modifiers().all(|word| word.starts_with(['u', 's']) && word != "sat")
}

fn up_to_highest(bits: u64) -> u64 {
    u64::MAX.unbounded_shr(bits.leading_zeros())
}

/// A carry that differs for some values differs between the least and the most.
fn sum(a: Partial, b: Partial) -> u64 {
    a.unknown | b.unknown | a.least().wrapping_add(b.least()) ^ a.most().wrapping_add(b.most())
}

fn product(a: Partial, b: Partial, extends_sign: bool) -> Partial {
    let reach = |one: Partial, other: Partial| one.unknown.trailing_zeros() + other.most().trailing_zeros();
    let from_lowest = u64::MAX.unbounded_shl(reach(a, b).min(reach(b, a)));
    let largest = a.most().checked_mul(b.most()).filter(|_| !extends_sign).unwrap_or(u64::MAX);
    Partial { value: a.value.wrapping_mul(b.value), unknown: from_lowest & up_to_highest(largest) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::taint::{all_bits, operand_width};
    use crate::lanes::ops;

    fn unknown_bits(op: &LaneOp, operands: &[Partial]) -> u64 {
        let run = |inputs: &[u64; 5]| (op.scalar)(inputs[0], inputs[1], inputs[2]);
        let width = operand_width(op);
        Flow::of_lane_op(op).unknown_bits(operands, width, &run) & all_bits(op.result)
    }

    #[test]
    fn no_value_of_the_unknown_bits_changes_a_bit_that_is_called_known() {
        let mut seed = 1u64;
        let mut random = move || {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let bits = (seed ^ seed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            [bits, 0, u64::MAX, bits % 40, 0xff << (bits % 8 * 8), 1 << (bits % 64), bits << 17, bits >> 40]
                [(seed >> 61) as usize]
        };
        for op in ops::ALL {
            for _ in 0..2000 {
                let widths = op.sources.iter().flatten().map(|class| all_bits(*class));
                let operands: Vec<Partial> =
                    widths.map(|width| Partial { value: random() & width, unknown: random() & width }).collect();
                let known = all_bits(op.result) & !unknown_bits(op, &operands);
                let mut attempt = || {
                    let mut filled =
                        |index: usize| operands.get(index).map_or(0, |it| it.least() | random() & it.unknown);
                    (op.scalar)(filled(0), filled(1), filled(2)) & known
                };
                let first = attempt();
                assert!((0..8).all(|_| attempt() == first), "{}", op.name);
            }
        }
    }

    #[test]
    fn masks_and_integer_zeros_clear_but_float_zeros_do_not() {
        let (garbage, known) = (Partial { value: 0, unknown: u32::MAX.into() }, |value| Partial { value, unknown: 0 });
        assert_eq!(unknown_bits(&ops::AND_32, &[garbage, known(0xf0)]), 0xf0);
        assert_eq!(unknown_bits(&ops::MUL_32, &[garbage, known(0)]), 0);
        assert_eq!(unknown_bits(&ops::SELECT_32, &[garbage, known(7), known(0)]), 0);
        assert_eq!(unknown_bits(&ops::NE_32, &[Partial { value: 1, unknown: 0xff00 }, known(0)]), 0);
        assert_eq!(unknown_bits(&ops::MUL_F32, &[garbage, known(0)]), u64::from(u32::MAX));
    }
}
