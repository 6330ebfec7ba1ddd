//! Bulk copies, remote stores and `wgmma`, whose accesses are made by agents.
//!
//! An agent's access is judged when it is issued, as the issuing thread's, and is kept under the agent's key. No barrier
//! orders it. Only a thread that has waited for the agent knows that key, and passes it on like any other knowledge.
//!
//! Agents read through another path to memory than threads write through. So a write that an agent reads must have been
//! known to some thread at its `fence.proxy.async`. Whether that fence is in turn ordered before the read is not checked.

use super::clocks::Clocks;
use super::knowledge::Knowledge;
use super::shadow::Context;
use emulator::{Agent, LaneSet, Mbarrier, PhaseEvent, Queue, SiteId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

const GROUP: usize = 128;
pub(crate) const FIRST_AGENT: u16 = 2048;
const FIRST_BULK_READER: u16 = 3072;
const FIRST_BULK_WRITER: u16 = 4096;
const FIRST_MBARRIER: u16 = 5120;

/// How an agent's work is waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    Products,
    BulkReads,
    BulkWrites,
    Mbarrier,
}

impl Completion {
    pub(crate) fn of(key: u16) -> Self {
        match key {
            ..FIRST_BULK_READER => Completion::Products,
            FIRST_BULK_READER..FIRST_BULK_WRITER => Completion::BulkReads,
            FIRST_BULK_WRITER..FIRST_MBARRIER => Completion::BulkWrites,
            _ => Completion::Mbarrier,
        }
    }
}

/// A `wgmma` starts when all four warps have come to it, so it follows what they did before. CuTe's own kernels rely on that.
pub(crate) fn follows_own_group((earlier, other): (&Context, usize), (later, thread): (&Context, usize)) -> bool {
    Completion::of(later.agent) == Completion::Products
        && earlier.agent == 0
        && (earlier.block, other / GROUP) == (later.block, thread / GROUP)
}

/// What has been released to an mbarrier.
#[derive(Default)]
struct Phases {
    parity: u64,
    current: Knowledge,
    ended: Knowledge,
}

/// A wait for an agent, or an arrival at an mbarrier.
struct Moment {
    block: u64,
    time: u64,
    site: SiteId,
    threads: LaneSet,
    /// For a wait: the agent's key, and the time before which its work is done.
    awaited: Option<(u16, u64)>,
}

/// The agents of one cluster.
#[derive(Default)]
pub(crate) struct Transits {
    keys: FxHashMap<Mbarrier, u16>,
    phases: FxHashMap<Mbarrier, Phases>,
    /// By block and key: when the groups that may be under way were committed.
    commits: FxHashMap<(u64, u16), VecDeque<u64>>,
    /// The accesses that a proxy fence has followed.
    pub fenced: Knowledge,
    /// Kept only in a run that reports.
    history: Vec<Moment>,
}

/// The keys of the agents that work off a queue for some threads, each with its threads.
fn agents(threads: &LaneSet, queue: Queue, only_readers: bool) -> Vec<(u16, LaneSet)> {
    if queue == Queue::Products {
        let groups = threads.first() / GROUP..=threads.last() / GROUP;
        let all = groups.map(|group| (FIRST_AGENT + group as u16, threads.filter(|thread| thread / GROUP == group)));
        return all.filter(|(_, own)| !own.is_empty()).collect();
    }
    let firsts = &[FIRST_BULK_READER, FIRST_BULK_WRITER][..if only_readers { 1 } else { 2 }];
    threads
        .iter()
        .flat_map(|thread| firsts.iter().map(move |first| (first + thread as u16, LaneSet::single(thread))))
        .collect()
}

impl Transits {
    /// 0 stands for the thread itself.
    pub fn key(&mut self, agent: Agent, thread: usize) -> u16 {
        match agent {
            Agent::Issuer => 0,
            Agent::Products => FIRST_AGENT + (thread / GROUP) as u16,
            Agent::BulkReads => FIRST_BULK_READER + thread as u16,
            Agent::BulkWrites => FIRST_BULK_WRITER + thread as u16,
            Agent::Copies(barrier) => {
                let next = FIRST_MBARRIER.saturating_add(self.keys.len().try_into().unwrap_or(u16::MAX));
                *self.keys.entry(barrier).or_insert(next)
            }
        }
    }

    pub fn commit(&mut self, threads: &LaneSet, queue: Queue, clocks: &mut Clocks) {
        let now = clocks.tick();
        for (key, own) in agents(threads, queue, false) {
            // The warps of a group may come here one by one, and commit one group between them.
            if queue == Queue::BulkCopies || own.first() % GROUP == 0 {
                self.commits.entry((clocks.block.index, key)).or_default().push_back(now);
            }
        }
    }

    pub fn wait(&mut self, threads: &LaneSet, wait: (Queue, u32, bool), clocks: &mut Clocks, site: Option<SiteId>) {
        let ((queue, left, only_for_reads), block) = (wait, clocks.block.index);
        for (key, threads) in agents(threads, queue, only_for_reads) {
            let Some(commits) = self.commits.get_mut(&(block, key)) else { continue };
            // The latest that is done stays, for the warps that wait later.
            commits.drain(..commits.len().saturating_sub(left as usize + 1));
            let done = if commits.len() > left as usize { commits[0] } else { 0 };
            clocks.teach(&threads, &clocks.of_agent(key, done));
            let time = clocks.tick();
            self.history.extend(site.map(|site| Moment { block, time, site, threads, awaited: Some((key, done)) }));
        }
    }

    pub fn phase(
        &mut self,
        threads: &LaneSet,
        step: (Mbarrier, u64, PhaseEvent),
        clocks: &mut Clocks,
        site: Option<SiteId>,
    ) {
        let (barrier, parity, event) = step;
        let key = self.key(Agent::Copies(barrier), 0);
        let phases = self.phases.entry(barrier).or_default();
        if std::mem::replace(&mut phases.parity, parity) != parity {
            phases.ended.absorb(&std::mem::take(&mut phases.current));
        }
        match event {
            PhaseEvent::Pass => clocks.teach(threads, &phases.ended),
            PhaseEvent::Complete => {
                let now = clocks.tick();
                phases.current.absorb(&clocks.of_agent(key, now));
            }
            PhaseEvent::Arrive => {
                phases.current.absorb(&clocks.release(threads));
                let (block, time) = (clocks.block.index, clocks.now);
                self.history.extend(site.map(|site| Moment {
                    block,
                    time,
                    site,
                    threads: threads.clone(),
                    awaited: None,
                }));
            }
        }
    }

    /// For an agent's access that was not waited for in time: the first arrival at an mbarrier that came too early, and
    /// the wait that came too late or left it under way.
    pub fn culprits(&self, access: &Context, thread: usize) -> [Option<SiteId>; 2] {
        let later = || self.history.iter().filter(|moment| moment.block == access.block && moment.time > access.time);
        let waits = || later().filter(|moment| moment.awaited.is_some_and(|(key, _)| key == access.agent));
        let ending = waits().find(|moment| moment.awaited.is_some_and(|(_, done)| done > access.time));
        let is_early = |moment: &&Moment| {
            let is_of_group = moment.threads.iter().any(|other| other / GROUP == thread / GROUP);
            moment.awaited.is_none() && is_of_group && ending.is_none_or(|ending| moment.time < ending.time)
        };
        let arrival = later().find(is_early).filter(|_| Completion::of(access.agent) != Completion::Mbarrier);
        let leaving = waits().find(|wait| ending.is_none_or(|ending| wait.time < ending.time));
        [arrival, leaving.or(ending)].map(|moment| moment.map(|moment| moment.site))
    }
}
