//! The start and end of the process, and its crashes.
#![allow(unsafe_code)]

use crate::state::State;
use crate::{INSIDE, STATE, state, watch};
use libc::{SIGSEGV, c_char, c_int, c_void, siginfo_t, ucontext_t};
use model::HostStack;
use process::processor::Interrupted;
use process::signals;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

static FORKED: AtomicBool = AtomicBool::new(false);

/// CUDA was in use before the `fork` that made this process, so the driver will refuse its calls.
pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, *const *const c_char) = {
    extern "C" fn construct(count: c_int, arguments: *const *const c_char) {
        // SAFETY: glibc passes the program's arguments to a constructor.
        unsafe { process::run::join(count, arguments) };
        // A buffer may be allocated before the first CUDA call.
        if has_kernels() {
            process::blocks::track();
        }
        // SAFETY: the library is never unloaded. Handlers run in reverse, so this one follows all destructors.
        unsafe { on_exit(finish, std::ptr::null_mut()) };
    }
    construct
};

fn has_kernels() -> bool {
    let file = process::elf::Mapped::open(&process::objects::EXECUTABLE.path);
    file.is_some_and(|file| file.elf().is_some_and(|elf| elf.section(".nvFatBinSegment").is_some()))
}

fn is_checking() -> bool {
    STATE.get().is_some() && !is_forked() && !INSIDE.get()
}

extern "C" fn finish(status: c_int, _: *mut c_void) {
    with_state(|state| state.finish(status == 0));
}

/// Does nothing in a process that has not used CUDA.
pub fn with_state(work: impl FnOnce(&mut State)) {
    if is_checking() {
        let _ = catch_unwind(AssertUnwindSafe(|| work(&mut state())));
    }
}

/// Leaves the processor and all signals to the program's own threads. Threads that this one starts do the same.
pub fn stay_in_background() {
    const NICENESS: c_int = 10;
    // SAFETY: the set is live, and on Linux both calls concern the calling thread alone.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        libc::nice(NICENESS);
    }
}

pub fn started() {
    extern "C" fn forked() {
        FORKED.store(true, Relaxed);
    }
    // SAFETY: the handler only sets a flag.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    signals::take_over(SIGSEGV, crashed);
    signals::take_over(libc::SIGABRT, aborted);
}

/// A program that finds its own result wrong often ends so, and then the replays matter most.
extern "C" fn aborted(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    with_state(|state| _ = state.catch_up(true));
    signals::pass_on(signal, info, context);
}

/// A program may end without waiting for its last kernel. This handler is registered after the CUDA runtime's, and
/// so runs while the contexts still exist.
pub fn collect_at_exit() {
    extern "C" fn collect(_: c_int, _: *mut c_void) {
        with_state(|state| state.collect_everywhere(true));
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the library is never unloaded.
    REGISTERED.call_once(|| _ = unsafe { on_exit(collect, std::ptr::null_mut()) });
}

extern "C" fn crashed(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: these are the handler's own arguments, and errno is the thread's own.
    let (thread, errno) = unsafe { (Interrupted::new(info, context), *libc::__errno_location()) };
    let (address, write) = (thread.address(), thread.is_write());
    if !is_forked() && watch::touch(address..address.saturating_add(1), write) {
        // SAFETY: as above.
        unsafe { *libc::__errno_location() = errno };
        return;
    }
    if is_checking() && state().is_closed_to_host(address) {
        let stack = HostStack::Native(process::stack::uncached());
        signals::on_roomy_stack(|| state().host_touched(address, write, stack));
    }
    signals::pass_on(signal, info, context);
}
