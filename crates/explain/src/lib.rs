//! What every check needs to word a finding: the user's source, host stacks, and the chain of values behind a fault.
//!
//! Nothing here knows what a bug is, and nothing runs before a fault.

pub mod call;
pub mod chain;
pub mod changes;
pub mod device;
pub mod draft;
mod forecast;
pub mod host;
pub mod launched;
pub mod lifetimes;
pub mod meeting;
pub mod numbers;
pub mod operands;
mod process;
mod python;
pub mod scene;
pub mod scratch;
pub mod sizing;
pub mod source;
pub mod subject;
pub mod tensors;
pub mod triton;
pub mod values;
pub mod why;
pub mod words;

pub use process::{LaunchContext, Process};
