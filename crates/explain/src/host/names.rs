//! What the host's source calls an allocation, and where its numbers come from.

use super::{Frame, Frames};
use crate::source::{Expr, Node, Scope, Span};
use report::Location;

fn without_address(expr: &Expr) -> &Expr {
    match &expr.without_casts().node {
        Node::Prefix("&", inner) => inner,
        _ => expr.without_casts(),
    }
}

fn is_allocator(name: &str) -> bool {
    name.starts_with("cudaMalloc")
        || name.starts_with("cuMemAlloc")
        || matches!(name, "cudaHostAlloc" | "cudaHostRegister")
}

/// The variable that receives an allocation, followed out of helper functions and constructors.
pub fn allocation_name(frames: &Frames) -> Option<String> {
    let first = frames.first()?;
    let Some((_, [target, ..])) = first.call.as_ref().and_then(Expr::call).filter(|(name, _)| is_allocator(name))
    else {
        return holder(first);
    };
    let mut target = without_address(target).clone();
    for caller in &frames.0[1..] {
        let variable = target.declaration();
        let is_returned =
            || target.span.function().is_some_and(|own| own.returns().iter().any(|last| last.has(target.span.first())));
        let outer = match variable.as_ref().map(|variable| variable.scope()) {
            Some(Scope::Parameter(position)) => {
                caller.argument(position).map(|argument| without_address(argument).clone())
            }
            Some(Scope::Member) if target.name().is_some() => {
                return Some(
                    holder(caller).map_or_else(|| target.span.text(), |owner| format!("{owner}.{}", target.span)),
                );
            }
            Some(Scope::Local) if is_returned() => {
                initialized_by(caller).or_else(|| caller.statement()?.assignee()).map(|name| name.expr())
            }
            _ => None,
        };
        match outer {
            Some(outer) => target = outer,
            None => break,
        }
    }
    // The variable of a loop over several pointers names none of them.
    Some(target.span.text()).filter(|_| {
        !target.declaration().is_some_and(|own| {
            (own.is_reference() || own.stars() > 1 && target.span.word_before() != "&" && target.name().is_some())
                && own.scope() == Scope::Local
        })
    })
}

/// The variable whose initializer makes the call, among the several that a statement may declare.
fn initialized_by(frame: &Frame) -> Option<Span> {
    let call = &frame.call.as_ref()?.span;
    let declarations = call.statement()?.declarations();
    Some(declarations.iter().find(|own| own.initializer().is_some_and(|value| value.contains(call)))?.name())
}

fn holder(frame: &Frame) -> Option<String> {
    Some(frame.statement()?.assignee()?.text())
}

/// The byte count of a call that allocates, fills or copies.
pub fn size_argument(call: &Expr) -> Option<&Expr> {
    let (name, arguments) = call.call()?;
    let position = match name.trim_end_matches("Async") {
        "malloc" => 0,
        "cudaMalloc" | "cudaMallocManaged" | "cudaMallocHost" | "cudaHostAlloc" | "cuMemAlloc" => 1,
        "cudaMemcpy" | "cudaMemset" | "cudaMemcpyToSymbol" | "cudaMemcpyFromSymbol" | "memset" | "memcpy" => 2,
        _ => return None,
    };
    arguments.get(position)
}

/// The expression by which host code went through a pointer, preferably the one called `name`.
pub fn host_access(frames: &Frames, name: Option<&str>) -> Option<Location> {
    accessing_code(frames, name).map(|code| code.location()).or_else(|| frames.location())
}

pub fn accessing_code(frames: &Frames, name: Option<&str>) -> Option<Span> {
    let frame = frames.first()?;
    let exprs: Vec<Expr> =
        frame.code.iter().flat_map(Span::statements).flat_map(|statement| statement.subexpressions()).collect();
    let is_access = |expr: &&Expr| match &expr.node {
        Node::Index(..) | Node::Prefix("*", _) => expr.span.word_before() != "&",
        Node::Member(owner, _) => owner.span.word_after() == "->",
        _ => false,
    };
    let accesses = || exprs.iter().filter(is_access);
    let named =
        accesses().find(|access| name.is_some_and(|name| access.span.text().trim_start_matches('*').starts_with(name)));
    named.or_else(|| crate::source::only(accesses())).map(|access| access.span.clone())
}
