//! Follows the launches that have doubts, or that can reach a marked number.

use crate::Runtime;
use crate::work::Context;
use emulator::{ArithmeticFault, Fault, FaultKind, Followed, Launch, OriginId, Outcome, Start};
use model::{Destination, NumberTurn};
use std::sync::Arc;

/// The work that following one kernel may take in all, which is a few seconds. A run that is full of NaNs would
/// otherwise take a hundred times as long.
const ALLOWANCE: u64 = 1 << 25;

impl Runtime {
    /// Gives the launch's divisions by zero. It must be the last that ran.
    pub(crate) fn follow_numbers(&mut self, launch: &Launch, outcome: &Outcome, context: &Context) -> Vec<Fault> {
        let trail = &self.numbers.trail;
        if outcome.doubts.is_empty() && trail.is_empty() || outcome.stopped.is_some() {
            return Vec::new();
        }
        let reached = trail.reached_by(launch, &self.memory);
        let overwrites = outcome.written.iter().any(|(object, _)| trail.has_marks(object));
        if outcome.doubts.is_empty() && reached.is_empty() && !overwrites {
            return Vec::new();
        }
        let objects = reached.iter().map(|&id| self.memory.object(id));
        let inherited = objects.filter_map(|object| trail.numbers(object, 0..object.size()).next()).next();
        let is_known =
            inherited.is_some_and(|own| self.numbers.origins.get(&own.origin).is_some_and(|it| it.is_reported));

        let spent = self.numbers.work.entry(Arc::as_ptr(&launch.kernel).addr()).or_default();
        // What follows from a finding needs only to be kept from making another.
        let allowance = ALLOWANCE.saturating_sub(*spent) / if is_known { 64 } else { 1 };
        let doubts = Some(&outcome.doubts).filter(|_| reached.is_empty() && !overwrites);
        let (seed, memory) = (self.findings.reporter.settings().seed, (&mut self.memory, Start::BeforeLastLaunch));
        let trail = &mut self.numbers.trail;
        let mut followed =
            self.activity.during(launch, |control| trail.follow(launch, memory, doubts, (seed, allowance), control));
        *spent += followed.work;

        if followed.is_cut {
            let origin = followed.stored.first().copied().or(inherited.map(|number| number.origin));
            self.mark_by_values(launch, outcome, origin, inherited.map(|number| number.format));
            followed.stored.extend(origin);
        }
        let is_division =
            |fault: &Fault| matches!(fault.kind, FaultKind::Arithmetic(ArithmeticFault::DivisionByZero { .. }));
        let (divisions, origins): (Vec<_>, Vec<_>) =
            std::mem::take(&mut followed.faults).into_iter().partition(is_division);
        // Values that another fault has spoiled say nothing of the arithmetic.
        let is_spoiled = |fault: &Fault| !fault.is_tolerated() && !matches!(fault.kind, FaultKind::Memory(_));
        let is_sound = divisions.is_empty() && outcome.faults.iter().all(Fault::is_tolerated);
        self.hold_origins(origins.iter().filter(|_| is_sound), launch, context);
        self.note_passage(followed, launch, outcome, context);
        if outcome.faults.iter().any(is_spoiled) { Vec::new() } else { divisions }
    }

    /// For a launch that was not followed to its end: all that is invalid in what it wrote is put down to one origin.
    fn mark_by_values(
        &mut self,
        launch: &Launch,
        outcome: &Outcome,
        origin: Option<OriginId>,
        format: Option<isa::Format>,
    ) {
        if origin.and_then(|origin| self.numbers.origins.get(&origin)).is_none_or(|own| !own.is_reported) {
            self.note_blind_spot(checks::BlindSpot::ManyInvalidNumbers);
        }
        for (object, site) in outcome.written.iter().filter(|(object, _)| !object.is_freed()) {
            let Some((origin, format)) = origin.zip(launch.kernel.format_stored_at(*site).or(format)) else { continue };
            self.numbers.trail.forget(object);
            object.for_each_invalid(0..object.size(), format, |offset, _| {
                self.numbers.trail.mark(object, offset..offset + u64::from(format.bytes()), format, origin);
            });
        }
    }

    fn hold_origins<'f>(&mut self, faults: impl Iterator<Item = &'f Fault>, launch: &Launch, context: &Context) {
        for fault in faults {
            if let FaultKind::Arithmetic(ArithmeticFault::InvalidNumber { origin, .. }) = fault.kind
                && !self.numbers.origins.contains_key(&origin)
            {
                let held = self.explain_launch(launch, None, context, |explainer, reporter, context| {
                    explainer.hold_in_kernel(reporter, fault, context)
                });
                self.numbers.origins.entry(origin).or_default().held = held;
            }
        }
    }

    fn note_passage(&mut self, followed: Followed, launch: &Launch, outcome: &Outcome, context: &Context) {
        self.numbers.consumed.extend(followed.read);
        outcome.written.iter().for_each(|(object, _)| _ = self.numbers.consumed.remove(&object.id()));
        for origin in followed.stored {
            self.numbers.note_carrier(origin, context.call, Some(launch.kernel.name()));
        }
        for (origin, turn) in followed.turns {
            self.numbers.origins.entry(origin).or_default().turn.get_or_insert(NumberTurn::InKernel(turn));
        }
        for (origin, stack) in followed.printed {
            self.report_arrival(origin, context.call, Destination::Printed(launch.kernel.clone(), stack));
        }
        for (origin, turn) in followed.vanished {
            self.report_arrival(origin, context.call, Destination::Vanished(NumberTurn::InKernel(turn)));
        }
    }
}
