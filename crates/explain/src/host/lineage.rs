//! Follows a value of the host's back to where it was computed.
//!
//! Nothing of the host's run is recorded but its stacks, so this finds places and never values.

use super::Frames;
use crate::source::{Expr, Node, Scope, Span};

const MOST_PLACES: usize = 6;

/// Where a value is written down: for a name, its definition or last assignment; otherwise the expression itself.
pub fn value_origin(expr: &Expr) -> Span {
    last_assignment(expr).map_or_else(|| expr.span.clone(), |(span, _)| span)
}

fn last_assignment(expr: &Expr) -> Option<(Span, Option<Expr>)> {
    let assignments = expr.name().and_then(|_| expr.declaration())?.assignments();
    let last = assignments.into_iter().rev().find(|assignment| !expr.span.is_before(&assignment.span))?;
    Some((last.span, last.value))
}

impl Frames {
    /// What the caller passed, if `expr` names a parameter of one of these frames.
    fn passed_for(&self, expr: &Expr) -> Option<&Expr> {
        let parameter = expr.name().and_then(|_| expr.declaration()).filter(|own| own.assignments().is_empty())?;
        let Scope::Parameter(position) = parameter.scope() else { return None };
        let function = parameter.name().function()?.whole();
        let depth = self.0.iter().position(|frame| frame.code.as_ref().is_some_and(|code| function.contains(code)))?;
        self.0.get(depth + 1)?.argument(position)
    }

    /// The places that compute what goes into a value, the nearest first, each with the name that it sets. For a
    /// loop's counter that is the loop's condition.
    pub fn lineage(&self, expr: &Expr) -> Vec<(String, Span)> {
        let (mut pending, mut places) =
            (std::collections::VecDeque::from([expr.clone()]), Vec::<(String, Span)>::new());
        for _ in 0..MOST_PLACES * 4 {
            let Some(next) = pending.pop_front() else { break };
            for name in next.walk().into_iter().filter(|part| part.name().is_some()) {
                let passed = || self.passed_for(name).map(|argument| (argument.span.clone(), Some(argument.clone())));
                let Some((span, value)) = last_assignment(name).or_else(passed) else { continue };
                let place = span.statement().and_then(|step| step.loop_stepped()).and_then(|body| body.statement());
                let is_computed = value.as_ref().is_none_or(|own| {
                    own.name().is_none() && (own.span == span || !matches!(own.node, Node::Number(_)))
                });
                let place = place.unwrap_or(span);
                if places.iter().all(|(_, known)| *known != place) {
                    places.extend(is_computed.then(|| (name.span.text(), place)));
                    pending.extend(value);
                }
            }
        }
        places.truncate(MOST_PLACES);
        places
    }
}
