//! Stands in front of nvJitLink. The real link runs, for its errors and logs, and the program gets its inputs' PTX.
#![allow(unsafe_code)]

use crate::real::{self, Code, SUCCESS, call};
use crate::{SETTINGS, image};
use report::Device;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

const INTERNAL_ERROR: Code = 6;
const LTO_IR: u32 = 3;
const ANY: u32 = 10;

type Handle = usize;
type Text = *const c_char;

#[derive(Default)]
struct Link {
    options: Vec<CString>,
    inputs: Vec<(u32, Vec<u8>)>,
    /// Once it has been asked for. The inner `None` is for a link with an input that has no PTX.
    image: Option<Option<Vec<u8>>>,
}

fn links() -> MutexGuard<'static, BTreeMap<Handle, Link>> {
    static LINKS: Mutex<BTreeMap<Handle, Link>> = Mutex::new(BTreeMap::new());
    LINKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `__nvJitLinkCreate_13_0` has the suffix `_13_0`.
fn split(name: &str) -> Option<(&str, &str)> {
    let name = name.trim_start_matches('_').strip_prefix("nvJitLink")?;
    Some(name.split_at(name.find('_').unwrap_or(name.len())))
}

/// The name of another function, in the same version as `name`.
fn beside(name: &str, function: &str) -> String {
    match split(name) {
        Some((_, suffix)) if !suffix.is_empty() => format!("__nvJitLink{function}{suffix}"),
        _ => format!("nvJitLink{function}"),
    }
}

impl Link {
    fn image(&self, name: &str) -> Option<Vec<u8>> {
        let (mut units, mut for_optimizer) = (Vec::new(), Vec::new());
        let is_optimized = self.options.iter().any(|option| option.as_bytes() == b"-lto");
        for input @ (kind, bytes) in &self.inputs {
            let is_ir = *kind == LTO_IR || *kind == ANY && !bytes.iter().take(4).all(u8::is_ascii);
            match (!is_ir).then(|| image::units(bytes).ok()).flatten() {
                Some(found) => units.extend(found),
                None if is_optimized => for_optimizer.push(input),
                None => return None,
            }
        }
        if !for_optimizer.is_empty() {
            units.insert(0, self.optimized(&for_optimizer, name)?);
        }
        let limit = crate::register_limit(self.options.iter().map(CString::as_c_str));
        units.iter_mut().for_each(|unit| ptx::notes::add_options(unit, &limit));
        let stands_alone = units.len() == 1 && !self.inputs.iter().any(|(_, bytes)| image::is_archive(bytes));
        if !stands_alone && SETTINGS.as_ref()?.device == Device::Gpu {
            // A real driver loads only one unit. An empty second one has the first's calls looked at, too.
            units.push(".version 7.0".to_owned());
            units = vec![ptx::link(&units).ok()?.to_string()];
            ptx::notes::add_options(&mut units[0], &limit);
        }
        Some(image::link(&units))
    }

    /// The PTX that link-time optimization makes of `inputs`.
    fn optimized(&self, inputs: &[&(u32, Vec<u8>)], name: &str) -> Option<String> {
        let given = self.options.iter().map(CString::as_c_str).filter(|option| *option != c"-lineinfo");
        let options: Vec<Text> = given.chain([c"-ptx", c"-lineinfo"]).map(CStr::as_ptr).collect();
        let (mut handle, mut size, mut text) = (0, 0usize, Vec::new());
        let ok = |code| (code == SUCCESS).then_some(());
        // SAFETY: each call has the signature in nvJitLink.h, and the text has the size that the library asks for.
        unsafe {
            let (count, options) = (options.len() as u32, options.as_ptr());
            ok(
                call!(INTERNAL_ERROR, &beside(name, "Create"), &mut handle => *mut Handle, count => u32, options => *const Text),
            )?;
            let ask = |function, to| ok(call!(INTERNAL_ERROR, &beside(name, function), handle => Handle, to => usize));
            let add = |(kind, bytes): &&(u32, Vec<u8>)| {
                ok(call!(
                    INTERNAL_ERROR, &beside(name, "AddData"),
                    handle => Handle, *kind => u32, bytes.as_ptr() => *const u8, bytes.len() => usize, c"input".as_ptr() => Text
                ))
            };
            let linked = inputs.iter().try_for_each(add).and_then(|()| {
                ok(call!(INTERNAL_ERROR, &beside(name, "Complete"), handle => Handle))?;
                ask("GetLinkedPtxSize", &raw mut size as usize)?;
                text.resize(size + 1, 0);
                ask("GetLinkedPtx", text.as_mut_ptr() as usize)
            });
            call!(INTERNAL_ERROR, &beside(name, "Destroy"), &mut handle => *mut Handle);
            linked.and_then(|()| image::units(&text).ok()?.pop())
        }
    }
}

unsafe fn create(name: &str, to: *mut Handle, count: u32, given: *const Text) -> Code {
    // SAFETY: the arguments are the program's own, and they are valid if the library has accepted them.
    unsafe {
        let code = call!(INTERNAL_ERROR, name, to => *mut Handle, count => u32, given => *const Text);
        if code == SUCCESS && SETTINGS.is_some() {
            let options =
                real::options(given, count as usize).unwrap_or_default().into_iter().map(Into::into).collect();
            links().insert(*to, Link { options, ..Link::default() });
        }
        code
    }
}

unsafe fn destroy(name: &str, handle: *mut Handle) -> Code {
    // SAFETY: as in `create`.
    unsafe {
        handle.as_ref().and_then(|handle| links().remove(handle));
        call!(INTERNAL_ERROR, name, handle => *mut Handle)
    }
}

fn note_input(code: Code, handle: Handle, kind: u32, bytes: impl FnOnce() -> Vec<u8>) -> Code {
    if let Some(link) = links().get_mut(&handle).filter(|_| code == SUCCESS) {
        link.inputs.push((kind, bytes()));
    }
    code
}

unsafe fn add_data(name: &str, handle: Handle, kind: u32, data: *const u8, size: usize, label: Text) -> Code {
    // SAFETY: as in `create`.
    unsafe {
        let code =
            call!(INTERNAL_ERROR, name, handle => Handle, kind => u32, data => *const u8, size => usize, label => Text);
        note_input(code, handle, kind, || std::slice::from_raw_parts(data, size).to_vec())
    }
}

unsafe fn add_file(name: &str, handle: Handle, kind: u32, path: Text) -> Code {
    // SAFETY: as in `create`.
    unsafe {
        let code = call!(INTERNAL_ERROR, name, handle => Handle, kind => u32, path => Text);
        note_input(code, handle, kind, || {
            std::fs::read(OsStr::from_bytes(CStr::from_ptr(path).to_bytes())).unwrap_or_default()
        })
    }
}

/// The image of a link that is complete.
fn image_of(name: &str, handle: Handle) -> Option<Vec<u8>> {
    let mut size = 0usize;
    // SAFETY: the library checks the handle.
    let code = unsafe {
        call!(INTERNAL_ERROR, &beside(name, "GetLinkedCubinSize"), handle => Handle, &mut size => *mut usize)
    };
    // It is taken out, so that other threads can link meanwhile.
    let mut link = (code == SUCCESS).then(|| links().remove(&handle))??;
    let image = link.image.take().unwrap_or_else(|| link.image(name));
    links().insert(handle, Link { image: Some(image.clone()), ..link });
    image
}

unsafe fn cubin_size(name: &str, handle: Handle, to: *mut usize) -> Code {
    // SAFETY: the program passes room for a size.
    unsafe {
        let Some((image, to)) = image_of(name, handle).zip(to.as_mut()) else {
            return call!(INTERNAL_ERROR, name, handle => Handle, to => *mut usize);
        };
        *to = image.len();
    }
    SUCCESS
}

unsafe fn cubin(name: &str, handle: Handle, to: *mut u8) -> Code {
    // SAFETY: the program has made room for the size that it was told.
    unsafe {
        let Some(image) = image_of(name, handle).filter(|_| !to.is_null()) else {
            return call!(INTERNAL_ERROR, name, handle => Handle, to => *mut u8);
        };
        to.copy_from_nonoverlapping(image.as_ptr(), image.len());
    }
    SUCCESS
}

/// Exports each function plainly, and under the name that the header of each release gives it.
macro_rules! exports {
    ($versions:tt $($function:literal => $body:ident $parameters:tt)*) => {
        const EXPORTS: &[&[(&str, *const ())]] = &[$(exports!(@function $function $body $parameters $versions)),*];
    };
    (@function $function:literal $body:ident $parameters:tt [$($version:literal)*]) => {
        &[
            exports!(@one concat!("nvJitLink", $function), $body $parameters),
            $(exports!(@one concat!("__nvJitLink", $function, "_", $version), $body $parameters)),*
        ]
    };
    (@one $name:expr, $body:ident ($($parameter:ident: $type:ty),*)) => {{
        #[unsafe(export_name = $name)]
        unsafe extern "C" fn export($($parameter: $type),*) -> Code {
            // SAFETY: the program keeps the function's contract.
            unsafe { $body($name, $($parameter),*) }
        }
        ($name, export as *const ())
    }};
}

exports! {
    [
        "12_0" "12_1" "12_2" "12_3" "12_4" "12_5" "12_6" "12_8" "12_9"
        "13_0" "13_1" "13_2" "13_3" "13_4" "13_5" "13_6" "13_7" "13_8" "13_9"
    ]
    "Create" => create(to: *mut Handle, count: u32, options: *const Text)
    "Destroy" => destroy(handle: *mut Handle)
    "AddData" => add_data(handle: Handle, kind: u32, data: *const u8, size: usize, label: Text)
    "AddFile" => add_file(handle: Handle, kind: u32, path: Text)
    "GetLinkedCubinSize" => cubin_size(handle: Handle, to: *mut usize)
    "GetLinkedCubin" => cubin(handle: Handle, to: *mut u8)
}

pub fn export(name: &str) -> Option<usize> {
    split(name)?;
    EXPORTS.iter().copied().flatten().find(|(export, _)| *export == name).map(|(_, address)| *address as usize)
}
