//! The operations common enough to run as vectors. Each is a twin of a form in `isa`, and is tested against it.

use super::Compare::{AtMost, Equal, Less, Unequal};
use super::halves::*;
use super::math::*;
use super::sweep::lane_ops;
use super::{LaneOp, Rule};

lane_ops! {
    MOVE_PRED, Rule::Copy, |a: bool| -> bool { a }
    NOT_PRED, Rule::None, |a: bool| -> bool { !a }
    AND_PRED, Rule::None, |a: bool, b: bool| -> bool { a & b }
    OR_PRED, Rule::None, |a: bool, b: bool| -> bool { a | b }
    XOR_PRED, Rule::None, |a: bool, b: bool| -> bool { a ^ b }
    SELECT_PRED, Rule::Select, |a: bool, b: bool, c: bool| -> bool { a & c | b & !c }

    MOVE_32, Rule::Copy, |a: u32| -> u32 { a }
    SELECT_32, Rule::Select, |a: u32, b: u32, c: bool| -> u32 { if c { a } else { b } }
    ADD_32, Rule::Add, |a: u32, b: u32| -> u32 { a.wrapping_add(b) }
    SUB_32, Rule::Subtract, |a: u32, b: u32| -> u32 { a.wrapping_sub(b) }
    MUL_32, Rule::Multiply, |a: u32, b: u32| -> u32 { a.wrapping_mul(b) }
    AND_32, Rule::And, |a: u32, b: u32| -> u32 { a & b }
    OR_32, Rule::Or, |a: u32, b: u32| -> u32 { a | b }
    XOR_32, Rule::None, |a: u32, b: u32| -> u32 { a ^ b }
    MAD_32, Rule::MultiplyAdd, |a: u32, b: u32, c: u32| -> u32 { a.wrapping_mul(b).wrapping_add(c) }
    SHL_32, Rule::ShiftLeft, |a: u32, b: u32| -> u32 { a.unbounded_shl(b) }
    SHR_U32, Rule::ShiftRight(false), |a: u32, b: u32| -> u32 { a.unbounded_shr(b) }
    SHR_S32, Rule::ShiftRight(true), |a: i32, b: u32| -> i32 { a >> b.min(31) }
    EQ_32, Rule::Compare(Equal, true), |a: u32, b: u32| -> bool { a == b }
    NE_32, Rule::Compare(Unequal, true), |a: u32, b: u32| -> bool { a != b }
    LT_U32, Rule::Compare(Less, false), |a: u32, b: u32| -> bool { a < b }
    LE_U32, Rule::Compare(AtMost, false), |a: u32, b: u32| -> bool { a <= b }
    MIN_U32, Rule::Minimum(false), |a: u32, b: u32| -> u32 { a.min(b) }
    MAX_U32, Rule::Maximum(false), |a: u32, b: u32| -> u32 { a.max(b) }
    LT_S32, Rule::Compare(Less, true), |a: i32, b: i32| -> bool { a < b }
    LE_S32, Rule::Compare(AtMost, true), |a: i32, b: i32| -> bool { a <= b }
    MIN_S32, Rule::Minimum(true), |a: i32, b: i32| -> i32 { a.min(b) }
    MAX_S32, Rule::Maximum(true), |a: i32, b: i32| -> i32 { a.max(b) }
    ADD_F32, Rule::None, |a: f32, b: f32| -> f32 { canonical(a + b) }
    SUB_F32, Rule::None, |a: f32, b: f32| -> f32 { canonical(a - b) }
    MUL_F32, Rule::None, |a: f32, b: f32| -> f32 { canonical(a * b) }
    DIV_F32, Rule::None, |a: f32, b: f32| -> f32 { canonical(a / b) }
    FMA_F32, Rule::None, |a: f32, b: f32, c: f32| -> f32 { canonical(a.mul_add(b, c)) }
    FMS_F32, Rule::None, |a: f32, b: f32, c: f32| -> f32 { canonical(a.mul_add(b, -c)) }
    FNMA_F32, Rule::None, |a: f32, b: f32, c: f32| -> f32 { canonical((-a).mul_add(b, c)) }
    SQRT_F32, Rule::None, |a: f32| -> u32 {
        // Tested as bits, or the optimizer takes the root's own NaN to be as good.
        if a.to_bits() <= 0x7f80_0000 || a.to_bits() == 0x8000_0000 { a.sqrt().to_bits() } else { 0x7fff_ffff }
    }
    MUL_FTZ, Rule::None, |a: f32, b: f32| -> f32 { flushing(|scale| scale * flush(a) * flush(b)) }
    DIV_FTZ, Rule::None, |a: f32, b: f32| -> f32 { flushing(|scale| scale * flush(a) / flush(b)) }
    ADD_FTZ, Rule::None, |a: f32, b: f32| -> f32 { canonical(flush(flush(a) + flush(b))) }
    SUB_FTZ, Rule::None, |a: f32, b: f32| -> f32 { canonical(flush(flush(a) - flush(b))) }
    FMA_FTZ, Rule::None, |a: f32, b: f32, c: f32| -> f32 { fused_flushing(a, b, c) }
    FMS_FTZ, Rule::None, |a: f32, b: f32, c: f32| -> f32 { fused_flushing(a, b, -c) }
    FNMA_FTZ, Rule::None, |a: f32, b: f32, c: f32| -> f32 { fused_flushing(-a, b, c) }
    FMA_DOWN_F32, Rule::None, |a: f32, b: f32, c: f32| -> f32 { fused_down(a, b, c) }
    DIV_APPROX_F32, Rule::None, |a: f32, b: f32| -> f32 {
        // The GPU multiplies by the reciprocal, which it flushes to zero.
        canonical(if b.abs() > f32::MIN_POSITIVE.recip() { a * 0f32.copysign(b) } else { a / b })
    }
    EX2_F32, Rule::None, |a: f32| -> f32 { exp2(a) }
    LG2_F32, Rule::None, |a: f32| -> f32 { log2(a) }
    SIN_F32, Rule::None, |a: f32| -> f32 { sine(a) }
    COS_F32, Rule::None, |a: f32| -> f32 { cosine(a) }
    RCP_F32, Rule::None, |a: f32| -> f32 { canonical(1.0 / a) }
    EQ_F32, Rule::None, |a: f32, b: f32| -> bool { a == b }
    LT_F32, Rule::None, |a: f32, b: f32| -> bool { a < b }
    LE_F32, Rule::None, |a: f32, b: f32| -> bool { a <= b }

    MOVE_64, Rule::Copy, |a: u64| -> u64 { a }
    SELECT_64, Rule::Select, |a: u64, b: u64, c: bool| -> u64 { if c { a } else { b } }
    ADD_64, Rule::Add, |a: u64, b: u64| -> u64 { a.wrapping_add(b) }
    SUB_64, Rule::Subtract, |a: u64, b: u64| -> u64 { a.wrapping_sub(b) }
    MUL_64, Rule::Multiply, |a: u64, b: u64| -> u64 { a.wrapping_mul(b) }
    AND_64, Rule::And, |a: u64, b: u64| -> u64 { a & b }
    OR_64, Rule::Or, |a: u64, b: u64| -> u64 { a | b }
    XOR_64, Rule::None, |a: u64, b: u64| -> u64 { a ^ b }
    MAD_64, Rule::MultiplyAdd, |a: u64, b: u64, c: u64| -> u64 { a.wrapping_mul(b).wrapping_add(c) }
    SHL_64, Rule::ShiftLeft, |a: u64, b: u32| -> u64 { a.unbounded_shl(b) }
    SHR_U64, Rule::ShiftRight(false), |a: u64, b: u32| -> u64 { a.unbounded_shr(b) }
    SHR_S64, Rule::ShiftRight(true), |a: i64, b: u32| -> i64 { a >> b.min(63) }
    EQ_64, Rule::Compare(Equal, true), |a: u64, b: u64| -> bool { a == b }
    NE_64, Rule::Compare(Unequal, true), |a: u64, b: u64| -> bool { a != b }
    LT_U64, Rule::Compare(Less, false), |a: u64, b: u64| -> bool { a < b }
    LE_U64, Rule::Compare(AtMost, false), |a: u64, b: u64| -> bool { a <= b }
    MIN_U64, Rule::Minimum(false), |a: u64, b: u64| -> u64 { a.min(b) }
    MAX_U64, Rule::Maximum(false), |a: u64, b: u64| -> u64 { a.max(b) }
    LT_S64, Rule::Compare(Less, true), |a: i64, b: i64| -> bool { a < b }
    LE_S64, Rule::Compare(AtMost, true), |a: i64, b: i64| -> bool { a <= b }
    MIN_S64, Rule::Minimum(true), |a: i64, b: i64| -> i64 { a.min(b) }
    MAX_S64, Rule::Maximum(true), |a: i64, b: i64| -> i64 { a.max(b) }
    ADD_F64, Rule::None, |a: f64, b: f64| -> f64 { as_on_gpu(a + b, [a, b]) }
    SUB_F64, Rule::None, |a: f64, b: f64| -> f64 { as_on_gpu(a - b, [a, b]) }
    MUL_F64, Rule::None, |a: f64, b: f64| -> f64 { as_on_gpu(a * b, [a, b]) }
    DIV_F64, Rule::None, |a: f64, b: f64| -> f64 { as_on_gpu(a / b, [a, b]) }
    FMA_F64, Rule::None, |a: f64, b: f64, c: f64| -> f64 { as_on_gpu(a.mul_add(b, c), [a, b, c]) }
    FMS_F64, Rule::None, |a: f64, b: f64, c: f64| -> f64 { as_on_gpu(a.mul_add(b, -c), [a, b, c]) }
    FNMA_F64, Rule::None, |a: f64, b: f64, c: f64| -> f64 { as_on_gpu((-a).mul_add(b, c), [a, b, c]) }
    SQRT_F64, Rule::None, |a: f64| -> f64 { as_on_gpu(a.sqrt(), [a]) }
    RCP_F64, Rule::None, |a: f64| -> f64 { 1.0 / a }
    RCP_ROUGH_F64, Rule::None, |a: u64| -> u64 { rough_reciprocal(a) }
    EQ_F64, Rule::None, |a: f64, b: f64| -> bool { a == b }
    LT_F64, Rule::None, |a: f64, b: f64| -> bool { a < b }
    LE_F64, Rule::None, |a: f64, b: f64| -> bool { a <= b }

    ADD_F16, Rule::None, |a: u32, b: u32| -> u32 { on_halves([a, b, 0], |a, b, _| a + b) }
    SUB_F16, Rule::None, |a: u32, b: u32| -> u32 { on_halves([a, b, 0], |a, b, _| a - b) }
    MUL_F16, Rule::None, |a: u32, b: u32| -> u32 { on_halves([a, b, 0], |a, b, _| a * b) }
    FMA_F16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_halves([a, b, c], fused_to_odd) }
    FMS_F16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_halves([a, b, c ^ 0x8000_8000], fused_to_odd) }
    FNMA_F16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_halves([a ^ 0x8000_8000, b, c], fused_to_odd) }

    ADD_BF16, Rule::None, |a: u32, b: u32| -> u32 { on_brain_floats([a, b, 0], |a, b, _| a + b) }
    SUB_BF16, Rule::None, |a: u32, b: u32| -> u32 { on_brain_floats([a, b, 0], |a, b, _| a - b) }
    MUL_BF16, Rule::None, |a: u32, b: u32| -> u32 { on_brain_floats([a, b, 0], |a, b, _| a * b) }
    FMA_BF16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_brain_floats([a, b, c], fused_to_odd) }
    FMS_BF16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_brain_floats([a, b, c ^ 0x8000_8000], fused_to_odd) }
    FNMA_BF16, Rule::None, |a: u32, b: u32, c: u32| -> u32 { on_brain_floats([a ^ 0x8000_8000, b, c], fused_to_odd) }

    EQ_16, Rule::None, |a: u32, b: u32| -> bool { (a ^ b) << 16 == 0 }
    NE_16, Rule::None, |a: u32, b: u32| -> bool { (a ^ b) << 16 != 0 }
    FLUSH_F32, Rule::None, |a: f32| -> f32 { flush(a) }
    NARROW, Rule::Copy, |a: u64| -> u32 { a as u32 }
    HIGH_HALF, Rule::None, |a: u64| -> u32 { (a >> 32) as u32 }
    JOIN_HALVES, Rule::None, |a: u32, b: u32| -> u64 { u64::from(a) | u64::from(b) << 32 }
    JOIN_QUARTERS, Rule::None, |a: u32, b: u32| -> u32 { a & 0xffff | b << 16 }
    WIDEN_U32, Rule::Widen(false), |a: u32| -> u64 { a.into() }
    WIDEN_S32, Rule::Widen(true), |a: i32| -> i64 { a.into() }
    EXTEND_S16, Rule::None, |a: u32| -> i32 { (a as i16).into() }
    EXTEND_S8, Rule::None, |a: u32| -> i32 { (a as i8).into() }
    MUL_WIDE_U32, Rule::MultiplyWide(false), |a: u32, b: u32| -> u64 { u64::from(a) * u64::from(b) }
    MUL_WIDE_S32, Rule::MultiplyWide(true), |a: i32, b: i32| -> i64 { i64::from(a) * i64::from(b) }
    MUL_HI_U32, Rule::None, |a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 }
    MUL_HI_S32, Rule::None, |a: i32, b: i32| -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 }
    DIV_U32, Rule::None, |a: u32, b: u32| -> u32 { quotient(a.into(), b.into()) }
    DIV_S32, Rule::None, |a: i32, b: i32| -> u32 { quotient(a.into(), b.into()) }
    REM_U32, Rule::None, |a: u32, b: u32| -> u32 { remainder(a, b, quotient(a.into(), b.into())) }
    REM_S32, Rule::None, |a: i32, b: i32| -> u32 { remainder(a as u32, b as u32, quotient(a.into(), b.into())) }
    ABS_S32, Rule::None, |a: i32| -> i32 { a.wrapping_abs() }
    POPC_32, Rule::None, |a: u32| -> u32 { a.count_ones() }
    CLZ_32, Rule::None, |a: u32| -> u32 { a.leading_zeros() }
    NEG_F32, Rule::None, |a: f32| -> f32 { canonical(-a) }
    ABS_F32, Rule::None, |a: f32| -> f32 { canonical(a.abs()) }
    RSQRT_F32, Rule::None, |a: f32| -> f32 { canonical(1.0 / a.sqrt()) }
    MIN_F32, Rule::None, |a: f32, b: f32| -> f32 {
        canonical(if a == b { f32::from_bits(a.to_bits() | b.to_bits()) } else if a < b || b.is_nan() { a } else { b })
    }
    MAX_F32, Rule::None, |a: f32, b: f32| -> f32 {
        canonical(if a == b { f32::from_bits(a.to_bits() & b.to_bits()) } else if a > b || b.is_nan() { a } else { b })
    }
    F32_FROM_S32, Rule::None, |a: i32| -> f32 { a as f32 }
    F32_FROM_U32, Rule::None, |a: u32| -> f32 { a as f32 }
    F64_FROM_S32, Rule::None, |a: i32| -> f64 { a.into() }
    F64_FROM_F32, Rule::None, |a: f32| -> f64 { a.into() }
    F32_FROM_F64, Rule::None, |a: f64| -> f32 { a as f32 }
    S32_FROM_F32, Rule::None, |a: f32| -> u32 {
        if a.is_nan() { 0 } else { truncated(a.into(), i32::MIN.into(), i32::MAX.into()) }
    }
    U32_FROM_F32, Rule::None, |a: f32| -> u32 { truncated(a.into(), 0.0, u32::MAX.into()) }
    S32_FROM_F64, Rule::None, |a: f64| -> u32 { truncated(a, i32::MIN.into(), i32::MAX.into()) }
    F64_FROM_U32, Rule::None, |a: u32| -> f64 { a.into() }
    F32_FROM_F16, Rule::None, |a: u32| -> f32 { from_half(a) }
    F16_FROM_F32, Rule::None, |a: f32| -> u32 { to_half(a) }
    BF16_FROM_F32, Rule::None, |a: f32| -> u32 { to_brain_float(a) }
    ROUND_F32, Rule::None, |a: f32| -> f32 { canonical(a.round_ties_even()) }
    TRUNC_F32, Rule::None, |a: f32| -> f32 { canonical(a.trunc()) }
    FLOOR_F32, Rule::None, |a: f32| -> f32 { canonical(a.floor()) }
    CEIL_F32, Rule::None, |a: f32| -> f32 { canonical(a.ceil()) }
    SATURATE_F32, Rule::None, |a: f32| -> u32 {
        if a.to_bits() > f32::INFINITY.to_bits() { 0 } else { a.to_bits().min(1f32.to_bits()) }
    }
    NEG_F64, Rule::None, |a: f64| -> u64 { if a.is_nan() { a.to_bits() | 1 << 51 } else { a.to_bits() ^ 1 << 63 } }
    ABS_F64, Rule::None, |a: f64| -> u64 { if a.is_nan() { a.to_bits() | 1 << 51 } else { a.to_bits() << 1 >> 1 } }
    FUNNEL_LEFT, Rule::None, |a: u32, b: u32, c: u32| -> u32 { b << (c % 32) | a.unbounded_shr(32 - c % 32) }
    FUNNEL_RIGHT, Rule::None, |a: u32, b: u32, c: u32| -> u32 { a >> (c % 32) | b.unbounded_shl(32 - c % 32) }
    PERMUTE_BYTES, Rule::None, |a: u32, b: u32, c: u32| -> u32 { permuted_bytes(a, b, c) }
    DOT_UU, Rule::None, |a: u32, b: u32, c: u32| -> u32 { dot_of_bytes([a, b, c], [false, false]) }
    DOT_US, Rule::None, |a: u32, b: u32, c: u32| -> u32 { dot_of_bytes([a, b, c], [false, true]) }
    DOT_SU, Rule::None, |a: u32, b: u32, c: u32| -> u32 { dot_of_bytes([a, b, c], [true, false]) }
    DOT_SS, Rule::None, |a: u32, b: u32, c: u32| -> u32 { dot_of_bytes([a, b, c], [true, true]) }
    F64_FROM_U64, Rule::None, |a: u64| -> f64 { double_of_halves(((a >> 32) as u32).into(), a as u32) }
    F64_FROM_S64, Rule::None, |a: i64| -> f64 { double_of_halves(((a >> 32) as i32).into(), a as u32) }
    ROUND_F64, Rule::None, |a: f64| -> f64 { a.round_ties_even() }
    FLOOR_F64, Rule::None, |a: f64| -> f64 { a.floor() }
    CEIL_F64, Rule::None, |a: f64| -> f64 { a.ceil() }
    MUL_U24, Rule::None, |a: u32, b: u32| -> u32 { (a << 8 >> 8).wrapping_mul(b << 8 >> 8) }
    MUL_S24, Rule::None, |a: i32, b: i32| -> i32 { (a << 8 >> 8).wrapping_mul(b << 8 >> 8) }
}
