//! What each thread of a block knows to have happened.
//!
//! This is happens-before by vector clocks, in a form that suits 1,024 threads that mostly synchronize all at once. A
//! block has one clock, which ticks at each synchronization, and each access is stamped with it. An earlier access is
//! ordered before a thread's present one if any of these holds:
//!
//! - its stamp is below the time of the block's last barrier;
//! - it is from the same warp, and below the time at which the two lanes last met;
//! - the thread's [`Knowledge`], a full vector clock over the grid, covers it.
//!
//! The first two are a vector clock in which all entries are equal, so they lose nothing. Only fences and flags make the
//! third. A fence notes what its thread knows; a later atomic or volatile write *releases* that; a thread that reads the
//! flag is *offered* it, and knows it after a fence of its own.
//!
//! It can miss a race that another order of the atomics would have shown, and a flag never takes back what it released.

use super::knowledge::{FIRST_WARP, Knowledge, Lesson, View};
use super::shadow::Context;
use emulator::{AccessKind, BlockId, LaneSet, Scope, SiteId, bits};
use smallvec::SmallVec;

/// A thread's accesses up to some time and all that it knew then, to be turned into `Knowledge` if anyone looks.
#[derive(Clone, Default)]
struct Release {
    own: View,
    known: Knowledge,
}

impl Release {
    fn absorb(&mut self, other: &Self) {
        self.own.absorb(&other.own);
        self.known.absorb(&other.known);
    }

    fn is_empty(&self) -> bool {
        self.own == View::default() && self.known.is_empty()
    }
}

/// An atomic or volatile read of a location that had been written in the same way.
#[derive(Clone, Copy)]
pub(crate) struct Observation {
    pub region: u64,
    pub offset: u64,
    pub site: SiteId,
    /// The read took a lock.
    pub locks: bool,
}

/// The state of one thread, or what all of a block's threads have in common.
#[derive(Clone, Default)]
pub(crate) struct Mind {
    pub known: Knowledge,
    /// Released to it, and read without acquiring. A fence makes it known.
    pub offered: Knowledge,
    /// The part of `offered` that came by a read-modify-write or a volatile read. A barrier makes it known, as in the
    /// "last block" reduction of CUDA's manual.
    pub claimed: Knowledge,
    /// What its fences have released, by scope.
    fenced: [Release; 3],
    /// The latest.
    pub saw: Option<Observation>,
    /// For each site, the region and offset of its latest read-modify-write whose result the thread used.
    tickets: SmallVec<[(SiteId, (u64, u64)); 1]>,
}

impl Mind {
    pub fn draw_ticket(&mut self, site: SiteId, counter: (u64, u64)) {
        self.tickets.retain(|(known, _)| *known != site);
        self.tickets.push((site, counter));
    }
    fn absorb(&mut self, other: &Self) {
        self.known.absorb(&other.known);
        self.offered.absorb(&other.offered);
        self.claimed.absorb(&other.claimed);
        self.fenced.iter_mut().zip(&other.fenced).for_each(|(mine, theirs)| mine.absorb(theirs));
        self.saw = other.saw.or(self.saw);
        other.tickets.iter().for_each(|&(site, counter)| self.draw_ticket(site, counter));
    }
}

pub(crate) enum Relation {
    Ordered,
    /// Released to the thread, which has not acquired it.
    Offered,
    Unordered,
}

#[derive(Default)]
pub(crate) struct Clocks {
    pub block: BlockId,
    blocks: u64,
    pub now: u64,
    barrier: u64,
    /// By warp: when all of it last met in `__syncwarp`, and in any collective.
    warp_synced: [u64; 32],
    warp_met: [u64; 32],
    /// By warp, after a `__syncwarp` of a part of it: what each lane knows of each other.
    lanes: [Option<Box<[[u64; 32]; 32]>>; 32],
    common: Mind,
    minds: Vec<Mind>,
    /// The threads whose minds are not empty.
    mindful: LaneSet,
    /// Some thread has fenced or released.
    pub releases: bool,
    /// Some fence was for less than the whole device.
    pub fences_narrowly: bool,
}

impl Clocks {
    /// Time runs on from block to block, which makes the warps' old times harmless.
    pub fn restart(&mut self, block: BlockId, blocks: u64) {
        // Joining what the last block's threads have learned would take long, and serve no one.
        std::mem::take(&mut self.mindful).iter().for_each(|thread| self.minds[thread] = Mind::default());
        self.barrier();
        self.fences_narrowly = false;
        (self.block, self.blocks) = (block, blocks);
        if std::mem::take(&mut self.releases) || !self.minds.is_empty() {
            self.common = Mind::default();
        }
    }

    #[inline]
    pub fn last_barrier(&self) -> u64 {
        self.barrier
    }

    pub fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn mind(&mut self, thread: usize) -> &mut Mind {
        self.minds.resize_with(self.minds.len().max(thread + 1), Mind::default);
        self.mindful.insert(thread);
        &mut self.minds[thread]
    }

    fn minds_of(&self, thread: usize) -> impl Iterator<Item = &Mind> {
        std::iter::once(&self.common).chain(self.minds.get(thread))
    }

    #[inline]
    pub fn barrier(&mut self) {
        self.barrier = self.tick();
        if !self.mindful.is_empty() {
            for thread in std::mem::take(&mut self.mindful).iter() {
                self.common.absorb(&std::mem::take(&mut self.minds[thread]));
            }
            self.common.known.absorb(&std::mem::take(&mut self.common.claimed));
        }
    }

    pub fn sync_warp(&mut self, warp: usize, lanes: u32) {
        let now = self.tick();
        if lanes == u32::MAX {
            self.warp_synced[warp] = now;
        } else {
            let table = self.lanes[warp].get_or_insert_default();
            let joint = std::array::from_fn(|other| match lanes >> other & 1 {
                1 => now,
                _ => bits(lanes).map(|lane| table[lane][other]).max().unwrap_or(0),
            });
            bits(lanes).for_each(|lane| table[lane] = joint);
        }
        if self.mindful.word(warp) & lanes != 0 {
            let mut joint = Mind::default();
            bits(self.mindful.word(warp) & lanes).for_each(|lane| joint.absorb(&self.minds[warp * 32 + lane]));
            joint.known.absorb(&std::mem::take(&mut joint.claimed));
            bits(lanes).for_each(|lane| self.mind(warp * 32 + lane).clone_from(&joint));
        }
    }

    pub fn exchange(&mut self, warps: u32) {
        let now = self.tick();
        bits(warps).for_each(|warp| self.warp_met[warp] = now);
    }

    /// The clock must have ticked since the thread's last access.
    fn release_of(&self, thread: usize) -> Release {
        let (warp, mut known) = (thread / 32, Knowledge::default());
        self.minds_of(thread).for_each(|mind| known.absorb(&mind.known));
        let of_lane = |lane: usize| self.lanes[warp].as_ref().map_or(0, |table| table[thread % 32][lane]);
        let lanes = if self.lanes[warp].is_some() { 0..32 } else { thread % 32..thread % 32 + 1 };
        let times =
            lanes.map(|lane| ((warp * 32 + lane) as u16, if lane == thread % 32 { self.now } else { of_lane(lane) }));
        let some = times
            .chain([(FIRST_WARP + warp as u16, self.warp_synced[warp])])
            .filter(|entry| entry.1 > self.barrier)
            .collect();
        Release { own: View { everyone: self.barrier, some }, known }
    }

    fn knowledge(&self, release: Release) -> Knowledge {
        if release.is_empty() {
            return Knowledge::default();
        }
        let mut knowledge = Knowledge::of_block(release.own, self.block.index, self.blocks);
        knowledge.absorb(&release.known);
        knowledge
    }

    pub fn fence(&mut self, threads: &LaneSet, scope: Scope) {
        self.tick();
        self.releases = true;
        self.fences_narrowly |= scope < Scope::Device;
        for thread in threads.iter() {
            let common = self.common.offered.clone();
            let mind = self.mind(thread);
            mind.known.absorb(&std::mem::take(&mut mind.offered));
            mind.known.absorb(&common);
            let release = self.release_of(thread);
            self.mind(thread).fenced[..=scope as usize].fill(release);
        }
    }

    /// All that some threads have done and know.
    pub fn release(&mut self, threads: &LaneSet) -> Knowledge {
        self.tick();
        self.releases = true;
        let mut all = Release::default();
        for warp in threads.warps() {
            let members = bits(threads.word(warp)).map(|lane| warp * 32 + lane);
            if threads.word(warp) != u32::MAX {
                members.for_each(|thread| all.absorb(&self.release_of(thread)));
                continue;
            }
            // One entry stands for a whole warp.
            let some = [(FIRST_WARP + warp as u16, self.now)].into_iter().collect();
            all.own.absorb(&View { everyone: self.barrier, some });
            let mut known: Vec<&Knowledge> =
                members.filter_map(|thread| Some(&self.minds.get(thread)?.known)).collect();
            known.dedup_by(|one, other| one.is(other));
            known.into_iter().chain([&self.common.known]).for_each(|known| all.known.absorb(known));
        }
        self.knowledge(all)
    }

    /// That the accesses which this block's agent made before `time` are done.
    pub fn of_agent(&self, key: u16, time: u64) -> Knowledge {
        Knowledge::of_block(
            View { everyone: 0, some: [(key, time)].into_iter().collect() },
            self.block.index,
            self.blocks,
        )
    }

    pub fn teach(&mut self, threads: &LaneSet, news: &Knowledge) {
        let mut lesson = Lesson::new(news);
        threads.iter().filter(|_| !news.is_empty()).for_each(|thread| lesson.give(&mut self.mind(thread).known));
    }

    /// What the earlier fences of some threads pass on, to those within a scope, through a flag that they write.
    pub fn fenced(&self, threads: &[usize], scope: Scope) -> Knowledge {
        let mut all = self.common.fenced[scope as usize].clone();
        threads
            .iter()
            .filter_map(|&thread| self.minds.get(thread))
            .for_each(|mind| all.absorb(&mind.fenced[scope as usize]));
        self.knowledge(all)
    }

    /// Whether `thread` has met `other` of its warp, or without one all of them, in a way that orders an access at `time`.
    #[inline]
    pub fn met_since(&self, time: u64, thread: usize, other: Option<usize>, was_read: bool) -> bool {
        let warp = thread / 32 % 32;
        time < self.warp_synced[warp]
            || was_read && time < self.warp_met[warp]
            || self.lanes[warp].as_ref().zip(other).is_some_and(|(table, other)| time < table[thread % 32][other % 32])
    }

    /// How an earlier access by `other` stands to what `thread` does now.
    #[inline]
    pub fn relation(&self, earlier: &Context, other: usize, thread: usize) -> Relation {
        let (time, other) = (earlier.time, if earlier.agent == 0 { other } else { earlier.agent.into() });
        if earlier.block == self.block.index && earlier.agent == 0 {
            let in_warp = || self.met_since(time, thread, Some(other), earlier.kind == AccessKind::Read);
            if other == thread || time < self.barrier || other / 32 == thread / 32 && in_warp() {
                return Relation::Ordered;
            }
        }
        if self.minds_of(thread).any(|mind| mind.known.covers(earlier.block, other, time)) {
            Relation::Ordered
        } else if self.minds_of(thread).any(|mind| mind.offered.covers(earlier.block, other, time)) {
            Relation::Offered
        } else {
            Relation::Unordered
        }
    }

    pub fn holds_ticket(&self, thread: usize, counter: (u64, u64)) -> bool {
        self.minds_of(thread).any(|mind| mind.tickets.iter().any(|(_, drawn)| *drawn == counter))
    }

    pub fn last_observation(&self, thread: usize) -> Option<Observation> {
        self.minds_of(thread).filter_map(|mind| mind.saw).last()
    }
}
