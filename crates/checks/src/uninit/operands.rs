//! An argument of cuBLAS or cuFFT whose unwritten elements go into the results.

use explain::call::Call;
use explain::draft::Draft;
use explain::operands::{shape, title};
use explain::subject::Subject;
use explain::words::{count, number};
use model::UnwrittenOperand;

pub fn explain(call: &Call, read: &UnwrittenOperand, draft: &mut Draft) {
    let (operand, width) = (&read.operand, read.operand.tensor.element_bytes);
    let mut subject = Subject::of_allocation(call.locator, &read.allocation, None);
    subject.element = width;
    let (missing, all) =
        (read.unwritten.iter().map(|gap| gap.end - gap.start).sum::<u64>().div_ceil(width), operand.tensor.elements());
    let part = if missing >= all {
        "which was".into()
    } else {
        format!("of whose {} {} were", count(all, "element"), number(missing))
    };
    draft.headline(format!("`{}` reads {}, {part} never written", call.api, title(call, operand)));
    draft.note(format!("`{}` is {}", operand.parameter.name, shape(operand)));
    subject.describe(draft);
    if let Some(first) = read.unwritten.first() {
        subject.mark(first.start as i64..first.end as i64, draft);
        if missing < all {
            draft.note(format!("the first unwritten element is {}", subject.element_at(first.start)));
        }
    }
    if let Some(factor) = operand.scaled_by {
        let label = format!("`{}` is not zero, so `{}` is read", factor.name, operand.parameter.name);
        match call.argument(factor.position) {
            Some(argument) => draft.blame_value(argument.root(), &call.frames, label),
            None => draft.cause(&call.frames, label),
        }
        draft.help(format!(
            "set `{}` to 0 to overwrite `{}`; to add to it, write it first",
            factor.name, operand.parameter.name
        ));
    }
    match read.allocation.writes.last() {
        Some(write) => draft.cause(&call.locator.frames(&write.call), "this is the last to write a part of it"),
        None => draft.cause(&subject.origin, "nothing writes it after this"),
    }
    draft.cause(&call.location_of(operand.spacing.map_or(operand.parameter, |(by, ..)| by).position), "");
}
