//! Reads a graph's nodes from the driver.

use crate::driver::{Answer, Argument, cu};
use crate::transfers::{Description, Moved};
use runtime::Status;
use rustc_hash::FxHashMap;

/// As `CUgraphNodeType`, with the types that are treated alike joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Copy,
    Fill,
    /// A host function or an event, through which work outside the graph may be ordered.
    Outward,
    Child(u64),
    Empty,
    Conditional,
    /// An allocation, a free, a semaphore or a flag.
    Other,
}

pub fn kind_of(node: u64) -> Answer<Kind> {
    let mut answer = 0u64;
    cu!(cuGraphNodeGetType(node, &mut answer))?;
    Ok(match answer {
        0 => Kind::Kernel,
        1 => Kind::Copy,
        2 => Kind::Fill,
        3 | 6 | 7 => Kind::Outward,
        4 => cu!(cuGraphChildGraphNodeGetGraph(node, &mut answer)).map(|()| Kind::Child(answer))?,
        5 => Kind::Empty,
        13 => Kind::Conditional,
        _ => Kind::Other,
    })
}

pub fn nodes_of(graph: u64) -> Answer<Vec<u64>> {
    let mut count = 0u64;
    cu!(cuGraphGetNodes(graph, 0u64, &mut count))?;
    let mut nodes = vec![0u64; count as usize];
    if count > 0 {
        cu!(cuGraphGetNodes(graph, nodes.as_mut_slice(), &mut count))?;
    }
    Ok(nodes)
}

fn dependencies_of(node: u64) -> Answer<Vec<u64>> {
    let mut count = 0u64;
    cu!(cuGraphNodeGetDependencies_v2(node, 0u64, 0u64, &mut count))?;
    // The driver refuses to list an edge that has data without giving that too.
    let (mut nodes, mut edge_data) = (vec![0u64; count as usize], vec![0u64; count as usize]);
    if count > 0 {
        cu!(cuGraphNodeGetDependencies_v2(node, nodes.as_mut_slice(), edge_data.as_mut_slice(), &mut count))?;
    }
    Ok(nodes)
}

/// Whether kernels may change the node's parameters, which no call would tell of.
fn is_changed_by_kernels(node: u64) -> bool {
    const DEVICE_UPDATABLE: u64 = 13;
    let mut value = [0u32; 16];
    cu!(cuGraphKernelNodeGetAttribute(node, DEVICE_UPDATABLE, &mut value)).is_ok() && value[0] != 0
}

pub struct Node {
    pub handle: u64,
    pub kind: Kind,
    /// The graph that holds it, and the nodes there that it depends on.
    pub graph: u64,
    pub dependencies: Vec<u64>,
    /// The places in the list of what it follows.
    pub after: Vec<usize>,
}

impl Node {
    /// For a copy or a memset.
    pub fn moved(&self) -> Answer<Moved> {
        let mut parameters = [0u64; Description::WORDS_3D];
        if self.kind == Kind::Copy {
            cu!(cuGraphMemcpyNodeGetParams(self.handle, &mut parameters))?;
        } else {
            cu!(cuGraphMemsetNodeGetParams(self.handle, &mut parameters))?;
        }
        Ok(Moved::by_node((&parameters).word(), self.kind == Kind::Fill))
    }
}

/// Lists a graph's nodes, each after all that it follows. A child graph's node comes after those in it, and stands for
/// their end. Fails if the graph has work that replays cannot follow.
pub fn in_order(graph: u64) -> Answer<Vec<Node>> {
    let mut list = Vec::new();
    append(graph, &[], &mut list).map(|()| list)
}

fn append(graph: u64, before: &[usize], list: &mut Vec<Node>) -> Answer {
    let mut places = FxHashMap::default();
    let mut open = nodes_of(graph)?;
    open.reverse();
    while let Some(handle) = open.pop() {
        if places.contains_key(&handle) {
            continue;
        }
        let dependencies = dependencies_of(handle)?;
        let unlisted = Vec::from_iter(dependencies.iter().copied().filter(|own| !places.contains_key(own)));
        // A graph that has been instantiated has no cycle.
        if !unlisted.is_empty() {
            open.push(handle);
            open.extend(unlisted);
            continue;
        }
        let mut after = Vec::from_iter(dependencies.iter().map(|own| places[own]).chain(before.iter().copied()));
        let kind = kind_of(handle)?;
        match kind {
            Kind::Conditional | Kind::Other => return Err(Status::NOT_SUPPORTED),
            Kind::Kernel if is_changed_by_kernels(handle) => return Err(Status::NOT_SUPPORTED),
            Kind::Child(child) => {
                let first = list.len();
                append(child, &after, list)?;
                after.extend(first..list.len());
            }
            _ => {}
        }
        places.insert(handle, list.len());
        list.push(Node { handle, kind, graph, dependencies, after });
    }
    Ok(())
}
