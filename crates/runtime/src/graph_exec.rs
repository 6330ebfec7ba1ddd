//! Executable graphs: instantiating, updating and running them.

use crate::clock::Clock;
use crate::device::Health;
use crate::memory::Origin;
use crate::work::{Context, Overlap};
use crate::{Branching, Handle, Node, Result, Runtime, Status, Work};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::discriminant;

const AUTO_FREE_ON_LAUNCH: u64 = 1;
const ALL_FLAGS: u32 = 15;

pub(crate) struct Executable {
    /// A clone of the program's graph.
    graph: Handle,
    original: Handle,
    flags: u64,
    /// Its last launch, which the next follows in any stream.
    launched: Clock,
}

/// Why an executable graph cannot be updated, as a `cudaGraphExecUpdateResult`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
}

impl Runtime {
    /// The nodes of a graph, each after those that it depends on, and otherwise as they were added.
    fn schedule(&self, graph: Handle) -> Result<Vec<Handle>> {
        let nodes = self.graph_nodes(graph)?;
        let (mut waiting, mut dependents) = (FxHashMap::default(), FxHashMap::<_, Vec<_>>::default());
        for (from, to) in self.graph_edges(graph)? {
            *waiting.entry(to).or_insert(0) += 1;
            dependents.entry(from).or_default().push(to);
        }
        let mut ready: BinaryHeap<_> =
            nodes.iter().filter(|node| !waiting.contains_key(*node)).map(|node| Reverse(*node)).collect();
        let mut order = Vec::with_capacity(nodes.len());
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for next in dependents.remove(&node).unwrap_or_default() {
                let left = waiting.entry(next).or_default();
                *left -= 1;
                ready.extend((*left == 0).then_some(Reverse(next)));
            }
        }
        Status::INVALID_VALUE
            .unless(order.len() == nodes.len(), "the graph's dependencies form a cycle")
            .map(|()| order)
    }

    pub fn instantiate(&mut self, graph: Handle, flags: u64) -> Result<Handle> {
        self.usable()?;
        self.schedule(graph)?;
        crate::check_flags(flags as u32, ALL_FLAGS)?;
        if self.graphs.executables.entries.values().any(|executable| executable.original == graph) {
            self.refuse_memory_nodes(graph, "have two executable graphs at once")?;
        }
        let executable =
            Executable { graph: self.clone_graph(graph)?, original: graph, flags, launched: Clock::default() };
        Ok(self.graphs.executables.add(executable))
    }

    pub fn destroy_executable(&mut self, executable: Handle) -> Result {
        let graph = self.graphs.executables.remove(executable)?.graph;
        self.destroy_graph(graph)
    }

    pub fn executable_flags(&self, executable: Handle) -> Result<u64> {
        Ok(self.graphs.executables.get(executable)?.flags)
    }

    /// The executable graph's own copy of a node of the graph that it was made from.
    pub fn executable_node(&self, executable: Handle, node: Handle) -> Result<Handle> {
        self.find_in_clone(node, self.graphs.executables.get(executable)?.graph)
    }

    /// Takes the parameters of `graph`, or says why not. Trying is how programs find out, so it is no mistake.
    pub fn update_executable(&mut self, executable: Handle, graph: Handle) -> Result<Option<Mismatch>> {
        let [old, new] = [self.all_nodes(self.graphs.executables.get(executable)?.graph)?, self.all_nodes(graph)?];
        let node = |handle: &Handle| &self.graphs.nodes.entries[handle];
        let partner: FxHashMap<_, _> = old.iter().zip(&new).collect();
        let same_edges =
            |(old, new): (&Handle, &Handle)| node(old).after.iter().map(|from| partner[from]).eq(&node(new).after);
        if old.len() != new.len() || !old.iter().zip(&new).all(same_edges) {
            return Ok(Some(Mismatch::Topology));
        }
        if old.iter().zip(&new).any(|(old, new)| discriminant(&node(old).work) != discriminant(&node(new).work)) {
            return Ok(Some(Mismatch::NodeType));
        }
        for (old, new) in old.into_iter().zip(new) {
            let Node { work, call, .. } = self.node(new)?.clone();
            if work.graphs().is_empty() {
                let old = self.node(old)?;
                (old.work, old.call) = (work, call);
            }
        }
        Ok(None)
    }

    pub fn launch_graph(&mut self, executable: Handle, stream: Handle) -> Result {
        let Executable { graph, flags, ref launched, .. } = *self.graphs.executables.get(executable)?;
        self.order_after(stream, &launched.clone())?;
        if self.usable().is_err() {
            self.findings.mask(checks::skipped_graph());
        }
        if flags & AUTO_FREE_ON_LAUNCH != 0 {
            for node in self.all_nodes(graph)? {
                if let Work::Allocate(address) = self.node(node)?.work
                    && self.allocations.records[&address].origin == (Origin::Graph { live: true })
                {
                    self.submit(stream, Work::Free(address))?;
                }
            }
        }
        self.submit_launch(stream, Work::Graph(graph))?;
        let stream = self.resolve_stream(stream)?;
        self.graphs.executables.get_mut(executable)?.launched = self.frontier(stream)?;
        Ok(())
    }

    pub(crate) fn run_graph(&mut self, graph: Handle, context: &Context, clock: &mut Clock) -> Result {
        self.graphs.conditions.entries.extend(self.graphs.graphs.get(graph)?.defaults.iter().copied());
        let start = clock.clone();
        let mut ends: FxHashMap<Handle, Clock> = FxHashMap::default();
        let mut overlaps: FxHashMap<Handle, Overlap> = FxHashMap::default();
        for handle in self.schedule(graph)? {
            let Node { work, call, after, enabled, .. } = self.node(handle)?.clone();
            let mut own = start.clone();
            after.iter().for_each(|dependency| own.join(&ends[dependency]));
            let early = matches!(&work, Work::Kernel(kernel) if kernel.starts_early).then(|| {
                let mut early = Overlap { after: start.clone(), is_triggered: false };
                for dependency in &after {
                    early.after.join(overlaps.get(dependency).map_or(&ends[dependency], |overlap| &overlap.after));
                    early.is_triggered |= overlaps.get(dependency).is_some_and(|overlap| overlap.is_triggered);
                }
                early
            });
            overlaps.extend(work.overlap(&own).map(|overlap| (handle, overlap)));
            let graph = context.graph.or(Some(context.call));
            let context = Context { call: &call, overlaps: true, early: early.as_ref(), graph, ..*context };
            if enabled && let Err(failure) = self.run(&work, &context, &mut own) {
                return Err(self.blame(failure, call).quietly());
            }
            clock.join(&own);
            ends.insert(handle, own);
        }
        Ok(())
    }

    pub(crate) fn run_conditional(
        &mut self,
        condition: Handle,
        branching: Branching,
        bodies: &[Handle],
        context: &Context,
        clock: &mut Clock,
    ) -> Result {
        loop {
            let value = *self.graphs.conditions.get(condition)?;
            let chosen = if branching == Branching::Switch { value as usize } else { usize::from(value == 0) };
            let Some(body) = bodies.get(chosen) else { return Ok(()) };
            self.run_graph(*body, context, clock)?;
            if branching != Branching::While || !matches!(self.devices[context.device].health, Health::Sound) {
                return Ok(());
            }
        }
    }
}
