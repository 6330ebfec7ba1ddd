//! Rules for an array that is smaller than the kernel takes it to be.

use super::bounds::Evidence;
use emulator::MemoryFault;
use explain::chain::{Guard, TermKind};
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use explain::sizing::Shortfall;
use explain::source::{Node, only};
use explain::subject::{Storage, Subject};
use explain::values::{Loaded, definitions, is_shape};
use explain::words::{self, number};

pub fn wrong_size(scene: &Scene, memory: &MemoryFault, subject: &Subject, draft: &mut Draft) -> Option<()> {
    if subject.bytes == 0 && subject.storage == Storage::DynamicShared {
        no_dynamic_shared(scene, memory, subject, draft);
        return Some(());
    }
    // Each thread has its own heap block, so only this thread's access can be held against this block.
    let is_total = subject.storage != Storage::Heap;
    let needed = if is_total { memory.reach.end } else { memory.offset + i64::from(memory.size) };
    Shortfall { subject, size: &subject.size, given: subject.bytes.into(), needed: needed.into(), is_total }
        .explain(draft)
}

fn no_dynamic_shared(scene: &Scene, memory: &MemoryFault, subject: &Subject, draft: &mut Draft) {
    let is_absent = subject.size.is_empty();
    let said = if is_absent { "no third launch parameter, so `extern __shared__` gets 0 bytes" } else { "this is 0" };
    draft.cause(&subject.origin, said);
    let length = subject.index(memory.reach.end - 1) + 1;
    let example = scene.configuration(0).zip(scene.configuration(1)).zip(subject.element_type.as_ref()).map(
        |((grid, block), ty)| {
            let is_scalar = block.name().is_some() && block.declaration().is_none_or(|own| own.int_type().is_some());
            let count = if is_scalar && length == scene.launch.block[0].into() {
                block.span.text()
            } else {
                length.to_string()
            };
            let size = format!("{count} * sizeof({ty})");
            let edit = scene
                .configuration(2)
                .map_or_else(|| block.span.followed_by(format!(", {size}")), |own| own.span.replaced_by(&size));
            draft.fix("give the launch its dynamic shared memory", [edit]);
            format!(": `<<<{}, {}, {size}>>>`", grid.span, block.span)
        },
    );
    let least = number(memory.reach.end);
    draft.help(format!(
        "pass the size in bytes, here at least {least}, as the third launch parameter{}",
        example.unwrap_or_default()
    ));
    draft.settle();
}

/// The guard that lets an index pass the end, with its limit and the bytes of each step.
fn wide_guard<'a>(evidence: &'a Evidence) -> Option<(&'a Guard, i128, i128)> {
    evidence.address.linear().into_iter().find_map(|(term, weight)| {
        let (guard, limit) = evidence.upper_guard(term)?;
        (limit.checked_mul(weight)? > evidence.bytes() && weight > 0).then_some((guard, limit, weight))
    })
}

/// The launch passes the array's size in bytes as the bound of its index.
pub fn bytes_as_length(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (guard, limit, _) = wide_guard(evidence).filter(|(_, limit, _)| *limit == evidence.bytes())?;
    let TermKind::Argument(position) = guard.bound.core().kind else { return None };
    let (passed, subject) = (evidence.scene.passed(position)?, evidence.subject);
    passed.expansion().iter().any(|part| part.span.has("sizeof")).then_some(())?;
    draft.cause(&passed.span, format!("this is {}, the size in bytes", number(limit)));
    draft.cause(&guard.location, format!("this lets `{}` reach {}", guard.subject, number(limit - 1)));
    draft.help(format!("pass the number of elements, {}, for `{}`", number(subject.length()), guard.bound));
    let count = subject.element_type.as_ref().filter(|_| passed.name().is_some()).map(|ty| format!(" / sizeof({ty})"));
    draft.fix("pass the number of elements", [count.and_then(|count| passed.span.followed_by(count))]);
    Some(())
}

/// The bound of a guard that keeps the position within a row below `length`.
fn column_bound(evidence: &Evidence, length: i128) -> Option<String> {
    let columns =
        evidence.address.linear().into_iter().filter(|&(_, weight)| weight == evidence.subject.element.into());
    let mut guards = columns.filter_map(|(column, _)| evidence.upper_guard(column));
    let bound = guards.find(|(guard, limit)| *limit == length && guard.relation == "<")?.0.bound.to_string();
    Some(if bound.contains(['+', '-', '/', '>']) { format!("({bound})") } else { bound })
}

/// The rows would fill the array exactly with another length that the kernel has at hand.
pub fn stride(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (row, stride, rows, fitting, name) = evidence.address.linear().into_iter().find_map(|(product, weight)| {
        let (left, right) = product.operands("*")?;
        let (row, stride) = if left.is_uniform() { (right, left) } else { (left, right) };
        (stride.is_uniform() && !row.is_uniform() && !is_shape(stride.core()) && weight > 0).then_some(())?;
        let rows = evidence.limit(row).filter(|&rows| rows > 1)?;
        let fitting = evidence.bytes() / rows.checked_mul(weight)?;
        (fitting * rows * weight == evidence.bytes() && fitting > 1 && fitting < stride.value?).then_some(())?;
        Some((row, stride, rows, fitting, evidence.name_for(fitting).or_else(|| column_bound(evidence, fitting))?))
    })?;
    let (subject, length, row_count) = (evidence.subject, stride.value?, words::count(rows, "row"));
    // A length written as a sum is padded on purpose.
    let written = stride.span.iter().flat_map(|span| span.expr().expansion());
    if let Some(sum) = written.into_iter().find(|own| own.operator() == Some("+")) {
        draft.cause(&subject.size_location(), format!("room for {row_count} of {}", number(fitting)));
        draft.cause(stride, format!("but each row takes {}", number(length)));
        let needed = words::bytes(rows * length * i128::from(subject.element));
        draft.help(format!("count the padding in the size: {rows} * {length} elements make {needed}"));
        let factor = subject.size.iter().flat_map(|size| size.span.find(&name)).last();
        draft.fix(
            "count the padding in the size",
            [factor.and_then(|own| own.replaced_by(format!("({})", sum.span.unwrapped())))],
        );
        return Some(());
    }
    // Where there were trials, they have tested each name, but no expression.
    (evidence.trials.is_none_or(|trials| trials.is_spent()) || evidence.name_for(fitting).is_none()).then_some(())?;
    let layout = format!("{} holds {row_count} of {}", subject.title(), number(fitting));
    draft.cause(stride, format!("this steps {} per row, but {layout}", number(length)));
    subject.blame_size(draft);
    draft.help(format!(
        "with `{name}` ({}) for `{stride}`, the values of `{row}` would fill the array exactly",
        number(fitting)
    ));
    Some(())
}

/// The rows fill the array exactly, and a guard lets the position within a row pass its end.
pub fn past_row(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let linear = evidence.address.linear();
    let (rows, row_bytes) = linear.iter().find_map(|&(row, weight)| {
        let rows = evidence.limit(row)?;
        let is_row = !row.is_uniform() && rows > 1 && weight > i128::from(evidence.subject.element);
        (is_row && row.value? < rows && rows.checked_mul(weight)? == evidence.bytes()).then_some((rows, weight))
    })?;
    let (guard, limit, length) = linear.iter().find_map(|&(column, weight)| {
        (weight > 0 && weight < row_bytes && row_bytes % weight == 0).then_some(())?;
        let ((guard, limit), length) = (evidence.upper_guard(column)?, row_bytes / weight);
        (length..limit).contains(&column.value?).then_some((guard, limit, length))
    })?;
    let (name, subject) = (&guard.subject, evidence.subject);
    draft.cause(&guard.location, format!("this lets `{name}` reach {}", number(limit - 1)));
    draft.cause(&subject.size_location(), format!("room for {} of {}", words::count(rows, "row"), number(length)));
    blame_bound(evidence, guard, draft);
    draft.help(format!("keep `{name}` below the length of a row, {}, or make the rows longer", number(length)));
    Some(())
}

/// Names where a guard's bound was computed, in the kernel or on the host.
fn blame_bound(evidence: &Evidence, guard: &Guard, draft: &mut Draft) {
    definitions(&[&guard.bound])
        .iter()
        .take(1)
        .for_each(|step| draft.cause(&step.definition, step.stated().unwrap_or_default()));
    evidence.blame_arguments(&guard.bound, draft);
}

/// The kernel was given a pointer that is outside the array already.
pub fn pointer_outside(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (TermKind::Argument(position), subject) = (evidence.address.root.kind, evidence.subject) else { return None };
    let offset = evidence.address.root.value? - i128::from(subject.allocation.as_ref()?.base);
    (!(0..evidence.bytes()).contains(&offset) && evidence.bytes() > 0).then_some(())?;
    evidence.scene.blame_argument(position, format!("this points {}", subject.position(offset)), draft);
    evidence
        .scene
        .passed(position)
        .and_then(|own| own.span.loops().first()?.statement())
        .inspect(|test| draft.cause(test, "the launch is in this loop"));
    draft.help(format!(
        "the pointer is outside {} before the kernel adds anything: check the host's offset",
        subject.title()
    ));
    Some(())
}

/// A guard keeps the index below a bound, but that is more than the array has.
pub fn loose_guard(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let ((guard, limit, weight), subject) = (wide_guard(evidence)?, evidence.subject);
    subject.blame_size(draft);
    draft.cause(&guard.location, format!("this lets `{}` reach {}", guard.subject, number(limit - 1)));
    blame_bound(evidence, guard, draft);
    let needs = subject.amount((limit * weight).max(evidence.memory.reach.end.into()));
    draft.help(format!(
        "the bound `{}` and the size of {} disagree, and the run does not tell which is wrong: the bound calls for {needs}",
        guard.bound,
        subject.title()
    ));
    // A number is the likelier slip beside a bound that has a name, if nothing but that number gives the array its contents.
    let declared = subject.declaration.as_ref().filter(|own| own.initializer().is_none());
    let length =
        declared.and_then(|own| only(own.dimensions())).filter(|own| matches!(own.expr().node, Node::Number(_)));
    if guard.relation == "<"
        && guard.bound.kind == TermKind::Constant
        && guard.bound.is_named()
        && weight == subject.element.into()
    {
        draft.fix(
            "size the array by the bound of its index",
            [length.and_then(|own| own.replaced_by(guard.bound.to_string()))],
        );
    }
    Some(())
}

/// With no sign of which is wrong, the size or the index, both are named.
pub fn undecided(
    scene: &Scene,
    memory: &MemoryFault,
    subject: &Subject,
    evidence: Option<&Evidence>,
    draft: &mut Draft,
) {
    let needed = subject.index(memory.reach.end - 1) + 1;
    let is_near = memory.offset >= 0 && needed <= subject.length().max(1024) * 64;
    if is_near {
        subject.blame_size(draft);
    }
    let terms = evidence.map(|evidence| evidence.address.terms()).unwrap_or_default();

    let largest =
        evidence.and_then(|evidence| evidence.address.parts.iter().max_by_key(|part| part.bytes().map(i128::abs)));
    draft.cause(&largest.and_then(|part| part.derivation.clone()), "");
    let mut steps = definitions(&terms);
    steps.sort_by_key(|step| std::cmp::Reverse(step.value.map(i128::abs)));
    steps.iter().take(2).for_each(|step| draft.cause(&step.definition, ""));
    if let Some(sum) = terms.first().filter(|index| matches!(index.kind, TermKind::Operator(_))) {
        draft.cause(*sum, "");
    }
    if let Some(evidence) = evidence {
        terms.iter().filter(|term| term.is_uniform()).for_each(|term| evidence.blame_arguments(term, draft));
    }
    // Once an access has been dropped, an index that depends on memory can go anywhere.
    let is_runaway = needed > subject.length() * 8 && terms.first().is_none_or(|index| index.greatest().is_none());
    if is_near && subject.storage != Storage::Arguments {
        let size = if subject.storage == Storage::DynamicShared && scene.text.is_some() {
            "the third launch parameter".into()
        } else {
            format!("the size of {}", subject.title())
        };
        let reach =
            if is_runaway { String::new() } else { format!(", and the launch reaches number {}", number(needed - 1)) };
        let last = number(subject.length() - 1);
        draft.help(format!(
            "the last element is number {last}{reach}; the run does not tell whether the index or {size} is wrong"
        ));
    }
}

/// Names what else went into the address, as far as there is room.
pub fn other_sources(evidence: &Evidence, draft: &mut Draft) {
    let Evidence { address, subject, memory, .. } = *evidence;
    if let Some((location, _)) = Loaded::of(&evidence.chain, &address.root).and_then(|loaded| loaded.writer) {
        draft.cause_of(Standing::Rival, &location, "the pointer was stored here");
    }
    // An index that is one too large and a size that is one too small look alike.
    if i128::from(memory.reach.end) == evidence.bytes() + i128::from(subject.element) {
        draft.cause_of(
            Standing::Remote,
            &subject.size_location(),
            format!("room for {}", subject.elements(subject.length())),
        );
    }
}
