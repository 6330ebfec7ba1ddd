//! Grids large enough to be screened by territory, whose blocks copy tiles or bricks that may or may not overlap.

use crate::support::{ALL, bench};
use emulator::{FaultKind, Shortcut};
use fastrand::Rng;
use std::collections::HashSet;

/// The words of the input, and of the output.
const WORDS: u32 = 1 << 16;

#[derive(Debug)]
struct Tiling {
    grid: [u32; 3],
    block: [u32; 3],
    /// Threads that are further along an axis of the grid do nothing.
    size: [u32; 3],
    /// The words that an index moves for a step along each axis.
    steps: [u32; 3],
    first: u32,
    /// One block, and the words by which its tile is out of place.
    stray: ([u32; 3], u32),
}

impl Tiling {
    fn random(rng: &mut Rng) -> Self {
        let flat = [[16, 4, 1], [32, 2, 1], [8, 8, 1], [32, 1, 1]];
        let block = rng.choice([flat, [[8, 4, 2], [4, 4, 4], [16, 2, 2], [8, 1, 4]]].concat()).unwrap();
        let grid = if block[2] == 1 { [rng.u32(8..12), rng.u32(8..12), 1] } else { [(); 3].map(|()| rng.u32(4..7)) };
        let size: [u32; 3] = std::array::from_fn(|axis| {
            grid[axis] * block[axis] - rng.choice([0, 0, 1, 3]).unwrap().min(block[axis] - 1)
        });
        let (mut steps, mut step) = ([0; 3], 1);
        for axis in rng.choice([[0, 1, 2], [0, 1, 2], [1, 0, 2], [0, 2, 1]]).unwrap() {
            steps[axis] = step;
            step *= size[axis].wrapping_add_signed(rng.choice([0, 0, 0, 0, 0, 5, -1]).unwrap()).max(1);
        }
        let distance = rng.choice([0, 0, 0, 0, 1, steps[1], steps[2], steps[0] * block[0]]).unwrap();
        let first = rng.choice([0, 0, 7]).unwrap();
        Self { grid, block, size, steps, first, stray: (grid.map(|side| rng.u32(..side)), distance) }
    }

    /// The word of each thread.
    fn words(&self) -> Vec<u32> {
        let [width, height, depth] = self.size;
        let points = (0..width * height * depth).map(|n| [n % width, n / width % height, n / width / height]);
        let word = |point: [u32; 3]| {
            let is_stray = (0..3).all(|axis| point[axis] / self.block[axis] == self.stray.0[axis]);
            let along = (0..3).map(|axis| point[axis] * self.steps[axis]);
            self.first + along.sum::<u32>() + if is_stray { self.stray.1 } else { 0 }
        };
        points.map(word).collect()
    }

    /// Each thread adds its block's number to a word of the input, and stores that in the same word of the output.
    fn code(&self) -> String {
        let along = |(axis, name): (usize, char)| {
            format!(
                "mov.u32 %r1, %tid.{name}; mov.u32 %r2, %ctaid.{name}; mad.lo.u32 %r1, %r2, {}, %r1;
                setp.lt.and.u32 %p1, %r1, {}, %p1; setp.eq.and.u32 %p2, %r2, {}, %p2;
                mad.lo.u32 %r3, %r1, {}, %r3; mad.lo.u32 %r5, %r5, 16, %r2;",
                self.block[axis], self.size[axis], self.stray.0[axis], self.steps[axis]
            )
        };
        format!(
            "setp.eq.u32 %p1, 0, 0; setp.eq.u32 %p2, 0, 0; mov.u32 %r3, {}; mov.u32 %r5, 0; {}
            selp.u32 %r4, {}, 0, %p2; add.u32 %r3, %r3, %r4; @!%p1 bra END;
            mad.wide.u32 %d1, %r3, 4, %data; ld.global.u32 %r6, [%d1]; add.u32 %r6, %r6, %r5;
            mad.wide.u32 %d2, %r3, 4, %fresh; st.global.u32 [%d2], %r6; END:",
            self.first,
            "xyz".chars().enumerate().map(along).collect::<String>(),
            self.stray.1
        )
    }

    /// Whether a race was found, and whether the bitmaps were needed.
    fn run(&self) -> (bool, bool) {
        let mut bench = bench(&self.code(), WORDS / 64, 64);
        bench.data.write(0, &Vec::from_iter((0..WORDS).flat_map(|word| (word << 16).to_le_bytes())));
        (bench.launch.grid, bench.launch.block) = (self.grid, self.block);
        let outcome = bench.run(ALL).outcome;
        assert!(outcome.faults.iter().all(|fault| matches!(fault.kind, FaultKind::Objected(_))), "{self:?}");
        for word in self.words() {
            let mut upper_half = [0; 2];
            bench.fresh.read(u64::from(word) * 4 + 2, &mut upper_half);
            assert_eq!(u32::from(u16::from_le_bytes(upper_half)), word, "{self:?}");
        }
        (!outcome.faults.is_empty(), outcome.shortcuts.of(Shortcut::Territory) == 0)
    }
}

#[test]
fn tiles_race_exactly_when_they_share_a_word() {
    let mut races = 0;
    for seed in 0..600 {
        let tiling = Tiling::random(&mut Rng::with_seed(seed));
        let has_race = HashSet::<u32>::from_iter(tiling.words()).len() < tiling.words().len();
        races += u32::from(has_race);
        assert_eq!(tiling.run().0, has_race, "seed {seed}: {tiling:?}");
    }
    assert!((150..450).contains(&races), "{races} tilings had a race");
}

#[test]
fn short_rows_and_bricks_need_no_bitmaps() {
    for (grid, block, size) in [([9, 9, 1], [8, 8, 1], [70, 69, 1]), ([5, 5, 5], [8, 4, 2], [37, 18, 9])] {
        let steps = [1, size[0], size[0] * size[1]];
        assert_eq!(Tiling { grid, block, size, steps, first: 0, stray: ([0; 3], 0) }.run(), (false, false));
    }
}
