//! The comparisons that a thread passed on its way to a statement.

use super::{Evaluator, Moment, Term};
use crate::source::{Expr, Node, Span};

/// A comparison that held: `subject relation bound`.
pub struct Guard {
    /// As it is written, which may be the other way round or its opposite.
    pub span: Span,
    pub subject: Term,
    pub relation: &'static str,
    pub bound: Term,
    /// Whether the written comparison was false, as in an early return.
    pub negated: bool,
}

/// Each comparison with its mirror image and its opposite.
const RELATIONS: [[&str; 3]; 6] =
    [["<", ">", ">="], ["<=", ">=", ">"], [">", "<", "<="], [">=", "<=", "<"], ["==", "==", "!="], ["!=", "!=", "=="]];

fn relation(expr: &Expr) -> Option<[&'static str; 3]> {
    let Node::Binary(operator, ..) = &expr.node else { return None };
    RELATIONS.into_iter().find(|row| row[0] == *operator)
}

impl Guard {
    /// The least value that the guard keeps out, if it is an upper bound.
    pub fn limit(&self) -> Option<i128> {
        match self.relation {
            "<" => self.bound.value,
            "<=" => Some(self.bound.value? + 1),
            _ => None,
        }
    }
}

impl Evaluator<'_> {
    /// The guards around `code`, in its own function and in its callers, innermost first.
    pub fn guards(&self, code: &Span, now: &Moment) -> Vec<Guard> {
        let mut guards = Vec::new();
        for expr in now.statement.subexpressions() {
            match &expr.node {
                Node::Binary(operator @ ("&&" | "||"), first, rest) if rest.span.contains(code) => {
                    self.facts(first, *operator == "&&", now, &mut guards);
                }
                Node::Choice(parts) if expr.span.contains(code) && !parts[0].span.contains(code) => {
                    self.facts(&parts[0], parts[1].span.contains(code), now, &mut guards);
                }
                _ => {}
            }
        }
        for moment in std::iter::successors(Some(now), |moment| moment.caller.as_deref()) {
            for condition in moment.statement.conditions() {
                let then = self.earlier(&condition.span, moment);
                self.facts(&condition.span.expr(), condition.holds, &then, &mut guards);
            }
        }
        guards
    }

    /// Adds the comparisons whose outcome follows from that of `condition`.
    fn facts(&self, condition: &Expr, holds: bool, now: &Moment, guards: &mut Vec<Guard>) {
        match (&condition.node, relation(condition)) {
            (Node::Binary(operator, left, right), _) if *operator == if holds { "&&" } else { "||" } => {
                self.facts(left, holds, now, guards);
                self.facts(right, holds, now, guards);
            }
            (Node::Prefix("!", inner), _) => self.facts(inner, !holds, now, guards),
            (Node::Name(_), _) => {
                if let Some(definition) = condition.definition() {
                    let then = self.earlier(&definition.span, now);
                    self.following(&definition.span, || self.facts(&definition, holds, &then, guards));
                }
            }
            (_, Some([written, _, opposite])) => {
                let Some([mut subject, mut bound]) = self.compared(condition, now) else { return };
                let mut relation = if holds { written } else { opposite };
                if subject.is_uniform() && !bound.is_uniform() {
                    std::mem::swap(&mut subject, &mut bound);
                    relation = RELATIONS.iter().find(|row| row[0] == relation).map_or(relation, |row| row[1]);
                }
                guards.push(Guard { span: condition.span.clone(), subject, relation, bound, negated: !holds });
            }
            _ => {}
        }
    }

    /// Both sides of a comparison in the statement.
    pub fn compared(&self, comparison: &Expr, now: &Moment) -> Option<[Term; 2]> {
        let (Node::Binary(_, left, right), Some(_)) = (&comparison.node, relation(comparison)) else { return None };
        // In unoptimized code the n-th comparison of a statement is its n-th `setp`.
        let inputs = self.literal().and_then(|replay| {
            let on_line = now.statement.line_mates().into_iter().flat_map(|statement| statement.subexpressions());
            let written: Vec<Expr> = on_line.filter(|expr| relation(expr).is_some()).collect();
            let position = written.iter().position(|expr| expr.span == comparison.span)?;
            let mut tests =
                now.steps.clone().filter(|&step| replay.opcode(step) == "setp" && replay.is_in(step, &now.statement));
            let is_in_order = !(now.statement.has("&&") && now.statement.has("||"));
            let is_loop =
                now.statement.loops().first().is_some_and(|body| body.first_token().shares_line(&now.statement));
            let step = if is_loop {
                tests.next_back().filter(|_| written.len() == 1)
            } else {
                tests.nth(position).filter(|_| is_in_order)
            }?;
            let is_integer =
                !replay.kernel.site(replay.steps[step].site).instruction.modifiers().any(|word| word.starts_with('f'));
            replay.steps[step].inputs.get(..2).filter(|_| is_integer)
        });
        self.restart();
        let sides = |hinted: bool| {
            [(left, 0), (right, 1)]
                .map(|(side, at)| self.term(side, now, inputs.filter(|_| hinted).map(|inputs| inputs[at])))
        };
        let hinted = sides(true);
        // Where the two disagree about a macro that `-D` can set, the replay is right.
        Some(if self.misfits.get() == 0 || comparison.uses_default() { hinted } else { sides(false) })
    }
}
