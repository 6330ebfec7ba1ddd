//! The value chain: how one thread came by a bad address or a false condition.
//!
//! **Method.** The thread is replayed, in a `-G` build if there is one (`rerun`), and each instruction is linked to those
//! that made its operands and to the branch that let it run (`replay`). A value is followed back along those links and
//! named by the build's DWARF (`slice`). The source text only lends spans and spelling, where its shape is the same as
//! that of what ran (`spelling`). No value comes from the text.
//!
//! **Misses.** A chain ends at a load from global or shared memory, and skips all but the first and last turns of a loop.
//! `flow` and `sums` go on from there, through every turn and into other threads, but name nothing.

mod access;
mod address;
mod arguments;
mod flow;
mod guards;
mod loops;
mod names;
mod replay;
mod rerun;
mod slice;
mod spelling;
mod sums;
mod term;

pub use access::{Access, Sought};
pub use address::{Address, Part};
pub use arguments::Arguments;
pub use flow::{Input, Route, Threads, Value};
pub use guards::Guard;
pub use replay::{Event, Replay, destinations};
pub use rerun::{Lend, Patch, Rerun, is_same_target};
pub use slice::Slicer;
pub use sums::Sum;
pub use term::{Term, TermKind};
