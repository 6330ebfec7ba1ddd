//! Rules for a launch that has more threads, or a guard that admits more, than the array has room for.

use super::bounds::Evidence;
use explain::chain::{Term, TermKind};
use explain::draft::Draft;
use explain::host::value_origin;
use explain::source::only;
use explain::subject::Storage;
use explain::words::{AXES, count, number};

/// A thread's position along one axis, as the kernel names it.
struct Position<'a> {
    term: &'a Term,
    axis: usize,
    /// How many values it takes in the launch.
    extent: i128,
    across_blocks: bool,
}

impl<'a> Position<'a> {
    fn of(term: &'a Term) -> Option<Position<'a>> {
        let builtin = |term: &Term| match term.kind {
            TermKind::Position { axis, across_blocks, .. } => Some((axis, across_blocks)),
            _ => None,
        };
        let named = if term.definition().is_some() { term.parts.first()?.inputs() } else { vec![term] };
        let (axis, _) = named.into_iter().find_map(builtin)?;
        let all: Vec<(usize, bool)> = term.walk().into_iter().filter_map(builtin).collect();
        let across_blocks = all.iter().any(|(_, across_blocks)| *across_blocks);
        all.iter().all(|(own, _)| *own == axis).then_some(Position {
            term,
            axis,
            extent: term.greatest()? + 1,
            across_blocks,
        })
    }
}

fn unguarded_positions<'a>(evidence: &'a Evidence) -> Vec<Position<'a>> {
    let mut positions: Vec<Position> = Vec::new();
    for (term, _) in evidence.linear().into_iter().filter(|(_, weight)| *weight > 0) {
        if !positions.iter().any(|known| known.term.uses(term)) {
            positions.extend(Position::of(term));
        }
    }
    let conditions = evidence.access.expr.span.conditions();
    positions.retain(|position| {
        let tests: Vec<_> = evidence.guards.iter().filter(|guard| guard.subject.uses(position.term)).collect();
        let is_mentioned = conditions.iter().any(|condition| condition.span.has(position.term.span.first()));
        if tests.is_empty() { !is_mentioned } else { tests.iter().all(|guard| guard.relation.starts_with('>')) }
    });
    positions
}

fn guard_help(evidence: &Evidence, tests: &[String]) -> String {
    let code = &evidence.access.expr.span;
    if code.is_python() {
        return format!("`if {}: return`", tests.join(" or "));
    }
    format!("`if ({}) return;`", tests.join(" || "))
}

pub fn unguarded(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let positions = unguarded_positions(evidence);
    let outermost = || positions.iter().max_by_key(|position| evidence.weight(position.term));
    let culprit = if evidence.subject.storage == Storage::Allocated { only(&positions) } else { outermost() };
    rounded_up(evidence, &positions, draft).or_else(|| too_many_threads(evidence, culprit?, draft))
}

/// The grid is an argument's value rounded up to whole blocks, and the threads of the surplus run on.
fn rounded_up(evidence: &Evidence, positions: &[Position], draft: &mut Draft) -> Option<()> {
    let arguments = evidence.arguments();
    let mut bounded: Vec<(&Position, &Term)> = Vec::new();
    for position in positions.iter().filter(|position| position.across_blocks) {
        let block = i128::from(evidence.scene.launch.block[position.axis]);
        let fits = |value: i128| {
            value > 0
                && (position.extent - block + 1..=position.extent).contains(&value)
                && evidence.subject.length() % value == 0
        };
        let unused = |argument: &&Term| bounded.iter().all(|(_, used)| used.span != argument.span);
        let mut fitting = arguments.iter().filter(|argument| argument.value.is_some_and(fits));
        bounded.extend(fitting.clone().find(unused).or_else(|| fitting.next()).map(|argument| (position, argument)));
    }
    let &(position, bound) = bounded.iter().find(|(position, bound)| position.term.value >= bound.value)?;
    let place = position.term.definition().unwrap_or(&position.term.span);
    draft.cause(place, format!("nothing compares it with {}", bound.stated()?));
    draft.cause(
        &evidence.scene.configured(0),
        format!("whole blocks make `{}` run to {}", position.term.span, number(position.extent - 1)),
    );
    bounded.sort_by_key(|(position, _)| position.axis);
    let tests: Vec<String> =
        bounded.iter().map(|(position, bound)| format!("{} >= {}", position.term.span, bound.span)).collect();
    draft.help(format!("stop the surplus threads before the access: {}", guard_help(evidence, &tests)));
    Some(())
}

fn too_many_threads(evidence: &Evidence, position: &Position, draft: &mut Draft) -> Option<()> {
    let (scene, subject, term) = (evidence.scene, evidence.subject, position.term);
    let weight = evidence.weight(term)?;
    let room = term.value? - (i128::from(evidence.memory.offset) - evidence.bytes()).max(0) / weight;
    // With another index beside this one, the array would not be a whole number of shares.
    (room > 0 && room < position.extent && (evidence.bytes() / weight - room).abs() <= 1).then_some(())?;
    let room = if evidence.access.parts.len() > 1 { evidence.bytes() / weight } else { room };
    let name = evidence.name_for(room);
    let limit = name.clone().unwrap_or_else(|| room.to_string());
    let guard = guard_help(evidence, &[format!("{} >= {limit}", term.span)]);
    let share = subject.index(weight);
    let each = if share > 1 { format!(" at {} each", subject.elements(share)) } else { String::new() };
    let takes = format!(
        "`{}` runs to {}, but {} has room for {}{each}",
        term.span,
        number(position.extent - 1),
        subject.title(),
        number(room)
    );
    let definition = term.definition().unwrap_or(&term.span);
    let launch = scene.configured(usize::from(!position.across_blocks));
    if subject.storage != Storage::Allocated {
        evidence.blame_size(draft);
        draft.cause(&launch, takes);
        let (axis, shape) = (AXES[position.axis], if position.across_blocks { "launch" } else { "block" });
        draft.help(format!(
            "size {} for the whole {shape}, or use no more than {} along {axis}",
            subject.title(),
            count(room, "thread")
        ));
    } else if position.extent - room < scene.launch.block[position.axis].into() {
        draft.cause(definition, "nothing keeps it in range");
        draft.cause(&launch, takes);
        evidence.blame_size(draft);
        draft.help(format!("stop the surplus threads before the access: {guard}"));
    } else {
        draft.cause(&launch, takes);
        draft.cause(definition, "nothing keeps it in range");
        if name.is_none() {
            evidence.blame_size(draft);
        }
        let named = name.map(|name| format!(" (`{name}`)")).unwrap_or_default();
        draft.help(format!(
            "launch only enough blocks for {} values of `{}`{named}, and stop any surplus with {guard}",
            number(room),
            term.span
        ));
    }
    Some(())
}

/// A guard keeps the index below a bound, but that is more than the array has.
pub fn loose_guard(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let subject = evidence.subject;
    let (guard, limit, weight) = evidence.linear().into_iter().find_map(|(term, weight)| {
        let (guard, limit) = evidence.upper_guard(term)?;
        (limit.checked_mul(weight)? > evidence.bytes()).then_some((guard, limit, weight))
    })?;
    let passed = match guard.bound.core().kind {
        TermKind::Argument(position) => evidence.scene.passed(position),
        _ => None,
    };
    let admits = format!("this lets `{}` reach {}", guard.subject.span, number(limit - 1));
    if let Some(passed) = passed
        .filter(|passed| limit == evidence.bytes() && passed.expansion().iter().any(|part| part.span.has("sizeof")))
    {
        draft.cause(&passed.span, format!("this is {}, the size in bytes", number(limit)));
        draft.cause(&guard.span, admits);
        draft.help(format!("pass the number of elements, {}, for `{}`", number(subject.length()), guard.bound.span));
        return Some(());
    }
    evidence.blame_size(draft);
    draft.cause(&guard.span, admits);
    if let (Some(passed), Some(stated)) = (passed, guard.bound.stated()) {
        draft.cause(&value_origin(passed), stated);
    }
    let needs = subject.amount((limit * weight).max(evidence.memory.reach.end.into()));
    draft.help(format!(
        "give {} room for {needs}, or keep `{}` below {}",
        subject.title(),
        guard.subject.span,
        number(evidence.bytes() / weight)
    ));
    Some(())
}
