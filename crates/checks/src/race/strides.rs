//! A loop that deals elements out to threads, with a step so short that each thread runs into the others' elements.
//!
//! An atomic or a barrier would end that race, and leave every element worked on many times. A replay cannot tell those
//! from the right step, so this goes by the code: the threads differ only in where their counters start.

use super::influence::Influence;
use super::positions::{Count, Position, Reader, range_at, side_by_side};
use super::wording::Side;
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use explain::source::{Declaration, Expr, Node, Span};
use explain::words::number;

/// A variable that each turn of a loop adds to.
struct Counter {
    variable: Declaration,
    start: Expr,
    /// `None` for a step of one that is not written out.
    step: Option<Expr>,
    /// The code that steps it: an assignment, or Python's call of `range`.
    stepping: Expr,
}

impl Counter {
    fn of(name: &Expr, body: &Span) -> Option<Counter> {
        let variable = name.declaration()?;
        if body.is_python() && Some(body.first()) == name.name() && body.first_token().word_before() == "for" {
            let stepping =
                range_at(&body.first_token()).filter(|own| matches!(own.call(), Some(("range", [_, _, ..]))))?;
            let (start, step) = (stepping.arguments()[0].clone(), stepping.arguments().get(2).cloned());
            return Some(Counter { variable, start, step, stepping });
        }
        let [first, how] = &variable.assignments()[..] else { return None };
        let step = match (how.operator, how.value.as_ref().map(|value| &value.node)) {
            _ if body.contains(&first.span) || how.span.loops().first() != Some(body) => return None,
            (Some("+"), _) => how.value.clone(),
            (None, Some(Node::Binary("+", left, right))) if left.name() == name.name() => Some((**right).clone()),
            _ => return None,
        };
        Some(Counter { start: first.value.clone()?, step, stepping: how.span.expr(), variable })
    }

    /// Then two threads with one counter do different work, as in a loop over the pairs `(i, j)` from `j = i + 1`.
    fn is_bypassed_by(&self, scene: &Scene, position: &Position, body: &Span) -> bool {
        let mut influence = Influence::of(scene, position, Some(self.variable.clone()));
        let mut work = body.statements().into_iter().flat_map(|statement| match self.stepping.call() {
            Some(("range", arguments)) if statement.contains(&self.stepping.span) => arguments[1..].to_vec(),
            _ => statement.expressions(),
        });
        work.any(|expr| influence.may_reach(&expr))
    }

    /// The code to replace for a step of `wanted`, and its replacement.
    fn edit(&self, wanted: &str) -> (Span, String) {
        let Some(step) = &self.step else {
            let new = match self.stepping.arguments() {
                [start, end] => format!("range({}, {}, {wanted})", start.span, end.span),
                _ => format!("{} += {wanted}", self.variable.name()),
            };
            return (self.stepping.span.clone(), new);
        };
        let is_only_for_this = |own: &Declaration| own.uses().len() == 1 && own.name().function().is_some();
        let definition = step.name().and(step.declaration()).filter(is_only_for_this).and_then(|own| own.initializer());
        (definition.unwrap_or(step.span.clone()), wanted.to_owned())
    }
}

pub struct ShortStep {
    counter: Counter,
    step: i128,
    wanted: Count,
}

impl ShortStep {
    /// Among the loops around both accesses, or around the calls that lead to them.
    pub fn of(scene: &Scene, one: &Side, other: &Side) -> Option<Self> {
        let calls = one.places.iter().skip(1).filter_map(|place| place.statement.as_ref()).flat_map(Span::expressions);
        let rivals: Vec<&Span> = other.places.iter().filter_map(|place| place.statement.as_ref()).collect();
        one.access.expr.iter().cloned().chain(calls).find_map(|code| Self::around(scene, &code, &rivals))
    }

    fn around(scene: &Scene, element: &Expr, rivals: &[&Span]) -> Option<Self> {
        let parts = element.expansion();
        let names: Vec<&Expr> = parts.iter().flat_map(Expr::walk).filter(|part| part.name().is_some()).collect();
        let mut bodies =
            element.span.loops().into_iter().filter(|body| rivals.iter().any(|rival| body.contains(rival)));
        bodies.find_map(|body| names.iter().find_map(|name| Self::in_loop(scene, Counter::of(name, &body)?, &body)))
    }

    fn in_loop(scene: &Scene, counter: Counter, body: &Span) -> Option<Self> {
        let reader = Reader(scene);
        let step = counter.step.as_ref().map_or(Some(1), |step| reader.value(step))?;
        let mut starts = reader.positions(&counter.start);
        starts.truncate(starts.iter().position(|own| counter.is_bypassed_by(scene, own, body)).unwrap_or(starts.len()));
        let (mut wanted, unit) = (side_by_side(&starts)?, starts[0].weight);
        if unit > 1 {
            wanted = wanted.times(Count::of(unit));
        }
        // From `4 * threadIdx.x`, a step below 4 walks through the thread's own four.
        (unit..wanted.value).contains(&step).then_some(ShortStep { counter, step, wanted })
    }

    pub fn advise(&self, draft: &mut Draft) {
        let ((old, new), name) = (self.counter.edit(&self.wanted.code), self.counter.variable.name());
        let (step, wanted) = (number(self.step), number(self.wanted.value));
        draft.cause_of(Standing::Proved, &old, format!("this should probably be `{new}`"));
        draft.cause(&self.counter.stepping.span, "");
        draft.note(format!(
            "the threads start `{name}` across {wanted} values but step it by {step}, so each repeats the others' work"
        ));
        draft.help(format!("write `{new}` for `{old}`, so that each element goes to one thread"));
        draft.fix(format!("write `{new}` for `{old}`"), [old.replaced_by(&new)]);
    }
}
