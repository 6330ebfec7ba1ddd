//! Whether native code would beat the interpreter, which takes many threads at a time but pays for each operation.
//!
//! The estimates are in nanoseconds, but use no clock, so that the choice is the same in every run.

use super::arithmetic;
use crate::LaneSet;
use crate::code::{Code, Function, Memory, Op};
use crate::lanes::{Reg, Registers, Rule};
use rustc_hash::FxHashMap;

/// What a value needs of the loop's inputs to be affine itself, with a bit for each of the first inputs.
#[derive(Clone, Copy, Default)]
struct Regularity {
    affine: u64,
    uniform: u64,
}

impl Regularity {
    fn and(self, other: Self) -> Self {
        Self { affine: self.affine | other.affine, uniform: self.uniform | other.uniform }
    }

    fn meets(self, other: Self) -> bool {
        self.affine & other.affine | self.uniform & other.uniform != 0
    }
}

/// Of one round.
#[derive(Default)]
pub(crate) struct Costs {
    inputs: Vec<Reg>,
    ops: usize,
    /// By access: what its address needs to be affine.
    addresses: Vec<(Regularity, Memory)>,
    stores: bool,
    /// What the threads need to stay together.
    branches: Regularity,
    /// For one thread in native code: all but the accesses, and the longest chain that the next round waits for.
    work: f32,
    chain: f32,
}

fn nanoseconds(op: &Op) -> [f32; 2] {
    match op.code {
        Code::Lane(lane) => arithmetic::nanoseconds(lane),
        Code::Load(_) => [0.3, 5.0],
        _ => [0.3, 0.0],
    }
}

impl Costs {
    /// `inputs` are those of `lead_in`, which runs once before the rounds.
    pub(super) fn of(function: &Function, lead_in: &[Op], ops: &[Op], inputs: &[Reg]) -> Self {
        let own = |(&reg, index): (&Reg, u32)| (reg, (Regularity { affine: 1 << index, uniform: 0 }, 0.0));
        // What each register needs, and when it is ready.
        let mut known: FxHashMap<Reg, (Regularity, f32)> = inputs.iter().zip(0..u64::BITS).map(own).collect();
        let work = ops.iter().map(|op| nanoseconds(op)[0]).sum();
        let (mut costs, mut end) = (Self { inputs: inputs.into(), ops: ops.len(), work, ..Self::default() }, 0f32);
        // Later passes see what one round hands to the next.
        for ops in [lead_in, ops, ops, ops, ops] {
            costs.addresses.clear();
            costs.branches = Regularity::default();
            let start = end;
            for op in ops {
                let state = |reg: &Reg| known.get(reg).copied().unwrap_or_default();
                let mut needs = op.inputs.iter().map(|reg| state(reg).0).fold(Regularity::default(), Regularity::and);
                let ready = op.inputs.iter().map(|reg| state(reg).1).fold(0.0, f32::max) + nanoseconds(op)[1];
                costs.addresses.extend(op.code.memory().map(|memory| (state(&op.regs[1]).0, *memory)));
                costs.stores |= matches!(op.code, Code::Store(memory) if !memory.local);
                match op.code {
                    Code::Branch { .. } => costs.branches = costs.branches.and(needs),
                    Code::Lane(lane) if lane.rule != Rule::None => {}
                    _ => needs.uniform |= needs.affine,
                }
                for &reg in &op.outputs {
                    let state = known.entry(reg).or_default();
                    *state = (if reg < function.lasting { state.0.and(needs) } else { needs }, ready);
                }
                end = end.max(ready);
            }
            costs.chain = end - start;
        }
        costs
    }

    /// `saved_bytes` have to be copied first, in case the loop must be undone. With a log, `observing` is what the
    /// observer takes over a thread's round.
    pub fn favour_native(
        &self,
        (registers, lanes): (&Registers, &LaneSet),
        (saved_bytes, observing): (u64, Option<f32>),
        rounds_so_far: u32,
    ) -> bool {
        /// Of the rounds of a loop that threads leave one by one, the share that a thread takes part in.
        const UNEVEN_SHARE: f32 = 0.6;
        let (threads, warps) = (lanes.count() as f32, lanes.warp_bits().count_ones() as f32);
        let (mut interpreted, mut work) = (self.ops as f32 * (16.0 + 2.0 * warps), self.work);
        let mut lacking = Regularity::default();
        for (&reg, index) in self.inputs.iter().zip(0..u64::BITS) {
            lacking.affine |= u64::from(registers.affine(reg).is_none()) << index;
            lacking.uniform |= u64::from(registers.uniform(reg).is_none()) << index;
        }
        if !registers.geometry().has_even_rows() {
            lacking.affine = lacking.uniform;
        }
        for (needs, memory) in &self.addresses {
            // An address that no load has a part in is irregular only here and there, the more so in a large block.
            let (is_irregular, is_local) = (needs.meets(lacking), memory.local);
            let is_scattered = is_irregular && (memory.loaded || is_local);
            interpreted += match (is_scattered, is_irregular) {
                (true, _) => 150.0 + 30.0 * warps + threads * if observing.is_some() { 4.0 } else { 1.0 },
                (_, true) => 100.0 + 8.0 * warps * warps,
                _ => 100.0 + 5.0 * warps,
            };
            // Where neighbouring threads read neighbouring bytes, one thread on its own jumps from line to line.
            work += if is_scattered || is_local { 1.5 } else { 2.5 };
            work += if observing.is_some() && !is_local { 1.5 } else { 0.0 };
        }
        work += observing.unwrap_or(0.0);
        let share = if self.branches.meets(lacking) { UNEVEN_SHARE } else { 1.0 };
        let start = 400.0
            + 30.0 * self.addresses.len() as f32
            + observing.map_or(10.0, |_| if self.stores { 100.0 } else { 30.0 }) * threads
            + saved_bytes as f32 / 16.0;
        // A loop is expected to go on for as long again as it has.
        work.max(self.chain) * threads * share + start / (rounds_so_far.max(4) as f32) < interpreted
    }
}
