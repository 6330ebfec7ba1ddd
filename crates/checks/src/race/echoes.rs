//! Accesses that a block makes again with no synchronization in between, as a loop does that sums in memory.
//!
//! Whatever races with such an echo races with the first access too. Only a shadow needs it, for the values and the site.

use emulator::{Access, AccessKind, Formula, LaneSet, Region, Strength};

#[derive(PartialEq)]
struct Shape {
    region: (bool, u64),
    formula: Formula,
}

/// The latest costly read and write.
#[derive(Default)]
pub(super) struct Echoes([Option<(Shape, LaneSet)>; 2]);

impl Shape {
    fn of(access: &Access) -> Option<Self> {
        let region = match access.region {
            Region::Global(object) => (false, object.id()),
            Region::Shared { variable, .. } => (true, variable.into()),
        };
        // A read through the read-only cache conflicts with its own thread's writes too.
        let is_plain = access.order.strength == Strength::Plain && !access.order.read_only;
        Some(Shape { region, formula: access.pattern.formula().filter(|_| is_plain)? })
    }
}

fn slot(access: &Access) -> usize {
    usize::from(access.kind != AccessKind::Read)
}

impl Echoes {
    #[inline]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|latest| *latest = None);
    }

    pub fn remember(&mut self, access: &Access) {
        if let Some(shape) = Shape::of(access) {
            self.0[slot(access)] = Some((shape, access.pattern.lanes().clone()));
        }
    }

    #[inline]
    pub fn has(&self, access: &Access) -> bool {
        let is_same = |(shape, lanes): &(Shape, LaneSet)| {
            Shape::of(access).as_ref() == Some(shape) && lanes == access.pattern.lanes()
        };
        self.0[slot(access)].as_ref().is_some_and(is_same)
    }
}
