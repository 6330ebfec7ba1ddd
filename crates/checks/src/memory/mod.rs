//! The `memory` check: accesses that leave their object or have none.
//!
//! A pointer names its object, so the emulator compares each access with exactly that one. It misses an overflow that
//! stays inside an allocation or array, unless the launch was given a tensor's view of it.

mod alignment;
mod bounds;
mod host;
mod index_causes;
mod launch_causes;
mod operands;
mod pointers;
mod size_causes;
mod stack;
mod tensors;
mod transits;
mod views;

use emulator::{Fault, FaultKind, Launch, Observer, Problem};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::{HostFault, HostFaultKind};
use report::Kind;

pub struct Memory;

impl crate::Rules for Memory {
    fn observer<'a>(&self, launch: &'a Launch, options: crate::Options) -> Option<Box<dyn Observer + 'a>> {
        let is_needed = options.has(report::Check::Memory) && !launch.views.is_empty();
        is_needed.then(|| Box::new(views::Views(&launch.views)) as _)
    }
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
            FaultKind::Objected(_) if views::overrun(fault, &[]).is_some() => Kind::OutOfBounds,
            _ => return None,
        })
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        match &scene.fault.kind {
            FaultKind::Memory(memory) if transits::explain(scene, memory, draft).is_some() => {}
            FaultKind::Memory(memory) if memory.problem == Problem::OutOfBounds => {
                // Past its storage, the rules for any array tell more of a kernel in C++.
                let is_explained = scene.is_triton() && tensors::overrun(scene, memory, draft).is_some();
                if !is_explained {
                    bounds::explain(scene, memory, draft)
                }
            }
            FaultKind::Objected(_) => {
                views::overrun(scene.fault, &scene.launch.views)
                    .and_then(|memory| tensors::overrun(scene, &memory, draft));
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
            HostFaultKind::BadOperand(bad) => operands::kind(bad),
            HostFaultKind::HostOverrun { .. } | HostFaultKind::BadIndex(_) => Kind::OutOfBounds,
            _ => return None,
        })
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        match &fault.kind {
            HostFaultKind::DevicePointerOnHost { allocation, offset, write } => {
                host::touched_by_host(call, allocation, *offset, *write, draft)
            }
            HostFaultKind::BadOperand(bad) => operands::explain(call, bad, draft),
            HostFaultKind::BadIndex(bad) => tensors::bad_index(call, bad, draft),
            HostFaultKind::HostOverrun { allocation, reach, write } => {
                host::overrun_by_host(call, allocation, reach, *write, draft)
            }
            _ => {}
        }
    }
}
