//! The loop that runs a group's operations, and its branches.

use super::Machine;
use super::schedule::State;
use crate::code::{Code, Op};
use crate::lanes::Affine;
use crate::{FaultKind, LaneSet, Stop, Sync};
use std::rc::Rc;

impl<'a> Machine<'a> {
    /// Runs the active threads until they wait, end, or have to let others catch up.
    pub(super) fn interpret(&mut self) {
        let (ops, mut pc) = (&self.block.frame.function.ops[..], self.block.pc);
        loop {
            if pc >= self.block.rendezvous {
                return self.block.park_active(pc, State::Ready);
            }
            let op = &ops[pc];
            if self.block.watched {
                let Some(has_run) = self.watch(op) else { return };
                if has_run {
                    pc += 1;
                    continue;
                }
            }
            // Kept apart from the rest, which would make it one more jump through a table.
            if let Code::Lane(lane) = *std::hint::black_box(&op.code) {
                let block = &mut self.block;
                let keep = block.keeps(op.regs[0]);
                block.frame.registers.compute(lane, &op.regs, &block.active, &block.extent, keep);
                pc += 1;
                continue;
            }
            let target = match &op.code {
                Code::Load(memory) | Code::Store(memory) | Code::Atomic(memory, _) => {
                    if !self.access(op, memory) {
                        return;
                    }
                    pc += 1;
                    continue;
                }
                &Code::Jump(target) => target as usize,
                &Code::Branch { if_true, if_false } => self.branch(op, if_true as usize, if_false as usize),
                _ => {
                    self.block.pc = pc;
                    if !self.perform_other(op) {
                        return;
                    }
                    pc += 1;
                    continue;
                }
            };
            if target <= pc {
                let (last, rounds) = self.block.streak;
                self.block.streak = (target, if last == target { rounds.saturating_add(1) } else { 1 });
                if self.is_spinning() {
                    return self.block.park_active(target, State::Asleep);
                }
            }
            pc = target;
        }
    }

    /// Returns where the threads that go on running go. Those that go further wait there.
    #[inline]
    fn branch(&mut self, op: &Op, if_true: usize, if_false: usize) -> usize {
        let block = &mut self.block;
        if let Some(condition) = block.frame.registers.uniform(op.regs[1]) {
            return if condition != 0 { if_true } else { if_false };
        }
        let (near, far, flip) = if if_true < if_false { (if_true, if_false, u32::MAX) } else { (if_false, if_true, 0) };
        let flags = block.frame.registers.flags(op.regs[1], block.active.warp_bits());
        let (mut gone, active) = (LaneSet::default(), Rc::make_mut(&mut block.active));
        if let Some(all_went) = active.split(flags, flip, &mut gone) {
            return if all_went { far } else { near };
        }
        block.extent = self.geometry.extent(active);
        block.park(&gone, far, State::Ready);
        block.keep_for(block.frame.id, block.frame.function.ops[far].segment);
        block.rendezvous = block.rendezvous.min(far);
        near
    }

    /// Returns whether the active threads go on with the next operation.
    #[inline]
    pub(super) fn perform_other(&mut self, op: &'a Op) -> bool {
        match &op.code {
            &Code::Argument { offset, element } => {
                let mut bytes = [0; 8];
                let given = self.context.launch.arguments.get(offset as usize..).unwrap_or_default();
                let value = match given.first_chunk() {
                    Some(eight) => u64::from_le_bytes(*eight),
                    None => {
                        bytes[..given.len()].copy_from_slice(given);
                        u64::from_le_bytes(bytes)
                    }
                };
                self.set(op, Affine::uniform(element.extend(value & u64::MAX >> (64 - element.bytes() * 8))));
            }
            &Code::Special(special) => self.special(op, special),
            Code::Screen => self.screen(op),
            &Code::Barrier(barrier) => return self.barrier(op, barrier),
            &Code::Loop(number) => return !self.run_natively(number),
            Code::Exit => {
                self.end_threads(&self.block.active.clone());
                return false;
            }
            _ => return self.perform_rare(op),
        }
        true
    }

    #[inline(never)]
    fn perform_rare(&mut self, op: &'a Op) -> bool {
        let active = self.block.active.clone();
        match &op.code {
            Code::Scalar(scalar) => self.lane_by_lane(op, scalar),
            &Code::FrameAddress { array } => {
                let base = crate::address::frame_base(array as usize, self.block.frame.depth);
                self.set(op, Affine::uniform(base + self.program.arrays[array as usize].offset));
            }
            &Code::Fence(scope) => self.announce(&Sync::Fence(&active, scope)),
            Code::AwaitPrimary => self.announce(&Sync::AwaitPrimary),
            Code::AsyncCommit => self.announce(&Sync::AsyncCommit(&active)),
            &Code::AsyncWait(left) => self.announce(&Sync::AsyncWait(&active, left)),
            Code::Asynchronous(operation) => self.asynchronous(op, operation),
            Code::GatherWarpgroup => return self.gather_warpgroups(),
            Code::Matrix(_, Some(tile)) if !self.context.options.exact => self.tile(op, tile),
            Code::Matrix(multiply, _) => self.matrix(op, &**multiply),
            Code::Texture(sample) => self.texture(op, &**sample),
            Code::Surface(surface) => self.surface(op, surface),
            &Code::ClusterArrive { releases } => self.cluster_arrive(releases),
            Code::ClusterOpen => self.cluster_open(op),
            &Code::Collective(kind) => return self.collective(op, kind),
            &Code::Intrinsic(intrinsic) => return self.intrinsic(op, intrinsic),
            _ => {
                drop(active);
                self.transfer_control(op);
                return false;
            }
        }
        true
    }

    fn transfer_control(&mut self, op: &'a Op) {
        match &op.code {
            Code::Switch(targets) => {
                let state = if self.is_spinning() { State::Asleep } else { State::Ready };
                for (index, lanes) in self.partition(op.regs[1]) {
                    match targets.get(index as usize) {
                        Some(&target) => self.block.park(&lanes, target as usize, state),
                        None => self.abort(op, &lanes, "trap", |_| FaultKind::Trap),
                    }
                }
            }
            &Code::Call(callee) => self.call(op, callee),
            Code::Return => self.return_(op),
            Code::Unsupported(what) => self.stop(Stop::Unsupported { stack: self.stack(op), what: what.to_string() }),
            _ => self.abort(op, &self.block.active.clone(), "trap", |_| FaultKind::Trap),
        }
    }

    fn count_against(&mut self, trial: crate::Trial) {
        let threads = u64::from(self.block.active.count());
        // Unwritten bits are followed thread by thread, which is slow, so a run that keeps doing that ends early.
        let followed = u64::from(self.block.tainted) * threads;
        self.harvest.operations += 1 + followed / 16;
        self.harvest.thread_operations += threads;
        self.harvest.followed += followed;
        if self.harvest.operations.max(self.harvest.followed) > trial.most_operations {
            self.stop(Stop::Interrupted(Vec::new()));
        } else if trial.ends_at_error && self.block.faults.iter().any(|entry| !entry.fault.is_tolerated()) {
            self.halt();
        }
    }

    /// Returns whether it has run the operation too, or `None` if the active threads do not go on.
    #[inline(never)]
    fn watch(&mut self, op: &'a Op) -> Option<bool> {
        if let Code::Loop(_) | Code::Screen = op.code {
            if let Code::Screen = op.code {
                self.record_op(op);
            }
            return Some(false);
        }
        if self.harvest.following.is_some() {
            self.follow_numbers(op);
        } else if self.block.tainted {
            self.propagate_taint(op);
            self.count_followed();
        }
        if self.tracer.is_some() {
            self.trace(op);
        }
        if let Some(trial) = self.context.options.trial {
            self.count_against(trial);
        }
        self.record_op(op);
        match self.detail {
            _ if self.halted => None,
            crate::Detail::Pauses => self.pause(op).then_some(false),
            crate::Detail::Operations => self.show_operation(op),
            _ => Some(false),
        }
    }
}
