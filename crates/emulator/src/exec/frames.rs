//! Calls, returns and the ends of threads. Threads that make a call together share a frame.

use super::Machine;
use super::block::{Block, storage};
use super::schedule::State;
use super::taint::Taints;
use crate::code::{Function, Op, Program};
use crate::lanes::{Affine, Class, Reg, Registers};
use crate::{FaultKind, Geometry, LaneSet, SiteId, Stack, address};
use std::rc::Rc;

/// CUDA's limit on a thread's local memory.
const MAX_STACK_BYTES: u64 = 512 << 10;

pub(super) struct Frame<'a> {
    pub id: u32,
    /// The function's place in the program.
    pub index: u32,
    pub function: &'a Function,
    pub registers: Registers,
    pub taints: Taints,
    /// The threads that are in it, or in what it has called.
    pub lanes: LaneSet,
    /// The calling frame and the call's operation.
    pub caller: Option<(u32, usize)>,
    pub depth: u32,
    /// Where its arrays start in each thread's local memory.
    pub local_start: u64,
    /// The least that a GPU's stack would hold for the recursive calls up to here.
    recursion_bytes: u64,
}

impl<'a> Frame<'a> {
    pub fn new(program: &'a Program, index: u32, id: u32, geometry: &Rc<Geometry>) -> Box<Self> {
        let function = &program.functions[index as usize];
        let mut registers = Registers::new(&function.classes, geometry.clone());
        function.constants.iter().for_each(|&(reg, value)| registers.reset(reg, Affine::uniform(value)));
        let (taints, lanes) = Default::default();
        Box::new(Self {
            id,
            index,
            function,
            registers,
            taints,
            lanes,
            caller: None,
            depth: 0,
            local_start: 0,
            recursion_bytes: 0,
        })
    }

    fn receive(&mut self, regs: &[Reg], from: &Self, sources: &[Reg], lanes: &LaneSet, keep: bool) {
        for (&reg, &source) in regs.iter().zip(sources) {
            self.registers.copy_from(reg, &from.registers, source, lanes, keep);
            self.taints.copy_from(reg, &from.taints, source, lanes);
        }
    }
}

impl<'a> Block<'a> {
    pub fn frame_at(&self, id: u32) -> &Frame<'a> {
        self.frames[id as usize].as_deref().unwrap_or(&self.frame)
    }

    pub fn frame_at_mut(&mut self, id: u32) -> &mut Frame<'a> {
        self.frames[id as usize].as_deref_mut().unwrap_or(&mut self.frame)
    }

    #[inline]
    pub fn switch_frame(&mut self, id: u32) {
        if let Some(frame) = self.frames[id as usize].take() {
            let previous = std::mem::replace(&mut self.frame, frame);
            let id = previous.id as usize;
            self.frames[id] = Some(previous);
        }
    }

    /// A frame and its callers, each with the operation that it is at.
    pub fn chain(&self, frame: u32, pc: usize) -> impl Iterator<Item = (&Frame<'a>, usize)> {
        let at = |(frame, pc)| (self.frame_at(frame), pc);
        std::iter::successors(Some(at((frame, pc))), move |(frame, _)| frame.caller.map(at))
    }

    pub fn stack_of(&self, frame: u32, site: SiteId) -> Stack {
        const SHOWN: usize = 64;
        let callers = self.chain(frame, 0).skip(1).map(|(frame, pc)| frame.function.ops[pc].site);
        std::iter::once(site).chain(callers).take(SHOWN).collect()
    }

    /// Takes threads out of a frame, and returns its caller.
    fn leave_frame(&mut self, id: u32, lanes: &LaneSet) -> Option<(u32, usize)> {
        let frame = self.frame_at_mut(id);
        frame.lanes.subtract(lanes);
        let (caller, index) = (frame.caller, frame.index);
        if caller.is_some() && frame.lanes.is_empty() {
            self.spare_frames[index as usize].push(id);
        }
        caller
    }
}

impl<'a> Machine<'a> {
    pub(super) fn stack(&self, op: &Op) -> Stack {
        self.block.stack_of(self.block.frame.id, op.site)
    }

    pub(super) fn call(&mut self, op: &'a Op, callee: Option<u32>) {
        if let Some(callee) = callee {
            return self.enter(op, callee, &self.block.active.clone());
        }
        for (pointer, lanes) in self.partition(op.inputs[op.inputs.len() - 1]) {
            match address::function_number(pointer).and_then(|number| self.program.callable.get(&number)) {
                Some(&callee) => self.enter(op, callee, &lanes),
                None => {
                    lanes.iter().for_each(|lane| self.report_bad_call(op, lane, pointer));
                    self.end_threads(&lanes);
                }
            }
        }
    }

    fn enter(&mut self, op: &'a Op, callee: u32, lanes: &LaneSet) {
        let (function, block) = (&self.program.functions[callee as usize], &self.block);
        let (caller, pc) = (block.frame.id, block.pc);
        let mut recursion_bytes = block.frame.recursion_bytes;
        if block.chain(caller, pc).any(|(frame, _)| frame.index == callee) {
            const RETURN_ADDRESS: u64 = 8;
            let outer = block.frame.function;
            let saved = outer.live[outer.ops[pc + 1].segment as usize]
                .iter()
                .filter(|&reg| !op.outputs.contains(&(reg as Reg)));
            let bytes = |reg: usize| match outer.classes[reg] {
                Class::Predicate => 0,
                Class::Narrow => 4,
                Class::Wide => 8,
            };
            recursion_bytes +=
                (function.declared_bytes + RETURN_ADDRESS + saved.map(bytes).sum::<u64>()).next_multiple_of(8);
        }
        let (depth, local_start) = (block.frame.depth + 1, block.frame.local_start + block.frame.function.frame_bytes);
        let limit = self.context.launch.stack_limit.min(MAX_STACK_BYTES);
        if recursion_bytes > limit || local_start + function.frame_bytes > MAX_STACK_BYTES {
            let name = &self.context.launch.kernel.module.function(function.source).1.name;
            let needed = recursion_bytes.max(local_start + function.frame_bytes);
            return self.abort(op, lanes, "stack", |_| FaultKind::StackOverflow {
                needed,
                limit,
                depth,
                function: name.clone(),
            });
        }
        let block = &mut self.block;
        let spare = block.spare_frames[callee as usize].pop().and_then(|id| block.frames[id as usize].take());
        let mut frame = spare.unwrap_or_else(|| {
            block.frames.push(None);
            Frame::new(self.program, callee, block.frames.len() as u32 - 1, self.geometry)
        });
        (frame.caller, frame.depth, frame.local_start, frame.recursion_bytes) =
            (Some((caller, pc)), depth, local_start, recursion_bytes);
        frame.lanes.clone_from(lanes);
        frame.taints.clear();
        function.live[0].iter().for_each(|reg| frame.registers.reset(reg as Reg, Affine::default()));
        frame.receive(&function.params, &block.frame, &op.inputs, lanes, false);
        let id = frame.id;
        block.frames[id as usize] = Some(frame);
        block.switch_frame(id);
        block.park(lanes, 0, State::Ready);
        self.prepare_local_memory();
        self.block.switch_frame(caller);
    }

    /// Makes room for the running frame's arrays, and marks them unwritten for its threads.
    #[inline]
    pub(super) fn prepare_local_memory(&mut self) {
        if self.context.options.unset {
            self.taint_unset_registers();
        }
        if self.block.frame.function.frame_bytes != 0 {
            self.prepare_frame_arrays();
        }
    }

    fn prepare_frame_arrays(&mut self) {
        let (frame, lanes) = (&self.block.frame, self.geometry.warps() as u64 * 32);
        let bytes = frame.local_start * lanes..(frame.local_start + frame.function.frame_bytes) * lanes;
        let local = self.block.local.get_or_insert_with(|| Rc::new(storage(bytes.end)));
        if local.len() < bytes.end {
            *local = Rc::new(local.grown(storage(bytes.end * 2)));
        }
        if frame.depth == 0 {
            local.fill(0, local.len(), 0);
        }
        if !self.context.options.uninit {
            return;
        }
        if frame.lanes == self.block.alive {
            return local.forget_from(bytes.start);
        }
        let granule = self.program.local_granule;
        for row in bytes.step_by((lanes << granule) as usize) {
            let piece = |lane: usize| row + ((lane as u64) << granule);
            frame.lanes.iter().for_each(|lane| local.mark_unwritten(piece(lane)..piece(lane + 1)));
        }
    }

    pub(super) fn return_(&mut self, op: &'a Op) {
        let (callee, lanes) = (self.block.frame.id, self.block.active.clone());
        let Some((caller, pc)) = self.block.leave_frame(callee, &lanes) else { return self.end_threads(&lanes) };
        self.block.switch_frame(caller);
        let block = &mut self.block;
        if let Some(callee) = &block.frames[callee as usize] {
            let (call, keep) = (&block.frame.function.ops[pc], !block.groups.is_empty());
            block.frame.receive(&call.outputs, callee, &op.inputs, &lanes, keep);
        }
        block.park(&lanes, pc + 1, State::Ready);
    }

    /// The threads must be in the running frame, and in no group.
    #[inline]
    pub(super) fn end_threads(&mut self, lanes: &LaneSet) {
        let mut frame = Some(self.block.frame.id);
        while let Some(id) = frame {
            frame = self.block.leave_frame(id, lanes).map(|(caller, _)| caller);
        }
        self.block.alive.subtract(lanes);
        if self.block.cluster.shared.len() > 1 || !self.block.awaited.is_empty() {
            self.leave_cluster(lanes);
        }
        (0..self.block.barriers.len() as u32).for_each(|number| self.open_barrier_if_complete(number));
    }
}
