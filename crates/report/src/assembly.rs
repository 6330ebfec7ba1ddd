//! Questions for ptxas, which the command line runs on behalf of a checked process.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AssemblyRequest {
    pub ptx: PathBuf,
    pub options: Vec<String>,
    /// The kernel whose resources are wanted. Without one, all of the PTX is judged and nobody waits for it.
    pub kernel: Option<String>,
    /// Where the [`Assembly`] is kept, as JSON.
    pub answer: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Assembly {
    /// The figures are those of the kernel that was asked about.
    Accepted { registers: u32, stack_bytes: u64 },
    /// What ptxas said.
    Refused(String),
    /// Why ptxas did not run. The next run tries again.
    Unavailable(String),
}

impl AssemblyRequest {
    pub fn answered(&self) -> Option<Assembly> {
        serde_json::from_slice(&std::fs::read(&self.answer).ok()?).ok()
    }
}
