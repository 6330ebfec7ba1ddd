//! Compiles a loop to a function that runs one thread from the loop's start until it leaves.

use super::Candidate;
use super::assembler::{Assembler, Condition, Label, Operand, RAX, RBX, RCX, RDI, RDX, RSP, word};
use super::homes::{self, Home, PRESERVED, sized};
use super::runner::Setting;
use crate::code::{Code, Function, Numeric, Op};
use crate::lanes::Reg;
use iced_x86::Code::*;
use memmap2::Mmap;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The array through which the runner and the code talk. After the windows come the registers' words.
pub(super) mod words {
    pub const LANE: usize = 0;
    /// Counts down the rounds until the thread must sleep.
    pub const ROUNDS: usize = 1;
    /// The bytes from one granule of a thread's local memory to the next, and to its first.
    pub const LOCAL_ROW: usize = 2;
    pub const LOCAL_COLUMN: usize = 3;
    pub const LOCAL_DATA: usize = 4;
    pub const LOCAL_BITMAP: usize = 5;
    /// Points to the bytes that `Compiler::located` names.
    pub const LOCATED: usize = 6;
    /// After a miss, it has the offset that missed.
    pub const SPARE: usize = 7;
    /// Where the next entries of the log's two lists go.
    pub const NEXT_RUN: usize = 8;
    pub const NEXT_OLD: usize = 9;
    /// The journal's stamp, and what has a chunk saved.
    pub const STAMP: usize = 10;
    pub const SAVER: usize = 11;

    fn of_access(access: usize) -> usize {
        SAVER + 1 + 7 * access
    }

    /// For an access: what turns its address into an offset, how many places it has, and where those start.
    pub fn window(access: usize) -> [usize; 3] {
        [0, 1, 2].map(|field| of_access(access) + field)
    }

    /// For a store: where the stamps of its object's chunks are, and a mask for a chunk's number.
    pub fn stamps(access: usize) -> [usize; 2] {
        [3, 4].map(|field| of_access(access) + field)
    }

    /// For a leader: the host's addresses of the start and the end of its latest run.
    pub fn run(access: usize) -> [usize; 2] {
        [5, 6].map(|field| of_access(access) + field)
    }
}

/// What the code returns, if not the number of an exit. A miss adds the number of its access.
pub(super) const MISSED: u32 = 1 << 30;
pub(super) const UNWRITTEN: u32 = 1 << 31;

pub(crate) struct Exit {
    pub pc: usize,
    /// The thread has used up its rounds.
    pub sleeps: bool,
    /// The entries of `Routine::staged` that it has changed and that are live there.
    pub(super) results: Vec<usize>,
}

pub(super) struct Routine {
    pub code: Mmap,
    pub exits: Vec<Exit>,
    /// The registers that go in or out, starting with the inputs. The last words point to their lanes.
    pub staged: Vec<Reg>,
    pub words: usize,
}

pub(super) struct Compiler<'a> {
    pub function: &'a Function,
    pub code: Assembler,
    pub homes: FxHashMap<Reg, (Home, usize)>,
    pub candidate: &'a Candidate,
    pub granule: u32,
    pub uninit: bool,
    pub logs: bool,
    /// The predicate that the processor's flags still show.
    pub flags: Option<(Reg, Condition)>,
    /// The address register, displacement and size of the last local access, while they still name the same bytes.
    pub located: Option<(Reg, i64, u32)>,
    /// The operations that have a `Label::Nan` to be placed.
    pub nans: Vec<usize>,
    /// Those that have a `Label::Rare`.
    pub rare: Vec<usize>,
}

pub(super) fn compile(function: &Function, candidate: &Candidate, setting: Setting) -> Option<Routine> {
    let Setting { granule, uninit, logs } = setting;
    let first_home = words::window(candidate.accesses.len())[0];
    let homes = homes::assign(function, candidate.ops.clone(), first_home);
    let first_staged = first_home + homes.len();
    let (exits, staged) = exits(function, candidate);
    let mut compiler = Compiler {
        function,
        code: Assembler::default(),
        homes,
        granule,
        uninit,
        logs,
        candidate,
        rare: Vec::new(),
        flags: None,
        located: None,
        nans: Vec::new(),
    };
    compiler.enter(candidate.inputs.iter().copied().zip(first_staged..));
    compiler.body(candidate, &exits);
    for (exit, number) in exits.iter().zip(0..) {
        compiler.code.place(if exit.sleeps { Label::Sleep(exit.pc) } else { Label::Op(exit.pc) });
        compiler.leave(exit.results.iter().map(|&index| (staged[index], first_staged + index)), number);
    }
    compiler.replace_nans();
    compiler.call_for_rare_cases();
    if logs {
        compiler.log_detours();
    }
    compiler.end(candidate.accesses.len());
    Some(Routine { code: compiler.code.finish()?, exits, words: first_staged + staged.len(), staged })
}

fn exits(function: &Function, candidate: &Candidate) -> (Vec<Exit>, Vec<Reg>) {
    let (range, mut places, mut written) = (candidate.ops.clone(), BTreeSet::new(), BTreeSet::new());
    for (op, pc) in function.ops[range.clone()].iter().zip(range.clone()) {
        let mut code = op.code.clone();
        let onward = code.falls_through().then_some(pc + 1);
        let targets = code.targets_mut().into_iter().map(|target| *target as usize).chain(onward);
        places.extend(targets.filter(|&target| target <= pc || target >= range.end));
        written.extend(op.outputs.iter().copied().filter(|&reg| reg < function.lasting));
    }
    let mut staged = candidate.inputs.clone();
    let mut stage = |&reg: &Reg| {
        staged.iter().position(|&known| known == reg).unwrap_or_else(|| {
            staged.push(reg);
            staged.len() - 1
        })
    };
    let exit = |pc: usize| {
        let live = &function.live[function.ops[pc].segment as usize];
        let results = written.iter().filter(|&&reg| live.contains(reg as usize)).map(&mut stage).collect();
        Exit { pc, sleeps: pc < range.end, results }
    };
    (places.into_iter().map(exit).collect(), staged)
}

impl Compiler<'_> {
    /// The thread's lane of a staged register. `RCX` must hold the lane's number.
    fn staged_lane(&mut self, reg: Reg, pointer: usize) -> Operand {
        self.code.emit(Mov_r64_rm64, &[RDX.wide(), word(pointer)]);
        RDX.indexed(RCX, if self.is_wide(reg) { 8 } else { 4 })
    }

    fn enter(&mut self, inputs: impl Iterator<Item = (Reg, usize)>) {
        PRESERVED.iter().chain(&[RBX]).for_each(|general| self.code.emit(Push_r64, &[general.wide()]));
        // Aligns the stack for calls.
        self.code.emit(Sub_rm64_imm8, &[RSP.wide(), Operand::Immediate(8)]);
        self.code.emit(Mov_r64_rm64, &[RBX.wide(), RDI.wide()]);
        self.code.emit(Mov_r64_rm64, &[RCX.wide(), word(words::LANE)]);
        for (reg, pointer) in inputs {
            let (lane, wide, general) =
                (self.staged_lane(reg, pointer), self.is_wide(reg), self.workplace(reg, &[], RAX));
            self.code.emit(sized(wide, [Mov_r32_rm32, Mov_r64_rm64]), &[general.sized(wide), lane]);
            self.deliver(reg, general);
        }
    }

    fn body(&mut self, candidate: &Candidate, exits: &[Exit]) {
        let (ops, mut accesses) = (&self.function.ops, 0);
        for pc in candidate.ops.clone() {
            if exits.iter().any(|exit| exit.pc == pc) {
                self.code.jump(Label::Op(pc));
                self.code.place(Label::Round(pc));
                self.code.emit(Dec_rm64, &[word(words::ROUNDS)]);
                self.code.jump_if(Condition::Equal, Label::Sleep(pc));
            }
            self.code.place(Label::Op(pc));
            let op = &ops[pc];
            if pc > 0 && ops[pc - 1].segment != op.segment {
                (self.flags, self.located) = (None, None);
            }
            match &op.code {
                &Code::Lane(lane) => self.compute(pc, lane, op.regs),
                Code::Load(memory) | Code::Store(memory) => {
                    self.access(accesses, op, memory);
                    self.prefetch(accesses, &ops[pc..candidate.ops.end]);
                    accesses += 1;
                }
                Code::Screen => self.screen(op),
                &Code::Jump(target) => self.code.jump(edge(pc, target)),
                &Code::Branch { if_true, if_false } => {
                    let holds = self.test(op.regs[1], self.flags);
                    let is_next = |target: u32| target as usize == pc + 1 && pc + 1 < candidate.ops.end;
                    let (condition, taken, other) = if is_next(if_true) {
                        (holds.opposite(), if_false, if_true)
                    } else {
                        (holds, if_true, if_false)
                    };
                    self.code.jump_if(condition, edge(pc, taken));
                    if !is_next(other) {
                        self.code.jump(edge(pc, other));
                    }
                }
                _ => {}
            }
            self.flags = self.flags.filter(|_| matches!(op.code, Code::Lane(_)));
            self.located = self.located.filter(|(address, ..)| !op.outputs.contains(address));
        }
        if ops[candidate.ops.end - 1].code.falls_through() {
            self.code.jump(Label::Op(candidate.ops.end));
        }
    }

    /// What the screen would doubt is left to the interpreter.
    fn screen(&mut self, op: &Op) {
        let wide = self.is_wide(op.regs[1]);
        let value = self.in_general(op.regs[1], wide, RAX).sized(wide);
        if let Numeric::Divisor = op.numeric {
            self.code.emit(sized(wide, [Test_rm32_r32, Test_rm64_r64]), &[value, value]);
        } else {
            self.code.emit(sized(wide, [Mov_r32_rm32, Mov_r64_rm64]), &[RAX.sized(wide), value]);
            self.code.emit(Not_rm32, &[RAX.sized(false)]);
            self.code.emit(Test_rm32_imm32, &[RAX.sized(false), Operand::Immediate(isa::Format::F16.infinity() as _)]);
        }
        self.code.jump_if(Condition::Equal, Label::Unwritten);
    }

    fn leave(&mut self, results: impl Iterator<Item = (Reg, usize)>, exit: u32) {
        self.code.emit(Mov_r64_rm64, &[RCX.wide(), word(words::LANE)]);
        for (reg, pointer) in results {
            let (lane, wide) = (self.staged_lane(reg, pointer), self.is_wide(reg));
            let value = self.in_general(reg, wide, RAX);
            self.code.emit(sized(wide, [Mov_rm32_r32, Mov_rm64_r64]), &[lane, value.sized(wide)]);
        }
        self.set(RAX, exit.into());
        self.code.jump(Label::Return);
    }

    fn end(&mut self, accesses: usize) {
        for access in 0..accesses {
            self.code.place(Label::Miss(access));
            self.code.emit(Mov_rm64_r64, &[word(words::SPARE), RAX.wide()]);
            self.set(RAX, u64::from(MISSED) + access as u64);
            self.code.jump(Label::Return);
        }
        self.code.place(Label::Unwritten);
        self.set(RAX, UNWRITTEN.into());
        self.code.place(Label::Return);
        self.code.emit(Add_rm64_imm8, &[RSP.wide(), Operand::Immediate(8)]);
        PRESERVED.iter().chain(&[RBX]).rev().for_each(|general| self.code.emit(Pop_r64, &[general.wide()]));
        self.code.emit(Retnq, &[]);
    }
}

fn edge(from: usize, to: u32) -> Label {
    if to as usize <= from { Label::Round(to as usize) } else { Label::Op(to as usize) }
}
