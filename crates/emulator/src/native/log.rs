//! Code that notes a loop's accesses outside local memory, and reading those notes.
//!
//! The log has two lists. One holds the *runs* of bytes that were touched: an access that goes on where its leader's last
//! one ended costs a comparison. The other holds what each store overwrote, so that the loop can be undone. Both have the
//! host's addresses.
#![allow(unsafe_code)]

use super::assembler::{Condition, Label, Operand, RAX, RCX, RDI, RDX, RSI, word};
use super::compile::{Compiler, words};
use crate::code::Code;
use crate::lanes::Element;
use crate::memory::CHUNK_BITS;
use iced_x86::Code::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Run {
    pub start: u64,
    pub end: u64,
    /// The number of the access that leads it.
    pub leader: u64,
}

#[repr(C)]
pub(super) struct Old {
    address: u64,
    value: u64,
    bytes: u64,
}

impl Old {
    /// The address must still be valid, as for `differs`.
    pub unsafe fn restore(&self) {
        // SAFETY: by the contract above.
        unsafe { self.place().copy_from_nonoverlapping(self.value.to_le_bytes().as_ptr(), self.bytes as usize) }
    }

    pub unsafe fn differs(&self) -> bool {
        let mut now = self.value.to_le_bytes();
        // SAFETY: by the contract above.
        unsafe { self.place().copy_to_nonoverlapping(now.as_mut_ptr(), self.bytes as usize) };
        now != self.value.to_le_bytes()
    }

    fn place(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address as usize)
    }
}

/// Has the journal save the chunk around an offset in the object of an access.
pub(crate) type Saver<'a> = &'a mut dyn FnMut(usize, u64);

/// Returns 0 if the saver panicked. The interpreter then comes to the same point, where a panic can be caught.
extern "C" fn save(saver: &mut Saver, access: usize, offset: u64) -> u64 {
    catch_unwind(AssertUnwindSafe(|| saver(access, offset))).is_ok().into()
}

impl Compiler<'_> {
    /// `RAX` must hold a store's offset in its object.
    pub fn check_saved(&mut self, access: usize) {
        let [stamps, mask] = words::stamps(access).map(word);
        self.code.emit(Mov_r64_rm64, &[RDX.wide(), RAX.wide()]);
        self.code.emit(Shr_rm64_imm8, &[RDX.wide(), Operand::Immediate(CHUNK_BITS.into())]);
        self.code.emit(And_r64_rm64, &[RDX.wide(), mask]);
        self.code.emit(Mov_r64_rm64, &[RCX.wide(), stamps]);
        self.code.emit(Mov_r32_rm32, &[RDX.narrow(), RCX.indexed(RDX, 4)]);
        self.code.emit(Cmp_r32_rm32, &[RDX.narrow(), word(words::STAMP)]);
        self.code.jump_if(Condition::Unequal, Label::Unsaved(access));
    }

    /// `RAX` must hold the host's address of the access, as for `log_old`. It changes only `RDX`.
    pub fn log_run(&mut self, access: usize, size: u32) {
        let [_, end] = words::run(self.candidate.leaders[access]).map(word);
        self.code.emit(Cmp_r64_rm64, &[RAX.wide(), end]);
        self.code.jump_if(Condition::Unequal, Label::NewRun(access));
        self.code.emit(Lea_r64_m, &[RDX.wide(), RAX.at(size as usize)]);
        self.code.emit(Mov_rm64_r64, &[end, RDX.wide()]);
        self.code.place(Label::InRun(access));
    }

    pub fn log_old(&mut self, delta: u32, element: Element) {
        self.code.emit(Mov_r64_rm64, &[RDX.wide(), word(words::NEXT_OLD)]);
        self.code.emit(Lea_r64_m, &[RCX.wide(), RAX.at(delta as usize)]);
        self.code.emit(Mov_rm64_r64, &[RDX.at(0), RCX.wide()]);
        self.read(RCX, RAX.at(delta as usize), element);
        self.code.emit(Mov_rm64_r64, &[RDX.at(8), RCX.wide()]);
        self.code.emit(Mov_rm64_imm32, &[RDX.at(16), Operand::Immediate(element.bytes().into())]);
        self.code.emit(Add_rm64_imm8, &[RDX.wide(), Operand::Immediate(size_of::<Old>() as i64)]);
        self.code.emit(Mov_rm64_r64, &[word(words::NEXT_OLD), RDX.wide()]);
    }

    /// The code for what is left out of the loop's body.
    pub fn log_detours(&mut self) {
        for (access, &pc) in self.candidate.accesses.iter().enumerate() {
            let code = &self.function.ops[pc].code;
            let Some(memory) = code.memory().filter(|memory| !memory.local) else { continue };
            self.start_run(access, memory.size);
            if let Code::Store(_) = code {
                self.call_saver(access);
            }
        }
    }

    fn start_run(&mut self, access: usize, size: u32) {
        let leader = self.candidate.leaders[access];
        let [start, end] = words::run(leader).map(word);
        self.code.place(Label::NewRun(access));
        self.code.emit(Cmp_r64_rm64, &[RAX.wide(), start]);
        self.code.jump_if(Condition::Below, Label::Elsewhere(access));
        self.code.emit(Lea_r64_m, &[RDX.wide(), RAX.at(size as usize)]);
        self.code.emit(Cmp_r64_rm64, &[RDX.wide(), end]);
        self.code.jump_if(Condition::NotAbove, Label::InRun(access));
        self.code.place(Label::Elsewhere(access));
        self.code.emit(Mov_rm64_r64, &[word(words::SPARE), RCX.wide()]);
        self.code.emit(Mov_r64_rm64, &[RDX.wide(), word(words::NEXT_RUN)]);
        for (field, from) in [(0, start), (8, end)] {
            self.code.emit(Mov_r64_rm64, &[RCX.wide(), from]);
            self.code.emit(Mov_rm64_r64, &[RDX.at(field), RCX.wide()]);
        }
        self.code.emit(Mov_rm64_imm32, &[RDX.at(16), Operand::Immediate(leader as i64)]);
        self.code.emit(Add_rm64_imm8, &[RDX.wide(), Operand::Immediate(size_of::<Run>() as i64)]);
        self.code.emit(Mov_rm64_r64, &[word(words::NEXT_RUN), RDX.wide()]);
        self.code.emit(Mov_r64_rm64, &[RCX.wide(), word(words::SPARE)]);
        self.code.emit(Mov_rm64_r64, &[start, RAX.wide()]);
        self.code.emit(Lea_r64_m, &[RDX.wide(), RAX.at(size as usize)]);
        self.code.emit(Mov_rm64_r64, &[end, RDX.wide()]);
        self.code.jump(Label::InRun(access));
    }

    fn call_saver(&mut self, access: usize) {
        self.code.place(Label::Unsaved(access));
        self.code.emit(Mov_rm64_r64, &[word(words::SPARE), RAX.wide()]);
        self.around_call(|this| {
            this.code.emit(Mov_r64_rm64, &[RDI.wide(), word(words::SAVER)]);
            this.set(RSI, access as u64);
            this.code.emit(Mov_r64_rm64, &[RDX.wide(), word(words::SPARE)]);
            this.set(RAX, (save as *const ()).expose_provenance() as u64);
            this.code.emit(Call_rm64, &[RAX.wide()]);
            this.code.emit(Test_rm32_r32, &[RAX.narrow(); 2]);
            this.code.jump_if(Condition::Equal, Label::Unwritten);
        });
        self.code.jump(Label::Access(access));
    }
}
