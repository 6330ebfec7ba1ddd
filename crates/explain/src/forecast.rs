//! What a change would make of one thread's values, without running anything.
//!
//! It ignores other paths and other turns of loops, so it serves only to choose which changes to replay first.

use crate::chain::{Address, Guard, Replay, Term, TermKind};
use crate::changes::Change;
use crate::source::apply;

/// What a change does to the term that it is made at.
#[derive(Clone, Copy)]
pub enum Effect {
    /// The instruction's result, or with an operand's number that operand, gets this value.
    Becomes(Option<usize>, i128),
    Grows(Option<usize>, i128),
    Applies(&'static str),
}

impl Change {
    /// `None` where it cannot be told.
    fn forecast(&self, replay: &Replay, term: &Term) -> Option<i128> {
        let is_here = |event: usize| replay.events[event].site == self.patch.site;
        let is_at = |operand: Option<usize>| match operand {
            Some(number) => term.user.is_some_and(|(event, own)| own == number && is_here(event)),
            None => term.event.is_some_and(is_here) && !term.is_boundary(),
        };
        let part = |part: &Term| self.forecast(replay, part);
        let computed = || match (term.kind, &term.parts[..]) {
            (TermKind::Turns, _) => term.value.filter(|_| !self.is_in_loop_step),
            (TermKind::Operator(own), [left, right]) => {
                let operator =
                    if let (Effect::Applies(other), true) = (self.effect, is_at(None)) { other } else { own };
                apply(operator, part(left)?, part(right)?)
            }
            (_, [only]) if term.copies().count() > 1 && only.value.is_some() => part(only),
            _ => term.value,
        };
        let value = match self.effect {
            Effect::Becomes(operand, value) if is_at(operand) => value,
            Effect::Grows(operand, step) if is_at(operand) => computed()? + step,
            _ => computed()?,
        };
        Some(term.ty.map_or(value, |ty| ty.wrap(value)))
    }

    /// Whether it would send the thread the other way at one of these.
    pub fn turns_away(&self, replay: &Replay, guards: &[Guard]) -> bool {
        let flips = |test: &Term| self.forecast(replay, test).is_some_and(|own| Some(own) != test.value);
        guards.iter().any(|guard| flips(&guard.comparison))
    }

    /// By how many bytes it would move an address.
    pub fn shift(&self, replay: &Replay, address: &Address) -> Option<i128> {
        address
            .parts
            .iter()
            .map(|part| (self.forecast(replay, &part.term)? - part.term.value?).checked_mul(part.scale))
            .sum()
    }
}
