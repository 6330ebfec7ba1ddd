//! Graphs as wholes, and their edges. Edge data only lets a node start early, so it is taken as a plain dependency.

use super::{is_11, is_13};
use crate::argument::{Ptr, Word, callback};
use runtime::{Handle, Result, Runtime, Status};
use std::ffi::c_char;

type Nodes = Ptr<Handle>;

fn set_edges(runtime: &mut Runtime, graph: Handle, from: Nodes, to: Nodes, count: usize, present: bool) -> Result {
    (0..count).try_for_each(|index| runtime.set_edge(graph, from.at(index).get()?, to.at(index).get()?, present))
}

/// The edge data and the count, from the two arguments that are only a count before CUDA 13.
fn tail(first: Word, second: Word) -> (Word, Word) {
    if is_13() { (first, second) } else { (Ptr::NULL, first) }
}

fn list(nodes: &[Handle], to: Nodes, (edges, count): (Word, Word)) -> Result {
    to.list(count.cast(), nodes)?;
    if edges.is_null() { Ok(()) } else { edges.cast().list(count.cast(), &vec![0u64; nodes.len()]) }
}

fn list_edges(runtime: &Runtime, graph: Handle, from: Nodes, to: Nodes, tail: (Word, Word)) -> Result {
    Status::INVALID_VALUE.unless(from.is_null() == to.is_null(), "only one of the two arrays is null")?;
    let (earlier, later): (Vec<_>, Vec<_>) = runtime.graph_edges(graph)?.into_iter().unzip();
    list(&earlier, from, tail).and_then(|()| list(&later, to, tail))
}

fn dependents(runtime: &mut Runtime, node: Handle) -> Result<Vec<Handle>> {
    let graph = runtime.node(node)?.graph();
    Ok(runtime.graph_edges(graph)?.into_iter().filter(|(from, _)| *from == node).map(|(_, to)| to).collect())
}

fn dot(runtime: &mut Runtime, graph: Handle) -> Result<String> {
    let mut text = "digraph dot {\n".to_owned();
    for node in runtime.graph_nodes(graph)?.to_vec() {
        text += &format!("  {node} [label={:?}];\n", super::nodes::node_type(&runtime.node(node)?.work).1);
    }
    text.extend(runtime.graph_edges(graph)?.iter().map(|(from, to)| format!("  {from} -> {to};\n")));
    Ok(text + "}\n")
}

/// The place of a `cudaGraphMemAttributeType`. Nothing is reserved beyond what is used.
fn graph_memory(runtime: &mut Runtime, device: i32, attribute: u32) -> Result<&mut u64> {
    runtime.device(device)?;
    Status::INVALID_VALUE.unless(attribute < 4, "the attribute is no `cudaGraphMemAttributeType`")?;
    Ok(runtime.graph_memory(attribute % 2 == 1))
}

fn instantiate(runtime: &mut Runtime, graph: Handle, flags: u64) -> Result<Handle> {
    const UPLOAD: u64 = 2;
    Status::INVALID_VALUE.unless(flags & UPLOAD == 0, "only `cudaGraphInstantiateWithParams` can upload")?;
    runtime.instantiate(graph, flags)
}

fn references(count: u32) -> Result<u32> {
    Status::INVALID_VALUE.unless((1..=i32::MAX as u32).contains(&count), "the count is 0 or too large").map(|()| count)
}

api! {
    cudaGraphCreate(runtime, to: Ptr<Handle>, flags: u32) {
        Status::INVALID_VALUE.unless(flags == 0, "the flags must be 0")?;
        to.create(|| Ok(runtime.create_graph()))
    }
    cudaGraphClone(runtime, to: Ptr<Handle>, graph: Handle) {
        runtime.refuse_memory_nodes(graph, "be cloned").and_then(|()| to.create(|| runtime.clone_graph(graph)))
    }
    cudaGraphDestroy(runtime, graph: Handle) { runtime.destroy_graph(graph) }
    cudaGraphDestroyNode(runtime, node: Handle) { runtime.destroy_node(node) }
    cudaGraphNodeFindInClone(runtime, to: Ptr<Handle>, node: Handle, clone: Handle) {
        to.set(runtime.find_in_clone(node, clone)?)
    }
    cudaGraphConditionalHandleCreate(runtime, to: Ptr<Handle>, graph: Handle, default: u32, flags: u32) {
        runtime::check_flags(flags, 1)?;
        to.create(|| runtime.create_condition(graph, (flags != 0).then_some(default)))
    }

    cudaGraphGetNodes(runtime, graph: Handle, to: Nodes, count: Ptr<usize>) {
        to.list(count, runtime.graph_nodes(graph)?)
    }
    cudaGraphGetRootNodes(runtime, graph: Handle, to: Nodes, count: Ptr<usize>) {
        let mut nodes = runtime.graph_nodes(graph)?.to_vec();
        nodes.retain(|node| runtime.node(*node).is_ok_and(|node| node.dependencies().is_empty()));
        to.list(count, &nodes)
    }
    cudaGraphGetEdges(runtime, graph: Handle, from: Nodes, to: Nodes, first: Word, second: Word) {
        list_edges(runtime, graph, from, to, tail(first, second))
    }
    cudaGraphGetEdges_v2(runtime, graph: Handle, from: Nodes, to: Nodes, edges: Word, count: Word) {
        list_edges(runtime, graph, from, to, (edges, count))
    }
    cudaGraphNodeGetDependencies(runtime, node: Handle, to: Nodes, first: Word, second: Word) {
        list(runtime.node(node)?.dependencies(), to, tail(first, second))
    }
    cudaGraphNodeGetDependencies_v2(runtime, node: Handle, to: Nodes, edges: Word, count: Word) {
        list(runtime.node(node)?.dependencies(), to, (edges, count))
    }
    cudaGraphNodeGetDependentNodes(runtime, node: Handle, to: Nodes, first: Word, second: Word) {
        list(&dependents(runtime, node)?, to, tail(first, second))
    }
    cudaGraphNodeGetDependentNodes_v2(runtime, node: Handle, to: Nodes, edges: Word, count: Word) {
        list(&dependents(runtime, node)?, to, (edges, count))
    }
    cudaGraphAddDependencies(runtime, graph: Handle, from: Nodes, to: Nodes, old_count: usize, count: usize) {
        set_edges(runtime, graph, from, to, if is_13() { count } else { old_count }, true)
    }
    cudaGraphAddDependencies_v2(runtime, graph: Handle, from: Nodes, to: Nodes, _edges: u64, count: usize) {
        set_edges(runtime, graph, from, to, count, true)
    }
    cudaGraphRemoveDependencies(runtime, graph: Handle, from: Nodes, to: Nodes, old_count: usize, count: usize) {
        set_edges(runtime, graph, from, to, if is_13() { count } else { old_count }, false)
    }
    cudaGraphRemoveDependencies_v2(runtime, graph: Handle, from: Nodes, to: Nodes, _edges: u64, count: usize) {
        set_edges(runtime, graph, from, to, count, false)
    }

    cudaGraphInstantiate(runtime, to: Ptr<Handle>, graph: Handle, flags: u64) {
        to.create(|| instantiate(runtime, graph, if is_11() { 0 } else { flags }))
    }
    cudaGraphInstantiateWithFlags(runtime, to: Ptr<Handle>, graph: Handle, flags: u64) {
        to.create(|| instantiate(runtime, graph, flags))
    }
    cudaGraphInstantiateWithParams | cudaGraphInstantiateWithParams_ptsz(
        runtime, to: Ptr<Handle>, graph: Handle, parameters: Ptr<u64>,
    ) {
        let made = to.create(|| runtime.instantiate(graph, parameters.get()?));
        parameters.at(2).set(0).and(parameters.at(3).cast().set(u32::from(made.is_err()))).and(made)
    }
    cudaGraphExecGetFlags(runtime, executable: Handle, to: Ptr<u64>) { to.set(runtime.executable_flags(executable)?) }
    cudaGraphExecDestroy(runtime, executable: Handle) { runtime.destroy_executable(executable) }
    cudaGraphExecUpdate(runtime, executable: Handle, graph: Handle, info: Ptr<u64>, old_result: Ptr<u32>) {
        let result = runtime.update_executable(executable, graph)?.map_or(0, |mismatch| mismatch as u32);
        match is_11() {
            true => info.offer(0).and(old_result.offer(result))?,
            false => info.cast().offer([u64::from(result), 0, 0])?,
        }
        if result == 0 { Ok(()) } else { Err(Status::GRAPH_UPDATE.quietly()) }
    }
    cudaGraphUpload | cudaGraphUpload_ptsz(runtime, executable: Handle, stream: Handle) {
        runtime.executable_flags(executable).and_then(|_| runtime.submit(stream, runtime::Work::Empty))
    }
    cudaGraphLaunch | cudaGraphLaunch_ptsz(runtime, executable: Handle, stream: Handle) {
        runtime.launch_graph(executable, stream)
    }

    cudaGraphDebugDotPrint(runtime, graph: Handle, path: Ptr<c_char>) {
        let text = dot(runtime, graph)?;
        let written = std::fs::write(path.text()?, text);
        written.map_err(|error| Status::OPERATING_SYSTEM.because(format!("the file cannot be written: {error}")))
    }

    cudaUserObjectCreate(runtime, to: Ptr<Handle>, data: u64, destructor: u64, count: u32, flags: u32) {
        Status::INVALID_VALUE.unless(flags == 1, "the flags must be `cudaUserObjectNoDestructorSync`")?;
        to.create(|| runtime.create_user_object(callback(destructor, data, None)?, references(count)?))
    }
    cudaUserObjectRetain(runtime, object: Handle, count: u32) { runtime.retain_user_object(object, references(count)?) }
    cudaUserObjectRelease(runtime, object: Handle, count: u32) { runtime.release_user_object(object, references(count)?) }
    cudaGraphRetainUserObject(runtime, graph: Handle, object: Handle, count: u32, flags: u32) {
        runtime::check_flags(flags, 1)?;
        runtime.retain_in_graph(graph, object, references(count)?, flags != 0)
    }
    cudaGraphReleaseUserObject(runtime, graph: Handle, object: Handle, count: u32) {
        runtime.release_in_graph(graph, object, references(count)?)
    }

    cudaDeviceGraphMemTrim(runtime, device: i32) { runtime.device(device).map(drop) }
    cudaDeviceGetGraphMemAttribute(runtime, device: i32, attribute: u32, to: Ptr<u64>) {
        to.set(*graph_memory(runtime, device, attribute)?)
    }
    cudaDeviceSetGraphMemAttribute(runtime, device: i32, attribute: u32, value: Ptr<u64>) {
        let valid = attribute % 2 == 1 && value.get()? == 0;
        Status::INVALID_VALUE.unless(valid, "only a high-water mark can be set, and only to 0")?;
        graph_memory(runtime, device, attribute).map(|mark| *mark = 0)
    }
}
