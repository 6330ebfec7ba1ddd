//! Checks of the accesses that one thread does not make alone: a warp's `ldmatrix`, `stmatrix`, `wmma.load` and
//! `wmma.store`, and bulk copies.
//!
//! One thread's part of a warp's access cannot be dropped, so all the threads of the warp take the same way.

use super::Writer;
use super::check::Group;
use crate::Root;
use crate::access::{CheckedAccess, Direction, space_of};
use crate::provenance::Bounds;
use ptx::{Instruction, Operand, Space};

/// Of a row of `ldmatrix`, and the unit of a bulk copy.
const ROW_BYTES: u32 = 16;

pub(super) struct JointAccess<'a> {
    /// The first bytes of the tile, of a thread's row, or of a copy.
    pub first: CheckedAccess<'a>,
    form: Form<'a>,
}

enum Form<'a> {
    /// So many lanes hold the address of a row each.
    Rows(u32),
    /// All hold the address of a tile, whose rows are a number of elements apart.
    Tile(isa::matrix::Fragment, Option<&'a Operand>),
    /// One side of a copy of so many bytes.
    Bulk(&'a Operand),
}

fn access_at(operand: &Operand, direction: Direction, space: Option<Space>, bytes: u32) -> Option<CheckedAccess<'_>> {
    let Operand::Address { base: Some(base), offset } = operand else { return None };
    Some(CheckedAccess::new(direction, space, base, *offset, bytes))
}

/// The source and the destination of a bulk copy that has no tensor map.
fn sides_of_copy(instruction: &Instruction) -> Option<Vec<JointAccess<'_>>> {
    (instruction.has("bulk") && !instruction.has("tensor") && !instruction.has("prefetch")).then_some(())?;
    let mut spaces = instruction.modifiers().filter_map(|word| Space::named(word.split("::").next()?));
    let ([to, from, size, ..], [to_space, from_space]) = (&instruction.operands[..], [spaces.next(), spaces.next()])
    else {
        return None;
    };
    let sides = [(from, Direction::Read, from_space), (to, Direction::Write, to_space)];
    let side = |(operand, direction, space)| {
        Some(JointAccess { first: access_at(operand, direction, space, ROW_BYTES)?, form: Form::Bulk(size) })
    };
    sides.into_iter().map(side).collect()
}

fn of_warp(instruction: &Instruction) -> Option<JointAccess<'_>> {
    let (form, bytes) = match instruction.opcode() {
        "wmma" => {
            let fragment = isa::matrix::fragment(&instruction.mnemonic)?;
            let bytes = fragment.part_bytes();
            (Form::Tile(fragment, instruction.operands.get(2)), bytes)
        }
        "ldmatrix" | "stmatrix" if instruction.has("m8n8") && instruction.has("b16") => {
            let matrices = [("x1", 1), ("x2", 2), ("x4", 4)].into_iter().find(|(word, _)| instruction.has(word))?;
            (Form::Rows(8 * matrices.1), ROW_BYTES)
        }
        _ => return None,
    };
    let stores = instruction.opcode() == "stmatrix" || instruction.has("store");
    let direction = if stores { Direction::Write } else { Direction::Read };
    let first = access_at(instruction.operands.get(usize::from(!stores))?, direction, space_of(instruction), bytes)?;
    Some(JointAccess { first, form })
}

fn joint_accesses(instruction: &Instruction) -> Vec<JointAccess<'_>> {
    sides_of_copy(instruction).unwrap_or_else(|| of_warp(instruction).into_iter().collect())
}

impl<'a> Writer<'a> {
    fn can_check(&self, JointAccess { first, form }: &JointAccess<'a>) -> bool {
        match (self.provenance.bounds(first.base), form) {
            (Bounds::Fixed(Root::Variable(_)), _) => true,
            // A thread that comes back from a slow check might no longer run together with the others.
            (_, Form::Rows(_)) => false,
            (_, Form::Bulk(_)) => first.space == Some(Space::Global),
            (Bounds::Unset | Bounds::Unknown, _) => first.space != Some(Space::Shared),
            _ => true,
        }
    }

    pub(super) fn checked_joint_accesses(&self, instruction: &'a Instruction) -> Vec<JointAccess<'a>> {
        joint_accesses(instruction).into_iter().filter(|access| self.can_check(access)).collect()
    }

    pub(super) fn is_checked_jointly(&self, instruction: &'a Instruction) -> bool {
        let accesses = joint_accesses(instruction);
        !accesses.is_empty() && accesses.iter().all(|access| self.can_check(access))
    }

    /// Goes before the instruction.
    pub(super) fn check_joint_access(&mut self, at: usize, instruction: &'a Instruction, access: JointAccess<'a>) {
        let JointAccess { first, form } = access;
        let (after, slow, fault) = (self.skip_unless_guard(instruction), self.label(), self.label());
        let last = CheckedAccess { is_further: true, ..first };
        self.fast_check(&Group::of(first, None), true);
        match &form {
            Form::Rows(lanes) => {
                put!(self, "mov.u32 %cw_m, %laneid; setp.lt.and.u32 %cw_bad, %cw_m, {lanes}, %cw_bad;");
                put!(self, "vote.sync.any.pred %cw_p, %cw_bad, -1; @%cw_p bra {slow};");
            }
            Form::Tile(fragment, stride) => {
                let (row, byte) = fragment.last_place();
                let stride = stride.map_or(fragment.default_stride().to_string(), ToString::to_string);
                put!(self, "mul.wide.u32 %cw_further, {stride}, {};", u64::from(row) * fragment.element_bits());
                put!(self, "shr.u64 %cw_further, %cw_further, 3; add.u64 %cw_further, %cw_further, {byte};");
                self.fast_check(&Group::of(last, None), false);
                put!(self, "@%cw_bad bra {slow};");
            }
            Form::Bulk(size) => {
                put!(self, "mov.b32 %cw_m, {size}; setp.eq.u32 %cw_p, %cw_m, 0; @%cw_p bra {after};");
                put!(
                    self,
                    "sub.u32 %cw_m, %cw_m, 1; and.b32 %cw_m, %cw_m, -{ROW_BYTES}; cvt.u64.u32 %cw_further, %cw_m;"
                );
                self.fast_check(&Group::of(last, None), false);
                put!(self, "@%cw_bad bra {slow};");
            }
        }
        put!(self, "{after}:");
        self.in_cold(|this| {
            put!(this, "{slow}: @!%cw_bad exit;");
            this.slow_check(at, &first, &fault);
            if let Form::Tile(..) | Form::Bulk(_) = form {
                this.slow_check(at, &last, &fault);
            }
            put!(this, "{}", if this.is_exact(&first) { "exit;".to_owned() } else { format!("bra {after};") });
            put!(this, "{fault}:");
            this.record_and_exit();
        });
    }
}
