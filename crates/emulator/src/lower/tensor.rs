//! Matrix instructions, textures and surfaces.

use super::builder::Builder;
use super::memory::{Address, names_shared};
use super::{Lowered, malformed};
use crate::code::{Code, Collective, Order, Shuffle, ZERO};
use crate::lanes::{Class, Element, Reg, Tile, ops};
use ptx::Instruction;
use std::sync::Arc;

fn half_of_wmma(mnemonic: &str) -> Option<String> {
    let factors = match mnemonic.strip_prefix("wmma.mma.")?.split_once(".m16n16k16.")?.1 {
        "f32.f32" => "f16",
        "f32.bf16.bf16.f32" => "bf16",
        _ => return None,
    };
    Some(format!("mma.sync.aligned.m16n8k16.row.col.f32.{factors}.{factors}.f32"))
}

impl Builder<'_, '_> {
    pub fn tensor(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        if matches!(instruction.opcode(), "ldmatrix" | "stmatrix") {
            return self.matrix_rows(instruction);
        }
        if instruction.has("load") || instruction.has("store") {
            return self.fragment(instruction);
        }
        let Some(multiply) = isa::matrix::multiply(&instruction.mnemonic) else { return malformed() };
        let inputs =
            operands.iter().skip(1).map(|operand| self.flattened(operand)).collect::<Lowered<Vec<_>>>()?.concat();
        let classes = self.destination_classes(instruction)?;
        // Gathers a warp that has drifted apart, without ordering its memory accesses.
        let gather = [self.constant(0, Class::Predicate), self.whole_warp()];
        self.produce(Code::Collective(Collective::Any), Class::Predicate, &gather);
        let is_narrow = inputs.iter().all(|&reg| self.class(reg) == Class::Narrow) && classes == [Class::Narrow; 4];
        if let Some(half) = half_of_wmma(&instruction.mnemonic).filter(|_| classes == [Class::Narrow; 8])
            && inputs.iter().all(|&reg| self.class(reg) == Class::Narrow)
            && matches!(inputs.len(), 16 | 24)
        {
            return self.product_in_halves(instruction, &half, &inputs);
        }
        let tile = Tile::of(&instruction.mnemonic).filter(|tile| is_narrow && inputs.len() == tile.factors + 4);
        self.emit_into(Code::Matrix(multiply.into(), tile), operands.first(), &classes, &inputs, false)
    }

    /// A 16 x 16 `wmma` is two `mma`s side by side, each with all of A and half of B and of the sums.
    fn product_in_halves(&mut self, instruction: &Instruction, half: &str, inputs: &[Reg]) -> Lowered {
        let (factors, sums) = inputs.split_at(inputs.len() - 8);
        let (a, b) = factors.split_at(factors.len() / 2);
        let results: Vec<Reg> = (0..8).map(|_| self.temporary(Class::Narrow)).collect();
        for side in 0..2 {
            let Some(multiply) = isa::matrix::multiply(half) else { return malformed() };
            let inputs = [&a[..4], &b[2 * side..][..2], &sums[4 * side..][..4]].concat();
            self.emit(Code::Matrix(multiply.into(), Tile::of(half)), &results[4 * side..][..4], &inputs);
        }
        self.assign_all(instruction.operands.first(), &results, false)
    }

    fn destination_classes(&mut self, instruction: &Instruction) -> Lowered<Vec<Class>> {
        let destinations = self.destinations(instruction.operands.first())?;
        Ok(destinations.iter().map(|to| to.map_or(Class::Narrow, |to| self.class(to))).collect())
    }

    /// `wmma.load` and `wmma.store`.
    fn fragment(&mut self, instruction: &Instruction) -> Lowered {
        let (operands, stores) = (&instruction.operands, instruction.has("store"));
        let Some(fragment) = isa::matrix::fragment(&instruction.mnemonic).map(Arc::new) else { return malformed() };
        let Some(element) = Element::of(fragment.part_bytes(), false) else { return malformed() };
        let start = self.address(operands.get(usize::from(!stores)), names_shared(instruction))?;
        let stride = match operands.get(2) {
            Some(stride) => self.source(stride, "u32")?,
            None => self.constant(fragment.default_stride(), Class::Narrow),
        };
        let ty = if element == Element::B64 { "b64" } else { "b32" };
        let mut values = if stores { self.sources(operands.get(1), ty)? } else { vec![ZERO; fragment.registers()] };
        if values.len() != fragment.registers() {
            return malformed();
        }
        self.sync_warp();
        let lane = self.value("%laneid")?;
        let bits = element.bytes() * 8;
        let class = self.class(start.base);
        let offset_of = |this: &mut Self, lane: usize, register: usize, part: usize| {
            let layout = fragment.clone();
            this.computed(class, &[stride], move |&[stride, ..]| layout.byte_offset(lane, register, part, stride))
        };
        // Every layout is linear in a lane's place in its group of four, and in that group's number.
        let mut start = start;
        for (op, operand, unit) in [(&ops::AND_32, 3, 1), (&ops::SHR_U32, 2, 4)] {
            let steps = self.apply_with(op, lane, operand);
            let inputs = [self.convert(steps, class, false)?, offset_of(self, unit, 0, 0)];
            let offset = self.apply(if class == Class::Wide { &ops::MUL_64 } else { &ops::MUL_32 }, &inputs);
            start = self.advanced(start, offset)?;
        }
        for register in 0..values.len() {
            if let Some(original) = fragment.original_of(register).filter(|_| !stores) {
                values[register] = self.apply(self.class(values[original]).copy(), &[values[original]]);
                continue;
            }
            let (value, mut parts) = (&mut values[register], Vec::new());
            for part in 0..fragment.parts() {
                let offset = offset_of(self, 0, register, part);
                let at = self.advanced(start, offset)?;
                if stores {
                    let piece = if part == 0 { *value } else { self.extract(*value, part as u32 * bits) };
                    self.write(at, element, &[piece], Order::default());
                } else {
                    parts.extend(self.read(at, element, 1, Order::default()));
                }
            }
            *value = self.pack(&parts, bits);
        }
        if !stores {
            self.assign_all(operands.first(), &values, false)?;
        }
        self.sync_warp();
        Ok(())
    }

    /// `ldmatrix` and `stmatrix`: lane `8 * m + r` holds the address of row `r` of matrix `m`.
    fn matrix_rows(&mut self, instruction: &Instruction) -> Lowered {
        let (operands, stores) = (&instruction.operands, instruction.opcode() == "stmatrix");
        let count =
            [("x1", 1), ("x2", 2), ("x4", 4)].iter().find(|(word, _)| instruction.has(word)).map(|&(_, count)| count);
        let (Some(count), true) = (count, instruction.has("m8n8") && instruction.has("b16")) else {
            return malformed();
        };
        let rows = self.address(operands.get(usize::from(!stores)), true)?;
        let mut values = if stores { self.sources(operands.get(1), "b32")? } else { vec![ZERO; count] };
        self.sync_warp();
        let lane = self.value("%laneid")?;
        let (quad, in_quad) = (self.apply_with(&ops::SHR_U32, lane, 2), self.apply_with(&ops::AND_32, lane, 3));
        let transposed = instruction.has("trans");
        let (element, pieces) = if transposed { (Element::U16, 2) } else { (Element::B32, 1) };
        let row = if transposed { self.apply_with(&ops::SHL_32, in_quad, 1) } else { quad };
        let column = self.apply_with(&ops::MUL_32, if transposed { quad } else { in_quad }, element.bytes().into());
        for (value, matrix) in values.iter_mut().zip(0..) {
            let mut parts = Vec::new();
            for piece in 0..pieces {
                let holder = self.apply_with(&ops::ADD_32, row, (matrix * 8 + piece).into());
                let inputs = [rows.base, holder, self.constant(31, Class::Narrow), self.whole_warp()];
                let base = self.produce(Code::Collective(Collective::Shuffle(Shuffle::Index)), Class::Narrow, &inputs);
                let at = self.advanced(Address { base, ..rows }, column)?;
                if stores {
                    let part = self.extract(*value, piece * 16);
                    self.write(at, element, &[part], Order::default());
                } else {
                    parts.extend(self.read(at, element, 1, Order::default()));
                }
            }
            *value = self.pack(&parts, 16);
        }
        if stores { Ok(()) } else { self.assign_all(operands.first(), &values, false) }
    }

    pub fn image(&mut self, instruction: &Instruction) -> Lowered {
        let (operands, stores) = (&instruction.operands, instruction.opcode() == "sust");
        if !stores && instruction.opcode() != "suld" {
            let Some(sample) = isa::image::texture(&instruction.mnemonic) else { return malformed() };
            let inputs =
                operands.iter().skip(1).map(|operand| self.flattened(operand)).collect::<Lowered<Vec<_>>>()?.concat();
            let classes = self.destination_classes(instruction)?;
            if inputs.is_empty() || classes.len() > 5 {
                return malformed();
            }
            return self.emit_into(Code::Texture(sample.into()), operands.first(), &classes, &inputs, false);
        }
        let (Some(surface), Some(place)) =
            (isa::image::surface(&instruction.mnemonic), operands.get(usize::from(!stores)))
        else {
            return malformed();
        };
        let (Some(element), inputs @ [_, ..]) =
            (Element::of(surface.element_bytes(), false), &self.flattened(place)?[..])
        else {
            return malformed();
        };
        let (base, present) = (self.temporary(Class::Wide), self.temporary(Class::Predicate));
        self.emit(Code::Surface(Arc::new(surface)), &[base, present], inputs);
        let at = Address { base, displacement: 0, shared: false, local: false };
        let zero = self.constant(0, element.class());
        let values: Vec<Reg> = if stores {
            self.sources(operands.get(1), if element == Element::B64 { "b64" } else { "b32" })?
        } else {
            self.destinations(operands.first())?.iter().map(|_| self.apply(element.class().copy(), &[zero])).collect()
        };
        if !values.len().is_power_of_two() {
            return malformed();
        }
        self.when(present, |this| {
            if stores {
                this.write(at, element, &values, Order::default());
            } else {
                this.emit(Code::Load(at.access(element, values.len(), Order::default())), &values, &[base]);
            }
            Ok(())
        })?;
        if stores { Ok(()) } else { self.assign_all(operands.first(), &values, false) }
    }
}
