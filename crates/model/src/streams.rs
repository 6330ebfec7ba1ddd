//! Work in streams.

use crate::{DeviceCode, HostCall};

/// One side of a stream race.
#[derive(Clone, Debug)]
pub struct Operation {
    pub call: HostCall,
    pub what: OperationKind,
    pub writes: bool,
    pub stream: Stream,
    /// For a node: the launch of its graph, which was in `stream`.
    pub graph: Option<HostCall>,
}

#[derive(Clone, Debug)]
pub enum OperationKind {
    Kernel(DeviceCode),
    /// What a programmatic dependent launch does before it waits for the launch ahead of it.
    EarlyKernel(DeviceCode),
    Copy,
    Memset,
    /// One of PyTorch's.
    Operator,
    /// A call of cuBLAS, cuFFT or cuRAND.
    Routine,
    Free,
    /// `cudaFree` of memory from a pool.
    FreeAtOnce,
    /// A stream-ordered allocation.
    Allocate,
    /// The host's own load or store.
    HostCode,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stream {
    /// For host code too.
    Legacy,
    PerThread,
    Created {
        call: HostCall,
        non_blocking: bool,
    },
}
