//! Calls into NVIDIA's driver, through its public API alone.
//!
//! Every function used takes only integers and pointers, so all are called through one type with enough of them.
#![allow(unsafe_code)]

use runtime::Status;
use std::ffi::{CStr, c_char, c_void};
use std::sync::LazyLock;

/// The attribute of a pointer that is there only if memory is mapped at it.
pub const DEVICE_POINTER: u64 = 3;
/// The most arguments that a wrapped function has.
pub const ARGUMENTS: usize = 12;
pub type Arguments = [u64; ARGUMENTS];
pub type Entry = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> Status;
pub type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// The C library's `dlsym`, which this library's own hides.
pub static DLSYM: LazyLock<Dlsym> = LazyLock::new(|| {
    // SAFETY: the arguments are C strings.
    let versioned = |version: &CStr| unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr()) };
    let found = [c"GLIBC_2.34", process::processor::DLSYM_VERSION].into_iter().map(versioned).find(|it| !it.is_null());
    // SAFETY: this is the type of `dlsym`, and an `Option` of it is null for `None`.
    let found: Option<Dlsym> = unsafe { std::mem::transmute(found.unwrap_or_default()) };
    found.expect("glibc defines dlsym")
});

/// A function of the driver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Function(pub usize);

impl Function {
    pub fn named(name: &CStr) -> Option<Function> {
        // SAFETY: the argument is a C string.
        static LIBRARY: LazyLock<usize> =
            LazyLock::new(|| unsafe { libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW) } as usize);
        // SAFETY: the handle is from `dlopen`, and the name is a C string.
        let address = (*LIBRARY != 0).then(|| unsafe { DLSYM(*LIBRARY as *mut c_void, name.as_ptr()) } as usize)?;
        (address != 0).then_some(Function(address))
    }

    pub fn call(self, arguments: &[u64]) -> Status {
        let mut all = [0; ARGUMENTS];
        all[..arguments.len()].copy_from_slice(arguments);
        let [a, b, c, d, e, f, g, h, i, j, k, l] = all;
        // SAFETY: the address is the driver's, and the C calling convention lets a callee ignore extra arguments.
        // Pointers among them are the program's own, or are made by `Argument` from live references.
        unsafe { std::mem::transmute::<usize, Entry>(self.0)(a, b, c, d, e, f, g, h, i, j, k, l) }
    }
}

/// Something that can be passed in a register.
pub trait Argument {
    fn word(self) -> u64;
}

impl Argument for u64 {
    fn word(self) -> u64 {
        self
    }
}

impl<T: ?Sized> Argument for &T {
    fn word(self) -> u64 {
        std::ptr::from_ref(self).cast::<u8>() as u64
    }
}

impl<T: ?Sized> Argument for &mut T {
    fn word(self) -> u64 {
        std::ptr::from_mut(self).cast::<u8>() as u64
    }
}

pub type Answer<T = ()> = Result<T, Status>;

pub fn answer(status: Status) -> Answer {
    if status == Status::SUCCESS { Ok(()) } else { Err(status) }
}

/// Calls the driver's function of this name. One that is too new for the driver is not supported.
macro_rules! cu {
    ($name:ident($($argument:expr),*)) => {{
        static FUNCTION: std::sync::LazyLock<Option<$crate::driver::Function>> = std::sync::LazyLock::new(|| {
            $crate::driver::Function::named(&std::ffi::CString::new(stringify!($name)).ok()?)
        });
        FUNCTION.ok_or(runtime::Status::NOT_SUPPORTED).and_then(|function| {
            $crate::driver::answer(function.call(&[$($crate::driver::Argument::word($argument)),*]))
        })
    }};
}

/// As [`cu`], for a function whose first argument receives its result, which may be narrower than 64 bits.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = 0u64;
        $crate::driver::cu!($name(&mut result $(, $argument)*)).map(|()| result)
    }};
}

pub(crate) use {cu, get};

/// While this lives, the thread may make calls that another stream's capture would forbid.
pub struct Unrestricted(u64);

impl Unrestricted {
    pub fn new() -> Self {
        const RELAXED: u64 = 2;
        let mut mode = RELAXED;
        let _ = cu!(cuThreadExchangeStreamCaptureMode(&mut mode));
        Unrestricted(mode)
    }
}

impl Drop for Unrestricted {
    fn drop(&mut self) {
        let _ = cu!(cuThreadExchangeStreamCaptureMode(&mut self.0));
    }
}

pub fn current_context() -> u64 {
    get!(cuCtxGetCurrent()).unwrap_or(0)
}

/// Runs `work` with another context current.
pub fn in_context<T>(context: u64, work: impl FnOnce() -> Answer<T>) -> Answer<T> {
    cu!(cuCtxPushCurrent_v2(context))?;
    let result = work();
    get!(cuCtxPopCurrent_v2()).and(result)
}

/// An attribute of the current device, or else of the first.
pub fn device_attribute(attribute: u64) -> u64 {
    get!(cuDeviceGetAttribute(attribute, get!(cuCtxGetDevice()).unwrap_or(0))).unwrap_or(0)
}

/// The memory of the device that was current when this was first asked.
pub fn device_bytes() -> u64 {
    static BYTES: LazyLock<u64> =
        LazyLock::new(|| get!(cuDeviceTotalMem_v2(get!(cuCtxGetDevice()).unwrap_or(0))).unwrap_or(0));
    *BYTES
}

pub fn is_capturing(stream: u64) -> bool {
    let mut status = 0u64;
    cu!(cuStreamIsCapturing(stream, &mut status)).is_err() || status != 0
}

/// An event that completes when a stream has got this far.
pub fn mark(stream: u64) -> Answer<u64> {
    const NO_TIMING: u64 = 2;
    get!(cuEventCreate(NO_TIMING)).and_then(|event| cu!(cuEventRecord(event, stream)).map(|()| event))
}
