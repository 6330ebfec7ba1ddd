//! Proves in one pass that many blocks in a row fit a plan.
//!
//! A block of one row has no use for the `dy` of affine values. With the block's number in its place, the rules that
//! hold for all threads of a block hold for all blocks of a stretch.

use super::plan::{IndexStep, Plan, Transfer};
use crate::code::Code;
use crate::exec::Machine;
use crate::exec::places::{Home, Place};
use crate::lanes::{Affine, Extent, Reg, Registers};
use crate::{Gang, Object, Pattern};

/// A shorter one does not pay for its proof.
const FEWEST_BLOCKS: u64 = 8;

pub(in crate::exec) struct Stretch<'a, 'p> {
    pub blocks: u64,
    /// The index registers, with `dy` as the change from block to block.
    pub values: Vec<(Reg, Affine)>,
    pub walks: Vec<MovingTransfer<'a, 'p>>,
}

/// A transfer of the first block, and how far it moves with each further one.
pub(in crate::exec) struct MovingTransfer<'a, 'p> {
    pub transfer: usize,
    pub object: &'a Object,
    pub place: Place<'a>,
    pub pattern: Pattern<'p>,
    pub step: i64,
}

pub(in crate::exec) fn in_block(value: Affine, block: u64) -> Affine {
    Affine { base: value.at([0, block as i64, 0]), dy: 0, ..value }
}

impl<'a> Stretch<'a, '_> {
    /// Each object's step, if all its transfers agree on one.
    pub fn steps(&self) -> Option<Vec<(&'a Object, i64)>> {
        let mut steps: Vec<_> = self.walks.iter().map(|walk| (walk.object, walk.step)).collect();
        steps.sort_unstable_by_key(|&(object, step)| (object.id(), step));
        steps.dedup_by_key(|&mut (object, step)| (object.id(), step));
        steps.is_sorted_by(|(a, _), (b, _)| a.id() < b.id()).then_some(steps)
    }
}

impl<'a: 'p, 'p> Machine<'a> {
    /// A stretch from the current block on, of at most `limit` blocks. `fixed` has the plan's fixed registers.
    pub(in crate::exec) fn find_stretch(
        &self,
        plan: &'p Plan,
        fixed: &Registers,
        limit: u64,
    ) -> Option<Stretch<'a, 'p>> {
        let is_one_row = self.geometry.width() as usize == self.geometry.threads;
        let limit = limit.min((self.whole_in_row() - self.block.coordinates[0]).into());
        (is_one_row && limit >= FEWEST_BLOCKS && self.context.options.seed == 0).then_some(())?;
        let shortest = self.prove(plan, fixed, FEWEST_BLOCKS)?;
        let mut lengths =
            std::iter::successors(Some(limit), |blocks| Some(blocks / 2).filter(|&half| half > FEWEST_BLOCKS));
        lengths.find_map(|blocks| self.prove(plan, fixed, blocks)).or(Some(shortest))
    }

    fn prove(&self, plan: &'p Plan, fixed: &Registers, blocks: u64) -> Option<Stretch<'a, 'p>> {
        let mut stretch = Stretch { blocks, values: Vec::new(), walks: Vec::new() };
        for step in &plan.index {
            // Index registers are numbered in the order in which they are written.
            let value = |reg: Reg| match stretch.values.binary_search_by_key(&reg, |(known, _)| *known) {
                Ok(index) => Some(stretch.values[index].1),
                Err(_) => fixed.affine(reg),
            };
            match step {
                &IndexStep::BlockIndex { reg, axis } => {
                    let step = self.context.options.gang.map_or(1, Gang::size) as i64;
                    stretch
                        .values
                        .push((reg, Affine { dy: if axis == 0 { step } else { 0 }, ..self.block_index(axis) }));
                }
                IndexStep::Compute(step) if step.keep => return None,
                IndexStep::Compute(step) => {
                    let (op, [a, b, c]) = (step.op, [value(step.regs[1])?, value(step.regs[2])?, value(step.regs[3])?]);
                    let result = if a.is_uniform() && b.is_uniform() && c.is_uniform() {
                        Affine::uniform((op.scalar)(a.base, b.base, c.base))
                    } else {
                        let extent = Extent { down: blocks as i64 - 1, ..plan.sets[step.set].1 };
                        op.rule.apply([&a, &b, &c], op.sources[0]?, &extent)?
                    };
                    stretch.values.push((step.regs[0], result.wrapped(op.result)));
                }
                IndexStep::Guard { reg, set, taken } => {
                    let holds = value(*reg).filter(Affine::is_uniform)?.base != 0;
                    (if holds { **taken == plan.sets[*set].0 } else { taken.is_empty() }).then_some(())?;
                }
                &IndexStep::Locate(transfer) => {
                    let address = value(plan.transfers[transfer].op.regs[1])?;
                    stretch.walks.push(self.walk(plan, transfer, address, blocks)?);
                }
            }
        }
        Some(stretch)
    }

    /// If the first and the last block are within one object, so are those between.
    fn walk(&self, plan: &'p Plan, transfer: usize, address: Affine, blocks: u64) -> Option<MovingTransfer<'a, 'p>> {
        let Transfer { op, memory, set, .. } = &plan.transfers[transfer];
        let (lanes, extent) = &plan.sets[*set];
        let (place, pattern) = self.strided(op, memory, in_block(address, 0), lanes, extent)?;
        let (last_place, last) = self.strided(op, memory, in_block(address, blocks - 1), lanes, extent)?;
        let (Home::Object(object), step) = (place.home, address.dy) else { return None };
        let is_even = step.unsigned_abs() <= place.size && step % i64::from(memory.size) == 0;
        let needs_written = self.follows_unwritten(&place) && !matches!(op.code, Code::Store(_));
        let is_written = !needs_written || pattern.span().end.max(last.span().end) <= object.storage.written_prefix();
        (last_place.base == place.base && is_even && is_written).then(|| MovingTransfer {
            transfer,
            object,
            place,
            pattern: pattern.measured(),
            step,
        })
    }
}
