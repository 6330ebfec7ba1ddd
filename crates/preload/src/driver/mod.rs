//! The driver API, as the public `cuda.h` declares it.

mod aliases;
mod arrays;
mod contexts;
mod copies;
mod entry_points;
mod kernels;
mod memory;
mod modules;
mod tensor_maps;

use runtime::{Result, Runtime, Status};

/// Calls that start with one of these work in the current context, unless they are given a stream.
const IN_CONTEXT: [&str; 16] = [
    "cuArray3DCreate",
    "cuArrayCreate",
    "cuCtxGetLimit",
    "cuCtxSetLimit",
    "cuEventCreate",
    "cuLinkCreate",
    "cuMemAlloc",
    "cuMemGetInfo",
    "cuMemHostAlloc",
    "cuMemHostRegister",
    "cuMemcpy",
    "cuMemset",
    "cuModuleLoad",
    "cuStreamCreate",
    "cuSurfObjectCreate",
    "cuTexObjectCreate",
];

/// What the driver checks before it looks at a call's arguments.
pub fn admit(runtime: &mut Runtime, api: &str) -> Result {
    if !runtime.is_driver_initialized() && runtime.call_needs_device() && api != "cuInit" {
        // Libraries learn in this way whether they must initialize it.
        let is_probe = matches!(api, "cuCtxGetCurrent" | "cuCtxGetDevice" | "cuDevicePrimaryCtxGetState");
        let status = Status::INITIALIZATION;
        return Err(if is_probe { status.quietly() } else { status.because("`cuInit` has not been called") });
    }
    if IN_CONTEXT.iter().any(|start| api.starts_with(start)) && !api.ends_with("Async") {
        runtime.current_context()?;
    }
    Ok(())
}
