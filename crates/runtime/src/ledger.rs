//! The accesses of unfinished work to one object, however many there are.
//!
//! The latest few are kept in a list, where a loop's accesses replace their forerunners. Older ones are indexed by place,
//! in runs of one lane and one manner of access. Within a run only the latest access to a byte counts: a lane is a
//! chain, so whatever races with an earlier access races with the later one too.

use crate::clock::Clock;
use crate::races::{Pending, Strength};
use crate::ranges;
use rangemap::{RangeMap, RangeSet};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

const RECENT: usize = 16;

#[derive(Clone)]
struct Held(Arc<Pending>);

impl PartialEq for Held {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Held {}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunKey {
    lane: usize,
    writes: bool,
    strength: Strength,
    is_certain: bool,
    /// Late entries would put a run out of order, so they have their own.
    is_late: bool,
}

#[derive(Default)]
struct Run {
    by_place: RangeMap<u64, Held>,
    in_order: VecDeque<Arc<Pending>>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    recent: Vec<Arc<Pending>>,
    runs: BTreeMap<RunKey, Run>,
    /// At least the bytes that the runs read, and those that they write. Thousands of streams may each have their own.
    covered: [RangeSet<u64>; 2],
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.runs.is_empty()
    }

    /// Adds an access that follows all in `clock`. Says whether it merely repeats one of those.
    pub fn add(&mut self, new: &Arc<Pending>, clock: &Clock) -> bool {
        let before = self.recent.len();
        self.recent.retain(|old| {
            let alike = old.access.operation.writes == new.access.operation.writes
                && old.access.strength == new.access.strength;
            !(alike && clock.covers(old.stamp) && old.access.ranges == new.access.ranges)
        });
        let repeats = self.recent.len() < before;
        if self.recent.len() == RECENT {
            let oldest = self.recent.remove(0);
            self.index(oldest, false);
        }
        self.recent.push(new.clone());
        repeats
    }

    /// Adds an access that became known only after later ones.
    pub fn add_late(&mut self, pending: Arc<Pending>) {
        self.index(pending, true);
    }

    fn index(&mut self, pending: Arc<Pending>, is_late: bool) {
        let access = &pending.access;
        let (writes, strength, is_certain) = (access.operation.writes, access.strength, access.is_certain);
        let run =
            self.runs.entry(RunKey { lane: pending.stamp.lane(), writes, strength, is_certain, is_late }).or_default();
        run.by_place.extend(access.ranges.iter().map(|range| (range.clone(), Held(pending.clone()))));
        self.covered[usize::from(writes)].extend(access.ranges.iter().cloned());
        run.in_order.push_back(pending);
    }

    /// The accesses to any of `bytes` that are not in `clock`, the recent ones first. With `only_writes`, reads are left out.
    pub fn unordered(&self, bytes: &[Range<u64>], clock: &Clock, only_writes: bool) -> Vec<&Arc<Pending>> {
        let is_open =
            |pending: &&Arc<Pending>| !clock.covers(pending.stamp) && (pending.access.operation.writes || !only_writes);
        let overlaps = |pending: &&Arc<Pending>| ranges::first_overlap(&pending.access.ranges, bytes).is_some();
        let mut found: Vec<_> = self.recent.iter().rev().filter(is_open).filter(overlaps).collect();
        let meets = |covered: &RangeSet<u64>| bytes.iter().any(|range| covered.overlaps(range));
        if !self.covered[usize::from(only_writes)..].iter().any(meets) {
            return found;
        }
        for run in self.runs.values().filter(|run| run.in_order.back().is_some_and(|last| is_open(&last))) {
            let held = bytes.iter().flat_map(|range| run.by_place.overlapping(range)).map(|(_, held)| &held.0);
            let mut held: Vec<_> = held.filter(is_open).collect();
            held.sort_by_key(|pending| (std::cmp::Reverse(pending.stamp), Arc::as_ptr(pending)));
            held.dedup_by_key(|pending| Arc::as_ptr(pending));
            found.extend(held);
        }
        found
    }

    /// Removes the accesses in `finished`, and shows each to `retired`.
    pub fn retire(&mut self, finished: &Clock, mut retired: impl FnMut(&Pending)) {
        self.recent.extract_if(.., |pending| finished.covers(pending.stamp)).for_each(|pending| retired(&pending));
        self.runs.retain(|_, run| {
            let count = run.in_order.partition_point(|pending| finished.covers(pending.stamp));
            run.in_order.drain(..count).for_each(|pending| retired(&pending));
            !run.in_order.is_empty()
        });
        if self.runs.is_empty() {
            self.covered = Default::default();
        }
    }
}
