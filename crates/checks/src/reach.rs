//! How much of its shared memory a trial reaches.

use emulator::{Access, AccessKind, BlockId, Objection, Observer, Region};
use rustc_hash::FxHashSet;

/// Blocks use their shared memory alike, so the first few stand for all.
const WATCHED_BLOCKS: u64 = 2;

#[derive(Default)]
pub struct SharedReach {
    blocks: u64,
    /// The variable, the word, and whether it was read.
    words: FxHashSet<(u32, u64, bool)>,
}

impl SharedReach {
    /// The bytes that were read, and those that were written.
    pub fn bytes(&self) -> u64 {
        self.words.len() as u64 * 4
    }
}

impl Observer for SharedReach {
    fn enter(&mut self, _: BlockId) {
        self.blocks += 1;
    }

    fn access(&mut self, access: &Access, _: &mut Vec<Objection>) {
        if let (Region::Shared { variable, .. }, true) = (access.region, self.blocks <= WATCHED_BLOCKS) {
            let (reads, size) = (access.kind == AccessKind::Read, u64::from(access.pattern.size()));
            access.pattern.for_each_offset(|_, offset| {
                self.words.extend((offset / 4..(offset + size).div_ceil(4)).map(|word| (variable, word, reads)));
            });
        }
    }
}
