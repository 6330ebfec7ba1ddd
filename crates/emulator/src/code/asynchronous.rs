//! The operations that go on beside the thread that starts them, and the waits for them.

use super::Update;
use crate::Queue;
use isa::matrix::WarpgroupProduct;

pub(crate) enum Asynchronous {
    /// Follows an access to an mbarrier. The inputs are its address, the state that the access found, and a number.
    Mbarrier(MbarrierStep),
    Commit(Queue),
    /// Waits until at most `left` committed groups are under way.
    Wait {
        queue: Queue,
        left: u32,
        only_for_reads: bool,
    },
    ProxyFence,
    /// The inputs are those that [`Bulk`] names.
    Bulk(Bulk),
    /// `st.async` and `red.async`. The inputs are the address, the mbarrier and the values.
    Remote {
        bytes: u32,
        update: Option<Update>,
    },
    /// The inputs are those that [`Product`] names.
    Product(Product),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MbarrierStep {
    Init,
    /// The number is the bytes that it expects.
    Arrive {
        releases: bool,
    },
    /// The number is the bytes that it has sent.
    Complete,
    /// The number says whether the wait is over.
    Poll,
}

pub(crate) struct Bulk {
    pub shape: BulkShape,
    pub to_shared: bool,
    pub is_multicast: bool,
    /// The operation, and the type unless a tensor map gives it.
    pub reduction: Option<(String, Option<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BulkShape {
    Linear,
    /// With so many axes.
    Tile(usize),
    Im2col(usize),
}

impl Bulk {
    /// On the tensor's side, the address is that of its map.
    pub const TO: usize = 0;
    pub const FROM: usize = 1;
    pub const MBARRIER: usize = 2;
    pub const RANKS: usize = 3;
    /// The bytes of a linear copy, or else the coordinates and any offsets.
    pub const EXTENT: usize = 4;
}

pub(crate) struct Product {
    pub form: WarpgroupProduct,
    pub negates: bool,
    /// Of A, then of B.
    pub is_transposed: [bool; 2],
    pub selector: u64,
    pub has_a_in_registers: bool,
}

impl Product {
    /// Whether the old sums are kept. Those follow A, and are the outputs too.
    pub const KEEPS: usize = 0;
    pub const B: usize = 1;
    pub const METADATA: usize = 2;
    /// A descriptor, or four registers.
    pub const A: usize = 3;
}

/// The 64 bits of an mbarrier, whose layout is the implementation's to choose.
#[derive(Clone, Copy)]
pub(crate) struct MbarrierState {
    pub phase: u64,
    pub expected: u64,
    pub pending: u64,
    pub bytes: u64,
}

impl MbarrierState {
    const FIELD: u64 = (1 << 21) - 1;

    pub fn of(bits: u64) -> Self {
        let field = |shift: u32| bits >> shift & Self::FIELD;
        Self { phase: bits >> 63, expected: field(42), pending: field(21), bytes: field(0) }
    }

    pub fn initial(count: u64) -> u64 {
        (count & Self::FIELD) << 42 | (count & Self::FIELD) << 21
    }

    /// Counts arrivals and expected bytes, and starts the next phase if nothing is outstanding.
    pub fn after(self, arrivals: u64, bytes: u64) -> u64 {
        let pending = self.pending.wrapping_sub(arrivals) & Self::FIELD;
        let bytes = self.bytes.wrapping_add(bytes) & Self::FIELD;
        let (phase, pending) =
            if pending | bytes == 0 { (self.phase ^ 1, self.expected) } else { (self.phase, pending) };
        phase << 63 | (self.expected & Self::FIELD) << 42 | (pending & Self::FIELD) << 21 | bytes
    }
}
