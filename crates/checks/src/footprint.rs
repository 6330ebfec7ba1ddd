//! The bytes that a launch has read, written and updated, for races with other streams and with the host.
//!
//! Each core keeps a bitmap for each object and kind of access. Where one is full, further accesses cost nothing.

use crate::{Footprinted, Touched};
use emulator::{
    Access, AccessKind, DeviceMemory, Launch, Object, Objection, Observer, Order, Region, Scope, SiteId, Strength,
    Walk, push_runs, words_of,
};
use rustc_hash::FxHashMap;

const KINDS: [AccessKind; 3] = [AccessKind::Read, AccessKind::Write, AccessKind::Atomic];
const PAGE_WORDS: usize = 256;

/// Of one object and kind.
struct Area {
    site: SiteId,
    strong: bool,
    pages: Vec<Option<Box<[u64; PAGE_WORDS]>>>,
    /// The words before this one are full.
    full_words: usize,
}

impl Area {
    #[inline(always)]
    fn set(&mut self, word: u64, bits: u64) {
        let page = word as usize / PAGE_WORDS;
        match self.pages.get_mut(page) {
            Some(Some(words)) => words[word as usize % PAGE_WORDS] |= bits,
            _ => self.add_page(page)[word as usize % PAGE_WORDS] |= bits,
        }
    }

    #[cold]
    fn add_page(&mut self, page: usize) -> &mut [u64; PAGE_WORDS] {
        self.pages.resize(self.pages.len().max(page + 1), None);
        self.pages[page].get_or_insert_with(|| Box::new([0; PAGE_WORDS]))
    }

    fn words(&self) -> impl Iterator<Item = (u64, u64)> {
        let pages =
            self.pages.iter().zip((0..).step_by(PAGE_WORDS)).filter_map(|(page, first)| Some((page.as_ref()?, first)));
        pages.flat_map(|(words, first)| (first..).zip(words.iter().copied()))
    }

    /// How many of the first bits are set.
    #[inline]
    fn full_bits(&mut self) -> u64 {
        let word = |index: usize| Some(self.pages.get(index / PAGE_WORDS)?.as_ref()?[index % PAGE_WORDS]);
        let full_words = (self.full_words..).find(|&index| word(index) != Some(u64::MAX)).unwrap_or(0);
        let bits = full_words as u64 * 64 + u64::from(word(full_words).unwrap_or(0).trailing_ones());
        self.full_words = full_words;
        bits
    }
}

pub(crate) struct Footprint {
    /// A bit stands for `1 << grain` bytes.
    grain: u32,
    wanted: Footprinted,
    /// By object, and by place in `KINDS`.
    areas: FxHashMap<(u64, usize), Area>,
}

impl Footprint {
    pub fn new(launch: &Launch, wanted: Footprinted) -> Self {
        Self { grain: launch.kernel.finest_grain(false), wanted, areas: FxHashMap::default() }
    }

    #[inline]
    fn concerns(&self, object: &Object) -> bool {
        self.wanted == Footprinted::Everything || self.wanted == Footprinted::HostVisible && object.is_host_visible()
    }

    /// An atomic counts as a write unless it is atomic across the whole device.
    #[inline]
    fn area(&mut self, region: Region, (kind, order, site): (AccessKind, Order, SiteId)) -> Option<&mut Area> {
        let Region::Global(object) = region else { return None };
        self.concerns(object).then_some(())?;
        let kind = match kind {
            AccessKind::Read => 0,
            AccessKind::Atomic if order.strength == Strength::Atomic && order.scope == Scope::Device => 2,
            _ => 1,
        };
        let new = || Area { site, strong: false, pages: Vec::new(), full_words: 0 };
        let area = self.areas.entry((object.id(), kind)).or_insert_with(new);
        area.site = area.site.min(site);
        area.strong |= matches!(order.strength, Strength::Volatile | Strength::Atomic);
        Some(area)
    }

    pub fn merge(mut self, other: Self) -> Self {
        for (key, theirs) in other.areas {
            let Some(mine) = self.areas.get_mut(&key) else {
                self.areas.insert(key, theirs);
                continue;
            };
            (mine.site, mine.strong) = (mine.site.min(theirs.site), mine.strong | theirs.strong);
            theirs.words().for_each(|(word, bits)| mine.set(word, bits));
        }
        self
    }

    pub fn finish(self, memory: &DeviceMemory) -> Vec<Touched> {
        let mut areas = Vec::from_iter(self.areas);
        areas.sort_unstable_by_key(|(key, _)| *key);
        let touched = |((id, kind), area): ((u64, usize), Area)| {
            let (object, mut ranges) = (memory.object(id).clone(), Vec::new());
            area.words().for_each(|(word, bits)| push_runs(&mut ranges, word * 64, bits));
            for range in &mut ranges {
                *range = range.start << self.grain..(range.end << self.grain).min(object.size());
            }
            Touched { object, kind: KINDS[kind], site: area.site, strong: area.strong, ranges }
        };
        areas.into_iter().map(touched).collect()
    }
}

impl Observer for Footprint {
    fn detail(&self) -> emulator::Detail {
        emulator::Detail::Novelties
    }

    #[inline]
    fn access(&mut self, access: &Access, _: &mut Vec<Objection>) {
        let grain = self.grain;
        if let Some(area) = self.area(access.region, (access.kind, access.order, access.site))
            && access.pattern.span().end > area.full_bits() << grain
        {
            access.pattern.for_each_word(grain, |word, bits| area.set(word, bits));
        }
    }

    fn walk(&mut self, walk: &Walk) -> usize {
        let grain = self.grain;
        if let Some(area) = self.area(walk.region, (walk.kind, walk.order, walk.site)) {
            for range in walk.ranges {
                words_of(range.start >> grain..((range.end - 1) >> grain) + 1, &mut |word, bits| area.set(word, bits));
            }
        }
        0
    }

    fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool {
        let (grain, is_wanted) = (self.grain, self.concerns(object));
        // The finding names the first site, so a waiver must not hide an earlier one.
        let is_full = |area: &mut Area| area.site <= site && area.full_bits() << grain >= object.size();
        !is_wanted || self.areas.get_mut(&(object.id(), 0)).is_some_and(is_full)
    }

    fn waives_repeats(&mut self, steps: &[(&Object, i64)], _: u64) -> bool {
        !steps.iter().any(|(object, _)| self.concerns(object))
    }

    fn forget(&mut self, object: &Object) {
        (0..KINDS.len()).for_each(|kind| _ = self.areas.remove(&(object.id(), kind)));
    }
}
