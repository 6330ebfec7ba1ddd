//! Catches the host's own accesses to pinned memory that a copy may still be using.
//!
//! The copy's pages are protected, which the GPU does not notice, until the host may have waited for it. A fault on its
//! bytes goes to the replays, which know the order of all work and say whether it is a race.

use crate::lifetime;
use crate::transfers::End;
use model::{HostStack, Side};
use runtime::replay::{Queue, Step};
use runtime::{LEGACY_STREAM, Protection, common, pages_of};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Each change of protection is a system call, so only the first copies are watched, and each at its ends.
const MOST_COPIES: usize = 256;
const BYTES_AT_EACH_END: u64 = 64 << 10;

#[derive(Clone)]
struct Watched {
    /// Of its allocation.
    base: u64,
    end: End,
    queue: Queue,
    /// No other stream and no event can have come to follow it.
    is_isolated: bool,
}

impl Watched {
    fn bytes(&self) -> Range<u64> {
        self.end.address..self.end.address + self.end.bytes
    }

    fn protect(&self, protection: Protection) {
        let pages = pages_of(self.bytes());
        if pages.end - pages.start <= 2 * BYTES_AT_EACH_END {
            process::protect(pages, protection);
        } else {
            process::protect(pages.start..pages.start + BYTES_AT_EACH_END, protection);
            process::protect(pages.end - BYTES_AT_EACH_END..pages.end, protection);
        }
    }
}

struct Watch {
    current: Vec<Watched>,
    /// All that were watched in memory that is still there. A fault may be delivered after its page was opened.
    known: Vec<Watched>,
    copies_left: usize,
}

static WATCH: Mutex<Watch> = Mutex::new(Watch { current: Vec::new(), known: Vec::new(), copies_left: MOST_COPIES });
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

/// Nothing that holds this touches the program's memory, so a fault's handler can take it.
fn lock() -> MutexGuard<'static, Watch> {
    WATCH.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_legacy(queue: Queue) -> bool {
    queue.stream <= LEGACY_STREAM
}

/// Says whether the copy is watched.
pub fn begin(base: u64, end: End, queue: Queue) -> bool {
    let mut watch = lock();
    if watch.copies_left == 0 {
        return false;
    }
    watch.copies_left -= 1;
    let watched = Watched { base, end, queue, is_isolated: !is_legacy(queue) };
    process::io::guard_with(&SystemCalls);
    IS_ACTIVE.store(true, Relaxed);
    watched.protect(if end.side == Side::Destination { Protection::Closed } else { Protection::ReadOnly });
    watch.known.push(watched.clone());
    watch.current.push(watched);
    true
}

fn open(is_done: impl Fn(&mut Watched) -> bool) {
    if IS_ACTIVE.load(Relaxed) {
        let current = &mut lock().current;
        current.extract_if(.., is_done).for_each(|done| done.protect(Protection::Open));
        IS_ACTIVE.store(!current.is_empty(), Relaxed);
    }
}

pub fn open_all() {
    open(|_| true);
}

/// For good, since the program orders the host and the GPU in a way that is not followed.
pub fn stop() {
    lock().copies_left = 0;
    open_all();
}

/// Comes before pinned memory is freed: the allocation at `base`, or else all.
pub fn forget(base: Option<u64>) {
    let is_gone = |own: &Watched| base.is_none_or(|base| own.base == base);
    open(|own| is_gone(own));
    lock().known.retain(|own| !is_gone(own));
}

/// Opens the pages of the copies that the host may have waited for with this step.
pub fn follow(step: &Step) {
    let (entangles, awaited) = match step {
        Step::AllFinished => return open_all(),
        Step::EventFinished(_) => return open(|own| !own.is_isolated),
        Step::Record { .. } => (true, None),
        Step::StreamFinished(queue) => (is_legacy(*queue), Some(*queue)),
        Step::Transfer(transfer, queue, _) => (is_legacy(*queue), transfer.waits.then_some(*queue)),
        Step::Work(queue) | Step::WaitForEvent { queue, .. } | Step::Free { queue: Some(queue), .. } => {
            (is_legacy(*queue), None)
        }
        _ => return,
    };
    open(|own| {
        own.is_isolated &= !entangles;
        awaited.is_some_and(|queue| queue == own.queue || !own.is_isolated)
    });
}

/// The host is about to read or write `bytes`. If they are on watched pages, this opens those and says so.
pub fn touch(bytes: Range<u64>, writes: bool) -> bool {
    let watch = lock();
    let (pages, mut is_known) = (pages_of(bytes.clone()), false);
    for touched in watch.known.iter().filter_map(|own| common(&pages_of(own.bytes()), &pages)) {
        process::protect(touched, Protection::Open);
        is_known = true;
    }
    let opposes =
        |own: &&Watched| (writes || own.end.side == Side::Destination) && common(&own.bytes(), &bytes).is_some();
    let opposed = watch.current.iter().find(opposes).cloned();
    drop(watch);
    if let Some(Watched { base, end, .. }) = opposed {
        // One wait is missing, so whatever else the host touches of the buffer is the same mistake.
        open(|own| own.base == base);
        let stack = HostStack::new(process::stack::uncached(), process::python::frames_behind);
        let step = Step::HostAccess { base, offset: bytes.start.max(end.address) - base, writes, stack };
        lifetime::with_state(|state| _ = state.replays().map(|replays| replays.tell_now(step)));
    }
    is_known
}

struct SystemCalls;

impl process::io::Guard for SystemCalls {
    fn is_active(&self) -> bool {
        // A child may have been left with the lock taken.
        IS_ACTIVE.load(Relaxed) && !lifetime::is_forked()
    }

    fn access(&self, buffers: Vec<Range<u64>>, writes: bool, call: &mut dyn FnMut()) {
        buffers.into_iter().for_each(|buffer| _ = touch(buffer, writes));
        call();
    }

    fn with_all_open(&self, call: &mut dyn FnMut()) {
        open_all();
        call();
    }
}
