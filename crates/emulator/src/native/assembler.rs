//! Collects instructions and labels, and turns them into executable memory.

use iced_x86::{BlockEncoder, Code, Instruction, InstructionBlock, MemoryOperand, Register};
use memmap2::{Mmap, MmapMut};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Register(Register),
    Memory(MemoryOperand),
    Immediate(i64),
}

/// A general register, by its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct General(pub u32);

/// These three are scratch.
pub(super) const RAX: General = General(0);
pub(super) const RCX: General = General(1);
pub(super) const RDX: General = General(2);
/// Points to the routine's words.
pub(super) const RBX: General = General(3);
pub(super) const RSP: General = General(4);
pub(super) const RSI: General = General(6);
pub(super) const RDI: General = General(7);

impl General {
    pub fn sized(self, wide: bool) -> Operand {
        Operand::Register(if wide { Register::RAX } else { Register::EAX } + self.0)
    }

    pub fn wide(self) -> Operand {
        self.sized(true)
    }

    pub fn narrow(self) -> Operand {
        self.sized(false)
    }

    /// The memory this far past where it points.
    pub fn at(self, displacement: usize) -> Operand {
        Operand::Memory(MemoryOperand::with_base_displ(Register::RAX + self.0, displacement as i64))
    }

    pub fn indexed(self, index: General, scale: u32) -> Operand {
        Operand::Memory(MemoryOperand::with_base_index_scale(Register::RAX + self.0, Register::RAX + index.0, scale))
    }
}

pub(super) fn vector(number: u32) -> Operand {
    Operand::Register(Register::XMM0 + number)
}

/// One of the routine's words.
pub(super) fn word(index: usize) -> Operand {
    RBX.at(index * 8)
}

#[derive(Clone, Copy)]
pub(super) enum Condition {
    Equal,
    Unequal,
    Below,
    NotBelow,
    Above,
    NotAbove,
    Less,
    NotLess,
    Greater,
    NotGreater,
}

impl Condition {
    pub fn opposite(self) -> Self {
        use Condition::*;
        [Unequal, Equal, NotBelow, Below, NotAbove, Above, NotLess, Less, NotGreater, Greater][self as usize]
    }

    /// The instructions that jump, set a byte and move on it.
    pub fn codes(self) -> [Code; 3] {
        use Code::*;
        match self {
            Self::Equal => [Je_rel32_64, Sete_rm8, Cmove_r64_rm64],
            Self::Unequal => [Jne_rel32_64, Setne_rm8, Cmovne_r64_rm64],
            Self::Below => [Jb_rel32_64, Setb_rm8, Cmovb_r64_rm64],
            Self::NotBelow => [Jae_rel32_64, Setae_rm8, Cmovae_r64_rm64],
            Self::Above => [Ja_rel32_64, Seta_rm8, Cmova_r64_rm64],
            Self::NotAbove => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r64_rm64],
            Self::Less => [Jl_rel32_64, Setl_rm8, Cmovl_r64_rm64],
            Self::NotLess => [Jge_rel32_64, Setge_rm8, Cmovge_r64_rm64],
            Self::Greater => [Jg_rel32_64, Setg_rm8, Cmovg_r64_rm64],
            Self::NotGreater => [Jle_rel32_64, Setle_rm8, Cmovle_r64_rm64],
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Label {
    /// An operation, or the exit to it if it is outside the loop.
    Op(usize),
    /// Counts a round, and goes on to the operation.
    Round(usize),
    Sleep(usize),
    /// The access with this number is outside its window.
    Miss(usize),
    Unwritten,
    /// Replaces the NaN that an operation gave.
    Nan(usize),
    AfterNan(usize),
    AfterPrefetch(usize),
    /// By access: its start, having its chunk saved, and starting a new run in the log.
    Access(usize),
    Unsaved(usize),
    NewRun(usize),
    Elsewhere(usize),
    InRun(usize),
    /// A call for the cases that an operation's own code leaves out.
    Rare(usize),
    AfterRare(usize),
    Return,
}

#[derive(Default)]
pub(super) struct Assembler {
    instructions: Vec<Instruction>,
    labels: FxHashMap<Label, usize>,
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        use Operand::{Immediate as I, Memory as M, Register as R};
        let instruction = match *operands {
            [] => Ok(Instruction::with(code)),
            [R(a)] => Instruction::with1(code, a),
            [M(a)] => Instruction::with1(code, a),
            [R(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), M(b)] => Instruction::with2(code, a, b),
            [M(a), R(b)] => Instruction::with2(code, a, b),
            [R(a), I(b)] => Instruction::with2(code, a, b),
            [M(a), I(b)] => Instruction::with2(code, a, b as i32),
            [R(a), R(b), R(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), M(c)] => Instruction::with3(code, a, b, c),
            [R(a), R(b), I(c)] => Instruction::with3(code, a, b, c as i32),
            _ => unreachable!("operands of {code:?}"),
        };
        self.instructions.push(instruction.expect("operands that suit the instruction"));
    }

    pub fn place(&mut self, label: Label) {
        self.labels.insert(label, self.instructions.len());
    }

    pub fn jump_by(&mut self, code: Code, label: Label) {
        self.jumps.push((self.instructions.len(), label));
        self.instructions.push(Instruction::with_branch(code, 0).expect("a jump"));
    }

    pub fn jump(&mut self, label: Label) {
        self.jump_by(Code::Jmp_rel32_64, label);
    }

    pub fn jump_if(&mut self, condition: Condition, label: Label) {
        self.jump_by(condition.codes()[0], label);
    }

    pub fn finish(mut self) -> Option<Mmap> {
        // The encoder knows an instruction by any address that is given to it, but for zero.
        self.instructions.iter_mut().zip(1..).for_each(|(instruction, address)| instruction.set_ip(address));
        for (jump, label) in &self.jumps {
            self.instructions[*jump].set_near_branch64(self.labels[label] as u64 + 1);
        }
        let encoded = BlockEncoder::encode(64, InstructionBlock::new(&self.instructions, 0), 0);
        let code = encoded.expect("instructions that can be encoded").code_buffer;
        let mut memory = MmapMut::map_anon(code.len()).ok()?;
        memory.copy_from_slice(&code);
        memory.make_exec().ok()
    }
}
