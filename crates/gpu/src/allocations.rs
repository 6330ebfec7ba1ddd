//! All the memory that kernels may use.
//!
//! An allocation is followed by a gap, so that a pointer to its end is not the start of another. One that the
//! program has freed stays listed while it is in [`Quarantine`].

use crate::driver::device_bytes;
use crate::quarantine::{Freed, HELD_COUNT, Quarantine, Wait};
use instrument::device::{Claim, Object};
use model::{Allocation, HostCall, MemoryKind, Write};
use runtime::replay::Queue;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

pub const GAP: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// For `cuMemFree` to free.
    Device,
    /// For `cuMemFreeHost` to free.
    Host,
    Registered,
    /// Of the module with this handle.
    Variable(u64),
    /// Mapped, imported, or a graph's. Nothing is known of how the program divides or joins it.
    Foreign,
}

pub struct Held {
    pub allocation: Allocation,
    pub origin: Origin,
    pub context: u64,
    /// The first launch that must not use it.
    pub freed_at: u32,
    /// The program has left the freeing to a graph.
    excused: bool,
    /// See [`Freed::may_be_reused`].
    pub may_be_reused: bool,
}

impl Held {
    pub fn is_live(&self) -> bool {
        self.allocation.freed.is_none()
    }

    pub fn is_padded(&self) -> bool {
        matches!(self.origin, Origin::Device | Origin::Host)
    }

    pub fn is_owed(&self) -> bool {
        self.is_live() && self.is_padded() && !self.excused
    }

    fn end(&self) -> u64 {
        self.allocation.base + self.allocation.size
    }

    fn object(&self) -> Object {
        let claim = match self.origin {
            Origin::Device | Origin::Host => Claim::Whole,
            Origin::Variable(_) => Claim::Forward,
            Origin::Registered | Origin::Foreign => Claim::None,
        };
        Object { base: self.allocation.base, size: self.allocation.size, freed_at: self.freed_at, claim }
    }
}

#[derive(Default)]
pub struct Allocations {
    held: BTreeMap<u64, Held>,
    /// Counts the changes that kernels must see.
    pub version: u64,
    pub quarantine: Quarantine,
    /// The latest that have left that. Their addresses may be in other use, so kernels do not see them.
    released: VecDeque<Held>,
    /// What was still owed when its context ended.
    pub abandoned: Vec<Allocation>,
    /// How many the program has freed, and the first launch after the latest.
    pub frees: u64,
    pub latest_free: u32,
}

impl Allocations {
    pub fn all(&self) -> impl Iterator<Item = &Held> {
        self.held.values()
    }

    pub fn objects(&self) -> impl Iterator<Item = Object> {
        self.all().map(Held::object)
    }

    fn at_or_before(&self, address: u64) -> Option<&Held> {
        self.held.range(..=address).next_back().map(|(_, held)| held)
    }

    /// The allocation that holds an address, or whose gap does.
    pub fn near(&self, address: u64) -> Option<&Held> {
        self.at_or_before(address).filter(|held| address < held.end() + if held.is_padded() { GAP } else { 0 })
    }

    /// The allocation that a stray pointer most likely came from.
    pub fn nearest(&self, address: u64) -> Option<&Held> {
        let before = self.at_or_before(address).map(|held| (address.saturating_sub(held.end()), held));
        let after = self.held.range(address..).next().map(|(base, held)| (base - address, held));
        before
            .into_iter()
            .chain(after)
            .filter(|(distance, _)| *distance <= GAP)
            .min_by_key(|(distance, _)| *distance)
            .map(|it| it.1)
    }

    /// As [`Allocations::nearest`], for a launch that may have been made before the memory was freed or used again.
    pub fn nearest_for(&self, address: u64, launch: u32) -> Option<&Held> {
        let earlier = || self.released.iter().filter(|held| (held.allocation.base..=held.end()).contains(&address));
        let in_use = earlier().take_while(|held| held.freed_at > launch).last();
        in_use.or_else(|| self.nearest(address)).or_else(|| earlier().next())
    }

    /// No address outside this is in or beside any allocation.
    pub fn extent(&self) -> Range<u64> {
        let all = || self.all().chain(&self.released);
        let start = all().map(|held| held.allocation.base).min().unwrap_or(0);
        start.saturating_sub(GAP)..all().map(Held::end).max().unwrap_or(0) + GAP
    }

    /// The live object that holds an address or ends at it.
    pub fn live_object(&self, address: u64) -> Option<Object> {
        self.at_or_before(address).filter(|held| held.is_live() && address <= held.end()).map(Held::object)
    }

    /// Whatever it overlaps must have gone.
    pub fn insert(&mut self, allocation: Allocation, origin: Origin, context: u64) -> &mut Held {
        self.remove_within(allocation.base, allocation.size);
        let base = allocation.base;
        let held = Held { allocation, origin, context, freed_at: Object::LIVE, excused: false, may_be_reused: false };
        self.held.remove(&base);
        self.held.entry(base).or_insert(held)
    }

    /// Graphs reuse addresses among their allocations, so foreign ranges that overlap are joined.
    pub fn add_foreign(&mut self, base: u64, size: u64, context: u64) {
        let (mut start, mut end) = (base, base.saturating_add(size));
        for held in self.overlapping(base, size) {
            if held.origin != Origin::Foreign && held.is_live() {
                return;
            }
            (start, end) = (start.min(held.allocation.base), end.max(held.end()));
        }
        self.insert(Allocation::new(start, end - start, MemoryKind::Device, None), Origin::Foreign, context);
    }

    fn overlapping(&self, base: u64, size: u64) -> impl Iterator<Item = &Held> {
        self.held
            .range(..base.saturating_add(size))
            .rev()
            .map(|(_, held)| held)
            .take_while(move |held| held.end() > base)
    }

    pub fn remove_within(&mut self, base: u64, size: u64) {
        let gone: Vec<u64> = self.overlapping(base, size).map(|held| held.allocation.base).collect();
        gone.iter().for_each(|base| drop(self.held.remove(base)));
        self.version += 1;
    }

    pub fn forget(&mut self, is_gone: impl Fn(Origin, u64) -> bool) {
        self.held.retain(|_, held| !is_gone(held.origin, held.context));
        self.quarantine.forget(is_gone);
        self.version += 1;
    }

    pub fn excuse(&mut self, base: u64) {
        self.held.entry(base).and_modify(|held| held.excused = true);
    }

    pub fn note_write(&mut self, base: u64, write: Write) {
        self.held.entry(base).and_modify(|held| held.allocation.record(write));
    }

    /// `next_launch` is the first that must not use the allocation. `queue` is that of a free in stream order.
    pub fn free(&mut self, base: u64, call: HostCall, next_launch: u32, queue: Option<Queue>) {
        let Some(held) = self.held.get_mut(&base).filter(|held| held.is_live()) else { return };
        (held.allocation.freed, held.freed_at) = (Some(call), next_launch);
        (self.frees, self.latest_free) = (self.frees + 1, next_launch);
        let Held { origin, context, may_be_reused, .. } = *held;
        let (bytes, wait) = (held.allocation.size, queue.map_or(Wait::Nothing, Wait::Stream));
        let released = self.quarantine.add(Freed { base, bytes, origin, context, wait, may_be_reused }, device_bytes());
        self.retire(released);
    }

    /// Keeps only the story of allocations whose addresses may now be in other use.
    pub fn retire(&mut self, bases: impl IntoIterator<Item = u64>) {
        for held in bases.into_iter().filter_map(|base| self.held.remove(&base)) {
            self.released.truncate(HELD_COUNT);
            self.released.push_front(held);
        }
        self.version += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(ranges: &[(u64, u64)]) -> Allocations {
        let mut all = Allocations::default();
        ranges.iter().for_each(|&(base, size)| {
            all.insert(Allocation::new(base, size, MemoryKind::Device, None), Origin::Device, 1);
        });
        all
    }

    #[test]
    fn a_pointer_in_a_gap_goes_to_the_nearer_allocation() {
        let all = with(&[(1024, 256), (1536, 100)]);
        let nearest = |address| all.nearest(address).map(|held| held.allocation.base);
        assert_eq!([1280, 1532, 1636 + GAP + 1].map(nearest), [Some(1024), Some(1536), None]);
        assert!(all.live_object(1280).is_some() && all.live_object(1281).is_none());
    }

    #[test]
    fn freed_memory_stays_listed_for_later_launches_to_trip_on() {
        let mut all = with(&[(1024, 256)]);
        all.free(1024, HostCall::default(), 7, None);
        assert!(all.live_object(1024).is_none());
        assert_eq!(all.objects().map(|object| object.freed_at).collect::<Vec<_>>(), [7]);
    }

    #[test]
    fn a_launch_is_explained_with_the_allocation_that_it_was_given() {
        let mut all = Allocations::default();
        for (size, next_launch) in [(100, 3), (200, 6)] {
            all.insert(Allocation::new(1024, size, MemoryKind::Device, None), Origin::Device, 1);
            all.free(1024, HostCall::default(), next_launch, None);
            all.retire([1024]);
        }
        all.insert(Allocation::new(1024, 300, MemoryKind::Device, None), Origin::Device, 1);
        let size_for = |launch| all.nearest_for(1030, launch).unwrap().allocation.size;
        assert_eq!([2, 3, 5, 6].map(size_for), [100, 200, 200, 300]);
    }

    #[test]
    fn foreign_ranges_join_and_never_displace_an_allocation() {
        let mut all = with(&[(1024, 256)]);
        [(1100, 8), (5000, 100), (5050, 100)].into_iter().for_each(|(base, size)| all.add_foreign(base, size, 1));
        assert_eq!(
            all.objects().map(|object| (object.base, object.size)).collect::<Vec<_>>(),
            [(1024, 256), (5000, 150)]
        );
    }
}
