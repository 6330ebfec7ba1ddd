//! Copies and memsets that leave their memory or name the wrong one, and host code that does without a copy.

use explain::call::Call;
use explain::draft::Draft;
use explain::host::{Frames, size_argument, value_origin};
use explain::lifetimes::{blame_free, blame_null};
use explain::sizing::Shortfall;
use explain::source::{Expr, Node};
use explain::subject::{Storage, Subject};
use explain::words::{self, bytes, number};
use model::{CopyProblem, HostBlock, HostCall, Pointer, Side};
use report::Space;

fn name_of(side: Side) -> &'static str {
    if side == Side::Destination { "destination" } else { "source" }
}

fn argument_position(side: Side, api: &str) -> usize {
    let after_pitch = api.contains("2D");
    if side == Side::Destination { 0 } else { 1 + usize::from(after_pitch) }
}

pub fn bad_copy(call: &Call, side: Side, length: u64, problem: &CopyProblem, error: Option<&str>, draft: &mut Draft) {
    match problem {
        CopyProblem::Overrun(pointer) => overrun(call, side, length, pointer, draft),
        CopyProblem::WrongPointer { pointer, other, stated } => {
            wrong_pointer(call, side, pointer, other.as_ref(), stated, draft)
        }
        CopyProblem::Other(reason) => {
            let verdict = if error.is_some() { "is refused" } else { "has no defined result" };
            draft.headline(format!("`{}` {verdict}: {reason}", call.api));
            draft.cause(&call.frames, "");
        }
    }
    draft.note(match error {
        Some(error) => format!("the call returns {error} and does nothing"),
        None => "on a GPU this call may well return cudaSuccess".into(),
    });
}

fn host_buffer(call: &Call, argument: Option<&Expr>, block: &HostBlock) -> Subject {
    let mut subject = Subject::new(block.size, Space::Host, Storage::Allocated);
    let root = argument.map(Expr::root);
    let variable = root.and_then(Expr::declaration);
    let recorded = block.allocated.clone().map(|stack| call.locator.frames(&HostCall::new("malloc", stack)));
    let written = root.map(value_origin).filter(|origin| root.is_some_and(|root| *origin != root.span));
    let allocation = written.as_ref().and_then(|origin| origin.statement()?.calls("malloc").pop());
    subject.size = allocation.as_ref().and_then(size_argument).map(Expr::expansion).unwrap_or_default();
    subject.origin = recorded.as_ref().and_then(Frames::location).or(written.map(|origin| origin.location()));
    subject.whereabouts = call.locator.at(subject.origin.as_ref());
    subject.name = root.map(|root| root.span.text());
    subject.take_type(variable.as_ref().filter(|variable| variable.rank() > 0));
    subject
}

fn overrun(call: &Call, side: Side, length: u64, pointer: &Pointer, draft: &mut Draft) {
    let argument = call.argument(argument_position(side, call.api));
    let (mut subject, offset) = match pointer {
        Pointer::Known { allocation, offset } => {
            (Subject::of_allocation(call.locator, allocation, argument.map(|own| &own.span)), i128::from(*offset))
        }
        Pointer::Host { address, block: Some(block) } => {
            (host_buffer(call, argument, block), i128::from(*address) - i128::from(block.base))
        }
        _ => {
            return draft.headline(format!(
                "`{}` of {} runs past the end of its {}",
                call.api,
                bytes(length),
                name_of(side)
            ));
        }
    };
    subject.name = subject.name.or(argument.map(|own| own.root().span.text()));
    let (verb, end) = (if side == Side::Destination { "writes" } else { "reads" }, offset + i128::from(length));
    let beyond = if offset < 0 {
        subject.position(offset)
    } else {
        format!("{} past the end of {}", bytes(end - i128::from(subject.bytes)), subject.title())
    };
    draft.headline(format!("`{}` {verb} {beyond}", call.api));
    let start =
        if offset == 0 { String::new() } else { format!(", starting at element {}", number(subject.index(offset))) };
    draft.primary(&call.frames, format!("{verb} {}{start}", subject.amount(length)));
    subject.describe(draft);
    subject.mark(offset as i64..end as i64, draft);
    if matches!(pointer, Pointer::Host { .. }) && argument.and_then(|own| blame_holder(own, draft)).is_some() {
        return;
    }
    let shortfall =
        Shortfall { subject: &subject, size: &subject.size, given: subject.bytes.into(), needed: end, is_total: true };
    if shortfall.explain(draft).is_some() {
        return;
    }
    let size = call.frames.call().and_then(size_argument);
    if let Some(size) = size.filter(|size| is_scaled_twice(size)) {
        draft.cause(&size.span, "this multiplies by `sizeof` twice");
        return draft.help(format!("copy at most {}", bytes(subject.bytes)));
    }
    if offset != 0 {
        draft.cause(
            &call.location_of(argument_position(side, call.api)),
            format!("this points {} into it", subject.elements(subject.index(offset))),
        );
        if argument.is_some_and(|argument| {
            argument.expansion().iter().skip(1).chain([argument]).any(|part| part.span.has("sizeof"))
                && subject.element > 1
        }) {
            draft.help("an offset that is added to a pointer counts elements, not bytes");
        }
    }
    subject.blame_size(draft);
    size.inspect(|size| draft.blame_value(size, &call.frames, bytes(length)));
    argument.filter(|_| offset != 0).inspect(|argument| draft.trace_back(argument, &call.frames));
    let room = bytes((i128::from(subject.bytes) - offset.max(0)).max(0));
    draft.help(format!(
        "the call and the size of {} disagree, and the run does not tell which is wrong: there is room for {room} of its {}",
        subject.title(),
        number(length)
    ));
}

/// The argument is the address of a pointer or a vector, and not that of its elements.
fn blame_holder(argument: &Expr, draft: &mut Draft) -> Option<()> {
    let address = argument.without_casts();
    let Node::Prefix("&", holder) = &address.node else { return None };
    let variable = holder.declaration().filter(|variable| variable.dimensions().is_empty())?;
    let elements = if variable.stars() > 0 {
        holder.span.text()
    } else if variable.specifiers().has("vector") || variable.specifiers().has("host_vector") {
        format!("{}.data()", holder.span)
    } else {
        return None;
    };
    draft.cause(&address.span, format!("this is where `{}` is kept, not where its elements are", holder.span));
    draft.help(format!("pass `{elements}`"));
    draft.fix("pass the elements, not their holder", [address.span.replaced_by(elements)]);
    Some(())
}

fn is_scaled_twice(size: &Expr) -> bool {
    let has_sizeof =
        |factor: &Expr| factor.expansion().iter().any(|part| part.span.has("sizeof") && !part.span.has("/"));
    matches!(&size.node, Node::Binary("*", left, right) if has_sizeof(left) && has_sizeof(right))
}

fn wrong_pointer(call: &Call, side: Side, pointer: &Pointer, other: Option<&Pointer>, stated: &str, draft: &mut Draft) {
    let position = argument_position(side, call.api);
    let (argument, location) = (call.argument(position), call.location_of(position));
    let named = argument.map(|argument| format!(" `{}`", argument.span)).unwrap_or_default();
    let title = format!("the {}{named} of `{}`", name_of(side), call.api);
    let address_of = argument.and_then(|argument| match &argument.without_casts().node {
        Node::Prefix("&", inner) => inner.declaration().filter(|variable| variable.stars() > 0).map(|_| &inner.span),
        _ => None,
    });
    match (pointer, address_of) {
        (Pointer::Null, _) => {
            draft.headline(format!("{title} is a null pointer"));
            argument.inspect(|argument| blame_null(call.locator, argument, &call.frames, draft));
        }
        (Pointer::Known { allocation, .. }, _) if allocation.freed.is_some() => {
            let subject = Subject::of_allocation(call.locator, allocation, None);
            draft.headline(format!("{title} has been freed"));
            subject.describe(draft);
            blame_free(call.locator, allocation, &subject, draft);
        }
        (Pointer::StandIn(symbol), _) => {
            let name = words::identifier(symbol);
            let function = if side == Side::Destination { "cudaMemcpyToSymbol" } else { "cudaMemcpyFromSymbol" };
            draft.headline(format!("{title} is the host's stand-in for the device variable `{name}`"));
            draft.cause(&location, "this is not the variable's address on the device");
            draft.help(format!("use `{function}`, or the address that `cudaGetSymbolAddress` gives"));
        }
        (Pointer::Wild(address), _) => {
            draft.headline(format!("{title} is {address:#x}, which is in no allocation"));
            draft.cause(&location, "");
            argument
                .filter(|own| {
                    own.root().declaration().is_some_and(|own| own.assignments().is_empty() && !own.escapes())
                })
                .inspect(|unset| blame_null(call.locator, unset, &call.frames, draft));
        }
        (Pointer::Host { .. }, Some(variable)) => {
            draft.headline(format!("{title} is the address of the pointer itself, on the host"));
            draft.cause(&location, format!("this is where `{variable}` is kept, not where it points"));
            draft.help(format!("drop the `&`: pass `{variable}`"));
            draft.fix(
                "pass the pointer, not its address",
                [argument.and_then(|own| own.span.replaced_by(variable.text()))],
            );
        }
        _ => wrong_direction(call, side, [Some(pointer), other], stated, &title, draft),
    }
}

fn wrong_direction(
    call: &Call,
    side: Side,
    [own, other]: [Option<&Pointer>; 2],
    stated: &str,
    title: &str,
    draft: &mut Draft,
) {
    let place =
        |pointer: Option<&Pointer>| pointer.map(|pointer| if pointer.is_on_device() { "Device" } else { "Host" });
    let (to, from) = if side == Side::Destination { (place(own), place(other)) } else { (place(other), place(own)) };
    let memory = place(own).unwrap_or_default().to_lowercase();
    let (Some(to), Some(from), false) = (to, from, stated.is_empty()) else {
        draft.headline(format!("{title} is in {memory} memory"));
        draft.cause(&call.location_of(argument_position(side, call.api)), "");
        return draft.help(if memory == "host" {
            "pass a pointer from `cudaMalloc` here"
        } else {
            "pass a pointer to host memory here"
        });
    };
    draft.headline(format!("{title} is in {memory} memory, but the call says `{stated}`"));
    let direction = call.frames.call().and_then(|call| call.span.find(stated).pop());
    let actual = format!("the pointers go from the {} to the {}", from.to_lowercase(), to.to_lowercase());
    if to == from {
        draft.cause(
            &call.location_of(argument_position(side, call.api)),
            format!("both pointers are in {memory} memory"),
        );
        draft.help(format!(
            "pass the {} pointer here, or say `cudaMemcpy{from}To{to}`",
            if memory == "host" { "device" } else { "host" }
        ));
    } else {
        draft.fix(
            "say the direction that the pointers go in",
            [direction.as_ref().and_then(|own| own.replaced_by(format!("cudaMemcpy{from}To{to}")))],
        );
        draft.cause(&direction.map(|word| word.location()).or_else(|| call.frames.location()), actual);
        draft.help(format!("the destination comes first: say `cudaMemcpy{from}To{to}`, or swap the two pointers"));
    }
}
