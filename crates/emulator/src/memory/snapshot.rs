//! Copies of the memory that a launch can reach, from which it can be run again at any later time.
//!
//! What a launch can reach is found as a garbage collector would: any aligned word of its arguments, of its code or of
//! an object already reached may be a pointer. Snapshots share the chunks that have not changed between them.

use super::{DeviceMemory, Image, Object, Storage};
use crate::Launch;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const CHUNK_BYTES: u64 = 64 << 10;

struct Chunk {
    bytes: Box<[u8]>,
    /// The ids of the objects that its words may point to.
    pointees: Vec<u64>,
    /// The size of all the chunks of its camera.
    held: Arc<AtomicU64>,
}

impl Drop for Chunk {
    fn drop(&mut self) {
        self.held.fetch_sub(self.bytes.len() as u64, Relaxed);
    }
}

/// What one object held at one time.
pub struct Contents {
    object: Arc<Object>,
    /// `None` if it had been freed.
    chunks: Option<Vec<Arc<Chunk>>>,
    unwritten: Vec<Range<u64>>,
}

#[derive(Clone, Default)]
pub struct Snapshot {
    /// By id.
    objects: FxHashMap<u64, Arc<Contents>>,
    images: FxHashMap<u64, Image>,
    heap_limit: u64,
}

/// Takes snapshots.
#[derive(Default)]
pub struct Camera {
    /// The last copy of each object, by id, for as long as anything else keeps it.
    latest: FxHashMap<u64, std::sync::Weak<Contents>>,
    held: Arc<AtomicU64>,
}

fn pointees(words: impl Iterator<Item = u64>, memory: &DeviceMemory) -> Vec<u64> {
    let mut ids: Vec<u64> = words.filter_map(|word| Some(memory.lookup(word)?.id)).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

impl Camera {
    /// The memory that all its snapshots take.
    pub fn held_bytes(&self) -> u64 {
        self.held.load(Relaxed)
    }

    pub fn has_seen(&self, object: &Object) -> bool {
        self.latest.contains_key(&object.id)
    }

    pub fn copy(&mut self, object: &Arc<Object>, memory: &DeviceMemory) -> Arc<Contents> {
        if object.is_freed() {
            return Arc::new(Contents { object: object.clone(), chunks: None, unwritten: Vec::new() });
        }
        let earlier = self.latest.get(&object.id).and_then(std::sync::Weak::upgrade);
        let mut buffer = vec![0; object.size.min(CHUNK_BYTES) as usize];
        let chunk = |index: u64| {
            let bytes = &mut buffer[..(object.size - index * CHUNK_BYTES).min(CHUNK_BYTES) as usize];
            object.read(index * CHUNK_BYTES, bytes);
            match earlier.as_ref().and_then(|earlier| earlier.chunks.as_ref()?.get(index as usize)) {
                Some(old) if *old.bytes == *bytes => old.clone(),
                _ => {
                    self.held.fetch_add(bytes.len() as u64, Relaxed);
                    let pointees = pointees(words(bytes), memory);
                    Arc::new(Chunk { bytes: (*bytes).into(), pointees, held: self.held.clone() })
                }
            }
        };
        let chunks = Some((0..object.size.div_ceil(CHUNK_BYTES)).map(chunk).collect());
        let contents =
            Arc::new(Contents { object: object.clone(), chunks, unwritten: object.unwritten(0..object.size) });
        self.latest.insert(object.id, Arc::downgrade(&contents));
        contents
    }

    /// Adds to `snapshot` what the launch can reach and it lacks.
    pub fn add_launch(&mut self, snapshot: &mut Snapshot, launch: &Launch, memory: &DeviceMemory) {
        if snapshot.objects.is_empty() {
            (snapshot.images, snapshot.heap_limit) = (memory.images.clone(), memory.heap_limit());
        }
        let functions = launch.kernel.program.functions.iter();
        let constants = functions.flat_map(|function| &function.constants).map(|(_, bits)| *bits);
        let texels: Vec<u64> = snapshot.images.values().map(|image| image.texels.base).collect();
        self.add(snapshot, words(&launch.arguments).chain(constants).chain(texels), memory);
    }

    /// Adds to `snapshot` what these pointers lead to and it lacks.
    pub fn add(&mut self, snapshot: &mut Snapshot, pointers: impl Iterator<Item = u64>, memory: &DeviceMemory) {
        let mut waiting = pointees(pointers, memory);
        while let Some(id) = waiting.pop() {
            snapshot.objects.entry(id).or_insert_with(|| {
                let contents = self.copy(memory.object(id), memory);
                waiting.extend(contents.chunks.iter().flatten().flat_map(|chunk| &chunk.pointees));
                contents
            });
        }
    }
}

impl Contents {
    /// `None` unless all the bytes were there and had been written.
    pub fn read(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let chunks = self.chunks.as_ref()?;
        let byte = |at: u64| chunks.get((at / CHUNK_BYTES) as usize)?.bytes.get((at % CHUNK_BYTES) as usize).copied();
        let has_gap = self.unwritten.iter().any(|gap| gap.start < range.end && range.start < gap.end);
        if has_gap { None } else { range.map(byte).collect() }
    }

    fn restore(&self) -> Option<Object> {
        let original = &self.object;
        let storage = Storage::new(if self.chunks.is_some() { original.size } else { 0 })?;
        for (chunk, index) in self.chunks.iter().flatten().zip(0..) {
            storage.write(index * CHUNK_BYTES, &chunk.bytes);
        }
        let mut written_from = 0;
        for gap in self.unwritten.iter().chain([&(storage.len()..storage.len())]) {
            if written_from < gap.start {
                storage.mark_written(written_from..gap.start);
            }
            written_from = gap.end;
        }
        let mut object = Object::new(original.id as usize, original.base, storage, original.kind);
        (object.size, object.freed) = (original.size, self.chunks.is_none().into());
        object.story = original.story.as_ref().map(|story| Box::new(story.beginning()));
        Some(object)
    }
}

impl Snapshot {
    /// A memory of its own, with the same addresses. `None` if the host has no room for it.
    pub(crate) fn restore(&self) -> Option<DeviceMemory> {
        let objects = self.objects.values().map(|contents| contents.restore()).collect::<Option<Vec<Object>>>()?;
        let mut memory = DeviceMemory::of(objects);
        memory.set_heap_limit(self.heap_limit);
        for (&handle, image) in &self.images {
            let texels = memory.object(image.texels.id).clone();
            memory.images.insert(handle, Image { texels, ..image.clone() });
        }
        Some(memory)
    }
}
