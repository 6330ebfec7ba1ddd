//! Catches the host's own accesses to pinned and managed bytes that unfinished device work touches.
//!
//! The pages of such bytes are protected. A fault on one is a race only if it is on those very bytes; any other
//! access is let through, one instruction at a time.

use crate::clock::Clock;
use crate::ledger::Ledger;
use crate::races::{Pending, Strength};
use crate::ranges::{self, Ranges, common, pages_of};
use crate::work::Context;
use crate::{Host, PAGE, Protection};
use emulator::Object;
use model::{HostCall, HostStack, Operation, OperationKind};
use rangemap::RangeMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Each change of protection splits a mapping, and a process may have only so many. Past these, pages in between are
/// protected too, until the host comes upon them.
const MOST_RUNS_OF_ACCESS: usize = 32;
const MOST_RUNS_OF_OBJECT: usize = 4096;

/// What the fault handler has seen.
#[derive(Default)]
pub(crate) struct News {
    pub races: Vec<(Arc<Pending>, Operation, Range<u64>)>,
    /// The work that the host knows from a flag to be done.
    pub finished: Clock,
}

/// What to do about an access of the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// The bytes are not shared with the device.
    Foreign,
    /// The pages are open now. If it was a race, [`crate::Runtime::report_host_races`] has it.
    Retry,
    /// The pages are open for this access alone. Call [`Watch::restore`] after it.
    Step,
}

struct Watched {
    base: u64,
    /// The pages that may be protected.
    pages: Range<u64>,
    accesses: Ledger,
    protected: RangeMap<u64, Protection>,
    /// The pages whose protection has to be worked out again.
    outdated: Ranges,
}

fn runs_of(pending: &Pending) -> impl Iterator<Item = Range<u64>> {
    let (base, pieces) = (pending.access.object.base(), &pending.access.ranges);
    let groups = pieces.chunks(pieces.len().div_ceil(MOST_RUNS_OF_ACCESS).max(1));
    groups.map(move |group| pages_of(base + group[0].start..base + group[group.len() - 1].end))
}

impl Watched {
    /// The unfinished accesses to any of these addresses.
    fn at(&self, addresses: &Range<u64>, finished: &Clock, only_writes: bool) -> Vec<&Arc<Pending>> {
        let bytes = addresses.start.saturating_sub(self.base)..addresses.end.saturating_sub(self.base);
        self.accesses.unordered(&[bytes], finished, only_writes)
    }

    fn refresh(&mut self, host: &dyn Host, finished: &Clock) {
        for span in ranges::merged(std::mem::take(&mut self.outdated)) {
            let Some(span) = common(&span, &self.pages) else { continue };
            let mut accesses = self.at(&span, finished, false);
            accesses.sort_by_key(|pending| pending.access.operation.writes);
            let mut wanted = RangeMap::new();
            for pending in accesses {
                let protection =
                    if pending.access.operation.writes { Protection::Closed } else { Protection::ReadOnly };
                wanted.extend(runs_of(pending).filter_map(|run| common(&run, &span)).map(|run| (run, protection)));
            }
            if self.protected.overlaps(&span) {
                self.protected.remove(span.clone());
                host.protect(span.clone(), Protection::Open);
            }
            self.protected.extend(wanted);
            if self.protected.len() > MOST_RUNS_OF_OBJECT {
                self.protected.insert(self.pages.clone(), Protection::Closed);
                self.apply(host, &self.pages);
            }
            self.apply(host, &span);
        }
    }

    fn apply(&self, host: &dyn Host, pages: &Range<u64>) {
        for (run, protection) in self.protected.overlapping(pages) {
            common(run, pages).inspect(|run| host.protect(run.clone(), *protection));
        }
    }

    fn open(&self, host: &dyn Host) {
        if !self.protected.is_empty() {
            host.protect(self.pages.clone(), Protection::Open);
        }
    }
}

#[derive(Default)]
struct State {
    /// Objects with unfinished accesses, by their first page, as are the sets below.
    watched: BTreeMap<u64, Watched>,
    outdated: BTreeSet<u64>,
    /// The program's own memory, which the device reaches through the same mapping.
    registered: BTreeSet<u64>,
    /// Whether the pages of those are open for the device.
    is_admitted: bool,
    /// The pages of each live object that has ever been watched. A fault may be delivered after its page was opened.
    known: BTreeMap<u64, u64>,
    finished: Clock,
    news: Option<News>,
}

impl State {
    fn retire(&mut self, finished: &Clock) {
        self.finished.join(finished);
        for (start, watched) in &mut self.watched {
            watched.accesses.retire(finished, |pending| watched.outdated.extend(runs_of(pending)));
            self.outdated.extend((!watched.outdated.is_empty()).then_some(*start));
        }
    }

    fn update(&mut self, host: &dyn Host) {
        if std::mem::take(&mut self.is_admitted) {
            self.registered.iter().flat_map(|start| self.watched.get(start)).for_each(|it| it.apply(host, &it.pages));
        }
        for start in std::mem::take(&mut self.outdated) {
            let Some(watched) = self.watched.get_mut(&start) else { continue };
            if watched.accesses.is_empty() {
                self.drop_object(host, start);
            } else {
                watched.refresh(host, &self.finished);
            }
        }
    }

    fn drop_object(&mut self, host: &dyn Host, start: u64) {
        self.watched.remove(&start).inspect(|watched| watched.open(host));
        self.registered.remove(&start);
    }

    fn drop_all(&mut self, host: &dyn Host) {
        std::mem::take(&mut self.watched).values().for_each(|watched| watched.open(host));
    }
}

pub struct Watch {
    host: &'static dyn Host,
    state: Mutex<State>,
    active: AtomicBool,
    has_news: AtomicBool,
}

impl Watch {
    pub(crate) fn new(host: &'static dyn Host) -> Self {
        Watch { host, state: Mutex::default(), active: AtomicBool::new(false), has_news: AtomicBool::new(false) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether any page may be protected.
    pub fn is_active(&self) -> bool {
        self.active.load(Relaxed)
    }

    fn pages(object: &Object, registered: bool) -> Range<u64> {
        let bytes = object.base()..object.base() + object.size();
        // The first and last page of registered memory hold other things, perhaps malloc's own.
        if registered { bytes.start.next_multiple_of(PAGE)..bytes.end / PAGE * PAGE } else { pages_of(bytes) }
    }

    /// Its pages are protected at the next [`Watch::update`], if it is unfinished then.
    pub(crate) fn add(&self, pending: &Arc<Pending>, clock: &Clock, registered: bool) {
        let (base, pages) = (pending.access.object.base(), Self::pages(&pending.access.object, registered));
        if pages.is_empty() {
            return;
        }
        let (mut state, start) = (self.state(), pages.start);
        self.active.store(true, Relaxed);
        state.known.insert(start, pages.end);
        state.registered.extend(registered.then_some(start));
        let (accesses, protected, outdated) = Default::default();
        let watched = state.watched.entry(start).or_insert(Watched { base, pages, accesses, protected, outdated });
        if !watched.accesses.add(pending, clock) {
            watched.outdated.extend(runs_of(pending));
            state.outdated.insert(start);
        }
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        if self.is_active() {
            let mut state = self.state();
            change(&mut state);
            self.active.store(!state.watched.is_empty(), Relaxed);
        }
    }

    /// Opens the pages that device work could not get at otherwise, until the next [`Watch::update`].
    pub(crate) fn admit_device(&self) {
        self.change(|state| {
            if !std::mem::replace(&mut state.is_admitted, true) {
                state.registered.iter().flat_map(|start| state.watched.get(start)).for_each(|it| it.open(self.host));
            }
        });
    }

    /// Protects the pages of unfinished work, and no others.
    pub(crate) fn update(&self) {
        self.change(|state| state.update(self.host));
    }

    pub(crate) fn retire(&self, finished: &Clock) {
        self.change(|state| {
            state.retire(finished);
            state.update(self.host);
        });
    }

    pub(crate) fn forget(&self, object: &Object, registered: bool) {
        let pages = Self::pages(object, registered);
        if !pages.is_empty() {
            let mut state = self.state();
            state.known.remove(&pages.start);
            state.drop_object(self.host, pages.start);
        }
    }

    /// Opens every page for good, as a forked child needs.
    pub fn abandon(&self) {
        if let Ok(mut state) = self.state.try_lock() {
            state.drop_all(self.host);
        }
        self.active.store(false, Relaxed);
    }

    /// Runs `call` with every page open. It is for a system call, which fails on a protected page instead of faulting.
    pub fn with_all_open<T>(&self, call: impl FnOnce() -> T) -> T {
        self.change(|state| state.watched.values().for_each(|watched| watched.open(self.host)));
        let result = call();
        self.restore(0..u64::MAX - PAGE);
        result
    }

    /// The host is about to read or write `bytes`.
    pub fn touch(&self, bytes: Range<u64>, write: bool, stack: &dyn Fn() -> HostStack) -> Touch {
        let mut guard = self.state();
        let state = &mut *guard;
        let Some((start, _)) = state.known.range(..bytes.end).next_back().filter(|(_, end)| bytes.start < **end) else {
            return Touch::Foreign;
        };
        let Some(watched) = state.watched.get_mut(start) else { return Touch::Retry };
        let opposing = watched.at(&bytes, &state.finished, !write);
        if let Some(announced) = opposing.iter().find_map(|pending| pending.announces.clone()) {
            state.retire(&announced);
            state.update(self.host);
            state.news.get_or_insert_default().finished.join(&announced);
            self.has_news.store(true, Relaxed);
            drop(guard);
            return self.touch(bytes, write, stack);
        }
        if let Some(earlier) =
            opposing.into_iter().find(|pending| pending.access.strength != Strength::HostSignal).cloned()
        {
            let touched = bytes.start.saturating_sub(watched.base)..bytes.end - watched.base;
            let range =
                ranges::first_overlap(&earlier.access.ranges, std::slice::from_ref(&touched)).unwrap_or(touched);
            // One wait is missing, so whatever else the host touches too early is the same mistake.
            state.drop_all(self.host);
            // Taking a script's stack waits for its other threads.
            drop(guard);
            let call = HostCall::new("", stack());
            let later = Context::in_legacy_stream(&call).operation(OperationKind::HostCode, write);
            self.state().news.get_or_insert_default().races.push((earlier, later, range));
            self.has_news.store(true, Relaxed);
            return Touch::Retry;
        }
        let Some(pages) = common(&pages_of(bytes), &watched.pages) else { return Touch::Retry };
        self.host.protect(pages.clone(), Protection::Open);
        if watched.at(&pages, &state.finished, false).is_empty() {
            watched.protected.remove(pages);
            return Touch::Retry;
        }
        Touch::Step
    }

    /// Protects again what was opened of these bytes.
    pub fn restore(&self, bytes: Range<u64>) {
        let (state, pages) = (self.state(), pages_of(bytes));
        let is_the_devices = |start: &u64| state.is_admitted && state.registered.contains(start);
        let touched = state.watched.range(..pages.end).rev().take_while(|(_, watched)| watched.pages.end > pages.start);
        touched.filter(|(start, _)| !is_the_devices(start)).for_each(|(_, watched)| watched.apply(self.host, &pages));
    }

    pub fn has_news(&self) -> bool {
        self.has_news.load(Relaxed)
    }

    pub(crate) fn take_news(&self) -> Option<News> {
        (self.has_news() && self.has_news.swap(false, Relaxed)).then(|| self.state().news.take()).flatten()
    }
}
