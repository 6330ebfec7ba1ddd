//! Finds data races in a launch, and records which bytes it touched. It watches the emulator and never prints.
//!
//! A launch first runs on all cores behind a screen that can only say "no race" or "look closer". In the second case
//! it is undone and run again under closer [`Scrutiny`], at last on one core with full happens-before tracking.

mod channels;
mod clocks;
mod detector;
mod epoch;
mod flights;
mod knowledge;
mod owners;
mod rules;
mod screen;
mod shadow;
mod stripe;
mod territory;
mod walk;

use detector::Detector;
use emulator::{AccessKind, Control, DeviceMemory, FaultKind, Kernel, Launch, Object, Outcome, RunOptions, SiteId};
use screen::Screen;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Bad memory accesses and deadlocks are always found, since a launch cannot run on without knowing of them.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub uninit: bool,
    pub race: bool,
    pub sync: bool,
    pub seed: u64,
    pub footprint: bool,
    /// The launch may start before the one that it follows has ended.
    pub starts_early: bool,
    /// No shortcut is taken.
    pub exact: bool,
}

pub struct Checked {
    pub outcome: Outcome,
    /// Empty unless asked for.
    pub footprint: Vec<Touched>,
    /// The part of it that comes before a block waits for the launch before, if this one starts early.
    pub early_footprint: Vec<Touched>,
}

/// The bytes of an object that a launch accessed in one way, in order, and one site that did so.
pub struct Touched {
    pub object: Arc<Object>,
    pub kind: AccessKind,
    pub site: SiteId,
    /// Some of the accesses were volatile or atomic.
    pub strong: bool,
    pub ranges: Vec<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scrutiny {
    /// Skips accesses that the kernel's code suggests cannot conflict, and notices if that proves wrong.
    Guess,
    /// Screens every access.
    Thorough,
    /// Orders accesses across blocks too. It skips only reads of objects that nothing writes.
    Precise,
}

/// What a launch is watched with, or turns out to need.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Needs {
    scrutiny: Scrutiny,
    /// A block's irregular accesses go to a shadow, since a table of owners cannot clear them.
    shadow: bool,
    /// The screen keeps bitmaps, since the blocks have no territories of their own.
    bitmaps: bool,
    /// The kernel has written an object that its code seemed only to read.
    surprises: bool,
}

impl Needs {
    fn of(scrutiny: Scrutiny) -> Self {
        Self { scrutiny, shadow: scrutiny == Scrutiny::Precise, bitmaps: scrutiny != Scrutiny::Guess, surprises: false }
    }

    fn and(self, other: Self) -> Self {
        Self {
            scrutiny: self.scrutiny.max(other.scrutiny),
            shadow: self.shadow || other.shadow,
            bitmaps: self.bitmaps || other.bitmaps,
            surprises: self.surprises || other.surprises,
        }
    }

    fn recall(kernel: &Kernel) -> Self {
        const LEVELS: [Scrutiny; 3] = [Scrutiny::Guess, Scrutiny::Thorough, Scrutiny::Precise];
        let packed = kernel.scrutiny.load(Relaxed);
        let [shadow, bitmaps, surprises] = [1, 2, 4].map(|bit| packed & bit != 0);
        Self { scrutiny: LEVELS[usize::from(packed >> 3).min(2)], shadow, bitmaps, surprises }
    }

    fn remember(self, kernel: &Kernel) {
        let flags = u8::from(self.surprises) << 2 | u8::from(self.bitmaps) << 1 | u8::from(self.shadow);
        kernel.scrutiny.store((self.scrutiny as u8) << 3 | flags, Relaxed);
    }
}

/// Runs a launch to its end.
pub fn run(launch: &Launch, memory: &mut DeviceMemory, options: Options, control: &Control) -> Checked {
    let is_joint = launch.cluster_size() > 1 || launch.cooperative;
    let least = Needs::of(if is_joint || options.exact { Scrutiny::Precise } else { Scrutiny::Guess });
    let mut needs = Needs::recall(&launch.kernel).and(least);
    loop {
        let scrutiny = needs.scrutiny;
        let Options { uninit, race, sync, seed, footprint, exact, .. } = options;
        let run = RunOptions {
            uninit,
            sync,
            seed,
            exact,
            journal: race || uninit,
            serial: race && scrutiny == Scrutiny::Precise,
        };
        if !race && !footprint {
            return Checked {
                outcome: emulator::run(launch, memory, run, control, &|work| work(None)).0,
                footprint: Vec::new(),
                early_footprint: Vec::new(),
            };
        }
        let guess = (scrutiny != Scrutiny::Thorough && !needs.surprises && !footprint && !exact)
            .then(|| launch.kernel.expected_accesses(&launch.arguments, memory));
        let (mut outcome, mut screens) = emulator::run(launch, memory, run, control, &|work| {
            let screen = Screen::new(launch, options, needs, guess.as_deref());
            let mut detector = Detector::new(launch, options, needs, screen);
            work(Some(&mut detector));
            detector.finish()
        });
        let asked = screens.iter().map(|(.., wanted)| *wanted).fold(needs, Needs::and);
        let early = screens.iter_mut().filter_map(|(_, early, _)| early.take()).reduce(Screen::merge);
        let screen = screens.into_iter().map(|(screen, ..)| screen).reduce(Screen::merge);
        outcome.shortcuts += screen.as_ref().map(|screen| screen.shortcuts).unwrap_or_default();
        let wanted = screen.as_ref().map_or(asked, |screen| screen.verdict().and(asked));
        if !race || wanted == needs || control.interrupt.load(Relaxed) {
            let footprint = screen.filter(|_| footprint).map(|screen| screen.footprint(memory)).unwrap_or_default();
            let early_footprint = early.map(|early| early.footprint(memory)).unwrap_or_default();
            if let Some(raced) = outcome.raced.take()
                && !emulator::uses_racing_reads(launch, memory, &raced, seed, control)
            {
                outcome
                    .faults
                    .retain(|fault| !matches!(&fault.kind, FaultKind::Race(race) if !race.missing.is_tolerated()));
            }
            return Checked { outcome, footprint, early_footprint };
        }
        memory.undo_launch();
        needs = wanted;
        needs.remember(&launch.kernel);
    }
}
