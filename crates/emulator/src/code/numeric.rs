//! What an operation means to the check of numbers.

use crate::numbers::Formats;
use isa::Format;

#[derive(Clone, Copy, Default)]
pub(crate) enum Numeric {
    #[default]
    Other,
    Float(FloatOp),
    /// A product of matrices.
    Matrix {
        factors: Format,
        result: Format,
    },
    /// A copy or selection in a function such as `logf`, which answers some arguments with a constant. The bits are for
    /// the inputs that are such constants.
    Pick(Format, u8),
    /// An atomic that adds floats of this format.
    AtomicSum(Format),
    /// An integer division or remainder.
    Quotient,
    /// A store, or a `Code::Screen`, of what may be floats of these formats that the kernel has computed.
    Screened(Formats),
    /// A `Code::Screen` of what must not be zero.
    Divisor,
}

/// Arithmetic whose result is a float.
#[derive(Clone, Copy)]
pub(crate) struct FloatOp {
    /// `None` for an integer.
    pub operands: Option<Format>,
    pub result: Format,
    /// How many lie side by side in the result.
    pub count: u8,
    /// Each of those comes from an operand of its own, the highest from the first.
    pub packs: bool,
    /// An overflow here is that of a half-precision sum.
    pub is_sum: bool,
    pub is_of_library: bool,
    /// A bit for each input that is a math library's invalid constant.
    pub picks: u8,
}

impl Numeric {
    #[inline(always)]
    pub fn screened(self) -> Formats {
        match self {
            Numeric::Screened(formats) => formats,
            Numeric::AtomicSum(format) => Formats::only(format),
            _ => Formats::default(),
        }
    }
}
