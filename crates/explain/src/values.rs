//! Shows the steps of a value chain that matter, and who wrote a value that was loaded.

use crate::chain::{Term, TermKind};
use crate::draft::Draft;
use crate::host::Frames;
use crate::scene::Scene;
use crate::source::{Expr, Node, Span, only};
use crate::subject::Subject;
use crate::words::{kernel_name, number};
use model::{Write, Writer};
use report::{Location, Role};

const MOST_STEPS: usize = 4;
const MOST_INPUTS: usize = 4;
/// Longer code is not repeated in a label.
const LONGEST_QUOTE: usize = 32;

/// ", from x = -1 and y = 2", for the inputs of an expression that are wanted.
pub fn inputs_of(expression: &Term, wanted: impl Fn(&Term) -> bool) -> String {
    let mut stated: Vec<String> = Vec::new();
    for input in
        expression.inputs().into_iter().filter(|input| wanted(input) && input.span.text().len() <= LONGEST_QUOTE)
    {
        stated.extend(input.stated().filter(|text| !stated.contains(text)));
    }
    if stated.is_empty() || stated.len() > MOST_INPUTS {
        String::new()
    } else {
        format!(", from {}", stated.join(", "))
    }
}

/// Labels the definitions that went into `terms`, the nearest first. If some are `suspect`, only those are shown.
pub fn show_chain(scene: &Scene, terms: &[&Term], suspect: impl Fn(&Term) -> bool, draft: &mut Draft) {
    let mut level: Vec<&Term> = terms.iter().flat_map(|term| term.inputs()).collect();
    let mut steps: Vec<&Term> = Vec::new();
    while !level.is_empty() {
        for &term in &level {
            let is_new = steps.iter().all(|known| known.definition() != term.definition());
            // Of a counter, only the latest step is of interest.
            let is_counter = term.definition().is_some_and(|own| !own.loops().is_empty());
            let is_new = is_new && !(is_counter && steps.iter().any(|known| known.span.text() == term.span.text()));
            if term.value.is_some() && term.definition().is_some() && is_new && !is_trivial(term) {
                steps.push(term);
            }
        }
        level = level.iter().flat_map(|term| &term.parts).flat_map(Term::inputs).collect();
    }
    let any_suspect = steps.iter().any(|step| suspect(step));
    for step in steps.into_iter().filter(|step| !any_suspect || suspect(step)).take(MOST_STEPS) {
        let (Some(definition), Some(value)) = (step.definition(), step.value) else { continue };
        let from = match step.parts.first() {
            Some(load) if matches!(load.kind, TermKind::Load(_)) => {
                Loaded::of(scene, load).map(|loaded| format!(", read from {}", loaded.element)).unwrap_or_default()
            }
            Some(expression)
                if expression
                    .inputs()
                    .iter()
                    .all(|input| input.span == expression.span || input.span.text() == step.span.text()) =>
            {
                String::new()
            }
            Some(expression) if expression.inputs().iter().any(|input| suspect(input)) => {
                inputs_of(expression, &suspect)
            }
            Some(expression) => inputs_of(expression, |input| input.kind != TermKind::Shape),
            None => String::new(),
        };
        let name = if definition.word_before() == "return" { "returns".into() } else { format!("{} =", step.span) };
        draft.relate(Role::Value, definition, format!("{name} {}{from}", number(value)));
    }
}

/// Whether a label would only repeat the code.
fn is_trivial(variable: &Term) -> bool {
    let is_argument = |part: &Term| variable.definition() == Some(&part.span) && part.span.word_before() != "return";
    variable
        .parts
        .first()
        .is_some_and(|part| part.kind == TermKind::Constant || is_argument(part) && part.parts.len() < 2)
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
}

impl Loaded {
    pub fn of(scene: &Scene, load: &Term) -> Option<Loaded> {
        let TermKind::Load(Some(step)) = load.kind else { return None };
        let field = Some(load.span.last()).filter(|_| matches!(load.span.expr().node, Node::Member(..)));
        Loaded::by_step(scene, step, field)
    }

    /// `field` is the member that was read, if any.
    pub fn by_step(scene: &Scene, step: usize, field: Option<&str>) -> Option<Loaded> {
        let replay = scene.evaluator.replay?;
        let access = replay.steps[step].access.as_ref()?;
        let (target, offset) =
            access.target.as_ref().filter(|(target, _)| !matches!(target, emulator::Target::Local { .. }))?;
        let subject = scene.subject(target, None, access.size);
        let element = subject.element_at(*offset);
        let mut loaded = Loaded { element, subject, writer: None, copy: None };
        let writes = loaded.subject.allocation.iter().flat_map(|allocation| allocation.writes.iter().rev());
        let write = writes.into_iter().find(|write| write.range.contains(&(*offset as u64))).cloned();
        let element = &loaded.element;
        if let Some((site, thread)) = access.last_writer {
            let place = scene.locator.place(&replay.kernel, &[site]);
            loaded.writer =
                place.map(|place| (place.location, format!("{element} was written here, by {}", scene.thread(thread))));
        } else if let Some(Write { call, by, .. }) = write {
            let frames = scene.locator.frames(&call);
            loaded.writer = match &by {
                Writer::Kernel(code) => scene.locator.place(&code.kernel, &[code.site]).map(|place| {
                    let store = place.statement.as_ref().zip(field).and_then(|(code, field)| member_store(code, field));
                    store.map_or(place.location, |store| store.location())
                }),
                _ => frames.location(),
            }
            .map(|location| match &by {
                Writer::Kernel(code) => (
                    location,
                    format!("{} was last written by `{}`", loaded.subject.title(), kernel_name(code.kernel.name())),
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
