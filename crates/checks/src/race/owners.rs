//! Who has used each word since the block's last barrier: one stamp for writers and one for readers. That is enough to
//! rule a race out, at a fraction of a shadow's cost, but not to report one.
//!
//! It knows only the order that barriers and warps give. Leaving out order can only make it doubt more.

use super::clocks::Clocks;
use super::detector::SHARED;
use super::shadow::Context;
use super::stamps::{Cell, TIMES, Visit};
use emulator::{HalfWarp, Layout, Pattern, bits};
use rustc_hash::FxHashMap;
use std::ops::Range;

const PAGE_BYTES: u64 = 1024;

/// Stamps from before the last barrier mean nothing, so a page needs no clearing to be used again.
#[derive(Default)]
struct Page {
    by_byte: bool,
    cells: Vec<Cell>,
}

impl Page {
    /// The cells for accesses below `end`, and the shift from an offset to a cell. `bounds` has the bits of an access's
    /// offset and of its size.
    #[inline]
    fn cells(&mut self, bounds: u32, end: u64) -> (&mut [Cell], u32) {
        if !bounds.is_multiple_of(4) && !self.by_byte {
            *self = Self { by_byte: true, cells: self.cells.iter().flat_map(|&cell| [cell; 4]).collect() };
        }
        let shift = if self.by_byte { 0 } else { 2 };
        if self.cells.len() < (end >> shift) as usize {
            self.cells.resize((end >> shift) as usize, Cell::default());
        }
        (&mut self.cells, shift)
    }
}

#[derive(Default)]
pub(crate) struct Owners {
    /// Stamps count time from here.
    base: u64,
    /// A page for each variable.
    shared: Vec<Page>,
    /// By object and page number. Pages past its length are spare.
    index: FxHashMap<(u64, u64), usize>,
    global: Vec<Page>,
}

/// The cells of one region, as one access needs them.
trait Table {
    /// The cells of these bytes, or `None` if they are not in one page.
    fn cells(&mut self, start: u64, bytes: u64) -> Option<&mut [Cell]>;

    #[inline(always)]
    fn stamp_lane(&mut self, visit: &Visit, (start, bytes): (u64, u64), thread: u32) -> bool {
        match self.cells(start, bytes) {
            Some([cell]) => visit.stamp(cell, thread),
            Some(cells) => cells.iter_mut().all(|cell| visit.stamp(cell, thread)),
            None => self.stamp_across_pages(visit, start..start + bytes, thread),
        }
    }

    #[inline(never)]
    fn stamp_across_pages(&mut self, visit: &Visit, bytes: Range<u64>, thread: u32) -> bool {
        (bytes.start / PAGE_BYTES..bytes.end.div_ceil(PAGE_BYTES)).all(|page| {
            let (start, end) = (bytes.start.max(page * PAGE_BYTES), bytes.end.min((page + 1) * PAGE_BYTES));
            self.cells(start, end - start).is_some_and(|cells| cells.iter_mut().all(|cell| visit.stamp(cell, thread)))
        })
    }

    /// For some lanes of the half-warp that starts at `first`.
    #[inline(always)]
    fn stamp_lanes(&mut self, visit: &Visit, pattern: &Pattern, lanes: (usize, u16)) -> bool {
        self.stamp_each(visit, pattern, lanes)
    }

    #[inline(always)]
    fn stamp_each(&mut self, visit: &Visit, pattern: &Pattern, (first, mask): (usize, u16)) -> bool {
        let (size, mut is_safe) = (u64::from(pattern.size()), true);
        for lane in bits(mask.into()).map(|lane| first + lane) {
            is_safe &= self.stamp_lane(visit, (pattern.offset(lane), size), lane as u32);
        }
        is_safe
    }

    /// Returns false if the access may race.
    #[inline(always)]
    fn stamp_all(&mut self, visit: &Visit, pattern: &Pattern) -> bool {
        let (size, mut is_safe) = (u64::from(pattern.size()), true);
        pattern.for_each_half_warp(
            #[inline(always)]
            |first, mask, form| {
                let lanes = (first as u32, mask);
                let left = match form {
                    HalfWarp::Row(start @ 0..) => match self.cells(start as u64, 16 * size) {
                        Some(cells) if cells.len() == 16 => visit.stamp_rows::<1>(cells, lanes),
                        Some(cells) if cells.len() == 32 => visit.stamp_rows::<2>(cells, lanes),
                        Some(cells) if cells.len() == 64 => visit.stamp_rows::<4>(cells, lanes),
                        _ => mask,
                    },
                    // If no one has written the bytes, two threads of a warp that use them stand for all.
                    HalfWarp::Same(start) if !visit.writes => {
                        let is_open = |cells: &mut [Cell]| cells.iter().all(|cell| visit.is_open_to_all(cell));
                        let ends = 1 << mask.trailing_zeros() | 1 << mask.ilog2();
                        if self.cells(start, size).is_some_and(is_open) { ends } else { mask }
                    }
                    _ => mask,
                };
                if left != 0 {
                    is_safe &= self.stamp_lanes(visit, pattern, (first, left));
                }
            },
        );
        is_safe
    }
}

/// A shared variable's cells, and the shift from an offset to a cell.
impl Table for (&mut [Cell], u32) {
    #[inline(always)]
    fn cells(&mut self, start: u64, bytes: u64) -> Option<&mut [Cell]> {
        self.0.get_mut((start >> self.1) as usize..)?.get_mut(..(bytes >> self.1) as usize)
    }

    #[inline(always)]
    fn stamp_lanes(&mut self, visit: &Visit, pattern: &Pattern, (first, mask): (usize, u16)) -> bool {
        let (lanes, has_one_cell) = ((first as u32, mask), (pattern.size(), self.1) == (4, 2));
        match pattern.layout() {
            Layout::Scattered { origin: 0, offsets } if has_one_cell => {
                visit.stamp_words(self.0, &offsets.as_chunks().0[first / 16], lanes)
            }
            Layout::Strided { dx, .. } if has_one_cell => {
                let start = pattern.offset(first) as u32;
                let offset = |lane: usize| start.wrapping_add((dx as u32).wrapping_mul(lane as u32));
                visit.stamp_words(self.0, &std::array::from_fn(offset), lanes)
            }
            _ => self.stamp_each(visit, pattern, (first, mask)),
        }
    }
}

struct GlobalTable<'a> {
    owners: &'a mut Owners,
    region: u64,
    /// See `Page::cells`.
    bounds: u32,
    /// The number of the page last used, its place in `Owners::global`, and its shift.
    recent: (u64, usize, u32),
}

impl Table for GlobalTable<'_> {
    #[inline(always)]
    fn cells(&mut self, start: u64, bytes: u64) -> Option<&mut [Cell]> {
        if start / PAGE_BYTES != self.recent.0 {
            let page = self.owners.page((self.region, start / PAGE_BYTES));
            self.recent = (start / PAGE_BYTES, page, self.owners.global[page].cells(self.bounds, PAGE_BYTES).1);
        }
        let (_, page, shift) = self.recent;
        self.owners.global[page].cells[((start % PAGE_BYTES) >> shift) as usize..].get_mut(..(bytes >> shift) as usize)
    }
}

impl Owners {
    /// Call it after each barrier, and at each block's start.
    #[inline]
    pub fn clear(&mut self, clocks: &Clocks) {
        if !self.index.is_empty() {
            self.index.clear();
        }
        if clocks.now - self.base > TIMES / 2 {
            *self = Self { base: clocks.now - 1, ..Self::default() };
        }
    }

    #[inline]
    fn shared_cells(&mut self, region: u64, bounds: u32, end: u64) -> (&mut [Cell], u32) {
        let variable = region as u32 as usize;
        self.shared.resize_with(self.shared.len().max(variable + 1), Page::default);
        self.shared[variable].cells(bounds, end)
    }

    /// Like `admit`, for one thread's asynchronous copy into shared memory, which has been waited for.
    pub fn admit_landing(
        &mut self,
        region: u64,
        bytes: Range<u64>,
        thread: usize,
        context: &Context,
        clocks: &Clocks,
    ) -> bool {
        let Some(visit) = Visit::new(context, clocks, self.base).filter(|_| region & SHARED != 0) else { return false };
        let (cells, shift) = self.shared_cells(region, (bytes.end - bytes.start) as u32, bytes.end);
        cells[(bytes.start >> shift) as usize..(bytes.end >> shift) as usize]
            .iter_mut()
            .all(|cell| visit.stamp(cell, thread as u32))
    }

    /// Records an access, and returns false unless it plainly races with none before it. Its bytes lie below `end`.
    pub fn admit(&mut self, region: u64, (pattern, end): (&Pattern, u64), context: &Context, clocks: &Clocks) -> bool {
        let (Some(visit), size) = (Visit::new(context, clocks, self.base), pattern.size()) else { return false };
        let bounds = size | pattern.offset(pattern.lanes().first()) as u32;
        if region & SHARED != 0 {
            return self.shared_cells(region, bounds, end).stamp_all(&visit, pattern);
        }
        GlobalTable { owners: self, region, bounds, recent: (u64::MAX, 0, 0) }.stamp_all(&visit, pattern)
    }

    fn page(&mut self, key: (u64, u64)) -> usize {
        let next = self.index.len();
        let page = *self.index.entry(key).or_insert(next);
        if page == self.global.len() {
            self.global.push(Page::default());
        } else if page == next && self.global[page].by_byte {
            self.global[page].by_byte = false;
            self.global[page].cells.truncate(PAGE_BYTES as usize / 4);
        }
        page
    }
}
