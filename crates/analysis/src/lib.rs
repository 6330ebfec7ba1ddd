//! Names, control flow and data flow of PTX functions. Knows neither the CPU nor the GPU.

mod bits;
mod dominance;
mod flow;
mod joins;
mod liveness;
mod names;
mod spread;

pub use bits::BitSet;
pub use dominance::Dominance;
pub use flow::{Layout, layout};
pub use joins::joins;
pub use liveness::{Effects, live_in};
pub use names::{Binding, Names};
pub use spread::spread;
