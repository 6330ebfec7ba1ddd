//! Bulk copies, remote stores, and the instructions that change tensor maps.

use super::builder::Builder;
use super::memory::{element_of, names_shared};
use super::{Lowered, malformed};
use crate::Queue;
use crate::code::{Asynchronous, Bulk, BulkShape, Order, ZERO};
use crate::lanes::{Element, Reg, ops};
use isa::tensor_map::{Field, MOST_AXES};
use ptx::{Instruction, Number, Operand};

const REDUCTIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];

pub(super) fn immediate(operand: Option<&Operand>) -> Lowered<i64> {
    if let Some(&Operand::Number(Number::Int(value))) = operand { Ok(value) } else { malformed() }
}

impl Builder<'_, '_> {
    /// An address as one register, which is narrow if the address is in shared memory.
    pub fn whole_address(&mut self, operand: Option<&Operand>, shared: bool) -> Lowered<Reg> {
        let address = self.address(operand, shared)?;
        let add = if address.shared { &ops::ADD_32 } else { &ops::ADD_64 };
        Ok(self.apply_with(add, address.base, address.displacement as u64))
    }

    /// `cp.async.bulk` and `cp.reduce.async.bulk`.
    pub fn bulk(&mut self, instruction: &Instruction) -> Lowered {
        if instruction.has("commit_group") {
            return self.emit_asynchronous(Asynchronous::Commit(Queue::BulkCopies), &[], &[]);
        } else if instruction.has("wait_group") {
            let (left, only_for_reads) = (immediate(instruction.operands.first())? as u32, instruction.has("read"));
            return self.emit_asynchronous(
                Asynchronous::Wait { queue: Queue::BulkCopies, left, only_for_reads },
                &[],
                &[],
            );
        } else if instruction.has("prefetch") {
            return Ok(());
        }
        let spaces = instruction.modifiers().filter(|word| *word == "global" || word.starts_with("shared"));
        let [to_shared, from_shared] = spaces.map(|space| space != "global").collect::<Vec<_>>()[..] else {
            return malformed();
        };
        let axes = instruction.modifiers().find_map(|word| word.strip_suffix('d')?.parse::<usize>().ok());
        let is_foreign = |word: &str| ["tile::", "im2col::", "cp_mask"].iter().any(|start| word.starts_with(start));
        let shape = match axes {
            _ if instruction.modifiers().any(is_foreign) => return malformed(),
            None => BulkShape::Linear,
            Some(axes @ 3..=MOST_AXES) if instruction.mnemonic.contains(".im2col") => BulkShape::Im2col(axes),
            Some(axes @ 1..=MOST_AXES) => BulkShape::Tile(axes),
            _ => return malformed(),
        };
        let (mut operands, mut inputs) = (instruction.operands.iter(), vec![ZERO; Bulk::EXTENT]);
        for (input, is_shared) in [(Bulk::TO, to_shared), (Bulk::FROM, from_shared)] {
            inputs[input] = match operands.next() {
                Some(Operand::Indexed(parts)) if parts.len() == 2 && !is_shared => {
                    inputs.extend(self.sources(parts.get(1), "s32")?);
                    self.source(&parts[0], "u64")?
                }
                address => self.whole_address(address, is_shared)?,
            };
        }
        if shape == BulkShape::Linear {
            inputs.extend(self.sources(operands.next(), "u32")?);
        }
        if inputs.len() != Bulk::EXTENT + axes.unwrap_or(1) {
            return malformed();
        }
        if to_shared {
            inputs[Bulk::MBARRIER] = self.whole_address(operands.next(), true)?;
        }
        if instruction.has("im2col") {
            inputs.extend(self.sources(operands.next(), "u16")?);
        }
        let is_multicast = instruction.has("multicast::cluster");
        if is_multicast {
            self.linker.uses_cluster_addresses = true;
            inputs[Bulk::RANKS] = self.sources(operands.next(), "u16")?.pop().unwrap_or(ZERO);
        }
        let ty = instruction.modifiers().rfind(|word| ptx::type_bits(word).is_some()).map(str::to_owned);
        let reduction =
            instruction.modifiers().find(|word| REDUCTIONS.contains(word)).map(|word| (word.to_owned(), ty));
        self.emit_asynchronous(Asynchronous::Bulk(Bulk { shape, to_shared, is_multicast, reduction }), &[], &inputs)
    }

    /// `st.async` and `red.async`, to another block's shared memory.
    pub fn remote_store(&mut self, instruction: &Instruction) -> Lowered {
        let ((ty, element), operands) = (element_of(instruction)?, &instruction.operands);
        let update = match instruction.modifiers().find(|word| REDUCTIONS.contains(word)) {
            Some(operation) => Some(isa::tensor_map::reduction(operation, ty).map_or_else(malformed, Ok)?.0),
            None => None,
        };
        let shared = names_shared(instruction);
        let mut inputs =
            vec![self.whole_address(operands.first(), shared)?, self.whole_address(operands.get(2), shared)?];
        inputs.extend(self.sources(operands.get(1), ty)?);
        self.emit_asynchronous(Asynchronous::Remote { bytes: element.bytes(), update }, &[], &inputs)
    }

    pub fn tensor_map(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        if instruction.has("cp_fenceproxy") {
            // Each lane of the warp copies a word.
            let (to, from) = (self.address(operands.first(), false)?, self.address(operands.get(1), true)?);
            self.sync_warp();
            let lane = self.value("%laneid")?;
            let offset = self.apply_with(&ops::SHL_32, lane, 2);
            let (to, from) = (self.advanced(to, offset)?, self.advanced(from, offset)?);
            let word = self.read(from, Element::B32, 1, Order::default());
            self.write(to, Element::B32, &word, Order::default());
            self.sync_warp();
            return Ok(());
        }
        let entry = if operands.len() == 3 { immediate(operands.get(1))? as usize } else { 0 };
        let field = instruction.modifiers().find_map(Field::named);
        let place = field.and_then(|field| field.offset(entry).zip(Element::of(field.bytes as u32, false)));
        let Some((offset, element)) = place else { return malformed() };
        let map = self.address(operands.first(), names_shared(instruction))?;
        let value = self.sources(operands.last(), if element == Element::B64 { "b64" } else { "b32" })?;
        self.write(map.plus(offset as i64), element, &value, Order::default());
        Ok(())
    }
}
