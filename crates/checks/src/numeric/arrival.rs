//! Adds to an origin's finding how its numbers came to a result.

use super::advice::{self, float};
use explain::call::Call;
use explain::draft::Draft;
use explain::subject::Subject;
use explain::words::{self, kernel_name, number};
use model::{Arrival, Destination, NumberTurn};
use report::Role;

/// `result` is what the infinity becomes there.
fn show_turn(call: &Call, turn: &NumberTurn, result: &str, draft: &mut Draft) {
    let (place, text) = match turn {
        NumberTurn::InKernel(turn) => (
            call.locator.place(&turn.kernel, &turn.stack).map(|place| place.location),
            advice::spelled(&turn.calculation).map_or("this".into(), |text| format!("`{text}`")),
        ),
        NumberTurn::InCall(own) => (call.locator.frames(own).location(), format!("`{}`", own.api)),
    };
    let is_on_own_line = place.as_ref().zip(draft.finding.location.as_ref());
    if is_on_own_line.is_none_or(|(own, origin)| (&own.file, own.line) == (&origin.file, origin.line)) {
        draft.note(format!("{text} then gives {result}"));
    } else {
        draft.relate(Role::Used, &place, format!("{text} then gives {result}"));
    }
}

pub fn explain(call: &Call, arrival: &Arrival, draft: &mut Draft) {
    arrival.turn.iter().for_each(|turn| show_turn(call, turn, "NaN", draft));
    let carrier = |(own, kernel): &(model::HostCall, Option<String>)| {
        let name = kernel.as_deref().map_or(own.api.to_owned(), kernel_name);
        format!("`{name}`{}", call.locator.whereabouts(&call.locator.frames(own)))
    };
    // The first is the origin itself.
    let mut carriers: Vec<String> = arrival.route.iter().skip(1).map(carrier).collect();
    carriers.dedup();
    if !carriers.is_empty() {
        draft.note(format!("it passes through {}", words::list(&carriers)));
    }
    match &arrival.destination {
        Destination::Host { allocation, first, count, is_copied } => {
            let mut subject = Subject::of_allocation(call.locator, allocation, None);
            if subject.tensor.is_none() && subject.element_type.is_none() {
                subject.element = first.format.bytes().into();
            }
            let is_anonymous = subject.name.is_none();
            let element = subject.element_at(first.offset);
            let what = if is_anonymous { float(first.value) } else { format!("{} in {element}", float(first.value)) };
            let more = if *count > 1 { format!(", and {} more", number(count - 1)) } else { String::new() };
            match is_copied {
                true => draft.note(format!("the host{} gets {what}{more}", call.locator.whereabouts(&call.frames))),
                false => draft.note(format!("the host is left {what}{more}")),
            }
            draft.relate(Role::Used, &call.frames.location().filter(|_| *is_copied), "");
        }
        Destination::Printed(kernel, stack) => {
            let place = call.locator.place(kernel, stack).map(|place| place.location);
            draft.note(format!("it is printed{}", call.locator.at(place.as_ref())));
        }
        Destination::Vanished(turn) => {
            show_turn(call, turn, "0", draft);
            draft.note("the result is finite, but wrong");
        }
    }
}
