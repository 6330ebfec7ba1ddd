//! Findings for faults in kernels.

mod bounds;
mod heap;
mod index_causes;
mod launch_causes;
mod pointers;
mod races;
mod scene;
mod stops;
mod sync;
mod uninitialized;
mod values;

pub use heap::heap_leaks;
pub use scene::launch_note;
pub use stops::stopped;

use crate::chain::Replay;
use crate::draft::{Desk, Draft};
use crate::{Key, LaunchContext};
use emulator::{Fault, FaultKind, Kernel, Launch, Problem, Target};
use report::{Finding, Kind};
use scene::Scene;
use std::mem::discriminant;

pub fn kind(fault: &Fault) -> Kind {
    match &fault.kind {
        FaultKind::Memory(memory) => match memory.problem {
            Problem::OutOfBounds => Kind::OutOfBounds,
            Problem::Null => Kind::NullPointer,
            Problem::Host => Kind::HostPointer,
            Problem::Wild | Problem::ReadOnly => Kind::WildPointer,
            Problem::Misaligned => Kind::Misaligned,
            Problem::Freed => Kind::UseAfterFree,
            Problem::OutOfScope => Kind::UseAfterScope,
        },
        FaultKind::StackOverflow { .. } => Kind::StackOverflow,
        FaultKind::Assert { .. } | FaultKind::Trap => Kind::Assert,
        FaultKind::InvalidFree { .. } => Kind::InvalidFree,
        FaultKind::InvalidLaunch { .. } => Kind::InvalidLaunch,
        FaultKind::Uninitialized(_) => Kind::Uninitialized,
        FaultKind::Race(_) => Kind::DataRace,
        FaultKind::BarrierDivergence { .. } => Kind::BarrierDivergence,
        FaultKind::WarpMask(_) => Kind::InvalidWarpMask,
        FaultKind::Deadlock(_) => Kind::Deadlock,
    }
}

/// Whether a race is only what an index that leaves its row does before it leaves the array.
pub fn follows_from_overrun(desk: Desk, kernel: &Kernel, fault: &Fault, all: &[Fault]) -> bool {
    let FaultKind::Race(race) = &fault.kind else { return false };
    let line = |stack: &[_]| desk.place(kernel, stack).map(|place| place.location);
    all.iter().any(|other| {
        let FaultKind::Memory(memory) = &other.kind else { return false };
        let is_overrun = memory.problem == Problem::OutOfBounds
            && memory.target.as_ref().is_some_and(|own| is_same_target(own, &race.target));
        is_overrun
            && line(&other.stack)
                .is_some_and(|own| line(&fault.stack).as_ref() == Some(&own) && line(&[race.other_site]) == Some(own))
    })
}

fn is_same_target(one: &Target, other: &Target) -> bool {
    match (one, other) {
        (Target::Object(one), Target::Object(other)) => {
            one.id() == other.id() || one.heap_origin().is_some() && one.size() == other.size()
        }
        _ => discriminant(one) == discriminant(other),
    }
}

pub(crate) fn key(desk: Desk, kernel: &Kernel, fault: &Fault) -> Key {
    let Some(place) = desk.place(kernel, &fault.stack) else {
        return Key::Sites(kind(fault), kernel.name().to_owned(), fault.stack[0]);
    };
    let mut lines = vec![place.location];
    if let FaultKind::Race(race) = &fault.kind {
        lines.extend(desk.place(kernel, &[race.other_site]).map(|other| other.location));
        lines.sort();
    }
    Key::Lines(kind(fault), lines)
}

/// What is known of a fault before any work is spent on it.
pub fn bare_facts(desk: Desk, fault: &Fault, launch: &Launch) -> Finding {
    let (kind, name) = (kind(fault), crate::kernel_name(launch.kernel.name()));
    let mut finding = Finding::new(kind, format!("`{name}` has a fault of this kind"));
    finding.location = desk.place(&launch.kernel, &fault.stack).map(|place| place.location);
    finding.kernel = Some(name);
    finding.notes.push("the process ended before cuwhy could explain it".into());
    finding
}

pub fn explain(desk: Desk, fault: &Fault, context: &mut LaunchContext) -> Draft {
    let wants_values = matches!(fault.kind, FaultKind::Memory(_) | FaultKind::Assert { .. } | FaultKind::Trap);
    let (replay, fault) = if wants_values { replay(desk, fault, context) } else { (None, fault.clone()) };
    let scene = Scene::new(desk, &fault, replay.as_ref(), context);
    let mut draft = scene.draft(kind(&fault));
    match &fault.kind {
        FaultKind::Memory(memory) if memory.problem == Problem::OutOfBounds => {
            bounds::explain(&scene, memory, &mut draft)
        }
        FaultKind::Memory(memory) => pointers::explain(&scene, memory, &mut draft),
        FaultKind::StackOverflow { needed, limit, depth, function } => {
            stops::stack_overflow(&scene, [*needed, *limit], *depth, function, &mut draft)
        }
        FaultKind::Assert { condition, .. } => stops::assertion(&scene, condition, &mut draft),
        FaultKind::Trap => stops::trap(&scene, &mut draft),
        FaultKind::InvalidFree { address, object } => heap::invalid_free(&scene, *address, object.as_ref(), &mut draft),
        FaultKind::InvalidLaunch { kernel, reason } => stops::refused_child(&scene, kernel, reason, &mut draft),
        FaultKind::Uninitialized(usage) => uninitialized::explain(&scene, usage, &mut draft),
        FaultKind::Race(race) => races::explain(&scene, race, &mut draft),
        FaultKind::BarrierDivergence { threads_here, other, threads_there, .. } => {
            sync::barrier_divergence(&scene, [*threads_here, *threads_there], other, &mut draft);
        }
        FaultKind::WarpMask(mask) => sync::warp_mask(&scene, mask, &mut draft),
        FaultKind::Deadlock(deadlock) => sync::deadlock(&scene, deadlock, &mut draft),
    }
    scene.close(&mut draft);
    draft
}

/// Replays the faulting thread, in unoptimized code if that runs into the same fault. Returns the fault as the
/// replay met it, since the optimizer may have merged or reordered the accesses of a statement.
fn replay(desk: Desk, fault: &Fault, context: &mut LaunchContext) -> (Option<Replay>, Fault) {
    let (launch, process) = (context.launch, context.process);
    let line = |kernel: &Kernel, fault: &Fault| {
        desk.place(kernel, &fault.stack).map(|place| (place.location.file, place.location.line))
    };
    let Some(memory) = context.memory.as_deref_mut() else { return (None, fault.clone()) };
    let wanted = line(&launch.kernel, fault);
    let twin = wanted.as_ref().and_then(|_| process.debug_twin(&launch.kernel, memory));
    let mut unfinished = None;
    for kernel in twin.into_iter().chain([launch.kernel.clone()]) {
        // Unoptimized code takes more stack.
        let stack_limit = launch.stack_limit.max(1 << 16);
        let trace = emulator::replay(
            &Launch { kernel: kernel.clone(), stack_limit, ..launch.clone() },
            memory,
            fault.thread,
            &|_| false,
        );
        let met = trace.fault.filter(|met| is_like(met, fault) && line(&kernel, met) == wanted);
        let replay = Replay::new(
            kernel,
            trace.steps,
            met.as_ref().map(|met| met.stack.clone()),
            &mut desk.library.sources.borrow_mut(),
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
