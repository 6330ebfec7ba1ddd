//! The first and the last thing that the library does in a process.
#![allow(unsafe_code)]

use crate::{redirect, session};
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// The `_init` of every executable and library calls this profiling hook if it exists, before any constructor. That is
/// the one moment at which a static runtime, even in a library that `dlopen` loads, is mapped and has not yet run.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.swap(true, Relaxed) {
        // SAFETY: the library is never unloaded. Handlers run in reverse, so this one follows all destructors.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
    }
    let _ = std::panic::catch_unwind(redirect::examine_new_objects);
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char) = {
    extern "C" fn construct(count: c_int, arguments: *const *const c_char) {
        let _ = std::panic::catch_unwind(|| {
            // SAFETY: glibc passes the program's arguments to a constructor.
            unsafe { process::run::join(count, arguments) };
            // For a program built with `-pg`, which has the hook itself.
            redirect::examine_new_objects();
        });
    }
    construct
};

extern "C" fn finish(status: c_int, _: *mut c_void) {
    session::finish(status);
}

/// For `cuwhy doctor`, which loads the library to ask.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_vector_backend() -> *const c_char {
    std::ffi::CString::new(emulator::vector_backend()).unwrap_or_default().into_raw()
}
