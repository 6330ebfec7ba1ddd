//! Whether two accesses to the same bytes, which nothing orders, are a race, and what would mend it.

use super::Missing;
use super::clocks::{Clocks, Relation};
use super::shadow::Context;
use super::transits::{Completion, follows_own_group};
use emulator::{AccessKind, Order, Scope, Strength};

pub(crate) enum Verdict {
    Ordered,
    /// Concurrent, and allowed to be.
    Harmless,
    Race(Missing),
}

fn is_strong(order: &Order) -> bool {
    matches!(order.strength, Strength::Atomic | Strength::Volatile)
}

/// `same_value` is asked only when both accesses are stores.
#[inline]
pub(crate) fn judge(
    (earlier, other): (&Context, usize),
    (later, thread): (&Context, usize),
    clocks: &Clocks,
    same_value: impl FnOnce() -> bool,
) -> Verdict {
    if later.agent != 0 && follows_own_group((earlier, other), (later, thread)) {
        return Verdict::Ordered;
    }
    let relation = clocks.relation(earlier, other, thread);
    if later.order.read_only && earlier.kind != AccessKind::Read && !matches!(relation, Relation::Unordered) {
        return Verdict::Race(Missing::Coherence);
    }
    // A lock promises more than a flag does: that the next holder's writes come after the last one's.
    let took_lock = || clocks.last_observation(thread).is_some_and(|seen| seen.locks);
    match relation {
        Relation::Ordered => return Verdict::Ordered,
        // Without an acquire a load can still find a stale line in its cache. Nothing else can go wrong on a GPU.
        Relation::Offered if later.order.uncached || later.kind != AccessKind::Read && !took_lock() => {
            return Verdict::Ordered;
        }
        _ => {}
    }
    let both = |kind| earlier.kind == kind && later.kind == kind;
    if both(AccessKind::Read) || both(AccessKind::Write) && same_value() {
        return Verdict::Harmless;
    }
    if earlier.agent != 0 && !both(AccessKind::Atomic) {
        return Verdict::Race(Missing::Completion {
            completion: Completion::of(earlier.agent),
            arrival: None,
            wait: None,
        });
    }
    let (a, b) = (&earlier.order, &later.order);
    let same_block = earlier.block == later.block;
    let same_warp = same_block && other / 32 == thread / 32;
    if is_strong(a) && is_strong(b) {
        let distance = match (same_block, earlier.cluster == later.cluster) {
            (true, _) => Scope::Block,
            (_, true) => Scope::Cluster,
            _ => Scope::Device,
        };
        let atomics = [a, b].iter().filter(|order| order.strength == Strength::Atomic).count();
        match atomics {
            2 if a.scope.min(b.scope) < distance => return Verdict::Race(Missing::Scope),
            2 => return Verdict::Harmless,
            _ if a.library || b.library => return Verdict::Harmless,
            _ if atomics == 1 || a.polls || b.polls || !same_warp && (a.steers || b.steers) => {
                return Verdict::Race(Missing::VolatileFlag);
            }
            _ => {}
        }
    }
    let peeks = |read: &Context, atomic: &Context| {
        read.kind == AccessKind::Read
            && read.order.only_steers
            && !read.order.polls
            && atomic.kind == AccessKind::Atomic
    };
    if peeks(earlier, later) || peeks(later, earlier) {
        return Verdict::Race(Missing::Precheck);
    }
    // NVIDIA's own libraries rely on how its hardware runs a warp.
    if same_warp && a.library && b.library {
        return Verdict::Harmless;
    }
    Verdict::Race(match (relation, clocks.last_observation(thread)) {
        (Relation::Offered, Some(seen)) => Missing::AcquireFence { observe: seen.site },
        _ if same_warp => Missing::Syncwarp,
        _ if same_block => Missing::Barrier,
        _ => Missing::GridOrder,
    })
}
