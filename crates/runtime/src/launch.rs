//! Runs a launch on the emulator, and deals with what comes of it.

use crate::clock::Clock;
use crate::device::Health;
use crate::findings::Records;
use crate::memory::Origin;
use crate::races::{RangeAccess, Strength};
use crate::untracked::UntrackedLaunch;
use crate::unwritten::Producer;
use crate::work::{Context, Overlap};
use crate::{Runtime, Status};
use checks::{Checked, Explainer, Footprinted, LaunchContext, Preview, Touched};
use emulator::{
    AccessKind, Fault, FaultKind, Kernel, Launch, Object, ObjectKind, Outcome, Problem, RefusedMalloc, Start, Stop,
    Target, UninitializedUse, WaitReason,
};
use model::{DeviceCode, OperationKind, Store, Write, Writer};
use report::{Check, Reporter};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

/// A launch that has passed its checks.
#[derive(Clone)]
pub struct KernelWork {
    pub launch: Launch,
    /// The key that the program named the kernel by.
    pub function: u64,
    /// It may start before the kernel that it follows has ended.
    pub starts_early: bool,
    pub(crate) device: usize,
}

/// The sticky error that a GPU answers a fault with.
pub fn error_of(fault: &Fault) -> Option<Status> {
    match &fault.kind {
        FaultKind::Memory(memory) if memory.problem == Problem::Misaligned => Some(Status::MISALIGNED_ADDRESS),
        FaultKind::Memory(_) | FaultKind::StackOverflow { .. } => Some(Status::ILLEGAL_ADDRESS),
        FaultKind::Assert { .. } => Some(Status::ASSERT),
        FaultKind::InvalidBulkCopy { .. } => Some(Status::ILLEGAL_INSTRUCTION),
        FaultKind::Trap | FaultKind::InvalidFree { .. } | FaultKind::Deadlock(_) => Some(Status::LAUNCH_FAILURE),
        _ => None,
    }
}

fn unwritten_object(fault: &Fault) -> Option<&Arc<Object>> {
    match &fault.kind {
        FaultKind::Uninitialized(UninitializedUse { target: Target::Object(object), .. }) => Some(object),
        _ => None,
    }
}

fn has_any(instruction: &ptx::Instruction, words: &[&str]) -> bool {
    instruction.modifiers().any(|modifier| words.contains(&modifier))
}

fn fences(kernel: &Kernel) -> impl Iterator<Item = &ptx::Instruction> {
    kernel.instructions().filter(|own| isa::Opcode::named(own.opcode()).unit == isa::Unit::Fence)
}

pub(crate) fn access_of(touched: Touched, launch: &Launch, context: &Context) -> RangeAccess {
    let Touched { object, kind, site, strong, ranges } = touched;
    let instruction = launch.kernel.site(site).instruction;
    let strength = match kind {
        AccessKind::Read | AccessKind::Write if strong => Strength::HostSignal,
        AccessKind::Read | AccessKind::Write => Strength::Plain,
        _ if instruction.has("sys")
            || object.is_host_visible() && fences(&launch.kernel).any(|fence| fence.has("sys")) =>
        {
            Strength::HostSignal
        }
        _ if has_any(instruction, &["cas", "exch", "acquire", "release", "acq_rel"]) => Strength::Signal,
        _ => Strength::Atomic,
    };
    let what = OperationKind::Kernel(DeviceCode { kernel: launch.kernel.clone(), site });
    RangeAccess { strength, ..RangeAccess::plain(object, ranges, context.operation(what, kind != AccessKind::Read)) }
}

/// The size of what one thread stores with an instruction.
fn store_bytes(instruction: &ptx::Instruction) -> u64 {
    let count = instruction.modifiers().find_map(|word| word.strip_prefix('v')?.parse().ok()).unwrap_or(1);
    u64::from(instruction.modifiers().filter_map(ptx::type_bits).next_back().unwrap_or(8).max(8) / 8) * count
}

/// Whether it polls memory that the host may be meant to change meanwhile.
fn listens_to_host(touched: &Touched, kernel: &Kernel) -> bool {
    let system_wide = || has_any(kernel.site(touched.site).instruction, &["sys"]);
    let kind = touched.object.kind();
    touched.strong && (kind == ObjectKind::Pinned || kind == ObjectKind::Managed && system_wide())
}

impl Runtime {
    pub(crate) fn run_kernel(&mut self, work: &KernelWork, context: &Context, clock: &mut Clock) {
        let checked = self.findings.reporter.launch(work.launch.kernel.name());
        let mut children = VecDeque::from(self.run_launch(&work.launch, checked, context, clock));
        if children.len() > 1 {
            self.note_blind_spot(checks::BlindSpot::ChildKernels);
        }
        let context = &Context { early: None, ..*context };
        while let Some(child) =
            children.pop_front().filter(|_| matches!(self.devices[context.device].health, Health::Sound))
        {
            // A grid has not finished until its own children have, so they go before its later siblings.
            self.run_launch(&child, checked, context, clock)
                .into_iter()
                .rev()
                .for_each(|next| children.push_front(next));
        }
    }

    pub(crate) fn options(&self, launch: &Launch, checked: bool, context: &Context) -> checks::Options {
        let settings = self.findings.reporter.settings();
        let on = |check| checked && settings.checks.contains(check);
        let can_wait = !settings.exact
            && !context.overlaps
            && self.untracked.has_room()
            && !self.seems_to_touch_host_memory(launch);
        let starts_early = on(Check::Race) && context.early.is_some();
        let footprint = match on(Check::Race) {
            true if !can_wait || starts_early => Footprinted::Everything,
            // The host may touch those bytes at any time, and the kernel may have loaded a pointer to them.
            true if self.allocations.host_visible > 0 => Footprinted::HostVisible,
            _ => Footprinted::Nothing,
        };
        // Even a launch that is not checked must mark what it writes.
        let checks = settings.checks.iter().filter(|check| checked || *check == Check::Uninit).collect();
        checks::Options {
            checks,
            seed: settings.seed,
            footprint,
            starts_early,
            exact: settings.exact,
            journal: settings.saved_launches.is_some(),
            ..Default::default()
        }
    }

    fn seems_to_touch_host_memory(&self, launch: &Launch) -> bool {
        let expected = || launch.kernel.expected_accesses(&launch.arguments, &self.memory);
        self.allocations.host_visible > 0
            && (launch.kernel.follows_pointers()
                || expected().iter().any(|(id, ..)| self.memory.object(*id).is_host_visible()))
    }

    fn preview(&mut self, launch: &Launch, context: &Context) -> Preview {
        if !self.findings.explainer.wants_preview(&self.findings.reporter, launch, context.call, &self.memory) {
            return Preview::default();
        }
        let activity = self.activity.clone();
        self.explain_launch(launch, None, context, |explainer, reporter, context| {
            activity.during(launch, |control| explainer.preview(reporter, context, control))
        })
    }

    /// Gives the launches that it made in turn.
    pub(crate) fn run_grid(
        &mut self,
        launch: &Launch,
        checked: bool,
        context: &Context,
        clock: &mut Clock,
    ) -> Vec<Launch> {
        let preview = if checked { self.preview(launch, context) } else { Preview::default() };
        let mut options = self.options(launch, checked, context);
        options.journal |= preview.is_telling();
        if options.starts_early {
            self.track_untracked();
            self.watch.admit_device();
        }
        let mut attempts = checks::Attempts::new(launch, &self.memory, options);
        let ran = loop {
            match self.activity.during(launch, |control| attempts.advance(&mut self.memory, control)) {
                ControlFlow::Break(ran) => break ran,
                // What a preview has found may yet explain them.
                ControlFlow::Continue(known) if checked && !preview.is_telling() => {
                    self.foretell(known, launch, context)
                }
                ControlFlow::Continue(_) => {}
            }
        };
        let children = self.take_in(launch, (ran, options, preview), checked, context, clock);
        self.findings.explainer.withdraw_foretold(&self.findings.reporter);
        children
    }

    fn foretell(&mut self, mut known: Vec<Fault>, launch: &Launch, context: &Context) {
        known.retain(|fault| !self.is_excused(fault));
        self.explain_launch(launch, None, context, |explainer, reporter, context| {
            explainer.foretell(reporter, &known, &context)
        });
    }

    /// Reports and records what came of the launch that has just run. Gives the launches that it made in turn.
    pub(crate) fn take_in(
        &mut self,
        launch: &Launch,
        (ran, options, preview): (Checked, checks::Options, Preview),
        checked: bool,
        context: &Context,
        clock: &mut Clock,
    ) -> Vec<Launch> {
        let Checked { mut outcome, footprint, early_footprint, .. } = ran;
        self.launches += 1;
        self.version += 1;
        self.record_outcome(&outcome);

        let listens = footprint.iter().any(|touched| listens_to_host(touched, &launch.kernel));
        let accesses: Vec<_> = footprint.into_iter().map(|touched| access_of(touched, launch, context)).collect();

        if listens || self.streams.table.entries.len() > 1 && context.overlaps {
            excuse_waiting(&mut outcome, &launch.kernel);
        }
        if self.devices.len() > 1 {
            self.check_peers(&accesses, context);
        }
        if let Some(overlap) = context.early {
            self.check_early_accesses(early_footprint, overlap, launch, context);
        }
        let stamp = self.note_accesses(accesses, clock);
        if options.has(Check::Race) && options.footprint != Footprinted::Everything {
            let (launch, call, written) = (launch.clone(), context.call.clone(), outcome.written.clone());
            self.untracked.add(UntrackedLaunch {
                launch,
                call,
                stamp,
                number: self.launches,
                version: self.version,
                written,
            });
        }

        let divisions =
            if options.has(Check::Numeric) { self.follow_numbers(launch, &outcome, context) } else { Vec::new() };
        outcome.faults.splice(0..0, divisions);
        outcome.faults.retain(|fault| !self.is_excused(fault));
        if preview.is_telling() {
            let told = self.explain_launch(launch, None, context, |explainer, reporter, context| {
                explainer.report_preview(reporter, preview, &mut outcome.faults, &context)
            });
            self.note_findings(told, launch, context);
        }
        if !outcome.faults.is_empty() {
            self.report_faults(&outcome, launch, checked, context);
        }
        if let Some(stop) = &outcome.stopped {
            self.report_stop(stop, launch, context);
        }
        // The program runs on, and what the launch left unwritten follows from its fault.
        if self.serves_pytorch
            && outcome.faults.iter().any(|fault| unwritten_object(fault).is_none() && !fault.is_tolerated())
        {
            outcome.written.iter().for_each(|(object, _)| self.allocations.record(object).excused = true);
        }
        let shared_launch = Arc::new(launch.clone());
        for (object, site) in outcome.written.iter().filter(|(object, _)| object.heap_origin().is_none()) {
            let by = Writer::Kernel(Store { launch: shared_launch.clone(), site: *site });
            let store_bytes = store_bytes(launch.kernel.site(*site).instruction);
            let record = self.allocations.record(object);
            record.allocation.record(Write { call: context.call.clone(), range: 0..object.size(), by });
            record.producer = Some(Producer {
                grid: launch.grid,
                block: launch.block,
                arguments: launch.arguments.clone(),
                store_bytes,
            });
            record.version = self.version;
        }
        if !outcome.output.is_empty() {
            self.printer.get_or_insert_with(|| (context.call.clone(), launch.kernel.clone()));
        }
        self.printed.append(&mut outcome.output);
        self.graphs.conditions.entries.extend(outcome.conditions);
        self.activity.settle();
        outcome.children
    }

    /// Holds what a kernel does before `cudaGridDependencySynchronize` against the kernel that it may overlap.
    fn check_early_accesses(&mut self, footprint: Vec<Touched>, overlap: &Overlap, launch: &Launch, context: &Context) {
        // Without a trigger the kernel ahead has ended, and only its writes may not be visible yet. CUB relies on them.
        let may_race = |touched: &Touched| overlap.is_triggered || !launch.kernel.is_in_library(touched.site);
        let mut accesses: Vec<_> =
            footprint.into_iter().filter(may_race).map(|touched| access_of(touched, launch, context)).collect();
        for access in &mut accesses {
            if let OperationKind::Kernel(code) = &access.operation.what {
                access.operation.what = OperationKind::EarlyKernel(code.clone());
            }
        }
        self.check_races(&accesses, &mut overlap.after.clone(), |earlier| {
            overlap.is_triggered || earlier.operation.writes
        });
    }

    /// Memory that is known to have been left unwritten is one mistake, whatever reads it later.
    fn is_excused(&mut self, fault: &Fault) -> bool {
        unwritten_object(fault).is_some_and(|object| !self.follows_unwritten(object))
    }

    fn check_peers(&mut self, accesses: &[RangeAccess], context: &Context) {
        let records = accesses.iter().filter_map(|access| self.allocations.records.get(&access.object.base()));
        let records =
            records.filter(|record| record.origin == Origin::Malloc && record.object.kind() == ObjectKind::Device);
        let (owners, own): (Vec<usize>, _) = (records.map(|record| record.device).collect(), context.device);
        if let Some(&owner) = owners.iter().find(|&&owner| owner != own && !self.devices[own].peers.contains(&owner)) {
            let reason = if owners.iter().all(|&other| other == owner) {
                format!(
                    "the kernel runs on device {own}, but all the memory that it touches is on device {owner}; \
                     call `cudaSetDevice({owner})` before the launch"
                )
            } else {
                format!(
                    "the kernel runs on device {own} and touches memory of device {owner} too, which needs \
                     `cudaDeviceEnablePeerAccess({owner}, 0)` first"
                )
            };
            self.devices[own].health =
                Health::Failing(self.blame(Status::ILLEGAL_ADDRESS.because(reason), context.call.clone()));
        }
    }

    fn report_faults(&mut self, outcome: &Outcome, launch: &Launch, checked: bool, context: &Context) {
        let reporter = self.findings.reporter.clone();
        // The program's error handling runs only for a fault that the user hears of, or that stops a GPU for certain.
        let heard = checked && reporter.settings().checks.contains(Check::Memory);
        // PyTorch's allocator puts tensors side by side, so on a GPU the program would seldom hear of it either.
        let heard = heard && !self.serves_pytorch && !reporter.settings().survives_faults;
        let mut fatal = outcome.faults.iter().filter(|fault| heard || !matches!(fault.kind, FaultKind::Memory(_)));
        if let Some(status) = fatal.find_map(error_of) {
            self.devices[context.device].health = Health::Failing(status);
        }
        if !checked {
            return;
        }
        if outcome.hides_faults {
            self.findings.mask(checks::hidden_faults(launch.kernel.name()));
        }
        for object in outcome.faults.iter().filter_map(unwritten_object) {
            self.allocations.record(object).excused = true;
        }
        let told =
            self.explain_launch(launch, outcome.refused_malloc.as_ref(), context, |explainer, reporter, context| {
                explainer.kernel_faults(reporter, &outcome.faults, &context)
            });
        self.note_findings(told, launch, context);
    }

    fn note_findings(&mut self, told: Vec<checks::Told>, launch: &Launch, context: &Context) {
        if told.iter().any(|own| own.new_id.is_some()) {
            self.save_launch(launch, Start::BeforeLastLaunch, context);
        }
        self.debugging.note(told);
    }

    pub(crate) fn save_launch(&mut self, launch: &Launch, start: Start, context: &Context) {
        if self.findings.reporter.settings().saved_launches.is_some() {
            self.explain_launch(launch, None, context, |explainer, reporter, context| {
                crate::save_launch(explainer, reporter, &context, start)
            });
        }
    }

    /// Lets the explainer look into the launch that has just run, or is about to.
    pub(crate) fn explain_launch<T>(
        &mut self,
        launch: &Launch,
        refused_malloc: Option<&RefusedMalloc>,
        context: &Context,
        explain: impl FnOnce(&mut Explainer, &Reporter, LaunchContext) -> T,
    ) -> T {
        self.introduce_sources();
        let reporter = self.findings.reporter.clone();
        let process = &Records {
            allocations: &self.allocations,
            modules: &self.modules,
            regions: &self.regions,
            reporter: &reporter,
            host: self.host,
        };
        let (call, memory) = (context.call, RefCell::new(&mut self.memory));
        let (graph, device) = (context.graph, (self.devices.len() > 1).then_some(context.device));
        let context = LaunchContext { launch, call, refused_malloc, memory: Some(&memory), graph, device, process };
        explain(&mut self.findings.explainer, &reporter, context)
    }

    fn report_stop(&mut self, stop: &Stop, launch: &Launch, context: &Context) {
        let status =
            if matches!(stop, Stop::Unsupported { .. }) { Status::NOT_SUPPORTED } else { Status::LAUNCH_FAILURE };
        self.introduce_sources();
        self.findings.explainer.stop(&self.findings.reporter, stop, launch, context.call);
        // Later work would run on half-made results, and its faults would not be the program's.
        self.devices[context.device].health = Health::Failing(status);
    }
}

/// A kernel that spins with all its blocks resident may be waiting for the host or for a later kernel in another
/// stream. Work runs in host order here, so that cannot be told from a deadlock.
fn excuse_waiting(outcome: &mut Outcome, kernel: &Kernel) {
    let spins = |fault: &Fault| match &fault.kind {
        FaultKind::Deadlock(deadlock) => {
            let is_spinning = deadlock.waits.iter().any(|wait| wait.reason == WaitReason::Spinning);
            // Without a poll or a fence, a loop would not see a change that other work made.
            is_spinning && deadlock.unstarted_blocks == 0 && (deadlock.polls || fences(kernel).next().is_some())
        }
        _ => false,
    };
    if let Some(index) = outcome.faults.iter().position(spins) {
        let what = "a kernel that waits for the host or for later work in another stream".to_owned();
        outcome.stopped = Some(Stop::Unsupported { stack: outcome.faults.remove(index).stack, what });
    }
}
