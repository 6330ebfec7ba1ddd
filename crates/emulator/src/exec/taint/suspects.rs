//! Tells whether the values that an observer doubts matter. One that is thrown away, as after a clamped index, cannot go
//! wrong.
//!
//! The launch notes the words on which a read met a write. In a second run, whatever another thread than the writer
//! loads from those words is followed like an unwritten value. That takes in reads that met no objection too, which can
//! only keep one standing.

use crate::code::{Memory, Op};
use crate::exec::Machine;
use crate::exec::places::{Home, Place};
use crate::{AccessKind, Objection, Pattern, ThreadId};
use rustc_hash::FxHashMap;

/// With more than this, the objections stand without a second run.
const MOST_WORDS: usize = 1 << 20;

/// The cluster if the memory is shared, the storage, and the word in it.
type Word = (u64, u64, u64);

#[derive(Default)]
pub struct SuspectWords {
    /// The thread that wrote each, if it is only one.
    writers: FxHashMap<Word, Option<ThreadId>>,
    /// Some objection stands whatever becomes of the values.
    is_certain: bool,
}

impl SuspectWords {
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

    pub(in crate::exec) fn note_suspect_words(
        &mut self,
        access: AccessKind,
        bytes: Option<(&Place, &Pattern)>,
        objection: &Objection,
    ) {
        if objection.reason.is_tolerated() || self.harvest.suspects.is_certain {
            return;
        }
        let (Some((place, pattern)), Some(other), true) = (bytes, objection.other, objection.reason.rests_on_value())
        else {
            self.harvest.suspects.is_certain = true;
            return;
        };
        let writer = match (access, other.kind) {
            (AccessKind::Read, _) => Some(other.thread),
            (_, AccessKind::Read) => Some(self.thread(objection.lane)),
            _ => None,
        };
        for word in self.words(place, pattern.offset(objection.lane), pattern.size()) {
            let known = self.harvest.suspects.writers.entry(word).or_insert(writer);
            *known = known.filter(|known| Some(*known) == writer);
        }
        self.harvest.suspects.is_certain = writer.is_none() || self.harvest.suspects.writers.len() > MOST_WORDS;
    }

    #[cold]
    pub(in crate::exec) fn taint_suspect_reads(
        &mut self,
        suspects: &SuspectWords,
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
                if words.any(|word| suspects.writers.get(&word).is_some_and(|writer| *writer != reader)) {
                    (self.block.tainted, self.block.watched) = (true, true);
                    let bits = memory.element.extend(u64::MAX >> (64 - bytes * 8));
                    self.block.frame.taints.set(reg, lane, super::Taint { bits, origin: 0, computed: false });
                }
            }
        }
    }

    /// Ends the second run, if this is one, and says whether it is.
    pub(in crate::exec) fn confirm_suspicion(&mut self) -> bool {
        if self.context.suspects.is_none() {
            return false;
        }
        self.halted = true;
        self.harvest.used_suspect = true;
        true
    }
}
