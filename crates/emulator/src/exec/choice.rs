//! Which blocks stand for a grid that is too large to run whole.

use super::turns::linear;
use crate::Launch;
use std::collections::BTreeSet;
use std::ops::Range;

/// Of a grid of one row, so many blocks are taken at each place.
const MOST_NEIGHBOURS: u32 = 16;

/// Guards go wrong at the corners and edges of a grid, and blocks race mostly with their neighbours. So each axis gives
/// a run of blocks at its start, its middle and its end.
fn corners_edges_and_middle(grid: [u32; 3]) -> Vec<Range<u64>> {
    let neighbours = match grid.iter().filter(|&&side| side > 1).count() {
        0 | 1 => MOST_NEIGHBOURS,
        2 => 3,
        _ => 2,
    };
    let [across, down, deep] = grid.map(|side| {
        let last_start = side.saturating_sub(neighbours);
        let runs = [0, last_start / 2, last_start].map(|start| start..(start + neighbours).min(side));
        BTreeSet::from_iter(runs.into_iter().flatten())
    });
    let mut turns: Vec<Range<u64>> = Vec::new();
    for (&z, &y) in deep.iter().flat_map(|z| down.iter().map(move |y| (z, y))) {
        for turn in across.iter().map(|&x| linear([x, y, z], grid)) {
            match turns.last_mut() {
                Some(run) if run.end == turn => run.end += 1,
                _ => turns.push(turn..turn + 1),
            }
        }
    }
    turns
}

impl Launch {
    /// The same launch, of which only a few blocks or clusters run.
    pub fn narrowed(&self) -> Launch {
        // Blocks that talk to each other may wait for earlier ones.
        let first = 0..self.turns().min(3 * u64::from(MOST_NEIGHBOURS));
        let chosen = if self.kernel.program.communicates {
            vec![first]
        } else {
            corners_edges_and_middle(self.cluster_counts())
        };
        Launch { chosen: Some(chosen.into()), ..self.clone() }
    }

    /// As [`Launch::narrowed`], for blocks that take long: only the first and the last run.
    pub fn narrowed_to_ends(&self) -> Launch {
        let last = if self.kernel.program.communicates { self.turns().min(2) } else { self.turns() } - 1;
        let ends = BTreeSet::from([0, last]).into_iter().map(|turn| turn..turn + 1);
        Launch { chosen: Some(ends.collect()), ..self.clone() }
    }

    pub fn running_blocks(&self) -> u64 {
        let turns = |chosen: &[Range<u64>]| chosen.iter().map(|run| run.end - run.start).sum::<u64>();
        self.chosen.as_deref().map_or(self.blocks(), |chosen| turns(chosen) * u64::from(self.cluster_size()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flat(grid: [u32; 3]) -> Vec<u64> {
        corners_edges_and_middle(grid).into_iter().flatten().collect()
    }

    #[test]
    fn a_row_gives_its_ends_and_its_middle() {
        assert_eq!(corners_edges_and_middle([1000, 1, 1]), [0..16, 492..508, 984..1000]);
        assert_eq!(flat([1, 20, 1]), Vec::from_iter(0..20));
    }

    #[test]
    fn a_box_gives_each_corner_with_a_neighbour_along_each_axis() {
        let grid = [50, 60, 70];
        let turns = flat(grid);
        assert_eq!(turns.len(), 216);
        for block in [[0, 0, 0], [49, 59, 69], [48, 59, 69], [49, 58, 69], [49, 59, 68], [0, 59, 0], [24, 29, 34]] {
            assert!(turns.contains(&linear(block, grid)), "{block:?}");
        }
    }
}
