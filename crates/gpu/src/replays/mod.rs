//! Tells the emulator, which follows on another thread, what the program does, and takes snapshots for it to replay.

mod arena;
mod budget;
mod worker;

use crate::allocations::{Allocations, Held, Origin};
use crate::contexts::Context;
use crate::driver::{Answer, Unrestricted, current_context, mark};
use crate::launches::Launch;
use arena::{Arena, Copies};
use budget::Budget;
use model::{Allocation, HostCall, MemoryKind};
use report::{Event, Reporter};
use runtime::replay::{Buffer, Queue, Snapshot, Step, TensorMap};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use worker::{Job, Worker};

/// Waking the other thread costs as much as a launch, so steps go over in batches.
const BATCH: usize = 256;
/// A kernel that follows pointers may reach any allocation. A snapshot takes them all if there are no more than this.
const MOST_UNNAMED_BUFFERS: usize = 256;
const KEPT_TENSOR_MAPS: usize = 256;
pub const TENSOR_MAP_BYTES: usize = 128;

/// For one context. Work in any other counts as unseen.
pub struct Replays {
    pub context: u64,
    reporter: &'static Reporter,
    arena: Arena,
    worker: Worker,
    budget: Budget,
    jobs: Vec<Job>,
    /// The buffers, by address, that nothing can have written and the emulator has not heard of.
    fresh: FxHashSet<u64>,
    /// Those that it has heard of, and those among them of which it knows which bytes are written.
    followed: FxHashSet<u64>,
    exact: FxHashSet<u64>,
    /// Where the latest step put work, if it did. More work there changes no order.
    latest: Option<Queue>,
    /// The host has waited for all the work that the emulator has heard of.
    is_idle: bool,
    tensor_maps: VecDeque<(Vec<u8>, TensorMap)>,
}

/// A launch that is about to be submitted.
pub struct Pending {
    queue: Queue,
    /// `None` if it may reach any buffer.
    reached: Option<Vec<u64>>,
    taken: Option<(Snapshot, Copies)>,
    shares_with_host: bool,
}

impl Replays {
    /// For the current context.
    pub fn start(reporter: &'static Arc<Reporter>) -> Answer<Self> {
        let _unrestricted = Unrestricted::new();
        let (context, arena) = (current_context(), Arena::new()?);
        let worker = Worker::start(reporter, context)?;
        let (jobs, fresh, followed, exact, tensor_maps) = Default::default();
        let budget = Budget::new(reporter.settings().replay_around);
        Ok(Replays {
            context,
            reporter,
            arena,
            worker,
            budget,
            jobs,
            fresh,
            followed,
            exact,
            latest: None,
            is_idle: true,
            tensor_maps,
        })
    }

    pub fn tell(&mut self, step: Step) {
        match step {
            Step::Work(queue) if self.latest == Some(queue) => return,
            Step::AllFinished | Step::StreamFinished(_) | Step::EventFinished(_) if self.is_idle => return,
            Step::Work(_) if self.is_idle => return,
            Step::Work(queue) => self.latest = Some(queue),
            Step::AllFinished => self.is_idle = true,
            Step::Transfer(..) | Step::Free { queue: Some(_), .. } => (self.latest, self.is_idle) = (None, false),
            _ => self.latest = None,
        }
        self.jobs.push(Job::Step(step));
        if self.jobs.len() >= BATCH {
            self.worker.send(std::mem::take(&mut self.jobs));
        }
    }

    pub fn allocated(&mut self, base: u64) {
        self.fresh.insert(base);
    }

    pub fn freed(&mut self, base: u64, queue: Option<Queue>, call: HostCall) {
        self.fresh.remove(&base);
        self.exact.remove(&base);
        if self.followed.remove(&base) {
            self.tell(Step::Free { base, queue, call });
        } else {
            queue.into_iter().for_each(|queue| self.tell(Step::Work(queue)));
        }
    }

    /// For a step that is about to be told.
    pub fn buffer(&mut self, allocation: &Allocation) -> Buffer {
        self.followed.insert(allocation.base);
        self.exact.insert(allocation.base);
        let is_fresh = self.fresh.remove(&allocation.base);
        Buffer { allocation: Allocation { writes: Vec::new(), ..allocation.clone() }, is_fresh }
    }

    /// Work that is not followed may have written these buffers, or any.
    pub fn overwritten(&mut self, bases: Option<&[u64]>) {
        let told: Vec<u64> = match bases {
            Some(bases) => {
                bases.iter().for_each(|base| _ = self.fresh.remove(base));
                bases.iter().copied().filter(|base| self.exact.remove(base)).collect()
            }
            None => std::mem::take(&mut self.exact).into_iter().collect(),
        };
        if bases.is_none() && !self.fresh.is_empty() {
            self.fresh = FxHashSet::default();
        }
        if !told.is_empty() {
            self.tell(Step::Overwritten(told));
        }
    }

    /// Something has happened that may have written any buffer and ordered any work.
    pub fn lose_track(&mut self) {
        self.overwritten(None);
        self.tell(Step::AllFinished);
    }

    pub fn add_tensor_map(&mut self, bytes: Vec<u8>, map: TensorMap) {
        self.tensor_maps.truncate(KEPT_TENSOR_MAPS - 1);
        self.tensor_maps.push_front((bytes, map));
    }

    fn tensor_maps_in(&self, arguments: &[u8]) -> Vec<(usize, TensorMap)> {
        const ALIGNMENT: usize = 64;
        let windows = arguments.windows(TENSOR_MAP_BYTES).enumerate().step_by(ALIGNMENT);
        let known =
            |(offset, window)| Some((offset, self.tensor_maps.iter().find(|(own, _)| own == window)?.1.clone()));
        windows.filter_map(known).collect()
    }

    /// Copies what the launch can reach, in its own stream, if the budget allows that.
    pub fn before_launch(&mut self, launch: &Launch, queue: Queue, all: &Allocations, context: &Context) -> Pending {
        let (module, tensor_maps) = (&launch.kernel.module, self.tensor_maps_in(&launch.arguments));
        let pointers =
            instrument::device::words_of(&launch.arguments).chain(tensor_maps.iter().map(|own| own.1.tensor.address));
        let variables = context.variables.get(&module.handle.address()).into_iter().flatten().copied();
        let named = pointers.chain(variables).filter_map(|pointer| all.nearest(pointer)).filter(|held| held.is_live());
        let mut reached: BTreeMap<u64, &Held> = named.map(|held| (held.allocation.base, held)).collect();
        let is_shared = |held: &&Held| matches!(held.allocation.kind, MemoryKind::Pinned | MemoryKind::Managed);
        let follows_pointers = launch.kernel.plan().follows_pointers;
        let mut pending = Pending {
            queue,
            reached: (!follows_pointers).then(|| reached.keys().copied().collect()),
            taken: None,
            shares_with_host: reached.values().any(is_shared),
        };
        let bytes = |reached: &BTreeMap<u64, &Held>| reached.values().map(|held| held.allocation.size).sum::<u64>();
        if !launch.heard || !self.budget.allows(launch, bytes(&reached)) {
            return pending;
        }
        if follows_pointers && all.all().nth(MOST_UNNAMED_BUFFERS).is_none() {
            let mut more = reached.clone();
            more.extend(all.all().filter(|held| held.outlasts_work()).map(|held| (held.allocation.base, held)));
            reached = if self.arena.could_hold(bytes(&more)) { more } else { reached };
        }
        if !self.arena.could_hold(bytes(&reached)) {
            self.budget.give_up(launch);
            self.reporter.send(Event::BlindSpot(format!(
                "what only a replay shows, in a launch of `{}`: it reaches more memory than a snapshot can take",
                launch.kernel.spoken_name
            )));
            return pending;
        }
        let ranges = reached.values().map(|held| (held.allocation.base, held.allocation.size));
        let Some(copies) = self.arena.copy(ranges.collect(), queue.stream) else { return pending };
        self.budget.charge(launch, bytes(&reached));
        let snapshot = Snapshot {
            ptx: module.original.clone(),
            kernel: launch.kernel.name.clone(),
            shape: launch.shape,
            stack_limit: context.stack,
            arguments: launch.arguments.clone(),
            tensor_maps,
            buffers: reached.values().map(|held| self.buffer(&held.allocation)).collect(),
            queue,
            call: HostCall::default(),
        };
        pending.taken = Some((snapshot, copies));
        pending
    }

    /// `call` is `None` if the driver has refused the launch.
    pub fn after_launch(&mut self, pending: Pending, number: u32, call: Option<HostCall>, context: &Context) {
        let Pending { queue, reached, taken, shares_with_host } = pending;
        let end = taken.as_ref().and_then(|_| mark(queue.stream).ok());
        if let Some((snapshot, copies)) = taken {
            let is_made = call.is_some();
            let snapshot = Snapshot { call: call.unwrap_or_default(), ..snapshot };
            let launch = worker::Replay { snapshot, copies, number, is_made, end, alarm: context.alarm() };
            self.jobs.push(Job::Replay(Box::new(launch)));
            (self.latest, self.is_idle) = (None, false);
            self.worker.send(std::mem::take(&mut self.jobs));
        } else {
            self.overwritten(reached.as_deref());
            self.tell(Step::Work(queue));
        }
        // The host may learn from a flag that it is done.
        if shares_with_host {
            self.tell(Step::StreamFinished(queue));
        }
    }

    /// Waits for the emulator, for a limited time. Gives the latest launch that it has saved after a fault on the GPU.
    pub fn catch_up(&mut self, is_ending: bool) -> Option<u32> {
        self.worker.catch_up(std::mem::take(&mut self.jobs), is_ending)
    }

    /// Whether the launch of this number has been replayed with all its blocks.
    pub fn has_replayed(&self, number: u32) -> bool {
        self.worker.has_replayed(number)
    }
}

impl Held {
    /// Whether freeing it waits for all work, so that a copy of it in any stream is safe.
    fn outlasts_work(&self) -> bool {
        let is_ordered = self.allocation.allocated.as_ref().is_some_and(|call| call.api.contains("Async"));
        self.is_live() && matches!(self.origin, Origin::Device | Origin::Host) && !is_ordered
    }
}
