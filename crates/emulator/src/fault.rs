//! What went wrong in a launch, as plain data.

use crate::{Object, OtherAccess, Reason, SiteId};
use std::ops::Range;
use std::sync::Arc;

/// A thread, by the linear index of its block in the grid and of itself in the block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId {
    pub block: u64,
    pub thread: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessKind {
    Read,
    Write,
    /// A read-modify-write.
    Atomic,
}

/// A place in a kernel with the calls that led there, innermost first. Never empty.
pub type Stack = Vec<SiteId>;

/// The object that a pointer came from.
#[derive(Clone, Debug)]
pub enum Target {
    /// Global, constant, managed, pinned or device-heap memory.
    Object(Arc<Object>),
    /// `name` is the PTX name, mangled.
    Shared { name: String, bytes: u64, dynamic: bool },
    /// The array that starts at `frame_offset` in the frame of `function`; `site` takes its address.
    Local { function: String, frame_offset: u64, bytes: u64, site: Option<SiteId> },
    /// The kernel's arguments.
    Params { bytes: u64 },
}

impl Target {
    pub fn bytes(&self) -> u64 {
        match self {
            Target::Object(object) => object.size(),
            Target::Shared { bytes, .. } | Target::Local { bytes, .. } | Target::Params { bytes } => *bytes,
        }
    }
}

/// One mistake. `thread` and `stack` show its first occurrence in the lowest block.
#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: FaultKind,
    pub stack: Stack,
    pub thread: ThreadId,
    pub spread: Spread,
}

/// The threads that ran into a fault.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    pub threads: u64,
    pub blocks: u64,
    /// The lowest and highest `threadIdx` among them, per axis.
    pub thread_box: [[u32; 3]; 2],
    /// The lowest and highest `blockIdx` among them, per axis.
    pub block_box: [[u32; 3]; 2],
    /// The lowest [`Spread::MAPPED_BLOCKS`] blocks, in order, each with a bit per thread.
    pub map: Vec<(u64, [u32; 32])>,
    /// Counting stopped early, so more threads may have the fault, anywhere in the grid.
    pub is_partial: bool,
}

impl Spread {
    pub const MAPPED_BLOCKS: usize = 4096;

    /// The bits of a block's threads, if it is in the map.
    pub fn threads_in(&self, block: u64) -> Option<&[u32; 32]> {
        self.map.iter().find(|(own, _)| *own == block).map(|(_, threads)| threads)
    }
}

#[derive(Clone, Debug)]
pub enum FaultKind {
    Memory(MemoryFault),
    /// A call needs `needed` bytes of stack at call depth `depth`.
    StackOverflow {
        needed: u64,
        limit: u64,
        depth: u32,
        function: String,
    },
    Assert {
        condition: String,
        file: String,
        line: u32,
        function: String,
    },
    Trap,
    /// Device code passed `free` something that is no live device-heap block.
    InvalidFree {
        address: u64,
        object: Option<Arc<Object>>,
    },
    /// A launch from device code was refused.
    InvalidLaunch {
        kernel: String,
        reason: String,
    },
    /// A bulk copy breaks a rule of the hardware. `reason` is a clause.
    InvalidBulkCopy {
        reason: String,
    },
    Uninitialized(UninitializedUse),
    /// `Fault::stack` is the first instruction that reads the register.
    UnsetVariable {
        used_at: Stack,
        usage: Usage,
    },
    Arithmetic(ArithmeticFault),
    Objected(Objected),
    /// Threads of a block met in different `__syncthreads()`.
    BarrierDivergence {
        threads_here: u32,
        other: Stack,
        other_thread: ThreadId,
        threads_there: u32,
    },
    WarpMask(WarpMaskFault),
    Deadlock(Deadlock),
}

#[derive(Clone, Debug)]
pub struct MemoryFault {
    pub problem: Problem,
    /// `Read` for a call through a bad function pointer too; `size` is then 0.
    pub access: AccessKind,
    pub size: u32,
    pub address: u64,
    pub target: Option<Target>,
    /// From the start of `target`.
    pub offset: i64,
    /// From the lowest to the end of the highest bad access of any thread, from the start of `target`.
    pub reach: Range<i64>,
    /// Where in the kernel's argument bytes the pointer came from, if that is known.
    pub argument_offset: Option<u32>,
    /// For a copy through a tensor map: that, and the tile's coordinates.
    pub tensor_map: Option<Box<(isa::tensor_map::TensorMap, Vec<i64>)>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Problem {
    OutOfBounds,
    Null,
    /// The address is mapped in the host process and unknown to the device.
    Host,
    Wild,
    Misaligned,
    Freed,
    /// A local array of a function that has returned.
    OutOfScope,
    /// A write to constant memory or to the kernel's arguments.
    ReadOnly,
}

/// `Fault::stack` is the load of the unwritten bytes; `used_at` is where their value mattered.
#[derive(Clone, Debug)]
pub struct UninitializedUse {
    pub target: Target,
    pub offset: u64,
    pub size: u32,
    /// How many bytes of `target` had been written, and how many of those form its start.
    pub written: u64,
    pub written_prefix: u64,
    /// Those two leave out what this launch has written.
    pub before_launch: bool,
    pub used_at: Stack,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Usage {
    Branch,
    Address,
    Printed,
    /// Arithmetic on it was stored to global memory.
    Kept,
}

/// `Fault::stack` is where the value was made.
#[derive(Clone, Debug)]
pub enum ArithmeticFault {
    /// It has been stored or printed. Whether it reaches a result may show only later.
    InvalidNumber {
        origin: crate::OriginId,
        calculation: crate::Calculation,
    },
    DivisionByZero {
        used_at: Stack,
        usage: Usage,
    },
}

/// An observer objected to what `Fault::thread` did at `Fault::stack`.
#[derive(Clone, Debug)]
pub struct Objected {
    pub reason: Arc<dyn Reason>,
    /// If that was an access.
    pub bytes: Option<TouchedBytes>,
    pub other: Option<OtherAccess>,
}

#[derive(Clone, Debug)]
pub struct TouchedBytes {
    pub kind: AccessKind,
    pub target: Target,
    pub offset: u64,
    pub size: u32,
}

impl Fault {
    /// Whether a correct program may have it on purpose.
    pub fn is_tolerated(&self) -> bool {
        matches!(&self.kind, FaultKind::Objected(objected) if objected.reason.is_tolerated())
    }
    /// The earlier access that is part of the mistake, if there is one.
    pub fn other_access(&self) -> Option<OtherAccess> {
        if let FaultKind::Objected(objected) = &self.kind { objected.other } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum WarpMaskFault {
    /// The thread's own lane is not in the mask that it passed.
    CallerAbsent { mask: u32 },
    /// A shuffle read `source`, which took no part, and the value mattered at `used_at`.
    SourceAbsent { mask: u32, source: u32, used_at: Stack },
    /// Lanes that the mask names wait elsewhere, or with another mask, for ever.
    NeverArrive { mask: u32, missing: u32, elsewhere: Option<Stack> },
}

#[derive(Clone, Debug)]
pub struct Deadlock {
    /// Where threads wait, spinning ones first.
    pub waits: Vec<Wait>,
    pub resident_blocks: u64,
    /// Blocks that cannot start until a resident one ends.
    pub unstarted_blocks: u64,
    /// A spinning thread makes atomic or volatile reads, as one does that waits for others.
    pub polls: bool,
    /// Those of the first waiting thread's cluster.
    pub mbarriers: Vec<StalledMbarrier>,
}

impl Deadlock {
    /// Whether threads go round a loop that waits for nobody.
    pub fn is_endless_loop(&self) -> bool {
        !self.polls && self.waits.first().is_some_and(|wait| wait.reason == WaitReason::Spinning)
    }
}

/// An mbarrier whose current phase is waited for, and never ends.
#[derive(Clone, Debug)]
pub struct StalledMbarrier {
    pub target: Target,
    pub offset: u64,
    pub awaited_at: Stack,
    pub initialized_at: Option<Stack>,
    /// The phase's latest `expect_tx`.
    pub expected_at: Option<Stack>,
    pub expected_arrivals: u64,
    pub arrivals: u64,
    pub expected_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub stack: Stack,
    pub reason: WaitReason,
    pub threads: u64,
    pub first: ThreadId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WaitReason {
    Spinning,
    WarpCollective,
    Barrier,
    /// Only in an interrupted launch.
    Running,
}
