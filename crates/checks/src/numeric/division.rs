//! An integer division by zero whose result is used.

use super::moment;
use emulator::{ArithmeticFault, Fault, FaultKind, SiteId, Usage};
use explain::chain::{Term, TermKind};
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use explain::values::{Chain, Loaded};
use report::Role;

/// A quotient by zero is all ones, so a thread that uses it as an index goes on to other faults.
pub fn follows_from_division(fault: &Fault, all: &[Fault]) -> bool {
    let is_division = |own: &Fault| matches!(own.kind, FaultKind::Arithmetic(ArithmeticFault::DivisionByZero { .. }));
    let (block, thread) = (fault.thread.block, fault.thread.thread as usize);
    let has_thread =
        |own: &Fault| own.spread.threads_in(block).is_some_and(|lanes| lanes[thread / 32] >> (thread % 32) & 1 == 1);
    !is_division(fault) && all.iter().any(|own| is_division(own) && has_thread(own))
}

/// The term at which a zero began: none of its parts is zero, or it has none.
fn first_zero(term: &Term) -> &Term {
    let passes_on = term.copies().nth(1).is_some() || matches!(term.kind, TermKind::Operator("*" | "min" | "/"));
    term.parts.iter().find(|part| passes_on && part.value == Some(0)).map_or(term, first_zero)
}

fn blame(scene: &Scene, chain: &Chain, divisor: &Term, draft: &mut Draft) {
    let zero = first_zero(divisor);
    match (zero.kind, &zero.parts[..]) {
        (TermKind::Argument(position), _) => scene.blame_argument(position, zero.stated().unwrap_or_default(), draft),
        (TermKind::Load, _) => {
            if let Some(loaded) = Loaded::of(chain, zero) {
                draft.finding.notes.extend(loaded.is_whole.then(|| format!("{} is 0", loaded.element)));
                draft.cause(&scene.location(), "nothing tests the divisor");
                loaded.blame(draft);
            }
        }
        (TermKind::Operator(operator), [left, right]) => {
            let values = left.shown().zip(right.shown());
            draft
                .cause(zero, values.map(|(left, right)| format!("{left} {operator} {right} is 0")).unwrap_or_default());
        }
        _ => draft.cause(&divisor.copies().filter_map(|own| own.definition.clone()).last(), "this leaves it at 0"),
    }
}

pub fn explain(scene: &Scene, used_at: &[SiteId], usage: Usage, draft: &mut Draft) {
    let is_remainder = scene.launch.kernel.site(scene.fault.stack[0]).instruction.opcode() == "rem";
    let moment = moment::find(scene).moment;
    let slicer = moment.as_ref().map(|own| (scene.slicer(&own.replay), own.event));
    let terms = slicer.as_ref().map(|(slicer, event)| [1, 2].map(|operand| slicer.value(*event, operand)));
    // The optimizer may get a remainder from a quotient.
    let is_remainder = moment.as_ref().map_or(is_remainder, |own| own.replay.instruction(own.event).opcode() == "rem");
    let (deed, sign) = if is_remainder { ("takes a remainder by zero", "%") } else { ("divides by zero", "/") };
    draft.headline(format!("`{}` {deed}, and the value {}", scene.name, crate::uninit::consequence(usage)));

    let thread = moment.as_ref().map_or(scene.fault.thread, |own| own.fault.thread);
    let sum =
        terms.as_ref().and_then(|[dividend, _]| dividend.shown()).map(|dividend| format!("{dividend} {sign} 0, "));
    let divisor = terms.as_ref().map(|[_, divisor]| divisor);
    let named =
        divisor.filter(|own| own.definition.is_none()).and_then(Term::stated).map(|text| format!("from {text}, "));
    let place = divisor.and_then(|own| own.span.as_ref()).map(|span| span.location());
    let place = place.filter(|own| scene.location().is_some_and(|line| line.line == own.line)).or(scene.location());
    draft.primary(
        &place,
        format!("{}{}in {}", sum.unwrap_or_default(), named.unwrap_or_default(), scene.thread(thread)),
    );
    draft.finding.thread = Some(scene.coordinates(thread));
    let used = scene.place(used_at).filter(|used| Some(&used.location) != scene.location().as_ref());
    draft.relate(Role::Used, &used, format!("the value {} here", crate::uninit::consequence(usage)));
    draft.note(scene.pattern("use such a value"));
    draft.note("a GPU does not stop at this, but goes on with a meaningless number");
    if let Some(((slicer, _), divisor)) = slicer.as_ref().zip(divisor) {
        let chain = Chain::new(scene, slicer.replay);
        blame(scene, &chain, divisor, draft);
        chain.show(&[divisor], |_| false, draft);
    }
    draft.cause_of(Standing::Remote, &place, "");
    let name = divisor.filter(|own| own.is_named()).map_or("the divisor".into(), |own| format!("`{own}`"));
    draft.help(format!("if {name} may be 0, give that a case of its own; if not, mend where it comes from"));
}
