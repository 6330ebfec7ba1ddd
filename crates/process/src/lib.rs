//! What a preloaded library can learn of its host: call stacks, mappings and `malloc` blocks.
//!
//! A library that links this crate exports `malloc`, `execve`, `sigaction`, `read` and their relatives, which pass each call
//! on to the program's own.
#![allow(unsafe_code)]

pub mod blocks;
mod children;
pub mod elf;
mod hooks;
pub mod io;
pub mod objects;
pub mod processor;
pub mod python;
pub mod python_setup;
pub mod run;
pub mod signals;
pub mod stack;
pub mod variables;

use model::Protection;
use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Whether every page of `range` is mapped.
pub fn is_mapped(range: Range<u64>) -> bool {
    const USER_SPACE_END: u64 = 1 << 56;
    let start = range.start & !4095;
    // SAFETY: with MS_ASYNC, msync only looks the range up.
    range.end <= USER_SPACE_END && unsafe { libc::msync(start as _, (range.end - start) as usize, libc::MS_ASYNC) } == 0
}

/// For pages of pinned or managed memory, which a handler of faults must open on demand.
pub fn protect(pages: Range<u64>, protection: Protection) {
    let flags = match protection {
        Protection::Open => libc::PROT_READ | libc::PROT_WRITE,
        Protection::ReadOnly => libc::PROT_READ,
        Protection::Closed => libc::PROT_NONE,
    };
    // SAFETY: no Rust value lives in such pages.
    unsafe { libc::mprotect(pages.start as _, pages.end.saturating_sub(pages.start) as usize, flags) };
}

/// The definition that an exported function of ours hides.
pub struct Next(&'static CStr, AtomicPtr<c_void>);

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Next(name, AtomicPtr::new(std::ptr::null_mut()))
    }

    fn known(&self) -> Option<*mut c_void> {
        Some(self.1.load(Relaxed)).filter(|address| !address.is_null())
    }

    /// # Safety
    /// `F` must be the function's pointer type, and some later library must define it.
    pub unsafe fn get<F: Copy>(&self) -> F {
        let address = self.known().unwrap_or_else(|| {
            // SAFETY: the name ends with a NUL.
            let address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) };
            self.1.store(address, Relaxed);
            address
        });
        // SAFETY: the caller vouches for the type.
        unsafe { std::mem::transmute_copy(&address) }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_stack_is_mapped_and_the_first_page_is_not() {
        let local = 0u64;
        let address = &raw const local as u64;
        assert!(super::is_mapped(address..address + 8));
        assert!(!super::is_mapped(8..16));
        assert!(!super::is_mapped(address..u64::MAX));
    }
}
