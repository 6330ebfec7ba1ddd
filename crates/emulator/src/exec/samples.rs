//! Decides when a run with faults has seen enough. See `sample` and `gang`.

use super::Machine;
use super::places::Place;
use crate::memory::Storage;
use crate::sample::Cut;
use crate::{Pattern, Sampling};
use std::sync::atomic::Ordering::Relaxed;

/// Each is about ten milliseconds' work: threads' accesses that are judged after the first objection, and their operations
/// that are followed for unwritten bits in one block and in all.
const MOST_JUDGED: u64 = 1 << 16;
const MOST_FOLLOWED_IN_BLOCK: u64 = 1 << 17;
const MOST_FOLLOWED: u64 = 1 << 20;

impl Machine<'_> {
    fn cut(&mut self, cut: Cut) {
        self.harvest.cut.get_or_insert(cut);
        self.block.watched = true;
        self.halt();
    }

    /// Ends the run on all cores. It has to be made again in another way.
    pub(super) fn abandon(&mut self) {
        self.context.last_turn.store(0, Relaxed);
        (self.halted, self.harvest.is_abandoned) = (true, true);
    }

    /// Returns whether it has abandoned the run, since the observer has no use for the rest.
    #[inline(never)]
    pub(super) fn gives_up(&mut self) -> bool {
        let gives_up = self.observer.as_ref().is_some_and(|observer| observer.has_given_up());
        if gives_up {
            self.abandon();
        }
        gives_up
    }

    pub(super) fn start_sample(&mut self) {
        if self.context.options.sampling.is_some() {
            self.harvest.judged.get_or_insert(0);
        }
    }

    #[inline]
    pub(super) fn count_judged(&mut self, pattern: &Pattern) {
        if let Some(judged) = &mut self.harvest.judged {
            *judged += u64::from(pattern.lanes().count());
            if *judged > MOST_JUDGED {
                self.cut(Cut::Objections);
            }
        }
    }

    fn may_cut_for_unwritten(&self) -> bool {
        self.context.options.sampling.is_some() && self.block.faults.iter().any(|entry| entry.key.leaves_unwritten())
    }

    /// Called for each operation of a block that follows unwritten bits.
    pub(super) fn count_followed(&mut self) {
        self.block.followed += u64::from(self.block.active.count());
        if self.block.followed > MOST_FOLLOWED_IN_BLOCK && self.may_cut_for_unwritten() {
            self.cut(Cut::Unwritten);
        }
    }

    /// Called when a block with faults has ended.
    #[cold]
    pub(super) fn weigh_faulty_block(&mut self) {
        /// With more faulty gangs than one in so many, playing their members back gains little over a plain run.
        const FEW: u64 = 16;
        let (context, followed) = (self.context, self.block.followed);
        if context.options.gang.is_some() {
            self.block.faults.clear();
            self.harvest.faulty_gangs.push(self.block.id.index);
            if context.faulty_work.fetch_add(1, Relaxed) >= context.launch.turns() / FEW {
                self.abandon();
            }
        } else if self.harvest.judged.is_some() && context.options.sampling == Some(Sampling::Brief) {
            self.cut(Cut::Objections);
        } else if self.may_cut_for_unwritten()
            && context.faulty_work.fetch_add(followed, Relaxed) + followed > MOST_FOLLOWED
        {
            self.cut(Cut::Unwritten);
        }
    }

    /// Whether unwritten bytes in a place would be news.
    #[inline(always)]
    pub(super) fn follows_unwritten(&self, place: &Place) -> bool {
        let known = self.context.known;
        self.context.options.uninit && (known.is_empty() || !known.has_unwritten(place.identity()))
    }

    #[inline(always)]
    pub(super) fn meets_unwritten(&self, place: &Place, storage: &Storage, pattern: &Pattern) -> bool {
        self.follows_unwritten(place) && !storage.all_written(pattern)
    }
}
