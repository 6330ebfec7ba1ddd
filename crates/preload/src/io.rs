//! System calls fail on a protected page instead of faulting, so libc's wrappers get their buffers opened.
#![allow(unsafe_code)]

use crate::session::{self, Session};
use model::HostStack;
use process::Next;
use runtime::Touch;
use std::ops::Range;

fn watching() -> Option<&'static Session> {
    session::existing().filter(|session| session.watch.is_active())
}

/// Runs a call that reads or fills `buffers`, which counts as the host's own access to them.
fn transfer(buffers: impl FnOnce() -> Vec<Range<u64>>, written: bool, call: &dyn Fn() -> usize) -> usize {
    let Some(session) = watching() else { return call() };
    let mut buffers = buffers();
    let stack = || HostStack::Native(process::stack::uncached());
    buffers.retain(|buffer| !buffer.is_empty() && session.watch.touch(buffer.clone(), written, &stack) == Touch::Step);
    crate::signals::report_races(session);
    let result = retried(call);
    let error = errno();
    buffers.into_iter().for_each(|buffer| session.watch.restore(buffer));
    set_errno(error);
    result
}

/// Runs a call again with every page open, if it fails for a bad address.
fn retried(call: &dyn Fn() -> usize) -> usize {
    let Some(session) = watching().filter(|_| !session::is_in_runtime()) else { return call() };
    let before = errno();
    set_errno(0);
    let mut outcome = (call(), errno());
    if outcome.1 == libc::EFAULT {
        set_errno(0);
        outcome = session.watch.with_all_open(|| (call(), errno()));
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
