//! Loads the checked form of a module in place of the program's own.

use super::Call;
use crate::compile::{Failure, Source};
use crate::driver::{Answer, Argument, cu, device_attribute, get};
use crate::modules::{Handle, Module, Unchecked, is_foreign, is_vendors};
use crate::{peek, state};
use ptx::fatbin::{self, Image, Kind};
use report::Cause;
use std::sync::{Arc, OnceLock};

const COMPUTE_MAJOR: u64 = 75;
const COMPUTE_MINOR: u64 = 76;

/// Why a module runs as it is.
enum Skipped {
    /// It is as its maker wanted. If that is not the user, the run can still be complete.
    Closed(String),
    Failed(Failure),
}

fn texts_in_fatbin(bytes: &[u8]) -> Result<Vec<String>, Skipped> {
    let architecture = (device_attribute(COMPUTE_MAJOR) * 10 + device_attribute(COMPUTE_MINOR)) as u32;
    let unreadable = |error: fatbin::Error| match error {
        fatbin::Error::NoPtx(_) => Skipped::Closed("it has no PTX".into()),
        fatbin::Error::TooLarge(_) => Skipped::Failed(Failure { cause: Cause::Limit, reason: error.to_string() }),
        _ => Skipped::Failed(Failure { cause: Cause::Unsupported, reason: error.to_string() }),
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
        Skipped::Failed(failure) => {
            state.incomplete(failure.of("a module"));
            (failure.reason, true)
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
    let mut original = ptx::link(texts).map_err(|reason| match texts {
        [_] => Skipped::Failed(Failure { cause: Cause::Unsupported, reason }),
        _ => Skipped::Closed(reason),
    })?;
    original.version = original.version.min(newest_ptx());
    let most_registers =
        ptx::notes::options(&texts[0]).find_map(|own| own.strip_prefix("--maxrregcount=")?.parse().ok());
    let (part, left_out) = instrument::Part::split(&original);
    let source = Source { original: &Arc::new(original), part, most_registers, is_library };
    let left_out = left_out.into_iter().map(|name| (name, OnceLock::new())).collect();
    Ok(Module { left_out, ..source.load_checked().map_err(Skipped::Failed)? })
}

pub fn unload(call: &Call) -> Answer {
    // Its kernels may still be running, and explaining a fault needs its variables.
    let module = state().modules.checked.iter().find(|module| module.handle.address() == call.get(0)).cloned();
    if module.is_some() && cu!(cuCtxSynchronize()).is_ok() {
        let _ = super::sticky();
    }
    call.forward()?;
    state().forget_module(call.get(0));
    for part in module.iter().flat_map(|module| module.left_out.values()).filter_map(|part| part.get()?.ok()) {
        part.unload();
        state().forget_module(part.address());
    }
    Ok(())
}
