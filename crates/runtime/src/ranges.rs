//! Sets of bytes, as sorted ranges that do not touch.

use crate::PAGE;
pub use model::merged;
use std::ops::Range;

pub type Ranges = Vec<Range<u64>>;

pub fn single(range: Range<u64>) -> Ranges {
    vec![range]
}

/// The whole pages that hold these bytes.
pub fn pages_of(bytes: Range<u64>) -> Range<u64> {
    bytes.start / PAGE * PAGE..bytes.end.next_multiple_of(PAGE)
}

pub fn common(one: &Range<u64>, other: &Range<u64>) -> Option<Range<u64>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|both| !both.is_empty())
}

pub fn first_overlap(left: &[Range<u64>], right: &[Range<u64>]) -> Option<Range<u64>> {
    let (few, many) = if left.len() <= right.len() { (left, right) } else { (right, left) };
    few.iter().find_map(|range| {
        let other = many.get(many.partition_point(|other| other.end <= range.start))?;
        (other.start < range.end).then(|| range.start.max(other.start)..range.end.min(other.end))
    })
}

pub fn total(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_merge_but_do_not_overlap() {
        assert_eq!(merged(vec![8..12, 0..4, 4..6, 9..10]), [0..6, 8..12]);
        assert_eq!(first_overlap(&[0..4, 8..12], &[4..8, 12..16]), None);
        assert_eq!(first_overlap(&[0..4, 8..12], &[4..7, 11..16, 20..24]), Some(11..12));
    }
}
