//! Flags and locks: what has been released through each location that is accessed atomically or as volatile.

use super::clocks::{Clocks, Observation};
use super::knowledge::{Knowledge, Lesson};
use super::shadow::Context;
use emulator::{Access, AccessKind, BlockId, Scope, SiteId, Strength};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const SCOPES: [Scope; 3] = [Scope::Block, Scope::Cluster, Scope::Device];

/// Which block or cluster a release with this scope is for.
fn audience(scope: Scope, block: BlockId) -> (Scope, u64) {
    (scope, [block.index, block.cluster, 0][scope as usize])
}

/// When each site last wrote to a location.
type Signals = SmallVec<[(SiteId, u64); 1]>;

#[derive(Default)]
pub(crate) struct Channels {
    /// By region, offset and audience. A later write never takes back what an earlier one released.
    released: FxHashMap<(u64, u64, (Scope, u64)), Knowledge>,
    /// By region, offset and block.
    signals: FxHashMap<(u64, u64, u64), Signals>,
}

impl Channels {
    pub fn clear(&mut self) {
        if !self.released.is_empty() || !self.signals.is_empty() {
            *self = Self::default();
        }
    }

    /// With `explains`, it also notes who saw whose write, to say later which fence is missing.
    #[inline]
    pub fn access(&mut self, region: u64, access: &Access, clocks: &mut Clocks, explains: bool) {
        if clocks.releases || access.order.releases || explains || !self.released.is_empty() {
            let mut lanes: Vec<usize> = access.pattern.lanes().iter().collect();
            lanes.sort_by_key(|&lane| access.pattern.offset(lane));
            for threads in lanes.chunk_by(|&a, &b| access.pattern.offset(a) == access.pattern.offset(b)) {
                self.access_location((region, access.pattern.offset(threads[0])), threads, access, clocks, explains);
            }
        }
    }

    /// The write with which the block of an `earlier` access went on to change what was `seen`.
    pub fn signal_after(&self, earlier: &Context, seen: Observation, same_block: bool) -> Option<SiteId> {
        let signals = self.signals.get(&(seen.region, seen.offset, earlier.block))?;
        // A thread's own attempts at a lock are no signal.
        let counts = |&&(site, time): &&(SiteId, u64)| time > earlier.time && (!same_block || site != seen.site);
        signals.iter().rfind(counts).map(|(site, _)| *site)
    }

    fn access_location(
        &mut self,
        at: (u64, u64),
        threads: &[usize],
        access: &Access,
        clocks: &mut Clocks,
        explains: bool,
    ) {
        let (order, block) = (access.order, clocks.block);
        if access.kind != AccessKind::Write && (order.observed || order.acquires) {
            let mut offered = Knowledge::default();
            SCOPES
                .iter()
                .filter_map(|&scope| self.released.get(&(at.0, at.1, audience(scope, block))))
                .for_each(|known| offered.absorb(known));
            let saw =
                explains.then_some(Observation { region: at.0, offset: at.1, site: access.site, locks: order.locks });
            let mut lessons = [Lesson::new(&offered), Lesson::new(&offered)];
            for &thread in threads.iter().filter(|_| explains || !offered.is_empty()) {
                let mind = clocks.mind(thread);
                mind.saw = saw;
                if access.kind == AccessKind::Atomic {
                    mind.draw_ticket(access.site, at);
                }
                lessons[0].give(if order.acquires { &mut mind.known } else { &mut mind.offered });
                if !order.acquires
                    && !order.locks
                    && (access.kind == AccessKind::Atomic || order.strength == Strength::Volatile)
                {
                    lessons[1].give(&mut mind.claimed);
                }
            }
        }
        if access.kind == AccessKind::Read {
            return;
        }
        if explains {
            let signals = self.signals.entry((at.0, at.1, block.index)).or_default();
            signals.retain(|(site, _)| *site != access.site);
            signals.push((access.site, clocks.tick()));
        }
        let own = order.releases.then(|| {
            let mut lanes = emulator::LaneSet::default();
            threads.iter().for_each(|&thread| lanes.insert(thread));
            clocks.release(&lanes)
        });
        // What a wider audience gets, a narrower one sees too.
        let narrowest = if clocks.fences_narrowly { Scope::Block } else { order.scope };
        for scope in SCOPES.into_iter().filter(|scope| (narrowest..=order.scope).contains(scope) && clocks.releases) {
            let mut knowledge = clocks.fenced(threads, scope);
            knowledge.absorb(&own.clone().filter(|_| scope == order.scope).unwrap_or_default());
            if !knowledge.is_empty() {
                self.released.entry((at.0, at.1, audience(scope, block))).or_default().absorb(&knowledge);
            }
        }
    }
}
