//! A Triton kernel's source: its loads and stores, and the assignments that lead to them.

use crate::chain::{Address, Part, Term, TermKind};
use crate::draft::Draft;
use crate::launched::Launched;
use crate::source::{Expr, Node, Span, only};
use crate::words::number;
use emulator::AccessKind;
use model::Value;
use report::Role;

const MOST_STEPS: usize = 6;

/// A call of `tl.load`, `tl.store` or an atomic.
#[derive(Clone)]
pub struct MemoryCall {
    pub span: Span,
    pub pointer: Expr,
    /// What it stores or adds.
    pub value: Option<Expr>,
    pub mask: Option<Expr>,
    /// Its pointer is a block pointer or a descriptor, which has bounds in place of a mask.
    pub is_block: bool,
}

pub fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "load",
        AccessKind::Write => "store",
        AccessKind::Atomic => "update",
    }
}

/// The name and the arguments of a call such as `tl.load(...)`.
fn function_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    let Node::Call(callee, arguments) = &expr.node else { return None };
    Some((callee.span.last(), arguments))
}

/// The argument that is given at a position or by a keyword.
pub fn argument<'a>(arguments: &'a [Expr], position: usize, keyword: &str) -> Option<&'a Expr> {
    let named = arguments.iter().find_map(|argument| match &argument.node {
        Node::Assign(None, name, value) if name.name() == Some(keyword) => Some(&**value),
        _ => None,
    });
    named.or(arguments.get(position).filter(|own| !matches!(own.node, Node::Assign(..))))
}

impl MemoryCall {
    fn of(expr: &Expr, kind: AccessKind) -> Option<MemoryCall> {
        let (name, arguments) = function_call(expr)?;
        let mask_position = match (name, kind) {
            ("load", AccessKind::Read) => 1,
            ("store", AccessKind::Write) => 2,
            ("atomic_cas", _) => usize::MAX,
            _ if name.starts_with("atomic_") && kind == AccessKind::Atomic => 2,
            _ => return None,
        };
        let pointer = argument(arguments, 0, "pointer")?.clone();
        let makes_block = |step: &Span| step.has("make_block_ptr") || step.has("make_tensor_descriptor");
        Some(MemoryCall {
            span: expr.span.clone(),
            value: argument(arguments, 1, "value").filter(|_| kind != AccessKind::Read).cloned(),
            mask: argument(arguments, mask_position, "mask").cloned(),
            is_block: steps(&pointer).iter().any(makes_block) || pointer.span.first() == "[",
            pointer,
        })
    }

    /// Those in some code.
    pub fn all(code: &Span, kind: AccessKind) -> Vec<MemoryCall> {
        let exprs: Vec<Expr> = code.statements().iter().flat_map(Span::subexpressions).collect();
        exprs.iter().filter_map(|expr| MemoryCall::of(expr, kind)).collect()
    }

    /// The one in a statement. Of several, it is the one whose pointer comes from `parameter`.
    pub fn find(statement: &Span, kind: AccessKind, parameter: Option<&str>) -> Option<MemoryCall> {
        let calls = MemoryCall::all(statement, kind);
        only(&calls)
            .or_else(|| only(calls.iter().filter(|call| parameter.is_some_and(|name| uses(&call.pointer, name)))))
            .cloned()
    }
}

/// The last statement before `code` that assigns to a name.
fn assignment_before(name: &str, code: &Span) -> Option<Span> {
    let statements = code.function()?.body().up_to(&code.statement()?).statements();
    let assigns = |own: &Span| own.first() == name && matches!(own.first_token().word_after(), "=" | "+=" | "-=");
    statements.into_iter().rfind(|own| assigns(own) && !own.contains(code))
}

/// The assignments that go into an expression, the nearest first.
pub fn steps(expr: &Expr) -> Vec<Span> {
    let (mut found, mut next) = (vec![expr.span.clone()], 0);
    while let Some(code) = found.get(next).cloned() {
        let is_fresh = next > 0 && code.first_token().word_after() == "=";
        let names = code
            .words()
            .skip(usize::from(is_fresh))
            .filter(|word| word.starts_with(|first: char| first.is_alphabetic() || first == '_'));
        for step in names.filter_map(|name| assignment_before(name, &code)) {
            found.extend((!found.contains(&step)).then_some(step));
        }
        next += 1;
    }
    found.split_off(1)
}

/// Whether a name goes into an expression.
pub fn uses(expr: &Expr, name: &str) -> bool {
    expr.span.has(name) || steps(expr).iter().any(|step| step.has(name))
}

impl Launched<'_> {
    /// The name of the parameter that an address came from.
    pub fn parameter_of(&self, address: Option<&Address>) -> Option<&'static str> {
        let TermKind::Argument(position) = address?.root.kind else { return None };
        Some(self.described()?.arguments.get(position)?.name)
    }

    /// Labels the assignments that lead to an expression, with the values that the run gave.
    /// `faulting` is the address of the element in question.
    pub fn show_steps(&self, expr: &Expr, address: Option<&Address>, block: u64, faulting: u64, draft: &mut Draft) {
        let terms: Vec<&Term> = address.iter().flat_map(|own| own.terms()).flat_map(Term::walk).collect();
        // A thread's later elements lie at fixed distances from its first, whose values are the ones in the registers.
        let start = address.and_then(|own| {
            let varying = own.parts.iter().filter(|part| part.term.kind != TermKind::Constant);
            Some(own.root.value? + varying.map(Part::bytes).sum::<Option<i128>>()?)
        });
        let is_shown =
            |term: &&&Term| start == Some(faulting.into()) || !term.walk().into_iter().any(Term::is_thread_index);
        let offset = self.sole_offset(expr, faulting);
        for step in steps(expr).into_iter().take(MOST_STEPS) {
            let is_result = |term: &&&Term| term.definition.as_ref().is_some_and(|own| step.contains(own));
            let mut values: Vec<String> =
                terms.iter().filter(is_result).filter(is_shown).filter_map(|term| term.shown()).collect();
            values.dedup();
            let exact = offset.filter(|(name, _)| assignment_before(name, &expr.span).as_ref() == Some(&step));
            let result = exact
                .map(|(_, value)| number(value))
                .or(only(values))
                .map(|value| format!("{} = {value}", step.first()));
            let inputs = self.known_inputs(&step, block).join(", ");
            let label = match (result, inputs.is_empty()) {
                (Some(result), false) if step.subexpressions().iter().any(|own| own.operator().is_some()) => {
                    format!("{result}, from {inputs}")
                }
                (Some(result), _) => result,
                (None, false) => format!("with {inputs}"),
                (None, true) => format!("`{}` is made here", step.first()),
            };
            draft.relate(Role::Value, &step, label);
        }
    }

    /// In `x_ptr + offsets`, the address itself tells what `offsets` is.
    fn sole_offset<'e>(&self, pointer: &'e Expr, address: u64) -> Option<(&'e str, i64)> {
        let Node::Binary("+", start, offset) = &pointer.node else { return None };
        let start = start.name().filter(|name| assignment_before(name, &pointer.span).is_none())?;
        let is_kernel = pointer.span.function()?.is_source_of(self.launch.kernel.name());
        let argument = self.described()?.arguments.iter().find(|own| own.name == start && is_kernel)?;
        let Value::Tensor(tensor) = &argument.value else { return None };
        Some((offset.name()?, address.wrapping_sub(tensor.address) as i64 / tensor.element_bytes as i64))
    }

    /// "BLOCK = 64", for each argument and program number that some code names.
    fn known_inputs(&self, code: &Span, block: u64) -> Vec<String> {
        let position = crate::words::unflatten(block, self.launch.grid);
        let exprs = code.subexpressions();
        let programs =
            exprs.iter().filter_map(|expr| Some(format!("{} = {}", expr.span, number(position[program_axis(expr)?]))));
        let is_kernel = code.function().is_some_and(|own| own.is_source_of(self.launch.kernel.name()));
        let arguments = self.described().into_iter().flat_map(|own| &own.arguments).filter(|_| is_kernel);
        let integers = arguments.filter_map(|argument| match argument.value {
            Value::Integer(value) if code.has(argument.name) && assignment_before(argument.name, code).is_none() => {
                Some(format!("{} = {}", argument.name, number(value)))
            }
            _ => None,
        });
        programs.chain(integers).collect()
    }
}

/// The axis of a call of `tl.program_id`.
pub(crate) fn program_axis(expr: &Expr) -> Option<usize> {
    let (_, arguments) = function_call(expr).filter(|(name, _)| *name == "program_id")?;
    usize::try_from(argument(arguments, 0, "axis")?.constant()?).ok().filter(|axis| *axis < 3)
}

/// Whether a parameter's name is followed by `: tl.constexpr`.
pub(crate) fn is_constexpr(name: &Span) -> bool {
    let head = name.function().filter(|_| name.word_after() == ":").map(|own| own.whole());
    head.is_some_and(|head| name.through(&head).words().take(5).any(|word| word == "constexpr"))
}

pub(crate) fn is_range(expr: &Expr) -> bool {
    function_call(bare(expr)).is_some_and(|(name, _)| name == "arange")
}

/// Without what only changes its shape or its width, as `[:, None]` and `.to(tl.int64)` do.
pub(crate) fn bare(expr: &Expr) -> &Expr {
    match &expr.node {
        Node::Index(inner, subscript) if subscript.span.has("None") => bare(inner),
        Node::Call(callee, arguments) if arguments.iter().any(|own| own.span.has("int64")) => match &callee.node {
            Node::Member(inner, method) if method == "to" => bare(inner),
            _ => expr,
        },
        _ => expr,
    }
}
