//! Recognizes a byte count that was computed for the wrong element size.

use crate::draft::Draft;
use crate::host::{size_argument, value_origin};
use crate::source::{Expr, LaunchText, Node, Span, only};
use crate::subject::Subject;
use crate::words::{bytes, number};

/// A byte count that was too small for `needed` bytes of the subject's elements.
pub struct Shortfall<'a> {
    pub subject: &'a Subject,
    /// The expression, and what went into it.
    pub size: &'a [Expr],
    pub given: i128,
    pub needed: i128,
    /// Whether `needed` is all that is needed, and not just the first miss.
    pub is_total: bool,
}

impl Shortfall<'_> {
    /// Whether the count would fit if it were multiplied by `times / over`, with little to spare.
    fn is_explained_by(&self, times: i128, over: i128) -> bool {
        let corrected = self.given * times / over;
        times > over && self.needed <= corrected && (!self.is_total || self.needed * 4 > corrected * 3)
    }

    /// Gives the cause and the help, if the evidence is there.
    pub fn explain(&self, draft: &mut Draft) -> Option<()> {
        let size = self.size.first()?;
        let element = i128::from(self.subject.element);
        let right =
            self.subject.element_type.as_ref().map_or_else(|| element.to_string(), |name| format!("sizeof({name})"));
        let all = || self.size.iter().flat_map(Expr::walk);
        let mut sizeofs: Vec<&Expr> = all().filter(|expr| matches!(expr.node, Node::SizeOf(_))).collect();
        sizeofs.dedup_by(|one, other| one.span == other.span);
        if sizeofs.is_empty() {
            let has_factor = all().any(|expr| {
                matches!(&expr.node, Node::Binary("*", ..))
                    && expr.children().iter().any(|factor| is_literal(factor, element))
            });
            let is_hidden = all()
                .any(|expr| expr.call().is_some_and(|(name, _)| !matches!(name, "size" | "length" | "min" | "max")));
            (!has_factor && !is_hidden && self.is_explained_by(element, 1)).then_some(())?;
            let written = size.definition().filter(|_| is_only_a_size(size)).unwrap_or_else(|| size.clone());
            let place = if written.span == size.span { size.span.clone() } else { value_origin(size) };
            draft.cause(
                &place,
                format!("this is {}, a number of elements, but it is taken as bytes", number(self.given)),
            );
            let product = format!("{} * {right}", factor(&written));
            draft.help(format!("multiply by the size of an element: `{product}`"));
            draft.fix("give the size in bytes", [written.span.replaced_by(product)]);
        } else {
            let wrong = only(sizeofs)?;
            let Node::SizeOf(operand) = &wrong.node else { return None };
            let pointer = operand
                .expr()
                .name()
                .and_then(|name| operand.lookup(name))
                .filter(|own| own.stars() > 0 && own.dimensions().is_empty());
            if let Some(pointer) = pointer.filter(|_| self.given == 8) {
                draft.cause(
                    &wrong.span,
                    format!("this is the size of the pointer `{}`, 8 bytes, not of what it points to", pointer.name()),
                );
                draft.help(format!("use the number of elements times `{right}`"));
            } else if let Some(sum) =
                all().find(|expr| is_partly_scaled(expr, wrong)).filter(|_| self.needed - self.given < element * 64)
            {
                draft.cause(&sum.span, format!("only a part of this sum is multiplied by `{}`", wrong.span));
                draft.help("put the number of elements in parentheses before multiplying");
                let count = sum.span.up_to(&wrong.span).text();
                let product = count.strip_suffix('*').map(|count| format!("({}) * {}", count.trim_end(), wrong.span));
                let is_last = sum.span.last_token() == wrong.span.last_token();
                draft.fix(
                    "multiply the whole sum",
                    [product.filter(|_| is_last).and_then(|own| sum.span.replaced_by(own))],
                );
            } else {
                let used = wrong.constant().filter(|&used| used > 0 && self.is_explained_by(element, used))?;
                draft.cause(&wrong.span, format!("this is {}, but an element takes {}", bytes(used), bytes(element)));
                draft.help(format!("use `{right}` in place of `{}`", wrong.span));
                draft.fix("use the size of the elements that it holds", [wrong.span.replaced_by(&right)]);
            }
        }
        draft.settle();
        Some(())
    }
}

fn is_literal(expr: &Expr, value: i128) -> bool {
    matches!(expr.node, Node::Number(own) if own == value)
}

/// `n + 1 * sizeof(T)`
fn is_partly_scaled(expr: &Expr, sizeof: &Expr) -> bool {
    let Node::Binary("+", count, scaled) = &expr.node else { return false };
    scaled.span.contains(&sizeof.span)
        && count.expansion().iter().all(|part| !part.span.has("sizeof"))
        && !matches!(count.node, Node::Number(_))
}

/// Whether a variable serves as nothing but a number of bytes, so that its definition is the place to mend.
fn is_only_a_size(name: &Expr) -> bool {
    let is_size = |usage: &Span| {
        let exprs = usage.statement().map(|statement| statement.subexpressions()).unwrap_or_default();
        let is_shared_size = |launch: &LaunchText| launch.configuration.get(2).is_some_and(|own| own.span == *usage);
        exprs.iter().filter_map(size_argument).any(|size| size.span == *usage)
            || usage.statement().is_some_and(|statement| statement.launches().iter().any(is_shared_size))
    };
    name.declaration().is_some_and(|variable| variable.uses().iter().all(is_size))
}

/// The text of an expression, fit to be multiplied.
fn factor(expr: &Expr) -> String {
    match &expr.node {
        Node::Binary(operator, ..) if *operator != "*" && expr.span.last() != ")" => format!("({})", expr.span),
        _ => expr.span.text(),
    }
}

/// The divisions in a shape that round down, each with the code that would round up.
pub fn rounded_up(shape: &Expr) -> Vec<(Span, String)> {
    let is_rounded = |total: &Expr| total.expansion().iter().any(|part| part.span.has("+") && total.span.has("+"));
    let divisions = shape.expansion();
    let divisions = divisions.iter().flat_map(Expr::walk).filter_map(|part| match &part.node {
        Node::Binary("/", total, each) if !is_rounded(total) && part.span.line() == value_origin(shape).line() => {
            Some((part, total, each))
        }
        Node::Binary("/", total, each) if !is_rounded(total) && is_count_of(part, shape) => Some((part, total, each)),
        _ => None,
    });
    divisions
        .map(|(part, total, each)| (part.span.unwrapped(), format!("({} + {1} - 1) / {1}", total.span, each.span)))
        .collect()
}

/// Whether a division is all that a variable in `shape` is, and that variable is a whole axis of it.
fn is_count_of(division: &Expr, shape: &Expr) -> bool {
    let whole = shape.definition().unwrap_or_else(|| shape.clone());
    let axes = match &whole.node {
        Node::Opaque(axes) | Node::Call(_, axes) => &axes[..],
        _ => std::slice::from_ref(&whole),
    };
    axes.iter().any(|axis| axis.definition().is_some_and(|own| own.span == division.span))
}
