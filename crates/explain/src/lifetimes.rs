//! Why a pointer holds no allocation, or one that was freed too early.

use crate::draft::{Draft, Locator};
use crate::host::{Frames, allocation_name};
use crate::source::{Declaration, Expr, FunctionText, Scope, Span};
use crate::subject::Subject;
use model::{Allocation, MemoryKind};
use report::Role;

const ALLOCATORS: [&str; 5] =
    ["cudaMalloc", "cudaMallocManaged", "cudaMallocHost", "cudaMallocAsync", "cudaMallocPitch"];

/// The calls in `code` that allocate into `variable`.
fn allocations_into(variable: &Declaration, code: &Span) -> Vec<Expr> {
    let mut calls: Vec<Expr> = ALLOCATORS.iter().flat_map(|name| code.calls(name)).collect();
    calls.retain(|call| {
        call.call().and_then(|(_, arguments)| arguments.first()?.root().declaration()).as_ref() == Some(variable)
    });
    calls
}

/// Follows a parameter to what the callers passed for it.
fn outermost<'a>(mut pointer: &'a Expr, frames: &'a Frames) -> &'a Expr {
    for caller in frames.0.iter().skip(1) {
        let Some(Scope::Parameter(position)) = pointer.declaration().map(|variable| variable.scope()) else { break };
        pointer = caller.argument(position).map_or(pointer, Expr::root);
    }
    pointer
}

/// Finds why a host variable that was given to a call holds no allocation.
pub fn blame_null(locator: Locator, passed: &Expr, frames: &Frames, draft: &mut Draft) {
    let pointer = outermost(passed.root(), frames);
    let name = pointer.span.text();
    let mut failures = locator.cache.failed_allocations.iter().rev().map(|(call, error)| (locator.frames(call), error));
    if let Some((failed, error)) = failures.find(|(failed, _)| allocation_name(failed).as_ref() == Some(&name)) {
        draft.cause(&failed, format!("this failed with {error}"));
        return draft.help("check the status of the allocation, and ask for less");
    }
    let Some(variable) = pointer.declaration().filter(|_| pointer.name().is_some()) else {
        return draft.cause(&pointer.span, "this is null");
    };
    let by_value = variable.uses().into_iter().flat_map(|usage| usage.passed_to()).find_map(|parameter| {
        let call = allocations_into(&parameter, &parameter.reach()).pop().filter(|_| !parameter.is_reference())?;
        Some((parameter, call))
    });
    let own = allocations_into(&variable, &variable.reach());
    let reset = variable
        .assignments()
        .into_iter()
        .skip(usize::from(variable.initializer().is_some()))
        .rfind(|last| last.span.is_before(&pointer.span));
    if let Some((parameter, call)) = by_value {
        draft.cause(&parameter.span(), format!("this is a copy of `{name}`"));
        draft.cause(&call.span, format!("so this sets only the copy, and `{name}` stays as it was"));
        draft.fix("take the pointer by reference", [parameter.name().preceded_by("&")]);
        draft.help(format!(
            "take the pointer by reference, as `{} {}&{}`, or return it",
            parameter.specifiers(),
            "*".repeat(parameter.stars()),
            parameter.name()
        ));
    } else if let Some(reset) = reset {
        draft.cause(&reset.span, format!("`{name}` is last set here"));
    } else if let Some(later) = own.iter().find(|call| pointer.span.is_before(&call.span)).filter(|_| own.len() == 1) {
        draft.cause(&later.span, format!("`{name}` is allocated only afterwards"));
        draft.help(format!("allocate `{name}` before line {}", pointer.span.line()));
    } else if let Some(call) = own.first() {
        let around = pointer.span.conditions();
        let skips = call.span.conditions().into_iter().find(|own| around.iter().all(|shared| shared.span != own.span));
        draft.cause(&skips.map(|condition| condition.span), format!("`{name}` is allocated only on one side of this"));
    } else if variable.escapes() || variable.scope() != Scope::Local && variable.scope() != Scope::Global {
        draft.cause(&variable.span(), format!("`{name}` is declared here"));
    } else {
        draft.cause(&variable.span(), format!("`{name}` is never given to `cudaMalloc`"));
        draft.help(format!("allocate it first, with `cudaMalloc(&{name}, count * sizeof({}))`, and copy in any data that is read from it", variable.element_type()));
    }
    draft.cause(&passed.span, "passed here");
}

/// The parameter by which the statement that ran a destructor copied its object.
fn by_value_parameter(destructor: &FunctionText, frames: &Frames) -> Option<Declaration> {
    let class = destructor.name().text();
    let copies = |parameter: &Declaration| {
        parameter.base_type().split('<').next() == Some(&class) && parameter.rank() == 0 && !parameter.is_reference()
    };
    let exprs: Vec<Expr> = frames.0.get(1)?.code.as_ref()?.statements().iter().flat_map(Span::subexpressions).collect();
    let callees = exprs.iter().filter_map(|expr| Some(expr.span.functions_named(expr.call()?.0))).flatten();
    callees.flat_map(|callee| callee.parameters()).find(copies)
}

/// Finds why an allocation was freed before its last use.
pub fn blame_free(locator: Locator, allocation: &Allocation, subject: &Subject, draft: &mut Draft) {
    let Some(frames) = allocation.freed.as_ref().map(|call| locator.frames(call)) else { return };
    let is_own_line = frames.location().is_some() && frames.location() == draft.finding.location;
    draft.relate(Role::Freed, &frames, if is_own_line { "an earlier run of this line freed it" } else { "freed here" });
    let function = frames.first().and_then(|frame| frame.code.as_ref()?.function());
    let is_explicit = frames.call().is_some_and(|call| call.span.text().contains("ree"));
    let line = |location: Option<report::Location>| location.map(|location| (location.file, location.line));
    // A helper that both allocates and frees is called from different lines.
    let lines = |frames: &Frames| Vec::from_iter(frames.0.iter().map(|frame| line(frame.location.clone())));
    let is_one_statement = || {
        let callers = allocation.allocated.as_ref().map(|call| lines(&locator.frames(call)));
        frames.location().is_some()
            && line(frames.location()) == line(subject.origin.clone())
            && callers.is_none_or(|own| own == lines(&frames))
    };
    if let Some(destructor) = function.filter(FunctionText::is_destructor) {
        let class = destructor.name();
        match by_value_parameter(&destructor, &frames) {
            Some(parameter) => {
                draft.cause(
                    &parameter.span(),
                    "this copies the object, and the copy's destructor frees the memory that both share",
                );
                let mended = if parameter.name().function().is_some_and(|own| own.is_kernel()) {
                    "pass the raw pointer to the kernel".into()
                } else {
                    draft.fix("take it by reference", [parameter.name().preceded_by("&")]);
                    format!("take it by reference, as `{} &{}`", parameter.specifiers(), parameter.name())
                };
                draft.help(format!("{mended}, and forbid copies with `{class}(const {class} &) = delete;`"));
            }
            None => {
                draft.help(format!("keep the `{class}` alive until the last use of its memory, and do not copy it"))
            }
        }
        draft.cause(&frames.0.get(1).and_then(|caller| caller.location.clone()), "the destructor runs here");
    } else if !is_explicit && is_one_statement() {
        draft.cause(&frames, "the owner is a temporary, which ends with this statement");
        draft.help("keep the container in a variable for as long as its pointer is used");
        keep_temporary(&frames, draft);
    } else if !is_explicit && frames.first().is_some_and(|frame| frame.code.is_none() || frame.call.is_some()) {
        draft.cause(&frames, "");
        draft.help(format!("keep {} alive and unresized until the last use of its pointer", subject.title()));
    } else {
        draft.cause(&frames, "");
        draft.help(format!("free {} once, after its last use", subject.title()));
    }
}

/// Offers to give the container whose `data()` a statement takes a variable of its own.
fn keep_temporary(frames: &Frames, draft: &mut Draft) -> Option<()> {
    let statement = frames.first()?.statement()?;
    let owners = statement.calls("data").into_iter().map(|call| call.root().clone());
    let owner = crate::source::only(owners.filter(|owner| owner.call().is_some()))?.span;
    let name = format!("{}_owner", statement.assignee()?.last());
    let edits = [statement.statement_before(&format!("auto {name} = {owner};")), owner.replaced_by(name)];
    draft.fix("keep the container in a variable", edits);
    Some(())
}

/// In the API that made the allocation.
pub fn freeing_call(allocation: &Allocation) -> &'static str {
    let by_driver = allocation.allocated.as_ref().is_some_and(|made| made.api.starts_with("cuMem"));
    match (by_driver, allocation.kind == MemoryKind::Pinned) {
        (true, true) => "cuMemFreeHost",
        (true, false) => "cuMemFree",
        (false, true) => "cudaFreeHost",
        (false, false) => "cudaFree",
    }
}
