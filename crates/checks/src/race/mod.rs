//! The `race` check: two accesses to a byte, one of them a write, with nothing to order them.
//!
//! **Method.** Order is happens-before, kept in vector clocks (`clocks`, `knowledge`, `channels`). Each word has a
//! shadow of its latest accesses (`shadow`), and `rules` judges each pair. Only this exact run, on one core, reports.
//! Bulk copies and `wgmma` are ordered by `transits`.
//!
//! **Shortcuts.** Cheaper watchers go first. Each keeps a superset of the bytes that were touched and ignores some
//! order, so it can clear a launch but may doubt a good one. After a doubt, the launch is undone and run again under
//! closer [`scrutiny`]. Within a block they are `epoch` and `owners`; between blocks, `territory` and `screen`.
//! A launch that repeats the accesses of a cleared one is not watched at all (`precedents`).
//!
//! **Misses.** A word's shadow holds its last plain write and three other accesses. A lock orders whoever happened to
//! take it in this run. Races between launches are the runtime's to find; only their wording is here, in `streams`.

mod barriers;
mod cells;
mod channels;
mod clocks;
mod detector;
mod early;
mod echoes;
mod epoch;
mod flights;
mod influence;
mod knowledge;
mod marks;
mod missing;
mod needs;
mod owners;
mod phases;
mod pipelines;
mod positions;
mod precedents;
mod programs;
mod repeats;
mod routes;
mod rules;
mod screen;
mod scrutiny;
mod shadow;
mod stamps;
mod streams;
mod strides;
mod territory;
mod transits;
mod updates;
mod walk;
mod wording;

pub use missing::{Missing, Race};
pub(crate) use needs::needs_exact_detector;
pub use scrutiny::{Attempts, run};

use crate::Options;
use emulator::{Fault, FaultKind, Kernel, Problem};
use explain::call::Call;
use explain::chain::is_same_target;
use explain::draft::{Draft, Locator};
use explain::scene::Scene;
use missing::Conflict;
use model::{HostFault, HostFaultKind};
use needs::{Needs, Scrutiny};
use report::Kind;

pub(crate) struct Races;

impl crate::Rules for Races {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        Race::of(fault).map(|_| Kind::DataRace)
    }

    fn explain_in_kernel<'a>(&self, scene: &'a Scene<'a>, draft: &mut Draft) {
        if let Some(race) = Race::of(scene.fault) {
            let special = pipelines::explain(scene, &race, draft).or_else(|| programs::explain(scene, &race, draft));
            special.unwrap_or_else(|| wording::explain(scene, &race, draft));
        }
    }

    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        matches!(fault.kind, HostFaultKind::StreamRace { .. }).then_some(Kind::StreamRace)
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        if let HostFaultKind::StreamRace { allocation, range, earlier, later } = &fault.kind {
            streams::race(call.locator, allocation, range, [earlier, later], draft);
        }
    }
}

/// Whether a race is only what an index that leaves its row does before it leaves the array.
pub(crate) fn follows_from_overrun(locator: Locator, kernel: &Kernel, fault: &Fault, all: &[Fault]) -> bool {
    let Some(race) = Race::of(fault) else { return false };
    let line = |stack: &[_]| locator.place(kernel, stack).map(|place| place.location);
    all.iter().any(|other| {
        let FaultKind::Memory(memory) = &other.kind else { return false };
        let is_overrun = memory.problem == Problem::OutOfBounds
            && memory.target.as_ref().is_some_and(|own| is_same_target(own, &race.target));
        is_overrun
            && line(&other.stack)
                .is_some_and(|own| line(&fault.stack).as_ref() == Some(&own) && line(&[race.other_site]) == Some(own))
    })
}
