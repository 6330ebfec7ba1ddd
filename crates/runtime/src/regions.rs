//! The memory pools that a program describes with NVTX, and the regions that it has handed out of them.

use crate::Runtime;
use emulator::View;
use model::Region;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Regions {
    /// By their start, which also serves as the handle of each. Outside its regions, no byte of a pool may be used.
    pools: BTreeMap<u64, u64>,
    live: BTreeMap<u64, Region>,
}

impl Regions {
    pub fn holding(&self, address: u64) -> Option<&Region> {
        self.live.range(..=address).next_back().map(|(_, region)| region).filter(|own| own.bytes.contains(&address))
    }

    fn clear(&mut self, bytes: Range<u64>) {
        let starts: Vec<u64> = self.live.range(bytes).map(|(start, _)| *start).collect();
        starts.iter().for_each(|start| drop(self.live.remove(start)));
    }

    /// The memory has been freed.
    pub fn forget(&mut self, bytes: Range<u64>) {
        self.pools.retain(|start, _| !bytes.contains(start));
        self.clear(bytes);
    }

    /// The offsets that may be used in an object that has pools.
    fn usable(&self, object: Range<u64>) -> Option<Vec<Range<u64>>> {
        let (mut usable, mut next) = (Vec::new(), object.start);
        self.pools.range(object.clone()).next()?;
        for (&start, &end) in self.pools.range(object.clone()) {
            usable.push(next..start.max(next));
            next = next.max(end);
        }
        usable.push(next..object.end.max(next));
        usable.extend(self.live.range(object.clone()).map(|(_, region)| region.bytes.clone()));
        usable.retain(|range| !range.is_empty());
        Some(model::merged(usable.into_iter().map(|own| own.start - object.start..own.end - object.start).collect()))
    }
}

impl Runtime {
    pub fn add_pool_of_regions(&mut self, bytes: Range<u64>) {
        self.regions.pools.insert(bytes.start, bytes.end);
    }

    /// With `stays`, only its regions end.
    pub fn end_pool_of_regions(&mut self, start: u64, stays: bool) {
        let Some(&end) = self.regions.pools.get(&start) else { return };
        self.regions.clear(start..end);
        if !stays {
            self.regions.pools.remove(&start);
        }
    }

    /// One that is there already keeps its name.
    pub fn set_region(&mut self, bytes: Range<u64>) {
        let name = self.regions.live.remove(&bytes.start).and_then(|old| old.name);
        let registered = self.call();
        self.regions.live.insert(bytes.start, Region { bytes, name, registered });
    }

    pub fn name_region(&mut self, address: u64, name: String) {
        let start = self.regions.holding(address).map(|region| region.bytes.start);
        start
            .into_iter()
            .for_each(|start| _ = self.regions.live.entry(start).and_modify(|own| own.name = Some(name.clone())));
    }

    pub fn end_region(&mut self, address: u64) {
        let start = self.regions.holding(address).map_or(address, |region| region.bytes.start);
        self.regions.live.remove(&start);
    }

    /// Holds each pointer among a launch's arguments to its region, and any other access to the regions of its pool.
    pub(crate) fn views_of_regions(&self, arguments: &[u8]) -> Vec<View> {
        let mut views: Vec<View> = Vec::new();
        let words =
            arguments.as_chunks().0.iter().filter(|_| !self.regions.pools.is_empty() || !self.regions.live.is_empty());
        for (address, offset) in words.map(|word| u64::from_le_bytes(*word)).zip((0..).step_by(8)) {
            let Some((base, size)) = self.holder(address).map(|object| (object.base(), object.size())) else {
                continue;
            };
            if let Some(region) = self.regions.holding(address).filter(|own| own.bytes.start >= base) {
                let ranges = crate::ranges::single(region.bytes.start - base..region.bytes.end - base);
                views.push(View { base, argument: Some(offset), ranges });
            }
            if views.iter().all(|view| (view.base, view.argument) != (base, None)) {
                views.extend(self.regions.usable(base..base + size).map(|ranges| View {
                    base,
                    argument: None,
                    ranges,
                }));
            }
        }
        views
    }
}
