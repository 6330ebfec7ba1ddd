//! The `api` check: calls and launches that CUDA refuses, and kernels that stop themselves.

mod copies;
mod frees;
mod launches;
mod short_copies;
mod stops;
mod symbols;
mod waits;

pub use stops::follows_from_stop;
pub use symbols::shadowed_symbols;

use emulator::{Fault, FaultKind};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::{HostFault, HostFaultKind};
use report::{Kind, Severity};

pub struct Api;

impl crate::Rules for Api {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        Some(match fault.kind {
            FaultKind::Assert { .. } | FaultKind::Trap => Kind::Assert,
            FaultKind::InvalidFree { .. } => Kind::InvalidFree,
            FaultKind::InvalidLaunch { .. } => Kind::InvalidLaunch,
            FaultKind::InvalidBulkCopy { .. } => Kind::InvalidCopy,
            _ => return None,
        })
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        match &scene.fault.kind {
            FaultKind::Assert { condition, .. } => stops::assertion(scene, condition, draft),
            FaultKind::Trap => stops::trap(scene, draft),
            FaultKind::InvalidBulkCopy { reason } => {
                draft.headline(format!("a bulk copy of `{}` cannot be made: {reason}", scene.name));
                draft.primary(&scene.location(), format!("started {}", scene.in_thread()));
            }
            FaultKind::InvalidFree { address, object } => {
                frees::invalid_device_free(scene, *address, object.as_ref(), draft)
            }
            FaultKind::InvalidLaunch { kernel, reason } => stops::refused_child(scene, kernel, reason, draft),
            _ => {}
        }
    }

    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        Some(match fault.kind {
            HostFaultKind::RefusedLaunch(_) => Kind::InvalidLaunch,
            HostFaultKind::BadCopy { .. } | HostFaultKind::ShortCopy { .. } => Kind::InvalidCopy,
            HostFaultKind::InvalidFree { .. } => Kind::InvalidFree,
            HostFaultKind::FailedCall { .. } | HostFaultKind::EarlyTiming { .. } | HostFaultKind::LateCall { .. } => {
                Kind::ApiError
            }
            HostFaultKind::LostOutput { .. } => Kind::LostOutput,
            HostFaultKind::BadValues { .. } => Kind::Assert,
            _ => return None,
        })
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        match &fault.kind {
            HostFaultKind::RefusedLaunch(launch) => launches::refused(call, launch, draft),
            HostFaultKind::BadCopy { side, bytes, problem, error } => {
                copies::bad_copy(call, *side, *bytes, problem, *error, draft)
            }
            HostFaultKind::ShortCopy { allocation, bytes, room } => {
                _ = short_copies::explain(call, allocation, *bytes, *room, draft)
            }
            HostFaultKind::InvalidFree { pointer, error } => frees::invalid_free(call, pointer, error, draft),
            HostFaultKind::FailedCall { error, reason, tolerable } => {
                failed_call(call, error, reason, *tolerable, draft)
            }
            HostFaultKind::BadValues { rule } => {
                draft.headline(format!("an assertion fails in `{}`: {rule}", call.api));
                draft.note("a GPU says only \"device-side assert triggered\", at some later call");
            }
            HostFaultKind::EarlyTiming { error } => waits::early_timing(call, error, draft),
            HostFaultKind::LostOutput { kernel, text } => waits::lost_output(call, kernel, text, draft),
            HostFaultKind::LateCall { error, only_tidies } => waits::late_call(call, error, *only_tidies, draft),
            _ => {}
        }
    }
}

fn failed_call(call: &Call, error: &str, reason: &str, is_tolerable: bool, draft: &mut Draft) {
    let separator = if reason.is_empty() { "" } else { ": " };
    draft.headline(format!("`{}` fails with {error}{separator}{reason}", call.api));
    if is_tolerable {
        draft.finding.severity = Severity::Warning;
        draft.note("this is harmless if the program expects it and handles the status");
    }
}
