//! Fatbin containers, and PTX text to tree and back.

pub mod fatbin;
pub mod notes;
mod parse;
mod print;
mod tree;

pub use parse::{Error, MAX_NESTING, MAX_REGISTERS, MAX_TEXT_BYTES, parse, parse_statements};
pub use tree::*;
