//! One core's observer: sends each event to the screen, the block's epoch, a shadow and the clocks.

use super::channels::Channels;
use super::clocks::Clocks;
use super::epoch::{Admission, Epoch};
use super::flights::Flights;
use super::knowledge::Knowledge;
use super::owners::Owners;
use super::screen::Screen;
use super::shadow::{Context, Shadow, Touch};
use super::transits::Transits;
use super::{Conflict, Missing, Needs, Options, Scrutiny};
use emulator::{
    Access, AccessKind, Agent, BlockId, Detail, Gate, Geometry, Launch, Object, Objection, Observer, Order, Pattern,
    Region, Shortcut, SiteId, Strength, Sync,
};
use report::Check;
use rustc_hash::FxHashMap;

/// A region is an object's id, or this with a rank above bit 32 and a variable's number.
pub(crate) const SHARED: u64 = 1 << 63;

/// The history of some memory.
#[derive(Default)]
struct Ledger {
    shadow: Shadow,
    channels: Channels,
}

#[derive(Default)]
struct Block {
    clocks: Clocks,
    epoch: Epoch,
    /// Takes the place of the shadow in `own`, while that is not needed.
    owners: Owners,
    /// For memory whose use by other blocks is impossible or left to the screen.
    own: Ledger,
    flights: Flights,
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
    launch: &'a Launch,
    options: Options,
    needs: Needs,
    /// More than `needs` once this run cannot be judged.
    wanted: Needs,
    geometry: Geometry,
    clustered: bool,
    /// Barriers do not order all of the kernel's accesses, so they do not end the shadow's history.
    has_agents: bool,
    screen: Screen,
    block: Box<Block>,
    running: bool,
    waiting: FxHashMap<u64, Box<Block>>,
    clusters: FxHashMap<u64, Cluster>,
    /// Used under precise scrutiny only.
    global: Ledger,
}

impl<'a> Detector<'a> {
    pub fn new(launch: &'a Launch, options: Options, needs: Needs, screen: Screen) -> Self {
        Self {
            launch,
            options,
            needs,
            wanted: needs,
            geometry: Geometry::new(launch.block),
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

    fn want(&mut self, scrutiny: Scrutiny) {
        self.wanted = self.wanted.and(Needs::of(scrutiny));
    }

    /// Moves a region's history from the epoch to the block's owners or its own shadow.
    fn spill(&mut self, region: u64) {
        let Block { epoch, owners, own, clocks, .. } = &mut *self.block;
        let whole = epoch.spill(region, &self.geometry, |pattern, end, context| {
            if self.needs.shadow {
                let context = own.shadow.context(*context);
                touches(region, pattern, context).for_each(|touch| _ = own.shadow.touch(&touch, clocks, &|_| true));
            } else {
                self.wanted.shadow |= !owners.admit(region, (pattern, end), context, clocks);
            }
        });
        if !whole {
            self.want(Scrutiny::Thorough);
        }
    }

    /// Whether an access needs no look at a shadow. A run without shadows that finds it needs them asks for another.
    #[inline]
    fn is_cleared_cheaply(
        &mut self,
        access: &Access,
        context: &Context,
        (region, is_own): (u64, bool),
        is_tracked: bool,
    ) -> bool {
        if self.options.exact {
            return false;
        } else if self.has_agents {
            return !is_tracked;
        }
        // A lone thread can race only with its own asynchronous copies, and those bring in the shadow.
        let is_alone = self.geometry.threads == 1 && !self.needs.shadow;
        let mut is_cleared = !is_tracked || is_alone;
        if !is_cleared && is_own {
            let guesses = self.needs.scrutiny == Scrutiny::Guess;
            match self.block.epoch.admit(region, access.pattern, context, &self.geometry, guesses) {
                Admission::Safe => {
                    self.screen.shortcuts.note(Shortcut::Epoch);
                    is_cleared = true;
                }
                _ => self.spill(region),
            }
        }
        if self.needs.shadow {
            return is_cleared;
        }
        if !is_cleared {
            let Block { owners, clocks, .. } = &mut *self.block;
            self.screen.shortcuts.note(Shortcut::Owners);
            self.wanted.shadow |= !owners.admit(region, (access.pattern, access.pattern.span().end), context, clocks);
        }
        // A lone thread has no owners in which a copy could land.
        self.wanted.shadow |= is_alone && access.order.strength == Strength::Async;
        true
    }

    fn land(&mut self, threads: &emulator::LaneSet, groups_left: Option<u32>) {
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
        mut conflicts: Vec<Conflict>,
        races: Vec<(Conflict, Context)>,
        objections: &mut Vec<Objection>,
    ) {
        if self.needs.scrutiny == Scrutiny::Precise {
            conflicts.extend(races.into_iter().map(|(conflict, earlier)| self.blame_fence(conflict, &earlier)));
            objections.extend(conflicts.into_iter().map(Objection::from));
        } else {
            // Only a precise run knows of order that passes through other blocks, and of which fence is missing.
            self.want(Scrutiny::Precise);
        }
    }

    fn gate(&mut self, gate: Gate) -> &mut Knowledge {
        match gate {
            Gate::NamedBarrier(number) => self.block.named_barriers.entry(number).or_default(),
            Gate::ClusterBarrier => &mut self.clusters.entry(self.block.clocks.block.cluster).or_default().barrier,
        }
    }
}

fn touches(region: u64, pattern: &Pattern, context: u32) -> impl Iterator<Item = Touch> {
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
        if self.screen.overlap {
            self.want(Scrutiny::Precise);
        }
        self.wanted.bitmaps |= self.screen.contested;
        self.wanted == self.needs || !self.options.has(Check::Race)
    }

    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        let (precise, id) = (self.needs.scrutiny == Scrutiny::Precise, self.block.clocks.block);
        let is_strong = matches!(access.order.strength, Strength::Atomic | Strength::Volatile);
        let (region, is_own, tracked) = match access.region {
            Region::Global(object) => {
                (object.id(), !precise, self.screen.mark(object, access, id.index, &self.geometry))
            }
            Region::Shared { rank, variable } => {
                (SHARED | u64::from(rank) << 32 | u64::from(variable), !self.clustered, true)
            }
        };
        let tracked = tracked && (precise || !access.congruent);
        if !self.options.has(Check::Race) || !tracked && !is_strong {
            return;
        }
        let context = self.context(access.site, access.kind, access.order);
        let is_cleared = self.is_cleared_cheaply(access, &context, (region, is_own), tracked);
        let Block { clocks, own, flights, .. } = &mut *self.block;
        let mut conflicts = Vec::new();
        flights.check(region, access.pattern, id.index, &mut conflicts);
        if let Some(agent) = access.agent {
            let races = self.access_by_agent(access, agent, (region, is_own));
            if !conflicts.is_empty() || !races.is_empty() {
                self.object(conflicts, races, objections);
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
        if is_strong {
            ledger.channels.access(region, access, clocks, precise);
        } else if access.order.strength == Strength::Async {
            flights.start(region, access.pattern, access.site);
        }
        if !conflicts.is_empty() || !races.is_empty() {
            self.object(conflicts, races, objections);
        }
    }

    fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool {
        self.screen.waives_reads(object, site)
    }

    fn waives_repeats(&mut self, steps: &[(&Object, i64)], blocks: u64) -> bool {
        self.screen.repeat(steps, self.block.clocks.block.index, blocks)
    }

    fn sync(&mut self, sync: &Sync) {
        let (block, reports) = (&mut *self.block, self.needs.scrutiny == Scrutiny::Precise);
        match *sync {
            Sync::Barrier => {
                block.clocks.barrier();
                block.epoch.clear();
                block.owners.clear(&block.clocks);
                if !self.has_agents {
                    block.own.shadow.clear();
                }
            }
            Sync::Warp { warp, lanes } => block.clocks.sync_warp(warp, lanes),
            Sync::Exchange { warps } => block.clocks.exchange(warps),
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
