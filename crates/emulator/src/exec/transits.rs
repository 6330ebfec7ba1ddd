//! What all asynchronous operations share. Each moves its bytes at once, and tells the observer for which agent, so that
//! the race check can hold them to be in use until that agent has been waited for.

use super::Machine;
use super::faults::BadAccess;
use super::places::{Home, Place};
use crate::code::{Asynchronous, Op};
use crate::{Access, AccessKind, Agent, LaneSet, Order, Pattern, Region, Strength, Sync};
use std::ops::Range;

/// Sorts ranges, and joins those that touch.
pub(super) fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    ranges
}

impl<'a> Machine<'a> {
    #[inline(never)]
    pub(super) fn asynchronous(&mut self, op: &'a Op, operation: &Asynchronous) {
        let (lanes, site) = (&*self.block.active.clone(), op.site);
        match *operation {
            Asynchronous::Mbarrier(step) => self.mbarrier_step(op, step),
            Asynchronous::Commit(queue) => self.announce(&Sync::Commit(lanes, queue)),
            Asynchronous::Wait { queue, left, only_for_reads } => {
                self.announce(&Sync::Await { lanes, queue, left, only_for_reads, site })
            }
            Asynchronous::ProxyFence => self.announce(&Sync::ProxyFence(lanes)),
            Asynchronous::Bulk(ref bulk) => lanes.iter().for_each(|lane| _ = self.bulk_copy(op, bulk, lane)),
            Asynchronous::Remote { bytes, update } => {
                lanes.iter().for_each(|lane| _ = self.remote_store(op, lane, bytes, update))
            }
            Asynchronous::Product(ref product) => self.products(op, product),
        }
    }

    /// The offset of some bytes in a place. If they may not be accessed there, it reports that.
    pub(super) fn admit_bytes(
        &mut self,
        op: &Op,
        lane: usize,
        (place, access): (Option<Place<'a>>, AccessKind),
        address: u64,
        size: u32,
    ) -> Option<u64> {
        let allowed = place.filter(|place| self.objection(place, access != AccessKind::Read).is_none());
        let offset = allowed.and_then(|place| {
            Some(address.wrapping_sub(place.base)).filter(|&offset| place.size.checked_sub(offset) >= Some(size.into()))
        });
        if offset.is_none() {
            self.report_bad_access(op, lane, BadAccess { access, address, size, place, roots: 0 });
        }
        offset
    }

    /// Reports an address that is not a multiple of `alignment`.
    pub(super) fn require_alignment(
        &mut self,
        op: &Op,
        lane: usize,
        (place, access): (Option<Place<'a>>, AccessKind),
        address: u64,
        alignment: u32,
    ) -> Option<()> {
        if address.is_multiple_of(alignment.into()) {
            return Some(());
        }
        self.report_bad_access(op, lane, BadAccess { access, address, size: alignment, place, roots: 0 });
        None
    }

    /// Shows the observer the ranges that an agent touches for `lanes`, and readies them if it writes.
    pub(super) fn begin_transit(
        &mut self,
        op: &Op,
        lanes: &LaneSet,
        (place, kind): (&Place<'a>, AccessKind),
        ranges: &[Range<u64>],
        agent: Agent,
    ) {
        let region = match place.home {
            Home::Object(object) => Region::Global(object),
            Home::Shared { rank, variable } => Region::Shared { rank, variable },
            _ => return,
        };
        let strength = if kind == AccessKind::Atomic { Strength::Atomic } else { Strength::Async };
        let order = Order { strength, ..Order::default() };
        self.changes += u64::from(kind != AccessKind::Read);
        for range in ranges {
            let pattern = &Pattern::of_range(lanes, self.geometry, range.clone());
            if let Some(observer) = &mut self.observer {
                let access = Access { agent: Some(agent), ..Access::bare(region, pattern, kind, order, op.site) };
                observer.access(&access, &mut self.objections);
                self.report_objections(op, Some((kind, place, pattern)));
            }
            if let Home::Object(object) = place.home {
                self.fast.tallies.hand_in(object);
                if kind != AccessKind::Read {
                    self.note_store(op, false, object);
                    self.journal.iter_mut().for_each(|journal| journal.save_range(object, range.clone()));
                }
            }
        }
    }
}
