//! Watches a replay for the writes to a few bytes, and for those that come nearest to them.

use crate::numbers::NumberType;
use emulator::{AccessKind, BlockId, Detail, NextAccess, Object, Observer, Paused, Stack, ThreadId};
use rustc_hash::FxHashMap;
use std::sync::Arc;

#[derive(Clone)]
pub(super) struct Spot {
    /// A generic one.
    pub address: u64,
    pub size: u32,
    /// `None` for shared and local memory.
    pub object: Option<Arc<Object>>,
}

#[derive(Clone)]
pub(super) struct Write {
    pub thread: ThreadId,
    /// How many operations its block had run.
    pub time: u64,
    pub stack: Stack,
    pub address: u64,
    pub size: u32,
    pub is_atomic: bool,
    pub operand: u64,
}

/// The atomic additions since the last write of another kind.
#[derive(Clone)]
pub(super) struct Additions {
    pub count: u64,
    pub blocks: u64,
    pub number: NumberType,
    /// What the first found there.
    pub start: Option<u64>,
    pub follow_a_store: bool,
    pub largest: Write,
}

pub(super) struct Writes {
    spot: Spot,
    pub last: Option<Write>,
    /// What that left there.
    pub bits: Option<u64>,
    pub additions: Option<Additions>,
    /// In the same object.
    pub below: Option<Write>,
    pub above: Option<Write>,
    /// The run ends when this thread's block has come to this time.
    end: Option<(ThreadId, u64)>,
    /// Those of the last operation, which had not run yet, with what they found there.
    unsettled: Option<(Vec<Write>, Option<u64>)>,
    block: u64,
    time: u64,
    /// Those of the blocks that have given way to others.
    times: FxHashMap<u64, u64>,
}

impl Writes {
    pub fn new(spot: Spot) -> Self {
        let (last, bits, additions, below, above, end, unsettled, block, time, times) = Default::default();
        Writes { spot, last, bits, additions, below, above, end, unsettled, block, time, times }
    }

    /// For the next run, which starts at the turn of the viewer's block.
    pub fn end_at(&mut self, viewer: ThreadId, time: u64) {
        self.end = Some((viewer, time));
    }

    /// Each block has shared memory of its own at the same addresses, and each thread local memory.
    fn can_reach(&self, thread: ThreadId, paused: &Paused) -> bool {
        let (None, Some((viewer, _))) = (&self.spot.object, self.end) else { return true };
        let is_local = || {
            matches!(
                paused.target(thread.thread as usize, self.spot.address),
                Some((emulator::Target::Local { .. }, _))
            )
        };
        viewer.block == thread.block && (viewer == thread || !is_local())
    }

    fn look(&mut self, paused: &Paused) {
        // Most stores of a kernel under the debugger are to its variables.
        if self.spot.object.is_some() && paused.kernel().site(paused.site()).instruction.has("local") {
            return;
        }
        let (address, size) = (paused.kernel().canonical(self.spot.address), self.spot.size);
        let object = self.spot.object.as_ref().map_or(0..0, |object| object.base()..object.base() + object.size());
        let write = |lane: usize| {
            let access = paused.access(lane)?;
            Some(Write {
                thread: ThreadId { block: self.block, thread: lane as u32 },
                time: self.time,
                stack: paused.stack(lane)?,
                address: access.address,
                size: access.size,
                is_atomic: access.kind == AccessKind::Atomic,
                operand: paused.operand(lane)?,
            })
        };
        let (mut hits, mut below, mut above) = (Vec::new(), None, None);
        let mut floor = self.below.as_ref().map_or(object.start, |known| known.address);
        let mut ceiling = self.above.as_ref().map_or(object.end, |known| known.address);
        paused.running().for_each(|lane| {
            match paused.access(lane).map(|own| NextAccess { address: paused.kernel().canonical(own.address), ..own }) {
                Some(own) if own.address.saturating_add(own.size.into()) <= address => {
                    if own.address >= floor && !object.is_empty() {
                        (below, floor) = (Some(lane), own.address);
                    }
                }
                Some(own) if own.address >= address + u64::from(size) => {
                    if own.address < ceiling {
                        (above, ceiling) = (Some(lane), own.address);
                    }
                }
                _ => hits.push(lane),
            }
        });
        let hits: Vec<Write> =
            hits.into_iter().filter_map(write).filter(|own| self.can_reach(own.thread, paused)).collect();
        let [below, above] = [below, above].map(|lane| lane.and_then(write));
        (self.below, self.above) = (below.or(self.below.take()), above.or(self.above.take()));
        if let Some(first) = hits.first() {
            let before = paused.read(first.thread.thread as usize, self.spot.address, size).ok();
            self.unsettled = Some((hits, before));
        }
    }

    /// Takes in the writes of the operation before, now that their effect can be seen.
    fn settle(&mut self, paused: &Paused) {
        let Some((mut hits, before)) = self.unsettled.take() else { return };
        let after = paused.read(hits[0].thread.thread as usize, self.spot.address, self.spot.size).ok();
        let instruction = paused.kernel().site(hits[0].stack[0]).instruction;
        let adds = hits[0].is_atomic && instruction.has("add");
        if let Some(number) = NumberType::of_instruction(instruction).filter(|_| adds) {
            hits.iter().for_each(|hit| self.add(hit, number, before));
        } else if hits[0].is_atomic && after == before && !instruction.has("exch") {
            // A maximum that is not greater, or a swap that fails, leaves the value another's.
            return;
        } else {
            self.additions = None;
            let is_kept = |hit: &Write| after == Some(NumberType::integer(self.spot.size).cut(hit.operand));
            hits.sort_by_key(is_kept);
        }
        (self.last, self.bits) = (hits.pop(), after);
    }

    fn add(&mut self, write: &Write, number: NumberType, start: Option<u64>) {
        let is_new_block = self.last.as_ref().is_none_or(|last| last.thread.block != write.thread.block);
        let follow_a_store = self.last.is_some();
        let all = self.additions.get_or_insert_with(|| {
            let blocks = (!is_new_block).into();
            Additions { count: 0, blocks, number, start, follow_a_store, largest: write.clone() }
        });
        (all.count, all.blocks) = (all.count + 1, all.blocks + u64::from(is_new_block));
        if number.magnitude(write.operand) > number.magnitude(all.largest.operand) {
            all.largest = write.clone();
        }
        self.last = Some(write.clone());
    }
}

impl Observer for Writes {
    fn detail(&self) -> Detail {
        Detail::Pauses
    }

    fn enter(&mut self, block: BlockId) {
        if self.time > 0 {
            self.times.insert(self.block, self.time);
        }
        (self.block, self.time) = (block.index, self.times.remove(&block.index).unwrap_or(0));
    }

    fn leave(&mut self) -> bool {
        self.time = 0;
        true
    }

    fn pause(&mut self, paused: &Paused) -> bool {
        self.settle(paused);
        if self.end.is_some_and(|(viewer, time)| (viewer.block, time) == (self.block, self.time)) {
            return false;
        }
        if paused.access(paused.running().first()).is_some_and(|access| access.kind != AccessKind::Read) {
            self.look(paused);
        }
        self.time += 1;
        true
    }
}
