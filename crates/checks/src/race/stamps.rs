//! The stamps that say who has used a word, and the rule that tells from them whether an access may race. See `owners`.

use super::clocks::Clocks;
use super::shadow::Context;
use emulator::{AccessKind, Strength, bits};

/// From the top: a time, whether the access was atomic, and who made it. Zero stands for none.
type Stamp = u32;

/// Who is a thread's number, this plus a warp's for several of its threads, or `MANY`.
const WARPS: u32 = 1024;
const MANY: u32 = 2047;
const ATOMIC: u32 = 2048;
const TIME_SHIFT: u32 = 12;
pub(super) const TIMES: u64 = 1 << (32 - TIME_SHIFT);

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    written: Stamp,
    /// By reads or by atomics, which do not conflict among themselves.
    used: Stamp,
}

/// One instruction, as it stamps cells.
pub(super) struct Visit<'a> {
    clocks: &'a Clocks,
    base: u64,
    /// Lower stamps are from before the last barrier.
    live: Stamp,
    /// Lacks the thread.
    stamp: Stamp,
    pub writes: bool,
}

impl<'a> Visit<'a> {
    /// Stamps count time from `base`. `None` if they cannot count so far.
    #[inline]
    pub fn new(context: &Context, clocks: &'a Clocks, base: u64) -> Option<Self> {
        let stamp_at = |time: u64| ((time - base) as u32) << TIME_SHIFT;
        let is_atomic = context.kind != AccessKind::Read && context.order.strength == Strength::Atomic;
        (context.time - base < TIMES).then(|| Visit {
            clocks,
            base,
            live: stamp_at(clocks.last_barrier()),
            stamp: stamp_at(context.time) | if is_atomic { ATOMIC } else { 0 },
            writes: context.kind != AccessKind::Read && !is_atomic,
        })
    }

    /// Whether no access since the last barrier conflicts with one of this kind, whichever thread makes it.
    #[inline(always)]
    pub fn is_open_to_all(&self, cell: &Cell) -> bool {
        !self.writes && cell.written < self.live && !self.is_other_class(cell.used)
    }

    /// Whether a word has been read and this is an atomic, or the other way round.
    #[inline(always)]
    fn is_other_class(&self, used: Stamp) -> bool {
        (used >= self.live) & ((used ^ self.stamp) & ATOMIC != 0)
    }

    /// Returns false if the access may race.
    #[inline(always)]
    pub fn stamp(&self, cell: &mut Cell, thread: u32) -> bool {
        let is_clear = |stamp: Stamp| (stamp < self.live) | (stamp & MANY == thread);
        if !is_clear(cell.written) && !self.follows(cell.written, thread, false) {
            return false;
        }
        let (used, own) = (cell.used, self.stamp | thread);
        if self.writes | self.is_other_class(used) {
            *cell = Cell { written: own, used: 0 };
            return is_clear(used) || self.follows(used, thread, used & ATOMIC == 0);
        }
        let (who, warp) = (used & MANY, WARPS + thread / 32);
        let crowd = if (who / 32 == thread / 32) | (who == warp) { warp } else { MANY };
        cell.used = std::hint::select_unpredictable(is_clear(used), own, self.stamp | crowd);
        true
    }

    /// For a half-warp whose lanes have a word each, at these offsets. `cells` has one for each word.
    #[inline(never)]
    pub fn stamp_words(&self, cells: &mut [Cell], offsets: &[u32; 16], (first, mask): (u32, u16)) -> bool {
        bits(mask.into()).all(|lane| {
            let cell = cells.get_mut(offsets[lane % 16] as usize / 4);
            cell.is_some_and(|cell| self.stamp(cell, first + lane as u32))
        })
    }

    /// Whether a meeting within the warp orders the thread after other threads' accesses.
    #[inline(never)]
    fn follows(&self, stamp: Stamp, thread: u32, were_reads: bool) -> bool {
        let (who, time) = (stamp & MANY, self.base + u64::from(stamp >> TIME_SHIFT));
        let other = (who < WARPS).then_some(who as usize);
        (who / 32 == thread / 32 || who == WARPS + thread / 32)
            && self.clocks.met_since(time, thread as usize, other, were_reads)
    }

    /// Stamps sixteen cells in a row, if none of them needs a closer look. `N` cells belong to a lane. It has no branches, so
    /// that it compiles to vectors.
    #[inline(never)]
    fn stamp_row<const N: usize>(&self, cells: &mut [Cell; 16], first: u32, mask: u32) -> bool {
        let all_if = |holds: bool| u32::from(holds).wrapping_neg();
        let (writes, warp) = (all_if(self.writes), first / 32);
        // If the compiler could see the bits, it would treat each lane specially.
        let bits = std::hint::black_box(const { &lane_bits::<N>() });
        let (mut written, mut used, mut doubts) = (cells.map(|cell| cell.written), cells.map(|cell| cell.used), 0);
        for index in 0..16 {
            let (thread, user) = (first + (index / N) as u32, used[index] & MANY);
            let is_clear = |stamp: Stamp| all_if(stamp < self.live) | all_if(stamp & MANY == thread);
            let (is_there, is_free) = (all_if(mask & bits[index] != 0), is_clear(used[index]));
            doubts |=
                is_there & (!is_clear(written[index]) | all_if(self.is_other_class(used[index])) | writes & !is_free);
            let is_of_warp = all_if(user / 32 == warp) | all_if(user == WARPS + warp);
            let who = is_free & thread | !is_free & (is_of_warp & (WARPS + warp) | !is_of_warp & MANY);
            written[index] ^= is_there & writes & (written[index] ^ (self.stamp | thread));
            used[index] ^= is_there & (used[index] ^ !writes & (self.stamp | who));
        }
        if doubts == 0 {
            *cells = std::array::from_fn(|index| Cell { written: written[index], used: used[index] });
        }
        doubts == 0
    }

    /// For a half-warp whose lanes have `N` cells each, side by side. Gives the lanes that need a closer look.
    #[inline(always)]
    pub fn stamp_rows<const N: usize>(&self, cells: &mut [Cell], (first, mask): (u32, u16)) -> u16 {
        let mut doubted = 0;
        for (row, cells) in cells.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            let lane = (16 * row / N) as u32;
            if !self.stamp_row::<N>(cells, first + lane, u32::from(mask) >> lane) {
                doubted |= u16::MAX >> (16 - 16 / N) << lane;
            }
        }
        mask & doubted
    }
}

/// For each of sixteen cells, the bit of its lane.
const fn lane_bits<const N: usize>() -> [u32; 16] {
    let (mut bits, mut index) = ([0; 16], 0);
    while index < 16 {
        bits[index] = 1 << (index / N);
        index += 1;
    }
    bits
}
