//! Tells cheaply whether two blocks may have raced: by their territories, or else by bitmaps of what has been read,
//! written and updated, by this block and by earlier ones. Each core has its own, and they are intersected when the
//! launch ends.
//!
//! It knows no order between blocks, so any shared byte is a doubt. It may skip the accesses that a guess from the
//! kernel's code calls harmless, but still notes their kind and object, and `verdict` rejects a guess that proved wrong.

use super::territory::Territory;
use super::walk::RowWalk;
use super::{Needs, Options, Scrutiny, Touched};
use emulator::{
    Access, AccessKind, DeviceMemory, Geometry, Launch, Object, Order, Pattern, Scope, Shortcut, ShortcutCounts,
    SiteId, Strength, push_runs,
};
use rustc_hash::FxHashMap;
use std::sync::{Mutex, PoisonError};

const READ: usize = 0;
const WRITE: usize = 1;
/// Accesses that are atomic across the whole device.
const ATOMIC: usize = 2;
/// For each class, a bit for each class that can race with it.
const CONFLICTS: [u8; 3] = [0b110, 0b111, 0b011];

/// A footprint needs atomic loads and stores as the reads and writes that they are.
fn class_of(kind: AccessKind, order: &Order, for_footprint: bool) -> usize {
    match kind {
        _ if order.strength == Strength::Atomic
            && order.scope == Scope::Device
            && (kind == AccessKind::Atomic || !for_footprint) =>
        {
            ATOMIC
        }
        AccessKind::Read => READ,
        _ => WRITE,
    }
}

/// 64 grains of memory.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Cell {
    block: u64,
    current: [u64; 3],
    earlier: [u64; 3],
}

impl Cell {
    fn all(&self) -> [u64; 3] {
        std::array::from_fn(|class| self.current[class] | self.earlier[class])
    }
}

#[inline(always)]
fn opposing(marks: &[u64; 3], class: usize) -> u64 {
    marks[WRITE] | if class == READ { 0 } else { marks[READ] } | if class == ATOMIC { 0 } else { marks[ATOMIC] }
}

const CELLS: usize = 64;
type Page = Box<[Cell; CELLS]>;

/// Pages outlive launches, since fresh memory costs more than clearing them.
static SPARE_PAGES: Mutex<Vec<Page>> = Mutex::new(Vec::new());

/// Sets of classes, a bit each.
#[derive(Clone, Copy)]
struct Usage {
    tracked: u8,
    seen: u8,
    strong: u8,
    sites: [SiteId; 3],
    /// The page last used, and its entry of `Screen::pages`.
    recent: (u64, usize),
}

/// How the places of accesses are kept.
#[derive(Clone, Copy)]
enum Record {
    Bitmaps,
    /// With a block's width and its number of rows.
    Territories([u64; 2]),
    /// A shadow has them.
    Elsewhere,
}

pub(crate) struct Screen {
    grain: u32,
    for_footprint: bool,
    /// For objects that are not in `objects` yet.
    tracked_by_default: u8,
    objects: FxHashMap<u64, Usage>,
    /// By object and page number.
    index: FxHashMap<(u64, u64), usize>,
    pages: Vec<Page>,
    spare: Vec<Page>,
    /// By object and class: accesses that are not in the bitmaps yet.
    walks: FxHashMap<(u64, usize), RowWalk>,
    pub overlap: bool,
    record: Record,
    territories: FxHashMap<u64, Territory>,
    /// Two blocks' territories may overlap.
    pub contested: bool,
    is_exact: bool,
    pub shortcuts: ShortcutCounts,
}

impl Usage {
    fn new(tracked: u8) -> Self {
        Self { tracked, seen: 0, strong: 0, sites: [SiteId(u32::MAX); 3], recent: (u64::MAX, 0) }
    }

    #[inline]
    fn note(&mut self, class: usize, site: SiteId) {
        (self.seen, self.sites[class]) = (self.seen | 1 << class, self.sites[class].min(site));
    }
}

impl Screen {
    /// Given a guess at the launch's accesses, it tracks only those which that guess says could conflict.
    pub fn new(launch: &Launch, options: Options, needs: Needs, guess: Option<&[(u64, AccessKind, Order)]>) -> Self {
        /// Learning that bitmaps are needed wastes a few blocks.
        const WORTH_A_TRY: u64 = 64;
        let for_footprint = options.footprint;
        let [width, height, depth] = launch.block.map(u64::from);
        let (record, always_tracked) = match needs.scrutiny {
            _ if for_footprint => (Record::Bitmaps, 1 << WRITE),
            Scrutiny::Precise => (Record::Elsewhere, 1 << WRITE | 1 << ATOMIC),
            _ if needs.bitmaps || launch.blocks() < WORTH_A_TRY => (Record::Bitmaps, 1 << WRITE),
            _ => (Record::Territories([width, height * depth]), 1 << WRITE),
        };
        let mut objects = FxHashMap::default();
        for (object, kind, order) in guess.unwrap_or_default() {
            objects.entry(*object).or_insert(Usage::new(always_tracked)).tracked |=
                CONFLICTS[class_of(*kind, order, false)];
        }
        let tracked_by_default = if guess.is_some() { always_tracked } else { 0b111 };
        Self {
            grain: launch.kernel.finest_grain(!for_footprint),
            for_footprint,
            tracked_by_default,
            objects,
            index: FxHashMap::default(),
            pages: Vec::new(),
            spare: Vec::new(),
            walks: FxHashMap::default(),
            overlap: false,
            record,
            territories: FxHashMap::default(),
            contested: false,
            is_exact: options.exact,
            shortcuts: ShortcutCounts::default(),
        }
    }

    /// Returns whether the access is tracked. If not, nothing in the launch conflicts with it, or `verdict` says so.
    #[inline]
    pub fn mark(&mut self, object: &Object, access: &Access, block: u64, geometry: &Geometry) -> bool {
        let class = class_of(access.kind, &access.order, self.for_footprint);
        let usage = self.objects.entry(object.id()).or_insert(Usage::new(self.tracked_by_default));
        usage.note(class, access.site);
        usage.strong |= u8::from(matches!(access.order.strength, Strength::Volatile | Strength::Atomic)) << class;
        if usage.tracked >> class & 1 == 0 {
            self.shortcuts.note(Shortcut::Guess);
            return false;
        }
        let may_be_stale = access.order.read_only && usage.seen != 1 << READ;
        match self.record {
            Record::Bitmaps if may_be_stale => {
                self.end_walks(geometry);
                self.enter::<true>((object.id(), class), access.pattern, block);
                return true;
            }
            Record::Bitmaps if self.is_exact => {}
            Record::Bitmaps => self.shortcuts.note(Shortcut::Bitmap),
            Record::Territories(shape) => {
                self.shortcuts.note(Shortcut::Territory);
                let territory = self.territories.entry(object.id()).or_default();
                territory.claim(access.pattern, shape, block);
                // Only bitmaps show whether the block has written these very bytes.
                territory.contested |= may_be_stale;
                self.contested |= territory.contested;
                return true;
            }
            Record::Elsewhere => return true,
        }
        let key = (object.id(), class);
        if self.is_exact || access.agent.is_some() || !RowWalk::suits(access.pattern, self.grain) {
            self.enter::<false>(key, access.pattern, block);
        } else if self.walks.get_mut(&key).is_some_and(|walk| walk.extend(access.pattern, block)) {
            self.shortcuts.note(Shortcut::RowWalk);
        } else if let Some(ended) = RowWalk::new(access.pattern, block).and_then(|walk| self.walks.insert(key, walk)) {
            self.enter::<false>(key, &ended.pattern(geometry), ended.block);
        }
        true
    }

    /// Adds an access to the bitmaps. A read through the read-only cache conflicts with its own block's writes too.
    fn enter<const CACHED: bool>(&mut self, (object, class): (u64, usize), pattern: &Pattern, block: u64) {
        let usage = self.objects.entry(object).or_insert(Usage::new(self.tracked_by_default));
        let (mut recent, mut overlap) = (usage.recent, 0);
        let (index, pages, spare) = (&mut self.index, &mut self.pages, &mut self.spare);
        pattern.for_each_word(self.grain, |word, bits| {
            let page = word / CELLS as u64;
            if page != recent.0 {
                recent = (page, *index.entry((object, page)).or_insert_with(|| add_page(pages, spare)));
            }
            let cell = &mut pages[recent.1][word as usize % CELLS];
            if cell.block != block {
                *cell = Cell { block, current: [0; 3], earlier: cell.all() };
            }
            overlap |= opposing(&if CACHED { cell.all() } else { cell.earlier }, class) & bits;
            cell.current[class] |= bits;
        });
        usage.recent = recent;
        self.overlap |= overlap != 0;
    }

    /// Returns whether reads of the object are untracked, and if so takes them as seen.
    pub fn waives_reads(&mut self, object: &Object, site: SiteId) -> bool {
        let usage = self.objects.entry(object.id()).or_insert(Usage::new(self.tracked_by_default));
        (usage.tracked >> READ & 1 == 0).then(|| usage.note(READ, site)).is_some()
    }

    /// Marks the `blocks` blocks after `block` as doing what it did, a step further each. Returns false if it cannot.
    pub fn repeat(&mut self, steps: &[(&Object, i64)], block: u64, blocks: u64) -> bool {
        let can_repeat = |(object, step): &(&Object, i64)| {
            self.territories.get(&object.id()).is_none_or(|territory| territory.can_repeat(block, *step))
        };
        if !matches!(self.record, Record::Territories(_)) || !steps.iter().all(can_repeat) {
            return false;
        }
        for (object, step) in steps {
            if let Some(territory) = self.territories.get_mut(&object.id()) {
                territory.repeat(block, *step, blocks);
                self.contested |= territory.contested;
            }
        }
        true
    }

    /// Call it before another block runs, or this one's late marks would seem to race with its early ones.
    #[inline]
    pub fn end_walks(&mut self, geometry: &Geometry) {
        if !self.walks.is_empty() {
            let mut walks = std::mem::take(&mut self.walks);
            walks.drain().for_each(|(key, walk)| self.enter::<false>(key, &walk.pattern(geometry), walk.block));
            self.walks = walks;
        }
    }

    /// Call it when the core's last block has ended.
    pub fn settle(&mut self, geometry: &Geometry) {
        self.end_walks(geometry);
        self.territories.values_mut().for_each(Territory::close);
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        self.overlap |= other.overlap;
        self.shortcuts += other.shortcuts;
        for (id, theirs) in other.territories.drain() {
            self.territories.entry(id).or_default().absorb(theirs);
        }
        for (&id, theirs) in &other.objects {
            let usage = self.objects.entry(id).or_insert(*theirs);
            usage.seen |= theirs.seen;
            usage.strong |= theirs.strong;
            usage.sites = std::array::from_fn(|class| usage.sites[class].min(theirs.sites[class]));
        }
        let mut pages: Vec<Option<Page>> = other.pages.drain(..).map(Some).collect();
        for (key, page) in other.index.iter().filter_map(|(&key, &page)| Some((key, pages[page].take()?))) {
            let Some(&mine) = self.index.get(&key) else {
                self.index.insert(key, self.pages.len());
                self.pages.push(page);
                continue;
            };
            for (mine, theirs) in self.pages[mine].iter_mut().zip(page.iter().map(Cell::all)) {
                let marks = mine.all();
                self.overlap |= (0..3).any(|class| opposing(&marks, class) & theirs[class] != 0);
                mine.earlier = std::array::from_fn(|class| marks[class] | theirs[class]);
            }
            self.spare.push(page);
        }
        self
    }

    /// The least with which this launch can be judged.
    pub fn verdict(&self) -> Needs {
        let misjudged = |usage: &Usage| {
            (0..3).any(|class| (usage.seen & !usage.tracked) >> class & 1 == 1 && usage.seen & CONFLICTS[class] != 0)
        };
        let surprises = self.objects.values().any(misjudged);
        let needs = Needs::of(match (self.overlap, surprises) {
            (true, _) => Scrutiny::Precise,
            (_, true) => Scrutiny::Thorough,
            _ => Scrutiny::Guess,
        });
        let bitmaps = needs.bitmaps || self.territories.values().any(|territory| territory.contested);
        Needs { bitmaps, surprises, ..needs }
    }

    pub fn footprint(&self, memory: &DeviceMemory) -> Vec<Touched> {
        let mut keys: Vec<_> = self.index.iter().map(|(&key, &page)| (key, &self.pages[page])).collect();
        keys.sort_unstable_by_key(|(key, _)| *key);
        let mut footprint = Vec::new();
        for pages in keys.chunk_by(|a, b| a.0.0 == b.0.0) {
            let (id, usage) = (pages[0].0.0, &self.objects[&pages[0].0.0]);
            for (class, kind) in [AccessKind::Read, AccessKind::Write, AccessKind::Atomic].into_iter().enumerate() {
                let mut ranges = Vec::new();
                for ((_, number), page) in pages.iter().filter(|_| usage.seen >> class & 1 == 1) {
                    page.iter()
                        .zip(number * CELLS as u64..)
                        .for_each(|(cell, word)| push_runs(&mut ranges, word * 64, cell.all()[class]));
                }
                let object = memory.object(id);
                ranges
                    .iter_mut()
                    .for_each(|range| *range = range.start << self.grain..(range.end << self.grain).min(object.size()));
                footprint.extend((!ranges.is_empty()).then(|| Touched {
                    object: object.clone(),
                    kind,
                    site: usage.sites[class],
                    strong: usage.strong >> class & 1 == 1,
                    ranges,
                }));
            }
        }
        footprint
    }
}

#[cold]
fn add_page(pages: &mut Vec<Page>, spare: &mut Vec<Page>) -> usize {
    if spare.is_empty() {
        let mut shared = SPARE_PAGES.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = shared.len().saturating_sub(pages.len().clamp(2, 64));
        spare.extend(shared.drain(kept..));
    }
    let mut page = spare.pop().unwrap_or_else(|| Box::new([Cell::default(); CELLS]));
    page.fill(Cell::default());
    pages.push(page);
    pages.len() - 1
}

impl Drop for Screen {
    fn drop(&mut self) {
        if !self.pages.is_empty() || !self.spare.is_empty() {
            SPARE_PAGES
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(self.pages.drain(..).chain(self.spare.drain(..)));
        }
    }
}
