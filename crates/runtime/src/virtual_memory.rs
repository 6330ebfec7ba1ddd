//! Address ranges and physical memory that the program puts together itself.
//!
//! Each unbroken run of accessible mappings is one object, so a kernel that strays into a hole is out of bounds.

use crate::handles::Table;
use crate::memory::Origin;
use crate::{Handle, Result, Runtime, Status, ranges};
use emulator::Object;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

pub const GRANULARITY: u64 = 2 << 20;

/// A `CUmemAllocationProp`.
pub type PhysicalProperties = [u32; 8];

struct Physical {
    pages: u64,
    size: u64,
    device: usize,
    properties: PhysicalProperties,
    /// Its handles and mappings.
    users: u32,
}

struct Mapping {
    size: u64,
    physical: Handle,
    /// The `CUmemAccess_flags` of each device that has any.
    access: BTreeMap<usize, u32>,
}

pub(crate) struct VirtualMemory {
    /// The size of each, by its start.
    reservations: BTreeMap<u64, u64>,
    physical: Table<Physical>,
    mappings: BTreeMap<u64, Mapping>,
    objects: Vec<Arc<Object>>,
}

impl Default for VirtualMemory {
    fn default() -> Self {
        let (reservations, mappings, objects) = Default::default();
        VirtualMemory {
            reservations,
            physical: Table::failing_with("allocation", Status::INVALID_VALUE),
            mappings,
            objects,
        }
    }
}

fn check_granular(values: &[u64]) -> Result {
    let granular = values.iter().all(|value| value.is_multiple_of(GRANULARITY));
    Status::INVALID_VALUE.unless(granular, "addresses and sizes must be multiples of the granularity, 2,097,152 bytes")
}

impl VirtualMemory {
    fn reservation(&self, address: u64) -> Option<Range<u64>> {
        let (start, size) = self.reservations.range(..=address).next_back()?;
        Some(*start..start + size).filter(|range| range.contains(&address))
    }

    fn mapping(&self, address: u64) -> Result<&Mapping> {
        let found = self.mappings.range(..=address).next_back().filter(|(start, found)| address - *start < found.size);
        found.map(|(_, mapping)| mapping).ok_or_else(|| Status::INVALID_VALUE.tolerably("the address is not mapped"))
    }

    /// The starts of the mappings that make up a range exactly.
    fn covering(&self, address: u64, size: u64) -> Result<Vec<u64>> {
        let (mut starts, mut at, end) = (Vec::new(), address, address.saturating_add(size));
        while let Some(mapping) = self.mappings.get(&at).filter(|_| at < end) {
            starts.push(at);
            at += mapping.size;
        }
        Status::INVALID_VALUE.unless(size > 0 && at == end, "the range is not made of whole mappings").map(|()| starts)
    }
}

impl Runtime {
    pub fn reserve_addresses(&mut self, size: u64, alignment: u64) -> Result<u64> {
        check_granular(&[size])?;
        let valid = size > 0 && (alignment == 0 || alignment.is_power_of_two());
        Status::INVALID_VALUE.unless(valid, "the size is 0, or the alignment is no power of two")?;
        let address = self.host.reserve(size, alignment.max(GRANULARITY));
        let address =
            address.ok_or_else(|| Status::MEMORY_ALLOCATION.tolerably("no such range of addresses is free"))?;
        self.virtual_memory.reservations.insert(address, size);
        Ok(address)
    }

    /// The addresses are not used again, so that stale pointers are known for what they are.
    pub fn free_addresses(&mut self, address: u64, size: u64) -> Result {
        let VirtualMemory { reservations, mappings, .. } = &mut self.virtual_memory;
        Status::INVALID_VALUE.unless(reservations.get(&address) == Some(&size), "this range was not reserved")?;
        Status::INVALID_VALUE
            .unless(mappings.range(address..address + size).count() == 0, "the range is still mapped")?;
        reservations.remove(&address);
        Ok(())
    }

    pub fn create_physical(&mut self, size: u64, device: usize, properties: PhysicalProperties) -> Result<Handle> {
        check_granular(&[size])?;
        Status::INVALID_VALUE.unless(size > 0, "the size is 0")?;
        let (free, _) = self.memory_info(device);
        let pages = (size <= free).then(|| self.host.create_pages(size)).flatten().ok_or_else(|| {
            Status::MEMORY_ALLOCATION.tolerably(format!("{size} bytes were asked for, and the device has {free} free"))
        })?;
        self.devices[device].used_bytes += size;
        Ok(self.virtual_memory.physical.add(Physical { pages, size, device, properties, users: 1 }))
    }

    pub fn physical_properties(&self, physical: Handle) -> Result<PhysicalProperties> {
        Ok(self.virtual_memory.physical.get(physical)?.properties)
    }

    pub fn retain_physical(&mut self, address: u64) -> Result<Handle> {
        let physical = self.virtual_memory.mapping(address)?.physical;
        self.virtual_memory.physical.get_mut(physical)?.users += 1;
        Ok(physical)
    }

    pub fn release_physical(&mut self, handle: Handle) -> Result {
        let physical = self.virtual_memory.physical.get_mut(handle)?;
        physical.users -= 1;
        if physical.users == 0 {
            let Physical { pages, size, device, .. } = self.virtual_memory.physical.remove(handle)?;
            self.host.destroy_pages(pages, size);
            self.devices[device].used_bytes = self.devices[device].used_bytes.saturating_sub(size);
        }
        Ok(())
    }

    pub fn map_physical(&mut self, address: u64, size: u64, offset: u64, handle: Handle) -> Result {
        check_granular(&[address, size])?;
        let (invalid, end, state) = (Status::INVALID_VALUE, address.saturating_add(size), &mut self.virtual_memory);
        let reserved = state.reservation(address).filter(|reserved| end <= reserved.end);
        let reserved = reserved.ok_or_else(|| invalid.because("the range is not within one that was reserved"))?;
        let last = state.mappings.range(..end).next_back();
        invalid.unless(last.is_none_or(|(start, last)| start + last.size <= address), "the range is already mapped")?;
        let physical = state.physical.get_mut(handle)?;
        invalid.unless(
            offset == 0 && (1..=physical.size).contains(&size),
            "the range is not the start of the allocation",
        )?;
        let mapped = self.host.map_pages(physical.pages, address..end, reserved);
        Status::MEMORY_ALLOCATION.unless(mapped, "the process has too many mappings")?;
        physical.users += 1;
        state.mappings.insert(address, Mapping { size, physical: handle, access: BTreeMap::new() });
        Ok(())
    }

    pub fn unmap_physical(&mut self, address: u64, size: u64) -> Result {
        let starts = self.virtual_memory.covering(address, size)?;
        let removed: Vec<_> = starts.iter().filter_map(|start| self.virtual_memory.mappings.remove(start)).collect();
        let _ = self.wait_for_device(self.thread.device);
        self.show_mappings();
        removed.into_iter().try_for_each(|mapping| self.release_physical(mapping.physical))
    }

    pub fn set_access(&mut self, address: u64, size: u64, device: usize, access: u32) -> Result {
        Status::INVALID_VALUE.unless(matches!(access, 0 | 1 | 3), "the flags are no `CUmemAccess_flags`")?;
        for start in self.virtual_memory.covering(address, size)? {
            self.virtual_memory.mappings.entry(start).and_modify(|mapping| _ = mapping.access.insert(device, access));
        }
        self.show_mappings();
        Ok(())
    }

    pub fn access(&self, address: u64, device: usize) -> Result<u32> {
        Ok(self.virtual_memory.mapping(address)?.access.get(&device).copied().unwrap_or(0))
    }

    /// Makes the objects match the mappings.
    fn show_mappings(&mut self) {
        let open = self.virtual_memory.mappings.iter().filter(|(_, mapping)| mapping.access.values().any(|a| *a != 0));
        let mut runs = ranges::merged(open.map(|(start, mapping)| *start..start + mapping.size).collect());
        let call = self.call();
        for object in std::mem::take(&mut self.virtual_memory.objects) {
            let range = object.base()..object.base() + object.size();
            if let Some(same) = runs.iter().position(|run| *run == range) {
                runs.remove(same);
                self.virtual_memory.objects.push(object);
            } else {
                self.allocations.record(&object).allocation.freed = Some(call.clone());
                self.unfinished.forget(&object);
                self.memory.free(&object);
            }
        }
        for run in runs {
            let Some(reserved) = self.virtual_memory.reservation(run.start) else { continue };
            let object = self.host.show_pages(&mut self.memory, run, reserved);
            self.note_blind_spot(checks::BlindSpot::MappedMemory);
            self.adopt(&object, Origin::Device, 0);
            self.virtual_memory.objects.push(object);
        }
    }
}
