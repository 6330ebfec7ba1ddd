//! Rules for an index or a bound that counts other things than the array holds.

use super::bounds::Evidence;
use emulator::Target;
use explain::chain::{Term, TermKind};
use explain::draft::Draft;
use explain::source::Span;
use explain::words::{AXES, number};

/// Each block has its own shared array, but the index counts the threads of the whole grid.
pub fn grid_index_in_shared(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    matches!(evidence.memory.target, Some(Target::Shared { .. })).then_some(())?;
    let linear = evidence.address.linear();
    let weight = |of_blocks: bool, axis: usize| -> i128 {
        let is_it =
            |term: &Term| term.axis() == Some(axis) && term.is_thread_index() != of_blocks && !term.is_uniform();
        linear.iter().filter(|(term, _)| is_it(term)).map(|(_, weight)| weight).sum()
    };
    let block = evidence.scene.coordinates(evidence.scene.fault.thread).block;
    let moved: i128 = (0..3).map(|axis| weight(true, axis) * i128::from(block[axis])).sum();
    (0..evidence.bytes()).contains(&(i128::from(evidence.memory.offset) - moved)).then_some(())?;
    // It has room for one block's share and a halo, but not for two shares.
    let axis =
        (0..3).find(|&axis| block[axis] > 0 && weight(false, axis) > 0 && 2 * weight(true, axis) > evidence.bytes())?;

    let counts_both = |term: &&Term| {
        let uses = |of_blocks| {
            let is_it = |own: &&Term| matches!(own.kind, TermKind::Position { across_blocks, .. } if across_blocks == of_blocks);
            term.walk().iter().any(is_it) && term.walk().iter().filter_map(|own| own.axis()).all(|own| own == axis)
        };
        term.kind == TermKind::Variable && uses(true) && uses(false)
    };
    let variable = evidence.address.terms().into_iter().flat_map(Term::inputs).find(counts_both);
    let is_python = evidence.access.statement.as_ref().is_some_and(Span::is_python);
    let (title, own) =
        (evidence.subject.title(), format!("{}threadIdx.{}", if is_python { "cuda." } else { "" }, AXES[axis]));
    let place = variable.and_then(|term| term.span.as_ref().map(Span::location)).or(evidence.access.location.clone());
    draft.cause(&place, "this counts the threads of the blocks before this one too");
    draft.cause(&variable.and_then(|term| term.definition.clone()), "");
    draft.help(format!("each block has its own {title}: index it by the position within the block, `{own}`"));
    draft.fix(format!("index it by `{own}`"), [variable.and_then(|term| term.span.as_ref()?.replaced_by(&own))]);
    Some(())
}

/// The products in an index, each as its uniform factor and the other, with the bytes that one of the product adds.
fn products<'a>(evidence: &Evidence<'a>) -> Vec<(&'a Term, &'a Term, &'a Term, i128)> {
    let split = |(product, weight): (&'a Term, i128)| {
        let (left, right) = product.operands("*")?;
        let (factor, other) = if right.is_uniform() { (right, left) } else { (left, right) };
        factor.is_uniform().then_some((product, factor, other, weight))
    };
    evidence.address.linear().into_iter().filter_map(split).collect()
}

/// An offset is multiplied by `sizeof`, though the pointer does that itself.
pub fn scaled_twice(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let is_size = |term: &Term, weight: i128| {
        term.span.as_ref().is_some_and(|span| span.first() == "sizeof") && weight > 1 && term.value == Some(weight)
    };
    let (product, size, count, _) =
        products(evidence).into_iter().find(|&(_, factor, _, weight)| is_size(factor, weight))?;
    draft.cause(product, "this is a number of bytes, but it is added to a pointer as a number of elements");
    draft.help(format!("a pointer moves by whole elements, so leave out `{size}`"));
    draft.fix(
        "leave out the size",
        [product.span.as_ref().and_then(|span| span.unwrapped().replaced_by(count.to_string()))],
    );
    Some(())
}

/// A row's length is in bytes, as `cudaMallocPitch` gives it, but is counted in elements.
pub fn pitch_as_elements(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let element = i128::from(evidence.subject.element);
    let (product, pitch, row, _) = products(evidence).into_iter().find(|&(product, pitch, row, weight)| {
        let in_row = evidence.address.linear().into_iter().filter(|(term, own)| *own == element && !term.uses(row));
        let longest = in_row.filter(|(term, _)| !product.uses(term)).filter_map(|(term, _)| evidence.limit(term)).min();
        let sizes = pitch.value.zip(evidence.limit(row)).zip(longest);
        let fits = |((pitch, rows), longest): ((i128, i128), i128)| {
            pitch * rows == evidence.bytes() && longest * element <= pitch
        };
        element > 1
            && weight == element
            && matches!(pitch.core().kind, TermKind::Argument(_))
            && sizes.is_some_and(fits)
    })?;
    draft.cause(product, format!("{} is the bytes of a row, but here it counts elements", pitch.stated()?));
    evidence.blame_arguments(pitch, draft);
    draft.help(format!(
        "add `{} * {}` to a `char *`, or divide `{pitch}` by the {element} bytes of an element",
        row.as_operand("*", false),
        pitch.as_operand("*", true)
    ));
    Some(())
}

/// The number at the end of a type such as `float4`.
fn vector_width(word: &str) -> Option<i128> {
    let (scalar, width) = word.split_at_checked(word.len().checked_sub(1)?)?;
    let is_vector =
        ["char", "short", "int", "long", "half", "bfloat16", "float", "double"].iter().any(|own| scalar.ends_with(own));
    width.parse().ok().filter(|width| is_vector && (2..=4).contains(width))
}

/// A bound counts single values, and the access takes several at a time.
pub fn bound_in_scalars(evidence: &Evidence, draft: &mut Draft) -> Option<()> {
    let declared = evidence.access.array().and_then(|array| array.declaration()).map(|own| own.span());
    let mut code = evidence.access.expr.iter().map(|expr| &expr.span).chain(&declared);
    let (ty, width) = code.find_map(|span| span.words().find_map(|word| Some((word, vector_width(word)?))))?;
    let guard = evidence.guards.iter().find(|guard| {
        let sizes = guard.limit().zip(evidence.weight(&guard.subject));
        guard.bound.is_uniform() && sizes.is_some_and(|(limit, weight)| limit * weight == evidence.bytes() * width)
    })?;
    let (bound, title) = (&guard.bound, evidence.subject.title());
    let vectors = format!("{} / {width}", bound.as_operand("/", false));
    draft.cause(&guard.location, format!("this lets `{}` run to {}", guard.subject, number(guard.limit()? - 1)));
    evidence.blame_arguments(bound, draft);
    evidence.subject.blame_size(draft);
    draft.help(format!("{title} holds `{bound}` single values, which make only `{vectors}` of `{ty}`: stop there, or allocate `{bound}` of `{ty}`"));
    Some(())
}
