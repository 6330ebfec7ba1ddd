//! Streams, and the order that they put work in.

use crate::capture::Position;
use crate::clock::Clock;
use crate::handles::Table;
use crate::status::check_flags;
use crate::work::{Context, Overlap};
use crate::{Handle, Result, Runtime, Status, Work};
use rustc_hash::FxHashMap;

pub const LEGACY_STREAM: Handle = 1;
pub const PER_THREAD_STREAM: Handle = 2;
const NON_BLOCKING: u32 = 1;
const GREATEST_PRIORITY: i32 = -5;

/// What a call that enqueues work waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waits {
    Nothing,
    /// What the work follows, but not the work itself.
    EarlierWork,
    Everything,
}

pub struct Stream {
    pub device: usize,
    pub flags: u32,
    pub priority: i32,
    /// Each `cudaLaunchAttributeValue` that was set. They are hints about caches and scheduling.
    pub attributes: FxHashMap<u32, [u64; 8]>,
    pub(crate) kind: model::Stream,
    pub(crate) capture: Option<Position>,
    clock: Clock,
    /// If its latest work is a kernel.
    overlap: Option<Overlap>,
}

impl Stream {
    fn new(device: usize, kind: model::Stream) -> Self {
        let (attributes, clock) = Default::default();
        Stream { device, flags: 0, priority: 0, attributes, kind, capture: None, clock, overlap: None }
    }

    pub fn is_legacy(&self) -> bool {
        matches!(self.kind, model::Stream::Legacy)
    }

    /// Whether it synchronizes with the legacy stream.
    pub(crate) fn is_blocking(&self) -> bool {
        self.flags & NON_BLOCKING == 0
    }
}

pub(crate) struct Streams {
    pub table: Table<Stream>,
    /// The default streams, by device and, unless legacy, by thread.
    defaults: FxHashMap<(usize, Option<u64>), Handle>,
    non_blocking: bool,
}

impl Default for Streams {
    fn default() -> Self {
        Streams { table: Table::new("stream"), defaults: FxHashMap::default(), non_blocking: false }
    }
}

impl Streams {
    pub fn reset(&mut self, device: usize) {
        self.table.entries.retain(|_, stream| stream.device != device);
        self.defaults.retain(|(owner, _), _| *owner != device);
    }
}

impl Runtime {
    pub fn create_stream(&mut self, flags: u32, priority: i32) -> Result<Handle> {
        self.usable()?;
        check_flags(flags, NON_BLOCKING)?;
        let non_blocking = flags == NON_BLOCKING;
        if non_blocking {
            self.streams.non_blocking = true;
            self.track_untracked();
        }
        let stream = Stream::new(self.thread.device, model::Stream::Created { call: self.call(), non_blocking });
        Ok(self.streams.table.add(Stream { flags, priority: priority.clamp(GREATEST_PRIORITY, 0), ..stream }))
    }

    pub fn priority_range(&self) -> (i32, i32) {
        (0, GREATEST_PRIORITY)
    }

    pub fn destroy_stream(&mut self, stream: Handle) -> Result {
        self.usable()?;
        Status::INVALID_HANDLE.unless(stream > PER_THREAD_STREAM, "a default stream cannot be destroyed")?;
        self.queries.forget(stream);
        self.streams.table.remove(stream).map(drop)
    }

    /// The stream that the program means by `stream`, which may stand for a default one.
    pub fn resolve_stream(&mut self, stream: Handle) -> Result<Handle> {
        if stream > PER_THREAD_STREAM {
            return self.streams.table.get(stream).map(|_| stream);
        }
        let own = stream == PER_THREAD_STREAM || (stream == 0 && self.per_thread_default);
        let (device, Streams { table, defaults, .. }) = (self.thread.device, &mut self.streams);
        let kind = if own { model::Stream::PerThread } else { model::Stream::Legacy };
        Ok(*defaults
            .entry((device, own.then_some(self.thread.id)))
            .or_insert_with(|| table.add(Stream::new(device, kind))))
    }

    pub fn stream(&mut self, stream: Handle) -> Result<&mut Stream> {
        let stream = self.resolve_stream(stream)?;
        self.streams.table.get_mut(stream)
    }

    /// All that the next work in a resolved stream would follow.
    pub(crate) fn frontier(&self, stream: Handle) -> Result<Clock> {
        let mut clock = self.other_streams(stream)?;
        clock.join(&self.streams.table.get(stream)?.clock);
        clock.join(&self.timeline.host);
        Ok(clock)
    }

    /// The work that a resolved stream follows by the rules of the legacy stream.
    fn other_streams(&self, stream: Handle) -> Result<Clock> {
        let stream = self.streams.table.get(stream)?;
        let device = &self.devices[stream.device];
        Ok(match (stream.is_legacy(), stream.is_blocking()) {
            (true, _) => device.blocking.clone(),
            (_, true) => device.legacy.clone(),
            _ => Clock::default(),
        })
    }

    /// Enqueues `work`, which runs it, or adds it to the graph being captured.
    pub fn submit(&mut self, stream: Handle, work: Work) -> Result {
        self.submit_and_wait(stream, work, Waits::Nothing)
    }

    pub(crate) fn submit_launch(&mut self, stream: Handle, work: Work) -> Result {
        self.submit_and_wait(stream, work, if self.blocks_launches() { Waits::Everything } else { Waits::Nothing })
    }

    /// The stream's next work also follows `clock`.
    pub(crate) fn order_after(&mut self, stream: Handle, clock: &Clock) -> Result {
        self.stream(stream).map(|stream| stream.clock.join(clock))
    }

    pub(crate) fn submit_and_wait(&mut self, stream: Handle, work: Work, waits: Waits) -> Result {
        self.usable()?;
        let handle = self.resolve_stream(stream)?;
        if self.is_captured(handle)? {
            return self.capture(handle, work);
        }
        self.take_turn(handle, &work, waits, |runtime, context, clock| runtime.run(&work, context, clock))
    }

    /// Puts `work` next in a resolved stream, and has `run` do it.
    pub(crate) fn take_turn(
        &mut self,
        handle: Handle,
        work: &Work,
        waits: Waits,
        run: impl FnOnce(&mut Self, &Context, &mut Clock) -> Result,
    ) -> Result {
        let mut clock = self.frontier(handle)?;
        let call = self.call();
        let stream = self.streams.table.get_mut(handle)?;
        let (kind, device) = (stream.kind.clone(), stream.device);
        let overlaps = !stream.is_legacy() || self.streams.non_blocking || self.devices.len() > 1;
        // Recording an event between two kernels does not hold the second back.
        let before = if let Work::Record(_) = work {
            None
        } else {
            std::mem::replace(&mut stream.overlap, work.overlap(&clock))
        };
        let mut early = before.filter(|_| matches!(work, Work::Kernel(kernel) if kernel.starts_early));
        if let Some(early) = &mut early {
            early.after.join(&self.timeline.host);
            early.after.join(&self.other_streams(handle)?);
        }
        if *self.first_thread.get_or_insert(self.thread.id) != self.thread.id && overlaps {
            self.note_blind_spot(checks::BlindSpot::HostThreads);
        }
        if waits == Waits::EarlierWork {
            self.wait_for(&clock, device)?;
        }
        let context = Context { call: &call, stream: &kind, device, overlaps, early: early.as_ref(), graph: None };
        let outcome = run(self, &context, &mut clock);
        self.queries.last_work = std::time::Instant::now();

        let (stream, queues) = (self.streams.table.get_mut(handle)?, &mut self.devices[device]);
        // All later work follows what the host has waited for, so many streams need not each keep that.
        stream.clock = clock.beyond(&self.timeline.host);
        queues.all.join(&clock);
        if stream.is_legacy() {
            queues.legacy.join(&clock);
        } else if stream.is_blocking() {
            queues.blocking.join(&clock);
        }
        if waits == Waits::Everything && outcome.is_ok() {
            return self.wait_for(&clock, device);
        }
        self.watch.update();
        outcome
    }

    /// The resolved stream and its device, unless it is being captured.
    fn awaitable(&mut self, stream: Handle) -> Result<(Handle, usize)> {
        let stream = self.resolve_stream(stream)?;
        if self.is_captured(stream)? {
            return Err(self.spoil_capture(stream, Status::CAPTURE_UNSUPPORTED, "the stream is being captured"));
        }
        Ok((stream, self.streams.table.get(stream)?.device))
    }

    pub fn synchronize_stream(&mut self, stream: Handle) -> Result {
        let (stream, device) = self.awaitable(stream)?;
        self.wait_for(&self.awaited(stream)?, device)
    }

    pub fn query_stream(&mut self, stream: Handle) -> Result {
        let (stream, device) = self.awaitable(stream)?;
        self.query(stream, &self.awaited(stream)?, device)
    }

    /// Another stream comes to depend on the legacy stream only with its next work, so waiting for it is no wait for that.
    fn awaited(&self, stream: Handle) -> Result<Clock> {
        let own = self.streams.table.get(stream)?;
        if own.is_legacy() { self.frontier(stream) } else { Ok(own.clock.clone()) }
    }
}
