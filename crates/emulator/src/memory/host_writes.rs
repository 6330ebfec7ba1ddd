//! Learns which bytes of pinned and managed memory the host has written, though its stores are not seen.
//!
//! Such memory starts out filled with a mark. A word that still holds it when the device looks is unwritten. CUDA does
//! not clear this memory, so a correct program cannot tell. Read as any float type, the mark is nearly zero.

use super::Storage;
use super::written::LINE;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const MARK: [u8; 4] = [0xa7, 0x9d, 0xb5, 0x91];
/// In more random data than this, a lone word may equal the mark by chance.
const TRUSTED_BYTES: u64 = 64 << 10;

/// The mark's byte at an offset.
pub fn mark_at(offset: u64) -> u8 {
    MARK[offset as usize % MARK.len()]
}

impl Storage {
    pub(super) fn write_marks(&self, range: Range<u64>) {
        const PIECE: usize = 4096;
        let length = PIECE.min((range.end - range.start) as usize);
        let marks: Vec<u8> = (range.start..).take(length).map(mark_at).collect();
        for start in range.clone().step_by(PIECE) {
            self.write(start, &marks[..PIECE.min((range.end - start) as usize)]);
        }
    }

    /// Learns whole pages of lines from `line` on, while the host has overwritten every mark in them. That is several
    /// times as fast as `learn`. Returns the first line that it leaves.
    pub(super) fn learn_pages(&self, mut line: usize) -> usize {
        const LINES: usize = 64;
        let is_whole = |line: usize| (line + LINES) as u64 * LINE <= self.len();
        while is_whole(line) {
            let words = &self.bitmap()[line..line + LINES];
            // Where the device has written a part of a word, the rest of it may still hold the mark.
            let is_plain = |word: &AtomicU64| matches!(word.load(Relaxed), 0 | u64::MAX);
            if !words.iter().all(is_plain) || self.holds_word(line as u64 * LINE, LINES as u64 * LINE, MARK) {
                break;
            }
            words.iter().for_each(|word| word.store(u64::MAX, Relaxed));
            line += LINES;
        }
        line
    }

    /// A word of the bitmap, brought up to date.
    #[cold]
    pub(super) fn learn(&self, line: usize) -> u64 {
        let (start, known) = (line as u64 * LINE, self.bitmap()[line].load(Relaxed));
        let mut bytes = [0; LINE as usize];
        // Too few bytes are left after the last whole word to tell data from the mark, so they count as written.
        self.read(start, &mut bytes[..(LINE.min(self.len() - start) / 4 * 4) as usize]);
        let (words, mut marked) = (bytes.as_chunks::<4>().0, 0u64);
        if known == 0 && !words.iter().fold(false, |found, word| found | (*word == MARK)) {
            self.bitmap()[line].store(u64::MAX, Relaxed);
            return u64::MAX;
        }
        for (index, word) in words.iter().enumerate() {
            let open = !known >> (index * 4) & 0xf;
            if (0..4).all(|byte| open >> byte & 1 == 0 || word[byte] == MARK[byte]) {
                marked |= open << (index * 4);
            }
        }
        let is_inner = line != 0 && start + LINE < self.len();
        if self.len() > TRUSTED_BYTES && is_inner && known == 0 && marked.count_ones() == 4 {
            marked = 0;
        }
        self.bitmap()[line].fetch_or(!marked, Relaxed) | !marked
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: u64 = 40_000;

    /// The host has written all of it but `gap`.
    fn written_around(gap: Range<u64>) -> Storage {
        let mut storage = Storage::new(BYTES).unwrap();
        storage.open_to_host = true;
        storage.write_marks(0..BYTES);
        storage.fill(0, gap.start, 1);
        storage.fill(gap.end, BYTES - gap.end, 1);
        storage
    }

    #[test]
    fn one_word_that_the_host_left_out_is_found_among_written_pages() {
        for start in [0, 64, 4092, 4096, 20_000, BYTES - 4] {
            let storage = written_around(start..start + 4);
            assert_eq!(storage.written_prefix(), start);
            assert_eq!(storage.unwritten(0..BYTES), vec![start..start + 4; 1]);
        }
        assert_eq!(written_around(0..0).written_prefix(), BYTES);
    }

    #[test]
    fn the_rest_of_a_word_stays_unwritten_when_the_device_writes_one_byte() {
        let storage = written_around(20_000..20_004);
        storage.put(20_000, 1, 7);
        storage.mark_range(20_000..20_001, false);
        assert_eq!(storage.written_prefix(), 20_001);
    }
}
