//! A sparse mark for each byte of some storages. Zero is no mark.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::Range;

const PAGE: u64 = 256;

struct Page<M> {
    marks: [M; PAGE as usize],
    count: u32,
}

/// It holds no empty page, and no storage without pages.
#[derive(Default)]
pub(crate) struct Marks<K, M>(FxHashMap<K, BTreeMap<u64, Box<Page<M>>>>);

fn pages_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / PAGE..bytes.end.div_ceil(PAGE).max(bytes.start / PAGE)
}

/// The places in a page that are among `bytes`.
fn within(page: u64, bytes: &Range<u64>) -> Range<usize> {
    bytes.start.saturating_sub(page * PAGE) as usize..(bytes.end - page * PAGE).min(PAGE) as usize
}

impl<K: Copy + Eq + Hash, M: Copy + Default + PartialEq> Marks<K, M> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn storages(&self) -> impl Iterator<Item = K> {
        self.0.keys().copied()
    }

    /// It may say so of marks that are only near.
    pub fn may_have(&self, storage: K, bytes: Range<u64>) -> bool {
        self.0.get(&storage).is_some_and(|pages| pages.range(pages_of(&bytes)).next().is_some())
    }

    /// In order.
    pub fn among(&self, storage: K, bytes: Range<u64>) -> impl Iterator<Item = (u64, M)> {
        let pages = self.0.get(&storage).map(|pages| pages.range(pages_of(&bytes))).into_iter().flatten();
        let all = pages.flat_map(move |(&number, page)| {
            within(number, &bytes).map(move |at| (number * PAGE + at as u64, page.marks[at]))
        });
        all.filter(|(_, mark)| *mark != M::default())
    }

    pub fn set(&mut self, storage: K, bytes: Range<u64>, mark: M) {
        let pages = self.0.entry(storage).or_default();
        for number in pages_of(&bytes) {
            let blank = || Box::new(Page { marks: [M::default(); PAGE as usize], count: 0 });
            // Marks mostly come in order, and the last page is found without comparisons.
            let page = match pages.last_entry().filter(|last| *last.key() == number) {
                Some(last) => &mut **last.into_mut(),
                None => &mut **pages.entry(number).or_insert_with(blank),
            };
            for own in &mut page.marks[within(number, &bytes)] {
                page.count += u32::from(std::mem::replace(own, mark) == M::default());
            }
        }
    }

    pub fn erase(&mut self, storage: K, bytes: Range<u64>) {
        let Some(pages) = self.0.get_mut(&storage) else { return };
        let mut emptied = Vec::new();
        for (&number, page) in pages.range_mut(pages_of(&bytes)) {
            let Page { marks, count } = &mut **page;
            for own in &mut marks[within(number, &bytes)] {
                *count -= u32::from(std::mem::take(own) != M::default());
            }
            emptied.extend((*count == 0).then_some(number));
        }
        emptied.iter().for_each(|number| drop(pages.remove(number)));
        if pages.is_empty() {
            self.forget(storage);
        }
    }

    pub fn forget(&mut self, storage: K) {
        self.0.remove(&storage);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_cross_pages_and_leave_nothing_behind() {
        let mut marks = Marks::<u64, u16>::default();
        marks.set(1, 254..258, 7);
        marks.set(1, 257..259, 9);
        marks.erase(1, 0..255);
        assert_eq!(marks.among(1, 0..258).collect::<Vec<_>>(), [(255, 7), (256, 7), (257, 9)]);
        assert!(!marks.may_have(1, 512..600) && !marks.may_have(2, 0..600));
        marks.erase(1, 255..1000);
        assert!(marks.is_empty());
    }
}
