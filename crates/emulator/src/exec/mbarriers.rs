//! Tells the observer of the phases of mbarriers, and keeps what a wait that never ends needs for its report.

use super::Machine;
use super::block::Block;
use super::places::{Home, Place};
use crate::code::{MbarrierState, MbarrierStep, Op};
use crate::lanes::{Class, Reg};
use crate::{LaneSet, Mbarrier, PhaseEvent, Stack, StalledMbarrier, Sync, Target};

/// What has happened to an mbarrier in its current phase.
#[derive(Default)]
pub(super) struct Phase {
    parity: u64,
    expected_bytes: u64,
    sent_bytes: u64,
    initialized_at: Option<Stack>,
    expected_at: Option<Stack>,
    awaited_at: Option<Stack>,
}

impl Phase {
    fn reach(&mut self, parity: u64) {
        if parity != self.parity {
            *self = Phase { parity, initialized_at: self.initialized_at.take(), ..Phase::default() };
        }
    }
}

pub(super) fn mbarrier_in(place: &Place, address: u64) -> Option<Mbarrier> {
    let Home::Shared { rank, variable } = place.home else { return None };
    let offset = address.wrapping_sub(place.base);
    (offset.is_multiple_of(8) && offset.saturating_add(8) <= place.size).then_some(Mbarrier { rank, variable, offset })
}

impl<'a> Machine<'a> {
    /// A narrow address is one in shared memory.
    pub(super) fn is_shared_address(&self, reg: Reg) -> bool {
        self.block.frame.registers.class(reg) == Class::Narrow
    }

    pub(super) fn mbarrier_step(&mut self, op: &Op, step: MbarrierStep) {
        for (address, lanes) in self.partition(op.inputs[0]) {
            let place = self.resolve(address, self.is_shared_address(op.inputs[0]));
            // The access before this has reported any other address.
            let Some(barrier) = place.and_then(|place| mbarrier_in(&place, address)) else { continue };
            let registers = &self.block.frame.registers;
            let parity_of = |lane| MbarrierState::of(registers.get(op.inputs[1], lane)).phase;
            let first = parity_of(lanes.first());
            // The phase may have ended among the lanes.
            let parts = [first, first ^ 1].map(|parity| (parity, lanes.filter(|lane| parity_of(lane) == parity)));
            for (parity, lanes) in parts.iter().filter(|(_, lanes)| !lanes.is_empty()) {
                self.step_in_phase(op, step, (barrier, *parity), lanes);
            }
        }
    }

    fn step_in_phase(&mut self, op: &Op, step: MbarrierStep, (barrier, parity): (Mbarrier, u64), lanes: &LaneSet) {
        let (cluster, registers) = (self.block.cluster.clone(), &self.block.frame.registers);
        let number = |lane| registers.get(op.inputs[2], lane);
        let mut phases = cluster.phases.borrow_mut();
        let phase = phases.entry(barrier).or_default();
        phase.reach(parity);
        let (event, lanes) = match step {
            MbarrierStep::Init => return *phase = Phase { initialized_at: Some(self.stack(op)), ..Phase::default() },
            MbarrierStep::Arrive { releases } => {
                let bytes: u64 = lanes.iter().map(number).sum();
                if bytes > 0 {
                    (phase.expected_bytes, phase.expected_at) = (phase.expected_bytes + bytes, Some(self.stack(op)));
                }
                (PhaseEvent::Arrive, lanes.filter(|_| releases))
            }
            MbarrierStep::Complete => {
                phase.sent_bytes += lanes.iter().map(number).sum::<u64>();
                (PhaseEvent::Arrive, lanes.clone())
            }
            MbarrierStep::Poll => {
                let passing = lanes.filter(|lane| number(lane) != 0);
                if passing != *lanes {
                    phase.awaited_at.get_or_insert_with(|| self.stack(op));
                }
                (PhaseEvent::Pass, passing)
            }
        };
        if !lanes.is_empty() {
            self.announce(&Sync::Phase { lanes: &lanes, barrier, parity, event, site: op.site });
        }
    }

    /// Counts the bytes of a copy or remote store as having come.
    pub(super) fn complete_bytes(&mut self, op: &Op, lanes: &LaneSet, barrier: Mbarrier, bytes: u64) {
        let cluster = self.block.cluster.clone();
        let storage = &cluster.shared[barrier.rank as usize][barrier.variable as usize];
        let old = storage.update(barrier.offset, 8, |old| MbarrierState::of(old).after(0, bytes.wrapping_neg()));
        let (parity, mut phases) = (MbarrierState::of(old).phase, cluster.phases.borrow_mut());
        let phase = phases.entry(barrier).or_default();
        phase.reach(parity);
        phase.sent_bytes += bytes;
        self.announce(&Sync::Phase { lanes, barrier, parity, event: PhaseEvent::Complete, site: op.site });
    }

    /// The mbarriers of a block's cluster for whose current phase some thread has waited.
    pub(super) fn stalled_mbarriers(&self, block: &Block) -> Vec<StalledMbarrier> {
        let phases = block.cluster.phases.borrow();
        let mut sorted: Vec<_> = phases.iter().collect();
        sorted.sort_by_key(|(barrier, _)| **barrier);
        let stalled = sorted.into_iter().filter_map(|(barrier, phase)| {
            let storage = &block.cluster.shared[barrier.rank as usize][barrier.variable as usize];
            let (state, variable) =
                (MbarrierState::of(storage.get(barrier.offset, 8)), &self.program.shared[barrier.variable as usize]);
            Some(StalledMbarrier {
                target: Target::Shared {
                    name: variable.name.clone(),
                    bytes: storage.len(),
                    dynamic: variable.bytes.is_none(),
                },
                offset: barrier.offset,
                awaited_at: phase.awaited_at.clone().filter(|_| phase.parity == state.phase)?,
                initialized_at: phase.initialized_at.clone(),
                expected_at: phase.expected_at.clone(),
                expected_arrivals: state.expected,
                arrivals: state.expected.saturating_sub(state.pending),
                expected_bytes: phase.expected_bytes,
                sent_bytes: phase.sent_bytes,
            })
        });
        stalled.collect()
    }
}
