//! A race in a Triton kernel, whose author writes programs and never sees a thread.

use super::{Missing, Race};
use emulator::{AccessKind, Target};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Expr, Node};
use explain::triton::{self, MemoryCall, verb};
use report::{Role, Severity};

/// Writes nothing for a race in shared memory, which only Triton's compiler can have made.
pub fn explain(scene: &Scene, race: &Race, draft: &mut Draft) -> Option<()> {
    (scene.is_triton() && matches!(race.target, Target::Object(_))).then_some(())?;
    let access = scene.access(race.access, Some(&race.target), None);
    let subject = scene.subject(&race.target, &access, race.size);
    let (name, element, parameter) =
        (&scene.name, subject.element_at(race.offset), scene.parameter_of(access.address.as_ref()));
    let sides = [
        (race.access, scene.fault.thread, scene.places.first().cloned()),
        (race.other_access, race.other_thread, scene.place(&[race.other_site])),
    ];
    let calls = sides.clone().map(|(kind, _, place)| MemoryCall::find(place?.statement.as_ref()?, kind, parameter));
    let places = [0, 1].map(|side| {
        calls[side].as_ref().map(|call| call.span.location()).or(sides[side].2.clone().map(|own| own.location))
    });
    let is_one_program = scene.fault.thread.block == race.other_thread.block;
    let loader = sides.iter().position(|(kind, ..)| *kind == AccessKind::Read);
    let storer = loader.map_or(0, |loader| 1 - loader);
    draft.headline(match (is_one_program, loader) {
        (true, Some(_)) => {
            format!("a program of `{name}` may store {element} while some of its warps have yet to load it")
        }
        (true, None) => format!("a program of `{name}` stores different values to {element}, in no fixed order"),
        (false, Some(_)) => format!("one program of `{name}` loads {element} while another stores it"),
        (false, None) => format!("two programs of `{name}` store {element} at the same time"),
    });
    let labels = sides.clone().map(|(kind, thread, _)| match is_one_program {
        true => format!("warp {} of {} {}s it", thread.thread / 32, scene.thread(thread), verb(kind)),
        false => format!("{} {}s it", scene.thread(thread), verb(kind)),
    });
    if places[0] == places[1] {
        draft.primary(&places[0], labels.join(", and "));
        draft.relate(Role::OtherAccess, &places[1], "");
    } else {
        draft.primary(&places[storer], &labels[storer]);
        draft.relate(Role::OtherAccess, &places[1 - storer], &labels[1 - storer]);
    }
    subject.describe(draft);
    subject.mark(race.offset as i64..(race.offset + u64::from(race.size)) as i64, draft);
    draft.cause(&places[storer], "");

    let store = calls[storer].as_ref();
    let is_store_first = loader.is_some_and(|loader| {
        places[storer].as_ref().map(|own| own.line) < places[loader].as_ref().map(|own| own.line)
    });
    if is_one_program && is_store_first {
        draft.headline(format!("a program of `{name}` may load {element} before another of its warps has stored it"));
    }
    let help = match (race.missing, store.and_then(atomic_form)) {
        (Missing::VolatileFlag | Missing::Precheck, _) => {
            draft.finding.severity = Severity::Warning;
            "the load may be out of date by the time it is used; that is harmless only if an atomic decides what happens".into()
        }
        _ if is_one_program && places[0] != places[1] => {
            "a program's warps run at their own pace: put `tl.debug_barrier()` between the two".into()
        }
        _ if is_one_program => "several elements of the block have this address: make the offsets distinct, or use `tl.atomic_add`".into(),
        (Missing::ReleaseFence { .. } | Missing::AcquireFence { .. } | Missing::Scope, _) => {
            "the lock or flag does not order this access: call `tl.debug_barrier()` before releasing it, and leave its atomics at `sem=\"acq_rel\"` and `scope=\"gpu\"`".into()
        }
        (_, Some(atomic)) => format!("programs run in any order, so updates are lost: use {atomic}"),
        _ if store.is_some_and(|store| !triton::uses(&store.pointer, "program_id") && !triton::uses(&store.pointer, "load")) && loader.is_none() => {
            "the address does not depend on `tl.program_id`, so every program has the same: give each its own elements, or use `tl.atomic_add` for a sum".into()
        }
        _ if loader.is_none() => "the last store wins, and which one that is varies: check the offsets, strides and mask, or use `tl.atomic_add` for a sum".into(),
        _ => "programs run in any order, and cannot wait for each other: store to another tensor, or use two launches".into(),
    };
    draft.help(help);
    if let Some(call) = &calls[0] {
        scene.show_steps(
            &call.pointer,
            access.address.as_ref(),
            scene.fault.thread.block,
            subject.address_at(race.offset),
            draft,
        );
    }
    draft.settle();
    Some(())
}

/// The atomic that does what a store does with a load from its own pointer.
fn atomic_form(store: &MemoryCall) -> Option<String> {
    let (value, pointer) = (store.value.as_ref()?, store.pointer.span.text());
    let is_old = |expr: &Expr| {
        let mut code = triton::steps(expr).into_iter().chain([expr.span.clone()]);
        code.any(|code| {
            let loads = MemoryCall::all(&code.statement().unwrap_or(code.clone()), AccessKind::Read);
            loads.iter().any(|load| code.contains(&load.span) && load.pointer.span.text() == pointer)
        })
    };
    is_old(value).then_some(())?;
    let mask = store.mask.as_ref().map(|mask| format!(", mask={}", mask.span)).unwrap_or_default();
    Some(match &value.node {
        Node::Binary("+", left, right) if is_old(left) != is_old(right) => {
            format!("`tl.atomic_add({pointer}, {}{mask})`", if is_old(left) { &right.span } else { &left.span })
        }
        _ if value.span.has("maximum") => "`tl.atomic_max`".into(),
        _ if value.span.has("minimum") => "`tl.atomic_min`".into(),
        _ => "`tl.atomic_add`, or another atomic, in place of the load and the store".into(),
    })
}
