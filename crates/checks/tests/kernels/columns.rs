//! Kernels whose threads each keep to a row of a matrix and meet only a few of its words, as a wavefront's do.

use crate::support::{ALL, Bench, USE, bench};
use cuwhy_checks::Options;
use emulator::{Control, Object, Shortcut, Start};
use fastrand::Rng;
use std::sync::Arc;

const BLOCKS: u32 = 24;
const THREADS: u32 = 32;

/// `%d1` points to the start of the thread's row.
fn with_matrix(pitch: u32, body: &str) -> (Bench, Arc<Object>) {
    let start = format!("ld.param.u64 %d1, [input]; mad.wide.u32 %d1, %g, {pitch}, %d1;");
    let mut bench = bench(&format!("{start} {body}"), BLOCKS, THREADS);
    let matrix = bench.memory.allocate(u64::from((BLOCKS * THREADS + 2) * pitch)).unwrap();
    bench.launch.arguments.extend(matrix.base().to_le_bytes());
    (bench, matrix)
}

fn state(object: &Object) -> (Vec<u8>, Vec<std::ops::Range<u64>>) {
    let mut bytes = vec![0; object.size() as usize];
    object.read(0, &mut bytes);
    (bytes, object.unwritten(0..object.size()))
}

#[test]
fn a_launch_that_stores_down_columns_is_undone_to_the_byte() {
    let mut rng = Rng::with_seed(1);
    for round in 0..60 {
        let pitch = rng.choice([1000, 4096, 4100, 9000]).unwrap();
        let mut store =
            |_| format!("st.global.u32 [%d1+{}], %g;", 4 * rng.u32(..if round % 2 == 0 { 20 } else { pitch / 4 }));
        let (mut bench, matrix) = with_matrix(pitch, &(0..1 + round % 3).map(&mut store).collect::<String>());
        for _ in 0..rng.u32(..4) {
            let start = rng.u64(..matrix.size());
            matrix.fill(start, rng.u64(..=matrix.size() - start), rng.u8(1..));
        }
        let before = state(&matrix);
        assert!(bench.faults().is_empty());
        let (after, Bench { memory, launch, .. }) = (state(&matrix), &mut bench);
        for _ in 0..2 {
            memory.rehearse(Start::BeforeLastLaunch, |memory| {
                assert!(state(&matrix) == before, "round {round}");
                cuwhy_checks::run(launch, memory, ALL, &Control::default());
                assert!(state(&matrix) == after, "round {round}");
            });
            assert!(state(&matrix) == after, "round {round}");
        }
        memory.undo_launch();
        assert!(state(&matrix) == before, "round {round}");
    }
}

#[test]
fn diagonals_race_only_where_they_share_a_byte() {
    const PITCH: u32 = 64;
    for (distance, size) in (0..3 * PITCH).step_by(4).flat_map(|distance| [(distance, 32), (distance & !7, 64)]) {
        let load = if size == 32 { "ld.global.u32 %r1" } else { "ld.global.u64 %d2" };
        let body = format!(
            "{load}, [%d1+{}]; cvt.u32.u64 %r2, %d2; add.u32 %r1, %r1, %r2; {USE} st.global.u32 [%d1+4], %g;",
            distance % (2 * PITCH)
        );
        let [fast, exact] = [false, true].map(|exact| {
            let (mut bench, matrix) = with_matrix(PITCH, &body);
            matrix.fill(0, matrix.size(), 0);
            bench.launch.grid[0] = 1;
            bench.run(Options { exact, ..ALL }).outcome
        });
        let bytes = distance % (2 * PITCH)..distance % (2 * PITCH) + size / 8;
        let races = usize::from(bytes.contains(&(PITCH + 4)));
        assert_eq!([fast.faults.len(), exact.faults.len()], [races; 2], "{bytes:?}");
        assert!(races == 1 || fast.shortcuts.of(Shortcut::Owners) == 0 || bytes.contains(&4), "{bytes:?}");
    }
}

#[test]
fn a_store_that_is_repeated_after_a_barrier_is_judged_again() {
    // These leave the block's accesses too irregular to be kept as patterns.
    let store = "st.shared.u32 [%slot], %g;";
    let irregular = "xor.b32 %r2, %slot, 4; st.shared.u32 [%r2+4096], %g; ld.shared.u32 %r3, [%r2+4096];";
    let swap = format!("ld.shared.u32 %r1, [%r2]; {USE}");
    let outcome =
        |rest: &str| bench(&format!("{irregular} {store} {store} bar.sync 0; {rest}"), 2, THREADS).run(ALL).outcome;
    let clean = outcome(&swap);
    assert!(clean.faults.is_empty() && clean.shortcuts.of(Shortcut::Echo) > 0);
    assert_eq!(outcome(&format!("{store} {swap}")).faults.len(), 1);
}
