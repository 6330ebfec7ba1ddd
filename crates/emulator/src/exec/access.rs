//! Loads and stores: checks each lane against the object that its pointer came from, and moves the bytes.

use super::Machine;
use super::places::{Home, Place};
use crate::code::{Code, Memory, Op};
use crate::lanes::{Affine, Extent, Located};
use crate::memory::Storage;
use crate::{Access, AccessKind, LaneSet, Object, Pattern, Region, Strength};
use std::sync::atomic::Ordering::Relaxed;

/// Lanes are located at most this far from each other at a time, since their offsets have 32 bits.
const REACH: u64 = 1 << 30;

pub(super) fn kind_of(op: &Op) -> AccessKind {
    match op.code {
        Code::Store(_) => AccessKind::Write,
        Code::Atomic(..) => AccessKind::Atomic,
        _ => AccessKind::Read,
    }
}

impl<'a> Machine<'a> {
    /// Returns whether the active threads go on.
    #[inline(always)]
    pub(super) fn access(&mut self, op: &Op, memory: &Memory) -> bool {
        let address = self.block.frame.registers.uniform(op.regs[1]).filter(|_| matches!(op.code, Code::Load(_)));
        address.is_some_and(|address| self.load_unseen(op, memory, address)) || self.access_by_lanes(op, memory)
    }

    #[inline(never)]
    fn access_by_lanes(&mut self, op: &Op, memory: &Memory) -> bool {
        let (active, extent) = (self.block.active.clone(), self.block.extent);
        if !self.context.options.exact
            && let Some(address) = self.block.frame.registers.affine(op.regs[1]).or_else(|| self.agreed_address(op))
            && let Some((place, offset)) = self.place_of(op, memory, address, &extent)
        {
            if let Some(pattern) = Pattern::strided(offset, memory.size, place.size, &active, &extent, self.geometry) {
                self.perform(op, memory, &place, &pattern, true);
                return true;
            } else if self.access_lattice(op, memory, (&place, offset), &active) {
                return true;
            }
        }
        self.access_scattered(op, memory, &active)
    }

    /// Returns whether it has made the access.
    #[inline(never)]
    fn access_lattice(
        &mut self,
        op: &Op,
        memory: &Memory,
        (place, offset): (&Place<'a>, Affine),
        active: &LaneSet,
    ) -> bool {
        let (mut lattices, extent) = (std::mem::take(&mut self.lattices), self.block.extent);
        let pattern = lattices.pattern(offset, (memory.size, place.size), (active, &extent), self.geometry);
        let is_made = pattern.map(|pattern| self.perform_apart(op, memory, place, &pattern, true)).is_some();
        self.lattices = lattices;
        is_made
    }

    /// A counter stops being affine when some threads leave its loop, but those that remain still agree on it.
    #[inline(always)]
    fn agreed_address(&mut self, op: &Op) -> Option<Affine> {
        let address = self.block.frame.registers.agreed(op.regs[1], &self.block.active)?;
        if !self.block.keeps(op.regs[1]) {
            self.block.frame.registers.reset(op.regs[1], address);
        }
        Some(address)
    }

    /// One check for all lanes. `None` if they need a closer look.
    #[inline(always)]
    pub(super) fn strided<'p>(
        &self,
        op: &Op,
        memory: &Memory,
        address: Affine,
        lanes: &'p LaneSet,
        extent: &Extent,
    ) -> Option<(Place<'a>, Pattern<'p>)>
    where
        'a: 'p,
    {
        let (place, offset) = self.place_of(op, memory, address, extent)?;
        Some((place, Pattern::strided(offset, memory.size, place.size, lanes, extent, self.geometry)?))
    }

    /// The place that an aligned address leads to at the extent's corner, and the address as an offset there.
    #[inline(always)]
    fn place_of(&self, op: &Op, memory: &Memory, address: Affine, extent: &Extent) -> Option<(Place<'a>, Affine)> {
        let corner = address.at(extent.corner()).wrapping_add_signed(memory.displacement);
        if (corner | address.stride_bits() as u64) & u64::from(memory.size - 1) != 0 {
            return None;
        }
        let place = self.resolve(corner, memory.shared)?;
        if self.objection(&place, !matches!(op.code, Code::Load(_))).is_some() {
            return None;
        }
        let offset = corner.wrapping_sub(place.base);
        let offset = if memory.shared { (offset as i32).into() } else { offset as i64 };
        Some((place, address.through(offset, extent)))
    }

    pub(super) fn address_in(&self, op: &Op, memory: &Memory, lane: usize) -> u64 {
        let address = self.block.frame.registers.get(op.regs[1], lane).wrapping_add_signed(memory.displacement);
        if memory.shared { address as u32 as u64 } else { address }
    }

    #[inline(never)]
    fn access_scattered(&mut self, op: &Op, memory: &Memory, active: &LaneSet) -> bool {
        let mut located = self.located.take().unwrap_or_default();
        let writes = !matches!(op.code, Code::Load(_));
        // Most often all lanes are within one object.
        if let Some(place) = self.resolve(self.address_in(op, memory, active.first()), memory.shared)
            && place.size < 2 * REACH
            && self.objection(&place, writes).is_none()
            && self.block.frame.registers.locate(
                (op.regs[1], memory.displacement),
                (place.base, 0..place.size),
                memory.size,
                active,
                &mut located,
            )
        {
            if matches!((&op.code, place.home), (Code::Store(_), Home::Object(_) | Home::Shared { .. }))
                && self.context.options.journal
            {
                located.survey();
            }
            self.perform(op, memory, &place, &located.pattern(self.geometry), true);
            self.located = Some(located);
            return true;
        }
        self.access_piecemeal(op, memory, active, located)
    }

    /// Takes the lanes object by object, and drops those that fault.
    #[inline(never)]
    fn access_piecemeal(&mut self, op: &Op, memory: &Memory, active: &LaneSet, mut located: Box<Located>) -> bool {
        self.open_outputs(op);
        let (mut rest, mut runaways) = (active.clone(), LaneSet::default());
        while !rest.is_empty() {
            let lane = rest.first();
            let address = self.address_in(op, memory, lane);
            let place = self.resolve(address, memory.shared);
            let allowed = place.filter(|place| self.objection(place, !matches!(op.code, Code::Load(_))).is_none());
            let fits =
                |place: &Place| place.size.checked_sub(address.wrapping_sub(place.base)) >= Some(memory.size.into());
            let Some(place) = allowed.filter(|place| fits(place) && address.is_multiple_of(memory.size.into())) else {
                if !self.drop_access(op, memory, lane, address, place) {
                    runaways.insert(lane);
                }
                rest.set_word(lane / 32, rest.word(lane / 32) & !(1 << (lane % 32)));
                continue;
            };
            let offset = address - place.base;
            let window = if place.size < 2 * REACH {
                0..place.size
            } else {
                offset.saturating_sub(REACH - 64)..place.size.min(offset + REACH)
            };
            // If the lanes have not all agreed on one object, each may have its own.
            let one_warp;
            let candidates = if rest.first() == active.first() {
                &rest
            } else {
                one_warp = LaneSet::in_warp(lane / 32, rest.word(lane / 32));
                &one_warp
            };
            self.block.frame.registers.locate(
                (op.regs[1], memory.displacement),
                (place.base, window),
                memory.size,
                candidates,
                &mut located,
            );
            self.perform_apart(op, memory, &place, &located.pattern(self.geometry), false);
            assert!(located.lanes().contains(lane));
            rest.subtract(located.lanes());
        }
        self.located = Some(located);
        runaways.is_empty() && !self.halted || self.go_on_without(op, &runaways)
    }

    /// With `whole`, the pattern has all the active lanes, and the results have not been opened.
    #[inline(always)]
    fn perform(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, pattern: &Pattern, whole: bool) {
        let storage = self.storage_of(place);
        if let Home::Local { start, .. } = place.home {
            return self.perform_local(op, memory, (place, &storage), pattern, (start.unwrap_or(0), whole));
        }
        if let (Home::Object(object), Code::Load(_) | Code::Store(_)) = (place.home, &op.code) {
            self.fast.tallies.hand_in(object);
            self.fast.strides.fetch_ahead(op.site, &object.storage, pattern);
        }
        if self.observer.is_some() && !(matches!(op.code, Code::Load(_)) && self.is_waived(op, memory, place)) {
            self.observe(op, memory, place, &storage, pattern);
        }
        if self.clustered {
            let owner = if let Home::Shared { rank, .. } = place.home { Some(rank) } else { None };
            self.note_visit(op, memory, (place, owner), pattern);
        }
        if memory.order.strength != Strength::Plain
            && memory.order.observed
            && (memory.order.steers || self.block.frame.depth > 0)
        {
            self.poll(op.site);
            self.polled_host |= matches!(place.home, Home::Object(object) if object.is_host_visible());
        }
        let uninit = self.context.options.uninit;
        if let Code::Load(_) = op.code {
            self.load(op, memory, &storage, pattern, whole);
            if self.meets_unwritten(place, &storage, pattern) || self.may_be_marked(place, || pattern.span()) {
                self.load_unwritten(op, memory, place, pattern);
            } else if let Some(suspects) = self.context.suspects {
                self.taint_suspect_reads(suspects, op, memory, place, pattern);
            }
            return;
        }
        if let Home::Object(object) = place.home {
            self.prepare_store(op, memory, object, pattern);
        }
        if op.numeric.screened() != Default::default() {
            self.screen_store(op, memory, place, pattern);
        }
        if let Code::Atomic(_, atomic) = op.code {
            if whole {
                self.open_outputs(op);
            }
            self.atomic(op, memory, atomic, (place, &storage), pattern);
            return self.screen_sums(op, memory, &storage, pattern);
        }
        let changes = !self.block.watchdog.doubts
            || pattern.lanes().iter().any(|lane| !self.stores_same(op, memory, &storage, pattern.offset(lane), lane));
        self.changes += u64::from(changes);
        self.block.frame.registers.transfer_all(false, &op.inputs[1..], memory.element, (&storage, pattern));
        if uninit {
            storage.mark_pattern(pattern, self.context.cores > 1 && matches!(place.home, Home::Object(_)));
        }
        self.follow_store(op, memory, place, pattern);
    }

    #[inline(always)]
    pub(super) fn follow_store(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, pattern: &Pattern) {
        if self.may_be_marked(place, || pattern.span()) {
            self.erase_stored_marks(memory, place, pattern);
        }
        if self.block.tainted {
            self.store_taint(op, memory, place, pattern);
        }
    }

    #[inline(never)]
    pub(super) fn perform_apart(
        &mut self,
        op: &Op,
        memory: &Memory,
        place: &Place<'a>,
        pattern: &Pattern,
        whole: bool,
    ) {
        self.perform(op, memory, place, pattern, whole);
    }

    #[inline(always)]
    fn load(&mut self, op: &Op, memory: &Memory, storage: &Storage, pattern: &Pattern, whole: bool) {
        if whole && pattern.is_broadcast() {
            return self.load_uniform(op, memory, storage, pattern.span().start);
        }
        for &reg in &op.outputs {
            let keep = whole && self.block.keeps(reg);
            self.block.frame.registers.open(reg, keep);
        }
        self.block.frame.registers.transfer_all(true, &op.outputs, memory.element, (storage, pattern));
    }

    #[inline(always)]
    fn load_uniform(&mut self, op: &Op, memory: &Memory, storage: &Storage, offset: u64) {
        let bytes = memory.element.bytes();
        for (&reg, index) in op.outputs.iter().zip(0..) {
            let value = storage.get(offset + u64::from(index * bytes), bytes);
            self.set_register(reg, Affine::uniform(memory.element.extend(value)));
        }
    }

    #[inline]
    fn prepare_store(&mut self, op: &Op, memory: &Memory, object: &Object, pattern: &Pattern) {
        self.note_store(op, memory.sparse, object);
        if let Some(journal) = &mut self.journal {
            journal.save(object, pattern);
        }
    }

    #[inline]
    pub(super) fn note_store(&mut self, op: &Op, is_sparse: bool, object: &Object) {
        if self.last_written != (object.id(), op.site) {
            self.last_written = (object.id(), op.site);
            let site = self.harvest.written.entry(object.id()).or_insert(op.site);
            *site = op.site.min(*site);
            if is_sparse && !object.written_sparsely() && self.context.options.trial.is_none() {
                object.sparse.store(true, Relaxed);
            }
            // The journal cannot undo that, so a rehearsal leaves the marks for the real runs that follow.
            if !self.context.options.uninit && !self.context.memory.is_rehearsing {
                object.storage.assume_written();
            }
        }
    }

    fn stores_same(&self, op: &Op, memory: &Memory, storage: &Storage, offset: u64, lane: usize) -> bool {
        stores_same(&self.block.frame.registers, op, memory, lane, |index| {
            storage.get(offset + u64::from(index * memory.element.bytes()), memory.element.bytes())
        })
    }

    fn observe(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, storage: &Storage, pattern: &Pattern) {
        let Some(region) = place.region() else { return };
        self.count_judged(pattern);
        let (registers, bytes) = (&self.block.frame.registers, memory.element.bytes());
        let looked_at_values = std::cell::Cell::new(false);
        let has_replicas = self.context.launch.stores_replicas && matches!(region, Region::Shared { .. });
        let same_value = |lane, other: Option<usize>| {
            if has_replicas && other.is_some() {
                return true;
            }
            looked_at_values.set(true);
            stores_same(registers, op, memory, lane, |index| match other {
                Some(other) => registers.get(op.inputs[index as usize + 1], other),
                None => storage.get(pattern.offset(lane) + u64::from(index * bytes), bytes),
            })
        };
        let agreed_value = || {
            looked_at_values.set(true);
            let [_, reg] = op.inputs[..] else { return None };
            let value = |lane| registers.get(reg, lane) << (64 - bytes * 8);
            let first = value(pattern.lanes().first());
            (registers.uniform(reg).is_some() || pattern.lanes().iter().all(|lane| value(lane) == first))
                .then_some(first)
        };
        let access = Access {
            region,
            pattern,
            kind: kind_of(op),
            order: memory.order,
            site: op.site,
            agent: None,
            congruent: self.fast.congruent,
            same_value: &same_value,
            agreed_value: &agreed_value,
        };
        if let Some(observer) = &mut self.observer {
            observer.access(&access, &mut self.objections);
        }
        self.fast.judged_by_value |= looked_at_values.get();
        if !self.objections.is_empty() {
            self.report_objections(op, Some((kind_of(op), place, pattern)));
        }
    }
}

/// Whether each element that a lane stores equals `other` of its index.
fn stores_same(
    registers: &crate::lanes::Registers,
    op: &Op,
    memory: &Memory,
    lane: usize,
    other: impl Fn(u32) -> u64,
) -> bool {
    let unused = 64 - memory.element.bytes() * 8;
    op.inputs[1..].iter().zip(0..).all(|(&reg, index)| (registers.get(reg, lane) ^ other(index)) << unused == 0)
}
