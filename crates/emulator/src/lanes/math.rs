//! Float functions written without branches or calls, so that they compile to vectors.

use std::f64::consts::{LN_2, LOG2_E, TAU};

const NAN: f32 = f32::from_bits(0x7fff_ffff);

/// Adding this to a small whole number leaves it in the low bits.
const LOW_BITS_HOLD_UNITS: f64 = (3u64 << 51) as f64;

/// A GPU's single-precision arithmetic has one NaN.
#[inline(always)]
pub fn canonical(value: f32) -> f32 {
    if value.is_nan() { NAN } else { value }
}

/// The NaN that double-precision arithmetic makes from numbers is negative on a GPU and on x86-64, but not on AArch64.
#[inline(always)]
pub fn as_on_gpu<const N: usize>(result: f64, operands: [f64; N]) -> f64 {
    const POSITIVE_NAN: u64 = 0x7ff8 << 48;
    let is_new = result.to_bits() == POSITIVE_NAN && !operands.iter().fold(false, |any, own| any | own.is_nan());
    if cfg!(target_arch = "aarch64") && is_new { f64::from_bits(POSITIVE_NAN | 1 << 63) } else { result }
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

/// `.ftz` also flushes a result that is normal only through a subnormal's coarser rounding, which twice it shows.
#[inline(always)]
pub fn flushing(scaled: impl Fn(f32) -> f32) -> f32 {
    let result = scaled(1.0);
    if scaled(2.0).abs() < 2.0 * f32::MIN_POSITIVE { 0f32.copysign(result) } else { canonical(flush(result)) }
}

#[inline(always)]
pub fn fused_flushing(a: f32, b: f32, c: f32) -> f32 {
    flushing(|scale| (scale * flush(a)).mul_add(flush(b), scale * flush(c)))
}

/// Doubles divide 32-bit integers exactly enough, and do so in vectors.
#[inline(always)]
pub fn quotient(a: f64, b: f64) -> u32 {
    if b == 0.0 { u32::MAX } else { ((a / b).trunc() + LOW_BITS_HOLD_UNITS).to_bits() as u32 }
}

#[inline(always)]
pub fn remainder(a: u32, b: u32, quotient: u32) -> u32 {
    if b == 0 { u32::MAX } else { a.wrapping_sub(quotient.wrapping_mul(b)) }
}

/// Rounds towards zero and saturates, as `as` does, but in vectors.
#[inline(always)]
pub fn truncated(value: f64, least: f64, most: f64) -> u32 {
    // On AArch64 the comparison becomes an instruction that lets a signalling NaN through. A sum makes it quiet.
    let value = if cfg!(target_arch = "aarch64") { value + 0.0 } else { value };
    let value = if value > least { value } else { least };
    ((if value < most { value } else { most }).trunc() + LOW_BITS_HOLD_UNITS).to_bits() as u32
}

/// What `sum` lacks of the exact `a + b`.
#[inline(always)]
pub fn rounding_error(a: f64, b: f64, sum: f64) -> f64 {
    let b_part = sum - a;
    (a - (sum - b_part)) + (b - b_part)
}

/// `a * b + c`, rounded down. Every `expf` has one.
#[inline(always)]
pub fn fused_down(a: f32, b: f32, c: f32) -> f32 {
    // Negated twice, since an exact zero rounds down to -0.
    let nearest = -(-a).mul_add(b, -c);
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    // The difference from the larger term is exact, so this has the sign of what the rounding has lost.
    let (larger, smaller) = if c.abs() > product.abs() { (c, product) } else { (product, c) };
    let is_above = (larger - f64::from(nearest)) + smaller < 0.0;
    let below =
        if nearest.is_sign_negative() { nearest.to_bits().wrapping_add(1) } else { nearest.to_bits().wrapping_sub(1) };
    canonical(if is_above { f32::from_bits(below) } else { nearest })
}

/// The highest power comes first.
#[inline(always)]
fn polynomial<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    // Two chains, each of every other power, so that neither waits for the other.
    let (square, mut sums) = (x * x, [coefficients[0], coefficients[1]]);
    for index in 2..N {
        sums[index % 2] = sums[index % 2].mul_add(square, coefficients[index]);
    }
    sums[N % 2].mul_add(x, sums[(N + 1) % 2])
}

const fn reciprocals<const N: usize>(mut values: [f64; N]) -> [f64; N] {
    let mut index = 0;
    while index < N {
        values[index] = 1.0 / values[index];
        index += 1;
    }
    values
}

/// `dp4a`, with the bytes of each factor signed or not.
#[inline(always)]
pub fn dot_of_bytes([a, b, sum]: [u32; 3], signed: [bool; 2]) -> u32 {
    let byte = |word: u32, index: u32, signed: bool| {
        let top = word << (24 - 8 * index);
        if signed { top as i32 >> 24 } else { (top >> 24) as i32 }
    };
    let product = |index| byte(a, index, signed[0]) * byte(b, index, signed[1]);
    sum.wrapping_add_signed(product(0) + product(1) + product(2) + product(3))
}

/// `rcp.approx.ftz.f64`, which takes and gives only the upper word. `log` and division start from it.
#[inline(always)]
pub fn rough_reciprocal(bits: u64) -> u64 {
    let rough = |bits: u64| bits & if bits << 1 >> 53 == 0 { 1 << 63 } else { u64::MAX << 32 };
    let result = f64::from_bits(rough(bits)).recip();
    rough(if result.is_nan() { u64::MAX >> 1 } else { result.to_bits() })
}

/// `prmt` in its plain mode.
#[inline(always)]
pub fn permuted_bytes(low: u32, high: u32, selectors: u32) -> u32 {
    let byte = |index: u32| {
        let selector = selectors >> (4 * index);
        let top = (if selector & 4 == 0 { low } else { high }) << (24 - 8 * (selector & 3));
        (if selector & 8 == 0 { top } else { (top as i32 >> 31) as u32 }) >> 24 << (8 * index)
    };
    byte(0) | byte(1) | byte(2) | byte(3)
}

/// Each half converts exactly, so only their sum is rounded.
#[inline(always)]
pub fn double_of_halves(high: f64, low: u32) -> f64 {
    high * 4_294_967_296.0 + f64::from(low)
}

#[inline(always)]
pub fn exp2(a: f32) -> f32 {
    let x = f64::from(a.clamp(-200.0, 200.0));
    let shifted = x + LOW_BITS_HOLD_UNITS;
    let scale = f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52);
    let taylor = const { reciprocals([362_880.0, 40_320.0, 5_040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0]) };
    canonical((polynomial((x - (shifted - LOW_BITS_HOLD_UNITS)) * LN_2, taylor) * scale) as f32)
}

#[inline(always)]
pub fn log2(a: f32) -> f32 {
    let bits = f64::from(a).to_bits();
    let exponent = (bits.wrapping_sub(std::f64::consts::FRAC_1_SQRT_2.to_bits()) >> 32) as i32 >> 20;
    let near_one = f64::from_bits(bits.wrapping_sub((i64::from(exponent) << 52) as u64));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let artanh = ratio * polynomial(ratio * ratio, const { reciprocals([13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0]) });
    let finite = (f64::from(exponent) + 2.0 * LOG2_E * artanh) as f32;
    let special = if a == 0.0 {
        f32::NEG_INFINITY
    } else if a > 0.0 {
        a
    } else {
        NAN
    };
    if (a > 0.0) & (a < f32::INFINITY) { finite } else { special }
}

/// The angle as a fraction of a turn, from -1/2 to 1/2.
#[inline(always)]
fn turns(angle: f32) -> f64 {
    let turns = f64::from(flush(angle)) * TAU.recip();
    if turns.abs() < 0.5 { turns } else { turns - turns.round_ties_even() }
}

/// Within a quarter of a turn from zero.
#[inline(always)]
fn sine_of(turns: f64) -> f32 {
    const FACTORIALS: [f64; 8] =
        [-1_307_674_368_000.0, 6_227_020_800.0, -39_916_800.0, 362_880.0, -5_040.0, 120.0, -6.0, 1.0];
    let angle = turns * TAU;
    canonical((angle * polynomial(angle * angle, const { reciprocals(FACTORIALS) })) as f32)
}

#[inline(always)]
pub fn sine(angle: f32) -> f32 {
    let turns = turns(angle);
    sine_of(if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns })
}

#[inline(always)]
pub fn cosine(angle: f32) -> f32 {
    sine_of(0.25 - turns(angle).abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fused_sum_rounds_down_as_the_instruction_set_model_does() {
        let (model, rng) = (isa::decode("fma.rm.f32", "", &[]).unwrap(), &mut fastrand::Rng::with_seed(1));
        for round in 0..2_000_000 {
            let kept = rng.choice([u32::MAX, 0xfff0_0000, 0x807f_ffff, 0x8000_0000, 0x9fff_ffff, 0xff80_0001]).unwrap();
            let [a, b, c] = [u32::MAX, kept, kept].map(|kept| f32::from_bits(rng.u32(..) & kept));
            let c = if round % 3 == 0 { -a * b } else { c };
            let [x, y, z] = [a, b, c].map(|value| value.to_bits().into());
            assert_eq!(u64::from(fused_down(a, b, c).to_bits()), (model.run)(&[x, y, z, 0, 0])[0], "{a:e} {b:e} {c:e}");
        }
    }

    #[test]
    fn approximations_are_within_a_last_bit_of_the_library_functions() {
        type Function<T> = fn(T) -> T;
        let functions: [(Function<f32>, Function<f64>, f32); 4] = [
            (exp2, f64::exp2, f32::MAX),
            (log2, f64::log2, f32::MAX),
            (sine, f64::sin, 100.0),
            (cosine, f64::cos, 100.0),
        ];
        for (fast, exact, limit) in functions {
            for input in (0..=u32::MAX).step_by(4099).map(f32::from_bits).filter(|a| a.is_normal() && a.abs() < limit) {
                let (found, wanted) = (fast(input), canonical(exact(input.into()) as f32));
                assert!(found.to_bits().abs_diff(wanted.to_bits()) <= 1, "{input}: {found}, not {wanted}");
            }
        }
    }
}
