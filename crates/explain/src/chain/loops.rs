//! Skips from a loop's earlier turn to the value that it started with.

use super::replay::Made;
use super::{Slicer, Term, TermKind};
use crate::source::IntType;

impl Slicer<'_> {
    /// The event that computed an operand, if that reaches it through a register where paths meet, as a counter does.
    fn carried(&self, event: usize, operand: usize) -> Option<usize> {
        let (mut maker, mut is_carried) = (self.replay.source(event, operand, 0)?.event, false);
        loop {
            is_carried |= self.replay.is_merge(maker);
            match self.replay.source(maker, 1, 0).filter(|_| self.is_copy(maker)) {
                Some(copied) => maker = copied.event,
                None => return is_carried.then_some(maker),
            }
        }
    }

    /// The first run of an instruction that feeds itself from turn to turn, and the operand by which it does.
    fn first_turn(&self, event: usize) -> Option<(usize, usize)> {
        let events = &self.replay.events;
        let operand = [1, 2].into_iter().find(|&operand| self.carried(event, operand).is_some())?;
        let previous =
            |&turn: &usize| self.carried(turn, operand).filter(|&maker| events[maker].site == events[turn].site);
        // A long loop is walked once: every turn on the way has the same answer.
        let (mut known, mut walked) = (self.first_turns.borrow_mut(), Vec::new());
        let mut turns = std::iter::successors(Some(event), previous).inspect(|turn| walked.push(*turn));
        let met = turns.find_map(|turn| known.get(&(turn, operand)).copied());
        let first = met.or(walked.last().copied())?;
        known.extend(walked.into_iter().map(|turn| ((turn, operand), first)));
        Some((first, operand))
    }

    /// A value from an instruction whose later run is already being followed.
    pub(super) fn earlier_turn(&self, made: Made) -> Term {
        let mut term = self.leaf(made, TermKind::Unknown);
        let Some((first, operand)) = self.first_turn(made.event) else { return term };
        let start = self.operand(first, operand, 0);
        term = term.retyped(start.ty);
        term.is_pointer = start.is_pointer;
        match (self.replay.instruction(first).opcode(), term.value.zip(start.value)) {
            ("add" | "sub", Some((now, then))) => {
                let turns =
                    Term { event: Some(made.event), ..Term::integer(TermKind::Turns, now - then, IntType::LONG) };
                Term { kind: TermKind::Operator("+"), parts: vec![start, turns], ..term }
            }
            _ => Term { pickers: vec![start], ..term },
        }
    }
}
