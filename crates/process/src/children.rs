//! Keeps cuwhy in the programs that this one starts, also when it gives them an environment of its own.
//!
//! glibc's functions do not call each other through their exported names, so each way to start a program is wrapped.

use crate::Next;
use crate::elf::Mapped;
use crate::run::{SETTINGS, reporter};
use report::{Cause, Incomplete, Settings};
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// C strings, and then null.
type List = *const *const c_char;

unsafe extern "C" {
    static mut environ: List;
}

/// An environment with cuwhy's variables put back. The list points into the original and into `_added`.
struct Mended {
    list: Vec<*const c_char>,
    _added: Vec<CString>,
}

/// `None` if the environment is fit as it is, or belongs to another run of cuwhy.
///
/// # Safety
/// `given` must be null or a [`List`].
unsafe fn mend(given: List) -> Option<Mended> {
    // SAFETY: the caller's promise.
    let entry = |index| unsafe { (*given.add(index)).as_ref().map(|start| CStr::from_ptr(start)) };
    let mut entries: Vec<&CStr> = if given.is_null() { Vec::new() } else { (0..).map_while(entry).collect() };
    let value_in = |entry: &CStr, name: &str| {
        Some(OsStr::from_bytes(entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")?).to_owned())
    };
    let value_of = |name: &str| entries.iter().find_map(|entry| value_in(entry, name));

    let settings = OsStr::from_bytes(&SETTINGS);
    let mut changes = match value_of(Settings::VARIABLE) {
        Some(value) if value != settings => return None,
        Some(_) => Vec::new(),
        None => vec![(Settings::VARIABLE, settings.to_owned())],
    };
    for variable in &reporter()?.settings().environment {
        changes.extend(variable.adjusted(value_of(&variable.name).as_deref()).map(|value| (&*variable.name, value)));
    }
    if changes.is_empty() {
        return None;
    }
    entries.retain(|entry| changes.iter().all(|(name, _)| value_in(entry, name).is_none()));
    let assignment = |(name, value): (&str, std::ffi::OsString)| {
        CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()).ok()
    };
    let added: Vec<CString> = changes.into_iter().filter_map(assignment).collect();
    let pointers = entries.into_iter().chain(added.iter().map(CString::as_c_str)).map(CStr::as_ptr);
    Some(Mended { list: pointers.chain([std::ptr::null()]).collect(), _added: added })
}

/// Says so if the program has kernels, and the loader will not preload anything into it.
fn refuse_closed(program: &CStr) -> Option<()> {
    const SETS_ID: u32 = 0o6000;
    let name = Path::new(OsStr::from_bytes(program.to_bytes()));
    let path: PathBuf = match name.components().count() {
        1 => {
            std::env::split_paths(&std::env::var_os("PATH")?).map(|each| each.join(name)).find(|each| each.is_file())?
        }
        _ => name.into(),
    };
    let about = path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let file = Mapped::open(&path)?;
    let elf = file.elf().filter(|elf| elf.section(".nv_fatbin").is_some())?;
    // SAFETY: neither call has a precondition.
    let is_foreign = unsafe { (about.uid(), about.gid()) != (libc::getuid(), libc::getgid()) };
    let (how, remedy) = match elf.section(".interp") {
        None => ("is linked with `-static`", "relink it without `-static`"),
        Some(_) if about.mode() & SETS_ID != 0 && is_foreign => ("runs as another user", "check a plain copy of it"),
        Some(_) => return None,
    };
    let message = format!("`{}` {how}, so cuwhy cannot enter it", name.display());
    reporter().map(|reporter| reporter.incomplete(Incomplete::new(Cause::Setup, message).remedy(remedy)))
}

/// Calls `start` with the environment that `program` is to get.
///
/// # Safety
/// `program` must be null or a C string, and `given` null or a [`List`].
unsafe fn with_cuwhy<T>(program: *const c_char, given: List, start: impl FnOnce(List) -> T) -> T {
    // SAFETY: the caller's promise.
    let prepare = || unsafe {
        program.as_ref().and_then(|program| refuse_closed(CStr::from_ptr(program)));
        mend(given)
    };
    let mended = std::panic::catch_unwind(prepare).ok().flatten();
    start(mended.as_ref().map_or(given, |mended| mended.list.as_ptr()))
}

/// Wraps functions that are given the environment.
macro_rules! given_environment {
    ($($name:ident / $text:literal ($($parameter:ident: $type:ty),*) $program:expr, $environment:ident;)*) => { $(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> c_int {
            static NEXT: Next = Next::new($text);
            // SAFETY: libc defines the function, with these parameters.
            unsafe {
                let next = NEXT.get::<unsafe extern "C" fn($($type),*) -> c_int>();
                with_cuwhy($program, $environment, |$environment| next($($parameter),*))
            }
        }
    )* };
}

given_environment! {
    execve / c"execve" (path: *const c_char, words: List, given: List) path, given;
    execvpe / c"execvpe" (path: *const c_char, words: List, given: List) path, given;
    fexecve / c"fexecve" (file: c_int, words: List, given: List) std::ptr::null(), given;
    execveat / c"execveat" (at: c_int, path: *const c_char, words: List, given: List, flags: c_int) path, given;
    posix_spawn / c"posix_spawn" (id: usize, path: *const c_char, files: usize, how: usize, words: List, given: List) path, given;
    posix_spawnp / c"posix_spawnp" (id: usize, path: *const c_char, files: usize, how: usize, words: List, given: List) path, given;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, words: List) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { execve(path, words, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(path: *const c_char, words: List) -> c_int {
    // SAFETY: the arguments are the program's own.
    unsafe { execvpe(path, words, environ) }
}

/// The environment follows the null that ends the words.
unsafe extern "C" fn execv_with_environment(path: *const c_char, words: List) -> c_int {
    // SAFETY: that is the contract of `execle`.
    unsafe {
        let count = (0..).take_while(|&index| !(*words.add(index)).is_null()).count();
        execve(path, words, *words.add(count + 1).cast())
    }
}

/// Rust cannot define variadic functions.
macro_rules! variadic {
    ($($name:ident = $target:ident;)*) => { $(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            crate::call_with_list!($target)
        }
    )* };
}

variadic! {
    execl = execv;
    execlp = execvp;
    execle = execv_with_environment;
}

/// For the functions that read `environ` themselves.
fn with_own_environment<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: `environ` is a list. It is replaced only if the program has taken cuwhy's variables out, and another
    // thread that reads it meanwhile finds a valid list, which is never freed.
    unsafe {
        let own = environ;
        let Some(mended) = std::panic::catch_unwind(|| mend(own)).ok().flatten() else { return start() };
        let list = Box::leak(Box::new(mended)).list.as_ptr();
        environ = list;
        let result = start();
        if std::ptr::eq(environ, list) {
            environ = own;
        }
        result
    }
}

// Cancelling a thread unwinds through these two.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn system(command: *const c_char) -> c_int {
    static NEXT: Next = Next::new(c"system");
    // SAFETY: libc defines the function, with this parameter.
    with_own_environment(|| unsafe { NEXT.get::<unsafe extern "C-unwind" fn(*const c_char) -> c_int>()(command) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn popen(command: *const c_char, mode: *const c_char) -> usize {
    static NEXT: Next = Next::new(c"popen");
    type Open = unsafe extern "C-unwind" fn(*const c_char, *const c_char) -> usize;
    // SAFETY: libc defines the function, with these parameters.
    with_own_environment(|| unsafe { NEXT.get::<Open>()(command, mode) })
}
