//! The comparisons that a thread passed on its way to an instruction.

use super::replay::GUARD;
use super::spelling::RELATIONS;
use super::{Slicer, Term, TermKind};
use report::Location;

const MOST_BRANCHES: usize = 48;

/// A comparison that held: `subject relation bound`.
#[derive(Clone)]
pub struct Guard {
    /// As it ran, which may be the other way round or its opposite.
    pub comparison: Term,
    pub subject: Term,
    pub relation: &'static str,
    pub bound: Term,
    /// The event that branched on it.
    pub branch: usize,
    /// Of the comparison, or else of its statement.
    pub location: Option<Location>,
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

    /// Whether it decides if a loop goes on.
    pub fn is_of_loop(&self) -> bool {
        let statement =
            self.comparison.span.as_ref().or(self.subject.statement.as_ref()).and_then(|own| own.statement());
        statement.is_some_and(|own| {
            own.control_mate().loops().first().is_some_and(|body| body.starts_with(&own.control_mate()))
        })
    }

    /// A comment on it, with its values.
    pub fn label(&self, comment: &str, thread: &str) -> String {
        if self.values().is_empty() { comment.into() } else { format!("{comment}; {thread} has {}", self.values()) }
    }

    /// "i = 3, n = 10"
    pub fn values(&self) -> String {
        let stated: Vec<String> = [&self.subject, &self.bound].into_iter().filter_map(Term::stated).collect();
        stated.join(", ")
    }
}

/// The condition behind a `bool` that is tested.
fn stored_condition(term: &Term) -> Option<&Term> {
    let (left, right) = (term.parts.first()?, term.parts.get(1)?);
    (matches!(term.kind, TermKind::Operator("==" | "!=" | "&")) && right.kind == TermKind::Constant).then_some(())?;
    let chosen = left.copies().find(|copy| copy.kind == TermKind::Conversion && !copy.pickers.is_empty());
    let of_constants = chosen.filter(|choice| choice.parts[0].kind == TermKind::Constant);
    of_constants.map(|choice| &choice.pickers[0]).or_else(|| stored_condition(left.core()))
}

impl Slicer<'_> {
    /// The guards that let an event run, in its own function and in its callers, the latest first.
    pub fn guards(&self, event: usize) -> Vec<Guard> {
        self.guards_of(self.replay.branches_above(event).take(MOST_BRANCHES).collect())
    }

    /// The comparisons behind these branches, with those that `&&` and `||` put before them.
    pub fn guards_of(&self, mut branches: Vec<usize>) -> Vec<Guard> {
        let (mut guards, mut next) = (Vec::<Guard>::new(), 0);
        while let Some(&branch) = branches.get(next).filter(|_| next < MOST_BRANCHES) {
            next += 1;
            let Some(statement) =
                self.replay.statement(branch).filter(|_| self.replay.is_users(branch) || !self.replay.literal)
            else {
                continue;
            };
            let mut condition = self.unspelled(branch, GUARD);
            while let (TermKind::Operator("!"), Some(inner)) = (condition.kind, condition.parts.first()) {
                condition = inner.clone();
            }
            super::spelling::spell(&mut condition, Some(statement));
            self.facts(&condition, branch, &mut guards);
            let is_on_line =
                |event: &usize| self.replay.statement(*event).is_some_and(|own| own.shares_line(statement));
            let shortcut = match condition.event.filter(|_| condition.core().kind != TermKind::Constant) {
                Some(maker) => {
                    self.replay.events[maker].under.filter(|&under| Some(under) != self.replay.events[branch].under)
                }
                None => {
                    (0..branch).rev().take_while(is_on_line).find(|&event| self.replay.events[event].branch.is_some())
                }
            };
            if let Some(shortcut) = shortcut.filter(|own| is_on_line(own) && !branches.contains(own)) {
                branches.insert(next, shortcut);
            }
        }
        guards
    }

    /// Adds the comparisons whose outcome gave `condition` its own.
    fn facts(&self, condition: &Term, branch: usize, guards: &mut Vec<Guard>) {
        let term = condition.core();
        let TermKind::Operator(operator) = term.kind else { return };
        if let Some(stored) = stored_condition(term) {
            return self.facts(stored, branch, guards);
        }
        match (RELATIONS.iter().find(|row| row[0] == operator), &term.parts[..]) {
            (Some(row), [left, right]) => {
                let held = if term.value == Some(0) { row[2] } else { row[0] };
                let mirrored = RELATIONS.iter().find(|row| row[0] == held).map_or(held, |row| row[1]);
                let is_swapped = left.is_uniform() && !right.is_uniform();
                let (subject, relation, bound) = if is_swapped { (right, mirrored, left) } else { (left, held, right) };
                let place = || Some(self.replay.statement(term.event.unwrap_or(branch))?.control_mate().location());
                let location = term.span.as_ref().map(|span| span.location()).or_else(place);
                let (comparison, subject, bound) = (term.clone(), subject.clone(), bound.clone());
                guards.push(Guard { comparison, subject, relation, bound, branch, location });
            }
            (None, parts) => {
                let decides =
                    |part: &&Term| operator == "!" || matches!(operator, "&&" | "||") && part.value == term.value;
                parts.iter().filter(decides).for_each(|part| self.facts(part, branch, guards));
            }
            _ => {}
        }
    }

    /// The guards that chose among the assignments to the variables in `terms`, and that `known` does not have.
    pub fn choices(&self, terms: &[&Term], known: &[Guard]) -> Vec<Guard> {
        let (mut branches, mut guards) = (Vec::new(), Vec::new());
        for term in terms.iter().flat_map(|term| term.walk()).filter(|term| term.varies) {
            let makers = term.copies().filter_map(|copy| copy.event);
            branches.extend(makers.filter_map(|maker| self.replay.events[maker].under));
            let chosen = term.pickers.first().zip(term.event).filter(|_| term.kind == TermKind::Conversion);
            chosen.inspect(|(condition, event)| self.facts(condition, *event, &mut guards));
        }
        branches.sort_unstable_by(|one, other| other.cmp(one));
        branches.dedup();
        guards.extend(self.guards_of(branches));
        guards.retain(|guard| known.iter().all(|own| own.location != guard.location));
        guards
    }
}
