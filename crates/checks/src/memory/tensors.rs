//! An access outside a tensor: by a kernel, or by one of PyTorch's operators through a bad index.

use emulator::{AccessKind, MemoryFault};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Expr, Span};
use explain::subject::Subject;
use explain::tensors;
use explain::triton::{self, MemoryCall};
use explain::values::Chain;
use explain::words::{count, number};
use model::{BadIndex, Tensor, Value};
use report::Role;

/// Writes nothing unless the launch was given the object as a tensor.
pub fn overrun(scene: &Scene, memory: &MemoryFault, draft: &mut Draft) -> Option<()> {
    let access = scene.access(memory.access, memory.target.as_ref(), memory.argument_offset);
    let subject = scene.subject(memory.target.as_ref()?, &access, memory.size);
    let tensor = subject.tensor.as_ref()?;
    // A wide access may start inside.
    let (start, bytes) = (i128::from(memory.offset), i128::from(subject.bytes));
    let offset = if start < bytes && start + i128::from(memory.size) > bytes { bytes } else { start };
    let is_in_storage = (0..bytes).contains(&offset);
    let verb = if scene.is_triton() { triton::verb(memory.access) } else { explain::scene::verb(memory.access) };
    let (element, title) = (subject.element_at(offset), subject.title());
    draft.headline(format!(
        "`{}` {verb}s {element}, outside {title}, whose shape is {}",
        scene.name,
        tensors::shape(tensor)
    ));
    draft.note(scene.pattern(&format!("{verb} outside it")));
    subject.describe(draft);
    subject.mark(memory.reach.clone(), draft);
    if is_in_storage {
        draft.note(format!(
            "{title} is a view, and the access lands in other elements of its storage, so no GPU would object"
        ));
    }
    let parameter = scene.parameter_of(access.address.as_ref());
    let call = scene
        .statement()
        .filter(|_| scene.is_triton())
        .and_then(|code| MemoryCall::find(code, memory.access, parameter));
    draft.primary(&call.as_ref().map(|call| call.span.location()).or(access.location.clone()), scene.in_thread());
    let is_misread = ignores_strides(scene, tensor, call.as_ref());
    if is_misread {
        draft.cause(&call.as_ref().map(|call| call.pointer.span.location()).or(access.location.clone()), "");
        draft.cause(&scene.host, format!("{title} is not contiguous"));
        draft.help(format!(
            "the kernel is not told that the strides of {title} are {}: pass `{name}.stride(...)` and index with those, or pass `{name}.contiguous()`",
            tensors::strides(tensor),
            name = subject.variable()
        ));
    }
    match (&call, &scene.own, &access.address) {
        (Some(call), ..) => {
            if !is_misread {
                blame_mask(scene, call, memory.access, &subject, draft);
            }
            scene.show_steps(
                &call.pointer,
                access.address.as_ref(),
                scene.fault.thread.block,
                subject.address_at(offset),
                draft,
            );
        }
        (None, Some((slicer, _)), Some(address)) if !scene.is_triton() => {
            Chain::new(scene, slicer.replay).show_address(address, &subject, |_| false, draft);
        }
        _ => {}
    }
    Some(())
}

/// Whether the tensor is not contiguous, and the address cannot have been made from its strides.
fn ignores_strides(scene: &Scene, tensor: &Tensor, call: Option<&MemoryCall>) -> bool {
    let arguments = || scene.described().into_iter().flat_map(|own| &own.arguments);
    let words = || scene.launch.arguments.as_chunks().0.iter().map(|word| u64::from(u32::from_le_bytes(*word)));
    let is_used = |stride: u64| match call {
        Some(call) => arguments().any(|own| {
            matches!(own.value, Value::Integer(value) if value as u64 == stride)
                && triton::uses(&call.pointer, own.name)
        }),
        None => words().any(|word| word == stride),
    };
    !tensor.is_contiguous() && tensor.axes.iter().any(|&(size, stride)| size > 1 && stride != 1 && !is_used(stride))
}

fn blame_mask(scene: &Scene, call: &MemoryCall, kind: AccessKind, subject: &Subject, draft: &mut Draft) {
    let (verb, title) = (triton::verb(kind), subject.title());
    let is_loaded = triton::steps(&call.pointer).iter().chain([&call.pointer.span]).any(|step| step.has("load"));
    if call.is_block {
        draft.cause(&call.span, "");
        draft.help(format!("give this {verb} a `boundary_check` for each axis that its block can overhang, and check its `shape` and `strides` against those of {title}"));
    } else if let Some(mask) = &call.mask {
        let made = triton::steps(mask).into_iter().next().filter(|_| mask.name().is_some());
        let place = made.unwrap_or(mask.span.clone());
        let inclusive = place.find("<=").into_iter().next();
        draft.cause(&place, "this mask lets the element through");
        draft.cause(&call.pointer.span, "");
        draft.cause(&scene.host, "");
        draft.help(match inclusive {
            Some(_) => "`<=` admits an index that equals the length; a mask for the end of an axis needs `<`".into(),
            None if is_loaded => format!("the address comes from loaded values, which the mask does not keep within {title}"),
            None => format!("the mask does not keep the {verb} within {title}: it must bound each axis, by this tensor's own sizes, and the strides must be its own too"),
        });
    } else if is_loaded {
        draft.cause(&call.span, format!("this {verb} has no mask"));
        draft.help(format!(
            "the address comes from loaded values: check those, or mask the ones that lead outside {title}"
        ));
    } else {
        draft.cause(&call.span, format!("this {verb} has no mask"));
        draft.help(match fitting_mask(call) {
            Some(mask) => format!("if the block overhangs {title}, add `mask={}`, as line {} does", mask.span, mask.span.line()),
            None => format!("if the block overhangs {title}, add a `mask=` that leaves out the offsets past its end; otherwise check the grid and the strides"),
        });
        scene.blame_configuration(0, "", draft);
    }
}

/// The mask of another access whose pointer is made from the same offsets.
fn fitting_mask(call: &MemoryCall) -> Option<Expr> {
    let body = call.span.function()?.body();
    let offsets = |call: &MemoryCall| -> Vec<Span> {
        triton::steps(&call.pointer).into_iter().filter(|step| step.has("arange")).collect()
    };
    let others = [AccessKind::Read, AccessKind::Write].into_iter().flat_map(|kind| MemoryCall::all(&body, kind));
    others.filter(|other| !offsets(call).is_empty() && offsets(other) == offsets(call)).find_map(|other| other.mask)
}

pub fn bad_index(call: &Call, bad: &BadIndex, draft: &mut Draft) {
    let [indexes, indexed] = [&bad.indexes, &bad.indexed].map(|own| Some(own.name).filter(|name| !name.is_empty()));
    let (target, source) = (
        indexed.map_or("its input".into(), |name| format!("`{name}`")),
        indexes.map_or("the tensor of indexes".into(), |name| format!("`{name}`")),
    );
    let (least, most) = (number(bad.allowed.start), number(bad.allowed.end - 1));
    let holder = tensors::element(indexes, &bad.position) + if indexes.is_none() { " of the indexes" } else { "" };
    draft.headline(format!(
        "`{}` is given the index {}, but axis {} of {target} has size {}",
        call.api,
        number(bad.value),
        bad.axis,
        number(bad.allowed.end)
    ));
    draft.primary(&call.frames, format!("{holder} is {}", number(bad.value)));
    draft.note(format!(
        "indexes must be from {least} to {most}; that fails for {} of {}",
        number(bad.count),
        count(bad.indexes.tensor.elements(), "value")
    ));
    draft.note(format!("{source} is {}", tensors::describe(&bad.indexes.tensor)));
    draft.note(format!("{target} is {}", tensors::describe(&bad.indexed.tensor)));
    draft.note("a GPU says only \"device-side assert triggered\", at some later call");
    let written = bad
        .allocation
        .as_ref()
        .and_then(|own| own.writes.last())
        .map(|write| call.locator.frames(&write.call).location());
    draft.relate(
        Role::Written,
        &written.flatten().filter(|own| Some(own) != call.frames.location().as_ref()),
        "the indexes were last written here",
    );
    draft.help(match bad.value {
        value if value == bad.allowed.end => {
            format!("indexes start at 0, so the last is {most}: either they count from 1, or {target} is too small")
        }
        ..0 => "if a negative value marks padding, mask those out or name it as `ignore_index` or `padding_idx`".into(),
        _ => format!("either the indexes are wrong, or {target} is too small for them"),
    });
}
