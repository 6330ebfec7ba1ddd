//! A launch that repeats a cleared one is not watched for races. One that could differ from it must be.

use crate::support::{ALL, Bench, bench};
use cuwhy_checks::race::Race;
use emulator::Shortcut;

/// Each thread stores to the word of its number, less those bits of it that are set in `%r1`.
const MASKED_STORE: &str =
    "not.b32 %r1, %r1; and.b32 %r1, %r1, %g; mad.wide.u32 %d1, %r1, 4, %data; st.global.u32 [%d1], %g;";

/// The kernel has a number as its third argument, and the first word of `%fresh` is zero.
fn with_number(body: &str) -> Bench {
    let mut bench = bench(body, 8, 64);
    bench.launch.arguments.extend(0u64.to_le_bytes());
    bench.fresh.fill(0, 4, 0);
    bench
}

fn set_number(bench: &mut Bench, number: u64) {
    bench.launch.arguments[16..24].copy_from_slice(&number.to_le_bytes());
}

/// Whether it had a precedent, and whether it had a race.
fn verdict(bench: &mut Bench) -> (bool, bool) {
    let outcome = bench.run(ALL).outcome;
    (outcome.shortcuts.of(Shortcut::Precedent) > 0, outcome.faults.iter().any(|fault| Race::of(fault).is_some()))
}

#[test]
fn an_argument_that_is_only_stored_may_change() {
    let mut bench = with_number("ld.param.u32 %r1, [input]; st.global.u32 [%mine], %r1;");
    assert_eq!(verdict(&mut bench), (false, false));
    set_number(&mut bench, 7);
    assert_eq!((verdict(&mut bench), bench.word(300)), ((true, false), 7));
}

#[test]
fn an_argument_behind_an_address_may_not() {
    let mut bench = with_number(&format!("ld.param.u32 %r1, [input]; {MASKED_STORE}"));
    assert_eq!([(); 2].map(|()| verdict(&mut bench)), [(false, false), (true, false)]);
    set_number(&mut bench, 64);
    assert_eq!([(); 2].map(|()| verdict(&mut bench)), [(false, true); 2]);
}

#[test]
fn another_shape_is_watched() {
    let mut bench = bench("mad.wide.u32 %d1, %t, 4, %data; st.global.u32 [%d1], %g;", 1, 64);
    assert_eq!(verdict(&mut bench), (false, false));
    bench.launch.grid[0] = 2;
    assert_eq!(verdict(&mut bench), (false, true));
}

#[test]
fn a_kernel_that_memory_steers_is_always_watched() {
    let by_branch = "setp.ne.u32 %p1, %r1, 0; @%p1 st.global.u32 [%data], %g;";
    for steered in [MASKED_STORE, by_branch] {
        let mut bench = with_number(&format!("ld.global.u32 %r1, [%fresh]; {steered}"));
        assert_eq!(verdict(&mut bench), (false, false));
        bench.fresh.write(0, &[64]);
        assert_eq!(verdict(&mut bench), (false, true));
    }
}

#[test]
fn a_mask_decides_who_meets_wherever_it_comes_from() {
    // With 16, the halves of a warp meet each on its own, and so not before they swap their words.
    let swap = "and.b32 %r2, %t, %r1; shl.b32 %r3, 0xffff, %r2; setp.eq.u32 %p1, %r1, 0; selp.u32 %r3, -1, %r3, %p1;
        st.shared.u32 [%slot], %g; bar.warp.sync %r3; xor.b32 %r2, %slot, 64; ld.shared.u32 %r2, [%r2];
        st.global.u32 [%mine], %r2;";
    for source in ["ld.param.u32 %r1, [input];", "ld.global.u32 %r1, [%fresh];"] {
        let mut bench = with_number(&format!("{source} {swap}"));
        assert_eq!(verdict(&mut bench), (false, false));
        set_number(&mut bench, 16);
        bench.fresh.write(0, &[16]);
        assert_eq!(verdict(&mut bench), (false, true), "{source}");
    }
}

#[test]
fn stores_that_were_excused_for_equal_values_are_watched_again() {
    let mut bench = with_number("ld.param.u32 %r1, [input]; mul.lo.u32 %r1, %r1, %g; st.global.u32 [%data], %r1;");
    assert!(bench.run(ALL).outcome.faults.iter().all(|fault| fault.is_tolerated()));
    set_number(&mut bench, 1);
    assert!(bench.run(ALL).outcome.faults.iter().any(|fault| !fault.is_tolerated()));
}
