//! Grids large enough to be screened by territory, whose blocks write tiles that may or may not overlap.

use crate::support::{ALL, bench};
use emulator::FaultKind;
use fastrand::Rng;
use std::collections::HashSet;

#[derive(Debug)]
struct Tiling {
    grid: [u32; 2],
    block: [u32; 2],
    /// The words that an index moves for a step of one in each of `%tid.x`, `%tid.y`, `%ctaid.x` and `%ctaid.y`.
    steps: [u32; 4],
    first: u32,
    /// Threads further right in the grid write nothing.
    width: u32,
    /// One block's row in the grid, and the words by which its tile is out of place.
    stray: (u32, u32),
}

impl Tiling {
    fn random(rng: &mut Rng) -> Self {
        let (grid, block) =
            ([rng.u32(8..12), rng.u32(8..12)], rng.choice([[16, 4], [32, 2], [8, 8], [32, 1]]).unwrap());
        let width = grid[0] * block[0] - rng.choice([0, 0, 3]).unwrap();
        let slack = rng.choice([0, 0, 0, 5, -1]).unwrap();
        let (across, down) = match rng.bool() {
            true => (1, width.wrapping_add_signed(slack)),
            false => ((grid[1] * block[1]).wrapping_add_signed(slack), 1),
        };
        Self {
            grid,
            block,
            steps: [across, down, across * block[0], down * block[1]],
            first: rng.choice([0, 0, 7]).unwrap(),
            width,
            stray: (rng.u32(..grid[1]), rng.choice([0, 0, 1, down, across * block[0]]).unwrap()),
        }
    }

    fn has_race(&self) -> bool {
        let (mut written, [x, y, across, down]) = (HashSet::new(), self.steps);
        let mut threads =
            (0..self.grid[1] * self.block[1]).flat_map(|row| (0..self.width).map(move |column| (column, row)));
        threads.any(|(column, row)| {
            let block = (column / self.block[0], row / self.block[1]);
            let stray = if block == (3, self.stray.0) { self.stray.1 } else { 0 };
            !written.insert(
                column % self.block[0] * x + row % self.block[1] * y + block.0 * across + block.1 * down + stray,
            )
        })
    }

    fn detected(&self) -> bool {
        let Self { grid, block, steps: [x, y, across, down], first, width, stray: (stray_row, stray) } = *self;
        let body = format!(
            "mov.u32 %r1, %tid.y; mov.u32 %r2, %ctaid.y;
            mad.lo.u32 %r3, %t, {x}, {first}; mad.lo.u32 %r3, %r1, {y}, %r3;
            mad.lo.u32 %r3, %b, {across}, %r3; mad.lo.u32 %r3, %r2, {down}, %r3;
            setp.eq.u32 %p1, %b, 3; setp.eq.and.u32 %p1, %r2, {stray_row}, %p1; selp.u32 %r4, {stray}, 0, %p1;
            add.u32 %r3, %r3, %r4; mad.wide.u32 %d1, %r3, 4, %data;
            mad.lo.u32 %r5, %r2, 16, %b; add.u32 %r5, %r5, 1;
            mad.lo.u32 %r6, %b, {}, %t; setp.lt.u32 %p1, %r6, {width}; @%p1 st.global.u32 [%d1], %r5;",
            block[0]
        );
        let mut bench = bench(&body, 256, 64);
        (bench.launch.grid, bench.launch.block) = ([grid[0], grid[1], 1], [block[0], block[1], 1]);
        let faults = bench.run(ALL).outcome.faults;
        assert!(faults.iter().all(|fault| matches!(fault.kind, FaultKind::Objected(_))), "{faults:?} in {self:?}");
        !faults.is_empty()
    }
}

#[test]
fn tiles_race_exactly_when_they_share_a_word() {
    let mut races = 0;
    for seed in 0..400 {
        let tiling = Tiling::random(&mut Rng::with_seed(seed));
        races += u32::from(tiling.has_race());
        assert_eq!(tiling.detected(), tiling.has_race(), "seed {seed}: {tiling:?}");
    }
    assert!((100..300).contains(&races), "{races} tilings had a race");
}
