//! Random kernels, with and without a planted race, against a reference that compares every pair of accesses.

use crate::support::{USE, bench};
use emulator::FaultKind;
use fastrand::Rng;
use std::collections::HashMap;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Read,
    Write,
    Atomic,
}

#[derive(Clone, Debug)]
enum Step {
    /// Threads in `threads` access element `(thread ^ twist) * stride + block * spacing + first`.
    Access {
        kind: Kind,
        shared: bool,
        size: u32,
        threads: Range<u32>,
        twist: u32,
        stride: u32,
        spacing: u32,
        first: u32,
    },
    Barrier,
    /// The lanes of this mask meet, in every warp.
    Syncwarp(u32),
    /// One thread of the grid raises a flag for which another waits.
    Handoff {
        from: u32,
        to: u32,
        fenced: bool,
    },
}

#[derive(Clone, Debug)]
struct Kernel {
    blocks: u32,
    threads: u32,
    steps: Vec<Step>,
}

const FLAGS: u32 = 30_000;

impl Kernel {
    fn random_step(&self, rng: &mut Rng) -> Step {
        let all = self.blocks * self.threads;
        match rng.u32(..12) {
            0 | 1 => Step::Barrier,
            2 => Step::Syncwarp(rng.choice([u32::MAX, u32::MAX, 0xffff, 0x0ff0]).unwrap()),
            3 => Step::Handoff {
                from: rng.choice([0, all - 1]).unwrap(),
                to: rng.choice([1, all - 2]).unwrap(),
                fenced: true,
            },
            _ => {
                let kind = rng.choice([Kind::Read, Kind::Read, Kind::Write, Kind::Write, Kind::Atomic]).unwrap();
                let lone = rng.choice([0, 1, self.threads - 2, self.threads - 1]).unwrap();
                Step::Access {
                    kind,
                    shared: rng.bool(),
                    size: if kind == Kind::Atomic { 4 } else { rng.choice([2, 4, 4, 4, 8]).unwrap() },
                    threads: rng
                        .choice([0..self.threads, 0..self.threads, 0..16, 0..32, lone..lone + 1, lone..lone + 1])
                        .unwrap(),
                    twist: rng.choice([0, 0, 0, 1, 7]).unwrap(),
                    stride: rng.choice([0, 1, 1, 1, 2]).unwrap(),
                    spacing: rng.choice([0, 256, 256]).unwrap(),
                    first: rng.choice([0, 0, 0, 1, 16, 32]).unwrap(),
                }
            }
        }
    }

    fn ptx(&self) -> String {
        let step = |(index, step): (usize, &Step)| match *step {
            Step::Access { kind, shared, size, ref threads, twist, stride, spacing, first } => {
                let (space, at) = if shared { ("shared", "%r2") } else { ("global", "%d1") };
                let value = if size == 8 { "%d2" } else { "%r3" };
                let access = match kind {
                    Kind::Read => format!(
                        "ld.{space}.u{} {value}, [{at}]; cvt.u32.u64 %r1, %d2; xor.b32 %r1, %r1, %r3; {USE} mov.u32 %r1, 0",
                        size * 8
                    ),
                    Kind::Write => format!("st.{space}.u{} [{at}], {value}", size * 8),
                    Kind::Atomic => format!("red.{space}.xor.b32 [{at}], 0x40004000"),
                };
                // Every store has its own value in each of its halves, since equal stores are no race.
                format!(
                    "xor.b32 %r1, %t, {twist}; mad.lo.u32 %r1, %r1, {stride}, {first}; mad.lo.u32 %r1, %b, {spacing}, %r1;
                    mov.u32 %r2, tile; mad.lo.u32 %r2, %r1, {size}, %r2; mad.wide.u32 %d1, %r1, {size}, %data;
                    add.u32 %r3, %g, {}; mul.lo.u32 %r3, %r3, 0x10001; mov.b64 %d2, {{%r3, %r3}};
                    sub.u32 %r4, %t, {}; setp.lt.u32 %p1, %r4, {}; @%p1 {access};\n",
                    (index + 1) * 512,
                    threads.start,
                    threads.len()
                )
            }
            Step::Barrier => "bar.sync 0;\n".into(),
            Step::Syncwarp(mask) => {
                format!(
                    "mov.u32 %r1, %lanemask_eq; and.b32 %r1, %r1, {mask}; setp.ne.u32 %p1, %r1, 0; @%p1 bar.warp.sync {mask};\n"
                )
            }
            Step::Handoff { from, to, fenced } => {
                let (fence, flag) = (if fenced { "membar.gl;" } else { "" }, FLAGS as usize + index * 4);
                format!(
                    "setp.ne.u32 %p1, %g, {from}; @%p1 bra SENT{index}; {fence} red.global.add.u32 [%data+{flag}], 1;
                    SENT{index}: setp.ne.u32 %p1, %g, {to}; @%p1 bra SEEN{index};
                    WAIT{index}: atom.global.add.u32 %r1, [%data+{flag}], 0; setp.eq.u32 %p1, %r1, 0; @%p1 bra WAIT{index}; {fence}
                    SEEN{index}:\n"
                )
            }
        };
        self.steps.iter().enumerate().map(step).collect()
    }

    /// Gives every thread a full vector clock, and every byte its whole history.
    fn has_race(&self) -> bool {
        let all = (self.blocks * self.threads) as usize;
        let mut clocks = vec![vec![0; all]; all];
        let mut history: HashMap<_, Vec<(usize, usize, Kind)>> = HashMap::new();
        let meet = |clocks: &mut Vec<Vec<usize>>, givers: &[usize], takers: &[usize]| {
            let joint: Vec<usize> =
                (0..all).map(|about| givers.iter().map(|&giver| clocks[giver][about]).max().unwrap_or(0)).collect();
            takers.iter().for_each(|&taker| {
                (0..all).for_each(|about| clocks[taker][about] = clocks[taker][about].max(joint[about]))
            });
        };
        let everyone: Vec<usize> = (0..all).collect();
        for (time, step) in (1..).zip(&self.steps) {
            (0..all).for_each(|thread| clocks[thread][thread] = time);
            for (block, members) in (0..).zip(everyone.chunks(self.threads as usize)) {
                match *step {
                    Step::Barrier => meet(&mut clocks, members, members),
                    Step::Syncwarp(mask) => members.chunks(32).for_each(|warp| {
                        let lanes: Vec<usize> =
                            (0..warp.len()).filter(|lane| mask >> lane & 1 == 1).map(|lane| warp[lane]).collect();
                        meet(&mut clocks, &lanes, &lanes);
                    }),
                    Step::Handoff { from, to, fenced: true } if block == 0 => {
                        meet(&mut clocks, &[from as usize], &[to as usize])
                    }
                    Step::Handoff { .. } => {}
                    Step::Access { kind, shared, size, ref threads, twist, stride, spacing, first } => {
                        for thread in threads.clone() {
                            let (me, start) = (
                                members[thread as usize],
                                ((thread ^ twist) * stride + block * spacing + first) * size,
                            );
                            for byte in start..start + size {
                                let earlier = history.entry((shared.then_some(block), byte)).or_default();
                                let conflicts = |other| other != kind || kind == Kind::Write;
                                if earlier.iter().any(|&(other, then, how)| conflicts(how) && clocks[me][other] < then)
                                {
                                    return true;
                                }
                                earlier.push((me, time, kind));
                            }
                        }
                    }
                }
            }
        }
        false
    }

    fn detected(&self) -> bool {
        let options =
            cuwhy_checks::Options { checks: report::Checks::ALL.without(report::Check::Uninit), ..crate::support::ALL };
        let faults = bench(&self.ptx(), self.blocks, self.threads).run(options).outcome.faults;
        assert!(faults.iter().all(|fault| matches!(fault.kind, FaultKind::Objected(_))), "{faults:?} in {self:#?}");
        !faults.is_empty()
    }
}

#[test]
fn the_detector_agrees_with_a_brute_force_reference() {
    let rounds = std::env::var("ROUNDS").map_or(120, |rounds| rounds.parse().unwrap());
    let mut planted = 0;
    for seed in 0..rounds {
        let rng = &mut Rng::with_seed(seed);
        let mut kernel =
            Kernel { blocks: rng.u32(1..=3), threads: rng.choice([32, 48, 64, 96]).unwrap(), steps: Vec::new() };
        while kernel.steps.len() < 12 {
            kernel.steps.push(kernel.random_step(rng));
            if kernel.has_race() {
                kernel.steps.pop();
            }
        }
        assert!(!kernel.detected(), "false alarm, seed {seed}: {kernel:#?}");
        for _ in 0..4 {
            let (mut changed, at) = (kernel.clone(), rng.usize(..kernel.steps.len()));
            changed.steps[at] = match kernel.steps[at] {
                Step::Handoff { from, to, .. } => Step::Handoff { from, to, fenced: false },
                _ => kernel.random_step(rng),
            };
            planted += u64::from(changed.has_race());
            assert_eq!(changed.detected(), changed.has_race(), "seed {seed}: {changed:?}");
        }
    }
    assert!(planted > rounds / 2, "only {planted} kernels had a race");
}
