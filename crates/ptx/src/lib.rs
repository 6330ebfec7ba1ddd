//! Fatbin containers, and PTX text to tree and back.

pub mod fatbin;
mod link;
pub mod notes;
mod parse;
mod print;
mod tree;

pub use link::link;
pub use parse::{Error, MAX_NESTING, MAX_REGISTERS, MAX_TEXT_BYTES, parse, parse_statements};
pub use tree::*;
