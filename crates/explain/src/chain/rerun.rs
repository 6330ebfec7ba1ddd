//! Runs a faulting thread again, to learn its values.

use crate::LaunchContext;
use crate::chain::Replay;
use crate::draft::Locator;
use emulator::{Fault, FaultKind, Kernel, Launch, Target};
use std::mem::discriminant;

/// Replays the faulting thread, in unoptimized code if that runs into the same fault. Returns the fault as the
/// replay met it, since the optimizer may have merged or reordered the accesses of a statement.
pub fn replay(locator: Locator, fault: &Fault, context: &mut LaunchContext) -> (Option<Replay>, Fault) {
    let (launch, process) = (context.launch, context.process);
    let line = |kernel: &Kernel, fault: &Fault| {
        locator.place(kernel, &fault.stack).map(|place| (place.location.file, place.location.line))
    };
    let Some(memory) = context.memory.as_deref_mut() else { return (None, fault.clone()) };
    let wanted = line(&launch.kernel, fault);
    let twin = wanted.as_ref().and_then(|_| process.debug_twin(&launch.kernel, memory));
    let mut unfinished = None;
    for kernel in twin.into_iter().chain([launch.kernel.clone()]) {
        // Unoptimized code takes more stack.
        let stack_limit = launch.stack_limit.max(1 << 16);
        let launch = Launch { kernel: kernel.clone(), stack_limit, ..launch.clone() };
        let trace =
            emulator::Playback::of_last_launch(&launch, memory, locator.settings.seed).trace(fault.thread, &|_| false);
        let met = trace.fault.filter(|met| is_like(met, fault) && line(&kernel, met) == wanted);
        let replay = Replay::new(
            kernel,
            trace.steps,
            met.as_ref().map(|met| met.stack.clone()),
            &mut locator.cache.sources.borrow_mut(),
        );
        let Some(met) = met else {
            unfinished = Some(replay);
            continue;
        };
        let mut fault = fault.clone();
        if let (FaultKind::Memory(own), FaultKind::Memory(met)) = (&mut fault.kind, met.kind) {
            (own.access, own.size, own.address, own.offset) = (met.access, met.size, met.address, met.offset);
            own.reach = own.reach.start.min(met.offset)..own.reach.end.max(met.offset.saturating_add(met.size.into()));
        }
        return (Some(replay), fault);
    }
    (unfinished, fault.clone())
}

fn is_like(one: &Fault, other: &Fault) -> bool {
    let (FaultKind::Memory(one), FaultKind::Memory(other)) = (&one.kind, &other.kind) else {
        return discriminant(&one.kind) == discriminant(&other.kind);
    };
    one.problem == other.problem
        && match (&one.target, &other.target) {
            (Some(one), Some(other)) => is_same_target(one, other),
            (one, other) => one.is_none() && other.is_none(),
        }
}

pub fn is_same_target(one: &Target, other: &Target) -> bool {
    match (one, other) {
        (Target::Object(one), Target::Object(other)) => {
            one.id() == other.id() || one.heap_origin().is_some() && one.size() == other.size()
        }
        _ => discriminant(one) == discriminant(other),
    }
}
