//! Runs a launch under ever closer watch, until the race check can judge it.
//!
//! It first runs on all cores behind a screen that can only say "no race" or "look closer". In the second case it is
//! undone and run again, at last on one core with full happens-before tracking.

use super::detector::Detector;
use super::early::EarlyAccesses;
use super::screen::Screen;
use crate::{Checked, Options};
use emulator::{Control, DeviceMemory, Kernel, Launch, Observer, Outcome, Playback, RunOptions};
use report::Check;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scrutiny {
    /// Skips accesses that the kernel's code suggests cannot conflict, and notices if that proves wrong.
    Guess,
    /// Screens every access.
    Thorough,
    /// Orders accesses across blocks too. It skips only reads of objects that nothing writes.
    Precise,
}

/// What a launch is watched with, or turns out to need.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Needs {
    pub scrutiny: Scrutiny,
    /// A block's irregular accesses go to a shadow, since a table of owners cannot clear them.
    pub shadow: bool,
    /// The screen keeps bitmaps, since the blocks have no territories of their own.
    pub bitmaps: bool,
    /// The kernel has written an object that its code seemed only to read.
    pub surprises: bool,
}

impl Needs {
    pub fn of(scrutiny: Scrutiny) -> Self {
        Self { scrutiny, shadow: scrutiny == Scrutiny::Precise, bitmaps: scrutiny != Scrutiny::Guess, surprises: false }
    }

    pub fn and(self, other: Self) -> Self {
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

/// Whether the kernel's launches so far could not be cleared without a shadow of each word.
pub fn needs_exact_detector(kernel: &Kernel) -> bool {
    Needs::recall(kernel).shadow
}

/// What one core's watchers have to show for a run.
struct Seen {
    screen: Screen,
    early: Option<Screen>,
    wanted: Needs,
    shared_reach: u64,
}

/// Runs a launch to its end under all checks, as often as the race check needs.
pub fn run(launch: &Launch, memory: &mut DeviceMemory, options: Options, control: &Control) -> Checked {
    let is_joint = launch.cluster_size() > 1 || launch.cooperative;
    let least = Needs::of(if is_joint || options.exact { Scrutiny::Precise } else { Scrutiny::Guess });
    // Only a shadow can hold an agent's access until it is waited for, and only bitmaps a tile's rows.
    let for_agents = Needs { shadow: launch.kernel.has_agents(), bitmaps: launch.kernel.has_agents(), ..least };
    let mut needs = Needs::recall(&launch.kernel).and(least).and(for_agents);
    loop {
        let (mut outcome, seen) = attempt(launch, memory, options, needs, control);
        let wanted = seen.as_ref().map_or(needs, |seen| seen.screen.verdict().and(seen.wanted).and(needs));
        let has_given_up = options.trial.is_some() && (outcome.stopped.is_some() || !outcome.faults.is_empty());
        if options.has(Check::Race) && wanted != needs && !has_given_up && !control.interrupt.load(Relaxed) {
            memory.undo_launch();
            needs = wanted;
            needs.remember(&launch.kernel);
            continue;
        }
        let (mut footprint, mut early_footprint) = (Vec::new(), Vec::new());
        let shared_reach = seen.as_ref().map_or(0, |seen| seen.shared_reach);
        if let Some(Seen { screen, early, .. }) = seen {
            outcome.shortcuts += screen.shortcuts;
            if options.footprint {
                footprint = screen.footprint(memory);
            }
            early_footprint = early.map(|early| early.footprint(memory)).unwrap_or_default();
        }
        if options.trial.is_none() {
            Playback::of_last_launch(launch, memory, options.seed).drop_harmless_objections(&mut outcome, control);
        }
        return Checked { outcome, footprint, early_footprint, shared_reach };
    }
}

fn attempt(
    launch: &Launch,
    memory: &mut DeviceMemory,
    options: Options,
    needs: Needs,
    control: &Control,
) -> (Outcome, Option<Seen>) {
    let (race, uninit) = (options.has(Check::Race), options.has(Check::Uninit));
    let run = RunOptions {
        uninit,
        sync: options.has(Check::Sync),
        seed: options.seed,
        exact: options.exact,
        trial: options.trial,
        journal: race || uninit || options.trial.is_some(),
        serial: race && needs.scrutiny == Scrutiny::Precise,
    };
    let is_watched = race || options.footprint;
    let may_guess =
        is_watched && needs.scrutiny != Scrutiny::Thorough && !needs.surprises && !options.footprint && !options.exact;
    let guess = may_guess.then(|| launch.kernel.expected_accesses(&launch.arguments, memory));
    let (outcome, seen) = emulator::run(launch, memory, run, control, &|work| {
        let screen = is_watched.then(|| Screen::new(launch, options, needs, guess.as_deref()));
        let mut detector = screen.map(|screen| Detector::new(launch, options, needs, screen));
        let mut early = options.starts_early.then(|| EarlyAccesses::new(launch, options, needs));
        let mut others: Vec<_> = crate::ALL.iter().filter_map(|check| check.observer(launch, options)).collect();
        let mut reach = options.trial.map(|_| crate::reach::SharedReach::default());
        let mut observers: Vec<&mut dyn Observer> = Vec::new();
        observers.extend(reach.iter_mut().map(|reach| reach as &mut dyn Observer));
        observers.extend(detector.iter_mut().map(|detector| detector as &mut dyn Observer));
        observers.extend(early.iter_mut().map(|early| early as &mut dyn Observer));
        observers.extend(others.iter_mut().map(|other| &mut **other as &mut dyn Observer));
        work(&mut observers);
        let (screen, wanted) = detector?.finish();
        let shared_reach = reach.map_or(0, |reach| reach.bytes());
        Some(Seen { screen, early: early.map(EarlyAccesses::finish), wanted, shared_reach })
    });
    (outcome, seen.into_iter().flatten().reduce(Seen::merge))
}

impl Seen {
    fn merge(self, other: Seen) -> Seen {
        let early = self.early.into_iter().chain(other.early).reduce(Screen::merge);
        Seen { screen: self.screen.merge(other.screen), early, wanted: self.wanted.and(other.wanted), ..self }
    }
}
