//! One core's observer: sends each event to the screen, the block's epoch, a shadow and the clocks.

use super::channels::Channels;
use super::clocks::Clocks;
use super::echoes::Echoes;
use super::epoch::Epoch;
use super::flights::Flights;
use super::knowledge::Knowledge;
use super::marks::Marks;
use super::owners::Owners;
use super::phases::{Passage, Phases};
use super::routes::Route;
use super::screen::Screen;
use super::shadow::{Context, Shadow, Touch};
use super::transits::Transits;
use super::{Conflict, Missing, Needs, Options, Scrutiny};
use crate::footprint::Footprint;
use emulator::{
    Access, AccessKind, Agent, BlockId, Detail, Gate, Geometry, KnownFaults, LaneSet, Launch, Object, Objection,
    Observer, Order, Pattern, Reason, Region, SiteId, Strength, Sync, Walk,
};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A region is an object's id, or this with a rank above bit 32 and a variable's number.
pub(crate) const SHARED: u64 = 1 << 63;

/// The history of some memory.
#[derive(Default)]
pub(super) struct Ledger {
    pub shadow: Shadow,
    channels: Channels,
}

#[derive(Default)]
pub(super) struct Block {
    pub clocks: Clocks,
    pub passage: Passage,
    pub epoch: Epoch,
    pub echoes: Echoes,
    /// In shared memory, since the last barrier.
    pub marks: Marks,
    /// Takes the place of the shadow in `own`, while that is not needed.
    pub owners: Owners,
    /// For memory whose use by other blocks is impossible or left to the screen.
    pub own: Ledger,
    pub flights: Flights,
    named_barriers: FxHashMap<u32, Knowledge>,
}

#[derive(Default)]
struct Cluster {
    shared: Ledger,
    barrier: Knowledge,
    transits: Transits,
    ended: u32,
}

pub(crate) struct Detector<'a> {
    pub(super) launch: &'a Launch,
    pub(super) options: Options,
    pub(super) needs: Needs,
    /// More than `needs` once this run cannot be judged.
    pub(super) wanted: Needs,
    pub(super) known: &'a KnownFaults,
    pub(super) geometry: Rc<Geometry>,
    /// For a cooperative launch, unless it is watched precisely.
    pub(super) phases: Option<Phases>,
    /// It is here, and no observer of its own, so that the two can waive accesses together.
    pub footprint: Option<Footprint>,
    pub(super) clustered: bool,
    /// Barriers do not order all of the kernel's accesses, so they do not end the shadow's history.
    pub(super) has_agents: bool,
    pub(super) screen: Screen,
    pub(super) block: Box<Block>,
    running: bool,
    waiting: FxHashMap<u64, Box<Block>>,
    clusters: FxHashMap<u64, Cluster>,
    /// Used under precise scrutiny only.
    global: Ledger,
}

impl<'a> Detector<'a> {
    pub fn new(
        launch: &'a Launch,
        (options, needs, known): (Options, Needs, &'a KnownFaults),
        screen: Screen,
        footprint: Option<Footprint>,
    ) -> Self {
        Self {
            launch,
            options,
            needs,
            wanted: needs,
            known,
            geometry: Rc::new(Geometry::new(launch.block)),
            phases: (launch.cooperative && needs.scrutiny != Scrutiny::Precise).then(|| Phases::new(launch.blocks())),
            footprint,
            clustered: launch.cluster_size() > 1,
            has_agents: launch.kernel.has_agents(),
            screen,
            block: Box::default(),
            running: false,
            waiting: FxHashMap::default(),
            clusters: FxHashMap::default(),
            global: Ledger::default(),
        }
    }

    /// The screen, and what the launch needs as far as this core can tell.
    pub fn finish(mut self) -> (Screen, Needs) {
        self.screen.settle(&self.geometry);
        (self.screen, self.wanted)
    }

    fn context(&self, site: SiteId, kind: AccessKind, order: Order) -> Context {
        let clocks = &self.block.clocks;
        Context {
            block: clocks.block.index,
            cluster: clocks.block.cluster,
            time: clocks.now,
            site,
            kind,
            order,
            agent: 0,
        }
    }

    fn land(&mut self, threads: &LaneSet, groups_left: Option<u32>) {
        for (thread, flight) in self.block.flights.land(threads, groups_left) {
            let context = self.context(flight.site, AccessKind::Write, Order::default());
            self.spill(flight.region);
            let Block { own, owners, clocks, .. } = &mut *self.block;
            if !self.needs.shadow {
                let bytes = flight.offset..flight.offset + u64::from(flight.size);
                self.wanted.shadow |= !owners.admit_landing(flight.region, bytes, thread, &context, clocks);
                continue;
            }
            let ledger =
                if self.clustered { &mut self.clusters.entry(clocks.block.cluster).or_default().shared } else { own };
            let order = Order { strength: Strength::Async, ..context.order };
            let context = ledger.shadow.context(Context { order, ..context });
            ledger.shadow.touch(
                &Touch { region: flight.region, offset: flight.offset, size: flight.size, thread, context },
                clocks,
                &|_| true,
            );
        }
    }

    /// If the later thread has seen a flag that the earlier one's block raised afterwards, a fence is what is missing.
    fn blame_fence(&self, conflict: Conflict, earlier: &Context) -> Conflict {
        let clocks = &self.block.clocks;
        if let (Missing::Completion { completion, .. }, Some(cluster)) =
            (conflict.missing, self.clusters.get(&earlier.cluster))
        {
            let [arrival, wait] = cluster.transits.culprits(earlier, conflict.other_thread.thread as usize);
            return Conflict { missing: Missing::Completion { completion, arrival, wait }, ..conflict };
        }
        let unexplained = matches!(conflict.missing, Missing::Syncwarp | Missing::Barrier | Missing::GridOrder);
        let missing = clocks.last_observation(conflict.lane).filter(|_| unexplained).and_then(|seen| {
            let shared = self.clusters.get(&clocks.block.cluster).map(|cluster| &cluster.shared);
            let mut ledgers = [&self.global, &self.block.own].into_iter().chain(shared);
            let signal = ledgers
                .find_map(|ledger| ledger.channels.signal_after(earlier, seen, earlier.block == clocks.block.index))?;
            Some(Missing::ReleaseFence { signal, observe: seen.site })
        });
        Conflict { missing: missing.unwrap_or(conflict.missing), ..conflict }
    }

    fn transits(&mut self) -> (&mut Transits, &mut Clocks) {
        (&mut self.clusters.entry(self.block.clocks.block.cluster).or_default().transits, &mut self.block.clocks)
    }

    fn access_by_agent(
        &mut self,
        access: &Access,
        agent: Agent,
        (region, is_own): (u64, bool),
    ) -> Vec<(Conflict, Context)> {
        let context = self.context(access.site, access.kind, access.order);
        let Cluster { shared, transits, .. } = self.clusters.entry(context.cluster).or_default();
        let ledger = match access.region {
            _ if is_own => &mut self.block.own,
            Region::Global(_) => &mut self.global,
            Region::Shared { .. } => shared,
        };
        let agent = transits.key(agent, access.pattern.lanes().first());
        let is_fenced = |write: &Context, thread| {
            agent == 0 || write.cluster != context.cluster || transits.fenced.covers(write.block, thread, write.time)
        };
        let entry = ledger.shadow.context(Context { agent, ..context });
        let touch = |touch| ledger.shadow.touch_range(&touch, &self.block.clocks, &is_fenced);
        touches(region, access.pattern, entry).filter_map(touch).collect()
    }

    fn object(
        &mut self,
        region: Region,
        mut conflicts: Vec<Conflict>,
        races: Vec<(Conflict, Context)>,
        objections: &mut Vec<Objection>,
    ) {
        if self.needs.scrutiny == Scrutiny::Precise {
            conflicts.extend(races.into_iter().map(|(conflict, earlier)| self.blame_fence(conflict, &earlier)));
            let known = self.known.weight_in(region);
            objections
                .extend(conflicts.into_iter().filter(|own| Some(own.missing.weight()) > known).map(Objection::from));
        } else {
            // Only a precise run knows of order that passes through other blocks, and of which fence is missing.
            self.want(Scrutiny::Precise);
        }
    }

    #[inline]
    pub(super) fn judge(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        let (precise, id) = (self.needs.scrutiny == Scrutiny::Precise, self.block.clocks.block);
        let is_strong = matches!(access.order.strength, Strength::Atomic | Strength::Volatile);
        let Route { region, is_own, is_tracked } = self.route(access);
        if !(is_tracked || is_strong && self.needs.shadow) {
            return;
        }
        let context = self.context(access.site, access.kind, access.order);
        let is_cleared = self.is_cleared_cheaply(access, &context, (region, is_own), is_tracked);
        let Block { clocks, own, flights, .. } = &mut *self.block;
        let mut conflicts = Vec::new();
        flights.check(region, access.pattern, id.index, &mut conflicts);
        if let Some(agent) = access.agent {
            let races = self.access_by_agent(access, agent, (region, is_own));
            if !conflicts.is_empty() || !races.is_empty() {
                self.object(access.region, conflicts, races, objections);
            }
            return;
        }
        let ledger = match access.region {
            _ if is_own => own,
            Region::Global(_) => &mut self.global,
            Region::Shared { .. } => &mut self.clusters.entry(id.cluster).or_default().shared,
        };
        let mut races = Vec::new();
        if !is_cleared {
            let context = ledger.shadow.context(context);
            ledger.shadow.warm(region, access.pattern);
            for touch in touches(region, access.pattern, context) {
                let together = |&other: &usize| {
                    other < touch.thread
                        && access.pattern.lanes().contains(other)
                        && access.pattern.offset(other) == touch.offset
                };
                races.extend(
                    ledger
                        .shadow
                        .touch(&touch, clocks, &|other| (access.same_value)(touch.thread, other.filter(together))),
                );
            }
        }
        // Only a shadow asks what threads have learned from flags.
        if is_strong && self.needs.shadow {
            ledger.channels.access(region, access, clocks, precise);
        } else if access.order.strength == Strength::Async {
            flights.start(region, access.pattern, access.site);
        }
        if !conflicts.is_empty() || !races.is_empty() {
            self.object(access.region, conflicts, races, objections);
        }
    }

    fn gate(&mut self, gate: Gate) -> &mut Knowledge {
        match gate {
            Gate::NamedBarrier(number) => self.block.named_barriers.entry(number).or_default(),
            Gate::ClusterBarrier => &mut self.clusters.entry(self.block.clocks.block.cluster).or_default().barrier,
        }
    }
}

pub(super) fn touches(region: u64, pattern: &Pattern, context: u32) -> impl Iterator<Item = Touch> {
    pattern.lanes().iter().map(move |thread| Touch {
        region,
        offset: pattern.offset(thread),
        size: pattern.size(),
        thread,
        context,
    })
}

impl Observer for Detector<'_> {
    fn detail(&self) -> Detail {
        Detail::Novelties
    }

    fn enter(&mut self, id: BlockId) {
        if self.running && self.block.clocks.block != id {
            self.screen.end_walks(&self.geometry);
            self.waiting.insert(self.block.clocks.block.index, std::mem::take(&mut self.block));
        } else if self.running {
            return;
        }
        self.running = true;
        if let Some(block) = (!self.waiting.is_empty()).then(|| self.waiting.remove(&id.index)).flatten() {
            self.block = block;
            return;
        }
        let block = &mut *self.block;
        block.clocks.restart(id, self.launch.blocks());
        block.passage = Passage::default();
        block.echoes.clear();
        block.marks.clear();
        block.epoch.clear();
        block.owners.clear(&block.clocks);
        block.own.shadow.clear();
        block.own.channels.clear();
        block.flights.clear();
        block.named_barriers.clear();
    }

    fn leave(&mut self) -> bool {
        self.running = false;
        self.screen.end_walks(&self.geometry);
        if self.clustered || !self.clusters.is_empty() {
            let id = self.block.clocks.block.cluster;
            let cluster = self.clusters.entry(id).or_default();
            cluster.ended += 1;
            if cluster.ended == self.launch.cluster_size() {
                self.clusters.remove(&id);
            }
        }
        !self.has_given_up()
    }

    fn has_given_up(&self) -> bool {
        self.wanted != self.needs || self.screen.wanted != self.needs
    }

    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        if let Some(footprint) = &mut self.footprint {
            footprint.access(access, objections);
        }
        self.take(access, objections);
    }

    fn takes_walks(&self) -> bool {
        !self.needs.shadow && !self.needs.marks && self.known.heaviest().is_none() && !self.known.has_tolerated(None)
    }

    fn walk(&mut self, walk: &Walk) -> usize {
        let &Walk { region, kind, order, site, lane, ranges } = walk;
        self.footprint.as_mut().map(|footprint| footprint.walk(walk));
        if kind == AccessKind::Read && matches!(region, Region::Global(object) if self.screen.waives_reads(object)) {
            return 0;
        }
        let (lanes, geometry) = (LaneSet::single(lane), self.geometry.clone());
        for range in ranges {
            let pattern = &Pattern::of_range(&lanes, &geometry, range.clone());
            let access = Access::bare(region, pattern, kind, order, site);
            // Without a shadow, it can only ask for another run.
            self.judge(&access, &mut Vec::new());
        }
        ranges.len()
    }

    fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool {
        self.footprint.as_mut().is_none_or(|footprint| footprint.waives_reads(object, site))
            && self.screen.waives_reads(object)
    }

    fn waives_shared_reads(&mut self, variable: u32) -> bool {
        let is_plain = !self.needs.shadow && self.block.flights.is_empty();
        is_plain && self.may_skip_reads() && self.block.epoch.skips_reads(SHARED | u64::from(variable))
    }

    fn waives_repeats(&mut self, steps: &[(&Object, i64)], blocks: u64) -> bool {
        self.footprint.as_mut().is_none_or(|footprint| footprint.waives_repeats(steps, blocks))
            && self.screen.repeat(steps, self.block.clocks.block.index, blocks)
    }

    fn forget(&mut self, object: &Object) {
        self.footprint.iter_mut().for_each(|footprint| footprint.forget(object));
        self.screen.forget(object, &self.geometry);
    }

    fn sync(&mut self, sync: &Sync) {
        let (block, reports) = (&mut *self.block, self.needs.scrutiny == Scrutiny::Precise);
        block.echoes.clear();
        match *sync {
            Sync::Barrier => {
                block.clocks.barrier();
                block.passage.pass_barrier();
                block.marks.clear();
                block.epoch.clear();
                block.owners.clear(&block.clocks);
                if !self.has_agents {
                    block.own.shadow.clear();
                }
            }
            Sync::Warp { warp, lanes } => block.clocks.sync_warp(warp, lanes),
            Sync::Exchange { warps } => block.clocks.exchange(warps),
            Sync::Fence(..) if !self.needs.shadow => {}
            Sync::Fence(threads, scope) => block.clocks.fence(threads, scope),
            Sync::Arrive(threads, gate) => {
                let released = block.clocks.release(threads);
                self.gate(gate).absorb(&released);
            }
            Sync::Pass(threads, gate) => {
                let released = self.gate(gate).clone();
                self.block.clocks.teach(threads, &released);
            }
            Sync::ArriveRelaxed(threads, gate) => {
                let released = block.clocks.fenced(&Vec::from_iter(threads.iter()), emulator::Scope::Cluster);
                self.gate(gate).absorb(&released);
            }
            Sync::Phase { lanes, barrier, parity, event, site } => {
                let (transits, clocks) = self.transits();
                transits.phase(lanes, (barrier, parity, event), clocks, reports.then_some(site));
            }
            Sync::Commit(threads, queue) => {
                let (transits, clocks) = self.transits();
                transits.commit(threads, queue, clocks);
            }
            Sync::Await { lanes, queue, left, only_for_reads, site } => {
                let (transits, clocks) = self.transits();
                transits.wait(lanes, (queue, left, only_for_reads), clocks, reports.then_some(site));
            }
            Sync::ProxyFence(threads) => {
                let (transits, clocks) = self.transits();
                transits.fenced.absorb(&clocks.release(threads));
            }
            Sync::AwaitPrimary => {}
            Sync::AsyncCommit(threads) => block.flights.commit(threads),
            Sync::AsyncWait(threads, groups_left) => self.land(threads, groups_left),
        }
    }
}
