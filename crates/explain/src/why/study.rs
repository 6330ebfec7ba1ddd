//! A recorded launch that is being run again, and the replays of one of its blocks.

use super::Inquiry;
use super::history::{Entry, Recorded};
use super::writes::{Spot, Writes};
use crate::chain::{Replay, Threads};
use crate::launched::Launched;
use emulator::{Camera, Control, Kernel, Launch, ThreadId, Timeline};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

/// Unoptimized code takes more stack.
const LEAST_STACK: u64 = 1 << 16;
/// A value is followed into further threads of a block until their replays hold so many events, or the block has run
/// so many operations for them.
const MOST_EVENTS: usize = 1 << 21;
const MOST_OPERATIONS: u64 = 1 << 24;

pub(super) struct Study<'a> {
    /// Its place in the history.
    pub index: usize,
    pub recorded: &'a Recorded,
    pub launched: Launched<'a>,
    pub timeline: RefCell<Timeline>,
    /// The same launch in a `-G` build.
    pub twin: Option<Launch>,
}

impl Inquiry<'_> {
    /// The kernel from a `-G` build, unless it is one itself.
    pub(super) fn twin(&self, kernel: &Arc<Kernel>) -> Option<Arc<Kernel>> {
        let is_literal = kernel.site(emulator::SiteId(0)).unit.target.iter().any(|word| word == "debug");
        let mut twin = None;
        if !is_literal && !kernel.source().locations.is_empty() {
            self.memory.lend(&mut |memory| twin = self.process.debug_twin(kernel, memory));
        }
        twin
    }
}

impl<'a> Study<'a> {
    /// `None` if its memory has been forgotten, or there is no room for it.
    pub fn open(inquiry: Inquiry<'a>, index: usize) -> Option<Rc<Self>> {
        let Entry::Launch(recorded) = &inquiry.history.entries[index] else { return None };
        let (launch, mut start) = (&recorded.launch, recorded.start.clone()?);
        let stack_limit = launch.stack_limit.max(LEAST_STACK);
        let twin = inquiry.twin(&launch.kernel).map(|kernel| Launch { kernel, stack_limit, ..launch.clone() });
        if let Some(twin) = &twin {
            // Each compilation has constants of its own.
            inquiry.memory.lend(&mut |memory| Camera::default().add_launch(&mut start, twin, memory));
        }
        let timeline = Timeline::new(launch.clone(), start, inquiry.locator.settings.seed).ok()?.into();
        let launched = Launched::new(inquiry.locator, launch, &recorded.call, inquiry.process, None);
        Some(Rc::new(Study { index, recorded, launched, timeline, twin }))
    }

    pub fn launch(&self) -> &'a Launch {
        &self.recorded.launch
    }
}

pub(super) struct Block<'a> {
    pub study: Rc<Study<'a>>,
    /// The launch or its twin.
    pub build: Launch,
    pub index: u64,
    replays: RefCell<FxHashMap<u32, Rc<Replay>>>,
    events: Cell<usize>,
    operations: Cell<u64>,
    /// A thread was not replayed, since too much had been.
    pub has_refused: Cell<bool>,
}

impl<'a> Block<'a> {
    pub fn new(study: &Rc<Study<'a>>, build: Launch, index: u64) -> Rc<Self> {
        let (replays, events, operations, has_refused) = Default::default();
        Rc::new(Block { study: study.clone(), build, index, replays, events, operations, has_refused })
    }

    /// However much has been replayed already.
    pub fn thread(&self, lane: u32) -> Option<Rc<Replay>> {
        if let Some(known) = self.replays.borrow().get(&lane) {
            return Some(known.clone());
        }
        let thread = ThreadId { block: self.index, thread: lane };
        let trace = self.study.timeline.borrow_mut().trace(&self.build, thread, &Control::default()).ok()?;
        let (trace, cache) = (trace.with_fused_products(&self.build.kernel), self.study.launched.locator.cache);
        let replay = Rc::new(Replay::new(self.build.clone(), thread, trace, cache));
        self.events.update(|events| events + replay.events.len());
        self.operations.update(|operations| operations + replay.events.last().map_or(0, |last| last.time));
        self.replays.borrow_mut().insert(lane, replay.clone());
        Some(replay)
    }

    /// Adds the writes of this block's turn that a thread can have seen before a time.
    pub fn add_writes(&self, writes: &mut Writes, lane: u32, time: u64) {
        writes.end_at(ThreadId { block: self.index, thread: lane }, time);
        let _ = self.study.timeline.borrow_mut().visit(&self.build, self.index, writes, &Control::default());
    }
}

impl Threads for Block<'_> {
    fn replay(&self, lane: u32) -> Option<Rc<Replay>> {
        let has_room = self.events.get() < MOST_EVENTS && self.operations.get() < MOST_OPERATIONS;
        let is_allowed = has_room || self.replays.borrow().contains_key(&lane);
        self.has_refused.update(|has_refused| has_refused || !is_allowed);
        is_allowed.then(|| self.thread(lane))?
    }

    fn shared_store(&self, replay: &Replay, load: usize, byte: u32) -> Option<(Rc<Replay>, usize)> {
        let (event, access) = (&replay.events[load], replay.events[load].access.as_ref()?);
        let address = access.generic_address() + u64::from(byte);
        // A trace knows the writer of a load's first byte only.
        let (thread, time) = if byte == 0 {
            (access.last_writer?.1, access.written_at?)
        } else {
            let mut writes = Writes::new(Spot { address, size: 1, object: None });
            self.add_writes(&mut writes, replay.thread.thread, event.time);
            writes.last.map(|last| (last.thread, last.time))?
        };
        let theirs = self.replay(thread.thread)?;
        let store = theirs.events.partition_point(|own| own.time <= time).checked_sub(1)?;
        theirs.events[store].access.is_some().then_some((theirs, store))
    }
}
