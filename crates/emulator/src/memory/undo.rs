//! Takes memory back to where it was before a launch, from the journals of its cores.

use super::journal::{CHUNK, NO_MEMORY, Saved, SavedLine, Slabs, Written, bitmap_of, length_of};
use super::pages::Use;
use super::written::LINE;
use super::{Journal, Storage};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;

/// Fewer chunks are copied sooner than their object can be given a double.
const WORTH_A_DOUBLE: u64 = 256;

#[derive(Default)]
pub(super) struct Journals {
    pub cores: Vec<Journal>,
    /// By object. `None` until the first exchange.
    doubles: Option<FxHashMap<u64, Double>>,
}

/// A second storage for an object that was mostly unwritten, as an output is. It is blank until it is used, so the two
/// can trade places at almost no cost.
struct Double {
    storage: Storage,
    /// By chunk: the launch was the first to write it.
    was_blank: Vec<bool>,
}

impl Double {
    fn exchange(&self, live: &Storage) {
        for chunk in (0..).zip(&self.was_blank).filter_map(|(chunk, was_blank)| (!was_blank).then_some(chunk)) {
            self.storage.copy_from(chunk * CHUNK, live, chunk * CHUNK, length_of(chunk, live));
            let words = bitmap_of(&self.storage, chunk).iter().zip(bitmap_of(live, chunk));
            words.for_each(|(to, from)| to.store(from.load(Relaxed), Relaxed));
        }
        live.trade_places(&self.storage);
    }
}

impl Saved {
    fn restore(&self, storage: &Storage, slabs: &Slabs) {
        let (start, len) = (self.chunk * CHUNK, length_of(self.chunk, storage));
        match self.copy.map(|copy| slabs.place(copy)) {
            Some((slab, at)) => storage.copy_from(start, slab, at, len),
            None => storage.fill(start, len, 0),
        }
        self.restore_bitmap(storage);
    }

    fn restore_bitmap(&self, storage: &Storage) {
        let words = bitmap_of(storage, self.chunk).iter().enumerate();
        words.for_each(|(index, word)| word.store(self.written.word(index), Relaxed));
        // Finding the written start again takes a look at the whole bitmap.
        let is_whole = matches!(self.written, Written::Alike(u64::MAX));
        storage.rescan_from(if is_whole { storage.len() } else { self.chunk * CHUNK });
    }

    /// Its place in the slabs, which a blank one gets only now.
    fn copy_in(&mut self, slabs: &mut Slabs) -> u64 {
        *self.copy.get_or_insert_with(|| {
            let copy = slabs.add().expect(NO_MEMORY);
            let (slab, at) = slabs.place(copy);
            slab.fill(at, CHUNK, 0);
            copy
        })
    }

    /// Takes in a line of it that was saved earlier.
    fn amend(&mut self, line: &SavedLine, slabs: &mut Slabs) {
        let copy = self.copy_in(slabs);
        let (slab, at) = slabs.place(copy);
        slab.write(at + line.start % CHUNK, &line.bytes);
        self.written.set((line.start % CHUNK / LINE) as usize, line.written);
    }

    fn exchange(&mut self, storage: &Storage, slabs: &mut Slabs) {
        let (start, len, copy) = (self.chunk * CHUNK, length_of(self.chunk, storage), self.copy_in(slabs));
        let ((slab, at), written) = (slabs.place(copy), Written::of(bitmap_of(storage, self.chunk)));
        storage.swap_with(start, slab, at, len);
        self.restore_bitmap(storage);
        self.written = written;
    }
}

impl Journals {
    pub fn restart(&mut self, cores: usize, stamp: u32, first_new: u64) {
        self.doubles = None;
        self.cores.resize_with(self.cores.len().max(cores), Journal::default);
        self.cores.iter_mut().for_each(|journal| journal.restart(stamp, first_new));
    }

    /// Leaves only whole chunks. A chunk has at most one saved line, which is older than any copy of it.
    fn widen_lines<'a>(&mut self, storage_of: impl Fn(u64) -> &'a Storage) {
        let lines = self.cores.iter_mut().flat_map(|journal| journal.lines.drain(..));
        let mut lines: FxHashMap<_, _> = lines.map(|line| ((line.object, line.start / CHUNK), line)).collect();
        if lines.is_empty() {
            return;
        }
        for Journal { saved, slabs, .. } in &mut self.cores {
            for own in saved {
                lines.remove(&(own.object, own.chunk)).inspect(|line| own.amend(line, slabs));
            }
        }
        let Journal { saved, slabs, .. } = &mut self.cores[0];
        for ((object, chunk), line) in lines.into_iter().filter(|((object, _), _)| storage_of(*object).len() > 0) {
            let mut own = Saved::of((object, storage_of(object)), chunk, slabs).expect(NO_MEMORY);
            own.amend(&line, slabs);
            saved.push(own);
        }
    }

    /// Puts the saved chunks back, and forgets them. The launch must not have been left undone by an exchange.
    pub fn restore<'a>(&mut self, storage_of: impl Fn(u64) -> &'a Storage) {
        self.widen_lines(&storage_of);
        for Journal { saved, slabs, .. } in &mut self.cores {
            let live = saved.drain(..).filter(|own| storage_of(own.object).len() > 0);
            live.for_each(|own| own.restore(storage_of(own.object), slabs));
        }
        self.doubles = None;
    }

    /// Exchanges the saved chunks with memory, so that a second call undoes the first.
    pub fn exchange<'a>(&mut self, storage_of: impl Fn(u64) -> &'a Storage) {
        self.widen_lines(&storage_of);
        let doubles = self.doubles.get_or_insert_with(|| doubles_for(&self.cores, &storage_of));
        doubles.retain(|&object, _| storage_of(object).len() > 0);
        doubles.iter().for_each(|(&object, double)| double.exchange(storage_of(object)));
        for Journal { saved, slabs, .. } in &mut self.cores {
            for own in saved.iter_mut().filter(|own| storage_of(own.object).len() > 0) {
                if own.copy.is_some() || !doubles.contains_key(&own.object) {
                    own.exchange(storage_of(own.object), slabs);
                }
            }
        }
    }
}

fn doubles_for<'a>(cores: &[Journal], storage_of: impl Fn(u64) -> &'a Storage) -> FxHashMap<u64, Double> {
    let mut blank: FxHashMap<u64, Vec<u64>> = FxHashMap::default();
    for saved in cores.iter().flat_map(|journal| &journal.saved).filter(|saved| saved.copy.is_none()) {
        blank.entry(saved.object).or_default().push(saved.chunk);
    }
    let double = |(object, blank): (u64, Vec<u64>)| {
        let (live, count) = (storage_of(object), blank.len() as u64);
        let chunks = live.len().div_ceil(CHUNK);
        (count >= WORTH_A_DOUBLE && count > chunks / 2 && live.owns_bytes()).then_some(())?;
        let mut was_blank = vec![false; chunks as usize];
        blank.into_iter().for_each(|chunk| was_blank[chunk as usize] = true);
        Some((object, Double { storage: Storage::used_as(Use::Sparse, live.len())?, was_blank }))
    };
    blank.into_iter().filter_map(double).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DeviceMemory, Object, Start};
    use std::ops::Range;

    const BYTES: u64 = 4 * WORTH_A_DOUBLE * CHUNK + 100;

    /// Does what a launch on two cores would.
    fn store(memory: &mut DeviceMemory, object: &Object, bytes: Range<u64>, value: u8) {
        let (mut journals, middle) = (memory.begin_launch(2), bytes.start.midpoint(bytes.end));
        journals[0].save_range(object, bytes.start..middle);
        journals[1].save_range(object, middle..bytes.end);
        object.fill(bytes.start, bytes.end - bytes.start, value);
        memory.end_launch(journals);
    }

    fn state(object: &Object) -> (Vec<u8>, Vec<Range<u64>>) {
        let mut bytes = vec![0; BYTES as usize];
        object.read(0, &mut bytes);
        (bytes, object.unwritten(0..BYTES))
    }

    #[test]
    fn a_rehearsal_starts_from_the_old_bytes_and_leaves_the_new_ones() {
        for (written, stored, has_double) in
            [(0..0, 0..BYTES, true), (10..20_000, 9000..BYTES - 5000, true), (0..BYTES - 9000, 50..BYTES, false)]
        {
            let mut memory = DeviceMemory::new();
            let object = memory.allocate(BYTES).unwrap();
            object.fill(written.start, written.end - written.start, 1);
            let (before, address) = (state(&object), object.host_address());
            store(&mut memory, &object, stored, 2);
            let after = state(&object);
            for _ in 0..2 {
                memory.rehearse(Start::BeforeLastLaunch, |memory| {
                    assert!(state(&object) == before);
                    assert_eq!(object.host_address() != address, has_double);
                    store(memory, &object, 5000..BYTES / 2, 3);
                });
                assert!(state(&object) == after && object.host_address() == address);
            }
            memory.undo_launch();
            assert!(state(&object) == before && object.host_address() == address);
        }
    }
}
