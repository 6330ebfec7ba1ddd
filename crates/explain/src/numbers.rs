//! The types that a number in device memory or in a register can have, and how its bits are shown.

use debuginfo::{DebugInfo, Type, TypeId};
use isa::{Format, Rounding};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NumberType {
    Integer { bytes: u32, signed: bool },
    Float(Format),
    Bool,
    Pointer,
}

impl NumberType {
    pub const INT: Self = Self::Integer { bytes: 4, signed: true };
    pub const LONG: Self = Self::Integer { bytes: 8, signed: true };
    pub const FLOAT: Self = Self::Float(Format::F32);
    pub const DOUBLE: Self = Self::Float(Format::F64);

    /// By its name in C++, NumPy or PyTorch.
    pub fn named(name: &str) -> Option<Self> {
        let has = |word| name.split(' ').any(|own| own == word);
        let sized = name.trim_start_matches('u').trim_end_matches("_t").strip_prefix("int");
        let bytes = match name {
            "float" | "float32" => return Some(Self::FLOAT),
            "double" | "float64" => return Some(Self::DOUBLE),
            "half" | "__half" | "float16" => return Some(Self::Float(Format::F16)),
            "nv_bfloat16" | "__nv_bfloat16" | "bfloat16" => return Some(Self::Float(Format::BF16)),
            "__nv_fp8_e4m3" | "float8_e4m3fn" => return Some(Self::Float(Format::E4M3)),
            "__nv_fp8_e5m2" | "float8_e5m2" => return Some(Self::Float(Format::E5M2)),
            "bool" => return Some(Self::Bool),
            _ if name.ends_with('*') => return Some(Self::Pointer),
            _ if matches!(sized, Some("8" | "16" | "32" | "64")) => sized?.parse::<u32>().ok()? / 8,
            _ if has("char") => 1,
            _ if has("short") => 2,
            _ if has("long") || has("size_t") => 8,
            _ if has("int") || has("unsigned") || has("uint") => 4,
            _ => return None,
        };
        Some(Self::Integer { bytes, signed: !name.starts_with('u') && !has("size_t") })
    }

    pub fn declared(debug: &DebugInfo, ty: TypeId) -> Option<Self> {
        match *debug.resolve(ty)? {
            Type::Integer { bytes: bytes @ 1..=8, signed } => Some(Self::Integer { bytes: bytes as u32, signed }),
            Type::Float { bytes } => Format::parse(&format!("f{}", bytes * 8)).map(Self::Float),
            Type::Bool => Some(Self::Bool),
            Type::Pointer(_) => Some(Self::Pointer),
            Type::Record { .. } => Self::named(debug.name(ty)?).filter(|number| number.is_float()),
            _ => None,
        }
    }

    /// That of an instruction's last type, or of one half of a pair. Untyped bits have none. Compilers call most
    /// integers unsigned, so all are taken for signed but bytes.
    pub fn of_instruction(instruction: &ptx::Instruction) -> Option<Self> {
        let word = instruction.modifiers().next_back()?;
        let integer = || Some(Self::integer(word.strip_prefix(['u', 's'])?.parse::<u32>().ok()? / 8));
        Format::parse(word.trim_end_matches("x2")).map(Self::Float).or_else(integer)
    }

    pub fn integer(bytes: u32) -> Self {
        Self::Integer { bytes: bytes.clamp(1, 8), signed: bytes > 1 }
    }

    #[inline]
    pub fn bytes(self) -> u32 {
        match self {
            Self::Integer { bytes, .. } => bytes,
            Self::Float(format) => format.bits().div_ceil(8),
            Self::Bool => 1,
            Self::Pointer => 8,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The bits that belong to the number.
    #[inline]
    pub fn cut(self, bits: u64) -> u64 {
        bits & u64::MAX >> (64 - 8 * self.bytes())
    }

    /// For any but a floating-point number.
    #[inline]
    pub fn whole(self, bits: u64) -> i128 {
        match self {
            Self::Integer { bytes, signed: true } => ((bits << (64 - 8 * bytes)) as i64 >> (64 - 8 * bytes)).into(),
            _ => self.cut(bits).into(),
        }
    }

    #[inline]
    pub fn real(self, bits: u64) -> f64 {
        if let Self::Float(format) = self { format.widen(self.cut(bits)) } else { self.whole(bits) as f64 }
    }

    /// A NaN counts as the greatest, since it decides any sum.
    pub fn magnitude(self, bits: u64) -> f64 {
        Some(self.real(bits).abs()).filter(|size| !size.is_nan()).unwrap_or(f64::INFINITY)
    }

    /// The bits of the nearest number of this type, or for an integer, of the next towards zero.
    pub fn nearest(self, value: f64) -> u64 {
        if let Self::Float(format) = self {
            format.narrow(value, Rounding::Nearest)
        } else {
            self.cut(value as i128 as u64)
        }
    }

    /// With as few digits as tell it from its neighbours.
    pub fn show(self, bits: u64) -> String {
        match self {
            Self::Float(_) => {
                let value = self.real(bits);
                let rounded = (0..17).filter_map(|digits| format!("{value:.digits$e}").parse::<f64>().ok());
                // A whole number is exact as it is.
                let mut shortest = rounded.filter(|short| value.fract() != 0. || value.abs() > 1e16 || *short == value);
                format!("{:?}", shortest.find(|&short| self.nearest(short) == self.cut(bits)).unwrap_or(value))
            }
            Self::Bool => (self.cut(bits) != 0).to_string(),
            Self::Pointer => format!("{bits:#x}"),
            Self::Integer { .. } => self.whole(bits).to_string(),
        }
    }
}

/// The number that up to 8 bytes of memory make.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::NumberType;

    #[test]
    fn numbers_show_as_their_type_has_them() {
        let shown = |name, bits| NumberType::named(name).unwrap().show(bits);
        assert_eq!(shown("float", 0.1f32.to_bits().into()), "0.1");
        assert_eq!(
            [shown("__half", 0x2e66), shown("bfloat16", 0x4480), shown("float16", 0x7e00)],
            ["0.1", "1024.0", "NaN"]
        );
        assert_eq!(
            [shown("int8_t", 0xff), shown("unsigned char", 0xff), shown("uint32", u64::MAX)],
            ["-1", "255", "4294967295"]
        );
    }
}
