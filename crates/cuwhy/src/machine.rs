//! What only a loaded library can do: tell of the GPU and of the emulator's vector instructions, and run a saved launch.
#![allow(unsafe_code)]

use libloading::Library;
use std::ffi::{CStr, c_char, c_int};
use std::mem::ManuallyDrop;
use std::path::Path;

/// Both libraries register exit handlers, so neither may be unloaded.
fn open(path: &Path) -> Option<ManuallyDrop<Library>> {
    // SAFETY: only the CUDA driver and cuwhy's own library are opened.
    unsafe { Library::new(path) }.ok().map(ManuallyDrop::new)
}

pub struct Gpu {
    pub name: String,
    /// 90 for compute capability 9.0.
    pub architecture: u32,
}

/// The first GPU, or why there is none.
pub fn gpu() -> Result<Gpu, String> {
    const CAPABILITY_MAJOR: c_int = 75;
    const CAPABILITY_MINOR: c_int = 76;
    let driver = open(Path::new("libcuda.so.1")).ok_or("no NVIDIA driver (libcuda.so.1) is installed")?;
    let no_driver = |_| "libcuda.so.1 is no CUDA driver".to_owned();
    let check = |status: c_int| match status {
        0 => Ok(()),
        status => Err(format!("the NVIDIA driver finds no usable GPU (CUDA error {status})")),
    };
    let (mut name, mut major, mut minor) = ([0 as c_char; 256], 0, 0);
    // SAFETY: the signatures are those of cuda.h, and `name` keeps its final NUL.
    let name = unsafe {
        check(driver.get::<extern "C" fn(u32) -> c_int>(b"cuInit").map_err(no_driver)?(0))?;
        let attribute = driver.get::<extern "C" fn(&mut c_int, c_int, c_int) -> c_int>(b"cuDeviceGetAttribute");
        let attribute = attribute.map_err(no_driver)?;
        check(attribute(&mut major, CAPABILITY_MAJOR, 0))?;
        check(attribute(&mut minor, CAPABILITY_MINOR, 0))?;
        let get_name = driver.get::<extern "C" fn(*mut c_char, c_int, c_int) -> c_int>(b"cuDeviceGetName");
        check(get_name.map_err(no_driver)?(name.as_mut_ptr(), name.len() as c_int - 1, 0))?;
        CStr::from_ptr(name.as_ptr()).to_string_lossy().into_owned()
    };
    Ok(Gpu { name, architecture: (major * 10 + minor) as u32 })
}

/// Asks the preloaded library which vector instructions its emulator picks here.
pub fn vector_backend(library: &Path) -> Option<String> {
    let library = open(library)?;
    // SAFETY: this is the function's signature in the preload crate, and it returns a static C string.
    unsafe {
        let ask = library.get::<extern "C" fn() -> *const c_char>(b"cuwhy_vector_backend").ok()?;
        Some(CStr::from_ptr(ask()).to_string_lossy().into_owned())
    }
}

/// In a process that `cuwhy run` has started: has the preloaded library run a saved launch. Gives the exit status.
pub fn open_launch(file: &Path) -> i32 {
    let (own, path) = (libloading::os::unix::Library::this(), file.as_os_str().as_encoded_bytes());
    // SAFETY: this is the function's signature in the preload crate, which reads so many bytes of the path.
    let open = unsafe { own.get::<extern "C" fn(*const u8, usize) -> c_int>(b"cuwhy_open_launch") };
    if open.is_ok_and(|open| open(path.as_ptr(), path.len()) == 0) { 0 } else { crate::EXIT_INCOMPLETE }
}
