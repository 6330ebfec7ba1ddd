//! A value that mattered and had never been written.

use super::copies::blame_unwritten;
use crate::suspects::{self, Suspects};
use emulator::{AccessKind, ThreadId, UninitializedUse, Usage};
use explain::chain::{Access, Guard, Replay, Term};
use explain::changes::Change;
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::Span;
use explain::subject::{Storage, Subject};
use explain::triton::MemoryCall;
use explain::values::Chain;
use report::{Role, Space};
use std::collections::BTreeSet;

/// The store to the array that came nearest to the unwritten element.
struct Store {
    access: Access,
    /// Those that the read is not under, each with whether it turned threads away, and the statement that branches on it.
    guards: Vec<(Guard, bool, Option<Span>)>,
    changes: Vec<Change>,
}

pub fn consequence(usage: Usage) -> &'static str {
    match usage {
        Usage::Branch => "decides a branch",
        Usage::Address => "goes into an address",
        Usage::Printed => "is printed",
        Usage::Kept => "goes into a result",
    }
}

pub fn explain(scene: &Scene, fault: &UninitializedUse, draft: &mut Draft) {
    let access = scene.access(AccessKind::Read, Some(&fault.target), None);
    let subject = scene.subject(&fault.target, &access, fault.size);
    let consequence = consequence(fault.usage);
    let (name, element) = (&scene.name, subject.element_at(fault.offset));
    draft.headline(format!("`{name}` reads {element}, which was never written, and the value {consequence}"));
    draft.primary(&access.location, format!("read {}", scene.in_thread()));
    let used = scene.place(&fault.used_at).filter(|used| Some(&used.location) != scene.location().as_ref());
    draft.relate(Role::Used, &used, format!("the value {consequence} here"));
    subject.describe(draft);
    subject.mark(fault.offset as i64..(fault.offset + u64::from(fault.size)) as i64, draft);
    let when = if fault.before_launch { " before this launch" } else { "" };
    draft.note(match fault.written {
        0 => format!("none of it had been written{when}"),
        written if written == fault.written_prefix => {
            format!("only {} at its start had been written{when}", subject.amount(written))
        }
        written => format!("only {} of it had been written{when}", subject.amount(written)),
    });
    let guards = scene.guards();
    let store = nearest_store(scene, fault, &guards);
    let terms: Vec<&Term> = access.address.iter().flat_map(|address| address.terms()).collect();
    let suspects = if fault.written == 0 && store.is_none() {
        Suspects::default()
    } else {
        suspects(scene, &terms, &guards, store.as_ref())
    };
    if suspects.convict("reads nothing unwritten", draft).is_none() {
        // Memory that is only partly filled can always be read less of.
        if suspects.gains() {
            suspects.list(draft);
        }
        blame(scene, &subject, fault.offset, &access, store.as_ref(), draft);
    }
    draft.settle();
    if scene.is_triton() {
        let call = scene
            .statement()
            .and_then(|code| MemoryCall::find(code, AccessKind::Read, scene.parameter_of(access.address.as_ref())));
        call.inspect(|call| {
            scene.show_steps(
                &call.pointer,
                access.address.as_ref(),
                scene.fault.thread.block,
                subject.address_at(fault.offset),
                draft,
            )
        });
    } else if let Some(((slicer, _), address)) =
        scene.own.as_ref().zip(access.address.as_ref()).filter(|_| fault.written > 0)
    {
        Chain::new(scene, slicer.replay).show_address(address, &subject, |_| false, draft);
    }
}

fn suspects(scene: &Scene, terms: &[&Term], guards: &[Guard], store: Option<&Store>) -> Suspects {
    let Some(((slicer, _), trials)) = scene.own.as_ref().zip(suspects::trials(scene)) else {
        return Suspects::default();
    };
    let mut changes = store.map(|store| store.changes.clone()).unwrap_or_default();
    changes.extend(suspects::candidates(slicer, terms, guards));
    Suspects::among(changes, &trials, |_, _| true)
}

/// Looks among the reader's own stores, and those of the first, the next and the last thread of its block.
fn nearest_store(scene: &Scene, fault: &UninitializedUse, read_guards: &[Guard]) -> Option<Store> {
    let ((own, read), rerun) = scene.own.as_ref().zip(scene.rerun)?;
    let (target, offset) = own.replay.events[*read].access.as_ref()?.target.clone()?;
    let barriers = own.replay.events[*read].barriers;
    let nearest = |replay: &Replay, before: usize| {
        let stores = replay
            .accesses(AccessKind::Write, &target)
            .filter(|(event, _)| *event < before && replay.events[*event].barriers <= barriers);
        let is_own_array = |(event, _): &(usize, i64)| {
            let stored = replay.events[*event].access.as_ref().and_then(|own| own.target.as_ref());
            stored.is_some_and(|(own, _)| own.bytes() == target.bytes())
        };
        stores.filter(is_own_array).map(|(event, at)| ((at > offset, at.abs_diff(offset)), event)).min()
    };
    let (reader, last) = (scene.fault.thread, explain::words::volume(scene.launch.block) as u32 - 1);
    let is_private = matches!(fault.target, emulator::Target::Local { .. });
    let others = BTreeSet::from([0, last.min(reader.thread + 1), last])
        .into_iter()
        .filter(|&thread| thread != reader.thread && !is_private);
    let others: Vec<Replay> = others.map(|thread| rerun.replay(ThreadId { thread, ..reader }, &|_| false)).collect();
    let candidates = [(own.replay, *read)].into_iter().chain(others.iter().map(|replay| (replay, usize::MAX)));
    let (replay, (_, event)) = candidates
        .filter_map(|(replay, before)| Some((replay, nearest(replay, before)?)))
        .min_by_key(|(_, found)| found.0)?;
    let slicer = scene.slicer(replay);
    let (access, guards) = (scene.access_of(&slicer, event), slicer.guards(event));
    let changes = suspects::candidates(&slicer, &access.address.as_ref()?.terms(), &guards);
    let own_guards = guards.into_iter().filter(|guard| read_guards.iter().all(|own| own.location != guard.location));
    let with_split = |guard: Guard| {
        let splits = replay.events[guard.branch].branch.is_some_and(|own| own.splits);
        let test = replay.statement(guard.branch).map(Span::control_mate);
        (guard, splits, test)
    };
    Some(Store { access, guards: own_guards.map(with_split).collect(), changes })
}

fn blame(scene: &Scene, subject: &Subject, offset: u64, read: &Access, store: Option<&Store>, draft: &mut Draft) {
    // Zero is the right start for a sum. Anywhere else it would only hide that a value is missing.
    let is_summed = read.statement.as_ref().is_some_and(|own| own.has("+=") || own.last() == "++");
    let is_total = is_summed
        && read.statement.as_ref().zip(read.expr.as_ref()).is_some_and(|(own, read)| own.starts_with(&read.span));
    let (title, stored) = (subject.title(), store.and_then(|store| store.access.location.clone()));
    match (subject.storage, subject.space) {
        (Storage::Heap, _) => {
            draft.cause(&subject.origin, "device `malloc` and `new` do not clear memory");
            draft.cause(&stored, "this sets only a part");
            let size = subject.size.first().map(|size| &size.span);
            let clearing =
                format!("memset({}, 0, {})", subject.variable(), size.map_or("size".into(), |own| own.text()));
            let is_named = subject.name.is_some() && is_total;
            let first_use = store
                .and_then(|own| own.access.statement.as_ref())
                .or(read.statement.as_ref())
                .filter(|own| is_named && own.loops().is_empty());
            draft.fix(
                "start the sums at zero",
                [first_use.filter(|_| size.is_some()).and_then(|own| own.statement_before(&format!("{clearing};")))],
            );
            draft.help(format!("if the rest is meant to start at zero, clear the block first: `{clearing}`"));
        }
        (_, Space::Local) => {
            draft.cause(&subject.origin, "a local array starts with arbitrary contents");
            draft.cause(&stored, "this sets only a part");
            draft.help(format!("if {title} is meant to start at zero, add `= {{}}` to its declaration"));
            let bare = subject.declaration.as_ref().filter(|own| own.initializer().is_none() && is_total);
            draft.fix("start the array at zero", [bare.and_then(|own| own.span().followed_by(" = {}"))]);
        }
        (_, Space::Shared) => shared(scene, subject, store, is_summed, draft),
        _ => {
            blame_unwritten(scene.locator, scene.memory.map(|memory| (scene.process, memory)), subject, offset, draft);
            let is_fresh = subject.allocation.as_ref().is_some_and(|own| own.writes.is_empty());
            let call = subject.frames.call().filter(|_| is_fresh && is_total && subject.allocated_as.is_none());
            let clearing = call.and_then(|call| {
                let size = explain::host::size_argument(call)?;
                call.span.statement_after(&format!("cudaMemset({}, 0, {});", subject.name.as_ref()?, size.span))
            });
            draft.fix("start the sums at zero", [clearing]);
        }
    }
}

fn shared(scene: &Scene, subject: &Subject, store: Option<&Store>, is_summed: bool, draft: &mut Draft) {
    let title = subject.title();
    let Some(Store { access, guards, .. }) = store else {
        let declared = subject.declaration.as_ref().map(|array| array.span().location());
        draft
            .cause(&declared.or(subject.origin.clone()), "shared memory starts with arbitrary contents in every block");
        return draft.help(format!("have the block's threads set {title} first, and then call `__syncthreads()`"));
    };
    let skipping = guards.iter().filter(|(guard, ..)| !guard.is_of_loop()).max_by_key(|(_, splits, _)| *splits);
    if let Some((guard, _, test)) = skipping {
        draft.cause(&guard.location, format!("a thread that this turns away leaves its part of {title} unset"));
        draft.cause(&test.clone().filter(|test| guard.location.as_ref().is_none_or(|own| own.line != test.line())), "");
        draft.cause(&access.location, "");
        let zeroing = test.as_ref().zip(access.expr.as_ref()).filter(|(test, _)| is_summed && test.is_control());
        let edit = zeroing.and_then(|(test, element)| test.statement_before(&format!("{} = 0;", element.span)));
        draft.fix("let the idle threads store a zero", [edit]);
        draft.help(format!(
            "let those threads store a neutral value, such as 0, or read only the part of {title} that was set"
        ));
    } else {
        draft.cause(&access.location, format!("this sets only a part of {title}"));
        match guards.first() {
            Some((guard, ..)) => draft.cause(&guard.location, "this decides how much is set"),
            None => scene.blame_configuration(1, "this decides how much is set", draft),
        }
        draft.help("set every element that is read later; if the block has fewer threads than that, use a loop with a step of `blockDim.x`");
    }
}
