//! Divergence, calls, barriers, hangs and bad accesses.

use crate::support::{ALL, bench, bench_with};
use cuwhy_checks::Options;
use emulator::{FaultKind, Problem, ThreadId, WaitReason, WarpMaskFault};

#[test]
fn threads_reconverge_after_a_loop_of_uneven_length() {
    let body = "mov.u32 %r1, 0; LOOP: add.u32 %r1, %r1, 3; setp.le.u32 %p1, %r1, %t; @%p1 bra LOOP;
        activemask.b32 %r2; popc.b32 %r2, %r2; mad.lo.u32 %r1, %r2, 1000, %r1; st.global.u32 [%mine], %r1;";
    let bench = bench(body, 1, 64).clean();
    assert!((0..64).all(|thread| u64::from(bench.word(thread)) == 32_000 + (thread / 3 + 1) * 3));
}

const FIBONACCI: &str = ".func (.param .b32 out) fib(.param .b32 n) {
    .reg .b32 %n, %a, %b; .reg .pred %p;
    ld.param.b32 %n, [n]; st.param.b32 [out], %n; setp.lt.u32 %p, %n, 2; @%p ret;
    { .param .b32 x, y; sub.u32 %a, %n, 1; st.param.b32 [x], %a; call (y), fib, (x); ld.param.b32 %a, [y]; }
    { .param .b32 x, y; sub.u32 %b, %n, 2; st.param.b32 [x], %b; call (y), fib, (x); ld.param.b32 %b, [y]; }
    add.u32 %a, %a, %b; st.param.b32 [out], %a; ret; }";

#[test]
fn recursion_diverges_and_is_held_to_the_stack_limit() {
    let body = "{ .param .b32 x, y; st.param.b32 [x], %t; call (y), fib, (x); ld.param.b32 %r1, [y]; } st.global.u32 [%mine], %r1;";
    let bench = bench_with(FIBONACCI, body, 1, 11).clean();
    assert_eq!((0..11).map(|thread| bench.word(thread)).collect::<Vec<_>>(), [0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55]);
    let mut short = bench_with(FIBONACCI, body, 1, 11);
    short.launch.stack_limit = 64;
    assert!(matches!(short.faults()[..], [FaultKind::StackOverflow { limit: 64, .. }]));
}

#[test]
fn a_shuffle_gathers_lanes_from_both_arms_of_a_branch() {
    let body = "setp.lt.u32 %p1, %t, 16; @%p1 bra LOW; shfl.sync.bfly.b32 %r1, %t, 16, 31, -1; bra DONE;
        LOW: add.u32 %r2, %t, 100; shfl.sync.bfly.b32 %r1, %r2, 16, 31, -1; DONE: st.global.u32 [%mine], %r1;";
    let bench = bench(body, 1, 32).clean();
    assert_eq!([bench.word(1), bench.word(17)], [17, 101]);
}

#[test]
fn lanes_that_never_come_to_a_collective_are_named() {
    let faults = bench("setp.lt.u32 %p1, %t, 8; @%p1 bar.warp.sync -1; bar.sync 0;", 1, 32).faults();
    assert!(
        matches!(faults[..], [FaultKind::WarpMask(WarpMaskFault::NeverArrive { missing: 0xffff_ff00, .. })]),
        "{faults:?}"
    );
}

#[test]
fn a_barrier_forgives_threads_that_have_ended_but_not_those_at_another() {
    bench("setp.ge.u32 %p1, %t, 40; @%p1 ret; bar.sync 0;", 2, 64).clean();
    let faults = bench("setp.ge.u32 %p1, %t, 40; @%p1 bra ELSE; bar.sync 0; ret; ELSE: bar.sync 0;", 2, 64).faults();
    assert!(
        matches!(faults[..], [FaultKind::BarrierDivergence { threads_here: 40, threads_there: 24, .. }]),
        "{faults:?}"
    );
}

#[test]
fn named_barriers_order_a_producer_and_a_consumer() {
    let body = "setp.ge.u32 %p1, %t, 32; @%p1 bra TAKE; st.shared.u32 [%slot], %t; bar.arrive 1, 64; ret;
        TAKE: bar.sync 1, 64; ld.shared.u32 %r1, [%slot+-128]; st.global.u32 [%mine], %r1;";
    assert_eq!(bench(body, 1, 64).clean().word(37), 5);
}

#[test]
fn a_grid_barrier_works_only_while_all_blocks_are_resident() {
    let body =
        "setp.ne.u32 %p1, %t, 0; @%p1 bra MET; red.global.add.u32 [%data], 1; mov.u32 %r2, %nctaid.x; mov.u32 %r3, 0;
        WAIT: add.u32 %r3, %r3, 1; ld.relaxed.gpu.global.u32 %r1, [%data]; setp.lt.u32 %p1, %r1, %r2; @%p1 bra WAIT;
        st.global.u32 [%mine+4], %r3; MET: bar.sync 0;";
    bench(body, 264, 1024).clean();
    let faults = bench(body, 265, 1024).faults();
    let [FaultKind::Deadlock(deadlock)] = &faults[..] else { panic!("{faults:?}") };
    assert_eq!((deadlock.resident_blocks, deadlock.unstarted_blocks), (264, 1));
    let waits: Vec<_> = deadlock.waits.iter().map(|wait| (wait.reason, wait.threads)).collect();
    assert_eq!(waits[0], (WaitReason::Spinning, 264));
}

#[test]
fn a_long_loop_is_no_deadlock_and_an_endless_one_is() {
    bench("mov.u32 %r1, 0; LOOP: add.u32 %r1, %r1, 1; setp.lt.u32 %p1, %r1, 500000; @%p1 bra LOOP;", 1, 32).clean();
    assert!(matches!(bench("LOOP: bra LOOP;", 500, 32).faults()[..], [FaultKind::Deadlock(_)]));
}

#[test]
fn bad_accesses_are_dropped_and_counted_as_one_fault() {
    let mut bench = bench("ld.global.u32 %r1, [%mine+400]; st.global.u32 [%mine+400], 1;", 4096, 64);
    let faults = bench.run(ALL).outcome.faults;
    let [fault] = &faults[..] else { panic!("{faults:?}") };
    let (FaultKind::Memory(memory), size) = (&fault.kind, bench.data.size() as i64) else { panic!("{fault:?}") };
    assert_eq!(
        (memory.problem, memory.reach.clone(), memory.argument_offset),
        (Problem::OutOfBounds, size..size + 400, Some(0))
    );
    assert_eq!(
        (fault.thread, fault.spread.threads, fault.spread.blocks),
        (ThreadId { block: 4094, thread: 28 }, 100, 2)
    );
}

#[test]
fn a_replay_sees_memory_as_it_was_and_leaves_it_as_it_is() {
    let body = "ld.global.u32 %r1, [%mine]; add.u32 %r1, %r1, 9000; st.global.u32 [%mine], %r1;
        mad.wide.u32 %d1, %r1, 4, %data; ld.global.u32 %r2, [%d1];";
    let mut bench = bench(body, 2, 32);
    let thread = bench.run(ALL).outcome.faults[0].thread;
    let trace = emulator::Playback::of_last_launch(&bench.launch, &mut bench.memory, 0).trace(thread, &|_| true);
    assert!(matches!(&trace.fault.unwrap().kind, FaultKind::Memory(fault) if fault.offset == 36_000));
    let [.., sum, load] = &trace.steps[..] else { panic!("the trace is too short") };
    assert_eq!(sum.outputs[..], [load.access.as_ref().unwrap().address]);
    assert_eq!([bench.word(0), bench.word(63)], [9000; 2]);
}

#[test]
fn the_seed_changes_the_order_of_blocks_and_warps() {
    let tickets = |seed| {
        let mut bench = bench("atom.global.add.u32 %r1, [%data], 1; st.global.u32 [%mine+4], %r1;", 3, 64);
        assert!(bench.run(Options { seed, ..ALL }).outcome.faults.is_empty());
        (1..=192).map(|index| bench.word(index)).collect::<Vec<_>>()
    };
    assert_eq!(tickets(0), (0..192).collect::<Vec<_>>());
    assert_eq!(tickets(1), tickets(1));
    assert_eq!(tickets(1)[0], 160);
}

#[test]
fn threads_index_vectors_at_the_end_of_a_local_array() {
    let body = ".local .align 16 .b8 row[32]; mov.u64 %d1, row; and.b32 %r1, %t, 1; mad.wide.u32 %d1, %r1, 16, %d1;
        st.local.v4.u32 [%d1], {%t, %t, %t, %g}; ld.local.u32 %r1, [%d1+12]; st.global.u32 [%mine], %r1;";
    let bench = bench(body, 2, 40).clean();
    assert!((0..80).all(|thread| bench.word(thread.into()) == thread));
}

#[test]
fn an_unwritten_read_does_not_tell_how_far_other_blocks_had_come() {
    let body = "mad.wide.u32 %d1, %g, 4, %fresh; st.global.u32 [%d1+16], %g; setp.ne.u32 %p1, %g, 300; @%p1 exit;
        ld.global.u32 %r1, [%fresh+8000]; add.u32 %r1, %r1, 1; st.global.u32 [%mine], %r1;";
    let mut bench = bench(body, 10, 32);
    bench.fresh.fill(0, 16, 0);
    let faults = bench.faults();
    assert!(
        matches!(&faults[..], [FaultKind::Uninitialized(read)] if read.written == 16 && read.before_launch),
        "{faults:?}"
    );
}
