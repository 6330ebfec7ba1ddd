//! What a launch can reach, and its snapshot.

use super::arena::Copies;
use super::worker::{Job, Replay};
use super::{Replays, TENSOR_MAP_BYTES};
use crate::allocations::{Allocations, Held, Origin};
use crate::contexts::{Alarm, Context};
use crate::driver::{Answer, mark};
use crate::launches::Launch;
use crate::watch;
use model::{Allocation, HostCall, MemoryKind};
use report::Event;
use runtime::replay::{Queue, Snapshot, Step, TensorMap};
use std::collections::BTreeMap;

/// A kernel that follows pointers may reach any allocation. A snapshot takes them all if there are no more than this.
const MOST_UNNAMED_BUFFERS: usize = 256;

/// One buffer on its way into a snapshot.
pub struct BufferCopy {
    pub to: u64,
    pub from: u64,
    pub bytes: u64,
}

/// A launch that is about to be submitted.
pub struct Pending {
    queue: Queue,
    /// `None` if it may reach any buffer.
    reached: Option<Vec<u64>>,
    taken: Option<Taken>,
    /// It is given pinned or managed memory.
    pub shares_with_host: bool,
}

struct Taken {
    snapshot: Snapshot,
    buffers: Vec<Allocation>,
    copies: Copies,
    is_copied: bool,
    alarm: Alarm,
}

pub struct Submitted {
    pub number: u32,
    /// For a graph's node, the number of the first launch after the graph. Otherwise its own.
    pub turn: u32,
    /// `None` if the driver has refused it.
    pub call: Option<HostCall>,
}

/// The memory that a launch's arguments and its module's variables name.
struct Reach<'a> {
    live: BTreeMap<u64, &'a Held>,
    tensor_maps: Vec<(usize, TensorMap)>,
    /// The GPU keeps a tensor's copies within what its map describes. So only a map that describes more than a live
    /// allocation can lead astray, and only a replay can tell whether it does.
    has_unsound_map: bool,
}

impl Reach<'_> {
    fn bytes(&self) -> u64 {
        self.live.values().map(|held| held.allocation.size).sum()
    }
}

impl Replays {
    fn tensor_maps_in(&self, arguments: &[u8]) -> Vec<(usize, TensorMap)> {
        const ALIGNMENT: usize = 64;
        let windows = arguments.windows(TENSOR_MAP_BYTES).enumerate().step_by(ALIGNMENT);
        let known =
            |(offset, window)| Some((offset, self.tensor_maps.iter().find(|(own, _)| own == window)?.1.clone()));
        windows.filter_map(known).collect()
    }

    fn reach<'a>(&self, launch: &Launch, all: &'a Allocations, context: &Context) -> Reach<'a> {
        let tensor_maps = self.tensor_maps_in(&launch.arguments);
        let tensors = || tensor_maps.iter().map(|(_, map)| &map.tensor);
        let pointers = instrument::device::words_of(&launch.arguments).chain(tensors().map(|own| own.address));
        let variables = context.variables.get(&launch.kernel.module.handle.address()).into_iter().flatten().copied();
        let named = pointers.chain(variables).filter_map(|pointer| all.nearest(pointer)).filter(|held| held.is_live());
        let live = named.map(|held| (held.allocation.base, held)).collect();
        let has_unsound_map = tensors().any(|own| {
            all.live_object(own.address).is_none_or(|object| own.bytes() > object.base + object.size - own.address)
        });
        Reach { live, tensor_maps, has_unsound_map }
    }

    fn allows(&self, launch: &Launch, reach: &Reach) -> bool {
        // Another graph's memory may not be mapped when a node comes to copy it, and the GPU would stop at that.
        let is_safe = !launch.is_node || reach.live.values().all(|held| held.origin != Origin::Foreign);
        launch.heard && is_safe && self.budget.allows(launch, reach.bytes(), reach.has_unsound_map)
    }

    pub fn wants(&self, launch: &Launch, all: &Allocations, context: &Context) -> bool {
        self.allows(launch, &self.reach(launch, all, context))
    }

    /// If the budget allows a snapshot, `enqueue` is given the copies that must come just before the launch.
    pub fn before_launch(
        &mut self,
        launch: &Launch,
        queue: Queue,
        (all, context): (&Allocations, &Context),
        enqueue: impl FnMut(BufferCopy) -> Answer,
    ) -> Pending {
        let reach = self.reach(launch, all, context);
        let is_shared = |held: &&Held| matches!(held.allocation.kind, MemoryKind::Pinned | MemoryKind::Managed);
        let shares_with_host = reach.live.values().any(is_shared);
        let reached = (!launch.kernel.plan().follows_pointers).then(|| reach.live.keys().copied().collect());
        // The kernel may raise a flag for the host, or wait for one.
        if shares_with_host {
            watch::stop();
        } else if reached.is_none() {
            watch::open_all();
        }
        let mut taken = self.allows(launch, &reach).then(|| self.take(launch, queue, reach, (all, context))).flatten();
        if let Some(Taken { buffers, copies, is_copied, .. }) = &mut taken {
            let copy = |(own, &to): (&Allocation, _)| BufferCopy { to, from: own.base, bytes: own.size };
            let all = buffers.iter().zip(&copies.addresses).map(copy);
            *is_copied = all.filter(|copy| copy.bytes != 0).try_for_each(enqueue).is_ok();
        }
        Pending { queue, reached, taken, shares_with_host }
    }

    fn take<'a>(
        &mut self,
        launch: &Launch,
        queue: Queue,
        mut reach: Reach<'a>,
        (all, context): (&'a Allocations, &Context),
    ) -> Option<Taken> {
        if launch.kernel.plan().follows_pointers && all.all().nth(MOST_UNNAMED_BUFFERS).is_none() {
            let named = reach.live.clone();
            reach.live.extend(all.all().filter(|held| held.outlasts_work()).map(|held| (held.allocation.base, held)));
            if !self.arena.could_hold(reach.bytes()) {
                reach.live = named;
            }
        }
        if !self.arena.could_hold(reach.bytes()) {
            self.budget.give_up(launch, reach.has_unsound_map);
            self.reporter.send(Event::BlindSpot(format!(
                "what only a replay shows, in a launch of `{}`: it reaches more memory than a snapshot can take",
                launch.kernel.spoken_name
            )));
            return None;
        }
        let copies = self.arena.reserve(reach.live.values().map(|held| held.allocation.size).collect())?;
        self.budget.charge(launch, reach.bytes(), reach.has_unsound_map);
        let tensors = reach.tensor_maps.iter().filter_map(|(_, map)| all.nearest_for(map.tensor.address, u32::MAX));
        let snapshot = Snapshot {
            ptx: launch.kernel.module.original.clone(),
            kernel: launch.kernel.name.clone(),
            shape: launch.shape,
            stack_limit: context.stack,
            arguments: launch.arguments.clone(),
            freed: tensors.filter(|held| !held.is_live()).map(|held| held.allocation.clone()).collect(),
            tensor_maps: reach.tensor_maps,
            buffers: Vec::new(),
            queue,
            call: HostCall::default(),
        };
        let buffers = reach.live.values().map(|held| held.allocation.clone()).collect();
        Some(Taken { snapshot, buffers, copies, is_copied: false, alarm: context.alarm() })
    }

    pub fn after_launch(&mut self, pending: Pending, Submitted { number, turn, call }: Submitted) {
        let Pending { queue, reached, taken, shares_with_host } = pending;
        if let Some(Taken { snapshot, buffers, copies, is_copied, alarm }) = taken {
            let (end, is_made) = (mark(queue.stream).ok(), is_copied && call.is_some());
            let buffers = buffers.iter().map(|allocation| self.buffer(allocation)).collect();
            let snapshot = Snapshot { buffers, call: call.unwrap_or_default(), ..snapshot };
            watch::follow(&Step::Work(queue));
            self.jobs.push(Job::Replay(Box::new(Replay { snapshot, copies, number, turn, is_made, end, alarm })));
            (self.latest, self.is_idle) = (None, false);
            self.worker.expect(number);
            self.worker.send(std::mem::take(&mut self.jobs));
        } else {
            self.overwritten(reached.as_deref());
            self.tell(Step::Work(queue));
            if number != turn {
                self.worker.skip([number]);
            }
        }
        // The host may learn from a flag that it is done.
        if shares_with_host {
            self.tell(Step::StreamFinished(queue));
        }
    }
}

impl Held {
    /// Whether freeing it waits for all work, so that a copy of it in any stream is safe.
    fn outlasts_work(&self) -> bool {
        let is_ordered = self.allocation.allocated.as_ref().is_some_and(|call| call.api.contains("Async"));
        self.is_live() && matches!(self.origin, Origin::Device | Origin::Host) && !is_ordered
    }
}
