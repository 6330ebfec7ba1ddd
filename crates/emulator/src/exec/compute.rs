//! Operations on registers that have no vector form, and special registers.

use super::Machine;
use super::turns::position;
use crate::code::{Multiply, Op, Special};
use crate::lanes::{Affine, Class, Reg};
use crate::{Gpu, LaneSet, Shortcut, bits};

/// Time is simulated, so that runs repeat: each look at a clock finds this much gone.
const TICKS_PER_LOOK: u64 = 1000;

impl Machine<'_> {
    /// Gives the active threads the operation's one result.
    #[inline]
    pub(super) fn set(&mut self, op: &Op, value: Affine) {
        self.set_register(op.regs[0], value);
    }

    #[inline]
    pub(super) fn set_register(&mut self, reg: Reg, value: Affine) {
        let block = &mut self.block;
        let keep = block.keeps(reg);
        block.frame.registers.set(reg, value, &block.active, keep);
    }

    /// Readies the results to be written lane by lane, leaving the operands readable.
    #[inline]
    pub(super) fn open_outputs(&mut self, op: &Op) {
        for &reg in &op.outputs {
            let keep = self.block.keeps(reg) || op.inputs.contains(&reg);
            self.block.frame.registers.open(reg, keep);
        }
    }

    pub(super) fn set_each(&mut self, op: &Op, value: impl Fn(usize) -> u64) {
        self.open_outputs(op);
        let (registers, active) = (&mut self.block.frame.registers, &self.block.active);
        for warp in active.warps() {
            let mut values = [0; 32];
            bits(active.word(warp)).for_each(|lane| values[lane] = value(warp * 32 + lane));
            registers.put_warp(op.regs[0], warp, active.word(warp), &values);
        }
    }

    /// As `set_each`, a warp at a time.
    fn set_warps(&mut self, op: &Op, values: impl Fn(usize) -> [u32; 32]) {
        let reg = op.regs[0];
        if self.block.keeps(reg) || self.block.frame.registers.class(reg) != Class::Narrow {
            return self.set_each(op, |lane| values(lane / 32)[lane % 32].into());
        }
        self.open_outputs(op);
        self.block.active.warps().for_each(|warp| self.block.frame.registers.put_narrow(reg, warp, values(warp)));
    }

    /// The active threads by the value of a register.
    pub(super) fn partition(&self, reg: Reg) -> Vec<(u64, LaneSet)> {
        let (registers, active) = (&self.block.frame.registers, &*self.block.active);
        if let Some(value) = registers.uniform(reg) {
            return vec![(value, active.clone())];
        }
        let mut parts: Vec<(u64, LaneSet)> = Vec::new();
        for lane in active.iter() {
            let value = registers.get(reg, lane);
            match parts.iter_mut().find(|(known, _)| *known == value) {
                Some((_, lanes)) => lanes.insert(lane),
                None => parts.push((value, LaneSet::single(lane))),
            }
        }
        parts
    }

    pub(super) fn lane_by_lane(&mut self, op: &Op, scalar: &isa::Scalar) {
        let registers = &self.block.frame.registers;
        let uniform: [Option<u64>; 5] =
            std::array::from_fn(|index| op.inputs.get(index).map_or(Some(0), |&reg| registers.uniform(reg)));
        let mut inputs = uniform.map(Option::unwrap_or_default);
        if uniform.iter().all(Option::is_some) {
            let results = (scalar.run)(&inputs);
            return op
                .outputs
                .iter()
                .zip(results)
                .for_each(|(&reg, value)| self.set_register(reg, Affine::uniform(value)));
        }
        self.open_outputs(op);
        let (registers, active) = (&mut self.block.frame.registers, &self.block.active);
        let (mut operands, mut results) = ([[0; 32]; 5], [[0; 32]; 2]);
        for warp in active.warps() {
            operands.iter_mut().zip(&op.inputs).for_each(|(values, &reg)| *values = registers.warp(reg, warp));
            for lane in bits(active.word(warp)) {
                (0..5).for_each(|index| inputs[index] = operands[index][lane]);
                [results[0][lane], results[1][lane]] = (scalar.run)(&inputs);
            }
            op.outputs
                .iter()
                .zip(&results)
                .for_each(|(&reg, values)| registers.put_warp(reg, warp, active.word(warp), values));
        }
    }

    pub(super) fn tile(&mut self, op: &Op, tile: &crate::lanes::Tile) {
        self.open_outputs(op);
        let (registers, active) = (&mut self.block.frame.registers, &self.block.active);
        let mut operands = [[0; 32]; 10];
        for warp in active.warps() {
            for (values, &reg) in operands.iter_mut().zip(&op.inputs) {
                *values = registers.narrow(reg, active.warp_bits()).as_chunks().0[warp];
            }
            let (factors, rest) = operands.split_at_mut(tile.factors);
            let Some(sums) = rest.first_chunk_mut() else { return };
            tile.add_product(factors, sums);
            for (&reg, values) in op.outputs.iter().zip(sums) {
                match active.word(warp) {
                    u32::MAX => registers.put_narrow(reg, warp, *values),
                    some => registers.put_warp(reg, warp, some, &values.map(u64::from)),
                }
            }
        }
    }

    pub(super) fn matrix(&mut self, op: &Op, multiply: &Multiply) {
        self.open_outputs(op);
        let (registers, active) = (&mut self.block.frame.registers, &self.block.active);
        let mut results = vec![[0; 32]; op.outputs.len()];
        for warp in active.warps() {
            let operands: Vec<_> = op.inputs.iter().map(|&reg| registers.warp(reg, warp)).collect();
            multiply(&operands, &mut results);
            op.outputs
                .iter()
                .zip(&results)
                .for_each(|(&reg, values)| registers.put_warp(reg, warp, active.word(warp), values));
        }
    }

    #[inline]
    pub(super) fn special(&mut self, op: &Op, special: Special) {
        let launch = self.context.launch;
        if let Some(value) = self.context.options.gang.and_then(|gang| gang.special(special, self.block.coordinates[0]))
        {
            return self.set(op, value);
        }
        let value = match special {
            Special::Thread(axis) if launch.block[axis] == 1 => 0,
            Special::Thread(_) if self.context.options.exact => return self.rare_special(op, special),
            Special::Thread(axis) => {
                self.harvest.shortcuts.note(Shortcut::Affine);
                return self.set(op, Affine::axis(self.geometry.axis_of(axis)));
            }
            Special::BlockShape(axis) => launch.block[axis],
            Special::Block(axis) => self.block.coordinates[axis],
            Special::GridShape(axis) => launch.grid[axis],
            _ => return self.rare_special(op, special),
        };
        self.set(op, Affine::uniform(value.into()));
    }

    /// One axis of `blockIdx`.
    #[inline]
    pub(super) fn block_index(&self, axis: usize) -> Affine {
        let coordinates = self.block.coordinates;
        let of_members = self.context.options.gang.and_then(|gang| gang.special(Special::Block(axis), coordinates[0]));
        of_members.unwrap_or(Affine::uniform(coordinates[axis].into()))
    }

    #[inline(never)]
    fn rare_special(&mut self, op: &Op, special: Special) {
        let (launch, geometry, id) = (self.context.launch, self.geometry, self.block.id);
        let value = match special {
            Special::Thread(axis) => return self.set_each(op, |lane| geometry.thread_index(lane)[axis].into()),
            Special::Lane if geometry.width() == 32 && !self.context.options.exact => {
                return self.set(op, Affine::axis(0));
            }
            Special::Lane => return self.set_warps(op, |_| std::array::from_fn(|lane| lane as u32)),
            Special::Warp => return self.set_each(op, |lane| lane as u64 / 32),
            Special::LaneMask { below, this, above } => {
                let part = |wanted: bool, mask: u32| if wanted { mask } else { 0 };
                let mask = |own: u32| part(below, own - 1) | part(this, own) | part(above, !(own | (own - 1)));
                let masks = std::array::from_fn(|lane| mask(1 << lane));
                return self.set_warps(op, |_| masks);
            }
            Special::ActiveMask => {
                let active = self.block.active.clone();
                let first = active.word(active.first() / 32);
                if active.warps().any(|warp| active.word(warp) != first) {
                    return self.set_each(op, |lane| active.word(lane / 32).into());
                }
                first.into()
            }
            Special::Cluster(axis) => position(id.cluster, self.context.launch.cluster_counts())[axis].into(),
            Special::ClusterCount(axis) => self.context.launch.cluster_counts()[axis].into(),
            Special::BlockInCluster(axis) => position(id.rank.into(), self.context.launch.cluster_shape())[axis].into(),
            Special::ClusterShape(axis) => self.context.launch.cluster_shape()[axis].into(),
            Special::RankInCluster => id.rank.into(),
            Special::ClusterSize => launch.cluster_size().into(),
            Special::Multiprocessor => id.index % u64::from(Gpu::emulated().multiprocessors),
            Special::Clock => {
                self.block.clock += TICKS_PER_LOOK;
                self.block.watchdog.local_changed = true;
                self.block.clock
            }
            Special::GridWorkspace { high } => self.context.grid_workspace >> if high { 32 } else { 0 },
            Special::DynamicShared => launch.dynamic_shared.into(),
            Special::TotalShared => self.program.shared_bytes + u64::from(launch.dynamic_shared),
            Special::BlockShape(_) | Special::Block(_) | Special::GridShape(_) => return self.special(op, special),
        };
        self.set(op, Affine::uniform(value));
    }
}
