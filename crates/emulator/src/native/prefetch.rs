//! Prefetches for `table[indexes[i]]`. The checks leave the processor room for few loads at a time, so without this a
//! thread would wait for each cache miss in turn.

use super::assembler::{Condition, Label, Operand, RAX, RCX, RDX, word};
use super::compile::{Compiler, words};
use super::homes::Home;
use crate::code::{Code, Op};
use crate::lanes::{Element, LaneOp, Reg, ops};
use iced_x86::Code::*;

/// In indexes. Those past a thread's last are often the next thread's. Much further ahead, the page's translation is
/// gone again when the load comes.
const AHEAD: usize = 128;
/// How many operations after an index's load are searched for its use.
const REACH: usize = 16;

/// A load from `table + index * scale`.
struct Lookup {
    table: Reg,
    scale: i32,
    /// How many accesses after the index's load it comes.
    distance: usize,
}

fn is_one_of(op: &Op, lanes: &[&LaneOp]) -> bool {
    matches!(op.code, Code::Lane(lane) if lanes.iter().any(|&known| std::ptr::eq(known, lane)))
}

fn is_global_load(op: &Op) -> bool {
    matches!(op.code, Code::Load(memory) if !memory.local && !memory.shared)
}

impl Compiler<'_> {
    /// `ops` starts with the load of an index.
    fn lookup(&self, ops: &[Op]) -> Option<Lookup> {
        let first_use = |after: usize| {
            let value = ops[after].regs[0];
            (after + 1..ops.len().min(REACH)).find(|&index| ops[index].inputs.contains(&value))
        };
        let product = first_use(0).filter(|&at| is_one_of(&ops[at], &[&ops::MUL_WIDE_S32, &ops::MUL_WIDE_U32]))?;
        let sum = first_use(product).filter(|&at| is_one_of(&ops[at], &[&ops::ADD_64]))?;
        let load = first_use(sum).filter(|&at| is_global_load(&ops[at]))?;
        let Home::Constant(scale) = self.home(ops[product].regs[2]) else { return None };
        Some(Lookup {
            table: *ops[sum].inputs.iter().find(|&&reg| reg != ops[product].regs[0])?,
            scale: scale as i32,
            distance: ops[..load].iter().filter(|op| op.code.memory().is_some()).count(),
        })
    }

    /// Follows the code of the access with this number, which `ops` starts with. That has left its address in `RAX`
    /// and its place within the window in `RCX`.
    pub fn prefetch(&mut self, access: usize, ops: &[Op]) {
        let is_index = matches!(ops[0].code, Code::Load(memory) if (memory.element, memory.size) == (Element::B32, 4));
        let Some(lookup) = (is_index && is_global_load(&ops[0])).then(|| self.lookup(ops)).flatten() else { return };
        let ([_, count, _], [bias, _, start]) = (words::window(access), words::window(access + lookup.distance));
        // The indexes themselves, before the look ahead gets to them. A prefetch never faults, whatever the address.
        self.code.emit(Prefetcht0_m8, &[RAX.at(3 * AHEAD * 4)]);
        self.code.emit(Add_rm64_imm32, &[RCX.wide(), Operand::Immediate(AHEAD as i64)]);
        self.code.emit(Cmp_r64_rm64, &[RCX.wide(), word(count)]);
        self.code.jump_if(Condition::NotBelow, Label::AfterPrefetch(access));
        self.code.emit(Movsxd_r64_rm32, &[RCX.wide(), RAX.at(AHEAD * 4)]);
        self.code.emit(Imul_r64_rm64_imm32, &[RCX.wide(), RCX.wide(), Operand::Immediate(lookup.scale.into())]);
        for addend in [self.integer(lookup.table, true, RDX), word(bias), word(start)] {
            self.code.emit(Add_r64_rm64, &[RCX.wide(), addend]);
        }
        self.code.emit(Prefetcht1_m8, &[RCX.at(0)]);
        self.code.place(Label::AfterPrefetch(access));
    }
}
