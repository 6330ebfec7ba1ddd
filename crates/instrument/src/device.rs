//! The memory that checked code shares with the host. `support.ptx` and `heap.ptx` are the other side.

use crate::{Kernel, Window};

/// How many faulting threads can be recorded.
pub const MOST_RECORDS: usize = 1 << 19;
/// [`Control::records`] has this many zeroed bytes for each.
pub const RECORD_BYTES: usize = 64;
/// The size of a [`Control`], with the zeroed words after it that the device writes.
pub const CONTROL_BYTES: usize = 64;
/// Where in those is the 32-bit count of the threads that faulted.
pub const RECORD_COUNT_AT: usize = 40;
/// Each 16 bytes of the device heap have an entry of this size in its shadow.
pub const HEAP_ENTRY_BYTES: usize = 16;

/// Where things are in a kernel's last argument.
pub(crate) mod argument {
    pub const CONTROL: usize = 0;
    pub const LAUNCH: usize = 8;
    pub const STACK: usize = 12;
    pub const WINDOWS: usize = 16;
}

fn bytes_of(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Splits bytes into 64-bit words, dropping any left over.
pub fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
}

/// The 64 bits at an offset, or 0 past the end.
pub fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..).and_then(|rest| words_of(rest).next()).unwrap_or(0)
}

/// The block through which checked code finds everything else. All are device addresses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Control {
    /// The result of [`table`].
    pub table: u64,
    pub records: u64,
    /// 32 bits that the host can read at any time. The first fault sets them.
    pub alarm: u64,
    /// The zeroed shadow of the device heap, or 0.
    pub heap: u64,
    /// A power of two, and enough to cover the heap.
    pub heap_entries: u32,
    /// The GPU can reach ordinary host memory.
    pub reaches_host: bool,
}

impl Control {
    pub fn bytes(&self) -> Vec<u8> {
        let last = u64::from(self.heap_entries.wrapping_sub(1)) | u64::from(self.reaches_host) << 32;
        bytes_of([self.table, self.records, self.alarm, self.heap, last])
    }
}

/// Whether a pointer to the start of an object proves that the pointer came from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// No: a program may treat it and its neighbours as one.
    None = 1,
    /// For accesses after the pointer. For those before, it may be the end of a neighbour.
    Forward = 2,
    /// Yes: a gap follows every object.
    Whole = 3,
}

/// A piece of global, constant or host memory that kernels may use.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub base: u64,
    pub size: u64,
    /// The number of the first launch that must not use it, or [`Object::LIVE`].
    pub freed_at: u32,
    pub claim: Claim,
}

impl Object {
    pub const LIVE: u32 = u32::MAX;

    pub fn extent(self) -> std::ops::RangeInclusive<u64> {
        self.base..=self.base + self.size
    }

    /// Whether an address is in it or at its end.
    pub fn holds(self, address: u64) -> bool {
        self.extent().contains(&address)
    }

    fn is_claimed_by(self, pointer: u64) -> bool {
        self.base == pointer && self.claim == Claim::Whole
    }
}

/// Lays out objects, which must come in order of address, for the device to search.
pub fn table(objects: impl Iterator<Item = Object>) -> Vec<u8> {
    let entries: Vec<_> =
        objects.map(|it| [it.base, it.size, u64::from(it.freed_at) | (it.claim as u64) << 32]).collect();
    bytes_of([0, entries.len() as u64].into_iter().chain(entries.into_iter().flatten()))
}

/// What a launch passes besides its bounds.
#[derive(Clone, Copy, Debug)]
pub struct Launch {
    pub control: u64,
    /// Counted from 1.
    pub number: u32,
    /// The stack that the program allows each thread, in bytes.
    pub stack: u32,
}

impl Launch {
    /// Its share of the added argument.
    pub const BYTES: usize = argument::WINDOWS;

    pub fn number_in(last_argument: &[u8]) -> u32 {
        word_at(last_argument, argument::LAUNCH) as u32
    }
}

impl Window {
    fn pointer(&self, arguments: &[u8]) -> u64 {
        word_at(arguments, self.argument as usize)
    }
}

impl Kernel {
    /// The bytes of the added argument. `find` gives the live object that holds an address or ends at it.
    pub fn last_argument(
        &self,
        launch: Launch,
        arguments: &[u8],
        mut find: impl FnMut(u64) -> Option<Object>,
    ) -> Vec<u8> {
        let bounds = self.windows.iter().flat_map(|window| {
            let pointer = window.pointer(arguments);
            match (find(pointer).filter(|_| pointer % window.alignment == 0), window.reach.is_empty()) {
                // Tracked bounds also tell the slow path where the pointer came from, as in `__cuwhy_bounds`.
                (Some(object), true) => {
                    [object.base | u64::from(!object.is_claimed_by(pointer)), object.base + object.size]
                }
                (Some(object), false) => [
                    object.base.wrapping_sub(window.reach.start as u64),
                    (object.base + object.size).wrapping_sub(window.reach.end as u64),
                ],
                (None, true) => [pointer, 0],
                (None, false) => [1, 0],
            }
        });
        bytes_of([launch.control, u64::from(launch.number) | u64::from(launch.stack) << 32].into_iter().chain(bounds))
    }

    /// The kernel to launch in this one's place, if it has a lean form and the arguments allow it: each pointer that
    /// it follows must be null, or the start of a live object that it cannot have come to from another.
    pub fn lean_form(&self, arguments: &[u8], mut find: impl FnMut(u64) -> Option<Object>) -> Option<&str> {
        let is_plain = |window: &Window| match window.pointer(arguments) {
            0 => self.certain_pointers.contains(&window.argument),
            pointer => find(pointer).is_some_and(|object| object.is_claimed_by(pointer)),
        };
        self.lean.as_deref().filter(|_| self.windows.iter().all(is_plain))
    }

    /// The arguments that the kernel reads or writes through.
    pub fn pointers(&self, arguments: &[u8]) -> impl Iterator<Item = u64> {
        self.windows.iter().filter(|window| window.reach.is_empty()).map(|window| window.pointer(arguments))
    }

    pub fn last_argument_bytes(&self) -> usize {
        argument::WINDOWS + 16 * self.windows.len()
    }
}

/// The first store of a NaN that a kernel had computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstNan {
    pub site: u32,
    pub launch: u32,
}

impl FirstNan {
    /// Where it is after the start of a [`Control`].
    pub const AT: usize = 56;

    pub fn in_control(bytes: &[u8]) -> Option<Self> {
        let word = word_at(bytes, Self::AT);
        Some(FirstNan { site: (word as u32).checked_sub(1)?, launch: (word >> 32) as u32 })
    }
}

/// The fault that ended a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub site: u32,
    pub launch: u32,
    pub block: [u32; 3],
    pub thread: [u32; 3],
    /// The address, or the offset if the site has a variable for its root. For an assertion, its text.
    pub address: u64,
    /// The start of `blamed`, or the pointer that `address` came from. For an assertion, its file.
    pub origin: u64,
    /// The size of `blamed`. For an assertion, its function.
    pub size: u64,
    /// See [`Record::blamed`]. For an assertion, its line.
    pub detail: u32,
}

/// What the device knew of a bad address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blamed {
    Nothing,
    /// An object of the host's table.
    Listed,
    /// An entry of `Checked::variables`.
    Variable(usize),
    /// `site` is the `malloc`, in whichever module made it.
    Heap {
        site: u32,
        freed: bool,
    },
    /// Local memory of no running function.
    DeadFrame,
    /// Shared memory outside every variable in sight.
    Shared,
}

impl Record {
    /// Decodes the start of [`Control::records`].
    pub fn all(bytes: &[u8]) -> Vec<Record> {
        let record = |bytes: &[u8; RECORD_BYTES]| {
            let [address, origin, size] = [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            let half = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
            let (block, thread) = ([8, 9, 10].map(half), [11, 12, 13].map(half));
            Record { site: half(6), launch: half(7), block, thread, address, origin, size, detail: half(14) }
        };
        bytes.as_chunks().0.iter().map(record).collect()
    }

    /// Decodes the tag that `support.ptx` describes.
    pub fn blamed(&self) -> Blamed {
        let id = self.detail >> TAG_ID_SHIFT;
        match (self.detail & 3, id) {
            (0, 1) => Blamed::DeadFrame,
            (0, 2) => Blamed::Shared,
            (0, _) => Blamed::Nothing,
            _ if self.detail & 8 != 0 => Blamed::Heap { site: id, freed: self.detail & 4 != 0 },
            (_, 0) => Blamed::Listed,
            (_, id) => Blamed::Variable(id as usize - 1),
        }
    }
}

const TAG_ID_SHIFT: u32 = 4;

pub(crate) fn variable_tag(index: usize, claim: Claim) -> u32 {
    (index as u32 + 1) << TAG_ID_SHIFT | claim as u32
}

/// PTX on one line, without its comments.
pub(crate) fn code_of(text: &str) -> String {
    text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// See `record.ptx`.
pub(crate) fn record_and_exit(more_facts: &str) -> String {
    code_of(include_str!("record.ptx"))
        .replace("MORE_FACTS", more_facts)
        .replace("MOST_RECORDS", &MOST_RECORDS.to_string())
}

/// The functions that checked code calls, followed by those of `more`.
pub(crate) fn support(heap: bool, clusters: bool, more: &str) -> Vec<ptx::Function> {
    let heap = if heap { include_str!("heap.ptx") } else { "" };
    let facts = "st.global.u64 [%cw_d+8], origin; st.global.u64 [%cw_d+16], size; st.global.u32 [%cw_d+56], detail;";
    let text = [include_str!("support.ptx"), heap, more]
        .concat()
        .replace("RECORD_AND_EXIT", &record_and_exit(facts))
        .replace("ANY_SHARED", if clusters { "shared::cluster" } else { "shared" });
    ptx::parse(&text).map(|module| module.functions).unwrap_or_default()
}
