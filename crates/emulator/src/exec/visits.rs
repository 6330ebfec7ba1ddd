//! Accesses to the shared memory of another block of the cluster, which must not end before them.
//!
//! An access after the owner's end is caught where it is made. This catches one that came in time only by luck: the
//! owner ends without having passed a cluster barrier since. In a kernel that polls, an atomic or volatile write of the
//! visitor is taken to tell the owner instead.

use super::Machine;
use super::access::kind_of;
use super::places::Place;
use crate::code::{Memory, Op};
use crate::collect::{Entry, Key};
use crate::{AccessKind, Fault, FaultKind, MemoryFault, Pattern, Problem, Strength};

pub(super) struct Visit {
    visitor: u32,
    owner: u32,
    /// Of the cluster barrier.
    generation: u64,
    coordinates: [u32; 3],
    entry: Entry,
}

impl<'a> Machine<'a> {
    /// Called for each access in a launch with clusters. `owner` is the rank whose shared memory it is in, if any.
    #[inline(never)]
    pub(super) fn note_visit(
        &mut self,
        op: &Op,
        memory: &Memory,
        (place, owner): (&Place<'a>, Option<u32>),
        pattern: &Pattern,
    ) {
        let (cluster, visitor) = (self.block.cluster.clone(), self.block.id.rank);
        let (mut visits, generation) = (cluster.visits.borrow_mut(), cluster.generation.get());
        let is_strong = matches!(memory.order.strength, Strength::Atomic | Strength::Volatile);
        if self.program.polls && is_strong && kind_of(op) != AccessKind::Read {
            return visits.retain(|visit| visit.visitor != visitor);
        }
        let is_known =
            |visit: &Visit, owner| (visit.visitor, visit.owner, visit.generation) == (visitor, owner, generation);
        let Some(owner) = owner.filter(|&owner| owner != visitor && !visits.iter().any(|visit| is_known(visit, owner)))
        else {
            return;
        };
        let lane = pattern.lanes().first();
        let offset = pattern.offset(lane) as i64;
        let kind = FaultKind::Memory(MemoryFault {
            problem: Problem::OutOfScope,
            access: kind_of(op),
            size: memory.size,
            address: place.base + offset as u64,
            target: Some(self.target(place)),
            offset,
            reach: offset..offset + i64::from(memory.size),
            argument_offset: None,
            tensor_map: None,
        });
        let entry = Entry {
            key: Key::Memory { problem: Problem::OutOfScope, target: place.identity(), before: false },
            fault: Fault { kind, stack: self.stack(op), thread: self.thread(lane), spread: Default::default() },
            turn: (self.block.turn, self.block.faults.len()),
            lanes: pattern.lanes().clone(),
        };
        visits.push(Visit { visitor, owner, generation, coordinates: self.block.coordinates, entry });
    }

    /// The block has passed the cluster barrier.
    pub(super) fn forgive_visits(&self) {
        let (cluster, rank) = (&self.block.cluster, self.block.id.rank);
        cluster.visits.borrow_mut().retain(|visit| visit.owner != rank || visit.generation == cluster.generation.get());
    }

    /// The block has ended.
    pub(super) fn report_visits(&mut self) {
        let rank = self.block.id.rank;
        for visit in self.block.cluster.visits.borrow_mut().extract_if(.., |visit| visit.owner == rank) {
            self.harvest.faults.add_block(visit.entry, visit.coordinates, self.geometry);
        }
    }
}
