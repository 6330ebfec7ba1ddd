//! An argument of cuBLAS, cuFFT or cuRAND that does not lie within device memory.

use explain::call::Call;
use explain::draft::Draft;
use explain::lifetimes::{blame_free, blame_null};
use explain::operands::{shape, title};
use explain::sizing::Shortfall;
use explain::subject::Subject;
use explain::words::bytes;
use model::{Allocation, BadOperand, Pointer};
use report::Kind;

pub fn kind(bad: &BadOperand) -> Kind {
    match &bad.pointer {
        Pointer::Null => Kind::NullPointer,
        Pointer::Known { allocation, .. } if allocation.freed.is_some() => Kind::UseAfterFree,
        Pointer::Known { .. } => Kind::OutOfBounds,
        Pointer::Host { .. } | Pointer::StandIn(_) => Kind::HostPointer,
        Pointer::Wild(_) => Kind::WildPointer,
    }
}

pub fn explain(call: &Call, bad: &BadOperand, draft: &mut Draft) {
    let position = bad.operand.parameter.position;
    let start = format!("`{}` {} {}", call.api, if bad.writes { "writes" } else { "reads" }, title(call, &bad.operand));
    match &bad.pointer {
        Pointer::Null => {
            draft.headline(format!("{start}, which is a null pointer"));
            call.argument(position).inspect(|argument| blame_null(call.locator, argument, &call.frames, draft));
        }
        Pointer::Known { allocation, .. } if allocation.freed.is_some() => {
            let subject = Subject::of_allocation(call.locator, allocation, None);
            draft.headline(format!("{start}, which has been freed"));
            subject.describe(draft);
            blame_free(call.locator, allocation, &subject, draft);
        }
        Pointer::Known { allocation, offset } => overrun(call, bad, (allocation, *offset), &start, draft),
        Pointer::Host { .. } | Pointer::StandIn(_) => {
            draft.headline(format!("{start}, which is in host memory"));
            draft.cause(&call.location_of(position), "");
            draft.help(match bad.operand.tensor.axes.is_empty() {
                true => "pass a pointer to device memory: an array of pointers must be there itself, and so must scalars under `CUBLAS_POINTER_MODE_DEVICE`",
                false => "pass a pointer from `cudaMalloc`, and copy the data there",
            });
        }
        Pointer::Wild(address) => {
            draft.headline(format!("{start}, at {address:#x}, which is in no allocation"));
            draft.cause(&call.location_of(position), "");
        }
    }
}

fn overrun(call: &Call, bad: &BadOperand, (allocation, offset): (&Allocation, i64), start: &str, draft: &mut Draft) {
    let (operand, argument) = (&bad.operand, call.argument(bad.operand.parameter.position));
    let mut subject = Subject::of_allocation(call.locator, allocation, argument.map(|own| &own.span));
    subject.name = argument.and_then(|own| own.root().name().map(str::to_owned)).or(subject.name);
    subject.element = operand.tensor.element_bytes;
    let end = |spacing| i128::from(offset) + i128::from(operand.extent(spacing));
    draft.headline(match offset {
        ..0 => format!("{start}, from {}", subject.position(offset.into())),
        _ => format!("{start}, to {} past the end of its allocation", bytes(end(None) - i128::from(subject.bytes))),
    });
    draft.note(format!(
        "`{}` is {}, so it spans {}",
        operand.parameter.name,
        shape(operand),
        subject.amount(operand.extent(None))
    ));
    subject.describe(draft);
    subject.mark(offset..end(None).try_into().unwrap_or(i64::MAX), draft);
    let shortfall = Shortfall {
        subject: &subject,
        size: &subject.size,
        given: subject.bytes.into(),
        needed: end(None),
        is_total: true,
    };
    if let Some((by, given, least)) =
        operand.spacing.filter(|&(_, _, least)| offset >= 0 && end(Some(least)) <= subject.bytes.into())
    {
        draft.cause(&call.location_of(by.position), format!("`{}` is {given}; with {least} it would fit", by.name));
        call.argument(by.position).inspect(|own| draft.trace_back(own, &call.frames));
        draft.help(match operand.tensor.axes.len() {
            1 => format!("`{}` counts elements, not bytes", by.name),
            _ => format!("`{}` is the distance between the columns of `{}` as it is stored, before any transposing; for a row-major matrix, that is the length of a row", by.name, operand.parameter.name),
        });
    } else if offset != 0 || shortfall.explain(draft).is_none() {
        draft.cause(&call.frames, "check the sizes that are passed here");
        subject.blame_size(draft);
    }
}
