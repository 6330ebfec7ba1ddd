//! Finds an arithmetic fault again in a replay of its thread, which is of the `-G` build if there is one.

use emulator::{ArithmeticFault, Doubts, Fault, FaultKind, Start, Trail};
use explain::chain::{Replay, Rerun, Slicer};
use explain::scene::Scene;
use std::mem::discriminant;
use std::sync::Arc;

/// For following one block, in the units of `Followed::work`.
const ALLOWANCE: u64 = 1 << 25;

pub struct Moment {
    /// As the replay's build has it.
    pub fault: Fault,
    pub replay: Replay,
    pub event: usize,
}

pub struct Search {
    pub moment: Option<Moment>,
    /// The `-G` build has run the block to its end, and has no such fault on that line.
    pub is_refuted: bool,
}

fn arithmetic(fault: &Fault) -> Option<&ArithmeticFault> {
    if let FaultKind::Arithmetic(own) = &fault.kind { Some(own) } else { None }
}

/// The fault as another build has it. The error says whether that build was followed to its end.
fn in_other_build(scene: &Scene, rerun: &Rerun) -> Result<Fault, bool> {
    let (doubts, mut followed) = (Doubts::of_block(scene.fault.thread.block), Default::default());
    rerun.rehearse(&mut |memory| {
        let limits = (scene.locator.settings.seed, ALLOWANCE);
        followed =
            Trail::default().follow(&rerun.launch, (memory, Start::Now), Some(&doubts), limits, &Default::default());
    });
    let lines = |statement: &explain::source::Span| statement.line()..=statement.last_token().line();
    let is_it = |fault: &Fault| {
        let places = scene.locator.place(&rerun.launch.kernel, &fault.stack).zip(scene.places.first());
        arithmetic(fault).map(discriminant) == arithmetic(scene.fault).map(discriminant)
            && places.is_some_and(|(own, wanted)| {
                let (here, there) = (&own.location, &wanted.location);
                let spans = wanted.statement.as_ref().is_some_and(|code| lines(code).contains(&here.line));
                here.file == there.file && (here.line == there.line || spans)
            })
    };
    followed.faults.into_iter().find(is_it).ok_or(!followed.is_cut)
}

fn shows(fault: &Fault, slicer: &Slicer, event: usize) -> bool {
    match arithmetic(fault) {
        Some(ArithmeticFault::InvalidNumber { calculation, .. }) => {
            let (format, wanted) = (calculation.format, calculation.result);
            let shifts = || [0, format.bits() % 32].into_iter();
            let mut values = slicer.replay.events[event]
                .outputs
                .iter()
                .flat_map(|bits| shifts().map(move |by| format.widen(bits >> by)));
            values.any(|value| value == wanted || value.is_nan() && wanted.is_nan())
        }
        _ => slicer.operand_bits(event, 2).is_none_or(|divisor| divisor == 0),
    }
}

pub fn find(scene: &Scene) -> Search {
    let mut is_refuted = false;
    let moment = scene.reruns().iter().find_map(|rerun| {
        let fault = match Arc::ptr_eq(&rerun.launch.kernel, &scene.launch.kernel) {
            true => scene.fault.clone(),
            false => in_other_build(scene, rerun).inspect_err(|is_whole| is_refuted = *is_whole).ok()?,
        };
        let replay = rerun.replay(fault.thread, &|_| false);
        let slicer = scene.slicer(&replay);
        let is_it = |&event: &usize| {
            replay.events[event].site == fault.stack[0]
                && shows(&fault, &slicer, event)
                && replay.stack(event) == fault.stack
        };
        let event = (0..replay.events.len()).find(is_it)?;
        Some(Moment { fault, replay, event })
    });
    Search { moment, is_refuted }
}
