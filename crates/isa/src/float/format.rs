//! Binary float formats, and rounding into them.

use crate::low_bits;
use crate::mnemonic::Modifiers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    /// To nearest, with ties away from zero.
    Away,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn parse(m: &mut Modifiers) -> Option<Rounding> {
        m.choose(&[("rn", Rounding::Nearest), ("rz", Rounding::Zero), ("rm", Rounding::Down), ("rp", Rounding::Up)])
    }

    /// Whether a directed mode moves an inexact result of this sign away from zero.
    #[inline]
    fn is_outward(self, negative: bool) -> bool {
        self == if negative { Rounding::Down } else { Rounding::Up }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent_bits: u8,
    fraction_bits: u8,
}

impl Format {
    pub const E4M3: Format = Format { exponent_bits: 4, fraction_bits: 3 };
    pub const E5M2: Format = Format { exponent_bits: 5, fraction_bits: 2 };
    pub const F16: Format = Format { exponent_bits: 5, fraction_bits: 10 };
    pub const BF16: Format = Format { exponent_bits: 8, fraction_bits: 7 };
    pub const TF32: Format = Format { exponent_bits: 8, fraction_bits: 10 };
    pub const F32: Format = Format { exponent_bits: 8, fraction_bits: 23 };
    pub const F64: Format = Format { exponent_bits: 11, fraction_bits: 52 };

    pub fn parse(word: &str) -> Option<Format> {
        Some(match word {
            "e4m3" => Format::E4M3,
            "e5m2" => Format::E5M2,
            "f16" => Format::F16,
            "bf16" => Format::BF16,
            "tf32" => Format::TF32,
            "f32" => Format::F32,
            "f64" => Format::F64,
            _ => return None,
        })
    }

    #[inline]
    pub fn bits(self) -> u32 {
        u32::from(1 + self.exponent_bits + self.fraction_bits)
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// Ones in all its bits.
    #[inline]
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    #[inline]
    pub fn fraction_bits(self) -> u32 {
        self.fraction_bits.into()
    }

    /// The unused low bits of a register that holds this format: tf32 lies where an f32 would.
    #[inline]
    pub fn padding(self) -> u32 {
        self.bits().next_power_of_two() - self.bits()
    }

    #[inline]
    fn bias(self) -> i32 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    #[inline]
    pub fn smallest_normal(self) -> u64 {
        1 << self.fraction_bits
    }

    /// The magnitude just above the largest finite one. In e4m3, which has no infinity, that is its NaN.
    #[inline]
    pub fn infinity(self) -> u64 {
        if self == Format::E4M3 { 0x7f } else { self.sign() - self.smallest_normal() }
    }

    /// Whether the low bits of `register` are a NaN or an infinity.
    #[inline]
    pub fn is_invalid(self, register: u64) -> bool {
        register & self.infinity() == self.infinity()
    }

    /// For floats that lie side by side in so many bytes: the bits that are all ones in an invalid one, and the lowest
    /// of those. Adding the second to a word's share of the first carries out of it only if a float is invalid.
    #[inline]
    pub fn invalid_masks(self, bytes: u32) -> [u64; 2] {
        let starts = (0..bytes * 8).step_by(self.bits() as usize).fold(0u64, |starts, shift| starts | 1 << shift);
        [self.infinity(), 1 << self.infinity().trailing_zeros()].map(|mask| mask.wrapping_mul(starts))
    }

    /// Whether any float in the low `bytes` of `register` is invalid.
    #[inline]
    pub fn has_invalid(self, register: u64, bytes: u32) -> bool {
        let [ones, lowest] = self.invalid_masks(bytes);
        (register & ones).wrapping_add(lowest) & !ones != 0
    }

    /// The same for floats that lie side by side in memory.
    pub fn any_invalid(self, bytes: &[u8]) -> bool {
        let ([ones, lowest], (words, rest)) = (self.invalid_masks(8), bytes.as_chunks());
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        let carries = |word: &[u8; 8]| (u64::from_le_bytes(*word) & ones).wrapping_add(lowest);
        words.iter().fold(carries(&last), |all, word| all | carries(word)) & !ones != 0
    }

    /// The NaN that the GPU produces in every format but f64.
    #[inline]
    pub fn canonical_nan(self) -> u64 {
        self.sign() - 1
    }

    /// Replaces a subnormal with the zero of its sign.
    #[inline]
    pub fn flush(self, bits: u64) -> u64 {
        if bits & (self.sign() - 1) < self.smallest_normal() { bits & self.sign() } else { bits }
    }

    /// The value in the low bits of `register`.
    #[inline]
    pub fn widen(self, register: u64) -> f64 {
        match self {
            Format::F64 => f64::from_bits(register),
            Format::F32 => f32::from_bits(register as u32).into(),
            _ => {
                let magnitude = register & (self.sign() - 1);
                let value = if magnitude < self.smallest_normal() {
                    magnitude as f64 * power_of_two(1 - self.bias() - i32::from(self.fraction_bits))
                } else if magnitude < self.infinity() {
                    f64::from_bits((magnitude << (52 - self.fraction_bits)) + (((1023 - self.bias()) as u64) << 52))
                } else if magnitude == self.infinity() && self != Format::E4M3 {
                    f64::INFINITY
                } else {
                    f64::NAN
                };
                f64::from_bits(value.to_bits() | register >> (self.bits() - 1) << 63)
            }
        }
    }

    #[inline]
    pub fn read(self, register: u64, flushes: bool) -> f64 {
        self.widen(if flushes { self.flush(register) } else { register })
    }

    /// Rounds `value` into this format. Only f64 keeps a NaN's bits.
    #[inline]
    pub fn narrow(self, value: f64, rounding: Rounding) -> u64 {
        let negative = value.is_sign_negative();
        if self == Format::F64 {
            value.to_bits()
        } else if value.is_nan() {
            self.canonical_nan()
        } else if self == Format::F32 && rounding == Rounding::Nearest {
            (value as f32).to_bits().into()
        } else if value.is_infinite() {
            (u64::from(negative) * self.sign()) | self.infinity()
        } else {
            let (significand, exponent) = split(value);
            self.round(negative, significand, exponent, rounding)
        }
    }

    /// Rounds `significand` times two to the `exponent`.
    #[inline]
    pub fn round(self, negative: bool, significand: u64, exponent: i32, rounding: Rounding) -> u64 {
        let sign = u64::from(negative) * self.sign();
        if significand == 0 {
            return sign;
        }
        let zeros = significand.leading_zeros();
        let biased = exponent + 63 - zeros as i32 + self.bias();
        let dropped = (63 - self.fraction_bits() + (1 - biased).max(0) as u32).min(65);
        let aligned = u128::from(significand << zeros) << 64 >> dropped;
        // Past 64 dropped bits the lowest one would be lost, but the value is inexact anyway.
        let (kept, rest) = ((aligned >> 64) as u64, aligned as u64);
        let increments = match rounding {
            Rounding::Nearest => rest | kept & 1 > 1 << 63,
            Rounding::Away => rest >= 1 << 63,
            directed => rest != 0 && directed.is_outward(negative),
        };
        let magnitude = (((biased.max(1) - 1) as u64) << self.fraction_bits) + kept + u64::from(increments);
        let overflows = matches!(rounding, Rounding::Nearest | Rounding::Away) || rounding.is_outward(negative);
        sign | magnitude.min(self.infinity() - u64::from(!overflows))
    }
}

#[inline]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

/// A finite value's magnitude, as an integer and a power of two.
#[inline]
pub fn split(value: f64) -> (u64, i32) {
    let (biased, fraction) = ((value.to_bits() >> 52 & 0x7ff) as i32, value.to_bits() & low_bits(52));
    if biased == 0 { (fraction, -1074) } else { (fraction | 1 << 52, biased - 1075) }
}
