//! Calls that need more stack than a thread has.

use emulator::{AccessKind, FaultKind, Target};
use explain::chain::{Event, Term};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::values::{Chain, Loaded};
use explain::words::{self, bytes, count, number};
use report::Space;

/// The most stack that CUDA gives a thread.
const LARGEST_STACK: u64 = 512 << 10;

pub fn stack_overflow(scene: &Scene, [needed, limit]: [u64; 2], depth: u32, function: &str, draft: &mut Draft) {
    let callee = words::identifier(function);
    let call = scene.statement().and_then(|statement| statement.calls(&callee).pop()).map(|call| call.span.location());
    let call = call.or_else(|| scene.location());
    draft.finding.space = Some(Space::Local);
    draft.headline(format!(
        "`{}` overflows its stack of {} in `{callee}`, {} deep",
        scene.name,
        bytes(limit),
        count(depth, "call")
    ));
    draft.primary(&call, format!("this call needs {}, {}", bytes(needed), scene.in_thread()));
    draft.note(scene.pattern("overflow"));
    if endless(scene, function, draft).is_some() {
        return;
    }
    draft.cause(&call, "");
    draft.cause(&scene.host, format!("launched with a stack of {} per thread", bytes(limit)));
    let larger = (limit.max(needed) * 16).next_power_of_two().min(LARGEST_STACK);
    let per_call = number(needed.div_ceil(depth.max(1).into()));
    draft.help(format!("if the recursion is meant to go deeper, call `cudaDeviceSetLimit(cudaLimitStackSize, {larger})` before the launch; each call takes about {per_call} bytes"));
    draft.help("otherwise check its base case, or turn it into a loop");
    let raise = format!("cudaDeviceSetLimit(cudaLimitStackSize, {larger});");
    draft.fix("raise the stack's limit", [scene.text.as_ref().and_then(|text| text.span.statement_before(&raise))]);
}

/// A call is reached again from inside itself, with the same arguments and no memory changed, so no stack is enough.
fn endless(scene: &Scene, callee: &str, draft: &mut Draft) -> Option<()> {
    let overflows = |fault: &emulator::Fault| matches!(fault.kind, FaultKind::StackOverflow { .. });
    let replay = scene.reruns().first()?.replay(scene.fault.thread, &overflows);
    let last = replay.fault.as_ref().and(replay.events.len().checked_sub(1))?;
    let mut calls: Vec<usize> = replay.callers(last).skip(1).collect();
    calls.reverse();
    let (slicer, mut seen) = (scene.slicer(&replay), rustc_hash::FxHashMap::default());
    let (first, again) = calls.into_iter().find_map(|call| {
        let values: Option<Vec<i128>> = slicer.arguments_of(call).iter().map(|own| own.value).collect();
        Some((seen.insert((replay.events[call].site, values?), call)?, call))
    })?;
    let is_own_frame = |target: &Target| matches!(target, Target::Local { function, .. } if **function == *callee);
    let leaves_a_mark = |event: &Event| {
        let store = event.access.as_ref().filter(|own| own.kind != AccessKind::Read);
        store.is_some_and(|own| !own.target.as_ref().is_some_and(|(target, _)| is_own_frame(target)))
    };
    (!replay.events[first..again].iter().any(leaves_a_mark)).then_some(())?;
    let arguments = scene.slicer(&replay).arguments_of(again);
    let numbers: Vec<String> = arguments.iter().filter(|own| !own.is_pointer).filter_map(Term::shown).collect();
    let with = if numbers.is_empty() { String::new() } else { format!(" ({})", numbers.join(", ")) };
    let place = replay.place(again).map(|place| place.location.clone());
    draft.cause(&place, format!("this call comes back to itself with the same arguments{with}"));
    let chain = Chain::new(scene, &replay);
    let mut terms = arguments.iter().filter(|own| !own.is_pointer).flat_map(Term::walk);
    terms.find_map(|term| Loaded::of(&chain, term)).inspect(|loaded| loaded.blame(draft));
    draft.help("the recursion never ends, so no stack is large enough: check its base case, and the data for a cycle");
    Some(())
}
