//! Grids long enough to run by a plan, with one block that differs from the rest.

use crate::support::{ALL, bench, bench_with};
use emulator::FaultKind;

const BLOCKS: u32 = 600;

/// The block of each fault, and its kind.
fn faults_of(body: &str) -> Vec<(u64, FaultKind)> {
    bench(body, BLOCKS, 64).run(ALL).outcome.faults.into_iter().map(|fault| (fault.thread.block, fault.kind)).collect()
}

#[test]
fn planned_blocks_compute_what_interpreted_ones_do() {
    let body = "mov.u32 %r1, 7; setp.ge.u32 %p1, %g, 38000; @%p1 bra LOADED; ld.global.u32 %r1, [%mine]; add.u32 %r1, %r1, %g;
        LOADED: st.shared.u32 [%slot], %r1; bar.sync 0;
        setp.lt.u32 %p1, %t, 5; @%p1 bra KEPT; ld.shared.u32 %r2, [%slot+-20]; add.u32 %r1, %r1, %r2;
        KEPT: shfl.sync.bfly.b32 %r1, %r1, 1, 31, -1; brev.b32 %r1, %r1;
        mov.u32 %r3, %b; setp.lt.u32 %p1, %t, 9; @%p1 add.u32 %r3, %r3, %t; add.u32 %r1, %r1, %r3; st.global.u32 [%mine], %r1;";
    let bench = bench(body, BLOCKS, 64).clean();
    let loaded = |thread: u32| if thread < 38_000 { thread } else { 7 };
    let summed = |thread: u32| loaded(thread) + if thread % 64 < 5 { 0 } else { loaded(thread - 5) };
    for thread in 0..BLOCKS * 64 {
        let added = thread / 64 + if thread % 64 < 9 { thread % 64 } else { 0 };
        assert_eq!(bench.word(thread.into()), summed(thread ^ 1).reverse_bits().wrapping_add(added), "thread {thread}");
    }
}

#[test]
fn a_block_that_skips_its_barrier_is_checked() {
    let faults = faults_of(
        "st.shared.u32 [%slot], %t; setp.ne.u32 %p1, %b, 431; @%p1 bar.sync 0; ld.shared.u32 %r1, [tile]; st.global.u32 [%mine], %r1;",
    );
    assert!(
        matches!(&faults[..], [(431, FaultKind::Objected(race))] if format!("{:?}", race.reason) == "Barrier"),
        "{faults:?}"
    );
}

#[test]
fn equal_stores_in_one_block_say_nothing_of_the_next() {
    let faults = faults_of("setp.eq.u32 %p1, %b, 77; selp.u32 %r1, %t, 0, %p1; st.shared.u32 [tile], %r1;");
    assert!(matches!(faults[..], [(77, FaultKind::Objected(_))]), "{faults:?}");
}

#[test]
fn global_accesses_of_planned_blocks_are_checked() {
    let odd_one = |block: u32, then: &str| faults_of(&format!("setp.eq.u32 %p1, %b, {block}; {then}"));
    let race = odd_one(300, "selp.u64 %d1, -4, 0, %p1; add.u64 %d1, %d1, %mine; st.global.u32 [%d1], %g;");
    assert!(matches!(race[..], [(300, FaultKind::Objected(_))]), "{race:?}");
    let inside = odd_one(
        303,
        "selp.u64 %d1, 4, 0, %p1; add.u64 %d1, %d1, %mine; setp.lt.u32 %p2, %t, 9; mov.u32 %r1, %g; @%p2 ld.global.u32 %r1, [%d1]; st.global.u32 [%mine], %r1;",
    );
    assert!(matches!(inside[..], [(303, FaultKind::Objected(_))]), "{inside:?}");
    let outside = odd_one(301, "selp.u64 %d1, 900000, 0, %p1; add.u64 %d1, %d1, %mine; st.global.u32 [%d1], %g;");
    assert!(matches!(outside[..], [(301, FaultKind::Memory(_))]), "{outside:?}");
    let unwritten = odd_one(
        302,
        "selp.u64 %d1, %fresh, %mine, %p1; ld.global.u32 %r1, [%d1]; add.u32 %r1, %r1, 1; st.global.u32 [%mine], %r1;",
    );
    assert!(matches!(unwritten[..], [(302, FaultKind::Uninitialized(_))]), "{unwritten:?}");
}

#[test]
fn sums_from_all_cores_arrive_and_a_thread_sees_its_own() {
    const BLOCKS: u32 = 4000;
    let body = ".reg .b64 %own; mov.u64 %own, own; mad.wide.u32 %own, %b, 4, %own;
        red.global.add.u32 [counts], %t; red.global.add.u32 [counts+8], -1;
        setp.ne.u32 %p1, %t, 0; @%p1 exit;
        red.global.add.u32 [%own], %b; ld.global.u32 %r1, [%own]; st.global.u32 [%mine], %r1;";
    let variables = ".global .align 4 .b8 counts[12]; .global .align 4 .b8 own[16000];
        .entry copy(.param .u64 to) { .reg .b64 %to; .reg .b32 %r; ld.param.u64 %to, [to];
            ld.global.u32 %r, [counts]; st.global.u32 [%to+4], %r; ld.global.u32 %r, [counts+8]; st.global.u32 [%to+8], %r; }";
    let mut bench = bench_with(variables, body, BLOCKS, 64).clean();
    (bench.launch.kernel, bench.launch.grid, bench.launch.block) =
        (bench.module.kernel("copy").unwrap(), [1; 3], [1; 3]);
    let bench = bench.clean();
    assert_eq!([bench.word(1), bench.word(2)], [BLOCKS * 63 * 32, (BLOCKS * 64).wrapping_neg()]);
    assert!((0..BLOCKS).all(|block| bench.word(u64::from(block) * 64) == block));
}

/// Enough for each core to run long stretches.
const MANY: u32 = 5000;

#[test]
fn stretches_compute_what_single_blocks_do() {
    let threads = MANY * 64;
    // Backwards through memory, with a last block that is not whole.
    let body = format!(
        "setp.ge.u32 %p1, %g, {}; @%p1 exit; sub.u32 %r1, {}, %b; mad.lo.u32 %r1, %r1, 64, %t; mad.wide.s32 %d1, %r1, 4, %data;
        ld.global.u32 %r2, [%d1]; mad.lo.u32 %r2, %g, 3, %r2; st.global.u32 [%d1], %r2;",
        threads - 9,
        MANY - 1
    );
    let bench = bench(&body, MANY, 64).clean().clean();
    for thread in 0..threads {
        let word = (MANY - 1 - thread / 64) * 64 + thread % 64;
        assert_eq!(bench.word(word.into()), if thread < threads - 9 { thread * 6 } else { 0 }, "thread {thread}");
    }
}

#[test]
fn faults_deep_in_a_stretch_are_found() {
    let first_fault = |body: &str| {
        let faults = bench(body, MANY, 64).run(ALL).outcome.faults;
        let [fault] = &faults[..] else { panic!("{body}: {faults:?}") };
        (fault.thread.block, fault.kind.clone())
    };
    let past_the_end = first_fault("st.global.u32 [%mine+256004], %g;");
    assert!(matches!(past_the_end, (3999, FaultKind::Memory(_))), "{past_the_end:?}");
    let wrapped = first_fault(
        "add.u32 %r1, %g, 2147300000; mad.wide.s32 %d1, %r1, 4, %data; st.global.u32 [%d1+-8589200000], %g;",
    );
    assert!(matches!(wrapped, (2869, FaultKind::Memory(_))), "{wrapped:?}");
    // The blocks from 3000 on go back over what the first ones wrote.
    let again = first_fault(
        "setp.ge.u32 %p1, %b, 3000; selp.u64 %d1, -512000, 0, %p1; add.u64 %d1, %d1, %mine; st.global.u32 [%d1], %g;",
    );
    assert!(matches!(again, (3000, FaultKind::Objected(_))), "{again:?}");
    // Only from there on do neighbours overlap, by one word.
    let narrower = first_fault(
        "max.u32 %r1, %b, 3000; sub.u32 %r1, %r1, 3000; mad.wide.s32 %d1, %r1, -4, %mine; st.global.u32 [%d1], %g;",
    );
    assert!(matches!(narrower, (3001, FaultKind::Objected(_))), "{narrower:?}");
}

#[test]
fn a_stretch_ends_where_written_memory_does() {
    let body =
        "mad.wide.u32 %d1, %g, 4, %fresh; ld.global.u32 %r1, [%d1]; add.u32 %r1, %r1, 1; st.global.u32 [%mine], %r1;";
    let mut bench = bench(body, MANY, 64);
    bench.fresh.fill(0, 256 * 3210 + 4, 0);
    let faults = bench.run(ALL).outcome.faults;
    let found: Vec<_> = faults.iter().map(|fault| (fault.thread.block, fault.thread.thread, &fault.kind)).collect();
    assert!(matches!(found[..], [(3210, 1, FaultKind::Uninitialized(_))]), "{found:?}");
}
