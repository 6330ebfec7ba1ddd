//! One allocation or module variable.

use super::Storage;
use crate::{Kernel, Stack, ThreadId};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};

/// No variable in PTX can have this name.
pub(super) const GRID_WORKSPACE: &str = "grid workspace";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Device,
    Managed,
    Pinned,
    /// From `malloc` in device code.
    Heap,
    /// A `__device__` variable.
    Variable,
    Constant,
}

/// A call of `malloc` or `free` in device code, which many blocks of the heap share.
pub struct HeapCall {
    pub kernel: Arc<Kernel>,
    pub stack: Stack,
}

/// One thread's call.
#[derive(Clone)]
pub struct HeapOrigin {
    pub call: Arc<HeapCall>,
    pub thread: ThreadId,
}

impl std::ops::Deref for HeapOrigin {
    type Target = HeapCall;

    fn deref(&self) -> &HeapCall {
        &self.call
    }
}

/// What only variables and blocks of the heap have.
pub(super) enum Story {
    Named(Box<str>),
    Allocated { origin: HeapOrigin, release: OnceLock<HeapOrigin> },
}

impl Story {
    /// As it was when its object was made.
    pub fn beginning(&self) -> Self {
        match self {
            Story::Named(name) => Story::Named(name.clone()),
            Story::Allocated { origin, .. } => Story::Allocated { origin: origin.clone(), release: OnceLock::new() },
        }
    }
}

/// Methods that take offsets panic if those are outside the object, or it has been freed.
pub struct Object {
    pub(crate) storage: Storage,
    pub(super) id: u64,
    pub(super) base: u64,
    pub(super) size: u64,
    pub(super) kind: ObjectKind,
    pub(super) freed: AtomicBool,
    pub(super) story: Option<Box<Story>>,
    /// For each chunk, the last journal that saved it.
    pub(super) saved_in: OnceLock<Box<[AtomicU32]>>,
    pub(crate) sparse: AtomicBool,
    pub(crate) garbage: AtomicBool,
    /// Held through an atomic instruction, when several cores run the launch.
    pub(crate) atomics: Mutex<()>,
}

impl Object {
    pub(super) fn new(id: usize, base: u64, storage: Storage, kind: ObjectKind) -> Self {
        Self {
            id: id as u64,
            base,
            size: storage.len(),
            storage,
            kind,
            freed: false.into(),
            story: None,
            saved_in: OnceLock::new(),
            sparse: false.into(),
            garbage: false.into(),
            atomics: Mutex::new(()),
        }
    }

    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub fn base(&self) -> u64 {
        self.base
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.size
    }

    #[inline]
    pub fn kind(&self) -> ObjectKind {
        self.kind
    }

    #[inline]
    pub fn is_freed(&self) -> bool {
        self.freed.load(Relaxed)
    }

    #[inline]
    pub fn is_host_visible(&self) -> bool {
        matches!(self.kind, ObjectKind::Managed | ObjectKind::Pinned)
    }

    /// The PTX name of a module variable.
    pub fn name(&self) -> Option<&str> {
        if let Story::Named(name) = self.story.as_deref()? { Some(name) } else { None }
    }

    /// Whether it holds the words through which the blocks of a cooperative launch wait for each other.
    pub fn is_grid_workspace(&self) -> bool {
        self.name() == Some(GRID_WORKSPACE)
    }

    pub fn heap_origin(&self) -> Option<&HeapOrigin> {
        if let Story::Allocated { origin, .. } = self.story.as_deref()? { Some(origin) } else { None }
    }

    pub fn heap_release(&self) -> Option<&HeapOrigin> {
        if let Story::Allocated { release, .. } = self.story.as_deref()? { release.get() } else { None }
    }

    /// Whether it is known which of its bytes have been written.
    pub fn tracks_writes(&self) -> bool {
        !self.storage.bitmap().is_empty()
    }

    /// Whether a library's kernel has stored values in it that it computed from unwritten ones.
    pub fn holds_garbage(&self) -> bool {
        self.garbage.load(Relaxed)
    }

    /// Whether a kernel has written it at places that depend on data, so that gaps may be intended.
    pub fn written_sparsely(&self) -> bool {
        self.sparse.load(Relaxed)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) {
        self.storage.read(offset, into);
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.storage.write(offset, bytes);
        self.storage.mark_written(offset..offset + bytes.len() as u64);
    }

    /// Changes the bytes, but not which of them count as written.
    pub fn set_values(&self, offset: u64, bytes: &[u8]) {
        self.storage.write(offset, bytes);
    }

    pub fn fill(&self, offset: u64, len: u64, byte: u8) {
        self.storage.fill(offset, len, byte);
        self.storage.mark_written(offset..offset + len);
    }

    /// Unwritten bytes stay unwritten in the copy.
    pub fn copy_from(&self, offset: u64, source: &Object, source_offset: u64, len: u64) {
        let gaps = source.unwritten(source_offset..source_offset + len);
        self.storage.copy_from(offset, &source.storage, source_offset, len);
        self.storage.mark_written(offset..offset + len);
        for gap in &gaps {
            self.storage.mark_unwritten(gap.start - source_offset + offset..gap.end - source_offset + offset);
        }
        if !gaps.is_empty() {
            self.sparse.fetch_or(source.written_sparsely(), Relaxed);
            self.garbage.fetch_or(source.holds_garbage(), Relaxed);
        }
    }

    /// Where the host has its bytes, until it is freed.
    pub fn host_address(&self) -> u64 {
        self.storage.data() as u64
    }

    pub fn mark_written(&self, range: Range<u64>) {
        self.storage.mark_written(range);
    }

    pub fn mark_unwritten(&self, range: Range<u64>) {
        self.storage.mark_unwritten(range);
    }

    pub fn unwritten(&self, range: Range<u64>) -> Vec<Range<u64>> {
        self.storage.unwritten(range)
    }
}

impl std::fmt::Debug for Object {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} #{} of {} bytes", self.kind, self.id, self.size)
    }
}
