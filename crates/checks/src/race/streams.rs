//! Two operations on the same bytes that nothing puts in order.

use explain::draft::{Draft, Locator};
use explain::host::{Frames, host_access};
use explain::source::{Expr, Span};
use explain::subject::Subject;
use explain::words::{self, number};
use model::{Allocation, Operation, OperationKind, Stream};
use report::{Location, Role};
use std::ops::Range;

struct Side<'a> {
    operation: &'a Operation,
    location: Option<Location>,
    /// Where it was put in its stream. For a node that races with work outside its graph, that is the graph's launch.
    frames: Frames,
    enqueued: Option<Location>,
    /// Both sides are nodes of one graph.
    is_sibling: bool,
    /// "`fill`", "`cudaMemcpyAsync`" or "host code"
    actor: String,
    /// The stream as the source spells it.
    stream: Option<String>,
    /// The stream's argument, if the call has one.
    argument: Option<Expr>,
}

impl<'a> Side<'a> {
    fn new(locator: Locator, operation: &'a Operation, other: &Operation, subject: &Subject) -> Self {
        let is_sibling =
            operation.graph.is_some() && operation.graph == other.graph && operation.stream == other.stream;
        let mut frames = locator.frames(&operation.call);
        let (actor, location, mut written) = match &operation.what {
            OperationKind::HostCode => ("host code".into(), host_access(&frames, subject.name.as_deref()), None),
            OperationKind::Kernel(code) | OperationKind::EarlyKernel(code) => {
                let stream = frames.launch(code.kernel.name()).and_then(|text| text.configuration.get(3).cloned());
                (format!("`{}`", words::kernel_name(code.kernel.name())), frames.location(), stream)
            }
            _ => {
                let last = frames
                    .call()
                    .and_then(|call| call.call())
                    .filter(|(name, _)| name.ends_with("Async"))
                    .and_then(|(_, arguments)| arguments.last());
                (format!("`{}`", operation.call.api), frames.location(), last.cloned())
            }
        };
        let mut enqueued = location.clone();
        if let Some(graph) = operation.graph.as_ref().filter(|_| !is_sibling) {
            frames = locator.frames(graph);
            (enqueued, written) = (frames.location(), frames.argument(1).cloned());
        }
        let stream = match &operation.stream {
            _ if is_sibling => written.as_ref().map(|own| own.span.text()),
            Stream::Created { call, .. } => written
                .as_ref()
                .map(|own| own.span.text())
                .or_else(|| Some(locator.frames(call).argument(0)?.root().span.text()))
                .or_else(|| stream_in_scope(&frames)),
            Stream::Legacy => Some("0".into()),
            Stream::PerThread => Some("cudaStreamPerThread".into()),
        };
        Side { operation, frames, location, enqueued, is_sibling, actor, stream, argument: written }
    }

    /// Its statement in the innermost function that `other` was called from too.
    fn statement_beside(&self, other: &Side) -> Option<(Span, Span)> {
        let statements = |side: &Side| {
            side.frames
                .0
                .iter()
                .filter_map(|frame| frame.statement().or_else(|| frame.code.clone()))
                .collect::<Vec<_>>()
        };
        let (own, theirs) = (statements(self), statements(other));
        own.into_iter().find_map(|own| {
            let body = own.function()?.body();
            Some((own, theirs.iter().find(|other| body.contains(other))?.clone()))
        })
    }

    /// Puts `wait` before it, and before the loops around it that `earlier` is not in.
    fn wait_before(&self, earlier: &Side, wait: &str) -> Option<report::Edit> {
        let (own, theirs) = self.statement_beside(earlier)?;
        let outermost = own.loops().into_iter().rfind(|body| !body.contains(&theirs));
        outermost.unwrap_or(own).statement_before(&format!("{wait};"))
    }

    /// Whether it is a library's call whose handle has no stream, though the other side has one.
    fn is_left_in_default_stream(&self, other: &Side) -> bool {
        let takes_stream = self.operation.call.api.starts_with("cublasLt");
        matches!((&self.operation.what, &self.operation.stream), (OperationKind::Routine, Stream::Legacy))
            && !takes_stream
            && !matches!(other.operation.stream, Stream::Legacy)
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
            (Stream::Legacy, _) if !self.is_sibling => " on the default stream".into(),
            (_, Some(name)) => format!(" on stream `{name}`"),
            (_, None) => String::new(),
        };
        format!("{}s it{on}", self.verb())
    }
}

/// The `side` of the latest `with torch.cuda.stream(side):` before a script's call.
fn stream_in_scope(frames: &Frames) -> Option<String> {
    frames.0.iter().filter_map(|frame| frame.code.as_ref()).find_map(|code| {
        let earlier = code.scope().up_to(code).statements();
        let mut indent = code.location().column;
        let mut encloses = |own: &Span| {
            own.location().column < indent && {
                indent = own.location().column;
                true
            }
        };
        let with = earlier.into_iter().rev().filter(|own| encloses(own)).find(|own| own.first() == "with")?;
        Some(with.calls("stream").first()?.call()?.1.first()?.span.text())
    })
}

pub fn race(
    locator: Locator,
    allocation: &Allocation,
    range: &Range<u64>,
    operations: [&Operation; 2],
    draft: &mut Draft,
) {
    let subject = Subject::of_allocation(locator, allocation, None);
    let [earlier, later] = [0, 1].map(|own| Side::new(locator, operations[own], operations[1 - own], &subject));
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
        if side.enqueued != side.location {
            draft.note(format!(
                "{} runs in the graph that is launched{}",
                side.actor,
                locator.at(side.enqueued.as_ref())
            ));
        }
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
    if locator.cache.has_tensors {
        return remedy_in_pytorch(&subject, &earlier, &later, draft);
    }
    remedy(locator, &subject, &earlier, &later, draft);
}

fn set_stream(call: &Side, other: &Side, draft: &mut Draft) {
    let library: String = call.operation.call.api.chars().take_while(char::is_ascii_lowercase).collect();
    let handle = call.frames.argument(0).map_or("handle".into(), |own| own.span.text());
    let setting = format!("{library}SetStream({handle}, {})", other.stream.as_deref().unwrap_or("stream"));
    draft.cause(&call.location, format!("`{handle}` is still in the default stream"));
    draft.cause(&other.location, "");
    draft.note("a stream made with `cudaStreamNonBlocking` is not ordered with the default stream");
    draft.help(format!("call `{setting}` first"));
    let statement = call.frames.first().and_then(|frame| frame.statement());
    draft.fix("give the handle the stream", [statement.and_then(|own| own.statement_before(&format!("{setting};")))]);
}

/// For two nodes of a graph that was built node by node.
fn add_dependency(earlier: &Side, later: &Side, draft: &mut Draft) {
    let node = |side: &Side| {
        let added = side.frames.argument(0).filter(|_| side.operation.call.api.contains("GraphAdd"));
        added.map_or(format!("the node of {}", side.actor), |own| {
            format!("`{}`", own.span.text().trim_start_matches('&'))
        })
    };
    draft.cause(&later.location, "this node does not depend on the other");
    draft.cause(&earlier.location, "");
    draft.note("a graph may run any two nodes at once, unless one depends on the other");
    // Only a write and a later read show which of the two was meant to come first.
    if later.operation.writes {
        draft.help(format!("make one of {} and {} depend on the other", node(earlier), node(later)));
    } else {
        draft.help(format!("list {} among the dependencies of {}", node(earlier), node(later)));
    }
}

fn remedy_in_pytorch(subject: &Subject, earlier: &Side, later: &Side, draft: &mut Draft) {
    let [first, second] = [earlier, later].map(|side| match side.operation.stream {
        Stream::Legacy => "torch.cuda.default_stream()",
        _ => side.stream.as_deref().unwrap_or("stream"),
    });
    let title = subject.title();
    draft.cause(&later.enqueued, "");
    draft.cause(&earlier.enqueued, "");
    match later.operation.what {
        OperationKind::HostCode => draft.help(format!(
            "call `{first}.synchronize()` before the host touches {title}, or leave out `non_blocking=True`"
        )),
        OperationKind::Free => {
            draft.headline(format!(
                "the memory of {title} is given to a new tensor while {} may still be using it",
                earlier.actor
            ));
            draft.help(format!(
                "call `{}.record_stream({first})` before the last reference to it goes",
                subject.name.as_deref().unwrap_or("tensor")
            ));
        }
        _ => draft.help(format!("call `{second}.wait_stream({first})` between the two")),
    }
}

fn remedy(locator: Locator, subject: &Subject, earlier: &Side, later: &Side, draft: &mut Draft) {
    let (first, second) = (earlier.stream.as_deref().unwrap_or("first"), later.stream.as_deref().unwrap_or("second"));
    let wait = match earlier.operation.stream {
        Stream::Legacy => "cudaDeviceSynchronize()".into(),
        _ => format!("cudaStreamSynchronize({first})"),
    };
    match &later.operation.what {
        OperationKind::HostCode => {
            draft.cause(&earlier.enqueued, "this returns at once, and nothing waits for it");
            draft.cause(&later.location, "");
            draft.fix("wait for the work", [later.wait_before(earlier, &wait)]);
            draft.fix("wait for the device", [later.wait_before(earlier, "cudaDeviceSynchronize()")]);
            return draft.help(format!("call `{wait}` before the host touches {}", subject.title()));
        }
        OperationKind::FreeAtOnce => {
            draft.cause(&later.location, "for memory from a pool, this waits for nothing");
            draft.fix("wait for the work", [later.wait_before(earlier, &wait)]);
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
            let function = explain::device::function_named(
                &code.kernel,
                code.kernel.name(),
                &mut locator.cache.sources.borrow_mut(),
            );
            let first =
                function.and_then(|own| own.body().first_token().statement_before("cudaGridDependencySynchronize();"));
            draft.fix("wait for the launch before", [first]);
            return draft.help(format!(
                "call `cudaGridDependencySynchronize()` in {} before it uses {}",
                later.actor,
                subject.title()
            ));
        }
        _ => {}
    }
    if let Some((call, other)) =
        [(later, earlier), (earlier, later)].into_iter().find(|(own, other)| own.is_left_in_default_stream(other))
    {
        return set_stream(call, other, draft);
    }
    if matches!(earlier.operation.what, OperationKind::Copy | OperationKind::Memset)
        && !earlier.operation.call.api.contains("Async")
    {
        draft.note(format!("{} may return before the device's side of it is done", earlier.actor));
    }
    if later.is_sibling && later.operation.call.api.contains("Graph") {
        return add_dependency(earlier, later, draft);
    }
    draft.cause(&later.enqueued, "nothing makes this wait for the other stream");
    for side in [later, earlier] {
        let chosen = side.argument.as_ref().and_then(|own| side.frames.lineage(own).into_iter().next());
        draft.cause(&chosen.map(|(_, place)| place), "its stream is chosen here");
    }
    draft.cause(&earlier.enqueued, "");
    if let Some(argument) = later.argument.as_ref().filter(|_| matches!(later.operation.what, OperationKind::Free)) {
        draft.fix("free it on the stream that uses it", [argument.span.replaced_by(first)]);
    }
    // A stream that is being captured cannot be waited for.
    if !later.is_sibling {
        draft.fix("wait for the other stream", [later.wait_before(earlier, &wait)]);
    }
    if let Some(argument) = later.argument.as_ref().filter(|_| earlier.stream.is_some()) {
        let value = argument.definition().map_or(argument.span.clone(), |own| own.span);
        draft.fix("put both on one stream", [value.replaced_by(first)]);
    }
    let is_non_blocking = |side: &Side| matches!(side.operation.stream, Stream::Created { non_blocking: true, .. });
    if [[earlier, later], [later, earlier]]
        .iter()
        .any(|[one, other]| is_non_blocking(one) && matches!(other.operation.stream, Stream::Legacy))
    {
        draft.note("a stream made with `cudaStreamNonBlocking` is not ordered with the default stream");
    }
    draft.help(format!("put both on one stream, or call `cudaEventRecord(event, {first})` after the first and `cudaStreamWaitEvent({second}, event)` before the second"));
}
