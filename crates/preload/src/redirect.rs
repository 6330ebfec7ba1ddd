//! Sends the calls of a CUDA runtime that is linked into an executable or library, and those of NVIDIA's other
//! libraries, to this one's exports.
#![allow(unsafe_code)]

use crate::libraries::{LIBRARIES, Library, refusals};
use object::elf::{SHT_DYNSYM, SHT_SYMTAB, STT_FUNC};
use process::elf::{Elf, Mapped, Symbol};
use process::objects::{Loaded, OWN_PATH, file_name, loaded_objects};
use process::processor;
use report::{Cause, Event, Incomplete};
use rustc_hash::FxHashMap;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Every CUDA runtime has it, and no program defines it.
const MARK: &[u8] = b"__cudaRegisterFatBinary";

static VERSION: AtomicU32 = AtomicU32::new(13_000);

/// The major version decides the layout of some structures and the parameters of some calls.
pub fn runtime_version() -> u32 {
    VERSION.load(Relaxed)
}

fn needed_runtime(elf: &Elf) -> Option<u32> {
    let major =
        elf.needed()?.find_map(|name| name.strip_prefix(b"libcudart.so.")?.split(|byte| *byte == b'.').next())?;
    str::from_utf8(major).ok()?.parse().ok()
}

fn set_major_version(major: u32) {
    VERSION.store(
        [(11, 11_080), (12, 12_090)]
            .into_iter()
            .find(|(known, _)| *known == major)
            .map_or(major * 1000, |(_, last)| last),
        Relaxed,
    );
}

pub fn examine_new_objects() {
    static SEEN: Mutex<(Vec<Loaded>, u64)> = Mutex::new((Vec::new(), 0));
    let Ok(mut seen) = SEEN.try_lock() else { return };
    let (objects, unloaded) = loaded_objects();
    let Some(own) = objects.iter().rfind(|object| object.holds(&raw const VERSION as u64)) else { return };
    // A library may come back at the same address, unpatched.
    let known: &[Loaded] = if unloaded == seen.1 { &seen.0 } else { &[] };
    for object in objects.iter().filter(|object| *object != own && !known.contains(object)) {
        examine(object, own);
    }
    *seen = (objects, unloaded);
}

fn examine(object: &Loaded, own: &Loaded) -> Option<()> {
    let file = Mapped::open(&object.path)?;
    let elf = file.elf()?;
    let name = file_name(&object.path);
    let is_its_file = |library: &&&Library| {
        let stem = name.strip_prefix("lib").and_then(|name| name.strip_prefix(library.prefix));
        stem.is_some_and(|rest| rest.contains(".so") && rest.starts_with(['.', 'L', 'M']))
    };
    if let Some(library) = LIBRARIES.iter().find(is_its_file) {
        return redirect(&elf.symbols(SHT_DYNSYM, STT_FUNC), false, &[library], object, own);
    }
    if let Some(major) = needed_runtime(&elf) {
        set_major_version(major);
        return None;
    }
    let (strings, table) =
        if elf.section(".strtab").is_some() { (".strtab", SHT_SYMTAB) } else { (".dynstr", SHT_DYNSYM) };
    let functions = if elf.mentions(strings, MARK) { elf.symbols(table, STT_FUNC) } else { Vec::new() };
    let defines = |name: &[u8]| functions.iter().any(|function| function.name == name);
    if defines(MARK) {
        let marks = [(&b"cudaBindTexture"[..], 11), (b"cudaGetDeviceProperties_v2", 12)];
        set_major_version(marks.into_iter().find(|(name, _)| defines(name)).map_or(13, |(_, major)| major));
        let linked_in: Vec<_> = LIBRARIES.into_iter().filter(|library| defines(library.creator.as_bytes())).collect();
        return redirect(&functions, true, &linked_in, object, own);
    }
    let has_kernels = elf.section(".nvFatBinSegment").is_some() && !elf.mentions(".dynstr", MARK);
    if has_kernels && object.path == Path::new(OWN_PATH) {
        let message = format!(
            "`{}` is stripped and has the CUDA runtime linked in, so cuwhy cannot get in",
            file_name(&object.path)
        );
        refuse(Incomplete::new(Cause::Setup, message).remedy("do not strip it, or link it with `nvcc -cudart shared`"));
    }
    None
}

/// Patches the functions of some libraries, and those of the runtime if the object `has_runtime`.
fn redirect(
    functions: &[Symbol],
    has_runtime: bool,
    libraries: &[&'static Library],
    object: &Loaded,
    own: &Loaded,
) -> Option<()> {
    let mut targets = FxHashMap::default();
    for library in libraries {
        let names = functions.iter().map(|function| function.name).filter(|name| library.has(name));
        targets.extend(refusals(library, names)?);
    }
    let is_redirected = |name: &[u8]| {
        has_runtime && (name.starts_with(b"cuda") || name.starts_with(b"__cuda"))
            || libraries.iter().any(|own| own.has(name))
    };
    let ours = Mapped::open(&own.path)?;
    let exports = ours.elf()?.symbols(SHT_DYNSYM, STT_FUNC).into_iter().filter(|export| is_redirected(export.name));
    targets.extend(exports.map(|export| (export.name, own.bias + export.address)));
    patch(functions, &targets, object)
}

fn refuse(incomplete: Incomplete) {
    if let Some(reporter) = process::run::reporter() {
        reporter.send(Event::Attached);
        reporter.incomplete(incomplete);
    }
}

fn patch(functions: &[Symbol], exports: &FxHashMap<&[u8], u64>, object: &Loaded) -> Option<()> {
    let mut starts: Vec<_> = functions.iter().map(|function| function.address).collect();
    starts.sort_unstable();
    let jump_bytes = processor::jump(0).len() as u64;
    // The shortest entry points are shorter than the jump, and are followed by padding.
    let has_room = |address: u64| {
        starts.get(starts.partition_point(|start| *start <= address)).is_none_or(|next| next - address >= jump_bytes)
    };
    let defined = functions.iter().filter(|function| has_room(function.address));
    let jumps: Vec<_> =
        defined.filter_map(|function| Some((object.bias + function.address, *exports.get(function.name)?))).collect();
    let first = jumps.iter().map(|(entry, _)| *entry).min()? & !(runtime::PAGE - 1);
    let length = (jumps.iter().map(|(entry, _)| *entry).max()? + jump_bytes - first) as usize;
    // SAFETY: the range is the object's code, and each jump replaces the start of a function that has not yet run.
    unsafe {
        if libc::mprotect(first as _, length, libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) != 0 {
            let message = format!("the system forbids redirecting the CUDA runtime in `{}`", file_name(&object.path));
            refuse(Incomplete::new(Cause::Setup, message).remedy("link it with `nvcc -cudart shared`"));
            return None;
        }
        for (entry, target) in jumps {
            let jump = processor::jump(target);
            std::ptr::copy_nonoverlapping(jump.as_ptr(), entry as *mut u8, jump.len());
            processor::publish_code(entry..entry + jump_bytes);
        }
        libc::mprotect(first as _, length, libc::PROT_READ | libc::PROT_EXEC);
    }
    Some(())
}
