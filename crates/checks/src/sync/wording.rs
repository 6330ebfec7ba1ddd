//! Barriers and warp collectives that threads do not reach together, and kernels that never end.

use emulator::{Deadlock, SiteId, WaitReason, WarpMaskFault};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Condition, Span};
use explain::words::{count, number, volume, waiters, waiting};
use report::{Location, Role};

const MOST_WAITS: usize = 3;

fn conditions(statement: Option<&Span>) -> Vec<Condition> {
    statement.map(Span::conditions).unwrap_or_default()
}

/// The conditions that the fault is under, in its own function and its callers.
fn own_conditions(scene: &Scene) -> Vec<Condition> {
    scene.places.iter().flat_map(|place| conditions(place.statement.as_ref())).collect()
}

/// Whether a condition can differ between the threads of a block.
fn depends_on_thread(condition: &Span) -> bool {
    let expansion = condition.expr().expansion();
    let assigned = condition
        .subexpressions()
        .into_iter()
        .filter_map(|name| name.declaration())
        .flat_map(|variable| variable.assignments());
    let values = assigned.filter_map(|assignment| assignment.value).flat_map(|value| value.expansion());
    expansion
        .into_iter()
        .chain(values)
        .any(|part| part.span.has("threadIdx") || part.span.has("[") || part.span.has("grid"))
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
    let own = own_conditions(scene);
    let theirs: Vec<Condition> = other.iter().flat_map(|place| conditions(place.statement.as_ref())).collect();
    let only_in = |one: &[Condition], other: &[Condition]| -> Vec<(Span, bool)> {
        let differs = |condition: &&Condition| {
            !other.iter().any(|same| same.span == condition.span && same.holds == condition.holds)
        };
        one.iter().filter(differs).map(|condition| (condition.span.clone(), condition.is_loop)).collect()
    };
    let mut parting = [only_in(&own, &theirs), only_in(&theirs, &own)].concat();
    parting.sort_by_key(|(span, _)| !depends_on_thread(span));
    if let Some((condition, is_loop)) = parting.first() {
        draft.cause(
            condition,
            if *is_loop {
                "the threads go round this loop a different number of times"
            } else {
                "the threads part here"
            },
        );
    }
    draft.cause(&scene.location(), "");
    draft.help(match parting.first() {
        Some((_, true)) => "give the loop the same bounds in every thread of the block, and put the per-thread test inside it, around the work only",
        _ => "all threads of a block must reach the same `__syncthreads()`: move it out of the branch",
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
    let branch = own_conditions(scene)
        .into_iter()
        .find(|condition| depends_on_thread(&condition.span))
        .map(|condition| condition.span);
    let (lane, kernel) = (scene.fault.thread.thread % 32, &scene.name);
    draft.primary(&location, format!("lane {lane}, {}", scene.in_thread()));
    match fault {
        WarpMaskFault::CallerAbsent { mask } => {
            draft.headline(format!(
                "lane {lane} of `{kernel}` calls {name} with the mask {mask:#010x}, which leaves that lane out"
            ));
            draft.cause(&mask_origin, format!("bit {lane} is not set"));
            draft.cause(&branch, format!("lane {lane} passes this"));
            draft.help("the mask must name exactly the lanes that make the call; `__ballot_sync(0xffffffff, condition)` before the branch gives it");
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
            draft.cause(&branch, format!("lane {source} is kept away by this"));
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
            draft.cause(&branch, "only some lanes of the warp pass this");
            draft.cause(&mask_origin, "this names the others too");
            draft.help("move the call out of the branch, or pass the mask that `__ballot_sync(0xffffffff, condition)` gives before it");
        }
    }
    draft.note(scene.pattern("run into this"));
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
    if spins && deadlock.unstarted_blocks > 0 {
        draft.headline(format!(
            "`{}` can never finish: its running blocks spin, and the others cannot start until they end",
            scene.name
        ));
        let blocks = count(volume(scene.launch.grid), "block");
        draft.cause(
            &scene.configured(0),
            format!("{blocks}, of which an H100 runs only {} at once", number(deadlock.resident_blocks)),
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
        draft.help("check that every path releases the lock or sets the flag, and that no barrier stands between the waiter and the thread that would");
    } else {
        draft.headline(format!("`{}` can never finish: its threads wait for each other", scene.name));
        let branch = own_conditions(scene).into_iter().find(|condition| depends_on_thread(&condition.span));
        draft.cause(&branch.map(|condition| condition.span), "the threads part here");
        draft.cause(&place, "");
        draft.help("every thread that a barrier counts on must reach it");
    }
}
