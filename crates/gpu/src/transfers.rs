//! The bytes that a copy or memset moves, and what the replays are told of it.

use crate::state::State;
use crate::{peek, watch};
use model::{Allocation, HostCall, HostStack, MemoryKind, Side};
use runtime::replay::{Queue, Span, Step, Transfer};

/// Up to so many bytes that reach the host are kept, to see whether a NaN is among them.
const MOST_DELIVERED: u64 = 64 << 10;

/// The values of `CUmemorytype`, other than that of an array.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const UNIFIED: u32 = 4;

/// One side of a transfer, from its first byte to its last.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct End {
    pub side: Side,
    pub address: u64,
    pub bytes: u64,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Moved {
    /// The destination and the source, unless they are empty or in an array.
    pub ends: Vec<End>,
    pub is_fill: bool,
    /// All bytes of each end are moved, and no others.
    is_linear: bool,
}

/// How a transfer was enqueued.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    Blocking,
    Async,
    Node,
}

/// The bytes that a box spans, or 0 if it is empty.
fn span([width, height, depth]: [u64; 3], pitch: u64, rows: u64) -> u64 {
    let last_row = || (depth - 1).saturating_mul(rows).saturating_add(height - 1);
    if [width, height, depth].contains(&0) { 0 } else { last_row().saturating_mul(pitch).saturating_add(width) }
}

/// The address of a `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
pub struct Description {
    pub address: u64,
    pub is_3d: bool,
}

impl Description {
    pub const WORDS_3D: usize = 25;

    /// One for a linear copy.
    pub fn linear(to: u64, from: u64, bytes: u64) -> [u64; Self::WORDS_3D] {
        let side = |address| [0, 0, 0, 0, UNIFIED.into(), 0, address, 0, 0, bytes, 1];
        let words = [&side(from)[..], &side(to), &[bytes, 1, 1]].concat();
        std::array::from_fn(|index| words[index])
    }

    /// The words of a side, and where its memory type is among those.
    fn layout(self) -> (u64, u64) {
        if self.is_3d { (11, 4) } else { (7, 2) }
    }

    fn word(self, side: Side, index: u64) -> u64 {
        peek::word(self.address + 8 * (index + if side == Side::Source { 0 } else { self.layout().0 }))
    }

    fn extent(self) -> [u64; 3] {
        let along = |axis| self.word(Side::Destination, self.layout().0 + axis);
        [along(0), along(1), if self.is_3d { along(2) } else { 1 }]
    }

    /// Whether a side is said to be on the device, if anything is said.
    pub fn on_device(self, side: Side) -> Option<bool> {
        let memory_type = self.word(side, self.layout().1) as u32;
        [HOST, DEVICE].contains(&memory_type).then_some(memory_type == DEVICE)
    }

    fn end(self, side: Side) -> Option<End> {
        let (own, type_at) = (|index| self.word(side, index), self.layout().1);
        let start = match own(type_at) as u32 {
            HOST => own(type_at + 1),
            DEVICE | UNIFIED => own(type_at + 2),
            _ => return None,
        };
        let (z, pitch, rows) = if self.is_3d { (own(2), own(9), own(10)) } else { (0, own(6), 0) };
        let row = z.wrapping_mul(rows).wrapping_add(own(1));
        let address = start.wrapping_add(row.wrapping_mul(pitch)).wrapping_add(own(0));
        Some(End { side, address, bytes: span(self.extent(), pitch, rows) }).filter(|end| end.bytes != 0)
    }
}

impl Moved {
    pub fn linear(to: u64, from: u64, bytes: u64) -> Moved {
        let ends = [(Side::Destination, to), (Side::Source, from)].map(|(side, address)| End { side, address, bytes });
        Moved { ends: ends.into_iter().filter(|_| bytes != 0).collect(), is_fill: false, is_linear: true }
    }

    pub fn described(description: Description) -> Moved {
        let sides = [Side::Destination, Side::Source].into_iter().filter(|_| description.address != 0);
        let ends = Vec::from_iter(sides.filter_map(|side| description.end(side)));
        let volume = || description.extent().into_iter().fold(1, u64::saturating_mul);
        Moved { is_linear: ends.len() == 2 && ends.iter().all(|end| end.bytes == volume()), ends, is_fill: false }
    }

    pub fn filled(address: u64, row_bytes: u64, rows: u64, pitch: u64) -> Moved {
        let end = End { side: Side::Destination, address, bytes: span([row_bytes, rows, 1], pitch, 0) };
        let ends = Vec::from_iter(Some(end).filter(|end| end.bytes != 0));
        Moved { ends, is_fill: true, is_linear: end.bytes == row_bytes.saturating_mul(rows) }
    }

    /// `parameters` is the address of a memcpy or memset node's.
    pub fn by_node(parameters: u64, is_fill: bool) -> Moved {
        if !is_fill {
            return Moved::described(Description { address: parameters, is_3d: true });
        }
        let [address, pitch, width, rows] = [0, 8, 24, 32].map(|offset| peek::word(parameters + offset));
        Moved::filled(address, width.saturating_mul(peek::half(parameters + 20).into()), rows, pitch)
    }
}

/// An end in memory that CUDA knows.
#[derive(Clone, Copy)]
struct Known<'a> {
    allocation: &'a Allocation,
    /// Not so registered memory, whose ends share their pages with other things, perhaps malloc's own.
    has_own_pages: bool,
    end: End,
}

impl Known<'_> {
    fn offsets(self) -> std::ops::Range<u64> {
        let start = self.end.address - self.allocation.base;
        start..start + self.end.bytes
    }
}

impl State {
    /// Tells the replays of a transfer that has been enqueued.
    pub fn follow_transfer(&mut self, moved: &Moved, manner: Manner, queue: Queue, place: HostCall) {
        let Some(Ok(replays)) = &mut self.replays else { return };
        if replays.context != crate::driver::current_context() {
            return replays.lose_track();
        }
        let known = |side: Side| {
            let end = *moved.ends.iter().find(|end| end.side == side)?;
            let held = self.allocations.near(end.address)?;
            Some(Known { allocation: &held.allocation, has_own_pages: held.is_padded(), end })
        };
        let (to, from, is_fill) = (known(Side::Destination), known(Side::Source), moved.is_fill);
        let is_on_device = |end: Option<Known>| end.is_some_and(|own| own.allocation.kind == MemoryKind::Device);
        let waits = match manner {
            Manner::Blocking => !(is_on_device(to) && (is_fill || is_on_device(from))),
            Manner::Async => to.is_none() || !is_on_device(to) && !is_on_device(from) && !is_fill,
            Manner::Node => false,
        };
        let fits = |own: Known| own.allocation.freed.is_none() && own.offsets().end <= own.allocation.size;
        if !moved.is_linear || !to.is_none_or(fits) || !from.is_none_or(fits) {
            replays.overwritten(Some(to.map(|own| own.allocation.base).as_slice()));
            replays.tell(Step::Work(queue));
            if waits {
                replays.tell(Step::StreamFinished(queue));
            }
            return;
        }
        let arrived = moved.ends.first().filter(|_| waits && from.is_some() && to.is_none());
        let delivered = arrived.filter(|end| end.bytes <= MOST_DELIVERED && peek::is_readable(end.address));
        let delivered = delivered.map(|end| peek::bytes(end.address, end.bytes as usize));
        let is_internal = crate::python::has_tensors()
            && matches!(&place.stack, HostStack::Script(frames) if frames.first().is_some_and(|own| !checks::is_user_file(&own.0)));
        let mut span = |own: Known| Span { buffer: replays.buffer(own.allocation), bytes: own.offsets() };
        let (source, destination) = (from.map(&mut span), to.map(&mut span));
        let transfer = Transfer { to: destination, from: source, is_fill, waits, is_internal, delivered };
        replays.tell(Step::Transfer(Box::new(transfer), queue, place));

        let pinned = to.into_iter().chain(from).find(|own| own.allocation.kind == MemoryKind::Pinned);
        if let Some(Known { allocation, has_own_pages, end }) = pinned.filter(|_| !waits)
            && !(has_own_pages && watch::begin(allocation.base, end, queue))
        {
            self.name_unwatched_host();
        }
    }
}
