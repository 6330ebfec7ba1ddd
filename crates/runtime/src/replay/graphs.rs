//! The launch of a graph, whose nodes are ordered by their dependencies and not by its stream.

use super::{Queue, Replayer};
use crate::clock::Clock;
use crate::stream::Waits;
use crate::work::Context;
use crate::{Result, Runtime, Work};
use model::HostCall;

pub(super) struct RunningGraph {
    queue: Queue,
    call: HostCall,
    /// What all its nodes follow.
    start: Clock,
    /// For each node so far, its own work and all that it follows.
    ends: Vec<Clock>,
}

impl Replayer {
    pub(super) fn begin_graph(&mut self, queue: Queue, call: HostCall) -> Result {
        let start = self.stream(queue).and_then(|stream| self.runtime.frontier(stream))?;
        self.graph = Some(RunningGraph { queue, call, start, ends: Vec::new() });
        Ok(())
    }

    pub(super) fn begin_node(&mut self, after: &[usize]) {
        let Some(graph) = &mut self.graph else { return };
        let mut clock = graph.start.clone();
        after.iter().for_each(|&earlier| clock.join(&graph.ends[earlier]));
        graph.ends.push(clock);
    }

    pub(super) fn end_graph(&mut self) -> Result {
        let Some(RunningGraph { queue, ends, .. }) = self.graph.take() else { return Ok(()) };
        self.take_turn(queue, Waits::Nothing, |_, _, clock| ends.iter().for_each(|end| clock.join(end)))
    }

    /// Has `run` do the work of the current node, or outside a graph the next work of `queue`.
    pub(super) fn take_turn(
        &mut self,
        queue: Queue,
        waits: Waits,
        run: impl FnOnce(&mut Runtime, &Context, &mut Clock),
    ) -> Result {
        let stream = self.stream(queue)?;
        let node = self.graph.as_mut().and_then(|graph| Some((&graph.call, graph.ends.last_mut()?)));
        self.runtime.take_turn(stream, &Work::Empty, waits, |runtime, context, clock| {
            match node {
                Some((call, own)) => run(runtime, &Context { graph: Some(call), overlaps: true, ..*context }, own),
                None => run(runtime, context, clock),
            }
            Ok(())
        })
    }
}
