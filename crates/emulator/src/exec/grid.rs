//! Takes blocks from the grid and runs them. A block that waits for others stays resident while they run, up to the
//! number that the GPU can hold.

use super::block::{Block, Cluster};
use super::fast::follow::Follower;
use super::fast::plan::Plan;
use super::fast::stretch::Stretch;
use super::schedule::Progress;
use super::turns::{cluster_at, linear, position};
use super::{Context, Harvest, Machine, Tracer};
use crate::memory::Journal;
use crate::{BlockId, Detail, Gang, Geometry, Gpu, LaneSet, Observer, Shortcut, SiteId, Stop, Trace};
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

/// The blocks that are not running, and the turns that this core has claimed.
pub(super) struct Queue<'a> {
    pub residents: VecDeque<Block<'a>>,
    finished: Vec<Block<'a>>,
    pub claimed: Range<u64>,
    pub turns: u64,
    threads: LaneSet,
}

/// Makes each attempt at a shortcut wait longer than the last.
#[derive(Default)]
struct Backoff {
    blocks: u64,
    due: u64,
}

impl Backoff {
    /// Call it once for each block.
    fn is_due(&mut self) -> bool {
        self.blocks += 1;
        let is_due = self.blocks > self.due;
        if is_due {
            self.due = self.due * 8 + 1;
        }
        is_due
    }
}

impl<'a> Machine<'a> {
    pub fn run_grid(
        context: &Context,
        observer: Option<&mut dyn Observer>,
        journal: Option<&mut Journal>,
        tracer: Option<Tracer>,
    ) -> (Harvest, Trace) {
        let launch = context.launch;
        let (program, geometry) = (&launch.kernel.program, &Rc::new(Geometry::new(launch.block)));
        let following = context.following.lock().ok().and_then(|mut following| following.take());
        let mut machine = Machine {
            context,
            program,
            geometry,
            block: Block::new(program, geometry, Rc::new(Cluster::new(launch))),
            detail: observer.as_ref().map_or(Detail::Novelties, |observer| observer.detail()),
            observer: observer.map(|observer| observer as _),
            journal,
            tracer,
            fast: Default::default(),
            harvest: Harvest { following, ..Harvest::default() },
            changes: 0,
            clustered: launch.cluster_size() > 1,
            halted: false,
            polled_host: false,
            last_written: (u64::MAX, SiteId(0)),
            params: None,
            prepared: Default::default(),
            routes: Default::default(),
            heap_calls: Default::default(),
            lattices: Default::default(),
            located: None,
            offsets: None,
            objections: Vec::new(),
        };
        machine.run_turns();
        machine.fast.tallies.hand_in_all();
        (machine.harvest, machine.tracer.map(Tracer::into_trace).unwrap_or_default())
    }

    fn run_turns(&mut self) {
        let launch = self.context.launch;
        let (turns, seed, threads) =
            (launch.turns(), self.context.options.seed, LaneSet::first_n(self.geometry.threads));
        let mut queue = Queue { residents: VecDeque::new(), finished: Vec::new(), claimed: 0..0, turns, threads };
        if let Some(asked) = self.context.turns.clone() {
            self.context.next_turn.store(turns, Relaxed);
            queue.claimed = asked;
            return self.run_claims(&mut queue);
        }
        let sample = self.context.options.trial.and_then(|trial| trial.sample);
        let chosen = match (&self.tracer, self.context.only_blocks.or(sample.as_ref().map(|blocks| &blocks[..]))) {
            (Some(tracer), _) => Some(BTreeSet::from([launch.turn_of(tracer.thread.block, seed)])),
            (_, Some(blocks)) => Some(blocks.iter().map(|&block| launch.turn_of(block, seed)).collect()),
            _ => None,
        };
        // Where blocks communicate, the others are part of what a thread sees.
        let chosen = chosen.filter(|_| !self.program.communicates);
        let chosen = chosen.map(|turns| turns.into_iter().map(|turn| turn..turn + 1).collect());
        let Some(chosen) = chosen.or(launch.chosen.clone()) else { return self.run_claims(&mut queue) };
        self.context.next_turn.store(turns, Relaxed);
        for turns in chosen.iter() {
            queue.claimed = turns.clone();
            self.run_claims(&mut queue);
        }
    }

    fn run_claims(&mut self, queue: &mut Queue<'a>) {
        let mut plans = Backoff::default();
        while let Some(turn) = self.claim(queue) {
            self.admit(turn, queue);
            if self.may_plan(queue.turns - turn) && self.is_whole() && plans.is_due() {
                self.start_recording();
            }
            if let Some(plan) = self.complete(queue) {
                self.follow_while_it_fits(&plan, queue);
            }
        }
    }

    fn may_plan(&self, turns_left: u64) -> bool {
        const WORTH_A_PLAN: u64 = 16;
        !self.context.launch.is_serial()
            && self.tracer.is_none()
            && self.harvest.following.is_none()
            && self.context.options.trial.is_none()
            && self.detail == Detail::Novelties
            && !self.context.options.exact
            && turns_left >= WORTH_A_PLAN * self.context.cores as u64
    }

    /// How many blocks at the start of each of the grid's rows have all their threads. Only a gang can lack some.
    pub(super) fn whole_in_row(&self) -> u32 {
        self.context.options.gang.map_or(self.context.launch.grid[0], Gang::whole_in_row)
    }

    fn is_whole(&self) -> bool {
        self.block.coordinates[0] < self.whole_in_row()
    }

    /// Runs the block that has been admitted, and any that it waits for, to the end.
    fn complete(&mut self, queue: &mut Queue<'a>) -> Option<Plan> {
        let progress = self.run_block();
        let plan = self.finish_recording();
        if progress != Progress::Done || !queue.residents.is_empty() {
            self.take_turns(progress, queue);
            return None;
        }
        self.retire();
        plan
    }

    fn follow_while_it_fits(&mut self, plan: &Plan, queue: &mut Queue<'a>) {
        /// Blocks at the edges of a grid miss now and then.
        const MISSES_IN_A_ROW: u32 = 8;
        let (mut scratch, mut misses) = (Vec::new(), 0);
        let Some(mut follower) = self.follower(plan, &mut scratch) else { return };
        let mut stretches = Backoff::default();
        while misses < MISSES_IN_A_ROW
            && let Some(turn) = self.claim(queue)
        {
            self.assume(turn, queue);
            let may_follow = !self.context.control.interrupt.load(Relaxed) && self.is_whole();
            if may_follow
                && stretches.is_due()
                && let Some(stretch) = self.stretch(&follower, queue.claimed.end - turn)
            {
                self.harvest.shortcuts.note(Shortcut::Stretch);
                self.run_stretch(&mut follower, &stretch, queue);
                (misses, stretches) = (0, Backoff::default());
            } else if may_follow && self.follow(&mut follower) {
                self.harvest.shortcuts.note(Shortcut::Plan);
                self.retire();
                misses = 0;
            } else {
                self.admit(turn, queue);
                self.complete(queue);
                misses += 1;
            }
        }
    }

    /// Gives the current block the identity of the one that has the turn.
    #[inline]
    fn assume(&mut self, turn: u64, queue: &Queue) {
        let index = cluster_at(turn, queue.turns, self.context.options.seed);
        (self.block.id, self.block.turn) = (BlockId { index, cluster: index, rank: 0 }, turn);
        self.block.coordinates = position(index, self.context.launch.grid);
        self.block.forget_taints();
    }

    /// The current block is its first, and this core has claimed the others.
    fn run_stretch<'p>(&mut self, follower: &mut Follower<'a, 'p>, stretch: &Stretch<'a, 'p>, queue: &mut Queue<'a>)
    where
        'a: 'p,
    {
        let (mut steps, mut waived) = (stretch.steps(), None);
        for block in 0..stretch.blocks {
            if block > 0 {
                let Some(turn) = self.claim(queue) else { break };
                self.assume(turn, queue);
            }
            let congruent = self.follow_in(follower, stretch, block);
            self.retire();
            let left = stretch.blocks - block - 1;
            if let Some(steps) = steps.take_if(|_| congruent && left > 0) {
                waived = self.observer.take_if(|observer| observer.waives_repeats(&steps, left));
            }
        }
        if waived.is_some() {
            self.harvest.shortcuts.note(Shortcut::UnseenBlocks);
            self.observer = waived;
        }
    }

    fn claim(&mut self, queue: &mut Queue) -> Option<u64> {
        /// Long claims keep the cores on different pages, but are also the steps in which progress is shown.
        const LONGEST_CLAIM: u64 = 4096;
        let context = self.context;
        if self.halted {
            return None;
        }
        if queue.claimed.is_empty() {
            let left = queue.turns.saturating_sub(context.next_turn.load(Relaxed));
            let count = (left / (context.cores as u64 * 4)).clamp(1, LONGEST_CLAIM);
            let start = context.next_turn.fetch_add(count, Relaxed);
            queue.claimed = start..(start + count).min(queue.turns);
            let per_turn = context.options.gang.map_or(context.launch.cluster_size().into(), Gang::size);
            let started = start.min(queue.turns) * per_turn;
            context.control.blocks_done.fetch_max(started, Relaxed);
        }
        queue.claimed.next().filter(|&turn| turn <= context.last_turn.load(Relaxed))
    }

    /// Starts a cluster: its first block in place of the current one, which has ended, and the rest as residents.
    fn admit(&mut self, turn: u64, queue: &mut Queue<'a>) {
        let (launch, options) = (self.context.launch, self.context.options);
        let index = cluster_at(turn, queue.turns, options.seed);
        if Rc::strong_count(&self.block.cluster) > 1 {
            self.block.cluster = Rc::new(Cluster::new(launch));
        }
        self.block.cluster.reset(self.geometry.threads, options.uninit);
        if launch.cluster_size() == 1 {
            return self.start(
                turn,
                BlockId { index, cluster: index, rank: 0 },
                position(index, launch.grid),
                &queue.threads,
            );
        }
        let (shape, corner) = (launch.cluster_shape(), position(index, launch.cluster_counts()));
        for rank in (0..launch.cluster_size()).rev() {
            let within = position(rank.into(), shape);
            let coordinates = std::array::from_fn(|axis| corner[axis] * shape[axis] + within[axis]);
            self.start(
                turn,
                BlockId { index: linear(coordinates, launch.grid), cluster: index, rank },
                coordinates,
                &queue.threads,
            );
            if rank > 0 {
                let cluster = self.block.cluster.clone();
                let started = self.swap_in_spare(queue);
                self.block.cluster = cluster;
                queue.residents.push_front(started);
            }
        }
    }

    fn swap_in_spare(&mut self, queue: &mut Queue<'a>) -> Block<'a> {
        let spare =
            queue.finished.pop().unwrap_or_else(|| Block::new(self.program, self.geometry, self.block.cluster.clone()));
        std::mem::replace(&mut self.block, spare)
    }

    #[inline]
    fn start(&mut self, turn: u64, id: BlockId, coordinates: [u32; 3], threads: &LaneSet) {
        (self.block.id, self.block.turn, self.block.coordinates) = (id, turn, coordinates);
        self.harvest.latest_turn = turn;
        match self.context.options.gang.filter(|_| !self.is_whole()) {
            Some(gang) => self.block.restart(&LaneSet::first_n(gang.threads_at(coordinates[0])), self.geometry),
            None => self.block.restart(threads, self.geometry),
        }
        self.block.watched = self.detail >= Detail::Pauses
            || self.context.options.trial.is_some()
            || self.tracer.as_ref().is_some_and(|tracer| tracer.thread.block == id.index);
        if let Some(following) = &mut self.harvest.following {
            self.block.watched = true;
            if !self.context.launch.is_serial() {
                following.forget_blocks();
            }
        }
        self.prepare_local_memory();
    }

    fn retire(&mut self) {
        if self.clustered {
            self.report_visits();
        }
        let cluster = &self.block.cluster;
        cluster.ended.set(cluster.ended.get() | u32::from(cluster.shared.len() > 1) << (self.block.id.rank % 32));
        if !self.block.faults.is_empty() {
            self.weigh_faulty_block();
        }
        self.hand_in();
        if self.observer.as_mut().is_some_and(|observer| !observer.leave()) {
            self.abandon();
        }
        self.halted |= self.tracer.as_ref().is_some_and(|tracer| tracer.thread.block == self.block.id.index);
    }

    /// Moves the block's faults and output to the harvest.
    #[inline]
    fn hand_in(&mut self) {
        for entry in self.block.faults.drain(..) {
            self.harvest.faults.add_block(entry, self.block.coordinates, self.geometry);
        }
        if !self.block.printed.is_empty() {
            self.harvest.printed.push((self.block.turn, std::mem::take(&mut self.block.printed)));
        }
    }

    /// Runs resident blocks in rotation until none is left, admitting more while they wait.
    fn take_turns(&mut self, mut progress: Progress, queue: &mut Queue<'a>) {
        let launch = self.context.launch;
        let size = launch.cluster_size() as usize;
        let shared = self.program.shared_bytes + u64::from(launch.dynamic_shared);
        let fit = (Gpu::emulated().multiprocessors
            * Gpu::emulated().blocks_per_multiprocessor(self.geometry.threads as u32, shared, launch.registers))
            as usize;
        let capacity = if self.context.cores == 1 { fit.max(size) } else { 0 };
        let (mut fruitless, mut repeating, mut changes) = (0, 0, self.changes);
        loop {
            if std::mem::replace(&mut changes, self.changes) != self.changes {
                (fruitless, repeating) = (if size == 1 { fruitless } else { 0 }, 0);
            }
            let resident = queue.residents.len() + 1;
            match progress {
                Progress::Done => {
                    self.retire();
                    (fruitless, repeating) = (0, 0);
                }
                Progress::Waiting => (fruitless, repeating) = (fruitless + 1, 0),
                Progress::Repeating => (fruitless, repeating) = (fruitless + 1, repeating + 1),
                Progress::Halted if self.context.control.interrupt.load(Relaxed) => {
                    self.stop(Stop::Interrupted(self.waits(queue)))
                }
                Progress::Halted => self.halted = true,
            }
            if !self.halted
                && fruitless >= size
                && resident + size <= capacity
                && self.may_help()
                && let Some(turn) = self.claim(queue)
            {
                let waiting = self.swap_in_spare(queue);
                queue.residents.push_back(waiting);
                self.admit(turn, queue);
                (fruitless, repeating) = (0, 0);
            } else {
                if repeating >= resident && !self.halted {
                    self.report_deadlock(queue);
                }
                if self.halted {
                    self.hand_in();
                }
                let Some(next) = queue.residents.pop_front() else {
                    if self.halted || progress == Progress::Done {
                        return;
                    }
                    progress = self.run_block();
                    continue;
                };
                let previous = std::mem::replace(&mut self.block, next);
                if self.halted || progress == Progress::Done {
                    queue.finished.push(previous)
                } else {
                    queue.residents.push_back(previous)
                }
            }
            progress = if self.halted { Progress::Halted } else { self.run_block() };
        }
    }

    pub(super) fn may_help(&self) -> bool {
        self.context.launch.is_serial()
    }
}
