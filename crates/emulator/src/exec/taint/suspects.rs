//! Tells whether the values that an observer doubts matter. One that is thrown away, as after a clamped index, cannot go
//! wrong.
//!
//! The launch notes the words on which a read met a write. In a second run, whatever another thread than the writer
//! loads from those words is followed like an unwritten value, unless a barrier or shuffle parts the load from every
//! objection. That takes in reads that met no objection too, which can only keep one standing.

use crate::code::{Memory, Op};
use crate::exec::Machine;
use crate::exec::block::Block;
use crate::exec::places::{Home, Place};
use crate::{AccessKind, Objection, Pattern, ThreadId};
use rustc_hash::FxHashMap;

/// With more than this, the objections stand without a second run.
const MOST_WORDS: usize = 1 << 20;

/// The cluster if the memory is shared, the storage, and the word in it. No access splits a word.
type Word = (u64, u64, u64);

/// What all objections on a word have in common.
#[derive(Clone, Copy)]
struct Doubt {
    writer: Option<ThreadId>,
    /// The block, and the first and last of its intervals between barriers.
    intervals: Option<(u64, u64, u64)>,
    /// How many exchanges the writer's warp is known to have had before. What it read before the last is safe.
    exchanges: u32,
}

impl Doubt {
    fn widen(&mut self, other: Self) {
        self.writer = self.writer.filter(|_| self.writer == other.writer);
        self.exchanges = self.exchanges.min(other.exchanges);
        let in_one_block = self.intervals.zip(other.intervals).filter(|(own, other)| own.0 == other.0);
        self.intervals = in_one_block.map(|(own, other)| (own.0, own.1.min(other.1), own.2.max(other.2)));
    }

    fn covers(&self, reader: ThreadId, reading: &Block) -> bool {
        let is_parted = self.intervals.zip(reading.interval).is_some_and(|((block, first, last), interval)| {
            block == reader.block && !(first..=last).contains(&interval)
        });
        let warp = reader.thread / 32;
        let is_exchanged = self.writer.is_some_and(|writer| (writer.block, writer.thread / 32) == (reader.block, warp))
            && reading.exchanges[warp as usize] < self.exchanges;
        self.writer != Some(reader) && !is_parted && !is_exchanged
    }
}

#[derive(Default)]
pub struct SuspectWords {
    doubts: FxHashMap<Word, Doubt>,
    /// Some objection stands whatever becomes of the values.
    is_certain: bool,
    /// The thread whose read met the first objection.
    pub(crate) first_reader: Option<ThreadId>,
    /// The blocks that met objections.
    blocks: Vec<u64>,
    has_global: bool,
}

impl SuspectWords {
    pub(crate) fn may_be_harmless(&self) -> bool {
        !self.is_certain && !self.doubts.is_empty()
    }

    /// The only blocks that can read the words, if those are all in shared memory.
    pub(crate) fn readers(&self) -> Option<&[u64]> {
        (!self.has_global).then_some(&self.blocks)
    }
}

impl Machine<'_> {
    fn words(&self, place: &Place, offset: u64, size: u32) -> impl Iterator<Item = Word> + use<> {
        let cluster = if let Home::Shared { .. } = place.home { self.block.id.cluster } else { 0 };
        let storage = place.storage_key();
        let is_shared = matches!(place.home, Home::Shared { .. });
        let grain = if is_shared { 1 } else { 1 << self.context.launch.kernel.finest_grain(false) };
        (offset / grain..(offset + u64::from(size)).div_ceil(grain)).map(move |word| (cluster, storage, word))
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
        let (reader, writer) = match (access, other.kind) {
            (AccessKind::Read, _) => Some((self.thread(objection.lane), other.thread)),
            (_, AccessKind::Read) => Some((other.thread, self.thread(objection.lane))),
            _ => None,
        }
        .unzip();
        self.harvest.suspects.first_reader = self.harvest.suspects.first_reader.or(reader);
        // A thread that has ended may have read in any earlier interval.
        let block = self.block.id.index;
        let is_here = other.thread.block == block && self.block.alive.contains(other.thread.thread as usize);
        let intervals = self.block.interval.filter(|_| is_here).map(|now| (block, now, now));
        let writes_now = access != AccessKind::Read && intervals.is_some();
        let exchanges = if writes_now { self.block.exchanges[objection.lane / 32] } else { 0 };
        let doubt = Doubt { writer, intervals, exchanges };
        self.harvest.suspects.has_global |= !matches!(place.home, Home::Shared { .. });
        if self.harvest.suspects.blocks.last() != Some(&block) {
            self.harvest.suspects.blocks.push(block);
        }
        for word in self.words(place, pattern.offset(objection.lane), pattern.size()) {
            self.harvest.suspects.doubts.entry(word).or_insert(doubt).widen(doubt);
        }
        self.harvest.suspects.is_certain = writer.is_none() || self.harvest.suspects.doubts.len() > MOST_WORDS;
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
        let lanes = match self.context.only_reader {
            Some(reader) if reader.block != self.block.id.index => return,
            Some(reader) => &pattern.lanes().filter(|lane| lane == reader.thread as usize),
            None => pattern.lanes(),
        };
        let is_doubted = |word| suspects.doubts.contains_key(&word);
        if pattern.is_broadcast() && !self.words(place, pattern.span().start, pattern.size()).any(is_doubted) {
            return;
        }
        for lane in lanes.iter() {
            for (&reg, index) in op.outputs.iter().zip(0..) {
                let mut words = self.words(place, pattern.offset(lane) + u64::from(index * bytes), bytes);
                let reader = self.thread(lane);
                if words.any(|word| suspects.doubts.get(&word).is_some_and(|doubt| doubt.covers(reader, &self.block))) {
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
