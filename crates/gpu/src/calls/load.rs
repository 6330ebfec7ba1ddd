//! Loads the checked form of a module in place of the program's own.

use super::Call;
use crate::driver::{Answer, Argument, cu, current_context, device_attribute, get};
use crate::modules::{Handle, Module, Unchecked, is_foreign, is_vendors};
use crate::{peek, state};
use instrument::ADDRESSES_KERNEL;
use ptx::fatbin::{self, Image, Kind};
use report::{Cause, Incomplete};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::sync::Arc;

const MOST_THREADS: u64 = 0;
const REGISTERS: u64 = 4;
const COMPUTE_MAJOR: u64 = 75;
const COMPUTE_MINOR: u64 = 76;
/// With no more registers than this, a kernel can have the largest block.
const UNLIMITING_REGISTERS: u64 = 64;
const LARGEST_BLOCK: u64 = 1024;
/// The driver's highest level of optimization.
const FULLY: u64 = 4;

/// Why a module runs as it is.
enum Skipped {
    /// It is as its maker wanted. If that is not the user, the run can still be complete.
    Closed(String),
    Failed(Cause, String),
}

fn texts_in_fatbin(bytes: &[u8]) -> Result<Vec<String>, Skipped> {
    let architecture = (device_attribute(COMPUTE_MAJOR) * 10 + device_attribute(COMPUTE_MINOR)) as u32;
    let unreadable = |error: fatbin::Error| match error {
        fatbin::Error::NoPtx(_) => Skipped::Closed("it has no PTX".into()),
        fatbin::Error::TooLarge(_) => Skipped::Failed(Cause::Limit, error.to_string()),
        _ => Skipped::Failed(Cause::Unsupported, error.to_string()),
    };
    let best = fatbin::best_entries(bytes, architecture).map_err(unreadable)?;
    let entry = &best[0];
    // Machine code for a newer architecture than the PTX may have been compiled from other lines of the source.
    let outranks = |other: &fatbin::Entry| {
        other.kind == Kind::Cubin
            && other.suits(architecture)
            && other.architecture / 10 == architecture / 10
            && (other.architecture / 10, other.specific) > (entry.architecture / 10, entry.specific)
    };
    if !entry.suits(architecture) || fatbin::entries(bytes).map_err(unreadable)?.iter().any(outranks) {
        return Err(Skipped::Closed(format!("it has no PTX for sm_{architecture}")));
    }
    best.iter().map(|entry| entry.text().map_err(unreadable)).collect()
}

fn with_fatbin<T>(address: u64, read: impl FnOnce(&[u8]) -> T) -> T {
    let length = peek::view(address, fatbin::HEADER_BYTES, fatbin::length).unwrap_or(fatbin::HEADER_BYTES);
    peek::view(address, length, read)
}

/// One for each unit.
fn texts_at(image: u64) -> Result<Vec<String>, Skipped> {
    match Image::starting_with(peek::view(image, 4, |bytes| [0, 1, 2, 3].map(|index| bytes[index]))) {
        Image::Text => Ok(vec![peek::text(image).to_string_lossy().into_owned()]),
        Image::Cubin => Err(Skipped::Closed("it has no PTX".into())),
        Image::Wrapper
            if peek::half(image + 4) == fatbin::LINKED_WRAPPER && peek::word(peek::word(image + 16)) != 0 =>
        {
            let units =
                Vec::from_iter((peek::word(image + 16)..).step_by(8).map(peek::word).take_while(|&own| own != 0));
            let entries = |unit: &u64| with_fatbin(*unit, |bytes| fatbin::entries(bytes).map_or(0, |own| own.len()));
            let own = fatbin::without_device_runtime(&units, entries).iter().map(|&unit| texts_at(unit));
            Ok(own.collect::<Result<Vec<_>, _>>()?.concat())
        }
        Image::Wrapper => texts_at(peek::word(image + 8)),
        Image::Fatbin if peek::file_at(image).is_some_and(|file| is_vendors(&file)) => {
            Err(Skipped::Closed("it belongs to a library".into()))
        }
        Image::Fatbin => with_fatbin(image, texts_in_fatbin),
    }
}

pub fn image(call: &Call) -> Answer {
    if call.get(0) == 0 || call.get(1) == 0 {
        return call.forward();
    }
    load(call, call.get(1))
}

pub fn file(call: &Call) -> Answer {
    use std::os::unix::ffi::OsStrExt;
    let Ok(mut bytes) = std::fs::read(std::ffi::OsStr::from_bytes(peek::text(call.get(1)).as_bytes())) else {
        return call.forward();
    };
    if call.get(0) == 0
        || fatbin::length(&bytes).is_ok_and(|length| length > bytes.len())
        || bytes.starts_with(&fatbin::WRAPPER_MAGIC.to_le_bytes())
    {
        return call.forward();
    }
    bytes.extend([0; fatbin::HEADER_BYTES]);
    load(call, bytes.as_slice().word())
}

fn load(call: &Call, image: u64) -> Answer {
    let is_library = call.hook.name.starts_with("cuLibrary");
    let skipped = match texts_at(image).and_then(|texts| load_checked(&texts, is_library)) {
        Ok(module) => {
            peek::set_word(call.get(0), module.handle.address());
            state().add_module(module);
            return Ok(());
        }
        Err(skipped) => skipped,
    };
    // If the driver refuses the original too, the fault is the program's.
    call.forward()?;
    let mut state = state();
    let (reason, is_excused) = match skipped {
        Skipped::Closed(reason) => (reason, peek::file_at(image).is_some_and(|file| is_foreign(&file))),
        Skipped::Failed(cause, reason) => {
            state.incomplete(Incomplete::new(cause, format!("a module runs unchecked: {reason}")));
            (reason, true)
        }
    };
    state.modules.skipped.push(Unchecked {
        handle: Handle::new(peek::word(call.get(0)), is_library),
        reason,
        is_excused,
    });
    Ok(())
}

/// A compiler newer than the driver gives machine code that runs, and PTX that would be refused for its version alone.
fn newest_ptx() -> (u32, u32) {
    match get!(cuDriverGetVersion()).map(|version| (version as u32 / 1000, version as u32 % 1000 / 10)) {
        // CUDA 12.6 brought no new PTX.
        Ok((12, minor)) => (8, minor - u32::from(minor >= 6)),
        Ok((13, minor)) => (9, minor),
        _ => (u32::MAX, 0),
    }
}

fn load_checked(texts: &[String], is_library: bool) -> Result<Module, Skipped> {
    let mut original = ptx::link(texts).map_err(|why| match texts {
        [_] => Skipped::Failed(Cause::Unsupported, why),
        _ => Skipped::Closed(why),
    })?;
    original.version = original.version.min(newest_ptx());
    let attempt = |limits: &FxHashMap<String, u32>| {
        let screens_floats = process::run::reporter().is_some_and(|own| own.wants(report::Kind::InvalidNumber));
        let mut checked =
            instrument::instrument(&original, &instrument::Options { register_limits: limits.clone(), screens_floats })
                .map_err(|why| Skipped::Failed(Cause::Unsupported, why))?;
        let text = std::mem::take(&mut checked.text);
        // The driver's optimizer gives up on a few kernels that have calls, and slow checks are better than none.
        Ok((
            compile(&text, ADDRESSES_KERNEL, is_library, FULLY)
                .or_else(|_| compile(&text, ADDRESSES_KERNEL, is_library, 0))?,
            checked,
        ))
    };
    let asked = asked_limits(&texts[0], &original);
    let (mut handle, mut checked) = attempt(&asked)?;
    let limits = if asked.is_empty() { register_limits(handle, &original) } else { FxHashMap::default() };
    if !limits.is_empty() {
        handle.unload();
        (handle, checked) = attempt(&limits)?;
    }
    Ok(Module { handle, context: current_context(), original: Arc::new(original), checked })
}

/// The driver keeps what it compiles in its own cache, by the text. `kernel` is any in it.
fn compile(text: &str, kernel: &str, is_library: bool, optimized: u64) -> Result<Handle, Skipped> {
    /// The error log and its size, the level of optimization, and the threads to use, which came with CUDA 13.
    const OPTIONS: [u32; 4] = [5, 6, 7, 34];
    const ALL_CORES: u64 = 0;
    let count: u64 = if get!(cuDriverGetVersion()).unwrap_or(0) >= 13_000 { 4 } else { 3 };
    let text = CString::new(text).unwrap_or_default();
    // A library may write to its log whenever it is compiled for another device.
    let log: &mut [u8] = vec![0; 1024].leak();
    let log_at = (&mut *log).word();
    let (options, mut values) = (&OPTIONS, [log_at, log.len() as u64 - 1, optimized, ALL_CORES]);
    let loaded = if is_library {
        get!(cuLibraryLoadData(&*text, options, &mut values, count, 0u64, 0u64, 0u64))
    } else {
        get!(cuModuleLoadDataEx(&*text, count, options, &mut values))
    };
    // The driver compiles on first use, and by then the original could not take over.
    let compiled = loaded
        .map(|address| Handle::new(address, is_library))
        .and_then(|handle| handle.find(kernel).map(|_| handle).inspect_err(|_| handle.unload()));
    compiled.map_err(|status| {
        let said = peek::text(log_at).to_string_lossy().lines().next().map(|line| format!(": {line}"));
        Skipped::Failed(
            Cause::Internal,
            format!("the driver refused its checked form with {}{}", status.name(), said.unwrap_or_default()),
        )
    })
}

/// The cap that the module was compiled with, for each kernel that has no bounds of its own.
fn asked_limits(text: &str, original: &ptx::Module) -> FxHashMap<String, u32> {
    let limit = ptx::notes::options(text).find_map(|option| option.strip_prefix("--maxrregcount=")?.parse().ok());
    let kernels = original.functions.iter().filter(|function| function.is_kernel && function.directives.is_empty());
    kernels.filter_map(|kernel| Some((kernel.name.clone(), limit?))).collect()
}

/// Caps for the kernels whose checks take so many registers that a block which fitted before would not.
fn register_limits(handle: Handle, original: &ptx::Module) -> FxHashMap<String, u32> {
    let attribute = |handle: Handle, name: &str, which: u64| handle.attribute(handle.find(name).ok()?, which);
    let is_limited = |name: &&String| {
        attribute(handle, name, REGISTERS) > Some(UNLIMITING_REGISTERS)
            && attribute(handle, name, MOST_THREADS) < Some(LARGEST_BLOCK)
    };
    // The compiler itself keeps a kernel with launch bounds within them.
    let is_bounded = |kernel: &ptx::Function| kernel.directives.iter().any(|(name, _)| name.ends_with("ntid"));
    let unbounded = original.functions.iter().filter(|function| function.is_kernel && !is_bounded(function));
    let hungry: Vec<&String> = unbounded.map(|kernel| &kernel.name).filter(is_limited).collect();
    let mut limits = FxHashMap::default();
    if let Some(Ok(plain)) = (!hungry.is_empty())
        .then(|| compile(&original.to_string(), hungry[0], matches!(handle, Handle::Library(_)), FULLY))
    {
        for name in hungry
            .into_iter()
            .filter(|name| attribute(plain, name, MOST_THREADS) > attribute(handle, name, MOST_THREADS))
        {
            let registers = attribute(plain, name, REGISTERS).unwrap_or(0).next_multiple_of(8);
            limits.insert(name.clone(), registers.clamp(UNLIMITING_REGISTERS, 255) as u32);
        }
        plain.unload();
    }
    limits
}

pub fn unload(call: &Call) -> Answer {
    // Its kernels may still be running, and explaining a fault needs its variables.
    if state().modules.is_checked(call.get(0)) && cu!(cuCtxSynchronize()).is_ok() {
        let _ = super::sticky();
    }
    call.forward()?;
    state().forget_module(call.get(0));
    Ok(())
}
