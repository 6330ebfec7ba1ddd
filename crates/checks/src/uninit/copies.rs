//! Memory that is used or copied to the host though nothing has written it.

use explain::Process;
use explain::call::Call;
use explain::chain::Lend;
use explain::draft::{Draft, Locator};
use explain::host::{size_argument, value_origin};
use explain::launched::Launched;
use explain::sizing::Shortfall;
use explain::subject::{Subject, size_inputs};
use explain::words::{self, bytes, number};
use model::{Allocation, MemoryKind, Verdict, Writer};
use report::{Role, Severity};
use std::ops::Range;

/// Where the type is not known, gaps that repeat within this many bytes are taken for the unused parts of a struct.
const LARGEST_UNKNOWN_STRUCT: u64 = 256;

/// Whether the gaps lie inside the elements, as padding and unused members do.
pub fn is_within_elements(locator: Locator, allocation: &Allocation, gaps: &[Range<u64>], verdict: Verdict) -> bool {
    let Some(period) = verdict.period else { return false };
    let subject = Subject::of_allocation(locator, allocation, None);
    let element = subject.element;
    let holds_an_element = |gap: &Range<u64>| gap.start.next_multiple_of(element) + element <= gap.end;
    // Bytes may hold anything, and so may an array whose gaps cut its elements.
    let is_untyped = element == 1 || gaps.iter().any(|gap| !gap.start.is_multiple_of(element));
    !gaps.iter().any(holds_an_element) || is_untyped && !verdict.is_mistake && period <= LARGEST_UNKNOWN_STRUCT
}

pub fn copied_to_host(
    call: &Call,
    allocation: &Allocation,
    copied: &Range<u64>,
    gaps: &[Range<u64>],
    verdict: Verdict,
    draft: &mut Draft,
) {
    let mut subject = Subject::of_allocation(call.locator, allocation, None);
    subject.name = subject.name.or_else(|| {
        call.argument(1).filter(|_| copied.start == 0 && !call.api.contains("2D")).map(|own| own.span.text())
    });
    let missing: u64 = gaps.iter().map(|gap| gap.end - gap.start).sum();
    let Some(first) = gaps.first() else { return };
    let portion = if missing == copied.end - copied.start {
        "none of which".into()
    } else {
        format!("of which {}", subject.elements(subject.index(missing).max(1)))
    };
    let never = if portion.starts_with("none") { "was ever written" } else { "never got a value" };
    draft.headline(format!("`{}` copies {} to the host, {portion} {never}", call.api, subject.title()));
    let (low, high) = (number(subject.index(first.start)), number(subject.index(first.end - 1)));
    let stretch = if low == high { format!("element {low} is") } else { format!("elements {low} to {high} are") };
    let more = if gaps.len() > 1 {
        format!(", and {} after that", words::count(gaps.len() as u64 - 1, "more stretch").replace("chs", "ches"))
    } else {
        String::new()
    };
    draft.primary(&call.frames, format!("{stretch} unwritten{more}"));
    subject.describe(draft);
    subject.mark(first.start as i64..first.end as i64, draft);
    if verdict.is_mistake {
        blame_unwritten(call.locator, call.device, &subject, first.start, draft);
        let size = call.frames.call().and_then(size_argument);
        return size.into_iter().for_each(|size| draft.trace_back(size, &call.frames));
    }
    draft.finding.severity = Severity::Warning;
    draft.note("this is harmless if the host does not read those elements");
    draft.help(format!("otherwise write them too, or clear {} first with `cudaMemset`", subject.title()));
}

/// Finds why the byte at `offset` of an allocation was never written.
pub fn blame_unwritten(
    locator: Locator,
    device: Option<(&dyn Process, &dyn Lend)>,
    subject: &Subject,
    offset: u64,
    draft: &mut Draft,
) {
    let writes = subject.allocation.as_ref().map(|allocation| &allocation.writes[..]).unwrap_or_default();
    let short = writes.iter().rev().find(|write| {
        !matches!(write.by, Writer::Kernel(_)) && subject.tensor.is_none() && write.range.end < offset + subject.element
    });
    let inherited = writes.iter().rev().find_map(|write| match &write.by {
        Writer::CopyOfUnwritten(source) if write.range.contains(&offset) => Some((write, source)),
        _ => None,
    });
    if let Some((write, source)) = inherited {
        let source = Subject::of_allocation(locator, source, None);
        draft.cause(
            &locator.frames(&write.call),
            format!("this takes its values from {}, which is not all written", source.title()),
        );
        draft.cause(&source.origin, "allocating does not clear memory");
        draft.help(format!("fill {} before that", source.title()));
    } else if let Some(write) = short {
        let frames = locator.frames(&write.call);
        let size = frames.call().and_then(size_argument).map(|size| size_inputs(size, &frames)).unwrap_or_default();
        let given = write.range.end - write.range.start;
        draft.relate(Role::Written, &frames, "");
        let shortfall = Shortfall {
            subject,
            size: &size,
            given: given.into(),
            needed: (subject.bytes - write.range.start).into(),
            is_total: true,
        };
        if shortfall.explain(draft).is_none() {
            draft.cause(&frames, format!("this sets only {}", subject.amount(given)));
            draft.cause(&size.first().filter(|size| size.name().is_some()).map(value_origin), bytes(given));
            size.first().inspect(|size| draft.trace_back(size, &frames));
            draft.help(format!("set all that is read later; {} has {}", subject.title(), bytes(subject.bytes)));
        }
    } else if let Some((write, store)) = writes
        .iter()
        .rev()
        .find_map(|write| if let Writer::Kernel(store) = &write.by { Some((write, store)) } else { None })
    {
        match device {
            Some((process, memory)) => {
                let launched = Launched::new(locator, &store.launch, &write.call, process, Some(memory));
                super::producer::explain(&launched, store, subject, offset, draft);
            }
            None => draft
                .cause(&locator.frames(&write.call), format!("this launch writes only a part of {}", subject.title())),
        }
    } else if subject.tensor.is_some() {
        super::tensors::blame_allocation(subject, draft);
    } else if subject
        .allocation
        .as_ref()
        .is_some_and(|own| matches!(own.kind, MemoryKind::Managed | MemoryKind::Pinned))
    {
        draft.cause(&subject.origin, "allocating does not clear memory");
        draft.help(format!("set every element of {} that is read, in host code or with `cudaMemset`", subject.title()));
    } else {
        draft.cause(&subject.origin, "allocating does not clear memory, and nothing fills it afterwards");
        draft.help(format!("fill {} first, with `cudaMemcpy`, `cudaMemset` or a kernel", subject.title()));
    }
}
