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

/// A set of operations that are certain to have finished: the latest of each lane that has any, in the order of the lanes.
#[derive(Clone, Debug, Default)]
pub struct Clock(SmallVec<[Stamp; 4]>);

impl Clock {
    #[inline]
    fn find(&self, lane: usize) -> Result<usize, usize> {
        // A clock that follows all work has every lane.
        if self.0.get(lane).is_some_and(|own| own.lane == lane) {
            Ok(lane)
        } else {
            self.0.binary_search_by_key(&lane, |own| own.lane)
        }
    }

    #[inline]
    pub fn covers(&self, stamp: Stamp) -> bool {
        self.find(stamp.lane).is_ok_and(|at| self.0[at].tick >= stamp.tick)
    }

    pub fn includes(&self, other: &Clock) -> bool {
        other.0.iter().all(|&stamp| self.covers(stamp))
    }

    pub fn add(&mut self, stamp: Stamp) {
        match self.find(stamp.lane) {
            Ok(at) => self.0[at] = self.0[at].max(stamp),
            Err(at) => self.0.insert(at, stamp),
        }
    }

    pub fn join(&mut self, other: &Clock) {
        if other.0.len() > self.0.len() {
            let own = std::mem::replace(self, other.clone());
            return self.join(&own);
        }
        other.0.iter().for_each(|&stamp| self.add(stamp));
    }

    /// What it has that `known` has not.
    pub fn beyond(&self, known: &Clock) -> Clock {
        Clock(self.0.iter().copied().filter(|&stamp| !known.covers(stamp)).collect())
    }
}

#[derive(Default)]
pub struct Timeline {
    /// By lane.
    latest_ticks: Vec<u64>,
    /// What the host has waited for. How host threads order themselves is not seen, so they all share it.
    pub host: Clock,
}

impl Timeline {
    /// Stamps an operation that follows `clock`, and adds it to `clock`.
    pub fn advance(&mut self, clock: &mut Clock) -> Stamp {
        let followed = clock.0.iter().find(|end| self.latest_ticks[end.lane] == end.tick).map(|end| end.lane);
        let lane = followed.unwrap_or_else(|| {
            self.latest_ticks.push(0);
            self.latest_ticks.len() - 1
        });
        self.latest_ticks[lane] += 1;
        let stamp = Stamp { lane, tick: self.latest_ticks[lane] };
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
