//! A free that is given the wrong pointer.

use emulator::{Object, Target};
use explain::call::Call;
use explain::draft::Draft;
use explain::host::value_origin;
use explain::lifetimes::{blame_free, freeing_call};
use explain::scene::Scene;
use explain::subject::Subject;
use explain::words::{self, bytes, number};
use model::Pointer;
use report::Role;
use std::sync::Arc;

pub fn invalid_free(call: &Call, pointer: &Pointer, error: &str, draft: &mut Draft) {
    let (argument, api) = (call.argument(0), call.api);
    let given = argument.map_or_else(|| "a pointer".into(), |argument| format!("`{}`", argument.span));
    let outcome =
        if error.is_empty() { "the host's allocator crashes on it".into() } else { format!("returns {error}") };
    draft.primary(&call.frames, outcome);
    let (problem, help) = match pointer {
        Pointer::Known { allocation, offset } => {
            let subject = Subject::of_allocation(call.locator, allocation, argument.map(|own| &own.span));
            subject.describe(draft);
            if allocation.freed.is_some() {
                blame_free(call.locator, allocation, &subject, draft);
                draft.cause(&call.frames, "");
                draft.fix("free it only once", [call.frames.call().and_then(|own| own.span.removal())]);
                return draft.headline(format!("`{api}` frees {} a second time", subject.title()));
            }
            if *offset != 0 {
                draft.fix("free only the allocation itself", [call.frames.call().and_then(|own| own.span.removal())]);
            }
            let maker = allocation.allocated.as_ref().map(|made| made.api);
            match (offset, maker) {
                (_, None) => ("a device variable".into(), "a `__device__` variable is never freed".into()),
                (0, Some(maker)) => {
                    let right = freeing_call(allocation);
                    let callee = call.frames.call().map(|own| own.span.first_token());
                    draft.fix(format!("free it with `{right}`"), [callee.and_then(|own| own.replaced_by(right))]);
                    (format!("from `{maker}`"), format!("free it with `{right}`"))
                }
                _ => (
                    format!("{} from the start of {}", bytes(*offset), subject.title()),
                    format!("free only {} itself, the pointer that the allocation returned", subject.title()),
                ),
            }
        }
        Pointer::Host { .. } if argument.is_some_and(|own| own.without_casts().span.first() == "&") => {
            ("the address of a host variable".into(), "drop the `&`".into())
        }
        Pointer::Host { .. } => (
            "ordinary host memory".into(),
            "memory from `malloc` goes to `free`, and memory from `new` to `delete`".into(),
        ),
        Pointer::StandIn(symbol) => (
            format!("the device variable `{}`", words::identifier(symbol)),
            "a `__device__` variable is never freed".into(),
        ),
        Pointer::Null | Pointer::Wild(_) => {
            ("in no allocation".into(), "set a pointer to `nullptr` until it is allocated".to_owned())
        }
    };
    draft.headline(format!("`{api}` is given {given}, which is {problem}"));
    draft.cause(&call.frames, "");
    draft.cause(
        &argument.map(value_origin).filter(|origin| argument.is_some_and(|own| own.span != *origin)),
        "it comes from here",
    );
    draft.help(help);
}

pub fn invalid_device_free(scene: &Scene, address: u64, object: Option<&Arc<Object>>, draft: &mut Draft) {
    draft.primary(&scene.location(), scene.in_thread());
    draft.note(scene.pattern("run into this"));
    let Some(object) = object else {
        return draft.headline(format!("`{}` frees {address:#x}, which did not come from device `malloc`", scene.name));
    };
    let subject = scene.subject(&Target::Object(object.clone()), &Default::default(), 1);
    subject.describe(draft);
    let (problem, help) = match object.heap_release() {
        Some(release) => {
            let place = scene.locator.place(&release.kernel, &release.stack);
            draft.relate(Role::Freed, &place, format!("first freed here, by {}", scene.thread(release.thread)));
            (format!("{} a second time", subject.title()), "let one thread free each block, once")
        }
        None if object.heap_origin().is_none() => (
            format!("{}, which did not come from device `malloc`", subject.title()),
            "memory from `cudaMalloc` is freed by the host, with `cudaFree`",
        ),
        None => {
            let distance = number(i128::from(address) - i128::from(object.base()));
            (
                format!("a pointer {distance} bytes into {}", subject.title()),
                "pass `free` the very pointer that `malloc` returned",
            )
        }
    };
    draft.headline(format!("`{}` frees {problem}", scene.name));
    draft.cause(&scene.location(), "");
    draft.help(help);
}
