//! All the objects of a process.

use super::journal::{STAMP_STEP, forget_stamps};
use super::object::{GRID_WORKSPACE, Story};
use super::undo::Journals;
use super::{HeapOrigin, Journal, Object, ObjectKind, Storage};
use crate::address::{self, MAX_OBJECT_BYTES, MAX_OBJECTS, Window};
use isa::image::Descriptor;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

const DEFAULT_HEAP_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub(crate) struct Image {
    pub descriptor: Descriptor,
    pub texels: Arc<Object>,
    pub offset: u64,
}

#[derive(Default)]
struct Heap {
    live: BTreeSet<u64>,
    used: u64,
    /// Blocks that the last launch allocated and left, or found and freed. Their bytes are kept for a replay.
    changed: BTreeSet<u64>,
}

/// The memory that a rehearsal starts from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// As it is now, too, if that launch kept no journal.
    BeforeLastLaunch,
    Now,
}

/// All that is left of device memory that was freed long ago.
#[derive(Default)]
struct Grave {
    /// 0 if no object is buried here.
    size: u64,
    /// Made when a stale pointer leads here.
    object: OnceLock<Arc<Object>>,
}

pub struct DeviceMemory {
    /// By id. Freed objects stay, without their bytes, so that stale pointers are known for what they are.
    objects: boxcar::Vec<Arc<Object>>,
    /// By id. A buried object's entry of `objects` is `absent`.
    graves: Vec<Grave>,
    absent: Arc<Object>,
    /// Host-visible objects by address: the id and the margin.
    host: BTreeMap<u64, (usize, u64)>,
    pub(super) images: FxHashMap<u64, Image>,
    images_made: u64,
    heap: Mutex<Heap>,
    heap_limit: u64,
    journals: Journals,
    journal_stamp: u32,
    pub(crate) is_rehearsing: bool,
    grid_workspace: Option<Arc<Object>>,
    /// The name and the text of an error, for device code that asks.
    pub error_wording: fn(u32) -> [&'static CStr; 2],
}

impl Default for DeviceMemory {
    fn default() -> Self {
        Self::new()
    }
}

impl DeviceMemory {
    pub fn new() -> Self {
        Self {
            objects: boxcar::Vec::new(),
            graves: Vec::new(),
            absent: Arc::new(Object::new(0, 0, Storage::empty(), ObjectKind::Device)),
            host: BTreeMap::new(),
            images: FxHashMap::default(),
            images_made: 0,
            heap: Mutex::default(),
            heap_limit: DEFAULT_HEAP_BYTES,
            journals: Journals::default(),
            journal_stamp: 0,
            is_rehearsing: false,
            grid_workspace: None,
            error_wording: |_| [c"unrecognized error code"; 2],
        }
    }

    /// With just these objects, each at its own id. Every other id leads nowhere.
    pub(super) fn of(mut objects: Vec<Object>) -> Self {
        let mut memory = Self::new();
        objects.sort_by_key(|object| object.id);
        for object in objects {
            let id = object.id as usize;
            (memory.objects.count()..id).for_each(|_| _ = memory.objects.push(memory.absent.clone()));
            if !address::is_object_address(object.base) {
                memory.host.insert(object.base, (id, 0));
            } else if object.kind == ObjectKind::Heap && !object.is_freed() {
                memory.set_heap_block(&object, true);
            }
            memory.objects.push(Arc::new(object));
        }
        memory
    }

    /// Whether the windows for objects have all been used.
    pub fn is_exhausted(&self) -> bool {
        self.objects.count() >= MAX_OBJECTS
    }

    fn add(&self, size: u64, kind: ObjectKind, describe: impl FnOnce(&mut Object)) -> Option<Arc<Object>> {
        self.insert((size <= MAX_OBJECT_BYTES).then(|| Storage::new(size))??, kind, describe)
    }

    fn insert(&self, storage: Storage, kind: ObjectKind, describe: impl FnOnce(&mut Object)) -> Option<Arc<Object>> {
        (!self.is_exhausted()).then_some(())?;
        let id = self.objects.push_with(|id| {
            let mut object = Object::new(id, address::object_base(id), storage, kind);
            describe(&mut object);
            Arc::new(object)
        });
        Some(self.objects[id].clone())
    }

    pub fn allocate(&mut self, size: u64) -> Option<Arc<Object>> {
        self.add(size, ObjectKind::Device, |_| {})
    }

    /// Device memory whose bytes are the host's at `data`, and are all written.
    ///
    /// # Safety
    /// `data` must be aligned to 64, and valid for `size` bytes until the object is freed.
    #[allow(unsafe_code)]
    pub unsafe fn allocate_at(&mut self, data: *mut u8, size: u64) -> Option<Arc<Object>> {
        // SAFETY: the caller's promise.
        self.insert(unsafe { Storage::filled(data, size) }?, ObjectKind::Device, |_| {})
    }

    /// Zeroed memory of cuwhy's own, or a module variable.
    pub(crate) fn allocate_variable(&self, name: &str, size: u64, kind: ObjectKind) -> Option<Arc<Object>> {
        self.add(size, kind, |object| object.story = Some(Box::new(Story::Named(name.into()))))
            .inspect(|object| object.storage.mark_written(0..size))
    }

    /// Adds memory that the program sees at `address`. A pointer up to `margin` bytes outside is blamed on it.
    /// Memory that is `fresh` counts as unwritten, and is filled with a mark.
    ///
    /// # Safety
    /// `backing` must be valid for `size` bytes, and aligned as `address` is, until the object is freed or forgotten.
    #[allow(unsafe_code)]
    pub unsafe fn map_host(
        &mut self,
        address: u64,
        backing: *mut u8,
        size: u64,
        margin: u64,
        kind: ObjectKind,
        fresh: bool,
    ) -> Arc<Object> {
        // SAFETY: the caller's promise.
        let storage = unsafe { Storage::lent(backing, size, fresh) };
        let id = self.objects.push_with(|id| Arc::new(Object::new(id, address, storage, kind)));
        let replaced: Vec<u64> = self.host.range(address..address + size).map(|(&start, _)| start).collect();
        replaced.iter().for_each(|start| _ = self.host.remove(start));
        self.host.insert(address, (id, margin));
        self.objects[id].clone()
    }

    pub fn free(&mut self, object: &Object) {
        if object.kind == ObjectKind::Heap {
            self.set_heap_block(object, false);
        }
        object.freed.store(true, Relaxed);
        object.storage.release();
    }

    /// Frees a host-visible object whose addresses go back to being ordinary host memory.
    pub fn forget(&mut self, object: &Object) {
        self.free(object);
        self.host.remove(&object.base);
    }

    /// The object that a pointer came from, whether or not it is still within it.
    pub fn find(&self, address: u64) -> Option<Arc<Object>> {
        self.lookup(address).cloned()
    }

    #[inline]
    pub fn lookup(&self, address: u64) -> Option<&Arc<Object>> {
        match address::window(address) {
            Window::Object(id) => self
                .objects
                .get(id)
                .filter(|object| object.base == address::object_base(id))
                .or_else(|| self.exhume(id)),
            Window::Other => self.lookup_host(address),
            _ => None,
        }
    }

    /// Whether the address is one within a live object, less its top 16 bits. A GPU's addresses do not use those, so
    /// programs keep tags there.
    pub fn is_truncated(&self, address: u64) -> bool {
        let known = address::before_truncation(address).map_while(|(id, offset)| Some((self.objects.get(id)?, offset)));
        known
            .into_iter()
            .any(|(object, offset)| !object.is_freed() && !object.is_host_visible() && offset < object.size)
            && !super::host_has_mapped(address)
    }

    fn lookup_host(&self, address: u64) -> Option<&Arc<Object>> {
        let below = self.host.range(..=address).next_back().map(|(_, &entry)| entry);
        let above = || self.host.range(address..).next().map(|(_, &entry)| entry);
        let near = |&(id, margin): &(usize, u64)| {
            let object = &self.objects[id];
            (object.base.saturating_sub(margin)..object.base + object.size + margin).contains(&address)
        };
        below.filter(near).or_else(|| above().filter(near)).map(|(id, _)| &self.objects[id])
    }

    pub fn object(&self, id: u64) -> &Arc<Object> {
        self.exhume(id as usize).unwrap_or(&self.objects[id as usize])
    }

    /// Keeps no more of a freed allocation than a stale pointer to it needs.
    pub fn bury(&mut self, object: &Object) {
        assert!(object.is_freed() && object.kind == ObjectKind::Device);
        let id = object.id as usize;
        self.graves.resize_with(self.graves.len().max(id + 1), Grave::default);
        self.graves[id].size = object.size;
        self.objects.get_mut(id).into_iter().for_each(|entry| *entry = self.absent.clone());
    }

    #[cold]
    fn exhume(&self, id: usize) -> Option<&Arc<Object>> {
        let grave = self.graves.get(id).filter(|grave| grave.size > 0)?;
        Some(grave.object.get_or_init(|| {
            let mut object = Object::new(id, address::object_base(id), Storage::empty(), ObjectKind::Device);
            (object.size, object.freed) = (grave.size, true.into());
            Arc::new(object)
        }))
    }

    pub fn add_image(&mut self, descriptor: Descriptor, texels: Arc<Object>, offset: u64) -> u64 {
        self.images_made += 1;
        self.images.insert(self.images_made, Image { descriptor, texels, offset });
        self.images_made
    }

    pub fn remove_image(&mut self, handle: u64) -> bool {
        self.images.remove(&handle).is_some()
    }

    pub(crate) fn image(&self, handle: u64) -> Option<&Image> {
        self.images.get(&handle)
    }

    /// The zeroed words through which cooperative groups synchronize a grid.
    pub(crate) fn fresh_grid_workspace(&mut self) -> u64 {
        const BYTES: u64 = 8;
        if self.grid_workspace.is_none() {
            self.grid_workspace = self.allocate_variable(GRID_WORKSPACE, BYTES, ObjectKind::Variable);
        }
        self.grid_workspace.as_ref().inspect(|object| object.fill(0, BYTES, 0)).map_or(0, |object| object.base)
    }

    pub fn set_heap_limit(&mut self, bytes: u64) {
        self.heap_limit = bytes;
    }

    pub fn heap_limit(&self) -> u64 {
        self.heap_limit
    }

    fn heap(&self) -> MutexGuard<'_, Heap> {
        self.heap.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn heap_blocks(&self) -> Vec<Arc<Object>> {
        self.heap().live.iter().map(|&id| self.object(id).clone()).collect()
    }

    fn set_heap_block(&self, block: &Object, live: bool) {
        let mut heap = self.heap();
        block.freed.store(!live, Relaxed);
        if live && heap.live.insert(block.id) {
            heap.used += block.size.next_multiple_of(16);
        } else if !live && heap.live.remove(&block.id) {
            heap.used -= block.size.next_multiple_of(16);
        }
    }

    /// Only from a launch that runs on one thread, as is `heap_free`.
    pub fn heap_allocate(&self, size: u64, origin: HeapOrigin) -> Option<Arc<Object>> {
        let story = Box::new(Story::Allocated { origin, release: OnceLock::new() });
        let fits = size <= self.heap_limit.saturating_sub(self.heap().used);
        let block = fits.then(|| self.add(size, ObjectKind::Heap, |block| block.story = Some(story)))??;
        self.set_heap_block(&block, true);
        self.heap().changed.insert(block.id);
        Some(block)
    }

    pub(crate) fn heap_free(&self, block: &Object, release: HeapOrigin) {
        self.set_heap_block(block, false);
        if let Some(Story::Allocated { release: own, .. }) = block.story.as_deref() {
            _ = own.set(release);
        }
        let changed = &mut self.heap().changed;
        if changed.remove(&block.id) {
            block.storage.release();
        } else {
            changed.insert(block.id);
        }
    }

    /// Forgets how to undo the last launch, and lends out empty journals for the next.
    pub(crate) fn begin_launch(&mut self, cores: usize) -> Vec<Journal> {
        let changed = std::mem::take(&mut self.heap().changed);
        changed
            .iter()
            .map(|&id| self.object(id))
            .filter(|block| block.is_freed())
            .for_each(|block| block.storage.release());
        if self.journal_stamp > u32::MAX - 3 * STAMP_STEP {
            (0..self.objects.count()).for_each(|id| forget_stamps(&self.objects[id]));
            self.journal_stamp = 0;
        }
        self.journal_stamp += STAMP_STEP;
        self.journals.restart(cores, self.journal_stamp, self.objects.count() as u64);
        std::mem::take(&mut self.journals.cores)
    }

    pub(crate) fn end_launch(&mut self, journals: Vec<Journal>) {
        self.journals.cores = journals;
    }

    /// Puts memory back as it was before the last launch, if that kept a journal.
    pub fn undo_launch(&mut self) {
        let objects = &self.objects;
        self.journals.restore(|id| &objects[id as usize].storage);
        self.toggle_heap_blocks();
        self.journals.cores = self.begin_launch(0);
    }

    /// Lends out memory as it was before the last launch, if that kept a journal. `look` must leave it as it is.
    pub(crate) fn before_last_launch<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let exchange = |this: &mut Self| {
            let objects = &this.objects;
            this.journals.exchange(|id| &objects[id as usize].storage);
            this.toggle_heap_blocks();
        };
        exchange(self);
        let result = look(self);
        exchange(self);
        result
    }

    fn toggle_heap_blocks(&self) {
        let changed = self.heap().changed.clone();
        changed.iter().map(|&id| self.object(id)).for_each(|block| self.set_heap_block(block, block.is_freed()));
    }

    /// Runs a journalled launch, and then leaves everything as it was.
    pub fn rehearse<T>(&mut self, start: Start, launch: impl FnOnce(&mut Self) -> T) -> T {
        match start {
            Start::BeforeLastLaunch => self.before_last_launch(|this| this.rehearse_from_here(launch)),
            Start::Now => self.rehearse_from_here(launch),
        }
    }

    fn rehearse_from_here<T>(&mut self, launch: impl FnOnce(&mut Self) -> T) -> T {
        let (journals, changed) = (std::mem::take(&mut self.journals), std::mem::take(&mut self.heap().changed));
        let was_rehearsing = std::mem::replace(&mut self.is_rehearsing, true);
        let result = launch(self);
        self.is_rehearsing = was_rehearsing;
        self.undo_launch();
        self.journals = journals;
        self.heap().changed = changed;
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_is_undone_when_the_stamps_have_come_round() {
        let mut memory = DeviceMemory::new();
        let object = memory.allocate(4).unwrap();
        for value in [1, 2] {
            let mut journals = memory.begin_launch(1);
            journals[0].save_range(&object, 0..4);
            object.fill(0, 4, value);
            memory.end_launch(journals);
            memory.journal_stamp = u32::MAX - 2 * STAMP_STEP;
        }
        memory.undo_launch();
        assert_eq!(object.storage.get(0, 1), 1);
    }
}
