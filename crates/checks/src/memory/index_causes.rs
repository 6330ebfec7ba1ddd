//! Rules that find the mistake in the arithmetic of an index. Each writes nothing unless its evidence is there.

use super::bounds::Evidence;
use explain::chain::{Part, Term, TermKind};
use explain::draft::Draft;
use explain::source::{Assignment, IntType, Span};
use explain::values::Loaded;
use explain::words::{self, number};

/// An operation whose result did not fit its type, and changed the outcome of `expression`.
fn find_wrap(expression: &Term, outcome: Option<i128>) -> Option<&Term> {
    let inner = expression.walk_expression().into_iter().find_map(|term| match term.kind {
        TermKind::Variable { .. } => find_wrap(term.parts.first()?, term.value),
        // A hash wraps on purpose, and is then cut to size.
        TermKind::Operator("%") if term.is_negative() => find_wrap(&term.parts[0], term.parts[0].value),
        _ => None,
    });
    inner.or_else(|| {
        (expression.exact()? != outcome?).then_some(())?;
        let differs = |term: &&Term| matches!(term.kind, TermKind::Operator(_)) && term.exact() != term.value;
        expression.walk_expression().into_iter().rev().find(differs)
    })
}

pub fn wrapped(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let wrap = evidence.access.parts.iter().find_map(|part| find_wrap(&part.term, part.term.value))?;
    let (exact, value, ty) = (wrap.exact()?, wrap.value?, wrap.ty?);
    let TermKind::Operator(operator) = wrap.kind else { return None };
    let [left, right] = &wrap.parts[..] else { return None };
    let sum = format!("{} {operator} {}", number(left.exact()?), number(right.exact()?));
    if exact < 0 && ty.unsigned {
        (operator == "-" && evidence.memory.offset > 0 && !left.is_negative()).then_some(())?;
        draft.cause(
            &wrap.span,
            format!("{sum} is {}, which as an unsigned number wraps to {}", number(exact), number(value)),
        );
        draft.help(format!(
            "an unsigned number is never negative: test `{} >= {}` before subtracting",
            left.span, right.span
        ));
    } else {
        draft.cause(
            &wrap.span,
            format!("{sum} is {}, which overflows {} bits and becomes {}", number(exact), ty.bits, number(value)),
        );
        draft.help(format!(
            "compute in 64 bits, as in `(long long){} {operator} {}`, and keep large results in a 64-bit variable",
            left.span, right.span
        ));
    }
    Some(())
}

/// The assignment just before the one that made `variable`, if nothing read its value.
fn lost_assignment(variable: &Term) -> Option<Assignment> {
    let definition = variable.definition()?;
    let declaration = variable.span.lookup(variable.span.first())?;
    let all = declaration.assignments();
    let position = all.iter().position(|assignment| assignment.span == *definition)?;
    let (earlier, own) = (all.get(position.checked_sub(1)?)?, &all[position]);
    let between = earlier.span.last_token().through(definition);
    let is_read = declaration.uses().iter().any(|usage| between.contains(usage) && !definition.starts_with(usage));
    let is_computed = earlier.value.as_ref().is_some_and(|value| value.constant().is_none());
    let is_always_replaced = definition.conditions().len() == earlier.span.conditions().len();
    (own.operator.is_none() && is_computed && !is_read && is_always_replaced).then(|| earlier.clone())
}

pub fn negative(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let is_negative = |term: &Term| term.exact().is_some_and(|exact| exact < 0);
    let index = &evidence.access.parts.iter().rev().find(|part| is_negative(&part.term))?.term;
    let negatives: Vec<&Term> =
        index.walk().into_iter().filter(|term| is_negative(term) && term.kind != TermKind::Constant).collect();
    if overwritten(&negatives, draft).is_some() {
        return Some(());
    }
    let first = negatives
        .iter()
        .find(|term| !term.parts.iter().any(|part| is_negative(part) && part.kind != TermKind::Constant))?;
    let holder = negatives
        .iter()
        .rev()
        .find(|term| term.definition().is_some_and(|definition| definition.contains(&first.span)));
    let name = holder.map_or(&first.span, |holder| &holder.span);
    match first.kind {
        TermKind::Load(_) => {
            let marker = if first.value == Some(-1) { "if -1 stands for \"none\", " } else { "" };
            draft.cause(
                holder.and_then(|holder| holder.definition()).unwrap_or(&first.span),
                "nothing checks it before it is used as an index",
            );
            Loaded::of(evidence.scene, first).inspect(|loaded| loaded.blame(draft));
            draft.help(match first.ty {
                Some(IntType { bits: 8, .. }) => {
                    "a `char` above 127 is negative: cast it to `unsigned char` first".into()
                }
                _ => format!("{marker}test `{name} >= 0` before the access"),
            });
        }
        TermKind::Argument(position) => {
            let passed = evidence.scene.passed(position).map(explain::host::value_origin);
            draft.cause(&passed, first.stated()?);
        }
        _ => {
            let definition = holder.and_then(|holder| holder.definition());
            let said = if definition.is_some() { String::new() } else { format!("this is {}", number(first.exact()?)) };
            draft.cause(definition.or(first.definition()).unwrap_or(&first.span), said);
            let remainder = negatives.iter().find_map(|term| Some((*term, term.operands("%")?)));
            let help = match (remainder, first.operands("-")) {
                (Some((whole, (left, right))), _) => {
                    draft.cause(&whole.span, "`%` keeps the sign of a negative number");
                    format!(
                        "to wrap around, add the length first: `({} + {1}) % {1}`",
                        left.span.unwrapped(),
                        right.span
                    )
                }
                (_, Some((left, right))) if holder.is_none() => {
                    format!("skip or clamp the access unless `{} >= {}`", left.span, right.span)
                }
                _ => format!("skip the access when `{name} < 0`, or clamp `{name}` to 0"),
            };
            draft.help(help);
        }
    }
    if evidence.memory.offset > 0 {
        draft.note(format!(
            "the index is {}, but it is computed as an unsigned number, so it wraps",
            number(index.exact()?)
        ));
    }
    Some(())
}

/// A negative value replaced one that had just been computed, such as the other half of a clamp.
fn overwritten(negatives: &[&Term], draft: &mut Draft) -> Option<()> {
    let mut lost: Vec<(&Term, Span)> =
        negatives.iter().filter_map(|&term| Some((term, lost_assignment(term)?.span))).collect();
    lost.sort_by_key(|(_, earlier)| earlier.line());
    lost.dedup_by_key(|(_, earlier)| earlier.line());
    let (first, _) = lost.first()?;
    for (variable, earlier) in &lost {
        draft
            .cause(variable.definition()?, format!("this discards the `{}` of line {}", variable.span, earlier.line()));
    }
    let mended = lost.iter().filter_map(|(variable, earlier)| {
        let input = variable
            .parts
            .first()?
            .inputs()
            .into_iter()
            .find(|input| input.is_negative() && earlier.has(input.span.first()))?;
        Some(format!("`{}`", variable.definition()?.replacing(&input.span, &variable.span.text())))
    });
    let mended: Vec<String> = mended.collect();
    draft.help(match mended.len() {
        0 => format!("the value that `{}` had before is never used; build on it", first.span),
        _ => format!("build on the value of the line before: {}", words::list(&mended)),
    });
    Some(())
}

/// A guard let through the one value that equals its bound.
pub fn off_by_one(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let guard = evidence.guards.iter().find(|guard| {
        let at_bound =
            guard.relation == "<=" && guard.subject.value.is_some() && guard.subject.value == guard.bound.value;
        let fills = guard
            .bound
            .value
            .zip(evidence.weight(&guard.subject))
            .is_some_and(|(bound, weight)| bound > 0 && evidence.bytes() % (bound * weight) == 0);
        at_bound && fills
    })?;
    let written = guard
        .span
        .find("<=")
        .into_iter()
        .chain([">=", "<", ">"].into_iter().flat_map(|mark| guard.span.find(mark)))
        .next()?;
    let mended = if guard.negated { format!("{written}=") } else { written.first()[..1].to_owned() };
    draft.cause(&guard.span, format!("this lets {} through", guard.subject.stated()?));
    draft.help(format!(
        "indexes run from 0 to one less than the length: write `{}`",
        guard.span.replacing(&written, &mended)
    ));
    Some(())
}

/// The thread's own position is in range, and a fixed distance from it is not.
pub fn neighbour(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (sum, own, limit) = evidence.linear().into_iter().find_map(|(sum, weight)| {
        let (left, right) = sum.operands("+")?;
        let (own, distance) = if left.is_uniform() { (right, left) } else { (left, right) };
        let guard = evidence.upper_guard(own);
        let limit = evidence.limit(own)?;
        let fills = weight > 0 && limit > 0 && evidence.bytes() % limit.checked_mul(weight)? == 0;
        let is_near =
            distance.value? > 0 && (distance.is_uniform() || own.greatest().is_some() && distance.greatest().is_none());
        let name = guard.filter(|(guard, _)| guard.relation == "<").map(|(guard, _)| guard.bound.span.text());
        let name = name.or_else(|| evidence.name_for(limit)).unwrap_or_else(|| limit.to_string());
        (fills
            && is_near
            && !own.is_uniform()
            && sum.value? >= limit
            && (limit * weight == evidence.bytes() || distance.kind == TermKind::Constant))
            .then_some((sum, own, name))
    })?;
    draft.cause(&sum.span, format!("`{}` is below {limit}, but `{}` is not", own.span, sum.span));
    if let Some((guard, _)) = evidence.upper_guard(own) {
        draft.cause(&guard.span, format!("this tests only `{}`", own.span));
    }
    draft.help(format!("skip or clamp the access unless `{} < {limit}`", sum.span.unwrapped()));
    Some(())
}

/// A value from memory is too large by itself.
pub fn loaded(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let linear = evidence.linear();
    let too_large =
        |term: &Term, weight: i128| term.value.is_some_and(|value| value.saturating_mul(weight) >= evidence.bytes());
    let &(load, weight) =
        linear.iter().find(|(term, weight)| matches!(term.kind, TermKind::Load(_)) && too_large(term, *weight))?;
    let source = Loaded::of(evidence.scene, load);
    let holder = linear
        .iter()
        .map(|(term, _)| term)
        .rev()
        .find(|term| term.definition().is_some_and(|own| own.contains(&load.span)));
    let (name, limit) = (holder.map_or(&load.span, |holder| &holder.span), evidence.bytes() / weight);
    match holder.and_then(|holder| holder.definition()) {
        Some(definition) => draft.cause(definition, ""),
        None => draft.cause(
            &load.span,
            source.as_ref().map_or(load.stated()?, |source| {
                format!("{} is {}", source.element, number(load.value.unwrap_or_default()))
            }),
        ),
    }
    source.inspect(|source| source.blame(draft));
    evidence.blame_size(draft);
    let by_one = i128::from(evidence.memory.reach.end) <= evidence.bytes() + weight;
    let hint = if by_one { " (none is higher, so they may be off by one)" } else { "" };
    draft.help(format!(
        "`{name}` must be below {}{hint}: mend the data, test the value, or enlarge {}",
        number(limit),
        evidence.subject.title()
    ));
    Some(())
}

/// The rows would fill the array exactly with another length that the kernel has at hand.
pub fn stride(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (row, stride, rows, fitting, name) = evidence.linear().into_iter().find_map(|(product, weight)| {
        let (left, right) = product.operands("*")?;
        let (row, stride) = if left.is_uniform() { (right, left) } else { (left, right) };
        (stride.is_uniform() && !row.is_uniform() && stride.core().kind != TermKind::Shape && weight > 0)
            .then_some(())?;
        let rows = evidence.limit(row).filter(|&rows| rows > 1)?;
        let fitting = evidence.bytes() / rows.checked_mul(weight)?;
        (fitting * rows * weight == evidence.bytes() && fitting > 1 && fitting < stride.value?).then_some(())?;
        Some((row, stride, rows, fitting, evidence.name_for(fitting)?))
    })?;
    let (subject, length) = (evidence.subject, stride.value?);
    let layout = format!("{} holds {} of {}", subject.title(), words::count(rows, "row"), number(fitting));
    // A length written as a sum is padded on purpose.
    if stride.core().operands("+").is_some() {
        draft.cause(&subject.size_location(), format!("room for {} of {}", words::count(rows, "row"), number(fitting)));
        draft.cause(&stride.span, format!("but each row takes {}", number(length)));
        draft.help(format!(
            "count the padding in the size: {rows} * {length} elements make {}",
            words::bytes(rows * length * i128::from(subject.element))
        ));
        return Some(());
    }
    draft.cause(&stride.span, format!("this steps {} per row, but {layout}", number(length)));
    evidence.blame_size(draft);
    draft.help(format!(
        "multiply `{}` by the length of a row, `{name}` ({}), not by `{}`",
        row.span,
        number(fitting),
        stride.span
    ));
    Some(())
}

/// The rows fill the array exactly, and a guard lets the position within a row pass its end.
pub fn past_row(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let linear = evidence.linear();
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
    let (name, subject) = (&guard.subject.span, evidence.subject);
    draft.cause(&guard.span, format!("this lets `{name}` reach {}", number(limit - 1)));
    draft.cause(&subject.size_location(), format!("room for {} of {}", words::count(rows, "row"), number(length)));
    draft.help(format!("keep `{name}` below the length of a row, {}, or make the rows longer", number(length)));
    Some(())
}

/// A pointer that already includes the block's offset is indexed by a position that includes it again.
pub fn counted_twice(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let [base, index] = &evidence.access.parts[..] else { return None };
    let block_offset = |part: &Part| {
        let linear = part.term.linear(part.scale?);
        let (term, weight) =
            linear.into_iter().find(|(term, _)| matches!(term.kind, TermKind::Position { across_blocks: true, .. }))?;
        Some((term.span.text(), weight))
    };
    let (name, _) = block_offset(base).filter(|own| block_offset(index).as_ref() == Some(own))?;
    draft.cause(&index.term.span, format!("this counts `{name}` a second time"));
    draft.cause(evidence.access.derivations.last()?, "");
    draft.help(format!(
        "`{}` already points to the block's part: index it by the position within the block",
        evidence.access.array().span
    ));
    Some(())
}
