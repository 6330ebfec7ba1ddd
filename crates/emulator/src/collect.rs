//! Gathers faults from blocks and cores, so that one mistake is one fault whatever the schedule.

use crate::{Fault, FaultKind, Geometry, Kernel, LaneSet, Launch, Objected, Problem, SiteId, Spread, Target};
use rustc_hash::FxHashMap;

/// Faults with equal keys are one mistake.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// `before` the start of the target or not.
    Memory {
        problem: Problem,
        target: u64,
        before: bool,
    },
    Uninitialized {
        target: u64,
    },
    /// `target` is the object of an access, and otherwise the source line.
    Objection {
        check: std::any::TypeId,
        target: u64,
        tolerated: bool,
    },
    /// A wrong mask, or a value from a lane that was not there.
    Mask {
        line: u64,
    },
    /// Other kinds, by a tag and the source line.
    Line(&'static str, u64),
}

impl Key {
    /// Whether such a fault leaves values that are followed as unwritten ones.
    pub fn leaves_unwritten(self) -> bool {
        matches!(self, Key::Uninitialized { .. } | Key::Mask { .. })
    }
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub key: Key,
    pub fault: Fault,
    /// The block's turn in the launch, then the fault's turn in the block.
    pub turn: (u64, usize),
    pub lanes: LaneSet,
}

impl Entry {
    /// Counts only the block that its fault is from.
    pub fn keep_first_block(&mut self) {
        let map = vec![(self.fault.thread.block, *self.lanes.words())];
        self.fault.spread = Spread { threads: self.lanes.count().into(), blocks: 1, map, ..Spread::default() };
    }
}

#[derive(Clone, Default)]
pub(crate) struct Collector(FxHashMap<Key, Entry>);

impl Collector {
    pub fn add_block(&mut self, mut entry: Entry, block: [u32; 3], geometry: &Geometry) {
        let mut threads = entry.lanes.iter().map(|lane| [geometry.thread_index(lane); 2]);
        let first = threads.next().unwrap_or_default();
        entry.fault.spread = Spread {
            threads: entry.lanes.count().into(),
            blocks: 1,
            thread_box: threads.fold(first, enclose),
            block_box: [block; 2],
            map: vec![(entry.fault.thread.block, *entry.lanes.words())],
            is_partial: false,
        };
        self.add(entry);
    }

    fn add(&mut self, mut other: Entry) {
        let Some(kept) = self.0.get_mut(&other.key) else {
            self.0.insert(other.key, other);
            return;
        };
        let precedence = |entry: &Entry| match &entry.fault.kind {
            FaultKind::Objected(objected) => (u8::MAX - objected.reason.weight(), entry.turn),
            _ => (0, entry.turn),
        };
        if precedence(&other) < precedence(kept) {
            std::mem::swap(&mut other, kept);
        }
        if let (FaultKind::Memory(kept), FaultKind::Memory(other)) = (&mut kept.fault.kind, &other.fault.kind) {
            kept.reach = kept.reach.start.min(other.reach.start)..kept.reach.end.max(other.reach.end);
        }
        let (spread, more) = (&mut kept.fault.spread, other.fault.spread);
        spread.threads += more.threads;
        spread.blocks += more.blocks;
        spread.thread_box = enclose(spread.thread_box, more.thread_box);
        spread.block_box = enclose(spread.block_box, more.block_box);
        spread.map.extend(more.map);
        if spread.map.len() > 2 * Spread::MAPPED_BLOCKS {
            trim(spread);
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_values().for_each(|entry| self.add(entry));
    }

    /// Adds a fault that the run did not look for. What it found in that one's place is heavier, and was not all counted.
    pub fn recall(&mut self, known: &Entry) {
        self.0.entry(known.key).or_insert_with(|| known.clone()).fault.spread.is_partial = true;
    }

    /// Puts a fault in the place of what the run has found of it.
    pub fn replace(&mut self, entry: &Entry) {
        self.0.insert(entry.key, entry.clone());
    }

    /// In order. A fault that was recalled comes before the one that has taken its place in its block.
    pub fn into_entries(self) -> Vec<Entry> {
        let mut entries: Vec<Entry> = self.0.into_values().collect();
        entries.sort_by_key(|entry| (entry.turn, !entry.fault.spread.is_partial));
        entries
    }

    /// The faults of one sort, whatever else went wrong.
    pub fn in_order(self, is_wanted: impl Fn(&Fault) -> bool) -> Vec<Fault> {
        let mut entries = self.into_entries();
        entries.retain(|entry| is_wanted(&entry.fault));
        entries.iter_mut().for_each(|entry| trim(&mut entry.fault.spread));
        entries.into_iter().map(|entry| entry.fault).collect()
    }

    /// In order, without what merely follows from an earlier fault, and without blocks after `last_turn`. Also says
    /// whether it has left out a fault on another line. An objection that is `in_doubt` may yet be withdrawn, so an
    /// unwritten read that it would explain is kept.
    pub fn finish(self, launch: &Launch, last_turn: u64, in_doubt: bool) -> (Vec<Fault>, bool) {
        let mut entries = self.into_entries();
        entries.retain(|entry| entry.turn.0 <= last_turn);
        let lines = |fault: &Fault| lines(launch, fault);
        let (mut kept, mut hides): (Vec<Entry>, bool) = (Vec::new(), false);
        for mut entry in entries {
            let explains = |earlier: &Entry| {
                let meet = lines(&earlier.fault).iter().any(|line| lines(&entry.fault).contains(line));
                match (earlier.key, entry.key) {
                    (Key::Memory { problem, .. }, Key::Memory { problem: same, .. }) => problem == same && meet,
                    (Key::Objection { check, tolerated, .. }, Key::Objection { check: other, tolerated: same, .. }) => {
                        check == other && tolerated == same && meet
                    }
                    (Key::Uninitialized { .. }, Key::Uninitialized { .. }) => meet,
                    (Key::Objection { tolerated: false, .. }, Key::Uninitialized { .. }) => meet && !in_doubt,
                    (Key::Memory { .. }, _) => true,
                    _ => follows(&launch.kernel, &entry.fault, &earlier.fault),
                }
            };
            if !kept.iter().any(explains) {
                trim(&mut entry.fault.spread);
                kept.push(entry);
            } else {
                hides |= kept.iter().all(|earlier| lines(&earlier.fault)[0] != lines(&entry.fault)[0]);
            }
        }
        (kept.into_iter().map(|entry| entry.fault).collect(), hides)
    }
}

fn lines(launch: &Launch, fault: &Fault) -> [u64; 2] {
    let sites = [fault.stack[0], fault.other_access().map_or(fault.stack[0], |other| other.site)];
    sites.map(|site| launch.kernel.info(site).line)
}

/// For objections that were in doubt, and have held.
pub(crate) fn drop_reads_behind_objections(launch: &Launch, faults: &mut Vec<Fault>) {
    let mut objected = Vec::new();
    faults.retain(|fault| {
        if matches!(fault.kind, FaultKind::Objected(_)) && !fault.is_tolerated() {
            objected.extend(lines(launch, fault));
        }
        !matches!(fault.kind, FaultKind::Uninitialized(_)) || !objected.contains(&lines(launch, fault)[0])
    });
}

/// Whether a fault of another kind than the `earlier` one can be due to it.
fn follows(kernel: &Kernel, fault: &Fault, earlier: &Fault) -> bool {
    match (&earlier.kind, &fault.kind) {
        // Only a barrier that can stand between two accesses could have ordered them.
        (FaultKind::BarrierDivergence { other, .. }, FaultKind::Objected(Objected { other: Some(access), .. })) => {
            let [one, another] = [fault.stack[0], access.site];
            let is_straight = !kernel.program.has_loops && kernel.program.functions.len() == 1;
            let parts = |barrier: &SiteId| (one.min(another)..one.max(another)).contains(barrier);
            access.thread.block == fault.thread.block
                && kernel.info(one).line != kernel.info(another).line
                && (!is_straight || [earlier.stack[0], other[0]].iter().any(parts))
        }
        (FaultKind::BarrierDivergence { .. }, FaultKind::Uninitialized(read)) => {
            matches!(read.target, Target::Shared { .. })
        }
        // Unwritten memory of the host holds a mark, which makes a wild index.
        (FaultKind::Uninitialized(read), FaultKind::Memory(_)) => {
            matches!(&read.target, Target::Object(object) if object.is_host_visible())
        }
        _ => false,
    }
}

fn enclose([low, high]: [[u32; 3]; 2], other: [[u32; 3]; 2]) -> [[u32; 3]; 2] {
    [
        std::array::from_fn(|axis| low[axis].min(other[0][axis])),
        std::array::from_fn(|axis| high[axis].max(other[1][axis])),
    ]
}

fn trim(spread: &mut Spread) {
    spread.map.sort_by_key(|(block, _)| *block);
    spread.map.truncate(Spread::MAPPED_BLOCKS);
}
