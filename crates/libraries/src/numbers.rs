//! The types of elements in memory, and those in which they are computed.

use isa::{Format, Rounding};
use num_complex::Complex64;

/// A `cudaDataType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataType {
    F32 = 0,
    F64 = 1,
    F16 = 2,
    I8 = 3,
    C32 = 4,
    C64 = 5,
    I32 = 10,
    BF16 = 14,
    E4M3 = 28,
    E5M2 = 29,
}

impl DataType {
    pub fn numbered(number: u32) -> Option<Self> {
        use DataType::*;
        [F32, F64, F16, I8, C32, C64, I32, BF16, E4M3, E5M2].into_iter().find(|own| *own as u32 == number)
    }

    pub fn bytes(self) -> u64 {
        match self {
            Self::I8 | Self::E4M3 | Self::E5M2 => 1,
            Self::F16 | Self::BF16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::F16 => "float16",
            Self::I8 => "int8",
            Self::C32 => "complex64",
            Self::C64 => "complex128",
            Self::I32 => "int32",
            Self::BF16 => "bfloat16",
            Self::E4M3 => "float8_e4m3fn",
            Self::E5M2 => "float8_e5m2",
        }
    }

    pub fn is_complex(self) -> bool {
        self != self.real()
    }

    /// The type of its real part.
    pub fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            _ => self,
        }
    }

    fn format(self) -> Format {
        match self {
            Self::F16 => Format::F16,
            Self::BF16 => Format::BF16,
            Self::E4M3 => Format::E4M3,
            _ => Format::E5M2,
        }
    }

    pub(crate) fn decode<T: Number>(self, bytes: &[u8]) -> Vec<T> {
        fn each<const N: usize, T>(bytes: &[u8], read: impl Fn([u8; N]) -> T) -> Vec<T> {
            bytes.as_chunks().0.iter().map(|own| read(*own)).collect()
        }
        match self {
            Self::F32 => each(bytes, |own| T::real(f32::from_le_bytes(own).into())),
            Self::F64 => each(bytes, |own| T::real(f64::from_le_bytes(own))),
            Self::I8 => each(bytes, |own| T::real(i8::from_le_bytes(own).into())),
            Self::I32 => each(bytes, |own| T::real(i32::from_le_bytes(own).into())),
            Self::F16 | Self::BF16 => each(bytes, |own| T::real(self.format().widen(u16::from_le_bytes(own).into()))),
            Self::E4M3 | Self::E5M2 => each(bytes, |[own]| T::real(self.format().widen(own.into()))),
            Self::C32 | Self::C64 => {
                let parts = self.real().decode::<f64>(bytes);
                parts.as_chunks().0.iter().map(|&[re, im]| T::of(Complex64::new(re, im))).collect()
            }
        }
    }

    pub(crate) fn encode<T: Number>(self, values: &[T]) -> Vec<u8> {
        fn each<const N: usize, T: Number>(values: &[T], write: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
            values.iter().map(|own| write(own.complex().re)).collect::<Vec<_>>().into_flattened()
        }
        let narrow = |value| self.format().narrow(value, Rounding::Nearest);
        match self {
            Self::F32 => each(values, |own| (own as f32).to_le_bytes()),
            Self::F64 => each(values, f64::to_le_bytes),
            Self::I8 => each(values, |own| (own.round_ties_even() as i8).to_le_bytes()),
            Self::I32 => each(values, |own| (own.round_ties_even() as i32).to_le_bytes()),
            Self::F16 | Self::BF16 => each(values, |own| (narrow(own) as u16).to_le_bytes()),
            Self::E4M3 => each(values, |own| [narrow(own.clamp(-448., 448.)) as u8]),
            Self::E5M2 => each(values, |own| [narrow(own.clamp(-57_344., 57_344.)) as u8]),
            Self::C32 | Self::C64 => self
                .real()
                .encode(&values.iter().map(|own| own.complex()).flat_map(|own| [own.re, own.im]).collect::<Vec<_>>()),
        }
    }
}

pub(crate) trait Number: ndarray::LinalgScalar + PartialEq + Send + Sync {
    /// A real type drops the imaginary part.
    fn of(value: Complex64) -> Self;

    fn complex(self) -> Complex64;

    fn real(value: f64) -> Self {
        Self::of(value.into())
    }

    fn conjugate_if(self, wanted: bool) -> Self {
        if wanted { Self::of(self.complex().conj()) } else { self }
    }
}

impl Number for f32 {
    fn of(value: Complex64) -> Self {
        value.re as f32
    }

    fn complex(self) -> Complex64 {
        f64::from(self).into()
    }
}

impl Number for f64 {
    fn of(value: Complex64) -> Self {
        value.re
    }

    fn complex(self) -> Complex64 {
        self.into()
    }
}

impl Number for Complex64 {
    fn of(value: Complex64) -> Self {
        value
    }

    fn complex(self) -> Complex64 {
        self
    }
}
