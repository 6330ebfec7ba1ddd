//! Zeroed memory from the system.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// From this size memory is mapped, and so costs nothing until it is touched.
static MAPPED_FROM: AtomicUsize = AtomicUsize::new(256 << 10);
const HUGE_PAGE: usize = 2 << 20;

/// For a program that makes and frees buffers all the time. Fresh pages would cost it more than its arithmetic does, so
/// its own `malloc` and the device both keep those that are freed.
pub fn keep_freed_pages() {
    // glibc allows no more.
    const LARGEST_KEPT: usize = 32 << 20;
    MAPPED_FROM.store(LARGEST_KEPT, Relaxed);
    // SAFETY: these only tune the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_KEPT as i32);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 16 * LARGEST_KEPT as i32);
    }
}

/// How memory will be used. A huge page is the cheapest way to get many bytes, but a virtual machine often has to fetch
/// it from its host, which takes milliseconds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    /// In any way, for a long time.
    General,
    /// All of it, at once.
    Whole,
    /// A few places in it.
    Sparse,
}

/// It is aligned to a cache line.
pub(super) struct Zeroed {
    start: *mut u8,
    len: usize,
    is_mapped: bool,
}

impl Zeroed {
    pub fn new(len: usize, usage: Use) -> Option<Self> {
        let is_mapped = usage != Use::General || len >= MAPPED_FROM.load(Relaxed);
        let len = len + if is_mapped && len >= HUGE_PAGE { HUGE_PAGE } else { 64 };
        // SAFETY: asks the system for fresh memory, and advises on that memory alone.
        let start = unsafe {
            if !is_mapped {
                libc::calloc(len, 1)
            } else {
                let at_once = if usage == Use::Whole { libc::MAP_POPULATE } else { 0 };
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | at_once;
                let start = libc::mmap(std::ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
                if start == libc::MAP_FAILED {
                    return None;
                }
                if usage == Use::General {
                    libc::madvise(start, len, libc::MADV_HUGEPAGE);
                }
                start
            }
        };
        (!start.is_null()).then(|| Self { start: start.cast(), len, is_mapped })
    }

    pub fn aligned(&self) -> *mut u8 {
        self.start.map_addr(|start| {
            start.next_multiple_of(if self.is_mapped && self.len >= 2 * HUGE_PAGE { HUGE_PAGE } else { 64 })
        })
    }
}

impl Drop for Zeroed {
    fn drop(&mut self) {
        // SAFETY: returns what `new` got, in the way that it got it.
        unsafe {
            if !self.is_mapped {
                libc::free(self.start.cast());
            } else {
                libc::munmap(self.start.cast(), self.len);
            }
        }
    }
}

pub(crate) fn host_has_mapped(address: u64) -> bool {
    let mut resident = 0;
    // SAFETY: only asks about one page, and the answer is one byte.
    unsafe {
        let page = address & !(libc::sysconf(libc::_SC_PAGESIZE) as u64 - 1);
        libc::mincore(page as *mut _, 1, &mut resident) == 0
    }
}
