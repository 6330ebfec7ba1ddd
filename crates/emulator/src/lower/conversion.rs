//! The forms of `cvt` that have vector operations.

use super::Lowered;
use super::arithmetic::Integer;
use super::builder::Builder;
use crate::lanes::ops::*;
use crate::lanes::{Class, Reg};
use ptx::Operand;

impl Builder<'_, '_> {
    pub(super) fn conversion(&mut self, form: &[&str], operands: &[Operand]) -> Lowered<Option<Reg>> {
        let op = match *form {
            ["rn", "f32", "s32"] => &F32_FROM_S32,
            ["rn", "f32", "u32"] => &F32_FROM_U32,
            ["rn", "f64", "s32"] => &F64_FROM_S32,
            ["f64", "f32"] => &F64_FROM_F32,
            ["rn", "f32", "f64"] => &F32_FROM_F64,
            ["rn", "f64", "u32"] => &F64_FROM_U32,
            ["rzi", "s32", "f64"] => &S32_FROM_F64,
            ["rn", "f64", "u64"] => &F64_FROM_U64,
            ["rn", "f64", "s64"] => &F64_FROM_S64,
            [rounding @ ("rni" | "rmi" | "rpi"), "s32", "f64"] => {
                let round = match rounding {
                    "rni" => &ROUND_F64,
                    "rmi" => &FLOOR_F64,
                    _ => &CEIL_F64,
                };
                let whole = self.uniformly(round, operands, "f64")?;
                return Ok(Some(self.apply(&S32_FROM_F64, &[whole])));
            }
            ["f32", "f16"] => {
                // A sum of halves that has overflowed must be widened before anything can be divided by it.
                let value = self.nth(operands, 0, "f16")?;
                self.screen(value, crate::code::Numeric::Other);
                return Ok(Some(self.apply(&F32_FROM_F16, &[value])));
            }
            ["rn", "f16", "f32"] => &F16_FROM_F32,
            ["rn", "bf16", "f32"] => &BF16_FROM_F32,
            ["sat", "f32", "f32"] => &SATURATE_F32,
            ["rni", "f32", "f32"] => &ROUND_F32,
            ["rzi", "f32", "f32"] => &TRUNC_F32,
            ["rmi", "f32", "f32"] => &FLOOR_F32,
            ["rpi", "f32", "f32"] => &CEIL_F32,
            [rounding @ ("rni" | "rzi" | "rmi" | "rpi"), ref flush @ .., to, "f32"]
                if matches!(flush, [] | ["ftz"]) =>
            {
                let Some(to) = Integer::named(to).filter(|to| to.bits <= 32) else { return Ok(None) };
                let value = self.nth(operands, 0, "f32")?;
                let value = if flush.is_empty() { value } else { self.apply(&FLUSH_F32, &[value]) };
                return Ok(Some(self.integer_from_float(rounding, to, value)));
            }
            ["rn", "f32", from] => {
                let Some(from) = Integer::named(from).filter(|from| from.bits < 32) else { return Ok(None) };
                let value = self.extended(operands, 0, from)?;
                return Ok(Some(self.apply(&F32_FROM_S32, &[value])));
            }
            ["f32", "bf16"] => {
                let value = self.nth(operands, 0, "b32")?;
                return Ok(Some(self.apply_with(&SHL_32, value, 16)));
            }
            ["rn", to @ ("f16x2" | "bf16x2"), "f32"] => {
                let narrow = if to == "f16x2" { &F16_FROM_F32 } else { &BF16_FROM_F32 };
                let values = [self.nth(operands, 1, "f32")?, self.nth(operands, 0, "f32")?];
                let halves = values.map(|value| self.apply(narrow, &[value]));
                return Ok(Some(self.apply(&JOIN_QUARTERS, &halves)));
            }
            [to, from] => {
                let (Some(to), Some(from)) = (Integer::named(to), Integer::named(from)) else { return Ok(None) };
                let value = if from.bits < to.bits {
                    self.extended(operands, 0, from)?
                } else {
                    self.nth(operands, 0, from.ty)?
                };
                let value = self.convert(value, Class::of_bits(to.bits), from.signed)?;
                return Ok(Some(self.extend(value, to.bits, to.signed)));
            }
            _ => return Ok(None),
        };
        self.uniformly(op, operands, form[form.len() - 1]).map(Some)
    }

    fn integer_from_float(&mut self, rounding: &str, to: Integer, value: Reg) -> Reg {
        let whole = match rounding {
            "rni" => self.apply(&ROUND_F32, &[value]),
            "rmi" => self.apply(&FLOOR_F32, &[value]),
            "rpi" => self.apply(&CEIL_F32, &[value]),
            _ => value,
        };
        let word = self.apply(if to.signed { &S32_FROM_F32 } else { &U32_FROM_F32 }, &[whole]);
        let most = (1 << (to.bits - u32::from(to.signed))) - 1;
        match (to.bits, to.signed) {
            (32, _) => word,
            (_, false) => self.apply_with(&MIN_U32, word, most),
            (_, true) => {
                let capped = self.apply_with(&MIN_S32, word, most);
                self.apply_with(&MAX_S32, capped, !most)
            }
        }
    }
}
