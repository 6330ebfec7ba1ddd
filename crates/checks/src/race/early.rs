//! Notes the bytes that a programmatic dependent launch touches before it waits for the launch ahead of it.

use crate::Footprinted;
use crate::footprint::Footprint;
use emulator::{Access, BlockId, Launch, Objection, Observer, Sync};
use rustc_hash::FxHashSet;

pub(crate) struct EarlyAccesses {
    pub footprint: Footprint,
    block: u64,
    /// The resident blocks in which some thread has waited.
    waited: FxHashSet<u64>,
}

impl EarlyAccesses {
    pub fn new(launch: &Launch) -> Self {
        EarlyAccesses {
            footprint: Footprint::new(launch, Footprinted::Everything),
            block: 0,
            waited: FxHashSet::default(),
        }
    }
}

impl Observer for EarlyAccesses {
    fn enter(&mut self, block: BlockId) {
        self.block = block.index;
    }

    fn leave(&mut self) -> bool {
        self.waited.remove(&self.block);
        true
    }

    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        if !self.waited.contains(&self.block) {
            self.footprint.access(access, objections);
        }
    }

    fn sync(&mut self, sync: &Sync) {
        if let Sync::AwaitPrimary = sync {
            self.waited.insert(self.block);
        }
    }
}
