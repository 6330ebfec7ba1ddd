//! Who has used each word since the block's last barrier: one stamp for writers and one for readers. That is enough to
//! rule a race out, at a fraction of a shadow's cost, but not to report one.
//!
//! It knows only the order that barriers and warps give. Leaving out order can only make it doubt more.

use super::clocks::Clocks;
use super::detector::SHARED;
use super::shadow::Context;
use emulator::{AccessKind, Pattern, Strength};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// From the top: a time, whether the access was atomic, and who made it. Zero stands for none.
type Stamp = u32;

/// Who is a thread's number, this plus a warp's for several of its threads, or `MANY`.
const WARPS: u32 = 1024;
const MANY: u32 = 2047;
const ATOMIC: u32 = 2048;
const TIME_SHIFT: u32 = 12;
const TIMES: u64 = 1 << (32 - TIME_SHIFT);

const PAGE_BYTES: u64 = 1024;

#[derive(Clone, Copy, Default)]
struct Cell {
    written: Stamp,
    /// By reads or by atomics, which do not conflict among themselves.
    used: Stamp,
}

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

/// One instruction, as it stamps cells.
struct Visit<'a> {
    clocks: &'a Clocks,
    base: u64,
    /// Lower stamps are from before the last barrier.
    live: Stamp,
    /// Lacks the thread.
    stamp: Stamp,
    writes: bool,
}

impl Visit<'_> {
    /// Returns false if the access may race.
    #[inline(always)]
    fn stamp(&self, cell: &mut Cell, thread: u32) -> bool {
        let is_clear = |stamp: Stamp| (stamp < self.live) | (stamp & MANY == thread);
        if !is_clear(cell.written) && !self.follows(cell.written, thread, false) {
            return false;
        }
        let (used, own) = (cell.used, self.stamp | thread);
        let is_other_class = (used >= self.live) & ((used ^ own) & ATOMIC != 0);
        if self.writes | is_other_class {
            *cell = Cell { written: own, used: 0 };
            return is_clear(used) || self.follows(used, thread, used & ATOMIC == 0);
        }
        let (who, warp) = (used & MANY, WARPS + thread / 32);
        let crowd = if (who / 32 == thread / 32) | (who == warp) { warp } else { MANY };
        cell.used = std::hint::select_unpredictable(is_clear(used), own, self.stamp | crowd);
        true
    }

    /// Whether a meeting within the warp orders the thread after other threads' accesses.
    #[inline(never)]
    fn follows(&self, stamp: Stamp, thread: u32, were_reads: bool) -> bool {
        let (who, time) = (stamp & MANY, self.base + u64::from(stamp >> TIME_SHIFT));
        let other = (who < WARPS).then_some(who as usize);
        (who / 32 == thread / 32 || who == WARPS + thread / 32)
            && self.clocks.met_since(time, thread as usize, other, were_reads)
    }

    /// Takes the lanes of one page.
    fn stamp_all(&self, (cells, shift): (&mut [Cell], u32), pattern: &Pattern) -> bool {
        let (count, mut safe) = ((pattern.size() >> shift) as usize, true);
        if count == 1 {
            pattern.for_each_offset(
                #[inline(always)]
                |lane, offset| safe &= self.stamp(&mut cells[(offset >> shift) as usize], lane as u32),
            );
        } else {
            pattern.for_each_offset(|lane, offset| {
                let cells = &mut cells[(offset >> shift) as usize..][..count];
                cells.iter_mut().for_each(|cell| safe &= self.stamp(cell, lane as u32));
            });
        }
        safe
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
    fn visit<'a>(&self, context: &Context, clocks: &'a Clocks) -> Option<Visit<'a>> {
        let stamp_at = |time: u64| ((time - self.base) as u32) << TIME_SHIFT;
        let is_atomic = context.kind != AccessKind::Read && context.order.strength == Strength::Atomic;
        (context.time - self.base < TIMES).then(|| Visit {
            clocks,
            base: self.base,
            live: stamp_at(clocks.last_barrier()),
            stamp: stamp_at(context.time) | if is_atomic { ATOMIC } else { 0 },
            writes: context.kind != AccessKind::Read && !is_atomic,
        })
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
        let Some(visit) = self.visit(context, clocks).filter(|_| region & SHARED != 0) else { return false };
        let (cells, shift) = self.shared_cells(region, (bytes.end - bytes.start) as u32, bytes.end);
        cells[(bytes.start >> shift) as usize..(bytes.end >> shift) as usize]
            .iter_mut()
            .all(|cell| visit.stamp(cell, thread as u32))
    }

    /// Records an access, and returns false unless it plainly races with none before it. Its bytes lie below `end`.
    pub fn admit(&mut self, region: u64, (pattern, end): (&Pattern, u64), context: &Context, clocks: &Clocks) -> bool {
        let (Some(visit), size) = (self.visit(context, clocks), pattern.size()) else { return false };
        let bounds = size | pattern.offset(pattern.lanes().first()) as u32;
        if region & SHARED != 0 {
            return visit.stamp_all(self.shared_cells(region, bounds, end), pattern);
        }
        let (mut recent, mut safe) = ((u64::MAX, 0), true);
        pattern.for_each_offset(|lane, offset| {
            let (mut start, end) = (offset, offset + u64::from(size));
            while start < end {
                let (number, first) = (start / PAGE_BYTES, start / PAGE_BYTES * PAGE_BYTES);
                if number != recent.0 {
                    recent = (number, self.page((region, number)));
                }
                let (cells, shift) = self.global[recent.1].cells(bounds, PAGE_BYTES);
                let touched = ((start - first) >> shift) as usize..((end - first).min(PAGE_BYTES) >> shift) as usize;
                safe &= cells[touched].iter_mut().all(|cell| visit.stamp(cell, lane as u32));
                start = first + PAGE_BYTES;
            }
        });
        safe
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
