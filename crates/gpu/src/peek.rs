//! Reads and writes memory that the program or the driver has pointed to.
//!
//! These are the accesses that the driver itself would make for the same call, so a bad pointer faults here as it
//! would have there. Null reads as zeros and is not written.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

pub fn bytes(address: u64, length: usize) -> Vec<u8> {
    if address == 0 { vec![0; length] } else { view(address, length, <[u8]>::to_vec) }
}

/// Lends bytes that may be too many to copy. `address` must not be null.
pub fn view<T>(address: u64, length: usize, reader: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: see the module.
    reader(unsafe { std::slice::from_raw_parts(address as *const u8, length) })
}

pub fn word(address: u64) -> u64 {
    instrument::device::word_at(&bytes(address, 8), 0)
}

pub fn half(address: u64) -> u32 {
    // SAFETY: see the module. It is volatile because the GPU may be the writer.
    if address == 0 { 0 } else { unsafe { (address as *const u32).read_volatile() } }
}

pub fn text(address: u64) -> CString {
    // SAFETY: see the module.
    if address == 0 { CString::default() } else { unsafe { CStr::from_ptr(address as *const c_char) }.to_owned() }
}

pub fn set_word(address: u64, value: u64) {
    if address != 0 {
        // SAFETY: see the module.
        unsafe { (address as *mut u64).write_unaligned(value) }
    }
}

pub fn set_half(address: u64, value: u32) {
    if address != 0 {
        // SAFETY: see the module.
        unsafe { (address as *mut u32).write_unaligned(value) }
    }
}

/// The file that is mapped at an address.
pub fn file_at(address: u64) -> Option<String> {
    // SAFETY: `Dl_info` is plain data, which `dladdr` fills in.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: the address is only compared.
    let found = unsafe { libc::dladdr(address as *const _, &raw mut info) } != 0;
    found.then(|| text(info.dli_fname as u64).to_string_lossy().into_owned())
}

/// The driver keeps the addresses of device memory mapped in the host too, but closed.
pub fn is_readable(address: u64) -> bool {
    const NO_SUCH_ACTION: libc::c_long = -1;
    // SAFETY: the kernel reads a signal set from the address, and then refuses the action, so nothing changes.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, NO_SUCH_ACTION, address & !7, 0usize, 8usize) };
    address >= 8 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}
