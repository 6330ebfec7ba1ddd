//! The emulated devices: their attributes, limits and error state.

use crate::clock::Clock;
use crate::status::check_flags;
use crate::{Result, Runtime, Status, shape};
use emulator::Gpu;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const MOST_L2_FETCH_BYTES: u64 = 128;
const MOST_PERSISTING_ATTRIBUTE: u32 = 108;
const PCI_BUS_ATTRIBUTE: u32 = 33;
/// The driver API's attributes that the recording of the runtime API's lacks: virtual memory management.
const DRIVER_ATTRIBUTES: [(u32, i32); 1] = [(102, 1)];

static ATTRIBUTES: LazyLock<Vec<(u32, i32)>> = LazyLock::new(|| {
    let row = |line: &str| line.split_once('\t').and_then(|(key, value)| key.parse().ok().zip(value.parse().ok()));
    include_str!("../h100/attributes.tsv").lines().filter_map(row).chain(DRIVER_ATTRIBUTES).collect()
});

/// The attributes in which the emulated GPU may differ from the H100 that they were recorded on.
fn own_attribute(attribute: u32) -> Option<i32> {
    let gpu = Gpu::emulated();
    let value = match attribute {
        16 => gpu.multiprocessors,
        38 => gpu.l2_bytes,
        39 => 32 * gpu.resident_warps,
        75 => gpu.architecture / 10,
        76 => gpu.architecture % 10,
        81 => gpu.shared_bytes as u32,
        97 => gpu.opt_in_shared_bytes() as u32,
        106 => gpu.resident_blocks,
        MOST_PERSISTING_ATTRIBUTE | 109 if gpu.architecture < 80 => 0,
        MOST_PERSISTING_ATTRIBUTE => gpu.l2_bytes / 8 * 5,
        111 => gpu.reserved_shared_bytes as u32,
        // Clusters and tensor maps.
        120 | 127 => gpu.has_clusters().into(),
        _ => return None,
    };
    Some(value as i32)
}

/// The value of a `cudaDeviceAttr`.
pub fn attribute(attribute: u32, device: usize) -> Option<i32> {
    let (_, value) = ATTRIBUTES.iter().find(|(key, _)| *key == attribute)?;
    Some(if attribute == PCI_BUS_ATTRIBUTE { device as i32 } else { own_attribute(attribute).unwrap_or(*value) })
}

/// A `cudaLimit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Limit(pub u32);

impl Limit {
    pub const STACK: Limit = Limit(0);
    pub const PRINTF: Limit = Limit(1);
    pub const HEAP: Limit = Limit(2);
    const L2_FETCH: Limit = Limit(5);
    const PERSISTING: Limit = Limit(6);
    const SYNC_DEPTH: Limit = Limit(3);
    const DEFAULTS: [u64; 7] = [1024, 8_650_752, 8 << 20, 0, 2048, 64, 9_830_400];
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Health {
    #[default]
    Sound,
    /// A kernel has failed, and the host learns of it when it next waits.
    Failing(Status),
    Failed(Status),
}

#[derive(Default)]
pub(crate) struct Device {
    pub total_bytes: u64,
    pub used_bytes: u64,
    pub limits: [u64; 7],
    pub health: Health,
    /// The limits that cannot change any more, since a kernel that uses them has been launched.
    pub fixed_limits: Vec<Limit>,
    flags: u32,
    pub peers: BTreeSet<usize>,
    /// The work enqueued so far on the legacy stream, on the streams that synchronize with it, and on all.
    pub legacy: Clock,
    pub blocking: Clock,
    pub all: Clock,
}

impl Device {
    pub fn new(bytes: Option<u64>) -> Self {
        Device {
            total_bytes: bytes.unwrap_or(Gpu::emulated().memory_bytes),
            limits: Limit::DEFAULTS,
            ..Device::default()
        }
    }
}

impl Runtime {
    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    /// Checks a device number from the program.
    pub fn device(&self, ordinal: i32) -> Result<usize> {
        let count = self.devices.len();
        usize::try_from(ordinal).ok().filter(|ordinal| *ordinal < count).ok_or_else(|| {
            let there =
                if count == 1 { "is only device 0".to_owned() } else { format!("are devices 0 to {}", count - 1) };
            Status::INVALID_DEVICE.tolerably(format!("device {ordinal} was asked for, and there {there}"))
        })
    }

    pub(crate) fn current(&mut self) -> &mut Device {
        &mut self.devices[self.thread.device]
    }

    /// Fails with the sticky error of the current device, once the host has seen it.
    pub fn usable(&self) -> Result {
        match self.devices[self.thread.device].health {
            Health::Failed(status) => Err(status.quietly()),
            _ => Ok(()),
        }
    }

    /// The free and the total bytes of a device.
    pub fn memory_info(&self, device: usize) -> (u64, u64) {
        let device = &self.devices[device];
        (device.total_bytes - device.used_bytes, device.total_bytes)
    }

    pub fn limit(&mut self, limit: Limit) -> Result<u64> {
        if limit == Limit::SYNC_DEPTH {
            return Err(Status::UNSUPPORTED_LIMIT.tolerably("this GPU has no limit on the depth of synchronization"));
        }
        let value = self.current().limits.get(limit.0 as usize).copied();
        value.ok_or_else(|| Status::INVALID_VALUE.because(format!("{} is no `cudaLimit`", limit.0)))
    }

    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result {
        let is_fixed = self.limit(limit)? != value && self.current().fixed_limits.contains(&limit);
        Status::INVALID_VALUE
            .unless(!is_fixed, "this limit must be set before the first launch of a kernel that uses it")?;
        let most = match limit {
            Limit::STACK => shape::MOST_STACK_BYTES,
            Limit::L2_FETCH => MOST_L2_FETCH_BYTES,
            Limit::PERSISTING => attribute(MOST_PERSISTING_ATTRIBUTE, 0).unwrap_or(0) as u64,
            _ => u64::MAX,
        };
        Status::INVALID_VALUE.unless(value <= most, &format!("this limit can be at most {most} bytes"))?;
        if limit == Limit::STACK {
            let is_affordable = value <= shape::affordable_stack_bytes();
            Status::MEMORY_ALLOCATION
                .unless(is_affordable, "stacks that large for all resident threads exceed the device's memory")?;
            // An H100 finishes the legacy stream's work before it moves the stacks.
            self.synchronize_stream(crate::LEGACY_STREAM)?;
        }
        self.current().limits[limit.0 as usize] = value;
        if limit == Limit::HEAP {
            self.memory.set_heap_limit(value);
        }
        Ok(())
    }

    pub fn device_flags(&mut self) -> u32 {
        const MAP_HOST: u32 = 8;
        self.current().flags | MAP_HOST
    }

    pub fn set_device_flags(&mut self, device: usize, flags: u32) -> Result {
        check_flags(flags, 0xff)?;
        self.devices[device].flags = flags;
        Ok(())
    }

    pub fn set_peer_access(&mut self, peer: usize, enabled: bool) -> Result {
        if peer == self.thread.device && enabled {
            return Err(Status::PEER_UNSUPPORTED.tolerably("a device cannot be its own peer"));
        }
        let peers = &mut self.current().peers;
        match enabled {
            true if !peers.insert(peer) => Err(Status::PEER_ALREADY_ENABLED.quietly()),
            false if !peers.remove(&peer) => {
                Err(Status::PEER_NOT_ENABLED.tolerably("access to the peer is not enabled"))
            }
            _ => Ok(()),
        }
    }

    pub fn synchronize_device(&mut self) -> Result {
        self.refuse_any_capture()?;
        self.wait_for_device(self.thread.device)
    }

    pub(crate) fn wait_for_device(&mut self, device: usize) -> Result {
        let all = self.devices[device].all.clone();
        self.wait_for(&all, device)
    }

    /// The host waits for the work in `clock`, and learns of any failure on `device`.
    pub(crate) fn wait_for(&mut self, clock: &Clock, device: usize) -> Result {
        self.await_callback()?;
        self.count_as_finished(clock);
        self.flush_printed();
        let health = &mut self.devices[device].health;
        match *health {
            Health::Sound => Ok(()),
            Health::Failing(status) | Health::Failed(status) => {
                *health = if self.serves_pytorch { Health::Sound } else { Health::Failed(status) };
                Err(status.quietly())
            }
        }
    }

    /// Forgets that kernels have failed, so that the next test can run.
    pub fn recover(&mut self) {
        self.devices.iter_mut().for_each(|device| device.health = Health::Sound);
    }

    pub(crate) fn count_as_finished(&mut self, clock: &Clock) {
        // A program that frees many blocks waits as often, with nothing new to retire.
        if self.timeline.host.includes(clock) {
            return;
        }
        self.timeline.host.join(clock);
        self.unfinished.retire(&self.timeline.host);
        self.untracked.retire(&self.timeline.host);
        self.watch.retire(&self.timeline.host);
    }

    pub(crate) fn release_all(&mut self, chosen: impl Fn(&crate::memory::Record) -> bool) {
        let call = self.call();
        let records = self.allocations.records.values();
        let held = records.filter(|record| chosen(record) && record.ends_with_device());
        for object in held.map(|record| record.object.clone()).collect::<Vec<_>>() {
            self.release(&object, &call);
        }
        self.arrays.entries.retain(|_, array| !array.texels.is_freed());
    }

    /// Destroys all that the current device holds. A program that does this has not leaked it.
    pub fn reset_device(&mut self) {
        let device = self.thread.device;
        let _ = self.wait_for_device(device);
        self.release_all(|record| record.device == device);
        self.events.entries.retain(|_, event| event.device != device);
        self.streams.reset(device);
        self.modules.reset(device);
        self.memory.set_heap_limit(Limit::DEFAULTS[Limit::HEAP.0 as usize]);
        self.devices[device] = Device::new(Some(self.devices[device].total_bytes));
    }
}
