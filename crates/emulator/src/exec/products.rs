//! `wgmma`: gathers the factors of each warpgroup, and follows unwritten elements into the sums.

use super::Machine;
use super::taint::Taint;
use super::taint::numbers::in_format;
use super::transits::joined;
use crate::code::{Op, Product};
use crate::lanes::Reg;
use crate::{AccessKind, Agent, LaneSet, bits};
use isa::matrix::{Descriptor, Factor, Part, WarpgroupProduct};

pub(super) const WARPS_IN_GROUP: usize = 4;

/// A factor, and the taint of each of its rows. That is empty if all has been written.
type Gathered = (Factor, Vec<Taint>);

impl<'a> Machine<'a> {
    pub(super) fn products(&mut self, op: &Op, product: &Product) {
        self.open_outputs(op);
        let warps: Vec<usize> = self.block.active.warps().collect();
        for group in warps.chunk_by(|one, other| one / WARPS_IN_GROUP == other / WARPS_IN_GROUP) {
            self.product(op, product, group);
        }
    }

    fn leader(&self, warp: usize) -> usize {
        warp * 32 + self.block.active.word(warp).trailing_zeros() as usize
    }

    fn words_of_warp(&mut self, reg: Reg, warp: usize) -> [u32; 32] {
        self.block.frame.registers.narrow(reg, 1 << warp).as_chunks().0[warp]
    }

    fn product(&mut self, op: &Op, product: &Product, warps: &[usize]) {
        let (form, first) = (&product.form, self.leader(warps[0]));
        let keeps = self.block.frame.registers.get(op.inputs[Product::KEEPS], first) != 0;

        let (descriptor, row_bytes) = (self.descriptor(op, Product::B, first), form.b_row_bytes());
        let units = descriptor.units(form.n, row_bytes, product.is_transposed[1]);
        let (b, columns) = self.gather(op, first, (descriptor, &units), row_bytes, product.is_transposed[1]);
        let (mut parts, mut rows) = (Vec::new(), Vec::new());
        for &warp in warps {
            let (a, taints) = self.rows_of_a(op, product, warp);
            let metadata =
                form.is_sparse.then(|| (self.words_of_warp(op.inputs[Product::METADATA], warp), product.selector));
            let sums =
                op.outputs.iter().map(|&reg| if keeps { self.words_of_warp(reg, warp) } else { [0; 32] }).collect();
            parts.push(Part { a, metadata, sums });
            rows.push(taints);
        }
        form.accumulate(&mut parts, &b, product.negates);
        for ((&warp, part), rows) in warps.iter().zip(parts).zip(rows) {
            let (registers, word) = (&mut self.block.frame.registers, self.block.active.word(warp));
            for (&reg, values) in op.outputs.iter().zip(part.sums) {
                match word {
                    u32::MAX => registers.put_narrow(reg, warp, values),
                    _ => registers.put_warp(reg, warp, word, &values.map(u64::from)),
                }
            }
            if self.block.tainted {
                self.taint_sums(op, form, warp, [&rows, &columns], keeps);
            }
        }
    }

    fn descriptor(&self, op: &Op, input: usize, lane: usize) -> Descriptor {
        Descriptor(self.block.frame.registers.get(op.inputs[input], lane))
    }

    fn rows_of_a(&mut self, op: &Op, product: &Product, warp: usize) -> Gathered {
        let (lane, row_bytes) = (self.leader(warp), WarpgroupProduct::A_ROW_BYTES);
        if !product.has_a_in_registers {
            let descriptor = self.descriptor(op, Product::A, lane);
            let units = descriptor.units(64, row_bytes, product.is_transposed[0]);
            let own = units.chunks(units.len() / WARPS_IN_GROUP).nth(warp % WARPS_IN_GROUP).unwrap_or_default();
            return self.gather(op, lane, (descriptor, own), row_bytes, product.is_transposed[0]);
        }
        let regs = &op.inputs[Product::A..Product::A + 4];
        let words: Vec<_> = regs.iter().map(|&reg| self.words_of_warp(reg, warp)).collect();
        let taint_of_row = |row: usize| {
            let holders = (0..8).map(|word| (regs[word / 4 * 2 + row / 8], warp * 32 + row % 8 * 4 + word % 4));
            let mut taints = holders.map(|(reg, lane)| self.block.frame.taints.get(reg, lane));
            taints.find(|taint| taint.bits != 0).unwrap_or(Taint::CLEAN)
        };
        (Factor::from_registers(&words), (0..if self.block.tainted { 16 } else { 0 }).map(taint_of_row).collect())
    }

    /// A unit outside the variable in which the matrix starts is reported, and reads as zeros.
    fn gather(
        &mut self,
        op: &Op,
        lane: usize,
        (descriptor, units): (Descriptor, &[u32]),
        row_bytes: usize,
        is_transposed: bool,
    ) -> Gathered {
        const UNIT: usize = Descriptor::UNIT;
        let source = (self.resolve(descriptor.start().into(), true), AccessKind::Read);
        let offsets: Vec<_> =
            units.iter().map(|&unit| self.admit_bytes(op, lane, source, unit.into(), UNIT as u32)).collect();
        let (mut bytes, mut taints) = (vec![0; units.len() * UNIT], Vec::new());
        if let Some(place) = &source.0 {
            let ranges = joined(offsets.iter().flatten().map(|&offset| offset..offset + UNIT as u64).collect());
            self.begin_transit(op, &LaneSet::single(lane), (place, AccessKind::Read), &ranges, Agent::Products);
            let storage = self.storage_of(place);
            for (offset, into) in offsets.iter().zip(bytes.chunks_exact_mut(UNIT)) {
                offset.inspect(|&offset| storage.read(offset, into));
            }
            if ranges.iter().any(|range| self.may_be_tainted(place, range.clone())) {
                taints.resize(units.len() * UNIT / row_bytes, Taint::CLEAN);
                for (unit, offset) in offsets.iter().enumerate().filter_map(|(unit, offset)| Some((unit, (*offset)?))) {
                    for pair in 0..UNIT / 2 {
                        let taint = self.taint_in_memory(op, place, lane, offset + 2 * pair as u64, 2);
                        let row = unit * UNIT / row_bytes;
                        let row = if is_transposed { row / 8 * 8 + pair } else { row };
                        taints[row] = if taint.bits == 0 { taints[row] } else { taint };
                    }
                }
            }
        }
        (Factor::from_units(bytes, row_bytes, is_transposed), taints)
    }

    fn taint_sums(
        &mut self,
        op: &Op,
        form: &WarpgroupProduct,
        warp: usize,
        [rows, columns]: [&[Taint]; 2],
        keeps: bool,
    ) {
        let (taints, follows_numbers) = (&mut self.block.frame.taints, self.harvest.following.is_some());
        for (register, &reg) in op.outputs.iter().enumerate() {
            for lane in bits(self.block.active.word(warp)) {
                let (row, column, count) = form.place(lane, register);
                let mut sum = if keeps { taints.get(reg, warp * 32 + lane) } else { Taint::CLEAN };
                for part in 0..count {
                    let sources = [rows.get(row), columns.get(column + part)];
                    if let Some(source) = sources.into_iter().flatten().find(|taint| taint.bits != 0) {
                        let bits = if count == 1 { u32::MAX.into() } else { 0xffff << (16 * part) };
                        let format = if count == 1 { isa::Format::F32 } else { isa::Format::F16 };
                        let origin = if follows_numbers { in_format(source.origin, format) } else { source.origin };
                        sum = Taint { bits: sum.bits | bits, origin, computed: true };
                    }
                }
                taints.set(reg, warp * 32 + lane, sum);
            }
        }
    }
}
