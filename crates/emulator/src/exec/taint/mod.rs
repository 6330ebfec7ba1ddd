//! Follows unwritten values through registers, bit by bit. Nothing here runs until a block has loaded such a value.
//!
//! An operation's result is unwritten wherever it can depend on an unwritten bit, which `dependence` decides.

mod dependence;
mod detours;
mod marks;
pub(super) mod numbers;
pub(super) mod suspects;
pub(super) mod unwritten;

use super::Machine;
use crate::code::{Asynchronous, Code, Collective, Multiply, Numeric, Op, Product};
use crate::lanes::{Class, LaneOp, MAX_THREADS, Reg, Rule};
use crate::{LaneSet, Usage, bits};
use dependence::{Flow, Partial, converts_integers};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub(super) struct Taint {
    pub bits: u64,
    /// The entry of the block's `Provenance`.
    pub origin: u32,
    /// It has been through arithmetic, not only moved.
    pub computed: bool,
}

impl Taint {
    pub const CLEAN: Self = Self { bits: 0, origin: 0, computed: false };
}

#[derive(Default)]
struct Tainted {
    lanes: LaneSet,
    taints: Vec<Taint>,
}

/// By register.
#[derive(Default)]
pub(super) struct Taints(Vec<Option<Box<Tainted>>>);

impl Taints {
    pub fn clear(&mut self) {
        self.0.iter_mut().flatten().for_each(|tainted| tainted.lanes = LaneSet::default());
    }

    fn of(&self, reg: Reg) -> Option<&Tainted> {
        self.0.get(reg as usize)?.as_deref().filter(|tainted| !tainted.lanes.is_empty())
    }

    pub fn get(&self, reg: Reg, lane: usize) -> Taint {
        self.of(reg).filter(|tainted| tainted.lanes.contains(lane)).map_or(Taint::CLEAN, |tainted| tainted.taints[lane])
    }

    pub fn set(&mut self, reg: Reg, lane: usize, taint: Taint) {
        if taint.bits == 0 && self.of(reg).is_none() {
            return;
        }
        if self.0.len() <= reg as usize {
            self.0.resize_with(reg as usize + 1, || None);
        }
        let tainted = self.0[reg as usize].get_or_insert_default();
        if tainted.taints.len() <= lane {
            tainted.taints.resize((lane + 1).next_power_of_two().min(MAX_THREADS), Taint::CLEAN);
        }
        tainted.taints[lane] = taint;
        let others = tainted.lanes.word(lane / 32) & !(1 << (lane % 32));
        tainted.lanes.set_word(lane / 32, others | u32::from(taint.bits != 0) << (lane % 32));
    }

    fn cleanse(&mut self, reg: Reg, lanes: &LaneSet) {
        if let Some(Some(tainted)) = self.0.get_mut(reg as usize) {
            tainted.lanes.subtract(lanes);
        }
    }

    /// Those of `lanes` in which any of the registers is tainted.
    pub fn lanes(&self, regs: &[Reg], lanes: &LaneSet) -> LaneSet {
        let mut found = LaneSet::default();
        for tainted in regs.iter().filter_map(|&reg| self.of(reg)) {
            tainted
                .lanes
                .warps()
                .for_each(|warp| found.set_word(warp, found.word(warp) | tainted.lanes.word(warp) & lanes.word(warp)));
        }
        found
    }

    pub fn copy_from(&mut self, reg: Reg, other: &Self, source: Reg, lanes: &LaneSet) {
        self.cleanse(reg, lanes);
        if other.of(source).is_some() {
            other.lanes(&[source], lanes).iter().for_each(|lane| self.set(reg, lane, other.get(source, lane)));
        }
    }
}

pub(super) fn all_bits(class: Class) -> u64 {
    [1, u32::MAX.into(), u64::MAX][class as usize]
}

/// The bits of its first operand that an operation reads.
pub(super) fn operand_width(op: &LaneOp) -> u64 {
    let reads_half = op.name.ends_with("_16") || op.name.ends_with("FROM_F16");
    if reads_half { u16::MAX.into() } else { op.sources[0].map_or(0, all_bits) }
}

fn kind_width(kind: isa::Kind) -> u64 {
    use isa::Kind::*;
    match kind {
        Pred => 1,
        Unsigned(bits) | Signed(bits) | Float(bits) | Packed(bits) => u64::MAX >> (64 - bits),
    }
}

impl<'a> Machine<'a> {
    /// Called before the operation runs.
    pub(super) fn propagate_taint(&mut self, op: &'a Op) {
        let mut results = Vec::new();
        if op.inputs.iter().any(|&reg| self.block.frame.taints.of(reg).is_some()) {
            match &op.code {
                Code::Lane(lane) => {
                    let width = operand_width(lane);
                    let widths = [width, if width == u16::MAX.into() { width } else { u64::MAX }];
                    let run = |inputs: &[u64; 5]| [(lane.scalar)(inputs[0], inputs[1], inputs[2]), 0];
                    results = self.follow_values(op, Flow::of_lane_op(lane), &widths, &run);
                }
                Code::Scalar(scalar) => {
                    let instruction = self.context.launch.kernel.site(op.site).instruction;
                    let widths: SmallVec<[u64; 5]> = scalar.inputs.iter().copied().map(kind_width).collect();
                    results = self.follow_values(op, Flow::of_instruction(instruction), &widths, &*scalar.run);
                }
                Code::Matrix(multiply, _) => results = self.follow_matrices(op, &**multiply),
                Code::Branch { .. } if self.follow_suspect_branch(op) => {}
                Code::Branch { .. } | Code::Switch(_) | Code::Barrier(_) => {
                    self.use_registers(op, &op.inputs, Usage::Branch)
                }
                // The value of a collective is followed when its lanes have met. The rest says who meets.
                Code::Collective(Collective::Sync | Collective::Elect) => {
                    self.use_registers(op, &op.inputs, Usage::Branch)
                }
                Code::Collective(_) => self.use_registers(op, &op.inputs[1..], Usage::Address),
                Code::Load(_) | Code::Store(_) | Code::Atomic(..) => {
                    self.use_registers(op, &op.inputs[..1], Usage::Address)
                }
                Code::Asynchronous(operation) => {
                    let addresses = match &**operation {
                        Asynchronous::Mbarrier(_) => 0,
                        Asynchronous::Remote { .. } => 2,
                        Asynchronous::Product(product) => Product::A + usize::from(!product.has_a_in_registers),
                        _ => op.inputs.len(),
                    };
                    self.use_registers(op, &op.inputs[..addresses], Usage::Address);
                }
                Code::Call(None) => self.use_registers(op, &op.inputs[op.inputs.len() - 1..], Usage::Address),
                Code::Texture(_) | Code::Surface(_) | Code::Intrinsic(_) => {
                    self.use_registers(op, &op.inputs, Usage::Address);
                }
                _ => {}
            }
        }
        let block = &mut self.block;
        // A shuffle still needs its operand's taint, and a call its arguments'.
        let later = |reg: &Reg| {
            op.code.may_wait() && op.inputs.contains(reg)
                || matches!(op.code, Code::Atomic(..) | Code::Asynchronous(_)) && op.inputs.contains(reg)
        };
        op.outputs.iter().filter(|reg| !later(reg)).for_each(|&reg| block.frame.taints.cleanse(reg, &block.active));
        results.into_iter().for_each(|(reg, lane, taint)| block.frame.taints.set(reg, lane, taint));
        self.taint_detours(op);
    }

    fn use_registers(&mut self, op: &Op, regs: &[Reg], usage: Usage) {
        for &reg in regs {
            for lane in self.block.frame.taints.lanes(&[reg], &self.block.active).iter() {
                self.report_use(op, lane, self.block.frame.taints.get(reg, lane), usage);
            }
        }
    }

    fn only_moves_bits(&self, op: &Op) -> bool {
        let instruction = self.context.launch.kernel.site(op.site).instruction;
        let opcode = isa::Opcode::named(instruction.opcode());
        opcode.only_moves || opcode.unit == isa::Unit::Conversion && converts_integers(instruction)
    }

    /// `widths` are the bits that the operation reads of its first operands.
    fn follow_values(
        &self,
        op: &Op,
        flow: Flow,
        widths: &[u64],
        run: &dyn Fn(&[u64; 5]) -> [u64; 2],
    ) -> Vec<(Reg, usize, Taint)> {
        let (frame, mut results) = (&self.block.frame, Vec::new());
        let lanes = frame.taints.lanes(&op.inputs, &self.block.active);
        let moves = !lanes.is_empty() && self.only_moves_bits(op);
        let width = |index: usize| {
            widths.get(index).copied().unwrap_or(u64::MAX) & all_bits(frame.registers.class(op.inputs[index]))
        };
        if let (Flow::Mixes, false, &[reg]) = (flow, moves, &op.outputs[..]) {
            // Most arithmetic. Its operands' values do not matter.
            let inputs =
                op.inputs.iter().enumerate().filter_map(|(index, &reg)| Some((frame.taints.of(reg)?, width(index))));
            let (inputs, bits): (SmallVec<[_; 5]>, _) = (inputs.collect(), all_bits(frame.registers.class(reg)));
            results.reserve(lanes.count() as usize);
            lanes.for_each(|lane| {
                let own = inputs
                    .iter()
                    .filter(|(input, _)| input.lanes.contains(lane))
                    .map(|(input, width)| (input.taints[lane], width));
                let sources = own.filter(|(taint, width)| taint.bits & *width != 0 && self.passes(*taint, flow));
                let source = sources.min_by_key(|(taint, _)| !taint.computed);
                results.extend(
                    source.map(|(source, _)| (reg, lane, Taint { bits, origin: source.origin, computed: true })),
                );
            });
            return results;
        }
        if let (Code::Lane(own), true, &[reg]) = (&op.code, moves, &op.outputs[..])
            && own.rule == Rule::Copy
            && let Some(input) = frame.taints.of(op.inputs[0])
        {
            let bits = width(0) & all_bits(frame.registers.class(reg));
            let moved = |lane: usize| (reg, lane, Taint { bits: input.taints[lane].bits & bits, ..input.taints[lane] });
            return lanes.iter().map(moved).collect();
        }
        for lane in lanes.iter() {
            let taints: SmallVec<[Taint; 5]> = op.inputs.iter().map(|&reg| frame.taints.get(reg, lane)).collect();
            let operand = |index: usize| Partial {
                value: frame.registers.get(op.inputs[index], lane),
                unknown: if self.passes(taints[index], flow) { taints[index].bits & width(index) } else { 0 },
            };
            let operands: SmallVec<[Partial; 5]> = (0..op.inputs.len()).map(operand).collect();
            let is_condition = |index: usize| frame.registers.class(op.inputs[index]) == Class::Predicate;
            let mixes = !moves || (0..operands.len()).any(|index| operands[index].unknown != 0 && is_condition(index));
            // The value that a selection leaves out is no source.
            let is_left_out = |index: usize| {
                index < 2
                    && operands.len() == 3
                    && is_condition(2)
                    && moves
                    && !mixes
                    && operands[2].value == index as u64
            };
            let sources = (0..taints.len()).filter(|&index| operands[index].unknown != 0 && !is_left_out(index));
            let Some(source) = sources.map(|index| taints[index]).min_by_key(|taint| !taint.computed) else { continue };
            for (index, &reg) in op.outputs.iter().enumerate() {
                let unknown = flow.unknown_bits(&operands, width(0), &|inputs| run(inputs)[index]);
                let bits = unknown & all_bits(frame.registers.class(reg));
                results.push((reg, lane, Taint { bits, origin: source.origin, computed: mixes || source.computed }));
            }
        }
        results
    }

    /// Finds the results that an unwritten element enters, by multiplying stand-ins. All ones are a NaN in each float
    /// type. For integers all products are made positive, so that none can cancel another.
    fn follow_matrices(&mut self, op: &Op, multiply: &Multiply) -> Vec<(Reg, usize, Taint)> {
        const SMALL: u64 = 0x1111_1111_1111_1111;
        // The metadata of a sparse product and their selector choose elements, as an address does.
        let is_sparse = self.context.launch.kernel.site(op.site).instruction.mnemonic.starts_with("mma.sp");
        let choosers = &op.inputs[op.inputs.len().saturating_sub(if is_sparse { 2 } else { 0 })..];
        self.use_registers(op, choosers, Usage::Address);
        let (frame, mut results) = (&mut *self.block.frame, Vec::new());
        let lanes = frame.taints.lanes(&op.inputs, &self.block.active);
        for warp in lanes.warps() {
            let [plain, zeros, ones] = [SMALL, 0, u64::MAX].map(|unwritten| {
                let stand_ins = |&reg| {
                    let values = frame.registers.warp(reg, warp);
                    std::array::from_fn(|lane| {
                        let unknown = whole_bytes(frame.taints.get(reg, warp * 32 + lane).bits);
                        (SMALL & whole_bytes(values[lane]) & !unknown | unwritten & unknown)
                            & all_bits(frame.registers.class(reg))
                    })
                };
                let mut product = vec![[0; 32]; op.outputs.len()];
                let mut operands: Vec<_> =
                    op.inputs[..op.inputs.len() - choosers.len()].iter().map(stand_ins).collect();
                operands.extend(choosers.iter().map(|&reg| frame.registers.warp(reg, warp)));
                multiply(&operands, &mut product);
                product
            });
            let culprit = warp * 32 + lanes.word(warp).trailing_zeros() as usize;
            let mut taints = op.inputs.iter().map(|&reg| frame.taints.get(reg, culprit));
            let mut origin = taints.find(|taint| taint.bits != 0).map_or(0, |taint| taint.origin);
            if let (Numeric::Matrix { result, .. }, Some(_)) = (op.numeric, &self.harvest.following) {
                origin = numbers::in_format(origin, result);
            }
            for (index, &reg) in op.outputs.iter().enumerate() {
                let taint = |lane: usize| {
                    let differing =
                        [&zeros, &ones].iter().fold(0, |bits, other| bits | other[index][lane] ^ plain[index][lane]);
                    Taint { bits: whole_bytes(differing), origin, computed: true }
                };
                results.extend(bits(self.block.active.word(warp)).map(|lane| (reg, warp * 32 + lane, taint(lane))));
            }
        }
        results
    }
}

/// All of each byte that has any of these bits.
fn whole_bytes(bits: u64) -> u64 {
    u64::from_le_bytes(bits.to_le_bytes().map(|byte| if byte == 0 { 0 } else { u8::MAX }))
}
