//! Memory that the program has freed and the driver has not.
//!
//! The latest frees are held back, so that a stale pointer does not lead into a new allocation. After that, one in stream
//! order serves the stream's next allocation of its size, which takes no call to the driver. Giving it back instead has to
//! wait for the stream, since kernels that are still queued may look it up.

use crate::allocations::Origin;
use crate::driver::{cu, in_context, is_capturing, mark};
use runtime::Status;
use runtime::replay::Queue;
use std::collections::VecDeque;
use std::sync::Arc;

const HELD_BYTES: u64 = 256 << 20;
pub const HELD_COUNT: usize = 1024;
/// Past either of these, the oldest spare memory of a stream goes back. The bytes are a part of the device's.
const SPARE_COUNT: usize = 256;
const SPARE_PARTS: u64 = 16;

pub struct Freed {
    pub base: u64,
    pub bytes: u64,
    pub origin: Origin,
    pub context: u64,
    pub wait: Wait,
    /// It is from the device's own pool, as `cudaMallocAsync` gives it.
    pub may_be_reused: bool,
}

/// What has to come before the driver gets it back.
#[derive(Clone)]
pub enum Wait {
    Nothing,
    Stream(Queue),
    Event(Arc<Event>),
}

pub struct Event(u64);

impl Drop for Event {
    fn drop(&mut self) {
        let _ = cu!(cuEventDestroy_v2(self.0));
    }
}

#[derive(Default)]
pub struct Quarantine {
    /// Each has its oldest first.
    held: VecDeque<Freed>,
    spare: VecDeque<Freed>,
    leaving: VecDeque<Freed>,
    held_bytes: u64,
}

impl Freed {
    fn waits_for(&self, context: u64, queue: Queue) -> bool {
        self.context == context && matches!(self.wait, Wait::Stream(own) if own == queue)
    }

    fn is_due(&self) -> bool {
        match &self.wait {
            Wait::Nothing => true,
            Wait::Stream(_) => false,
            Wait::Event(event) => cu!(cuEventQuery(event.0)) != Err(Status::NOT_READY),
        }
    }

    fn give_back(self) -> u64 {
        let Freed { base, origin, context, .. } = self;
        let free = || if origin == Origin::Host { cu!(cuMemFreeHost(base)) } else { cu!(cuMemFree_v2(base)) };
        let _ = in_context(context, free);
        base
    }
}

/// For all that a stream of the current context has been given so far. It must not be capturing.
fn wait_for(queue: Queue) -> Wait {
    mark(queue.stream).map_or(Wait::Nothing, |event| Wait::Event(Arc::new(Event(event))))
}

impl Quarantine {
    /// `device_bytes` is the size of the device's memory. Gives the addresses that the driver has got back.
    pub fn add(&mut self, freed: Freed, device_bytes: u64) -> Vec<u64> {
        let (context, wait) = (freed.context, freed.wait.clone());
        self.held_bytes += freed.bytes;
        self.held.push_back(freed);
        while (self.held_bytes > HELD_BYTES || self.held.len() > HELD_COUNT)
            && let Some(oldest) = self.held.pop_front()
        {
            self.held_bytes -= oldest.bytes;
            if let Wait::Stream(_) = oldest.wait { &mut self.spare } else { &mut self.leaving }.push_back(oldest);
        }
        // Only the stream of this free is known to be one that an event can be put in.
        if let Wait::Stream(queue) = wait {
            self.trim(context, queue, device_bytes / SPARE_PARTS);
        }
        let due = self.leaving.iter().take_while(|own| own.is_due()).count();
        self.leaving.drain(..due).map(Freed::give_back).collect()
    }

    fn trim(&mut self, context: u64, queue: Queue, most_bytes: u64) {
        let (mut bytes, mut wait) = (self.spare.iter().map(|own| own.bytes).sum::<u64>(), None);
        while (bytes > most_bytes || self.spare.len() > SPARE_COUNT)
            && let Some(index) = self.spare.iter().position(|own| own.waits_for(context, queue))
            && let Some(oldest) = self.spare.remove(index)
        {
            bytes -= oldest.bytes;
            self.leaving.push_back(Freed { wait: wait.get_or_insert_with(|| wait_for(queue)).clone(), ..oldest });
        }
    }

    /// The address of spare memory for an allocation in a stream.
    pub fn reuse(&mut self, context: u64, queue: Queue, bytes: u64) -> Option<u64> {
        let fits = |own: &Freed| own.bytes == bytes && own.may_be_reused && own.waits_for(context, queue);
        self.spare.remove(self.spare.iter().position(fits)?).map(|own| own.base)
    }

    /// Stops waiting for a stream of the current context as such, as is needed before it is destroyed.
    pub fn part_from(&mut self, context: u64, queue: Queue) {
        let mut wait = None;
        for own in self.held.iter_mut().chain(&mut self.spare).filter(|own| own.waits_for(context, queue)) {
            let is_idle = || cu!(cuStreamQuery(queue.stream)).is_ok();
            own.wait = wait.get_or_insert_with(|| if is_idle() { Wait::Nothing } else { wait_for(queue) }).clone();
        }
        let (spare, leaving) = self.spare.drain(..).partition(|own| matches!(own.wait, Wait::Stream(_)));
        self.spare = spare;
        self.leaving.extend::<VecDeque<_>>(leaving);
    }

    /// Gives the driver back all that no stream of the current context may still use, and gives those addresses. With
    /// `waits`, it first waits for the streams. `own` says whether this thread can name a queue.
    pub fn release(&mut self, context: u64, waits: bool, own: impl Fn(Queue) -> bool) -> Vec<u64> {
        let queue_of = |freed: &Freed| if let Wait::Stream(queue) = freed.wait { Some(queue) } else { None };
        let mut queues = Vec::new();
        for queue in self.held.iter().chain(&self.spare).filter(|own| own.context == context).filter_map(queue_of) {
            queues.extend(Some(queue).filter(|queue| !queues.contains(queue)));
        }
        for queue in queues.into_iter().filter(|&queue| own(queue) && !is_capturing(queue.stream)) {
            self.part_from(context, queue);
        }
        let mut released = Vec::new();
        for list in [&mut self.leaving, &mut self.held] {
            for freed in std::mem::take(list) {
                if let (Wait::Event(event), true) = (&freed.wait, waits) {
                    let _ = cu!(cuEventSynchronize(event.0));
                }
                if freed.is_due() { released.push(freed.give_back()) } else { list.push_back(freed) }
            }
        }
        self.held_bytes = self.held.iter().map(|own| own.bytes).sum();
        released
    }

    pub fn forget(&mut self, is_gone: impl Fn(Origin, u64) -> bool) {
        for list in [&mut self.held, &mut self.spare, &mut self.leaving] {
            let (gone, kept): (VecDeque<_>, _) = list.drain(..).partition(|own| is_gone(own.origin, own.context));
            // Their events have ended with their context.
            gone.into_iter().for_each(std::mem::forget);
            *list = kept;
        }
        self.held_bytes = self.held.iter().map(|own| own.bytes).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_reused_only_after_its_quarantine_and_only_in_its_stream() {
        let ([own, other], mut quarantine) = ([1, 2].map(|stream| Queue { stream, thread: 0 }), Quarantine::default());
        let mut free = |base| {
            let (bytes, wait) = (HELD_BYTES / 2, Wait::Stream(own));
            let freed = Freed { base, bytes, origin: Origin::Device, context: 7, wait, may_be_reused: true };
            assert!(quarantine.add(freed, u64::MAX).is_empty());
            let asked = [(8, own, bytes), (7, other, bytes), (7, own, bytes - 1), (7, own, bytes)];
            asked.map(|(context, queue, bytes)| quarantine.reuse(context, queue, bytes))
        };
        assert_eq!([10, 20, 30].map(&mut free), [[None; 4], [None; 4], [None, None, None, Some(10)]]);
    }
}
