//! Notes the bytes that a programmatic dependent launch touches before it waits for the launch ahead of it.

use super::screen::Screen;
use super::{Needs, Options};
use emulator::{Access, BlockId, Geometry, Launch, Objection, Observer, Region, Sync};
use rustc_hash::FxHashSet;

pub struct EarlyAccesses {
    screen: Screen,
    geometry: Geometry,
    block: u64,
    /// The resident blocks in which some thread has waited.
    waited: FxHashSet<u64>,
}

impl EarlyAccesses {
    pub fn new(launch: &Launch, options: Options, needs: Needs) -> Self {
        let screen = Screen::new(launch, Options { footprint: true, ..options }, needs, None);
        EarlyAccesses { screen, geometry: Geometry::new(launch.block), block: 0, waited: FxHashSet::default() }
    }

    pub fn finish(mut self) -> Screen {
        self.screen.settle(&self.geometry);
        self.screen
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

    fn access(&mut self, access: &Access, _: &mut Vec<Objection>) {
        if let Region::Global(object) = access.region
            && !self.waited.contains(&self.block)
        {
            self.screen.mark(object, access, self.block, &self.geometry);
        }
    }

    fn sync(&mut self, sync: &Sync) {
        if let Sync::AwaitPrimary = sync {
            self.waited.insert(self.block);
        }
    }
}
