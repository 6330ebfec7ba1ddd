//! The nodes of graphs: adding them, and reading and changing their parameters.

use super::copies::Copy3D;
use super::kernels::{apply_attribute, plain};
use super::{AttributeValue, is_13};
use crate::argument::{Dim3, Ptr, Word, callback, pack_either};
use model::Side::{Destination, Source};
use runtime::{
    Branching, Direction, Failure, Fill, Handle, KernelWork, PitchedAddress, Result, Runtime, Shape, Status, Transfer,
    Work,
};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelParams {
    function: u64,
    grid: Dim3,
    block: Dim3,
    shared: u32,
    arguments: Ptr<Ptr<u8>>,
    extra: Ptr<Word>,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct MemsetParams {
    to: u64,
    pitch: u64,
    value: u32,
    element_bytes: u32,
    width: u64,
    height: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct ConditionalParams {
    condition: Handle,
    kind: u32,
    size: u32,
    bodies: Ptr<Handle>,
}

/// Where `bytesize` and `dptr` are in a `cudaMemAllocNodeParams`.
const ALLOCATION_SIZE: usize = 104;
const ALLOCATION_ADDRESS: usize = 112;
/// Where the union starts in a `cudaGraphNodeParams`, and the copy in a `cudaMemcpyNodeParams`.
const HEADER_BYTES: usize = 16;

fn kernel(runtime: &mut Runtime, parameters: Ptr<KernelParams>) -> Result<Work> {
    let KernelParams { function, grid, block, shared, arguments, extra } = parameters.get()?;
    let pack = |places: &[_]| pack_either(arguments, extra, places);
    runtime.prepare_launch(function, plain(grid, block, shared.into()), &pack).map(Work::Kernel)
}

fn memset(parameters: Ptr<MemsetParams>) -> Result<Work> {
    let MemsetParams { to, pitch, value, element_bytes, width, height } = parameters.get()?;
    let extent = [width.saturating_mul(element_bytes.into()), height, 1];
    Ok(Work::Fill(Fill { to: PitchedAddress::pitched(to, pitch), extent, value, element_bytes }))
}

fn host(parameters: Ptr<[u64; 2]>) -> Result<Work> {
    let [function, data] = parameters.get()?;
    callback(function, data, None).map(Work::Host)
}

fn allocation(runtime: &mut Runtime, parameters: Word) -> Result<Work> {
    let address = runtime.reserve_for_graph(parameters.field(ALLOCATION_SIZE).get()?)?;
    parameters.field(ALLOCATION_ADDRESS).set(address).map(|()| Work::Allocate(address))
}

fn conditional(runtime: &mut Runtime, parameters: Ptr<ConditionalParams>) -> Result<Work> {
    let given = parameters.get()?;
    let branching = match (given.kind, given.size) {
        (0, 1 | 2) => Branching::If,
        (1, 1) => Branching::While,
        (2, 1..=0xffff) => Branching::Switch,
        _ => return Err(Status::INVALID_VALUE.because("a conditional node of this type cannot have that many bodies")),
    };
    let bodies: Vec<_> = (0..given.size).map(|_| runtime.create_graph()).collect();
    parameters.set(ConditionalParams { bodies: Ptr::to(bodies.clone().leak()), ..given })?;
    Ok(Work::Conditional { condition: given.condition, branching, bodies })
}

/// The work of a `cudaGraphNodeParams`.
fn any(runtime: &mut Runtime, parameters: Word) -> Result<Work> {
    let inner: Word = parameters.at(HEADER_BYTES);
    Ok(match parameters.cast::<u32>().get()? {
        0 => kernel(runtime, inner.cast())?,
        1 => Work::Copy(inner.field::<Copy3D>(HEADER_BYTES).get()?.transfer(runtime)?),
        2 => memset(inner.cast())?,
        3 => host(inner.cast())?,
        4 => Work::Graph(inner.cast().get()?),
        5 => Work::Empty,
        6 => Work::Wait(inner.cast().get()?),
        7 => Work::Record(inner.cast().get()?),
        8 | 9 => return Err(Failure::unsupported("external semaphores")),
        10 => allocation(runtime, inner)?,
        11 => Work::Free(inner.cast().get()?),
        13 => conditional(runtime, inner.cast())?,
        other => return Err(Status::INVALID_VALUE.because(format!("{other} is no `cudaGraphNodeType`"))),
    })
}

/// The `cudaGraphNodeType`, and a word for it.
pub fn node_type(work: &Work) -> (u32, &str) {
    match work {
        Work::Kernel(work) => (0, work.launch.kernel.name()),
        Work::Copy(_) => (1, "MEMCPY"),
        Work::Fill(_) => (2, "MEMSET"),
        Work::Host(_) => (3, "HOST"),
        Work::Operator(_) | Work::Routine(_) => (3, "OPERATOR"),
        Work::Graph(_) => (4, "GRAPH"),
        Work::Empty => (5, "EMPTY"),
        Work::Wait(_) => (6, "EVENT_WAIT"),
        Work::Record(_) => (7, "EVENT_RECORD"),
        Work::Allocate(_) => (10, "MEM_ALLOC"),
        Work::Free(_) => (11, "MEM_FREE"),
        Work::Conditional { .. } => (13, "CONDITIONAL"),
    }
}

/// Writes the parameters of a node, which must be of the type `expected`.
fn describe(runtime: &mut Runtime, node: Handle, expected: u32, to: Word) -> Result {
    let work = runtime.node(node)?.work.clone();
    Status::INVALID_VALUE.unless(node_type(&work).0 == expected, "the node is of another type")?;
    match work {
        Work::Kernel(_) => describe_kernel(&runtime.node(node)?.work, to.cast()),
        Work::Copy(transfer) => to.cast().set(Copy3D::describing(transfer)),
        Work::Fill(Fill { to: place, extent: [bytes, height, _], value, element_bytes }) => {
            let (width, pitch) = (bytes / u64::from(element_bytes), if height == 1 { bytes } else { place.pitch });
            to.cast().set(MemsetParams { to: place.address, pitch, value, element_bytes, width, height })
        }
        Work::Host(callback) => to.cast().set(callback.given),
        Work::Allocate(address) => {
            to.write(&[0; ALLOCATION_SIZE])?;
            to.field(ALLOCATION_SIZE).set([runtime.pointer_info(address).map_or(0, |info| info.size), address])
        }
        Work::Graph(value) | Work::Wait(value) | Work::Record(value) | Work::Free(value) => to.cast().set(value),
        Work::Operator(_) | Work::Routine(_) => {
            Err(runtime::Failure::unsupported("asking for the parameters of an operator in a graph"))
        }
        Work::Empty | Work::Conditional { .. } => Ok(()),
    }
}

/// The pointers to the arguments lead into the node, as CUDA's do.
fn describe_kernel(work: &Work, to: Ptr<KernelParams>) -> Result {
    let Work::Kernel(work) = work else { return Ok(()) };
    let launch = &work.launch;
    let pointers: Vec<_> =
        launch.kernel.params().iter().map(|place| Ptr::to(&launch.arguments[place.clone()])).collect();
    let (grid, block, arguments) = (Dim3(launch.grid), Dim3(launch.block), Ptr::to(pointers.leak()));
    to.set(KernelParams {
        function: work.function,
        grid,
        block,
        shared: launch.dynamic_shared,
        arguments,
        extra: Ptr::NULL,
    })
}

fn set_kernel_attribute(runtime: &mut Runtime, node: Handle, key: u32, value: AttributeValue) -> Result {
    let Work::Kernel(KernelWork { launch, function, starts_early, .. }) = runtime.node(node)?.work.clone() else {
        return Err(Status::INVALID_VALUE.because("the node is not a kernel"));
    };
    let (cluster, cooperative) = (Some(launch.cluster).filter(|cluster| *cluster != [1; 3]), launch.cooperative);
    let mut shape = Shape {
        cluster,
        cooperative,
        starts_early,
        ..plain(Dim3(launch.grid), Dim3(launch.block), launch.dynamic_shared.into())
    };
    apply_attribute(&mut shape, super::attribute_key(key)?, &value)?;
    let work = runtime.prepare_launch(function, shape, &|_| Ok(launch.arguments.clone()))?;
    let node = runtime.node(node)?;
    node.work = Work::Kernel(work);
    node.attributes.insert(key, value);
    Ok(())
}

pub fn add(
    runtime: &mut Runtime,
    to: Ptr<Handle>,
    graph: Handle,
    after: Ptr<Handle>,
    count: usize,
    work: Work,
) -> Result {
    to.create(|| runtime.add_node(graph, &after.read(count)?, work))
}

/// Exports the calls that add a node, change it in a graph, and change it in an executable graph.
macro_rules! nodes {
    ($($add:ident $($set:ident $exec_set:ident)? ($runtime:ident $(, $parameter:ident: $type:ty)*) $work:block)*) => {
        $(nodes!(@kind $add [$($set $exec_set)?] $runtime [$(, $parameter: $type)*] $work);)*
    };
    (@kind $add:ident [] $runtime:ident [$($parameters:tt)*] $work:block) => {
        api! {
            $add($runtime, node: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, count: usize $($parameters)*) {
                let work = $work;
                add($runtime, node, graph, after, count, work)
            }
        }
    };
    (@kind $add:ident [$set:ident $exec_set:ident] $runtime:ident [$($parameters:tt)*] $work:block) => {
        nodes!(@kind $add [] $runtime [$($parameters)*] $work);
        api! {
            $set($runtime, node: Handle $($parameters)*) {
                let work = $work;
                $runtime.set_node(node, work)
            }
            $exec_set($runtime, executable: Handle, node: Handle $($parameters)*) {
                let work = $work;
                $runtime.set_node($runtime.executable_node(executable, node)?, work)
            }
        }
    };
}
pub(crate) use nodes;

nodes! {
    cudaGraphAddKernelNode cudaGraphKernelNodeSetParams cudaGraphExecKernelNodeSetParams
    (runtime, parameters: Ptr<KernelParams>) { kernel(runtime, parameters)? }

    cudaGraphAddMemcpyNode cudaGraphMemcpyNodeSetParams cudaGraphExecMemcpyNodeSetParams
    (runtime, copy: Ptr<Copy3D>) { Work::Copy(copy.get()?.transfer(runtime)?) }

    cudaGraphAddMemcpyNode1D cudaGraphMemcpyNodeSetParams1D cudaGraphExecMemcpyNodeSetParams1D
    (runtime, to: u64, from: u64, bytes: u64, direction: Direction) {
        Work::Copy(Transfer::linear(to, from, bytes, direction))
    }

    cudaGraphAddMemcpyNodeToSymbol cudaGraphMemcpyNodeSetParamsToSymbol cudaGraphExecMemcpyNodeSetParamsToSymbol
    (runtime, symbol: u64, from: u64, bytes: u64, offset: u64, direction: Direction) {
        Work::Copy(runtime.symbol_transfer(Destination, (symbol, offset), from, bytes, direction)?)
    }

    cudaGraphAddMemcpyNodeFromSymbol cudaGraphMemcpyNodeSetParamsFromSymbol cudaGraphExecMemcpyNodeSetParamsFromSymbol
    (runtime, to: u64, symbol: u64, bytes: u64, offset: u64, direction: Direction) {
        Work::Copy(runtime.symbol_transfer(Source, (symbol, offset), to, bytes, direction)?)
    }

    cudaGraphAddMemsetNode cudaGraphMemsetNodeSetParams cudaGraphExecMemsetNodeSetParams
    (runtime, parameters: Ptr<MemsetParams>) { memset(parameters)? }

    cudaGraphAddHostNode cudaGraphHostNodeSetParams cudaGraphExecHostNodeSetParams
    (runtime, parameters: Ptr<[u64; 2]>) { host(parameters)? }

    cudaGraphAddEventRecordNode cudaGraphEventRecordNodeSetEvent cudaGraphExecEventRecordNodeSetEvent
    (runtime, event: Handle) { Work::Record(event) }

    cudaGraphAddEventWaitNode cudaGraphEventWaitNodeSetEvent cudaGraphExecEventWaitNodeSetEvent
    (runtime, event: Handle) { Work::Wait(event) }

    cudaGraphAddChildGraphNode(runtime, child: Handle) { Work::Graph(child) }
    cudaGraphAddEmptyNode(runtime) { Work::Empty }
    cudaGraphAddMemAllocNode(runtime, parameters: Word) { allocation(runtime, parameters)? }
    cudaGraphAddMemFreeNode(runtime, address: u64) { Work::Free(address) }
}

api! {
    cudaGraphAddNode(
        runtime, to: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, fourth: Word, fifth: Word, sixth: Word,
    ) {
        let (count, parameters) = if is_13() { (fifth, sixth) } else { (fourth, fifth) };
        any(runtime, parameters).and_then(|work| add(runtime, to, graph, after, count.address() as usize, work))
    }
    cudaGraphAddNode_v2(
        runtime, to: Ptr<Handle>, graph: Handle, after: Ptr<Handle>, _edges: u64, count: usize, parameters: Word,
    ) {
        any(runtime, parameters).and_then(|work| add(runtime, to, graph, after, count, work))
    }
    cudaGraphNodeSetParams(runtime, node: Handle, parameters: Word) {
        any(runtime, parameters).and_then(|work| runtime.set_node(node, work))
    }
    cudaGraphExecNodeSetParams(runtime, executable: Handle, node: Handle, parameters: Word) {
        any(runtime, parameters).and_then(|work| runtime.set_node(runtime.executable_node(executable, node)?, work))
    }
    cudaGraphExecChildGraphNodeSetParams(runtime, executable: Handle, node: Handle, child: Handle) {
        runtime.set_node(runtime.executable_node(executable, node)?, Work::Graph(child))
    }
    cudaGraphNodeSetEnabled(runtime, executable: Handle, node: Handle, enabled: u32) {
        let node = runtime.node(runtime.executable_node(executable, node)?)?;
        let can_be_disabled = matches!(node.work, Work::Kernel(_) | Work::Copy(_) | Work::Fill(_));
        Status::INVALID_VALUE.unless(can_be_disabled, "the node is no kernel, copy or memset").map(|()| node.enabled = enabled != 0)
    }
    cudaGraphNodeGetEnabled(runtime, executable: Handle, node: Handle, to: Ptr<u32>) {
        to.set(runtime.node(runtime.executable_node(executable, node)?)?.enabled.into())
    }

    cudaGraphNodeGetType(runtime, node: Handle, to: Ptr<u32>) { to.set(node_type(&runtime.node(node)?.work).0) }
    cudaGraphKernelNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 0, to) }
    cudaGraphMemcpyNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 1, to) }
    cudaGraphMemsetNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 2, to) }
    cudaGraphHostNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 3, to) }
    cudaGraphChildGraphNodeGetGraph(runtime, node: Handle, to: Word) { describe(runtime, node, 4, to) }
    cudaGraphEventWaitNodeGetEvent(runtime, node: Handle, to: Word) { describe(runtime, node, 6, to) }
    cudaGraphEventRecordNodeGetEvent(runtime, node: Handle, to: Word) { describe(runtime, node, 7, to) }
    cudaGraphMemAllocNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 10, to) }
    cudaGraphMemFreeNodeGetParams(runtime, node: Handle, to: Word) { describe(runtime, node, 11, to) }

    cudaGraphKernelNodeSetAttribute(runtime, node: Handle, key: u32, value: Ptr<AttributeValue>) {
        set_kernel_attribute(runtime, node, key, value.get()?)
    }
    cudaGraphKernelNodeGetAttribute(runtime, node: Handle, key: u32, to: Ptr<u64>) {
        super::give_attribute(to, runtime.node(node)?.attributes.get(&super::attribute_key(key)?))
    }
    cudaGraphKernelNodeCopyAttributes(runtime, to: Handle, from: Handle) {
        runtime.node(to)?;
        let attributes = runtime.node(from)?.attributes.clone();
        attributes.into_iter().try_for_each(|(key, value)| set_kernel_attribute(runtime, to, key, value))
    }
}
