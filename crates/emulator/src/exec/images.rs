//! Texture fetches and surface addresses.

use super::Machine;
use super::faults::BadAccess;
use super::places::{Home, Place};
use super::taint::Taint;
use crate::code::{Op, Sample};
use crate::memory::{Image, Storage};
use crate::{Access, AccessKind, LaneSet, Layout, Order, Pattern, Region, bits};
use isa::image::{Located, Surface};
use smallvec::SmallVec;

fn place_of(image: &Image) -> Place<'_> {
    Place { home: Home::Object(&image.texels), base: image.texels.base(), size: image.texels.size() }
}

#[inline]
fn stored_texel(storage: &Storage, offset: u64, size: u32) -> u128 {
    if matches!(size, 1 | 2 | 4 | 8) {
        return storage.get(offset, size).into();
    }
    let mut bytes = [0; 16];
    storage.read(offset, &mut bytes[..size as usize]);
    u128::from_le_bytes(bytes)
}

/// The texels that one instruction has fetched and the observer has yet to see, in rounds of at most one per lane.
#[derive(Default)]
struct Fetched {
    rounds: Vec<(LaneSet, Vec<u32>)>,
    /// Offsets count from here.
    origin: u64,
}

impl Fetched {
    /// Returns false for an offset that is too far from the others.
    #[inline]
    fn add(&mut self, round: usize, (lane, lanes): (usize, usize), offset: u64) -> bool {
        if self.rounds.is_empty() {
            self.origin = offset.saturating_sub(1 << 31);
        }
        let Ok(relative) = u32::try_from(offset.wrapping_sub(self.origin)) else { return false };
        if self.rounds.len() <= round {
            self.rounds.resize_with(round + 1, || (LaneSet::default(), vec![0; lanes]));
        }
        let (lanes, offsets) = &mut self.rounds[round];
        lanes.insert(lane);
        offsets[lane] = relative;
        true
    }
}

impl<'a> Machine<'a> {
    /// The active lanes by image. A bad handle is reported as the pointer that it stands for, and its results are zero.
    fn images(&mut self, op: &Op) -> Vec<(&'a Image, LaneSet)> {
        self.open_outputs(op);
        let mut images = Vec::new();
        for (handle, lanes) in self.partition(op.inputs[0]) {
            match self.context.memory.image(handle) {
                Some(image) => images.push((image, lanes)),
                None => lanes.iter().for_each(|lane| {
                    let bad = BadAccess { access: AccessKind::Read, address: handle, size: 4, place: None, roots: 0 };
                    self.report_bad_access(op, lane, bad);
                    op.outputs.iter().for_each(|&reg| self.block.frame.registers.put(reg, lane, 0));
                }),
            }
        }
        images
    }

    pub(super) fn texture(&mut self, op: &Op, sample: &Sample) {
        // Texels are not among the racing reads that are followed, so any of them may be one that matters.
        self.confirm_suspicion();
        let (mut columns, mut operands) = (vec![[0; 32]; op.inputs.len() - 1], vec![0; op.inputs.len() - 1]);
        // A fifth result says that the texel is resident.
        let mut results = [[1; 32]; 5];
        for (image, lanes) in self.images(op) {
            let mut fetched = Fetched::default();
            for warp in lanes.warps() {
                let registers = &mut self.block.frame.registers;
                columns.iter_mut().zip(&op.inputs[1..]).for_each(|(column, &reg)| *column = registers.warp(reg, warp));
                for lane in bits(lanes.word(warp)) {
                    operands.iter_mut().zip(&columns).for_each(|(operand, column)| *operand = column[lane]);
                    let values = self.sample_lane(op, sample, (image, &operands), warp * 32 + lane, &mut fetched);
                    results.iter_mut().zip(values).for_each(|(column, value)| column[lane] = value);
                }
                for (&reg, values) in op.outputs.iter().zip(&results) {
                    self.block.frame.registers.put_warp(reg, warp, lanes.word(warp), values);
                }
            }
            self.observe_texels(op, image, &mut fetched);
        }
    }

    #[inline]
    fn sample_lane(
        &mut self,
        op: &Op,
        sample: &Sample,
        (image, operands): (&'a Image, &[u64]),
        lane: usize,
        fetched: &mut Fetched,
    ) -> [u64; 4] {
        let (mut taint, mut round, storage) = (Taint::CLEAN, 0, &image.texels.storage);
        let readable = if image.texels.is_freed() { 0 } else { image.texels.size() };
        let follows_writes = self.context.options.uninit;
        let size = image.descriptor.texel_bytes().min(16) as u32;
        let values = sample(&image.descriptor, operands, &mut |offset| {
            let offset = image.offset.wrapping_add(offset);
            if readable.checked_sub(offset) < Some(size.into()) {
                let place = place_of(image);
                let (access, address) = (AccessKind::Read, place.base.wrapping_add(offset));
                self.report_bad_access(op, lane, BadAccess { access, address, size, place: Some(place), roots: 0 });
                return 0;
            }
            while self.observer.is_some() && !fetched.add(round, (lane, self.geometry.warps() * 32), offset) {
                self.observe_texels(op, image, fetched);
            }
            round += 1;
            if follows_writes
                && offset >= storage.written_prefix()
                && storage.unwritten_bits(offset, size).count_ones() == size
            {
                taint = self.taint_in_memory(op, &place_of(image), lane, offset, size.min(8));
            }
            stored_texel(storage, offset, size)
        });
        // A filter may give an unwritten texel no weight. Its result is linear in each texel, so two values tell.
        let with_unwritten_as = |stand_in: u128| {
            sample(&image.descriptor, operands, &mut |offset| match image.offset.wrapping_add(offset) {
                offset if readable.checked_sub(offset) < Some(size.into()) => 0,
                offset if storage.unwritten_bits(offset, size).count_ones() == size => stand_in >> (128 - size * 8),
                offset => stored_texel(storage, offset, size),
            })
        };
        const LARGE: u128 = u128::from_le_bytes([0x7b; 16]);
        if taint.bits != 0 && (!image.descriptor.linear_filter || with_unwritten_as(0) != with_unwritten_as(LARGE)) {
            let taint = Taint { bits: u32::MAX.into(), ..taint };
            op.outputs.iter().for_each(|&reg| self.block.frame.taints.set(reg, lane, taint));
        }
        values
    }

    fn observe_texels(&mut self, op: &Op, image: &'a Image, fetched: &mut Fetched) {
        let (Fetched { rounds, origin }, size) = (std::mem::take(fetched), image.descriptor.texel_bytes());
        for (lanes, offsets) in rounds.iter().filter(|(lanes, _)| !lanes.is_empty()) {
            let layout = Layout::Scattered { origin, offsets };
            let pattern = Pattern::recalled(lanes, self.geometry, layout, size as u32);
            let (region, kind, order) =
                (Region::Global(&image.texels), AccessKind::Read, Order { read_only: true, ..Order::default() });
            let access = Access::bare(region, &pattern, kind, order, op.site);
            if let Some(observer) = &mut self.observer {
                observer.access(&access, &mut self.objections);
            }
            if !self.objections.is_empty() {
                self.report_objections(op, Some((crate::AccessKind::Read, &place_of(image), &pattern)));
            }
        }
    }

    pub(super) fn surface(&mut self, op: &Op, surface: &Surface) {
        for (image, lanes) in self.images(op) {
            for lane in lanes.iter() {
                let registers = &self.block.frame.registers;
                let place: SmallVec<[u64; 4]> = op.inputs[1..].iter().map(|&reg| registers.get(reg, lane)).collect();
                let address = match surface.locate(&image.descriptor, &place) {
                    Located::At(offset) => Some((image.texels.base() + image.offset).wrapping_add(offset)),
                    Located::Skip => None,
                    Located::Trap(offset) => {
                        self.report_surface_trap(op, lane, image, (offset, surface.element_bytes()));
                        None
                    }
                };
                self.block.frame.registers.put(op.outputs[0], lane, address.unwrap_or(0));
                self.block.frame.registers.put(op.outputs[1], lane, address.is_some().into());
            }
        }
    }

    #[cold]
    fn report_surface_trap(&mut self, op: &Op, lane: usize, image: &'a Image, (offset, size): (i64, u32)) {
        let stores = !isa::Opcode::named(self.context.launch.kernel.site(op.site).instruction.opcode()).has_result;
        let (place, access) = (place_of(image), if stores { AccessKind::Write } else { AccessKind::Read });
        // A column past the end of its row is out of bounds even though a later row is there.
        let inside = (0..place.size as i64).contains(&offset);
        let address =
            if inside { place.base + place.size } else { (place.base + image.offset).wrapping_add_signed(offset) };
        self.report_bad_access(op, lane, BadAccess { access, address, size, place: Some(place), roots: 0 });
    }
}
