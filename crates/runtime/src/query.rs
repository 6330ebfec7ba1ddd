//! Asking whether work has finished.
//!
//! On a GPU the answer may be "not yet" until the host has waited, so that is the first answer here, and a program that
//! ignores it has waited for nothing. One that asks again, or lets time pass, is told that the work is done.

use crate::clock::Clock;
use crate::{Handle, Result, Runtime, Status};
use model::{HostCall, HostFaultKind, HostStack};
use rustc_hash::FxHashMap;
use std::time::{Duration, Instant};

/// A program that does nothing on the device for this long may take its work to be done.
const IDLE: Duration = Duration::from_millis(100);
/// A loop may enqueue more work each time that it asks, and must still end.
const MOST_REFUSALS: u32 = 1000;

struct Asked {
    work: Clock,
    /// From where it has been asked about this work.
    places: Vec<HostStack>,
    refusals: u32,
}

pub(crate) struct Queries {
    /// By stream or event.
    asked: FxHashMap<Handle, Asked>,
    pub last_work: Instant,
    /// The calls of `cudaEventElapsedTime` that came too early and have not been repeated, by their end event.
    pub unanswered: Vec<(Handle, HostCall)>,
}

impl Default for Queries {
    fn default() -> Self {
        Queries { asked: FxHashMap::default(), last_work: Instant::now(), unanswered: Vec::new() }
    }
}

impl Queries {
    pub fn forget(&mut self, handle: Handle) {
        self.asked.remove(&handle);
    }

    pub fn is_idle(&self) -> bool {
        self.last_work.elapsed() >= IDLE
    }
}

impl Runtime {
    /// Whether the program is polling `handle` for `work`: it has asked from this place before, or from `patience` others.
    pub(crate) fn is_polling(&mut self, handle: Handle, work: &Clock, patience: usize) -> bool {
        let place = self.call().stack;
        let asked =
            self.queries.asked.entry(handle).or_insert(Asked { work: work.clone(), places: Vec::new(), refusals: 0 });
        asked.work.join(&self.timeline.host);
        if !asked.work.includes(work) {
            (asked.work, asked.places) = (work.clone(), Vec::new());
        }
        let is_polling =
            asked.places.contains(&place) || asked.places.len() >= patience || asked.refusals >= MOST_REFUSALS;
        asked.places.push(place);
        asked.refusals += 1;
        is_polling
    }

    /// A query that succeeds tells the host as much as a wait does.
    pub(crate) fn query(&mut self, handle: Handle, work: &Clock, device: usize) -> Result {
        const PLACES: usize = 2;
        self.usable()?;
        self.ready()?;
        if !self.timeline.host.includes(work) && !self.queries.is_idle() && !self.is_polling(handle, work, PLACES) {
            return Err(Status::NOT_READY.quietly());
        }
        self.queries.forget(handle);
        self.wait_for(work, device)
    }

    /// Reports the early calls of `cudaEventElapsedTime` for an event whose time is now lost, or for all.
    pub(crate) fn report_unanswered(&mut self, event: Option<Handle>) {
        let is_lost = |(end, _): &mut (Handle, HostCall)| event.is_none_or(|event| event == *end);
        for (_, call) in self.queries.unanswered.extract_if(.., is_lost).collect::<Vec<_>>() {
            let status = Status::NOT_READY;
            self.blame(status.blaming(HostFaultKind::EarlyTiming { error: status.name() }), call);
        }
    }
}
