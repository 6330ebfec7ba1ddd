//! Hints about managed memory. The emulator has one memory, so they are checked and change nothing else.

use crate::{Handle, PointerInfo, Result, Runtime, Status, Work};
use model::MemoryKind;

const ATTACH_SINGLE: u32 = 4;

/// A `cudaMemLocation`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    const DEVICE: u32 = 1;
    const HOST: u32 = 2;
    const LAST_KIND: u32 = 4;

    /// Before CUDA 13 a location is a device's number, or -1 for the host.
    pub fn numbered(id: i32) -> Self {
        Location { kind: if id == -1 { Self::HOST } else { Self::DEVICE }, id }
    }

    /// The device of a pool or a mapping.
    pub fn on_device(self) -> Result<i32> {
        self.device()?.ok_or_else(|| crate::Failure::unsupported("pools and mappings of host memory"))
    }

    /// The device, if it names one.
    fn device(self) -> Result<Option<i32>> {
        Status::INVALID_VALUE.unless((1..=Self::LAST_KIND).contains(&self.kind), "the location has no type")?;
        Ok((self.kind == Self::DEVICE).then_some(self.id))
    }
}

impl Runtime {
    fn managed_range(&mut self, address: u64, size: u64) -> Result<PointerInfo> {
        self.usable()?;
        let info = self.pointer_info(address).filter(|info| info.kind == MemoryKind::Managed);
        let info = info.ok_or_else(|| Status::INVALID_VALUE.because("the pointer is not to managed memory"))?;
        let fits = size <= info.base + info.size - address;
        Status::INVALID_VALUE.unless(fits, "the range runs past the end of the allocation").map(|()| info)
    }

    pub fn advise(&mut self, address: u64, size: u64, advice: u32, location: Location) -> Result {
        const NAMING_A_DEVICE: [u32; 3] = [3, 5, 6];
        Status::INVALID_VALUE.unless((1..=6).contains(&advice), "the advice is no `cudaMemoryAdvise`")?;
        Status::INVALID_VALUE.unless(size > 0, "the size is 0")?;
        let device = location.device()?.filter(|_| NAMING_A_DEVICE.contains(&advice));
        Status::INVALID_VALUE
            .unless(device.is_none_or(|device| self.device(device).is_ok()), "there is no such device")?;
        self.managed_range(address, size).map(drop)
    }

    pub fn prefetch(&mut self, address: u64, size: u64, location: Location, flags: u32, stream: Handle) -> Result {
        crate::check_flags(flags, 0)?;
        Status::INVALID_VALUE.unless(size > 0, "the size is 0")?;
        location.device()?.map(|device| self.device(device)).transpose()?;
        self.managed_range(address, size)?;
        self.submit(stream, Work::Empty)
    }

    pub fn attach(&mut self, stream: Handle, address: u64, size: u64, flags: u32) -> Result {
        Status::INVALID_VALUE
            .unless(matches!(flags, 1 | 2 | ATTACH_SINGLE), "the flags are no `cudaMemAttach` value")?;
        let info = self.managed_range(address, size)?;
        let is_whole = address == info.base && (size == 0 || size == info.size);
        Status::INVALID_VALUE.unless(is_whole, "only a whole allocation can be attached")?;
        let is_allowed = flags != ATTACH_SINGLE || !self.stream(stream)?.is_legacy();
        Status::INVALID_VALUE.unless(is_allowed, "memory cannot be attached to the legacy default stream alone")?;
        self.submit(stream, Work::Empty)
    }
}
