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
    /// Lane `n` is at `origin + offsets[n]`, which may wrap.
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
    /// For a scattered pattern, by warp: lanes whose bytes are known to come right after those of the lane before.
    pub(super) follows: Option<&'a [u32; 32]>,
    /// For a scattered pattern whose offsets are affine: their formula, for all the threads of the block.
    pub(super) steps: Option<&'a Affine>,
}

/// Patterns of one block with equal formulas give each lane the same bytes.
#[derive(PartialEq)]
pub struct Formula {
    steps: [i64; 4],
    size: u32,
    is_strided: bool,
}

/// How the lanes of a half-warp lie.
pub enum HalfWarp {
    /// Side by side from this offset, at which its first lane would be.
    Row(i64),
    Same(u64),
    Apart,
}

/// The places of all the threads of a block, whether or not they take part in an access.
pub struct Brick {
    pub start: u64,
    /// Along each axis: the bytes from one thread to the next, and the number of threads.
    pub axes: [(u64, u64); 3],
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
            (0, _) if geometry.width() == 1 => (offset.dy, offset.dy),
            // A column. Its step along a row is free, and this one shows that rows do not meet.
            (0, _) if offset.dx == 0 && extent.deep == 0 => {
                (offset.dy * (geometry.threads as i64 / geometry.width()), offset.dy)
            }
            (_, 0) => (offset.dx, offset.dx * geometry.width()),
            _ => (offset.dx, offset.dy),
        };
        let span = bounds.low as u64..bounds.high as u64 + u64::from(size);
        let planes_follow = extent.deep == 0 || offset.dz == dy * geometry.height();
        let regular = (dy == dx * geometry.width() || geometry.width() % 16 == 0)
            && planes_follow
            && dx.unsigned_abs() < LONGEST_STEP;
        (regular && span.end <= limit).then(|| {
            let start = bounds.corner - dx * extent.x - dy * (extent.y + extent.z * geometry.height());
            Self {
                lanes,
                geometry,
                layout: Layout::Strided { start, dx, dy },
                size,
                span,
                ascends: false,
                run: None,
                follows: None,
                steps: None,
            }
        })
    }

    /// All lanes at the same bytes, however many. It is for observers, and no transfer is given it.
    pub fn of_range(lanes: &'a LaneSet, geometry: &'a Geometry, span: Range<u64>) -> Self {
        let (layout, size) =
            (Layout::Strided { start: span.start as i64, dx: 0, dy: 0 }, (span.end - span.start) as u32);
        Self { lanes, geometry, layout, size, span, ascends: false, run: None, follows: None, steps: None }
    }

    /// For observers that have copied a pattern's parts, to look at it later. No transfer accepts the result.
    pub fn recalled(lanes: &'a LaneSet, geometry: &'a Geometry, layout: Layout<'a>, size: u32) -> Self {
        Self { lanes, geometry, layout, size, span: 0..u64::MAX, ascends: false, run: None, follows: None, steps: None }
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
            Layout::Strided { start, dx, dy } => {
                let (x, y) = self.geometry.position(lane);
                start.wrapping_add(dx.wrapping_mul(x)).wrapping_add(dy.wrapping_mul(y)) as u64
            }
            Layout::Scattered { origin, offsets } => origin.wrapping_add(offsets[lane].into()),
        }
    }

    /// Calls `visit` with each lane and its offset.
    #[inline(always)]
    pub fn for_each_offset(&self, mut visit: impl FnMut(usize, u64)) {
        match self.layout {
            Layout::Scattered { origin, offsets } => self.lanes.for_each(
                #[inline(always)]
                |lane| visit(lane, origin.wrapping_add(offsets[lane].into())),
            ),
            Layout::Strided { start, dx: 0, dy: 0 } => self.lanes.for_each(
                #[inline(always)]
                |lane| visit(lane, start as u64),
            ),
            Layout::Strided { dx, .. } => self.for_each_start(
                #[inline(always)]
                |first, mask, start| {
                    for lane in bits(mask.into()) {
                        visit(first + lane, (start as i64 + dx * lane as i64) as u64);
                    }
                },
            ),
        }
    }

    /// Whether a scattered pattern is known to give each lane bytes above the previous lane's.
    #[inline]
    pub fn ascends(&self) -> bool {
        self.ascends
    }

    /// `None` unless it is known to be regular.
    #[inline]
    pub fn formula(&self) -> Option<Formula> {
        let (steps, is_strided) = match (self.layout, self.steps) {
            (Layout::Strided { start, dx, dy }, _) => ([start, dx, dy, 0], true),
            (Layout::Scattered { origin, .. }, Some(steps)) => ([origin as i64, steps.dx, steps.dy, steps.dz], false),
            (Layout::Scattered { .. }, None) => return None,
        };
        Some(Formula { steps, size: self.size, is_strided })
    }

    /// For a scattered pattern that is known to be regular, and to ascend along each axis.
    #[inline]
    pub fn brick(&self) -> Option<Brick> {
        let (Layout::Scattered { origin, .. }, Some(steps)) = (self.layout, self.steps) else { return None };
        let (width, height) = (self.geometry.width() as u64, self.geometry.height() as u64);
        let depth = self.geometry.shape[2].into();
        let counts = [width, height, if self.geometry.z.is_empty() { 1 } else { depth }];
        let strides = [steps.dx, steps.dy, steps.dz];
        let axes = std::array::from_fn(|axis| (strides[axis] as u64, counts[axis]));
        (self.ascends && origin as i64 >= 0).then_some(Brick { start: origin, axes })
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

    /// Calls `visit` with each half-warp's first lane, its lane bits, and how those lie.
    #[inline(always)]
    pub fn for_each_half_warp(&self, mut visit: impl FnMut(usize, u16, HalfWarp)) {
        self.for_each_half(
            #[inline(always)]
            |first, mask| {
                let form = match self.layout {
                    Layout::Strided { dx: 0, .. } => HalfWarp::Same(self.offset(first)),
                    Layout::Strided { dx, .. } if dx == i64::from(self.size) => {
                        HalfWarp::Row(self.offset(first) as i64)
                    }
                    Layout::Strided { .. } => HalfWarp::Apart,
                    Layout::Scattered { .. } => {
                        let follows = self.follows.map_or(0, |follows| follows[first / 32] >> (first % 32)) as u16;
                        let lane = mask.trailing_zeros() as usize;
                        let start = || self.offset(first + lane) as i64 - i64::from(self.size) * lane as i64;
                        let is_row = mask & !follows & mask.wrapping_sub(1) == 0 && !mask.is_power_of_two();
                        if is_row { HalfWarp::Row(start()) } else { HalfWarp::Apart }
                    }
                };
                visit(first, mask, form)
            },
        );
    }

    /// Whether `for_each_run` is likely to find long runs.
    #[inline]
    pub fn has_runs(&self) -> bool {
        match self.layout {
            Layout::Strided { dx, .. } => dx == i64::from(self.size),
            Layout::Scattered { .. } => self
                .follows
                .is_some_and(|follows| follows[self.lanes.first() / 32] | follows[self.lanes.last() / 32] != 0),
        }
    }

    /// Calls `visit` with the bytes of each lane, or of several that lie side by side.
    #[inline(always)]
    pub fn for_each_run(&self, mut visit: impl FnMut(Range<u64>)) {
        let dense = match self.layout {
            Layout::Strided { dx, .. } if dx != i64::from(self.size) => 0,
            Layout::Strided { dx, dy, .. } if dy == dx * self.geometry.width() || self.geometry.width() % 32 == 0 => !0,
            Layout::Strided { .. } => !0x1_0001,
            Layout::Scattered { .. } => 0,
        };
        for warp in self.lanes.warps() {
            let word = self.lanes.word(warp);
            for (first, count) in runs(word, self.follows.map_or(dense & word & word << 1, |follows| follows[warp])) {
                let start = self.offset(warp * 32 + first);
                visit(start..start + u64::from(count) * u64::from(self.size));
            }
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
            follows: None,
            steps: None,
            ..*self
        }
    }
}

/// The first lane and the length of each run in a warp. `follows` has those of `lanes` that go on with a run.
#[inline(always)]
pub(super) fn runs(lanes: u32, follows: u32) -> impl Iterator<Item = (usize, u32)> {
    bits(lanes & !follows).map(move |first| (first, 1 + (follows >> 1 >> first).trailing_ones()))
}
