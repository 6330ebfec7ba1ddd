//! `wgmma`, which the four warps of a warpgroup run together.

use super::builder::Builder;
use super::bulk::immediate;
use super::{Lowered, malformed};
use crate::Queue;
use crate::code::{Asynchronous, Code, Product, ZERO};
use crate::lanes::{Class, Reg};
use isa::matrix::WarpgroupProduct;
use ptx::{Instruction, Operand};

impl Builder<'_, '_> {
    pub fn warpgroup(&mut self, instruction: &Instruction) -> Lowered {
        let queue = Queue::Products;
        if instruction.has("fence") {
            self.sync_warp();
            Ok(())
        } else if instruction.has("commit_group") {
            self.emit_asynchronous(Asynchronous::Commit(queue), &[], &[])
        } else if instruction.has("wait_group") {
            let left = immediate(instruction.operands.first())? as u32;
            self.emit_asynchronous(Asynchronous::Wait { queue, left, only_for_reads: false }, &[], &[])
        } else {
            self.product(instruction)
        }
    }

    fn product(&mut self, instruction: &Instruction) -> Lowered {
        let Some(form) = WarpgroupProduct::decode(&instruction.mnemonic) else { return malformed() };
        let mut operands = instruction.operands.iter();
        let sums: Option<Vec<Reg>> = self.destinations(operands.next())?.into_iter().collect();
        let is_narrow = |sums: &Vec<Reg>| sums.iter().all(|&reg| self.class(reg) == Class::Narrow);
        let Some(sums) = sums.filter(|sums| sums.len() == form.registers() && is_narrow(sums)) else {
            return malformed();
        };
        let has_a_in_registers = matches!(instruction.operands.get(1), Some(Operand::Vector(_)));
        let a = self.sources(operands.next(), if has_a_in_registers { "b32" } else { "b64" })?;
        let mut single = |this: &mut Self, ty| operands.next().map_or_else(malformed, |own| this.source(own, ty));
        let b = single(self, "b64")?;
        let metadata = if form.is_sparse { single(self, "b32")? } else { ZERO };
        let selector = if form.is_sparse { immediate(operands.next())? as u64 } else { 0 };
        let keeps = operands.next().map_or_else(malformed, |own| self.source(own, "pred"))?;
        let numbers = operands.map(|own| immediate(Some(own))).collect::<Lowered<Vec<_>>>()?;
        let (negates, is_transposed) = match numbers[..] {
            _ if a.len() != if has_a_in_registers { 4 } else { 1 } => return malformed(),
            [] if !form.takes_signs() => (false, [false; 2]),
            [one, other] => (one != other, [false; 2]),
            [one, other, of_b] if has_a_in_registers => (one != other, [false, of_b != 0]),
            [one, other, of_a, of_b] => (one != other, [of_a != 0, of_b != 0]),
            _ => return malformed(),
        };
        self.linker.uses_descriptors = true;
        self.emit(Code::GatherWarpgroup, &[], &[]);
        let product = Product { form, negates, is_transposed, selector, has_a_in_registers };
        self.emit_asynchronous(Asynchronous::Product(product), &sums, &[&[keeps, b, metadata], &a[..], &sums].concat())
    }
}
