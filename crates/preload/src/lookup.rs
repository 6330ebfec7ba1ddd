//! Answers `dlsym` for the functions of NVRTC and nvJitLink that cuwhy stands in front of.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[repr(C)]
struct Choice {
    answer: usize,
    /// The C library's `dlsym`, for when there is no answer.
    otherwise: usize,
}

/// It runs before `malloc` can be used.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Choice {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings, and every glibc for x86-64 has this version of `dlsym`.
    unsafe {
        if REAL.load(Relaxed) == 0 {
            REAL.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), c"GLIBC_2.2.5".as_ptr()) as usize, Relaxed);
        }
        Choice {
            answer: compilers::stand_in(library, CStr::from_ptr(name)).unwrap_or(0),
            otherwise: REAL.load(Relaxed),
        }
    }
}

/// It ends in a jump, since the meaning of `RTLD_NEXT` depends on the return address.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax",
        "call {choose}",
        "pop rsi", "pop rsi", "pop rdi",
        "test rax, rax", "jnz 2f",
        "jmp rdx",
        "2: ret",
        choose = sym choose,
    )
}
