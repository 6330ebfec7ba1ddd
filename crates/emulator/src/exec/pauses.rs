//! Lets an observer look at a whole block before each of its operations, as a debugger does.

use super::Machine;
use super::access::kind_of;
use super::places::{Home, Place};
use crate::address::{self, Window};
use crate::code::{AtomicKind, Code, Op, Symbol};
use crate::memory::Storage;
use crate::{AccessKind, Kernel, LaneSet, Launch, SiteId, Stack, Stop, Target};

const WORD: u32 = 4;

/// A block, some of whose threads are about to run an operation.
pub struct Paused<'p, 'a> {
    machine: &'p Machine<'a>,
    op: &'a Op,
}

/// The access that one thread is about to make.
#[derive(Clone, Copy)]
pub struct NextAccess {
    pub kind: AccessKind,
    /// A generic one.
    pub address: u64,
    pub size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// No live object of the thread's has these bytes.
    Outside,
    Unwritten,
}

/// Where a PTX variable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    Fixed(u64),
    /// At an address that depends on the depth of its function's call.
    InFrame {
        array: usize,
        offset: u64,
    },
}

impl Anchor {
    /// A generic one.
    pub fn address(self, depth: u32) -> u64 {
        match self {
            Anchor::Fixed(address) => address,
            Anchor::InFrame { array, offset } => address::frame_base(array, depth) + offset,
        }
    }
}

impl Kernel {
    /// The same for all pointers to one byte. Those to a frame differ by the array that they came from.
    #[inline]
    pub fn canonical(&self, address: u64) -> u64 {
        let Window::Local { array, depth } = address::window(address) else { return address };
        let function = self.program.arrays.get(array).map(|own| own.function);
        let first = self.program.arrays.iter().position(|own| Some(own.function) == function).unwrap_or(array);
        address - (address::frame_base(array, depth) - address::frame_base(first, depth))
    }

    /// The variable that `symbol` names in the function of a site, unless the kernel has given it no memory.
    pub fn anchor(&self, site: SiteId, symbol: &str) -> Option<Anchor> {
        let (program, source) = (&self.program, self.info(site).function as usize);
        if let Some(position) = self.source().params.iter().position(|own| own.name == symbol) {
            return Some(Anchor::Fixed(address::PARAMS + program.params[position].start as u64));
        }
        let is_dynamic = match self.module.resolve(self.module.unit_of(source), symbol) {
            Some(Symbol::Object(object)) => return Some(Anchor::Fixed(object.base())),
            Some(&Symbol::Declared(unit, index)) => self.module.units()[unit].variables[index].bytes() == 0,
            _ => false,
        };
        let is_it = |own: &crate::code::SharedVariable| own.name == symbol || is_dynamic && own.bytes.is_none();
        if let Some(variable) = program.shared.iter().position(is_it) {
            return Some(Anchor::Fixed(address::SHARED + program.windows.base(variable)));
        }
        let names_it = |operand: &ptx::Operand| matches!(operand, ptx::Operand::Name(name) | ptx::Operand::Address { base: Some(name), .. } if name == symbol);
        program.functions.iter().find(|function| function.source == source)?.ops.iter().find_map(|op| match op.code {
            Code::FrameAddress { array } if self.site(op.site).instruction.operands.iter().any(names_it) => {
                Some(Anchor::InFrame { array: array as usize, offset: program.arrays[array as usize].offset })
            }
            _ => None,
        })
    }
}

impl<'a> Machine<'a> {
    /// Returns whether the run goes on.
    pub(super) fn pause(&mut self, op: &'a Op) -> bool {
        let Some(observer) = self.observer.take() else { return true };
        let goes_on = observer.pause(&Paused { machine: self, op });
        self.observer = Some(observer);
        if !goes_on {
            self.stop(Stop::Interrupted(Vec::new()));
        }
        goes_on
    }
}

impl<'a> Paused<'_, 'a> {
    pub fn launch(&self) -> &Launch {
        self.machine.context.launch
    }

    pub fn kernel(&self) -> &Kernel {
        &self.launch().kernel
    }

    #[inline]
    pub fn site(&self) -> SiteId {
        self.op.site
    }

    #[inline]
    pub fn block(&self) -> u64 {
        self.machine.block.id.index
    }

    #[inline]
    pub fn turn(&self) -> u64 {
        self.machine.block.turn
    }

    /// The threads that run the operation.
    pub fn running(&self) -> &LaneSet {
        &self.machine.block.active
    }

    pub fn is_alive(&self, lane: usize) -> bool {
        self.machine.block.alive.contains(lane)
    }

    /// How many calls deep they are.
    pub fn depth(&self) -> u32 {
        self.machine.block.frame.depth
    }

    /// Whether some thread of the block has run into a fault.
    #[inline]
    pub fn has_faulted(&self) -> bool {
        !self.machine.block.faults.is_empty()
    }

    /// A thread's frame, and the operation that it is at.
    fn whereabouts(&self, lane: usize) -> Option<(u32, SiteId)> {
        let block = &self.machine.block;
        if block.active.contains(lane) {
            return Some((block.frame.id, self.op.site));
        }
        let group = block.groups.iter().find(|group| group.lanes.contains(lane))?;
        Some((group.frame, block.frame_at(group.frame).function.ops[group.pc].site))
    }

    /// With every call. `None` if the thread has ended.
    pub fn stack(&self, lane: usize) -> Option<Stack> {
        let (frame, site) = self.whereabouts(lane)?;
        let callers = self.machine.block.chain(frame, 0).skip(1).map(|(frame, pc)| frame.function.ops[pc].site);
        Some(std::iter::once(site).chain(callers).collect())
    }

    /// Of a running thread.
    #[inline]
    pub fn access(&self, lane: usize) -> Option<NextAccess> {
        let memory = self.op.code.memory()?;
        let window = if memory.shared { address::SHARED } else { 0 };
        let address = self.machine.address_in(self.op, memory, lane) + window;
        Some(NextAccess { kind: kind_of(self.op), address, size: memory.size })
    }

    /// The first value that a running thread is about to store or to combine with memory, or the right side of its
    /// arithmetic.
    pub fn operand(&self, lane: usize) -> Option<u64> {
        let swaps = matches!(self.op.code, Code::Atomic(_, atomic) if atomic.kind == AtomicKind::CompareAndSwap);
        Some(self.machine.block.frame.registers.get(*self.op.inputs.get(1 + usize::from(swaps))?, lane))
    }

    fn place(&self, lane: usize, address: u64) -> Option<Place<'a>> {
        match address::window(address) {
            Window::Local { array, depth } => self.machine.resolve_local(self.whereabouts(lane)?.0, array, depth),
            _ => self.machine.resolve(address, false),
        }
    }

    /// The object that one of a thread's pointers came from, and the offset in it.
    pub fn target(&self, lane: usize, address: u64) -> Option<(Target, i64)> {
        let place = self.place(lane, address)?;
        Some((self.machine.target(&place), address.wrapping_sub(place.base) as i64))
    }

    /// Up to 8 bytes, as a thread would see them.
    pub fn read(&self, lane: usize, address: u64, size: u32) -> Result<u64, Unreadable> {
        self.read_in(self.place(lane, address), lane, address, size)
    }

    /// A local variable of each of the running threads in `lanes`, which ascend. `None` if it takes a look at each.
    pub fn read_all(&self, lanes: &[usize], address: u64, size: u32) -> Option<Vec<u64>> {
        let (machine, first, last) = (self.machine, *lanes.first()?, *lanes.last()?);
        let place = machine.resolve(address, false).filter(|place| matches!(place.home, Home::Local { .. }))?;
        let (storage, offset) = (machine.block.local.as_ref()?, address.wrapping_sub(place.base));
        let is_whole_words = size.is_multiple_of(WORD) && offset.is_multiple_of(size.into());
        (is_whole_words && self.read_in(Some(place), first, address, size).is_ok()).then_some(())?;
        let mut all = vec![0; lanes.len()];
        for start in (0..size).step_by(WORD as usize) {
            let [low, high] = [first, last].map(|lane| machine.stored_at(&place, lane, offset + u64::from(start)));
            let step = (high - low) / (last - first).max(1) as u64;
            let has_gaps = storage.has_unwritten(low..high + u64::from(WORD));
            for (bits, &lane) in all.iter_mut().zip(lanes) {
                let at = low + (lane - first) as u64 * step;
                if has_gaps && storage.has_unwritten(at..at + u64::from(WORD)) {
                    return None;
                }
                *bits |= storage.get(at, WORD) << (start * 8);
            }
        }
        Some(all)
    }

    fn read_in(&self, place: Option<Place<'a>>, lane: usize, address: u64, size: u32) -> Result<u64, Unreadable> {
        let (machine, place) = (self.machine, place.ok_or(Unreadable::Outside)?);
        let offset = address.wrapping_sub(place.base);
        if place.size.checked_sub(offset) < Some(size.into()) || machine.objection(&place, false).is_some() {
            return Err(Unreadable::Outside);
        }
        let storage: &Storage = match place.home {
            Home::Object(object) => &object.storage,
            Home::Shared { rank, variable } => &machine.block.cluster.shared[rank as usize][variable as usize],
            Home::Local { .. } => machine.block.local.as_ref().ok_or(Unreadable::Outside)?,
            Home::Params => {
                let bytes = &machine.context.launch.arguments[offset as usize..][..size as usize];
                return Ok(bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)));
            }
        };
        // Threads' local memory is interleaved in pieces of at least a word.
        let piece = if size.is_power_of_two() && offset.is_multiple_of(size.into()) { size.min(WORD) } else { 1 };
        let mut bits = 0;
        for start in (0..size).step_by(piece as usize) {
            let at = machine.stored_at(&place, lane, offset + u64::from(start));
            if storage.has_unwritten(at..at + u64::from(piece)) {
                return Err(Unreadable::Unwritten);
            }
            bits |= storage.get(at, piece) << (start * 8);
        }
        Ok(bits)
    }
}
