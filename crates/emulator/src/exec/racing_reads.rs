//! Tells whether the values of racing reads matter. One that is thrown away, as after a clamped index, cannot go wrong.
//!
//! The launch that finds races notes the words on which a read met a write. In a second run, whatever another thread
//! than the writer loads from those words is followed like an unwritten value. That takes in reads that did not race
//! too, which can only keep a race reported.

use super::Machine;
use super::places::{Home, Place};
use crate::code::{Memory, Op};
use crate::{AccessKind, Conflict, Missing, Pattern, ThreadId};
use rustc_hash::FxHashMap;

/// With more than this, the races are reported without a second run.
const MOST_WORDS: usize = 1 << 20;

/// The cluster if the memory is shared, the storage, and the word in it.
type Word = (u64, u64, u64);

#[derive(Default)]
pub struct RacedWords {
    /// The thread that wrote each, if it is only one.
    writers: FxHashMap<Word, Option<ThreadId>>,
    /// Some race is a fault whatever becomes of the values.
    is_certain: bool,
}

impl RacedWords {
    pub(crate) fn may_be_harmless(&self) -> bool {
        !self.is_certain && !self.writers.is_empty()
    }
}

impl<'a> Machine<'a> {
    fn words(&self, place: &Place, offset: u64, size: u32) -> impl Iterator<Item = Word> + use<> {
        let cluster = if let Home::Shared { .. } = place.home { self.block.id.cluster } else { 0 };
        let storage = place.storage_key();
        (offset / 4..(offset + u64::from(size)).div_ceil(4)).map(move |word| (cluster, storage, word))
    }

    pub(super) fn note_raced_words(
        &mut self,
        access: AccessKind,
        place: &Place,
        pattern: &Pattern,
        conflict: &Conflict,
    ) {
        if conflict.missing.is_tolerated() || self.harvest.raced.is_certain {
            return;
        }
        let writer = match (access, conflict.other_access) {
            _ if matches!(conflict.missing, Missing::AsyncWait | Missing::Coherence) => None,
            (AccessKind::Read, _) => Some(conflict.other_thread),
            (_, AccessKind::Read) => Some(self.thread(conflict.lane)),
            _ => None,
        };
        for word in self.words(place, pattern.offset(conflict.lane), pattern.size()) {
            let known = self.harvest.raced.writers.entry(word).or_insert(writer);
            *known = known.filter(|known| Some(*known) == writer);
        }
        self.harvest.raced.is_certain = writer.is_none() || self.harvest.raced.writers.len() > MOST_WORDS;
    }

    #[cold]
    pub(super) fn taint_racing_reads(
        &mut self,
        raced: &RacedWords,
        op: &Op,
        memory: &Memory,
        place: &Place,
        pattern: &Pattern,
    ) {
        let bytes = memory.element.bytes();
        for lane in pattern.lanes().iter() {
            for (&reg, index) in op.outputs.iter().zip(0..) {
                let mut words = self.words(place, pattern.offset(lane) + u64::from(index * bytes), bytes);
                let reader = Some(self.thread(lane));
                if words.any(|word| raced.writers.get(&word).is_some_and(|writer| *writer != reader)) {
                    (self.block.tainted, self.block.watched) = (true, true);
                    let bits = memory.element.extend(u64::MAX >> (64 - bytes * 8));
                    self.block.frame.taints.set(reg, lane, super::taint::Taint { bits, origin: 0, computed: false });
                }
            }
        }
    }

    /// Ends the second run, if this is one, and says whether it is.
    pub(super) fn confirm_race(&mut self) -> bool {
        let is_second_run = self.context.raced.is_some();
        self.halted |= is_second_run;
        self.harvest.used_racing_read |= is_second_run;
        is_second_run
    }
}
