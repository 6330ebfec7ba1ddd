//! Loops in which each thread walks along its own row, which may run into its neighbour's.

use crate::support::{ALL, bench};
use cuwhy_checks::Options;
use emulator::{AccessKind, FaultKind};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet};

/// Distances are in words.
#[derive(Debug)]
struct Rows {
    blocks: u32,
    block: [u32; 2],
    /// How far a row's start moves for a step of one in each of `%tid.x`, `%tid.y` and `%ctaid.x`.
    pitches: [u32; 3],
    step: u32,
    turns: u32,
    /// Threads further right stop halfway.
    lasting: u32,
    writes: bool,
}

impl Rows {
    fn random(rng: &mut Rng) -> Self {
        let block = rng.choice([[1, 1], [7, 1], [32, 1], [16, 2]]).unwrap();
        let (step, turns) = (rng.choice([1, 1, 1, 2]).unwrap(), rng.choice([4, 40, 80]).unwrap());
        let mut pitch = |fitting: u32| rng.choice([fitting, fitting, fitting, fitting + 3, fitting - 1, 0]).unwrap();
        let across = pitch(step * turns);
        let down = pitch(across.max(1) * block[0]);
        let pitches = [across, down, pitch(down.max(1) * block[1])];
        let lasting = rng.choice([32, 32, 5]).unwrap();
        Self { blocks: rng.u32(1..=3), block, pitches, step, turns, lasting, writes: rng.u8(..4) != 0 }
    }

    /// The threads that use each word.
    fn users(&self) -> BTreeMap<u32, BTreeSet<[u32; 3]>> {
        let ([width, height], [across, down, along]) = (self.block, self.pitches);
        let mut users = BTreeMap::<_, BTreeSet<_>>::new();
        for thread in 0..self.blocks * width * height {
            let [x, y, block] = [thread % width, thread / width % height, thread / width / height];
            for turn in 0..if x < self.lasting { self.turns } else { self.turns / 2 } {
                users
                    .entry(x * across + y * down + block * along + turn * self.step)
                    .or_default()
                    .insert([x, y, block]);
            }
        }
        users
    }

    fn ptx(&self) -> String {
        let Self { pitches: [across, down, along], step, turns, lasting, .. } = *self;
        let store = if self.writes { "add.u32 %r4, %r4, 1; st.global.u32 [%d1], %r4;" } else { "" };
        format!(
            "mov.u32 %r1, %tid.y; mul.lo.u32 %r2, %t, {across}; mad.lo.u32 %r2, %r1, {down}, %r2;
            mad.lo.u32 %r2, %b, {along}, %r2; mad.wide.u32 %d1, %r2, 4, %data; mov.u32 %r3, 0;
            TURN: ld.global.u32 %r4, [%d1]; {store} add.u64 %d1, %d1, {}; add.u32 %r3, %r3, 1;
            setp.ge.u32 %p1, %t, {lasting}; setp.eq.and.u32 %p1, %r3, {}, %p1; @%p1 ret;
            setp.lt.u32 %p1, %r3, {turns}; @%p1 bra TURN;",
            step * 4,
            turns / 2
        )
    }
}

#[test]
fn rows_race_exactly_when_they_share_a_word_and_leave_an_exact_footprint() {
    let mut races = 0;
    for seed in 0..300 {
        let rows = Rows::random(&mut Rng::with_seed(seed));
        let users = rows.users();
        let has_race = rows.writes && users.values().any(|threads| threads.len() > 1);
        races += u32::from(has_race);
        for footprint in [false, true] {
            let mut bench = bench(&rows.ptx(), 256, 64);
            (bench.launch.grid, bench.launch.block) = ([rows.blocks, 1, 1], [rows.block[0], rows.block[1], 1]);
            let checked = bench.run(Options { footprint: crate::support::footprinted(footprint), ..ALL });
            let faults = &checked.outcome.faults;
            assert!(faults.iter().all(|fault| matches!(fault.kind, FaultKind::Objected(_))), "{faults:?} in {rows:?}");
            assert_eq!(!faults.is_empty(), has_race, "seed {seed}: {rows:?}");
            let kinds: Vec<_> = checked.footprint.iter().map(|touched| touched.kind).collect();
            let wanted = &[AccessKind::Read, AccessKind::Write][..usize::from(footprint) << u8::from(rows.writes)];
            assert_eq!(kinds, wanted, "seed {seed}: {rows:?}");
            for touched in &checked.footprint {
                let words = touched.ranges.iter().flat_map(|bytes| bytes.start as u32 / 4..bytes.end as u32 / 4);
                assert!(words.eq(users.keys().copied()), "seed {seed}: {rows:?}");
            }
        }
    }
    assert!((50..250).contains(&races), "{races} kernels had a race");
}
