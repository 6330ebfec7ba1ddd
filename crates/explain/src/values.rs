//! Shows the steps of a value chain that matter, and who wrote a value that was loaded.

use crate::chain::{Access, Address, Guard, Part, Replay, Term, TermKind};
use crate::draft::{Draft, Standing};
use crate::host::Frames;
use crate::launched::Launched;
use crate::source::{Expr, Node, Span, only};
use crate::subject::Subject;
use crate::words::kernel_name;
use model::{Write, Writer};
use report::{Location, Role};

const MOST_STEPS: usize = 5;
const MOST_INPUTS: usize = 5;
/// Longer code is not repeated in a label.
const LONGEST_QUOTE: usize = 32;

/// ", from x = -1 and y = 2", for the inputs of an expression that are wanted.
pub fn inputs_of(expression: &Term, wanted: impl Fn(&Term) -> bool) -> String {
    let mut stated: Vec<String> = Vec::new();
    let is_word = |input: &Term| {
        input.kind != TermKind::Constant || input.span.as_ref().is_some_and(|own| own.expr().name().is_some())
    };
    for input in expression.inputs().into_iter().filter(|input| wanted(input) && is_word(input)) {
        stated.extend(input.stated().filter(|text| input.to_string().len() <= LONGEST_QUOTE && !stated.contains(text)));
    }
    if stated.is_empty() || stated.len() > MOST_INPUTS {
        String::new()
    } else {
        format!(", from {}", stated.join(", "))
    }
}

pub fn is_shape(term: &Term) -> bool {
    matches!(term.kind, TermKind::Shape { .. })
}

/// The definitions that went into `terms`, the nearest first. Of a loop's step, only the latest turn is given.
pub fn definitions<'a>(terms: &[&'a Term]) -> Vec<&'a Term> {
    let mut level: Vec<&Term> = terms.iter().flat_map(|term| term.inputs()).collect();
    let mut steps: Vec<&Term> = Vec::new();
    while !level.is_empty() {
        for &term in &level {
            let is_step = |own: &Term| {
                own.varies && own.parts.iter().flat_map(Term::inputs).any(|input| input.name() == own.name())
            };
            let repeats = |known: &&Term| {
                known.definition == term.definition || known.name() == term.name() && is_step(known) && is_step(term)
            };
            let is_new = !steps.iter().any(repeats);
            if term.shown().is_some() && term.definition.is_some() && is_new && !is_trivial(term) {
                steps.push(term);
            }
        }
        let followed = level.iter().filter(|term| term.definition.is_some() || term.kind == TermKind::Variable);
        level = followed.flat_map(|term| &term.parts).flat_map(Term::inputs).collect();
    }
    steps
}

/// Whether a label would only repeat the code.
fn is_trivial(variable: &Term) -> bool {
    let is_argument = |part: &Term| variable.kind == TermKind::Variable && variable.definition == part.span;
    let is_copy = |part: &Term| part.kind == TermKind::Constant || is_argument(part) && part.parts.len() < 2;
    variable.parts.first().map(Term::uncast).is_some_and(is_copy)
}

/// One assignment on the way to a value.
#[derive(PartialEq)]
pub struct Step {
    pub place: Span,
    /// "i = 3"
    pub result: String,
    /// ", from j = 2"
    pub from: String,
}

impl Step {
    pub fn label(&self) -> String {
        format!("{}{}", self.result, self.from)
    }
}

/// What each assignment to the pointer added to it.
fn offsets(address: &Address, subject: &Subject) -> Vec<Step> {
    let step = |parts: &[Part]| {
        let moved = parts.iter().map(Part::bytes).sum::<Option<i128>>()?;
        let from = only(parts).map(|part| inputs_of(&part.term, |input| !std::ptr::eq(input, &part.term)));
        let in_all =
            if parts.iter().any(|part| part.term.kind == TermKind::Turns) { " over the loop's turns" } else { "" };
        let is_whole = moved % i128::from(subject.element) == 0;
        let amount = if is_whole { subject.elements(subject.index(moved)) } else { crate::words::bytes(moved) };
        Some(Step {
            place: parts[0].derivation.clone()?,
            result: format!("an offset of {amount}{in_all}"),
            from: from.unwrap_or_default(),
        })
    };
    address.parts.chunk_by(|one, other| one.derivation == other.derivation).rev().filter_map(step).collect()
}

/// One thread's values, for labels.
#[derive(Clone, Copy)]
pub struct Chain<'a> {
    pub launched: &'a Launched<'a>,
    pub replay: &'a Replay,
}

impl<'a> Chain<'a> {
    pub fn new(launched: &'a Launched<'a>, replay: &'a Replay) -> Self {
        Chain { launched, replay }
    }

    /// Labels the definitions that went into `terms`. If some are `suspect`, only those are shown.
    pub fn show(&self, terms: &[&Term], suspect: impl Fn(&Term) -> bool, draft: &mut Draft) {
        let steps = self.steps(terms, suspect);
        steps.into_iter().take(MOST_STEPS).for_each(|step| draft.relate(Role::Value, &step.place, step.label()));
    }

    /// Labels an address: its indexes, and the pointers that were made from the array's own.
    pub fn show_address(
        &self,
        address: &Address,
        subject: &Subject,
        suspect: impl Fn(&Term) -> bool,
        draft: &mut Draft,
    ) {
        self.show(&address.terms(), suspect, draft);
        let moves = offsets(address, subject).into_iter().filter(|step| !step.result.contains(" of 0 "));
        moves.for_each(|step| draft.relate(Role::Value, &step.place, step.label()));
    }

    /// All the steps to an address, the nearest first.
    pub fn steps_to(&self, address: &Address, subject: &Subject) -> Vec<Step> {
        let mut steps = offsets(address, subject);
        steps.extend(self.steps(&address.terms(), |_| false));
        steps
    }

    fn steps(&self, terms: &[&Term], suspect: impl Fn(&Term) -> bool) -> Vec<Step> {
        let all = definitions(terms);
        let any_suspect = all.iter().any(|step| suspect(step));
        let step = |step: &Term| {
            let is_other = |input: &Term| input.name() != step.name() || input.kind != TermKind::Variable;
            let is_suspect = |input: &Term| suspect(input) && is_other(input);
            let from = match step.parts.first().map(Term::uncast) {
                Some(load) if load.kind == TermKind::Load => {
                    Loaded::of(self, load).map(|loaded| format!(", read from {}", loaded.element)).unwrap_or_default()
                }
                Some(copy) if copy.inputs().iter().all(|input| std::ptr::eq(*input, copy)) => String::new(),
                Some(sum) if sum.inputs().into_iter().any(is_suspect) => inputs_of(sum, is_suspect),
                Some(sum) => inputs_of(sum, is_other),
                None => String::new(),
            };
            let name = step
                .name()
                .filter(|_| step.kind == TermKind::Variable)
                .map_or("returns".into(), |name| format!("{name} ="));
            Some(Step { place: step.definition.clone()?, result: format!("{name} {}", step.shown()?), from })
        };
        all.into_iter().filter(|own| !any_suspect || suspect(own)).filter_map(step).collect()
    }

    /// Labels the guards that bound something in `terms`, and that turned other threads of the block away.
    pub fn show_guards(&self, guards: &[Guard], terms: &[&Term], draft: &mut Draft) {
        let has_decided = |guard: &&Guard| self.replay.events[guard.branch].branch.is_some_and(|branch| branch.splits);
        let bears = |guard: &&Guard| !guard.subject.is_uniform() && terms.iter().any(|term| term.uses(&guard.subject));
        for guard in guards.iter().filter(has_decided).filter(bears).filter(|guard| !guard.values().is_empty()).take(2)
        {
            if guard.location.as_ref().is_some_and(|place| !draft.has(Role::Cause, place)) {
                draft.relate(Role::Value, &guard.location, format!("tested with {}", guard.values()));
            }
        }
    }
}

/// The memory that a value was loaded from.
pub struct Loaded {
    pub subject: Subject,
    /// "d_labels[7]"
    pub element: String,
    /// The store or call that last wrote it, and what to say there.
    pub writer: Option<(Location, String)>,
    /// For a copy from the host: the call.
    pub copy: Option<Frames>,
    /// The load took that element, and no part of it or more.
    pub is_whole: bool,
    is_last: bool,
}

impl Loaded {
    pub fn of(chain: &Chain, load: &Term) -> Option<Loaded> {
        let Chain { launched, replay, .. } = *chain;
        let field = load.span.as_ref().filter(|own| matches!(own.expr().node, Node::Member(..))).map(Span::last);
        let access = replay.events[load.event.filter(|_| load.kind == TermKind::Load)?].access.as_ref()?;
        let (target, offset) =
            access.target.as_ref().filter(|(target, _)| !matches!(target, emulator::Target::Local { .. }))?;
        let reader = Access { statement: load.statement.clone(), ..Access::default() };
        let subject = launched.subject(target, &reader, access.size);
        let element = subject.element_at(*offset);
        let is_last = subject.length() > 1 && subject.index(*offset) == subject.length() - 1;
        let is_whole = subject.element == u64::from(access.size);
        let mut loaded = Loaded { element, subject, writer: None, copy: None, is_whole, is_last };
        let writes = loaded.subject.allocation.iter().flat_map(|allocation| allocation.writes.iter().rev());
        let write = writes.into_iter().find(|write| write.range.contains(&(*offset as u64))).cloned();
        let element = &loaded.element;
        if let Some((site, thread)) = access.last_writer {
            let place = launched.locator.place(&replay.launch.kernel, &[site]);
            loaded.writer = place
                .map(|place| (place.location, format!("{element} was written here, by {}", launched.thread(thread))));
        } else if let Some(Write { call, by, .. }) = write {
            let frames = launched.locator.frames(&call);
            loaded.writer = match &by {
                Writer::Kernel(code) => launched.locator.place(&code.launch.kernel, &[code.site]).map(|place| {
                    let store = place.statement.as_ref().zip(field).and_then(|(code, field)| member_store(code, field));
                    store.map_or(place.location, |store| store.location())
                }),
                _ => frames.location(),
            }
            .map(|location| match &by {
                Writer::Kernel(code) => (
                    location,
                    format!(
                        "{} was last written by `{}`",
                        loaded.subject.title(),
                        kernel_name(code.launch.kernel.name())
                    ),
                ),
                Writer::Memset => (location, format!("{element} was set here")),
                _ => (location, format!("{element} was copied in here")),
            });
            loaded.copy = matches!(by, Writer::CopyFromHost).then_some(frames);
        }
        Some(loaded)
    }

    pub fn show_writer(&self, draft: &mut Draft) {
        if let Some((location, message)) = &self.writer {
            draft.relate(Role::Written, location, message);
        }
    }

    /// The host's array that was copied in.
    pub fn host_source(&self) -> Option<&Expr> {
        Some(self.copy.as_ref()?.argument(1)?.root())
    }

    /// The last place before the copy where the host gave values to its array, or to the member `field` of it.
    pub fn host_store(&self, field: Option<&str>) -> Option<Span> {
        let source = self.host_source()?;
        let before = source.span.function()?.body().up_to(&source.span);
        let stores = before.stores_into(source.span.first()).into_iter().map(|store| store.span);
        let listed = || source.declaration().filter(|own| own.initializer().is_some_and(|value| value.first() == "{"));
        stores.rev().find(|store| field.is_none_or(|field| store.has(field))).or_else(|| Some(listed()?.span()))
    }

    /// Names the places where a bad value came from as causes.
    pub fn blame(&self, draft: &mut Draft) {
        match (self.host_store(None), &self.writer) {
            (Some(store), _) => {
                draft.cause(&store, format!("the values of {} are made here", self.subject.title()));
                draft.relate(Role::Written, &self.writer.as_ref().map(|(location, _)| location.clone()), "");
                // The last element is the one that a loop's bound decides on.
                let filling = store.loops().first().and_then(Span::statement).filter(|_| self.is_last);
                draft.cause_of(Standing::Rival, &filling, "this loop fills it to its last element");
            }
            (None, Some((location, _))) => {
                self.show_writer(draft);
                draft.cause(location, "");
            }
            (None, None) => {}
        }
    }
}

/// The only assignment to a member of this name in the function around `code`.
fn member_store(code: &Span, field: &str) -> Option<Span> {
    let exprs: Vec<Expr> = code.function()?.body().statements().iter().flat_map(Span::subexpressions).collect();
    let stores = exprs
        .iter()
        .filter_map(Expr::assignment)
        .filter(|(target, _)| target.name().is_none() && target.span.last() == field);
    only(stores).map(|(_, store)| store.span)
}
