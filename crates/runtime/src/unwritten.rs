//! Judges the bytes that a copy takes to the host though nothing has written them.
//!
//! What the host does with them is not seen, so the verdict rests on their shape and on the launch that wrote the rest.

use crate::ranges::{self, Ranges};
use model::Verdict;
use std::ops::Range;

/// The strictest alignment of a built-in type.
const MOST_ALIGNMENT: u64 = 16;
/// A longer copy whose only gap is at its end is taken for an array that lacks its last element.
const LARGEST_LONE_STRUCT: u64 = 128;
const MOST_GAPS_PER_STRUCT: usize = 8;
/// A repeating gap of this size and at least half its period is more likely work left undone than unused fields.
const LARGE_GAP: u64 = 128;
/// With fewer stretches than this, no shape can be told.
const SHAPED: usize = 3;

/// What is kept of the last launch that wrote to an allocation.
#[derive(Clone)]
pub struct Producer {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub arguments: Vec<u8>,
    /// The size of one of its stores to it.
    pub store_bytes: u64,
}

impl Producer {
    fn is_given(&self, number: u64) -> bool {
        self.arguments.as_chunks().0.iter().any(|word| u64::from(u32::from_le_bytes(*word)) == number)
    }

    /// Whether it was told both how long a row is and how much of it to write.
    fn knows_of_pitch(&self, written: u64, period: u64) -> bool {
        let in_units = |bytes: u64| [1, self.store_bytes].iter().any(|unit| self.is_given(bytes / unit));
        in_units(written) && in_units(period)
    }

    /// Whether the written part of each row ends just where the threads do.
    fn runs_out_of_threads(&self, written: u64, period: u64) -> bool {
        (0..2).any(|axis| {
            let (threads, block) =
                (u64::from(self.grid[axis]) * u64::from(self.block[axis]), u64::from(self.block[axis]));
            let each = written / threads;
            threads > 1
                && written.is_multiple_of(threads)
                && period.is_multiple_of(each)
                && (self.is_given(period / each) || period / each - threads < block)
        })
    }

    fn has_a_thread_for_each(&self, bytes: u64) -> bool {
        let threads = crate::shape::volume(self.grid).saturating_mul(crate::shape::volume(self.block));
        threads >= bytes / self.store_bytes
    }
}

/// What is known of how an allocation was written.
#[derive(Default)]
pub struct History<'a> {
    /// The width and pitch of pitched memory.
    pub rows: Option<(u64, u64)>,
    pub producer: Option<&'a Producer>,
    /// A kernel chose by its data where to write.
    pub sparse: bool,
    /// A library computed some of it from unwritten values.
    pub garbage: bool,
}

/// The `gaps` in `copied` that may be worth a finding.
pub fn judge(mut gaps: Ranges, copied: &Range<u64>, history: &History) -> Option<(Ranges, Verdict)> {
    if let Some((width, pitch)) = history.rows {
        gaps.retain(|gap| gap.start % pitch < width || gap.end > gap.start.next_multiple_of(pitch));
    }
    // A struct starts with a member, never with padding.
    let starts_written = gaps.first()?.start > copied.start;
    let repeating = repetition(&gaps, copied).filter(|_| starts_written);
    let verdict = if let Some((period, unused)) = repeating {
        let written = gaps[0].start - copied.start;
        let is_large = unused >= LARGE_GAP && 2 * unused >= period;
        let producer = history.producer.filter(|_| !history.sparse);
        let is_mistake = producer.is_some_and(|producer| {
            !producer.knows_of_pitch(written, period) && (is_large || producer.runs_out_of_threads(written, period))
        });
        Verdict { is_mistake, period: Some(period) }
    } else if starts_written && is_padding(&gaps, copied) {
        Verdict { is_mistake: false, period: Some(MOST_ALIGNMENT) }
    } else if history.garbage {
        Verdict { is_mistake: true, period: None }
    } else if history.sparse {
        // A compaction fills its output from the start, and says elsewhere how far.
        if gaps.len() == 1 && gaps[0].end == copied.end {
            return None;
        }
        Verdict { is_mistake: false, period: None }
    } else {
        // A thread that exists and does not write has been told not to, as at a border or above a diagonal.
        let is_declined =
            |producer: &Producer| producer.has_a_thread_for_each(copied.end - copied.start) || is_wedge(&gaps);
        Verdict { is_mistake: gaps.len() < SHAPED || !history.producer.is_some_and(is_declined), period: None }
    };
    Some((gaps, verdict))
}

/// Padding is shorter than the alignment that it ends at.
fn is_padding(gaps: &[Range<u64>], copied: &Range<u64>) -> bool {
    let aligns = |gap: &Range<u64>| {
        let alignment = (gap.end - gap.start + 1).next_power_of_two();
        alignment <= MOST_ALIGNMENT && gap.end.is_multiple_of(alignment)
    };
    let lacks_last = gaps[0].end == copied.end && copied.end - copied.start > LARGEST_LONE_STRUCT;
    gaps.iter().all(aligns) && !lacks_last
}

/// The period, and the unwritten bytes in each, of gaps that repeat throughout: unused fields, or the ends of rows.
fn repetition(gaps: &[Range<u64>], copied: &Range<u64>) -> Option<(u64, u64)> {
    (1..=MOST_GAPS_PER_STRUCT.min(gaps.len() / 2)).find_map(|count| {
        let period = gaps[count].start - gaps[0].start;
        let spans = gaps[0].start - copied.start < period && copied.end - gaps[gaps.len() - 1].end < period;
        let shifted = |(gap, next): (&Range<u64>, &Range<u64>)| *next == (gap.start + period..gap.end + period);
        (spans && gaps.iter().zip(&gaps[count..]).all(shifted)).then(|| (period, ranges::total(&gaps[..count])))
    })
}

/// Whether most gaps are longer or shorter than the one before by the same step, as the rows of a triangle are.
fn is_wedge(gaps: &[Range<u64>]) -> bool {
    let length = |gap: &Range<u64>| (gap.end - gap.start) as i64;
    let steps: Vec<i64> = gaps.windows(2).map(|pair| length(&pair[1]) - length(&pair[0])).collect();
    2 * steps.windows(2).filter(|pair| pair[0] != 0 && pair[0] == pair[1]).count() >= steps.len() - 1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ranges::single;

    fn every(period: u64, gap: Range<u64>, bytes: u64) -> Ranges {
        (0..bytes / period).map(|index| index * period + gap.start..index * period + gap.end).collect()
    }

    /// Of floats, written by this many threads along x, in blocks of 16.
    fn is_mistake(gaps: Ranges, bytes: u64, threads: u32, arguments: &[u32]) -> bool {
        let arguments = arguments.iter().flat_map(|number| number.to_le_bytes()).collect();
        let producer = Producer { grid: [threads / 16, 1, 1], block: [16, 1, 1], arguments, store_bytes: 4 };
        judge(gaps, &(0..bytes), &History { producer: Some(&producer), ..History::default() }).unwrap().1.is_mistake
    }

    #[test]
    fn padding_pitch_and_triangles_are_no_mistakes() {
        assert!(!is_mistake(every(16, 1..8, 1600), 1600, 112, &[]));
        assert!(!is_mistake(single(12..16), 16, 16, &[]));
        assert!(!is_mistake(every(400, 384..400, 4000), 4000, 96, &[96, 100]));
        assert!(!is_mistake((0..15).map(|row| row * 68 + 4..row * 64 + 64).collect(), 1024, 16, &[16]));
    }

    #[test]
    fn missing_results_are() {
        assert!(is_mistake(single(0..4), 4, 16, &[]));
        assert!(is_mistake(single(3996..4000), 4000, 1008, &[]));
        assert!(is_mistake(every(1024, 512..1024, 8192), 8192, 16, &[]));
        assert!(is_mistake(every(400, 384..400, 4000), 4000, 96, &[100]));
    }

    #[test]
    fn pitched_rows_count_only_up_to_their_width() {
        let (mut gaps, history) =
            (every(512, 100..512, 2048), History { rows: Some((100, 512)), ..History::default() });
        assert!(judge(gaps.clone(), &(0..2048), &history).is_none());
        gaps[2].end = 2048;
        gaps.pop();
        assert_eq!(judge(gaps, &(0..2048), &history).unwrap().0, single(1124..2048));
    }
}
