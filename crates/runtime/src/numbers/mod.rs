//! Keeps track of the NaNs and infinities that the program has made, from launch to launch.
//!
//! The finding for an origin is written when its first number is stored, since only then can the launch be replayed.
//! It is held back until one of those numbers reaches a result.

mod calls;
mod launches;

pub(crate) use calls::Floats;

use crate::Runtime;
use crate::findings::with_variable;
use emulator::{MarkedNumber, Object, OriginId, Trail};
use model::{Arrival, Destination, HostCall, HostFault, HostFaultKind, NumberTurn};
use report::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

const LONGEST_ROUTE: usize = 6;

#[derive(Default)]
struct Origin {
    /// `None` if a closer look has shown that it is none.
    held: Option<checks::Held>,
    turn: Option<NumberTurn>,
    route: Vec<(HostCall, Option<String>)>,
    is_reported: bool,
}

#[derive(Default)]
pub(crate) struct Numbers {
    pub trail: Trail,
    origins: FxHashMap<OriginId, Origin>,
    /// Those that are operators or calls of libraries.
    by_call: FxHashMap<HostCall, OriginId>,
    /// What following each kernel has cost so far, by its address.
    work: FxHashMap<usize, u64>,
    /// The objects whose marked numbers a later launch has only read. Those are no result, but a step to one.
    consumed: FxHashSet<u64>,
    /// The operator that each thread is computing.
    computing: FxHashMap<u64, calls::Computation>,
}

impl Numbers {
    /// The origin of the object's first marked number, if its finding is still held back.
    pub fn held_origin_in(&self, object: &Object) -> Option<OriginId> {
        let first = self.trail.has_marks(object).then(|| self.trail.numbers(object, 0..object.size()).next())??;
        self.is_held(first.origin).then_some(first.origin)
    }

    pub fn is_held(&self, origin: OriginId) -> bool {
        self.origins.get(&origin).is_some_and(|own| own.held.is_some() && !own.is_reported)
    }

    /// The kernel that first stored a number of this origin.
    pub fn first_carrier(&self, origin: OriginId) -> Option<&str> {
        self.origins.get(&origin)?.route.first()?.1.as_deref()
    }

    fn note_carrier(&mut self, origin: OriginId, call: &HostCall, kernel: Option<&str>) {
        let route = &mut self.origins.entry(origin).or_default().route;
        if route.len() < LONGEST_ROUTE && route.iter().all(|(own, _)| own != call) {
            route.push((call.clone(), kernel.map(str::to_owned)));
        }
    }
}

impl Runtime {
    pub fn follows_numbers(&self) -> bool {
        self.findings.reporter.wants(Kind::InvalidNumber)
    }

    fn report_arrival(&mut self, origin: OriginId, call: &HostCall, destination: Destination) {
        let Some(Origin { held: Some(held), turn, route, is_reported }) = self.numbers.origins.get_mut(&origin) else {
            return;
        };
        *is_reported = true;
        let arrival = Arrival { destination, turn: turn.clone(), route: route.clone() };
        let fault = HostFault { call: call.clone(), kind: HostFaultKind::InvalidResult(Box::new(arrival)), status: 0 };
        self.findings.explainer.release(&self.findings.reporter, held, Some(&fault));
    }

    /// The host gets these bytes.
    pub(crate) fn deliver_numbers(
        &mut self,
        object: &Arc<Object>,
        ranges: &[Range<u64>],
        call: &HostCall,
        is_copied: bool,
    ) {
        if !self.numbers.trail.has_marks(object) {
            return;
        }
        let mut found: Vec<(MarkedNumber, u64)> = Vec::new();
        for number in ranges.iter().flat_map(|range| self.numbers.trail.numbers(object, range.clone())) {
            match found.iter_mut().find(|(first, _)| first.origin == number.origin) {
                Some((_, count)) => *count += 1,
                None => found.push((number, 1)),
            }
        }
        for (first, count) in found {
            let allocation = with_variable(&self.allocations.record(object).allocation, self.host);
            self.report_arrival(first.origin, call, Destination::Host { allocation, first, count, is_copied });
        }
    }

    /// The host reads memory of both sides without a call, so what is left there in the end counts as its result.
    pub(crate) fn settle_numbers(&mut self, object: &Arc<Object>, call: &HostCall) {
        self.settle_numbers_if(object.is_host_visible(), object, call);
    }

    pub(crate) fn settle_numbers_if(&mut self, is_seen_by_host: bool, object: &Arc<Object>, call: &HostCall) {
        if !self.numbers.consumed.remove(&object.id()) && is_seen_by_host {
            self.deliver_numbers(object, &crate::ranges::single(0..object.size()), call, false);
        }
        self.numbers.trail.forget(object);
    }

    pub(crate) fn settle_all_numbers(&mut self) {
        for id in self.numbers.trail.marked_objects() {
            self.settle_numbers(&self.memory.object(id).clone(), &HostCall::default());
        }
    }
}
