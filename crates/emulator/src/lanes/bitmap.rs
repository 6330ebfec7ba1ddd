//! A pattern's bytes as the words of a bitmap.

use super::{Layout, Pattern, bits};
use std::ops::Range;

impl Pattern<'_> {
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
            if !self.has_runs() {
                return self.for_each_offset(
                    #[inline(always)]
                    |_, offset| few_words_of(units(offset, size), &mut visit),
                );
            }
            return self.for_each_run(|run| few_words_of(units(run.start, run.end - run.start), &mut visit));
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
        if dx == size as i64 && size == 1 << shift {
            // A bit for each lane, whichever of them are there.
            return self
                .for_each_half(|first, mask| straddle(self.offset(first) as i64 >> shift, mask.into(), &mut visit));
        }
        if dx == size as i64 && dy != dx * self.geometry.width() {
            return self.for_each_run(|run| words_of(units(run.start, run.end - run.start), &mut visit));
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

/// As `words_of`, for a range that is not empty and most often lies in one word.
#[inline(always)]
fn few_words_of(range: Range<u64>, visit: &mut impl FnMut(u64, u64)) {
    let (word, count) = (range.start / 64, range.end - range.start);
    if range.start % 64 + count <= 64 {
        visit(word, u64::MAX >> (64 - count) << (range.start % 64))
    } else {
        words_of(range, visit)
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
