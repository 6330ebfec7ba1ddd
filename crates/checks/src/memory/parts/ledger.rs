//! Who has used the parts of one piece of memory, and which accesses across their bounds look like mistakes.
//!
//! A *crossing* is an access through one part to the first byte of a later one that holds data written through its own
//! pointer. Most crossings are meant: a kernel is given the whole, or a window, or reads its neighbour's border. Those
//! end where some part does, treat parts that take turns in one role, or update what they read.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;

/// Where it starts, and a number that tells apart arrays which are declared to start there.
pub type PartId = (u64, u64);

pub struct Part<N> {
    pub name: N,
    /// The parameters or variables that it has served as.
    roles: SmallVec<[u64; 2]>,
    pub written_end: u64,
    /// Its first byte was last written through it.
    is_live: bool,
}

pub struct Crossing<W> {
    pub from: PartId,
    pub into: PartId,
    pub writes: bool,
    code: u64,
    /// That of all accesses of its kind through `from` since.
    pub end: u64,
    /// The byte that it overwrote has been read through its own part.
    pub is_needed: bool,
    pub witness: W,
}

/// Accesses of one kind, by one piece of code, through one part.
pub struct Touch {
    /// `None` if it is not known.
    pub part: Option<PartId>,
    pub code: u64,
    pub writes: bool,
    pub span: Range<u64>,
}

pub struct Ledger<N, W> {
    pub parts: BTreeMap<PartId, Part<N>>,
    pub crossings: Vec<Crossing<W>>,
    /// The lowest byte of each kind of touch.
    lowest: FxHashMap<(PartId, u64, bool), u64>,
}

impl<N, W> Default for Ledger<N, W> {
    fn default() -> Self {
        Ledger { parts: BTreeMap::new(), crossings: Vec::new(), lowest: FxHashMap::default() }
    }
}

impl<N, W> Ledger<N, W> {
    pub fn declare(&mut self, id: PartId, role: u64, name: impl FnOnce() -> N) -> &mut Part<N> {
        let new = || Part { name: name(), roles: SmallVec::new(), written_end: 0, is_live: false };
        let part = self.parts.entry(id).or_insert_with(new);
        if !part.roles.contains(&role) {
            part.roles.push(role);
        }
        part
    }

    pub fn starts_in(&self, span: &Range<u64>) -> impl Iterator<Item = PartId> + use<'_, N, W> {
        self.parts.range((span.start, 0)..(span.end.max(span.start), 0)).map(|(id, _)| *id)
    }

    /// `hit` says whether the touch includes a byte, with the evidence if it can be a crossing.
    pub fn note(&mut self, touch: &Touch, hit: impl Fn(u64) -> Option<Option<W>>) {
        let Touch { part, code, writes, ref span } = *touch;
        if let Some((id, own)) = part.and_then(|id| Some((id, self.parts.get_mut(&id)?))) {
            own.written_end = own.written_end.max(if writes { span.end } else { 0 });
            let lowest = self.lowest.entry((id, code, writes)).or_insert(span.start);
            *lowest = span.start.min(*lowest);
            let same = self.crossings.iter_mut().filter(|crossing| (crossing.from, crossing.writes) == (id, writes));
            same.for_each(|crossing| crossing.end = crossing.end.max(span.end));
        }
        for into in self.starts_in(span).collect::<SmallVec<[PartId; 4]>>() {
            let (Some(witness), Some(other)) = (hit(into.0), self.parts.get_mut(&into)) else { continue };
            let was_live = other.is_live;
            other.is_live = if writes { part == Some(into) } else { was_live };
            if part == Some(into) && writes {
                self.crossings.retain(|own| own.into != into || !own.writes || own.is_needed);
            } else if part == Some(into) {
                self.crossings.iter_mut().filter(|own| own.into == into).for_each(|own| own.is_needed = true);
            } else if let Some((from, witness)) = part.filter(|from| from.0 <= into.0 && was_live).zip(witness)
                && self.crossings.iter().all(|own| (own.from, own.into, own.writes) != (from, into, writes))
            {
                self.crossings.push(Crossing { from, into, writes, code, end: span.end, is_needed: false, witness });
            }
        }
    }

    /// Something has written where it is not known.
    pub fn lose_track(&mut self) {
        self.parts.values_mut().for_each(|part| part.is_live = false);
    }

    /// `is_sized` says that the code was told the length of the part that it left.
    pub fn is_suspect(&self, crossing: &Crossing<W>, is_sized: bool) -> bool {
        let Crossing { from, into, writes, code, end, .. } = *crossing;
        let (room, excess) = (into.0 - from.0, end - into.0);
        if room == 0 {
            return writes && from.1 != 0 && into.1 != 0;
        }
        let Some(&lowest) = self.lowest.get(&(from, code, writes)).filter(|&&lowest| lowest < into.0) else {
            return false;
        };
        // A window that is only read, and is as long as the part in which it starts, is that part shifted.
        let shift = self.parts.range(..(from.0, 0)).next_back().map(|(before, _)| from.0 - before.0);
        if shift == Some(excess) && self.parts[&from].written_end == 0 {
            return false;
        }
        let later = || self.parts.range(into..);
        // A stencil over the whole leaves the same border at both ends.
        let ends = [end, end + lowest.saturating_sub(from.0)];
        let ends_with_part = later().any(|(id, part)| ends.contains(&id.0) || ends.contains(&part.written_end));
        let is_partial = !ends_with_part && later().any(|(_, part)| part.written_end > end);
        let is_peer = self.parts[&from].roles.iter().any(|role| self.parts[&into].roles.contains(role));
        // An update reads first. Reading back what a crossing wrote excuses nothing.
        let mut both = self.crossings.iter().filter(|own| (own.from, own.into) == (from, into));
        let is_in_place = both.next().is_some_and(|first| !first.writes) && both.next().is_some();
        match (writes, is_sized) {
            (true, true) => is_partial || excess < room,
            (false, true) => is_partial && !is_peer,
            (_, false) => is_partial && !is_peer && !is_in_place && excess <= room,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two parts meet at byte 100. The second holds 40 bytes, and then the first is written or read up to `end`.
    fn is_suspect(end: u64, writes: bool, roles: [u64; 2], is_sized: bool) -> bool {
        let mut ledger = Ledger::<(), ()>::default();
        for (start, role) in [0, 100].into_iter().zip(roles) {
            ledger.declare((start, 0), role, || ());
        }
        ledger.note(&Touch { part: Some((100, 0)), code: 1, writes: true, span: 100..140 }, |_| Some(None));
        ledger.note(&Touch { part: Some((0, 0)), code: 2, writes, span: 0..end }, |_| Some(Some(())));
        ledger.crossings.iter().any(|crossing| ledger.is_suspect(crossing, is_sized))
    }

    #[test]
    fn an_access_that_ends_inside_the_next_part_is_suspect() {
        assert!(is_suspect(124, true, [1, 2], false) && is_suspect(104, false, [1, 2], false));
        assert!(is_suspect(124, true, [1, 1], true) && is_suspect(140, true, [1, 2], true));
    }

    #[test]
    fn a_view_of_both_and_a_neighbours_border_are_not() {
        assert!(!is_suspect(100, true, [1, 2], true) && !is_suspect(140, true, [1, 2], false));
        assert!(!is_suspect(104, false, [1, 1], true) && !is_suspect(124, true, [1, 1], false));
    }
}
