//! Follows a program that runs on a real GPU, for the checks that only the emulator has.
//!
//! A launch is replayed from a snapshot, so all values are the GPU's. What is kept from step to step is the order of the
//! streams, which bytes are written, and where invalid numbers came from. Whatever is not replayed is taken to have
//! written all that it could reach, so it can hide a mistake but never make one appear.

mod absent;
mod buffers;
mod graphs;
mod launches;
mod leftovers;
#[cfg(test)]
mod tests;

pub use crate::relocation::PIECE_BYTES;
pub use launches::{Snapshot, TensorMap, Verdict};

use crate::stream::Waits;
use crate::{Handle, Result, Runtime, Work};
use emulator::{Module, OriginId};
use model::{Allocation, HostCall, HostStack};
use report::{Event, Reporter};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// An allocation or variable, with its address on the GPU.
#[derive(Clone)]
pub struct Buffer {
    pub allocation: Allocation,
    /// It has just been allocated, and nothing can have written to it.
    pub is_fresh: bool,
}

/// One end of a copy or memset.
pub struct Span {
    pub buffer: Buffer,
    pub bytes: Range<u64>,
}

/// A stream as the driver knows it. The number of the calling thread tells the default streams of threads apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Queue {
    pub stream: u64,
    pub thread: u64,
}

/// An end that is `None` is ordinary host memory.
pub struct Transfer {
    pub to: Option<Span>,
    pub from: Option<Span>,
    pub is_fill: bool,
    /// The call returns only when it is done.
    pub waits: bool,
    /// A package has made it for its own ends, as when an autotuner sets a result aside, written or not.
    pub is_internal: bool,
    /// The bytes that have reached the host, if they are known.
    pub delivered: Option<Vec<u8>>,
}

/// What the program has done, other than a launch that is replayed. Streams and events have the driver's handles.
pub enum Step {
    NewStream {
        stream: u64,
        flags: u32,
        call: HostCall,
    },
    EndStream(u64),
    Record {
        event: u64,
        queue: Queue,
    },
    WaitForEvent {
        event: u64,
        queue: Queue,
    },
    EndEvent(u64),
    /// Work of which only its place in the order is known.
    Work(Queue),
    StreamFinished(Queue),
    EventFinished(u64),
    AllFinished,
    Transfer(Box<Transfer>, Queue, HostCall),
    /// With a queue, it is in stream order.
    Free {
        base: u64,
        queue: Option<Queue>,
        call: HostCall,
    },
    /// The buffers at these addresses may have been written in any way.
    Overwritten(Vec<u64>),
    /// The host's own code has touched a byte of a pinned buffer.
    HostAccess {
        base: u64,
        offset: u64,
        writes: bool,
        stack: HostStack,
    },
    /// Up to [`Step::EndGraph`], each piece of work belongs to the [`Step::Node`] before it.
    BeginGraph {
        queue: Queue,
        call: HostCall,
    },
    /// It depends on earlier nodes, which are counted from 0.
    Node {
        after: Vec<usize>,
    },
    EndGraph,
}

pub struct Replayer {
    runtime: Runtime,
    /// By address on the GPU.
    buffers: FxHashMap<u64, buffers::Followed>,
    /// By the address of their PTX, which is kept so that no other takes it.
    modules: FxHashMap<usize, (Arc<ptx::Module>, Option<Arc<Module>>)>,
    streams: FxHashMap<u64, Handle>,
    events: FxHashMap<u64, Handle>,
    /// The origins of invalid numbers that have gone into work which was not replayed.
    lost: FxHashSet<OriginId>,
    graph: Option<graphs::RunningGraph>,
}

impl Replayer {
    pub fn new(reporter: Arc<Reporter>, has_tensors: bool) -> Self {
        let (buffers, modules, streams, events, lost) = Default::default();
        let mut runtime = Runtime::new(&absent::Absent, reporter);
        // A block that the GPU's heap refuses is the device's to report.
        runtime.memory.set_heap_limit(u64::MAX);
        if has_tensors {
            runtime.findings.explainer.speak_of_tensors();
        }
        Replayer { runtime, buffers, modules, streams, events, lost, graph: None }
    }

    /// A stream whose making was not seen counts as blocking, which orders more.
    fn stream(&mut self, queue: Queue) -> Result<Handle> {
        self.runtime.thread.id = queue.thread;
        if queue.stream <= crate::PER_THREAD_STREAM {
            return self.runtime.resolve_stream(queue.stream);
        } else if let Some(known) = self.streams.get(&queue.stream) {
            return Ok(*known);
        }
        let made = self.runtime.create_stream(0, 0)?;
        self.streams.insert(queue.stream, made);
        Ok(made)
    }

    /// The GPU has accepted the call, so the runtime has no reason to refuse it.
    pub fn follow(&mut self, step: Step) {
        let _ = self.try_to_follow(step);
    }

    fn try_to_follow(&mut self, step: Step) -> Result {
        match step {
            Step::NewStream { stream, flags, call } => {
                self.runtime.resume(&call);
                self.streams.insert(stream, self.runtime.create_stream(flags, 0)?);
            }
            Step::EndStream(stream) => {
                self.streams.remove(&stream).map(|own| self.runtime.destroy_stream(own)).transpose()?;
            }
            Step::Record { event, queue } => {
                let own = self.events.get(&event).map_or_else(|| self.runtime.create_event(0), |known| Ok(*known))?;
                self.events.insert(event, own);
                self.submit(queue, Work::Record(own))?;
            }
            Step::WaitForEvent { event, queue } => match self.events.get(&event) {
                Some(&own) => self.submit(queue, Work::Wait(own))?,
                None => self.submit(queue, Work::Empty)?,
            },
            Step::EndEvent(event) => {
                self.events.remove(&event).map(|own| self.runtime.destroy_event(own)).transpose()?;
            }
            Step::Work(queue) => self.submit(queue, Work::Empty)?,
            Step::StreamFinished(queue) => self.stream(queue).and_then(|own| self.runtime.synchronize_stream(own))?,
            Step::EventFinished(event) => {
                self.events.get(&event).map(|own| self.runtime.synchronize_event(*own)).transpose()?;
            }
            Step::AllFinished => self.runtime.synchronize_device()?,
            Step::Transfer(transfer, queue, call) => self.transfer(&transfer, queue, &call)?,
            Step::Free { base, queue, call } => self.free(base, queue, &call)?,
            Step::Overwritten(bases) => bases.into_iter().for_each(|base| self.forgive(base)),
            Step::HostAccess { base, offset, writes, stack } => self.host_access(base, offset, writes, stack),
            Step::BeginGraph { queue, call } => self.begin_graph(queue, call)?,
            Step::Node { after } => self.begin_node(&after),
            Step::EndGraph => self.end_graph()?,
        }
        Ok(())
    }

    fn submit(&mut self, queue: Queue, work: Work) -> Result {
        self.stream(queue).and_then(|stream| self.runtime.submit_and_wait(stream, work, Waits::Nothing))
    }

    /// The program is ending.
    pub fn finish(&mut self) {
        for base in Vec::from_iter(self.buffers.keys().copied()) {
            self.settle_numbers(base, &HostCall::default());
        }
        let numbers = &self.runtime.numbers;
        for kernel in
            self.lost.drain().filter(|origin| numbers.is_held(*origin)).flat_map(|own| numbers.first_carrier(own))
        {
            self.runtime.findings.reporter.send(Event::BlindSpot(format!(
                "what became of a NaN or infinity that `{}` made, since later work was not replayed",
                checks::kernel_name(kernel)
            )));
        }
    }
}
