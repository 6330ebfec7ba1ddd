//! Graphs as the program builds them.

use crate::graph_exec::Executable;
use crate::handles::Table;
use crate::user_object::UserObject;
use crate::{Handle, Result, Runtime, Status, Work};
use model::HostCall;
use rustc_hash::{FxHashMap, FxHashSet};

/// What a conditional node does with the value of its condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Branching {
    If,
    While,
    Switch,
}

#[derive(Clone)]
pub struct Node {
    pub work: Work,
    pub enabled: bool,
    /// Each `cudaLaunchAttributeValue` that was set.
    pub attributes: FxHashMap<u32, [u64; 8]>,
    pub(crate) graph: Handle,
    pub(crate) after: Vec<Handle>,
    pub(crate) call: HostCall,
    /// The node that this one was cloned from.
    original: Option<Handle>,
}

impl Node {
    pub fn dependencies(&self) -> &[Handle] {
        &self.after
    }

    pub fn graph(&self) -> Handle {
        self.graph
    }
}

impl Work {
    pub(crate) fn graphs(&self) -> &[Handle] {
        match self {
            Work::Graph(graph) => std::slice::from_ref(graph),
            Work::Conditional { bodies, .. } => bodies,
            _ => &[],
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Handle>,
    /// The conditions that each launch resets, with their values.
    pub defaults: Vec<(Handle, u32)>,
    /// How many references it holds to each.
    pub user_objects: FxHashMap<Handle, u32>,
}

pub(crate) struct Graphs {
    pub graphs: Table<Graph>,
    pub nodes: Table<Node>,
    pub executables: Table<Executable>,
    pub conditions: Table<u32>,
    pub user_objects: Table<UserObject>,
}

impl Default for Graphs {
    fn default() -> Self {
        let status = Status::INVALID_VALUE;
        Graphs {
            graphs: Table::failing_with("graph", status),
            nodes: Table::failing_with("graph node", status),
            executables: Table::failing_with("executable graph", status),
            conditions: Table::failing_with("conditional handle", status),
            user_objects: Table::failing_with("user object", status),
        }
    }
}

impl Runtime {
    pub fn create_graph(&mut self) -> Handle {
        self.graphs.graphs.add(Graph::default())
    }

    pub fn destroy_graph(&mut self, graph: Handle) -> Result {
        let Graph { nodes, user_objects, .. } = self.graphs.graphs.remove(graph)?;
        nodes.into_iter().try_for_each(|node| self.discard_node(node))?;
        user_objects.into_iter().try_for_each(|(object, count)| self.release_user_object(object, count))
    }

    fn discard_node(&mut self, node: Handle) -> Result {
        self.graphs.nodes.remove(node)?.work.graphs().iter().try_for_each(|inner| self.destroy_graph(*inner))
    }

    /// CUDA copies and rearranges no graph that allocates or frees memory.
    pub fn refuse_memory_nodes(&self, graph: Handle, deed: &str) -> Result {
        let is_memory =
            |node: &Handle| matches!(self.graphs.nodes.entries[node].work, Work::Allocate(_) | Work::Free(_));
        match self.graph_nodes(graph)?.iter().any(is_memory) {
            true => Err(Status::NOT_SUPPORTED.because(format!("a graph that allocates or frees memory cannot {deed}"))),
            false => Ok(()),
        }
    }

    pub fn destroy_node(&mut self, node: Handle) -> Result {
        self.refuse_memory_nodes(self.graphs.nodes.get(node)?.graph, "lose a node")?;
        let nodes = &mut self.graphs.graphs.get_mut(self.graphs.nodes.get(node)?.graph)?.nodes;
        nodes.retain(|other| *other != node);
        for other in nodes {
            self.graphs.nodes.get_mut(*other)?.after.retain(|dependency| *dependency != node);
        }
        self.discard_node(node)
    }

    pub fn graph_nodes(&self, graph: Handle) -> Result<&[Handle]> {
        Ok(&self.graphs.graphs.get(graph)?.nodes)
    }

    pub fn node(&mut self, node: Handle) -> Result<&mut Node> {
        self.graphs.nodes.get_mut(node)
    }

    /// Each dependency, from the earlier node to the later.
    pub fn graph_edges(&self, graph: Handle) -> Result<Vec<(Handle, Handle)>> {
        let into = |to: Handle| self.graphs.nodes.entries[&to].after.iter().map(move |from| (*from, to));
        Ok(self.graph_nodes(graph)?.iter().copied().flat_map(into).collect())
    }

    pub(crate) fn check_nodes(&self, graph: Handle, nodes: &[Handle]) -> Result {
        self.graphs.graphs.get(graph)?;
        nodes.iter().try_for_each(|node| {
            Status::INVALID_VALUE
                .unless(self.graphs.nodes.get(*node)?.graph == graph, "the node belongs to another graph")
        })
    }

    /// The graph of a [`Work::Graph`] is cloned; the bodies of a [`Work::Conditional`] become the node's own.
    pub fn add_node(&mut self, graph: Handle, after: &[Handle], work: Work) -> Result<Handle> {
        self.check_nodes(graph, after)?;
        let are_distinct = after.iter().collect::<FxHashSet<_>>().len() == after.len();
        Status::INVALID_VALUE.unless(are_distinct, "a dependency is given twice")?;
        let (work, call, after) = (self.own_work(work)?, self.call(), after.to_vec());
        let node = Node { work, enabled: true, attributes: FxHashMap::default(), graph, after, call, original: None };
        let node = self.graphs.nodes.add(node);
        self.graphs.graphs.get_mut(graph)?.nodes.push(node);
        Ok(node)
    }

    fn own_work(&mut self, work: Work) -> Result<Work> {
        self.check_work(&work)?;
        let Work::Graph(child) = work else { return Ok(work) };
        self.refuse_memory_nodes(child, "be a child of another")?;
        self.clone_graph(child).map(Work::Graph)
    }

    pub fn set_node(&mut self, node: Handle, work: Work) -> Result {
        let alike = std::mem::discriminant(&self.node(node)?.work) == std::mem::discriminant(&work);
        Status::INVALID_VALUE.unless(alike, "the node is of another type")?;
        let (work, call) = (self.own_work(work)?, self.call());
        let node = self.node(node)?;
        node.call = call;
        std::mem::replace(&mut node.work, work).graphs().iter().try_for_each(|old| self.destroy_graph(*old))
    }

    pub fn set_edge(&mut self, graph: Handle, from: Handle, to: Handle, present: bool) -> Result {
        self.check_nodes(graph, &[from, to])?;
        Status::INVALID_VALUE.unless(from != to, "a node cannot depend on itself")?;
        let after = &mut self.node(to)?.after;
        let reason = if present { "the dependency exists already" } else { "there is no such dependency" };
        Status::INVALID_VALUE.unless(after.contains(&from) != present, reason)?;
        after.retain(|other| *other != from);
        after.extend(present.then_some(from));
        Ok(())
    }

    pub fn create_condition(&mut self, graph: Handle, default: Option<u32>) -> Result<Handle> {
        let graph = self.graphs.graphs.get_mut(graph)?;
        let condition = self.graphs.conditions.add(default.unwrap_or(0));
        graph.defaults.extend(default.map(|value| (condition, value)));
        Ok(condition)
    }

    pub fn clone_graph(&mut self, original: Handle) -> Result<Handle> {
        let Graph { nodes, defaults, user_objects } = self.graphs.graphs.get(original)?.clone();
        user_objects.iter().try_for_each(|(object, count)| self.retain_user_object(*object, *count))?;
        let graph = self.create_graph();
        let clones: FxHashMap<_, _> = nodes.iter().map(|node| (*node, crate::handles::fresh())).collect();
        for handle in &nodes {
            let mut node = Node { graph, original: Some(*handle), ..self.node(*handle)?.clone() };
            node.after.iter_mut().for_each(|dependency| *dependency = clones[dependency]);
            match &mut node.work {
                Work::Graph(inner) => *inner = self.clone_graph(*inner)?,
                Work::Conditional { bodies, .. } => {
                    *bodies = bodies.iter().map(|body| self.clone_graph(*body)).collect::<Result<_>>()?;
                }
                _ => {}
            }
            self.graphs.nodes.entries.insert(clones[handle], node);
        }
        *self.graphs.graphs.get_mut(graph)? =
            Graph { nodes: nodes.iter().map(|node| clones[node]).collect(), defaults, user_objects };
        Ok(graph)
    }

    /// The nodes of a graph and of all graphs inside it.
    pub(crate) fn all_nodes(&self, graph: Handle) -> Result<Vec<Handle>> {
        let mut all = self.graph_nodes(graph)?.to_vec();
        for node in self.graph_nodes(graph)? {
            for inner in self.graphs.nodes.get(*node)?.work.graphs() {
                all.extend(self.all_nodes(*inner)?);
            }
        }
        Ok(all)
    }

    pub fn find_in_clone(&self, original: Handle, clone: Handle) -> Result<Handle> {
        let found =
            self.all_nodes(clone)?.into_iter().find(|node| self.graphs.nodes.entries[node].original == Some(original));
        found.ok_or_else(|| Status::INVALID_VALUE.because("the node was not in the graph that this one was made from"))
    }

    /// `nodes` and all that they depend on.
    pub(crate) fn ancestors(&self, nodes: &[Handle]) -> FxHashSet<Handle> {
        let (mut seen, mut open) = (FxHashSet::default(), nodes.to_vec());
        while let Some(node) = open.pop() {
            if seen.insert(node) {
                open.extend(self.graphs.nodes.entries.get(&node).into_iter().flat_map(Node::dependencies));
            }
        }
        seen
    }
}
