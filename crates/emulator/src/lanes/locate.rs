//! Bounds checks on whole registers of addresses.
#![allow(unsafe_code)]

use super::backend::{Vector, versions};
use super::pattern::runs;
use super::{Class, Geometry, LaneSet, Layout, MAX_THREADS, Offsets, Pattern, Reg, Registers};
use std::ops::Range;

/// The lanes of an address register that passed a bounds check, with their offsets.
#[derive(Default)]
pub(crate) struct Located {
    lanes: LaneSet,
    offsets: Offsets,
    /// For `Pattern::follows`.
    follows: [u32; 32],
    origin: u64,
    span: Range<u64>,
    size: u32,
    ascends: bool,
    complete: bool,
}

impl Located {
    pub fn lanes(&self) -> &LaneSet {
        &self.lanes
    }

    /// Narrows the span to the bytes touched, and learns whether lanes ascend. Both spare the checks work.
    pub fn survey(&mut self) {
        let (mut low, mut high, mut ascends) = (u32::MAX, 0, true);
        for warp in self.lanes.warps() {
            for (first, count) in runs(self.lanes.word(warp), self.follows[warp]) {
                let offset = self.offsets.0[(warp * 32 + first) % MAX_THREADS];
                ascends &= offset >= high;
                (low, high) = (low.min(offset), high.max(offset + count * self.size));
            }
        }
        (self.span, self.ascends) = (self.origin + u64::from(low.min(high))..self.origin + u64::from(high), ascends);
    }

    #[inline]
    pub fn pattern<'a>(&'a self, geometry: &'a Geometry) -> Pattern<'a> {
        let layout = Layout::Scattered { origin: self.origin, offsets: &self.offsets.0[..geometry.x.len()] };
        Pattern {
            lanes: &self.lanes,
            geometry,
            layout,
            size: self.size,
            span: self.span.clone(),
            ascends: self.ascends,
            run: None,
            follows: Some(&self.follows),
            steps: None,
        }
    }
}

impl Pattern<'_> {
    /// As `span`, but for a scattered pattern it looks at each lane.
    pub(crate) fn tight_span(&self) -> Range<u64> {
        let (Layout::Scattered { origin, offsets }, None, false) = (self.layout, self.steps, self.ascends) else {
            return self.span();
        };
        let (mut ends, extremes) = ([0; 2], versions!(extremes(offsets: &[u32], lanes: &LaneSet, ends: &mut [u32; 2])));
        // SAFETY: it has no contract but the back end's.
        unsafe { self.geometry.backend.pick(&extremes)(offsets, self.lanes, &mut ends) };
        origin + u64::from(ends[0].min(ends[1]))..origin + u64::from(ends[1]) + u64::from(self.size)
    }
}

#[inline(always)]
unsafe fn extremes<V>(offsets: &[u32], lanes: &LaneSet, ends: &mut [u32; 2]) {
    let (_, mut lows, mut highs) = (std::marker::PhantomData::<V>, [u32::MAX; 32], [0; 32]);
    for warp in lanes.warps() {
        let (word, offsets) = (lanes.word(warp), &offsets.as_chunks::<32>().0[warp]);
        for lane in 0..32 {
            let is_there = u32::from(word & 1 << lane != 0).wrapping_neg();
            lows[lane] = lows[lane].min(offsets[lane] | !is_there);
            highs[lane] = highs[lane].max(offsets[lane] & is_there);
        }
    }
    *ends = [lows.into_iter().fold(u32::MAX, u32::min), highs.into_iter().fold(0, u32::max)];
}

struct Check {
    /// Added to an address, gives its offset in the window.
    bias: u64,
    /// The highest offset allowed.
    last: u32,
    /// An aligned access has `offset & low_bits == phase`.
    low_bits: u32,
    phase: u32,
}

impl Registers {
    /// Finds which of `lanes` hold an aligned address of `size` bytes in `window`, a range under 2 GiB of the object at
    /// `base`. `displacement` is added to each address. Returns whether all do.
    #[inline]
    pub(crate) fn locate(
        &mut self,
        (address, displacement): (Reg, i64),
        (base, window): (u64, Range<u64>),
        size: u32,
        lanes: &LaneSet,
        into: &mut Located,
    ) -> bool {
        assert!(window.end - window.start <= i32::MAX as u64 && self.holds(lanes));
        let last =
            ((window.end - window.start) as u32).checked_sub(size).filter(|_| self.class(address) != Class::Predicate);
        let Some(last) = last else {
            into.lanes = LaneSet::default();
            return false;
        };
        let bias = (displacement as u64).wrapping_sub(base + window.start);
        let phase = (base + window.start).wrapping_neg() as u32 & (size - 1);
        let check = Check { bias, last, low_bits: size - 1, phase };
        (into.origin, into.span, into.size, into.ascends) = (window.start, window, size, false);
        let locate = match self.class(address) {
            Class::Wide => versions!(locate<u64>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located)),
            _ => {
                versions!(locate<u32>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located))
            }
        };
        // SAFETY: the register has this class and all of these lanes.
        unsafe { self.geometry.backend.pick(&locate)(self.lanes(address, lanes.warp_bits()), &check, lanes, into) };
        into.complete
    }
}

trait Address: Copy {
    /// The low and the high half of its offset.
    fn offset(self, bias: u64) -> [u32; 2];
}

impl Address for u32 {
    #[inline(always)]
    fn offset(self, bias: u64) -> [u32; 2] {
        [self.wrapping_add(bias as u32), 0]
    }
}

impl Address for u64 {
    #[inline(always)]
    fn offset(self, bias: u64) -> [u32; 2] {
        let offset = self.wrapping_add(bias);
        [offset as u32, (offset >> 32) as u32]
    }
}

#[inline(always)]
unsafe fn locate<V: Vector, A: Address>(from: *const u8, check: &Check, lanes: &LaneSet, into: &mut Located) {
    let (all_offsets, size) = (into.offsets.0.as_chunks_mut::<32>().0, into.size);
    into.complete = lanes.narrow_into(
        &mut into.lanes,
        #[inline(always)]
        |warp| {
            // SAFETY: the caller passes a register of this class that has these warps.
            let addresses = unsafe { &*from.cast::<[A; 32]>().add(warp) };
            let (mut offsets, mut good) = ([0; 32], [0; 32]);
            for lane in 0..32 {
                let [low, high] = addresses[lane].offset(check.bias);
                let is_good = (low <= check.last) & (high | low & check.low_bits ^ check.phase == 0);
                (offsets[lane], good[lane]) = (low, u32::from(is_good).wrapping_neg());
            }
            all_offsets[warp] = offsets;
            // SAFETY: the caller has the instructions.
            unsafe { V::pack(good) }
        },
    );
    for warp in into.lanes.warps() {
        let (offsets, word) = (&all_offsets[warp], into.lanes.word(warp));
        // SAFETY: the caller has the instructions.
        into.follows[warp] = unsafe { V::steps(offsets, size) } & word & word << 1;
    }
}
