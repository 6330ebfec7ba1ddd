//! How much of a run on a GPU the replays on the emulator have covered.

use crate::{Check, Checks};
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replayed {
    /// The launches of which all blocks were replayed, and those of which some were.
    pub whole_launches: u64,
    pub sampled_launches: u64,
    pub blocks: u64,
    /// Those of all checked launches.
    pub launched_blocks: u64,
    /// The launches of graphs of which nothing was replayed.
    pub graph_launches: u64,
}

/// A [`Replayed`] in a pulse.
#[repr(C)]
pub struct Counters {
    pub whole_launches: AtomicU64,
    pub sampled_launches: AtomicU64,
    pub blocks: AtomicU64,
    pub launched_blocks: AtomicU64,
    pub graph_launches: AtomicU64,
}

impl Counters {
    pub fn read(&self) -> Replayed {
        Replayed {
            whole_launches: self.whole_launches.load(Relaxed),
            sampled_launches: self.sampled_launches.load(Relaxed),
            blocks: self.blocks.load(Relaxed),
            launched_blocks: self.launched_blocks.load(Relaxed),
            graph_launches: self.graph_launches.load(Relaxed),
        }
    }
}

impl Checks {
    /// Those that a GPU has only through replays.
    pub fn replayed(self) -> impl Iterator<Item = Check> {
        self.iter().filter(|check| !matches!(check, Check::Memory | Check::Api | Check::Leak))
    }
}

impl Replayed {
    pub fn plus(self, other: Self) -> Self {
        Self {
            whole_launches: self.whole_launches.saturating_add(other.whole_launches),
            sampled_launches: self.sampled_launches.saturating_add(other.sampled_launches),
            blocks: self.blocks.saturating_add(other.blocks),
            launched_blocks: self.launched_blocks.saturating_add(other.launched_blocks),
            graph_launches: self.graph_launches.saturating_add(other.graph_launches),
        }
    }
}
