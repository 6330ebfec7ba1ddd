//! Finds the code of a term: the expression of its statement that has the same shape and names.

use super::{Term, TermKind};
use crate::source::{Assignment, Expr, Node, Span, only};
use crate::triton;

const COMMUTATIVE: [&str; 9] = ["+", "*", "&", "|", "^", "==", "!=", "min", "max"];
/// Each comparison with its mirror image and its opposite.
pub(super) const RELATIONS: [[&str; 3]; 6] =
    [["<", ">", ">="], ["<=", ">=", ">"], [">", "<", "<="], [">=", "<=", "<"], ["==", "==", "!="], ["!=", "!=", "=="]];
/// Ends macros that expand to themselves.
const DEEPEST_MACRO: usize = 8;

/// The compiler's line numbers do not tell the statements of one line apart.
pub(super) fn on_line(statement: Option<&Span>) -> Vec<Expr> {
    let written: Vec<Expr> =
        statement.iter().flat_map(|own| own.line_mates()).flat_map(|own| own.subexpressions()).collect();
    let expanded: Vec<Expr> =
        written.iter().filter(|expr| expr.call().is_some()).filter_map(Expr::macro_expansion).collect();
    written.iter().chain(expanded.iter().flat_map(|body| body.walk().into_iter().skip(1))).cloned().collect()
}

/// Gives spans to the largest parts of a term that the statement has.
pub(super) fn spell(term: &mut Term, statement: Option<&Span>) {
    search(term, &on_line(statement));
}

pub(super) fn search(term: &mut Term, exprs: &[Expr]) {
    if term.span.is_some() || term.uncast().kind == TermKind::Constant && term.pickers.is_empty() {
        return;
    }
    let fitting: Vec<&Expr> = exprs.iter().filter(|expr| lay(term, expr, 0, false)).collect();
    // Of a name that stands twice, it is not known which was meant.
    let is_compound = matches!(term.uncast().kind, TermKind::Operator(_));
    let is_same = |expr: &&&Expr| {
        fitting[0].span.contains(&expr.span)
            || is_compound
            || expr.span.text() == fitting[0].span.text() && term.kind == TermKind::Load
    };
    if let Some(expr) = fitting.first().filter(|_| fitting.iter().all(|expr| is_same(&expr))) {
        lay(term, expr, 0, true);
    } else if !term.is_boundary() || term.definition.is_none() && term.kind == TermKind::Call {
        term.parts.iter_mut().for_each(|part| search(part, exprs));
    }
    term.pickers.iter_mut().for_each(|picker| search(picker, exprs));
}

/// Gives `term` and its parts the spans of `expr`, if it fits.
pub(super) fn lay_on(term: &mut Term, expr: &Expr) -> bool {
    lay(term, expr, 0, false) && lay(term, expr, 0, true)
}

fn lay(term: &mut Term, expr: &Expr, macros: usize, commit: bool) -> bool {
    let (whole, expr) = (expr, if expr.span.is_python() { triton::bare(expr) } else { expr });
    let cast = match (&expr.node, expr.call()) {
        (Node::Cast(_, inner), _) => Some(&**inner),
        (_, Some((name, [inner]))) if expr.span.int_type(name).is_some() || matches!(name, "float" | "double") => {
            Some(inner)
        }
        _ => None,
    };
    let expansion = || expr.macro_expansion().filter(|_| macros < DEEPEST_MACRO);
    let fits = match (term.kind, cast) {
        (TermKind::Conversion, _) if !term.pickers.is_empty() => false,
        (TermKind::Conversion, _) => lay(&mut term.parts[0], cast.unwrap_or(expr), macros, commit),
        (TermKind::Constant, _) => is_constant(term, expr),
        // A cast that takes no instruction may still change the sign, so the term keeps the inner span.
        (_, Some(inner)) => return lay(term, inner, macros, commit),
        _ => {
            lay_bare(term, expr, macros, commit) || expansion().is_some_and(|body| lay(term, &body, macros + 1, commit))
        }
    };
    if fits && commit {
        term.span = Some(whole.span.clone());
    }
    fits
}

/// What the text cannot work out, such as a template's parameter, is known by its place beside the other operand.
fn is_constant(term: &Term, expr: &Expr) -> bool {
    let same = |written: i128| term.value.zip(term.ty).is_some_and(|(value, ty)| ty.wrap(written) == value);
    let is_fixed = |part: &&Expr| match &part.node {
        Node::Index(..) | Node::Call(..) | Node::Member(..) | Node::Assign(..) | Node::Prefix("*" | "&", _) => false,
        Node::Name(_) => {
            part.declaration().is_none_or(|own| own.fixed_value().is_some() || triton::is_constexpr(&own.name()))
        }
        _ => true,
    };
    match expr.constant() {
        Some(written) if term.value.is_some() => same(written) || expr.uses_default(),
        _ => expr.walk().iter().all(is_fixed),
    }
}

fn has_name(term: &Term, expr: &Expr) -> bool {
    let written = expr.span.unwrapped();
    term.names.iter().any(|name| match &expr.node {
        // A method names a member without its owner, but a reference that is called `x` need not be to any `p.x`.
        Node::Name(own) if expr.declaration().is_some_and(|variable| variable.is_reference()) => name == own,
        Node::Name(own) => name.rsplit('.').next() == Some(own),
        Node::Member(_, field) => name.rsplit_once('.').is_some_and(|(_, own)| own == field),
        Node::Index(..) => {
            let array = name.split('[').next().and_then(|path| path.rsplit('.').next());
            *name == written.text() || name.contains('[') && array == Some(expr.root().span.last())
        }
        _ => false,
    })
}

fn lay_bare(term: &mut Term, expr: &Expr, macros: usize, commit: bool) -> bool {
    match (term.kind, &expr.node) {
        (TermKind::Position { axis, across_blocks: true, .. }, Node::Call(..)) => {
            triton::program_axis(expr) == Some(axis)
        }
        (_, Node::Call(..)) if triton::is_range(expr) => is_lane(term),
        (TermKind::Operator("+" | "|"), Node::Binary("+", left, right))
            if triton::is_range(left) || triton::is_range(right) =>
        {
            let mut rest = addends(term);
            rest.retain(|addend| !is_lane(addend) && addend.kind != TermKind::Constant);
            let start = if triton::is_range(left) { right } else { left };
            only(rest).is_some_and(|own| lay(&mut own.clone(), start, macros, false))
        }
        (TermKind::Position { .. } | TermKind::Shape { .. }, Node::Member(owner, axis)) => {
            Term::of(term.kind, Vec::new()).to_string() == format!("{}.{axis}", owner.span.last())
        }
        (TermKind::Variable | TermKind::Argument(_), _) => {
            let fits = has_name(term, expr);
            if let (true, Some(name)) = (fits && commit, expr.name()) {
                term.names.sort_by_key(|own| own != name);
            }
            fits
        }
        (TermKind::Load, Node::Index(..) | Node::Prefix("*", _) | Node::Member(..) | Node::Name(_)) => {
            let is_scalar = expr.name().is_none() || expr.declaration().is_some_and(|own| own.rank() == 0);
            let owner = expr.walk().into_iter().find_map(Expr::name);
            let is_root = |name: &str| {
                name == "this" && expr.declaration().is_some_and(|own| own.scope() == crate::source::Scope::Member)
                    || owner == Some(name)
                    || name.ends_with(&format!(".{}", expr.root().span.last()))
            };
            let is_whole = !matches!(expr.span.word_after(), "[" | "." | "->") || term.is_pointer;
            let mut subscripts = expr.subscripts().into_iter();
            let mut varying =
                term.pickers.iter_mut().filter(|picker| picker.kind != TermKind::Constant).rev().peekable();
            // Two elements of one array are told apart by their subscripts.
            let last_fits = match (varying.peek_mut(), subscripts.next()) {
                (Some(picker), Some(subscript)) if picker.span.is_none() && subscript.constant().is_none() => {
                    lay(picker, subscript, macros, commit)
                }
                _ => true,
            };
            is_scalar && is_whole && term.name().is_some_and(is_root) && last_fits
        }
        (TermKind::Call, Node::Call(..) | Node::Index(..)) => {
            let is_named = |name: &str| {
                expr.call().is_some_and(|(own, _)| own == name)
                    || name.starts_with("operator") && !expr.callees().is_empty()
            };
            let defines = |definition: &Span| expr.callees().iter().any(|callee| callee.whole().contains(definition));
            let fits = term.name().map_or(term.definition.as_ref().is_some_and(defines), is_named);
            if fits && commit && term.definition.is_none() {
                let arguments: Vec<Expr> = expr.arguments().iter().flat_map(Expr::walk).cloned().collect();
                term.parts.iter_mut().for_each(|part| search(part, &arguments));
            }
            fits
        }
        (TermKind::Operator("+"), Node::Call(..)) if expr.span.is_python() => {
            expr.call().is_some_and(|(name, _)| name == "grid") && grid_axis(term).is_some()
        }
        (TermKind::Operator(operator), Node::Binary(written, left, right)) => {
            lay_operands(term, operator, written, [left, right], macros, commit)
        }
        (TermKind::Operator(operator), Node::Call(..)) => match (expr.call(), &mut term.parts[..]) {
            (Some((name, [left, right])), _) => lay_operands(term, operator, name, [left, right], macros, commit),
            (Some((name, [inner])), [only]) => name == operator && lay(only, inner, macros, commit),
            _ => false,
        },
        (TermKind::Operator(operator), Node::Assign(Some(written), target, value)) => {
            lay_operands(term, operator, written, [target, value], macros, commit)
        }
        (TermKind::Operator(operator), Node::Prefix(written, inner) | Node::Postfix(written, inner)) => {
            match &mut term.parts[..] {
                [only] => operator == *written && lay(only, inner, macros, commit),
                [counter, step] => {
                    matches!(*written, "++" | "--")
                        && step.kind == TermKind::Constant
                        && lay(counter, inner, macros, commit)
                }
                _ => false,
            }
        }
        _ => false,
    }
}

/// Triton makes an element of `tl.arange` from the thread's index alone.
fn is_lane(term: &Term) -> bool {
    let inputs = term.inputs();
    inputs.iter().any(|own| own.is_thread_index())
        && inputs.iter().all(|own| own.is_thread_index() || own.kind == TermKind::Constant)
}

/// A compiler adds bits that do not overlap with `|`.
fn addends(term: &Term) -> Vec<&Term> {
    match term.kind {
        TermKind::Operator("+" | "|") => term.parts.iter().flat_map(addends).collect(),
        _ => vec![term],
    }
}

fn lay_operands(
    term: &mut Term,
    operator: &str,
    written: &str,
    sides: [&Expr; 2],
    macros: usize,
    commit: bool,
) -> bool {
    let [first, second] = &mut term.parts[..] else { return false };
    let relation = |name: &str| RELATIONS.iter().find(|row| row[0] == name);
    // The compiler may test the opposite, and branch the other way.
    let matches = |operator: &str| operator == written || relation(operator).is_some_and(|row| row[2] == written);
    let is_shift = (operator, written) == ("*", "<<") && second.kind == TermKind::Constant;
    if is_shift {
        return !sides[1].span.has("[") && lay(first, sides[0], macros, commit);
    }
    let mirrored = relation(operator).map(|row| row[1]).or(COMMUTATIVE.contains(&operator).then_some(operator));
    let orders =
        [matches(operator).then_some(sides), mirrored.filter(|own| matches(own)).map(|_| [sides[1], sides[0]])];
    let mut lay_both =
        |[left, right]: [&Expr; 2], commit| lay(first, left, macros, commit) && lay(second, right, macros, commit);
    let order = orders.into_iter().flatten().find(|order| lay_both(*order, false));
    order.is_some_and(|order| !commit || lay_both(order, true))
}

/// The axis along which a sum is a thread's position in the grid.
fn grid_axis(sum: &Term) -> Option<usize> {
    let inputs = sum.inputs();
    let axis = inputs.first()?.axis()?;
    (inputs.len() == 3 && inputs.iter().all(|input| input.axis() == Some(axis))).then_some(axis)
}

/// The assignments of a line, each with what it assigns to.
fn assignments(statement: Option<&Span>) -> Vec<(Expr, Assignment)> {
    let declarations = statement.iter().flat_map(|own| own.line_mates()).flat_map(|own| own.declarations());
    let initial = declarations.filter_map(|own| Some((own.name().expr(), own.initial_assignment()?)));
    let later = on_line(statement);
    initial.chain(later.iter().filter_map(Expr::assignment).map(|(target, how)| (target.clone(), how))).collect()
}

/// The assignment by which a variable with one of these names got `value`, or else the whole statement.
pub(super) fn assigned(value: &mut Term, names: &[String], statement: Option<&Span>) -> Option<Span> {
    let variable = Term { names: names.to_vec(), ..Term::default() };
    let mut own = assignments(statement);
    own.retain(|(target, _)| has_name(&variable, target));
    let fitting = own.iter().position(|(_, how)| match (&how.value, how.operator) {
        (Some(written), None) => lay_on(value, written),
        _ => lay_on(value, &how.span.expr()),
    });
    spell(value, statement);
    let is_step = value.walk_expression().iter().any(|term| term.kind == TermKind::Variable && term.names == names);
    let alike = || only(own.iter().filter(|(_, how)| how.operator.is_some() == is_step)).or(only(&own));
    let found = fitting.map(|index| &own[index]).or_else(alike).map(|(_, how)| how.span.clone());
    found.or_else(|| {
        statement
            .filter(|code| names.iter().any(|name| code.has(name.split(['.', '[']).next().unwrap_or_default())))
            .cloned()
    })
}

/// The argument that `value` was passed as.
pub(super) fn passed(value: &mut Term, call: Option<&Span>) -> Option<Span> {
    spell(value, call);
    value.span.clone().or(call.cloned())
}

/// What follows the `return` that gave `value`.
pub(super) fn returned(value: &mut Term, statement: Option<&Span>) -> Option<Span> {
    spell(value, statement);
    let exit = only(statement?.line_mates().into_iter().filter(|own| own.first() == "return"))?;
    Some(exit.expressions().pop()?.span)
}

/// Names a value that the debug information does not, if it is all that its own statement assigns or returns.
pub(super) fn from_other_statement(mut value: Term, statement: &Span) -> Term {
    if !matches!(value.uncast().kind, TermKind::Operator(_) | TermKind::Load | TermKind::Position { .. }) {
        return value;
    }
    spell(&mut value, Some(statement));
    let Some(span) = value.span.clone() else { return value };
    if span.word_before() == "return" && span.word_after() == ";" {
        return Term { definition: Some(span), ..value.wrapped(TermKind::Call) };
    }
    let mut own = assignments(Some(statement));
    own.retain(|(target, how)| {
        target.name().is_some() && how.operator.is_none() && how.value.as_ref().is_some_and(|own| own.span == span)
    });
    own.sort_by_key(|(target, _)| target.span.location());
    own.dedup_by_key(|(target, _)| target.span.location());
    // Numba's `x, y = cuda.grid(2)` has a name for each axis.
    let axis = if own.len() > 1 { grid_axis(value.uncast()) } else { Some(0) };
    let Some((target, how)) = axis.and_then(|axis| own.get(axis)) else { return value };
    let ty = target
        .declaration()
        .filter(|own| own.rank() == 0)
        .and_then(|own| own.int_type())
        .filter(|_| value.value.is_some());
    Term { names: vec![target.span.text()], definition: Some(how.span.clone()), ..value.wrapped(TermKind::Variable) }
        .retyped(ty)
}
