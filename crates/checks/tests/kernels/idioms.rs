//! Each rule of docs/races.md, with the nearest mistake beside it.

use crate::support::{ALL, Bench, USE, bench, bench_with};
use cuwhy_checks::race::Missing;
use emulator::{AccessKind, FaultKind, Reason, Usage, WarpMaskFault};

fn locked(acquire: &str, release: &str) -> Bench {
    let body = format!(
        "SPIN: atom.global.cas.b32 %r1, [%data+4], 0, 1; setp.ne.u32 %p1, %r1, 0; @%p1 bra SPIN; {acquire}
        ld.global.u32 %r2, [%data]; add.u32 %r2, %r2, 1; st.global.u32 [%data], %r2;
        {release} atom.global.exch.b32 %r1, [%data+4], 0;"
    );
    bench(&body, 3, 40)
}

#[test]
fn a_lock_needs_both_fences_at_the_right_scope() {
    assert_eq!(locked("membar.gl;", "membar.gl;").clean().word(0), 120);
    assert!(matches!(locked("membar.gl;", "").race(), Missing::ReleaseFence { .. }));
    assert!(matches!(locked("", "membar.gl;").race(), Missing::AcquireFence { .. }));
    assert!(matches!(locked("membar.cta;", "membar.cta;").race(), Missing::ReleaseFence { .. }));
}

fn last_block(before_count: &str) -> Bench {
    let body = format!(
        "st.global.u32 [%mine+4], %g; {before_count}
        setp.ne.u32 %p1, %t, 0; @%p1 bra COUNTED; atom.global.inc.u32 %r1, [%data], 99; st.shared.u32 [tile], %r1;
        COUNTED: bar.sync 0; ld.shared.u32 %r1, [tile]; setp.ne.u32 %p1, %r1, 4; @%p1 ret;
        mad.wide.u32 %d1, %t, 4, %data; ld.global.u32 %r1, [%d1+4]; {USE}"
    );
    bench(&body, 5, 64)
}

#[test]
fn the_last_block_may_read_what_the_others_fenced() {
    last_block("membar.gl; bar.sync 0;").clean();
    last_block("bar.sync 0; setp.eq.u32 %p1, %t, 0; @%p1 membar.gl;").clean();
    assert!(matches!(last_block("bar.sync 0;").race(), Missing::ReleaseFence { .. }));
}

#[test]
fn only_the_last_ticket_may_reset_its_counter() {
    let reset_by = |ticket: u32| {
        let draw = "setp.ne.u32 %p1, %t, 0; @%p1 ret; atom.global.inc.u32 %r1, [%data], 99;";
        bench(&format!("{draw} setp.eq.u32 %p1, %r1, {ticket}; @%p1 st.global.u32 [%data], 50;"), 5, 64)
    };
    reset_by(4).clean();
    assert_eq!(reset_by(2).race(), Missing::GridOrder);
}

#[test]
fn stores_race_only_if_their_values_differ() {
    bench("st.global.u32 [%data], 1;", 300, 64).clean();
    assert_eq!(bench("st.global.u32 [%data], %b;", 300, 64).race(), Missing::GridOrder);
    assert_eq!(bench("st.shared.u32 [tile], %t;", 1, 2).race(), Missing::Syncwarp);
}

#[test]
fn atomics_must_reach_each_other() {
    assert_eq!(bench("red.global.add.u32 [%data], 1;", 2000, 64).clean().word(0), 128_000);
    assert_eq!(bench("red.cta.global.add.u32 [%data], 1;", 2, 64).race(), Missing::Scope);
}

#[test]
fn a_plain_read_may_seed_a_compare_and_swap() {
    let body = "ld.global.u32 %r1, [%data];
        AGAIN: mov.u32 %r2, %r1; add.u32 %r3, %r2, 1; atom.global.cas.b32 %r1, [%data], %r2, %r3;
        setp.ne.u32 %p1, %r1, %r2; @%p1 bra AGAIN;";
    assert_eq!(bench(body, 3, 50).clean().word(0), 150);
}

#[test]
fn a_racing_read_is_a_fault_only_if_its_value_matters() {
    let then =
        |usage: &str| bench(&format!("ld.global.u32 %r1, [%data]; red.global.add.u32 [%data], 1; {usage}"), 3, 50);
    then("").clean();
    then("setp.eq.u32 %p1, %g, 999; selp.u32 %r1, %r1, 0, %p1; st.global.u32 [%mine+4], %r1;").clean();
    assert_eq!(then("st.global.u32 [%mine+4], %r1;").race(), Missing::GridOrder);
}

#[test]
fn a_seed_may_reach_its_swap_through_a_call() {
    let swap = ".func (.reg .b32 old) _Z9atomicCASPiii(.reg .b64 at, .reg .b32 expected, .reg .b32 new) {
        atom.cas.b32 old, [at], expected, new; ret; }";
    let body = "ld.global.u32 %r1, [%data];
        AGAIN: mov.u32 %r2, %r1; add.u32 %r3, %r2, 1; call (%r1), _Z9atomicCASPiii, (%data, %r2, %r3);
        setp.ne.u32 %p1, %r1, %r2; @%p1 bra AGAIN;";
    assert_eq!(bench_with(swap, body, 3, 50).clean().word(0), 150);
}

#[test]
fn a_look_before_an_atomic_is_tolerated() {
    let body = "ld.global.u32 %r1, [%data]; setp.gt.u32 %p1, %g, %r1; @%p1 red.global.max.u32 [%data], %g;";
    assert_eq!(bench(body, 3, 50).race(), Missing::Precheck);
}

#[test]
fn polling_a_volatile_flag_is_told_apart_from_warp_synchronous_code() {
    let polls = "setp.eq.u32 %p1, %g, 33; @%p1 st.volatile.global.u32 [%data], 1;
        WAIT: ld.volatile.global.u32 %r1, [%data]; setp.eq.u32 %p1, %r1, 0; @%p1 bra WAIT;";
    assert_eq!(bench(polls, 2, 32).race(), Missing::VolatileFlag);
    let lockstep = "st.volatile.shared.u32 [%slot], %t; xor.b32 %r1, %slot, 4; ld.volatile.shared.u32 %r1, [%r1];";
    assert!(!bench(&format!("{lockstep} st.global.u32 [%mine], %r1;"), 1, 32).race().is_tolerated());
}

#[test]
fn an_asynchronous_copy_lands_when_its_group_is_waited_for() {
    let copies = |read: u32| {
        let body = format!(
            "cp.async.ca.shared.global [%slot], [%mine], 4; cp.async.commit_group;
            cp.async.ca.shared.global [%slot+256], [%mine], 4; cp.async.commit_group;
            cp.async.wait_group 1; bar.sync 0; ld.shared.u32 %r1, [tile+{read}];"
        );
        bench(&body, 2, 64)
    };
    copies(0).clean();
    assert_eq!(copies(256).race(), Missing::AsyncWait);
}

#[test]
fn an_access_through_a_loaded_pointer_is_screened_too() {
    let body = "ld.global.u64 %d1, [%fresh]; mad.wide.u32 %d1, %g, 4, %d1; ld.global.u32 %r1, [%d1+4]; bar.sync 0;
        st.global.u32 [%d1], %g;";
    let bench = bench(&format!("{body} {USE}"), 4, 32);
    bench.fresh.write(0, &bench.data.base().to_le_bytes());
    assert_eq!(bench.race(), Missing::GridOrder);
}

#[test]
fn a_write_to_an_object_that_seemed_read_only_meets_its_earlier_reads() {
    let body = "ld.global.u32 %r1, [%data]; st.shared.u32 [%slot], %r1; setp.ne.u32 %p1, %g, 127; @%p1 exit;
        ld.global.u64 %d1, [%fresh]; st.global.u32 [%d1], %g;";
    for cooperative in [false, true] {
        let mut bench = bench(body, 128, 1);
        bench.launch.cooperative = cooperative;
        bench.fresh.write(0, &bench.data.base().to_le_bytes());
        assert_eq!(bench.race(), Missing::GridOrder);
    }
}

#[test]
fn a_rerun_starts_from_the_same_memory() {
    let body =
        "ld.global.u32 %r1, [%mine]; add.u32 %r1, %r1, 1; st.global.u32 [%mine], %r1; st.global.u32 [%fresh], 7;";
    let bench = bench(body, 4000, 64).clean();
    assert!((0..4000 * 64).all(|index| bench.word(index) == 1));
}

#[test]
fn a_footprint_is_exact() {
    let mut bench = bench("setp.lt.u32 %p1, %g, 3; @%p1 st.global.u8 [%mine+1], 1;", 2, 2);
    let footprint =
        bench.run(cuwhy_checks::Options { footprint: cuwhy_checks::Footprinted::Everything, ..ALL }).footprint;
    let found: Vec<_> = footprint.iter().map(|touched| (touched.kind, &touched.ranges[..])).collect();
    assert_eq!(found, [(AccessKind::Write, &[1..2, 5..6, 9..10][..])]);
}

fn use_of_unwritten(then: &str) -> Option<Usage> {
    match &bench(&format!("ld.global.u32 %r1, [%fresh]; {then}"), 1, 40).faults()[..] {
        [] => None,
        [FaultKind::Uninitialized(read)] => Some(read.usage),
        faults => panic!("{faults:?}"),
    }
}

#[test]
fn an_unwritten_value_is_a_fault_only_where_it_matters() {
    assert_eq!(use_of_unwritten("st.global.u32 [%mine], %r1;"), None);
    assert_eq!(use_of_unwritten("add.u32 %r1, %r1, 1; st.shared.u32 [%slot], %r1;"), None);
    assert_eq!(use_of_unwritten("mul.rn.f32 %r1, %r1, 0f00000000; st.global.u32 [%mine], %r1;"), Some(Usage::Kept));
    assert_eq!(use_of_unwritten("mul.lo.u32 %r1, %r1, 0; st.global.u32 [%mine], %r1;"), None);
    assert_eq!(use_of_unwritten("or.b32 %r1, %r1, 1; and.b32 %r1, %r1, 1; setp.eq.u32 %p1, %r1, 0; @%p1 trap;"), None);
    assert_eq!(use_of_unwritten("setp.eq.u32 %p1, %r1, 12345; @%p1 ret;"), Some(Usage::Branch));
    assert_eq!(use_of_unwritten("mad.wide.u32 %d1, %r1, 4, %data; ld.global.u32 %r2, [%d1];"), Some(Usage::Address));
    let through_shared =
        "add.u32 %r1, %r1, 1; st.shared.u32 [%slot], %r1; ld.shared.u32 %r2, [%slot]; st.global.u32 [%mine], %r2;";
    assert_eq!(use_of_unwritten(through_shared), Some(Usage::Kept));
}

#[test]
fn a_shuffle_from_an_absent_lane_matters_only_if_used() {
    let shuffle = "setp.ge.u32 %p1, %t, 20; @%p1 ret; shfl.sync.down.b32 %r1, %t, 4, 31, -1;";
    bench(&format!("{shuffle} setp.lt.u32 %p1, %t, 16; @%p1 st.global.u32 [%mine], %r1;"), 1, 32).clean();
    let faults = bench(&format!("{shuffle} st.global.u32 [%mine], %r1;"), 1, 32).faults();
    assert!(matches!(faults[..], [FaultKind::WarpMask(WarpMaskFault::SourceAbsent { source: 20, .. })]), "{faults:?}");
}

#[test]
fn uncached_accesses_are_signals_in_cub_alone() {
    let body = ".loc 1 1 1
        setp.eq.u32 %p1, %b, 0; @%p1 st.global.cg.u32 [%data], 7; @%p1 exit;
        ld.global.cg.u32 %r1, [%data]; st.global.u32 [%mine], %r1;";
    let in_file = |path: &str| bench_with(&format!(".file 1 \"{path}\""), body, 2, 1);
    in_file("/usr/local/cuda/include/cub/agent/scan.cuh").clean();
    assert_eq!(in_file("scan.cu").race(), Missing::GridOrder);
}

#[test]
fn atomics_on_one_word_act_in_the_order_of_their_lanes() {
    let last_word = |body: &str| bench(body, 1, 70).clean().word(0);
    let sum = (0..70u8).fold(0.0, |sum, thread| sum + f32::from(thread) * 1e-3);
    let scaled = "cvt.rn.f32.u32 %r1, %t; mul.rn.f32 %r1, %r1, 0f3a83126f;";
    assert_eq!(last_word(&format!("{scaled} red.global.add.f32 [%data], %r1;")), sum.to_bits());
    assert_eq!(last_word("red.global.add.f32 [%data], %t;"), 0, "subnormals are flushed");
    assert_eq!(last_word("red.global.add.u32 [%data], %t;"), 69 * 70 / 2);
    assert_eq!(last_word("sub.s32 %r1, 5, %t; red.global.min.s32 [%data], %r1;"), -64i32 as u32);
    assert_eq!(last_word("atom.global.exch.b32 %r1, [%data], %t;"), 69);
}

#[test]
fn each_whole_warp_has_its_own_vote() {
    let votes = "setp.lt.u32 %p1, %t, 35; vote.sync.ballot.b32 %r1, %p1, -1;
        vote.sync.all.pred %p2, %p1, -1; vote.sync.any.pred %p1, %p1, -1;
        selp.u32 %r2, 0x100, 0, %p2; selp.u32 %r3, 0x200, 0, %p1;
        xor.b32 %r1, %r1, %r2; xor.b32 %r1, %r1, %r3; st.global.u32 [%mine], %r1;";
    let bench = bench(votes, 1, 96).clean();
    assert_eq!([0, 63, 64].map(|thread| bench.word(thread)), [!0x300, 0x207, 0]);
}
