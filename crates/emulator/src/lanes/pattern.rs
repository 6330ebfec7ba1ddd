//! The bytes of one object that the lanes of one instruction touch.

use super::geometry::Extent;
use super::{Affine, Class, Geometry, LaneSet, MAX_THREADS, bits};
use std::ops::Range;

#[repr(align(64))]
pub(crate) struct Offsets(pub(super) [u32; MAX_THREADS]);

impl Default for Offsets {
    fn default() -> Self {
        Self([0; MAX_THREADS])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout<'a> {
    /// The thread at (x, y) is at `start + dx * x + dy * y`. Within 16 aligned lanes, that is a step of `dx`.
    Strided { start: i64, dx: i64, dy: i64 },
    /// Lane `n` is at `origin + offsets[n]`.
    Scattered { origin: u64, offsets: &'a [u32] },
}

/// Every lane's `size` bytes lie within `span`. The constructors see to that, and the transfers rely on it.
#[derive(Clone)]
pub struct Pattern<'a> {
    pub(super) lanes: &'a LaneSet,
    pub(super) geometry: &'a Geometry,
    pub(super) layout: Layout<'a>,
    pub(super) size: u32,
    pub(super) span: Range<u64>,
    pub(super) ascends: bool,
    /// The first lane, if the lanes from there on are known to fill `span` side by side.
    pub(super) run: Option<u16>,
}

impl<'a> Pattern<'a> {
    /// `None` unless all lanes are aligned, within `0..limit`, and regular enough for `Layout::Strided`.
    #[inline(always)]
    pub(crate) fn strided(
        offset: Affine,
        size: u32,
        limit: u64,
        lanes: &'a LaneSet,
        extent: &Extent,
        geometry: &'a Geometry,
    ) -> Option<Self> {
        // Sixteen steps must fit the 32-bit offsets of a gather.
        const LONGEST_STEP: u64 = 1 << 26;
        let bounds = offset.bounds(Class::Wide, false, extent)?;
        let (dx, dy) = match (extent.across, extent.down) {
            (0, 0) => (0, 0),
            (0, _) => (offset.dy, offset.dy),
            (_, 0) => (offset.dx, offset.dx * geometry.width()),
            _ => (offset.dx, offset.dy),
        };
        let span = bounds.low as u64..bounds.high as u64 + u64::from(size);
        let regular = (dy == dx * geometry.width() || geometry.width() % 16 == 0) && dx.unsigned_abs() < LONGEST_STEP;
        (regular && span.end <= limit).then(|| {
            let start = Affine::through(bounds.corner, dx, dy, extent).base as i64;
            Self { lanes, geometry, layout: Layout::Strided { start, dx, dy }, size, span, ascends: false, run: None }
        })
    }

    /// All lanes at the same bytes, however many. It is for observers, and no transfer is given it.
    pub(crate) fn of_range(lanes: &'a LaneSet, geometry: &'a Geometry, span: Range<u64>) -> Self {
        let (layout, size) =
            (Layout::Strided { start: span.start as i64, dx: 0, dy: 0 }, (span.end - span.start) as u32);
        Self { lanes, geometry, layout, size, span, ascends: false, run: None }
    }

    /// For observers that have copied a pattern's parts, to look at it later. No transfer accepts the result.
    pub fn recalled(lanes: &'a LaneSet, geometry: &'a Geometry, layout: Layout<'a>, size: u32) -> Self {
        Self { lanes, geometry, layout, size, span: 0..u64::MAX, ascends: false, run: None }
    }

    /// Learns whether it is one run of bytes, which pays if it is used many times.
    pub(crate) fn measured(self) -> Self {
        let (size, width) = (i64::from(self.size), self.geometry.width());
        let is_dense = matches!(self.layout, Layout::Strided { dx, dy, .. } if (dx, dy) == (size, size * width));
        let (first, last) = (self.lanes.first(), self.lanes.last());
        if !(is_dense && self.lanes.is_run() || first == last) {
            return self;
        }
        Self { run: Some(first as u16), span: self.offset(first)..self.offset(last) + size as u64, ..self }
    }

    #[inline]
    pub(crate) fn move_by(&mut self, bytes: i64) {
        let moved = |offset: u64| offset.checked_add_signed(bytes).expect("a pattern that stays in its object");
        self.span = moved(self.span.start)..moved(self.span.end);
        match &mut self.layout {
            Layout::Strided { start, .. } => *start += bytes,
            Layout::Scattered { origin, .. } => *origin = moved(*origin),
        }
    }

    #[inline]
    pub fn lanes(&self) -> &'a LaneSet {
        self.lanes
    }

    #[inline]
    pub fn layout(&self) -> Layout<'a> {
        self.layout
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// A range that holds every byte touched. It may be wider than that.
    #[inline]
    pub fn span(&self) -> Range<u64> {
        self.span.clone()
    }

    #[inline]
    pub fn offset(&self, lane: usize) -> u64 {
        match self.layout {
            Layout::Strided { start, dx, dy } => Affine { base: start as u64, dx, dy }.at(self.geometry.position(lane)),
            Layout::Scattered { origin, offsets } => origin + u64::from(offsets[lane]),
        }
    }

    /// Calls `visit` with each lane and its offset.
    #[inline(always)]
    pub fn for_each_offset(&self, mut visit: impl FnMut(usize, u64)) {
        match self.layout {
            Layout::Scattered { origin, offsets } => self.lanes.for_each(
                #[inline(always)]
                |lane| visit(lane, origin + u64::from(offsets[lane])),
            ),
            Layout::Strided { start, dx: 0, dy: 0 } => self.lanes.for_each(
                #[inline(always)]
                |lane| visit(lane, start as u64),
            ),
            Layout::Strided { .. } => self.lanes.for_each(
                #[inline(always)]
                |lane| visit(lane, self.offset(lane)),
            ),
        }
    }

    /// Whether a scattered pattern is known to give each lane bytes above the previous lane's.
    #[inline]
    pub fn ascends(&self) -> bool {
        self.ascends
    }

    #[inline]
    pub fn is_broadcast(&self) -> bool {
        matches!(self.layout, Layout::Strided { dx: 0, dy: 0, .. })
    }

    /// Calls `visit` with a half-warp's first lane and its lane bits.
    #[inline(always)]
    pub(super) fn for_each_half(&self, mut visit: impl FnMut(usize, u16)) {
        for warp in self.lanes.warps() {
            let word = self.lanes.word(warp);
            let mut half = if word as u16 == 0 { 16 } else { 0 };
            loop {
                visit(warp * 32 + half, (word >> half) as u16);
                if half == 16 || word >> 16 == 0 {
                    break;
                }
                half = 16;
            }
        }
    }

    /// As `for_each_half`, with the offset of each half's first lane. A whole block goes row by row, in even steps.
    #[inline(always)]
    pub(super) fn for_each_start(&self, mut visit: impl FnMut(usize, u16, isize)) {
        let (width, threads) = (self.geometry.width() as usize, self.geometry.threads);
        let (Layout::Strided { start, dx, dy }, true) = (self.layout, self.lanes.is_first_warps(threads)) else {
            return self.for_each_half(
                #[inline(always)]
                |first, mask| visit(first, mask, self.offset(first) as isize),
            );
        };
        let width = if width % 16 == 0 { width } else { threads };
        let (step, next_row) = (dx * 16, dy.wrapping_sub(dx * (width as i64 - 16)));
        let (mut offset, mut row_end) = (start, width);
        for half in 0..threads / 16 {
            visit(half * 16, u16::MAX, offset as isize);
            let ends_row = half * 16 + 16 == row_end;
            offset = offset.wrapping_add(if ends_row { next_row } else { step });
            row_end += if ends_row { width } else { 0 };
        }
    }

    /// For a strided pattern that ascends: the bytes from each half-warp's first lane to its last.
    #[inline]
    pub(crate) fn for_each_half_span(&self, mut visit: impl FnMut(Range<u64>)) {
        self.for_each_half(|first, mask| {
            let (low, high) = (first + mask.trailing_zeros() as usize, first + mask.ilog2() as usize);
            visit(self.offset(low)..self.offset(high) + u64::from(self.size));
        });
    }

    /// Describes the touched memory as a bitmap with a bit per `1 << shift` bytes: `visit` gets a word's index and
    /// bits. A word may come more than once.
    #[inline]
    pub fn for_each_word(&self, shift: u32, mut visit: impl FnMut(u64, u64)) {
        let size = u64::from(self.size);
        let units = |start: u64, bytes: u64| start >> shift..((start + bytes - 1) >> shift) + 1;
        let Layout::Strided { dx, dy, .. } = self.layout else {
            if self.ascends && u64::from(self.lanes.count()) * size == self.span.end - self.span.start {
                return words_of(units(self.span.start, self.span.end - self.span.start), &mut visit);
            }
            // Neighbouring lanes often share a word.
            let mut held = (self.offset(self.lanes.first()) >> shift >> 6, 0);
            self.for_each_offset(|_, offset| {
                words_of(units(offset, size), &mut |word, bits| {
                    if word != held.0 {
                        visit(held.0, held.1);
                        held = (word, 0);
                    }
                    held.1 |= bits;
                });
            });
            if held.1 != 0 {
                visit(held.0, held.1);
            }
            return;
        };
        if self.is_broadcast() {
            return words_of(units(self.offset(self.lanes.first()), size), &mut visit);
        }
        if dx == size as i64 && dy == dx * self.geometry.width() && self.lanes.is_run() {
            let (first, last) = (self.lanes.first(), self.lanes.last());
            return words_of(units(self.offset(first), (last - first + 1) as u64 * size), &mut visit);
        }
        let row = self.geometry.width() as usize;
        if (dx, dy) == (size as i64, 0) && self.lanes.is_run() && self.lanes.first() == 0 && self.lanes.last() >= row {
            // Every row repeats the first.
            return words_of(units(self.offset(0), row as u64 * size), &mut visit);
        }
        let (step, width) = (dx >> shift, size >> shift);
        if dx == 0 || !(1..=32).contains(&step) || (dx as u64 | size) & ((1 << shift) - 1) != 0 || width > step as u64 {
            return self.for_each_half(|first, mask| {
                let lanes = bits(mask.into()).take(if dx == 0 { 1 } else { 16 });
                lanes.for_each(|lane| words_of(units(self.offset(first + lane), size), &mut visit));
            });
        }
        let first_unit = self.offset(self.lanes.first()) >> shift;
        if (step as u64).is_power_of_two()
            && first_unit & (width - 1) == 0
            && dy == dx * self.geometry.width()
            && self.lanes.is_run()
        {
            // Every word gets the same teeth.
            let teeth = ((step.ilog2()..6).fold((1u64 << width) - 1, |teeth, power| teeth | teeth << (1 << power)))
                << (first_unit & (step as u64 - 1));
            let end = (self.offset(self.lanes.last()) >> shift) + width;
            return words_of(first_unit..end, &mut |word, bits| visit(word, bits & teeth));
        }
        if (step, width) == (4, 4) && dy == dx * self.geometry.width() {
            // Words in a row, a bit per byte: what uninitialized-memory checks mostly ask for.
            return self.for_each_half(|first, mask| {
                let spaced = [
                    (24, 0x0000_00ff_0000_00ff),
                    (12, 0x000f_000f_000f_000f),
                    (6, 0x0303_0303_0303_0303),
                    (3, 0x1111_1111_1111_1111),
                ];
                let teeth = spaced.iter().fold(u64::from(mask), |bits, (by, kept)| (bits | bits << by) & kept) * 15;
                straddle(self.offset(first) as i64 >> shift, teeth, &mut visit);
            });
        }
        // A comb of as many lanes as fit in a word.
        let (step, tooth) = (step as usize, u64::MAX >> (64 - width));
        let group = (1usize << (64 / step).ilog2()).min(16);
        let comb = |mask: u32| bits(mask).fold(0, |comb, lane| comb | tooth << (lane * step));
        let whole_group = (1u32 << group) - 1;
        let whole_comb = (0..group.ilog2()).fold(tooth, |comb, doubling| comb | comb << (step << doubling));
        self.for_each_half(|first, mask| {
            let start = self.offset(first) as i64 >> shift;
            for lane in (0..16).step_by(group) {
                let present = u32::from(mask) >> lane & whole_group;
                let teeth = if present == whole_group { whole_comb } else { comb(present) };
                straddle(start + (lane * step) as i64, teeth, &mut visit);
            }
        });
    }

    /// Maps `size` bytes at `delta` into each lane's access onto memory in which the lanes' own spaces are interleaved
    /// in granules of `1 << granule` bytes. `size` is at most a granule.
    #[inline(always)]
    pub(crate) fn interleaved(&self, delta: u64, size: u32, granule: u32, offsets: &'a mut Offsets) -> Self {
        let (step, row) = (1i64 << granule, (self.geometry.x.len() as u64) << granule);
        let place = |offset: u64| (offset >> granule) * row + (offset & (step as u64 - 1));
        let end = (((self.span.end - u64::from(self.size) + delta) >> granule) + 1) * row;
        let size = size.min(step as u32);
        if let Layout::Strided { start, dx: 0, dy: 0 } = self.layout {
            let start = place(start as u64 + delta);
            let layout = Layout::Strided { start: start as i64, dx: step, dy: step * self.geometry.width() };
            return Self { layout, size, span: start..start + row - step as u64 + u64::from(size), run: None, ..*self };
        }
        self.lanes.for_each(|lane| {
            offsets.0[lane] = (place(self.offset(lane) + delta) + ((lane as u64) << granule)) as u32 & !(size - 1);
        });
        assert!(end <= i32::MAX as u64);
        Self {
            layout: Layout::Scattered { origin: 0, offsets: &offsets.0 },
            size,
            span: 0..end,
            ascends: false,
            run: None,
            ..*self
        }
    }
}

/// The words of a bitmap that 64 bits starting at bit `first` fall in.
#[inline(always)]
fn straddle(first: i64, bits: u64, visit: &mut impl FnMut(u64, u64)) {
    let shifted = u128::from(bits) << (first & 63);
    if shifted as u64 != 0 {
        visit((first >> 6) as u64, shifted as u64);
    }
    if shifted >> 64 != 0 {
        visit(((first >> 6) + 1) as u64, (shifted >> 64) as u64);
    }
}

/// The words of a bitmap that a range of bits covers.
#[inline(always)]
pub fn words_of(range: Range<u64>, visit: &mut impl FnMut(u64, u64)) {
    if range.is_empty() {
        return;
    }
    let (first, last) = (range.start / 64, (range.end - 1) / 64);
    let mut bits = u64::MAX << (range.start % 64);
    for word in first..last {
        visit(word, std::mem::replace(&mut bits, u64::MAX));
    }
    visit(last, bits & u64::MAX >> (63 - (range.end - 1) % 64));
}
