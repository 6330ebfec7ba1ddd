//! Which launches are worth a snapshot.

use crate::launches::Launch;
use runtime::Shape;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Each kernel has the first launch of so many shapes replayed.
const SHAPES_PER_KERNEL: usize = 4;
/// Further launches are replayed while they are small, so that a short program is followed from end to end.
const MORE_LAUNCHES: u32 = 256;
const MORE_BYTES: u64 = 256 << 20;
const SMALL_BYTES: u64 = 16 << 20;
/// So many more are replayed because a tensor map of theirs describes more than a live allocation.
const SUSPECT_LAUNCHES: u32 = 32;
/// How far `--replay-around` reaches on each side.
const AROUND: u32 = 32;

pub struct Budget {
    /// By the kernel's module and name.
    shapes: FxHashMap<(usize, String), Vec<Shape>>,
    launches: u32,
    bytes: u64,
    suspects: u32,
    around: Option<u32>,
}

fn key(launch: &Launch) -> (usize, String) {
    (Arc::as_ptr(&launch.kernel.module.original).addr(), launch.kernel.name.clone())
}

impl Budget {
    pub fn new(around: Option<u32>) -> Self {
        Budget {
            shapes: FxHashMap::default(),
            launches: MORE_LAUNCHES,
            bytes: MORE_BYTES,
            suspects: SUSPECT_LAUNCHES,
            around,
        }
    }

    fn is_first(&self, launch: &Launch) -> bool {
        self.shapes.get(&key(launch)).is_none_or(|seen| seen.len() < SHAPES_PER_KERNEL && !seen.contains(&launch.shape))
    }

    pub fn allows(&self, launch: &Launch, bytes: u64, is_suspect: bool) -> bool {
        let is_asked = self.around.is_some_and(|around| around.abs_diff(launch.number) <= AROUND);
        let is_affordable = self.launches > 0 && bytes <= self.bytes.min(SMALL_BYTES);
        is_asked || is_affordable || is_suspect && self.suspects > 0 || self.is_first(launch)
    }

    pub fn charge(&mut self, launch: &Launch, bytes: u64, is_suspect: bool) {
        if !self.is_first(launch) {
            (self.launches, self.bytes) = (self.launches.saturating_sub(1), self.bytes.saturating_sub(bytes));
        }
        self.give_up(launch, is_suspect);
    }

    /// No later launch of its shape counts as the first.
    pub fn give_up(&mut self, launch: &Launch, is_suspect: bool) {
        self.suspects = self.suspects.saturating_sub(is_suspect.into());
        if self.is_first(launch) {
            self.shapes.entry(key(launch)).or_default().push(launch.shape);
        }
    }
}
