//! The `memory` check: accesses that leave their object or have none.
//!
//! A pointer names its object, so the emulator compares each access with exactly that one. An overflow that
//! stays inside one is held to a tensor's view or a region of NVTX (`views`), to a declared row or member (`subscripts`),
//! or to the `parts` that the program's pointers suggest.

mod alignment;
mod bounds;
mod host;
mod index_causes;
mod launch_causes;
mod operands;
pub mod parts;
mod pointers;
mod regions;
mod size_causes;
mod stack;
pub mod subscripts;
mod tensors;
mod transits;
mod unit_causes;
mod views;

pub use subscripts::Subscripts;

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
        is_needed.then(|| Box::new(views::Views::new(launch)) as _)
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
            _ if views::of(fault).is_some() || subscripts::of(fault).is_some() || parts::of(fault).is_some() => {
                Kind::OutOfBounds
            }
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
                if let Some(outside) = subscripts::of(scene.fault) {
                    subscripts::explain(scene, outside, draft);
                } else if let Some((overrun, bytes)) = parts::of(scene.fault) {
                    parts::explain(scene, overrun, bytes, draft);
                } else if scene.described().is_some() {
                    views::overrun(scene.fault, &scene.launch.views)
                        .and_then(|memory| tensors::overrun(scene, &memory, draft));
                } else if let Some((outside, bytes)) = views::of(scene.fault) {
                    regions::explain(scene, bytes, outside.argument, draft);
                }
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
            HostFaultKind::HostOverrun { .. } | HostFaultKind::BadIndex(_) | HostFaultKind::OverwrittenRead => {
                Kind::OutOfBounds
            }
            _ => return None,
        })
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        match &fault.kind {
            HostFaultKind::DevicePointerOnHost { allocation, offset, write } => {
                host::touched_by_host(call, allocation, *offset, *write, draft)
            }
            HostFaultKind::BadOperand(bad) => operands::explain(call, bad, draft),
            HostFaultKind::OverwrittenRead => parts::explain_use(call, draft),
            HostFaultKind::BadIndex(bad) => tensors::bad_index(call, bad, draft),
            HostFaultKind::HostOverrun { allocation, reach, write } => {
                host::overrun_by_host(call, allocation, reach, *write, draft)
            }
            _ => {}
        }
    }
}
