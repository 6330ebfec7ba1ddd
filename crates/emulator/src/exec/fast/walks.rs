//! Tells the observer and the bitmaps of written bytes what a native loop has touched.

use super::loops::Opening;
use crate::code::{Code, Op};
use crate::exec::Machine;
use crate::exec::access::kind_of;
use crate::exec::places::Home;
use crate::native::{Candidate, Runner};
use crate::{Shortcut, Walk};
use std::sync::atomic::Ordering::Relaxed;

/// Roughly what an observer takes over a range that it only notes, and over one that it has to judge, in nanoseconds.
const NOTING: usize = 4;
const JUDGING: usize = 60;

impl<'a> Machine<'a> {
    /// `openings` has an entry for each of the loop's accesses.
    pub(super) fn tell_of_walks(&mut self, candidate: &Candidate, runner: &Runner, openings: &[Option<Opening<'a>>]) {
        let ops = &self.block.frame.function.ops;
        // One for each leader and place. Stores come first, since a read through the read-only cache may not follow one.
        let mut walkers: smallvec::SmallVec<[(usize, &Op, &Opening); 8]> = smallvec::SmallVec::new();
        for (access, opening) in openings.iter().enumerate() {
            let (Some(opening), leader) = (opening.as_ref().filter(|own| own.is_logged), candidate.leaders[access])
            else {
                continue;
            };
            if !walkers.iter().any(|(known, _, other)| *known == leader && other.place.base == opening.place.base) {
                walkers.push((leader, &ops[candidate.accesses[access]], opening));
            }
        }
        walkers.sort_by_key(|(_, op, _)| matches!(op.code, Code::Load(_)));
        let (mut ranges, mut nanoseconds) = (std::mem::take(&mut self.fast.native.ranges), 0);
        for (lane, runs) in runner.log() {
            for &(leader, op, opening) in &walkers {
                let first = opening.storage.data().addr() as u64;
                let own = runs.iter().filter(|run| run.leader == leader as u64);
                let within =
                    own.map(|run| run.start.max(first) - first..run.end.saturating_sub(first).min(opening.place.size));
                ranges.clear();
                ranges.extend(within.filter(|range| !range.is_empty()));
                if !ranges.is_empty() {
                    nanoseconds += ranges.len() * NOTING + self.tell_of_walk(op, opening, lane, &ranges) * JUDGING;
                }
            }
        }
        self.fast.native.ranges = ranges;
        self.changes += u64::from(runner.has_changed);
        candidate.observing.store((nanoseconds as u64 / runner.thread_rounds.max(1)) as u32, Relaxed);
        self.harvest.shortcuts.note(Shortcut::LoggedLoop);
    }

    /// Returns how many ranges the observer had to judge.
    fn tell_of_walk(&mut self, op: &Op, opening: &Opening<'a>, lane: usize, ranges: &[std::ops::Range<u64>]) -> usize {
        let (Some(memory), Some(region)) = (op.code.memory(), opening.place.region()) else { return 0 };
        if let Code::Store(_) = op.code {
            if let Home::Object(object) = opening.place.home {
                self.note_store(op, memory.sparse, object);
            }
            if self.context.options.uninit {
                ranges.iter().for_each(|range| opening.storage.mark_range(range.clone(), self.context.cores > 1));
            }
        }
        let walk = Walk { region, kind: kind_of(op), order: memory.order, site: op.site, lane, ranges };
        self.observer.as_mut().map_or(0, |observer| observer.walk(&walk))
    }
}
