//! What ends a thread or a launch early: an assertion, a trap, a full stack, or something that cuwhy cannot run.

use crate::suspects::{self, Suspects};
use emulator::{Fault, FaultKind, Target, WarpMaskFault};
use explain::chain::{Guard, Term, TermKind};
use explain::draft::Draft;
use explain::host::value_origin;
use explain::scene::Scene;
use explain::values::{Chain, Loaded, definitions};
use explain::words::{self};

/// Whether a fault may only come of missing a thread that an assertion, a trap or a full stack has ended. That one has not
/// stored, shuffled or signalled what the others expect, and on a GPU they would not have got so far.
pub fn follows_from_stop(fault: &Fault, all: &[Fault]) -> bool {
    let is_stop =
        |own: &&Fault| matches!(own.kind, FaultKind::Assert { .. } | FaultKind::Trap | FaultKind::StackOverflow { .. });
    let mut stops = all.iter().filter(is_stop);
    let needs_other_thread = match &fault.kind {
        FaultKind::Deadlock(_) => return stops.next().is_some(),
        FaultKind::Uninitialized(read) => match read.target {
            Target::Shared { .. } => true,
            // A buffer that nothing has written to at all is a mistake of its own.
            Target::Object(_) => read.written > 0 || read.before_launch,
            _ => false,
        },
        kind => matches!(kind, FaultKind::WarpMask(WarpMaskFault::SourceAbsent { .. })),
    };
    let block = fault.thread.block;
    let Some(own) = fault.spread.threads_in(block).filter(|_| needs_other_thread) else { return false };
    let ended = Vec::from_iter(stops.filter_map(|stop| stop.spread.threads_in(block)));
    // In a thread that has both, the fault came first, and may be why it stopped.
    let is_cause = ended.iter().any(|threads| threads.iter().zip(own).any(|(one, other)| one & other != 0));
    !ended.is_empty() && !is_cause
}

pub fn assertion(scene: &Scene, condition: &str, draft: &mut Draft) {
    draft.headline(format!("the assertion `{condition}` fails in `{}`", scene.name));
    draft.primary(&scene.location(), format!("false {}", scene.in_thread()));
    draft.note(scene.pattern("fail it"));
    let guards = scene.guards();
    let is_own = |guard: &&Guard| {
        let statement = scene.own.as_ref().and_then(|(slicer, _)| slicer.replay.statement(guard.branch));
        statement.zip(scene.statement()).is_some_and(|(own, assertion)| own.shares_line(assertion))
    };
    if let Some(guard) = guards.first().filter(is_own) {
        let values: Vec<String> = guard.comparison.parts.iter().filter_map(Term::stated).collect();
        if !values.is_empty() {
            draft.primary(&guard.location, format!("false for {}, {}", words::list(&values), scene.in_thread()));
        }
        // A change to the assertion itself would only silence it.
        let steps = definitions(&[&guard.comparison]);
        let trials = suspects::trials(scene);
        Suspects::of_fault(
            scene,
            trials.as_ref(),
            &steps.iter().flat_map(|step| &step.parts).collect::<Vec<_>>(),
            &guards[1..],
        )
        .list(draft);
        blame_operands(scene, guard, draft);
    }
}

/// Shows how a comparison came by its operands, and names where they entered the kernel.
fn blame_operands(scene: &Scene, guard: &Guard, draft: &mut Draft) {
    let Some(chain) = scene.own.as_ref().map(|(slicer, _)| Chain::new(scene, slicer.replay)) else { return };
    chain.show(&[&guard.comparison], |_| false, draft);
    for term in guard.comparison.walk() {
        match (term.kind, term.stated()) {
            (TermKind::Load, _) => drop(Loaded::of(&chain, term).inspect(|loaded| loaded.blame(draft))),
            (TermKind::Argument(position), Some(stated)) => scene.blame_argument(position, stated, draft),
            _ => {}
        }
    }
    definitions(&[&guard.comparison]).first().inspect(|step| draft.cause(&step.definition, ""));
}

pub fn trap(scene: &Scene, draft: &mut Draft) {
    draft.headline(format!("`{}` runs into a trap", scene.name));
    draft.primary(&scene.location(), scene.in_thread());
    draft.note(scene.pattern("stop here"));
    let guards = scene.guards();
    if let Some(guard) = guards.first() {
        // A change to the trap's own test would only silence it.
        Suspects::of_fault(scene, suspects::trials(scene).as_ref(), &[], &guards[1..]).list_common(draft);
        draft.cause(&guard.location, guard.label("this leads to it", "the thread"));
        blame_operands(scene, guard, draft);
    }
}

pub fn refused_child(scene: &Scene, kernel: &str, reason: &str, draft: &mut Draft) {
    draft.headline(format!("`{}` launches `{}`, which never runs: {reason}", scene.name, words::kernel_name(kernel)));
    draft.primary(&scene.location(), scene.in_thread());
    draft.note(scene.pattern("make such a launch"));
    if let Some(launch) = scene.statement().and_then(|statement| statement.launches().pop()) {
        launch.configuration.iter().take(2).for_each(|shape| draft.cause(&value_origin(shape), ""));
    }
}
