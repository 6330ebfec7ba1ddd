//! The debugger's front ends: `cuwhy debug` and `cuwhy dap`.
//!
//! The debugger proper runs inside the program (the crate `debugger`). `session` keeps the breakpoints and talks to it.
//! `commands` turns a line of the user's into requests and their replies into text, for the prompt and for an editor's
//! console alike.

mod breakpoints;
mod commands;
pub mod dap;
mod listing;
mod pause;
mod program;
pub mod prompt;
mod session;
mod stops;

pub use program::{Happening, Tether};
