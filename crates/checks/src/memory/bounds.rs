//! An access outside the object that its pointer came from.

use super::{index_causes, launch_causes, size_causes, unit_causes};
use crate::suspects::{self, Suspects};
use crate::trials::Trials;
use emulator::{MemoryFault, Problem, TouchedBytes};
use explain::chain::{Access, Address, Guard, Term, TermKind};
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::subject::{Storage, Subject};
use explain::values::{Chain, inputs_of, is_shape};
use explain::words::{bytes, number};

/// What the rules for the likely cause go by.
pub struct Evidence<'a> {
    pub scene: &'a Scene<'a>,
    pub memory: &'a MemoryFault,
    pub subject: &'a Subject,
    pub access: &'a Access,
    pub address: &'a Address,
    pub guards: &'a [Guard],
    pub chain: Chain<'a>,
    pub trials: Option<&'a Trials<'a>>,
}

/// A rule writes nothing unless its evidence is there.
type Rule = fn(&Evidence, &mut Draft) -> Option<()>;

/// These show a wrong value being made, so no change elsewhere outweighs them.
const SURE_RULES: [Rule; 5] = [
    index_causes::wrapped,
    index_causes::overwritten,
    index_causes::either_bound,
    size_causes::bytes_as_length,
    unit_causes::scaled_twice,
];
const OTHER_RULES: [Rule; 16] = [
    index_causes::negative,
    index_causes::off_by_one,
    index_causes::counted_twice,
    unit_causes::grid_index_in_shared,
    unit_causes::pitch_as_elements,
    unit_causes::bound_in_scalars,
    index_causes::unhalved,
    index_causes::neighbour,
    index_causes::loaded,
    size_causes::stride,
    launch_causes::rounded_up,
    launch_causes::partial_tile,
    size_causes::past_row,
    size_causes::pointer_outside,
    launch_causes::too_many_threads,
    size_causes::loose_guard,
];

impl Evidence<'_> {
    pub fn weight(&self, term: &Term) -> Option<i128> {
        let own = self.address.linear().into_iter().find(|(own, _)| own.is_same(term));
        own.map(|(_, weight)| weight).filter(|&weight| weight > 0)
    }

    /// The tightest upper bound on a term.
    pub fn upper_guard(&self, term: &Term) -> Option<(&Guard, i128)> {
        let own = self.guards.iter().filter(|guard| term.is_same(&guard.subject) && !term.is_uniform());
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
        let arguments = self.scene.arguments.integers();
        let used = self.address.terms().into_iter().chain(suspects::guard_terms(self.guards)).flat_map(Term::walk);
        let is_name =
            |term: &&Term| term.is_uniform() && term.is_named() && !is_shape(term) && !term.to_string().contains(' ');
        let named = used.filter(is_name).chain(&arguments).find(|term| term.value == Some(value));
        named.map(Term::to_string).or_else(|| {
            let globals =
                self.access.statement.as_ref()?.visible_files().into_iter().flat_map(|file| file.constant_names());
            explain::source::only(globals.filter(|name| name.expr().constant() == Some(value))).map(|name| name.text())
        })
    }

    /// Names the host's code behind the arguments in a term as causes.
    pub fn blame_arguments(&self, term: &Term, draft: &mut Draft) {
        for own in term.walk() {
            if let (TermKind::Argument(position), Some(stated)) = (own.kind, own.stated()) {
                self.scene.blame_argument(position, stated, draft);
            }
        }
    }
}

pub fn explain(scene: &Scene, memory: &MemoryFault, draft: &mut Draft) {
    let access = scene.access(memory.access, memory.target.as_ref(), memory.argument_offset);
    let does = verb(memory.access);
    let Some(target) = &memory.target else {
        let (name, size) = (&scene.name, bytes(memory.size));
        draft.headline(format!("`{name}` {does}s {size} at {:#x}, outside its object", memory.address));
        return draft.primary(&access.location, scene.in_thread());
    };
    let subject = scene.subject(target, &access, memory.size);
    let offset = subject.index(memory.offset) * i128::from(subject.element);
    let what = match (access.spelled(), &access.expr) {
        (Some(spelled), _) => spelled,
        (None, Some(expr)) => format!("`{}`", expr.span),
        (None, None) => format!("element {}", number(subject.index(offset))),
    };
    if subject.bytes == 0 && subject.storage == Storage::DynamicShared {
        draft.headline(format!("`{}` {does}s {what}, but the launch gives it no dynamic shared memory", scene.name));
    } else {
        draft.headline(format!("`{}` {does}s {what}, {}", scene.name, subject.position(offset)));
    }
    draft.primary(&access.location, format!("{}, {}", index_label(&access, &subject, offset), scene.in_thread()));
    draft.note(pattern(scene, memory, &subject));
    subject.describe(draft);
    subject.mark(memory.reach.clone(), draft);
    if offset >= 0 && size_causes::wrong_size(scene, memory, &subject, draft).is_some() {
        return;
    }
    let Some(((slicer, _), address)) = scene.own.as_ref().zip(access.address.as_ref()) else {
        return size_causes::undecided(scene, memory, &subject, None, draft);
    };
    let (guards, trials, chain) = (scene.guards(), suspects::trials(scene), Chain::new(scene, slicer.replay));
    let evidence = Evidence {
        scene,
        memory,
        subject: &subject,
        access: &access,
        address,
        guards: &guards,
        chain,
        trials: trials.as_ref(),
    };
    find_cause(&evidence, draft);
    let is_negative = address.terms().iter().any(|term| term.exact().is_some_and(|index| index < 0));
    chain.show_address(address, &subject, |term| is_negative && term.is_negative(), draft);
    chain.show_guards(&guards, &address.terms(), draft);
}

/// An access to the bytes `reach` of an object, as an overrun of the part of it that begins at `start`.
pub fn overrun_at(bytes: &TouchedBytes, start: u64, reach: std::ops::Range<u64>) -> MemoryFault {
    let reach = reach.start.wrapping_sub(start) as i64..reach.end.wrapping_sub(start) as i64;
    MemoryFault {
        problem: Problem::OutOfBounds,
        access: bytes.kind,
        size: bytes.size,
        address: 0,
        target: Some(bytes.target.clone()),
        offset: reach.start,
        reach,
        argument_offset: None,
        tensor_map: None,
    }
}

/// Gives the cause and the values of an access that leaves `subject`, which is only a part of its object. A replay has
/// no fault there, so no change can be tried.
pub fn blame_within(
    scene: &Scene,
    memory: &MemoryFault,
    subject: &Subject,
    (access, address): (&Access, &Address),
    draft: &mut Draft,
) {
    let Some((slicer, _)) = &scene.own else { return };
    let (guards, chain) = (scene.guards(), Chain::new(scene, slicer.replay));
    let evidence = Evidence { scene, memory, subject, access, address, guards: &guards, chain, trials: None };
    let is_found = SURE_RULES.iter().chain(&OTHER_RULES).any(|rule| rule(&evidence, draft).is_some());
    if is_found {
        draft.settle();
    } else {
        size_causes::undecided(scene, memory, subject, Some(&evidence), draft);
    }
    chain.show(&address.terms(), |_| false, draft);
    chain.show_guards(&guards, &address.terms(), draft);
}

fn find_cause(evidence: &Evidence, draft: &mut Draft) {
    let Evidence { scene, memory, subject, .. } = *evidence;
    let by_rules = |rules: &[Rule], draft: &mut Draft| {
        rules.iter().find_map(|rule| rule(evidence, draft)).map(|()| draft.settle())
    };
    if by_rules(&SURE_RULES, draft).is_some() {
        return;
    }
    let room = -i128::from(memory.offset)..evidence.bytes() - i128::from(memory.offset);
    let suspects = Suspects::of_overrun(scene, evidence.trials, evidence.address, evidence.guards, room);
    let outcome = if suspects.gains() { "has no fault and reaches more of its arrays" } else { "has no fault" };
    if suspects.convict(outcome, draft).is_none() {
        suspects.list(draft);
        by_rules(&OTHER_RULES, draft)
            .unwrap_or_else(|| size_causes::undecided(scene, memory, subject, Some(evidence), draft));
    }
    size_causes::other_sources(evidence, draft);
}

/// "index 9, from i = 4"
fn index_label(access: &Access, subject: &Subject, offset: i128) -> String {
    let element = format!("element {} of {}", number(subject.index(offset)), subject.title());
    let own = access.parts().iter().filter(|part| part.is_own && part.term.kind != TermKind::Constant);
    let Some(term) = explain::source::only(own).map(|part| &part.term) else { return element };
    let is_subscript = |expr: &explain::source::Expr| matches!(expr.subscripts()[..], [only] if Some(&only.span) == term.span.as_ref());
    let Some(value) =
        term.value.filter(|_| offset >= 0).or(term.exact()).filter(|_| access.expr.as_ref().is_some_and(is_subscript))
    else {
        return element + &inputs_of(term, |input| input.definition.is_none() && !is_shape(input));
    };
    let unlabelled =
        |input: &Term| input.definition.is_none() && !std::ptr::eq(input, term.uncast()) && !is_shape(input);
    let also = if value == subject.index(offset) { String::new() } else { format!(" ({element})") };
    format!("index {}{also}{}", number(value), inputs_of(term, unlabelled))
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
