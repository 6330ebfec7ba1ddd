//! Mistakes that show on the host's side.

use crate::{Allocation, BadIndex, HostCall, Operation, Pointer, UnwrittenRead};
use std::ops::Range;

/// A mistake that shows on the host's side. `call` is where it showed; for host code its `api` is empty.
#[derive(Clone, Debug)]
pub struct HostFault {
    pub call: HostCall,
    pub kind: HostFaultKind,
    /// The number of the error that the call returns, or 0.
    pub status: u32,
}

#[derive(Clone, Debug)]
pub enum HostFaultKind {
    RefusedLaunch(RefusedLaunch),
    /// A copy or memset. `error` is the CUDA error's name, or `None` if a GPU would let it pass.
    BadCopy {
        side: Side,
        bytes: u64,
        problem: CopyProblem,
        error: Option<&'static str>,
    },
    InvalidFree {
        pointer: Pointer,
        error: &'static str,
    },
    /// Any other failed call. `reason` is a clause such as "the stream has been destroyed". A failure that a
    /// correct program may probe for is `tolerable`, which makes it a warning.
    FailedCall {
        error: &'static str,
        reason: String,
        tolerable: bool,
    },
    /// The `count` allocations made by `call`, of `bytes` in all, were never freed.
    Leak {
        first: Allocation,
        count: u64,
        bytes: u64,
    },
    /// Host code touched device memory. `offset` is from the start of `allocation`.
    DevicePointerOnHost {
        allocation: Allocation,
        offset: i64,
        write: Option<bool>,
    },
    /// `range` is the bytes of `allocation` that both touch. `call` repeats `later.call`.
    StreamRace {
        allocation: Allocation,
        range: Range<u64>,
        earlier: Operation,
        later: Operation,
    },
    /// `call` copied `copied` to the host, of which `unwritten` had never been written.
    UnwrittenCopy {
        allocation: Allocation,
        copied: Range<u64>,
        unwritten: Vec<Range<u64>>,
        verdict: Verdict,
    },
    UnwrittenRead(Box<UnwrittenRead>),
    BadIndex(Box<BadIndex>),
    BadOperand(Box<crate::BadOperand>),
    UnwrittenOperand(Box<crate::UnwrittenOperand>),
    /// `call` copies only the first so many bytes to the host, where there is `room` for this many if that is known.
    ShortCopy {
        allocation: Allocation,
        bytes: u64,
        room: Option<u64>,
    },
    /// `call` reads a part of an allocation that an overrun of the part before it has overwritten.
    OverwrittenRead,
    InvalidOutput(Box<crate::InvalidOutput>),
    InvalidResult(Box<crate::Arrival>),
    /// The operator `call` was given values that break `rule`, which its GPU kernel asserts.
    BadValues {
        rule: String,
    },
    /// Host code touched `reach`, which is outside pinned or managed memory.
    HostOverrun {
        allocation: Allocation,
        reach: Range<i64>,
        write: Option<bool>,
    },
    /// `call` asks for the time between events that nothing has waited for.
    EarlyTiming {
        error: &'static str,
    },
    /// The program ends without waiting for the launch `call`, which printed `text`.
    LostOutput {
        kernel: String,
        text: String,
    },
    /// `call` comes after the runtime has shut down.
    LateCall {
        error: &'static str,
        only_tidies: bool,
    },
}

/// What the shape of some unwritten bytes says of them.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub is_mistake: bool,
    /// If they could be parts of structs: the size of one.
    pub period: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct RefusedLaunch {
    /// The mangled name.
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared: u64,
    pub limit: Limit,
    pub error: &'static str,
}

/// The rule that a launch broke. An axis is 0, 1 or 2.
#[derive(Clone, Debug)]
pub enum Limit {
    /// A grid or block dimension is 0.
    Empty,
    BlockThreads {
        most: u32,
    },
    BlockAxis {
        axis: usize,
        most: u32,
    },
    GridAxis {
        axis: usize,
        most: u32,
    },
    /// `__launch_bounds__`, or `.maxntid`.
    LaunchBounds {
        most: u32,
    },
    /// `most` is the dynamic shared memory allowed now, and `opt_in` what `cudaFuncSetAttribute` could allow.
    SharedMemory {
        static_bytes: u64,
        most: u64,
        opt_in: u64,
    },
    /// A cooperative launch has more blocks than can be resident.
    Resident {
        most: u64,
    },
    /// With this many registers a thread, a block has room for `most` threads.
    Registers {
        registers: u32,
        most: u32,
    },
    /// A thread's stack frame.
    LocalMemory {
        bytes: u64,
        most: u64,
    },
    /// A clause such as "the grid is not a multiple of the cluster".
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Destination,
    Source,
}

#[derive(Clone, Debug)]
pub enum CopyProblem {
    /// The range leaves the allocation or the host block that `Pointer` is in.
    Overrun(Pointer),
    /// The side is null, freed, wild, or not in the memory that `stated` (a `cudaMemcpyKind` name, or "" for a
    /// memset) says. `other` is the other side's pointer, if the call has one.
    WrongPointer { pointer: Pointer, other: Option<Pointer>, stated: &'static str },
    /// A clause such as "the width, 400 bytes, exceeds the pitch, 256".
    Other(String),
}
