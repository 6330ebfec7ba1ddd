//! Devices, their limits and versions.

use super::{is_13, properties};
use crate::argument::Ptr;
use crate::redirect::runtime_version;
use runtime::{Limit, Result, Runtime, Status, attribute};
use std::ffi::c_char;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const DRIVER_VERSION: u32 = 13_000;
const LINEAR_TEXTURE_WIDTH: u64 = 1 << 28;
const FOUR_BYTE_BANKS: u32 = 1;

static CACHE_PREFERENCE: AtomicU32 = AtomicU32::new(0);

fn describe(runtime: &Runtime, to: Ptr<u8>, device: i32, major_version: u32) -> Result {
    let device = runtime.device(device)?;
    to.write(&properties::of(device, runtime.memory_info(device).1, major_version))
}

fn bus_id(device: usize) -> String {
    let [bus, slot, domain] = [33, 34, 50].map(|key| attribute(key, device).unwrap_or(0));
    format!("{domain:04X}:{bus:02X}:{slot:02X}.0")
}

pub(super) fn check_cache_preference(preference: u32) -> Result {
    Status::INVALID_VALUE.unless(preference <= 3, "the preference is no `cudaFuncCache`")
}

pub(super) fn check_bank_size(size: u32) -> Result {
    Status::INVALID_VALUE.unless(size <= 2, "the bank size is no `cudaSharedMemConfig`")
}

api! {
    cudaDriverGetVersion(_, to: Ptr<u32>) { to.set(DRIVER_VERSION.max(runtime_version())) }
    cudaRuntimeGetVersion(_, to: Ptr<u32>) { to.set(runtime_version()) }
    cudaGetDeviceCount(runtime, to: Ptr<i32>) {
        to.set(0).and_then(|()| runtime.read_environment())?;
        runtime.initialize_driver();
        to.set(runtime.device_count() as i32)
    }
    cudaGetDevice(runtime, to: Ptr<i32>) { to.set(runtime.thread.device as i32) }
    cudaSetDevice(runtime, device: i32) { runtime.device(device).map(|device| runtime.thread.device = device) }
    cudaChooseDevice(_, to: Ptr<i32>, wanted: Ptr<u8>) { wanted.get().and_then(|_| to.set(0)) }
    cudaSetValidDevices(runtime, devices: Ptr<i32>, count: u32) {
        Status::INVALID_VALUE.unless(count as usize <= runtime.device_count(), "the list is longer than that of all devices")?;
        let valid = devices.read(count as usize)?.into_iter().map(|device| runtime.device(device));
        runtime.thread.device = valid.collect::<Result<Vec<_>>>()?.first().copied().unwrap_or(0);
        Ok(())
    }
    cudaInitDevice(runtime, device: i32, device_flags: u32, flags: u32) {
        runtime.set_device_flags(runtime.device(device)?, if flags == 0 { 0 } else { device_flags })
    }
    cudaSetDeviceFlags(runtime, flags: u32) { runtime.set_device_flags(runtime.thread.device, flags) }
    cudaGetDeviceFlags(runtime, to: Ptr<u32>) { to.set(runtime.device_flags()) }
    cudaGetDeviceProperties(runtime, to: Ptr<u8>, device: i32) {
        describe(runtime, to, device, if is_13() { 13 } else { 11 })
    }
    cudaGetDeviceProperties_v2(runtime, to: Ptr<u8>, device: i32) { describe(runtime, to, device, 12) }
    cudaDeviceGetAttribute(runtime, to: Ptr<i32>, key: u32, device: i32) {
        let value = attribute(key, runtime.device(device)?);
        to.set(value.ok_or_else(|| Status::INVALID_VALUE.tolerably(format!("{key} is no `cudaDeviceAttr`")))?)
    }
    cudaDeviceGetPCIBusId(runtime, to: Ptr<c_char>, capacity: u32, device: i32) {
        to.set_text(&bus_id(runtime.device(device)?), capacity as usize)
    }
    cudaDeviceGetByPCIBusId(runtime, to: Ptr<i32>, id: Ptr<c_char>) {
        let id = id.text()?.to_uppercase();
        let found = (0..runtime.device_count()).find(|device| bus_id(*device).contains(&id));
        to.set(found.ok_or_else(|| Status::INVALID_DEVICE.tolerably("no device has this bus id"))? as i32)
    }
    cudaDeviceGetTexture1DLinearMaxWidth(runtime, to: Ptr<u64>, format: Ptr<u32>, device: i32) {
        format.get().and_then(|_| runtime.device(device)).and_then(|_| to.set(LINEAR_TEXTURE_WIDTH))
    }

    cudaDeviceSynchronize | cudaThreadSynchronize(runtime) { runtime.synchronize_device() }
    cudaDeviceReset | cudaThreadExit(runtime) {
        runtime.reset_device();
        Ok(())
    }
    cudaDeviceSetLimit | cudaThreadSetLimit(runtime, limit: Limit, value: u64) { runtime.set_limit(limit, value) }
    cudaDeviceGetLimit | cudaThreadGetLimit(runtime, to: Ptr<u64>, limit: Limit) { to.set(runtime.limit(limit)?) }
    cudaMemGetInfo(runtime, free: Ptr<u64>, total: Ptr<u64>) {
        runtime.usable()?;
        let bytes = runtime.memory_info(runtime.thread.device);
        free.offer(bytes.0).and(total.offer(bytes.1))
    }

    // These tune caches and profilers. They change no result on a GPU either.
    cudaDeviceSetCacheConfig | cudaThreadSetCacheConfig(_, preference: u32) {
        check_cache_preference(preference).map(|()| CACHE_PREFERENCE.store(preference, Relaxed))
    }
    cudaDeviceGetCacheConfig | cudaThreadGetCacheConfig(_, to: Ptr<u32>) { to.set(CACHE_PREFERENCE.load(Relaxed)) }
    cudaDeviceSetSharedMemConfig(_, size: u32) { check_bank_size(size) }
    cudaDeviceGetSharedMemConfig(_, to: Ptr<u32>) { to.set(FOUR_BYTE_BANKS) }
    cudaCtxResetPersistingL2Cache | cudaProfilerStart | cudaProfilerStop(runtime) { runtime.usable() }

    // The log is for a driver's own remarks, and this one has none: what it has to say is in the report.
    cudaLogsRegisterCallback(_, function: u64, _data: u64, to: Ptr<u64>) {
        Status::INVALID_VALUE.unless(function != 0, "the function is null").and_then(|()| to.offer(function))
    }
    cudaLogsUnregisterCallback(_, handle: u64) { Status::INVALID_VALUE.unless(handle != 0, "the handle is null") }

    cudaDeviceCanAccessPeer(runtime, to: Ptr<i32>, device: i32, peer: i32) {
        to.set((runtime.device(device)? != runtime.device(peer)?).into())
    }
    cudaDeviceGetP2PAttribute(runtime, to: Ptr<i32>, key: u32, device: i32, peer: i32) {
        to.set(0)?;
        let valid = runtime.device(device)? != runtime.device(peer)?;
        Status::INVALID_DEVICE.unless(valid, "a device cannot be its own peer")?;
        Status::INVALID_VALUE.unless((1..=5).contains(&key), "the attribute is no `cudaDeviceP2PAttr`")?;
        to.set((2..=4).contains(&key).into())
    }
    cudaDeviceEnablePeerAccess(runtime, peer: i32, flags: u32) {
        Status::INVALID_VALUE.unless(flags == 0, "the flags must be 0")?;
        runtime.set_peer_access(runtime.device(peer)?, true)
    }
    cudaDeviceDisablePeerAccess(runtime, peer: i32) { runtime.set_peer_access(runtime.device(peer)?, false) }
}
