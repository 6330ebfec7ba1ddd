//! Launches, kernel attributes and occupancy.

use super::devices::{check_bank_size, check_cache_preference};
use super::{AttributeValue, is_11};
use crate::argument::{Dim3, Ptr, Word, pack};
use runtime::shape::{multiprocessors, volume};
use runtime::{Failure, Function, Handle, Result, Runtime, Shape, Status};
use std::ffi::{CString, c_char};

type Arguments = Ptr<Ptr<u8>>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchAttribute {
    key: u32,
    value: AttributeValue,
}

/// A `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct LaunchConfig {
    pub grid: Dim3,
    pub block: Dim3,
    pub shared: u64,
    pub stream: Handle,
    pub attributes: Ptr<LaunchAttribute>,
    pub count: u32,
}

/// Applies a launch attribute. Most are hints about scheduling and caches, and change no shape.
pub fn apply_attribute(shape: &mut Shape, key: u32, value: &AttributeValue) -> Result {
    match key {
        2 => shape.cooperative = value[0] as u32 != 0,
        4 => shape.cluster = Some([value[0] as u32, (value[0] >> 32) as u32, value[1] as u32]),
        6 => shape.starts_early = value[0] as u32 != 0,
        7 | 12 | 13 => {
            return Err(Failure::unsupported("launches that signal events or can be updated from the device"));
        }
        _ => {}
    }
    Ok(())
}

impl LaunchConfig {
    pub fn shape(&self) -> Result<Shape> {
        let mut shape = plain(self.grid, self.block, self.shared);
        for LaunchAttribute { key, value } in self.attributes.read(self.count as usize)? {
            apply_attribute(&mut shape, key, &value)?;
        }
        Ok(shape)
    }
}

pub fn plain(grid: Dim3, block: Dim3, dynamic_shared: u64) -> Shape {
    Shape { grid: grid.0, block: block.0, dynamic_shared, ..Shape::default() }
}

fn launch(runtime: &mut Runtime, function: u64, shape: Shape, arguments: Arguments, stream: Handle) -> Result {
    let work = runtime.prepare_launch(function, shape, &|places| pack(arguments, places))?;
    runtime.launch(work, stream)
}

/// Fills a `cudaFuncAttributes`.
fn describe(function: &Function, to: Ptr<u64>) -> Result {
    let (about, demands) = (function.attributes(), function.demands);
    to.write(&[demands.static_shared, about.constant_bytes, function.kernel.local_bytes()])?;
    let [x, y, z] = demands.cluster.unwrap_or_default();
    let (shared, carveout) = (demands.dynamic_shared_limit() as u32, about.carveout as u32);
    let common = [
        about.most_threads,
        about.registers,
        about.ptx_target,
        emulator::Gpu::emulated().architecture,
        0,
        shared,
        carveout,
    ];
    let clusters = [demands.needs_cluster.into(), x, y, z, about.cluster_policy as u32, demands.large_clusters.into()];
    to.at(3).cast().write(&[&common[..], if is_11() { &[] } else { &clusters }].concat())
}

/// How many blocks of a launch fit on the whole device.
fn resident_blocks(runtime: &mut Runtime, function: u64, shape: &Shape) -> Result<u64> {
    let demands = runtime.measured_function(function)?.demands;
    Ok(multiprocessors() * u64::from(demands.blocks_per_multiprocessor(volume(shape.block), shape.dynamic_shared)))
}

fn active_blocks(runtime: &mut Runtime, function: u64, threads: i32, shared: u64) -> Result<u32> {
    Status::INVALID_VALUE.unless(threads > 0, "the block size is not positive")?;
    Ok(runtime.measured_function(function)?.demands.blocks_per_multiprocessor(threads as u64, shared))
}

pub fn active_clusters(runtime: &mut Runtime, function: u64, shape: Shape) -> Result<u32> {
    let size = shape.cluster.or(runtime.function(function)?.demands.cluster).map_or(0, volume);
    Status::INVALID_CLUSTER_SIZE.unless(size > 0, "neither the kernel nor the launch gives a cluster size")?;
    Ok((resident_blocks(runtime, function, &shape)? / size) as u32)
}

api! {
    cudaLaunchKernel | cudaLaunchKernel_ptsz | __cudaLaunchKernel | __cudaLaunchKernel_ptsz(
        runtime, function: u64, grid: Dim3, block: Dim3, arguments: Arguments, shared: u64, stream: Handle,
    ) {
        launch(runtime, function, plain(grid, block, shared), arguments, stream)
    }
    cudaLaunchCooperativeKernel | cudaLaunchCooperativeKernel_ptsz(
        runtime, function: u64, grid: Dim3, block: Dim3, arguments: Arguments, shared: u64, stream: Handle,
    ) {
        launch(runtime, function, Shape { cooperative: true, ..plain(grid, block, shared) }, arguments, stream)
    }
    cudaLaunchKernelExC | cudaLaunchKernelExC_ptsz(
        runtime, config: Ptr<LaunchConfig>, function: u64, arguments: Arguments,
    ) {
        let config = config.get()?;
        launch(runtime, function, config.shape()?, arguments, config.stream)
    }
    // A kernel's handle is the address of its stub. The launch that follows this call checks it.
    __cudaGetKernel(_, to: Ptr<u64>, function: u64) { to.set(function) }
    cudaGetKernel | cudaGetFuncBySymbol(runtime, to: Ptr<u64>, function: u64) {
        runtime.function(function).and_then(|_| to.set(function))
    }

    cudaFuncGetAttributes(runtime, to: Ptr<u64>, function: u64) { describe(runtime.measured_function(function)?, to) }
    cudaFuncSetAttribute(runtime, function: u64, key: u32, value: i32) {
        runtime.function(function)?.set_attribute(key, value)
    }
    cudaFuncSetCacheConfig(runtime, function: u64, preference: u32) {
        runtime.function(function).and_then(|_| check_cache_preference(preference))
    }
    cudaFuncSetSharedMemConfig(runtime, function: u64, size: u32) {
        runtime.function(function).and_then(|_| check_bank_size(size))
    }
    cudaFuncGetName(runtime, to: Ptr<*const c_char>, function: u64) {
        to.set(CString::new(runtime.function(function)?.kernel.name()).unwrap_or_default().into_raw())
    }
    cudaFuncGetParamInfo(runtime, function: u64, index: usize, offset: Ptr<usize>, size: Ptr<usize>) {
        // Asking until it fails is the only way to count the parameters.
        let place = runtime.function(function)?.kernel.params().get(index);
        let place = place.ok_or_else(|| Status::INVALID_VALUE.quietly())?;
        offset.set(place.start).and(size.offer(place.len()))
    }

    cudaOccupancyMaxActiveBlocksPerMultiprocessor(runtime, to: Ptr<u32>, function: u64, threads: i32, shared: u64) {
        to.set(active_blocks(runtime, function, threads, shared)?)
    }
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        runtime, to: Ptr<u32>, function: u64, threads: i32, shared: u64, flags: u32,
    ) {
        runtime::check_flags(flags, 1).and_then(|()| to.set(active_blocks(runtime, function, threads, shared)?))
    }
    cudaOccupancyAvailableDynamicSMemPerBlock(runtime, to: Ptr<u64>, function: u64, blocks: u32, threads: u32) {
        const GRANULE: usize = 128;
        Status::INVALID_VALUE.unless(blocks > 0 && threads > 0, "the number of blocks or their size is 0")?;
        let demands = runtime.measured_function(function)?.demands;
        let mut sizes = (0..=demands.dynamic_shared_limit()).rev().step_by(GRANULE).chain([0]);
        let fitting = sizes.find(|bytes| demands.blocks_per_multiprocessor(threads.into(), *bytes) >= blocks);
        to.set(fitting.ok_or_else(|| Status::INVALID_VALUE.because("that many blocks do not fit on a multiprocessor"))?)
    }
    cudaOccupancyMaxPotentialClusterSize(runtime, to: Ptr<u32>, function: u64, config: Word) {
        config.get()?;
        let demands = runtime.function(function)?.demands;
        to.set(demands.cluster.map_or(demands.largest_cluster(), volume) as u32)
    }
    cudaOccupancyMaxActiveClusters(runtime, to: Ptr<u32>, function: u64, config: Ptr<LaunchConfig>) {
        to.set(active_clusters(runtime, function, config.get()?.shape()?)?)
    }
}
