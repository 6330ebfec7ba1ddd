//! Runs blocks by a recorded plan.

use super::plan::{Compute, DataStep, Fixed, IndexStep, Piece, Plan, Transfer};
use super::stretch::{Stretch, in_block};
use crate::code::Code;
use crate::exec::Machine;
use crate::exec::places::{Held, Home, Place};
use crate::lanes::{Affine, Located, Registers};
use crate::memory::Storage;
use crate::{Pattern, Stripe, Sync};
use std::ops::Range;

/// A plan made ready to run.
pub(in crate::exec) struct Follower<'a, 'p> {
    plan: &'p Plan,
    registers: Registers,
    /// By transfer. Those that are not settled change from block to block.
    targets: Vec<Option<(Place<'a>, Held<'a>, Pattern<'p>)>>,
    /// The global transfers of a block that followed the plan and had no conflict. Empty until there is one.
    model: Vec<Model>,
}

struct Model {
    transfer: usize,
    base: u64,
    stripe: Option<Stripe>,
    /// The first entry with the same object.
    leader: usize,
}

impl Follower<'_, '_> {
    fn adopt_model(&mut self) {
        let global =
            self.plan.transfers.iter().zip(&self.targets).enumerate().filter(|(_, (transfer, _))| !transfer.settled);
        for (transfer, (place, _, pattern)) in global.filter_map(|(index, (_, target))| Some((index, target.as_ref()?)))
        {
            let leader = self.model.iter().position(|model| model.base == place.base).unwrap_or(self.model.len());
            self.model.push(Model { transfer, base: place.base, stripe: Stripe::of(pattern), leader });
        }
    }

    /// Whether each object's transfers are the model's, all moved by one distance.
    fn is_congruent(&self) -> bool {
        let moved = |model: &Model| {
            let (place, _, pattern) = self.targets[model.transfer].as_ref()?;
            Stripe::of(pattern)?.shift_from(model.stripe?).filter(|_| place.base == model.base)
        };
        !self.model.is_empty()
            && self
                .model
                .iter()
                .all(|model| moved(model).is_some_and(|by| Some(by) == moved(&self.model[model.leader])))
    }
}

#[inline(always)]
fn compute(plan: &Plan, registers: &mut Registers, step: &Compute) {
    let (lanes, extent) = &plan.sets[step.set];
    registers.compute(step.op, &step.regs, lanes, extent, step.keep);
}

#[inline(always)]
fn load(registers: &mut Registers, piece: &Piece, storage: &Storage, pattern: &Pattern) {
    let &Piece { reg, element, delta, keep, .. } = piece;
    if pattern.is_broadcast() && !keep {
        let value = storage.get(pattern.span().start + u64::from(delta), element.bytes());
        registers.reset(reg, Affine::uniform(element.extend(value)));
    } else {
        registers.open(reg, keep);
        registers.load(reg, element, storage, pattern, delta);
    }
}

/// Blocks tend to walk through memory in even steps, but leave too long between accesses for the processor to notice.
#[inline]
fn prefetch_next(storage: &Storage, last: Range<u64>, now: Range<u64>) {
    const DENSE_BYTES: u64 = 2048;
    let step = now.start.wrapping_sub(last.start);
    if now.end - now.start <= DENSE_BYTES && step != 0 {
        storage.prefetch(now.start.wrapping_add(step)..now.end.wrapping_add(step));
    }
}

impl<'a: 'p, 'p> Machine<'a> {
    /// `scratch` holds the offsets of irregular transfers. `None` if a settled one spans several objects.
    pub(in crate::exec) fn follower(
        &mut self,
        plan: &'p Plan,
        scratch: &'p mut Vec<Option<Box<Located>>>,
    ) -> Option<Follower<'a, 'p>> {
        let mut registers = Registers::new(&plan.classes, self.geometry.clone());
        for (reg, value) in &plan.fixed {
            match value {
                Fixed::Affine(value) => registers.reset(*reg, *value),
                Fixed::Lanes(values) => {
                    registers.open(*reg, false);
                    values.iter().enumerate().for_each(|(lane, &value)| registers.put(*reg, lane, value));
                }
            }
        }
        scratch.resize_with(plan.transfers.len(), || None);
        let mut targets = Vec::new();
        for (Transfer { op, memory, set, settled, .. }, located) in plan.transfers.iter().zip(scratch) {
            let (lanes, extent) = &plan.sets[*set];
            let mut target = registers
                .affine(op.regs[1])
                .filter(|_| *settled)
                .and_then(|address| self.strided(op, memory, address, lanes, extent));
            if *settled && target.is_none() {
                let place = self.resolve(
                    registers.get(op.regs[1], lanes.first()).wrapping_add_signed(memory.displacement),
                    memory.shared,
                )?;
                let located = located.insert(Box::default());
                registers.locate(
                    (op.regs[1], memory.displacement),
                    (place.base, 0..place.size),
                    memory.size,
                    lanes,
                    located,
                );
                target =
                    Some((place, Some(located.pattern(self.geometry)).filter(|pattern| pattern.lanes() == lanes)?));
            }
            targets.push(target.map(|(place, pattern)| (place, self.storage_of(&place), pattern.measured())));
        }
        Some(Follower { plan, registers, targets, model: Vec::new() })
    }

    /// Runs the block if it fits the plan. If not, nothing has happened.
    #[inline(never)]
    pub(in crate::exec) fn follow(&mut self, follower: &mut Follower<'a, 'p>) -> bool {
        self.fit(follower).map(|()| self.run_data(follower)).is_some()
    }

    /// A stretch that starts at the current block.
    pub(in crate::exec) fn stretch(&self, follower: &Follower<'a, 'p>, limit: u64) -> Option<Stretch<'a, 'p>> {
        self.find_stretch(follower.plan, &follower.registers, limit)
    }

    /// Runs a stretch's block. They must come in order. Returns whether it was congruent.
    pub(in crate::exec) fn follow_in(
        &mut self,
        follower: &mut Follower<'a, 'p>,
        stretch: &Stretch<'a, 'p>,
        block: u64,
    ) -> bool {
        stretch.values.iter().for_each(|&(reg, value)| follower.registers.reset(reg, in_block(value, block)));
        for walk in &stretch.walks {
            match &mut follower.targets[walk.transfer] {
                Some((_, storage, pattern)) if block > 0 => {
                    let last = pattern.span();
                    pattern.move_by(walk.step);
                    prefetch_next(storage, last, pattern.span());
                }
                target => *target = Some((walk.place, Held::Borrowed(&walk.object.storage), walk.pattern.clone())),
            }
        }
        self.run_data(follower)
    }

    /// Returns whether the block was congruent.
    #[inline(never)]
    fn run_data(&mut self, follower: &mut Follower<'a, 'p>) -> bool {
        self.block.interval = None;
        if let Some(observer) = &mut self.observer {
            observer.enter(self.block.id);
            (self.fast.congruent, self.fast.judged_by_value) = (follower.is_congruent(), false);
        }
        std::mem::swap(&mut self.block.frame.registers, &mut follower.registers);
        let plan = follower.plan;
        self.block.kept = 0;
        for step in &plan.data {
            match step {
                DataStep::Compute(step) => compute(plan, &mut self.block.frame.registers, step),
                DataStep::Transfer(index) => {
                    if let Some(target) = &follower.targets[*index] {
                        self.transfer(&plan.transfers[*index], target);
                    }
                }
                DataStep::Load(piece) => {
                    if let Some((_, storage, pattern)) = &follower.targets[piece.transfer] {
                        load(&mut self.block.frame.registers, piece, storage, pattern);
                    }
                }
                &DataStep::Store(Piece { transfer, reg, element, delta, .. }) => {
                    if let Some((_, storage, pattern)) = &follower.targets[transfer] {
                        self.block.frame.registers.store(reg, element, storage, pattern, delta);
                    }
                }
                DataStep::Barrier => self.announce(&Sync::Barrier),
                DataStep::Other { op, set } => {
                    self.block.activate(&plan.sets[*set].0, self.geometry);
                    self.block.alive.clone_from(&plan.sets[*set].0);
                    match op.code {
                        Code::Scalar(ref scalar) => self.lane_by_lane(op, scalar),
                        Code::Screen => self.screen(op),
                        Code::Collective(kind) => _ = self.collective(op, kind),
                        _ => {}
                    }
                }
            }
        }
        std::mem::swap(&mut self.block.frame.registers, &mut follower.registers);
        let congruent = std::mem::take(&mut self.fast.congruent);
        if !congruent && follower.model.is_empty() && !self.fast.judged_by_value && self.block.faults.is_empty() {
            follower.adopt_model();
        }
        congruent
    }

    #[inline(never)]
    fn fit(&mut self, follower: &mut Follower<'a, 'p>) -> Option<()> {
        let (plan, registers) = (follower.plan, &mut follower.registers);
        for step in &plan.index {
            match step {
                IndexStep::Compute(step) => compute(plan, registers, step),
                &IndexStep::BlockIndex { reg, axis } => registers.reset(reg, self.block_index(axis)),
                IndexStep::Guard { reg, set, taken } => {
                    let lanes = &plan.sets[*set].0;
                    let same = match registers.uniform(*reg) {
                        Some(0) => taken.is_empty(),
                        Some(_) => **taken == *lanes,
                        None => {
                            let flags = registers.flags(*reg, lanes.warp_bits());
                            lanes.warps().all(|warp| flags[warp] & lanes.word(warp) == taken.word(warp))
                        }
                    };
                    same.then_some(())?;
                }
                &IndexStep::Locate(index) => {
                    let Transfer { op, memory, set, .. } = &plan.transfers[index];
                    let (lanes, extent) = &plan.sets[*set];
                    let (place, pattern) = self.strided(op, memory, registers.affine(op.regs[1])?, lanes, extent)?;
                    let Home::Object(object) = place.home else { return None };
                    if !matches!(op.code, Code::Store(_)) && self.meets_unwritten(&place, &object.storage, &pattern) {
                        return None;
                    }
                    if let Some((_, _, last)) = &follower.targets[index] {
                        prefetch_next(&object.storage, last.span(), pattern.span());
                    }
                    follower.targets[index] = Some((place, Held::Borrowed(&object.storage), pattern));
                }
            }
        }
        Some(())
    }

    #[inline(always)]
    fn transfer(&mut self, transfer: &Transfer, (place, _, pattern): &(Place<'a>, Held, Pattern)) {
        let (Transfer { op, memory, keep, .. }, registers) = (transfer, &mut self.block.frame.registers);
        let is_unseen = self.observer.is_none() || self.fast.waivers.covers(place, memory);
        if let (Code::Load(_), Home::Object(object), true) = (&op.code, place.home, is_unseen) {
            // The index part has seen that the bytes are written.
            self.fast.tallies.hand_in(object);
            if op.outputs.len() > 1 && !pattern.is_broadcast() {
                op.outputs.iter().for_each(|&reg| _ = registers.open(reg, *keep));
                return registers.transfer_all(true, &op.outputs, memory.element, (&object.storage, pattern));
            }
            for (&reg, index) in op.outputs.iter().zip(0..) {
                let (element, keep) = (memory.element, *keep);
                let piece = Piece { transfer: 0, reg, element, delta: index * element.bytes(), keep };
                load(registers, &piece, &object.storage, pattern);
            }
            return;
        }
        if *keep {
            op.outputs.iter().for_each(|&reg| _ = registers.open(reg, true));
        }
        self.perform_apart(op, memory, place, pattern, !keep);
    }
}
