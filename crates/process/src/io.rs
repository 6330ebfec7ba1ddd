//! System calls fail on a protected page instead of faulting, so libc's wrappers get their buffers opened.

use crate::Next;
use std::ops::Range;
use std::sync::OnceLock;

/// Whoever protects pages.
pub trait Guard: Sync {
    /// Whether any page may be protected.
    fn is_active(&self) -> bool;
    /// Makes a call that reads or writes `buffers`, which counts as the host's own access to them.
    fn access(&self, buffers: Vec<Range<u64>>, writes: bool, call: &mut dyn FnMut());
    /// Makes a call with every page open, if it can.
    fn with_all_open(&self, call: &mut dyn FnMut());
}

static GUARD: OnceLock<&'static dyn Guard> = OnceLock::new();

/// Comes before the first page is protected.
pub fn guard_with(guard: &'static dyn Guard) {
    GUARD.get_or_init(|| guard);
}

fn active_guard() -> Option<&'static dyn Guard> {
    GUARD.get().copied().filter(|guard| guard.is_active())
}

fn transfer(buffers: impl FnOnce() -> Vec<Range<u64>>, writes: bool, call: &dyn Fn() -> usize) -> usize {
    let Some(guard) = active_guard() else { return call() };
    let (mut buffers, mut outcome) = (buffers(), (0, 0));
    buffers.retain(|buffer| !buffer.is_empty());
    guard.access(buffers, writes, &mut || outcome = (retried(call), errno()));
    set_errno(outcome.1);
    outcome.0
}

/// Runs a call again with every page open, if it fails for a bad address.
fn retried(call: &dyn Fn() -> usize) -> usize {
    let Some(guard) = active_guard() else { return call() };
    let before = errno();
    let attempt = || {
        set_errno(0);
        (call(), errno())
    };
    let mut outcome = attempt();
    if outcome.1 == libc::EFAULT {
        guard.with_all_open(&mut || outcome = attempt());
    }
    set_errno(if outcome.1 == 0 { before } else { outcome.1 });
    outcome.0
}

fn errno() -> i32 {
    std::io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

fn set_errno(error: i32) {
    // SAFETY: errno is the thread's own.
    unsafe { *libc::__errno_location() = error };
}

fn span(buffer: usize, bytes: usize) -> Range<u64> {
    buffer as u64..(buffer as u64).saturating_add(bytes as u64)
}

fn one(buffer: usize, bytes: usize) -> impl FnOnce() -> Vec<Range<u64>> {
    move || Vec::from([span(buffer, bytes)])
}

fn pieces(list: usize, count: usize) -> impl FnOnce() -> Vec<Range<u64>> {
    let count = usize::try_from(count as i32).ok().filter(|_| list != 0).unwrap_or(0);
    // SAFETY: the program passes an array of `count` pieces.
    let piece = move |index| unsafe { (list as *const libc::iovec).add(index).read() };
    move || (0..count).map(piece).map(|piece| span(piece.iov_base as usize, piece.iov_len)).collect()
}

/// All of these take at most six integers and pointers, which travel in whole registers.
macro_rules! guard {
    ($($($name:ident)|+ ($($inputs:tt)*) $body:block)*) => { $(guard!(@names [$($name)+] ($($inputs)*) $body);)* };
    (@names [$($name:ident)+] $inputs:tt $body:block) => { $(guard!(@export $name $inputs $body);)+ };
    (@export $name:ident ($call:ident, $arguments:pat) $body:block) => {
        // Cancelling a thread unwinds through these.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            static NEXT: Next = Next::new(match std::ffi::CStr::from_bytes_with_nul(NAME) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            });
            // SAFETY: libc defines the function, which ignores the arguments that it does not have.
            let $call = &|| unsafe { NEXT.get::<unsafe extern "C-unwind" fn(usize, ...) -> usize>()(a, b, c, d, e, f) };
            let $arguments = [a, b, c];
            $body
        }
    };
}

guard! {
    read | pread | pread64 | recv | recvfrom(call, [_, buffer, bytes]) { transfer(one(buffer, bytes), true, call) }
    write | pwrite | pwrite64 | send | sendto(call, [_, buffer, bytes]) { transfer(one(buffer, bytes), false, call) }
    readv | preadv | preadv64(call, [_, list, count]) { transfer(pieces(list, count), true, call) }
    writev | pwritev | pwritev64(call, [_, list, count]) { transfer(pieces(list, count), false, call) }
    fread(call, [buffer, size, count]) { transfer(one(buffer, size.saturating_mul(count)), true, call) }
    fwrite(call, [buffer, size, count]) { transfer(one(buffer, size.saturating_mul(count)), false, call) }
    access | fopen | fopen64 | fstat | getcwd | getrandom | getrusage | ioctl | lstat | mkdir | nanosleep | open | open64
    | openat | openat64 | pipe | poll | readlink | recvmsg | rename | sendmsg | stat | uname | unlink(call, _) {
        retried(call)
    }
}
