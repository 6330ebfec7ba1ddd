//! Barriers and warp collectives that threads do not reach together, and kernels that never end.

use crate::suspects::{self, Suspects};
use emulator::{Branch, Deadlock, SiteId, WaitReason, WarpMaskFault};
use explain::chain::{Guard, Slicer};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::Span;
use explain::values::Chain;
use explain::words::{count, number, volume, waiters, waiting};
use report::{Location, Role};

const MOST_WAITS: usize = 3;

/// The first guard on a thread's way at which the threads that `parts` picks went elsewhere.
fn parting((slicer, event): &(Slicer, usize), parts: impl Fn(Branch) -> bool) -> Option<Guard> {
    let replay = slicer.replay;
    let branches = replay.branches_above(*event).filter(|&branch| replay.events[branch].branch.is_some_and(&parts));
    branches.collect::<Vec<_>>().into_iter().rev().find_map(|branch| slicer.guards_of(vec![branch]).into_iter().next())
}

/// Names that guard as the cause, with its values and where they came from.
fn blame_parting(scene: &Scene, side: &(Slicer, usize), guard: &Guard, said: &str, draft: &mut Draft) {
    draft.cause(&guard.location, guard.label(said, &scene.thread(side.0.replay.thread)));
    Chain::new(scene, side.0.replay).show(&[&guard.comparison], |_| false, draft);
}

pub fn barrier_divergence(scene: &Scene, [here, there]: [u32; 2], other: &[SiteId], draft: &mut Draft) {
    let other = scene.locator.places(&scene.launch.kernel, other);
    draft.headline(format!("the threads of a block of `{}` wait at different `__syncthreads()`", scene.name));
    draft.primary(
        &scene.location(),
        format!("{} here, such as {}", waiters(here.into(), "wait"), scene.thread(scene.fault.thread)),
    );
    draft.relate(Role::OtherAccess, &other.first().cloned(), format!("{} here", waiters(there.into(), "wait")));
    draft.note(format!(
        "this happens in {} of {}",
        number(scene.fault.spread.blocks),
        count(volume(scene.launch.grid), "block")
    ));
    let sides = scene.own.iter().chain(&scene.other);
    let parted = sides
        .filter_map(|side| Some((side, parting(side, |branch| branch.splits)?)))
        .max_by_key(|(_, guard)| guard.branch);
    let is_loop = parted.as_ref().is_some_and(|(_, guard)| guard.is_of_loop());
    if let Some((side, guard)) = &parted {
        let said = if is_loop {
            "the threads go round this loop a different number of times"
        } else {
            "the threads part here"
        };
        blame_parting(scene, side, guard, said, draft);
    }
    draft.cause(&scene.location(), "");
    draft.help(match is_loop {
        true => "give the loop the same bounds in every thread of the block, and put the per-thread test inside it, around the work only",
        false => "all threads of a block must reach the same `__syncthreads()`: move it out of the branch",
    });
}

pub fn warp_mask(scene: &Scene, fault: &WarpMaskFault, draft: &mut Draft) {
    let exprs = scene.statement().map(Span::subexpressions).unwrap_or_default();
    let is_collective = |name: &str| name.ends_with("_sync") || name == "__syncwarp";
    let call = exprs.iter().find(|expr| expr.call().is_some_and(|(name, _)| is_collective(name)));
    let name =
        call.and_then(|call| call.call()).map_or_else(|| "a warp operation".into(), |(name, _)| format!("`{name}`"));
    let location = call.map(|call| call.span.location()).or_else(|| scene.location());
    let mask_origin: Option<Location> =
        call.and_then(|call| Some(explain::host::value_origin(call.call()?.1.first()?).location()));
    let absent = match *fault {
        WarpMaskFault::CallerAbsent { .. } => u32::MAX,
        WarpMaskFault::SourceAbsent { source, .. } => 1 << (source % 32),
        WarpMaskFault::NeverArrive { missing, .. } => missing,
    };
    let parted =
        scene.own.as_ref().and_then(|side| Some((side, parting(side, |branch| branch.parted_lanes & absent != 0)?)));
    let blame_branch = |said: &str, draft: &mut Draft| {
        parted.iter().for_each(|(side, guard)| blame_parting(scene, side, guard, said, draft));
    };
    let (lane, kernel) = (scene.fault.thread.thread % 32, &scene.name);
    draft.primary(&location, format!("lane {lane}, {}", scene.in_thread()));
    match fault {
        WarpMaskFault::CallerAbsent { mask } => {
            draft.headline(format!(
                "lane {lane} of `{kernel}` calls {name} with the mask {mask:#010x}, which leaves that lane out"
            ));
            draft.cause(&mask_origin, format!("bit {lane} is not set"));
            blame_branch(&format!("lane {lane} passes this"), draft);
            draft.help("the mask must name exactly the lanes that make the call: `0xffffffff` if all do, and otherwise `__ballot_sync(0xffffffff, condition)` from before the branch");
        }
        WarpMaskFault::SourceAbsent { mask, source, used_at } => {
            draft.headline(format!(
                "{name} in `{kernel}` reads lane {source}, which does not take part, so the result is undefined"
            ));
            draft.relate(
                Role::Used,
                &scene.place(used_at).filter(|used| Some(&used.location) != scene.location().as_ref()),
                "the result is used here",
            );
            blame_branch(&format!("lane {source} is kept away by this"), draft);
            draft.cause(&mask_origin, format!("the mask is {mask:#010x}"));
            draft.cause(&location, "");
            draft.help("let all 32 lanes take part, the idle ones with a neutral value such as 0, or ignore what comes from an absent lane");
        }
        WarpMaskFault::NeverArrive { mask, missing, elsewhere } => {
            let absent = count(missing.count_ones(), "lane");
            draft.headline(format!("{name} in `{kernel}` waits for {absent} of the mask {mask:#010x} that never come"));
            draft.relate(
                Role::OtherAccess,
                &elsewhere.as_ref().and_then(|stack| scene.place(stack)),
                format!("lanes {missing:#010x} wait here"),
            );
            blame_branch("only some lanes of the warp pass this", draft);
            draft.cause(&mask_origin, "this names the others too");
            draft.help("move the call out of the branch, or pass the mask that `__ballot_sync(0xffffffff, condition)` gives before it");
        }
    }
    draft.note(scene.pattern("run into this"));
    if let Some((slicer, event)) = &scene.own {
        // The value that is exchanged has no part in which lanes meet.
        let count = slicer.replay.instruction(*event).operands.len();
        let lanes = [2, count - 1].map(|operand| slicer.value(*event, operand));
        let trials = suspects::trials(scene);
        Suspects::of_fault(scene, trials.as_ref(), &[&lanes[0], &lanes[1]], &scene.guards()).list_common(draft);
    }
}

/// Shows what a spinning thread tests, and tries changes to that and to the address that it polls.
fn blame_spin(scene: &Scene, draft: &mut Draft) {
    let Some((slicer, test)) = &scene.own else { return };
    let (replay, guards) = (slicer.replay, slicer.guards_of(vec![*test]));
    let is_poll = |&event: &usize| {
        let target = replay.events[event].access.as_ref().and_then(|access| access.target.as_ref());
        target.is_some_and(|(own, _)| !matches!(own, emulator::Target::Local { .. }))
    };
    let is_in_turn = |&event: &usize| {
        replay.statement(event).zip(replay.statement(*test)).is_none_or(|(own, test)| own.shares_line(test))
    };
    let address = (0..*test).rev().take_while(is_in_turn).find(is_poll).map(|poll| slicer.address(poll));
    let terms = address.iter().flat_map(|own| own.terms()).chain(suspects::guard_terms(&guards)).collect::<Vec<_>>();
    let trials = suspects::trials(scene);
    Suspects::of_fault(scene, trials.as_ref(), &terms, &[]).list(draft);
    Chain::new(scene, replay).show(&terms, |_| false, draft);
}

pub fn deadlock(scene: &Scene, deadlock: &Deadlock, draft: &mut Draft) {
    let mut waits = deadlock.waits.iter();
    let first = waits.next();
    let place = first.and_then(|wait| scene.place(&wait.stack)).or_else(|| scene.places.first().cloned());
    draft.primary(
        &place,
        first.map(|wait| format!("{} here, such as {}", waiting(wait), scene.thread(wait.first))).unwrap_or_default(),
    );
    for wait in waits.take(MOST_WAITS) {
        draft.relate(Role::OtherAccess, &scene.place(&wait.stack), format!("{} here", waiting(wait)));
    }
    let spins = first.is_some_and(|wait| wait.reason == WaitReason::Spinning);
    if deadlock.is_endless_loop() {
        super::endless::explain(scene, draft);
    } else if spins && deadlock.unstarted_blocks > 0 {
        draft.headline(format!(
            "`{}` can never finish: its running blocks spin, and the others cannot start until they end",
            scene.name
        ));
        let blocks = count(volume(scene.launch.grid), "block");
        draft.cause(
            &scene.configured(0),
            format!("{blocks}, of which this GPU runs only {} at once", number(deadlock.resident_blocks)),
        );
        draft.cause(&place, "");
        draft.help("a block must not wait for a later one: split the kernel in two at the wait, or use `cudaLaunchCooperativeKernel` and `grid.sync()` with a grid that fits");
    } else if spins {
        draft.headline(format!(
            "`{}` can never finish: it spins on a value that no running thread will change",
            scene.name
        ));
        draft.cause(&place, "");
        draft.cause(&deadlock.waits.get(1).and_then(|wait| scene.place(&wait.stack)), "");
        blame_spin(scene, draft);
        draft.help("check that every path releases the lock or sets the flag, and that no barrier stands between the waiter and the thread that would");
    } else {
        draft.headline(format!("`{}` can never finish: its threads wait for each other", scene.name));
        if let Some((side, guard)) =
            scene.own.as_ref().and_then(|side| Some((side, parting(side, |branch| branch.splits)?)))
        {
            blame_parting(scene, side, &guard, "the threads part here", draft);
        }
        draft.cause(&place, "");
        draft.help("every thread that a barrier counts on must reach it");
    }
}
