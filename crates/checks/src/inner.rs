//! Brings together the checks that look at a launch before it runs: the rehearsal in the `-G` build, and the parts that
//! are carved from allocations. What they find is reported after the launch, beside its own faults.

use crate::findings::{Explainer, Told};
use crate::memory::{parts, subscripts};
use crate::race::Race;
use crate::rehearsal::Rehearsed;
use emulator::{Control, DeviceMemory, Fault, FaultKind, Launch, Object};
use explain::LaunchContext;
use explain::chain::is_same_target;
use explain::draft::Locator;
use model::{HostCall, HostFault, HostFaultKind};
use report::{Check, Reporter};
use std::ops::Range;

/// What was seen before a launch.
#[derive(Default)]
pub struct Preview {
    rehearsed: Option<Rehearsed>,
    observed: Option<parts::Observed>,
}

impl Preview {
    /// Whether the launch must keep a journal, for the explanations.
    pub fn is_telling(&self) -> bool {
        self.rehearsed.is_some() || self.observed.is_some()
    }
}

impl Explainer {
    pub fn wants_preview(&self, reporter: &Reporter, launch: &Launch, call: &HostCall, memory: &DeviceMemory) -> bool {
        let checks = reporter.settings().checks;
        (checks.contains(Check::Memory) || checks.contains(Check::Uninit)) && self.rehearsals.is_due(launch)
            || checks.contains(Check::Memory) && self.parts.concerns(launch, call, memory)
    }

    /// Changes nothing in memory.
    pub fn preview(&mut self, reporter: &Reporter, context: LaunchContext, control: &Control) -> Preview {
        let (settings, launch, mut observed) = (reporter.settings(), context.launch, None);
        let rehearsed = self.rehearsals.run(Locator { cache: &self.cache, settings }, &context, control);
        if let Some(memory) = context.memory.filter(|_| settings.checks.contains(Check::Memory)) {
            memory.lend(&mut |memory| {
                if self.parts.concerns(launch, context.call, memory) {
                    observed = Some(self.parts.observe(launch, context.call, (memory, settings.seed), control));
                }
            });
        }
        Preview { rehearsed, observed }
    }

    /// Reports what the preview has found, and takes out those of the launch's own `faults` that follow from that.
    pub fn report_preview(
        &mut self,
        reporter: &Reporter,
        preview: Preview,
        faults: &mut Vec<Fault>,
        context: &LaunchContext,
    ) -> Vec<Told> {
        // An access outside its object is the same mistake, or has spoiled the values.
        let is_sound =
            !faults.iter().any(|fault| matches!(fault.kind, FaultKind::Memory(_) | FaultKind::Arithmetic(_)));
        let rehearsed = preview.rehearsed.filter(|_| is_sound);
        let mut told = rehearsed.map(|own| self.report_rehearsed(reporter, own, faults, context)).unwrap_or_default();
        let Some((observed, memory)) = preview.observed.zip(context.memory) else { return told };
        let mut objects = Vec::new();
        memory.lend(&mut |memory| objects = self.parts.note_launch(&observed, context.launch, context.call, memory));
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let mut raced = Vec::new();
        for object in objects {
            self.parts.draft_crossings(&object, (locator, context), |fault| {
                if faults.iter().any(|own| is_race_behind(own, fault)) {
                    raced.push(parts::with_race(fault));
                    return None;
                }
                crate::findings::hold(locator, fault, context)
            });
        }
        told.extend(self.kernel_faults(reporter, &raced, context));
        faults.retain(|own| !told.iter().any(|overrun| is_race_behind(own, &overrun.fault)));
        told
    }

    fn report_rehearsed(
        &mut self,
        reporter: &Reporter,
        rehearsed: Rehearsed,
        faults: &mut Vec<Fault>,
        context: &LaunchContext,
    ) -> Vec<Told> {
        let Rehearsed { launch, faults: mut found, is_whole } = rehearsed;
        keep_causes(&mut found, faults);
        let told = self.kernel_faults_with(
            reporter,
            &found,
            &LaunchContext { launch: &launch, ..*context },
            |fault, draft| {
                if !is_whole && parts::of(fault).is_none() {
                    draft.note("only some blocks were run without optimization, so more threads may do this");
                }
            },
        );

        // The wrong element may be raced for, or be unwritten.
        let locator = self.locator(reporter);
        let line =
            |kernel, stack: &[_]| locator.place(kernel, stack).map(|place| (place.location.file, place.location.line));
        let subscripts = told.iter().filter(|own| subscripts::of(&own.fault).is_some());
        let lines: Vec<_> = subscripts.map(|own| line(&launch.kernel, &own.fault.stack)).collect();
        let is_there = |stack: &[_]| lines.contains(&line(&context.launch.kernel, stack));
        faults.retain(|fault| {
            let may_follow = matches!(fault.kind, FaultKind::Objected(_) | FaultKind::Uninitialized(_));
            let follows = is_there(&fault.stack)
                || fault.other_access().is_some_and(|other| is_there(&[other.site]))
                || told.iter().any(|cause| is_race_behind(fault, &cause.fault));
            !(may_follow && follows)
        });
        told
    }

    /// A copy, a memset or a library's call has touched these bytes.
    pub fn note_call(&mut self, object: &Object, ranges: &[Range<u64>], writes: bool, call: &HostCall) {
        self.parts.note_call(object, ranges, writes, call);
    }

    /// Reports the overruns of carved parts. The launches that could show one to be meant have run when the host takes
    /// a result, or when the memory is `freed`.
    pub fn judge_parts(&mut self, reporter: &Reporter, freed: Option<&Object>) {
        for (held, reader) in self.parts.judge() {
            let sequel = reader.map(|call| HostFault { call, kind: HostFaultKind::OverwrittenRead, status: 0 });
            self.release(reporter, &held, sequel.as_ref());
        }
        freed.inspect(|object| self.parts.forget(object));
    }
}

/// Leaves those faults of a rehearsal that follow from no other, and from none of the launch's `own`.
fn keep_causes(found: &mut Vec<Fault>, own: &[Fault]) {
    let is_unwritten =
        |fault: &Fault| matches!(fault.kind, FaultKind::Uninitialized(_) | FaultKind::UnsetVariable { .. });
    let is_subscript = |fault: &Fault| subscripts::of(fault).is_some();
    if found.iter().any(|fault| matches!(fault.kind, FaultKind::Memory(_))) {
        found.retain(|fault| !is_unwritten(fault) && !is_subscript(fault));
    } else if own.iter().any(is_unwritten) || found.iter().any(is_subscript) {
        found.retain(|fault| !is_unwritten(fault));
    }
    for fault in found.iter_mut().filter(|fault| own.iter().any(|race| is_race_behind(race, fault))) {
        *fault = parts::with_race(fault);
    }
}

/// Whether a fault is a race on the bytes into which a part has been overrun.
fn is_race_behind(fault: &Fault, overrun: &Fault) -> bool {
    let FaultKind::Objected(emulator::Objected { bytes: Some(raced), .. }) = &fault.kind else { return false };
    parts::of(overrun).is_some_and(|(overrun, bytes)| {
        Race::of(fault).is_some()
            && !fault.is_tolerated()
            && is_same_target(&raced.target, &bytes.target)
            && (overrun.bounds.end..overrun.end).contains(&raced.offset)
    })
}
