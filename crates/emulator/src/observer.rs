//! The events through which any number of checks watch a launch: one per instruction, for all the threads of a block.

use crate::{AccessKind, LaneSet, Object, Order, Pattern, Paused, Scope, SiteId, ThreadId};
use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

/// Memory that several threads can reach.
#[derive(Clone, Copy)]
pub enum Region<'a> {
    Global(&'a Object),
    /// A variable of the block with this rank in the accessing block's cluster.
    Shared {
        rank: u32,
        variable: u32,
    },
}

/// Sent before the access is made.
pub struct Access<'a> {
    pub region: Region<'a>,
    pub pattern: &'a Pattern<'a>,
    pub kind: AccessKind,
    pub order: Order,
    pub site: SiteId,
    /// Who makes it for the threads, if they do not themselves. The pattern is then one range of any length.
    pub agent: Option<Agent>,
    /// The block's accesses lie to each other as those of an earlier block did, which had no conflict among them.
    pub congruent: bool,
    /// For a store: whether a lane's value equals that of another lane or, with `None`, what memory holds.
    pub same_value: &'a dyn Fn(usize, Option<usize>) -> bool,
    /// For a store of one element: its value, if that is the same in all lanes.
    pub agreed_value: &'a dyn Fn() -> Option<u64>,
}

impl<'a> Access<'a> {
    /// One whose values are not at hand.
    pub fn bare(region: Region<'a>, pattern: &'a Pattern<'a>, kind: AccessKind, order: Order, site: SiteId) -> Self {
        let (same_value, agreed_value) = (&|_, _| false, &|| None);
        Access { region, pattern, kind, order, site, agent: None, congruent: false, same_value, agreed_value }
    }
}

/// The bytes that one line of a loop has touched for one thread, sent after the loop. No synchronization came between.
pub struct Walk<'a> {
    pub region: Region<'a>,
    pub kind: AccessKind,
    pub order: Order,
    pub site: SiteId,
    pub lane: usize,
    pub ranges: &'a [std::ops::Range<u64>],
}

/// A part of the hardware that accesses memory for a thread, from when the thread asks until someone has waited for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Agent {
    /// One that counts as done at once.
    Issuer,
    /// The `wgmma`s of the thread's warpgroup.
    Products,
    /// The sources of the thread's bulk copies to global memory, and their destinations.
    BulkReads,
    BulkWrites,
    /// The copies and remote stores that count their bytes at this mbarrier.
    Copies(Mbarrier),
}

/// What a thread commits in groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Queue {
    Products,
    BulkCopies,
}

/// An mbarrier, by its place in the shared memory of a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mbarrier {
    pub rank: u32,
    pub variable: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PhaseEvent {
    Arrive,
    /// The bytes of the block's copies so far count towards the phase.
    Complete,
    /// The threads have seen the phase before it end.
    Pass,
}

/// Something through which threads are ordered, other than memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gate {
    NamedBarrier(u32),
    ClusterBarrier,
}

pub enum Sync<'a> {
    /// All the block's remaining threads have met.
    Barrier,
    /// These lanes of a warp have met in `__syncwarp`.
    Warp {
        warp: usize,
        lanes: u32,
    },
    /// All the remaining lanes of these warps have met in a shuffle or vote, which orders no stores.
    Exchange {
        warps: u32,
    },
    Fence(&'a LaneSet, Scope),
    Arrive(&'a LaneSet, Gate),
    /// An arrival that releases only what the threads have fenced.
    ArriveRelaxed(&'a LaneSet, Gate),
    Pass(&'a LaneSet, Gate),
    /// `parity` is that of the mbarrier's current phase.
    Phase {
        lanes: &'a LaneSet,
        barrier: Mbarrier,
        parity: u64,
        event: PhaseEvent,
        site: SiteId,
    },
    Commit(&'a LaneSet, Queue),
    /// At most `left` committed groups stay under way.
    Await {
        lanes: &'a LaneSet,
        queue: Queue,
        left: u32,
        only_for_reads: bool,
        site: SiteId,
    },
    /// The writes that these threads know of can now be seen by agents.
    ProxyFence(&'a LaneSet),
    /// A thread has waited for the launch before this one, with which this one may overlap.
    AwaitPrimary,
    AsyncCommit(&'a LaneSet),
    /// At most this many committed groups of copies stay in flight. With `None`, uncommitted ones end too.
    AsyncWait(&'a LaneSet, Option<u32>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockId {
    pub index: u64,
    pub cluster: u64,
    pub rank: u32,
}

/// One operation of the threads that are at it. An instruction may take several, which share its site.
pub struct Operation<'a> {
    pub site: SiteId,
    pub block: BlockId,
    pub threads: &'a LaneSet,
    /// By operand, then by thread. Bits are zero-extended.
    pub inputs: Vec<Vec<u64>>,
    /// Empty unless it only computes or loads. Any other operation is shown before it runs.
    pub outputs: Vec<Vec<u64>>,
}

/// An observer's own account of what is wrong. The emulator only ranks it, and hands it back in a fault.
pub trait Reason: Any + Debug + Send + std::marker::Sync {
    /// Of several objections about one object, the heaviest is kept.
    fn weight(&self) -> u8 {
        0
    }

    /// A correct program may do this on purpose.
    fn is_tolerated(&self) -> bool {
        false
    }

    /// It is about a read that meets another thread's write, and holds only if the value is used.
    fn rests_on_value(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug)]
pub struct OtherAccess {
    pub kind: AccessKind,
    pub site: SiteId,
    pub thread: ThreadId,
}

/// What an observer holds against one thread's part in an event.
pub struct Objection {
    pub lane: usize,
    /// Which byte of an agent's range it is about, from the start of the region.
    pub offset: Option<u64>,
    /// An earlier access that is part of the mistake.
    pub other: Option<OtherAccess>,
    pub reason: Arc<dyn Reason>,
}

/// How much an observer must see.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// A block that repeats an earlier one's shared accesses, none of which met an objection, need not show them.
    Novelties,
    /// Every access to global and shared memory, and all synchronization.
    Accesses,
    /// A pause before every operation too. Only for an observer that is alone.
    Pauses,
    /// Every operation too, which is slow.
    Operations,
}

/// Each core has its own. Events belong to the block last entered.
pub trait Observer {
    fn detail(&self) -> Detail {
        Detail::Accesses
    }

    /// With [`Detail::Operations`]: whether it must see those of this site now.
    fn watches(&self, _site: SiteId) -> bool {
        true
    }

    /// A block starts, or goes on after others have run.
    fn enter(&mut self, _block: BlockId) {}

    /// The block has ended. Returns false to abandon the launch.
    fn leave(&mut self) -> bool {
        true
    }

    /// Asked now and then in a long block: whether `leave` is sure to abandon the launch.
    fn has_given_up(&self) -> bool {
        false
    }

    fn access(&mut self, _access: &Access, _objections: &mut Vec<Objection>) {}

    fn sync(&mut self, _sync: &Sync) {}

    /// Returns false to abandon the launch.
    fn operation(&mut self, _operation: &Operation, _objections: &mut Vec<Objection>) -> bool {
        true
    }

    /// Returns false to end the run there.
    fn pause(&mut self, _paused: &Paused) -> bool {
        true
    }

    /// Notes that the site may read anywhere in the object, with plain loads. Returns whether that is all it needs to
    /// know of them.
    fn waives_reads(&mut self, _object: &Object, _site: SiteId) -> bool {
        false
    }

    /// The same for one of the block's shared variables, until its next barrier or until another block runs.
    fn waives_shared_reads(&mut self, _variable: u32) -> bool {
        false
    }

    /// Whether it can judge plain accesses as [`Walk`]s, and would ask for another run if their order mattered.
    fn takes_walks(&self) -> bool {
        false
    }

    /// Returns how many of the ranges it had to look at closely.
    fn walk(&mut self, _walk: &Walk) -> usize {
        0
    }

    /// Device code has freed a block of its heap.
    fn forget(&mut self, _object: &Object) {}

    /// Says that the next `blocks` blocks will repeat the accesses of the one that has just left, which was congruent.
    /// Each moves them in each object by that object's step. Returns whether those blocks can then run unseen.
    fn waives_repeats(&mut self, _steps: &[(&Object, i64)], _blocks: u64) -> bool {
        false
    }
}

/// Several observers as one. Nothing is waived for them, since one that had agreed could not be told of another's refusal.
pub(crate) struct Observers<'a, 'o>(pub &'a mut [&'o mut dyn Observer]);

impl Observer for Observers<'_, '_> {
    fn detail(&self) -> Detail {
        self.0.iter().map(|observer| observer.detail()).max().unwrap_or(Detail::Novelties)
    }

    fn watches(&self, site: SiteId) -> bool {
        self.0.iter().any(|observer| observer.detail() >= Detail::Operations && observer.watches(site))
    }

    fn enter(&mut self, block: BlockId) {
        self.0.iter_mut().for_each(|observer| observer.enter(block));
    }

    fn leave(&mut self) -> bool {
        self.0.iter_mut().fold(true, |goes_on, observer| goes_on & observer.leave())
    }

    fn has_given_up(&self) -> bool {
        self.0.iter().any(|observer| observer.has_given_up())
    }

    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        self.0.iter_mut().for_each(|observer| observer.access(access, objections));
    }

    fn sync(&mut self, sync: &Sync) {
        self.0.iter_mut().for_each(|observer| observer.sync(sync));
    }

    fn operation(&mut self, operation: &Operation, objections: &mut Vec<Objection>) -> bool {
        self.0.iter_mut().fold(true, |goes_on, observer| goes_on & observer.operation(operation, objections))
    }
}
