//! Finds and lists a module's kernels. One that was left out when the module was loaded is compiled here.

use super::Call;
use crate::compile::Source;
use crate::driver::{Answer, Unrestricted, get, in_context};
use crate::modules::{Handle, Module, Unchecked};
use crate::{peek, state};
use instrument::Part;
use runtime::Status;
use std::sync::Arc;

/// The checked module that the program means by a handle, which may be a library's module in the current context.
fn meant_by(address: u64) -> Option<Arc<Module>> {
    let all = state().modules.checked.clone();
    let is_its_module = |module: &&Arc<Module>| match module.handle {
        Handle::Library(library) => !module.left_out.is_empty() && get!(cuLibraryGetModule(library)) == Ok(address),
        Handle::Module(_) => false,
    };
    all.iter().find(|module| module.handle.address() == address).or_else(|| all.iter().find(is_its_module)).cloned()
}

fn load_left_out(whole: &Arc<Module>, name: &str) -> Answer<Handle> {
    let _unrestricted = Unrestricted::new();
    let (is_library, part) = (matches!(whole.handle, Handle::Library(_)), Part::of_kernel(&whole.original, name));
    let source = Source { original: &whole.original, part, most_registers: whole.most_registers, is_library };
    let failure = match source.load_checked() {
        Ok(module) => {
            let handle = module.handle;
            state().add_module(Module { whole: Some(Arc::downgrade(whole)), ..module });
            return Ok(handle);
        }
        Err(failure) => failure,
    };
    let handle = source.load_plain(name).map_err(|_| Status::INVALID_PTX)?;
    let mut state = state();
    state.incomplete(failure.of(&format!("`{}`", checks::kernel_name(name))));
    state.modules.skipped.push(Unchecked { handle, reason: failure.reason, is_excused: true });
    Ok(handle)
}

/// A `CUkernel` if the program asks a library, and otherwise a `CUfunction`.
fn kernel_of(call: &Call, module: &Arc<Module>, name: &str) -> Answer<u64> {
    let load = || match module.handle {
        Handle::Library(_) => load_left_out(module, name),
        Handle::Module(_) => in_context(module.context, || load_left_out(module, name)),
    };
    let handle = module.left_out.get(name).map_or(Ok(module.handle), |part| *part.get_or_init(load))?;
    let kernel = handle.find(name)?;
    if call.hook.name.starts_with("cuLibrary") { Ok(kernel) } else { handle.in_context(kernel) }
}

/// `cuModuleGetFunction` and `cuLibraryGetKernel`
pub fn find(call: &Call) -> Answer {
    let Err(status) = call.forward() else { return Ok(()) };
    let name = peek::text(call.get(2)).to_string_lossy().into_owned();
    let module = meant_by(call.get(1)).filter(|module| module.left_out.contains_key(&name)).ok_or(status)?;
    kernel_of(call, &module, &name).map(|kernel| peek::set_word(call.get(0), kernel))
}

/// The calls that count a module's kernels, or give them all. The checks' own kernels are not among those.
pub fn list(call: &Call) -> Answer {
    let counts = call.hook.name.ends_with("Count");
    let module = meant_by(call.get(if counts { 1 } else { 2 })).filter(|_| call.get(0) != 0);
    let Some(module) = module else { return call.forward() };
    let kernels = module.original.functions.iter().filter(|function| function.is_kernel && function.body.is_some());
    if counts {
        peek::set_half(call.get(0), kernels.count() as u32);
        return Ok(());
    }
    for (kernel, place) in kernels.take(call.half(1) as usize).zip((call.get(0)..).step_by(8)) {
        peek::set_word(place, kernel_of(call, &module, &kernel.name)?);
    }
    Ok(())
}

/// `cuKernelGetLibrary` and `cuFuncGetModule`, which must give the module that the program loaded.
pub fn owner(call: &Call) -> Answer {
    call.forward()?;
    let resolved = state().modules.resolve(call.get(1));
    let Some(whole) = resolved.checked().and_then(|kernel| kernel.module.whole()) else { return Ok(()) };
    let address = match whole.handle {
        Handle::Library(library) if call.hook.name == "cuFuncGetModule" => get!(cuLibraryGetModule(library))?,
        handle => handle.address(),
    };
    peek::set_word(call.get(0), address);
    Ok(())
}
