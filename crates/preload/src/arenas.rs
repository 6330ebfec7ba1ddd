//! The pages that host and device share.
//!
//! They are mapped twice: for the program, and for the emulator, which protection does not hinder. The program's
//! mapping is closed around each object, and the rest of an object's last page holds a mark, so that overruns show.
#![allow(unsafe_code)]

use emulator::{DeviceMemory, Object, ObjectKind, mark_at};
use libc::{PROT_NONE, PROT_READ, PROT_WRITE, c_int, c_void};
use runtime::PAGE;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

const ARENA_BYTES: u64 = 256 << 20;
/// Unused addresses on both sides of an object, so that a pointer that strays that far still names it.
const MARGINS: Range<u64> = 64 << 10..64 << 20;
/// Closed margins cost two mappings an object, of the 65,530 that Linux allows a process.
const MOST_FENCED: usize = 8192;

/// Its addresses are never used again.
struct Arena {
    /// The program's mapping.
    front: Range<u64>,
    back: u64,
    used: u64,
}

static ARENAS: RwLock<Vec<Arena>> = RwLock::new(Vec::new());
static LIVE_OBJECTS: AtomicUsize = AtomicUsize::new(0);

fn protect(pages: Range<u64>, flags: c_int) -> bool {
    // SAFETY: the pages are in the program's mapping of an arena, which cuwhy itself does not touch.
    unsafe { libc::mprotect(pages.start as _, (pages.end - pages.start) as usize, flags) == 0 }
}

/// Two mappings of the same new pages. Either may be `MAP_FAILED`.
fn map_twice(length: usize) -> [*mut c_void; 2] {
    let (access, flags) = (PROT_READ | PROT_WRITE, libc::MAP_SHARED | libc::MAP_NORESERVE);
    // SAFETY: every mapping is new and where the kernel chooses, and only those and the file are let go of. An old size
    // of 0 maps the same pages again.
    unsafe {
        let front = libc::mmap(null_mut(), length, access, flags | libc::MAP_ANONYMOUS, -1, 0);
        let back = libc::mremap(front, 0, length, libc::MREMAP_MAYMOVE);
        if front == libc::MAP_FAILED || back != libc::MAP_FAILED {
            return [front, back];
        }
        // qemu refuses that. A file will do too, but counts against the limit on the size of files.
        libc::munmap(front, length);
        let file = libc::memfd_create(c"cuwhy".as_ptr(), libc::MFD_CLOEXEC);
        let is_sized = libc::ftruncate(file, length as libc::off_t) == 0;
        let map = || if is_sized { libc::mmap(null_mut(), length, access, flags, file, 0) } else { libc::MAP_FAILED };
        let both = [map(), map()];
        libc::close(file);
        both
    }
}

impl Arena {
    fn new(bytes: u64) -> Option<Arena> {
        let [front, back] = map_twice(bytes as usize);
        let arena = Arena { front: front as u64..(front as u64).wrapping_add(bytes), back: back as u64, used: 0 };
        (front != libc::MAP_FAILED && back != libc::MAP_FAILED && protect(arena.front.clone(), PROT_NONE))
            .then_some(arena)
    }

    fn behind(&self, address: u64) -> *mut u8 {
        (self.back + (address - self.front.start)) as _
    }
}

fn margin(size: u64) -> u64 {
    size.next_multiple_of(PAGE).clamp(MARGINS.start, MARGINS.end)
}

/// The offsets between the end of an object and that of its page.
fn slack(size: u64) -> Range<u64> {
    size..size.next_multiple_of(PAGE)
}

pub fn holds(address: u64) -> bool {
    ARENAS.try_read().is_ok_and(|arenas| arenas.iter().any(|arena| arena.front.contains(&address)))
}

pub fn share(memory: &mut DeviceMemory, size: u64, kind: ObjectKind, fresh: bool) -> Option<Arc<Object>> {
    let (mut arenas, margin) = (ARENAS.write().unwrap_or_else(PoisonError::into_inner), margin(size));
    let needed = slack(size).end + 2 * margin;
    if arenas.last().is_none_or(|arena| arena.front.end - arena.front.start - arena.used < needed) {
        arenas.push(Arena::new(needed.max(ARENA_BYTES))?);
    }
    let arena = arenas.last_mut()?;
    let start = arena.front.start + arena.used;
    arena.used += needed;
    let fence = if LIVE_OBJECTS.load(Relaxed) < MOST_FENCED { margin } else { 0 };
    protect(start + fence..start + needed - fence, PROT_READ | PROT_WRITE).then_some(())?;
    LIVE_OBJECTS.fetch_add(1, Relaxed);
    let data = arena.behind(start + margin);
    // SAFETY: the second mapping is never unmapped or protected, and the margins are this object's alone.
    unsafe {
        slack(size).for_each(|offset| data.add(offset as usize).write(mark_at(offset)));
        Some(memory.map_host(start + margin, data, size, margin, kind, fresh))
    }
}

pub fn overrun(object: &Object) -> Option<Range<u64>> {
    let arenas = ARENAS.read().unwrap_or_else(PoisonError::into_inner);
    let data = arenas.iter().find(|arena| arena.front.contains(&object.base()))?.behind(object.base());
    // SAFETY: as in `share`. The program's other threads may be writing there.
    let is_changed = |offset: &u64| unsafe { data.add(*offset as usize).read_volatile() } != mark_at(*offset);
    Some(object.size()..slack(object.size()).rfind(is_changed)? + 1)
}

/// Lets the program go on after a fault in a margin.
pub fn open_page(address: u64) -> bool {
    let page = address / PAGE * PAGE;
    holds(address) && protect(page..page + PAGE, PROT_READ | PROT_WRITE)
}

pub fn release(object: &Object) {
    let margin = margin(object.size());
    let pages = object.base() - margin..object.base() + slack(object.size()).end + margin;
    let arenas = ARENAS.read().unwrap_or_else(PoisonError::into_inner);
    if let Some(arena) = arenas.iter().find(|arena| arena.front.contains(&pages.start)) {
        // SAFETY: the pages are the freed object's alone.
        unsafe {
            libc::madvise(arena.behind(pages.start).cast(), (pages.end - pages.start) as usize, libc::MADV_REMOVE)
        };
        protect(pages, PROT_NONE);
        LIVE_OBJECTS.fetch_sub(1, Relaxed);
    }
}
