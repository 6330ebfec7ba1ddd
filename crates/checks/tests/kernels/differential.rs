//! Random kernels of 64 blocks and more, run with every shortcut and with none. Memory and faults must be the same.

use crate::support::{ALL, Bench, bench, footprinted};
use cuwhy_checks::Options;
use emulator::{Shortcut, ShortcutCounts};
use fastrand::Rng;

/// Each thread has this many words of each buffer to itself.
const ROW: u32 = 40;
/// `%d5` is the input, `%d6` the output, `%d7` some counters and `%d8` some flags.
/// `%r0` holds the value that the steps work on.
const BUFFERS: &str = "ld.global.u64 %d5, [%data]; ld.global.u64 %d6, [%data+8]; ld.global.u64 %d7, [%data+16];
    ld.global.u64 %d8, [%data+24];";

struct Generator {
    rng: Rng,
    blocks: u32,
    threads: u32,
    /// How the threads share the output, which all of a correct kernel's steps must agree on.
    layout: u32,
    labels: u32,
}

impl Generator {
    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// Leaves in `%d1` the address of a thread's own word of the output.
    fn own_word(&self, column: u32) -> String {
        let (threads, all) = (self.threads, self.blocks * self.threads);
        let index = match self.layout {
            0 => format!("add.u32 %r1, %g, {};", column * all),
            1 => format!("mad.lo.u32 %r1, %g, {ROW}, {column};"),
            2 => format!("mad.lo.u32 %r1, %b, {}, %t; add.u32 %r1, %r1, {};", threads * ROW, column * threads),
            _ => format!("xor.b32 %r1, %g, 5; add.u32 %r1, %r1, {};", column * all.next_multiple_of(8)),
        };
        format!("{index} mad.wide.u32 %d1, %r1, 4, %d6;")
    }

    fn correct_step(&mut self) -> String {
        let (label, threads, number) = (self.label(), self.threads, self.rng.u32(1..9));
        let mix = "mad.lo.u32 %r0, %r0, 31, %r2;";
        // Only whole warps can shuffle, and swap their slots.
        let is_possible = |step: &u32| threads % 32 == 0 || ![5, 6, 14].contains(step);
        match std::iter::repeat_with(|| self.rng.u32(..19)).find(is_possible).unwrap() {
            0 | 1 => {
                format!("add.u32 %r1, %g, {number}; mad.wide.u32 %d1, %r1, 4, %d5; ld.global.u32 %r2, [%d1]; {mix}")
            }
            2 | 3 => format!("{} st.global.u32 [%d1], %r0;", self.own_word(number % 2)),
            4 => format!("{} ld.global.u32 %r2, [%d1]; {mix} st.global.u32 [%d1], %r0;", self.own_word(0)),
            5 => format!(
                "st.shared.u32 [%slot], %r0; bar.sync 0; xor.b32 %r1, %slot, {}; ld.shared.u32 %r2, [%r1]; bar.sync 0; {mix}",
                4 * number
            ),
            6 => format!("shfl.sync.bfly.b32 %r2, %r0, {number}, 31, -1; {mix}"),
            7 => "and.b32 %r1, %r0, 15; mad.wide.u32 %d1, %r1, 4, %d7; red.global.add.u32 [%d1], %r0;".into(),
            8 => format!(
                "and.b32 %r3, %r0, 63; setp.gt.u32 %p1, %t, 2; @%p1 bra {label}END; add.u32 %r3, %r3, 300;
                {label}: and.b32 %r1, %r0, 1023; mad.wide.u32 %d1, %r1, 4, %d5; ld.global.u32 %r2, [%d1]; {mix}
                sub.u32 %r3, %r3, 1; setp.ne.u32 %p1, %r3, 0; @%p1 bra {label}; {label}END:"
            ),
            9 if self.layout == 1 => format!(
                "{} mov.u32 %r3, 0; {label}: st.global.u32 [%d1], %r0; add.u64 %d1, %d1, 4; add.u32 %r3, %r3, 1;
                setp.lt.u32 %p1, %r3, {number}; @%p1 bra {label};",
                self.own_word(0)
            ),
            10 => {
                let limit = self.rng.u32(..self.blocks * threads);
                let guard = self.rng.choice([("%g", limit), ("%t", limit % threads), ("%r0", u32::MAX / 2)]).unwrap();
                format!(
                    "setp.lt.u32 %p1, {}, {}; {} @%p1 st.global.u32 [%d1], %r0;",
                    guard.0,
                    guard.1,
                    self.own_word(1)
                )
            }
            11 => format!(
                "mul.lo.u32 %r1, %t, {}; and.b32 %r1, %r1, 1023; mov.u32 %r3, tile; mad.lo.u32 %r3, %r1, 4, %r3;
                st.shared.u32 [%r3+4096], %r0; ld.shared.u32 %r2, [%r3+4096]; bar.sync 0; {mix}",
                2 * number + 1
            ),
            // A few threads go over their own words again and again.
            12 => format!(
                "setp.gt.u32 %p1, %t, 1; @%p1 bra {label}END; and.b32 %r4, %b, 15; setp.ne.u32 %p1, %r4, 0; @%p1 bra {label}END;
                {} mov.u64 %d3, %d1; {} mov.u32 %r3, 0;
                {label}: ld.global.u32 %r2, [%d3]; {mix} st.global.u32 [%d1], %r0; st.global.u8 [%d3+1], %r3;
                add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, {}; @%p1 bra {label}; {label}END:",
                self.own_word(0),
                self.own_word(1),
                40 * number
            ),
            // All threads read along the shared array.
            13 => format!(
                "st.shared.u32 [%slot], %r0; bar.sync 0; mov.u32 %r3, 0; mov.u32 %r4, tile;
                {label}: rem.u32 %r1, %r3, {threads}; mad.lo.u32 %r1, %r1, 4, %r4; ld.shared.u32 %r2, [%r1]; {mix}
                add.u32 %r3, %r3, 1; setp.lt.u32 %p1, %r3, 24; @%p1 bra {label}; bar.sync 0;"
            ),
            // Each half of a warp shuffles on its own, and perhaps only the upper one.
            14 => format!(
                "and.b32 %r3, %t, 16; setp.lt.u32 %p1, %r3, {}; @%p1 bra {label}; shl.b32 %r3, 0xffff, %r3;
                shfl.sync.down.b32 %r2|%p1, %r0, {number}, 0x101f, %r3; @%p1 add.u32 %r2, %r2, 1; {mix} {label}:",
                number % 2
            ),
            // Many threads raise one of a few flags.
            15 => "and.b32 %r1, %r0, 3; mad.wide.u32 %d1, %r1, 4, %d8; st.global.u32 [%d1], 1;".into(),
            // The threads of a block walk along two different arrays.
            16 => format!(
                "and.b32 %r4, %b, 15; setp.gt.u32 %p1, %r4, 0; setp.gt.or.u32 %p1, %t, 2, %p1; @%p1 bra {label}END;
                setp.eq.u32 %p1, %t, 1; selp.u64 %d1, %d5, %data, %p1; mov.u32 %r3, 0;
                {label}: ld.global.u32 %r2, [%d1+64]; {mix} add.u64 %d1, %d1, 4; add.u32 %r3, %r3, 1;
                setp.lt.u32 %p1, %r3, 50; @%p1 bra {label}; {label}END:"
            ),
            // A sum is kept in memory, beside an irregular access.
            17 => format!(
                "xor.b32 %r2, %slot, 4; st.shared.u32 [%r2+4096], %r0; ld.shared.u32 %r2, [%r2+4096]; st.shared.u32 [%slot], %r0;
                {mix} st.shared.u32 [%slot], %r0; ld.shared.u32 %r0, [%slot]; bar.sync 0;"
            ),
            _ => format!("cvt.rn.f32.u32 %r2, %r0; mul.f32 %r2, %r2, 0f3f000001; {mix} xor.b32 %r0, %r0, %b;"),
        }
    }

    /// A mistake that one block makes, or all do.
    fn mistake(&mut self) -> String {
        let (block, choice) = (self.rng.u32(..self.blocks), self.rng.u32(..8));
        let guard = if self.rng.u32(..4) == 0 {
            "setp.eq.u32 %p1, %b, %b;".into()
        } else {
            format!("setp.eq.u32 %p1, %b, {block};")
        };
        let moved = |by: i64| format!("{} selp.u64 %d2, {by}, 0, %p1; add.u64 %d1, %d1, %d2;", self.own_word(0));
        let keep = format!("add.u32 %r0, %r0, %r2; {} st.global.u32 [%d1], %r0;", self.own_word(0));
        let neighbour = 4 * i64::from(if self.layout == 1 { ROW } else { 1 });
        let deed = match choice {
            0 => format!("{} st.global.u32 [%d1], %g; {keep}", moved(neighbour)),
            1 => format!("{} ld.global.u32 %r2, [%d1]; {keep}", moved(neighbour * i64::from(self.threads))),
            2 => format!("{} st.global.u32 [%d1], %g;", moved(1 << 28)),
            3 => format!("{} st.global.u32 [%d1], %g;", moved(2)),
            4 => format!(
                "selp.u64 %d1, %fresh, %d5, %p1; mad.wide.u32 %d1, %g, 4, %d1; ld.global.u32 %r2, [%d1]; {keep}"
            ),
            5 => format!(
                "st.shared.u32 [%slot], %g; xor.b32 %r1, %slot, 4; selp.u32 %r1, %r1, %slot, %p1; ld.shared.u32 %r2, [%r1]; {keep}"
            ),
            6 => "selp.u32 %r1, %t, 1, %p1; st.global.u32 [%d8], %r1;".into(),
            _ => format!(
                "selp.u64 %d1, %d5, %d7, %p1; setp.eq.and.u32 %p1, %t, 0, %p1; @%p1 st.global.u32 [%d1+40], %g; {keep}"
            ),
        };
        format!("mov.u32 %r2, 0; {guard} {deed}")
    }
}

/// The kernel of a seed, ready to run, with its text and its buffers.
fn prepared(seed: u64) -> (Bench, String, Vec<std::sync::Arc<emulator::Object>>) {
    let mut rng = Rng::with_seed(seed);
    let (blocks, threads) = match rng.u32(..8) {
        0 => (rng.choice([8192, 9001]).unwrap(), 1),
        1 => (rng.choice([1600, 1701]).unwrap(), 5),
        _ => (rng.choice([64, 65, 100, 257, 700]).unwrap(), rng.choice([32, 64, 96]).unwrap()),
    };
    let mut generator = Generator { layout: rng.u32(..4), rng: rng.fork(), blocks, threads, labels: 0 };
    let mut steps: Vec<String> = (0..rng.u32(2..7)).map(|_| generator.correct_step()).collect();
    if rng.bool() {
        steps.insert(rng.usize(..=steps.len()), generator.mistake());
    }
    // The analyses see through a pointer that is an argument, and not through one that is loaded.
    let as_arguments = "ld.param.u64 %d5, [input]; ld.param.u64 %d6, [output]; ld.param.u64 %d7, [counters];
        ld.param.u64 %d8, [flags];";
    let start = if rng.u32(..5) == 0 { BUFFERS } else { as_arguments };
    let body =
        format!("{start} mov.u32 %r0, %g;\n{}\n{} st.global.u32 [%d1], %r0;", steps.join("\n"), generator.own_word(0));
    let mut bench = bench(&body, blocks, threads);
    let words = u64::from((blocks + 1) * threads * ROW);
    let buffers: Vec<_> = [4 * words, 4 * words, 64, 16].map(|bytes| bench.memory.allocate(bytes).unwrap()).into();
    for (buffer, place) in buffers.iter().zip((0..).step_by(8)) {
        let mut bytes = vec![0; buffer.size() as usize];
        rng.fill(&mut bytes);
        buffer.write(0, &bytes);
        bench.data.write(place, &buffer.base().to_le_bytes());
        bench.launch.arguments.extend(buffer.base().to_le_bytes());
    }
    (bench, body, buffers)
}

/// The faults as text, the footprint and the contents of the buffers, after two launches. `sampled` says for each launch
/// whether its counts are partial. A fast run sets it, and an exact one leaves those counts out too.
fn result(seed: u64, exact: bool, taken: &mut ShortcutCounts, sampled: &mut [bool; 2]) -> (String, Vec<Vec<u8>>) {
    let (mut bench, _, buffers) = prepared(seed);
    let options = Options { exact, footprint: footprinted(seed.is_multiple_of(5)), ..ALL };
    let mut told = String::new();
    // A kernel's second launch starts from what was learned in its first.
    for is_sampled in sampled {
        let mut checked = bench.run(options);
        *is_sampled |= checked.outcome.faults.iter().any(|fault| fault.spread.is_partial);
        if *is_sampled {
            checked.outcome.faults.iter_mut().for_each(|fault| fault.spread = Default::default());
        }
        *taken += checked.outcome.shortcuts;
        told += &format!("{:?}\n", checked.outcome.faults);
        told.extend(checked.footprint.iter().map(|touched| format!("{:?} {:?}\n", touched.kind, touched.ranges)));
    }
    let contents = |buffer: &std::sync::Arc<emulator::Object>| {
        let mut bytes = vec![0; buffer.size() as usize];
        buffer.read(0, &mut bytes);
        bytes
    };
    (told, buffers.iter().map(contents).collect())
}

#[test]
fn shortcuts_change_neither_memory_nor_faults() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, rounds) = (setting("FIRST_SEED", 0), setting("ROUNDS", 150));
    let (mut fast_took, mut exact_took, mut faulty) = (ShortcutCounts::default(), ShortcutCounts::default(), 0);
    for seed in first..first + rounds {
        let sampled = &mut [false; 2];
        let (fast, exact) =
            (result(seed, false, &mut fast_took, sampled), result(seed, true, &mut exact_took, sampled));
        assert!(
            fast.0 == exact.0,
            "seed {seed}:\n{}\nfast: {:.1500}\nexact: {:.1500}",
            prepared(seed).1,
            fast.0,
            exact.0
        );
        assert!(fast.1 == exact.1, "seed {seed} leaves other bytes:\n{}\n{:.1500}", prepared(seed).1, fast.0);
        faulty += u64::from(!fast.0.starts_with("[]"));
    }
    assert!((rounds / 4..rounds * 3 / 4).contains(&faulty), "{faulty} kernels had a fault");
    assert_eq!(exact_took, ShortcutCounts::default());
    let has_cores = std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1);
    let is_possible = |shortcut: &Shortcut| match shortcut {
        Shortcut::Cores | Shortcut::Tally => has_cores,
        // The tests of `phases` hold it against the exact run.
        Shortcut::GridPhase => false,
        Shortcut::NativeLoop | Shortcut::LoggedLoop | Shortcut::OwnWindows => crate::native::native_runs(1) > 0,
        _ => true,
    };
    let untaken: Vec<_> = Shortcut::ALL.into_iter().filter(is_possible).filter(|way| fast_took.of(*way) == 0).collect();
    assert_eq!(untaken, []);
}
