//! Runs cuwhy's set-up script in an interpreter that ignores `PYTHONPATH`, and passes on what the script has to say.

use crate::run::reporter;
use report::{Cause, Event, Incomplete};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

type AuditHook = extern "C" fn(*const c_char, *mut c_void, *mut c_void) -> c_int;

/// # Safety
/// `F` must be the function's pointer type.
pub(crate) unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name ends with a NUL, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Whether a word may be `-I`, `-E` or `-S`. Taking too many for that is harmless, as the script runs only once.
fn isolates(word: &CStr) -> bool {
    matches!(word.to_bytes(), [b'-', letters @ ..] if letters.first() != Some(&b'-') && letters.iter().any(|letter| b"IES".contains(letter)))
}

/// An audit hook is the one thing that can be set before the interpreter starts, and that no option turns off.
pub fn arrange<'a>(mut words: impl Iterator<Item = &'a CStr>) {
    // SAFETY: the type is the one in Python.h.
    let add_hook = || unsafe { function::<extern "C" fn(AuditHook, *mut c_void) -> c_int>(c"PySys_AddAuditHook") };
    if words.any(isolates)
        && let Some(add_hook) = add_hook()
    {
        add_hook(on_audit, std::ptr::null_mut());
    }
}

extern "C" fn on_audit(event: *const c_char, _: *mut c_void, _: *mut c_void) -> c_int {
    static DONE: AtomicBool = AtomicBool::new(false);
    // SAFETY: an event's name is a C string.
    let starts_program = || unsafe { CStr::from_ptr(event) }.to_bytes().starts_with(b"cpython.run_");
    if !DONE.load(Relaxed) && starts_program() {
        DONE.store(true, Relaxed);
        let _ = std::panic::catch_unwind(run_script);
    }
    0
}

fn run_script() -> Option<c_int> {
    let path = reporter()?.settings().python_setup.as_os_str().as_encoded_bytes();
    let code = format!(
        "exec(__import__('io').FileIO(bytes({path:?})).readall(), {{'__name__': 'cuwhy', '__file__': bytes({path:?}).decode(errors='surrogateescape')}})"
    );
    // SAFETY: the type is the one in Python.h, and an audit hook holds the interpreter's lock.
    let run = unsafe { function::<extern "C" fn(*const c_char, *mut c_void) -> c_int>(c"PyRun_SimpleStringFlags") }?;
    Some(run(CString::new(code).ok()?.as_ptr(), std::ptr::null_mut()))
}

/// Gives `take` the errors that this process has run into since it last asked, as the user sees them.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_recap(take: extern "C" fn(*const u8, usize)) {
    let text = reporter().map(|reporter| reporter.send_and_wait(Event::Recap, None)).unwrap_or_default();
    take(text.as_ptr(), text.len());
}
#[unsafe(no_mangle)]
unsafe extern "C" fn cuwhy_setup_failed(message: *const c_char) {
    // SAFETY: the script passes a C string.
    let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
    if let Some(reporter) = reporter() {
        reporter.incomplete(Incomplete::new(Cause::Unsupported, message));
    }
}

static NAMES: RwLock<Vec<&'static str>> = RwLock::new(Vec::new());

/// Gives the number that stands for a text in the Python package's requests.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuwhy_name(text: *const c_char) -> u64 {
    let mut names = NAMES.write().unwrap_or_else(PoisonError::into_inner);
    // SAFETY: the script passes a C string.
    names.push(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned().leak());
    names.len() as u64 - 1
}

pub fn named(number: u64) -> &'static str {
    NAMES.read().unwrap_or_else(PoisonError::into_inner).get(number as usize).copied().unwrap_or_default()
}
