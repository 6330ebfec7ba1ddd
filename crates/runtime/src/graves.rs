//! Allocations that were freed long ago. Of each it keeps what explains a stale pointer: the size, and the two calls.

use model::{Allocation, HostCall, MemoryKind};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// The latest frees keep their whole history.
const REMEMBERED: usize = 4096;

#[derive(Default)]
pub(crate) struct Graves {
    /// The addresses of those, oldest first.
    recent: VecDeque<u64>,
    /// By address: the size, and an entry of `calls`.
    buried: FxHashMap<u64, (u64, usize)>,
    /// Each pair of calls that has allocated and freed.
    calls: Vec<[Option<HostCall>; 2]>,
    numbers: FxHashMap<[Option<HostCall>; 2], usize>,
}

impl Graves {
    /// Notes a free of device memory, and gives the address of the allocation that it is now time to bury.
    pub fn note_free(&mut self, base: u64) -> Option<u64> {
        self.recent.push_back(base);
        (self.recent.len() > REMEMBERED).then(|| self.recent.pop_front())?
    }

    pub fn bury(&mut self, allocation: Allocation) {
        let number = *self.numbers.entry([allocation.allocated, allocation.freed]).or_insert_with_key(|calls| {
            self.calls.push(calls.clone());
            self.calls.len() - 1
        });
        self.buried.insert(allocation.base, (allocation.size, number));
    }

    pub fn allocation(&self, base: u64) -> Option<Allocation> {
        let &(size, number) = self.buried.get(&base)?;
        let [allocated, freed] = self.calls[number].clone();
        Some(Allocation { freed, ..Allocation::new(base, size, MemoryKind::Device, allocated) })
    }
}
