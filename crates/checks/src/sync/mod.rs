//! The `sync` check: threads that wait for each other in vain. The emulator's scheduler finds them.

mod endless;
mod mbarriers;
mod wording;

use emulator::{Fault, FaultKind};
use explain::draft::Draft;
use explain::scene::Scene;
use report::Kind;

pub struct Sync;

impl crate::Rules for Sync {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        Some(match fault.kind {
            FaultKind::BarrierDivergence { .. } => Kind::BarrierDivergence,
            FaultKind::WarpMask(_) => Kind::InvalidWarpMask,
            FaultKind::Deadlock(_) => Kind::Deadlock,
            _ => return None,
        })
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        match &scene.fault.kind {
            FaultKind::BarrierDivergence { threads_here, other, threads_there, .. } => {
                wording::barrier_divergence(scene, [*threads_here, *threads_there], other, draft)
            }
            FaultKind::WarpMask(mask) => wording::warp_mask(scene, mask, draft),
            FaultKind::Deadlock(deadlock) => mbarriers::explain(scene, &deadlock.mbarriers, draft)
                .unwrap_or_else(|| wording::deadlock(scene, deadlock, draft)),
            _ => {}
        }
    }
}
