//! The events through which a checker watches a launch: one per instruction, for all the threads of a block.

use crate::{AccessKind, LaneSet, Missing, Object, Order, Pattern, Scope, SiteId, ThreadId};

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
    /// The block's accesses lie to each other as those of an earlier block did, which had no conflict among them.
    pub congruent: bool,
    /// For a store: whether a lane's value equals that of another lane or, with `None`, what memory holds.
    pub same_value: &'a dyn Fn(usize, Option<usize>) -> bool,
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
    Pass(&'a LaneSet, Gate),
    /// A thread has waited for the launch before this one, with which this one may overlap.
    AwaitPrimary,
    AsyncCommit(&'a LaneSet),
    /// At most this many committed groups of copies stay in flight. With `None`, uncommitted ones end too.
    AsyncWait(&'a LaneSet, Option<u32>),
}

/// An earlier access that nothing orders with a lane of the current one.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub lane: usize,
    pub other_access: AccessKind,
    pub other_site: SiteId,
    pub other_thread: ThreadId,
    pub missing: Missing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockId {
    pub index: u64,
    pub cluster: u64,
    pub rank: u32,
}

/// Each core has its own. Events belong to the block last entered.
pub trait Observer {
    /// A block starts, or goes on after others have run.
    fn enter(&mut self, block: BlockId);
    /// The block has ended. Returns false to abandon the launch.
    fn leave(&mut self) -> bool;
    fn access(&mut self, access: &Access, conflicts: &mut Vec<Conflict>);
    /// Notes that the site may read anywhere in the object, with plain loads. Returns whether that is all it needs to
    /// know of them.
    fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool;
    /// Says that the next `blocks` blocks will repeat the accesses of the one that has just left, which was congruent.
    /// Each moves them in each object by that object's step. Returns whether those blocks can then run unseen.
    fn waives_repeats(&mut self, steps: &[(&Object, i64)], blocks: u64) -> bool;
    fn sync(&mut self, sync: &Sync);
}
