//! Values of all the threads of a block at once. A lane is a thread, numbered through its block.

mod affine;
mod backend;
mod geometry;
mod halves;
mod mask;
mod math;
pub(crate) mod ops;
mod pattern;
mod registers;
mod stripe;
mod sweep;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;
mod transfer;

pub(crate) use affine::{Affine, Compare, Rule};
pub(crate) use backend::default_float_mode;
pub use backend::vector_backend;
pub(crate) use geometry::Extent;
pub use geometry::Geometry;
pub use mask::{LaneSet, bits};
pub use pattern::{Layout, Pattern};
pub(crate) use pattern::{Offsets, words_of};
pub(crate) use registers::{Class, Reg, Registers};
pub use stripe::Stripe;
pub(crate) use sweep::LaneOp;
pub(crate) use tiles::Tile;
pub(crate) use transfer::{Element, Located};

pub const MAX_THREADS: usize = 1024;
