//! What the runtime records for a later explanation. All of it is cheap to make; nothing is resolved until a fault.

use std::ops::Range;
use std::sync::Arc;

/// The host calls that led to an API call, innermost first. Frames of cuwhy itself may be left in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostStack {
    /// Return addresses in this process. For a faulting instruction, give its address plus one.
    Native(Arc<[u64]>),
    /// Frames of an interpreter. Those of installed packages may be left in.
    Script(Arc<[ScriptFrame]>),
}

impl HostStack {
    /// The files, lines and functions that `script` finds behind the `native` stack, or else that itself.
    pub fn new(native: Arc<[u64]>, script: impl FnOnce(&[u64]) -> Option<Vec<(String, u32, String)>>) -> Self {
        let frame = |(file, line, function)| ScriptFrame { file, line, function };
        script(&native)
            .map_or(HostStack::Native(native), |frames| HostStack::Script(frames.into_iter().map(frame).collect()))
    }
}

impl Default for HostStack {
    fn default() -> Self {
        HostStack::Native(Arc::new([]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScriptFrame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// One call of the CUDA API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostCall {
    /// The function as the user spells it, such as `cudaMemcpyAsync`.
    pub api: &'static str,
    pub stack: HostStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Device,
    Managed,
    Pinned,
    /// A `__device__` variable.
    Variable,
    Constant,
}

/// A piece of memory that CUDA knows, and what has happened to it.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The address that the program sees.
    pub base: u64,
    pub size: u64,
    pub kind: MemoryKind,
    /// The PTX name of a variable.
    pub symbol: Option<String>,
    /// `None` for a variable.
    pub allocated: Option<HostCall>,
    pub freed: Option<HostCall>,
    /// The latest writes, oldest first. Add to it with [`Allocation::record`].
    pub writes: Vec<Write>,
}

impl Allocation {
    const KEPT_WRITES: usize = 16;

    pub fn new(base: u64, size: u64, kind: MemoryKind, allocated: Option<HostCall>) -> Self {
        Allocation { base, size, kind, symbol: None, allocated, freed: None, writes: Vec::new() }
    }

    /// Notes a write. A repeat from the same place replaces its forerunner, and only the latest few are kept.
    pub fn record(&mut self, write: Write) {
        self.writes.retain(|old| old.call != write.call || old.range != write.range);
        if self.writes.len() == Self::KEPT_WRITES {
            self.writes.remove(0);
        }
        self.writes.push(write);
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    /// The copy, memset or launch.
    pub call: HostCall,
    /// From the start of the allocation. A kernel's is the whole allocation, unless more is known.
    pub range: Range<u64>,
    pub by: Writer,
}

#[derive(Clone, Debug)]
pub enum Writer {
    CopyFromHost,
    CopyFromDevice,
    /// A copy from this allocation, of which some bytes had never been written.
    CopyOfUnwritten(Arc<Allocation>),
    Memset,
    Kernel(DeviceCode),
}

/// A place in a kernel.
#[derive(Clone)]
pub struct DeviceCode {
    pub kernel: Arc<emulator::Kernel>,
    pub site: emulator::SiteId,
}

impl std::fmt::Debug for DeviceCode {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:?}", self.kernel.name(), self.site)
    }
}

/// What the runtime knows of the process. It is asked only while a finding is being written.
pub trait Process {
    /// The allocation or variable that starts at `base`, live or freed.
    fn allocation(&self, base: u64) -> Option<Allocation>;

    /// The PTX name of the `__device__` or `__constant__` variable whose host stand-in holds `address`.
    fn variable_behind(&self, address: u64) -> Option<String>;

    /// The same kernel from a `-G` build (see `Module::twin`), if one can be had.
    fn debug_twin(
        &self,
        _kernel: &Arc<emulator::Kernel>,
        _memory: &mut emulator::DeviceMemory,
    ) -> Option<Arc<emulator::Kernel>> {
        None
    }
}

/// A launch that has just run.
pub struct LaunchContext<'a> {
    pub launch: &'a emulator::Launch,
    /// The host's launch; for a launch from device code, that of its ancestor.
    pub call: &'a HostCall,
    pub refused_malloc: Option<&'a emulator::RefusedMalloc>,
    /// The emulator's memory, before any later launch or copy. Without it there is no replay, so no value chain.
    pub memory: Option<&'a mut emulator::DeviceMemory>,
    pub process: &'a dyn Process,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// What an address given to the API turned out to be.
#[derive(Clone, Debug)]
pub enum Pointer {
    Null,
    /// In or near an allocation, which may be freed.
    Known {
        allocation: Allocation,
        offset: i64,
    },
    /// Ordinary host memory, with the `malloc` block that it is in, if known.
    Host {
        address: u64,
        block: Option<HostBlock>,
    },
    /// The host's stand-in for the variable of this PTX name.
    StandIn(String),
    Wild(u64),
}

#[derive(Clone, Debug)]
pub struct HostBlock {
    pub base: u64,
    pub size: u64,
    /// Without it, the source text is searched for the allocation.
    pub allocated: Option<HostStack>,
}

/// One side of a stream race.
#[derive(Clone, Debug)]
pub struct Operation {
    pub call: HostCall,
    pub what: OperationKind,
    pub writes: bool,
    pub stream: Stream,
}

#[derive(Clone, Debug)]
pub enum OperationKind {
    Kernel(DeviceCode),
    /// What a programmatic dependent launch does before it waits for the launch ahead of it.
    EarlyKernel(DeviceCode),
    Copy,
    Memset,
    Free,
    /// `cudaFree` of memory from a pool.
    FreeAtOnce,
    /// A stream-ordered allocation.
    Allocate,
    /// The host's own load or store.
    HostCode,
}

#[derive(Clone, Debug)]
pub enum Stream {
    /// For host code too.
    Legacy,
    PerThread,
    Created {
        call: HostCall,
        non_blocking: bool,
    },
}
