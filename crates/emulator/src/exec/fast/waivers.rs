//! Remembers which plain reads the observer has no need to see, so that it is not told of each.

use crate::code::{Memory, Op};
use crate::exec::Machine;
use crate::exec::places::{Held, Home, Place};
use crate::lanes::Affine;
use crate::{Object, ObjectKind, Shortcut, Strength};
use smallvec::SmallVec;

const OBJECTS: usize = 16;
const OPEN: usize = 4;
/// After a waiver, a write to the variable before the next barrier costs a second run. So it is asked for only after a
/// long row of reads.
const READS_BEFORE_ASKING: u32 = 16;

#[derive(Default)]
pub(in crate::exec) struct Waivers<'a> {
    /// The observer's answers, which hold for the launch, each at its object's id modulo their number.
    objects: [Option<(u64, bool)>; OBJECTS],
    /// A bit for each of the first shared variables, which holds until the next barrier.
    shared: u64,
    shared_reads: u32,
    /// Places from which all threads have loaded one address unseen, since the last barrier.
    open: SmallVec<[Open<'a>; OPEN]>,
}

struct Open<'a> {
    base: u64,
    /// That is a 32-bit address in shared memory.
    is_shared: bool,
    object: Option<&'a Object>,
    storage: Held<'a>,
}

impl Waivers<'_> {
    #[inline]
    pub fn end_interval(&mut self) {
        (self.shared, self.shared_reads) = (0, 0);
        if !self.open.is_empty() {
            self.open.retain(|open| open.object.is_some());
        }
    }

    /// Whether a read is known to be waived.
    #[inline(always)]
    pub fn covers(&self, place: &Place, memory: &Memory) -> bool {
        memory.order.strength == Strength::Plain
            && match place.home {
                Home::Object(object) => self.objects[object.id() as usize % OBJECTS] == Some((object.id(), true)),
                Home::Shared { variable, .. } => self.shared.unbounded_shr(variable) & 1 == 1,
                Home::Local { .. } | Home::Params => false,
            }
    }
}

impl<'a> Machine<'a> {
    /// Whether the observer need not see a read. It is asked now and then.
    #[inline(always)]
    pub(in crate::exec) fn is_waived(&mut self, op: &Op, memory: &Memory, place: &Place<'a>) -> bool {
        self.fast.waivers.covers(place, memory) || self.ask_for_waiver(op, memory, place)
    }

    #[inline]
    fn ask_for_waiver(&mut self, op: &Op, memory: &Memory, place: &Place<'a>) -> bool {
        let (waivers, Some(observer)) = (&mut self.fast.waivers, &mut self.observer) else { return true };
        let is_granted = match place.home {
            _ if memory.order.strength != Strength::Plain || self.context.options.exact => false,
            Home::Object(object) => {
                let answer = &mut waivers.objects[object.id() as usize % OBJECTS];
                answer.is_none_or(|(id, _)| id != object.id())
                    && answer.insert((object.id(), observer.waives_reads(object, op.site))).1
            }
            Home::Shared { variable, .. } => {
                waivers.shared_reads = waivers.shared_reads.wrapping_add(1);
                // Several variables may be read in turn, so it asks a few times in a row.
                let is_due =
                    waivers.shared_reads >= READS_BEFORE_ASKING && waivers.shared_reads % READS_BEFORE_ASKING < 4;
                let is_granted = is_due && observer.waives_shared_reads(variable);
                waivers.shared |= u64::from(is_granted).unbounded_shl(variable);
                is_granted
            }
            Home::Local { .. } | Home::Params => false,
        };
        if is_granted {
            self.harvest.shortcuts.note(Shortcut::Waiver);
        }
        is_granted
    }

    /// Whether a read concerns no one but its threads.
    #[inline(always)]
    fn is_unseen(&self, place: &Place, memory: &Memory) -> bool {
        let is_plain =
            || memory.order.strength == Strength::Plain && place.region().is_some() && !self.context.options.exact;
        !self.clustered && (self.fast.waivers.covers(place, memory) || self.observer.is_none() && is_plain())
    }

    /// Makes a load of one address for all threads, if it is waived and plainly good.
    #[inline(never)]
    pub(in crate::exec) fn load_unseen(&mut self, op: &Op, memory: &Memory, address: u64) -> bool {
        let address = address.wrapping_add_signed(memory.displacement);
        let (address, size) = (if memory.shared { address as u32 as u64 } else { address }, u64::from(memory.size));
        if self.block.watched || address & (size - 1) != 0 || memory.order.strength != Strength::Plain {
            return false;
        }
        let holds =
            |open: &&Open| open.is_shared == memory.shared && address.wrapping_sub(open.base) < open.storage.len();
        let Some(open) = self.fast.waivers.open.iter().find(holds) else {
            self.open_place(memory, address);
            return false;
        };
        let (offset, bytes) = (address - open.base, memory.element.bytes());
        if offset + size > open.storage.len()
            || self.context.options.uninit && !open.storage.starts_written(offset + size)
        {
            return false;
        } else if let Some(object) = open.object {
            self.fast.tallies.hand_in(object);
        }
        let block = &mut self.block;
        for (&reg, index) in op.outputs.iter().zip(0..) {
            let value = memory.element.extend(open.storage.get(offset + u64::from(index * bytes), bytes));
            let keep = block.keeps(reg);
            block.frame.registers.set(reg, Affine::uniform(value), &block.active, keep);
        }
        true
    }

    #[inline(never)]
    fn open_place(&mut self, memory: &Memory, address: u64) {
        let Some(place) = self.resolve(address, memory.shared).filter(|place| self.is_unseen(place, memory)) else {
            return;
        };
        let object = if let Home::Object(object) = place.home { Some(&**object) } else { None };
        // Only a block of the heap can be freed while the launch runs.
        if self.objection(&place, false).is_none() && object.is_none_or(|object| object.kind() != ObjectKind::Heap) {
            let open = Open { base: place.base, is_shared: memory.shared, object, storage: self.storage_of(&place) };
            self.fast.waivers.open.truncate(OPEN - 1);
            self.fast.waivers.open.insert(0, open);
        }
    }
}
