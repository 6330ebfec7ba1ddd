//! All the memory that kernels may use.
//!
//! An allocation is followed by a gap, so that a pointer to its end is not the start of another. When the program
//! frees one it is held back for a while, so that a stale pointer does not lead into a new one.

use crate::driver::{cu, in_context};
use instrument::device::{Claim, Object};
use model::{Allocation, HostCall, MemoryKind, Write};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

pub const GAP: u64 = 256;
const QUARANTINE_BYTES: u64 = 256 << 20;
const QUARANTINE_COUNT: usize = 1024;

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
    /// A kernel that has been given it in a graph.
    graph_kernel: Option<String>,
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

/// Memory that the program has freed and the driver has not.
struct Quarantined {
    base: u64,
    bytes: u64,
    origin: Origin,
    context: u64,
    /// For a free in stream order: the event after which nothing uses it.
    pending: Option<u64>,
}

#[derive(Default)]
pub struct Allocations {
    held: BTreeMap<u64, Held>,
    /// Counts the changes that kernels must see.
    pub version: u64,
    quarantine: VecDeque<Quarantined>,
    quarantined_bytes: u64,
    /// The latest that the driver has been given back. Their addresses may be in other use, so kernels do not see them.
    released: VecDeque<Held>,
    /// What was still owed when its context ended.
    pub abandoned: Vec<Allocation>,
    /// Kernels in graphs that were given memory which has since been freed. Their bounds still admit it.
    pub stale_graph_kernels: BTreeSet<String>,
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

    /// For an address that a kernel has been refused.
    pub fn released_at(&self, address: u64) -> Option<&Held> {
        self.released.iter().find(|held| (held.allocation.base..held.end()).contains(&address))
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
    pub fn insert(&mut self, allocation: Allocation, origin: Origin, context: u64) {
        self.remove_within(allocation.base, allocation.size);
        self.held.insert(
            allocation.base,
            Held { allocation, origin, context, freed_at: Object::LIVE, excused: false, graph_kernel: None },
        );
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
        self.quarantine.retain(|entry| !is_gone(entry.origin, entry.context));
        self.quarantined_bytes = self.quarantine.iter().map(|entry| entry.bytes).sum();
        self.version += 1;
    }

    pub fn excuse(&mut self, base: u64) {
        self.held.entry(base).and_modify(|held| held.excused = true);
    }

    pub fn note_graph_argument(&mut self, pointer: u64, kernel: &str) {
        if let Some(object) = self.live_object(pointer) {
            self.held.entry(object.base).and_modify(|held| held.graph_kernel = Some(kernel.to_owned()));
        }
    }

    pub fn note_write(&mut self, base: u64, write: Write) {
        self.held.entry(base).and_modify(|held| held.allocation.record(write));
    }

    /// `next_launch` is the first that must not use the allocation.
    pub fn quarantine(&mut self, base: u64, call: HostCall, next_launch: u32, pending: Option<u64>) {
        let Some(held) = self.held.get_mut(&base).filter(|held| held.is_live()) else { return };
        (held.allocation.freed, held.freed_at) = (Some(call), next_launch);
        self.stale_graph_kernels.extend(held.graph_kernel.take());
        let (bytes, origin, context) = (held.allocation.size, held.origin, held.context);
        self.quarantine.push_back(Quarantined { base, bytes, origin, context, pending });
        self.quarantined_bytes += bytes;
        self.version += 1;
        while (self.quarantined_bytes > QUARANTINE_BYTES || self.quarantine.len() > QUARANTINE_COUNT)
            && self.release_oldest(false)
        {}
    }

    /// Gives the driver back what the program has freed. `waits` for streams that may still use some of it.
    pub fn release_quarantine(&mut self, waits: bool) {
        while self.release_oldest(waits) {}
    }

    fn release_oldest(&mut self, waits: bool) -> bool {
        let is_due = |event: u64| if waits { cu!(cuEventSynchronize(event)) } else { cu!(cuEventQuery(event)) } != Err(runtime::Status::NOT_READY);
        if !self.quarantine.front().is_some_and(|oldest| oldest.pending.is_none_or(is_due)) {
            return false;
        }
        let Some(Quarantined { base, bytes, origin, context, pending }) = self.quarantine.pop_front() else {
            return false;
        };
        self.quarantined_bytes -= bytes;
        let _ = in_context(context, || {
            pending.map_or(Ok(()), |event| cu!(cuEventDestroy_v2(event)))?;
            if origin == Origin::Host { cu!(cuMemFreeHost(base)) } else { cu!(cuMemFree_v2(base)) }
        });
        self.released.truncate(QUARANTINE_COUNT);
        self.held.remove(&base).into_iter().for_each(|held| self.released.push_front(held));
        self.version += 1;
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(ranges: &[(u64, u64)]) -> Allocations {
        let mut all = Allocations::default();
        ranges.iter().for_each(|&(base, size)| {
            all.insert(Allocation::new(base, size, MemoryKind::Device, None), Origin::Device, 1)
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
        all.quarantine(1024, HostCall::default(), 7, None);
        assert!(all.live_object(1024).is_none());
        assert_eq!(all.objects().map(|object| object.freed_at).collect::<Vec<_>>(), [7]);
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
