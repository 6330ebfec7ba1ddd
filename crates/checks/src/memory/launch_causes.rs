//! Rules for a launch that has more threads than the array has room for.

use super::bounds::Evidence;
use explain::chain::{Patch, Term, TermKind};
use explain::draft::Draft;
use explain::source::{Span, only};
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
        let named = match term.kind {
            TermKind::Variable => term.parts.first()?.inputs(),
            TermKind::Operator(_) if term.inputs().iter().all(|input| input.kind != TermKind::Variable) => {
                term.inputs()
            }
            _ => vec![term],
        };
        let (axis, _) = named.into_iter().find_map(builtin)?;
        let all: Vec<(usize, bool)> = term.walk().into_iter().filter_map(builtin).collect();
        let (across_blocks, extent) = (all.iter().any(|(_, across_blocks)| *across_blocks), term.greatest()? + 1);
        let is_scaled = term.kind != TermKind::Variable
            && term.linear(1).iter().any(|(own, weight)| {
                *weight != 1 && builtin(own) == Some((axis, false)) || term.operands("*").is_some()
            });
        (all.iter().all(|(own, _)| *own == axis) && !is_scaled).then_some(Position {
            term,
            axis,
            extent,
            across_blocks,
        })
    }
}

fn unguarded_positions<'a>(evidence: &'a Evidence) -> Vec<Position<'a>> {
    let mut positions: Vec<Position> = Vec::new();
    for (term, _) in evidence.address.linear().into_iter().filter(|(_, weight)| *weight > 0) {
        if !positions.iter().any(|known| known.term.uses(term)) {
            positions.extend(Position::of(term));
        }
    }
    positions.retain(|position| {
        let mut tests = evidence.guards.iter().filter(|guard| guard.subject.uses(position.term));
        tests.all(|guard| guard.relation.starts_with('>'))
    });
    positions
}

/// Code that ends a thread as soon as `term` is computed, if it is at least `limit`.
fn exit_patch(evidence: &Evidence, term: &Term, limit: i128) -> Option<Patch> {
    let (replay, event) = (evidence.chain.replay, term.event?);
    let (instruction, bits) = (replay.instruction(event), term.ty?.bits.max(32));
    let result = instruction.operands.first().filter(|_| replay.events[event].depth == 0)?;
    let code =
        format!("{instruction}; .reg .pred %surplus; setp.ge.s{bits} %surplus, {result}, {limit}; @%surplus exit;");
    Some(Patch { site: replay.events[event].site, code })
}

/// Says how to stop the threads in which a position has reached its bound. An early return is advised only where no
/// barrier waits for them and a replay shows that it drops no work.
fn stop_surplus(evidence: &Evidence, bounds: &[(&Term, String, i128)], draft: &mut Draft) -> String {
    let tests =
        |relation: &str| bounds.iter().map(|(term, name, _)| format!("{term} {relation} {name}")).collect::<Vec<_>>();
    let is_python = evidence.access.statement.as_ref().is_some_and(Span::is_python);
    let waits = |own: &ptx::Instruction| ["bar", "barrier", "shfl", "vote", "redux", "match"].contains(&own.opcode());
    let is_harmless = !evidence.scene.launch.kernel.instructions().any(waits)
        && evidence.trials.is_none_or(|trials| {
            let patches: Option<Vec<Patch>> =
                bounds.iter().map(|(term, _, limit)| exit_patch(evidence, term, *limit)).collect();
            patches
                .and_then(|patches| trials.clean(&patches, |_, _| true))
                .is_some_and(|run| run.coverage() >= trials.baseline().coverage() * 0.9)
        });
    if !is_harmless {
        let test = tests("<").join(if is_python { " and " } else { " && " });
        guard_statement(evidence, &test, draft);
        return format!("make the access only if `{test}`");
    } else if is_python {
        return format!("stop the surplus threads before the access: `if {}: return`", tests(">=").join(" or "));
    }
    let guard = format!("if ({}) return;", tests(">=").join(" || "));
    let last = bounds.iter().filter_map(|(term, ..)| term.definition.as_ref()).max_by_key(|own| own.location());
    let edit = last
        .and_then(|own| own.statement_after(&guard))
        .or_else(|| evidence.access.statement.as_ref()?.statement_before(&guard));
    let tested = if evidence.trials.is_some() { report::Evidence::Replayed } else { report::Evidence::Untested };
    draft.tested_fix(tested, "stop the surplus threads", [edit]);
    format!("stop the surplus threads before the access: `{guard}`")
}

fn guard_statement(evidence: &Evidence, test: &str, draft: &mut Draft) {
    let statement = evidence.access.statement.as_ref().filter(|own| own.declarations().is_empty() && !own.is_control());
    draft.fix("guard the access", [statement.and_then(|own| own.statements_instead(&[format!("if ({test}) {own};")]))]);
}

/// The grid is an argument's value rounded up to whole blocks, and the threads of the surplus run on.
pub fn rounded_up(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (arguments, positions) = (evidence.scene.arguments.integers(), unguarded_positions(evidence));
    let mut bounded: Vec<(&Position, &Term)> = Vec::new();
    for position in positions.iter().filter(|position| position.across_blocks) {
        let block = i128::from(evidence.scene.launch.block[position.axis]);
        let fits = |value: i128| {
            value > 0
                && (position.extent - block + 1..=position.extent).contains(&value)
                && evidence.subject.length() % value == 0
        };
        let unused = |argument: &&Term| bounded.iter().all(|(_, used)| used.name() != argument.name());
        let mut fitting = arguments.iter().filter(|argument| argument.value.is_some_and(fits));
        bounded.extend(fitting.clone().find(unused).or_else(|| fitting.next()).map(|argument| (position, argument)));
    }
    let &(position, bound) = bounded.iter().find(|(position, bound)| position.term.value >= bound.value)?;
    let said = format!("nothing compares it with {}", bound.stated()?);
    match &position.term.definition {
        Some(definition) => draft.cause(definition, said),
        None => draft.cause(position.term, said),
    }
    let runs = format!("whole blocks make `{}` run to {}", position.term, number(position.extent - 1));
    evidence.scene.blame_configuration(0, runs, draft);
    bounded.sort_by_key(|(position, _)| position.axis);
    let bounds: Option<Vec<_>> =
        bounded.iter().map(|(own, bound)| Some((own.term, bound.to_string(), bound.value?))).collect();
    let help = stop_surplus(evidence, &bounds?, draft);
    draft.help(help);
    Some(())
}

/// Collects the terms that move an address by whole rows, each with the rows that one more of it adds.
fn row_terms<'a>(term: &'a Term, weight: i128, row: i128, found: &mut Vec<(&'a Term, i128)>) {
    let is_advance = term.is_uniform() || term.kind == TermKind::Turns;
    let splits = term.kind != TermKind::Variable && term.operands("*").is_some();
    if weight % row == 0 && !splits || is_advance && term.value.is_some_and(|value| value * weight % row == 0) {
        found.push((term, weight));
    } else {
        let mut addends = term.addends(weight);
        addends.retain(|(own, _)| !own.is_uniform() || term.operands("*").is_none());
        match addends[..] {
            [_] if weight % row == 0 => found.push((term, weight)),
            _ => addends.into_iter().for_each(|(own, weight)| row_terms(own, weight, row, found)),
        }
    }
}

/// The work is cut into tiles of several rows, and the rows that an argument counts do not fill the last one.
pub fn partial_tile(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (arguments, element) = (evidence.scene.arguments.integers(), i128::from(evidence.subject.element));
    let widths = arguments
        .iter()
        .filter_map(|own| own.value)
        .chain(evidence.address.linear().into_iter().map(|(_, own)| own / element));
    let mut widths: Vec<i128> = widths.filter(|&width| width > 0 && evidence.subject.length() % width == 0).collect();
    widths.sort_by_key(|&width| std::cmp::Reverse(width));
    let (rows, tile, terms, row) = widths.into_iter().find_map(|width| {
        let (row, mut terms) = (width * element, Vec::new());
        let rows = arguments.iter().find(|own| own.value == Some(evidence.bytes() / row))?;
        evidence.address.parts.iter().for_each(|part| row_terms(&part.term, part.scale, row, &mut terms));
        let steps =
            terms.iter().flat_map(|(term, weight)| term.linear(*weight)).filter_map(|(term, weight)| match term.kind {
                TermKind::Position { across_blocks: true, .. } => Some(weight / row),
                _ => None,
            });
        let counters =
            evidence.guards.iter().filter(|guard| guard.bound.is_same(rows) || guard.bound.value == rows.value);
        let strides = counters.filter_map(|guard| guard.subject.core().operands("+")?.1.value);
        let (length, last) = (rows.value?, i128::from(evidence.memory.reach.end - 1) / row);
        let tile =
            steps.chain(strides).find(|&tile| tile > 1 && length % tile != 0 && last < (length / tile + 1) * tile)?;
        Some((rows, tile, terms, row))
    })?;
    let (advances, indexes): (Vec<_>, Vec<_>) =
        terms.into_iter().partition(|(term, _)| term.is_uniform() || term.kind == TermKind::Turns);
    let advanced = advances.iter().map(|(term, weight)| Some(term.value? * weight / row)).sum::<Option<i128>>()?;
    let counter = evidence
        .guards
        .iter()
        .find(|guard| guard.subject.varies && guard.subject.value == Some(advanced) && advanced != 0);
    let scaled = |(term, weight): &(&Term, i128)| {
        if *weight == row { term.to_string() } else { format!("{} * {}", term.as_operand("*", false), weight / row) }
    };
    let sum: Vec<String> =
        counter.map(|own| own.subject.to_string()).into_iter().chain(indexes.iter().map(scaled)).collect();
    let total = indexes.iter().map(|(term, weight)| Some(term.value? * weight / row)).sum::<Option<i128>>()? + advanced;
    let unit = if row == element { "elements" } else { "rows" };
    let (length, place) = (rows.value?, evidence.access.location.clone());
    draft.cause(&place, format!("the last tile has only {} of its {tile} {unit}", length % tile));
    counter.inspect(|guard| draft.cause(&guard.location, "this tests only where the tile starts"));
    indexes.iter().for_each(|(term, _)| draft.cause(&term.definition, ""));
    let fact = format!("{} is no multiple of the tile's {tile} {unit}", rows.stated()?);
    if total == i128::from(evidence.memory.offset) / row && (advanced == 0 || counter.is_some()) {
        let test = format!("{} < {rows}", sum.join(" + "));
        draft.help(format!("{fact}: make the access only if `{test}`"));
        guard_statement(evidence, &test, draft);
    } else {
        draft.help(format!("{fact}: test each access of the last tile against `{rows}`"));
    }
    Some(())
}

pub fn too_many_threads(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (scene, subject, positions) = (evidence.scene, evidence.subject, unguarded_positions(evidence));
    let outermost = || positions.iter().max_by_key(|position| evidence.weight(position.term));
    let position = if subject.storage == Storage::Allocated { only(&positions) } else { outermost() }?;
    let (term, weight) = (position.term, evidence.weight(position.term)?);
    let room = term.value? - (i128::from(evidence.memory.offset) - evidence.bytes()).max(0) / weight;
    let start = subject
        .allocation
        .as_ref()
        .zip(evidence.address.root.value)
        .map_or(0, |(own, root)| root - i128::from(own.base));
    let shares = (evidence.bytes() - start) / weight;
    // With another index beside this one, the array would not be a whole number of shares.
    (room > 0 && room < position.extent && (shares - room).abs() <= 1).then_some(())?;
    let room = if evidence.address.parts.len() > 1 { shares } else { room };
    let name = evidence.name_for(room);
    let share = subject.index(weight);
    let each = if share > 1 { format!(" at {} each", subject.elements(share)) } else { String::new() };
    let from = if start == 0 { "" } else { " from where it is passed" };
    let (last, title) = (number(position.extent - 1), subject.title());
    let takes = format!("`{term}` runs to {last}, but {title} has room for {}{each}{from}", number(room));
    let (definition, shape) = (term.definition.clone().or(term.span.clone()), usize::from(!position.across_blocks));
    let is_rounding = position.extent - room < scene.launch.block[position.axis].into() && term.walk().len() > 2;
    if subject.storage != Storage::Allocated {
        subject.blame_size(draft);
        scene.blame_configuration(shape, takes, draft);
        let (axis, shape) = (AXES[position.axis], if position.across_blocks { "launch" } else { "block" });
        draft.help(format!(
            "size {title} for the whole {shape}, or use no more than {} along {axis}",
            count(room, "thread")
        ));
    } else if let Some(name) = name.as_ref().filter(|_| is_rounding) {
        draft.cause(&definition, "nothing keeps it in range");
        scene.blame_configuration(shape, takes, draft);
        subject.blame_size(draft);
        let help = stop_surplus(evidence, &[(term, name.clone(), room)], draft);
        draft.help(help);
    } else {
        scene.blame_configuration(shape, takes, draft);
        draft.cause(&definition, "nothing keeps it in range");
        subject.blame_size(draft);
        // The launches beside this one may have the size that it should have.
        let (own, mut offered) = (scene.configuration(shape).filter(|own| own.name().is_some()), Vec::new());
        let others =
            own.and_then(|own| own.span.function()).map(|function| function.body().launches()).unwrap_or_default();
        for (own, other) in others.iter().filter_map(|other| own.zip(other.configuration.get(shape))) {
            if other.span.text() != own.span.text() && !offered.contains(&other.span.text()) {
                offered.push(other.span.text());
                draft.fix(
                    format!("launch it with `{}`, as on line {}", other.span, other.span.line()),
                    [own.span.replaced_by(other.span.text())],
                );
            }
        }
        let named = name.map(|name| format!(" (`{name}`)")).unwrap_or_default();
        draft.help(format!(
            "the launch and the size of {title} disagree: there is room for {} values of `{term}`{named}",
            number(room)
        ));
    }
    Some(())
}
