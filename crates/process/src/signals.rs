//! Handling a signal ahead of the program, and passing it on.
//!
//! Once a signal is taken over, the program's `sigaction` changes only where it is passed on to. A fault in a thread
//! that blocks its signal would end the process, so the program cannot block those.

use crate::Next;
use libc::{SIGINT, SIGSEGV, SIGTRAP, c_int, siginfo_t, sigset_t, ucontext_t};
use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

/// Explaining needs more stack than a signal handler may have.
const EXPLAINING_STACK: usize = 16 << 20;
/// What a protected page and a single step raise.
const FAULTS: [c_int; 2] = [SIGSEGV, SIGTRAP];

pub type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut ucontext_t);
type Action = libc::sigaction;

/// The program's action for each signal that is taken over. Old ones are never freed, as a handler may be reading them.
static DISPLACED: [AtomicPtr<Action>; 32] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 32];

thread_local! {
    /// The program's handler is running. It may pass the signal back to ours, if it has displaced that.
    static PASSED_ON: Cell<usize> = const { Cell::new(0) };
}

/// # Safety
/// As for `sigaction`.
unsafe fn set_action(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    static NEXT: Next = Next::new(c"sigaction");
    // SAFETY: libc defines the function, with these parameters.
    unsafe { NEXT.get::<unsafe extern "C" fn(c_int, *const Action, *mut Action) -> c_int>()(signal, new, old) }
}

fn action(handler: usize, flags: c_int) -> Action {
    // SAFETY: an action of zeros is valid.
    Action { sa_sigaction: handler, sa_flags: flags, ..unsafe { std::mem::zeroed() } }
}

pub fn take_over(signal: c_int, handler: Handler) {
    let (ours, mut old) = (handler as usize, action(0, 0));
    // SAFETY: both actions are live.
    unsafe {
        set_action(signal, std::ptr::null(), &mut old);
        if old.sa_sigaction != ours && (signal != SIGINT || old.sa_sigaction != libc::SIG_IGN) {
            let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER | old.sa_flags & libc::SA_RESTART;
            DISPLACED[signal as usize].store(Box::into_raw(Box::new(old)), SeqCst);
            set_action(signal, &action(ours, flags), std::ptr::null_mut());
        }
    }
}

pub fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: `take_over` stored the action before this handler could run, and its flags say how to call it.
    unsafe {
        let theirs = &*DISPLACED[signal as usize].load(SeqCst);
        let came_back = PASSED_ON.replace(context as usize) == context as usize && signal != SIGINT;
        let is_fatal = theirs.sa_sigaction == libc::SIG_DFL || theirs.sa_sigaction == libc::SIG_IGN || came_back;
        if is_fatal || theirs.sa_flags & libc::SA_RESETHAND != 0 {
            set_action(signal, &action(libc::SIG_DFL, 0), std::ptr::null_mut());
        }
        if is_fatal {
            libc::raise(signal);
            return;
        }
        std::mem::transmute::<usize, Handler>(theirs.sa_sigaction)(signal, info, context);
        PASSED_ON.set(0);
    }
}

fn without_faults(mut set: sigset_t) -> sigset_t {
    // SAFETY: the set is live.
    FAULTS.into_iter().for_each(|signal| _ = unsafe { libc::sigdelset(&mut set, signal) });
    set
}

/// Where the program's action is kept, if the signal is a fault and is taken over.
fn displaced(signal: c_int) -> Option<&'static AtomicPtr<Action>> {
    FAULTS.contains(&signal).then(|| &DISPLACED[signal as usize]).filter(|kept| !kept.load(SeqCst).is_null())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(signal: c_int, new: *const Action, old: *mut Action) -> c_int {
    // SAFETY: the program passes null or live actions.
    unsafe {
        let new = new.as_ref().map(|new| Action { sa_mask: without_faults(new.sa_mask), ..*new });
        let Some(kept) = displaced(signal) else {
            return set_action(signal, new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref), old);
        };
        if let Some(old) = old.as_mut() {
            *old = *kept.load(SeqCst);
        }
        if let Some(new) = new {
            kept.store(Box::into_raw(Box::new(new)), SeqCst);
        }
        0
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(signal: c_int, handler: usize) -> usize {
    static NEXT: Next = Next::new(c"signal");
    let mut old = action(0, 0);
    // SAFETY: libc defines the function, with these parameters, and both actions are live.
    unsafe {
        if displaced(signal).is_none() {
            return NEXT.get::<unsafe extern "C" fn(c_int, usize) -> usize>()(signal, handler);
        }
        sigaction(signal, &action(handler, libc::SA_RESTART), &mut old);
    }
    old.sa_sigaction
}

macro_rules! masks {
    ($($name:ident / $text:literal)*) => { $(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
            static NEXT: Next = Next::new($text);
            // SAFETY: libc defines the function, with these parameters, and the program passes null or live sets.
            unsafe {
                let allowed = new.as_ref().filter(|_| how != libc::SIG_UNBLOCK).map(|set| without_faults(*set));
                let next = NEXT.get::<unsafe extern "C" fn(c_int, *const sigset_t, *mut sigset_t) -> c_int>();
                next(how, allowed.as_ref().map_or(new, std::ptr::from_ref), old)
            }
        }
    )* };
}

masks!(sigprocmask / c"sigprocmask" pthread_sigmask / c"pthread_sigmask");

pub fn on_roomy_stack(work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        drop(std::thread::Builder::new().stack_size(EXPLAINING_STACK).spawn_scoped(scope, work))
    });
}
