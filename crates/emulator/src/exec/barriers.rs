//! Barriers of a block and of a cluster. Threads that have ended are not waited for.

use super::Machine;
use super::products::WARPS_IN_GROUP;
use super::schedule::{Group, State};
use crate::code::{Barrier, Code, Op, Reduction};
use crate::collect::Key;
use crate::lanes::Affine;
use crate::{FaultKind, Gate, LaneSet, Sync, ThreadId};

const BARRIERS: u64 = 16;

#[derive(Clone, Default)]
pub(super) struct Arrivals {
    lanes: LaneSet,
    /// Zero for all the block's threads.
    expected: u32,
    /// How many of them brought a true predicate.
    votes: u32,
}

impl Arrivals {
    fn reduced(&self, reduction: Reduction) -> Affine {
        Affine::uniform(match reduction {
            Reduction::Count => self.votes.into(),
            Reduction::All => (self.votes == self.lanes.count()).into(),
            Reduction::Any => (self.votes != 0).into(),
        })
    }
}

impl<'a> Machine<'a> {
    /// Returns whether the active threads go on.
    #[inline]
    pub(super) fn barrier(&mut self, op: &Op, barrier: Barrier) -> bool {
        let registers = &self.block.frame.registers;
        if self.block.groups.is_empty()
            && barrier.waits
            && barrier.reduction.is_none()
            && registers.uniform(op.regs[2]) == Some(0)
        {
            self.announce(&Sync::Barrier);
            return true;
        }
        self.arrive(op, barrier);
        false
    }

    /// Returns whether the active threads go on. Each warpgroup waits at a barrier of its own, past the numbered ones.
    pub(super) fn gather_warpgroups(&mut self) -> bool {
        let (active, alive) = (self.block.active.clone(), &self.block.alive);
        let is_whole = |warp: usize| {
            let first = warp - warp % WARPS_IN_GROUP;
            (first..first + WARPS_IN_GROUP).all(|other| active.word(other) == alive.word(other))
        };
        if active.warps().all(is_whole) {
            return true;
        }
        let mut groups: Vec<usize> = active.warps().map(|warp| warp / WARPS_IN_GROUP).collect();
        groups.dedup();
        for &group in &groups {
            let (lanes, number) =
                (active.filter(|lane| lane / 32 / WARPS_IN_GROUP == group), BARRIERS as usize + group);
            self.block.barriers.resize(self.block.barriers.len().max(number + 1), Arrivals::default());
            let arrivals = &mut self.block.barriers[number];
            arrivals.lanes.add(&lanes);
            arrivals.expected = WARPS_IN_GROUP as u32 * 32;
            self.block.park(&lanes, self.block.pc, State::AtBarrier(number as u32));
        }
        groups.into_iter().for_each(|group| self.open_barrier_if_complete(BARRIERS as u32 + group as u32));
        false
    }

    #[inline(never)]
    fn arrive(&mut self, op: &Op, barrier: Barrier) {
        let parts = self.partition(op.regs[1]);
        for (number, lanes) in &parts {
            let (number, block) = ((number % BARRIERS) as u32, &mut self.block);
            let registers = &block.frame.registers;
            block.barriers.resize(block.barriers.len().max(number as usize + 1), Arrivals::default());
            let arrivals = &mut block.barriers[number as usize];
            arrivals.lanes.add(lanes);
            arrivals.expected = registers.get(op.regs[2], lanes.first()) as u32;
            if barrier.reduction.is_some() {
                arrivals.votes += lanes.iter().filter(|&lane| registers.get(op.regs[3], lane) != 0).count() as u32;
            }
            if arrivals.expected != 0 {
                self.announce(&Sync::Arrive(lanes, Gate::NamedBarrier(number)));
            }
            let (pc, state) = if barrier.waits {
                (self.block.pc, State::AtBarrier(number))
            } else {
                (self.block.pc + 1, State::Ready)
            };
            self.block.park(lanes, pc, state);
        }
        parts.iter().for_each(|(number, _)| self.open_barrier_if_complete((number % BARRIERS) as u32));
    }

    pub(super) fn open_barrier_if_complete(&mut self, number: u32) {
        let (arrivals, alive) = (&self.block.barriers[number as usize], &self.block.alive);
        let whole_warps =
            arrivals.lanes.warps().filter(|&warp| alive.word(warp) & !arrivals.lanes.word(warp) == 0).count() as u32;
        let all_here = alive.warps().all(|warp| alive.word(warp) & !arrivals.lanes.word(warp) == 0);
        if arrivals.lanes.is_empty() || !all_here && (arrivals.expected == 0 || whole_warps * 32 < arrivals.expected) {
            return;
        }
        let arrivals = std::mem::take(&mut self.block.barriers[number as usize]);
        let waiting: Vec<Group> =
            self.block.groups.extract_if(.., |group| group.state == State::AtBarrier(number)).collect();
        if arrivals.expected == 0 {
            self.check_convergence(&waiting);
            self.announce(&Sync::Barrier);
        }
        let running = self.block.frame.id;
        for group in waiting {
            if arrivals.expected != 0 && u64::from(number) < BARRIERS {
                self.announce(&Sync::Pass(&group.lanes, Gate::NamedBarrier(number)));
            }
            self.block.switch_frame(group.frame);
            let op = &self.block.frame.function.ops[group.pc];
            if let Code::Barrier(Barrier { reduction: Some(reduction), .. }) = op.code {
                self.block.frame.registers.set(op.regs[0], arrivals.reduced(reduction), &group.lanes, true);
            }
            self.block.park(&group.lanes, group.pc + 1, State::Ready);
        }
        self.block.switch_frame(running);
        // The running threads, if any, must now let these catch up.
        self.block.rendezvous = 0;
    }

    fn check_convergence(&mut self, waiting: &[Group]) {
        let (kernel, block) = (&self.context.launch.kernel, &self.block);
        let op = |group: &Group| &block.frame_at(group.frame).function.ops[group.pc];
        let place = |group: &Group| -> Vec<u64> {
            block.stack_of(group.frame, op(group).site).iter().map(|&site| kernel.info(site).expression).collect()
        };
        let aligned =
            || waiting.iter().filter(|group| matches!(op(group).code, Code::Barrier(Barrier { aligned: true, .. })));
        let (Some(first), true) =
            (aligned().min_by_key(|group| group.lanes.first()), waiting.len() > 1 && self.context.options.sync)
        else {
            return;
        };
        let Some(other) =
            aligned().filter(|group| place(group) != place(first)).min_by_key(|group| group.lanes.first())
        else {
            return;
        };
        let kind = FaultKind::BarrierDivergence {
            threads_here: first.lanes.count(),
            other: block.stack_of(other.frame, op(other).site),
            other_thread: ThreadId { block: block.id.index, thread: other.lanes.first() as u32 },
            threads_there: other.lanes.count(),
        };
        let stack = block.stack_of(first.frame, op(first).site);
        let entry = self.record(Key::Line("barrier", 0), first.lanes.first(), |_| (stack, kind));
        self.block.faults[entry].lanes.add(&first.lanes);
    }

    pub(super) fn cluster_arrive(&mut self, releases: bool) {
        let (active, cluster) = (self.block.active.clone(), self.block.cluster.clone());
        let arrival = if releases { Sync::Arrive } else { Sync::ArriveRelaxed };
        self.announce(&arrival(&active, Gate::ClusterBarrier));
        self.block.awaited.resize(self.geometry.threads, u64::MAX);
        active.iter().for_each(|lane| self.block.awaited[lane] = cluster.generation.get());
        cluster.arrived.set(cluster.arrived.get() + active.count());
        self.open_cluster_barrier_if_complete();
    }

    pub(super) fn leave_cluster(&mut self, lanes: &LaneSet) {
        let (cluster, awaited) = (&self.block.cluster, &self.block.awaited);
        let arrived = lanes.iter().filter(|&lane| awaited.get(lane) == Some(&cluster.generation.get())).count() as u32;
        cluster.threads.set(cluster.threads.get().saturating_sub(lanes.count()));
        cluster.arrived.set(cluster.arrived.get().saturating_sub(arrived));
        self.open_cluster_barrier_if_complete();
    }

    fn open_cluster_barrier_if_complete(&mut self) {
        let cluster = &self.block.cluster;
        if cluster.arrived.get() >= cluster.threads.get() {
            cluster.arrived.set(0);
            cluster.generation.set(cluster.generation.get() + 1);
        }
        self.changes += 1;
    }

    pub(super) fn cluster_open(&mut self, op: &Op) {
        let generation = self.block.cluster.generation.get();
        let passing =
            self.block.active.filter(|lane| self.block.awaited.get(lane).is_none_or(|&awaited| awaited != generation));
        if !passing.is_empty() {
            self.announce(&Sync::Pass(&passing, Gate::ClusterBarrier));
            self.forgive_visits();
        }
        self.poll(op.site);
        self.set_each(op, |lane| passing.contains(lane).into());
    }
}
