//! The record of one thread's replay.

use crate::{AccessKind, Fault, SiteId, Target, ThreadId};

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// What the thread ran, oldest first. If it faulted, the faulting instruction is the last.
    pub steps: Vec<Step>,
    /// The fault that ended the replay.
    pub fault: Option<Fault>,
}

/// One operation. An instruction may take several, which share its site. One whose result is never read takes none.
#[derive(Clone, Debug)]
pub struct Step {
    pub site: SiteId,
    /// The call depth, 0 in the kernel.
    pub depth: u32,
    /// Bits, zero-extended.
    pub outputs: Vec<u64>,
    pub access: Option<Box<StepAccess>>,
    /// For a load of a kernel argument: where in the argument bytes.
    pub argument_offset: Option<u32>,
    pub branch: Option<Branch>,
    /// The latest branch that decided whether this step would run.
    pub under: Option<usize>,
}

/// How the other threads that were at a branch took it.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    /// Some of the block went the other way.
    pub splits: bool,
    /// The lanes of the thread's own warp that did.
    pub parted_lanes: u32,
}

#[derive(Clone, Debug)]
pub struct StepAccess {
    pub kind: AccessKind,
    pub address: u64,
    pub size: u32,
    /// The object and the offset in it.
    pub target: Option<(Target, i64)>,
    /// For a load: the step of this thread that stored the bytes.
    pub stored_by: Option<usize>,
    /// For a load: the last store to the bytes by any thread of the block, in this launch.
    pub last_writer: Option<(SiteId, ThreadId)>,
}
