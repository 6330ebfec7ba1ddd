//! Runs private loops as x86-64 code, one thread after another.
//!
//! A loop is private if it writes nothing but registers and local arrays. No thread can then tell in which order the
//! threads ran it. The code never reports: on any access that is not plainly good it stops, and the loop is interpreted.

mod access;
mod arithmetic;
mod assembler;
mod candidate;
mod compile;
mod costs;
mod homes;
mod prefetch;
mod runner;
#[cfg(test)]
mod tests;

pub(crate) use candidate::{Candidate, MAX_OPS, Region, is_private};
pub(crate) use runner::{Obstacle, Runner, Window};
