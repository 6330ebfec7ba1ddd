//! The `memory` check: accesses that leave their object or have none.
//!
//! A pointer names its object, so the emulator compares each access with exactly that one. It misses an overflow that
//! stays inside an allocation or array.

mod alignment;
mod bounds;
mod host;
mod index_causes;
mod launch_causes;
mod pointers;
mod size_causes;
mod stack;

use emulator::{Fault, FaultKind, Problem};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::{HostFault, HostFaultKind};
use report::Kind;

pub struct Memory;

impl crate::Rules for Memory {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        Some(match &fault.kind {
            FaultKind::Memory(memory) => match memory.problem {
                Problem::OutOfBounds => Kind::OutOfBounds,
                Problem::Null => Kind::NullPointer,
                Problem::Host => Kind::HostPointer,
                Problem::Wild | Problem::ReadOnly => Kind::WildPointer,
                Problem::Misaligned => Kind::Misaligned,
                Problem::Freed => Kind::UseAfterFree,
                Problem::OutOfScope => Kind::UseAfterScope,
            },
            FaultKind::StackOverflow { .. } => Kind::StackOverflow,
            _ => return None,
        })
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        match &scene.fault.kind {
            FaultKind::Memory(memory) if memory.problem == Problem::OutOfBounds => {
                bounds::explain(scene, memory, draft)
            }
            FaultKind::Memory(memory) => pointers::explain(scene, memory, draft),
            FaultKind::StackOverflow { needed, limit, depth, function } => {
                stack::stack_overflow(scene, [*needed, *limit], *depth, function, draft)
            }
            _ => {}
        }
    }

    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        Some(match &fault.kind {
            HostFaultKind::DevicePointerOnHost { allocation, .. } if host::is_stale_host_memory(allocation) => {
                Kind::UseAfterFree
            }
            HostFaultKind::DevicePointerOnHost { .. } => Kind::DevicePointerOnHost,
            HostFaultKind::HostOverrun { .. } => Kind::OutOfBounds,
            _ => return None,
        })
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        match &fault.kind {
            HostFaultKind::DevicePointerOnHost { allocation, offset, write } => {
                host::touched_by_host(call, allocation, *offset, *write, draft)
            }
            HostFaultKind::HostOverrun { allocation, reach, write } => {
                host::overrun_by_host(call, allocation, reach, *write, draft)
            }
            _ => {}
        }
    }
}
