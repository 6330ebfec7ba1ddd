//! Gives each register of a loop one home, and moves values in and out of it. No move changes the flags.

use super::arithmetic;
use super::assembler::{General, Operand, RAX, RDI, RSI, vector, word};
use super::compile::Compiler;
use crate::code::{Code, Function, ZERO};
use crate::lanes::{Class, Reg};
use iced_x86::Code::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;

/// A call leaves these as they are.
pub(super) const PRESERVED: [General; 5] = [General(5), General(12), General(13), General(14), General(15)];
const VOLATILE: [General; 6] = [RSI, RDI, General(8), General(9), General(10), General(11)];
/// Vector registers below this are scratch.
const FIRST_VECTOR: u32 = 3;

/// A general register holds a narrow value with its upper half zero, and a predicate as 0 or 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    General(General),
    Vector(u32),
    Word(usize),
    Constant(u64),
}

pub(super) fn constant(function: &Function, reg: Reg) -> Option<u64> {
    let listed = || function.constants.iter().find(|(constant, _)| *constant == reg).map(|(_, bits)| *bits);
    let bits = if reg == ZERO { Some(0) } else { listed() }?;
    Some(match function.classes[reg as usize] {
        Class::Predicate => (bits as u32 != 0).into(),
        Class::Narrow => (bits as u32).into(),
        Class::Wide => bits,
    })
}

/// The busiest registers get the processor's. Each that is not constant also has a word, counted from `first_word`.
pub(super) fn assign(function: &Function, range: Range<usize>, first_word: usize) -> FxHashMap<Reg, (Home, usize)> {
    let (ops, mut depths) = (&function.ops[range.clone()], vec![0u32; range.len()]);
    for (index, op) in ops.iter().enumerate() {
        for target in op.code.clone().targets_mut().into_iter().map(|target| *target as usize - range.start) {
            depths.iter_mut().take(index + 1).skip(target).for_each(|depth| *depth += 1);
        }
    }
    // As an integer, and as a float.
    let mut uses: FxHashMap<Reg, [u64; 2]> = [(ZERO, [0; 2])].into_iter().collect();
    for (op, depth) in ops.iter().zip(depths) {
        let is_float = matches!(op.code, Code::Lane(lane) if arithmetic::is_float(lane));
        for &reg in op.inputs.iter().chain(&op.outputs) {
            let kind = usize::from(is_float && function.classes[reg as usize] != Class::Predicate);
            uses.entry(reg).or_default()[kind] += 8u64.pow(depth.min(8));
        }
    }
    let mut uses: Vec<_> = uses.into_iter().collect();
    uses.sort_unstable_by_key(|&(reg, [integer, float])| (Reverse(integer + float), reg));
    let (mut generals, mut vectors) = (PRESERVED.into_iter().chain(VOLATILE), FIRST_VECTOR..16);
    let home = |((reg, [integer, float]), word): ((Reg, [u64; 2]), usize)| {
        let in_processor =
            || if float >= integer { vectors.next().map(Home::Vector) } else { generals.next().map(Home::General) };
        (reg, (constant(function, reg).map(Home::Constant).or_else(in_processor).unwrap_or(Home::Word(word)), word))
    };
    uses.into_iter().zip(first_word..).map(home).collect()
}

/// The instruction for a narrow or a wide value.
pub(super) fn sized(wide: bool, codes: [iced_x86::Code; 2]) -> iced_x86::Code {
    codes[usize::from(wide)]
}

impl Compiler<'_> {
    pub fn home(&self, reg: Reg) -> Home {
        self.homes[&reg].0
    }

    pub fn is_wide(&self, reg: Reg) -> bool {
        self.function.classes[reg as usize] == Class::Wide
    }

    pub fn set(&mut self, to: General, bits: u64) {
        match u32::try_from(bits) {
            Ok(_) => self.code.emit(Mov_r32_imm32, &[to.narrow(), Operand::Immediate(bits as i64)]),
            Err(_) => self.code.emit(Mov_r64_imm64, &[to.wide(), Operand::Immediate(bits as i64)]),
        }
    }

    /// Without `wide`, it takes the low half.
    pub fn fetch(&mut self, to: General, reg: Reg, wide: bool) {
        let (copy, target) = (sized(wide, [Mov_r32_rm32, Mov_r64_rm64]), to.sized(wide));
        match self.home(reg) {
            Home::General(from) if from == to && wide == self.is_wide(reg) => {}
            Home::General(from) => self.code.emit(copy, &[target, from.sized(wide)]),
            Home::Word(index) => self.code.emit(copy, &[target, word(index)]),
            Home::Vector(from) => {
                self.code.emit(sized(wide, [VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm]), &[target, vector(from)])
            }
            Home::Constant(bits) => self.set(to, if wide { bits } else { u64::from(bits as u32) }),
        }
    }

    /// The register's own general register, or `scratch` with its value.
    pub fn in_general(&mut self, reg: Reg, wide: bool, scratch: General) -> General {
        let general = if let Home::General(own) = self.home(reg) { own } else { scratch };
        self.fetch(general, reg, wide);
        general
    }

    /// A general register or memory with the value.
    pub fn integer(&mut self, reg: Reg, wide: bool, scratch: General) -> Operand {
        match self.home(reg) {
            Home::Word(index) => word(index),
            _ => self.in_general(reg, wide, scratch).sized(wide),
        }
    }

    /// The register's own vector register, or `scratch` with its value. It may change `RAX`.
    pub fn in_vector(&mut self, reg: Reg, wide: bool, scratch: u32) -> Operand {
        if let Home::Vector(own) = self.home(reg) {
            return vector(own);
        }
        let from = self.integer(reg, wide, RAX);
        self.code.emit(sized(wide, [VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64]), &[vector(scratch), from]);
        vector(scratch)
    }

    /// Where to compute `result`: in its own register, unless operands that are read later are there.
    pub fn workplace(&self, result: Reg, later: &[Reg], scratch: General) -> General {
        match self.home(result) {
            Home::General(own) if !later.contains(&result) => own,
            _ => scratch,
        }
    }

    pub fn deliver(&mut self, reg: Reg, from: General) {
        let wide = self.is_wide(reg);
        let (copy, source) = (sized(wide, [Mov_rm32_r32, Mov_rm64_r64]), from.sized(wide));
        match self.home(reg) {
            Home::General(own) if own == from => {}
            Home::General(own) => self.code.emit(copy, &[own.sized(wide), source]),
            Home::Word(index) => self.code.emit(copy, &[word(index), source]),
            Home::Vector(own) => {
                self.code.emit(sized(wide, [VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64]), &[vector(own), source])
            }
            Home::Constant(_) => unreachable!("a write to a constant"),
        }
    }

    /// Takes the value from the first vector register.
    pub fn deliver_float(&mut self, reg: Reg) {
        if let Home::Vector(own) = self.home(reg) {
            return self.code.emit(VEX_Vmovaps_xmm_xmmm128, &[vector(own), vector(0)]);
        }
        let (wide, general) = (self.is_wide(reg), self.workplace(reg, &[], RAX));
        self.code.emit(sized(wide, [VEX_Vmovd_rm32_xmm, VEX_Vmovq_rm64_xmm]), &[general.sized(wide), vector(0)]);
        self.deliver(reg, general);
    }

    /// Emits `call` with the values that a call would destroy moved to their words.
    pub fn around_call(&mut self, call: impl FnOnce(&mut Self)) {
        let exposed = |&(_, &(home, _)): &(&Reg, &(Home, usize))| match home {
            Home::General(general) => VOLATILE.contains(&general),
            other => matches!(other, Home::Vector(_)),
        };
        let moved: Vec<_> = self.homes.iter().filter(exposed).map(|(&reg, &place)| (reg, place)).collect();
        for &(reg, (_, index)) in &moved {
            let from = self.in_general(reg, self.is_wide(reg), RAX);
            self.homes.insert(reg, (Home::Word(index), index));
            self.deliver(reg, from);
        }
        call(self);
        for (reg, place) in moved {
            self.fetch(RAX, reg, self.is_wide(reg));
            self.homes.insert(reg, place);
            self.deliver(reg, RAX);
        }
    }
}
