//! NaNs and infinities that a program's arithmetic has made, and where in memory they have got to.
//!
//! **Method.** A launch screens the floats that it has computed as it stores them, and each integer divisor. That can
//! only raise a *doubt*. A launch with doubts, or one that can reach a marked number, is then played back with each
//! such number followed through the registers (`exec/taint/numbers.rs`). Where one is stored, the bytes get a *mark*
//! that names its *origin*, the line that made it from finite values. One that is a constant or came from the host never
//! has a mark, and one that is tested for or discarded leaves none.
//!
//! **Misses.** A number loses its mark in a texture, and when it is converted to an integer.

mod marks;
mod trail;

pub(crate) use marks::Marks;
pub use trail::{Followed, MarkedNumber, Trail};

use crate::{Kernel, Stack};
use isa::Format;
use std::sync::Arc;

const FORMATS: [Format; 6] = [Format::F64, Format::F32, Format::F16, Format::BF16, Format::E4M3, Format::E5M2];
/// A mark has its format's place among those in its low bits.
pub(crate) const FORMAT_BITS: u32 = 3;

pub(crate) fn format_code(format: Format) -> u32 {
    FORMATS.iter().position(|own| *own == format).unwrap_or(1) as u32
}

pub(crate) fn format_of(mark: u32) -> Option<Format> {
    FORMATS.get(mark as usize % (1 << FORMAT_BITS)).copied()
}

/// A set of formats, as a bit for each code.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Formats(pub u8);

impl Formats {
    pub const ALL_BITS: u64 = (1 << FORMATS.len()) - 1;

    pub fn only(format: Format) -> Self {
        Formats(1 << format_code(format))
    }

    /// The widest first.
    pub fn iter(self) -> impl Iterator<Item = Format> {
        crate::bits(self.0.into()).map(|code| FORMATS[code])
    }
}

/// A line or a call that has made an invalid number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct OriginId(pub(crate) u16);

/// One thread's arithmetic, with its values.
#[derive(Clone, Debug)]
pub struct Calculation {
    /// That of its PTX instruction, or "fms" and "fnma" for a fused `a * b - c` and `c - a * b`.
    pub opcode: String,
    /// Empty for a product of matrices, and for a library's choice of a constant.
    pub operands: Vec<f64>,
    pub result: f64,
    pub format: Format,
    /// It is in a math library's function, or in the expression that such a function is inlined into.
    pub is_of_library: bool,
}

/// Where an infinity became a NaN, or a half-precision sum that had overflowed became zero.
#[derive(Clone)]
pub struct Turn {
    pub kernel: Arc<Kernel>,
    pub stack: Stack,
    pub calculation: Calculation,
}

/// Why a launch has to be followed.
#[derive(Default)]
pub struct Doubts {
    /// In order.
    pub(crate) blocks: Vec<u64>,
    /// The doubt is about what several blocks have added up.
    pub(crate) spans_blocks: bool,
}

impl Doubts {
    pub fn of_block(block: u64) -> Self {
        Doubts { blocks: vec![block], spans_blocks: false }
    }

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub(crate) fn absorb(&mut self, other: Doubts) {
        self.blocks.extend(other.blocks);
        self.blocks.sort_unstable();
        self.blocks.dedup();
        self.spans_blocks |= other.spans_blocks;
    }
}
