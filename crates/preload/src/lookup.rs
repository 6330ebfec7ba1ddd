//! Answers `dlsym` for the functions of NVRTC and nvJitLink that cuwhy stands in front of.
#![allow(unsafe_code)]

use process::processor::DLSYM_VERSION;
use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

unsafe extern "C" fn stand_in(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the program gave `name` to `dlsym`, so it is a C string.
    compilers::stand_in(library, unsafe { CStr::from_ptr(name) }).unwrap_or(0) as *mut c_void
}

/// The address of the function that answers: ours, or the C library's. It runs before `malloc` can be used.
unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> usize {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the names are C strings.
    unsafe {
        if REAL.load(Relaxed) == 0 {
            REAL.store(libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), DLSYM_VERSION.as_ptr()) as usize, Relaxed);
        }
        if stand_in(library, name).is_null() { REAL.load(Relaxed) } else { stand_in as Dlsym as usize }
    }
}

/// It ends in a jump, since the meaning of `RTLD_NEXT` depends on the return address.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    process::jump_to_chosen!(choose)
}
