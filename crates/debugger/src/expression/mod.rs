//! The expressions of `print`, `watch` and conditions: C's, with what Python adds for a Numba kernel.
//!
//! Text is parsed (`syntax`), and its names and types are resolved in a frame's scope (`scope`, `operators`). That
//! leaves a tree of plain operations on bits, which runs for many lanes at once (`evaluate`), since a condition may be
//! tested for a million threads.

mod evaluate;
mod operand;
mod operators;
mod scope;
mod show;
mod syntax;
mod types;

pub use evaluate::{Lanes, Node};
pub use operand::Operand;
pub use scope::{Named, Scope};
pub use syntax::names_in;
pub use types::Type;
