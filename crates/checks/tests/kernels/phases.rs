//! Cooperative launches, whose grid barriers the screen follows without a shadow.

use crate::support::{ALL, Bench, USE, bench};
use cuwhy_checks::Options;
use cuwhy_checks::race::{Missing, Race};
use emulator::{Outcome, Shortcut};

const BLOCKS: u32 = 70;
const THREADS: u32 = 64;

/// As cooperative groups do it. `between` comes after the block has arrived, and before it has waited.
fn grid_barrier(label: &str, between: &str) -> String {
    format!(
        "mov.b32 %r6, %envreg2; mov.b32 %r7, %envreg1; mov.b64 %d8, {{%r6, %r7}};
        bar.sync 0; setp.ne.u32 %p7, %t, 0; @!%p7 atom.add.release.gpu.u32 %r8, [%d8], 1;
        {between}
        @%p7 bra {label}END; div.u32 %r8, %r8, {BLOCKS};
        {label}: ld.acquire.gpu.u32 %r7, [%d8]; div.u32 %r7, %r7, {BLOCKS}; setp.eq.u32 %p6, %r7, %r8; @%p6 bra {label};
        {label}END: bar.sync 0;"
    )
}

const WRITE_OWN: &str = "add.u32 %r0, %r1, %g; st.global.u32 [%mine], %r0;";

fn read_next_block(load: &str) -> String {
    let all = BLOCKS * THREADS;
    format!(
        "add.u32 %r2, %g, {THREADS}; rem.u32 %r2, %r2, {all}; mad.wide.u32 %d1, %r2, 4, %data; {load}.u32 %r1, [%d1]; {USE}"
    )
}

/// After seeing that the exact run has the same faults and results.
#[track_caller]
fn both_ways(steps: &[&str]) -> Outcome {
    let [(fast, outcome), (exact, _)] = [false, true].map(|exact| {
        let mut bench: Bench = bench(&format!("mov.u32 %r1, 0; {}", steps.join("\n")), BLOCKS, THREADS);
        bench.launch.cooperative = true;
        let outcome = bench.run(Options { exact, ..ALL }).outcome;
        let words: Vec<u32> = (0..BLOCKS * THREADS).map(|index| bench.word(index.into())).collect();
        ((words, format!("{:?}", outcome.faults)), outcome)
    });
    assert_eq!(fast, exact);
    outcome
}

fn missing(outcome: &Outcome) -> Vec<Missing> {
    outcome.faults.iter().map(|fault| Race::of(fault).unwrap().missing).collect()
}

#[test]
fn barriers_order_blocks_without_a_shadow() {
    let (read, [first, second]) = (read_next_block("ld.global"), ["A", "B"].map(|label| grid_barrier(label, "")));
    let outcome = both_ways(&[WRITE_OWN, &first, &read, &second, WRITE_OWN]);
    assert_eq!((outcome.faults.len(), outcome.shortcuts.of(Shortcut::GridPhase)), (0, 2));
}

#[test]
fn a_race_within_a_later_phase_is_found() {
    let outcome = both_ways(&[WRITE_OWN, &grid_barrier("A", ""), &read_next_block("ld.global"), WRITE_OWN]);
    assert_eq!(missing(&outcome).len(), 1);
}

#[test]
fn a_write_between_arriving_and_waiting_is_not_ordered() {
    let outcome = both_ways(&[&grid_barrier("A", WRITE_OWN), &read_next_block("ld.global")]);
    assert_eq!(missing(&outcome).len(), 1);
}

#[test]
fn the_read_only_cache_does_not_see_an_earlier_phase() {
    let outcome = both_ways(&[WRITE_OWN, &grid_barrier("A", ""), &read_next_block("ld.global.nc")]);
    assert_eq!(missing(&outcome), [Missing::Coherence]);
}
