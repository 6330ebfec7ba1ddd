//! The record of one thread's replay.

use crate::code::Code;
use crate::{AccessKind, Fault, Kernel, SiteId, Target, ThreadId};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// What the thread ran, oldest first. If it faulted, the faulting instruction is the last.
    pub steps: Vec<Step>,
    /// The fault that ended the replay.
    pub fault: Option<Fault>,
}

impl Trace {
    /// Adds a step with no result for each multiplication that was fused into an addition, and for each copy of its
    /// product. They take no operation, but link the addition to its factors.
    pub fn with_fused_products(self, kernel: &Kernel) -> Trace {
        let mut is_left_out: Vec<bool> =
            kernel.instructions().map(|own| matches!(own.opcode(), "mul" | "mov")).collect();
        let ops = kernel.program.functions.iter().flat_map(|function| &function.ops);
        for op in ops.filter(|op| !matches!(op.code, Code::Jump(_) | Code::Loop(_) | Code::Screen)) {
            is_left_out[op.site.0 as usize] = false;
        }
        let (mut steps, mut places) = (Vec::<Step>::new(), Vec::with_capacity(self.steps.len()));
        for mut step in self.steps {
            step.under = step.under.map(|old| places[old]);
            step.access.iter_mut().for_each(|access| access.stored_by = access.stored_by.map(|old| places[old]));
            if steps.last().is_none_or(|last| last.site != step.site) {
                let skipped = is_left_out[..step.site.0 as usize].iter().rev().take_while(|is_out| **is_out).count();
                let blank = Step { time: step.time, depth: step.depth, under: step.under, ..Step::default() };
                let sites = step.site.0 - skipped as u32..step.site.0;
                steps.extend(sites.map(|site| Step { site: SiteId(site), ..blank.clone() }));
            }
            places.push(steps.len());
            steps.push(step);
        }
        Trace { steps, fault: self.fault }
    }
}

/// One operation. An instruction may take several, which share its site. One whose result is never read takes none.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub site: SiteId,
    /// How many operations the block had run before it.
    pub time: u64,
    /// The call depth, 0 in the kernel.
    pub depth: u32,
    /// Bits, zero-extended.
    pub outputs: SmallVec<[u64; 2]>,
    pub access: Option<Box<StepAccess>>,
    /// For a load of a kernel argument: where in the argument bytes.
    pub argument_offset: Option<u32>,
    /// For a shuffle: the thread of the block whose value it takes.
    pub partner: Option<u32>,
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
    /// The time of that store.
    pub written_at: Option<u64>,
}

impl StepAccess {
    /// An instruction that names the shared space has a shorter address.
    pub fn generic_address(&self) -> u64 {
        match self.target {
            Some((Target::Shared { .. }, _)) => crate::address::SHARED + u64::from(self.address as u32),
            _ => self.address,
        }
    }
}
