//! The value chain: how one thread came by a bad address or a false condition.

mod access;
mod definitions;
mod evaluate;
mod guards;
mod numba;
mod replay;
mod rerun;
mod term;

pub use access::{AccessExpr, Part, Sought, spelled};
pub use evaluate::{Evaluator, Moment};
pub use guards::Guard;
pub use replay::{Origin, Replay};
pub use rerun::{is_same_target, replay};
pub use term::{Term, TermKind};
