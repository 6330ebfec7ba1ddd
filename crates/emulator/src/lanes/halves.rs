//! The 16-bit float formats, computed in single precision without branches, so that they compile to vectors.

use super::math::{canonical, rounding_error};

#[inline(always)]
pub fn from_half(bits: u32) -> f32 {
    let magnitude = bits & 0x7fff;
    let rebias = if magnitude >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let subnormal = (magnitude as i32 as f32 / 16_777_216.0).to_bits();
    canonical(f32::from_bits(
        (bits & 0x8000) << 16 | if magnitude < 0x400 { subnormal } else { (magnitude << 13) + rebias },
    ))
}

/// Drops the low bits of a magnitude, rounding to the nearest or the even result.
#[inline(always)]
fn shortened(bits: u32, by: u32) -> u32 {
    bits.wrapping_add((1 << (by - 1)) - 1 + (bits >> by & 1)) >> by
}

#[inline(always)]
pub fn to_half(value: f32) -> u32 {
    let magnitude = value.abs().to_bits();
    // The last bit of a number just above 0.5 is worth that of a subnormal half.
    let subnormal = (value.abs() + 0.5).to_bits().wrapping_sub(0.5f32.to_bits());
    let normal = shortened(magnitude.wrapping_sub(112 << 23), 13).min(0x7c00);
    let bits = value.to_bits() >> 16 & 0x8000 | if magnitude < 113 << 23 { subnormal } else { normal };
    if value.is_nan() { 0x7fff } else { bits }
}

#[inline(always)]
pub fn to_brain_float(value: f32) -> u32 {
    if value.is_nan() { 0x7fff } else { shortened(value.to_bits(), 16) }
}

/// Applies `operation` to both halves of each register. A lone half's upper bits mean nothing, so it is served too.
#[inline(always)]
pub fn on_halves([a, b, c]: [u32; 3], operation: impl Fn(f32, f32, f32) -> f32) -> u32 {
    let low = operation(from_half(a), from_half(b), from_half(c));
    let high = operation(from_half(a >> 16), from_half(b >> 16), from_half(c >> 16));
    to_half(low) | to_half(high) << 16
}

#[inline(always)]
pub fn on_brain_floats([a, b, c]: [u32; 3], operation: impl Fn(f32, f32, f32) -> f32) -> u32 {
    let (low, high) = (|bits: u32| f32::from_bits(bits << 16), |bits: u32| f32::from_bits(bits & 0xffff_0000));
    to_brain_float(operation(low(a), low(b), low(c))) | to_brain_float(operation(high(a), high(b), high(c))) << 16
}

/// `a * b + c`, with its last bit set if it is inexact. Rounding that to 16 bits is like rounding once.
#[inline(always)]
pub fn fused_to_odd(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let nearest = sum as f32;
    let excess = (sum - f64::from(nearest) + rounding_error(product, c, sum)) * 1f64.copysign(sum);
    f32::from_bits(nearest.to_bits().wrapping_sub((excess < 0.0).into()) | u32::from(excess.abs() > 0.0))
}

#[cfg(test)]
mod tests {
    use crate::lanes::ops::*;

    #[test]
    fn arithmetic_equals_the_instruction_set_model() {
        let rng = &mut fastrand::Rng::with_seed(3);
        let forms = [
            ("add", [&ADD_F16, &ADD_BF16]),
            ("sub", [&SUB_F16, &SUB_BF16]),
            ("mul", [&MUL_F16, &MUL_BF16]),
            ("fma", [&FMA_F16, &FMA_BF16]),
        ];
        for (opcode, ops) in forms {
            for (ty, op) in ["f16x2", "bf16x2"].into_iter().zip(ops) {
                let model = isa::decode(&format!("{opcode}.rn.{ty}"), "", &[]).unwrap();
                for _ in 0..300_000 {
                    // Short fractions make ties, which a second rounding would get wrong.
                    let kept = rng.choice([u32::MAX, 0xffe0_ffe0, 0xfff8_fff8, 0x81ff_81ff]).unwrap();
                    let [a, b, c] = [u32::MAX, kept, kept].map(|kept| u64::from(rng.u32(..) & kept));
                    assert_eq!(
                        (op.scalar)(a, b, c),
                        (model.run)(&[a, b, c, 0, 0])[0],
                        "{}: {a:x} {b:x} {c:x}",
                        op.name
                    );
                }
            }
        }
    }
}
