//! What becomes of a NaN or an infinity after the launch or call that made it.

use crate::{Allocation, HostCall, Tensor};
use emulator::{Kernel, MarkedNumber, Stack, Turn};
use isa::Format;
use std::sync::Arc;

impl Tensor {
    /// That of its elements, or of their parts if they are complex.
    pub fn format(&self) -> Option<Format> {
        format_named(self.dtype)
    }
}

pub fn format_named(dtype: &str) -> Option<Format> {
    Some(match dtype {
        "float32" | "complex64" => Format::F32,
        "float64" | "complex128" => Format::F64,
        "float16" | "complex32" => Format::F16,
        "bfloat16" => Format::BF16,
        "float8_e4m3fn" => Format::E4M3,
        "float8_e5m2" => Format::E5M2,
        _ => return None,
    })
}

/// An operator or a library's call has made one, of which this is the first.
#[derive(Clone, Debug)]
pub struct InvalidOutput {
    pub output: Tensor,
    pub allocation: Allocation,
    pub offset: u64,
    pub value: f64,
    pub count: u64,
    /// The floats that it read, each with its value for that element if there is just one.
    pub inputs: Vec<(Tensor, Allocation, Option<f64>)>,
    pub reads_infinity: bool,
}

/// Numbers of one origin have reached a result.
#[derive(Clone)]
pub struct Arrival {
    pub destination: Destination,
    /// Where an infinity became a NaN on the way.
    pub turn: Option<NumberTurn>,
    /// The first launches and calls that passed them on, each with the mangled name of its kernel.
    pub route: Vec<(HostCall, Option<String>)>,
}

#[derive(Clone)]
pub enum Destination {
    /// A copy gives the host `count` of them, or they are left in memory that it shares.
    Host {
        allocation: Allocation,
        first: MarkedNumber,
        count: u64,
        is_copied: bool,
    },
    Printed(Arc<Kernel>, Stack),
    /// They are a sum that has overflowed, and have turned into zero.
    Vanished(NumberTurn),
}

#[derive(Clone)]
pub enum NumberTurn {
    InKernel(Turn),
    InCall(HostCall),
}

impl std::fmt::Debug for Arrival {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "invalid numbers, by way of {:?}", self.route)
    }
}
