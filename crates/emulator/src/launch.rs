//! Runs a grid on as many cores as is worthwhile, and gathers what came of it.

use crate::collect::Collector;
use crate::cores;
use crate::exec::{Context, Harvest, Machine, Tracer};
use crate::lanes::default_float_mode;
use crate::memory::Journal;
use crate::observer::Observers;
use crate::sample::NO_FAULTS;
use crate::{
    Control, DeviceMemory, Fault, FaultKind, Gang, Kernel, KnownFaults, Object, Observer, Sample, Sampling, Shortcut,
    ShortcutCounts, SiteId, Stack, SuspectWords, Target, ThreadId, Trace, Wait,
};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The caller has checked the shape against the device's limits.
#[derive(Clone)]
pub struct Launch {
    pub kernel: Arc<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: [u32; 3],
    pub dynamic_shared: u32,
    pub arguments: Vec<u8>,
    pub cooperative: bool,
    pub stack_limit: u64,
    /// Of each thread, which limits how many blocks are resident. 0 if unknown.
    pub registers: u32,
    pub views: Arc<[View]>,
    /// Its compiler keeps an element in several threads, which all store it to one place in shared memory. The replicas
    /// count as one value, though they may have been rounded differently.
    pub stores_replicas: bool,
    /// If only some blocks are to run: their turns, in order. See [`Launch::narrowed`].
    pub chosen: Option<Arc<[std::ops::Range<u64>]>>,
}

/// The part of an object that a launch was given, where that is not all of it. It is for an observer to hold it to that.
pub struct View {
    pub base: u64,
    /// The offset of the one argument that it is for.
    pub argument: Option<u32>,
    /// In order, from the object's start.
    pub ranges: Vec<std::ops::Range<u64>>,
}

impl Launch {
    pub fn blocks(&self) -> u64 {
        self.grid.iter().map(|&side| u64::from(side)).product()
    }

    pub fn dynamic_shared_target(&self) -> Option<Target> {
        let variable = self.kernel.program.shared.iter().find(|variable| variable.bytes.is_none())?;
        Some(Target::Shared { name: variable.name.clone(), bytes: self.dynamic_shared.into(), dynamic: true })
    }

    pub fn cluster_size(&self) -> u32 {
        self.cluster.iter().map(|&side| side.max(1)).product()
    }

    /// Blocks that can affect each other take turns on one core, so that every run gives the same findings.
    pub fn is_serial(&self) -> bool {
        self.kernel.program.communicates || self.cluster_size() > 1
    }
}

#[derive(Clone, Copy, Default)]
pub struct RunOptions {
    pub uninit: bool,
    /// Registers count as unwritten too, until they are set. Optimized code may read such a one on purpose.
    pub unset: bool,
    pub sync: bool,
    /// Screens numbers, for `Outcome::doubts`.
    pub numeric: bool,
    /// Keeps what the launch overwrites, for `DeviceMemory::undo_launch` and an exact replay.
    pub journal: bool,
    pub serial: bool,
    /// No [`Shortcut`] is taken.
    pub exact: bool,
    pub seed: u64,
    pub trial: Option<Trial>,
    /// The launch is one that [`Gang::launch`] has made.
    pub gang: Option<Gang>,
    /// The run may end as a [`Sample`].
    pub sampling: Option<Sampling>,
}

/// The bounds of a run that only tests a changed kernel, which may never end. They use no clock, so that what comes of
/// the run is the same on every machine.
#[derive(Clone, Copy)]
pub struct Trial {
    /// Only these blocks run, unless blocks can affect each other.
    pub sample: Option<[u64; 4]>,
    /// The first fault that no correct program has ends the run.
    pub ends_at_error: bool,
    /// The run is interrupted after this many.
    pub most_operations: u64,
}

#[derive(Default)]
pub struct Outcome {
    /// In order, one per mistake.
    pub faults: Vec<Fault>,
    /// There were more, left out because they may follow from those.
    pub hides_faults: bool,
    /// If all objections are to reads that meet a write: where, for [`crate::Playback::drop_harmless_objections`].
    pub suspects: Option<SuspectWords>,
    pub doubts: crate::Doubts,
    /// The run was cut short. `faults` then has those that are known so far, and nothing else here holds.
    pub sample: Option<Sample>,
    /// An observer or the faults of gangs ended the run, and nothing else here holds.
    pub is_abandoned: bool,
    /// The members of the gangs that had faults, for [`crate::Playback::find_faults`].
    pub unreported: Vec<u64>,
    /// What the kernel printed, in the order of its blocks.
    pub output: Vec<u8>,
    pub stopped: Option<Stop>,
    /// Launched from device code. Each is to run, with its own children, before the next.
    pub children: Vec<Launch>,
    /// The handles and values given to `cudaGraphSetConditional`.
    pub conditions: Vec<(u64, u32)>,
    pub refused_malloc: Option<RefusedMalloc>,
    /// The objects stored to, each with one site that did so.
    pub written: Vec<(Arc<Object>, SiteId)>,
    pub shortcuts: ShortcutCounts,
    /// Counted only in a [`Trial`].
    pub operations: u64,
    pub thread_operations: u64,
}

#[derive(Clone, Debug)]
pub struct RefusedMalloc {
    pub stack: Stack,
    pub thread: ThreadId,
    pub bytes: u64,
    pub limit: u64,
    /// By all threads of the launch, granted or not.
    pub total_asked: u64,
}

/// Why a launch did not run to its end.
#[derive(Clone, Debug)]
pub enum Stop {
    Unsupported { stack: Stack, what: String },
    Interrupted(Vec<Wait>),
    Internal(String),
}

/// Lets a core's work run under the observers that the caller makes on that core.
pub type Work<'a> = &'a mut dyn FnMut(&mut [&mut dyn Observer]);

/// Runs the launch to its end. `each_core` must call its work once; what it returns comes back, one per core.
pub fn run<T: Send>(
    launch: &Launch,
    memory: &mut DeviceMemory,
    options: RunOptions,
    control: &Control,
    each_core: &(dyn Fn(Work) -> T + Sync),
) -> (Outcome, Vec<T>) {
    run_knowing(launch, memory, (options, &NO_FAULTS), control, each_core)
}

/// As [`run`], for a launch of which samples have been taken.
pub fn run_knowing<T: Send>(
    launch: &Launch,
    memory: &mut DeviceMemory,
    (options, known): (RunOptions, &KnownFaults),
    control: &Control,
    each_core: &(dyn Fn(Work) -> T + Sync),
) -> (Outcome, Vec<T>) {
    let is_serial = options.serial || options.exact || options.trial.is_some() || launch.is_serial();
    let cores = if is_serial || launch.chosen.is_some() { 1 } else { cores::worthwhile(launch) };
    let (started, mut journals) = (Instant::now(), memory.begin_launch(cores));
    let mut context = Context::new(launch, memory, options, control, cores);
    context.known = known;
    let core = |journal: &mut Journal| {
        let mut harvest = Harvest::default();
        let result =
            guarded(&context, || each_core(&mut |observers| harvest = work(&context, observers, journal, None).0));
        (harvest, result)
    };
    let results = cores::spread(&mut journals[..cores], core);
    let last_turn = context.last_turn.load(Relaxed);
    memory.end_launch(journals);
    let elapsed = started.elapsed().as_nanos() as u64 * cores as u64;
    launch.kernel.block_nanoseconds.store(elapsed / launch.blocks().max(1) + 1, Relaxed);
    let (harvests, results): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let mut outcome = gather(launch, memory, harvests, (last_turn, known));
    if let Some(gang) = options.gang {
        for blocks in [&mut outcome.unreported, &mut outcome.doubts.blocks] {
            *blocks = blocks.iter().flat_map(|&number| gang.members_of(number)).collect();
        }
    }
    let ways =
        [(Shortcut::Cores, cores > 1), (Shortcut::Gang, options.gang.is_some()), (Shortcut::Sample, !known.is_empty())];
    ways.into_iter().filter(|(_, is_taken)| *is_taken).for_each(|(shortcut, _)| outcome.shortcuts.note(shortcut));
    let results =
        results.into_iter().filter_map(|result| result.map_err(|stop| outcome.stopped = Some(stop)).ok()).collect();
    (outcome, results)
}

pub(crate) fn guarded<T>(context: &Context, work: impl FnOnce() -> T) -> Result<T, Stop> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        context.last_turn.store(0, Relaxed);
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Stop::Internal(text.unwrap_or("the emulator panicked").into())
    })
}

pub(crate) fn work(
    context: &Context,
    observers: &mut [&mut dyn Observer],
    journal: &mut Journal,
    tracer: Option<Tracer>,
) -> (Harvest, Trace) {
    let journal = context.options.journal.then_some(journal);
    default_float_mode(|| match observers {
        [] => Machine::run_grid(context, None, journal, tracer),
        [only] => Machine::run_grid(context, Some(*only), journal, tracer),
        several => Machine::run_grid(context, Some(&mut Observers(several)), journal, tracer),
    })
}

pub(crate) fn gather(
    launch: &Launch,
    memory: &mut DeviceMemory,
    harvests: Vec<Harvest>,
    (last_turn, known): (u64, &KnownFaults),
) -> Outcome {
    let cut = harvests.iter().filter_map(|harvest| harvest.cut).min();
    let last_run = harvests.iter().map(|harvest| harvest.latest_turn).max().unwrap_or(0);
    let (mut outcome, mut faults, mut printed, mut stops) =
        (Outcome::default(), Collector::default(), Vec::new(), Vec::new());
    for harvest in harvests {
        faults.absorb(harvest.faults);
        printed.extend(harvest.printed);
        stops.extend(harvest.stop);
        outcome.children.extend(harvest.children.into_iter().chain(harvest.tail_children));
        outcome.suspects = outcome.suspects.or(Some(harvest.suspects).filter(SuspectWords::may_be_harmless));
        outcome.doubts.absorb(harvest.doubts);
        outcome.is_abandoned |= harvest.is_abandoned;
        outcome.unreported.extend(harvest.faulty_gangs);
        outcome.shortcuts += harvest.shortcuts;
        outcome.operations += harvest.operations;
        outcome.thread_operations += harvest.thread_operations;
        outcome.conditions.extend(harvest.conditions);
        let refused =
            harvest.refused_malloc.map(|refused| RefusedMalloc { total_asked: harvest.heap_asked, ..refused });
        outcome.refused_malloc = outcome.refused_malloc.or(refused);
        outcome.written.extend(harvest.written.into_iter().map(|(id, site)| (memory.object(id).clone(), site)));
    }
    outcome.written.sort_by_key(|(object, site)| (object.id(), *site));
    outcome.written.dedup_by_key(|(object, _)| object.id());
    printed.sort_by_key(|(turn, _)| *turn);
    outcome.output = printed.into_iter().flat_map(|(_, text)| text).collect();
    outcome.stopped = stops.into_iter().min_by_key(|(turn, _)| *turn).map(|(_, stop)| stop);
    if let Some(cut) = cut.filter(|_| !matches!(outcome.stopped, Some(Stop::Interrupted(_)))) {
        let sample = Sample::new(cut, faults.clone(), outcome.suspects.take().map(|words| (words, last_run)));
        known.0.iter().chain(&sample.entries).for_each(|entry| faults.replace(entry));
        outcome.faults = faults.finish(launch, u64::MAX, false).0;
        outcome.faults.retain(|fault| fault.spread.is_partial);
        outcome.sample = Some(sample);
    } else {
        known.0.iter().for_each(|entry| faults.recall(entry));
        (outcome.faults, outcome.hides_faults) = faults.finish(launch, last_turn, outcome.suspects.is_some());
    }
    for fault in &mut outcome.faults {
        fault.spread.is_partial |= launch.chosen.is_some();
        if let FaultKind::Uninitialized(read) = &mut fault.kind
            && let Target::Object(object) = &read.target
            && crate::exec::is_surveyed_later(launch, object.size())
        {
            let survey = |_: &mut _| crate::exec::survey(object.unwritten(0..object.size()), object.size());
            (read.written, read.written_prefix) = memory.before_last_launch(survey);
            // A sample may have ended before the launch's own stores.
            read.before_launch = launch.kernel.may_write(object, &launch.arguments, memory)
                || outcome.written.iter().any(|(written, _)| written.id() == object.id());
        }
    }
    outcome
}
