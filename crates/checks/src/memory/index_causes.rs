//! Rules that find the mistake in the arithmetic of an index.

use super::bounds::Evidence;
use explain::chain::{Part, Term, TermKind};
use explain::draft::Draft;
use explain::source::{Assignment, Expr, IntType, Node, Span};
use explain::values::Loaded;
use explain::words::{self, number};

/// An operation whose result did not fit its type, and changed the outcome of `expression`.
fn find_wrap(expression: &Term, outcome: Option<i128>) -> Option<&Term> {
    let inner = expression.walk_expression().into_iter().find_map(|term| match term.kind {
        TermKind::Variable | TermKind::Call => find_wrap(term.parts.first()?, term.value),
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
    let wrap = evidence.address.parts.iter().find_map(|part| find_wrap(&part.term, part.term.value))?;
    let (exact, value, ty) = (wrap.exact()?, wrap.value?, wrap.ty?);
    let (TermKind::Operator(operator), [left, right]) = (wrap.kind, &wrap.parts[..]) else { return None };
    let sum = format!("{} {operator} {}", number(left.exact()?), number(right.exact()?));
    if ty.unsigned {
        // Any other unsigned wrap makes an index smaller, or is a hash's.
        (exact < 0 && operator == "-" && evidence.memory.offset > 0 && !left.is_negative()).then_some(())?;
        draft
            .cause(wrap, format!("{sum} is {}, which as an unsigned number wraps to {}", number(exact), number(value)));
        draft.help(format!("an unsigned number is never negative: test `{left} >= {right}` before subtracting"));
        return Some(());
    }
    let (exact, value) = (number(exact), number(value));
    draft.cause(wrap, format!("{sum} is {exact}, which overflows {} bits and becomes {value}", ty.bits));
    let widened = format!("(long long){} {operator} {}", left.as_operand("*", true), right.as_operand(operator, true));
    draft.help(format!("compute in 64 bits, as in `{widened}`, and keep large results in a 64-bit variable"));
    draft.fix("compute in 64 bits", [wrap.span.as_ref().and_then(|span| span.unwrapped().replaced_by(widened))]);
    Some(())
}

/// The assignment just before the one that made `variable`, if nothing read its value.
fn lost_assignment(variable: &Term) -> Option<Assignment> {
    let definition = variable.definition.as_ref().filter(|_| variable.kind == TermKind::Variable)?;
    let declaration = definition.lookup(variable.name()?)?;
    let all = declaration.assignments();
    let position = all.iter().position(|assignment| assignment.span == *definition)?;
    let (earlier, own) = (all.get(position.checked_sub(1)?)?, &all[position]);
    let between = earlier.span.last_token().through(definition);
    let is_read = declaration.uses().iter().any(|usage| between.contains(usage) && !definition.starts_with(usage));
    let is_computed = earlier.value.as_ref().is_some_and(|value| value.constant().is_none());
    let is_always_replaced = definition.conditions().len() == earlier.span.conditions().len();
    (own.operator.is_none() && is_computed && !is_read && is_always_replaced).then(|| earlier.clone())
}

fn is_negative(term: &Term) -> bool {
    term.kind != TermKind::Constant && term.exact().is_some_and(|exact| exact < 0)
}

/// A negative value replaced one that had just been computed, such as the other half of a clamp.
pub fn overwritten(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let negatives = evidence.address.terms().into_iter().flat_map(Term::walk).filter(|term| is_negative(term));
    let mut lost: Vec<(&Term, Span)> = negatives.filter_map(|term| Some((term, lost_assignment(term)?.span))).collect();
    lost.sort_by_key(|(_, earlier)| earlier.line());
    lost.dedup_by_key(|(_, earlier)| earlier.line());
    let (first, _) = lost.first()?;
    let (mut mended, mut edits) = (Vec::new(), Vec::new());
    for (variable, earlier) in &lost {
        let (definition, name) = (variable.definition.as_ref()?, variable.name()?);
        draft.cause(definition, format!("this discards the `{name}` of line {}", earlier.line()));
        let inputs = variable.parts.iter().flat_map(Term::inputs).filter(|input| input.is_negative());
        if let Some(input) = inputs.filter_map(|input| input.span.as_ref()).find(|input| earlier.has(input.first())) {
            mended.push(format!("`{}`", definition.replacing(input, name)));
            edits.push(input.replaced_by(name));
        }
    }
    draft.help(match mended.len() {
        0 => format!("the value that `{first}` had before is never used; build on it"),
        _ => format!("build on the value of the line before: {}", words::list(&mended)),
    });
    draft.fix("build on the value of the line before", edits);
    Some(())
}

pub fn negative(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let index = evidence.address.terms().into_iter().find(|term| is_negative(term))?;
    let negatives: Vec<&Term> = index.walk().into_iter().filter(|term| is_negative(term)).collect();
    let position = negatives.iter().position(|term| !term.parts.iter().any(is_negative))?;
    let first = negatives[position];
    let holds = |own: &&&Term| {
        own.kind == TermKind::Variable
            && own.definition.is_some()
            && own.parts.iter().flat_map(Term::walk_expression).any(|part| std::ptr::eq(part, first))
    };
    let holder = negatives[..position].iter().rev().find(holds).copied();
    let (name, definition) = (holder.unwrap_or(first), holder.and_then(|holder| holder.definition.as_ref()));
    match (first.kind, definition) {
        (TermKind::Load, _) => {
            let marker = if first.value == Some(-1) { "if -1 stands for \"none\", " } else { "" };
            draft
                .cause(&definition.or(first.span.as_ref()).cloned(), "nothing checks it before it is used as an index");
            Loaded::of(&evidence.chain, first).inspect(|loaded| loaded.blame(draft));
            if let Some(IntType { bits: 8, .. }) = first.ty {
                draft.fix(
                    "read it as unsigned",
                    [first.span.as_ref().and_then(|own| own.preceded_by("(unsigned char)"))],
                );
                draft.help("a `char` above 127 is negative: cast it to `unsigned char` first");
            } else {
                draft.help(format!("{marker}test `{name} >= 0` before the access"));
            }
        }
        (TermKind::Argument(_), _) => evidence.blame_arguments(first, draft),
        (_, Some(definition)) => draft.cause(definition, ""),
        (_, None) => draft.cause(first, format!("this is {}", number(first.exact()?))),
    }
    if let Some((whole, (left, right))) = negatives.iter().find_map(|term| Some((*term, term.operands("%")?))) {
        let length = right.as_operand("%", true);
        let wrapped = format!("({left} + {length}) % {length}");
        draft.cause(whole, "`%` keeps the sign of a negative number");
        draft.help(format!("to wrap around, add the length first: `{wrapped}`"));
        draft.fix(
            "add the length before the remainder",
            [whole.span.as_ref().and_then(|own| own.unwrapped().replaced_by(wrapped))],
        );
    } else if matches!(first.kind, TermKind::Operator(_)) {
        draft.help(format!(
            "nothing keeps `{name}` from being negative; if this thread is at an edge, give the edge a case of its own"
        ));
    }
    if evidence.memory.offset > 0 {
        draft.note(format!(
            "the index is {}, but it is computed as an unsigned number, so it wraps",
            number(index.exact()?)
        ));
    }
    Some(())
}

/// A guard let through the one value that equals its bound. Where there were trials, they have tested this.
pub fn off_by_one(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let guard = evidence.guards.iter().find(|guard| {
        let at_bound = guard.relation == "<=" && guard.subject.value == guard.bound.value;
        let steps = guard.bound.value.zip(evidence.weight(&guard.subject));
        at_bound && steps.is_some_and(|(bound, weight)| bound > 0 && evidence.bytes() % (bound * weight) == 0)
    })?;
    draft.cause(&guard.location, format!("this lets {} through", guard.subject.stated()?));
    evidence.subject.blame_size(draft);
    draft.help(format!(
        "indexes run from 0 to one less than the length, so `{}` must stay below `{}`",
        guard.subject, guard.bound
    ));
    Some(())
}

/// A reduction pairs `t` with `t + distance` while `t < distance`, and starts that at the whole length.
pub fn unhalved(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (guard, sum) = evidence.guards.iter().find_map(|guard| {
        let is_pairing = |sum: &Term| {
            let is_pair = |one: &Term, other: &Term| one.is_same(&guard.subject) && other.is_same(&guard.bound);
            sum.operands("+").is_some_and(|(left, right)| is_pair(left, right) || is_pair(right, left))
        };
        let (sum, weight) = evidence.address.linear().into_iter().find(|(sum, _)| is_pairing(sum))?;
        (guard.bound.varies && guard.limit()?.checked_mul(weight)? == evidence.bytes()).then_some((guard, sum))
    })?;
    let distance = guard.bound.uncast();
    let start = distance.span.as_ref()?.expr().declaration()?.initial_assignment()?;
    let length = start.value.filter(|_| distance.definition.as_ref() == Some(&start.span))?;
    let half =
        if length.operator().is_some() { format!("({}) / 2", length.span) } else { format!("{} / 2", length.span) };
    draft.cause(&start.span, format!("this is the whole length, so `{sum}` starts past the end"));
    draft.help(format!("the first round pairs the two halves: start `{distance}` at `{half}`"));
    draft.fix("start at half the length", [length.span.replaced_by(half)]);
    Some(())
}

/// The thread's own position is in range, and a fixed distance from it is not.
pub fn neighbour(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let (sum, own, limit) = evidence.address.linear().into_iter().find_map(|(sum, weight)| {
        let (left, right) = sum.operands("+")?;
        let (own, distance) = if left.is_uniform() { (right, left) } else { (left, right) };
        let (guard, limit) = (evidence.upper_guard(own), evidence.limit(own)?);
        let fills = weight > 0 && limit > 0 && evidence.bytes() % limit.checked_mul(weight)? == 0;
        let is_near = distance.value? > 0
            && distance.kind != TermKind::Turns
            && (distance.is_uniform() || own.greatest().is_some() && distance.greatest().is_none());
        let is_whole = limit * weight == evidence.bytes() || distance.kind == TermKind::Constant;
        let name = guard
            .filter(|(guard, _)| guard.relation == "<" && guard.bound.is_uniform())
            .map(|(guard, _)| guard.bound.to_string());
        let name = name.or_else(|| evidence.name_for(limit)).unwrap_or_else(|| limit.to_string());
        (fills && is_near && is_whole && !own.is_uniform() && sum.value? >= limit).then_some((sum, own, name))
    })?;
    draft.cause(sum, format!("`{own}` is below {limit}, but `{sum}` is not"));
    if let Some((guard, _)) = evidence.upper_guard(own) {
        draft.cause(&guard.location, format!("this tests only `{own}`"));
    }
    evidence.subject.blame_size(draft);
    draft.help(format!("make the access only if `{sum} < {limit}`, and give the edge a case of its own"));
    Some(())
}

/// A value from memory is too large by itself.
pub fn loaded(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let linear = evidence.address.linear();
    let too_large =
        |term: &Term, weight: i128| term.value.is_some_and(|value| value.saturating_mul(weight) >= evidence.bytes());
    let &(load, weight) =
        linear.iter().find(|(term, weight)| term.kind == TermKind::Load && too_large(term, *weight))?;
    let source = Loaded::of(&evidence.chain, load);
    let holds =
        |term: &&Term| term.definition.as_ref().zip(load.span.as_ref()).is_some_and(|(own, load)| own.contains(load));
    let holder = linear.iter().map(|(term, _)| *term).rev().find(holds);
    match (holder, &source) {
        (Some(holder), _) => draft.cause(&holder.definition, ""),
        (None, Some(source)) => draft.cause(load, format!("{} is {}", source.element, load.shown()?)),
        (None, None) => draft.cause(load, load.stated().unwrap_or_default()),
    }
    source.inspect(|source| source.blame(draft));
    evidence.subject.blame_size(draft);
    let by_one = i128::from(evidence.memory.reach.end) <= evidence.bytes() + weight;
    let hint = if by_one { " (none is higher, so they may be off by one)" } else { "" };
    let (name, limit) = (holder.unwrap_or(load), number(evidence.bytes() / weight));
    draft.help(format!(
        "`{name}` must be below {limit}{hint}: either the data or the size of {} is wrong",
        evidence.subject.title()
    ));
    Some(())
}

/// A pointer that already includes the block's offset is indexed by a position that includes it again.
pub fn counted_twice(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let [base, index] = &evidence.address.parts[..] else { return None };
    let block_offset = |part: &Part| {
        let is_block = |(term, _): &(&Term, i128)| matches!(term.kind, TermKind::Position { across_blocks: true, .. });
        part.term.linear(part.scale).into_iter().find(is_block).map(|(term, weight)| (term.to_string(), weight))
    };
    let (name, _) = block_offset(base).filter(|own| block_offset(index).as_ref() == Some(own))?;
    let array = evidence.address.pointer.as_ref()?;
    draft.cause(&index.term, format!("this counts `{name}` a second time"));
    draft.cause(&base.derivation, "");
    draft.help(format!("`{array}` already points to the block's part: index it by the position within the block"));
    Some(())
}

/// A guard of two indexes is joined so that it turns a thread away only if both are out of range.
pub fn either_bound(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let terms: Vec<&Term> = evidence.address.terms().into_iter().flat_map(Term::walk).collect();
    let arguments = evidence.scene.arguments.integers();
    let bound_of = |test: &Expr, relation: &str| {
        let Node::Binary(own, index, bound) = &test.node else { return None };
        let is_index = |term: &&Term| term.name().is_some() && term.name() == index.name() && !term.is_uniform();
        (*own == relation && terms.iter().any(is_index)).then_some(())?;
        bound
            .constant()
            .or_else(|| arguments.iter().find(|own| own.name().is_some() && own.name() == bound.name())?.value)
    };
    let (joint, new) = evidence.access.statement.as_ref()?.conditions().into_iter().find_map(|condition| {
        let (old, new, relation) = if condition.holds { ("||", "&&", "<") } else { ("&&", "||", ">=") };
        let test = condition.span.expr();
        let Node::Binary(operator, left, right) = &test.node else { return None };
        // A test for a border has the same form, but its bounds are not the array's sides.
        let area = bound_of(left, relation)?.checked_mul(bound_of(right, relation)?)?;
        (*operator == old && area == evidence.subject.length()).then_some((test.operator_token()?, new))
    })?;
    let new = if joint.is_python() { if new == "&&" { "and" } else { "or" } } else { new };
    draft.cause(&joint, "this turns a thread away only if both indexes are out of range");
    draft.help(format!("write `{new}` for `{joint}`"));
    draft.fix(format!("write `{new}` for `{joint}`"), [joint.replaced_by(new)]);
    Some(())
}
