//! The one runtime of the process, and the wrapper that every API call goes through.
#![allow(unsafe_code)]

use crate::{host, signals};
use process::run::reporter;
use report::{Cause, Event, Incomplete, Settings};
use runtime::{Activity, Result, Runtime, Status, Thread, Watch};
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, TryLockError};
use std::time::Duration;

/// Exports each function under each of its names. A name that ends in `_ptsz` or `_ptds` takes stream 0 to be the
/// thread's own. The first parameter names the [`Runtime`], and the body gives a [`Result`].
macro_rules! api {
    ($($($name:ident)|+ ($($parameters:tt)*) $body:block)*) => {
        $(api!(@names [$($name)+] ($($parameters)*) $body);)*
    };
    (@names [$($name:ident)+] $parameters:tt $body:block) => { $(api!(@export $name $parameters $body);)+ };
    (@export $name:ident ($runtime:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block) => {
        #[allow(unsafe_code, private_interfaces, clippy::too_many_arguments)]
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($($parameter: $type),*) -> runtime::Status {
            const ENTRY: $crate::session::Entry = $crate::session::Entry::named(stringify!($name));
            $crate::session::enter(&ENTRY, &|$runtime| $body)
        }
    };
}

/// Exports functions that fail with `cudaErrorNotSupported` and leave the check incomplete.
macro_rules! refuse {
    ($($name:ident)*) => { api! { $($name(runtime) { Err($crate::session::unsupported(runtime)) })* } };
}

/// Exports further names for a function whose arguments are all integers or pointers, eight at most.
macro_rules! alias {
    ($($($name:ident)|+ = $function:path;)*) => { $($(
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        extern "C" fn $name(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64) -> runtime::Status {
            const ENTRY: $crate::session::Entry = $crate::session::Entry::named(stringify!($name));
            // SAFETY: as this macro requires.
            unsafe { $crate::session::forward(&ENTRY, $function as *const (), [a, b, c, d, e, f, g, h]) }
        }
    )+)* };
}

/// Calls one of the exports under another's name.
///
/// # Safety
/// `function` must take at most these arguments, each in a word of its own. It ignores any others.
pub unsafe fn forward(entry: &'static Entry, function: *const (), [a, b, c, d, e, f, g, h]: [u64; 8]) -> Status {
    type Words = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> Status;
    ALIAS.set(Some(entry));
    // SAFETY: the caller's promise.
    let status = unsafe { std::mem::transmute::<*const (), Words>(function)(a, b, c, d, e, f, g, h) };
    ALIAS.set(None);
    status
}

/// Whether the call in progress came in under a name of the driver API.
pub fn is_forwarded() -> bool {
    ALIAS.get().is_some()
}

pub fn unsupported(runtime: &mut Runtime) -> runtime::Failure {
    runtime::Failure::unsupported(&format!("`{}`", runtime.call().api))
}

pub struct Entry {
    api: &'static str,
    per_thread_default: bool,
}

impl Entry {
    /// `__cudaLaunchKernel_ptsz` is `cudaLaunchKernel` to the user.
    pub const fn named(export: &'static str) -> Entry {
        let name = if export.as_bytes()[0] == b'_' { export.split_at(2).1 } else { export };
        let mut end = 0;
        while end < name.len() && name.as_bytes()[end] != b'_' {
            end += 1;
        }
        let per_thread_default = matches!(name.as_bytes(), [.., b'_', b'p', b't', _, _]);
        Entry { api: name.split_at(end).0, per_thread_default }
    }

    pub fn of_operator(name: &'static str) -> Entry {
        Entry { api: name, per_thread_default: false }
    }
}

pub struct Session {
    runtime: Mutex<Runtime>,
    pub watch: Arc<Watch>,
    pub activity: Arc<Activity>,
}

static SESSION: OnceLock<Session> = OnceLock::new();
/// CUDA was in use before the `fork` that made this process.
static FORKED: AtomicBool = AtomicBool::new(false);
/// The process has come to the point in its exit at which CUDA's runtime shuts down.
static UNLOADING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    Program,
    Runtime,
    HostFunction,
}

// None has a destructor, so they still work in the program's own exit handlers.
thread_local! {
    static THREAD: Cell<Thread> = const { Cell::new(Thread { id: 0, device: 0, context: 0, capture_mode: 0 }) };
    static CALLER: Cell<Caller> = const { Cell::new(Caller::Program) };
    static ALIAS: Cell<Option<&'static Entry>> = const { Cell::new(None) };
    pub static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

/// The session, if the program has made a CUDA call.
pub fn existing() -> Option<&'static Session> {
    SESSION.get()
}

fn session() -> Option<&'static Session> {
    let reporter = reporter()?;
    Some(SESSION.get_or_init(|| {
        // The library has its own copy of the standard library, so this does not touch a Rust program's hook.
        std::panic::set_hook(Box::new(|panic| {
            reporter.incomplete(Incomplete::new(Cause::Internal, format!("cuwhy {panic}")))
        }));
        reporter.send(Event::Attached);
        process::blocks::track();
        let runtime = Runtime::new(&host::Process, reporter.clone());
        Session { watch: runtime.watch(), activity: runtime.activity(), runtime: Mutex::new(runtime) }
    }))
}

impl Session {
    fn lock(&self) -> MutexGuard<'_, Runtime> {
        process::python::lock(&self.runtime)
    }

    /// For a thread that the holder of the lock may be waiting for, or whose holder did not survive a `fork`.
    fn lock_briefly(&self, tries: u32) -> Option<MutexGuard<'_, Runtime>> {
        (0..tries).find_map(|round| {
            std::thread::sleep(Duration::from_millis(round.min(10).into()));
            match self.runtime.try_lock() {
                Ok(runtime) => Some(runtime),
                Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
                Err(TryLockError::WouldBlock) => None,
            }
        })
    }

    /// Lends the runtime outside any API call, unless it stays busy for `tries` times 10 ms.
    pub fn try_with<T>(&self, tries: u32, work: impl FnOnce(&mut Runtime) -> T) -> Option<T> {
        let mut runtime = self.lock_briefly(tries)?;
        catch_unwind(AssertUnwindSafe(|| work(&mut runtime))).ok()
    }
}

pub fn is_in_runtime() -> bool {
    CALLER.get() == Caller::Runtime
}

/// Runs a host function of a stream, which may not call CUDA.
pub fn as_host_function(function: impl FnOnce()) {
    CALLER.set(Caller::HostFunction);
    function();
}

type Body<'a> = &'a dyn Fn(&mut Runtime) -> Result;

/// Runs one API call. The runtime API leaves its error as the thread's last.
pub fn enter(entry: &Entry, body: Body) -> Status {
    let entry = ALIAS.get().unwrap_or(entry);
    if !entry.api.starts_with("cuda") {
        return call(entry, &|runtime| {
            let admitted = crate::driver::admit(runtime, entry.api).and_then(|()| runtime.require_device());
            admitted.and_then(|()| body(runtime)).map_err(runtime::Failure::of_driver)
        });
    }
    static FIRST_USE: Once = Once::new();
    // SAFETY: the library is never unloaded. As with CUDA's, the destructors of older objects run after this handler.
    FIRST_USE.call_once(|| _ = unsafe { libc::atexit(unload) });
    let status = call(entry, &|runtime| {
        if UNLOADING.load(Relaxed) && runtime.call_needs_device() {
            return Err(too_late(runtime, entry.api, body));
        }
        runtime.require_device()?;
        let outcome = body(runtime);
        // These only ask, and libraries call them to learn whether there is a context.
        if !matches!(
            entry.api,
            "cudaGetDevice" | "cudaGetDeviceCount" | "cudaDriverGetVersion" | "cudaRuntimeGetVersion"
        ) {
            runtime.follow_device();
        }
        outcome
    });
    if status != Status::SUCCESS && status != Status::NOT_READY {
        LAST_ERROR.set(status);
    }
    status
}

extern "C" fn unload() {
    UNLOADING.store(true, Relaxed);
}

fn too_late(runtime: &mut Runtime, api: &str, body: Body) -> runtime::Failure {
    let is_any = |words: &[&str]| words.iter().any(|word| api.contains(word));
    // What the program means to give back is no leak.
    if is_any(&["Free", "Destroy", "Unregister", "Reset"]) {
        let _ = body(runtime);
    }
    runtime.late_call(!is_any(&["Launch", "Memcpy", "Memset", "Malloc", "Alloc"]))
}

/// Runs one API call.
pub fn call(entry: &Entry, body: Body) -> Status {
    static FIRST_USE: Once = Once::new();
    if session().is_some() {
        FIRST_USE.call_once(|| {
            signals::install();
            process::blocks::claim_frees(host::claim_free);
            // SAFETY: the handler takes no lock that it could wait for.
            unsafe { libc::pthread_atfork(None, None, Some(after_fork)) };
        });
    }
    register(entry, body)
}

/// Runs one of the calls that the compiler puts before `main`. These do not yet count as using CUDA.
pub fn register(entry: &Entry, body: Body) -> Status {
    let Some(session) = session() else {
        static TOLD: Once = Once::new();
        TOLD.call_once(|| {
            eprintln!("cuwhy: this process has no {} in its environment, so it gets no device", Settings::VARIABLE)
        });
        return Status::NO_DEVICE;
    };
    let (status, reason) = match CALLER.get() {
        _ if FORKED.load(Relaxed) => (Status::INITIALIZATION, "CUDA was already in use when this process was forked"),
        Caller::HostFunction => (Status::NOT_PERMITTED, "a host function of a stream must not call CUDA"),
        Caller::Runtime => return Status::NOT_PERMITTED,
        Caller::Program => {
            let status = run(&mut session.lock(), entry, body);
            if session.activity.take_interrupt() {
                signals::deliver_interrupt();
            }
            return status;
        }
    };
    session.lock_briefly(50).map(|mut runtime| run(&mut runtime, entry, &|_| Err(status.because(reason))));
    status
}

fn run(runtime: &mut Runtime, entry: &Entry, body: Body) -> Status {
    static THREADS: AtomicU64 = AtomicU64::new(1);
    let mut thread = THREAD.get();
    if thread.id == 0 {
        thread.id = THREADS.fetch_add(1, Relaxed);
    }
    let (caller, _floats) = (CALLER.replace(Caller::Runtime), process::processor::DefaultFloats::enter());
    let status = catch_unwind(AssertUnwindSafe(|| {
        runtime.begin(entry.api, thread, entry.per_thread_default);
        body(runtime).map_or_else(|failure| runtime.conclude(failure), |()| Status::SUCCESS)
    }));
    THREAD.set(runtime.thread);
    CALLER.set(caller);
    status.unwrap_or(Status::UNKNOWN)
}

extern "C" fn after_fork() {
    FORKED.store(true, Relaxed);
    existing().inspect(|session| session.watch.abandon());
}

pub fn is_forked() -> bool {
    FORKED.load(Relaxed)
}

/// Called last of all the exit handlers, when the program's destructors have freed what they will.
pub fn finish(status: i32) {
    if let Some(session) = existing().filter(|_| !is_forked() && !is_in_runtime()) {
        session.try_with(100, |runtime| runtime.finish(status == 0));
    }
}
