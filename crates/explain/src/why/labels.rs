//! Labels the assignments that led to a value with what they gave.

use super::inputs::stated;
use super::study::Block;
use crate::chain::{Input, Replay, Term, TermKind, Value};
use crate::draft::Draft;
use crate::source::Span;
use crate::values::is_shape;
use report::{Location, Role};
use std::collections::VecDeque;

const MOST_INPUTS: usize = 4;

pub(super) struct Labels<'s, 'a> {
    pub block: &'s Block<'a>,
    pub replay: &'s Replay,
    /// The loads among the terms.
    pub inputs: &'s [Input],
}

/// Whether a line has no label yet. A line that ran many times gets the values of one of them.
pub(super) fn is_free(draft: &Draft, place: &Location) -> bool {
    let labelled = draft.finding.related.iter().filter(|own| !own.message.is_empty()).map(|own| &own.location);
    !labelled.chain([&draft.finding.location]).flatten().any(|own| (&own.file, own.line) == (&place.file, place.line))
}

impl Labels<'_, '_> {
    /// Adds at most `most` labels: for the definitions behind `terms`, for the other lines that went into `values`,
    /// and then for the definitions behind subscripts. `owner` names the thread, if the answer is about another.
    pub fn add(&self, terms: &[Term], values: &[Value], most: usize, owner: Option<&str>, draft: &mut Draft) {
        let subscripts = terms.iter().flat_map(Term::walk_all).flat_map(|term| &term.pickers);
        let mut labels = self.definitions(terms.iter());
        for (place, label) in values.iter().flat_map(Value::steps).filter_map(|step| self.result(&step)) {
            if is_free(draft, &place) && labels.iter().all(|(known, _)| known.line != place.line) {
                labels.push((place, label));
            }
        }
        for (place, label) in self.definitions(subscripts) {
            labels.extend(labels.iter().all(|(known, _)| *known != place).then_some((place, label)));
        }
        let is_first = draft.finding.related.iter().all(|own| own.role != Role::Value);
        labels.retain(|(place, _)| is_first && owner.is_none() || is_free(draft, place));
        for (place, label) in labels.into_iter().take(most) {
            draft.relate(Role::Value, &place, owner.map_or(label.clone(), |owner| format!("{label}, in {owner}")));
        }
    }

    /// The nearest first. An assignment that ran many times has the values of its last time.
    fn definitions<'t>(&self, terms: impl Iterator<Item = &'t Term>) -> Vec<(Location, String)> {
        let mut waiting: VecDeque<&Term> = terms.flat_map(Term::inputs).collect();
        let (mut labels, mut sites) = (Vec::<(Location, String)>::new(), Vec::new());
        while let Some(step) = waiting.pop_front() {
            let site = step.core().event.map(|event| self.replay.events[event].site);
            let is_copy = step.parts.first().is_some_and(|part| part.uncast().is_boundary());
            let place = step.definition.as_ref().map(Span::location).filter(|_| is_copy || !sites.contains(&site));
            // The copy that passes an inlined function its argument has the line before the call.
            let is_named_there = |span: &Span| {
                step.name().is_some_and(|name| span.has(name)) || step.parts[0].span.as_ref() == Some(span)
            };
            let place = place.filter(|_| {
                !is_copy || step.kind == TermKind::Call || step.definition.as_ref().is_some_and(is_named_there)
            });
            let is_constant = step.parts.first().is_some_and(|part| part.uncast().kind == TermKind::Constant);
            if let Some(place) = place.filter(|place| !is_constant && labels.iter().all(|(known, _)| known != place)) {
                labels.extend(self.label(step).map(|label| (place, label)));
                sites.extend(Some(site).filter(|_| !is_copy));
            }
            waiting.extend(step.parts.iter().filter(|_| step.is_boundary()).flat_map(Term::inputs));
        }
        labels
    }

    /// What a line loaded, or where there are no variables to name, what it came to.
    fn result(&self, step: &Value) -> Option<(Location, String)> {
        let place = self.replay.place(step.maker()?)?;
        let place = place.statement.as_ref().map_or(place.location.clone(), Span::location);
        if let Some(load) = step.input().filter(|input| input.target().is_some()) {
            return Some((place, format!("loads {}", stated(self.block, &load)?)));
        }
        let computes = !self.replay.literal && !matches!(step.opcode(), "mov" | "cvt" | "ld" | "st" | "selp" | "setp");
        let number = step.number_type().filter(|number| computes && number.is_float())?;
        Some((place, format!("gives {}", number.show(step.bits(number)?))))
    }

    /// "sum = 5.0, from sum = 3.0, a[7] = 2.0"
    fn label(&self, step: &Term) -> Option<String> {
        let name = step.name().filter(|_| step.kind == TermKind::Variable);
        // The inside of a `__half` is no number of the user's.
        name.is_none_or(|name| !name.contains(".__")).then_some(())?;
        let result = name.map_or("returns".into(), |name| format!("{name} ="));
        let value = step.parts.first().map(Term::uncast);
        if let Some(load) = value.and_then(|value| self.load(value)) {
            return Some(format!("{result} {load}"));
        }
        let from = value.filter(|value| matches!(value.kind, TermKind::Operator(_) | TermKind::Call));
        Some(format!("{result} {}{}", self.shown(step)?, from.map(|value| self.from(value)).unwrap_or_default()))
    }

    /// ", from x = 1.0, a[7] = 2.0"
    pub fn from(&self, expression: &Term) -> String {
        let mut all: Vec<String> = Vec::new();
        for input in expression.inputs().into_iter().filter(|own| own.kind != TermKind::Constant && !is_shape(own)) {
            let named = || input.stated().filter(|_| input.kind != TermKind::Load && self.shown(input).is_some());
            all.extend(self.load(input).or_else(named).filter(|text| !all.contains(text)));
        }
        if all.is_empty() || all.len() > MOST_INPUTS { String::new() } else { format!(", from {}", all.join(", ")) }
    }

    fn load(&self, term: &Term) -> Option<String> {
        let event = term.event.filter(|_| term.kind == TermKind::Load)?;
        stated(self.block, crate::source::only(self.inputs.iter().filter(|input| input.event == event))?)
    }

    /// Without debug information, bits that an instruction only moves could be any kind of number.
    fn shown(&self, term: &Term) -> Option<String> {
        let moves_bits = |event: usize| {
            let instruction = self.replay.instruction(event);
            let is_untyped = instruction.modifiers().next_back().is_some_and(|word| word.starts_with('b'));
            is_untyped && matches!(instruction.opcode(), "ld" | "mov" | "selp" | "shfl" | "prmt")
        };
        let is_argument = matches!(term.kind, TermKind::Argument(_));
        // A register holds only a part of one of Triton's indexes; the rest is in the instructions that use it.
        let is_partial = self.block.study.launched.is_triton() && term.walk().into_iter().any(Term::is_thread_index);
        term.shown()
            .filter(|_| !is_partial)
            .filter(|_| self.replay.literal || is_argument || !term.core().event.is_some_and(moves_bits))
    }
}
