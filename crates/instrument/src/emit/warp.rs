//! Checks of the accesses that a whole warp makes together: `ldmatrix`, `stmatrix`, `wmma.load` and `wmma.store`.
//!
//! One thread's part of those cannot be dropped, so all the threads of the warp take the same way.

use super::Writer;
use super::check::Group;
use crate::Root;
use crate::access::{CheckedAccess, Direction, space_of};
use crate::provenance::Bounds;
use ptx::{Instruction, Operand, Space};

const ROW_BYTES: u32 = 16;

pub(super) struct WarpAccess<'a> {
    /// The first bytes of the tile, or of a thread's row.
    pub first: CheckedAccess<'a>,
    form: Form<'a>,
}

enum Form<'a> {
    /// So many lanes hold the address of a row each.
    Rows(u32),
    /// All hold the address of a tile, whose rows are a number of elements apart.
    Tile(isa::matrix::Fragment, Option<&'a Operand>),
}

impl<'a> Writer<'a> {
    /// `None` also for one that cannot be checked.
    pub(super) fn warp_access(&self, instruction: &'a Instruction) -> Option<WarpAccess<'a>> {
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
        let Operand::Address { base: Some(base), offset } = instruction.operands.get(usize::from(!stores))? else {
            return None;
        };
        let (direction, space) = (if stores { Direction::Write } else { Direction::Read }, space_of(instruction));
        let first = CheckedAccess { direction, space, base, offset: *offset, bytes, fewer: None, is_further: false };
        let can_be_checked = match (self.provenance.bounds(base), &form) {
            (Bounds::Fixed(Root::Variable(_)), _) => true,
            // A thread that comes back from a slow check might no longer run together with the others.
            (_, Form::Rows(_)) => false,
            (Bounds::Unset | Bounds::Unknown, _) => space != Some(Space::Shared),
            _ => true,
        };
        can_be_checked.then_some(WarpAccess { first, form })
    }

    /// Goes before the instruction.
    pub(super) fn check_warp_access(&mut self, at: usize, instruction: &'a Instruction) {
        let Some(WarpAccess { first, form }) = self.warp_access(instruction) else { return };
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
        }
        put!(self, "{after}:");
        self.in_cold(|this| {
            put!(this, "{slow}: @!%cw_bad exit;");
            this.slow_check(at, &first, &fault);
            if let Form::Tile(..) = form {
                this.slow_check(at, &last, &fault);
            }
            put!(this, "{}", if this.is_exact(&first) { "exit;".to_owned() } else { format!("bra {after};") });
            put!(this, "{fault}:");
            this.record_and_exit();
        });
    }
}
