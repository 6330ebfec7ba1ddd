//! Stands in front of NVRTC: adds line information, keeps the source for findings, and gives PTX for a cubin.
#![allow(unsafe_code)]

use crate::SETTINGS;
use crate::real::{self, Code, SUCCESS, call};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, path};

const INTERNAL_ERROR: Code = 11;
/// With the first four there are lines already. The linker refuses to optimize Numba's lines and NVRTC's together.
const LEFT_ALONE: [&CStr; 6] =
    [c"-G", c"--device-debug", c"-lineinfo", c"--generate-line-info", c"-dlto", c"--dlink-time-opt"];

type Program = usize;
type Text = *const c_char;

/// What to append to the PTX of each program that was compiled with options for ptxas.
static NOTES: Mutex<BTreeMap<Program, String>> = Mutex::new(BTreeMap::new());

fn notes() -> MutexGuard<'static, BTreeMap<Program, String>> {
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn export(name: &str) -> Option<usize> {
    let function = match name {
        "nvrtcCreateProgram" => nvrtcCreateProgram as *const (),
        "nvrtcCompileProgram" => nvrtcCompileProgram as _,
        "nvrtcGetPTXSize" => nvrtcGetPTXSize as _,
        "nvrtcGetPTX" => nvrtcGetPTX as _,
        "nvrtcGetCUBINSize" => nvrtcGetCUBINSize as _,
        "nvrtcGetCUBIN" => nvrtcGetCUBIN as _,
        _ => return None,
    };
    Some(function as usize)
}

/// If no file holds `source`, saves it in the cache and gives it with a directive that names the copy.
fn with_saved_copy(source: &[u8], name: &str) -> Option<CString> {
    if source.starts_with(b"#line") || fs::read(name).is_ok_and(|saved| saved == source) {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let directory = SETTINGS.as_ref()?.cache_dir.join("sources").join(format!("{:016x}", hasher.finish()));
    let copy = path::absolute(directory.join(Path::new(name).file_name().unwrap_or("program.cu".as_ref()))).ok()?;
    if !copy.exists() {
        fs::create_dir_all(directory).and_then(|()| fs::write(&copy, source)).ok()?;
    }
    let quoted = copy.to_str()?.replace('\\', "\\\\").replace('"', "\\\"");
    let code = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    CString::new([format!("#line 1 \"{quoted}\"\n").as_bytes(), code].concat()).ok()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCreateProgram(
    to: usize,
    source: Text,
    name: Text,
    n: i32,
    headers: usize,
    names: usize,
) -> Code {
    // SAFETY: both are null or C strings, and the call is passed on with its own signature.
    unsafe {
        let [text, file] = [source, name].map(|text| text.as_ref().map(|text| CStr::from_ptr(text)));
        let named = text.and_then(|text| with_saved_copy(text.to_bytes(), &file.unwrap_or_default().to_string_lossy()));
        let source = named.as_deref().map_or(source, CStr::as_ptr);
        call!(
            INTERNAL_ERROR, "nvrtcCreateProgram",
            to => usize, source => Text, name => Text, n => i32, headers => usize, names => usize
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcCompileProgram(program: Program, count: i32, given: *const Text) -> Code {
    // SAFETY: the program passes `count` options, and the call is passed on with its own signature.
    unsafe {
        let options = usize::try_from(count).ok().and_then(|count| real::options(given, count));
        let mut note = String::new();
        ptx::notes::add_options(&mut note, &crate::register_limit(options.iter().flatten().copied()));
        // A handle may be given out again.
        notes().remove(&program);
        notes().extend((!note.is_empty()).then_some((program, note)));
        let lacking = options.filter(|options| SETTINGS.is_some() && !LEFT_ALONE.iter().any(|on| options.contains(on)));
        let more =
            lacking.map(|options| options.into_iter().chain([c"-lineinfo"]).map(CStr::as_ptr).collect::<Vec<_>>());
        let (count, options) = more.as_ref().map_or((count, given), |more| (count + 1, more.as_ptr()));
        call!(INTERNAL_ERROR, "nvrtcCompileProgram", program => Program, count => i32, options => *const Text)
    }
}

/// # Safety
/// `to` must be what the getter `name` takes after the program.
unsafe fn ask(name: &str, program: Program, to: usize) -> Code {
    // SAFETY: all getters take a program and a pointer.
    unsafe { call!(INTERNAL_ERROR, name, program => Program, to => usize) }
}

/// What a getter of a size gives, if the program has such an output.
fn output_size(getter: &str, program: Program) -> Option<usize> {
    let mut size = 0usize;
    // SAFETY: the getter takes a pointer to a size.
    (unsafe { ask(getter, program, &raw mut size as usize) } == SUCCESS && size > 1).then_some(size)
}

fn ptx_stands_in(program: Program) -> bool {
    SETTINGS.is_some()
        && ["nvrtcGetCUBINSize", "nvrtcGetPTXSize"].iter().all(|getter| output_size(getter, program).is_some())
}

/// The size of the program's own PTX with its NUL, and the note that is to follow it.
fn noted(program: Program) -> Option<(usize, String)> {
    let note = notes().get(&program).cloned()?;
    Some((output_size("nvrtcGetPTXSize", program)?, note))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetPTXSize(program: Program, to: *mut usize) -> Code {
    // SAFETY: the arguments are the program's own, and the real call has accepted them.
    unsafe {
        let code = ask("nvrtcGetPTXSize", program, to as usize);
        if let Some((size, note)) = noted(program).filter(|_| code == SUCCESS) {
            to.write(size + note.len());
        }
        code
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetPTX(program: Program, to: *mut u8) -> Code {
    // SAFETY: the program has made room for the size that it was told.
    unsafe {
        let code = ask("nvrtcGetPTX", program, to as usize);
        if let Some((size, note)) = noted(program).filter(|_| code == SUCCESS) {
            let ending = note + "\0";
            to.add(size - 1).copy_from(ending.as_ptr(), ending.len());
        }
        code
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBINSize(program: Program, to: *mut usize) -> Code {
    // SAFETY: the arguments are the program's own.
    unsafe {
        if ptx_stands_in(program) {
            nvrtcGetPTXSize(program, to)
        } else {
            ask("nvrtcGetCUBINSize", program, to as usize)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBIN(program: Program, to: *mut u8) -> Code {
    // SAFETY: the program has made room for the size that it was told.
    unsafe {
        if ptx_stands_in(program) { nvrtcGetPTX(program, to) } else { ask("nvrtcGetCUBIN", program, to as usize) }
    }
}
