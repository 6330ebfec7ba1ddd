//! Values of all the threads of a block at once. A lane is a thread, numbered through its block.

mod affine;
mod backend;
mod bitmap;
mod geometry;
mod halves;
mod lattice;
mod locate;
mod mask;
mod math;
mod moves;
pub(crate) mod ops;
mod pattern;
mod probes;
mod registers;
mod stripe;
mod sweep;
#[cfg(test)]
pub(crate) mod tests;
mod tiles;
mod transfer;

pub(crate) use affine::{Affine, Compare, Rule};
pub use backend::vector_backend;
pub(crate) use backend::{default_float_mode, prefetch};
pub use bitmap::words_of;
pub(crate) use geometry::Extent;
pub use geometry::Geometry;
pub(crate) use lattice::Lattices;
pub(crate) use locate::Located;
pub use mask::{LaneSet, bits};
pub(crate) use moves::Sources;
pub(crate) use pattern::Offsets;
pub use pattern::{Brick, Formula, HalfWarp, Layout, Pattern};
pub(crate) use registers::{Class, Reg, Registers};
pub use stripe::Stripe;
pub(crate) use sweep::LaneOp;
pub(crate) use tiles::Tile;
pub(crate) use transfer::{Element, is_plain, plain_sum};

pub const MAX_THREADS: usize = 1024;
