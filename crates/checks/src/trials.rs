//! Tests a guess at a cause: the launch runs again from its starting memory, with a change, under all checks.
//!
//! A large launch first runs only a few blocks. The work is counted in operations, not in seconds, so that the same
//! program gets the same finding on every machine.

use crate::{Checked, Options, Touched};
use emulator::{AccessKind, Control, Fault, Launch, Trial};
use explain::chain::{Patch, Rerun};
use explain::words::volume;
use report::Check;
use std::cell::Cell;

/// For all the trials of one finding. The emulator gets through this in a second or two.
const BUDGET: u64 = 300_000_000;
/// What an operation costs, besides one for each warp that it runs for.
const OPERATION_COST: u64 = 8;
const LOWERING_COST: u64 = 200;
/// A change may make a launch do this many times the work that it did, and some more.
const GROWTH: u64 = 8;
const LEAST_OPERATIONS: u64 = 20_000;
const ALL_BUT_A_BORDER: f64 = 0.9;

pub struct Trials<'a> {
    rerun: &'a Rerun<'a>,
    /// One block, and then the whole grid or else a sample of it, each with its run as it was.
    stages: Vec<(Trial, Run)>,
    budget: Cell<u64>,
}

pub struct Run {
    pub footprint: Vec<Touched>,
    pub faults: Vec<Fault>,
    pub launch: Launch,
    /// It is of the whole grid, and no sample.
    pub is_whole: bool,
    shared_reach: u64,
    operations: u64,
    /// The same, counted for each thread.
    pub work: u64,
}

fn share(touched: &Touched) -> f64 {
    touched.ranges.iter().map(|range| range.end - range.start).sum::<u64>() as f64 / touched.object.size().max(1) as f64
}

impl Run {
    /// The share of each object that was read, and the share that was written, all added up.
    pub fn coverage(&self) -> f64 {
        let shared_bytes = self.launch.kernel.static_shared_bytes() + u64::from(self.launch.dynamic_shared);
        self.footprint.iter().map(share).sum::<f64>() + self.shared_reach as f64 / shared_bytes.max(1) as f64
    }

    /// The share of an object that it wrote.
    pub fn share_written(&self, object: &emulator::Object) -> f64 {
        self.footprint
            .iter()
            .filter(|own| own.object.id() == object.id() && own.kind != AccessKind::Read)
            .map(share)
            .sum()
    }

    /// Whether it leaves out much of some object that `before` reached.
    pub fn neglects(&self, before: &Run) -> bool {
        let own = |old: &Touched| {
            self.footprint.iter().find(|own| (own.object.id(), own.kind) == (old.object.id(), old.kind))
        };
        before.footprint.iter().any(|old| own(old).map_or(0., share) < share(old) * 0.6)
    }

    /// Whether it reaches all but a border of each object that it touches.
    pub fn is_complete(&self) -> bool {
        let fills = |touched: &Touched| {
            self.footprint.iter().any(|own| own.object.id() == touched.object.id() && share(own) > ALL_BUT_A_BORDER)
        };
        self.footprint.iter().all(fills)
    }

    pub fn fills_outputs(&self) -> bool {
        let mut stores = self.footprint.iter().filter(|own| own.kind != AccessKind::Read);
        stores.all(|own| self.share_written(&own.object) > ALL_BUT_A_BORDER)
    }

    /// The stretches of an object that it wrote.
    pub fn written(&self, base: u64) -> impl Iterator<Item = &std::ops::Range<u64>> {
        let stores = self.footprint.iter().filter(move |own| own.object.base() == base && own.kind != AccessKind::Read);
        stores.flat_map(|touched| &touched.ranges)
    }

    /// The faults that no correct program has.
    pub fn errors(&self) -> impl Iterator<Item = &Fault> {
        self.faults.iter().filter(|fault| !fault.is_tolerated())
    }
}

impl<'a> Trials<'a> {
    /// `block` is the one that a sample must have. There are no trials of optimized code, or of too large a block.
    pub fn new(rerun: &'a Rerun<'a>, block: u64) -> Option<Self> {
        rerun.launch.kernel.site(emulator::SiteId(0)).unit.target.iter().any(|word| word == "debug").then_some(())?;
        Trials::of_any_build(rerun, block)
    }

    /// For trials that leave the code as it is.
    pub fn of_any_build(rerun: &'a Rerun<'a>, block: u64) -> Option<Self> {
        let launch = &rerun.launch;
        let mut trials = Trials { rerun, stages: Vec::new(), budget: Cell::new(BUDGET) };
        let (affordable, blocks) = (BUDGET / 8 / operation_cost(launch), launch.blocks());
        if blocks == 1 || launch.is_serial() {
            return trials.add_stage(None, affordable).map(|()| trials);
        }
        trials.add_stage(Some([block; 4]), affordable)?;
        let is_small = trials.baseline().operations.saturating_mul(blocks) <= affordable;
        trials.add_stage((!is_small).then_some([0, 1, block, blocks - 1]), affordable);
        Some(trials)
    }

    fn add_stage(&mut self, sample: Option<[u64; 4]>, most_operations: u64) -> Option<()> {
        let trial = Trial { sample, ends_at_error: false, most_operations };
        // The race check would give up on the launch at its first doubt, with the footprint unfinished.
        let run = self.run(&self.rerun.launch, trial, false)?;
        // Threads that faulted early may have done far less than they would.
        let most_operations = (run.operations * GROWTH + LEAST_OPERATIONS).max(most_operations / GROWTH);
        self.stages.push((Trial { most_operations, ..trial }, run));
        Some(())
    }

    /// The largest run that there is of the launch as it was.
    pub fn baseline(&self) -> &Run {
        &self.stages[self.stages.len() - 1].1
    }

    /// The bounds of that run.
    pub fn largest(&self) -> Trial {
        self.stages[self.stages.len() - 1].0
    }

    /// Whether a change that passes has run on the whole grid.
    pub fn is_whole(&self) -> bool {
        self.baseline().is_whole
    }

    /// "the launch", or the part of it that trials run.
    pub fn extent(&self) -> &'static str {
        if self.is_whole() { "the launch" } else { "a sample of the launch's blocks" }
    }

    pub fn is_spent(&self) -> bool {
        self.budget.get() == 0
    }

    fn run(&self, launch: &Launch, trial: Trial, is_checked: bool) -> Option<Run> {
        (!self.is_spent()).then_some(())?;
        let checks = [Check::Memory, Check::Uninit, Check::Sync, Check::Race].into_iter().filter(|_| is_checked);
        let seed = self.rerun.locator.settings.seed;
        let options = Options {
            checks: checks.collect(),
            seed,
            footprint: crate::Footprinted::Everything,
            trial: Some(trial),
            ..Options::default()
        };
        let mut checked = None;
        self.rerun.rehearse(&mut |memory| checked = Some(crate::run(launch, memory, options, &Control::default())));
        let Checked { outcome, mut footprint, shared_reach, .. } = checked?;
        // Each run has blocks of its own on the device heap.
        footprint.retain(|touched| touched.object.heap_origin().is_none());
        // The exact race detector looks at each thread's accesses by themselves.
        let is_exact = launch.is_serial() || crate::race::needs_exact_detector(&launch.kernel);
        // Each byte is journaled, watched for races and put back.
        let bytes: u64 =
            footprint.iter().flat_map(|touched| &touched.ranges).map(|range| range.end - range.start).sum();
        let cost = u64::from(is_exact) * outcome.thread_operations / 2
            + bytes
            + outcome.operations * operation_cost(launch)
            + launch.kernel.instructions().count() as u64 * LOWERING_COST;
        self.budget.set(self.budget.get().saturating_sub(cost));
        let run = Run {
            footprint,
            faults: outcome.faults,
            launch: launch.clone(),
            is_whole: trial.sample.is_none(),
            operations: outcome.operations,
            work: outcome.thread_operations,
            shared_reach,
        };

        outcome.stopped.is_none().then_some(run)
    }

    /// Runs the patched launch at each stage, as long as `passes` holds of it and of the launch as it was.
    pub fn test(&self, patches: &[Patch], passes: impl Fn(&Run, &Run) -> bool) -> Option<Run> {
        self.in_stages(patches, false, passes)
    }

    /// The same, for a run that must have no error either.
    pub fn clean(&self, patches: &[Patch], passes: impl Fn(&Run, &Run) -> bool) -> Option<Run> {
        self.in_stages(patches, true, |run, before| run.errors().next().is_none() && passes(run, before))
    }

    fn in_stages(&self, patches: &[Patch], ends_at_error: bool, passes: impl Fn(&Run, &Run) -> bool) -> Option<Run> {
        let launch = self.rerun.patched(patches).filter(|_| !self.is_spent())?;
        self.stages.iter().try_fold(None, |_, (trial, before)| {
            self.run(&launch, Trial { ends_at_error, ..*trial }, true).filter(|run| passes(run, before)).map(Some)
        })?
    }

    /// Runs it on another grid, whatever faults come of that.
    pub fn with_grid(&self, grid: [u32; 3]) -> Option<Run> {
        self.is_whole().then(|| self.run(&Launch { grid, ..self.rerun.launch.clone() }, self.largest(), false))?
    }
}

fn operation_cost(launch: &Launch) -> u64 {
    OPERATION_COST + volume(launch.block).div_ceil(32)
}
