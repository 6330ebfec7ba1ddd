//! The pages behind virtual memory management.
//!
//! A reservation is a range that the host cannot touch. The emulator finds its bytes in a second range that follows.
#![allow(unsafe_code)]

use emulator::{DeviceMemory, Object, ObjectKind};
use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, c_int};
use runtime::GRANULARITY;
use std::ops::Range;
use std::sync::Arc;

fn map(size: u64, protection: c_int, sharing: c_int) -> Option<u64> {
    let flags = sharing | MAP_ANONYMOUS | MAP_NORESERVE;
    // SAFETY: it makes a new mapping where the kernel chooses.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), size as usize, protection, flags, -1, 0) };
    (start != MAP_FAILED).then_some(start as u64)
}

fn backing(address: u64, reserved: Range<u64>) -> u64 {
    address + (reserved.end - reserved.start) + GRANULARITY
}

pub fn reserve(size: u64, alignment: u64) -> Option<u64> {
    let bytes = size.checked_add(GRANULARITY)?.checked_mul(2)?.checked_add(alignment)?;
    Some((map(bytes, libc::PROT_NONE, libc::MAP_PRIVATE)? + GRANULARITY).next_multiple_of(alignment))
}

pub fn create(size: u64) -> Option<u64> {
    map(size, libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED)
}

pub fn destroy(pages: u64, size: u64) {
    // SAFETY: `create` made the pages, and no live object is backed by them.
    unsafe {
        libc::madvise(pages as _, size as usize, libc::MADV_REMOVE);
        libc::munmap(pages as _, size as usize);
    }
}

pub fn place(pages: u64, range: Range<u64>, reserved: Range<u64>) -> bool {
    let (size, flags) = ((range.end - range.start) as usize, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
    // SAFETY: the target is in a reservation's own backing. An old size of 0 maps the same pages again.
    unsafe { libc::mremap(pages as _, 0, size, flags, backing(range.start, reserved) as *mut u8) != MAP_FAILED }
}

pub fn show(memory: &mut DeviceMemory, range: Range<u64>, reserved: Range<u64>) -> Arc<Object> {
    let (start, size) = (range.start, range.end - range.start);
    // SAFETY: pages have been placed in all of the range, and a backing is never unmapped.
    unsafe { memory.map_host(start, backing(start, reserved) as _, size, GRANULARITY, ObjectKind::Device, false) }
}
