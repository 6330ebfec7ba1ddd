//! The `uninit` check: values that nothing wrote, where they come to matter.
//!
//! The emulator follows them through registers, since that is a part of running each instruction. Variables that the
//! compiler keeps in registers show only in a `rehearsal`. It misses what host code does with bytes that are copied to it.

mod copies;
mod operands;
mod producer;
mod reads;
mod tensors;
mod variables;

pub use copies::is_within_elements;
pub use reads::consequence;

use emulator::{Fault, FaultKind};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::{HostFault, HostFaultKind};
use report::Kind;

pub struct Uninit;

impl crate::Rules for Uninit {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        matches!(fault.kind, FaultKind::Uninitialized(_) | FaultKind::UnsetVariable { .. })
            .then_some(Kind::Uninitialized)
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        if let FaultKind::Uninitialized(usage) = &scene.fault.kind {
            reads::explain(scene, usage, draft);
        } else if let FaultKind::UnsetVariable { used_at, usage } = &scene.fault.kind {
            variables::explain(scene, used_at, *usage, draft);
        }
    }

    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        matches!(
            fault.kind,
            HostFaultKind::UnwrittenCopy { .. } | HostFaultKind::UnwrittenRead(_) | HostFaultKind::UnwrittenOperand(_)
        )
        .then_some(Kind::Uninitialized)
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        if let HostFaultKind::UnwrittenCopy { allocation, copied, unwritten, verdict } = &fault.kind {
            copies::copied_to_host(call, allocation, copied, unwritten, *verdict, draft);
        } else if let HostFaultKind::UnwrittenRead(read) = &fault.kind {
            tensors::read_by_operator(call, read, draft);
        } else if let HostFaultKind::UnwrittenOperand(read) = &fault.kind {
            operands::explain(call, read, draft);
        }
    }
}
