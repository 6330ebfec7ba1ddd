//! What each PTX instruction computes, as pure functions.
//!
//! Each decoder reads a mnemonic once and returns a function with every modifier already decided. A mnemonic with a
//! modifier that the decoder does not know gives `None`. Where PTX leaves a result open (NaN bits, division by zero,
//! fragment layouts), the result is that of an sm_90 GPU, as held in the `recordings` crate.

mod atomic;
mod bits;
mod compare;
mod convert;
mod float;
mod forms;
pub mod image;
mod integer;
pub mod matrix;
mod mnemonic;
mod table;
pub mod tensor_map;
mod video;

pub use atomic::{Update, atomic};
pub use float::{Format, Rounding};
pub use forms::{expand, forms};
use mnemonic::Modifiers;
pub use table::{OPCODES, Opcode, Reach, Unit};

/// How an operand's bits are read, and how many of them.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Pred,
    Unsigned(u8),
    Signed(u8),
    /// An IEEE float.
    Float(u8),
    /// Several values in one register, or a float in another format, such as bf16.
    Packed(u8),
}

impl Kind {
    pub fn bits(self) -> u32 {
        match self {
            Kind::Pred => 1,
            Kind::Unsigned(bits) | Kind::Signed(bits) | Kind::Float(bits) | Kind::Packed(bits) => bits.into(),
        }
    }

    /// Ones in the bits that an operand of this kind has.
    pub fn mask(self) -> u64 {
        low_bits(self.bits())
    }
}

/// Maps source operands to results. It ignores input bits above each operand's width, zero-extends its results and
/// never panics.
pub type Function = Box<dyn Fn(&[u64; 5]) -> [u64; 2] + Send + Sync>;

/// An instruction that only maps one thread's registers to registers.
pub struct Scalar {
    /// One per source operand.
    pub inputs: Vec<Kind>,
    /// Two for `p|q`, of which the second may go unused.
    pub outputs: Vec<Kind>,
    /// The carry flag follows the sources in the input array.
    pub reads_carry: bool,
    /// The carry flag is the second output.
    pub writes_carry: bool,
    pub run: Function,
}

impl Scalar {
    /// An instruction with one result, which is cut to the width of `output`.
    fn new(inputs: &[Kind], output: Kind, run: impl Fn(&[u64; 5]) -> u64 + Send + Sync + 'static) -> Scalar {
        let mask = output.mask();
        Scalar::with_outputs(inputs, &[output], move |x| [run(x) & mask, 0])
    }

    fn with_outputs(
        inputs: &[Kind],
        outputs: &[Kind],
        run: impl Fn(&[u64; 5]) -> [u64; 2] + Send + Sync + 'static,
    ) -> Scalar {
        let (inputs, outputs) = (inputs.to_vec(), outputs.to_vec());
        Scalar { inputs, outputs, reads_carry: false, writes_carry: false, run: Box::new(run) }
    }
}

/// Decodes a register-to-register instruction such as `fma.rn.ftz.f32`.
///
/// `destination` and `operands` hold what a video instruction's operands carry besides their register: a sign and a
/// selector, as in `"-"`, `".b0"` or `"-.h1"`. For any other operand they are empty, or may be left out.
pub fn decode(mnemonic: &str, destination: &str, operands: &[&str]) -> Option<Scalar> {
    Modifiers::decode(mnemonic, |opcode, m| {
        let unit = Opcode::named(opcode).unit;
        if unit == Unit::Video {
            return video::decode(opcode, m, destination, operands);
        }
        if !destination.is_empty() || operands.iter().any(|text| !text.is_empty()) {
            return None;
        }
        match unit {
            Unit::Conversion => convert::decode(m),
            Unit::Choice => compare::decode(opcode, m),
            Unit::Logic => bits::decode(opcode, m),
            _ => match m.float() {
                Some(ty) => float::decode(opcode, ty, m),
                None => integer::decode(opcode, m),
            },
        }
    })
}

/// A mask of the lowest `count` bits, for a count up to 64.
#[inline]
fn low_bits(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}
