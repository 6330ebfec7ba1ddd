//! All that the preloaded libraries do differently on x86-64 and on AArch64. Each has a file with the same items.
//!
//! The emulator knows no process, so it keeps its vector instructions to itself, in `lanes/backend.rs`.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod this;

// Decoding is plain arithmetic, so both decoders are tested on either processor.
#[cfg(any(test, target_arch = "aarch64"))]
mod aarch64_operands;
#[cfg(any(test, target_arch = "x86_64"))]
mod x86_64_operands;

pub use this::{DLSYM_VERSION, ELF_MACHINE, jump, jump_with_argument, publish_code};

/// The `si_code` of a fault on a page that is mapped but protected.
const ACCESS_DENIED: libc::c_int = 2;

/// A thread that a signal has stopped. Changes take effect when the handler returns.
pub struct Interrupted<'a> {
    info: &'a libc::siginfo_t,
    machine: &'a mut libc::mcontext_t,
}

impl Interrupted<'_> {
    /// # Safety
    /// The arguments must be those of a signal handler that is still running.
    pub unsafe fn new(info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) -> Self {
        // SAFETY: the kernel passes both structures.
        unsafe { Self { info: &*info, machine: &mut (*context).uc_mcontext } }
    }

    /// For a SIGSEGV or SIGBUS.
    pub fn address(&self) -> u64 {
        // SAFETY: any signal has bytes at this place.
        unsafe { self.info.si_addr() as u64 }
    }

    fn is_denied(&self) -> bool {
        self.info.si_signo == libc::SIGSEGV && self.info.si_code == ACCESS_DENIED
    }
}

/// Why an access has faulted.
pub enum Fault {
    Protected {
        address: u64,
        write: bool,
    },
    /// The address, which is one of these, is none that the host could have. It may be the emulated device's.
    Foreign {
        addresses: [u64; 2],
        write: Option<bool>,
    },
    Other,
}

/// Keeps the program's rounding mode and flush-to-zero (from `-ffast-math`) away from the emulator, until it is dropped.
pub struct DefaultFloats(this::FloatMode);

impl DefaultFloats {
    pub fn enter() -> Self {
        Self(this::swap_float_mode(this::DEFAULT_FLOAT_MODE))
    }
}

impl Drop for DefaultFloats {
    fn drop(&mut self) {
        this::swap_float_mode(self.0);
    }
}

/// The address of a copy of `code` that can run, and is never freed.
pub fn executable_copy(code: &[u8]) -> Option<u64> {
    let (length, flags) = (code.len().max(1), libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and has room for the code.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| start.cast::<u8>().copy_from(code.as_ptr(), code.len()))?;
        publish_code(start as u64..start as u64 + code.len() as u64);
        (libc::mprotect(start, length, libc::PROT_READ | libc::PROT_EXEC) == 0).then_some(start as u64)
    }
}
