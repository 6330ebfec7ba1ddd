//! `cp.async` copies that have not been waited for, and so may land at any time.

use super::{Conflict, Missing};
use emulator::{AccessKind, LaneSet, Pattern, SiteId, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

#[derive(Clone, Copy)]
pub(crate) struct Flight {
    pub region: u64,
    pub offset: u64,
    pub size: u32,
    pub site: SiteId,
    /// How many groups its thread had committed before.
    group: u64,
}

#[derive(Default)]
struct Queue {
    flights: VecDeque<Flight>,
    committed: u64,
}

#[derive(Default)]
pub(crate) struct Flights {
    /// By thread.
    queues: Vec<Queue>,
    /// By region, then word: the copy that is on its way there.
    targets: FxHashMap<u64, Vec<Option<(SiteId, u16)>>>,
    count: usize,
}

fn words(offset: u64, size: u32) -> std::ops::Range<usize> {
    offset as usize / 4..(offset as usize + size as usize).div_ceil(4)
}

impl Flights {
    #[inline]
    pub fn clear(&mut self) {
        if self.count != 0 {
            *self = Self::default();
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    fn queue(&mut self, thread: usize) -> &mut Queue {
        self.queues.resize_with(self.queues.len().max(thread + 1), Queue::default);
        &mut self.queues[thread]
    }

    pub fn start(&mut self, region: u64, pattern: &Pattern, site: SiteId) {
        self.queue(pattern.lanes().last());
        let targets = self.targets.entry(region).or_default();
        for thread in pattern.lanes().iter() {
            let (offset, size, queue) = (pattern.offset(thread), pattern.size(), &mut self.queues[thread]);
            queue.flights.push_back(Flight { region, offset, size, site, group: queue.committed });
            let words = words(offset, size);
            targets.resize(targets.len().max(words.end), None);
            targets[words].fill(Some((site, thread as u16)));
            self.count += 1;
        }
    }

    pub fn commit(&mut self, threads: &LaneSet) {
        threads.iter().for_each(|thread| self.queue(thread).committed += 1);
    }

    /// The copies that a wait brings in, with their threads.
    pub fn land(&mut self, threads: &LaneSet, groups_left: Option<u32>) -> Vec<(usize, Flight)> {
        let mut landed = Vec::new();
        for thread in threads.iter() {
            let queue = self.queue(thread);
            let first_left = groups_left.map_or(u64::MAX, |left| queue.committed.saturating_sub(left.into()));
            let done = queue.flights.partition_point(|flight| flight.group < first_left);
            landed.extend(queue.flights.drain(..done).map(|flight| (thread, flight)));
        }
        for (_, flight) in &landed {
            self.targets
                .entry(flight.region)
                .and_modify(|targets| targets[words(flight.offset, flight.size)].fill(None));
        }
        self.count -= landed.len();
        landed
    }

    #[inline]
    pub fn check(&self, region: u64, pattern: &Pattern, block: u64, conflicts: &mut Vec<Conflict>) {
        let Some(targets) = (self.count != 0).then(|| self.targets.get(&region)).flatten() else { return };
        for lane in pattern.lanes().iter() {
            let found =
                words(pattern.offset(lane), pattern.size()).find_map(|word| Some((word, (*targets.get(word)?)?)));
            conflicts.extend(found.map(|(word, (other_site, thread))| {
                let other_thread = ThreadId { block, thread: thread.into() };
                Conflict {
                    lane,
                    offset: (pattern.size() > 16).then_some(4 * word as u64),
                    other_access: AccessKind::Write,
                    other_site,
                    other_thread,
                    missing: Missing::AsyncWait,
                }
            }));
        }
    }
}
