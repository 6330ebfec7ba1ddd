//! Host code that touches device memory, or leaves pinned or managed memory.

use explain::call::Call;
use explain::draft::Draft;
use explain::host::{accessing_code, host_access};
use explain::lifetimes::blame_free;
use explain::sizing::Shortfall;
use explain::subject::Subject;
use explain::words::number;
use model::{Allocation, MemoryKind};
use std::ops::Range;

/// Whether the host could have touched the allocation, had it not been freed.
pub fn is_stale_host_memory(allocation: &Allocation) -> bool {
    allocation.freed.is_some() && matches!(allocation.kind, MemoryKind::Managed | MemoryKind::Pinned)
}

pub fn touched_by_host(call: &Call, allocation: &Allocation, offset: i64, write: Option<bool>, draft: &mut Draft) {
    let subject = Subject::of_allocation(call.locator, allocation, None);
    let verb = write.map_or("touches", |write| if write { "writes" } else { "reads" });
    let location = host_access(&call.frames, subject.name.as_deref());
    subject.describe(draft);
    if is_stale_host_memory(allocation) {
        draft.headline(format!(
            "host code {verb} {}, but {} has been freed",
            subject.element_at(offset),
            subject.title()
        ));
        draft.primary(&location, "");
        return blame_free(call.locator, allocation, &subject, draft);
    }
    draft.headline(format!("host code {verb} {}, which is device memory", subject.element_at(offset)));
    draft.primary(&location, "only a kernel can follow this pointer");
    draft.cause(&location, "");
    let direction =
        if write == Some(true) { "fill a host array and copy it over" } else { "copy the data to the host" };
    draft.help(format!("{direction} with `cudaMemcpy`, or allocate {} with `cudaMallocManaged`", subject.title()));
    let allocator = subject.frames.call().and_then(|call| call.span.find("cudaMalloc").pop());
    let (access, wait) = (accessing_code(&call.frames, subject.name.as_deref()), "cudaDeviceSynchronize();");
    let managed = allocator.and_then(|own| own.replaced_by("cudaMallocManaged"));
    draft.fix("allocate it as managed memory", [managed.clone()]);
    draft.fix(
        "allocate it as managed memory, and wait for the device",
        [managed, access.and_then(|own| own.statement_before(wait))],
    );
}

/// Host code left pinned or managed memory. With a named call, that is the allocation, and the store was not seen.
pub fn overrun_by_host(
    call: &Call,
    allocation: &Allocation,
    reach: &Range<i64>,
    write: Option<bool>,
    draft: &mut Draft,
) {
    let subject = Subject::of_allocation(call.locator, allocation, None);
    let verb = write.map_or("touches", |write| if write { "writes" } else { "reads" });
    let is_seen = call.api.is_empty();
    let farthest = if reach.start < 0 { reach.start } else { reach.end - 1 };
    draft.headline(format!("host code {verb} {}", subject.position(farthest.into())));
    if is_seen {
        draft.primary(&host_access(&call.frames, subject.name.as_deref()), "");
    } else {
        draft.finding.call = None;
        draft.primary(&call.frames, format!("room for {}", subject.amount(subject.bytes)));
    }
    subject.describe(draft);
    subject.mark(reach.clone(), draft);
    let (given, needed) = (subject.bytes.into(), reach.end.into());
    let shortfall = Shortfall { subject: &subject, size: &subject.size, given, needed, is_total: !is_seen };
    if reach.start < 0 || shortfall.explain(draft).is_none() {
        subject.blame_size(draft);
        let access = accessing_code(&call.frames, subject.name.as_deref()).filter(|_| is_seen).map(|own| own.expr());
        access.iter().flat_map(|own| own.subscripts()).for_each(|index| draft.trace_back(index, &call.frames));
        draft.help(format!("keep the host's indexes into {} below {}", subject.title(), number(subject.length())));
    }
}
