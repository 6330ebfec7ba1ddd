//! The memory that an instruction touches.

use isa::{Opcode, Unit};
use ptx::{Instruction, Number, Operand, Space, type_bits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Copy, Debug)]
pub struct CheckedAccess<'a> {
    pub direction: Direction,
    /// `None` for a generic address.
    pub space: Option<Space>,
    /// A register or variable, or "0".
    pub base: &'a str,
    /// Where the check finds the value of `base`. That is another register if it has been worked out ahead.
    pub held_in: &'a str,
    pub offset: i64,
    /// Also the alignment that it needs.
    pub bytes: u32,
    /// `cp.async` may read less than it writes: the count, or a predicate that makes it none.
    pub fewer: Option<&'a Operand>,
    /// `%cw_further` is added to its address.
    pub is_further: bool,
}

impl<'a> CheckedAccess<'a> {
    pub fn new(direction: Direction, space: Option<Space>, base: &'a str, offset: i64, bytes: u32) -> Self {
        CheckedAccess { direction, space, base, held_in: base, offset, bytes, fewer: None, is_further: false }
    }
}

pub enum Touches<'a> {
    Nothing,
    Checked(Vec<CheckedAccess<'a>>),
    /// A whole warp or the hardware makes the access, so one thread's part cannot be dropped.
    Jointly,
}

pub fn space_of(instruction: &Instruction) -> Option<Space> {
    instruction.modifiers().find_map(|word| Space::named(word.split("::").next()?))
}

pub fn touches(instruction: &Instruction) -> Touches<'_> {
    let at = |index: usize, direction, space, bytes| match instruction.operands.get(index)? {
        Operand::Address { base, offset } => {
            Some(CheckedAccess::new(direction, space, base.as_deref().unwrap_or("0"), *offset, bytes))
        }
        _ => None,
    };
    let opcode = Opcode::named(instruction.opcode());
    let plain = |direction| {
        let index = opcode.address_operand()?;
        let vector = instruction.modifiers().find_map(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1);
        let bytes = instruction.modifiers().rev().find_map(type_bits)?.div_ceil(8).checked_mul(vector)?;
        Some(vec![at(index, direction, space_of(instruction), bytes).filter(|_| (1..=32).contains(&bytes))?])
    };
    let copy = || {
        let Some(&Operand::Number(Number::Int(bytes @ (4 | 8 | 16)))) = instruction.operands.get(2) else {
            return None;
        };
        let has_policy = usize::from(instruction.has("L2::cache_hint"));
        let fewer = instruction.operands.get(3).filter(|_| instruction.operands.len() > 3 + has_policy);
        let source = CheckedAccess { fewer, ..at(1, Direction::Read, Some(Space::Global), bytes as u32)? };
        Some(vec![source, at(0, Direction::Write, Some(Space::Shared), bytes as u32)?])
    };
    let addressed = instruction.operands.iter().any(|operand| matches!(operand, Operand::Address { .. }));
    let accesses = match opcode.unit {
        _ if instruction.opcode() == Instruction::UNPARSED => None,
        _ if !addressed => return Touches::Nothing,
        Unit::Hint | Unit::CachePolicy | Unit::Fence => return Touches::Nothing,
        _ if instruction.has("shared::cluster") || instruction.has("bulk") || instruction.has("mbarrier") => None,
        Unit::Load => plain(Direction::Read),
        Unit::Store => plain(Direction::Write),
        Unit::Atomic => plain(Direction::Atomic),
        Unit::AsyncCopy => copy(),
        _ => None,
    };
    accesses.map_or(Touches::Jointly, Touches::Checked)
}
