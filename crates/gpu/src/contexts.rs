//! The memory that the checks use in one context. It is filled on a stream of its own, so nothing waits for the
//! program's work.

use crate::allocations::Allocations;
use crate::driver::{Answer, Argument, cu, device_attribute, get};
use crate::indexes::IndexScreen;
use crate::modules::Module;
use crate::peek;
use instrument::device::{self, Control, FirstNan, Record};
use runtime::{PAGE, Status};
use rustc_hash::FxHashMap;

pub const STACK_SIZE: u64 = 0;
const HEAP_SIZE: u64 = 2;
const NON_BLOCKING: u64 = 1;
const PORTABLE_AND_MAPPED: u64 = 3;
const PAGEABLE_ACCESS: u64 = 88;
/// Tables are written one after another, so that a running kernel has long finished with one before it is reused.
const TABLE_SPACE: u64 = 16 << 20;

pub struct Context {
    stream: u64,
    control_at: u64,
    control: Control,
    /// The host's address of [`Control::alarm`].
    alarm: u64,
    /// Where tables go: the start, the size, and how much is used.
    tables: (u64, u64, u64),
    table_version: Option<u64>,
    /// For each module whose variables have been listed, by handle: the addresses of those that hold data.
    pub variables: FxHashMap<u64, Vec<u64>>,
    /// The limit that the program set.
    pub stack: u64,
    stack_widened: bool,
    /// What every call answers once a kernel has faulted.
    pub sticky: Option<Status>,
    pub index_screen: Option<IndexScreen>,
}

/// How any thread learns that a kernel has faulted.
#[derive(Clone, Copy)]
pub struct Alarm {
    flag: u64,
    pub records: u64,
}

impl Alarm {
    pub fn is_raised(self) -> bool {
        peek::half(self.flag) != 0
    }
}

impl Context {
    /// For the current context.
    pub fn new() -> Answer<Context> {
        let (stream, alarm) = (get!(cuStreamCreate(NON_BLOCKING))?, get!(cuMemHostAlloc(PAGE, PORTABLE_AND_MAPPED))?);
        peek::set_word(alarm, 0);
        let mut context = Context {
            stream,
            control_at: 0,
            control: Control { alarm: get!(cuMemHostGetDevicePointer_v2(alarm, 0u64))?, ..Control::default() },
            alarm,
            tables: (0, 0, 0),
            table_version: None,
            variables: FxHashMap::default(),
            stack: get!(cuCtxGetLimit(STACK_SIZE))?,
            stack_widened: false,
            sticky: None,
            index_screen: None,
        };
        context.control_at = context.zeroed(device::CONTROL_BYTES)?;
        context.control.records = context.zeroed(device::MOST_RECORDS * device::RECORD_BYTES)?;
        context.control.reaches_host = device_attribute(PAGEABLE_ACCESS) != 0;
        Ok(context)
    }

    fn zeroed(&self, bytes: usize) -> Answer<u64> {
        let address = get!(cuMemAlloc_v2(bytes as u64))?;
        cu!(cuMemsetD8Async(address, 0u64, bytes as u64, self.stream)).map(|()| address)
    }

    /// The bytes have been taken when this returns, and arrive in order.
    fn write(&self, address: u64, bytes: &[u8]) -> Answer {
        cu!(cuMemcpyHtoDAsync_v2(address, bytes, bytes.len() as u64, self.stream))
    }

    pub fn read(&self, address: u64, length: u64) -> Answer<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        cu!(cuMemcpyAsync(bytes.as_mut_slice(), address, length, self.stream))?;
        cu!(cuStreamSynchronize(self.stream)).map(|()| bytes)
    }

    pub fn refresh(&mut self, allocations: &Allocations) -> Answer {
        if self.table_version == Some(allocations.version) {
            return Ok(());
        }
        let table = device::table(allocations.objects());
        let length = (table.len() as u64).next_multiple_of(128);
        if self.tables.1 < 16 * length {
            let size = TABLE_SPACE.max(32 * length);
            self.tables = (get!(cuMemAlloc_v2(size))?, size, 0);
        }
        let (start, size, used) = &mut self.tables;
        let offset = if *used + length > *size { 0 } else { *used };
        (self.control.table, *used) = (*start + offset, offset + length);
        self.write(self.control.table, &table)?;
        self.write(self.control_at, &self.control.bytes())?;
        cu!(cuStreamSynchronize(self.stream))?;
        self.table_version = Some(allocations.version);
        Ok(())
    }

    /// Makes what a module's checks need beyond the table.
    pub fn provide_for(&mut self, module: &Module) -> Answer {
        if module.checked.uses_heap && self.control.heap == 0 {
            let entries = (2 * get!(cuCtxGetLimit(HEAP_SIZE))? / 16).next_power_of_two().min(1 << 31);
            self.control.heap = self.zeroed(entries as usize * device::HEAP_ENTRY_BYTES)?;
            (self.control.heap_entries, self.table_version) = (entries as u32, None);
        }
        if module.checked.stack_is_unknown && !std::mem::replace(&mut self.stack_widened, true) {
            // Checked frames are larger. If the memory cannot be had, the program's own limit may still do.
            let _ = cu!(cuCtxSetLimit(STACK_SIZE, (8 * self.stack).clamp(4096, 3 * self.stack + 8192)));
        }
        Ok(())
    }

    pub fn stack_was_set(&mut self) {
        (self.stack, self.stack_widened) = (get!(cuCtxGetLimit(STACK_SIZE)).unwrap_or(self.stack), false);
    }

    /// The address of each of a module's `globals`. The driver tells only those that have public names.
    pub fn variable_addresses(&self, module: &Module) -> Answer<Vec<u64>> {
        let bytes = 8 * module.checked.globals.len() as u64;
        if bytes == 0 {
            return Ok(Vec::new());
        }
        // Freeing would wait for the program's work, so these few bytes are kept.
        let (kernel, list) = (module.handle.find(instrument::ADDRESSES_KERNEL)?, get!(cuMemAlloc_v2(bytes))?);
        let arguments = [(&list).word()];
        cu!(cuLaunchKernel(kernel, 1u64, 1u64, 1u64, 1u64, 1u64, 1u64, 0u64, self.stream, &arguments, 0u64))?;
        Ok(device::words_of(&self.read(list, bytes)?).collect())
    }

    /// What a launch of this number is told besides its bounds.
    pub fn header(&self, number: u32) -> device::Launch {
        device::Launch { control: self.control_at, number, stack: self.stack.min(i32::MAX as u64) as u32 }
    }

    pub fn alarm(&self) -> Alarm {
        Alarm { flag: self.alarm, records: self.control.records }
    }

    pub fn first_nan(&self) -> Option<FirstNan> {
        FirstNan::in_control(&self.read(self.control_at, device::CONTROL_BYTES as u64).ok()?)
    }

    /// Waits for all work, then takes the records and clears them. Also says whether there was room for all.
    pub fn take_records(&self) -> Answer<(Vec<Record>, bool)> {
        cu!(cuCtxSynchronize())?;
        let count =
            device::word_at(&self.read(self.control_at, device::CONTROL_BYTES as u64)?, device::RECORD_COUNT_AT);
        let bytes = count.min(device::MOST_RECORDS as u64) * device::RECORD_BYTES as u64;
        let records = Record::all(&self.read(self.control.records, bytes)?);
        peek::set_word(self.alarm, 0);
        cu!(cuMemsetD8Async(self.control.records, 0u64, bytes, self.stream))?;
        self.write(
            self.control_at + device::RECORD_COUNT_AT as u64,
            &[0; device::CONTROL_BYTES - device::RECORD_COUNT_AT],
        )?;
        cu!(cuStreamSynchronize(self.stream)).map(|()| (records, count <= device::MOST_RECORDS as u64))
    }
}
