//! Gets the PTX out of the fatbins that a program registers, and out of the images that it loads.
#![allow(unsafe_code)]

use crate::argument::{Ptr, Word};
use ptx::fatbin;
use report::{Cause, Incomplete};
use runtime::{Code, Result, Status, Unusable};

/// A `__fatBinC_Wrapper_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Wrapper {
    magic: u32,
    version: u32,
    fatbin: u64,
    /// If it was linked: the fatbin of each unit, then null.
    units: Ptr<u64>,
}

/// Reads the code when it is first needed. The module is removed before its library is unloaded.
pub fn of_wrapper(wrapper: Ptr<Wrapper>) -> Result<Code> {
    let fatbins = fatbins(wrapper)?;
    Ok(Box::new(move || texts(&fatbins)))
}

fn fatbins(wrapper: Ptr<Wrapper>) -> Result<Vec<u64>> {
    let Wrapper { magic, version, fatbin, units } = wrapper.get()?;
    Status::INVALID_VALUE.unless(magic == fatbin::WRAPPER_MAGIC, "the device code is not a fatbin")?;
    let mut fatbins = vec![fatbin];
    if version == fatbin::LINKED_WRAPPER && !units.is_null() {
        fatbins = (0..).map_while(|index| units.at(index).get().ok().filter(|unit| *unit != 0)).collect();
    }
    Ok(fatbins)
}

fn bytes_at(address: u64) -> std::result::Result<&'static [u8], fatbin::Error> {
    // SAFETY: the compiler put a fatbin there, whose header gives its length.
    let bytes = |length| unsafe { std::slice::from_raw_parts(address as *const u8, length) };
    fatbin::length(bytes(fatbin::HEADER_BYTES)).map(bytes)
}

fn texts(fatbins: &[u64]) -> std::result::Result<Vec<String>, Unusable> {
    let mut texts = Vec::new();
    let entries = |address: &u64| bytes_at(*address).and_then(fatbin::entries).map_or(0, |entries| entries.len());
    for &address in fatbin::without_device_runtime(fatbins, entries) {
        let found = bytes_at(address).and_then(|bytes| fatbin::best_ptx(bytes, emulator::Gpu::emulated().architecture));
        texts.extend(found.map_err(|error| unusable(&error, process::objects::object_name(address)))?);
    }
    Ok(texts)
}

/// The PTX in the contents of a file.
pub fn in_image(bytes: &[u8]) -> Result<Vec<String>> {
    compilers::image::units(bytes).map_err(|error| unusable(&error, None).into())
}

/// The PTX in an image whose length is not given.
pub fn at(image: Word) -> Result<Vec<String>> {
    match fatbin::Image::starting_with(image.cast().get()?) {
        fatbin::Image::Fatbin => Ok(texts(&[image.address()])?),
        fatbin::Image::Wrapper => Ok(texts(&fatbins(image.cast())?)?),
        fatbin::Image::Cubin => Err(unusable(&fatbin::Error::NoPtx(Vec::new()), None).into()),
        fatbin::Image::Text => in_image(image.cast().text()?.as_bytes()),
    }
}

fn unusable(error: &fatbin::Error, file: Option<String>) -> Unusable {
    if file.as_ref().is_some_and(|file| file.starts_with("libtorch")) {
        let message = "the program launches a kernel of PyTorch's own that has no CPU stand-in, such as a sparse one";
        let incomplete =
            Incomplete::new(Cause::Unsupported, message).remedy("check it on a real GPU, with `--device gpu`");
        return Unusable { status: Status::NO_KERNEL_IMAGE, incomplete: Box::new(incomplete) };
    }
    let message = file.map_or_else(|| error.to_string(), |file| format!("in `{file}`, {error}"));
    match error {
        fatbin::Error::NoPtx(_) => {
            let own = emulator::Gpu::emulated().architecture;
            let remedy = format!(
                "build it with `-arch=sm_{own}` or `-gencode arch=compute_{own},code=compute_{own}`, which keep the PTX"
            );
            Unusable {
                status: Status::NO_KERNEL_IMAGE,
                incomplete: Box::new(Incomplete::new(Cause::Setup, message).remedy(remedy)),
            }
        }
        _ => Unusable::invalid(message),
    }
}
