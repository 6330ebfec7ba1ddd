//! A fault that a large launch has everywhere is looked at in a few blocks, and must hide no other.

use crate::support::{ALL, Bench, bench};
use cuwhy_checks::race::{Missing, Race};
use emulator::{Fault, FaultKind, Shortcut, Target};

const BLOCKS: u32 = 2000;
const THREADS: u32 = 256;

/// No thread has this number.
const USE: &str = "setp.eq.u32 %p9, %r1, 0x7fffffff; @%p9 trap;";
const RACE_IN_TILE: &str = "st.shared.u32 [%slot], %g; xor.b32 %r2, %slot, 128; ld.shared.u32 %r1, [%r2];";
const READ_UNWRITTEN: &str = "mad.wide.u32 %d1, %g, 4, %fresh; ld.global.u32 %r3, [%d1]; mul.lo.u32 %r3, %r3, %r3;
    setp.eq.u32 %p2, %r3, 77; @%p2 trap;";

fn in_last_block(label: &str, deed: &str) -> String {
    format!("setp.ne.u32 %p3, %b, {}; @%p3 bra {label}; {deed} {label}:", BLOCKS - 1)
}

/// Of a launch that has been sampled.
fn faults(mut bench: Bench) -> Vec<Fault> {
    let outcome = bench.run(ALL).outcome;
    assert_eq!(outcome.shortcuts.of(Shortcut::Sample), 1);
    outcome.faults
}

#[test]
fn a_race_everywhere_is_counted_in_the_first_blocks() {
    let found = faults(bench(&format!("{RACE_IN_TILE} {USE}"), BLOCKS, THREADS));
    let [fault] = &found[..] else { panic!("{found:?}") };
    assert_eq!((Race::of(fault).unwrap().missing, fault.thread.block), (Missing::Barrier, 0));
    assert!(fault.spread.is_partial && (2..BLOCKS.into()).contains(&fault.spread.blocks), "{:?}", fault.spread.blocks);
}

#[test]
fn a_small_launch_is_counted_in_full() {
    let found = bench(&format!("{RACE_IN_TILE} {USE}"), 20, THREADS).run(ALL).outcome.faults;
    assert_eq!(
        found.iter().map(|fault| (fault.spread.is_partial, fault.spread.blocks)).collect::<Vec<_>>(),
        [(false, 20)]
    );
}

#[test]
fn a_race_on_another_array_in_the_last_block_is_found_too() {
    let late = in_last_block("A", "st.global.u32 [%data], %g;");
    let body = &format!("\n.loc 1 1 1\n{RACE_IN_TILE} {USE}\n.loc 1 2 1\n{late}");
    let found = faults(crate::support::bench_with(".file 1 \"k.cu\"", body, BLOCKS, THREADS));
    let is_global = |fault: &Fault| matches!(Race::of(fault).unwrap().target, Target::Object(_));
    assert_eq!(found.iter().map(is_global).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn a_race_between_blocks_outweighs_one_within_them_however_late() {
    let within =
        "st.global.u32 [%mine], %g; xor.b32 %r2, %g, 32; mad.wide.u32 %d1, %r2, 4, %data; ld.global.u32 %r1, [%d1];";
    let late = in_last_block("A", "ld.global.u32 %r1, [%data];");
    let found = faults(bench(&format!("{within} {USE} {late} {USE}"), BLOCKS, THREADS));
    assert_eq!(found.iter().map(|fault| Race::of(fault).unwrap().missing).collect::<Vec<_>>(), [Missing::GridOrder]);
}

#[test]
fn a_racing_value_that_only_the_last_block_uses_is_found() {
    let mut bench = bench(
        &format!("st.shared.u32 [%slot], 0; bar.sync 0; {RACE_IN_TILE} {}", in_last_block("A", USE)),
        600,
        THREADS,
    );
    assert!(bench.faults().is_empty());
    bench.launch.grid[0] = BLOCKS;
    bench.race();
}

#[test]
fn unwritten_memory_everywhere_is_counted_in_one_block_and_hides_no_overrun() {
    let late = in_last_block("A", "st.global.u32 [%mine+1024], %g;");
    let found = faults(bench(&format!("{READ_UNWRITTEN} {late}"), BLOCKS, THREADS));
    let [unwritten, overrun] = &found[..] else { panic!("{found:?}") };
    assert!(matches!((&unwritten.kind, &overrun.kind), (FaultKind::Uninitialized(_), FaultKind::Memory(_))));
    let counts = |fault: &Fault| (fault.spread.is_partial, fault.spread.threads, fault.thread.block);
    assert_eq!([unwritten, overrun].map(counts), [(true, 256, 0), (false, 256, 1999)]);
}

#[test]
fn a_wrong_mask_everywhere_is_counted_in_one_block_and_hides_no_other() {
    let shuffle =
        |line| format!("\n.loc 1 {line} 1\nshfl.sync.down.b32 %r1, %g, 8, 31, 0xffff; mul.lo.u32 %r1, %r1, %r1; {USE}");
    let body = &format!("{} {}", shuffle(1), in_last_block("A", &shuffle(2)));
    let found = faults(crate::support::bench_with(".file 1 \"k.cu\"", body, BLOCKS, THREADS));
    assert!(found.iter().all(|fault| matches!(fault.kind, FaultKind::WarpMask(_))), "{found:?}");
    let counts = |fault: &Fault| (fault.spread.is_partial, fault.thread.block);
    assert_eq!(found.iter().map(counts).collect::<Vec<_>>(), [(true, 0), (false, 1999)]);
}
