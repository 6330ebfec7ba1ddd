//! For each piece of memory, as small as the accesses to its page: its last plain write and a few other accesses.

use super::clocks::Clocks;
use super::rules::{Verdict, judge};
use super::{Conflict, Missing};
use emulator::{AccessKind, Order, Pattern, Reason, SiteId, Strength};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// What the threads of one instruction have in common.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Context {
    pub block: u64,
    pub cluster: u64,
    pub time: u64,
    pub site: SiteId,
    pub kind: AccessKind,
    pub order: Order,
    /// The key of the agent that makes the access, or 0.
    pub agent: u16,
}

impl Context {
    fn is_plain_write(&self) -> bool {
        self.kind == AccessKind::Write && matches!(self.order.strength, Strength::Plain | Strength::Async)
    }

    fn class(&self) -> (bool, Strength) {
        (self.kind == AccessKind::Read, self.order.strength)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Entry {
    /// An entry of `Shadow::contexts`, counting from 1.
    context: u32,
    thread: u32,
}

/// The plain write is first.
type Cell = [Entry; 1 + KEPT_READERS as usize];
pub(crate) const KEPT_READERS: u32 = 3;

/// Unlike `==`, it has no branches.
#[inline]
fn is_same(one: &Cell, other: &Cell) -> bool {
    let difference = |(one, other): (&Entry, &Entry)| one.context ^ other.context | one.thread ^ other.thread;
    one.iter().zip(other).map(difference).fold(0, |all, bits| all | bits) == 0
}

const PAGE_BYTES: u64 = 256;
const WIDEST_CELL: u64 = 16;

/// Splits a page's cells until these bytes of it are whole cells. Gives the logarithm of a cell's size.
#[inline]
fn refine(cells: &mut Vec<Cell>, bytes: &Range<u64>) -> u32 {
    let shift = (bytes.start | bytes.end | WIDEST_CELL).trailing_zeros();
    let (old, wanted) = (cells.len(), (PAGE_BYTES >> shift) as usize);
    if old >= wanted {
        return PAGE_BYTES.ilog2() - old.ilog2();
    }
    cells.resize(wanted, Cell::default());
    for index in (0..old).rev() {
        let (cell, parts) = (cells[index], wanted / old);
        cells[index * parts..][..parts].fill(cell);
    }
    shift
}

#[derive(Default)]
pub(crate) struct Shadow {
    contexts: Vec<Context>,
    /// By site: the context that it last had, if that is still there.
    latest: Vec<u32>,
    /// By region and page number.
    index: FxHashMap<(u64, u64), usize>,
    /// Those past the index's length are spare.
    pages: Vec<Vec<Cell>>,
    recent: Option<((u64, u64), usize)>,
}

/// One thread's access.
pub(crate) struct Touch {
    pub region: u64,
    pub offset: u64,
    pub size: u32,
    pub thread: usize,
    /// From `Shadow::context`.
    pub context: u32,
}

impl Shadow {
    #[inline]
    pub fn clear(&mut self) {
        if !self.contexts.is_empty() {
            self.contexts.clear();
            self.index.clear();
            self.recent = None;
        }
    }

    pub fn context(&mut self, context: Context) -> u32 {
        let site = context.site.0 as usize;
        self.latest.resize(self.latest.len().max(site + 1), 0);
        if self.contexts.get((self.latest[site] as usize).wrapping_sub(1)) != Some(&context) {
            self.contexts.push(context);
            self.latest[site] = self.contexts.len() as u32;
        }
        self.latest[site]
    }

    #[inline]
    fn page(&mut self, key: (u64, u64)) -> usize {
        match self.recent {
            Some((recent, page)) if recent == key => page,
            _ => self.find_page(key),
        }
    }

    fn find_page(&mut self, key: (u64, u64)) -> usize {
        let next = self.index.len();
        let page = *self.index.entry(key).or_insert(next);
        if page == next {
            self.pages.resize_with(self.pages.len().max(next + 1), Vec::new);
            self.pages[page].clear();
        }
        self.recent = Some((key, page));
        page
    }

    /// Reads the history of a scattered access in a loop that decides nothing, so that the cache misses overlap.
    pub fn warm(&self, region: u64, pattern: &Pattern) {
        /// So many pages stay in the processor's caches anyway.
        const FEW_PAGES: usize = 512;
        if self.index.len() < FEW_PAGES || pattern.has_runs() || pattern.is_broadcast() {
            return;
        }
        let mut pages = Vec::with_capacity(pattern.lanes().count() as usize);
        pattern.for_each_offset(|_, offset| {
            pages.extend(self.index.get(&(region, offset / PAGE_BYTES)).map(|&page| (page, offset % PAGE_BYTES)));
        });
        let cell = |&(page, start): &(usize, u64)| {
            let cells: &Vec<Cell> = &self.pages[page];
            cells.get(start as usize * cells.len() / PAGE_BYTES as usize).copied().unwrap_or_default()
        };
        let cells: Vec<Cell> = pages.iter().map(cell).collect();
        let time = |entry: &Entry| self.contexts[entry.context.saturating_sub(1) as usize].time;
        std::hint::black_box(cells.as_flattened().iter().map(time).max());
    }

    /// Records an access, and reports the first earlier one that races with it. `same_value` is given the other thread
    /// if that may be part of the same instruction.
    #[inline]
    pub fn touch(
        &mut self,
        touch: &Touch,
        clocks: &Clocks,
        same_value: &dyn Fn(Option<usize>) -> bool,
    ) -> Option<(Conflict, Context)> {
        let page = self.page((touch.region, touch.offset / PAGE_BYTES));
        let cells = &mut self.pages[page];
        let start = touch.offset % PAGE_BYTES;
        let bytes = start..PAGE_BYTES.min(start + u64::from(touch.size));
        let (shift, mut conflict) = (refine(cells, &bytes), None);
        let mut rest = &mut cells[(bytes.start >> shift) as usize..(bytes.end >> shift) as usize];
        // Neighbouring cells mostly have the same history, and so the same future.
        while let Some((cell, later)) = rest.split_first_mut() {
            let (alike, others) = later.split_at_mut(later.iter().take_while(|other| is_same(other, cell)).count());
            if let Some(found) = update(cell, &self.contexts, touch, clocks, same_value) {
                conflict.get_or_insert(found);
            }
            alike.fill(*cell);
            rest = others;
        }
        conflict
    }

    /// Records an agent's access, of any length. `is_fenced` tells whether agents can see a thread's write.
    pub fn touch_range(
        &mut self,
        touch: &Touch,
        clocks: &Clocks,
        is_fenced: &dyn Fn(&Context, usize) -> bool,
    ) -> Option<(Conflict, Context)> {
        let (end, mut conflict) = (touch.offset + u64::from(touch.size), None);
        let mut latest: Option<(Cell, Cell)> = None;
        for number in touch.offset / PAGE_BYTES..end.div_ceil(PAGE_BYTES) {
            let (page, first) = (self.page((touch.region, number)), number * PAGE_BYTES);
            let (cells, bytes) =
                (&mut self.pages[page], touch.offset.max(first) - first..end.min(first + PAGE_BYTES) - first);
            let shift = refine(cells, &bytes);
            for index in bytes.start >> shift..bytes.end >> shift {
                let cell = &mut cells[index as usize];
                if let Some((before, after)) = &latest
                    && is_same(before, cell)
                {
                    *cell = *after;
                    continue;
                }
                let (before, unfenced) = (*cell, unfenced_write(cell, &self.contexts, touch, is_fenced));
                let found = update(cell, &self.contexts, touch, clocks, &|_| false).or(unfenced);
                let offset = Some(first + (index << shift));
                conflict = conflict.or(found.map(|(found, earlier)| (Conflict { offset, ..found }, earlier)));
                latest = Some((before, *cell));
            }
        }
        conflict
    }
}

fn conflict_with(earlier: &Context, other: u32, touch: &Touch, missing: Missing) -> (Conflict, Context) {
    let other_thread = emulator::ThreadId { block: earlier.block, thread: other };
    let (other_access, other_site) = (earlier.kind, earlier.site);
    (Conflict { lane: touch.thread, offset: None, other_access, other_site, other_thread, missing }, *earlier)
}

/// What `cp.async` has written needs no fence: NVIDIA's own kernels use none.
fn unfenced_write(
    cell: &Cell,
    contexts: &[Context],
    touch: &Touch,
    is_fenced: &dyn Fn(&Context, usize) -> bool,
) -> Option<(Conflict, Context)> {
    let later = &contexts[touch.context as usize - 1];
    cell.iter().filter(|entry| entry.context != 0 && later.kind == AccessKind::Read).find_map(|entry| {
        let earlier = &contexts[entry.context as usize - 1];
        let is_threads = earlier.agent == 0 && earlier.order.strength != Strength::Async;
        let is_hidden = is_threads && earlier.kind != AccessKind::Read && !is_fenced(earlier, entry.thread as usize);
        is_hidden.then(|| conflict_with(earlier, entry.thread, touch, Missing::ProxyFence))
    })
}

#[inline]
fn update(
    cell: &mut Cell,
    contexts: &[Context],
    touch: &Touch,
    clocks: &Clocks,
    same_value: &dyn Fn(Option<usize>) -> bool,
) -> Option<(Conflict, Context)> {
    let (new, later) =
        (Entry { context: touch.context, thread: touch.thread as u32 }, &contexts[touch.context as usize - 1]);
    let is_own = |entry: Entry| {
        let is_by_thread = |earlier: &Context| earlier.block == later.block && earlier.agent == 0;
        entry.context == 0 || entry.thread == new.thread && is_by_thread(&contexts[entry.context as usize - 1])
    };
    // Most often only this thread has been here.
    if cell[2].context | cell[3].context == 0 && is_own(cell[0]) && is_own(cell[1]) && !later.order.read_only {
        if later.is_plain_write() {
            (cell[0], cell[1]) = (new, Entry::default());
            return None;
        } else if cell[1].context == 0 {
            cell[1] = new;
            return None;
        }
    }
    let mut conflict: Option<(Conflict, Context)> = None;
    for (slot, entry) in cell.iter_mut().enumerate().filter(|(_, entry)| entry.context != 0) {
        let (earlier, other) = (&contexts[entry.context as usize - 1], entry.thread as usize);
        let same_value = || same_value((entry.context == new.context).then_some(other));
        // Whoever has drawn a ticket has seen the counter's earlier updates, and may reset it.
        let resets = (earlier.kind, later.kind) == (AccessKind::Atomic, AccessKind::Write)
            && clocks.holds_ticket(touch.thread, (touch.region, touch.offset));
        match if resets { Verdict::Ordered } else { judge((earlier, other), (later, touch.thread), clocks, same_value) }
        {
            // Whatever would race with the earlier access races with the new one too.
            Verdict::Ordered if later.is_plain_write() || slot > 0 && earlier.class() == later.class() => {
                *entry = Entry::default()
            }
            // An agent does its work in order.
            Verdict::Harmless if later.agent != 0 && (earlier.block, earlier.agent) == (later.block, later.agent) => {
                *entry = Entry::default()
            }
            Verdict::Race(missing) if conflict.is_none_or(|(known, _)| known.missing.weight() < missing.weight()) => {
                conflict = Some(conflict_with(earlier, entry.thread, touch, missing));
            }
            _ => {}
        }
    }
    let displaced = if later.is_plain_write() { std::mem::replace(&mut cell[0], new) } else { new };
    if displaced.context != 0 {
        keep(&mut cell[1..], displaced, contexts);
    }
    conflict
}

/// Of concurrent accesses of one class it keeps the two that are furthest apart: any thread is then at least that far
/// from one of them, so a barrier that orders it after both orders it after all.
#[inline]
fn keep(slots: &mut [Entry], new: Entry, contexts: &[Context]) {
    let context = |entry: Entry| &contexts[entry.context as usize - 1];
    let mut alike = (0..slots.len())
        .filter(|&slot| slots[slot].context != 0 && context(slots[slot]).class() == context(new).class());
    let slot = match (alike.next(), alike.next_back()) {
        (Some(first), Some(second)) => {
            let first = slots[first];
            let distance =
                |entry: Entry| (context(entry).block != context(first).block, entry.thread / 32 != first.thread / 32);
            let free = slots.iter().position(|entry| entry.context == 0);
            free.or((distance(new) > distance(slots[second])).then_some(second))
        }
        _ => slots.iter().position(|entry| entry.context == 0).or_else(|| {
            let repeats = |slot: usize| {
                (0..slots.len())
                    .any(|other| other != slot && context(slots[other]).class() == context(slots[slot]).class())
            };
            (0..slots.len()).filter(|&slot| repeats(slot)).nth(1).or(Some(1))
        }),
    };
    if let Some(slot) = slot {
        slots[slot] = new;
    }
}
