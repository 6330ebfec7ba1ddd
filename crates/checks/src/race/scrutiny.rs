//! Runs a launch under ever closer watch, until the race check can judge it.
//!
//! It first runs on all cores behind a screen that can only say "no race" or "look closer". In the second case it is
//! undone and run again, at last on one core with full happens-before tracking. If that finds a race in a large launch,
//! it ends as a sample, and the launch starts again behind the screen, with that array left alone.

use super::detector::Detector;
use super::early::EarlyAccesses;
use super::precedents::{self, Bystander};
use super::screen::Screen;
use super::{Missing, Needs, Scrutiny};
use crate::footprint::Footprint;
use crate::reach::SharedReach;
use crate::{Checked, Footprinted, Options};
use emulator::{
    Control, Course, DeviceMemory, Fault, Gang, KnownFaults, Launch, Observer, Outcome, Playback, Reason, RunOptions,
    Sample, Sampling, Shortcut,
};
use report::Check;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

/// What one core's watchers have to show for a run.
#[derive(Default)]
struct Seen {
    /// With what the launch needs, as far as this core can tell.
    screen: Option<(Screen, Needs)>,
    footprint: Option<Footprint>,
    early: Option<Footprint>,
    shared_reach: u64,
}

/// The runs that one launch takes.
pub struct Attempts<'a> {
    launch: &'a Launch,
    options: Options,
    needs: Needs,
    /// The latest needs without a shadow, which is where it starts again after a race has been found.
    cheap: Needs,
    known: KnownFaults,
    sampling: Option<Sampling>,
    /// If a verdict on races can be carried from one such launch to the next.
    course: Option<Course>,
    has_precedent: bool,
    /// Memory holds what the last run has left.
    has_run: bool,
}

/// Runs a launch to its end under all checks, as often as they need.
pub fn run(launch: &Launch, memory: &mut DeviceMemory, options: Options, control: &Control) -> Checked {
    let mut attempts = Attempts::new(launch, memory, options);
    loop {
        if let ControlFlow::Break(checked) = attempts.advance(memory, control) {
            return checked;
        }
    }
}

impl<'a> Attempts<'a> {
    pub fn new(launch: &'a Launch, memory: &DeviceMemory, options: Options) -> Self {
        let mut least =
            Needs::of(if launch.cluster_size() > 1 || options.exact { Scrutiny::Precise } else { Scrutiny::Guess });
        // Only a shadow can hold an agent's access until it is waited for, and only bitmaps a tile's rows.
        least.shadow |= launch.kernel.has_agents();
        least.bitmaps |= launch.kernel.has_agents();
        // A trial's budget does not allow for runs that only learn what the next one needs.
        if options.trial.is_some() {
            least = Needs { bitmaps: true, every_read: true, rewrites: true, marks: true, ..least };
        }
        let needs = Needs::recall(&launch.kernel).and(least);
        let sampling = if needs.has_raced { Sampling::Brief } else { Sampling::Counting };
        let sampling = (!options.exact && options.trial.is_none()).then_some(sampling);
        let cheap = if needs.shadow { least } else { needs };
        let is_whole = sampling.is_some() && launch.chosen.is_none();
        let course = (is_whole && options.has(Check::Race)).then(|| Course::of(launch, memory)).flatten();
        let has_precedent = course.as_ref().is_some_and(|course| precedents::is_cleared(&launch.kernel, course));
        let known = KnownFaults::default();
        Self { launch, options, needs, cheap, known, sampling, course, has_precedent, has_run: false }
    }

    /// Goes on until the launch has ended, or until a sample has shown faults, which can then be played back.
    pub fn advance(&mut self, memory: &mut DeviceMemory, control: &Control) -> ControlFlow<Checked, Vec<Fault>> {
        loop {
            if std::mem::replace(&mut self.has_run, true) {
                memory.undo_launch();
            }
            let run = self.run_options();
            let (mut outcome, seen) = self.run(memory, run, control);
            if self.needs_closer_watch((&mut outcome, &seen), memory, run, control) {
                continue;
            }
            let Some(sample) = outcome.sample.take() else {
                return ControlFlow::Break(self.conclude(outcome, seen, memory, control));
            };
            if Playback::of_last_launch(self.launch, memory, self.options.seed).confirms(&sample, control) {
                self.accept(sample);
                return ControlFlow::Continue(outcome.faults);
            }
            self.sampling = None;
        }
    }

    fn accept(&mut self, sample: Sample) {
        if sample.has_objections() {
            self.needs = Needs { has_raced: true, ..self.cheap };
            self.needs.remember(&self.launch.kernel);
        }
        self.known.add(sample);
    }

    fn conclude(&mut self, mut outcome: Outcome, seen: Seen, memory: &mut DeviceMemory, control: &Control) -> Checked {
        if let Some((screen, _)) = &seen.screen {
            outcome.shortcuts += screen.shortcuts;
        }
        let is_cleared =
            !self.needs.shadow && !self.needs.marks && outcome.faults.is_empty() && outcome.stopped.is_none();
        if self.has_precedent {
            outcome.shortcuts.note(Shortcut::Precedent);
        } else if let Some(course) = self.course.take().filter(|_| is_cleared && !control.interrupt.load(Relaxed)) {
            precedents::remember(&self.launch.kernel, course);
        }
        if self.options.trial.is_none() {
            Playback::of_last_launch(self.launch, memory, self.options.seed)
                .drop_harmless_objections(&mut outcome, control);
        }
        let [footprint, early_footprint] =
            [seen.footprint, seen.early].map(|own| own.map(|own| own.finish(memory)).unwrap_or_default());
        Checked { outcome, footprint, early_footprint, shared_reach: seen.shared_reach }
    }

    fn gang(&self) -> Option<Gang> {
        let Options { exact, trial, seed, starts_early, .. } = self.options;
        let is_plain_run = !exact && trial.is_none() && seed == 0 && !starts_early && self.launch.views.is_empty();
        (is_plain_run && !self.needs.alone && !self.needs.shadow && self.known.is_empty())
            .then(|| Gang::of(self.launch))?
    }

    fn run_options(&self) -> RunOptions {
        let (options, gang) = (self.options, self.gang());
        let (race, uninit) = (options.has(Check::Race), options.has(Check::Uninit));
        let numeric = options.has(Check::Numeric) && options.trial.is_none();
        // Blocks that race must keep their order, or what they compute would depend on the cores.
        let blocks_race = self.known.heaviest() >= Some(Missing::GridOrder.weight()) || self.known.has_tolerated(None);
        RunOptions {
            uninit,
            sync: options.has(Check::Sync),
            unset: false,
            numeric,
            seed: options.seed,
            exact: options.exact,
            trial: options.trial,
            journal: options.journal || race || uninit || numeric || options.trial.is_some() || gang.is_some(),
            serial: race && (self.needs.scrutiny == Scrutiny::Precise || blocks_race),
            gang,
            sampling: self.sampling.filter(|_| gang.is_none()),
        }
    }

    fn run(&self, memory: &mut DeviceMemory, run: RunOptions, control: &Control) -> (Outcome, Seen) {
        let (options, needs, ganged) = (self.options, self.needs, run.gang.map(|gang| gang.launch(self.launch)));
        let (launch, race) = (ganged.as_ref().unwrap_or(self.launch), options.has(Check::Race) && !self.has_precedent);
        let may_guess =
            needs.scrutiny != Scrutiny::Thorough && !needs.surprises && !options.exact && options.trial.is_none();
        let guess = (race && may_guess).then(|| launch.kernel.expected_accesses(&launch.arguments, memory));
        let (outcome, seen) = emulator::run_knowing(launch, memory, (run, &self.known), control, &|work| {
            let mut footprint =
                (options.footprint != Footprinted::Nothing).then(|| Footprint::new(launch, options.footprint));
            let screen = race.then(|| Screen::new(launch, options, needs, guess.as_deref()));
            let mut detector =
                screen.map(|screen| Detector::new(launch, (options, needs, &self.known), screen, footprint.take()));
            let mut bystander = self.has_precedent.then(|| Bystander { footprint: footprint.take() });
            let mut early = options.starts_early.then(|| EarlyAccesses::new(launch));
            let mut others: Vec<_> = crate::ALL.iter().filter_map(|check| check.observer(launch, options)).collect();
            let mut reach = options.trial.map(|_| SharedReach::default());
            let mut observers: Vec<&mut dyn Observer> = Vec::new();
            observers.extend(reach.iter_mut().map(|reach| reach as &mut dyn Observer));
            observers.extend(detector.iter_mut().map(|detector| detector as &mut dyn Observer));
            observers.extend(bystander.iter_mut().map(|bystander| bystander as &mut dyn Observer));
            observers.extend(footprint.iter_mut().map(|footprint| footprint as &mut dyn Observer));
            observers.extend(early.iter_mut().map(|early| early as &mut dyn Observer));
            observers.extend(others.iter_mut().map(|other| &mut **other as &mut dyn Observer));
            work(&mut observers);
            Seen {
                footprint: footprint.or_else(|| detector.as_mut()?.footprint.take()).or_else(|| bystander?.footprint),
                screen: detector.map(Detector::finish),
                early: early.map(|early| early.footprint),
                shared_reach: reach.map_or(0, |reach| reach.bytes()),
            }
        });
        (outcome, seen.into_iter().reduce(Seen::merge).unwrap_or_default())
    }

    /// Learns from a run what the next one needs, if that one does not stand.
    fn needs_closer_watch(
        &mut self,
        (outcome, seen): (&mut Outcome, &Seen),
        memory: &mut DeviceMemory,
        run: RunOptions,
        control: &Control,
    ) -> bool {
        let (needs, is_interrupted) = (self.needs, control.interrupt.load(Relaxed));
        let mut wanted =
            seen.screen.as_ref().map_or(needs, |(screen, wanted)| screen.verdict().and(*wanted).and(needs));
        if wanted.shadow
            && !needs.shadow
            && !needs.marks
            && seen.screen.as_ref().is_some_and(|(own, _)| own.marks_may_help)
        {
            wanted = Needs { marks: true, ..needs };
        }
        if run.gang.is_some() {
            let mut has_failed = wanted.shadow || wanted == needs && outcome.is_abandoned;
            if !has_failed && wanted == needs && !outcome.unreported.is_empty() {
                let mut playback = Playback::of_last_launch(self.launch, memory, self.options.seed);
                playback.find_faults(outcome, RunOptions { gang: None, numeric: false, ..run }, control);
                has_failed = outcome.faults.is_empty();
            }
            wanted = if has_failed { Needs { alone: true, ..needs } } else { wanted };
        }
        let has_given_up = self.options.trial.is_some() && (outcome.stopped.is_some() || !outcome.faults.is_empty());
        if wanted != needs && !has_given_up && !is_interrupted {
            self.needs = wanted;
            self.cheap = if wanted.shadow || wanted.marks { self.cheap } else { wanted };
            // A launch with a known race says nothing of how the next must be watched.
            if self.known.heaviest().is_none() {
                wanted.remember(&self.launch.kernel);
            }
            return true;
        }
        false
    }
}

impl Seen {
    fn merge(self, other: Seen) -> Seen {
        let both =
            |one: Option<Footprint>, other: Option<Footprint>| one.into_iter().chain(other).reduce(Footprint::merge);
        let screens = self.screen.into_iter().chain(other.screen);
        Seen {
            screen: screens.reduce(|(one, needs), (other, more)| (one.merge(other), needs.and(more))),
            footprint: both(self.footprint, other.footprint),
            early: both(self.early, other.early),
            shared_reach: self.shared_reach,
        }
    }
}
