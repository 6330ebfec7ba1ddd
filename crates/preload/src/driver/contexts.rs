//! Initialization, devices and contexts.

use crate::argument::Ptr;
use runtime::{DriverContext, Failure, Handle, Result, Runtime, Status, attribute};
use std::ffi::c_char;

const API_VERSION: u32 = 3020;

/// Gives the named context, or for a null one the current.
fn named(runtime: &mut Runtime, context: Handle) -> Result<&mut DriverContext> {
    if context == 0 { runtime.current_context() } else { runtime.context(context) }
}

fn primary(runtime: &mut Runtime, device: i32) -> Result<&mut DriverContext> {
    let context = runtime.primary_context(runtime.device(device)?);
    runtime.context(context)
}

/// Asking is how a library learns whether there is a context.
fn tell_device(runtime: &mut Runtime, to: Ptr<i32>, context: Handle) -> Result {
    to.set(named(runtime, context).map_err(|failure| failure.status.quietly())?.device as i32)
}

fn synchronize(runtime: &mut Runtime, context: Handle) -> Result {
    let device = named(runtime, context)?.device;
    runtime.on_device(device, Runtime::synchronize_device)
}

fn create(runtime: &mut Runtime, to: Ptr<Handle>, is_plain: bool, flags: u32, device: i32) -> Result {
    if !is_plain {
        return Err(Failure::unsupported("contexts on a part of a device"));
    }
    to.create(|| runtime.create_context(runtime.device(device)?, flags))
}

fn tell_wording(status: Status, part: usize, to: Ptr<*const c_char>) -> Result {
    let wording = status.driver_wording();
    to.set(wording.map_or(std::ptr::null(), |wording| wording[part].as_ptr()))?;
    wording.map(drop).ok_or_else(|| Status::INVALID_VALUE.quietly())
}

fn attributes<const N: usize>(runtime: &Runtime, device: i32, keys: [u32; N]) -> Result<[i32; N]> {
    let device = runtime.device(device)?;
    Ok(keys.map(|key| attribute(key, device).unwrap_or(0)))
}

api! {
    cuInit(runtime, flags: u32) {
        Status::INVALID_VALUE.unless(flags == 0, "the flags must be 0").map(|()| runtime.initialize_driver())
    }
    cuGetErrorName(_, status: Status, to: Ptr<*const c_char>) { tell_wording(status, 0, to) }
    cuGetErrorString(_, status: Status, to: Ptr<*const c_char>) { tell_wording(status, 1, to) }

    cuDeviceGet(runtime, to: Ptr<i32>, device: i32) { to.set(runtime.device(device)? as i32) }
    cuDeviceGetName(runtime, to: Ptr<c_char>, capacity: u32, device: i32) {
        runtime.device(device).and_then(|_| to.set_text(emulator::Gpu::emulated().name, capacity as usize))
    }
    cuDeviceGetUuid | cuDeviceGetUuid_v2(runtime, to: Ptr<u8>, device: i32) {
        to.write(&crate::cudart::properties::uuid(runtime.device(device)?))
    }
    cuDeviceTotalMem_v2(runtime, to: Ptr<u64>, device: i32) { to.set(runtime.memory_info(runtime.device(device)?).1) }
    cuDeviceComputeCapability(runtime, major: Ptr<i32>, minor: Ptr<i32>, device: i32) {
        let version = attributes(runtime, device, [75, 76])?;
        major.set(version[0]).and(minor.set(version[1]))
    }
    cuDeviceGetProperties(runtime, to: Ptr<i32>, device: i32) {
        to.write(&attributes(runtime, device, [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14])?)
    }

    cuDevicePrimaryCtxRetain(runtime, to: Ptr<Handle>, device: i32) {
        to.create(|| Ok(runtime.retain_primary_context(runtime.device(device)?)))
    }
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(runtime, device: i32) {
        runtime.release_primary_context(runtime.device(device)?)
    }
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(runtime, device: i32) {
        let context = runtime.primary_context(runtime.device(device)?);
        runtime.clear_context(context)
    }
    cuDevicePrimaryCtxSetFlags | cuDevicePrimaryCtxSetFlags_v2(runtime, device: i32, flags: u32) {
        runtime.set_device_flags(runtime.device(device)?, flags)?;
        primary(runtime, device).map(|context| context.flags = flags)
    }
    cuDevicePrimaryCtxGetState(runtime, device: i32, flags: Ptr<u32>, active: Ptr<i32>) {
        let context = primary(runtime, device)?;
        flags.set(context.flags).and(active.set((context.users > 0).into()))
    }

    cuCtxCreate | cuCtxCreate_v2(runtime, to: Ptr<Handle>, flags: u32, device: i32) {
        create(runtime, to, true, flags, device)
    }
    cuCtxCreate_v3(runtime, to: Ptr<Handle>, _affinities: u64, count: i32, flags: u32, device: i32) {
        create(runtime, to, count == 0, flags, device)
    }
    cuCtxCreate_v4(runtime, to: Ptr<Handle>, parameters: Ptr<u32>, flags: u32, device: i32) {
        const AFFINITY_COUNT: usize = 2;
        create(runtime, to, parameters.is_null() || parameters.at(AFFINITY_COUNT).get()? == 0, flags, device)
    }
    cuCtxDestroy | cuCtxDestroy_v2(runtime, context: Handle) { runtime.destroy_context(context) }
    cuCtxAttach(runtime, to: Ptr<Handle>) {
        runtime.current_context()?.users += 1;
        to.set(runtime.thread.context)
    }
    cuCtxDetach(runtime, context: Handle) {
        let users = &mut runtime.context(context)?.users;
        *users = users.saturating_sub(1);
        if *users == 0 { runtime.destroy_context(context) } else { Ok(()) }
    }
    cuCtxPushCurrent | cuCtxPushCurrent_v2(runtime, context: Handle) { runtime.push_context(context) }
    cuCtxPopCurrent | cuCtxPopCurrent_v2(runtime, to: Ptr<Handle>) { to.offer(runtime.pop_context()?) }
    cuCtxSetCurrent(runtime, context: Handle) { runtime.set_context(context) }
    cuCtxGetCurrent(runtime, to: Ptr<Handle>) { to.set(runtime.thread.context) }
    cuCtxGetDevice(runtime, to: Ptr<i32>) { tell_device(runtime, to, 0) }
    cuCtxGetDevice_v2(runtime, to: Ptr<i32>, context: Handle) { tell_device(runtime, to, context) }
    cuCtxGetFlags(runtime, to: Ptr<u32>) { to.set(runtime.current_context()?.flags) }
    cuCtxSetFlags(runtime, flags: u32) { runtime.current_context().map(|context| context.flags = flags) }
    cuCtxGetId(runtime, context: Handle, to: Ptr<u64>) {
        named(runtime, context)?;
        to.set(if context == 0 { runtime.thread.context } else { context })
    }
    cuCtxGetApiVersion(runtime, context: Handle, to: Ptr<u32>) {
        named(runtime, context).and_then(|_| to.set(API_VERSION))
    }
    cuCtxSynchronize(runtime) { synchronize(runtime, 0) }
    cuCtxSynchronize_v2(runtime, context: Handle) { synchronize(runtime, context) }
    cuCtxEnablePeerAccess(runtime, peer: Handle) {
        let device = runtime.context(peer)?.device;
        runtime.set_peer_access(device, true)
    }
    cuCtxDisablePeerAccess(runtime, peer: Handle) {
        let device = runtime.context(peer)?.device;
        runtime.set_peer_access(device, false)
    }

    cuStreamGetCtx | cuStreamGetCtx_ptsz(runtime, stream: Handle, to: Ptr<Handle>) {
        let device = runtime.stream(stream)?.device;
        to.set(runtime.context_on(device))
    }
    cuStreamGetCtx_v2 | cuStreamGetCtx_v2_ptsz(runtime, stream: Handle, to: Ptr<Handle>, green: Ptr<Handle>) {
        let device = runtime.stream(stream)?.device;
        to.set(runtime.context_on(device)).and(green.offer(0))
    }
    cuStreamGetGreenCtx(runtime, stream: Handle, to: Ptr<Handle>) { runtime.stream(stream).and_then(|_| to.set(0)) }
}
