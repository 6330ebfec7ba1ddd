//! An access outside the object that its pointer came from.

use super::{index_causes, launch_causes};
use emulator::MemoryFault;
use explain::chain::spelled;
use explain::chain::{AccessExpr, Guard, Term, TermKind};
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::sizing::Shortfall;
use explain::source::Node;
use explain::subject::{Storage, Subject};
use explain::values::{inputs_of, show_chain};
use explain::words::{bytes, number};

/// What the rules for the likely cause go by.
pub struct Evidence<'a> {
    pub scene: &'a Scene<'a>,
    pub memory: &'a MemoryFault,
    pub subject: &'a Subject,
    /// Its values are known to add up to the address.
    pub access: &'a AccessExpr,
    pub guards: Vec<Guard>,
}

impl Evidence<'_> {
    /// The terms that the address grows with, each with the bytes that one more of it adds.
    pub fn linear(&self) -> Vec<(&Term, i128)> {
        self.access
            .parts
            .iter()
            .flat_map(|part| part.scale.map(|scale| part.term.linear(scale)).unwrap_or_default())
            .collect()
    }

    pub fn weight(&self, term: &Term) -> Option<i128> {
        self.linear()
            .into_iter()
            .find(|(own, _)| own.is_same(term))
            .map(|(_, weight)| weight)
            .filter(|&weight| weight > 0)
    }

    /// The tightest upper bound on a term.
    pub fn upper_guard(&self, term: &Term) -> Option<(&Guard, i128)> {
        let own =
            self.guards.iter().filter(|guard| term.copies().any(|copy| copy.span.text() == guard.subject.span.text()));
        own.filter_map(|guard| Some((guard, guard.limit()?))).min_by_key(|(_, limit)| *limit)
    }

    /// The least value that a term stays below, by its guard or else by the launch's shape.
    pub fn limit(&self, term: &Term) -> Option<i128> {
        self.upper_guard(term).map(|(_, limit)| limit).or_else(|| Some(term.greatest()? + 1))
    }

    pub fn bytes(&self) -> i128 {
        self.subject.bytes.into()
    }

    /// A parameter or a named constant that has this value.
    pub fn name_for(&self, value: i128) -> Option<String> {
        let bounds =
            self.guards.iter().map(|guard| guard.bound.clone()).filter(|bound| {
                bound.is_uniform() && matches!(bound.span.expr().node, Node::Name(_) | Node::Member(..))
            });
        let argument = bounds.chain(self.arguments()).find(|argument| argument.value == Some(value));
        argument.map(|argument| argument.span.text()).or_else(|| {
            let code = &self.access.expr.span;
            let globals = code.visible_files().into_iter().flat_map(|file| file.constant_names());
            explain::source::only(globals.filter(|name| name.expr().constant() == Some(value))).map(|name| name.text())
        })
    }

    /// The kernel's integer arguments.
    pub fn arguments(&self) -> Vec<Term> {
        let parameters = self.scene.function.iter().flat_map(|function| function.parameters());
        parameters
            .filter_map(|parameter| self.scene.evaluator.argument(&parameter))
            .filter(|argument| argument.value.is_some())
            .collect()
    }

    /// Names the array's size as a cause.
    pub fn blame_size(&self, draft: &mut Draft) {
        draft
            .cause(&self.subject.size_location(), format!("room for {}", self.subject.elements(self.subject.length())));
    }
}

pub fn explain(scene: &Scene, memory: &MemoryFault, draft: &mut Draft) {
    let access = scene.faulting_access(memory);
    let does = verb(memory.access);
    let Some(target) = &memory.target else {
        draft.headline(format!(
            "`{}` {does}s {} at {:#x}, outside its object",
            scene.name,
            bytes(memory.size),
            memory.address
        ));
        return draft.primary(&scene.location_of(access.as_ref()), scene.in_thread());
    };
    let subject = scene.subject(target, access.as_ref(), memory.size);
    let offset = subject.index(memory.offset) * i128::from(subject.element);
    let what = match (access.as_ref().and_then(spelled), &access) {
        (Some(spelled), _) => spelled,
        (None, Some(access))
            if access.derivations.is_empty()
                && access.parts.len() == 1
                && access.array().span == access.root.span
                && access.expr.span.has("+")
                && access.verified =>
        {
            format!("{}[{}]", access.root.span, access.parts[0].term.value.unwrap_or_default())
        }
        (None, Some(access)) => format!("`{}`", access.expr.span),
        (None, None) => format!("element {}", number(subject.index(offset))),
    };
    if subject.bytes == 0 && subject.storage == Storage::DynamicShared {
        draft.headline(format!("`{}` {does}s {what}, but the launch gives it no dynamic shared memory", scene.name));
    } else {
        draft.headline(format!("`{}` {does}s {what}, {}", scene.name, subject.position(offset)));
    }
    let verified = access.as_ref().filter(|access| access.verified);
    draft.primary(
        &scene.location_of(access.as_ref()),
        format!("{}, {}", index_label(verified, &subject, offset), scene.in_thread()),
    );
    draft.note(pattern(scene, memory, &subject));
    subject.describe(draft);
    subject.mark(memory.reach.clone(), draft);

    let evidence = verified.map(|access| Evidence {
        scene,
        memory,
        subject: &subject,
        access,
        guards: scene.evaluator.guards(&access.expr.span, &access.moment),
    });
    let by_index = |rules: &[fn(&Evidence, &mut Draft) -> Option<()>], draft: &mut Draft| {
        rules.iter().find_map(|rule| rule(evidence.as_ref()?, draft)).inspect(|()| draft.settle())
    };
    let is_sized_wrong = by_index(&[index_causes::wrapped, index_causes::negative], draft).is_none()
        && offset >= 0
        && (wrong_size(scene, memory, &subject, draft).is_some() || {
            let rules = [
                index_causes::off_by_one,
                index_causes::counted_twice,
                index_causes::neighbour,
                index_causes::loaded,
                index_causes::stride,
                index_causes::past_row,
                launch_causes::unguarded,
                launch_causes::loose_guard,
            ];
            by_index(&rules, draft).unwrap_or_else(|| too_small(scene, memory, &subject, evidence.as_ref(), draft));
            false
        });
    if let Some(access) = verified.filter(|_| !is_sized_wrong) {
        let terms: Vec<&Term> = access.parts.iter().rev().map(|part| &part.term).collect();
        show_chain(scene, &terms, Term::is_negative, draft);
        show_derivations(access, &subject, draft);
    }
}

/// "index 9, from i = 4"
fn index_label(access: Option<&AccessExpr>, subject: &Subject, offset: i128) -> String {
    let element = format!("element {} of {}", number(subject.index(offset)), subject.title());
    match access.and_then(|access| Some((access, &access.index()?.term))) {
        Some((access, term))
            if term.value.is_some()
                && access.parts.len() - access.derivations.len().min(access.parts.len() - 1) == 1 =>
        {
            let unlabelled = |input: &Term| input.definition().is_none() && input.span != term.span;
            let value = term.value.filter(|_| offset >= 0).or(term.exact()).unwrap_or_default();
            let also = if value == subject.index(offset) { String::new() } else { format!(" ({element})") };
            format!(
                "index {}{also}{}",
                number(value),
                inputs_of(term, |input| unlabelled(input) && input.kind != TermKind::Shape)
            )
        }
        _ => element,
    }
}

/// Labels the pointers that were made from the array's own.
pub fn show_derivations(access: &AccessExpr, subject: &Subject, draft: &mut Draft) {
    for derivation in &access.derivations {
        let Some(part) = access.parts.iter().find(|part| derivation.contains(&part.term.span)) else { continue };
        if let Some(moved) = part.term.value.zip(part.scale).and_then(|(value, scale)| value.checked_mul(scale)) {
            let from = inputs_of(&part.term, |input| input.span != part.term.span);
            draft.relate(
                report::Role::Value,
                derivation,
                format!("an offset of {}{from}", subject.elements(subject.index(moved))),
            );
        }
    }
}

fn pattern(scene: &Scene, memory: &MemoryFault, subject: &Subject) -> String {
    let side = match (memory.reach.start < 0, memory.reach.end > 0) {
        (true, true) => "outside it",
        (true, false) => "before the start",
        _ => "past the end",
    };
    let (first, last) = (subject.index(memory.reach.start), subject.index(memory.reach.end - 1));
    let range = if first < last { format!(" (elements {} to {})", number(first), number(last)) } else { String::new() };
    scene.pattern(&format!("{} {side}{range}", verb(memory.access)))
}

fn wrong_size(scene: &Scene, memory: &MemoryFault, subject: &Subject, draft: &mut Draft) -> Option<()> {
    if subject.bytes == 0 && subject.storage == Storage::DynamicShared {
        let is_absent = subject.size.is_empty();
        draft.cause(
            &subject.origin,
            if is_absent { "no third launch parameter, so `extern __shared__` gets 0 bytes" } else { "this is 0" },
        );
        let example = scene.text.as_ref().zip(subject.element_type.as_ref()).and_then(|(text, ty)| {
            let [grid, block, ..] = &text.configuration[..] else { return None };
            Some(format!(
                ": `<<<{}, {}, {} * sizeof({ty})>>>`",
                grid.span,
                block.span,
                subject.index(memory.reach.end - 1) + 1
            ))
        });
        draft.help(format!(
            "pass the size in bytes, here at least {}, as the third launch parameter{}",
            number(memory.reach.end),
            example.unwrap_or_default()
        ));
        draft.settle();
        return Some(());
    }
    // Each thread has its own heap block, so only this thread's access can be held against this block.
    let is_total = subject.storage != Storage::Heap;
    let needed = if is_total { memory.reach.end } else { memory.offset + i64::from(memory.size) };
    Shortfall { subject, size: &subject.size, given: subject.bytes.into(), needed: needed.into(), is_total }
        .explain(draft)
}

/// With no sign of which is wrong, the size or the index, both are named.
fn too_small(scene: &Scene, memory: &MemoryFault, subject: &Subject, evidence: Option<&Evidence>, draft: &mut Draft) {
    let needed = subject.index(memory.reach.end - 1) + 1;
    if needed > subject.length().max(1024) * 64 {
        return;
    }
    draft.cause(&subject.size_location(), format!("room for {}", subject.elements(subject.length())));
    let index = evidence.and_then(|evidence| evidence.access.parts.last()).map(|index| &index.term);
    let inputs = index.map(Term::inputs).unwrap_or_default();
    if let Some(sum) = index.filter(|index| matches!(index.kind, TermKind::Operator(_)) && inputs.len() > 1) {
        draft.cause(&sum.span, "");
    }
    if let Some(definition) = inputs.iter().max_by_key(|term| term.value).and_then(|term| term.definition()) {
        draft.cause(definition, "");
    }
    let arguments = index.filter(|index| index.is_uniform()).map(Term::walk).unwrap_or_default();
    for argument in arguments {
        if let (TermKind::Argument(position), Some(stated)) = (&argument.kind, argument.stated()) {
            draft.cause(&scene.passed(*position).map(explain::host::value_origin), stated);
        }
    }
    let enlarge = match subject.storage {
        Storage::DynamicShared if scene.text.is_some() => "raise the third launch parameter".to_owned(),
        Storage::Arguments => return,
        _ => format!("enlarge {}", subject.title()),
    };
    let last = number(subject.length() - 1);
    // Once an access has been dropped, an index that depends on memory can go anywhere.
    let is_runaway = needed > subject.length() * 8 && index.is_none_or(|index| index.greatest().is_none());
    let needs = if is_runaway {
        String::new()
    } else {
        format!(" to {}", subject.amount(needed * i128::from(subject.element)))
    };
    draft.help(format!("the last element is number {last}: keep the index within that, or {enlarge}{needs}"));
}
