//! A race within one statement that reads an array and writes it.

use super::barriers::Barrier;
use super::wording::Side;
use explain::draft::Draft;
use explain::source::{Assignment, Expr, Node};

const ATOMICS: [(&str, &str, &str); 5] =
    [("+", "Add", "add"), ("-", "Sub", "sub"), ("|", "Or", "or_"), ("&", "And", "and_"), ("^", "Xor", "xor")];

/// Both threads update one element in place, as in `counts[hour]++`.
pub struct LostUpdate {
    target: Expr,
    how: Assignment,
}

impl LostUpdate {
    pub fn of(earlier: &Side, later: &Side) -> Option<Self> {
        let (access, statement) = later.access.expr.as_ref().zip(later.access.statement.as_ref())?;
        let (exprs, spelled) = (statement.subexpressions(), access.span.text());
        let is_target = |target: &Expr| target.span.text() == spelled || target.span.starts_with(&access.span);
        let (target, how) = exprs.iter().filter_map(Expr::assignment).find(|(target, _)| is_target(target))?;
        let same_array = |expr: &&Expr| {
            (matches!(expr.node, Node::Index(..) | Node::Prefix("*", _)) || access.name().is_some())
                && expr.root().span.text() == access.root().span.text()
                && expr.span.word_after() != "["
        };
        let reads: Vec<&Expr> = how.value.iter().flat_map(Expr::walk).filter(same_array).collect();
        let other = earlier.access.statement.as_ref();
        let is_guarded = other.is_some_and(|test| statement.conditions().iter().any(|own| own.span == *test));
        let is_in_place =
            reads.iter().all(|read| read.span.text() == spelled) && (other == Some(statement) || is_guarded);
        (is_in_place && (how.operator.is_some() || !reads.is_empty() || is_guarded))
            .then(|| LostUpdate { target: target.clone(), how })
    }

    /// The operator and its operand, for `x += y` and for `x = x + y`.
    fn operation(&self) -> Option<(&str, String)> {
        match (self.how.operator, self.how.value.as_ref()) {
            (Some(operator), value) => Some((operator, value.map_or_else(|| "1".into(), |own| own.span.text()))),
            (None, Some(Expr { node: Node::Binary(operator, left, right), .. })) => {
                (left.span.text() == self.target.span.text()).then(|| (*operator, right.span.text()))
            }
            _ => None,
        }
    }

    /// The names of the atomic function that does the same, in C++ and in Python, and its operand.
    fn atomic(&self) -> Option<(&'static str, &'static str, String)> {
        let (operator, operand) = self.operation()?;
        ATOMICS.iter().find(|own| own.0 == operator).map(|&(_, name, in_python)| (name, in_python, operand))
    }

    /// Without one the statement may be no update at all, but half of a swap.
    pub fn has_atomic(&self) -> bool {
        self.atomic().is_some()
    }

    pub fn advise(&self, draft: &mut Draft) {
        let (target, code) = (&self.target, &self.how.span);
        let address = match &target.node {
            Node::Prefix("*", pointer) => pointer.span.text(),
            _ => format!("&{}", target.span),
        };
        draft.cause(code, "this reads and then writes, so one thread's update can overwrite another's");
        let help = match (self.atomic(), &target.node) {
            (Some((_, name, operand)), Node::Index(array, index)) if code.is_python() => {
                let index = if index.span.has(",") { format!("({})", index.span) } else { index.span.text() };
                format!("make it one step, as in `cuda.atomic.{name}({}, {index}, {operand})`", array.span)
            }
            _ if code.is_python() => "make it one step, with a function of `cuda.atomic`".into(),
            (Some((name, _, operand)), _) => {
                let call = format!("atomic{name}({address}, {operand})");
                // The atomic gives the value from before, as only `x++` does.
                let is_result_same = code.statement().as_ref() == Some(code) || matches!(code.last(), "++" | "--");
                draft.fix("make the update atomic", [code.replaced_by(&call).filter(|_| is_result_same)]);
                format!("make it one step: `{call}`")
            }
            (None, _) => {
                format!("make it one step, with `atomicAdd`, `atomicMax`, `atomicMin` or `atomicCAS` on `{address}`")
            }
        };
        draft.help(help);
    }
}

/// Advises to part a statement's read of another thread's element from its write of its own.
pub fn read_then_write(side: &Side, barrier: Barrier, draft: &mut Draft) -> Option<()> {
    let (statement, call) = (side.access.statement.as_ref()?, barrier.call());
    draft.cause(statement, "");
    draft.help(format!("read into a variable, call `{call}`, then write, and call it again before the next read"));
    let expr = statement.expr();
    let (target, how) = expr.assignment()?;
    let (name, operator) = (format!("{}_read", target.root().span.last()), how.operator.unwrap_or_default());
    let lines = [
        format!("auto {name} = {};", how.value?.span),
        format!("{call};"),
        format!("{} {operator}= {name};", target.span),
        format!("{call};"),
    ];
    draft.fix("put a barrier between the read and the write", [statement.statements_instead(&lines)]);
    Some(())
}
