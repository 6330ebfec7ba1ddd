//! The arrays that calls of cuBLAS, cuFFT and cuRAND read and write.

use crate::{Allocation, Pointer, Tensor};

/// A parameter of a library's function, by its name in the manual.
#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub position: usize,
}

#[derive(Clone, Debug)]
pub struct LibraryOperand {
    pub parameter: Parameter,
    /// The axis with the shortest step is last.
    pub tensor: Tensor,
    /// What spaces its columns or elements apart: the parameter, its value, and the least that is allowed.
    pub spacing: Option<(Parameter, u64, u64)>,
    /// A factor that would keep it from being read, if that were zero.
    pub scaled_by: Option<Parameter>,
}

impl LibraryOperand {
    /// From its first byte to past its last, if its columns or elements were `spacing` apart.
    pub fn extent(&self, spacing: Option<u64>) -> u64 {
        let given = self.spacing.map(|(_, given, _)| given);
        let stride = |stride| spacing.filter(|_| Some(stride) == given).unwrap_or(stride);
        let reach = self.tensor.axes.iter().map(|&(size, own)| size.saturating_sub(1).saturating_mul(stride(own)));
        reach.fold(1, u64::saturating_add).saturating_mul(self.tensor.element_bytes)
    }
}

/// An operand that does not lie within live memory that the device can reach.
#[derive(Clone, Debug)]
pub struct BadOperand {
    pub operand: LibraryOperand,
    pub pointer: Pointer,
    pub writes: bool,
}

/// Unwritten elements of an operand went into a call's results.
#[derive(Clone, Debug)]
pub struct UnwrittenOperand {
    pub operand: LibraryOperand,
    pub allocation: Allocation,
    pub unwritten: Vec<std::ops::Range<u64>>,
}
