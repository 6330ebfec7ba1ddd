//! Allocations of every kind, and their histories.

use crate::graves::Graves;
use crate::races::RangeAccess;
use crate::status::check_flags;
use crate::unwritten::Producer;
use crate::work::Context;
use crate::{Failure, Handle, Result, Runtime, Status};
use checks::BlindSpot;
use emulator::{Object, ObjectKind};
use model::{Allocation, HostCall, HostFaultKind, MemoryKind, OperationKind, Pointer};
use report::{Cause, Incomplete};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const PITCH_ALIGNMENT: u64 = 512;
/// Nothing is mapped below this, so a pointer there is a null pointer with an offset.
const NULL_ZONE: u64 = 1 << 16;

/// Pinned and managed memory is the host's, and costs nothing until it is touched.
const MOST_SHARED_BYTES: u64 = 1 << 40;
/// Following what the host writes takes filling the memory, so it is done for this much of it at a time.
const MOST_MARKED_BYTES: u64 = 1 << 30;

/// Which call made a piece of memory, and so which call frees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Malloc,
    Pool(Handle),
    /// A graph's allocation keeps its address from launch to launch, so its object outlives each free.
    Graph {
        live: bool,
    },
    HostAlloc,
    Registered,
    Array,
    /// A variable, a block of the device's heap, or a range that the program has mapped.
    Device,
}

pub(crate) struct Record {
    pub object: Arc<Object>,
    pub allocation: Allocation,
    pub origin: Origin,
    pub device: usize,
    pub context: Handle,
    pub flags: u32,
    /// The width and pitch of pitched memory.
    pub rows: Option<(u64, u64)>,
    /// Its unwritten bytes have been reported, or follow from something that has.
    pub excused: bool,
    /// Its gaps have been found to be the padding of structs that repeat with this period.
    pub padding: Option<u64>,
    pub producer: Option<Producer>,
    /// The runtime's count of writing operations, when one last wrote to it.
    pub version: u64,
    /// A write of the host's past its end has been reported.
    pub is_overrun: bool,
    /// Python has a CPU tensor for its bytes.
    pub is_lent: bool,
    /// Where its unwritten elements come from, if it is an operator's result.
    pub source: Option<Arc<crate::shadows::Source>>,
}

impl Record {
    /// What a script allocates belongs to its objects, and an interpreter need not free those at exit.
    pub fn is_owed(&self) -> bool {
        let by_script = matches!(&self.allocation.allocated, Some(HostCall { stack: model::HostStack::Script(_), .. }));
        !self.object.is_freed()
            && !by_script
            && matches!(self.origin, Origin::Malloc | Origin::Pool(_) | Origin::HostAlloc | Origin::Array)
    }

    pub fn ends_with_device(&self) -> bool {
        self.allocation.freed.is_none() && self.origin != Origin::Device
    }
}

/// By base address. Freed ones stay for a while, to explain a later use, and then go to `graves`.
#[derive(Default)]
pub(crate) struct Allocations {
    pub records: FxHashMap<u64, Record>,
    pub graves: Graves,
    /// How many live objects the host can touch.
    pub host_visible: usize,
    /// The size of those among them whose written bytes are followed.
    marked_bytes: u64,
    /// The calls that have encoded tensor maps, each with the number that its maps carry.
    pub tensor_map_origins: FxHashMap<HostCall, u64>,
}

impl Allocations {
    pub fn record(&mut self, object: &Arc<Object>) -> &mut Record {
        self.records.entry(object.base()).or_insert_with(|| {
            let kind = match object.kind() {
                ObjectKind::Device | ObjectKind::Heap => MemoryKind::Device,
                ObjectKind::Managed => MemoryKind::Managed,
                ObjectKind::Pinned => MemoryKind::Pinned,
                ObjectKind::Variable => MemoryKind::Variable,
                ObjectKind::Constant => MemoryKind::Constant,
            };
            let buried = self.graves.allocation(object.base());
            let mut allocation = buried.unwrap_or_else(|| Allocation::new(object.base(), object.size(), kind, None));
            allocation.symbol = object.name().map(str::to_owned);
            let (object, origin) = (object.clone(), Origin::Device);
            Record {
                object,
                allocation,
                origin,
                device: 0,
                context: 0,
                flags: 0,
                rows: None,
                excused: false,
                padding: None,
                producer: None,
                version: 0,
                is_overrun: false,
                is_lent: false,
                source: None,
            }
        })
    }

    pub fn is_registered(&self, object: &Object) -> bool {
        self.records.get(&object.base()).is_some_and(|record| record.origin == Origin::Registered)
    }
}

/// What is known of an address in live memory.
#[derive(Clone, Copy, Debug)]
pub struct PointerInfo {
    pub kind: MemoryKind,
    pub device: usize,
    pub base: u64,
    pub size: u64,
    /// Those of the allocating call.
    pub flags: u32,
}

impl Runtime {
    pub(crate) fn adopt(&mut self, object: &Arc<Object>, origin: Origin, flags: u32) -> u64 {
        let call = self.call();
        self.allocations.host_visible += usize::from(object.kind() != ObjectKind::Device);
        self.allocations.records.remove(&object.base());
        let record = self.allocations.record(object);
        (record.allocation.allocated, record.origin) = (Some(call), origin);
        (record.device, record.context, record.flags) = (self.thread.device, self.thread.context, flags);
        object.base()
    }

    pub(crate) fn new_device_object(&mut self, size: u64, origin: Origin) -> Result<Arc<Object>> {
        if self.memory.is_exhausted() {
            let message = "the program has made more allocations than the emulator has addresses for";
            return Err(Status::MEMORY_ALLOCATION.incomplete(Incomplete::new(Cause::Limit, message)));
        }
        let (free, _) = self.memory_info(self.thread.device);
        let offered = self.take_offer(size);
        let allocate = || match offered {
            Some(address) => self.host.take_over(&mut self.memory, address, size),
            None => self.memory.allocate(size),
        };
        let object = (size <= free).then(allocate).flatten().ok_or_else(|| {
            Status::MEMORY_ALLOCATION.tolerably(format!("{size} bytes were asked for, and the device has {free} free"))
        })?;
        self.current().used_bytes += size;
        self.adopt(&object, origin, 0);
        if offered.is_some() {
            let call = self.call();
            self.note_result(&object, 0..size, &call, model::Writer::Operator);
            self.allocations.record(&object).is_lent = true;
        }
        Ok(object)
    }

    pub(crate) fn new_shared_object(&mut self, size: u64, kind: ObjectKind, fresh: bool) -> Result<Arc<Object>> {
        let object =
            (size <= MOST_SHARED_BYTES).then(|| self.host.share(&mut self.memory, size, kind, fresh)).flatten();
        object.ok_or_else(|| Status::MEMORY_ALLOCATION.tolerably(format!("{size} bytes of host memory cannot be had")))
    }

    fn may_allocate(&mut self) -> Result {
        self.usable()?;
        self.refuse_strict_capture()
    }

    pub fn allocate(&mut self, size: u64) -> Result<u64> {
        self.may_allocate()?;
        if size == 0 { Ok(0) } else { Ok(self.new_device_object(size, Origin::Malloc)?.base()) }
    }

    /// Gives the address and the pitch.
    pub fn allocate_pitched(&mut self, width: u64, rows: u64) -> Result<(u64, u64)> {
        let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).unwrap_or(u64::MAX);
        let address = self.allocate(pitch.saturating_mul(rows))?;
        if let Some(record) = self.allocations.records.get_mut(&address) {
            record.rows = Some((width, pitch));
        }
        Ok((address, pitch))
    }

    pub fn allocate_managed(&mut self, size: u64, flags: u32) -> Result<u64> {
        let attached = matches!(flags, 1 | 2);
        Status::INVALID_VALUE
            .unless(attached, "the flags are neither `cudaMemAttachGlobal` nor `cudaMemAttachHost`")?;
        self.allocate_shared(size, ObjectKind::Managed, Origin::Malloc, flags)
    }

    pub fn allocate_pinned(&mut self, size: u64, flags: u32) -> Result<u64> {
        check_flags(flags, 7)?;
        self.allocate_shared(size, ObjectKind::Pinned, Origin::HostAlloc, flags)
    }

    fn allocate_shared(&mut self, size: u64, kind: ObjectKind, origin: Origin, flags: u32) -> Result<u64> {
        self.may_allocate()?;
        if size == 0 {
            return Ok(0);
        }
        let has_room = size <= MOST_MARKED_BYTES - self.allocations.marked_bytes;
        let object = self.new_shared_object(size, kind, has_room && self.findings.reports_unwritten())?;
        if object.tracks_writes() {
            self.allocations.marked_bytes += size;
        } else if !has_room {
            self.note_blind_spot(BlindSpot::LargeHostMemory);
        }
        Ok(self.adopt(&object, origin, flags))
    }

    pub fn register_host(&mut self, address: u64, size: u64, flags: u32) -> Result {
        self.may_allocate()?;
        check_flags(flags, 15)?;
        let range = address..address.saturating_add(size);
        Status::INVALID_VALUE.unless(size > 0, "the size is 0")?;
        Status::INVALID_VALUE.unless(self.host.is_mapped(range.clone()), "the range is not all host memory")?;
        let mut live = self.allocations.records.values().filter(|record| record.allocation.freed.is_none());
        match live.find(|old| old.object.base() < range.end && address < old.object.base() + old.object.size()) {
            Some(old) if old.origin == Origin::Registered => {
                Err(Status::ALREADY_REGISTERED.tolerably("the range overlaps one that is already registered"))
            }
            Some(_) => Err(Status::INVALID_VALUE.because("the memory was allocated by CUDA, and is pinned already")),
            None => {
                if !address.is_multiple_of(crate::PAGE) || !size.is_multiple_of(crate::PAGE) {
                    self.note_blind_spot(BlindSpot::EdgesOfRegisteredMemory);
                }
                let object = self.host.adopt(&mut self.memory, range);
                self.adopt(&object, Origin::Registered, flags);
                Ok(())
            }
        }
    }

    pub fn unregister_host(&mut self, address: u64) -> Result {
        Status::INVALID_VALUE.unless(address != 0, "the pointer is null")?;
        let failure = |_| Status::NOT_REGISTERED.because("no registered range starts at this address");
        let object = self.owned(address, |origin| origin == Origin::Registered).map_err(failure)?;
        self.free_object(&object)
    }

    pub fn free(&mut self, address: u64) -> Result {
        self.free_if(address, |origin| {
            matches!(origin, Origin::Malloc | Origin::Pool(_) | Origin::Graph { live: true })
        })
    }

    pub fn free_pinned(&mut self, address: u64) -> Result {
        self.free_if(address, |origin| origin == Origin::HostAlloc)
    }

    fn free_if(&mut self, address: u64, allowed: fn(Origin) -> bool) -> Result {
        self.usable()?;
        if address == 0 {
            return Ok(());
        }
        let object = self.owned(address, allowed)?;
        self.free_object(&object)
    }

    /// Frees as the synchronous calls do: after waiting for the device, unless the memory is from a pool.
    pub(crate) fn free_object(&mut self, object: &Arc<Object>) -> Result {
        self.refuse_strict_capture()?;
        let call = self.call();
        let Record { device, origin, .. } = *self.allocations.record(object);
        if !matches!(origin, Origin::Pool(_) | Origin::Graph { .. }) {
            self.wait_for_device(device)?;
        } else if self.checks_streams() {
            self.track_untracked();
            let operation = Context::in_legacy_stream(&call).operation(OperationKind::FreeAtOnce, true);
            self.check_races(&[RangeAccess::whole(object.clone(), operation)], &mut self.timeline.host.clone(), |_| {
                true
            });
        }
        self.release(object, &call);
        Ok(())
    }

    /// The live allocation that starts at `address`, if it is the caller's to free.
    pub(crate) fn owned(&mut self, address: u64, allowed: fn(Origin) -> bool) -> Result<Arc<Object>> {
        match self.allocations.records.get(&address) {
            Some(record) if record.allocation.freed.is_none() && allowed(record.origin) => Ok(record.object.clone()),
            _ => Err(self.invalid_free(address)),
        }
    }

    /// Fails if an address that was passed to the host's own `free` is CUDA's.
    pub fn freed_by_host(&mut self, address: u64) -> Result {
        match self.describe(address) {
            pointer @ Pointer::Known { .. } => {
                Err(Status::INVALID_VALUE.blaming(HostFaultKind::InvalidFree { pointer, error: "" }))
            }
            _ => Ok(()),
        }
    }

    /// Refuses a device pointer that has been through a tag in its top bits.
    pub(crate) fn refuse_truncated(&self, address: u64) -> Result {
        match self.memory.is_truncated(address) {
            true => Err(Failure::unsupported("a pointer whose top 16 bits were cleared, as if to keep a tag there")),
            false => Ok(()),
        }
    }

    pub(crate) fn invalid_free(&mut self, address: u64) -> Failure {
        if let Err(refusal) = self.refuse_truncated(address) {
            return refusal;
        }
        let status = Status::INVALID_VALUE;
        status.blaming(HostFaultKind::InvalidFree { pointer: self.describe(address), error: status.name() })
    }

    pub(crate) fn release(&mut self, object: &Arc<Object>, call: &HostCall) {
        self.report_overrun(object);
        self.findings.explainer.judge_parts(&self.findings.reporter, Some(object));
        self.regions.forget(object.base()..object.base() + object.size());
        self.settle_numbers(object, call);
        self.record_free(object, call);
        let record = self.allocations.record(object);
        record.producer = None;
        record.allocation.freed = Some(call.clone());
        let (origin, device) = (record.origin, record.device);
        if let Origin::Graph { live } = &mut record.origin {
            if std::mem::take(live) {
                self.pools.graph_usage.shrink(object.size());
            }
            return;
        }
        record.source = None;
        self.loans.ended.extend(record.is_lent.then(|| object.base()));
        self.unfinished.forget(object);
        if object.kind() == ObjectKind::Device {
            self.devices[device].used_bytes -= object.size();
            self.pools.note_free(origin, object.size());
            self.memory.free(object);
            let due = self.allocations.graves.note_free(object.base());
            if let Some(old) = due.and_then(|base| self.allocations.records.remove(&base)) {
                self.memory.bury(&old.object);
                self.allocations.graves.bury(old.allocation);
            }
            return;
        }
        self.allocations.host_visible -= 1;
        self.allocations.marked_bytes -= if object.tracks_writes() { object.size() } else { 0 };
        self.watch.forget(object, origin == Origin::Registered);
        if origin == Origin::Registered {
            self.memory.forget(object);
            self.allocations.records.remove(&object.base());
        } else {
            self.memory.free(object);
            self.host.release(object);
        }
    }

    /// What an address is, for a finding.
    pub(crate) fn describe(&mut self, address: u64) -> Pointer {
        if address < NULL_ZONE {
            Pointer::Null
        } else if let Some(object) = self.memory.find(address) {
            let allocation = self.allocations.record(&object).allocation.clone();
            Pointer::Known { allocation, offset: address.wrapping_sub(object.base()) as i64 }
        } else if let Some(name) = self.modules.variable_behind(address) {
            Pointer::StandIn(name)
        } else if self.host.is_mapped(address..address.saturating_add(1)) {
            Pointer::Host { address, block: self.host.block(address) }
        } else {
            Pointer::Wild(address)
        }
    }

    /// The live object that holds `address`.
    pub(crate) fn holder(&self, address: u64) -> Option<Arc<Object>> {
        self.memory
            .find(address)
            .filter(|object| !object.is_freed() && address.wrapping_sub(object.base()) < object.size())
    }

    pub fn pointer_info(&mut self, address: u64) -> Option<PointerInfo> {
        let object = self.holder(address)?;
        let Record { allocation, device, flags, .. } = self.allocations.record(&object);
        Some(PointerInfo {
            kind: allocation.kind,
            device: *device,
            base: object.base(),
            size: object.size(),
            flags: *flags,
        })
    }

    /// A call that would have written through `address` has been reported, so what it left unwritten is not.
    pub(crate) fn excuse(&mut self, address: u64) {
        const MOST_FILLED: u64 = 64 << 20;
        let Some(object) = self.holder(address).filter(|object| object.tracks_writes()) else { return };
        self.allocations.record(&object).excused = true;
        // Filling it also spares whatever it is copied into.
        for gap in object.unwritten(0..object.size().min(MOST_FILLED)) {
            object.fill(gap.start, gap.end - gap.start, 0);
        }
    }
}
