//! Two operations on the same bytes that nothing puts in order.

use explain::draft::{Draft, Locator};
use explain::host::{Frames, host_access};
use explain::subject::Subject;
use explain::words::{self, number};
use model::{Allocation, Operation, OperationKind, Stream};
use report::{Location, Role};
use std::ops::Range;

struct Side<'a> {
    operation: &'a Operation,
    frames: Frames,
    location: Option<Location>,
    /// "`fill`", "`cudaMemcpyAsync`" or "host code"
    actor: String,
    /// The stream as the source spells it.
    stream: Option<String>,
}

impl<'a> Side<'a> {
    fn new(locator: Locator, operation: &'a Operation, subject: &Subject) -> Self {
        let frames = locator.frames(&operation.call);
        let (actor, location, written) = match &operation.what {
            OperationKind::HostCode => ("host code".into(), host_access(&frames, subject.name.as_deref()), None),
            OperationKind::Kernel(code) | OperationKind::EarlyKernel(code) => {
                let stream =
                    frames.launch(code.kernel.name()).and_then(|text| Some(text.configuration.get(3)?.span.text()));
                (format!("`{}`", words::kernel_name(code.kernel.name())), frames.location(), stream)
            }
            _ => {
                let last = frames
                    .call()
                    .and_then(|call| call.call())
                    .filter(|(name, _)| name.ends_with("Async"))
                    .and_then(|(_, arguments)| arguments.last());
                (format!("`{}`", operation.call.api), frames.location(), last.map(|stream| stream.span.text()))
            }
        };
        let stream = match &operation.stream {
            Stream::Created { call, .. } => {
                written.or_else(|| Some(locator.frames(call).argument(0)?.root().span.text()))
            }
            Stream::Legacy => Some("0".into()),
            Stream::PerThread => Some("cudaStreamPerThread".into()),
        };
        Side { operation, frames, location, actor, stream }
    }

    fn is_host(&self) -> bool {
        matches!(self.operation.what, OperationKind::HostCode)
    }

    fn verb(&self) -> &'static str {
        match self.operation.what {
            OperationKind::Free | OperationKind::FreeAtOnce => "free",
            OperationKind::Allocate => "allocate",
            _ if self.operation.writes => "write",
            _ => "read",
        }
    }

    fn label(&self) -> String {
        let on = match (&self.operation.stream, &self.stream) {
            _ if self.is_host() => " on the host".into(),
            _ if matches!(self.operation.what, OperationKind::FreeAtOnce) => " at once".into(),
            (Stream::Legacy, _) => " on the default stream".into(),
            (_, Some(name)) => format!(" on stream `{name}`"),
            (_, None) => String::new(),
        };
        format!("{}s it{on}", self.verb())
    }
}

pub fn race(
    locator: Locator,
    allocation: &Allocation,
    range: &Range<u64>,
    operations: [&Operation; 2],
    draft: &mut Draft,
) {
    let subject = Subject::of_allocation(locator, allocation, None);
    let [earlier, later] = operations.map(|operation| Side::new(locator, operation, &subject));
    let doing = earlier
        .verb()
        .strip_suffix("te")
        .map_or_else(|| format!("{}ing", earlier.verb()), |stem| format!("{stem}ting"));
    draft.headline(format!(
        "{} {}s {} while {} may still be {doing} it",
        later.actor,
        later.verb(),
        subject.title(),
        earlier.actor
    ));
    draft.primary(&later.location, later.label());
    draft.relate(Role::OtherAccess, &earlier.location, earlier.label());
    for side in [&earlier, &later] {
        if let OperationKind::Kernel(code) | OperationKind::EarlyKernel(code) = &side.operation.what {
            let place = locator.place(&code.kernel, &[code.site]).map(|place| place.location);
            draft.note(format!("{} {}s it{}", side.actor, side.verb(), locator.at(place.as_ref())));
            draft.relate(Role::OtherAccess, &place, "");
            draft.relate(Role::Launched, &side.frames, "");
            draft.finding.kernel = Some(words::kernel_name(code.kernel.name()));
        }
    }
    if subject.index(range.end - range.start) < subject.length() && !later.is_host() {
        draft.note(format!(
            "both touch elements {} to {}",
            number(subject.index(range.start)),
            number(subject.index(range.end.max(1) - 1))
        ));
    }
    subject.describe(draft);
    subject.mark(range.start as i64..range.end as i64, draft);
    remedy(locator, &subject, &earlier, &later, draft);
}

fn remedy(locator: Locator, subject: &Subject, earlier: &Side, later: &Side, draft: &mut Draft) {
    let (first, second) = (earlier.stream.as_deref().unwrap_or("first"), later.stream.as_deref().unwrap_or("second"));
    let wait = match earlier.operation.stream {
        Stream::Legacy => "cudaDeviceSynchronize()".into(),
        _ => format!("cudaStreamSynchronize({first})"),
    };
    match &later.operation.what {
        OperationKind::HostCode => {
            draft.cause(&earlier.location, "this returns at once, and nothing waits for it");
            draft.cause(&later.location, "");
            return draft.help(format!("call `{wait}` before the host touches {}", subject.title()));
        }
        OperationKind::FreeAtOnce => {
            draft.cause(&later.location, "for memory from a pool, this waits for nothing");
            return draft.help(format!(
                "free it with `cudaFreeAsync({}, {first})`, or call `{wait}` first",
                subject.variable()
            ));
        }
        OperationKind::EarlyKernel(code) => {
            draft.cause(
                &locator.place(&code.kernel, &[code.site]),
                "no `cudaGridDependencySynchronize()` comes before this",
            );
            draft.cause(&later.location, "programmatic stream serialization lets this start early");
            return draft.help(format!(
                "call `cudaGridDependencySynchronize()` in {} before it uses {}",
                later.actor,
                subject.title()
            ));
        }
        _ => {}
    }
    if matches!(earlier.operation.what, OperationKind::Copy | OperationKind::Memset)
        && !earlier.operation.call.api.contains("Async")
    {
        draft.note(format!("{} may return before the device's side of it is done", earlier.actor));
    }
    draft.cause(&later.location, "nothing makes this wait for the other stream");
    draft.cause(&earlier.location, "");
    let is_non_blocking = |side: &Side| matches!(side.operation.stream, Stream::Created { non_blocking: true, .. });
    if [[earlier, later], [later, earlier]]
        .iter()
        .any(|[one, other]| is_non_blocking(one) && matches!(other.operation.stream, Stream::Legacy))
    {
        draft.note("a stream made with `cudaStreamNonBlocking` is not ordered with the default stream");
    }
    draft.help(format!("put both on one stream, or call `cudaEventRecord(event, {first})` after the first and `cudaStreamWaitEvent({second}, event)` before the second"));
}
