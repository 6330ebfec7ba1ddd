//! An operator or a library's call that has made a NaN or an infinity.

use super::advice::{Trouble, float, noun};
use explain::call::Call;
use explain::draft::Draft;
use explain::subject::Subject;
use explain::words::{self, number};
use model::{Allocation, HostStack, InvalidOutput, Tensor};

/// The operators for which an element of the result depends on that of each input, and on no other.
fn is_pointwise(name: &str) -> bool {
    let arithmetic = ["add", "sub", "rsub", "mul", "div", "reciprocal", "copy", "to_copy", "addcdiv", "addcmul"];
    Trouble::of_function(name).is_some() || arithmetic.contains(&name.trim_matches('_'))
}

pub fn explain(call: &Call, made: &InvalidOutput, draft: &mut Draft) {
    let is_in_script = |allocation: &Allocation| {
        allocation.allocated.as_ref().is_some_and(|own| matches!(own.stack, HostStack::Script(_)))
    };
    let subject = |tensor: &Tensor, allocation: &Allocation| {
        let mut subject = Subject::of_allocation(call.locator, allocation, None);
        if is_in_script(allocation) {
            let name = allocation.variable.as_ref().map(|own| own.name.to_owned());
            subject.take_tensor(tensor, name);
        }
        subject.element = tensor.element_bytes;
        subject
    };
    let values: Option<Vec<f64>> = made.inputs.iter().map(|(.., value)| *value).collect();
    let values = values.filter(|values| is_pointwise(call.api) && !values.is_empty());
    let trouble = match &values {
        _ if made.reads_infinity => Some(Trouble::Infinities),
        Some(values) => Trouble::of(call.api, values, made.value),
        None if made.value.is_infinite() && call.api.contains("div") => None,
        None => Trouble::of(call.api, &[], made.value),
    };
    let source = if made.reads_infinity { "an infinity" } else { "finite values" };
    draft.headline(format!("`{}` makes {} from {source}", call.api, noun(made.value)));

    let stated =
        |((tensor, allocation, _), value): (&(Tensor, Allocation, _), f64)| match subject(tensor, allocation).name {
            Some(name) => format!("{} in `{name}`", float(value)),
            None => float(value),
        };
    let from = values.map(|values| made.inputs.iter().zip(values).map(stated).collect::<Vec<_>>());
    let from = from.map(|values| format!(", from {}", words::list(&values))).unwrap_or_default();
    let element = subject(&made.output, &made.allocation).element_at(made.offset);
    let element = if made.output.axes.is_empty() { "the result".into() } else { element };
    draft.primary(&call.frames, format!("{element} is {}{from}", float(made.value)));
    draft.cause(&call.frames, "");
    if made.output.elements() > 1 {
        let (all, dtype) = (number(made.output.elements()), made.output.dtype);
        draft.note(format!("it does so in {} of its {all} results, which are of {dtype}", number(made.count)));
    }
    if let Some((trouble, format)) = trouble.zip(made.output.format()) {
        draft.help(trouble.help(format));
    }
}
