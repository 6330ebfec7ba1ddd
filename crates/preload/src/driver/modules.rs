//! Modules, libraries and linking. A library and its module are one handle.

use crate::argument::{Ptr, Word};
use crate::code;
use runtime::{Handle, Result, Runtime, Status};
use std::ffi::c_char;

const EAGER_LOADING: u32 = 1;

/// Fills in the `CUjit_option`s that are results, of which the logs are empty. Gives those for ptxas.
fn take_options(count: u32, keys: Ptr<u32>, values: Ptr<Word>) -> Result<String> {
    const MAX_REGISTERS: u32 = 0;
    const WALL_TIME: u32 = 2;
    const LOGS: [(u32, u32); 2] = [(3, 4), (5, 6)];
    let keys = keys.read(count as usize)?;
    let slot = |key| keys.iter().position(|given| *given == key).map(|index| values.at(index));
    for (text, size) in LOGS.into_iter().filter_map(|(text, size)| slot(text).zip(slot(size))) {
        if size.get()?.address() as u32 > 0 {
            text.get()?.offer(0)?;
        }
        size.set(Ptr::NULL)?;
    }
    slot(WALL_TIME).map_or(Ok(()), |time| time.set(Ptr::NULL))?;
    let registers = slot(MAX_REGISTERS).map(Ptr::get).transpose()?.map(|value| value.address() as u32);
    Ok(registers.filter(|most| *most > 0).map(|most| format!("--maxrregcount={most}")).unwrap_or_default())
}

fn with_options(mut units: Vec<String>, options: &str) -> Vec<String> {
    units.iter_mut().for_each(|unit| ptx::notes::add_options(unit, options));
    units
}

fn read_file(path: Ptr<c_char>) -> Result<Vec<u8>> {
    let path = path.text()?;
    std::fs::read(&path).map_err(|error| Status::FILE_NOT_FOUND.because(format!("`{path}` cannot be read: {error}")))
}

fn load(runtime: &mut Runtime, to: Ptr<Handle>, units: Vec<String>) -> Result {
    runtime.usable()?;
    let module = runtime.add_module(Box::new(|| Ok(units)), false);
    runtime.kernel_names(module).and_then(|_| to.set(module))
}

fn add_to_link(runtime: &mut Runtime, link: Handle, image: &[u8]) -> Result {
    let link = runtime.link(link)?;
    link.units.extend(with_options(code::in_image(image)?, &link.options));
    Ok(())
}

api! {
    cuModuleLoad(runtime, to: Ptr<Handle>, path: Ptr<c_char>) { load(runtime, to, code::in_image(&read_file(path)?)?) }
    cuModuleLoadData | cuModuleLoadFatBinary(runtime, to: Ptr<Handle>, image: Word) {
        load(runtime, to, code::at(image)?)
    }
    cuModuleLoadDataEx(runtime, to: Ptr<Handle>, image: Word, count: u32, keys: Ptr<u32>, values: Ptr<Word>) {
        load(runtime, to, with_options(code::at(image)?, &take_options(count, keys, values)?))
    }
    cuLibraryLoadData | cudaLibraryLoadData(
        runtime, to: Ptr<Handle>, image: Word, keys: Ptr<u32>, values: Ptr<Word>, count: u32,
    ) {
        load(runtime, to, with_options(code::at(image)?, &take_options(count, keys, values)?))
    }
    cuLibraryLoadFromFile | cudaLibraryLoadFromFile(
        runtime, to: Ptr<Handle>, path: Ptr<c_char>, keys: Ptr<u32>, values: Ptr<Word>, count: u32,
    ) {
        load(runtime, to, with_options(code::in_image(&read_file(path)?)?, &take_options(count, keys, values)?))
    }
    cuModuleUnload | cuLibraryUnload | cudaLibraryUnload(runtime, module: Handle) { runtime.remove_module(module) }
    cuModuleGetLoadingMode(_, to: Ptr<u32>) { to.set(EAGER_LOADING) }
    cuLibraryGetModule(runtime, to: Ptr<Handle>, library: Handle) {
        runtime.load_module(library).and_then(|_| to.set(library))
    }

    cuModuleGetFunction | cuLibraryGetKernel | cudaLibraryGetKernel(
        runtime, to: Ptr<Handle>, module: Handle, name: Ptr<c_char>,
    ) {
        to.set(runtime.kernel_named(module, &name.text()?)?)
    }
    cuModuleGetFunctionCount | cuLibraryGetKernelCount | cudaLibraryGetKernelCount(
        runtime, to: Ptr<u32>, module: Handle,
    ) {
        to.set(runtime.kernel_names(module)?.len() as u32)
    }
    cuModuleEnumerateFunctions | cuLibraryEnumerateKernels | cudaLibraryEnumerateKernels(
        runtime, to: Ptr<Handle>, most: u32, module: Handle,
    ) {
        let mut names = runtime.kernel_names(module)?.into_iter().take(most as usize).enumerate();
        names.try_for_each(|(index, name)| to.at(index).set(runtime.kernel_named(module, &name)?))
    }
    cuModuleGetGlobal_v2 | cuLibraryGetGlobal | cuLibraryGetManaged | cudaLibraryGetGlobal | cudaLibraryGetManaged(
        runtime, address: Ptr<u64>, size: Ptr<u64>, module: Handle, name: Ptr<c_char>,
    ) {
        let variable = runtime.variable_named(module, &name.text()?)?;
        address.offer(variable.base()).and(size.offer(variable.size()))
    }

    cuLinkCreate | cuLinkCreate_v2(runtime, count: u32, keys: Ptr<u32>, values: Ptr<Word>, to: Ptr<Handle>) {
        to.create(|| Ok(runtime.create_link(take_options(count, keys, values)?)))
    }
    cuLinkAddData | cuLinkAddData_v2(runtime, link: Handle, _kind: u32, data: Word, size: usize) {
        add_to_link(runtime, link, &data.bytes(size)?)
    }
    cuLinkAddFile | cuLinkAddFile_v2(runtime, link: Handle, _kind: u32, path: Ptr<c_char>) {
        add_to_link(runtime, link, &read_file(path)?)
    }
    cuLinkComplete(runtime, link: Handle, image: Ptr<Word>, size: Ptr<usize>) {
        let link = runtime.link(link)?;
        link.image = compilers::image::link(&link.units);
        image.set(Ptr::to(&link.image)).and(size.offer(link.image.len()))
    }
    cuLinkDestroy(runtime, link: Handle) { runtime.destroy_link(link) }
}
