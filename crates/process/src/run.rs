//! The run of cuwhy that this process is a part of.

use report::{Reporter, Settings};
use std::ffi::{CStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, LazyLock};

/// The value of [`Settings::VARIABLE`] as the process started, since a program may clear its environment.
pub(crate) static SETTINGS: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::env::var_os(Settings::VARIABLE).unwrap_or_default().as_bytes().to_vec());

/// `None` in a process that cuwhy did not start.
pub fn reporter() -> Option<&'static Arc<Reporter>> {
    static REPORTER: LazyLock<Option<Arc<Reporter>>> =
        LazyLock::new(|| Settings::parse(&SETTINGS).map(|settings| Arc::new(Reporter::new(settings))));
    REPORTER.as_ref()
}

/// Call it from the library's constructor, with the arguments that glibc passes to that.
///
/// # Safety
/// `arguments` must point to `count` C strings.
pub unsafe fn join(count: c_int, arguments: *const *const c_char) {
    LazyLock::force(&SETTINGS);
    // SAFETY: the caller's promise.
    let words = (1..count as usize).map(|index| unsafe { CStr::from_ptr(*arguments.add(index)) });
    crate::python_setup::arrange(words);
}
