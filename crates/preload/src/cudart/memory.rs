//! Allocating and freeing, pools, and questions about pointers.

use super::is_13;
use crate::argument::{Ptr, Word};
use model::MemoryKind;
use runtime::{Handle, Location, PointerInfo, Result, Runtime, Status, check_flags};

/// A `cudaExtent` or a `cudaPos`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Triple(pub [u64; 3]);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PitchedPtr {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct PointerAttributes {
    kind: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
}

fn pointer_attributes(address: u64, info: Option<PointerInfo>) -> PointerAttributes {
    let (kind, on_device, on_host) = match info.map(|info| info.kind) {
        None => (0, 0, address),
        Some(MemoryKind::Pinned) => (1, address, address),
        Some(MemoryKind::Managed) => (3, address, address),
        Some(_) => (2, address, 0),
    };
    PointerAttributes { kind, device: info.map_or(-2, |info| info.device as i32), on_device, on_host }
}

fn host_visible(runtime: &mut Runtime, address: u64) -> Result<PointerInfo> {
    let info =
        runtime.pointer_info(address).filter(|info| matches!(info.kind, MemoryKind::Pinned | MemoryKind::Managed));
    info.ok_or_else(|| Status::INVALID_VALUE.tolerably("the pointer is not to pinned memory"))
}

/// A `cudaMemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AccessDesc {
    pub location: Location,
    pub flags: u32,
}

/// The start of a `cudaMemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    security: u64,
    most_bytes: u64,
}

/// The location that CUDA 13 passes in one word, where earlier versions pass a device.
fn location(word: u64) -> Location {
    if is_13() { Location { kind: word as u32, id: (word >> 32) as i32 } } else { Location::numbered(word as i32) }
}

/// The calls about pools have their own error for a wrong device.
fn pool_device(runtime: &Runtime, device: i32) -> Result<usize> {
    runtime.device(device).map_err(|_| Status::INVALID_VALUE.because(format!("there is no device {device}")))
}

/// The first three attributes of a pool are `int`s, and the rest have 64 bits.
fn is_narrow(attribute: u32) -> bool {
    attribute <= 3
}

api! {
    cudaMalloc(runtime, to: Ptr<u64>, bytes: u64) { to.set(0).and_then(|()| to.set(runtime.allocate(bytes)?)) }
    cudaMallocManaged(runtime, to: Ptr<u64>, bytes: u64, flags: u32) {
        to.create(|| runtime.allocate_managed(bytes, flags))
    }
    cudaMallocHost(runtime, to: Ptr<u64>, bytes: u64) { to.create(|| runtime.allocate_pinned(bytes, 0)) }
    cudaHostAlloc(runtime, to: Ptr<u64>, bytes: u64, flags: u32) { to.create(|| runtime.allocate_pinned(bytes, flags)) }
    cudaMallocPitch(runtime, to: Ptr<u64>, pitch: Ptr<u64>, width: u64, height: u64) {
        pitch.set(0)?;
        to.create(|| runtime.allocate_pitched(width, height).and_then(|made| pitch.set(made.1).map(|()| made.0)))
    }
    cudaMalloc3D(runtime, to: Ptr<PitchedPtr>, extent: Triple) {
        let [width, height, depth] = extent.0;
        let pitched = |(address, pitch)| PitchedPtr { address, pitch, width, height };
        to.create(|| runtime.allocate_pitched(width, height.saturating_mul(depth)).map(pitched))
    }
    cudaFree(runtime, address: u64) { runtime.free(address) }
    cudaFreeHost(runtime, address: u64) { runtime.free_pinned(address) }
    cudaHostRegister(runtime, address: u64, bytes: u64, flags: u32) { runtime.register_host(address, bytes, flags) }
    cudaHostUnregister(runtime, address: u64) { runtime.unregister_host(address) }
    cudaHostGetDevicePointer(runtime, to: Ptr<u64>, address: u64, flags: u32) {
        check_flags(flags, 0).and_then(|()| host_visible(runtime, address)).and_then(|_| to.set(address))
    }
    cudaHostGetFlags(runtime, to: Ptr<u32>, address: u64) {
        const MAPPED: u32 = 2;
        to.set(host_visible(runtime, address)?.flags | MAPPED)
    }
    cudaPointerGetAttributes(runtime, to: Ptr<PointerAttributes>, address: u64) {
        to.set(pointer_attributes(address, runtime.pointer_info(address)))
    }
    cudaGetSymbolAddress(runtime, to: Ptr<u64>, symbol: u64) { to.set(runtime.symbol(symbol)?.base()) }
    cudaGetSymbolSize(runtime, to: Ptr<u64>, symbol: u64) { to.set(runtime.symbol(symbol)?.size()) }

    cudaMemAdvise(runtime, address: u64, bytes: u64, advice: u32, place: u64) {
        runtime.advise(address, bytes, advice, location(place))
    }
    cudaMemAdvise_v2(runtime, address: u64, bytes: u64, advice: u32, location: Location) {
        runtime.advise(address, bytes, advice, location)
    }
    cudaMemPrefetchAsync | cudaMemPrefetchAsync_ptsz(runtime, address: u64, bytes: u64, to: u64, fourth: u64, fifth: u64) {
        let (flags, stream) = if is_13() { (fourth as u32, fifth) } else { (0, fourth) };
        runtime.prefetch(address, bytes, location(to), flags, stream)
    }
    cudaMemPrefetchAsync_v2 | cudaMemPrefetchAsync_v2_ptsz(
        runtime, address: u64, bytes: u64, to: Location, flags: u32, stream: Handle,
    ) {
        runtime.prefetch(address, bytes, to, flags, stream)
    }
    cudaStreamAttachMemAsync | cudaStreamAttachMemAsync_ptsz(runtime, stream: Handle, address: u64, bytes: u64, flags: u32) {
        runtime.attach(stream, address, bytes, flags)
    }

    cudaMallocAsync | cudaMallocAsync_ptsz(runtime, to: Ptr<u64>, bytes: u64, stream: Handle) {
        to.create(|| runtime.allocate_in_stream(bytes, None, stream))
    }
    cudaMallocFromPoolAsync | cudaMallocFromPoolAsync_ptsz(
        runtime, to: Ptr<u64>, bytes: u64, pool: Handle, stream: Handle,
    ) {
        to.create(|| runtime.allocate_in_stream(bytes, Some(pool), stream))
    }
    cudaFreeAsync | cudaFreeAsync_ptsz(runtime, address: u64, stream: Handle) {
        runtime.free_in_stream(address, stream)
    }
    cudaMemPoolCreate(runtime, to: Ptr<Handle>, properties: Ptr<PoolProperties>) {
        let PoolProperties { allocation_type, location, most_bytes, .. } = properties.get()?;
        Status::INVALID_VALUE.unless(allocation_type != 0, "the allocation type is not set")?;
        let device = pool_device(runtime, location.on_device()?)?;
        to.create(|| Ok(runtime.create_pool(device, most_bytes)))
    }
    cudaMemPoolDestroy(runtime, pool: Handle) { runtime.destroy_pool(pool) }
    cudaDeviceGetDefaultMemPool(runtime, to: Ptr<Handle>, device: i32) {
        to.set(runtime.default_pool(runtime.device(device)?))
    }
    cudaDeviceGetMemPool(runtime, to: Ptr<Handle>, device: i32) {
        to.set(runtime.current_pool(pool_device(runtime, device)?))
    }
    cudaDeviceSetMemPool(runtime, device: i32, pool: Handle) { runtime.set_current_pool(pool_device(runtime, device)?, pool) }
    // A pool holds no spare memory, and every device can reach it.
    cudaMemPoolTrimTo(runtime, pool: Handle) { runtime.check_pool(pool) }
    cudaMemPoolSetAccess(runtime, pool: Handle, accesses: Ptr<AccessDesc>, count: usize) {
        runtime.check_pool(pool)?;
        accesses.read(count)?.into_iter().try_for_each(|AccessDesc { location, flags }| {
            runtime.set_pool_access(pool, location.on_device()?, flags != 0)
        })
    }
    cudaMemPoolGetAccess(runtime, to: Ptr<u32>, pool: Handle, location: Ptr<Location>) {
        const READ_WRITE: u32 = 3;
        location.get()?;
        runtime.check_pool(pool).and_then(|()| to.set(READ_WRITE))
    }
    cudaMemPoolGetAttribute(runtime, pool: Handle, attribute: u32, to: Word) {
        let value = *runtime.pool_attribute(pool, attribute)?.0;
        if is_narrow(attribute) { to.cast().set(value as u32) } else { to.cast().set(value) }
    }
    cudaMemPoolSetAttribute(runtime, pool: Handle, attribute: u32, from: Word) {
        let (value, settable) = runtime.pool_attribute(pool, attribute)?;
        Status::INVALID_VALUE.unless(settable, "the attribute can only be read")?;
        let given = if is_narrow(attribute) { from.cast::<u32>().get()?.into() } else { from.cast().get()? };
        Status::INVALID_VALUE.unless(attribute <= 4 || given == 0, "a high-water mark can be set only to 0")?;
        *value = given;
        Ok(())
    }
}
