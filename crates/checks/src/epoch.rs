//! The accesses of a block since its last barrier, kept as patterns for as long as those plainly cannot race. Most
//! kernels never get further, and so never pay for a shadow per word.

use crate::shadow::Context;
use emulator::{AccessKind, Geometry, LaneSet, Layout, Pattern, Strength};
use std::ops::Range;

/// Past any of these limits, a region goes to the shadow.
const MAX_REGIONS: usize = 32;
const MAX_RECORDS: usize = 1 << 15;
const MAX_OFFSETS: usize = 1 << 20;
const MAX_COMPARED: usize = 64;

const READS: usize = 0;
const WRITES: usize = 1;
const ATOMICS: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Strided {
        start: i64,
        dx: i64,
        dy: i64,
    },
    /// `first` is where its offsets start in `Epoch::offsets`.
    Scattered {
        origin: u64,
        first: usize,
    },
}

struct Record {
    lanes: LaneSet,
    place: Place,
    size: u32,
    span: Range<u64>,
    /// Around this record and all before it in its list.
    hull: Range<u64>,
    context: Context,
}

/// Where a region's accesses lie, while they all have the same strides.
#[derive(Clone, Copy, Default)]
enum Stripe {
    #[default]
    Empty,
    /// The bounds are those of the first thread's bytes.
    Within {
        dx: i64,
        dy: i64,
        start: i64,
        end: i64,
    },
    Mixed,
}

impl Stripe {
    #[inline]
    fn with(self, pattern: &Pattern) -> Self {
        let Layout::Strided { start, dx, dy } = pattern.layout() else { return Self::Mixed };
        let end = start + i64::from(pattern.size());
        match self {
            Self::Empty => Self::Within { dx, dy, start, end },
            Self::Within { dx: known_dx, dy: known_dy, start: low, end: high } if (dx, dy) == (known_dx, known_dy) => {
                Self::Within { dx, dy, start: start.min(low), end: end.max(high) }
            }
            _ => Self::Mixed,
        }
    }

    fn is_private(self, geometry: &Geometry) -> bool {
        matches!(self, Self::Within { dx, dy, start, end } if is_private(dx, dy, start.abs_diff(end), geometry))
    }
}

#[derive(Default)]
struct Log {
    region: u64,
    stripe: Stripe,
    /// By class.
    records: [Vec<Record>; 3],
    /// A bit for each class of which accesses went unrecorded, on the guess that nothing would conflict with them.
    skipped: u8,
    spilled: bool,
}

#[derive(Default)]
pub(crate) struct Epoch {
    /// Those from `used` on are spare.
    logs: Vec<Log>,
    used: usize,
    offsets: Vec<u32>,
}

pub(crate) enum Admission {
    Safe,
    /// The access must go to the shadow, after those from `Epoch::spill`.
    Unsure,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

/// Whether `size` bytes at each thread's place belong to that thread alone.
fn is_private(dx: i64, dy: i64, size: u64, geometry: &Geometry) -> bool {
    let (dx, dy, width) = (dx.unsigned_abs(), dy.unsigned_abs(), u64::from(geometry.shape[0]));
    let rows = u64::from(geometry.shape[1] * geometry.shape[2]);
    dx >= size && dy >= dx * (width - 1) + size || dy >= size && dx >= dy * (rows - 1) + size
}

fn is_single(lanes: &LaneSet) -> bool {
    lanes.first() == lanes.last()
}

impl Record {
    fn cannot_race(&self, pattern: &Pattern, geometry: &Geometry) -> bool {
        match (self.place, pattern.layout()) {
            _ if !overlap(&self.span, &pattern.span()) => true,
            (Place::Strided { start, dx, dy }, Layout::Strided { start: other, dx: other_dx, dy: other_dy })
                if (dx, dy) == (other_dx, other_dy) && dx != 0 =>
            {
                let both = (start + i64::from(self.size)).max(other + i64::from(pattern.size())) - start.min(other);
                is_private(dx, dy, both as u64, geometry)
            }
            _ => is_single(&self.lanes) && self.lanes == *pattern.lanes(),
        }
    }
}

impl Epoch {
    #[inline]
    pub fn clear(&mut self) {
        self.used = 0;
        self.offsets.clear();
    }

    #[inline]
    fn find(&mut self, region: u64) -> Option<usize> {
        self.logs[..self.used].iter().position(|log| log.region == region).or_else(|| {
            (self.used < MAX_REGIONS).then(|| {
                self.logs.resize_with(self.logs.len().max(self.used + 1), Log::default);
                let log = &mut self.logs[self.used];
                (log.region, log.stripe, log.skipped, log.spilled) = (region, Stripe::Empty, 0, false);
                log.records.iter_mut().for_each(Vec::clear);
                self.used += 1;
                self.used - 1
            })
        })
    }

    /// With `guesses`, scattered reads and atomics are not recorded while nothing conflicts with them.
    #[inline]
    pub fn admit(
        &mut self,
        region: u64,
        pattern: &Pattern,
        context: &Context,
        geometry: &Geometry,
        guesses: bool,
    ) -> Admission {
        let Some(log) = self.find(region).map(|log| &mut self.logs[log]).filter(|log| !log.spilled) else {
            return Admission::Unsure;
        };
        let (class, opposed) = match context.kind {
            AccessKind::Read => (READS, 0b110),
            _ if context.order.strength == Strength::Atomic => (ATOMICS, 0b011),
            _ => (WRITES, 0b111),
        };
        let (span, layout) = (pattern.span(), pattern.layout());
        let private = || {
            pattern.ascends()
                || matches!(layout, Layout::Strided { dx, dy, .. } if is_private(dx, dy, pattern.size().into(), geometry))
        };
        if log.skipped & opposed != 0 || class == WRITES && !private() && !is_single(pattern.lanes()) {
            return Admission::Unsure;
        }
        log.stripe = log.stripe.with(pattern);
        let compared = if log.stripe.is_private(geometry) { 0 } else { opposed };
        for (_, records) in log.records.iter().enumerate().filter(|(other, _)| compared >> other & 1 == 1) {
            let mut near = records.iter().rev().take_while(|record| overlap(&record.hull, &span)).enumerate();
            if !near.all(|(count, record)| count < MAX_COMPARED && record.cannot_race(pattern, geometry)) {
                return Admission::Unsure;
            }
        }
        let records = &mut log.records[class];
        let full = records.len() >= MAX_RECORDS || self.offsets.len() >= MAX_OFFSETS;
        let place = match layout {
            _ if guesses && class != WRITES && (full || matches!(layout, Layout::Scattered { .. })) => {
                log.skipped |= 1 << class;
                return Admission::Safe;
            }
            _ if full => return Admission::Unsure,
            Layout::Strided { start, dx, dy } => Place::Strided { start, dx, dy },
            Layout::Scattered { origin, offsets } => {
                self.offsets.extend(offsets);
                Place::Scattered { origin, first: self.offsets.len() - offsets.len() }
            }
        };
        let repeats =
            |record: &Record| record.place == place && record.context == *context && record.lanes == *pattern.lanes();
        if !records.iter().rev().take(2).any(repeats) {
            let hull = records
                .last()
                .map_or(span.clone(), |last| last.hull.start.min(span.start)..last.hull.end.max(span.end));
            records.push(Record {
                lanes: pattern.lanes().clone(),
                place,
                size: pattern.size(),
                span,
                hull,
                context: *context,
            });
        }
        Admission::Safe
    }

    /// Hands over a region's records, oldest first, and takes no more for it. Returns false if some were skipped.
    /// With each pattern comes the end of its bytes.
    pub fn spill(&mut self, region: u64, geometry: &Geometry, mut take: impl FnMut(&Pattern, u64, &Context)) -> bool {
        let Some(log) = self.find(region).map(|log| &mut self.logs[log]).filter(|log| !log.spilled) else {
            return true;
        };
        log.spilled = true;
        let mut records: Vec<&Record> =
            [WRITES, ATOMICS, READS].iter().flat_map(|&class| &log.records[class]).collect();
        records.sort_by_key(|record| record.context.time);
        for record in records {
            let layout = match record.place {
                Place::Strided { start, dx, dy } => Layout::Strided { start, dx, dy },
                Place::Scattered { origin, first } => Layout::Scattered { origin, offsets: &self.offsets[first..] },
            };
            take(&Pattern::recalled(&record.lanes, geometry, layout, record.size), record.span.end, &record.context);
        }
        log.skipped == 0
    }
}
