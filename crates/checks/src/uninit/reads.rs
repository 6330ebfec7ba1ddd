//! A value that mattered and had never been written.

use super::copies::blame_unwritten;
use emulator::{AccessKind, UninitializedUse, Usage};
use explain::chain::AccessExpr;
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Assignment, Span};
use explain::subject::{Storage, Subject};
use report::{Role, Space};

pub fn explain(scene: &Scene, fault: &UninitializedUse, draft: &mut Draft) {
    let access = scene.access_at(&scene.fault.stack, scene.fault.thread, AccessKind::Read, &fault.target, fault.offset);
    let subject = scene.subject(&fault.target, access.as_ref(), fault.size);
    let consequence = match fault.usage {
        Usage::Branch => "decides a branch",
        Usage::Address => "goes into an address",
        Usage::Printed => "is printed",
        Usage::Kept => "goes into a result",
    };
    draft.headline(format!(
        "`{}` reads {}, which was never written, and the value {consequence}",
        scene.name,
        subject.element_at(fault.offset)
    ));
    draft.primary(&scene.location_of(access.as_ref()), format!("read {}", scene.in_thread()));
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
    match (subject.storage, subject.space) {
        (Storage::Heap, _) => {
            draft.cause(&subject.origin, "device `malloc` and `new` do not clear memory");
            draft.cause(&first_store(scene, access.as_ref()).map(|store| store.span), "this sets only a part");
            let size = subject.size.first().map_or_else(|| "size".into(), |size| size.span.text());
            draft.help(format!("clear the block first: `memset({}, 0, {size})`", subject.variable()));
        }
        (_, Space::Local) => {
            draft.cause(&subject.origin, "a local array starts with arbitrary contents");
            draft.cause(&first_store(scene, access.as_ref()).map(|store| store.span), "this sets only a part");
            draft.help(format!("to start {} at zero, add `= {{}}` to its declaration", subject.title()));
        }
        (_, Space::Shared) => shared(scene, &subject, access.as_ref(), draft),
        _ => blame_unwritten(scene.locator, &subject, fault.offset, draft),
    }
    draft.settle();
}

/// The first plain assignment to an element of the array, before the read.
fn first_store(scene: &Scene, access: Option<&AccessExpr>) -> Option<Assignment> {
    let root = &access?.root.span;
    let body = root.function()?.body();
    let read =
        scene.places.iter().filter_map(|place| place.statement.as_ref()).find(|statement| body.contains(statement))?;
    body.up_to(read).stores_into(root.first()).into_iter().find(|store| store.operator.is_none())
}

fn shared(scene: &Scene, subject: &Subject, access: Option<&AccessExpr>, draft: &mut Draft) {
    let Some(store) = first_store(scene, access) else {
        let declared = access.and_then(|access| access.root.declaration()).map(|array| array.span().location());
        draft
            .cause(&declared.or(subject.origin.clone()), "shared memory starts with arbitrary contents in every block");
        return draft
            .help(format!("have the block's threads set {} first, and then call `__syncthreads()`", subject.title()));
    };
    let read = scene.statement().map(Span::conditions).unwrap_or_default();
    let guard =
        store.span.conditions().into_iter().find(|guard| guard.exits || read.iter().all(|own| own.span != guard.span));
    match guard {
        Some(guard) if !guard.is_loop => {
            let when = if guard.holds { "fails" } else { "holds" };
            draft.cause(
                &guard.span,
                format!("a thread for which this {when} leaves its part of {} unset", subject.title()),
            );
            draft.cause(&store.span, "");
            draft.help(format!(
                "let those threads store a neutral value, such as 0, or read only the part of {} that was set",
                subject.title()
            ));
        }
        guard => {
            draft.cause(&store.span, format!("this sets only a part of {}", subject.title()));
            draft.cause(
                &guard.map(|guard| guard.span.location()).or_else(|| scene.configured(1)),
                "this decides how much is set",
            );
            draft.help("set every element that is read later; if the block has fewer threads than that, use a loop with a step of `blockDim.x`");
        }
    }
}
