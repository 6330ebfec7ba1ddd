//! Keeps a fault that many threads have from slowing a large launch.
//!
//! Judging a race and following an unwritten value, or one from an absent lane, are both done thread by thread. Once
//! that has found a fault and gone on for a while, the run ends as a [`Sample`]. Its faults become [`KnownFaults`], and
//! the launch runs again at full speed, without looking for those. One array has at most one finding of each sort anyway,
//! so only the count is lost.
//! Where a sample ends does not depend on the number of cores.

use crate::collect::{Collector, Entry, Key};
use crate::exec::identity_of;
use crate::{FaultKind, Region, SuspectWords};

/// How long a run goes on after an objection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sampling {
    /// Long enough to count all the threads of a small launch.
    Counting,
    /// To the end of the block, since the user has heard of this kernel's races.
    Brief,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cut {
    Objections,
    Unwritten,
}

/// What a run found before it was cut short.
pub struct Sample {
    pub(crate) entries: Vec<Entry>,
    /// If its objections may yet prove harmless: the words that they are about, and the last turn that ran.
    pub(crate) doubts: Option<(SuspectWords, u64)>,
}

impl Sample {
    pub(crate) fn new(cut: Cut, faults: Collector, doubts: Option<(SuspectWords, u64)>) -> Self {
        let mut entries = faults.into_entries();
        entries.retain(|entry| match entry.key {
            Key::Objection { .. } => cut == Cut::Objections && entry.fault.other_access().is_some(),
            key => cut == Cut::Unwritten && key.leaves_unwritten(),
        });
        if cut == Cut::Unwritten {
            // How far later blocks had come depends on the cores.
            let first = entries.first().map(|entry| entry.turn.0);
            entries.retain(|entry| Some(entry.turn.0) == first);
            entries.iter_mut().for_each(Entry::keep_first_block);
        }
        entries.iter_mut().for_each(|entry| entry.fault.spread.is_partial = true);
        Self { entries, doubts: doubts.filter(|_| cut == Cut::Objections) }
    }

    pub fn has_objections(&self) -> bool {
        self.entries.iter().any(|entry| matches!(entry.key, Key::Objection { .. }))
    }
}

/// Faults that a run reports without looking for them.
#[derive(Default)]
pub struct KnownFaults(pub(crate) Vec<Entry>);

pub(crate) static NO_FAULTS: KnownFaults = KnownFaults(Vec::new());

impl KnownFaults {
    pub fn add(&mut self, sample: Sample) {
        self.0.retain(|known| sample.entries.iter().all(|new| new.key != known.key));
        self.0.extend(sample.entries);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The objections that no correct program meets, each with the identity of its region.
    fn objections(&self) -> impl Iterator<Item = (u64, &crate::Objected)> {
        self.0.iter().filter_map(|entry| match (entry.key, &entry.fault.kind) {
            (Key::Objection { target, tolerated: false, .. }, FaultKind::Objected(objected)) => {
                Some((target, objected))
            }
            _ => None,
        })
    }

    /// Of the objection that is known for a region. An observer raises only heavier ones there.
    pub fn weight_in(&self, region: Region) -> Option<u8> {
        let own = self.objections().find(|(target, _)| *target == identity_of(region));
        own.map(|(_, objected)| objected.reason.weight())
    }

    pub fn heaviest(&self) -> Option<u8> {
        self.objections().map(|(_, objected)| objected.reason.weight()).max()
    }

    /// Whether an objection that a correct program may meet is known in a region, or in any.
    pub fn has_tolerated(&self, region: Option<Region>) -> bool {
        let is_there = |target| region.is_none_or(|region| identity_of(region) == target);
        self.0
            .iter()
            .any(|entry| matches!(entry.key, Key::Objection { target, tolerated: true, .. } if is_there(target)))
    }

    pub(crate) fn has_unwritten(&self, target: u64) -> bool {
        self.has(Key::Uninitialized { target })
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.0.iter().any(|entry| entry.key == key)
    }
}
