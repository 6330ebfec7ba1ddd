//! Launches that ran without noting which bytes they touch, and finding that out afterwards.
//!
//! A footprint costs more than most launches do, and while a program has only the legacy stream nothing can overlap a
//! launch. If it goes on to make a stream that can, its unfinished launches are run again and undone. That gives the
//! same footprint unless data steers the kernel and has changed since. Then an overlap makes the run incomplete.

use crate::Runtime;
use crate::clock::{Clock, Stamp};
use crate::launch::access_of;
use crate::races::{Pending, RangeAccess};
use crate::work::Context;
use checks::{Checked, Touched};
use emulator::{AccessKind, Launch, Object, SiteId, Start};
use model::{DeviceCode, HostCall, OperationKind};
use std::collections::VecDeque;
use std::sync::Arc;

/// While there are this many, further launches note their footprints at once, which bounds the memory.
const MOST_KEPT: usize = 1 << 16;
/// A launch replaces an equal one among so many before it.
const COMPARED: usize = 16;

pub(crate) struct UntrackedLaunch {
    pub launch: Launch,
    pub call: HostCall,
    pub stamp: Stamp,
    /// The runtime's counts of launches and of writing operations, with this launch in both.
    pub number: u64,
    pub version: u64,
    pub written: Vec<(Arc<Object>, SiteId)>,
}

/// Oldest first. All are in the legacy stream of the only device.
#[derive(Default)]
pub(crate) struct Untracked(VecDeque<UntrackedLaunch>);

impl Untracked {
    pub fn has_room(&self) -> bool {
        self.0.len() < MOST_KEPT
    }

    pub fn add(&mut self, new: UntrackedLaunch) {
        let shape = |launch: &Launch| (Arc::as_ptr(&launch.kernel), launch.grid, launch.block, launch.dynamic_shared);
        let is_repeated = |old: &UntrackedLaunch| {
            shape(&old.launch) == shape(&new.launch) && old.launch.arguments == new.launch.arguments
        };
        if !new.launch.kernel.is_steered_by_data()
            && let Some(age) = self.0.iter().rev().take(COMPARED).position(is_repeated)
        {
            self.0.remove(self.0.len() - 1 - age);
        }
        self.0.push_back(new);
    }

    pub fn retire(&mut self, finished: &Clock) {
        self.0.drain(..self.0.partition_point(|launch| finished.covers(launch.stamp)));
    }
}

impl Runtime {
    /// Call it before anything that may not be ordered after the legacy stream.
    pub(crate) fn track_untracked(&mut self) {
        for untracked in std::mem::take(&mut self.untracked.0) {
            for access in self.footprint_of(&untracked) {
                self.unfinished.of(&access.object.clone()).add_late(Arc::new(Pending::late(access, untracked.stamp)));
            }
        }
        self.activity.settle();
        self.watch.update();
    }

    fn footprint_of(&mut self, untracked: &UntrackedLaunch) -> Vec<RangeAccess> {
        let (launch, is_last) = (&untracked.launch, untracked.number == self.launches);
        let seed = self.findings.reporter.settings().seed;
        let options = checks::Options {
            checks: [report::Check::Race].into_iter().collect(),
            footprint: checks::Footprinted::Everything,
            seed,
            ..Default::default()
        };
        let start = if is_last { Start::BeforeLastLaunch } else { Start::Now };
        self.watch.admit_device();
        let Checked { outcome, footprint, .. } = self.activity.during(launch, |control| {
            self.memory.rehearse(start, |memory| checks::run(launch, memory, options, control))
        });

        let latest_harmless = untracked.version - u64::from(!is_last);
        let mut inputs = footprint.iter().filter(|touched| touched.kind != AccessKind::Write);
        let sees_the_same = inputs.all(|Touched { object, .. }| {
            !object.is_host_visible() && self.allocations.record(object).version <= latest_harmless
        });
        let ran_through =
            outcome.stopped.is_none() && outcome.faults.iter().all(|fault| crate::error_of(fault).is_none());
        let is_exact = ran_through && (sees_the_same || !launch.kernel.is_steered_by_data());

        let context = Context::in_legacy_stream(&untracked.call);
        let mut accesses = Vec::new();
        if !is_exact {
            let touched =
                footprint.iter().map(|touched| (&touched.object, touched.site, touched.kind != AccessKind::Read));
            for (object, site, writes) in
                touched.chain(untracked.written.iter().map(|(object, site)| (object, *site, true)))
            {
                let operation = context
                    .operation(OperationKind::Kernel(DeviceCode { kernel: launch.kernel.clone(), site }), writes);
                accesses.push(RangeAccess { is_certain: false, ..RangeAccess::whole(object.clone(), operation) });
            }
        }
        let certain =
            footprint.into_iter().filter(|touched| is_exact || !launch.kernel.is_site_steered_by_data(touched.site));
        accesses.extend(certain.map(|touched| access_of(touched, launch, &context)));
        // What it touched of the host's memory was noted as it ran.
        accesses.retain(|access| !access.object.is_host_visible());
        accesses
    }
}
