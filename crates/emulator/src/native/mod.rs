//! Runs plain loops as x86-64 code, one thread after another.
//!
//! A loop is plain if it only computes, loads and stores. Without a race, no thread can then tell in which order the
//! threads ran it. The code never reports: on any access that is not plainly good it stops, and the loop is undone and
//! interpreted. Where others must know of its accesses, it keeps a `log` of them.

mod access;
mod arithmetic;
mod assembler;
mod candidate;
mod compile;
mod costs;
mod homes;
mod log;
mod prefetch;
mod runner;
#[cfg(test)]
mod tests;

pub(crate) use candidate::{Candidate, MAX_OPS, Region, is_plain};
pub(crate) use runner::{Obstacle, Runner, Setting, Window};
