//! Where a kernel first made a NaN or an infinity.

use super::advice::{self, Trouble, float, noun, precision};
use super::moment::{self, Moment, Search};
use emulator::{ArithmeticFault, Calculation, FaultKind};
use explain::chain::{Slicer, Term, TermKind};
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use explain::source::{Expr, Span};
use explain::values::{Chain, Loaded, inputs_of};
use explain::words::identifier;
use isa::Format;

/// The step that made it, as large as the user wrote it.
struct Step {
    name: String,
    text: Option<String>,
    operands: Vec<f64>,
    result: f64,
}

impl Step {
    fn of(calculation: &Calculation) -> Step {
        let Calculation { opcode, operands, result, .. } = calculation.clone();
        Step { name: opcode, text: advice::spelled(calculation), operands, result }
    }
}

fn value_of(term: &Term) -> Option<f64> {
    term.shown().filter(|_| term.value.is_none())?.parse().ok()
}

/// The event of the user's code that called the library which `event` is in, and the function that it called.
fn library_call(scene: &Scene, Moment { replay, event, .. }: &Moment) -> Option<(usize, String)> {
    let has_line =
        |&event: &usize| !scene.locator.places(&replay.launch.kernel, &[replay.events[event].site]).is_empty();
    let inside = replay.callers(*event).take_while(|event| !has_line(event)).last()?;
    Some((replay.events[inside].caller?, identifier(&replay.site(inside).function.name)))
}

/// A call whose arguments and result are plain floats.
fn whole_call(slicer: &Slicer, call: usize, name: &str, arguments: &[Term]) -> Option<Step> {
    let replay = slicer.replay;
    let after =
        (call + 1..replay.events.len()).find(|&event| replay.events[event].depth == replay.events[call].depth)?;
    let format = replay.instruction(after).modifiers().next_back().and_then(Format::parse);
    let result =
        format.filter(|_| replay.instruction(after).has("param"))?.widen(*replay.events[after].outputs.first()?);
    let operands: Vec<f64> =
        arguments.iter().map(|own| value_of(own).or(own.value.map(|value| value as f64))).collect::<Option<_>>()?;
    let shown: Vec<String> = operands.iter().copied().map(float).collect();
    let is_plain = !result.is_finite() && arguments.first().is_some_and(|first| value_of(first).is_some());
    is_plain.then(|| Step { name: name.into(), text: Some(format!("{name}({})", shown.join(", "))), operands, result })
}

/// The calls in a statement of functions that have no finite answer for some arguments.
fn risky_calls(statement: Option<&Span>) -> Vec<(Expr, Trouble)> {
    let exprs = statement.into_iter().flat_map(Span::subexpressions);
    exprs
        .filter_map(|expr| Some((Trouble::of_function(expr.call()?.0)?, expr)))
        .map(|(trouble, expr)| (expr, trouble))
        .collect()
}

/// A constant in an expression that holds a math library's code may as well be the user's own.
fn is_users_constant(scene: &Scene, step: &Step, search: &Search) -> bool {
    if search.moment.as_ref().is_some_and(|own| own.replay.literal) {
        let explains = |operand: &f64| operand.is_nan() || operand.is_infinite() && step.result.is_infinite();
        return step.operands.iter().any(explains);
    }
    let names_one = |word: &str| ["inf", "nan", "huge"].iter().any(|stem| word.to_lowercase().contains(stem));
    search.is_refuted || scene.statement().is_none_or(|code| code.words().any(names_one))
}

/// The conversion, if any, by which an operand of the event lost its value and became zero.
fn underflow(slicer: &Slicer, event: usize) -> Option<(usize, f64, Format)> {
    slicer.carriers(event).into_iter().find_map(|event| {
        let instruction = slicer.replay.instruction(event);
        let mut formats = instruction.modifiers().filter_map(|word| Format::parse(word.trim_end_matches("x2")));
        let (to, from) = (formats.next()?, formats.next()?);
        let before = from.widen(slicer.operand_bits(event, 1)?);
        let is_lost = before != 0.0 && to.widen(*slicer.replay.events[event].outputs.first()?) == 0.0;
        (is_lost && to.bits() < from.bits()).then_some((event, before, to))
    })
}

fn show_chain(scene: &Scene, slicer: &Slicer, terms: &[Term], draft: &mut Draft) {
    let chain = Chain::new(scene, slicer.replay);
    chain.show(&terms.iter().collect::<Vec<_>>(), |_| false, draft);
    let loads =
        terms.iter().flat_map(Term::walk).filter(|term| term.kind == TermKind::Load && value_of(term).is_some());
    for (loaded, load) in loads.filter_map(|load| Some((Loaded::of(&chain, load)?, load))).take(2) {
        if let Some(value) = value_of(load).filter(|_| loaded.is_whole) {
            draft.note(format!("{} is {}", loaded.element, float(value)));
            loaded.show_writer(draft);
        }
    }
}

/// Leaves the draft without a headline if the number turns out to be a constant.
pub fn explain(scene: &Scene, calculation: &Calculation, draft: &mut Draft) {
    let search = moment::find(scene);
    let met = search.moment.as_ref().map_or(scene.fault, |own| &own.fault);
    let FaultKind::Arithmetic(ArithmeticFault::InvalidNumber { calculation: inner, .. }) = &met.kind else { return };
    let slicer = search.moment.as_ref().map(|own| scene.slicer(&own.replay));
    let (mut step, mut terms) = (Step::of(inner), Vec::new());
    if let Some((moment, slicer)) = search.moment.as_ref().zip(slicer.as_ref()) {
        let operands = 1..moment.replay.instruction(moment.event).operands.len();
        terms = operands.map(|operand| slicer.value(moment.event, operand)).collect();
        if let Some((call, name)) = library_call(scene, moment) {
            terms = slicer.spelled_arguments(call);
            step = whole_call(slicer, call, &name, &terms).unwrap_or(step);
        }
    }
    let is_product = calculation.opcode.ends_with("mma");
    let may_be_constant = calculation.operands.is_empty() || calculation.operands.iter().any(|own| !own.is_finite());
    if may_be_constant && calculation.is_of_library && is_users_constant(scene, &step, &search) {
        return;
    }

    let is_literal = search.moment.as_ref().is_some_and(|own| own.replay.literal);
    let risky = risky_calls(scene.statement());
    let inlined = risky.first().filter(|_| !is_literal && calculation.is_of_library && risky.len() == 1);
    let trouble = Trouble::of(&step.name, &step.operands, step.result);
    let trouble = inlined.filter(|_| trouble != Some(Trouble::ZeroDivisor)).map(|(_, own)| *own).or(trouble);
    // Some formats of fp8 have no infinity, and overflow to NaN.
    let trouble = trouble.or((inner.format.bytes() == 1).then_some(Trouble::Overflow));
    let outcome = Trouble::outcome(trouble, step.result, inner.format);
    let event = match (&step.text, inlined) {
        (_, Some((call, own))) if Some(*own) == trouble => format!("the expression with `{}` {outcome}", call.span),
        (Some(text), _) => format!("`{text}` {outcome}"),
        (None, _) if is_product => format!("a product of matrices {outcome}"),
        (None, _) if inner.format.bytes() == 1 => "a value is too large for fp8".into(),
        (None, _) => format!("a function's result {outcome}"),
    };
    draft.headline(format!("`{}` makes {}: {event}", scene.name, noun(step.result)));

    let call = risky.iter().map(|(call, _)| call).filter(|call| call.call().is_some_and(|(name, _)| name == step.name));
    let place = explain::source::only(call).map(|call| call.span.location()).or(scene.location());
    let from =
        terms.iter().map(|term| inputs_of(term, |input| input.definition.is_none())).find(|text| !text.is_empty());
    draft.primary(
        &place,
        format!("{}{}, in {}", float(step.result), from.unwrap_or_default(), scene.thread(met.thread)),
    );
    draft.finding.thread = Some(scene.coordinates(met.thread));
    draft.note(scene.pattern("make such a number here"));
    if let Some((moment, slicer)) = search.moment.as_ref().zip(slicer.as_ref()) {
        if let Some((event, before, format)) = underflow(slicer, moment.event).filter(|_| inner.operands.contains(&0.0))
        {
            let place = slicer.replay.place(event).cloned();
            draft.cause(&place, format!("{} becomes 0 in {}", float(before), precision(format)));
            draft.help(format!(
                "keep the value in a wider type until after this step: {} cannot hold it",
                precision(format)
            ));
        }
        show_chain(scene, slicer, &terms, draft);
    }
    draft.cause_of(Standing::Possible, &place, "");
    if let Some(trouble) = trouble.filter(|_| draft.finding.help.is_empty()) {
        draft.help(trouble.help(inner.format));
    }
}
