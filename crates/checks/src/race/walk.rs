//! Accesses of a loop in which each thread walks along its own row, joined into one wide access.

use emulator::{Geometry, LaneSet, Layout, Pattern, Stripe};

/// Keeps a walk's length within a pattern's size.
const MAX_BYTES: i64 = 1 << 30;

pub(crate) struct RowWalk {
    pub block: u64,
    lanes: LaneSet,
    stripe: Stripe,
}

impl RowWalk {
    /// Whether a bitmap with a bit per `1 << grain` bytes would have to be marked thread by thread, or row by row.
    #[inline]
    pub fn suits(pattern: &Pattern, grain: u32) -> bool {
        matches!(pattern.layout(), Layout::Strided { dx, .. } if dx == 0 || dx >> grain > 32)
    }

    pub fn new(pattern: &Pattern, block: u64) -> Option<Self> {
        Stripe::of(pattern).map(|stripe| Self { block, lanes: pattern.lanes().clone(), stripe })
    }

    /// Takes in an access if it leaves no gap, and returns whether it did.
    #[inline]
    pub fn extend(&mut self, pattern: &Pattern, block: u64) -> bool {
        let Some(next) = Stripe::of(pattern) else { return false };
        let Some(both) = self.stripe.join(next) else { return false };
        let Stripe { start, end, .. } = self.stripe;
        let goes_on = block == self.block
            && (start..=end.min(start + MAX_BYTES)).contains(&next.start)
            && self.lanes == *pattern.lanes();
        if goes_on {
            self.stripe = both;
        }
        goes_on
    }

    pub fn pattern<'a>(&'a self, geometry: &'a Geometry) -> Pattern<'a> {
        Pattern::recalled(&self.lanes, geometry, self.stripe.layout(), self.stripe.size())
    }
}
