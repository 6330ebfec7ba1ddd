//! Which bytes of a storage have been written.

use super::Storage;
use crate::lanes::{Pattern, words_of};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{MutexGuard, PoisonError};

/// The bytes that one word of the bitmap stands for.
pub(super) const LINE: u64 = 64;

impl Storage {
    /// Which of the `wanted` bytes of a word of the bitmap are unwritten.
    #[inline]
    fn missing(&self, word: usize, wanted: u64) -> u64 {
        let missing = wanted & !self.bitmap()[word].load(Relaxed);
        if missing != 0 && self.open_to_host { wanted & !self.learn(word) } else { missing }
    }

    /// The length of the written start.
    #[inline]
    pub fn written_prefix(&self) -> u64 {
        let known = self.prefix.load(Relaxed);
        if known >= self.len() || self.regressed.load(Relaxed) {
            return known;
        }
        let mut first = known as usize / 64;
        // Most calls stop at the hole that the last one found.
        if self.open_to_host && self.missing(first, u64::MAX) == 0 {
            first = self.learn_pages(first);
        }
        let mut words = (first..self.bitmap().len()).map(|word| (word, self.missing(word, u64::MAX)));
        let hole = words.find(|(_, missing)| *missing != 0);
        let prefix = hole.map_or(self.len(), |(word, missing)| word as u64 * 64 + u64::from(missing.trailing_zeros()));
        if prefix != known {
            self.prefix.store(prefix, Relaxed);
        }
        prefix
    }

    /// Written bytes in a row, which reach `offset` if that is written. Only the written start is followed far.
    pub fn written_around(&self, offset: u64) -> Range<u64> {
        const MOST_WORDS: usize = 256;
        let (prefix, own) = (self.written_prefix(), (offset / 64) as usize);
        if offset < prefix || offset >= self.len() {
            return 0..prefix;
        }
        let gaps = |word: usize, wanted: u64| (word as u64 * 64, self.missing(word, wanted));
        let (first, end) = (own.saturating_sub(MOST_WORDS), self.bitmap().len().min(own + MOST_WORDS));
        let onward = u64::MAX << (offset % 64);
        let mut before = (first..=own).rev().map(|word| gaps(word, if word == own { !onward } else { u64::MAX }));
        let mut after = (own..end).map(|word| gaps(word, if word == own { onward } else { u64::MAX }));
        let start = before.find(|(_, gaps)| *gaps != 0).map(|(at, gaps)| at + u64::from(gaps.ilog2()) + 1);
        let stop = after.find(|(_, gaps)| *gaps != 0).map(|(at, gaps)| at + u64::from(gaps.trailing_zeros()));
        start.unwrap_or(first as u64 * 64)..stop.unwrap_or(end as u64 * 64).min(self.len())
    }

    /// Whether all the bytes below `end` are written.
    #[inline(always)]
    pub fn starts_written(&self, end: u64) -> bool {
        end <= self.prefix.load(Relaxed) || end <= self.written_prefix()
    }

    #[inline]
    pub fn all_written(&self, pattern: &Pattern) -> bool {
        self.starts_written(pattern.span().end) || self.bitmap_covers(pattern)
    }

    fn bitmap_covers(&self, pattern: &Pattern) -> bool {
        let (mut missing, bitmap, span) = (0, self.bitmap(), pattern.tight_span());
        // A look at all the words between its ends is quicker than one for each lane.
        let words = &bitmap[(span.start / 64) as usize..span.end.div_ceil(64) as usize];
        if words.len() <= pattern.lanes().count() as usize && words.iter().all(|word| word.load(Relaxed) == u64::MAX) {
            return true;
        }
        pattern.for_each_word(
            0,
            #[inline(always)]
            |word, bits| missing |= bits & !bitmap[word as usize].load(Relaxed),
        );
        if missing != 0 && self.open_to_host {
            missing = 0;
            pattern.for_each_run(|run| words_of(run, &mut |word, bits| missing |= self.missing(word as usize, bits)));
        }
        missing == 0
    }

    /// A bit for each of up to 64 bytes that has not been written.
    pub fn unwritten_bits(&self, offset: u64, len: u32) -> u64 {
        let is_unwritten = |byte: u64| {
            byte / 64 < self.bitmap().len() as u64 && self.missing(byte as usize / 64, 1 << (byte % 64)) != 0
        };
        (0..u64::from(len)).fold(0, |bits, index| bits | u64::from(is_unwritten(offset + index)) << index)
    }

    fn part_written(&self) -> Option<MutexGuard<'_, BTreeMap<u64, u8>>> {
        self.part_written.get().map(|bytes| bytes.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The bits that have been written in those of up to eight bytes that count as unwritten.
    pub fn written_bits_among_unwritten(&self, offset: u64, len: u32) -> u64 {
        let Some(bytes) = self.part_written() else { return 0 };
        let within = bytes.range(offset..offset + u64::from(len));
        within.fold(0, |bits, (at, unwritten)| bits | u64::from(!unwritten) << ((at - offset) * 8))
    }

    pub fn has_unwritten(&self, range: Range<u64>) -> bool {
        let mut missing = 0;
        if range.end > self.written_prefix() {
            words_of(range, &mut |word, bits| missing |= self.missing(word as usize, bits));
        }
        missing != 0
    }

    /// The bytes of which no bit has been written.
    pub fn unwritten(&self, range: Range<u64>) -> Vec<Range<u64>> {
        if range.end <= self.written_prefix() {
            return Vec::new();
        }
        let (mut gaps, part_written) = (Vec::new(), self.part_written());
        words_of(range.start.max(self.written_prefix())..range.end, &mut |word, bits| {
            let excepted = part_written.iter().flat_map(|bytes| bytes.range(word * 64..word * 64 + 64));
            let bits = excepted.fold(bits, |bits, (at, _)| bits & !(1 << (at % 64)));
            push_runs(&mut gaps, word * 64, self.missing(word as usize, bits));
        });
        gaps
    }

    /// `shared` says whether another core may be marking too.
    #[inline]
    pub fn mark_pattern(&self, pattern: &Pattern, shared: bool) {
        if pattern.span().end > self.prefix.load(Relaxed) {
            let bitmap = self.bitmap();
            pattern.for_each_word(0, |word, bits| set_bits(&bitmap[word as usize], bits, shared));
        }
    }

    /// As `mark_pattern`, for bytes in a row.
    #[inline]
    pub fn mark_range(&self, range: Range<u64>, shared: bool) {
        if range.end > self.prefix.load(Relaxed) {
            words_of(range, &mut |word, bits| set_bits(&self.bitmap()[word as usize], bits, shared));
        }
    }

    pub fn mark_written(&self, range: Range<u64>) {
        if range == (0..self.len()) {
            self.regressed.store(false, Relaxed);
            let bitmap = self.bitmap().iter().skip(self.prefix.swap(self.len(), Relaxed) as usize / 64);
            return bitmap.for_each(|word| word.store(u64::MAX, Relaxed));
        }
        let range = range.start.max(self.prefix.load(Relaxed))..range.end.min(self.len());
        words_of(range, &mut |word, bits| set_bits(&self.bitmap()[word as usize], bits, true));
    }

    /// For runs that do not follow which bytes are written.
    pub fn assume_written(&self) {
        if self.prefix.load(Relaxed) != self.len() {
            self.prefix.store(self.len(), Relaxed);
        }
    }

    pub fn mark_unwritten(&self, range: Range<u64>) {
        if !self.has_bitmap() {
            return;
        }
        self.regressed.store(true, SeqCst);
        self.prefix.store(0, SeqCst);
        if self.open_to_host {
            self.write_marks(range.clone());
        }
        self.forget_parts(range.clone());
        words_of(range, &mut |word, bits| _ = self.bitmap()[word as usize].fetch_and(!bits, Relaxed));
    }

    /// Marks these bits of a byte as unwritten. The mark has no room for that, so the host's memory stays written.
    pub fn mark_bits_unwritten(&self, offset: u64, bits: u8) {
        if bits == u8::MAX {
            self.mark_unwritten(offset..offset + 1);
        } else if bits != 0 && !self.open_to_host {
            self.mark_unwritten(offset..offset + 1);
            self.part_written.get_or_init(Box::default);
            self.part_written().map(|mut bytes| bytes.insert(offset, bits));
        }
    }

    fn forget_parts(&self, range: Range<u64>) {
        if let Some(mut bytes) = self.part_written() {
            let within: Vec<u64> = bytes.range(range).map(|(at, _)| *at).collect();
            within.iter().for_each(|at| _ = bytes.remove(at));
        }
    }

    /// Marks everything from `offset`, a multiple of 64, as unwritten. Only while no other core uses the storage.
    pub fn forget_from(&self, offset: u64) {
        self.bitmap().iter().skip(offset as usize / 64).for_each(|word| word.store(0, Relaxed));
        self.forget_parts(offset..u64::MAX);
        self.rescan_from(offset);
    }

    /// Says that the bitmap has lost bits from `offset` on. Only while no other core uses the storage.
    pub fn rescan_from(&self, offset: u64) {
        if self.has_bitmap() {
            self.prefix.store(self.prefix.load(Relaxed).min(offset), Relaxed);
            self.regressed.store(false, Relaxed);
        }
    }
}

#[inline(always)]
fn set_bits(word: &AtomicU64, bits: u64, shared: bool) {
    if bits == u64::MAX {
        word.store(bits, Relaxed);
    } else if !shared {
        word.store(word.load(Relaxed) | bits, Relaxed);
    } else if word.load(Relaxed) & bits != bits {
        word.fetch_or(bits, Relaxed);
    }
}

/// Appends the runs of set bits in a word whose bit 0 stands for `start`, joining them to the last range.
pub fn push_runs(ranges: &mut Vec<Range<u64>>, start: u64, mut bits: u64) {
    while bits != 0 {
        let first = bits.trailing_zeros();
        let end = first + (bits >> first).trailing_ones();
        bits &= u64::MAX.unbounded_shl(end);
        let run = start + u64::from(first)..start + u64::from(end);
        match ranges.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => ranges.push(run),
        }
    }
}
