//! What a race is, and what would have prevented it.

use emulator::{AccessKind, Fault, FaultKind, Objection, OtherAccess, Reason, SiteId, Target, ThreadId};
use std::any::Any;
use std::sync::Arc;

/// `Fault::stack` and `Fault::thread` are the later access.
#[derive(Clone, Debug)]
pub struct Race {
    pub target: Target,
    pub offset: u64,
    pub size: u32,
    pub access: AccessKind,
    pub other_access: AccessKind,
    pub other_site: SiteId,
    pub other_thread: ThreadId,
    pub missing: Missing,
}

/// The synchronization that would have ordered a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Missing {
    /// Lanes of one warp.
    Syncwarp,
    /// Warps of one block.
    Barrier,
    /// Different blocks, with no sign of a flag or lock between them.
    GridOrder,
    /// The later thread saw an atomic or volatile write of the earlier one, which no fence precedes.
    ReleaseFence { signal: SiteId, observe: SiteId },
    /// The earlier thread released, and the later one saw it without acquiring.
    AcquireFence { observe: SiteId },
    /// Atomics whose scope leaves the other thread out.
    Scope,
    /// The earlier access is a `cp.async` that has not been waited for.
    AsyncWait,
    /// The earlier access is an agent's that the later thread does not know to be done. With the arrival at an
    /// mbarrier that came too early, and the wait that did not help.
    Completion { completion: super::transits::Completion, arrival: Option<SiteId>, wait: Option<SiteId> },
    /// An agent reads what a thread wrote, with no `fence.proxy.async` between.
    ProxyFence,
    /// The later access reads through the read-only cache, which no write of the same launch reaches.
    Coherence,
    /// A volatile flag is polled or peeked at. Programs do this on purpose, so it is a warning.
    VolatileFlag,
    /// A plain read only decides whether an atomic is worth trying. That is a warning too.
    Precheck,
}

impl Race {
    pub fn of(fault: &Fault) -> Option<Race> {
        let FaultKind::Objected(objected) = &fault.kind else { return None };
        let missing = *(&*objected.reason as &dyn Any).downcast_ref()?;
        let (bytes, other) = (objected.bytes.clone()?, objected.other?);
        Some(Race {
            target: bytes.target,
            offset: bytes.offset,
            size: bytes.size,
            access: bytes.kind,
            other_access: other.kind,
            other_site: other.site,
            other_thread: other.thread,
            missing,
        })
    }
}

impl From<Conflict> for Objection {
    fn from(conflict: Conflict) -> Self {
        let other =
            OtherAccess { kind: conflict.other_access, site: conflict.other_site, thread: conflict.other_thread };
        Objection {
            lane: conflict.lane,
            offset: conflict.offset,
            other: Some(other),
            reason: Arc::new(conflict.missing),
        }
    }
}

impl Reason for Missing {
    fn is_tolerated(&self) -> bool {
        self.weight() == 0
    }

    fn rests_on_value(&self) -> bool {
        !matches!(self, Missing::AsyncWait | Missing::Coherence | Missing::Completion { .. })
    }

    /// Of several races on one array, the one whose mending reaches furthest is shown.
    fn weight(&self) -> u8 {
        match self {
            Missing::VolatileFlag | Missing::Precheck => 0,
            Missing::Syncwarp => 1,
            Missing::Barrier => 2,
            Missing::GridOrder => 3,
            _ => 4,
        }
    }
}

/// An earlier access that nothing orders with a lane of the current one.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub lane: usize,
    /// Where in an agent's range.
    pub offset: Option<u64>,
    pub other_access: AccessKind,
    pub other_site: SiteId,
    pub other_thread: ThreadId,
    pub missing: Missing,
}
