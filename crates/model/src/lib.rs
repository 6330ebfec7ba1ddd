//! What is recorded of a program for a later finding. All of it is cheap to make; nothing is resolved until a fault.

mod calls;
mod faults;
mod memory;
mod numbers;
mod operands;
mod streams;
mod tensors;

pub use calls::*;
pub use faults::*;
pub use memory::*;
pub use numbers::*;
pub use operands::*;
pub use streams::*;
pub use tensors::*;
