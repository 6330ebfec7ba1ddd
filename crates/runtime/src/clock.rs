//! Vector clocks over device work.
//!
//! A lane is a chain of operations, each ordered after the one before. An operation joins the first lane whose end it
//! follows, so there are about as many lanes as things that may run at once, however many streams and graphs there are.

use smallvec::SmallVec;

/// One operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    lane: usize,
    tick: u64,
}

impl Stamp {
    pub fn lane(self) -> usize {
        self.lane
    }
}

/// A set of operations that are certain to have finished.
#[derive(Clone, Debug, Default)]
pub struct Clock(SmallVec<[u64; 6]>);

impl Clock {
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.0.get(stamp.lane).is_some_and(|tick| *tick >= stamp.tick)
    }

    pub fn includes(&self, other: &Clock) -> bool {
        other.stamps().all(|stamp| stamp.tick == 0 || self.covers(stamp))
    }

    pub fn add(&mut self, stamp: Stamp) {
        if self.0.len() <= stamp.lane {
            self.0.resize(stamp.lane + 1, 0);
        }
        self.0[stamp.lane] = self.0[stamp.lane].max(stamp.tick);
    }

    pub fn join(&mut self, other: &Clock) {
        other.stamps().for_each(|stamp| self.add(stamp));
    }

    fn stamps(&self) -> impl Iterator<Item = Stamp> {
        self.0.iter().enumerate().map(|(lane, &tick)| Stamp { lane, tick })
    }
}

#[derive(Default)]
pub struct Timeline {
    latest: Clock,
    /// What the host has waited for. How host threads order themselves is not seen, so they all share it.
    pub host: Clock,
}

impl Timeline {
    /// Stamps an operation that follows `clock`, and adds it to `clock`.
    pub fn advance(&mut self, clock: &mut Clock) -> Stamp {
        let followed = self.latest.stamps().find(|end| clock.covers(*end));
        let end = followed.unwrap_or(Stamp { lane: self.latest.0.len(), tick: 0 });
        let stamp = Stamp { tick: end.tick + 1, ..end };
        self.latest.add(stamp);
        clock.add(stamp);
        stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_agree_with_reachability_in_random_graphs() {
        let mut seed = 1u64;
        let mut random = |below: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) as usize % below
        };
        for _ in 0..50 {
            let mut timeline = Timeline::default();
            let mut done: Vec<(Stamp, Clock, u64)> = Vec::new();
            for index in 0..64 {
                let (mut clock, mut ancestors) = (Clock::default(), 0u64);
                for _ in 0..random(3).min(index) {
                    let parent = random(index);
                    clock.join(&done[parent].1);
                    ancestors |= done[parent].2 | 1 << parent;
                }
                let stamp = timeline.advance(&mut clock);
                for (earlier, (other, ..)) in done.iter().enumerate() {
                    assert_eq!(clock.covers(*other), ancestors >> earlier & 1 == 1);
                }
                done.push((stamp, clock, ancestors));
            }
        }
    }

    #[test]
    fn a_chain_needs_one_lane() {
        let (mut timeline, mut clock) = (Timeline::default(), Clock::default());
        assert!((0..100).all(|_| timeline.advance(&mut clock).lane == 0));
    }
}
