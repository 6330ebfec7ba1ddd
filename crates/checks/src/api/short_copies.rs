//! A copy to the host that takes `n` bytes of `n` elements.

use explain::call::Call;
use explain::draft::Draft;
use explain::host::size_argument;
use explain::sizing::Shortfall;
use explain::source::{Expr, Node};
use explain::subject::{Subject, size_inputs};
use explain::words::bytes;
use model::Allocation;
use report::Severity;

/// The bytes that the destination has room for, as far as its declaration tells.
fn declared_room(destination: &Expr) -> Option<u64> {
    let variable = destination.root().declaration()?;
    let is_its_address = matches!(destination.without_casts().node, Node::Prefix("&", _)) && variable.stars() == 0;
    variable.size().filter(|_| is_its_address || !variable.dimensions().is_empty())
}

/// Leaves the draft without a headline unless the source shows that the count has the wrong unit.
pub fn explain(call: &Call, allocation: &Allocation, copied: u64, room: Option<u64>, draft: &mut Draft) -> Option<()> {
    let (destination, count) = (call.argument(0)?, size_argument(call.frames.call()?)?);
    let mut subject = Subject::of_allocation(call.locator, allocation, Some(&count.span));
    if subject.element_type.is_none() {
        subject.take_type(destination.root().declaration().filter(|own| own.rank() == 1).as_ref());
    }
    let is_in_allocation = |word: &str| subject.size.iter().any(|size| size.span.has(word));
    match room.or_else(|| declared_room(destination)) {
        Some(room) => (room >= allocation.size).then_some(())?,
        None => (count.constant() != Some(subject.element.into()) && count.span.words().all(is_in_allocation))
            .then_some(())?,
    }
    let (size, given, needed) = (size_inputs(count, &call.frames), copied.into(), allocation.size.into());
    Shortfall { subject: &subject, size: &size, given, needed, is_total: true }.explain(draft)?;
    draft.headline(format!(
        "`{}` brings back only {} of {}, which holds {}",
        call.api,
        bytes(copied),
        subject.title(),
        subject.amount(allocation.size)
    ));
    draft.finding.severity = Severity::Warning;
    draft.note(format!("the rest of `{}` keeps what it held before", destination.root().span));
    subject.describe(draft);
    subject.mark(0..copied as i64, draft);
    Some(())
}
