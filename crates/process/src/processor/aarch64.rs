//! AArch64, with the items of `x86_64.rs`.
//!
//! Linux ignores an address's top byte here and leaves it out of a fault's report, so the byte that marks the emulated
//! device is taken from the instruction's registers. There is no trap flag either. To step over an instruction, the
//! thread runs a copy of it that is followed by a breakpoint. An access to data means the same wherever it stands.

use super::aarch64_operands::{is_exclusive, is_write, pointer};
use super::{Fault, Interrupted};
use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub const DLSYM_VERSION: &CStr = c"GLIBC_2.17";
pub const ELF_MACHINE: u16 = object::elf::EM_AARCH64;

const INSTRUCTION_BYTES: u64 = 4;
const BREAKPOINT: u32 = 0xd420_0000;
/// No index leads further from a pointer than this and stays with its object.
const FARTHEST_OFFSET: u64 = 1 << 37;
/// How many different instructions can be stepped over.
const COPIES: usize = 1 << 14;

/// `ldr xN, LITERAL`, for a literal that is two instructions on.
fn load_literal(register: u32) -> [u8; 4] {
    (0x5800_0040 | register).to_le_bytes()
}

/// `ldr x16, TARGET; br x16`. Any call may change x16.
pub fn jump(target: u64) -> Vec<u8> {
    [&load_literal(16)[..], &0xd61f_0200u32.to_le_bytes(), &target.to_le_bytes()].concat()
}

/// The same, after `ldr x0, ARGUMENT` and a branch over that literal.
pub fn jump_with_argument(target: u64, argument: u64) -> Vec<u8> {
    [&load_literal(0)[..], &0x1400_0003u32.to_le_bytes(), &argument.to_le_bytes(), &jump(target)].concat()
}

/// # Safety
/// The bytes must be mapped.
pub unsafe fn publish_code(bytes: Range<u64>) {
    for address in bytes.step_by(INSTRUCTION_BYTES as usize) {
        // SAFETY: these only move a mapped line from the data cache to where instructions are fetched.
        unsafe {
            std::arch::asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", "dsb ish", "isb", in(reg) address, options(nostack))
        };
    }
}

pub type FloatMode = u64;
pub const DEFAULT_FLOAT_MODE: FloatMode = 0;

pub fn swap_float_mode(mode: FloatMode) -> FloatMode {
    let old;
    // SAFETY: the new value is the default or one that was read before.
    unsafe { std::arch::asm!("mrs {}, fpcr", "msr fpcr, {}", out(reg) old, in(reg) mode, options(nostack)) };
    old
}

/// An instruction, or 0 while the place is free, and then a breakpoint.
type Displaced = [AtomicU32; 2];

/// A hash table that all threads share and run. It is `None` if the system forbids such memory.
static DISPLACED: OnceLock<Option<&[Displaced]>> = OnceLock::new();

thread_local! {
    /// Where the instruction stands whose copy this thread is running.
    static ORIGIN: Cell<u64> = const { Cell::new(0) };
}

fn map_table() -> Option<&'static [Displaced]> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, zeroed, large enough and never freed.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), COPIES * size_of::<Displaced>(), access, flags, -1, 0);
        (start != libc::MAP_FAILED).then(|| std::slice::from_raw_parts(start.cast(), COPIES))
    }
}

/// The address of a copy of the instruction. Copies never change, so other threads may be running the same.
fn displaced(instruction: u32) -> Option<u64> {
    let table = (*DISPLACED.get_or_init(map_table))?;
    let (before, after) = table.split_at((instruction.wrapping_mul(0x9e37_79b9) >> (32 - COPIES.ilog2())) as usize);
    let takes_it = |[own, _]: &&Displaced| match own.load(SeqCst) {
        0 => own.compare_exchange(0, instruction, SeqCst, SeqCst).err().is_none_or(|other| other == instruction),
        other => other == instruction,
    };
    let copy = after.iter().chain(before).find(takes_it)?;
    let address = copy.as_ptr() as u64;
    if copy[1].load(SeqCst) != BREAKPOINT {
        copy[1].store(BREAKPOINT, SeqCst);
    }
    // SAFETY: the copy is in the table.
    unsafe { publish_code(address..address + size_of::<Displaced>() as u64) };
    Some(address)
}

impl Interrupted<'_> {
    fn instruction(&self) -> Option<u32> {
        let start = self.machine.pc;
        let is_fetched = start.is_multiple_of(INSTRUCTION_BYTES) && start != self.address();
        // SAFETY: the fault is not that of fetching the instruction, so its page holds code.
        (is_fetched && crate::is_mapped(start..start.saturating_add(INSTRUCTION_BYTES)))
            .then(|| unsafe { *(start as *const u32) })
    }

    pub fn is_write(&self) -> bool {
        self.instruction().and_then(is_write).unwrap_or(false)
    }

    pub fn fault(&mut self) -> Fault {
        // A copy faults too if it reaches into a second protected page. The stack unwinds only from the original.
        if let Some(Some(table)) = DISPLACED.get()
            && table.as_ptr_range().contains(&(self.machine.pc as *const Displaced))
        {
            self.machine.pc = ORIGIN.get();
        }
        let Some(instruction) = self.instruction() else { return Fault::Other };
        let pointer = pointer(instruction, &self.machine.regs);
        match pointer >> 56 {
            0 if self.is_denied() => Fault::Protected { address: self.address(), write: self.is_write() },
            0 => Fault::Other,
            top => {
                let reported = top << 56 | self.address() & (u64::MAX >> 8);
                // qemu reports no address that its own host could not have.
                let address = if reported.abs_diff(pointer) < FARTHEST_OFFSET { reported } else { pointer };
                Fault::Foreign { addresses: [address; 2], write: is_write(instruction) }
            }
        }
    }

    /// A signal between an exclusive load and its store fails the store, so a stepped loop of those would never end.
    pub fn begin_step(&mut self) -> bool {
        let Some(copy) = self.instruction().filter(|own| !is_exclusive(*own)).and_then(displaced) else { return false };
        ORIGIN.set(std::mem::replace(&mut self.machine.pc, copy));
        true
    }

    pub fn end_step(&mut self) {
        self.machine.pc = ORIGIN.get() + INSTRUCTION_BYTES;
    }
}

#[macro_export]
macro_rules! jump_to_chosen {
    ($choose:path) => {
        std::arch::naked_asm!(
            "stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]",
            "bl {}",
            "mov x16, x0",
            "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32",
            "br x16",
            sym $choose,
        )
    };
}

#[macro_export]
macro_rules! call_with_list {
    ($target:path) => {
        std::arch::naked_asm!(
            "stp x29, x30, [sp, #-80]!",
            "str x1, [sp, #24]", "stp x2, x3, [sp, #32]", "stp x4, x5, [sp, #48]", "stp x6, x7, [sp, #64]",
            "add x1, sp, #24",
            "bl {}",
            "ldp x29, x30, [sp], #80",
            "ret",
            sym $target,
        )
    };
}
