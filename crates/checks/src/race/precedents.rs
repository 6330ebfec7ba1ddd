//! Launches that repeat the accesses of one that had no race, as the steps of a simulation do.
//!
//! Only a launch that was cleared without a shadow or marks counts. The other watchers look at no values, so they would
//! say the same again.

use crate::footprint::Footprint;
use emulator::{Access, Course, Detail, Kernel, Object, Objection, Observer, SiteId, Walk};
use std::sync::PoisonError;

/// Of one kernel. Past this many, its arguments are unlikely to come again.
const MOST_KEPT: usize = 1024;

pub(super) fn is_cleared(kernel: &Kernel, course: &Course) -> bool {
    kernel.cleared.lock().unwrap_or_else(PoisonError::into_inner).contains(course)
}

pub(super) fn remember(kernel: &Kernel, course: Course) {
    let mut cleared = kernel.cleared.lock().unwrap_or_else(PoisonError::into_inner);
    if cleared.len() >= MOST_KEPT {
        cleared.clear();
    }
    cleared.insert(course);
}

/// Takes the detector's place in such a launch, and lets the emulator skip all that the footprint does not need.
pub(super) struct Bystander {
    pub footprint: Option<Footprint>,
}

impl Observer for Bystander {
    fn detail(&self) -> Detail {
        Detail::Novelties
    }

    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        if let Some(footprint) = &mut self.footprint {
            footprint.access(access, objections);
        }
    }

    fn takes_walks(&self) -> bool {
        true
    }

    fn walk(&mut self, walk: &Walk) -> usize {
        self.footprint.as_mut().map_or(0, |footprint| footprint.walk(walk))
    }

    fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool {
        self.footprint.as_mut().is_none_or(|footprint| footprint.waives_reads(object, site))
    }

    fn waives_shared_reads(&mut self, _variable: u32) -> bool {
        true
    }

    fn waives_repeats(&mut self, steps: &[(&Object, i64)], blocks: u64) -> bool {
        self.footprint.as_mut().is_none_or(|footprint| footprint.waives_repeats(steps, blocks))
    }
}
