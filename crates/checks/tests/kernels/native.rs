//! Loops that run as native code must give what the interpreter gives, faults included.

use crate::support::{ALL, Bench, bench};
use cuwhy_checks::Options;
use emulator::{FaultKind, Outcome};

const BLOCKS: u32 = 6;
const THREADS: u32 = 24;

/// `%data` is read, and has an unwritten end. Each thread's `%r0` goes to `%fresh`. `%r9` is a trip count that
/// differs between threads.
fn prepared(body: &str) -> Bench {
    let text = format!(
        ".local .align 16 .b8 row[96]; .reg .b64 %row; mov.u64 %row, row;
        mul.lo.u32 %r9, %g, 7; rem.u32 %r9, %r9, 19; add.u32 %r9, %r9, 1; mov.u32 %r0, %g; mov.u32 %r1, 0;
        {body}
        mad.wide.u32 %d9, %g, 4, %fresh; st.global.u32 [%d9], %r0;"
    );
    let mut bench = bench(&text, BLOCKS, THREADS);
    bench.data = bench.memory.allocate(32768).unwrap();
    bench.launch.arguments[..8].copy_from_slice(&bench.data.base().to_le_bytes());
    bench.data.write(0, &(0..20000).map(|index| (index * 89 % 251) as u8).collect::<Vec<_>>());
    bench
}

/// The outcome with native code, after seeing that the interpreter's results and faults are the same.
#[track_caller]
fn both_ways(body: &str) -> Outcome {
    let run = |options| {
        let (mut bench, mut results) = (prepared(body), vec![0; 32768]);
        let outcome = bench.run(options).outcome;
        bench.fresh.read(0, &mut results);
        ((results, format!("{:?}", outcome.faults)), outcome)
    };
    let [_, outcome] = [Options::default(), ALL].map(|options| {
        let ((native, outcome), (interpreted, reference)) = (run(options), run(Options { exact: true, ..options }));
        assert_eq!((native, reference.shortcuts.of(emulator::Shortcut::NativeLoop)), (interpreted, 0));
        outcome
    });
    outcome
}

/// Repeats the body `%r9` times, with `%r1` counting.
fn repeated(label: &str, body: &str) -> String {
    format!("mov.u32 %r1, 0; {label}: {body} add.u32 %r1, %r1, 1; setp.lt.u32 %p9, %r1, %r9; @%p9 bra {label};")
}

/// How many loops the blocks run natively on this processor, if each of them runs so many.
pub fn native_runs(per_block: u32) -> u64 {
    u64::from(per_block * BLOCKS) * u64::from(emulator::vector_backend() != "portable")
}

#[track_caller]
fn runs_natively(body: &str) {
    let outcome = both_ways(body);
    assert!(outcome.faults.is_empty(), "{:?}", outcome.faults);
    assert!(
        outcome.shortcuts.of(emulator::Shortcut::NativeLoop) >= native_runs(1),
        "{}",
        outcome.shortcuts.of(emulator::Shortcut::NativeLoop)
    );
}

const GATHER: &str = "mad.lo.u32 %r2, %r0, 31, %r1; and.b32 %r2, %r2, 1023; mad.wide.u32 %d1, %r2, 16, %data;";

#[test]
fn loads_of_every_width() {
    let loads = [
        "ld.global.u8 %r3, [%d1+3];",
        "ld.global.s8 %r3, [%d1+1];",
        "ld.global.u16 %r3, [%d1+2];",
        "ld.s16 %r3, [%d1+6];",
        "ld.global.nc.u32 %r3, [%d1+4];",
        "ld.global.u64 %d2, [%d1+8]; shr.u64 %d2, %d2, 20; cvt.u32.u64 %r3, %d2;",
        "ld.global.v4.u32 {%r3, %r4, %r5, %r6}, [%d1]; mad.lo.u32 %r3, %r4, %r6, %r3; sub.u32 %r3, %r3, %r5;",
        "ld.global.v2.u64 {%d1, %d2}, [%d1]; sub.u64 %d2, %d2, %d1; cvt.u32.u64 %r3, %d2;",
    ];
    loads.iter().for_each(|load| runs_natively(&repeated("L", &format!("{GATHER} {load} add.u32 %r0, %r0, %r3;"))));
}

#[test]
fn local_arrays_of_every_width() {
    for (ty, bytes) in [("u8", 1), ("s16", 2), ("u32", 4)] {
        for wide_granules in ["", "st.local.u64 [%row+88], %data;"] {
            let at = format!("mad.wide.u32 %d1, %r1, {bytes}, %row;");
            let fill = repeated("A", &format!("{at} mad.lo.u32 %r2, %r1, -977, %g; st.local.{ty} [%d1], %r2;"));
            let sum = repeated("B", &format!("{at} ld.local.{ty} %r2, [%d1]; mad.lo.u32 %r0, %r0, 3, %r2;"));
            runs_natively(&format!("{wide_granules} {fill} {sum} ld.local.{ty} %r2, [%row]; add.u32 %r0, %r0, %r2;"));
        }
    }
    let vectors = "and.b32 %r2, %r0, 3; mad.wide.u32 %d1, %r2, 16, %row; st.local.v4.u32 [%d1], {%r0, %r1, %g, %t};
        ld.local.v2.u32 {%r3, %r4}, [%d1+8]; ld.local.v2.u16 {%r5, %r6}, [%d1+4];
        mad.lo.u32 %r0, %r3, %r5, %r0; add.u32 %r0, %r0, %r4; add.u32 %r0, %r0, %r6;";
    runs_natively(&repeated("L", vectors));
}

#[test]
fn nested_loops_with_early_exits_and_predicates() {
    let inner = format!(
        "mov.u32 %r7, 0; INNER: {GATHER} ld.global.u8 %r3, [%d1]; setp.eq.u32 %p2, %r3, 7; @%p2 bra FOUND;
        setp.gt.u32 %p3, %r3, 99; xor.pred %p1, %p1, %p3; @%p1 add.u32 %r0, %r0, %r3; popc.b32 %r3, %r3; add.u32 %r0, %r0, %r3;
        add.u32 %r7, %r7, 1; setp.lt.u32 %p4, %r7, %r1; @%p4 bra INNER;"
    );
    let outer = repeated("OUTER", &inner);
    runs_natively(&format!(
        "setp.lt.u32 %p1, %t, 9; setp.eq.u32 %p5, %t, 5; @%p5 bra END; {outer} @%p1 neg.s32 %r0, %r0; bra END;
        FOUND: mad.lo.u32 %r0, %r7, 1000, %r1; END:"
    ));
}

/// Two loops, as unrolling makes them. Some threads skip the first, some the second, and some both.
fn pair(first: &str, second: &str) -> String {
    format!(
        "mov.u32 %r8, %t; setp.eq.u32 %p1, %t, 23; @%p1 bra END;
        and.b32 %r5, %g, 3; setp.eq.u32 %p1, %r5, 0; @%p1 bra MIDDLE; {}
        MIDDLE: setp.lt.u32 %p1, %r9, 5; @%p1 bra END; {}
        END: mad.lo.u32 %r0, %r8, 1001, %r0;",
        repeated("A", first),
        repeated("B", second)
    )
}

const SUM: &str = "ld.global.u32 %r3, [%d1]; add.u32 %r0, %r0, %r3;";

#[test]
fn a_pair_of_loops_runs_in_one_go() {
    let outcome = both_ways(&pair(&format!("{GATHER} {SUM} mov.u32 %r8, %r3;"), &format!("{GATHER} {SUM}")));
    assert_eq!((outcome.faults.len(), outcome.shortcuts.of(emulator::Shortcut::NativeLoop)), (0, native_runs(1)));
}

#[test]
fn a_fault_in_the_second_loop_of_a_pair_is_found_and_the_first_counts_once() {
    let count = "ld.local.u32 %r8, [%row]; add.u32 %r8, %r8, 1; st.local.u32 [%row], %r8;";
    let stray = "setp.eq.u32 %p2, %g, 97; @%p2 add.u64 %d1, %data, 32768;";
    let loops = pair(&format!("{GATHER} {SUM} {count}"), &format!("{GATHER} {stray} {SUM}"));
    let outcome = both_ways(&format!("st.local.u32 [%row], %t; {loops}"));
    let [fault] = &outcome.faults[..] else { panic!("{:?}", outcome.faults) };
    assert!(matches!(fault.kind, FaultKind::Memory(_)) && fault.thread.block == 4, "{fault:?}");
}

#[test]
fn the_first_loop_of_a_pair_runs_natively_when_the_second_cannot() {
    let reads_arguments = "mov.u64 %d3, data; ld.param.u32 %r3, [%d3]; and.b32 %r3, %r3, 0; add.u32 %r0, %r0, %r3;";
    runs_natively(&pair(&format!("{GATHER} {SUM}"), &format!("{GATHER} {SUM} {reads_arguments}")));
}

/// `body` runs for 300 rounds in the first two threads of each block. `%d3` is the start of the thread's 2,400 bytes of
/// `%fresh`, and `%r5` that of its 1,200 in shared memory.
fn in_two_threads(body: &str) -> String {
    format!(
        "setp.gt.u32 %p1, %t, 1; @%p1 bra END; mad.lo.u32 %r2, %b, 2, %t; mad.wide.u32 %d3, %r2, 2400, %fresh;
        add.u64 %d3, %d3, 1024; mov.u32 %r5, tile; mad.lo.u32 %r5, %t, 1200, %r5; mov.u32 %r9, 300; {body} END:"
    )
}

#[track_caller]
fn logged(body: &str) -> Outcome {
    let outcome = both_ways(&in_two_threads(body));
    assert!(outcome.shortcuts.of(emulator::Shortcut::LoggedLoop) >= native_runs(1) / 2 || !outcome.faults.is_empty());
    outcome
}

#[test]
fn stores_of_every_width_to_global_and_shared_memory() {
    for (ty, bytes) in [("u8", 1), ("s16", 2), ("u32", 4)] {
        let spaces = [
            ("global", "mad.wide.u32 %d1, %r1, SIZE, %d3;", "%d1"),
            ("shared", "mad.lo.u32 %r6, %r1, SIZE, %r5;", "%r6"),
        ];
        for (space, at, address) in spaces {
            let at = at.replace("SIZE", &bytes.to_string());
            let fill = repeated("A", &format!("{at} mad.lo.u32 %r2, %r1, -977, %g; st.{space}.{ty} [{address}], %r2;"));
            let sum = repeated("B", &format!("{at} ld.{space}.{ty} %r2, [{address}]; mad.lo.u32 %r0, %r0, 3, %r2;"));
            assert!(logged(&format!("{fill} {sum}")).faults.is_empty());
        }
    }
}

#[test]
fn a_loop_that_stores_is_undone_before_its_fault_is_found() {
    let update = "ld.global.u32 %r3, [%d3]; mad.lo.u32 %r0, %r3, 3, %r1; st.global.u32 [%d3], %r0;";
    let stray = "setp.eq.u32 %p2, %r1, 250; selp.u64 %d1, 0, %data, %p2; ld.global.u32 %r3, [%d1];";
    let outcome = logged(&format!("st.global.u32 [%d3], %g; {}", repeated("L", &format!("{update} {stray}"))));
    assert!(matches!(outcome.faults[..], [emulator::Fault { kind: FaultKind::Memory(_), .. }]), "{:?}", outcome.faults);
}

#[test]
fn rows_that_overlap_by_one_word_race() {
    for (rounds, races) in [(600, false), (601, true)] {
        let fill = repeated("L", "mad.wide.u32 %d1, %r1, 4, %d3; st.global.u32 [%d1], %g;");
        assert_eq!(logged(&format!("mov.u32 %r9, {rounds}; {fill}")).faults.len(), usize::from(races));
    }
}

#[test]
fn a_loop_that_stores_the_same_for_ever_is_a_deadlock() {
    let faults = prepared(&in_two_threads("L: st.global.u32 [%d3], %g; bra L;")).faults();
    assert!(matches!(faults[..], [FaultKind::Deadlock(_)]), "{faults:?}");
}

#[test]
fn a_long_loop_sleeps_and_goes_on() {
    let outcome = both_ways(&format!(
        "setp.ne.u32 %p1, %t, 3; @%p1 bra END; mov.u32 %r9, 70000; {} END:",
        repeated("L", "mad.lo.u32 %r0, %r0, 5, %r1;")
    ));
    assert_eq!((outcome.faults.len(), outcome.shortcuts.of(emulator::Shortcut::NativeLoop)), (0, native_runs(2)));
}

#[test]
fn one_bad_round_of_one_thread_is_found() {
    let in_odd_round = |normal: &str, odd: &str, access: &str| {
        let body = format!(
            "{GATHER} setp.eq.u32 %p1, %g, 97; setp.eq.u32 %p2, %r1, 9; and.pred %p1, %p1, %p2; {odd} selp.u64 %d2, %d2, {normal}, %p1;
            ld.local.u32 %r4, [%row]; add.u32 %r4, %r4, 1; st.local.u32 [%row], %r4; {access} mad.lo.u32 %r0, %r3, %r4, %r0;"
        );
        let outcome = both_ways(&format!("st.local.u32 [%row], %t; {}", repeated("L", &body)));
        let [fault] = &outcome.faults[..] else { panic!("{odd}: {:?}", outcome.faults) };
        assert_eq!(
            (fault.thread.block, outcome.shortcuts.of(emulator::Shortcut::NativeLoop)),
            (4, native_runs(1) * 5 / 6),
            "{odd}"
        );
        fault.kind.clone()
    };
    let (global, local) = ("ld.global.u32 %r3, [%d2];", "ld.local.u32 %r3, [%d2];");
    for odd in ["add.u64 %d2, %data, 32768;", "sub.u64 %d2, %data, 4;", "add.u64 %d2, %data, 2;", "mov.u64 %d2, 0;"] {
        assert!(matches!(in_odd_round("%d1", odd, global), FaultKind::Memory(_)), "{odd}");
    }
    for access in [local, "st.local.u32 [%d2], %r4; mov.u32 %r3, 1;"] {
        for odd in ["add.u64 %d2, %row, 96;", "sub.u64 %d2, %row, 4;", "add.u64 %d2, %row, 1;"] {
            assert!(matches!(in_odd_round("%row", odd, access), FaultKind::Memory(_)), "{odd}");
        }
    }
    assert!(matches!(in_odd_round("%d1", "add.u64 %d2, %data, 20000;", global), FaultKind::Uninitialized(_)));
    assert!(matches!(in_odd_round("%row", "add.u64 %d2, %row, 4;", local), FaultKind::Uninitialized(_)));
}

#[test]
fn reads_in_a_loop_race_with_writes_after_it() {
    let sum = repeated("L", "mad.wide.u32 %d1, %r1, 4, %data; ld.global.u32 %r3, [%d1]; add.u32 %r0, %r0, %r3;");
    // Through memory, the pointer's origin is hidden, so that the object seems to be only read.
    for pointer in ["mov.u64 %d3, %data;", "st.local.u64 [%row], %data; ld.local.u64 %d3, [%row];"] {
        let body = format!("{sum} {pointer} setp.eq.u32 %p1, %g, 70; @%p1 st.global.u32 [%d3+72], %g;");
        let faults = prepared(&body).faults();
        assert!(matches!(faults[..], [FaultKind::Objected(_)]), "{faults:?}");
    }
}

#[test]
fn a_private_loop_that_never_ends_is_a_deadlock() {
    for body in ["ld.global.u32 %r3, [%mine];", "st.local.u32 [%row], %g; ld.local.u32 %r3, [%row];"] {
        let endless =
            format!("setp.ne.u32 %p1, %g, 3; @%p1 bra END; L: {body} setp.ne.u32 %p1, %r3, 1; @%p1 bra L; END:");
        let faults = prepared(&endless).faults();
        assert!(matches!(faults[..], [FaultKind::Deadlock(_)]), "{faults:?}");
    }
}

#[test]
fn lookups_through_indexes_up_to_the_last_written_one() {
    let lookup = "sub.u32 %r2, 4999, %r1; mad.wide.u32 %d1, %r2, 4, %data; ld.global.u32 %r3, [%d1];
        mul.wide.s32 %d2, %r3, 0; add.u64 %d2, %data, %d2; ld.global.u32 %r4, [%d2+8]; mad.lo.u32 %r0, %r4, %r3, %r0;";
    runs_natively(&repeated("L", lookup));
    runs_natively(&repeated("L", &lookup.replace("4999", "700")));
}
