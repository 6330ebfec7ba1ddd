//! Accesses of a loop in which each thread walks along its own row, joined into one wide access.

use emulator::{Geometry, LaneSet, Layout, Pattern};

/// Keeps a walk's length within a pattern's size.
const MAX_BYTES: i64 = 1 << 30;

pub(crate) struct Walk {
    pub block: u64,
    lanes: LaneSet,
    strides: (i64, i64),
    /// The bounds of the first thread's bytes.
    start: i64,
    end: i64,
}

impl Walk {
    /// Whether a bitmap with a bit per `1 << grain` bytes would have to be marked thread by thread, or row by row.
    #[inline]
    pub fn suits(pattern: &Pattern, grain: u32) -> bool {
        matches!(pattern.layout(), Layout::Strided { dx, .. } if dx == 0 || dx >> grain > 32)
    }

    pub fn new(pattern: &Pattern, block: u64) -> Option<Self> {
        let Layout::Strided { start, dx, dy } = pattern.layout() else { return None };
        let end = start + i64::from(pattern.size());
        Some(Self { block, lanes: pattern.lanes().clone(), strides: (dx, dy), start, end })
    }

    /// Takes in an access if it leaves no gap, and returns whether it did.
    #[inline]
    pub fn extend(&mut self, pattern: &Pattern, block: u64) -> bool {
        let Layout::Strided { start, dx, dy } = pattern.layout() else { return false };
        let goes_on = (block, (dx, dy)) == (self.block, self.strides)
            && (self.start..=self.end.min(self.start + MAX_BYTES)).contains(&start)
            && self.lanes == *pattern.lanes();
        if goes_on {
            self.end = self.end.max(start + i64::from(pattern.size()));
        }
        goes_on
    }

    pub fn pattern<'a>(&'a self, geometry: &'a Geometry) -> Pattern<'a> {
        let layout = Layout::Strided { start: self.start, dx: self.strides.0, dy: self.strides.1 };
        Pattern::recalled(&self.lanes, geometry, layout, (self.end - self.start) as u32)
    }
}
