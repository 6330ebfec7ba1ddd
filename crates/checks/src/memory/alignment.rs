//! An access at an address that is no multiple of its size.

use emulator::MemoryFault;
use explain::chain::{Access, Address, Guard, Term, TermKind};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Node, Span};
use explain::subject::Subject;
use explain::values::Chain;
use explain::words::{bytes, number};

pub fn explain(scene: &Scene, memory: &MemoryFault, access: &Access, subject: Option<&Subject>, draft: &mut Draft) {
    let size = i128::from(memory.size.max(1));
    let needs = format!("an access of {} needs an address that is a multiple of {size}", bytes(size));
    let Some(((slicer, _), address)) = scene.own.as_ref().zip(access.address.as_ref()) else {
        return draft
            .help(format!("{needs}: round the offset up, put the widest type first, or use narrower accesses"));
    };
    let (chain, mut guards) = (Chain::new(scene, slicer.replay), scene.guards());
    let compared: Vec<&Term> = guards.iter().map(|guard| &guard.comparison).collect();
    let choices = slicer.choices(&compared, &guards);
    guards.extend(choices);
    let help = tests_another(address, &guards, draft)
        .or_else(|| odd_stride(scene, address, size, draft))
        .unwrap_or_else(|| "round the offset up, put the widest type first, or use narrower accesses".into());
    if let (TermKind::Argument(position), true) =
        (address.root.kind, address.root.value.is_some_and(|own| own % size != 0))
    {
        scene.blame_argument(position, format!("this pointer is not aligned to {}", bytes(size)), draft);
    }
    let moved =
        address.parts.iter().find(|part| part.derivation.is_some() && part.bytes().is_some_and(|own| own % size != 0));
    draft.cause(&moved.and_then(|part| part.derivation.clone()), format!("that is not a multiple of {}", bytes(size)));
    let is_cast =
        |code: &&Span| code.subexpressions().iter().any(|expr| matches!(&expr.node, Node::Cast(ty, _) if ty.has("*")));
    let cast = address.derivations.iter().chain(access.expr.as_ref().map(|expr| &expr.span)).find(is_cast);
    draft.cause(&cast.cloned(), "the cast does not align the address");
    let trials = crate::suspects::trials(scene);
    let suspects = crate::suspects::Suspects::of_fault(scene, trials.as_ref(), &address.terms(), &guards);
    if suspects.convict("has no fault", draft).is_none() {
        suspects.list_common(draft);
        draft.help(format!("{needs}: {help}"));
    }
    subject.inspect(|subject| chain.show_address(address, subject, |_| false, draft));
}

/// The access is on a path for aligned pointers, but the test for that path is of another pointer.
fn tests_another(address: &Address, guards: &[Guard], draft: &mut Draft) -> Option<String> {
    let tested = |guard: &Guard| {
        let test = guard.subject.uncast();
        let (pointer, _) = test
            .operands("%")
            .or(test.operands("&"))
            .filter(|_| guard.relation == "==" && guard.bound.value == Some(0))?;
        pointer.copies().find(|copy| copy.is_pointer && copy.is_named() && copy.kind != TermKind::Conversion).cloned()
    };
    let tests: Vec<(&Guard, Term)> = guards.iter().filter_map(|guard| Some((guard, tested(guard)?))).collect();
    let (guard, other) = tests.first().filter(|_| tests.iter().all(|(_, pointer)| !pointer.uses(&address.root)))?;
    let own = address.pointer.as_ref()?;
    draft.cause(&guard.location, format!("this tests `{other}`, but not `{own}`"));
    let both = guard.comparison.span.as_ref().zip(other.span.as_ref()).and_then(|(test, name)| {
        test.followed_by(format!(" && {}", test.replacing(name, own))).filter(|_| test.has("=="))
    });
    draft.fix("test the alignment of both pointers", [both]);
    Some(format!("test `{own}` as well as `{other}` before taking this path"))
}

/// A step from one thread or row to the next that is no multiple of the access.
fn odd_stride(scene: &Scene, address: &Address, size: i128, draft: &mut Draft) -> Option<String> {
    let (stride, weight) = address.linear().into_iter().find_map(|(product, weight)| {
        let (left, right) =
            product.operands("*").filter(|_| product.value.is_some_and(|own| own * weight % size != 0))?;
        let (index, stride) = if left.is_uniform() { (right, left) } else { (left, right) };
        (stride.is_uniform() && !index.is_uniform() && weight > 0 && size % weight == 0).then_some((stride, weight))
    })?;
    let (multiple, name) = (number(size / weight), stride.stated().or(stride.shown())?);
    draft.cause(stride, format!("{name} is no multiple of {multiple}"));
    if let TermKind::Argument(position) = stride.core().kind {
        scene.blame_argument(position, name, draft);
    }
    Some(format!("pad the stride `{stride}` to a multiple of {multiple}, or use narrower accesses"))
}
