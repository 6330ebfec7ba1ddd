//! The rules that a GPU holds a launch's shape to.

use crate::Status;
use emulator::{Gpu, Kernel, Launch};
use model::{HostCall, Limit};
use std::sync::Arc;

pub const MOST_THREADS: u32 = 1024;
/// A block's shared memory, unless it opts in to more with `cudaFuncAttributeMaxDynamicSharedMemorySize`.
pub const SHARED_BYTES: u64 = 49_152;
pub const MOST_STACK_BYTES: u64 = 512 << 10;
const MOST_BLOCK: [u32; 3] = [1024, 1024, 64];
const MOST_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub cluster: Option<[u32; 3]>,
    pub dynamic_shared: u64,
    pub cooperative: bool,
    /// It may start before the kernel that it follows has ended.
    pub starts_early: bool,
}

/// What a kernel's code and attributes demand of its launches.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demands {
    pub most_threads: Option<u32>,
    pub block: Option<[u32; 3]>,
    pub cluster: Option<[u32; 3]>,
    pub needs_cluster: bool,
    pub large_clusters: bool,
    pub static_shared: u64,
    /// If the program has set it.
    pub most_dynamic_shared: Option<u64>,
    /// Of each thread. Both are 0 unless ptxas has been asked.
    pub registers: u32,
    pub stack_bytes: u64,
}

pub fn multiprocessors() -> u64 {
    Gpu::emulated().multiprocessors.into()
}

/// Every thread that can be resident has its stack in the device's memory.
pub fn affordable_stack_bytes() -> u64 {
    Gpu::emulated().memory_bytes / (multiprocessors() * u64::from(32 * Gpu::emulated().resident_warps))
}

impl Shape {
    /// With no views, and with its registers unknown.
    pub fn launch(&self, kernel: Arc<Kernel>, arguments: Vec<u8>, stack_limit: u64, call: &HostCall) -> Launch {
        Launch {
            grid: self.grid,
            block: self.block,
            cluster: self.cluster.or(Demands::of(kernel.source(), 0).cluster).unwrap_or([1; 3]),
            kernel,
            dynamic_shared: self.dynamic_shared as u32,
            arguments,
            cooperative: self.cooperative,
            stack_limit,
            registers: 0,
            views: Arc::default(),
            stores_replicas: call.passed.as_ref().is_some_and(|passed| passed.is_triton),
            chosen: None,
        }
    }
}

pub fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |product: u64, &axis| product.saturating_mul(axis.into()))
}

impl Demands {
    pub fn of(function: &ptx::Function, static_shared: u64) -> Self {
        let axes = |name: &str| {
            let (_, values) = function.directives.iter().find(|(directive, _)| directive == name)?;
            Some([0, 1, 2].map(|axis| values.get(axis).map_or(1, |&value| value as u32)))
        };
        Demands {
            most_threads: axes("maxntid").map(|size| volume(size).min(MOST_THREADS.into()) as u32),
            block: axes("reqntid"),
            cluster: axes("reqnctapercluster"),
            needs_cluster: axes("explicitcluster").is_some(),
            static_shared,
            ..Demands::default()
        }
    }

    pub fn dynamic_shared_limit(&self) -> u64 {
        self.most_dynamic_shared.unwrap_or(SHARED_BYTES.saturating_sub(self.static_shared))
    }

    /// The largest block that the registers of a multiprocessor suffice for.
    pub fn threads_within_registers(&self) -> u32 {
        MOST_THREADS.min(32 * Gpu::emulated().warps_per_multiprocessor(self.registers))
    }

    pub fn largest_cluster(&self) -> u64 {
        if self.large_clusters { 16 } else { 8 }
    }

    pub fn blocks_per_multiprocessor(&self, threads: u64, dynamic_shared: u64) -> u32 {
        let fits = (1..=MOST_THREADS.into()).contains(&threads) && dynamic_shared <= self.dynamic_shared_limit();
        if fits {
            Gpu::emulated().blocks_per_multiprocessor(
                threads as u32,
                self.static_shared + dynamic_shared,
                self.registers,
            )
        } else {
            0
        }
    }

    /// The first rule that `shape` breaks, with the error that the CUDA 13 runtime gives.
    pub fn check(&self, shape: &Shape) -> Result<(), (Limit, Status)> {
        self.check_sizes(shape).map_err(|limit| match limit {
            Limit::SharedMemory { .. } if shape.cooperative => (limit, Status::COOPERATIVE_TOO_LARGE),
            _ => (limit, Status::INVALID_VALUE),
        })?;
        let most = self.threads_within_registers();
        if volume(shape.block) > most.into() {
            return Err((Limit::Registers { registers: self.registers, most }, Status::OUT_OF_RESOURCES));
        }
        for (most, status) in
            [(MOST_STACK_BYTES, Status::INVALID_VALUE), (affordable_stack_bytes(), Status::MEMORY_ALLOCATION)]
        {
            if self.stack_bytes > most {
                return Err((Limit::LocalMemory { bytes: self.stack_bytes, most }, status));
            }
        }
        self.check_cluster(shape).map_err(|clause| (Limit::Other(clause), Status::INVALID_CLUSTER_SIZE))?;
        if shape.cooperative {
            let most = multiprocessors()
                * u64::from(self.blocks_per_multiprocessor(volume(shape.block), shape.dynamic_shared));
            if volume(shape.grid) > most {
                return Err((Limit::Resident { most }, Status::COOPERATIVE_TOO_LARGE));
            }
        }
        Ok(())
    }

    fn check_sizes(&self, shape: &Shape) -> Result<(), Limit> {
        let beyond = |size: [u32; 3], most: [u32; 3]| (0..3).find(|&axis| size[axis] > most[axis]);
        let threads = volume(shape.block);
        Err(if threads == 0 || volume(shape.grid) == 0 {
            Limit::Empty
        } else if threads > MOST_THREADS.into() {
            Limit::BlockThreads { most: MOST_THREADS }
        } else if let Some(axis) = beyond(shape.block, MOST_BLOCK) {
            Limit::BlockAxis { axis, most: MOST_BLOCK[axis] }
        } else if let Some(axis) = beyond(shape.grid, MOST_GRID) {
            Limit::GridAxis { axis, most: MOST_GRID[axis] }
        } else if let Some(most) = self.most_threads.filter(|&most| threads > most.into()) {
            Limit::LaunchBounds { most }
        } else if let Some([x, y, z]) = self.block.filter(|block| *block != shape.block) {
            Limit::Other(format!("the kernel was compiled for blocks of exactly ({x},{y},{z})"))
        } else if shape.dynamic_shared > self.dynamic_shared_limit() {
            let opt_in = Gpu::emulated().opt_in_shared_bytes().saturating_sub(self.static_shared);
            Limit::SharedMemory { static_bytes: self.static_shared, most: self.dynamic_shared_limit(), opt_in }
        } else {
            return Ok(());
        })
    }

    fn check_cluster(&self, shape: &Shape) -> Result<(), String> {
        let Some(cluster @ [x, y, z]) = shape.cluster.or(self.cluster) else {
            return if self.needs_cluster {
                Err("the kernel needs a cluster size, and none is given".into())
            } else {
                Ok(())
            };
        };
        Err(if !Gpu::emulated().has_clusters() && volume(cluster) > 1 {
            "clusters need sm_90 or later".into()
        } else if self.cluster.is_some_and(|compiled| compiled != cluster) {
            format!("the cluster, ({x},{y},{z}), is not the one that the kernel was compiled for")
        } else if !(1..=self.largest_cluster()).contains(&volume(cluster)) {
            format!("the cluster has {} blocks, and may have 1 to {}", volume(cluster), self.largest_cluster())
        } else if (0..3).any(|axis| !shape.grid[axis].is_multiple_of(cluster[axis])) {
            format!("the grid is not a multiple of the cluster, ({x},{y},{z})")
        } else {
            return Ok(());
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn broken(demands: Demands, grid: [u32; 3], block: [u32; 3], dynamic_shared: u64) -> Option<Limit> {
        demands.check(&Shape { grid, block, dynamic_shared, ..Shape::default() }).err().map(|(limit, _)| limit)
    }

    #[test]
    fn each_limit_is_met_exactly() {
        let (plain, one) = (Demands::default(), [1; 3]);
        assert!(broken(plain, [i32::MAX as u32, 65_535, 65_535], [4, 4, 64], 49_152).is_none());
        assert!(matches!(broken(plain, one, [u32::MAX; 3], 0), Some(Limit::BlockThreads { most: 1024 })));
        assert!(matches!(broken(plain, one, [1, 1, 65], 0), Some(Limit::BlockAxis { axis: 2, most: 64 })));
        assert!(matches!(broken(plain, [1, 65_536, 1], one, 0), Some(Limit::GridAxis { axis: 1, .. })));
        assert!(matches!(broken(plain, [1, 0, 1], one, 0), Some(Limit::Empty)));
    }

    #[test]
    fn static_shared_memory_counts_against_dynamic() {
        let demands = Demands { static_shared: 1024, ..Demands::default() };
        let limit = broken(demands, [1; 3], [1; 3], 48_129);
        assert!(matches!(limit, Some(Limit::SharedMemory { most: 48_128, opt_in: 231_424, .. })));
        assert!(broken(Demands { most_dynamic_shared: Some(60_000), ..demands }, [1; 3], [1; 3], 60_000).is_none());
    }
}
