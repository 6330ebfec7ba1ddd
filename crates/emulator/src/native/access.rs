//! Code for loads and stores. Each checks its address against the window that the runner has given it.

use super::assembler::{Condition, General, Label, Operand, RAX, RCX, RDX, vector, word};
use super::compile::{Compiler, words};
use super::homes::{Home, sized};
use crate::code::{Code, Memory, Op};
use crate::lanes::{Element, Reg};
use iced_x86::Code::*;
use iced_x86::Register;

fn immediate(value: u32) -> Operand {
    Operand::Immediate(value.into())
}

impl Compiler<'_> {
    /// `number` counts the loop's accesses.
    pub fn access(&mut self, number: usize, op: &Op, memory: &Memory) {
        let spot = (op.regs[1], memory.displacement, memory.size);
        let (stores, bytes) = (matches!(op.code, Code::Store(_)), memory.element.bytes());
        let values = if stores { &op.inputs[1..] } else { &op.outputs[..] };
        if memory.local && values.len() == 1 && self.located == Some(spot) {
            // Those bytes have passed every check, and count as written.
            self.code.emit(Mov_r64_rm64, &[RAX.wide(), word(words::LOCATED)]);
            return self.transfer(stores, RAX.at(0), memory.element, values[0]);
        }
        let [bias, count, start] = words::window(number).map(word);
        let is_logged = self.logs && !memory.local;
        if is_logged && stores {
            self.screen_stored(op, memory);
            self.code.place(Label::Access(number));
        }
        self.fetch(RAX, op.regs[1], !memory.shared);
        self.code.emit(Add_r64_rm64, &[RAX.wide(), bias]);
        // The low bits of a misaligned offset come round to the top, so one comparison checks both.
        self.code.emit(VEX_Rorx_r64_rm64_imm8, &[RCX.wide(), RAX.wide(), immediate(memory.size.ilog2())]);
        self.code.emit(Cmp_r64_rm64, &[RCX.wide(), count]);
        self.code.jump_if(Condition::NotBelow, Label::Miss(number));
        if is_logged && stores {
            self.check_saved(number);
        }
        self.code.emit(Add_r64_rm64, &[RAX.wide(), start]);
        if is_logged {
            self.log_run(number, memory.size);
        }
        if memory.local && values.len() > 1 {
            self.code.emit(Mov_rm64_r64, &[word(words::SPARE), RAX.wide()]);
        }
        for (&reg, delta) in values.iter().zip((0..).step_by(bytes as usize)) {
            if memory.local {
                self.locate_local(delta, bytes, stores);
            }
            if is_logged && stores {
                self.log_old(delta, memory.element);
            }
            let at = RAX.at(if memory.local { 0 } else { delta as usize });
            self.transfer(stores, at, memory.element, reg);
        }
        if memory.local && values.len() == 1 {
            self.code.emit(Mov_rm64_r64, &[word(words::LOCATED), RAX.wide()]);
            self.located = Some(spot);
        }
    }

    fn transfer(&mut self, stores: bool, at: Operand, element: Element, reg: Reg) {
        if stores { self.store(at, element, reg) } else { self.load(at, element, reg) }
    }

    /// Turns `RAX` from a place in the thread's local memory into an address, and keeps the bitmap of written bytes.
    fn locate_local(&mut self, delta: u32, bytes: u32, stores: bool) {
        let is_partial = bytes < 1 << self.granule;
        if delta != 0 {
            self.code.emit(Mov_r64_rm64, &[RAX.wide(), word(words::SPARE)]);
            self.code.emit(Add_rm64_imm8, &[RAX.wide(), immediate(delta)]);
        }
        if is_partial {
            self.code.emit(Mov_r32_rm32, &[RCX.narrow(), RAX.narrow()]);
            self.code.emit(And_rm32_imm8, &[RCX.narrow(), immediate((1 << self.granule) - 1)]);
        }
        self.code.emit(Shr_rm64_imm8, &[RAX.wide(), immediate(self.granule)]);
        self.code.emit(Imul_r64_rm64, &[RAX.wide(), word(words::LOCAL_ROW)]);
        self.code.emit(Add_r64_rm64, &[RAX.wide(), word(words::LOCAL_COLUMN)]);
        if is_partial {
            self.code.emit(Add_r64_rm64, &[RAX.wide(), RCX.wide()]);
        }
        if self.uninit {
            self.set(RDX, (1 << bytes) - 1);
            self.code.emit(VEX_Shlx_r32_rm32_r32, &[RDX.narrow(), RDX.narrow(), RAX.narrow()]);
            self.code.emit(VEX_Rorx_r64_rm64_imm8, &[RCX.wide(), RAX.wide(), immediate(3)]);
            self.code.emit(And_rm32_imm8, &[RCX.narrow(), Operand::Immediate(-4)]);
            self.code.emit(Add_r64_rm64, &[RCX.wide(), word(words::LOCAL_BITMAP)]);
            if stores {
                self.code.emit(Or_rm32_r32, &[RCX.at(0), RDX.narrow()]);
            } else {
                self.code.emit(Mov_r32_rm32, &[RCX.narrow(), RCX.at(0)]);
                self.code.emit(VEX_Andn_r32_r32_rm32, &[RCX.narrow(), RCX.narrow(), RDX.narrow()]);
                self.code.jump_if(Condition::Unequal, Label::Unwritten);
            }
        }
        self.code.emit(Add_r64_rm64, &[RAX.wide(), word(words::LOCAL_DATA)]);
    }

    fn load(&mut self, from: Operand, element: Element, reg: Reg) {
        if let (Home::Vector(own), Element::B32 | Element::B64) = (self.home(reg), element) {
            return self
                .code
                .emit(sized(element == Element::B64, [VEX_Vmovd_xmm_rm32, VEX_Vmovq_xmm_rm64]), &[vector(own), from]);
        }
        let general = self.workplace(reg, &[], RDX);
        self.read(general, from, element);
        self.deliver(reg, general);
    }

    pub fn read(&mut self, to: General, from: Operand, element: Element) {
        let code = match element {
            Element::U8 => Movzx_r32_rm8,
            Element::S8 => Movsx_r32_rm8,
            Element::U16 => Movzx_r32_rm16,
            Element::S16 => Movsx_r32_rm16,
            Element::B32 => Mov_r32_rm32,
            Element::B64 => Mov_r64_rm64,
        };
        self.code.emit(code, &[to.sized(element == Element::B64), from]);
    }

    /// A NaN or an infinity that the kernel may have computed is left to the interpreter.
    fn screen_stored(&mut self, op: &Op, memory: &Memory) {
        let (bytes, wide) = (memory.element.bytes(), memory.element == Element::B64);
        for format in op.numeric.screened().iter().filter(|format| format.bytes() <= bytes && !memory.shared) {
            let [ones, lowest] = format.invalid_masks(bytes);
            for &reg in &op.inputs[1..] {
                self.fetch(RAX, reg, wide);
                // With one number in the word, its exponent is all ones if none of its bits is clear.
                if !wide && lowest.is_power_of_two() {
                    self.code.emit(Not_rm32, &[RAX.narrow()]);
                    self.code.emit(Test_rm32_imm32, &[RAX.narrow(), immediate(ones as u32)]);
                    self.code.jump_if(Condition::Equal, Label::Unwritten);
                    continue;
                }
                self.set(RCX, ones);
                self.set(RDX, lowest);
                self.code.emit(And_r64_rm64, &[RAX.wide(), RCX.wide()]);
                self.code.emit(Add_r64_rm64, &[RAX.wide(), RDX.wide()]);
                self.code.emit(VEX_Andn_r64_r64_rm64, &[RAX.wide(), RCX.wide(), RAX.wide()]);
                self.code.jump_if(Condition::Unequal, Label::Unwritten);
            }
        }
    }

    fn store(&mut self, to: Operand, element: Element, reg: Reg) {
        let (code, value) = match element.bytes() {
            1 => (Mov_rm8_r8, Register::DL),
            2 => (Mov_rm16_r16, Register::DX),
            4 => (Mov_rm32_r32, Register::EDX),
            _ => (Mov_rm64_r64, Register::RDX),
        };
        self.fetch(RDX, reg, element == Element::B64);
        self.code.emit(code, &[to, Operand::Register(value)]);
    }
}
