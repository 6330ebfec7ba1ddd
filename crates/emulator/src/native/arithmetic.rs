//! Code for lane operations. The common ones are written out, and the others call their scalar function.

use super::assembler::{Condition, General, Label, Operand, RAX, RCX, RDI, RDX, RSI, vector};
use super::compile::Compiler;
use super::homes::{Home, sized};
use crate::lanes::ops::*;
use crate::lanes::{Class, LaneOp, Reg};
use iced_x86::Code::{self, *};
use iced_x86::Register;

/// An instruction's narrow and wide form with a register or memory, and then with a constant.
type Integer = [[Code; 2]; 2];

const ADD: Integer = [[Add_r32_rm32, Add_r64_rm64], [Add_rm32_imm32, Add_rm64_imm32]];
const SUB: Integer = [[Sub_r32_rm32, Sub_r64_rm64], [Sub_rm32_imm32, Sub_rm64_imm32]];
const AND: Integer = [[And_r32_rm32, And_r64_rm64], [And_rm32_imm32, And_rm64_imm32]];
const OR: Integer = [[Or_r32_rm32, Or_r64_rm64], [Or_rm32_imm32, Or_rm64_imm32]];
const XOR: Integer = [[Xor_r32_rm32, Xor_r64_rm64], [Xor_rm32_imm32, Xor_rm64_imm32]];
const CMP: Integer = [[Cmp_r32_rm32, Cmp_r64_rm64], [Cmp_rm32_imm32, Cmp_rm64_imm32]];
const SHL: Integer = [[VEX_Shlx_r32_rm32_r32, VEX_Shlx_r64_rm64_r64], [Shl_rm32_imm8, Shl_rm64_imm8]];
const SHR: Integer = [[VEX_Shrx_r32_rm32_r32, VEX_Shrx_r64_rm64_r64], [Shr_rm32_imm8, Shr_rm64_imm8]];
const SAR: Integer = [[VEX_Sarx_r32_rm32_r32, VEX_Sarx_r64_rm64_r64], [Sar_rm32_imm8, Sar_rm64_imm8]];

#[derive(Clone, Copy)]
enum Form {
    Copy,
    Not,
    Select,
    Binary(Integer),
    Shift(Integer),
    Multiply,
    MultiplyAdd,
    WidenSigned,
    MultiplyWide {
        signed: bool,
    },
    /// Gives the second operand if the first stands so to it.
    Replace(Condition),
    Compare(Condition),
    Compare16(Condition),
    Float(Code),
    FloatUnary(Code),
    Fused(Code),
    /// A logical instruction, and the mask with which it changes the sign of a single.
    Sign(Code, u32),
    /// A minimum or maximum of singles that differ.
    Extreme(Code),
    FromInteger {
        signed: bool,
    },
    /// How the second operand stands to the first. A NaN counts as below.
    FloatCompare(Condition),
    Call,
}

fn form(op: &LaneOp) -> Form {
    use Condition::*;
    let forms: &[(&[&LaneOp], Form)] = &[
        (&[&MOVE_PRED, &MOVE_32, &MOVE_64, &NARROW, &WIDEN_U32], Form::Copy),
        (&[&NOT_PRED], Form::Not),
        (&[&SELECT_PRED, &SELECT_32, &SELECT_64], Form::Select),
        (&[&ADD_32, &ADD_64], Form::Binary(ADD)),
        (&[&SUB_32, &SUB_64], Form::Binary(SUB)),
        (&[&AND_PRED, &AND_32, &AND_64], Form::Binary(AND)),
        (&[&OR_PRED, &OR_32, &OR_64], Form::Binary(OR)),
        (&[&XOR_PRED, &XOR_32, &XOR_64], Form::Binary(XOR)),
        (&[&SHL_32, &SHL_64], Form::Shift(SHL)),
        (&[&SHR_U32, &SHR_U64], Form::Shift(SHR)),
        (&[&SHR_S32, &SHR_S64], Form::Shift(SAR)),
        (&[&MUL_32, &MUL_64], Form::Multiply),
        (&[&MAD_32, &MAD_64], Form::MultiplyAdd),
        (&[&WIDEN_S32], Form::WidenSigned),
        (&[&MUL_WIDE_U32, &MUL_HI_U32], Form::MultiplyWide { signed: false }),
        (&[&MUL_WIDE_S32, &MUL_HI_S32], Form::MultiplyWide { signed: true }),
        (&[&MIN_U32, &MIN_U64], Form::Replace(NotBelow)),
        (&[&MAX_U32, &MAX_U64], Form::Replace(Below)),
        (&[&MIN_S32, &MIN_S64], Form::Replace(Greater)),
        (&[&MAX_S32, &MAX_S64], Form::Replace(Less)),
        (&[&EQ_32, &EQ_64], Form::Compare(Equal)),
        (&[&NE_32, &NE_64], Form::Compare(Unequal)),
        (&[&LT_U32, &LT_U64], Form::Compare(Below)),
        (&[&LE_U32, &LE_U64], Form::Compare(NotAbove)),
        (&[&LT_S32, &LT_S64], Form::Compare(Less)),
        (&[&LE_S32, &LE_S64], Form::Compare(NotGreater)),
        (&[&EQ_16], Form::Compare16(Equal)),
        (&[&NE_16], Form::Compare16(Unequal)),
        (&[&ADD_F32], Form::Float(VEX_Vaddss_xmm_xmm_xmmm32)),
        (&[&SUB_F32], Form::Float(VEX_Vsubss_xmm_xmm_xmmm32)),
        (&[&MUL_F32], Form::Float(VEX_Vmulss_xmm_xmm_xmmm32)),
        (&[&DIV_F32], Form::Float(VEX_Vdivss_xmm_xmm_xmmm32)),
        (&[&ADD_F64], Form::Float(VEX_Vaddsd_xmm_xmm_xmmm64)),
        (&[&SUB_F64], Form::Float(VEX_Vsubsd_xmm_xmm_xmmm64)),
        (&[&MUL_F64], Form::Float(VEX_Vmulsd_xmm_xmm_xmmm64)),
        (&[&DIV_F64], Form::Float(VEX_Vdivsd_xmm_xmm_xmmm64)),
        (&[&SQRT_F32], Form::FloatUnary(VEX_Vsqrtss_xmm_xmm_xmmm32)),
        (&[&SQRT_F64], Form::FloatUnary(VEX_Vsqrtsd_xmm_xmm_xmmm64)),
        (&[&FMA_F32], Form::Fused(VEX_Vfmadd231ss_xmm_xmm_xmmm32)),
        (&[&FMS_F32], Form::Fused(VEX_Vfmsub231ss_xmm_xmm_xmmm32)),
        (&[&FNMA_F32], Form::Fused(VEX_Vfnmadd231ss_xmm_xmm_xmmm32)),
        (&[&FMA_F64], Form::Fused(VEX_Vfmadd231sd_xmm_xmm_xmmm64)),
        (&[&FMS_F64], Form::Fused(VEX_Vfmsub231sd_xmm_xmm_xmmm64)),
        (&[&FNMA_F64], Form::Fused(VEX_Vfnmadd231sd_xmm_xmm_xmmm64)),
        (&[&ABS_F32], Form::Sign(VEX_Vandps_xmm_xmm_xmmm128, 0x7fff_ffff)),
        (&[&NEG_F32], Form::Sign(VEX_Vxorps_xmm_xmm_xmmm128, 0x8000_0000)),
        (&[&MIN_F32], Form::Extreme(VEX_Vminss_xmm_xmm_xmmm32)),
        (&[&MAX_F32], Form::Extreme(VEX_Vmaxss_xmm_xmm_xmmm32)),
        (&[&F32_FROM_S32, &F64_FROM_S32], Form::FromInteger { signed: true }),
        (&[&F32_FROM_U32, &F64_FROM_U32], Form::FromInteger { signed: false }),
        (&[&LT_F32, &LT_F64], Form::FloatCompare(Above)),
        (&[&LE_F32, &LE_F64], Form::FloatCompare(NotBelow)),
    ];
    forms.iter().find(|(ops, _)| ops.iter().any(|&known| std::ptr::eq(known, op))).map_or(Form::Call, |(_, form)| *form)
}

pub(super) fn is_float(op: &LaneOp) -> bool {
    matches!(
        form(op),
        Form::Float(_)
            | Form::FloatUnary(_)
            | Form::Fused(_)
            | Form::FloatCompare(_)
            | Form::Sign(..)
            | Form::Extreme(_)
    )
}

/// Roughly, for one thread: how long it keeps the processor busy, and how long its result takes.
pub(super) fn nanoseconds(op: &LaneOp) -> [f32; 2] {
    match form(op) {
        Form::Call => [15.0, 15.0],
        Form::FromInteger { .. } => [0.8, 2.5],
        _ if is_float(op) => [0.6, 1.8],
        Form::Multiply | Form::MultiplyAdd | Form::MultiplyWide { .. } => [0.4, 1.5],
        _ => [0.25, 0.5],
    }
}

extern "C" fn call_scalar(op: &LaneOp, a: u64, b: u64, c: u64) -> u64 {
    (op.scalar)(a, b, c)
}

impl Compiler<'_> {
    pub fn compute(&mut self, pc: usize, op: &'static LaneOp, [result, a, b, c]: [Reg; 4]) {
        let (wide, work) = (op.sources[0] == Some(Class::Wide), self.workplace(result, &[b, c], RAX));
        let known = self.flags.take();
        match form(op) {
            Form::Copy => self.fetch(work, a, wide && op.result == Class::Wide),
            Form::Not => {
                self.fetch(work, a, false);
                self.code.emit(Xor_rm32_imm8, &[work.narrow(), Operand::Immediate(1)]);
            }
            Form::Select => {
                let condition = self.test(c, known);
                self.fetch(work, a, wide);
                let other = self.in_general(b, wide, RCX);
                self.code.emit(condition.opposite().codes()[2], &[work.wide(), other.wide()]);
            }
            Form::Binary(codes) => {
                self.fetch(work, a, wide);
                self.combine(codes, work, b, wide);
            }
            Form::Shift(codes) => {
                self.fetch(work, a, wide);
                self.shift(codes, work, b, wide);
            }
            form @ (Form::Multiply | Form::MultiplyAdd) => {
                self.fetch(work, a, wide);
                let factor = self.integer(b, wide, RCX);
                self.code.emit(sized(wide, [Imul_r32_rm32, Imul_r64_rm64]), &[work.sized(wide), factor]);
                if matches!(form, Form::MultiplyAdd) {
                    self.combine(ADD, work, c, wide);
                }
            }
            Form::WidenSigned => self.widen(work, a, true),
            Form::MultiplyWide { signed } => {
                self.widen(work, a, signed);
                self.widen(RCX, b, signed);
                self.code.emit(Imul_r64_rm64, &[work.wide(), RCX.wide()]);
                if op.result == Class::Narrow {
                    self.code.emit(Shr_rm64_imm8, &[work.wide(), Operand::Immediate(32)]);
                }
            }
            Form::Replace(condition) => {
                self.fetch(work, a, wide);
                let other = self.in_general(b, wide, RCX);
                self.code.emit(sized(wide, CMP[0]), &[work.sized(wide), other.sized(wide)]);
                self.code.emit(condition.codes()[2], &[work.wide(), other.wide()]);
            }
            Form::Compare(condition) => {
                let left = self.in_general(a, wide, RAX);
                self.combine(CMP, left, b, wide);
                return self.deliver_flag(result, condition);
            }
            Form::Compare16(condition) => {
                self.fetch(RAX, a, false);
                self.combine(XOR, RAX, b, false);
                self.code.emit(Test_rm16_r16, &[Operand::Register(Register::AX); 2]);
                return self.deliver_flag(result, condition);
            }
            Form::FloatCompare(condition) => {
                let operands = [self.in_vector(b, wide, 1), self.in_vector(a, wide, 2)];
                self.code.emit(sized(wide, [VEX_Vucomiss_xmm_xmmm32, VEX_Vucomisd_xmm_xmmm64]), &operands);
                return self.deliver_flag(result, condition);
            }
            Form::Float(code) => return self.float(pc, code, [result, a, b]),
            Form::FloatUnary(code) => return self.float(pc, code, [result, a, a]),
            Form::Fused(code) => {
                let addend = self.in_vector(c, wide, 1);
                self.code.emit(VEX_Vmovaps_xmm_xmmm128, &[vector(0), addend]);
                return self.float(pc, code, [result, a, b]);
            }
            Form::Sign(code, mask) => {
                let value = self.in_vector(a, false, 1);
                self.set(RAX, mask.into());
                self.code.emit(VEX_Vmovd_xmm_rm32, &[vector(2), RAX.narrow()]);
                self.code.emit(code, &[vector(0), value, vector(2)]);
                return self.deliver_single(pc, result);
            }
            Form::Extreme(code) => {
                let operands = [vector(0), self.in_vector(a, false, 1), self.in_vector(b, false, 2)];
                // The comparison calls a NaN equal too.
                self.code.emit(VEX_Vucomiss_xmm_xmmm32, &operands[1..]);
                self.code.jump_if(Condition::Equal, Label::Rare(pc));
                self.code.emit(code, &operands);
                self.deliver_float(result);
                self.rare.push(pc);
                return self.code.place(Label::AfterRare(pc));
            }
            Form::FromInteger { signed } => {
                self.widen(RAX, a, signed);
                self.code.emit(VEX_Vxorps_xmm_xmm_xmmm128, &[vector(0); 3]);
                let convert = sized(self.is_wide(result), [VEX_Vcvtsi2ss_xmm_xmm_rm64, VEX_Vcvtsi2sd_xmm_xmm_rm64]);
                self.code.emit(convert, &[vector(0), vector(0), RAX.wide()]);
                return self.deliver_float(result);
            }
            Form::Call => return self.call(op, [result, a, b, c]),
        }
        self.deliver(result, work);
    }

    /// The condition under which a predicate holds. `known` is what the flags say from the operation before.
    pub fn test(&mut self, predicate: Reg, known: Option<(Reg, Condition)>) -> Condition {
        known.filter(|(reg, _)| *reg == predicate).map(|(_, condition)| condition).unwrap_or_else(|| {
            let flag = self.in_general(predicate, false, RCX).narrow();
            self.code.emit(Test_rm32_r32, &[flag, flag]);
            Condition::Unequal
        })
    }

    fn combine(&mut self, [by_value, by_constant]: Integer, work: General, reg: Reg, wide: bool) {
        let (codes, operand) = match self.home(reg) {
            Home::Constant(bits) if !wide => (by_constant, Operand::Immediate((bits as i32).into())),
            Home::Constant(bits) if i32::try_from(bits as i64).is_ok() => {
                (by_constant, Operand::Immediate(bits as i64))
            }
            _ => (by_value, self.integer(reg, wide, RCX)),
        };
        self.code.emit(sized(wide, codes), &[work.sized(wide), operand]);
    }

    fn shift(&mut self, codes: Integer, work: General, count: Reg, wide: bool) {
        let (value, last_bit) = (work.sized(wide), if wide { 63 } else { 31 });
        if let Home::Constant(count) = self.home(count)
            && count <= last_bit
        {
            return self.code.emit(sized(wide, codes[1]), &[value, Operand::Immediate(count as i64)]);
        }
        // PTX clamps the count, where x86 wraps it.
        self.fetch(RCX, count, false);
        self.set(RDX, if codes == SAR { last_bit } else { 0 });
        self.code.emit(Cmp_rm32_imm8, &[RCX.narrow(), Operand::Immediate(last_bit as i64)]);
        self.code.emit(Cmova_r64_rm64, &[if codes == SAR { RCX } else { work }.wide(), RDX.wide()]);
        self.code.emit(sized(wide, codes[0]), &[value, value, RCX.sized(wide)]);
    }

    fn widen(&mut self, to: General, reg: Reg, signed: bool) {
        match self.home(reg) {
            _ if !signed => self.fetch(to, reg, false),
            Home::Constant(bits) => self.set(to, i64::from(bits as i32) as u64),
            _ => {
                let from = self.integer(reg, false, to);
                self.code.emit(Movsxd_r64_rm32, &[to.wide(), from]);
            }
        }
    }

    fn deliver_flag(&mut self, result: Reg, condition: Condition) {
        let (byte, general) = (Operand::Register(Register::AL), self.workplace(result, &[], RAX));
        self.code.emit(condition.codes()[1], &[byte]);
        self.code.emit(Movzx_r32_rm8, &[general.narrow(), byte]);
        self.deliver(result, general);
        self.flags = Some((result, condition));
    }

    fn float(&mut self, pc: usize, code: Code, [result, a, b]: [Reg; 3]) {
        let wide = self.is_wide(result);
        let operands = [vector(0), self.in_vector(a, wide, 1), self.in_vector(b, wide, 2)];
        self.code.emit(code, &operands);
        if wide { self.deliver_float(result) } else { self.deliver_single(pc, result) }
    }

    fn deliver_single(&mut self, pc: usize, result: Reg) {
        self.code.emit(VEX_Vucomiss_xmm_xmmm32, &[vector(0); 2]);
        self.code.jump_by(Jp_rel32_64, Label::Nan(pc));
        self.code.place(Label::AfterNan(pc));
        self.nans.push(pc);
        self.deliver_float(result);
    }

    pub fn call_for_rare_cases(&mut self) {
        for pc in std::mem::take(&mut self.rare) {
            let op = &self.function.ops[pc];
            let crate::code::Code::Lane(lane) = op.code else { continue };
            self.code.place(Label::Rare(pc));
            self.call(lane, op.regs);
            self.code.jump(Label::AfterRare(pc));
        }
    }

    /// A GPU's single-precision arithmetic has one NaN.
    pub fn replace_nans(&mut self) {
        for pc in std::mem::take(&mut self.nans) {
            self.code.place(Label::Nan(pc));
            self.set(RAX, 0x7fff_ffff);
            self.code.emit(VEX_Vmovd_xmm_rm32, &[vector(0), RAX.narrow()]);
            self.code.jump(Label::AfterNan(pc));
        }
    }

    fn call(&mut self, op: &'static LaneOp, [result, a, b, c]: [Reg; 4]) {
        self.around_call(|this| {
            [(RSI, a), (RDX, b), (RCX, c)].into_iter().for_each(|(to, reg)| this.fetch(to, reg, this.is_wide(reg)));
            this.set(RDI, std::ptr::from_ref(op).expose_provenance() as u64);
            this.set(RAX, (call_scalar as *const ()).expose_provenance() as u64);
            this.code.emit(Call_rm64, &[RAX.wide()]);
            this.deliver(result, RAX);
        });
    }
}
