//! The accesses of a block since its last barrier, kept as patterns for as long as those plainly cannot race. Most
//! kernels never get further, and so never pay for a shadow per word.
//!
//! Two accesses are cleared if their spans or their columns are apart, if they interleave, if one thread makes both, or if
//! the stripe around both gives each thread bytes of its own. Anything else is doubted, and the region's accesses are handed
//! on. A guessing run leaves scattered reads unrecorded, and asks for another run if a write to their region
//! follows.

use super::shadow::Context;
use emulator::{AccessKind, Geometry, LaneSet, Layout, Pattern, Strength, Stripe};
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
enum Area {
    Strided(Stripe),
    /// `first` is where its offsets start in `Epoch::offsets`.
    Scattered {
        origin: u64,
        first: usize,
    },
}

struct Record {
    lanes: LaneSet,
    place: Area,
    size: u32,
    span: Range<u64>,
    /// Around this record and all before it in its list.
    hull: Range<u64>,
    context: Context,
}

/// Where a region's accesses lie, while they all have the same strides.
#[derive(Clone, Copy, Default)]
enum Spread {
    #[default]
    Empty,
    Within(Stripe),
    Mixed,
}

impl Spread {
    #[inline]
    fn with(self, stripe: Option<Stripe>) -> Self {
        match (self, stripe) {
            (Self::Empty, Some(stripe)) => Self::Within(stripe),
            (Self::Within(known), Some(stripe)) => known.join(stripe).map_or(Self::Mixed, Self::Within),
            _ => Self::Mixed,
        }
    }

    /// The few threads that take a branch still keep to their own bytes, though their access has strides of its own.
    #[inline]
    fn adapt(self, stripe: Stripe, lanes: &LaneSet, geometry: &Geometry) -> Stripe {
        let Self::Within(known) = self else { return stripe };
        let adapted = stripe.shift_from(known).is_none().then(|| stripe.like(known, lanes, geometry));
        adapted.filter(|&own| self.with(Some(own)).is_private(geometry)).unwrap_or(stripe)
    }

    fn is_private(self, geometry: &Geometry) -> bool {
        matches!(self, Self::Within(stripe) if stripe.is_private(geometry))
    }
}

#[derive(Default)]
struct Log {
    region: u64,
    spread: Spread,
    /// By class.
    records: [Vec<Record>; 3],
    /// A bit for each class of which accesses went unrecorded, on the guess that nothing would conflict with them.
    skipped: u8,
    /// Accesses went unrecorded for lack of room, while each thread had bytes of its own.
    overflowed: bool,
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

fn is_single(lanes: &LaneSet) -> bool {
    lanes.first() == lanes.last()
}

impl Record {
    fn stripe(&self) -> Option<Stripe> {
        if let Area::Strided(stripe) = self.place { Some(stripe) } else { None }
    }

    fn cannot_race(&self, (pattern, stripe): (&Pattern, Option<Stripe>), geometry: &Geometry) -> bool {
        let is_beside = || self.stripe().zip(stripe).is_some_and(|(own, other)| own.is_beside(other, geometry));
        if !overlap(&self.span, &pattern.span()) || is_beside() {
            return true;
        }
        let is_private = match self.stripe().and_then(|own| own.join(stripe?)) {
            Some(both) if both.dx != 0 => both.is_private(geometry),
            _ => is_single(&self.lanes) && self.lanes == *pattern.lanes(),
        };
        is_private || self.stripe().zip(stripe).is_some_and(|(own, other)| own.interleaves(other))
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
                (log.region, log.spread, log.skipped) = (region, Spread::Empty, 0);
                (log.overflowed, log.spilled) = (false, false);
                log.records.iter_mut().for_each(Vec::clear);
                self.used += 1;
                self.used - 1
            })
        })
    }

    /// Leaves a region's reads unrecorded until the next barrier, unless it has been changed since the last.
    pub fn skips_reads(&mut self, region: u64) -> bool {
        let Some(log) = self.find(region).map(|log| &mut self.logs[log]) else { return false };
        let is_unchanged =
            !log.spilled && log.skipped & !(1 << READS) == 0 && log.records[WRITES..].iter().all(Vec::is_empty);
        log.skipped |= u8::from(is_unchanged) << READS;
        is_unchanged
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
        let stripe = Stripe::of(pattern).map(|own| log.spread.adapt(own, pattern.lanes(), geometry));
        let (span, layout) = (pattern.span(), stripe.map_or(pattern.layout(), |own| own.layout()));
        let private = || pattern.ascends() || stripe.is_some_and(|stripe| stripe.is_private(geometry));
        if log.skipped & opposed != 0 || class == WRITES && !private() && !is_single(pattern.lanes()) {
            return Admission::Unsure;
        }
        log.spread = log.spread.with(stripe);
        let compared = if log.spread.is_private(geometry) { 0 } else { opposed };
        if log.overflowed && compared != 0 {
            return Admission::Unsure;
        }
        for (_, records) in log.records.iter().enumerate().filter(|(other, _)| compared >> other & 1 == 1) {
            let mut near = records.iter().rev().take_while(|record| overlap(&record.hull, &span)).enumerate();
            if !near.all(|(count, record)| count < MAX_COMPARED && record.cannot_race((pattern, stripe), geometry)) {
                return Admission::Unsure;
            }
        }
        let records = &mut log.records[class];
        let full = records.len() >= MAX_RECORDS || self.offsets.len() >= MAX_OFFSETS;
        let place = match layout {
            _ if guesses && full && compared == 0 => {
                log.overflowed = true;
                return Admission::Safe;
            }
            _ if guesses && class != WRITES && (full || matches!(layout, Layout::Scattered { .. })) => {
                log.skipped |= 1 << class;
                return Admission::Safe;
            }
            _ if full => return Admission::Unsure,
            Layout::Strided { start, dx, dy } => {
                Area::Strided(Stripe { dx, dy, start, end: start + i64::from(pattern.size()) })
            }
            Layout::Scattered { origin, offsets } => {
                self.offsets.extend(offsets);
                Area::Scattered { origin, first: self.offsets.len() - offsets.len() }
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
                Area::Strided(stripe) => stripe.layout(),
                Area::Scattered { origin, first } => Layout::Scattered { origin, offsets: &self.offsets[first..] },
            };
            take(&Pattern::recalled(&record.lanes, geometry, layout, record.size), record.span.end, &record.context);
        }
        log.skipped == 0 && !log.overflowed
    }
}
