//! Many threads may store one value to the same bytes. That is cleared without a shadow, and nothing else passes with it.

use crate::support::{ALL, USE, bench};
use cuwhy_checks::Options;
use emulator::Shortcut;

const BLOCKS: u32 = 4000;
const RAISE: &str = "st.global.u32 [%data], 1;";

/// How many faults it has, which an exact run must confirm, and whether it was judged by marks.
fn verdict(body: &str) -> (usize, bool) {
    let [fast, exact] = [false, true].map(|exact| bench(body, BLOCKS, 64).run(Options { exact, ..ALL }).outcome);
    assert_eq!(fast.faults.len(), exact.faults.len(), "{body}");
    (fast.faults.len(), fast.shortcuts.of(Shortcut::Mark) > 0)
}

fn in_block(block: u32, deed: &str) -> String {
    format!("setp.ne.u32 %p1, %b, {block}; @%p1 bra B{block}; {deed} B{block}:")
}

#[test]
fn flags_in_global_and_shared_memory_are_cleared() {
    let in_shared = format!(
        "setp.eq.u32 %p1, %t, 0; @%p1 st.shared.u32 [tile], 0; bar.sync 0; st.shared.u32 [tile], 1; bar.sync 0;
        ld.shared.u32 %r1, [tile]; {USE}"
    );
    let with_results = format!("{RAISE} setp.eq.u32 %p1, %t, 0; @%p1 st.global.u32 [%mine+4], %b;");
    let with_other_results =
        format!("{RAISE} setp.eq.u32 %p1, %t, 0; mad.wide.u32 %d1, %b, 4, %fresh; @%p1 st.global.u32 [%d1], %b;");
    for body in [RAISE, &in_shared, &with_results, &with_other_results] {
        assert_eq!(verdict(body), (0, true), "{body}");
    }
}

#[test]
fn anything_else_at_a_flag_is_a_race_in_whichever_block() {
    let read = format!("ld.global.u32 %r1, [%data]; {USE}");
    for deed in ["st.global.u32 [%data], 2;", "st.global.u8 [%data+1], 1;", "red.global.add.u32 [%data], 1;", &read] {
        for block in [0, BLOCKS / 2, BLOCKS - 1] {
            assert_eq!(verdict(&format!("{} {RAISE}", in_block(block, deed))).0, 1, "{deed} in {block}");
        }
    }
}

/// The blocks are far apart, so that each is the first on its core to come by.
#[test]
fn cores_must_agree_on_what_passes_as_atomic() {
    for deed in ["st.global.u32 [%fresh], 2;", "red.global.add.u32 [%fresh], 1;"] {
        for block in (1..8).map(|eighth| eighth * BLOCKS / 8) {
            let body = format!("{RAISE} {} {}", in_block(0, "st.global.u32 [%fresh], 1;"), in_block(block, deed));
            assert_eq!(verdict(&body).0, 1, "{deed} in {block}");
        }
    }
}

#[test]
fn a_peek_before_an_atomic_is_a_warning_that_hides_no_race() {
    let peek = "ld.global.u32 %r1, [%data]; setp.lt.u32 %p2, %r1, %g; @%p2 red.global.max.u32 [%data], %g;";
    assert_eq!(verdict(peek), (1, true));
    let kept = "ld.global.u32 %r2, [%data]; st.global.u32 [%fresh], %r2;";
    for deed in ["st.global.u32 [%data], 0;", "st.relaxed.gpu.global.u32 [%data], 0;", kept] {
        let last_thread = format!("setp.ne.u32 %p3, %t, 63; @%p3 bra END; {deed} END:");
        let body = format!("{peek} {}", in_block(BLOCKS - 1, &last_thread));
        assert_eq!(verdict(&body).0, 2, "{deed}");
    }
}
