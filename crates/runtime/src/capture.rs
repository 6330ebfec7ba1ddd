//! Stream capture: work goes into a graph instead of running.

use crate::{Failure, Handle, Result, Runtime, Status, Work, handles};

const GLOBAL: u32 = 0;
const RELAXED: u32 = 2;
const IMPLICIT: &str = "it uses the legacy default stream, which would wait for a stream that is being captured";

pub(crate) struct Capture {
    graph: Handle,
    /// Whether the capture made the graph.
    owns_graph: bool,
    origin: Handle,
    thread: u64,
    mode: u32,
    spoiled: bool,
}

/// The nodes that the next work in a captured stream depends on.
#[derive(Clone)]
pub(crate) struct Position {
    pub capture: u64,
    pub after: Vec<Handle>,
}

impl Position {
    fn extend(&mut self, nodes: &[Handle]) {
        for node in nodes {
            if !self.after.contains(node) {
                self.after.push(*node);
            }
        }
    }
}

pub struct CaptureInfo<'a> {
    pub id: u64,
    pub graph: Handle,
    pub invalidated: bool,
    pub dependencies: &'a [Handle],
}

impl Runtime {
    /// Captures into `graph` after the nodes `after`, or into a new graph.
    pub fn begin_capture(&mut self, stream: Handle, mode: u32, graph: Option<Handle>, after: Vec<Handle>) -> Result {
        self.usable()?;
        Status::INVALID_VALUE.unless(mode <= RELAXED, "the mode is no `cudaStreamCaptureMode`")?;
        let origin = self.resolve_stream(stream)?;
        let stream = self.streams.table.get(origin)?;
        Status::CAPTURE_UNSUPPORTED.unless(!stream.is_legacy(), "the legacy default stream cannot be captured")?;
        Status::ILLEGAL_STATE.unless(stream.capture.is_none(), "the stream is being captured already")?;
        let (owns_graph, graph) = (graph.is_none(), graph.unwrap_or_else(|| self.create_graph()));
        self.check_nodes(graph, &after)?;
        let capture = handles::fresh();
        self.captures
            .insert(capture, Capture { graph, owns_graph, origin, thread: self.thread.id, mode, spoiled: false });
        self.streams.table.get_mut(origin)?.capture = Some(Position { capture, after });
        Ok(())
    }

    pub fn end_capture(&mut self, stream: Handle) -> Result<Handle> {
        let stream = self.resolve_stream(stream)?;
        self.refuse_implicit_capture(stream)?;
        let position = self.streams.table.get(stream)?.capture.clone();
        let position = position.ok_or_else(|| Status::ILLEGAL_STATE.because("the stream is not being captured"))?;
        let Capture { graph, owns_graph, origin, thread, mode, spoiled } = self.captures[&position.capture];
        Status::CAPTURE_UNMATCHED.unless(origin == stream, "the capture was begun in another stream")?;
        let same_thread = mode == RELAXED || thread == self.thread.id;
        Status::CAPTURE_WRONG_THREAD.unless(same_thread, "the capture was begun by another thread")?;

        self.captures.remove(&position.capture);
        let members = self.streams.table.entries.values_mut();
        let ends = members.filter_map(|member| member.capture.take_if(|other| other.capture == position.capture));
        let ends: Vec<_> = ends.flat_map(|end| end.after).collect();
        let joined = self.ancestors(&position.after);
        let failure = if spoiled {
            Status::CAPTURE_INVALIDATED.quietly()
        } else if ends.iter().any(|end| !joined.contains(end)) {
            Status::CAPTURE_UNJOINED.because("the stream that began the capture does not wait for one that joined it")
        } else {
            return Ok(graph);
        };
        if owns_graph {
            self.destroy_graph(graph)?;
        }
        Err(failure)
    }

    pub fn capture_info(&mut self, stream: Handle) -> Result<Option<CaptureInfo<'_>>> {
        let stream = self.resolve_stream(stream)?;
        self.refuse_implicit_capture(stream)?;
        Ok(self.streams.table.get(stream)?.capture.as_ref().map(|position| {
            let capture = &self.captures[&position.capture];
            CaptureInfo {
                id: position.capture,
                graph: capture.graph,
                invalidated: capture.spoiled,
                dependencies: &position.after,
            }
        }))
    }

    pub fn update_capture_dependencies(&mut self, stream: Handle, nodes: &[Handle], replace: bool) -> Result {
        let graph = self.capture_info(stream)?.map(|info| info.graph);
        self.check_nodes(
            graph.ok_or_else(|| Status::ILLEGAL_STATE.because("the stream is not being captured"))?,
            nodes,
        )?;
        if let Some(position) = &mut self.stream(stream)?.capture {
            position.after.retain(|_| !replace);
            position.extend(nodes);
        }
        Ok(())
    }

    /// The capture that a resolved stream would wait for, if it is the legacy one.
    fn implicit_capture(&self, stream: Handle) -> Result<Option<u64>> {
        let stream = self.streams.table.get(stream)?;
        if self.captures.is_empty() || !stream.is_legacy() {
            return Ok(None);
        }
        let mut others =
            self.streams.table.entries.values().filter(|other| other.device == stream.device && other.is_blocking());
        Ok(others.find_map(|other| Some(other.capture.as_ref()?.capture)))
    }

    /// For calls that only ask, which leave the capture valid.
    fn refuse_implicit_capture(&self, stream: Handle) -> Result {
        self.implicit_capture(stream)?.map_or(Ok(()), |_| Err(Status::CAPTURE_IMPLICIT.tolerably(IMPLICIT)))
    }

    /// Whether a resolved stream is being captured. Using the legacy stream is an error while it would wait for one.
    pub(crate) fn is_captured(&mut self, stream: Handle) -> Result<bool> {
        if let Some(capture) = self.implicit_capture(stream)? {
            return Err(self.spoil(capture, Status::CAPTURE_IMPLICIT, IMPLICIT));
        }
        Ok(self.streams.table.get(stream)?.capture.is_some())
    }

    pub(crate) fn capture(&mut self, stream: Handle, work: Work) -> Result {
        let Some(Position { capture, after }) = self.streams.table.get(stream)?.capture.clone() else { return Ok(()) };
        let Capture { graph, spoiled, .. } = self.captures[&capture];
        if spoiled {
            return Err(Status::CAPTURE_INVALIDATED.quietly());
        }
        if matches!(&work, Work::Host(callback) if callback.takes_status) {
            return Err(self.spoil(
                capture,
                Status::CAPTURE_UNSUPPORTED,
                "it cannot be captured; `cudaLaunchHostFunc` can",
            ));
        }
        let after = vec![self.add_node(graph, &after, work)?];
        self.streams.table.get_mut(stream)?.capture = Some(Position { capture, after });
        Ok(())
    }

    /// A resolved stream waits for an event that was recorded at `position`.
    pub(crate) fn join_capture(&mut self, stream: Handle, position: Position) -> Result {
        let stream = self.streams.table.get_mut(stream)?;
        if stream.is_legacy() {
            return Err(self.spoil(
                position.capture,
                Status::CAPTURE_IMPLICIT,
                "the legacy stream cannot join a capture",
            ));
        }
        match &mut stream.capture {
            None => stream.capture = Some(position),
            Some(own) if own.capture == position.capture => own.extend(&position.after),
            Some(_) => return Err(self.spoil(position.capture, Status::CAPTURE_MERGE, "it would merge two captures")),
        }
        Ok(())
    }

    pub(crate) fn spoil(&mut self, capture: u64, status: Status, reason: &str) -> Failure {
        let already =
            self.captures.get_mut(&capture).is_some_and(|capture| std::mem::replace(&mut capture.spoiled, true));
        if already { status.quietly() } else { status.because(reason) }
    }

    pub(crate) fn spoil_capture(&mut self, stream: Handle, status: Status, reason: &str) -> Failure {
        let position = self.streams.table.entries.get(&stream).and_then(|stream| stream.capture.as_ref());
        self.spoil(position.map_or(0, |position| position.capture), status, reason)
    }

    fn refuse_capture(&mut self, forbids: impl Fn(&Capture) -> bool) -> Result {
        match self.captures.iter().find(|(_, capture)| forbids(capture)) {
            Some((&id, _)) => {
                Err(self.spoil(id, Status::CAPTURE_UNSUPPORTED, "it is not allowed while a stream is being captured"))
            }
            None => Ok(()),
        }
    }

    /// For calls that wait for every stream.
    pub(crate) fn refuse_any_capture(&mut self) -> Result {
        self.refuse_capture(|_| true)
    }

    /// For calls that only the relaxed capture mode allows, such as `cudaMalloc`.
    pub(crate) fn refuse_strict_capture(&mut self) -> Result {
        let thread = self.thread;
        self.refuse_capture(|capture| match capture.thread == thread.id {
            true => capture.mode != RELAXED && thread.capture_mode != RELAXED,
            false => capture.mode == GLOBAL && thread.capture_mode == GLOBAL,
        })
    }
}
