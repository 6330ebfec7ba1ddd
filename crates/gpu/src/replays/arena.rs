//! The device memory that holds snapshots until the emulator has fetched them, as a ring.

use crate::driver::{Answer, get};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

const MOST_BYTES: u64 = 2 << 30;
/// It takes no more than one part in so many of the device's memory.
const PARTS: u64 = 32;
const ALIGNMENT: u64 = 256;
/// For the padding of a snapshot's buffers.
const SLACK: u64 = 1 << 20;

pub struct Arena {
    start: u64,
    size: u64,
    /// Both count on as the ring goes round.
    taken: u64,
    released: Arc<AtomicU64>,
}

/// The buffers of one snapshot. Dropping it gives back their room, and that of all earlier ones.
pub struct Copies {
    pub addresses: Vec<u64>,
    end: u64,
    released: Arc<AtomicU64>,
}

impl Drop for Copies {
    fn drop(&mut self) {
        self.released.fetch_max(self.end, SeqCst);
    }
}

impl Arena {
    pub fn new() -> Answer<Self> {
        let total = get!(cuDeviceTotalMem_v2(get!(cuCtxGetDevice())?))?;
        let size = (total / PARTS).min(MOST_BYTES).next_multiple_of(ALIGNMENT) + SLACK;
        Ok(Arena { start: get!(cuMemAlloc_v2(size))?, size, taken: 0, released: Arc::default() })
    }

    pub fn could_hold(&self, bytes: u64) -> bool {
        bytes <= self.size - SLACK
    }

    /// Where so many bytes in a row begin, by the count that goes on.
    fn room_for(&self, bytes: u64) -> Option<u64> {
        let released = self.released.load(SeqCst);
        let wraps = self.taken % self.size + bytes > self.size;
        let start = if wraps { self.taken.next_multiple_of(self.size) } else { self.taken };
        let oldest = if released == self.taken { start } else { released };
        (start + bytes - oldest <= self.size).then_some(start)
    }

    /// Room for buffers of these sizes. `None` if there is none now.
    pub fn reserve(&mut self, sizes: Vec<u64>) -> Option<Copies> {
        let bytes = sizes.iter().map(|size| size.next_multiple_of(ALIGNMENT)).sum();
        let first = self.room_for(bytes)?;
        let (mut next, mut addresses) = (self.start + first % self.size, Vec::new());
        for size in sizes {
            addresses.push(next);
            next += size.next_multiple_of(ALIGNMENT);
        }
        self.taken = first + bytes;
        Some(Copies { addresses, end: self.taken, released: self.released.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ring_never_gives_out_room_that_is_in_use() {
        let room = |released: u64, taken, bytes| {
            Arena { start: 0, size: 1000, taken, released: Arc::new(released.into()) }.room_for(bytes)
        };
        assert_eq!([room(0, 600, 400), room(0, 600, 401)], [Some(600), None]);
        assert_eq!([room(500, 600, 500), room(500, 600, 501)], [Some(1000), None]);
        assert_eq!([room(600, 600, 1000), room(600, 600, 1001)], [Some(1000), None]);
    }
}
