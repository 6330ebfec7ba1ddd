//! x86-64. An address of the emulated device is not canonical here, and the trap flag steps over an instruction.

use super::x86_64_operands::memory_operand;
use super::{Fault, Interrupted};
use libc::{REG_EFL, REG_ERR, REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI, REG_RSP};
use std::ffi::{CStr, c_int};
use std::ops::Range;

/// Every glibc has this version of `dlsym`.
pub const DLSYM_VERSION: &CStr = c"GLIBC_2.2.5";
pub const ELF_MACHINE: u16 = object::elf::EM_X86_64;

const TRAP_FLAG: i64 = 1 << 8;
const WRITE_FAULT: i64 = 2;
const LONGEST_INSTRUCTION: u64 = 15;

/// `movabs rax, TARGET; jmp rax`
pub fn jump(target: u64) -> Vec<u8> {
    [&[0x48, 0xb8][..], &target.to_le_bytes(), &[0xff, 0xe0]].concat()
}

/// The same, after `movabs rdi, ARGUMENT`.
pub fn jump_with_argument(target: u64, argument: u64) -> Vec<u8> {
    [&[0x48, 0xbf][..], &argument.to_le_bytes(), &jump(target)].concat()
}

/// Makes the processor run what was written there, as it does here unasked.
///
/// # Safety
/// The bytes must be mapped.
pub unsafe fn publish_code(_: Range<u64>) {}

pub type FloatMode = u32;
pub const DEFAULT_FLOAT_MODE: FloatMode = 0x1f80;

pub fn swap_float_mode(mode: FloatMode) -> FloatMode {
    let mut old = 0;
    // SAFETY: both pointers are to live words, and the new value is the default or one that was read before.
    unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut old, in(reg) &mode, options(nostack)) };
    old
}

impl Interrupted<'_> {
    fn register(&self, name: c_int) -> u64 {
        self.machine.gregs[name as usize] as u64
    }

    pub fn is_write(&self) -> bool {
        self.machine.gregs[REG_ERR as usize] & WRITE_FAULT != 0
    }

    pub fn fault(&mut self) -> Fault {
        if self.is_denied() {
            return Fault::Protected { address: self.address(), write: self.is_write() };
        } else if self.info.si_code != libc::SI_KERNEL {
            return Fault::Other;
        }
        let low = [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];
        let name = |number: usize| low.get(number).copied().unwrap_or(REG_R8 + number as c_int - 8);
        let registers = std::array::from_fn(|number| self.register(name(number)));
        // SAFETY: the byte's page is mapped, and holds code.
        let byte = |address: u64| crate::is_mapped(address..address + 1).then(|| unsafe { *(address as *const u8) });
        let start = self.register(REG_RIP);
        match memory_operand((start..start.saturating_add(LONGEST_INSTRUCTION)).map_while(byte), &registers) {
            Some((address, write)) => Fault::Foreign { addresses: [address; 2], write },
            None => Fault::Foreign { addresses: [self.register(REG_RSI), self.register(REG_RDI)], write: None },
        }
    }

    /// Has the thread raise SIGTRAP after the instruction that faulted, and says whether it will.
    pub fn begin_step(&mut self) -> bool {
        self.machine.gregs[REG_EFL as usize] |= TRAP_FLAG;
        true
    }

    pub fn end_step(&mut self) {
        self.machine.gregs[REG_EFL as usize] &= !TRAP_FLAG;
    }
}

/// The body of a naked function of two arguments. It jumps to the function that `$choose` returns for them, which so
/// sees the caller's own return address.
#[macro_export]
macro_rules! jump_to_chosen {
    ($choose:path) => {
        std::arch::naked_asm!("push rdi; push rsi; push rax", "call {}", "pop rcx; pop rsi; pop rdi", "jmp rax", sym $choose)
    };
}

/// The body of a naked variadic function, which calls `$target` with its first argument and a list of the others. It
/// pushes those that came in registers onto those that came on the stack.
#[macro_export]
macro_rules! call_with_list {
    ($target:path) => {
        std::arch::naked_asm!(
            "pop rax",
            "push r9", "push r8", "push rcx", "push rdx", "push rsi",
            "mov rsi, rsp",
            "push rax",
            "call {target}",
            "pop rcx", "add rsp, 40", "push rcx",
            "ret",
            target = sym $target,
        )
    };
}
