//! Records one block's run as a plan that other blocks can follow.
//!
//! In most kernels all blocks take the same branches and touch the same shared addresses. What depends on neither the
//! block nor memory is then computed once, and shared memory is checked once, since the same accesses get the same
//! verdict. A plan has an index part, which has no effects and proves that a block fits the plan, and a data part.

use crate::code::{Code, Memory, Op, Regs, Special};
use crate::exec::Machine;
use crate::exec::places::Home;
use crate::lanes::{Affine, Class, Element, Extent, LaneOp, Reg};
use crate::{LaneSet, ObjectKind, Sync};

/// A longer run is not recorded. This bounds the plan's registers too.
const MAX_OPS: usize = 2048;

#[derive(Clone, Copy)]
pub(in crate::exec) struct Compute {
    pub op: &'static LaneOp,
    pub regs: [Reg; 4],
    /// The entry of `Plan::sets` that runs it, as in the other steps.
    pub set: usize,
    pub keep: bool,
}

#[repr(u8)]
pub(in crate::exec) enum IndexStep {
    Compute(Compute),
    BlockIndex {
        reg: Reg,
        axis: usize,
    },
    /// A branch must be taken by exactly these lanes.
    Guard {
        reg: Reg,
        set: usize,
        taken: Box<LaneSet>,
    },
    /// An entry of `Plan::transfers` must be in bounds and, if it reads, written.
    Locate(usize),
}

#[repr(u8)]
pub(in crate::exec) enum DataStep {
    Compute(Compute),
    /// An entry of `Plan::transfers` that is checked in each block.
    Transfer(usize),
    Load(Piece),
    Store(Piece),
    /// Left to the interpreter.
    Other {
        op: Box<Op>,
        set: usize,
    },
    Barrier,
}

/// One register's part of a transfer that is settled.
pub(in crate::exec) struct Piece {
    pub transfer: usize,
    pub reg: Reg,
    pub element: Element,
    pub delta: u32,
    pub keep: bool,
}

pub(in crate::exec) struct Transfer {
    pub op: Op,
    pub memory: Memory,
    pub set: usize,
    pub keep: bool,
    /// Its bytes are the same in every block, and no other block can change them.
    pub settled: bool,
}

pub(in crate::exec) enum Fixed {
    Affine(Affine),
    Lanes(Vec<u64>),
}

/// Its registers start with a copy of the kernel's, which hold data. The others are written once.
#[derive(Default)]
pub(in crate::exec) struct Plan {
    pub classes: Vec<Class>,
    pub fixed: Vec<(Reg, Fixed)>,
    /// The first is the whole block.
    pub sets: Vec<(LaneSet, Extent)>,
    pub index: Vec<IndexStep>,
    pub data: Vec<DataStep>,
    pub transfers: Vec<Transfer>,
}

/// What a register's value depends on, and which of the plan's registers has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// Thread indexes and arguments only.
    Fixed(Option<Reg>),
    Index(Reg),
    Data,
}

pub(in crate::exec) struct Recorder {
    plan: Plan,
    sources: Vec<Source>,
    ops: usize,
    /// The observer has been told of an access since the last barrier in the plan.
    observed: bool,
}

impl Recorder {
    fn add_register(&mut self, class: Class) -> Reg {
        self.plan.classes.push(class);
        self.plan.classes.len() as Reg - 1
    }

    /// Returns false if a plan cannot repeat it.
    pub fn sync(&mut self, sync: &Sync) -> bool {
        if matches!(sync, Sync::Barrier) && std::mem::take(&mut self.observed) {
            self.plan.data.push(DataStep::Barrier);
        }
        matches!(sync, Sync::Barrier | Sync::Warp { .. } | Sync::Exchange { .. })
    }
}

impl Machine<'_> {
    /// The block must be at its start.
    pub(in crate::exec) fn start_recording(&mut self) {
        let classes = self.block.frame.function.classes.clone();
        let sources = vec![Source::Fixed(None); classes.len()];
        let plan = Plan { classes, sets: vec![(self.block.alive.clone(), self.block.extent)], ..Plan::default() };
        self.fast.recorder = Some(Box::new(Recorder { plan, sources, ops: 0, observed: false }));
        (self.block.watched, self.fast.judged_by_value) = (true, false);
    }

    /// The block must have ended.
    pub(in crate::exec) fn finish_recording(&mut self) -> Option<Plan> {
        self.fast
            .recorder
            .take()
            .filter(|_| self.block.faults.is_empty() && !self.block.tainted && !self.fast.judged_by_value)
            .map(|recorder| recorder.plan)
    }

    /// Called before the operation runs.
    pub(in crate::exec) fn record_op(&mut self, op: &Op) {
        let Some(mut recorder) = self.fast.recorder.take() else { return };
        recorder.ops += 1;
        if recorder.ops <= MAX_OPS && self.add_to_plan(&mut recorder, op).is_some() {
            self.fast.recorder = Some(recorder);
        } else {
            self.block.watched = self.block.tainted;
        }
    }

    fn add_to_plan(&self, recorder: &mut Recorder, op: &Op) -> Option<()> {
        let keep = op.outputs.iter().any(|&reg| self.block.keeps(reg));
        let sources =
            op.inputs.iter().chain(op.outputs.iter().filter(|_| keep)).map(|&reg| recorder.sources[reg as usize]);
        let source = sources.max().unwrap_or(Source::Fixed(None));
        let is_fixed = |reg: &Reg| matches!(recorder.sources[*reg as usize], Source::Fixed(_));
        match (&op.code, source) {
            (&Code::Special(Special::Block(axis)), _) if !keep => {
                let reg = recorder.add_register(Class::Narrow);
                recorder.plan.index.push(IndexStep::BlockIndex { reg, axis });
                recorder.sources[op.regs[0] as usize] = Source::Index(reg);
            }
            (Code::Special(Special::Block(_) | Special::Cluster(_) | Special::Multiprocessor | Special::Clock), _) => {
                return None;
            }
            (Code::Lane(_) | Code::Scalar(_) | Code::Argument { .. } | Code::Special(_), Source::Fixed(_)) => {
                op.outputs.iter().for_each(|&reg| recorder.sources[reg as usize] = Source::Fixed(None));
            }
            (Code::Branch { .. } | Code::Jump(_) | Code::Barrier(_) | Code::Exit, Source::Fixed(_))
                if op.outputs.is_empty() => {}
            (Code::Branch { .. }, Source::Index(reg)) => {
                let taken = self.block.active.filter(|lane| self.block.frame.registers.get(op.regs[1], lane) != 0);
                let set = self.planned_set(recorder);
                recorder.plan.index.push(IndexStep::Guard { reg, set, taken: Box::new(taken) });
            }
            (Code::Lane(lane), Source::Index(_)) => {
                let (mut regs, set) = (self.planned_operands(recorder, op), self.planned_set(recorder));
                regs[0] = recorder.add_register(lane.result);
                let old = keep.then(|| self.planned_copy(recorder, regs[0], op.regs[0]));
                recorder
                    .plan
                    .index
                    .extend(old.into_iter().chain([Compute { op: lane, regs, set, keep }]).map(IndexStep::Compute));
                recorder.sources[op.regs[0] as usize] = Source::Index(regs[0]);
            }
            (Code::Lane(lane), Source::Data) => {
                let (op, set) = self.planned_data_op(recorder, op, keep);
                recorder.plan.data.push(DataStep::Compute(Compute { op: lane, regs: op.regs, set, keep }));
            }
            (Code::Screen, Source::Fixed(_)) => {}
            (Code::Scalar(_) | Code::Screen, _) if !keep => self.plan_other(recorder, op),
            // With all threads there and fixed masks and source lanes, it can neither wait nor go wrong.
            (Code::Collective(_), _)
                if self.block.groups.is_empty() && op.inputs[op.inputs.len().min(2) - 1..].iter().all(is_fixed) =>
            {
                self.plan_other(recorder, op);
            }
            (Code::Load(memory) | Code::Store(memory) | Code::Atomic(memory, _), _) => {
                self.plan_transfer(recorder, op, memory, keep)?
            }
            _ => return None,
        }
        Some(())
    }

    fn plan_other(&self, recorder: &mut Recorder, op: &Op) {
        let (op, set) = self.planned_data_op(recorder, op, false);
        recorder.plan.data.push(DataStep::Other { op: Box::new(op), set });
    }

    fn plan_transfer(&self, recorder: &mut Recorder, op: &Op, memory: &Memory, keep: bool) -> Option<()> {
        let place = self.resolve(self.address_in(op, memory, self.block.active.first()), memory.shared)?;
        let settled = match (recorder.sources[op.regs[1] as usize], place.home) {
            (Source::Fixed(_), Home::Shared { .. }) if !matches!(op.code, Code::Atomic(..)) => true,
            (Source::Fixed(_), Home::Object(object)) => object.kind() == ObjectKind::Constant,
            (Source::Index(_), Home::Object(_)) => false,
            _ => return None,
        };
        let ((op, set), plan) = (self.planned_data_op(recorder, op, keep), &mut recorder.plan);
        plan.index.extend((!settled).then_some(IndexStep::Locate(plan.transfers.len())));
        let (transfer, element) = (plan.transfers.len(), memory.element);
        let piece = |(&reg, index): (&Reg, u32)| Piece { transfer, reg, element, delta: index * element.bytes(), keep };
        match op.code {
            _ if !settled => plan.data.push(DataStep::Transfer(transfer)),
            Code::Load(_) => plan.data.extend(op.outputs.iter().zip(0..).map(piece).map(DataStep::Load)),
            _ => plan.data.extend(op.inputs[1..].iter().zip(0..).map(piece).map(DataStep::Store)),
        }
        plan.transfers.push(Transfer { op, memory: *memory, set, keep, settled });
        recorder.observed |= !settled;
        Some(())
    }

    fn planned_set(&self, recorder: &mut Recorder) -> usize {
        let sets = &mut recorder.plan.sets;
        if sets[0].0 == *self.block.active {
            return 0;
        } else if sets[sets.len() - 1].0 != *self.block.active {
            sets.push((LaneSet::clone(&self.block.active), self.block.extent));
        }
        sets.len() - 1
    }

    /// The plan's register that has the present value of one of the kernel's.
    fn planned(&self, recorder: &mut Recorder, reg: Reg) -> Reg {
        match recorder.sources[reg as usize] {
            Source::Data => reg,
            Source::Index(planned) | Source::Fixed(Some(planned)) => planned,
            Source::Fixed(None) => {
                let registers = &self.block.frame.registers;
                let lanes = || Fixed::Lanes((0..self.geometry.threads).map(|lane| registers.get(reg, lane)).collect());
                let planned = recorder.add_register(registers.class(reg));
                recorder.plan.fixed.push((planned, registers.affine(reg).map_or_else(lanes, Fixed::Affine)));
                recorder.sources[reg as usize] = Source::Fixed(Some(planned));
                planned
            }
        }
    }

    fn planned_operands(&self, recorder: &mut Recorder, op: &Op) -> [Reg; 4] {
        std::array::from_fn(|index| if index == 0 { op.regs[0] } else { self.planned(recorder, op.regs[index]) })
    }

    fn planned_copy(&self, recorder: &mut Recorder, to: Reg, from: Reg) -> Compute {
        let zero = self.planned(recorder, crate::code::ZERO);
        Compute {
            op: recorder.plan.classes[to as usize].copy(),
            regs: [to, self.planned(recorder, from), zero, zero],
            set: 0,
            keep: false,
        }
    }

    /// The operation on the plan's registers, and its set. Its results count as data from here on.
    fn planned_data_op(&self, recorder: &mut Recorder, op: &Op, keep: bool) -> (Op, usize) {
        let regs = self.planned_operands(recorder, op);
        let inputs: Regs = op.inputs.iter().map(|&reg| self.planned(recorder, reg)).collect();
        for &reg in &op.outputs {
            if keep && recorder.sources[reg as usize] != Source::Data {
                let old = self.planned_copy(recorder, reg, reg);
                recorder.plan.data.push(DataStep::Compute(old));
            }
            recorder.sources[reg as usize] = Source::Data;
        }
        (Op { code: op.code.clone(), regs, inputs, outputs: op.outputs.clone(), ..*op }, self.planned_set(recorder))
    }
}
