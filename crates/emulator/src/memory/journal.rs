//! What a launch overwrote, so that it can be run again from the same start.
//!
//! It is kept in chunks. A store that is alone in its chunk, as those down a column are, saves only its line. The chunk is
//! copied if another of its lines follows, or when the launch is undone.

use super::written::LINE;
use super::{Object, Storage};
use crate::lanes::{Layout, Pattern};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) const CHUNK_BITS: u32 = 12;
pub(super) const CHUNK: u64 = 1 << CHUNK_BITS;
const WORDS: usize = CHUNK as usize / 64;
const SLAB_CHUNKS: u64 = 128;
/// The stamp of a chunk that another core is saving.
const BUSY: u32 = u32::MAX;
/// Launches' stamps are this far apart. Those in between say which single line of a chunk has been saved.
pub(super) const STAMP_STEP: u32 = 1 + WORDS as u32;

pub(super) struct SavedLine {
    pub object: u64,
    pub start: u64,
    pub bytes: [u8; LINE as usize],
    pub written: u64,
}

pub(super) struct Saved {
    pub object: u64,
    pub chunk: u64,
    /// Its place in the slabs. `None` if no byte of it had been written.
    pub copy: Option<u64>,
    pub written: Written,
}

/// A chunk's part of the bitmap. Most are all ones or all zeros, and those take no memory.
pub(super) enum Written {
    Alike(u64),
    Mixed(Box<[u64; WORDS]>),
}

impl Written {
    pub fn of(words: &[AtomicU64]) -> Self {
        let first = words.first().map_or(0, |word| word.load(Relaxed));
        if words.iter().all(|word| word.load(Relaxed) == first) {
            return Self::Alike(first);
        }
        let mut copy = Box::new([u64::MAX; WORDS]);
        copy.iter_mut().zip(words).for_each(|(own, word)| *own = word.load(Relaxed));
        Self::Mixed(copy)
    }

    pub fn set(&mut self, index: usize, word: u64) {
        if self.word(index) != word {
            *self = Self::Mixed(Box::new(std::array::from_fn(|own| if own == index { word } else { self.word(own) })));
        }
    }

    pub fn word(&self, index: usize) -> u64 {
        match self {
            Self::Alike(word) => *word,
            Self::Mixed(words) => words[index],
        }
    }
}

pub(super) fn bitmap_of(storage: &Storage, chunk: u64) -> &[AtomicU64] {
    storage.bitmap().chunks(WORDS).nth(chunk as usize).unwrap_or_default()
}

/// Where the copies of chunks are.
#[derive(Default)]
pub(super) struct Slabs {
    slabs: Vec<Storage>,
    used: u64,
}

/// One core's share. Each chunk is saved by whichever core first writes to it.
#[derive(Default)]
pub(crate) struct Journal {
    stamp: u32,
    pub(super) saved: Vec<Saved>,
    pub(super) lines: Vec<SavedLine>,
    pub(super) slabs: Slabs,
    /// By object: how many scattered stores it has had.
    scattered: FxHashMap<u64, u64>,
    /// Objects from this id on were made by the launch, and undoing it frees them.
    first_new: u64,
}

#[inline]
fn stamps(object: &Object) -> &[AtomicU32] {
    object.saved_in.get_or_init(|| (0..object.size.div_ceil(CHUNK)).map(|_| AtomicU32::new(0)).collect())
}

/// Lets the stamps start again.
pub(super) fn forget_stamps(object: &Object) {
    object.saved_in.get().into_iter().flatten().for_each(|stamp| stamp.store(0, Relaxed));
}

impl Journal {
    pub(super) fn restart(&mut self, stamp: u32, first_new: u64) {
        self.saved.clear();
        self.lines.clear();
        self.scattered.clear();
        (self.stamp, self.slabs, self.first_new) = (stamp, Slabs::default(), first_new);
    }

    #[inline]
    pub fn save_range(&mut self, object: &Object, bytes: Range<u64>) {
        let stamps = stamps(object);
        (bytes.start >> CHUNK_BITS..bytes.end.div_ceil(CHUNK)).for_each(|chunk| self.save_once(object, stamps, chunk));
    }

    #[inline(always)]
    fn save_once(&mut self, object: &Object, stamps: &[AtomicU32], chunk: u64) {
        if stamps[chunk as usize].load(Acquire) != self.stamp {
            self.save_chunk(object, chunk, &stamps[chunk as usize]);
        }
    }

    #[inline]
    pub fn save(&mut self, object: &Object, pattern: &Pattern) {
        let span = pattern.span();
        if span.end - span.start <= 4 * CHUNK {
            // A kernel may make and free a million small blocks.
            if object.id < self.first_new || object.size > CHUNK {
                self.save_range(object, span);
            }
        } else if matches!(pattern.layout(), Layout::Strided { dx: 0..=256, .. }) {
            pattern.for_each_half_span(|span| self.save_range(object, span));
        } else if pattern.has_runs() && span.end - span.start <= 64 * CHUNK && pattern.lanes().warp_bits() >= 0xf {
            // The rest of a tile's rows belongs to its neighbours, which will write them soon.
            self.save_range(object, span);
        } else if pattern.has_runs() {
            pattern.for_each_run(|run| self.save_few(object, run));
        } else if !self.saves_whole(object, pattern.lanes().count()) {
            let (stamps, stamp, size) = (stamps(object), self.stamp, u64::from(pattern.size()));
            pattern.for_each_offset(
                #[inline(always)]
                |_, offset| {
                    // Registered host memory may start anywhere, so even an aligned access can lie across two chunks.
                    if stamps[(offset >> CHUNK_BITS) as usize].load(Acquire) != stamp || offset % CHUNK + size > CHUNK {
                        self.save_few(object, offset..offset + size);
                    }
                },
            );
        }
    }

    /// As `save_range`, for bytes near which the launch may store nothing else.
    #[inline(never)]
    fn save_few(&mut self, object: &Object, bytes: Range<u64>) {
        let (storage, line) = (&object.storage, bytes.start / LINE);
        let (chunk, start) = (bytes.start / CHUNK, line * LINE);
        let (stamp, of_line) = (&stamps(object)[chunk as usize], self.stamp + 1 + line as u32 % WORDS as u32);
        let (old, fits) = (stamp.load(Acquire), bytes.end <= start + LINE);
        if fits && (old == of_line || old == self.stamp) {
            return;
        }
        let is_first = old < self.stamp;
        // A blank chunk is saved without a copy.
        let is_written = || {
            storage.starts_written(bytes.end) || bitmap_of(storage, chunk).iter().any(|word| word.load(Relaxed) != 0)
        };
        if !(fits && is_first && !storage.is_open_to_host() && is_written())
            || stamp.compare_exchange(old, BUSY, Acquire, Relaxed).is_err()
        {
            return self.save_range(object, bytes);
        }
        let len = LINE.min(object.size - start);
        let written = storage.bitmap().get(line as usize).filter(|_| !storage.starts_written(start + len));
        let written = written.map_or(u64::MAX, |word| word.load(Relaxed));
        let mut saved = SavedLine { object: object.id, start, bytes: [0; _], written };
        storage.read(start, &mut saved.bytes[..len as usize]);
        stamp.store(of_line, Release);
        self.lines.push(saved);
    }

    /// Scattered stores are looked at one by one until that has cost more than saving all of their object would.
    fn saves_whole(&mut self, object: &Object, stores: u32) -> bool {
        const STORES_PER_CHUNK: u64 = 256;
        let (seen, enough) =
            (self.scattered.entry(object.id).or_default(), object.size.div_ceil(CHUNK) * STORES_PER_CHUNK);
        let before = std::mem::replace(seen, *seen + u64::from(stores));
        let is_due = *seen >= enough;
        if is_due && before < enough {
            self.save_range(object, 0..object.size);
        }
        is_due
    }

    /// For native code, which saves a chunk unless its entry here has this stamp.
    pub fn stamps<'a>(&self, object: &'a Object) -> (&'a [AtomicU32], u32) {
        (stamps(object), self.stamp)
    }

    #[inline(never)]
    fn save_chunk(&mut self, object: &Object, chunk: u64, stamp: &AtomicU32) {
        loop {
            match stamp.load(Acquire) {
                done if done == self.stamp => return,
                BUSY => std::hint::spin_loop(),
                old if stamp.compare_exchange(old, BUSY, Acquire, Relaxed).is_ok() => break,
                _ => {}
            }
        }
        let saved = Saved::of((object.id, &object.storage), chunk, &mut self.slabs);
        // The other cores must not wait for ever if there is no memory.
        stamp.store(self.stamp, Release);
        self.saved.push(saved.expect(NO_MEMORY));
    }
}

pub(super) const NO_MEMORY: &str = "memory for the launch journal";

pub(super) fn length_of(chunk: u64, storage: &Storage) -> u64 {
    CHUNK.min(storage.len().saturating_sub(chunk * CHUNK))
}

impl Saved {
    /// The chunk as it is now. `None` if there is no memory.
    pub fn of((object, storage): (u64, &Storage), chunk: u64, slabs: &mut Slabs) -> Option<Self> {
        let (start, len) = (chunk * CHUNK, length_of(chunk, storage));
        let is_written = storage.written_prefix() >= start + len;
        let written = if is_written { Written::Alike(u64::MAX) } else { Written::of(bitmap_of(storage, chunk)) };
        let is_blank = !storage.is_open_to_host() && matches!(written, Written::Alike(0));
        let copy = if is_blank { None } else { Some(slabs.add()?) };
        if let Some((slab, at)) = copy.map(|copy| slabs.place(copy)) {
            slab.copy_from(at, storage, start, len);
        }
        Some(Saved { object, chunk, copy, written })
    }
}

impl Slabs {
    /// Room for one more chunk.
    pub fn add(&mut self) -> Option<u64> {
        if self.used == self.slabs.len() as u64 * SLAB_CHUNKS {
            let spare = spare_slabs().pop();
            self.slabs.push(spare.or_else(|| Storage::plain(SLAB_CHUNKS * CHUNK))?);
        }
        self.used += 1;
        Some(self.used - 1)
    }

    pub fn place(&self, copy: u64) -> (&Storage, u64) {
        (&self.slabs[(copy / SLAB_CHUNKS) as usize], copy % SLAB_CHUNKS * CHUNK)
    }
}

/// Slabs outlive launches and serve any core, since fresh pages cost more than the copying.
fn spare_slabs() -> MutexGuard<'static, Vec<Storage>> {
    static SPARE: Mutex<Vec<Storage>> = Mutex::new(Vec::new());
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Slabs {
    fn drop(&mut self) {
        if !self.slabs.is_empty() {
            spare_slabs().append(&mut self.slabs);
        }
    }
}
