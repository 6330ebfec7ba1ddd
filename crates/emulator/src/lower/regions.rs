//! Marks the parts of a function that native code might run: each plain loop, and each pair of them.
//!
//! The compiler unrolls a loop into a pair, for whole groups of rounds and for those left over. A thread that runs both
//! in one go reads its data in order, which prefetching depends on.

use crate::code::{Code, Op};
use crate::native::{self, Region};
use analysis::Layout;
use std::ops::Range;

/// How many segments before a pair may decide which of its loops run.
const LONGEST_LEAD_IN: usize = 4;
const MOST_ACCESSES_BETWEEN: usize = 1;

/// Puts a `Code::Loop` at the start of each region. The ranges that it returns are of `layout.order`.
pub(super) fn mark(bodies: &mut [Vec<Op>], successors: &[Vec<usize>], layout: &Layout) -> Vec<Region> {
    let ops = |range: Range<usize>| layout.order[range].iter().flat_map(|&segment| &bodies[segment]);
    let is_plain = |range: &Range<usize>| {
        ops(range.clone()).enumerate().all(|(count, op)| count < native::MAX_OPS && native::is_plain(&op.code))
    };
    // Threads would take their turns at these one by one, though nothing is gained there.
    let is_brief = |range| ops(range).filter(|op| op.code.memory().is_some()).count() <= MOST_ACCESSES_BETWEEN;
    let mut predecessors = vec![Vec::new(); bodies.len()];
    for (position, &segment) in layout.order.iter().enumerate() {
        successors[segment].iter().for_each(|&next| predecessors[next].push(position));
    }
    let entered_only_from = |position: usize, range: Range<usize>| {
        predecessors[layout.order[position]].iter().all(|from| range.contains(from))
    };
    let has_one_entry = |span: &Range<usize>| {
        entered_only_from(span.start, 0..span.start)
            && span.clone().skip(1).all(|position| entered_only_from(position, span.clone()))
    };
    let pair = |(first, second): (&Range<usize>, &Range<usize>)| {
        let starts = (0..first.start).rev().take(LONGEST_LEAD_IN);
        // That it is plain comes first, since that bounds the span's length.
        let span = starts.map(|start| start..second.end).take_while(is_plain).find(has_one_entry)?;
        (is_brief(span.start..first.start) && is_brief(first.end..second.start))
            .then(|| Region { span, loops: vec![first.clone(), second.clone()] })
    };
    let single = |span: &Range<usize>| is_plain(span).then(|| Region { span: span.clone(), loops: vec![span.clone()] });
    let neighbours =
        layout.loops.iter().zip(layout.loops.iter().skip(1)).filter(|(first, second)| first.end <= second.start);
    let regions: Vec<_> = layout.loops.iter().filter_map(single).chain(neighbours.filter_map(pair)).collect();
    for (region, number) in regions.iter().zip(0..) {
        let (code, header) = (Code::Loop(number), &mut bodies[layout.order[region.span.start]]);
        header.insert(0, Op::new(code, &[], &[], header[0].site));
    }
    regions
}
