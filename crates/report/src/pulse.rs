//! What a checked process is doing right now, in memory that it shares with the command line.
//!
//! Updating it costs no system call, and it can still be read after the process has been killed.
#![allow(unsafe_code)]

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

const NAME_BYTES: usize = 128;

#[repr(C)]
pub struct Pulse {
    /// How many launches have been checked.
    pub launches: AtomicU64,
    /// How many of PyTorch's operators have run.
    pub operators: AtomicU64,
    /// How many calls of cuBLAS, cuFFT and cuRAND have.
    pub library_calls: AtomicU64,
    /// On a GPU: the fields of [`Replayed`](crate::Replayed).
    pub replayed: crate::coverage::Counters,
    /// A launch has begun, and not all that it may have done wrong has been reported.
    pub busy: AtomicBool,
    /// Asks the emulator to stop and say where it is.
    pub interrupt: AtomicBool,
    pub blocks_done: AtomicU64,
    pub blocks: AtomicU64,
    /// The start of the latest kernel's name, up to a NUL.
    kernel: [AtomicU8; NAME_BYTES],
}

impl Pulse {
    pub fn begin_launch(&self, kernel: &str, blocks: u64) {
        for (place, byte) in self.kernel.iter().zip(kernel.bytes().chain([0])) {
            place.store(byte, Relaxed);
        }
        self.blocks_done.store(0, Relaxed);
        self.blocks.store(blocks, Relaxed);
        self.busy.store(true, Relaxed);
    }

    pub fn kernel(&self) -> String {
        let bytes: Vec<u8> = self.kernel.iter().map(|byte| byte.load(Relaxed)).take_while(|byte| *byte != 0).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// A mapping of a [`Pulse`].
pub struct SharedPulse(NonNull<Pulse>);

// SAFETY: a pulse is made of atomics alone.
unsafe impl Send for SharedPulse {}
// SAFETY: as above.
unsafe impl Sync for SharedPulse {}

impl SharedPulse {
    /// A pulse of zeros, and the file through which another process can map it.
    pub(crate) fn create() -> io::Result<(Self, OwnedFd)> {
        // Going over the limit would end the process.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        if limit.is_some_and(|limit| limit < size_of::<Pulse>() as u64) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let file = File::from(rustix::fs::memfd_create("cuwhy", rustix::fs::MemfdFlags::CLOEXEC)?);
        file.set_len(size_of::<Pulse>() as u64)?;
        let file = OwnedFd::from(file);
        Ok((Self::open(&file)?, file))
    }

    pub fn open(file: &OwnedFd) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: it makes a new mapping where the kernel chooses.
        let start = unsafe { mmap(std::ptr::null_mut(), size_of::<Pulse>(), access, MapFlags::SHARED, file, 0)? };
        NonNull::new(start.cast()).map(Self).ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// A pulse that nobody else sees.
    pub fn unshared() -> Self {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: as in `open`.
        let start =
            unsafe { rustix::mm::mmap_anonymous(std::ptr::null_mut(), size_of::<Pulse>(), access, MapFlags::PRIVATE) };
        Self(start.ok().and_then(|start| NonNull::new(start.cast())).expect("a page of memory"))
    }
}

impl std::ops::Deref for SharedPulse {
    type Target = Pulse;

    fn deref(&self) -> &Pulse {
        // SAFETY: the mapping lives as long as `self`. It began as zeros, and is changed only through a `Pulse`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for SharedPulse {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping any more.
        let _ = unsafe { munmap(self.0.as_ptr().cast(), size_of::<Pulse>()) };
    }
}
