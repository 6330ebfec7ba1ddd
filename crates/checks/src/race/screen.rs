//! Tells cheaply whether two blocks may have raced: by their territories, or else by bitmaps of what has been read,
//! written and updated, by this block and by earlier ones. Each core has its own, and they are intersected when the
//! launch ends.
//!
//! It knows no order between blocks, so any shared byte is a doubt. It may skip the accesses that a guess from the
//! kernel's code calls harmless, but still notes their kind and object, and `verdict` rejects a guess that proved wrong.

use super::cells::{ATOMIC, CELLS, Cell, Page, Pages, READ, WRITE, opposing};
use super::marks::{Marks, Standing};
use super::territory::Territory;
use super::walk::RowWalk;
use super::{Needs, Options, Scrutiny};
use emulator::{
    Access, AccessKind, Geometry, Launch, Object, Order, Pattern, Scope, Shortcut, ShortcutCounts, Strength,
};
use rustc_hash::FxHashMap;

/// For each class, a bit for each class that can race with it.
const CONFLICTS: [u8; 3] = [0b110, 0b111, 0b011];

fn class_of(kind: AccessKind, order: &Order) -> usize {
    match kind {
        _ if order.strength == Strength::Atomic && order.scope == Scope::Device => ATOMIC,
        // NVIDIA's libraries signal through volatile words, which the rules allow them.
        _ if order.strength == Strength::Volatile && order.library => ATOMIC,
        AccessKind::Read => READ,
        _ => WRITE,
    }
}

/// What a launch needs whose guess has proved wrong.
fn surprised() -> Needs {
    Needs { surprises: true, ..Needs::of(Scrutiny::Thorough) }
}

/// Sets of classes, a bit each.
#[derive(Clone, Copy)]
struct Usage {
    tracked: u8,
    seen: u8,
    /// The kernel's code seems only to write it.
    is_output: bool,
    /// The page last used, and its entry of `Screen::pages`.
    recent: (u64, usize),
}

/// How the places of accesses are kept.
#[derive(Clone, Copy)]
enum Record {
    Bitmaps,
    Territories,
    /// A shadow has them, or there is no other block.
    Elsewhere,
}

pub(crate) struct Screen {
    grain: u32,
    counts_writes: bool,
    /// For objects that are not in `objects` yet.
    tracked_by_default: u8,
    objects: FxHashMap<u64, Usage>,
    /// By object and page number.
    index: FxHashMap<(u64, u64), usize>,
    pages: Pages,
    /// By object and class: accesses that are not in the bitmaps yet.
    walks: FxHashMap<(u64, usize), RowWalk>,
    /// A grid's barrier has ended the history of some writes.
    has_forgotten: bool,
    /// What it has turned out to need so far.
    pub wanted: Needs,
    marks: Marks,
    /// No doubt has come from an access that is no mark.
    pub marks_may_help: bool,
    record: Record,
    territories: FxHashMap<u64, Territory>,
    is_exact: bool,
    pub shortcuts: ShortcutCounts,
}

impl Usage {
    fn new(tracked: u8) -> Self {
        Self { tracked, seen: 0, is_output: false, recent: (u64::MAX, 0) }
    }

    /// Whether an access that was not tracked may conflict with another.
    fn is_misjudged(&self) -> bool {
        (0..3).any(|class| (self.seen & !self.tracked) >> class & 1 == 1 && self.seen & CONFLICTS[class] != 0)
    }
}

impl Screen {
    /// Given a guess at the launch's accesses, it tracks only those which that guess says could conflict.
    pub fn new(launch: &Launch, options: Options, needs: Needs, guess: Option<&[(u64, AccessKind, Order)]>) -> Self {
        /// Learning that bitmaps are needed wastes a few blocks.
        const WORTH_A_TRY: u64 = 64;
        let is_alone = launch.blocks() == 1 && !launch.kernel.follows_pointers() && guess.is_some();
        let (record, always_tracked) = match needs.scrutiny {
            Scrutiny::Precise => (Record::Elsewhere, 1 << WRITE | 1 << ATOMIC),
            _ if is_alone => (Record::Elsewhere, 1 << WRITE),
            _ if needs.bitmaps || launch.blocks() < WORTH_A_TRY => (Record::Bitmaps, 1 << WRITE),
            _ => (Record::Territories, 1 << WRITE),
        };
        let mut objects = FxHashMap::default();
        for (object, kind, order) in guess.unwrap_or_default() {
            let usage = objects.entry(*object).or_insert(Usage { is_output: true, ..Usage::new(always_tracked) });
            usage.tracked |= CONFLICTS[class_of(*kind, order)];
            usage.is_output &= *kind == AccessKind::Write && order.strength == Strength::Plain;
        }
        let tracked_by_default = if guess.is_some() { always_tracked } else { 0b111 };
        Self {
            grain: launch.kernel.finest_grain(true),
            counts_writes: needs.counts_writes(),
            tracked_by_default,
            objects,
            index: FxHashMap::default(),
            pages: Pages::default(),
            walks: FxHashMap::default(),
            has_forgotten: false,
            wanted: needs,
            marks: Marks::default(),
            marks_may_help: true,
            record,
            territories: FxHashMap::default(),
            is_exact: options.exact,
            shortcuts: ShortcutCounts::default(),
        }
    }

    /// Returns whether the access must be judged within its block too. If not, nothing there conflicts with it, or
    /// `verdict` says so.
    #[inline]
    pub fn mark(&mut self, object: &Object, access: &Access, block: u64, geometry: &Geometry) -> bool {
        let class = class_of(access.kind, &access.order);
        let usage = self.objects.entry(object.id()).or_insert(Usage::new(self.tracked_by_default));
        usage.seen |= 1 << class;
        if usage.tracked >> class & 1 == 0 {
            self.shortcuts.note(Shortcut::Guess);
            return false;
        }
        let (may_be_stale, is_output) = (access.order.read_only && usage.seen != 1 << READ, usage.is_output);
        // Without a record of the writes, it cannot tell whether one of them was to these bytes.
        if may_be_stale && (self.has_forgotten || matches!(self.record, Record::Elsewhere)) {
            self.doubt();
        }
        match self.record {
            Record::Bitmaps if self.counts_writes && is_output => {
                self.shortcuts.note(Shortcut::WrittenOnce);
                let units =
                    (u64::from(access.pattern.lanes().count()) * u64::from(access.pattern.size())) >> self.grain;
                let is_plain_write = access.kind == AccessKind::Write && access.order.strength == Strength::Plain;
                let fresh = self.enter::<false>((object.id(), class), access.pattern, block);
                self.wanted.rewrites |=
                    fresh != units || !is_plain_write || !object.base().is_multiple_of(1 << self.grain);
                return false;
            }
            Record::Bitmaps if may_be_stale => {
                self.end_walks(geometry);
                self.enter::<true>((object.id(), class), access.pattern, block);
                return true;
            }
            Record::Bitmaps if self.is_exact => {}
            Record::Bitmaps => self.shortcuts.note(Shortcut::Bitmap),
            Record::Territories => {
                self.shortcuts.note(Shortcut::Territory);
                let territory = self.territories.entry(object.id()).or_default();
                territory.claim(access.pattern, geometry, block);
                // Only bitmaps show whether the block has written these very bytes.
                territory.contested |= may_be_stale;
                self.wanted.bitmaps |= territory.contested;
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
    /// Returns how many of its bits were not set before.
    fn enter<const CACHED: bool>(&mut self, (object, class): (u64, usize), pattern: &Pattern, block: u64) -> u64 {
        let usage = self.objects.entry(object).or_insert(Usage::new(self.tracked_by_default));
        let (mut recent, mut overlap) = (usage.recent, 0);
        let (mut fresh, counts) = (0, self.counts_writes);
        let Self { index, pages, .. } = self;
        for_each_joined_word(
            pattern,
            self.grain,
            #[inline(always)]
            |word, bits| {
                let page = word / CELLS as u64;
                if page != recent.0 {
                    recent = (page, *index.entry((object, page)).or_insert_with(|| pages.add()));
                }
                let cell = pages.live[recent.1].cell(word as usize % CELLS);
                let (earlier, own) =
                    if cell.block == block { (cell.earlier, cell.current[class]) } else { (cell.all(), 0) };
                overlap |= opposing(&if CACHED { cell.all() } else { earlier }, class) & bits;
                if counts {
                    let new = bits & !own;
                    // Most are one run of bits, whose length is quicker to find than a count.
                    let run = new >> new.trailing_zeros().min(63);
                    fresh +=
                        u64::from(if run & run.wrapping_add(1) == 0 { run.trailing_ones() } else { new.count_ones() });
                }
                if cell.block != block {
                    *cell = Cell { block, current: [0; 3], earlier };
                }
                cell.current[class] = own | bits;
            },
        );
        self.objects.entry(object).and_modify(|usage| usage.recent = recent);
        if overlap != 0 {
            self.doubt();
        }
        fresh
    }

    pub(super) fn standing(&mut self, object: &Object, access: &Access) -> Standing {
        let standing = self.marks.admit(object.id(), access);
        if let Standing::Atomic = standing {
            // Another core may have another mark.
            self.objects.entry(object.id()).or_insert(Usage::new(self.tracked_by_default)).tracked |= 1 << ATOMIC;
        }
        standing
    }

    fn doubt(&mut self) {
        self.wanted = self.wanted.and(Needs::of(Scrutiny::Precise));
    }

    /// Whether the kernel's code seems only to write the object.
    pub fn is_output(&self, object: u64) -> bool {
        self.objects.get(&object).is_some_and(|usage| usage.is_output)
    }

    /// All accesses so far are ordered before all that follow.
    pub fn end_phase(&mut self, geometry: &Geometry) {
        self.settle(geometry);
        self.wanted.bitmaps |= self.territories.drain().any(|(_, territory)| territory.contested);
        self.index.clear();
        self.pages.clear();
        self.objects.values_mut().for_each(|usage| usage.recent = Usage::new(0).recent);
        self.has_forgotten = true;
        self.shortcuts.note(Shortcut::GridPhase);
    }

    /// The object has been freed, in a launch that runs on one core.
    pub fn forget(&mut self, object: &Object, geometry: &Geometry) {
        self.end_walks(geometry);
        if let Some(mut territory) = self.territories.remove(&object.id()) {
            territory.close();
            self.wanted.bitmaps |= territory.contested;
        }
        if self.objects.remove(&object.id()).is_some_and(|usage| usage.is_misjudged()) {
            self.wanted = self.wanted.and(surprised());
        }
        let pages = 0..=(object.size() >> self.grain) / (64 * CELLS as u64);
        self.pages.vacant.extend(pages.filter_map(|page| self.index.remove(&(object.id(), page))));
    }

    /// Returns whether reads of the object are untracked, and if so takes them as seen.
    pub fn waives_reads(&mut self, object: &Object) -> bool {
        let usage = self.objects.entry(object.id()).or_insert(Usage::new(self.tracked_by_default));
        let is_waived = usage.tracked >> READ & 1 == 0;
        usage.seen |= u8::from(is_waived) << READ;
        is_waived
    }

    /// Marks the `blocks` blocks after `block` as doing what it did, a step further each. Returns false if it cannot.
    pub fn repeat(&mut self, steps: &[(&Object, i64)], block: u64, blocks: u64) -> bool {
        let can_repeat = |(object, step): &(&Object, i64)| {
            self.territories.get(&object.id()).is_none_or(|territory| territory.can_repeat(block, *step))
        };
        if !matches!(self.record, Record::Territories) || !steps.iter().all(can_repeat) {
            return false;
        }
        for (object, step) in steps {
            if let Some(territory) = self.territories.get_mut(&object.id()) {
                territory.repeat(block, *step, blocks);
                self.wanted.bitmaps |= territory.contested;
            }
        }
        true
    }

    /// Call it before another block runs, or this one's late marks would seem to race with its early ones.
    #[inline]
    pub fn end_walks(&mut self, geometry: &Geometry) {
        if !self.walks.is_empty() {
            let mut walks = std::mem::take(&mut self.walks);
            walks.drain().for_each(|(key, walk)| _ = self.enter::<false>(key, &walk.pattern(geometry), walk.block));
            self.walks = walks;
        }
    }

    /// Call it when the core's last block has ended.
    pub fn settle(&mut self, geometry: &Geometry) {
        self.end_walks(geometry);
        self.territories.values_mut().for_each(Territory::close);
    }

    pub fn merge(mut self, mut other: Self) -> Self {
        self.wanted = self.wanted.and(other.wanted);
        let mut overlap = !self.marks.absorb(&other.marks);
        self.marks_may_help &= other.marks_may_help;
        self.shortcuts += other.shortcuts;
        for (id, theirs) in other.territories.drain() {
            self.territories.entry(id).or_default().absorb(theirs);
        }
        for (&id, theirs) in &other.objects {
            self.objects.entry(id).or_insert(*theirs).seen |= theirs.seen;
        }
        let mut pages: Vec<Option<Page>> = other.pages.live.drain(..).map(Some).collect();
        for (&key, &entry) in &other.index {
            if let Some((&mine, theirs)) = self.index.get(&key).zip(pages[entry].as_ref()) {
                overlap |= self.pages.live[mine].absorb(theirs, !self.marks.differ_in(key.0));
            } else if let Some(page) = pages[entry].take() {
                self.index.insert(key, self.pages.live.len());
                self.pages.live.push(page);
            }
        }
        self.pages.spare.extend(pages.into_iter().flatten());
        if overlap {
            self.doubt();
        }
        self
    }

    /// The least with which this launch can be judged.
    pub fn verdict(&self) -> Needs {
        let is_contested = self.territories.values().any(|territory| territory.contested);
        let wanted = Needs { bitmaps: self.wanted.bitmaps || is_contested, ..self.wanted };
        if self.objects.values().any(Usage::is_misjudged) { wanted.and(surprised()) } else { wanted }
    }
}

/// As `Pattern::for_each_word`, but lanes in a row that fall in one word come as one.
#[inline(always)]
fn for_each_joined_word(pattern: &Pattern, grain: u32, mut visit: impl FnMut(u64, u64)) {
    let (mut latest, mut joined) = (0, 0);
    pattern.for_each_word(
        grain,
        #[inline(always)]
        |word, bits| {
            if word != latest && joined != 0 {
                visit(latest, std::mem::take(&mut joined));
            }
            (latest, joined) = (word, joined | bits);
        },
    );
    if joined != 0 {
        visit(latest, joined);
    }
}
