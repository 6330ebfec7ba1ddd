//! Questions about pointers, and virtual memory management.

use crate::argument::{Ptr, Word};
use crate::cudart::memory::AccessDesc;
use model::MemoryKind;
use runtime::{Failure, GRANULARITY, Handle, Location, PhysicalProperties, PointerInfo, Result, Runtime, Status};

const SYNC_MEMOPS: u32 = 6;

/// Asking is how a library tells host memory from the device's.
fn known(runtime: &mut Runtime, address: u64) -> Result<PointerInfo> {
    runtime.pointer_info(address).ok_or_else(|| Status::INVALID_VALUE.quietly())
}

/// Writes a `CUpointer_attribute`. For memory that CUDA does not know, each is null.
fn tell(runtime: &mut Runtime, to: Word, key: u32, address: u64) -> Result {
    let info = runtime.pointer_info(address);
    let is = |kind| info.is_some_and(|info| info.kind == kind);
    let wide = |value: &dyn Fn(PointerInfo) -> u64| to.cast().set(info.map_or(0, value));
    let narrow = |value: u32| to.cast().set(if info.is_some() { value } else { 0 });
    match key {
        1 => to.cast().set(info.map_or(0, |info| runtime.context_on(info.device))),
        2 => narrow(if is(MemoryKind::Pinned) { 1 } else { 2 }),
        3 => wide(&|_| address),
        4 => wide(&|_| if is(MemoryKind::Pinned) || is(MemoryKind::Managed) { address } else { 0 }),
        7 | 11 | 19 | 20 => wide(&|info| info.base),
        12 | 18 => wide(&|info| info.size),
        9 => to.cast().set(info.map_or(-2, |info| info.device as i32)),
        8 => narrow(is(MemoryKind::Managed).into()),
        // The header calls these booleans without giving their size, so no more than a byte is written.
        SYNC_MEMOPS | 10 | 15 | 21 => to.set(0),
        13 => to.set(info.is_some().into()),
        14 | 17 => wide(&|_| 0),
        16 => narrow(3),
        _ => Err(Failure::unsupported(&format!("the pointer attribute {key}"))),
    }
}

fn device_of(runtime: &Runtime, properties: Ptr<PhysicalProperties>) -> Result<usize> {
    const LOCATION: usize = 8;
    runtime.device(properties.field::<Location>(LOCATION).get()?.on_device()?)
}

api! {
    cuPointerGetAttribute(runtime, to: Word, key: u32, address: u64) {
        known(runtime, address).and_then(|_| tell(runtime, to, key, address))
    }
    cuPointerGetAttributes(runtime, count: u32, keys: Ptr<u32>, to: Ptr<Word>, address: u64) {
        (0..count as usize).try_for_each(|index| tell(runtime, to.at(index).get()?, keys.at(index).get()?, address))
    }
    cuMemGetAddressRange_v2(runtime, base: Ptr<u64>, size: Ptr<u64>, address: u64) {
        let info = known(runtime, address).map_err(|_| Status::SYMBOL_NOT_FOUND.quietly())?;
        base.offer(info.base).and(size.offer(info.size))
    }
    cuMemPrefetchAsync | cuMemPrefetchAsync_ptsz(runtime, address: u64, bytes: u64, device: i32, stream: Handle) {
        runtime.prefetch(address, bytes, Location::numbered(device), 0, stream)
    }
    cuMemAdvise(runtime, address: u64, bytes: u64, advice: u32, device: i32) {
        runtime.advise(address, bytes, advice, Location::numbered(device))
    }

    cuMemGetAllocationGranularity(runtime, to: Ptr<u64>, properties: Ptr<PhysicalProperties>) {
        device_of(runtime, properties).and_then(|_| to.set(GRANULARITY))
    }
    cuMemAddressReserve(runtime, to: Ptr<u64>, size: u64, alignment: u64) {
        to.create(|| runtime.reserve_addresses(size, alignment))
    }
    cuMemAddressFree(runtime, address: u64, size: u64) { runtime.free_addresses(address, size) }
    cuMemCreate(runtime, to: Ptr<Handle>, size: u64, properties: Ptr<PhysicalProperties>) {
        to.create(|| runtime.create_physical(size, device_of(runtime, properties)?, properties.get()?))
    }
    cuMemRelease(runtime, physical: Handle) { runtime.release_physical(physical) }
    cuMemRetainAllocationHandle(runtime, to: Ptr<Handle>, address: u64) { to.create(|| runtime.retain_physical(address)) }
    cuMemGetAllocationPropertiesFromHandle(runtime, to: Ptr<PhysicalProperties>, physical: Handle) {
        to.set(runtime.physical_properties(physical)?)
    }
    cuMemMap(runtime, address: u64, size: u64, offset: u64, physical: Handle) {
        runtime.map_physical(address, size, offset, physical)
    }
    cuMemUnmap(runtime, address: u64, size: u64) { runtime.unmap_physical(address, size) }
    cuMemSetAccess(runtime, address: u64, size: u64, accesses: Ptr<AccessDesc>, count: usize) {
        accesses.read(count)?.into_iter().try_for_each(|AccessDesc { location, flags }| {
            runtime.set_access(address, size, runtime.device(location.on_device()?)?, flags)
        })
    }
    cuMemGetAccess(runtime, to: Ptr<u64>, location: Ptr<Location>, address: u64) {
        to.set(runtime.access(address, runtime.device(location.get()?.on_device()?)?)?.into())
    }
}
