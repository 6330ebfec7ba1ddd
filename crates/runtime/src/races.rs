//! Conflicts between kernels, copies and frees that nothing orders.

use crate::Runtime;
use crate::clock::{Clock, Stamp};
use crate::ledger::Ledger;
use crate::ranges::{self, Ranges};
use checks::BlindSpot;
use emulator::Object;
use model::{HostFaultKind, Operation, OperationKind};
use report::Kind;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// Stores of up to this many bytes are compared, since writing the same value twice is harmless.
const COMPARED_BYTES: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    Plain,
    /// An atomic that only accumulates.
    Atomic,
    /// An exchange, a compare-and-swap or an ordered atomic: what locks between kernels are made of.
    Signal,
    /// A volatile access, or an atomic of the whole system's scope: a signal that the host can take part in.
    HostSignal,
}

/// The bytes of one object that an operation touches in one way.
pub struct RangeAccess {
    pub object: Arc<Object>,
    pub ranges: Ranges,
    pub operation: Operation,
    pub strength: Strength,
    /// If not, it may have touched any of these bytes, or none.
    pub is_certain: bool,
}

impl RangeAccess {
    pub fn plain(object: Arc<Object>, ranges: Ranges, operation: Operation) -> Self {
        RangeAccess { object, ranges, operation, strength: Strength::Plain, is_certain: true }
    }

    pub fn whole(object: Arc<Object>, operation: Operation) -> Self {
        Self::plain(object.clone(), ranges::single(0..object.size()), operation)
    }

    fn stored_value(&self) -> Option<Vec<u8>> {
        let stores =
            matches!(self.operation.what, OperationKind::Kernel(_) | OperationKind::Copy | OperationKind::Memset);
        let comparable = stores && self.operation.writes && self.strength != Strength::Atomic;
        (comparable && !self.object.is_freed() && ranges::total(&self.ranges) <= COMPARED_BYTES).then(|| {
            let mut value = Vec::new();
            for range in &self.ranges {
                let start = value.len();
                value.resize(start + (range.end - range.start) as usize, 0);
                self.object.read(range.start, &mut value[start..]);
            }
            value
        })
    }
}

pub struct Pending {
    pub access: RangeAccess,
    pub stamp: Stamp,
    value: Option<Vec<u8>>,
    /// For a flag that the host may poll: all the work that is done once it is raised.
    pub announces: Option<Clock>,
}

impl Pending {
    pub fn late(access: RangeAccess, stamp: Stamp) -> Self {
        Pending { access, stamp, value: None, announces: None }
    }

    /// `value` is what the later access stores, if that is known.
    fn conflict(&self, later: &RangeAccess, value: &Option<Vec<u8>>) -> Option<Range<u64>> {
        let earlier = &self.access;
        let is_hosts_free = matches!(later.operation.what, OperationKind::FreeAtOnce);
        let harmless = (earlier.strength != Strength::Plain && later.strength != Strength::Plain)
            || (self.value.is_some() && self.value == *value && earlier.ranges == later.ranges)
            || (is_hosts_free && matches!(earlier.operation.what, OperationKind::Allocate));
        if harmless { None } else { ranges::first_overlap(&earlier.ranges, &later.ranges) }
    }

    /// Two kernels that share a flag or a lock order themselves.
    fn signals(&self, later: &RangeAccess) -> bool {
        let strengths = [self.access.strength, later.strength];
        !strengths.contains(&Strength::Plain) && strengths != [Strength::Atomic; 2]
    }
}

/// The accesses of work that the host has not waited for, by the base of their object.
#[derive(Default)]
pub struct Unfinished(FxHashMap<u64, Ledger>);

impl Unfinished {
    pub fn retire(&mut self, finished: &Clock) {
        self.0.retain(|_, ledger| {
            ledger.retire(finished, |_| {});
            !ledger.is_empty()
        });
    }

    pub fn forget(&mut self, object: &Object) {
        self.0.remove(&object.base());
    }

    pub(crate) fn of(&mut self, object: &Object) -> &mut Ledger {
        self.0.entry(object.base()).or_default()
    }

    /// Those that overlap `later`, that it does not follow, and of which it or they write.
    pub(crate) fn opposing(&self, later: &RangeAccess, clock: &Clock) -> Vec<&Arc<Pending>> {
        let ledger = self.0.get(&later.object.base());
        ledger.map(|ledger| ledger.unordered(&later.ranges, clock, !later.operation.writes)).unwrap_or_default()
    }
}

impl Runtime {
    pub(crate) fn checks_streams(&self) -> bool {
        self.findings.reporter.wants(Kind::StreamRace)
    }

    /// Notes an operation that has just run after `clock`, and reports what it races with.
    pub(crate) fn note_accesses(&mut self, accesses: Vec<RangeAccess>, clock: &mut Clock) -> Stamp {
        let stamp = self.timeline.advance(clock);
        if accesses.is_empty() || !self.checks_streams() {
            return stamp;
        }
        self.check_races(&accesses, clock, |_| true);
        for access in accesses {
            let is_shared = access.object.is_host_visible();
            let is_flag = is_shared && access.strength == Strength::HostSignal && access.operation.writes;
            let announces = is_flag.then(|| clock.clone());
            let pending = Arc::new(Pending { value: access.stored_value(), access, stamp, announces });
            let object = &pending.access.object;
            self.unfinished.of(object).add(&pending, clock);
            if is_shared {
                let registered = self.allocations.is_registered(object);
                self.watch.add(&pending, clock, registered);
                if is_flag && registered {
                    // The flag may be on a page that cannot be watched.
                    self.count_as_finished(clock);
                }
            }
        }
        stamp
    }

    /// Reports the first unfinished access that `matters` and races with one of these, which follow all in `clock`.
    pub(crate) fn check_races(
        &mut self,
        accesses: &[RangeAccess],
        clock: &mut Clock,
        matters: impl Fn(&RangeAccess) -> bool,
    ) {
        for later in accesses.iter().filter(|later| later.strength != Strength::Plain) {
            let partners = self.unfinished.opposing(later, clock).into_iter().filter(|earlier| earlier.signals(later));
            for stamp in partners.map(|earlier| earlier.stamp).collect::<Vec<_>>() {
                clock.add(stamp);
                self.note_blind_spot(BlindSpot::KernelsThatSignal);
            }
        }
        let mut races = Vec::new();
        for later in accesses {
            let opposing = self.unfinished.opposing(later, clock);
            let value = if opposing.is_empty() { None } else { later.stored_value() };
            for earlier in opposing.into_iter().filter(|earlier| matters(&earlier.access)) {
                races.extend(earlier.conflict(later, &value).map(|range| (earlier.clone(), later, range)));
            }
        }
        // From here on they count as ordered, so that the same gap is not reported twice.
        races.iter().for_each(|(earlier, ..)| clock.add(earlier.stamp));
        if let Some((earlier, later, range)) = races.into_iter().min_by_key(|(earlier, ..)| !earlier.access.is_certain)
        {
            self.report_race(&earlier, later.operation.clone(), range);
        }
    }

    /// Takes in what the fault handler has seen since the last call.
    pub fn report_host_races(&mut self) {
        let Some(seen) = self.watch.take_news() else { return };
        self.count_as_finished(&seen.finished);
        for (earlier, later, range) in seen.races {
            // The missing wait is one mistake.
            self.queries.unanswered.clear();
            self.report_race(&earlier, later, range);
        }
    }

    pub(crate) fn report_race(&mut self, earlier: &Pending, later: Operation, range: Range<u64>) {
        let RangeAccess { object, operation, is_certain, .. } = &earlier.access;
        if !is_certain {
            let failure = crate::Status::SUCCESS.incomplete(checks::undecided_race(operation, &later));
            self.blame(failure, later.call);
        } else if self.findings.is_new_race(&operation.call, &later.call) {
            let allocation = crate::findings::with_variable(&self.allocations.record(object).allocation, self.host);
            let call = later.call.clone();
            let kind = HostFaultKind::StreamRace { allocation, range, earlier: operation.clone(), later };
            self.report(call, kind);
        }
    }
}
