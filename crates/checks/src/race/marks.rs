//! Accesses that the cheap watchers may take for atomics, since they make no new finding with each other.
//!
//! *Marks* are stores of one value by many threads, as to a "changed" flag or a sieve. Their region must have no real
//! atomics and no other such value. *Peeks* are reads beside atomics that earn only a warning, once that has been found.

use emulator::{Access, AccessKind, Order, Strength};
use rustc_hash::FxHashMap;

/// What has passed as atomic in a region.
#[derive(Clone, Copy, PartialEq)]
enum Passed {
    Atomics,
    Mark {
        value: u64,
        size: u32,
    },
    /// Cores have had different marks.
    Marks,
}

pub(super) enum Standing {
    /// It is what it is.
    Itself,
    Atomic,
    /// It races with what has passed as atomic before.
    Doubted,
}

/// By region.
#[derive(Default)]
pub(super) struct Marks(FxHashMap<u64, Passed>);

/// Whether any of the cheap watchers takes it for that.
fn is_atomic(order: Order) -> bool {
    order.strength == Strength::Atomic || order.strength == Strength::Volatile && order.library
}

/// In a region whose warning is known.
pub(super) fn among_peeks(&Access { kind, order, .. }: &Access) -> Standing {
    let is_peek = order.strength == Strength::Volatile || order.only_steers && !order.polls && !order.read_only;
    match kind {
        AccessKind::Read if is_peek => Standing::Atomic,
        AccessKind::Write if is_atomic(order) => Standing::Doubted,
        _ => Standing::Itself,
    }
}

/// The value of a store that could be a mark.
pub(super) fn value_of(access: &Access) -> Option<u64> {
    let is_ordinary = !is_atomic(access.order) && access.order.strength != Strength::Async;
    (access.kind == AccessKind::Write && is_ordinary).then(access.agreed_value)?
}

pub(super) fn as_atomic<'a>(access: &Access<'a>) -> Access<'a> {
    Access { kind: AccessKind::Atomic, order: Order { strength: Strength::Atomic, ..Order::default() }, ..*access }
}

impl Marks {
    /// The first value that all of a store's threads agree on becomes the region's mark.
    pub fn admit(&mut self, region: u64, access: &Access) -> Standing {
        if is_atomic(access.order) {
            let is_alike = *self.0.entry(region).or_insert(Passed::Atomics) == Passed::Atomics;
            return if is_alike { Standing::Itself } else { Standing::Doubted };
        }
        let mark = value_of(access).map(|value| Passed::Mark { value, size: access.pattern.size() });
        if mark.is_some_and(|mark| *self.0.entry(region).or_insert(mark) == mark) {
            Standing::Atomic
        } else {
            Standing::Itself
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        if !self.0.is_empty() {
            self.0.clear();
        }
    }

    /// Takes in another core's. Returns false if one has had atomics where the other has had marks.
    pub fn absorb(&mut self, other: &Self) -> bool {
        other.0.iter().all(|(&region, &theirs)| {
            let mine = self.0.entry(region).or_insert(theirs);
            let is_mixed = (*mine == Passed::Atomics) != (theirs == Passed::Atomics);
            if *mine != theirs {
                *mine = Passed::Marks;
            }
            !is_mixed
        })
    }

    /// Whether what has passed as atomic there on different cores must be kept apart.
    pub fn differ_in(&self, region: u64) -> bool {
        self.0.get(&region) == Some(&Passed::Marks)
    }
}
