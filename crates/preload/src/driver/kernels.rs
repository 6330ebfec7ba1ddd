//! Launches, kernel attributes and occupancy. A kernel and its function are one handle.

use crate::argument::{Dim3, Ptr, Word, pack_either};
use crate::cudart::kernels::{LaunchAttribute, LaunchConfig, active_clusters, plain};
use runtime::shape::multiprocessors;
use runtime::{Function, Handle, Result, Runtime, Shape, Status};

const WARP: usize = 32;
const LOADED: u32 = 1;

/// The `kernelParams` and `extra` of a launch.
type Arguments = (Ptr<Word>, Ptr<Word>);

/// A `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Config {
    grid: Dim3,
    block: Dim3,
    shared: u32,
    stream: Handle,
    attributes: Ptr<LaunchAttribute>,
    count: u32,
}

impl Config {
    fn shape(self) -> Result<Shape> {
        let Config { grid, block, shared, stream, attributes, count } = self;
        LaunchConfig { grid, block, shared: shared.into(), stream, attributes, count }.shape()
    }
}

fn launch(runtime: &mut Runtime, function: Handle, shape: Shape, arguments: Arguments, stream: Handle) -> Result {
    Status::INVALID_HANDLE.unless(function != 0, "the function is null")?;
    let device = runtime.stream(stream)?.device;
    runtime.on_device(device, |runtime| {
        let work = runtime.prepare_launch(function, shape, &|places| pack_either(arguments.0, arguments.1, places))?;
        runtime.launch(work, stream)
    })
}

/// The value of a `CUfunction_attribute`.
fn attribute(runtime: &mut Runtime, function: Handle, key: u32) -> Result<i32> {
    let function =
        if matches!(key, 0 | 4) { runtime.measured_function(function)? } else { runtime.function(function)? };
    let (about, demands) = (function.attributes(), function.demands);
    Ok(match key {
        0 => about.most_threads as i32,
        1 => demands.static_shared as i32,
        2 => about.constant_bytes as i32,
        3 => function.kernel.local_bytes() as i32,
        4 => about.registers as i32,
        5 => about.ptx_target as i32,
        6 => emulator::Gpu::emulated().architecture as i32,
        7 => 0,
        8 => demands.dynamic_shared_limit() as i32,
        9 => about.carveout,
        10 => demands.needs_cluster.into(),
        11..=13 => demands.cluster.unwrap_or_default()[key as usize - 11] as i32,
        14 => demands.large_clusters.into(),
        15 => about.cluster_policy,
        _ => return Err(Status::INVALID_VALUE.tolerably(format!("{key} is no `CUfunction_attribute`"))),
    })
}

/// The least grid that fills the device, and the largest block size of those that keep the most threads resident.
fn best_block(function: &Function, shared_for: &dyn Fn(u32) -> u64, limit: u32) -> (u32, u32) {
    let most = function.attributes().most_threads.min(if limit == 0 { u32::MAX } else { limit });
    let blocks = |threads: u32| function.demands.blocks_per_multiprocessor(threads.into(), shared_for(threads));
    let sizes = (0..most).step_by(WARP).skip(1).chain([most]);
    let best = sizes.max_by_key(|threads| blocks(*threads) * threads).filter(|threads| blocks(*threads) > 0);
    best.map_or((0, 0), |threads| (blocks(threads) * multiprocessors() as u32, threads))
}

api! {
    cuLaunchKernel | cuLaunchKernel_ptsz(
        runtime, function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
        stream: Handle, arguments: Ptr<Word>, extra: Ptr<Word>,
    ) {
        let shape = plain(Dim3([x, y, z]), Dim3([width, height, depth]), shared.into());
        launch(runtime, function, shape, (arguments, extra), stream)
    }
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(
        runtime, function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
        stream: Handle, arguments: Ptr<Word>,
    ) {
        let shape = Shape { cooperative: true, ..plain(Dim3([x, y, z]), Dim3([width, height, depth]), shared.into()) };
        launch(runtime, function, shape, (arguments, Ptr::NULL), stream)
    }
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz(
        runtime, config: Ptr<Config>, function: Handle, arguments: Ptr<Word>, extra: Ptr<Word>,
    ) {
        let config = config.get()?;
        launch(runtime, function, config.shape()?, (arguments, extra), config.stream)
    }

    cuFuncGetAttribute(runtime, to: Ptr<i32>, key: u32, function: Handle) {
        to.set(attribute(runtime, function, key)?)
    }
    cuKernelGetAttribute(runtime, to: Ptr<i32>, key: u32, kernel: Handle, device: i32) {
        runtime.on_device(runtime.device(device)?, |runtime| to.set(attribute(runtime, kernel, key)?))
    }
    cuKernelSetAttribute(runtime, key: u32, value: i32, kernel: Handle, device: i32) {
        runtime.on_device(runtime.device(device)?, |runtime| runtime.function(kernel)?.set_attribute(key, value))
    }
    cudaKernelSetAttributeForDevice(runtime, kernel: Handle, key: u32, value: i32, device: i32) {
        runtime.on_device(runtime.device(device)?, |runtime| runtime.function(kernel)?.set_attribute(key, value))
    }
    cuKernelGetFunction(runtime, to: Ptr<Handle>, kernel: Handle) {
        runtime.module_of(kernel).and_then(|_| to.set(kernel))
    }
    cuFuncGetModule | cuKernelGetLibrary(runtime, to: Ptr<Handle>, function: Handle) {
        to.set(runtime.module_of(function)?)
    }
    cuFuncLoad(runtime, function: Handle) { runtime.function(function).map(drop) }
    cuFuncIsLoaded(runtime, to: Ptr<u32>, function: Handle) { runtime.function(function).and_then(|_| to.set(LOADED)) }

    cuOccupancyMaxPotentialBlockSize | cuOccupancyMaxPotentialBlockSizeWithFlags(
        runtime, grid: Ptr<u32>, block: Ptr<u32>, function: Handle,
        shared_for: Option<extern "C" fn(u32) -> u64>, shared: u64, limit: u32,
    ) {
        let shared_for = |threads| shared_for.map_or(shared, |function| function(threads));
        let best = best_block(runtime.measured_function(function)?, &shared_for, limit);
        grid.set(best.0).and(block.set(best.1))
    }
    cuOccupancyMaxActiveClusters(runtime, to: Ptr<u32>, function: Handle, config: Ptr<Config>) {
        to.set(active_clusters(runtime, function, config.get()?.shape()?)?)
    }
}
