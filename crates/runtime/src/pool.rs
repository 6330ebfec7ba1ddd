//! Stream-ordered allocation. Pools keep accounts only: no memory is reused, so a stale pointer stays recognizable.

use crate::handles::Table;
use crate::memory::Origin;
use crate::{Handle, Result, Runtime, Status, Work};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    now: u64,
    high: u64,
}

impl Usage {
    pub fn grow(&mut self, bytes: u64) {
        self.now += bytes;
        self.high = self.high.max(self.now);
    }

    pub fn shrink(&mut self, bytes: u64) {
        self.now -= bytes;
    }
}

struct Pool {
    /// The three reuse policies and the release threshold.
    options: [u64; 4],
    usage: Usage,
    device: usize,
    most_bytes: u64,
}

pub(crate) struct Pools {
    table: Table<Pool>,
    default: FxHashMap<usize, Handle>,
    chosen: FxHashMap<usize, Handle>,
    pub graph_usage: Usage,
}

impl Default for Pools {
    fn default() -> Self {
        let (default, chosen, graph_usage) = Default::default();
        Pools { table: Table::failing_with("memory pool", Status::INVALID_VALUE), default, chosen, graph_usage }
    }
}

impl Pools {
    pub fn note_free(&mut self, origin: Origin, bytes: u64) {
        if let Origin::Pool(pool) = origin
            && let Some(pool) = self.table.entries.get_mut(&pool)
        {
            pool.usage.shrink(bytes);
        }
    }
}

impl Runtime {
    /// A `most_bytes` of 0 sets no limit.
    pub fn create_pool(&mut self, device: usize, most_bytes: u64) -> Handle {
        let most_bytes = if most_bytes == 0 { u64::MAX } else { most_bytes };
        self.pools.table.add(Pool { options: [1, 1, 1, 0], usage: Usage::default(), device, most_bytes })
    }

    /// Every device can reach every pool, so only the request is checked.
    pub fn set_pool_access(&mut self, pool: Handle, device: i32, is_granted: bool) -> Result {
        let is_owner = self.pools.table.get(pool)?.device == self.device(device)?;
        Status::INVALID_DEVICE.unless(is_granted || !is_owner, "a pool cannot be closed to its own device")
    }

    pub fn destroy_pool(&mut self, pool: Handle) -> Result {
        let is_default = self.pools.default.values().any(|default| *default == pool);
        Status::INVALID_VALUE.unless(!is_default, "a device's default pool cannot be destroyed")?;
        self.pools.chosen.retain(|_, chosen| *chosen != pool);
        self.pools.table.remove(pool).map(drop)
    }

    pub fn check_pool(&self, pool: Handle) -> Result {
        self.pools.table.get(pool).map(drop)
    }

    pub fn default_pool(&mut self, device: usize) -> Handle {
        self.pools.default.get(&device).copied().unwrap_or_else(|| {
            let pool = self.create_pool(device, 0);
            self.pools.default.insert(device, pool);
            pool
        })
    }

    pub fn current_pool(&mut self, device: usize) -> Handle {
        self.pools.chosen.get(&device).copied().unwrap_or_else(|| self.default_pool(device))
    }

    pub fn set_current_pool(&mut self, device: usize, pool: Handle) -> Result {
        self.check_pool(pool)?;
        self.pools.chosen.insert(device, pool);
        Ok(())
    }

    /// The place of a `cudaMemPoolAttr`, and whether the program may set it.
    pub fn pool_attribute(&mut self, pool: Handle, attribute: u32) -> Result<(&mut u64, bool)> {
        let pool = self.pools.table.get_mut(pool)?;
        match attribute {
            1..=4 => Ok((&mut pool.options[attribute as usize - 1], true)),
            5 | 7 => Ok((&mut pool.usage.now, false)),
            6 | 8 => Ok((&mut pool.usage.high, true)),
            _ => Err(Status::INVALID_VALUE.because(format!("{attribute} is no `cudaMemPoolAttr`"))),
        }
    }

    /// The bytes that graphs hold now, or with `high` the most that they have held.
    pub fn graph_memory(&mut self, high: bool) -> &mut u64 {
        if high { &mut self.pools.graph_usage.high } else { &mut self.pools.graph_usage.now }
    }

    /// Reserves the address of a graph's allocation, which [`Work::Allocate`] brings to life.
    pub fn reserve_for_graph(&mut self, size: u64) -> Result<u64> {
        let object = self.new_device_object(size, Origin::Graph { live: false })?;
        self.current().used_bytes -= size;
        Ok(object.base())
    }

    pub fn allocate_in_stream(&mut self, size: u64, pool: Option<Handle>, stream: Handle) -> Result<u64> {
        self.usable()?;
        let pool = pool.unwrap_or_else(|| self.current_pool(self.thread.device));
        self.check_pool(pool)?;
        let resolved = self.resolve_stream(stream)?;
        let captured = self.is_captured(resolved)?;
        let address = match size {
            0 => return Ok(0),
            _ if captured => self.reserve_for_graph(size)?,
            _ => {
                let Pool { usage, most_bytes, .. } = *self.pools.table.get(pool)?;
                if size > most_bytes - usage.now {
                    let reason = format!(
                        "{size} bytes were asked for, and the pool has {} of its {most_bytes} left",
                        most_bytes - usage.now
                    );
                    return Err(Status::MEMORY_ALLOCATION.tolerably(reason));
                }
                self.check_reuse(resolved, size)?;
                let object = self.new_device_object(size, Origin::Pool(pool))?;
                self.pools.table.get_mut(pool)?.usage.grow(size);
                object.base()
            }
        };
        self.submit(stream, Work::Allocate(address)).map(|()| address)
    }

    pub fn free_in_stream(&mut self, address: u64, stream: Handle) -> Result {
        let is_managed = self.holder(address).is_some_and(|object| object.kind() == emulator::ObjectKind::Managed);
        Status::NOT_SUPPORTED.unless(!is_managed, "managed memory cannot be freed in a stream")?;
        if let Some(object) = self.holder(address).filter(|_| self.serves_pytorch) {
            self.defer_races_of_free(&object, stream)?;
        }
        if address == 0 { self.usable() } else { self.submit(stream, Work::Free(address)) }
    }
}
