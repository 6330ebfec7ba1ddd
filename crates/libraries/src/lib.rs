//! What the calls of cuBLAS, cuFFT and cuRAND compute.
//!
//! A call becomes a [`Routine`], which runs when its turn in a stream comes. That reaches memory only through a
//! [`Device`], which thereby learns what the call reads and writes. It must give the same results for the same memory.

pub mod blas;
pub mod fft;
pub mod gemm;
mod numbers;
mod operands;
pub mod random;

pub use numbers::DataType;
pub use operands::{Matrix, Scalar, Vector};

use model::LibraryOperand;
use std::sync::Arc;

/// An operand was refused, and that has been reported.
pub struct Stopped;

pub type Outcome<T = ()> = Result<T, Stopped>;

/// An operand's bytes come and go packed, in the order of its axes.
pub trait Device {
    fn read(&mut self, operand: &LibraryOperand) -> Outcome<Vec<u8>>;

    /// With no bytes it only checks the operand.
    fn write(&mut self, operand: &LibraryOperand, bytes: Vec<u8>) -> Outcome;
}

/// Gives the bytes of any result that goes to the host.
pub type Routine = Arc<dyn Fn(&mut dyn Device) -> Outcome<Vec<u8>> + Send + Sync>;

/// A routine whose results all stay on the device.
pub fn routine(run: impl Fn(&mut dyn Device) -> Outcome + Send + Sync + 'static) -> Routine {
    Arc::new(move |device| run(device).map(|()| Vec::new()))
}
