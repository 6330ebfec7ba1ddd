//! The calls in progress in a Python interpreter that runs in this process, through CPython's stable interface.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

const MOST_FRAMES: usize = 64;
const KEPT_STACKS: usize = 1 << 14;

/// The libraries whose own frames tell a user nothing. Triton builds its launchers in its cache.
const PACKAGE_PATHS: [&str; 7] =
    ["/libpython", "/bin/python", "-packages/", "/libffi", "/lib-dynload/", "/__triton_launcher.", "/cuda_utils."];

type Object = *mut c_void;

/// The file, line and function.
type Frame = (String, u32, String);

macro_rules! interface {
    ($($name:ident: $type:ty,)*) => {
        #[allow(non_snake_case)]
        struct Interface { $($name: $type,)* }

        /// An interpreter is loaded before any package that calls CUDA from it.
        static INTERFACE: LazyLock<Option<Interface>> = LazyLock::new(|| {
            Some(Interface { $(
                // SAFETY: the name ends with a NUL, and the type is the one in Python.h.
                $name: unsafe {
                    let address = libc::dlsym(libc::RTLD_DEFAULT, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<*mut c_void, Option<$type>>(address)?
                },
            )* })
        });
    };
}

interface! {
    Py_IsInitialized: extern "C" fn() -> c_int,
    PyGILState_GetThisThreadState: extern "C" fn() -> Object,
    PyGILState_Check: extern "C" fn() -> c_int,
    PyGILState_Ensure: extern "C" fn() -> c_int,
    PyGILState_Release: extern "C" fn(c_int),
    PyEval_SaveThread: extern "C" fn() -> Object,
    PyEval_RestoreThread: extern "C" fn(Object),
    PyGC_Disable: extern "C" fn() -> c_int,
    PyGC_Enable: extern "C" fn() -> c_int,
    PyErr_Fetch: extern "C" fn(&mut Object, &mut Object, &mut Object),
    PyErr_Restore: extern "C" fn(Object, Object, Object),
    PyThreadState_GetFrame: extern "C" fn(Object) -> Object,
    PyFrame_GetBack: extern "C" fn(Object) -> Object,
    PyFrame_GetCode: extern "C" fn(Object) -> Object,
    PyFrame_GetLineNumber: extern "C" fn(Object) -> c_int,
    PyObject_GetAttrString: extern "C" fn(Object, *const c_char) -> Object,
    PyUnicode_AsUTF8AndSize: extern "C" fn(Object, *mut isize) -> *const c_char,
    Py_DecRef: extern "C" fn(Object),
}

/// Since Python 3.11.
static LAST_INSTRUCTION: LazyLock<Option<extern "C" fn(Object) -> c_int>> =
    // SAFETY: the type is the one in Python.h.
    LazyLock::new(|| unsafe { crate::python_setup::function(c"PyFrame_GetLasti") });

/// The interpreter and this thread's state in it.
fn interpreter() -> Option<(&'static Interface, Object)> {
    let python = INTERFACE.as_ref().filter(|python| (python.Py_IsInitialized)() != 0)?;
    Some((python, (python.PyGILState_GetThisThreadState)())).filter(|(_, thread)| !thread.is_null())
}

/// Whether this thread belongs to an interpreter that is not shutting down.
pub fn is_running() -> bool {
    interpreter().is_some()
}

impl Interface {
    fn text(&self, code: Object, attribute: &CStr) -> String {
        let value = (self.PyObject_GetAttrString)(code, attribute.as_ptr());
        let text = if value.is_null() { std::ptr::null() } else { (self.PyUnicode_AsUTF8AndSize)(value, &mut 0) };
        // SAFETY: the text ends with a NUL, and lives as long as `value`.
        let text = unsafe { text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()) };
        (self.Py_DecRef)(value);
        text.unwrap_or_default()
    }

    /// PyTorch asks several times for each operator, so a stack's names are read once. Its code objects are kept
    /// alive, so that their addresses stay theirs.
    fn frames(&self, thread: Object) -> Arc<[Frame]> {
        type Stacks = FxHashMap<Vec<(usize, c_int)>, Arc<[Frame]>>;
        static KNOWN: LazyLock<Mutex<Stacks>> = LazyLock::new(Mutex::default);
        let mut frames = Vec::with_capacity(MOST_FRAMES);
        let mut frame = (self.PyThreadState_GetFrame)(thread);
        while !frame.is_null() {
            frames.push(frame);
            frame = if frames.len() < MOST_FRAMES { (self.PyFrame_GetBack)(frame) } else { std::ptr::null_mut() };
        }
        // Finding a line takes a search, which an instruction's offset does not.
        let position = LAST_INSTRUCTION.unwrap_or(self.PyFrame_GetLineNumber);
        let places: Vec<_> =
            frames.iter().map(|&frame| ((self.PyFrame_GetCode)(frame) as usize, position(frame))).collect();
        let mut known = KNOWN.try_lock().ok();
        let old = known.as_ref().and_then(|known| known.get(&places).cloned());
        let describe = |(&frame, &(code, _)): (&Object, &(usize, c_int))| {
            let line = (self.PyFrame_GetLineNumber)(frame).max(0) as u32;
            (self.text(code as _, c"co_filename"), line, self.text(code as _, c"co_name"))
        };
        let stack = old.clone().unwrap_or_else(|| frames.iter().zip(&places).map(describe).collect());
        match known.as_mut().filter(|known| old.is_none() && known.len() < KEPT_STACKS) {
            Some(known) => drop(known.insert(places, stack.clone())),
            None => places.iter().for_each(|&(code, _)| (self.Py_DecRef)(code as _)),
        }
        frames.into_iter().for_each(|frame| (self.Py_DecRef)(frame));
        stack
    }
}

/// This thread's Python calls, innermost first. It takes the interpreter's lock, so other threads must take any
/// lock that the caller holds with [`lock`].
pub fn frames() -> Option<Arc<[Frame]>> {
    let (python, thread) = interpreter()?;
    let lock = (python.PyGILState_Ensure)();
    // A collection could run a finalizer that calls CUDA, and an exception may be on its way up.
    let collects = (python.PyGC_Disable)();
    let [mut kind, mut value, mut trace] = [std::ptr::null_mut(); 3];
    (python.PyErr_Fetch)(&mut kind, &mut value, &mut trace);
    let frames = python.frames(thread);
    (python.PyErr_Restore)(kind, value, trace);
    if collects != 0 {
        (python.PyGC_Enable)();
    }
    (python.PyGILState_Release)(lock);
    Some(frames)
}

/// Waits without the interpreter's lock, if this thread holds it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|failure| {
        drop(failure);
        while_others_run(|| mutex.lock().unwrap_or_else(PoisonError::into_inner))
    })
}

fn while_others_run<T>(wait: impl FnOnce() -> T) -> T {
    let Some((python, _)) = interpreter().filter(|(python, _)| (python.PyGILState_Check)() != 0) else { return wait() };
    let thread = (python.PyEval_SaveThread)();
    let result = wait();
    (python.PyEval_RestoreThread)(thread);
    result
}

/// This thread's Python calls, if the native `stack` leads from this library into the interpreter, an installed package or `ctypes`. A call
/// from an extension of the user's own is better told by its native frames.
pub fn frames_behind(stack: &[u64]) -> Option<Arc<[Frame]>> {
    interpreter()?;
    let library = |address: u64| {
        // SAFETY: zeros are a valid `Dl_info`, and a name that is filled in is that of a loaded object.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as _, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname).to_string_lossy())
        }
    };
    static CALLERS: Mutex<BTreeMap<u64, Option<bool>>> = Mutex::new(BTreeMap::new());
    let is_package = |address: &u64| {
        *CALLERS.try_lock().ok()?.entry(*address).or_insert_with(|| {
            let path = library(*address).filter(|path| Some(path) != library(&raw const CALLERS as u64).as_ref())?;
            let is_libc = path.contains("/libc.so");
            (!is_libc).then(|| PACKAGE_PATHS.iter().any(|part| path.contains(part)))
        })
    };
    stack.iter().find_map(is_package).unwrap_or(true).then(frames)?
}
