//! Keeps the bounds in executable graphs up to date.
//!
//! A kernel's node holds the bounds that its arguments had when the node was made. After a free, the nodes that could
//! reach the memory get new ones, so that a stale pointer faults in a graph as it does in a plain launch.

mod clones;
mod nodes;

pub use clones::Clones;

use crate::driver::{Answer, Argument, cu, in_context};
use crate::launches::Launch;
use crate::peek;
use crate::state::State;
use instrument::device;
use model::HostCall;
use nodes::{Kind, kind_of, nodes_of};
use rustc_hash::{FxHashMap, FxHashSet};

/// A `CUDA_KERNEL_NODE_PARAMS`, in words, and where its fields are among those.
type KernelNode = [u64; 9];
const FUNCTION: usize = 0;
const ARGUMENTS: usize = 5;
const KERNEL: usize = 7;

#[derive(Default)]
struct Executable {
    /// 0 after an update by another graph.
    graph: u64,
    /// The checked kernels, by their nodes in `graph`.
    nodes: FxHashMap<u64, Launch>,
    /// Those that no call can change: in a child graph, or from an update by another graph.
    out_of_reach: Vec<Launch>,
    /// It has conditional nodes, whose kernels cannot be listed.
    has_hidden: bool,
    /// The count of frees when it was made, and when its bounds were last looked at.
    first_frees: u64,
    frees: u64,
}

#[derive(Default)]
pub struct Graphs {
    executables: FxHashMap<u64, Executable>,
    /// Graphs that the program has destroyed. Their nodes are needed for as long as an executable is made from them.
    kept: FxHashSet<u64>,
}

impl Graphs {
    /// The checked kernels of an executable.
    pub fn launches_in(&self, executable: u64) -> impl Iterator<Item = &Launch> {
        self.executables.get(&executable).into_iter().flat_map(|own| own.nodes.values().chain(&own.out_of_reach))
    }

    /// Says whether the graph has to be kept for now.
    pub fn keeps(&mut self, graph: u64) -> bool {
        let is_needed = self.executables.values().any(|own| own.graph == graph && !own.nodes.is_empty());
        is_needed && self.kept.insert(graph)
    }

    pub fn forget(&mut self, executable: u64) {
        let Some(Executable { graph, .. }) = self.executables.remove(&executable) else { return };
        if self.kept.remove(&graph) && !self.keeps(graph) {
            let _ = cu!(cuGraphDestroy(graph));
        }
    }

    /// The program has given one node of an executable other work. Without a launch, that is not a checked kernel.
    pub fn replace(&mut self, executable: u64, node: u64, launch: Option<Launch>) {
        if let Some(own) = self.executables.get_mut(&executable) {
            own.nodes.remove(&node);
            if own.graph == 0 {
                own.out_of_reach.extend(launch)
            } else {
                own.nodes.extend(launch.map(|own| (node, own)))
            }
            own.frees = 0;
        }
    }

    /// The node has left its graph, and stays in the executables.
    pub fn forget_node(&mut self, node: u64) {
        self.executables.values_mut().for_each(|own| own.out_of_reach.extend(own.nodes.remove(&node)));
    }

    /// Handles may be given out again after this.
    pub fn forget_context(&mut self, context: u64) {
        self.executables.retain(|_, own| own.nodes.values().all(|launch| launch.context != context));
        self.kept.retain(|&graph| self.executables.values().any(|own| own.graph == graph));
    }
}

impl State {
    /// The launch behind a kernel's node, which its last argument names.
    fn launch_in(&mut self, node: u64) -> Option<Launch> {
        let mut fields = KernelNode::default();
        cu!(cuGraphKernelNodeGetParams_v2(node, &mut fields)).ok()?;
        let resolved = self.modules.resolve(if fields[FUNCTION] == 0 { fields[KERNEL] } else { fields[FUNCTION] });
        let count = resolved.checked().filter(|_| fields[ARGUMENTS] != 0)?.plan().params.len() as u64;
        let last = peek::bytes(peek::word(fields[ARGUMENTS] + 8 * count), device::Launch::BYTES);
        self.launches.by_number.get(&device::Launch::number_in(&last)).cloned()
    }

    fn survey(&mut self, graph: u64) -> Executable {
        let mut found = Executable { graph, first_frees: self.allocations.frees, ..Executable::default() };
        for node in nodes_of(graph).unwrap_or_default() {
            match kind_of(node) {
                Ok(Kind::Kernel) => found.nodes.extend(self.launch_in(node).map(|launch| (node, launch))),
                Ok(Kind::Child(child)) => {
                    let inner = self.survey(child);
                    found.out_of_reach.extend(inner.nodes.into_values().chain(inner.out_of_reach));
                    found.has_hidden |= inner.has_hidden;
                }
                Ok(Kind::Conditional) | Err(_) => found.has_hidden = true,
                Ok(_) => {}
            }
        }
        found
    }

    pub fn instantiated(&mut self, executable: u64, graph: u64) {
        self.clones.start_afresh(executable);
        let found = self.survey(graph);
        self.graphs.executables.insert(executable, found);
        self.keep_clone(executable, graph);
    }

    /// The executable has taken the parameters of another graph, whose nodes are not its own.
    pub fn updated(&mut self, executable: u64, graph: u64) {
        let mut found = self.survey(graph);
        if self.graphs.executables.get(&executable).is_none_or(|old| old.graph != graph) {
            self.graphs.forget(executable);
            found.graph = 0;
            found.out_of_reach.extend(std::mem::take(&mut found.nodes).into_values());
        }
        self.graphs.executables.insert(executable, found);
        self.keep_clone(executable, graph);
    }

    /// What an address is to a node now. A graph's own memory comes and goes unseen, so that keeps its bounds.
    fn object_for(&self, launch: &Launch, pointer: u64) -> Option<device::Object> {
        let is_kept = |own: &&device::Object| own.claim == device::Claim::None && own.holds(pointer);
        // Where one ends and the next begins, it is the next.
        let kept = launch.given.iter().filter(is_kept).max_by_key(|own| own.base);
        kept.copied().or_else(|| self.allocations.live_object(pointer))
    }

    fn has_stale_argument(&self, launch: &Launch) -> bool {
        launch.given.iter().any(|own| self.object_for(launch, own.base).is_none_or(|now| now.extent() != own.extent()))
    }

    /// Gives a node a new launch, with the bounds of now.
    fn renew(&mut self, (executable, node): (u64, u64), old: &Launch, call: HostCall) -> Answer<Launch> {
        let (plan, number) = (old.kernel.plan(), self.launches.take_number());
        let header = self.contexts.get(&old.context).ok_or(runtime::Status::UNKNOWN)?.header(number);
        let last = plan.last_argument(header, &old.arguments, |pointer| self.object_for(old, pointer));
        let starts = plan.params.iter().map(|place| old.arguments[place.start..].word());
        let pointers = Vec::from_iter(starts.chain([last.as_slice().word()]));
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let ([x, y, z], [width, height, depth], shared) = (old.shape.grid, old.shape.block, old.shape.dynamic_shared);
        in_context(old.context, || {
            let (function, arguments) = (old.kernel.function()?, pointers.as_slice().word());
            let fields: KernelNode =
                [function, pair(x, y), pair(z, width), pair(height, depth), shared, arguments, 0, 0, 0];
            cu!(cuGraphExecKernelNodeSetParams_v2(executable, node, &fields))?;
            self.clones.change(executable, node, |own| cu!(cuGraphKernelNodeSetParams_v2(own, &fields)));
            Ok(())
        })?;
        let given = plan.pointers(&old.arguments).filter_map(|pointer| self.object_for(old, pointer)).collect();
        let launch = Launch { number, given, graph: Some(call), ..old.clone() };
        self.launches.file(launch.clone());
        Ok(launch)
    }

    /// Comes before a graph is launched. `call` gives where that is.
    pub fn refresh_graph(&mut self, executable: u64, call: &dyn Fn() -> HostCall) {
        let frees = self.allocations.frees;
        let Some(own) = self.graphs.executables.get_mut(&executable).filter(|own| own.frees != frees) else { return };
        let mut own = Executable { frees, ..std::mem::take(own) };
        // A pointer that a kernel loads is held against the frees before its launch's number.
        let is_due = |state: &State, launch: &Launch| {
            let may_look_up = launch.kernel.plan().follows_pointers && state.allocations.latest_free > launch.number;
            launch.heard && (may_look_up || state.has_stale_argument(launch))
        };
        let mut missed = Vec::from_iter(own.out_of_reach.iter().filter(|launch| is_due(self, launch)).cloned());
        for (&node, launch) in &mut own.nodes {
            if is_due(self, launch) {
                match self.renew((executable, node), launch, call()) {
                    Ok(renewed) => *launch = renewed,
                    Err(_) => missed.push(launch.clone()),
                }
            }
        }
        let names = missed.iter().map(|launch| format!("`{}`", launch.kernel.spoken_name));
        for name in names.chain((own.has_hidden && frees > own.first_frees).then(|| "a conditional node".to_owned())) {
            self.blind_spot(format!(
                "whether a graph still runs {name} on memory that was freed after it was built; the emulator checks that"
            ));
        }
        self.graphs.executables.insert(executable, own);
    }
}
