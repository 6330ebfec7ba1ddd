//! Finds NVIDIA's own functions, and ours in their place.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};

/// An `nvrtcResult` or an `nvJitLinkResult`.
pub type Code = u32;

pub const SUCCESS: Code = 0;

/// Calls NVIDIA's function `$name`, or gives `$missing` if its library is not loaded.
macro_rules! call {
    ($missing:expr, $name:expr $(, $argument:expr => $type:ty)*) => {
        match $crate::real::find($name) {
            Some(address) => {
                std::mem::transmute::<usize, extern "C" fn($($type),*) -> $crate::real::Code>(address)($($argument),*)
            }
            None => $missing,
        }
    };
}
pub(crate) use call;

/// `dlvsym` with no version would do, but only `dlsym` takes a symbol's default one.
fn symbol(library: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: every glibc has this version of `dlsym`, and `library` is open.
    unsafe {
        let dlsym = libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), process::processor::DLSYM_VERSION.as_ptr());
        let dlsym = std::mem::transmute::<*mut c_void, extern "C" fn(*mut c_void, *const c_char) -> usize>(dlsym);
        Some(dlsym(library, name.as_ptr())).filter(|address| *address != 0)
    }
}

/// The function in the first loaded copy of its library.
pub fn find(name: &str) -> Option<usize> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader describes a live object, and `paths` is the list below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `add` takes the list back as what it is.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    let stem = if name.starts_with("nvrtc") { "/libnvrtc." } else { "/libnvJitLink." };
    let path = paths.iter().find(|path| path.to_string_lossy().contains(stem))?;
    // SAFETY: this loads nothing, and keeps the library from being unloaded under its function.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    (!library.is_null()).then(|| symbol(library, &CString::new(name).ok()?))?
}

/// What `dlsym(library, name)` should give in place of NVIDIA's function, if anything. For the names of other
/// libraries it neither allocates nor calls the loader.
pub fn stand_in(library: *mut c_void, name: &CStr) -> Option<usize> {
    let name_text = name.to_str().ok()?;
    let ours = crate::nvrtc::export(name_text).or_else(|| crate::linker::export(name_text))?;
    // The handles of a second copy of the library would mean nothing to the first.
    (library != libc::RTLD_NEXT && symbol(library, name)? == find(name_text)?).then_some(ours)
}

/// # Safety
/// `options` must be null, or point to `count` C strings that outlive the result.
pub unsafe fn options<'a>(options: *const *const c_char, count: usize) -> Option<Vec<&'a CStr>> {
    // SAFETY: the caller's promise.
    let option = |index| unsafe { options.as_ref().and_then(|_| options.add(index).read().as_ref()) };
    // SAFETY: as above.
    (0..count).map(|index| option(index).map(|text| unsafe { CStr::from_ptr(text) })).collect()
}
