//! Gets between the program and the driver, whether it links to the driver, uses `dlsym`, or uses
//! `cuGetProcAddress`, as the CUDA runtime does.
#![allow(unsafe_code)]

use crate::calls::{self, Call, Hook};
use crate::driver::{Arguments, DLSYM, Dlsym, Entry, Function};
use runtime::Status;
use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

const ROW: usize = 32;
static SLOTS: [OnceLock<Hook>; ROW * ROW] = [const { OnceLock::new() }; ROW * ROW];

#[inline(never)]
fn enter(hook: Option<&'static Hook>, arguments: Arguments) -> Status {
    hook.map_or(Status::NOT_SUPPORTED, |hook| crate::handle(Call::new(hook, arguments)))
}

/// Defines a function that passes its arguments to `enter`. Those that the caller did not give are never looked at.
macro_rules! entry {
    ($(#[$attribute:meta])* $name:ident $([$($generics:tt)*])?, $hook:expr) => {
        $(#[$attribute])*
        extern "C" fn $name $(<$($generics)*>)? (
            a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64,
        ) -> Status {
            enter($hook, [a, b, c, d, e, f, g, h, i, j, k, l])
        }
    };
}

entry!(slot[const HIGH: usize, const LOW: usize], SLOTS[HIGH * ROW + LOW].get());

macro_rules! slot_entries {
    ($($n:literal)*) => {
        const fn row<const HIGH: usize>() -> [Entry; ROW] {
            [$(slot::<HIGH, $n>),*]
        }
        static ENTRIES: [[Entry; ROW]; ROW] = [$(row::<$n>()),*];
    };
}

slot_entries!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

/// The address to give out in place of the hook's own function.
pub fn wrap(hook: Hook) -> Option<usize> {
    static USED: Mutex<usize> = Mutex::new(0);
    let mut used = USED.lock().unwrap_or_else(PoisonError::into_inner);
    let index =
        SLOTS[..*used].iter().position(|slot| slot.get().is_some_and(|old| old.is_same(&hook))).unwrap_or(*used);
    if SLOTS.get(index)?.set(hook).is_ok() {
        *used += 1;
    }
    Some(ENTRIES[index / ROW][index % ROW] as usize)
}

fn exported(name: &str) -> Option<Hook> {
    calls::hook(name, Function::named(&CString::new(name).ok()?)?, None)
}

macro_rules! export {
    ($($name:ident)*) => {$(
        entry!(#[unsafe(no_mangle)] $name, {
            static HOOK: LazyLock<Option<Hook>> = LazyLock::new(|| exported(stringify!($name)));
            HOOK.as_ref()
        });
    )*};
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));

/// Stands in for `dlsym` when the name may be the driver's or a compiler's.
unsafe extern "C" fn look_up(library: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those that the program gave `dlsym`, so `name` is a C string.
    let (found, name) = unsafe { (DLSYM(library, name), CStr::from_ptr(name)) };
    let in_driver = crate::peek::file_at(found as u64).is_some_and(|file| file.contains("libcuda.so"));
    let hook =
        name.to_str().ok().filter(|_| in_driver).and_then(|name| calls::hook(name, Function(found as usize), None));
    hook.and_then(wrap).or_else(|| compilers::stand_in(library, name)).map_or(found, |address| address as *mut c_void)
}

unsafe extern "C" fn choose(library: *mut c_void, name: *const c_char) -> Dlsym {
    let is_handle = library != libc::RTLD_NEXT && library != libc::RTLD_DEFAULT;
    // SAFETY: the program gave `name` to `dlsym`, so it is a C string.
    let name = unsafe { name.as_ref().map(|name| CStr::from_ptr(name)) }.unwrap_or_default();
    if is_handle && (name.to_bytes().starts_with(b"cu") || compilers::stand_in(library, name).is_some()) {
        look_up
    } else {
        *DLSYM
    }
}

/// `dlsym` searches from its caller, which it knows by the return address, so it has to be reached by a jump.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    process::jump_to_chosen!(choose)
}
