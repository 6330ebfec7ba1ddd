//! The lowered form: operations with registers, types and targets resolved.

use crate::SiteId;
use crate::lanes::{Element, LaneOp, Reg};
use smallvec::SmallVec;
use std::sync::Arc;

pub(crate) type Regs = SmallVec<[Reg; 4]>;

/// Holds zero in every frame.
pub(crate) const ZERO: Reg = 0;

/// What the interpreter needs first comes first, within one cache line.
#[repr(C, align(64))]
pub(crate) struct Op {
    /// The first output and three inputs again, padded with `ZERO`, for `Code::Lane`.
    pub regs: [Reg; 4],
    pub code: Code,
    pub outputs: Regs,
    pub inputs: Regs,
    pub site: SiteId,
    /// Its entry of `Function::live`. Threads wait only at the start of a segment.
    pub segment: u32,
    pub numeric: super::Numeric,
}

impl Op {
    pub fn new(code: Code, outputs: &[Reg], inputs: &[Reg], site: SiteId) -> Op {
        let (outputs, inputs) = (Regs::from_slice(outputs), Regs::from_slice(inputs));
        Op { code, regs: [ZERO; 4], outputs, inputs, site, segment: 0, numeric: Default::default() }
    }
}

pub(crate) type Update = fn(u64, u64, u64) -> u64;
pub(crate) type Multiply = dyn Fn(&[[u64; 32]], &mut [[u64; 32]]) + Send + Sync;
pub(crate) type Sample = dyn Fn(&isa::image::Descriptor, &[u64], isa::image::Read) -> [u64; 4] + Send + Sync;

/// Targets are labels while a function is being built, and then indexes of operations.
#[derive(Clone)]
#[repr(u8)]
pub(crate) enum Code {
    Lane(&'static LaneOp),
    Scalar(Arc<isa::Scalar>),
    Argument {
        offset: u32,
        element: Element,
    },
    Special(Special),
    FrameAddress {
        array: u32,
    },
    /// The address is the first input; for these and `Atomic`, values follow.
    Load(Memory),
    Store(Memory),
    Atomic(Memory, Atomic),
    /// Looks at its input, as `Op::numeric` says. It does nothing that a thread can see.
    Screen,
    Fence(Scope),
    AwaitPrimary,
    AsyncCommit,
    /// Waits until at most this many committed groups are in flight. `None` waits for uncommitted copies too.
    AsyncWait(Option<u32>),
    Asynchronous(Arc<super::Asynchronous>),
    /// Waits for the other warps of the warpgroup, without ordering their accesses.
    GatherWarpgroup,
    Texture(Arc<Sample>),
    /// From a handle and coordinates to an address, and whether to access it.
    Surface(Arc<isa::image::Surface>),
    Matrix(Arc<Multiply>, Option<crate::lanes::Tile>),
    Intrinsic(Intrinsic),
    ClusterArrive {
        releases: bool,
    },
    /// Whether the cluster barrier at which the thread arrived has opened.
    ClusterOpen,
    /// Starts a round of this entry of `Function::loops`. It does nothing that a thread can see.
    Loop(u32),
    Jump(u32),
    Branch {
        if_true: u32,
        if_false: u32,
    },
    Switch(Box<[u32]>),
    /// `None` calls the pointer in the last input.
    Call(Option<u32>),
    Return,
    Exit,
    Trap,
    /// The inputs are the number, the thread count or zero, and any predicate to reduce.
    Barrier(Barrier),
    /// The last input is the member mask.
    Collective(Collective),
    Unsupported(Box<str>),
}

impl Code {
    pub fn memory(&self) -> Option<&Memory> {
        match self {
            Code::Load(memory) | Code::Store(memory) | Code::Atomic(memory, _) => Some(memory),
            _ => None,
        }
    }

    pub fn memory_mut(&mut self) -> Option<&mut Memory> {
        match self {
            Code::Load(memory) | Code::Store(memory) | Code::Atomic(memory, _) => Some(memory),
            _ => None,
        }
    }

    pub fn targets_mut(&mut self) -> SmallVec<[&mut u32; 2]> {
        match self {
            Code::Jump(target) => [target].into_iter().collect(),
            Code::Branch { if_true, if_false } => [if_false, if_true].into_iter().collect(),
            Code::Switch(targets) => targets.iter_mut().collect(),
            _ => SmallVec::new(),
        }
    }

    pub fn falls_through(&self) -> bool {
        use Code::*;
        !matches!(self, Jump(_) | Branch { .. } | Switch(_) | Return | Exit | Trap | Unsupported(_))
    }

    pub fn may_wait(&self) -> bool {
        matches!(self, Code::Call(_) | Code::Barrier(_) | Code::Collective(_) | Code::GatherWarpgroup)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Memory {
    /// The address is a 32-bit one in shared memory, not a generic one.
    pub shared: bool,
    /// The instruction names the local space.
    pub local: bool,
    pub displacement: i64,
    pub element: Element,
    /// Of the whole vector.
    pub size: u32,
    pub order: Order,
    /// The entries of `Program::roots` from which the address may derive.
    pub roots: u64,
    /// Where or whether it writes depends on data.
    pub sparse: bool,
    /// Its address depends on data.
    pub loaded: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Atomic {
    pub update: Update,
    pub kind: AtomicKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AtomicKind {
    IntegerAdd,
    SingleAdd,
    CompareAndSwap,
    Exchange,
    /// And, or and exclusive or.
    Bitwise,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Block,
    Cluster,
    #[default]
    Device,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Strength {
    #[default]
    Plain,
    /// The store of a `cp.async`, or an agent's access. It may be made at any time until it is waited for.
    Async,
    Volatile,
    /// Atomics, and loads and stores that are relaxed, acquire or release.
    Atomic,
}

/// What an access means for the ordering of threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Order {
    pub strength: Strength,
    pub scope: Scope,
    pub acquires: bool,
    pub releases: bool,
    /// A load that cannot be served from a stale cache line.
    pub uncached: bool,
    /// A load through the read-only cache.
    pub read_only: bool,
    /// An exchange or compare-and-swap that a loop repeats until it succeeds, as one that takes a lock.
    pub locks: bool,
    /// Its result is read.
    pub observed: bool,
    /// Its result decides a branch.
    pub steers: bool,
    /// Its result decides whether a loop around it goes on.
    pub polls: bool,
    /// Its result does nothing but decide branches.
    pub only_steers: bool,
    /// It is in CUB, Thrust, libcu++ or cooperative groups.
    pub library: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Special {
    Thread(usize),
    BlockShape(usize),
    Block(usize),
    GridShape(usize),
    Cluster(usize),
    ClusterCount(usize),
    BlockInCluster(usize),
    ClusterShape(usize),
    RankInCluster,
    ClusterSize,
    Lane,
    Warp,
    /// The lanes for which `(1 << lane) & below | this | above` picks a part.
    LaneMask {
        below: bool,
        this: bool,
        above: bool,
    },
    ActiveMask,
    Multiprocessor,
    Clock,
    GridWorkspace {
        high: bool,
    },
    DynamicShared,
    TotalShared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intrinsic {
    Printf,
    Malloc,
    Free,
    AssertFail,
    /// `cudaMalloc` and `cudaFree` in device code.
    DeviceMalloc,
    DeviceFree,
    ParameterBuffer,
    LaunchChild,
    /// Creates a stream or event. Children run one after another, which every ordering between them allows.
    NewHandle,
    /// Orders or destroys streams and events, with nothing to do for the same reason.
    Ordering,
    LastError {
        clears: bool,
    },
    /// The entry of `DeviceMemory::error_wording`.
    ErrorText(usize),
    Memcpy,
    Memset,
    SetConditional,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub waits: bool,
    /// All threads must run the same instruction.
    pub aligned: bool,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reduction {
    Count,
    All,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collective {
    Sync,
    Shuffle(Shuffle),
    All,
    Any,
    Unanimous,
    Ballot,
    MatchAny,
    MatchAll,
    Reduce(Fold),
    Elect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Add,
    Min { signed: bool },
    Max { signed: bool },
    And,
    Or,
    Xor,
}
