//! The interpreter. A [`Machine`] is one core running one block at a time; each operation acts on all the threads of
//! the block that are at it.

mod access;
mod atomics;
mod barriers;
mod block;
mod bulk;
mod children;
mod choice;
mod collectives;
mod compute;
mod fast;
mod faults;
mod frames;
mod grid;
mod images;
mod interpret;
mod intrinsics;
mod locals;
mod lockstep;
mod mbarriers;
mod operations;
mod pauses;
mod places;
mod printf;
mod products;
mod samples;
mod schedule;
mod screens;
mod taint;
mod tracer;
mod transits;
mod turns;
mod visits;
mod waits;

pub use pauses::{Anchor, NextAccess, Paused, Unreadable};
pub(crate) use places::identity_of;
pub(crate) use taint::numbers::Following;
pub use taint::suspects::SuspectWords;
pub(crate) use taint::unwritten::{is_surveyed_later, survey};
pub(crate) use tracer::Tracer;

use crate::code::Program;
use crate::collect::Collector;
use crate::lanes::{Lattices, Located, Offsets};
use crate::memory::{Journal, Storage};
use crate::{
    Control, Detail, DeviceMemory, Geometry, KnownFaults, Launch, Objection, Observer, RefusedMalloc, RunOptions,
    ShortcutCounts, SiteId, Stop, Sync,
};
use block::Block;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

/// What all cores share during a launch.
pub(crate) struct Context<'a> {
    launch: &'a Launch,
    memory: &'a DeviceMemory,
    pub options: RunOptions,
    control: Control<'a>,
    pub known: &'a KnownFaults,
    /// What faulty blocks have cost: the operations followed in them, or else how many gangs they were.
    faulty_work: AtomicU64,
    /// In the run that follows the values that an observer doubts.
    pub suspects: Option<&'a SuspectWords>,
    /// That run follows them in this thread alone.
    pub only_reader: Option<crate::ThreadId>,
    /// In the run that follows numbers. Its one core takes it.
    pub following: std::sync::Mutex<Option<Box<Following>>>,
    /// No others run, unless blocks can affect each other.
    pub only_blocks: Option<&'a [u64]>,
    /// Only these are taken, on one core.
    pub turns: Option<std::ops::Range<u64>>,
    cores: usize,
    grid_workspace: u64,
    /// Clusters take their turns in order. A block outside a cluster counts as one.
    next_turn: AtomicU64,
    /// Turns after this one are not taken, or not reported.
    pub last_turn: AtomicU64,
}

impl<'a> Context<'a> {
    pub fn new(
        launch: &'a Launch,
        memory: &'a mut DeviceMemory,
        options: RunOptions,
        control: &Control<'a>,
        cores: usize,
    ) -> Self {
        let grid_workspace = if launch.cooperative { memory.fresh_grid_workspace() } else { 0 };
        Self {
            launch,
            memory,
            options,
            control: *control,
            known: &crate::sample::NO_FAULTS,
            faulty_work: 0.into(),
            suspects: None,
            only_reader: None,
            following: None.into(),
            only_blocks: None,
            turns: None,
            cores,
            grid_workspace,
            next_turn: 0.into(),
            last_turn: u64::MAX.into(),
        }
    }
}

/// What one core has to show for a launch. Numbers beside entries are turns.
#[derive(Default)]
pub(crate) struct Harvest {
    pub faults: Collector,
    pub printed: Vec<(u64, Vec<u8>)>,
    pub stop: Option<(u64, Stop)>,
    pub children: Vec<Launch>,
    pub tail_children: Vec<Launch>,
    pub conditions: Vec<(u64, u32)>,
    pub refused_malloc: Option<RefusedMalloc>,
    pub heap_asked: u64,
    pub operations: u64,
    pub thread_operations: u64,
    /// Those of them in which unwritten bits were followed.
    pub followed: u64,
    pub shortcuts: ShortcutCounts,
    pub suspects: SuspectWords,
    pub used_suspect: bool,
    pub doubts: crate::Doubts,
    pub following: Option<Box<Following>>,
    pub written: FxHashMap<u64, SiteId>,
    /// How many accesses of threads have been judged since the first objection, if the run may end as a sample.
    pub judged: Option<u64>,
    pub cut: Option<crate::sample::Cut>,
    pub latest_turn: u64,
    pub is_abandoned: bool,
    pub faulty_gangs: Vec<u64>,
}

pub(crate) struct Machine<'a> {
    context: &'a Context<'a>,
    program: &'a Program,
    geometry: &'a Rc<Geometry>,
    block: Block<'a>,
    observer: Option<&'a mut dyn Observer>,
    /// What the observer must see.
    detail: Detail,
    journal: Option<&'a mut Journal>,
    tracer: Option<Tracer<'a>>,
    fast: fast::Fast<'a>,
    harvest: Harvest,
    /// Counts writes that may have changed what other threads can see.
    changes: u64,
    /// The launch has clusters of several blocks.
    clustered: bool,
    /// The launch cannot go on.
    halted: bool,
    /// A thread has polled memory that the host could still change.
    polled_host: bool,
    /// The object that the last store went to, and its site.
    last_written: (u64, SiteId),
    /// The kernel's arguments as memory, made if their address is used.
    params: Option<Rc<Storage>>,
    /// Launches from device code whose arguments are being filled in, by the address of those.
    prepared: FxHashMap<u64, Launch>,
    routes: lockstep::Routes,
    heap_calls: FxHashMap<crate::Stack, std::sync::Arc<crate::HeapCall>>,
    lattices: Lattices,
    located: Option<Box<Located>>,
    offsets: Option<Box<Offsets>>,
    objections: Vec<Objection>,
}

impl Machine<'_> {
    #[inline]
    fn announce(&mut self, sync: &Sync) {
        let Block { interval, exchanges, .. } = &mut self.block;
        match (sync, interval) {
            (Sync::Barrier, Some(interval)) => *interval += 1,
            (&Sync::Exchange { warps }, _) => {
                crate::bits(warps).for_each(|warp| exchanges[warp] = exchanges[warp].saturating_add(1));
            }
            _ => {}
        }
        if let Sync::Barrier = sync {
            self.fast.waivers.end_interval();
        }
        self.fast.recorder.take_if(|recorder| !recorder.sync(sync));
        if let Some(observer) = &mut self.observer {
            observer.sync(sync);
        }
    }
}
