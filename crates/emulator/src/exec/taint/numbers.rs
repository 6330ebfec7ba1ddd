//! Follows invalid numbers and divisions by zero through registers, in a playback that has no other taints.
//!
//! A NaN or infinity keeps its taint while it is moved, and passes it to each float computed from it that is invalid
//! too. Anything else made from it, such as a comparison, is clean. A quotient by zero and an overflowed sum that has
//! turned into zero look like any other value, so they are *disguised*: they pass their taint on as unwritten bits do.

use super::Taint;
use super::dependence::Flow;
use crate::code::{Code, FloatOp, Multiply, Numeric, Op};
use crate::exec::Machine;
use crate::lanes::Reg;
use crate::numbers::{FORMAT_BITS, Marks, format_code};
use crate::{Calculation, Followed, LaneSet, OriginId, Stack, Stop, Trail, Turn, bits};
use isa::Format;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// In place of a format's code.
const DISGUISED: u32 = (1 << FORMAT_BITS) - 1;
/// What an operation of a whole block costs, in visits to one thread.
const WORK_OF_AN_OPERATION: u64 = 4;

/// One thread's making of a value, in this launch.
pub(super) struct Making {
    pub stack: Arc<Stack>,
    pub lane: usize,
    pub calculation: Calculation,
    pub is_sum: bool,
}

#[derive(Clone)]
pub(super) enum Source {
    Marked(OriginId),
    Made(Arc<Making>),
    Quotient(Arc<Making>),
}

/// What a taint's origin stands for, past its format.
#[derive(Clone)]
pub(super) struct History {
    pub source: Source,
    pub turn: Option<Arc<Turn>>,
}

pub(crate) struct Following {
    pub(super) trail: Trail,
    /// Of shared and local memory, by cluster or block, and by storage. A mark is a taint's origin.
    pub(super) private: Marks<(u64, u64), u32>,
    histories: Vec<History>,
    marked: FxHashMap<OriginId, u32>,
    pub(super) followed: Followed,
    allowance: u64,
}

impl Following {
    pub fn new(trail: Trail, allowance: u64) -> Self {
        let (private, histories, marked, followed) = Default::default();
        Following { trail, private, histories, marked, followed, allowance }
    }

    pub fn finish(self) -> (Trail, Followed) {
        (self.trail, self.followed)
    }

    /// For when no block is left that could use them.
    pub(in crate::exec) fn forget_blocks(&mut self) {
        (self.private, self.histories, self.marked) = Default::default();
    }

    /// Gives an origin for a taint, without its format. None is zero.
    fn add(&mut self, history: History) -> u32 {
        /// This bounds their memory.
        const WORK_OF_A_HISTORY: u64 = 16;
        self.followed.work += WORK_OF_A_HISTORY;
        self.histories.push(history);
        (self.histories.len() as u32) << FORMAT_BITS
    }

    pub(super) fn history(&self, origin: u32) -> &History {
        &self.histories[(origin >> FORMAT_BITS) as usize - 1]
    }

    /// The origin of the taint of what has this mark.
    pub(super) fn adopt(&mut self, mark: u16) -> u32 {
        let id = OriginId(mark >> FORMAT_BITS);
        let known = self.marked.get(&id).copied();
        let origin = known.unwrap_or_else(|| self.add(History { source: Source::Marked(id), turn: None }));
        *self.marked.entry(id).or_insert(origin) | u32::from(mark) & DISGUISED
    }

    fn is_sum(&self, origin: u32) -> bool {
        match &self.history(origin).source {
            Source::Marked(id) => self.trail.is_sum(*id),
            Source::Made(making) => making.is_sum,
            Source::Quotient(_) => false,
        }
    }
}

pub(super) fn is_disguised(taint: Taint) -> bool {
    taint.bits != 0 && taint.origin & DISGUISED == DISGUISED
}

/// The same history, for a float of another format.
pub(in crate::exec) fn in_format(origin: u32, format: Format) -> u32 {
    if origin & DISGUISED == DISGUISED { origin } else { origin & !DISGUISED | format_code(format) }
}

/// An operand of one float.
pub(super) struct Input {
    pub value: f64,
    /// That of its taint.
    pub origin: Option<u32>,
    /// It is a math library's constant, which stands for what the library computes.
    pub is_picked: bool,
}

/// The running operation, whose stack is taken when it is first needed.
pub(super) struct Occasion<'o> {
    pub op: &'o Op,
    pub stack: Option<Arc<Stack>>,
}

impl<'a> Machine<'a> {
    pub(super) fn following(&mut self) -> &mut Following {
        self.harvest.following.as_mut().expect("this run follows numbers")
    }

    /// Whether an operand's taint passes through an operation by the rules for unwritten bits.
    pub(super) fn passes(&self, taint: Taint, flow: Flow) -> bool {
        self.harvest.following.is_none() || is_disguised(taint) || matches!(flow, Flow::Routes { .. })
    }

    /// Called before the operation runs.
    pub(in crate::exec) fn follow_numbers(&mut self, op: &'a Op) {
        let mut occasion = Occasion { op, stack: None };
        let results = match (op.numeric, &op.code) {
            (Numeric::Float(float), _) => self.follow_float(&mut occasion, float),
            (Numeric::Pick(format, inputs), _) => self.follow_pick(&mut occasion, format, inputs),
            (Numeric::Quotient, _) => self.follow_quotient(&mut occasion),
            (Numeric::Matrix { factors, result }, Code::Matrix(multiply, _)) => {
                self.follow_product(&mut occasion, &**multiply, factors, result)
            }
            _ => Vec::new(),
        };
        if self.block.tainted {
            self.propagate_taint(op);
        }
        self.block.tainted |= !results.is_empty();
        let following = self.following();
        following.followed.work += WORK_OF_AN_OPERATION;
        if following.followed.work > following.allowance {
            self.stop(Stop::Interrupted(Vec::new()));
        }
        results.into_iter().for_each(|(reg, lane, taint)| self.block.frame.taints.set(reg, lane, taint));
    }

    fn stack_at(&self, occasion: &mut Occasion) -> Arc<Stack> {
        occasion.stack.get_or_insert_with(|| Arc::new(self.stack(occasion.op))).clone()
    }

    fn calculation(&self, op: &Op, operands: Vec<f64>, result: f64, format: Format) -> Calculation {
        let opcode = match (&op.code, self.context.launch.kernel.site(op.site).instruction.opcode()) {
            (Code::Lane(lane), _) if lane.name.starts_with("FMS") => "fms",
            (Code::Lane(lane), _) if lane.name.starts_with("FNMA") => "fnma",
            (_, "add" | "sub" | "mad") if operands.len() == 3 => "fma",
            (_, "atom" | "red") => "add",
            (_, opcode) => opcode,
        };
        let is_of_library =
            matches!(op.numeric, Numeric::Pick(..) | Numeric::Float(FloatOp { is_of_library: true, .. }));
        Calculation { opcode: opcode.into(), operands, result, format, is_of_library }
    }

    fn made(&mut self, occasion: &mut Occasion, lane: usize, calculation: Calculation, is_sum: bool) -> u32 {
        let format = format_code(calculation.format);
        let making = Making { stack: self.stack_at(occasion), lane, calculation, is_sum };
        self.following().add(History { source: Source::Made(Arc::new(making)), turn: None }) | format
    }

    fn turned(&mut self, occasion: &mut Occasion, origin: u32, calculation: Calculation) -> u32 {
        let (kernel, stack) = (self.context.launch.kernel.clone(), self.stack_at(occasion).to_vec());
        let source = self.following().history(origin).source.clone();
        self.following().add(History { source, turn: Some(Arc::new(Turn { kernel, stack, calculation })) })
    }

    /// The origin of the taint of one float that an operation computes, if it has any.
    pub(super) fn judge(
        &mut self,
        occasion: &mut Occasion,
        lane: usize,
        inputs: &[Input],
        (result, format): (f64, Format),
        is_sum: bool,
    ) -> Option<u32> {
        let op = occasion.op;
        let calculation =
            |this: &Self| this.calculation(op, inputs.iter().map(|input| input.value).collect(), result, format);
        let those = |test: fn(f64) -> bool| inputs.iter().filter(move |input| !input.is_picked && test(input.value));
        let infinity = those(f64::is_infinite).find_map(|input| input.origin);
        if result.is_finite() {
            let sum = infinity.filter(|&origin| result == 0.0 && self.following().is_sum(origin))?;
            let divides = matches!(&*calculation(self).opcode, "div" | "rcp" | "rsqrt" | "ex2");
            return divides.then(|| self.turned(occasion, sum, calculation(self)) | DISGUISED);
        }
        if those(f64::is_nan).next().is_some() {
            return those(f64::is_nan).find_map(|input| input.origin).map(|origin| in_format(origin, format));
        }
        match infinity {
            // It would be infinite without the one that was made.
            _ if result.is_infinite() && those(f64::is_infinite).any(|input| input.origin.is_none()) => None,
            Some(origin) if result.is_infinite() => Some(in_format(origin, format)),
            // This is how a logarithm makes its NaN.
            Some(_)
                if matches!(inputs, [_, factor, addend] if factor.origin.is_some() && factor.origin == addend.origin)
                    && calculation(self).is_of_library =>
            {
                Some(self.made(occasion, lane, Calculation { operands: Vec::new(), ..calculation(self) }, false))
            }
            Some(origin) => Some(self.turned(occasion, origin, calculation(self)) | format_code(format)),
            None => Some(self.made(occasion, lane, calculation(self), is_sum && result.is_infinite())),
        }
    }

    fn result_in(&self, op: &Op, lane: usize) -> u64 {
        let input = |index: usize| op.inputs.get(index).map_or(0, |&reg| self.block.frame.registers.get(reg, lane));
        match &op.code {
            Code::Lane(own) => (own.scalar)(input(0), input(1), input(2)),
            Code::Scalar(scalar) => (scalar.run)(&std::array::from_fn(input))[0],
            _ => 0,
        }
    }

    /// The lanes whose result is invalid, or whose operands have a taint.
    fn lanes_to_judge(&mut self, op: &Op, float: FloatOp) -> LaneSet {
        let (active, bytes) = (self.block.active.clone(), float.result.bytes() * u32::from(float.count));
        let mut lanes = match op.code {
            Code::Lane(lane) => {
                self.block.frame.registers.invalid_results(lane, &op.regs, (float.result, bytes), &active)
            }
            _ => active.filter(|lane| float.result.has_invalid(self.result_in(op, lane), bytes)),
        };
        lanes.add(&self.block.frame.taints.lanes(&op.inputs, &active));
        lanes
    }

    fn follow_float(&mut self, occasion: &mut Occasion, float: FloatOp) -> Vec<(Reg, usize, Taint)> {
        let (op, mut results) = (occasion.op, Vec::new());
        let lanes = self.lanes_to_judge(op, float);
        self.following().followed.work += u64::from(lanes.count());
        for lane in lanes.iter() {
            if op.inputs.iter().any(|&reg| is_disguised(self.block.frame.taints.get(reg, lane))) {
                continue;
            }
            let (all, mut taint) = (self.result_in(op, lane), Taint::CLEAN);
            for element in (0..u32::from(float.count)).rev() {
                let (inputs, shift) = (self.inputs_of(op, float, lane, element), element * float.result.bits());
                let result = (float.result.widen(all >> shift), float.result);
                if let Some(origin) = self.judge(occasion, lane, &inputs, result, float.is_sum) {
                    taint = Taint { bits: taint.bits | float.result.mask() << shift, origin, computed: true };
                }
            }
            results.extend((taint.bits != 0).then_some((op.outputs[0], lane, taint)));
        }
        results
    }

    fn inputs_of(&self, op: &Op, float: FloatOp, lane: usize, element: u32) -> SmallVec<[Input; 3]> {
        let frame = &self.block.frame;
        let input = |(index, &reg): (usize, &Reg)| {
            let (bits, taint) = (frame.registers.get(reg, lane), frame.taints.get(reg, lane));
            let Some(format) = float.operands else {
                let value = if bits >> 32 == 0 { (bits as i32).into() } else { bits as i64 as f64 };
                return Input { value, origin: None, is_picked: false };
            };
            let shift = if float.packs { 0 } else { element * format.bits() };
            let origin = (taint.bits >> shift & format.mask() != 0).then_some(taint.origin);
            Input { value: format.widen(bits >> shift), origin, is_picked: float.picks >> index & 1 == 1 }
        };
        let is_own = |(index, _): &(usize, &Reg)| !float.packs || *index as u32 + element == 1;
        op.inputs.iter().enumerate().filter(is_own).map(input).collect()
    }

    fn follow_pick(&mut self, occasion: &mut Occasion, format: Format, inputs: u8) -> Vec<(Reg, usize, Taint)> {
        let (op, registers) = (occasion.op, &self.block.frame.registers);
        let chosen = |lane| op.inputs.get(2).map_or(0, |&condition| u8::from(registers.get(condition, lane) == 0));
        let lanes = self.block.active.filter(|lane| inputs >> chosen(lane) & 1 == 1);
        let taint = |lane| {
            let calculation = self.calculation(op, Vec::new(), format.widen(self.result_in(op, lane)), format);
            let origin = self.made(occasion, lane, calculation, false);
            (op.outputs[0], lane, Taint { bits: format.mask(), origin, computed: true })
        };
        lanes.iter().map(taint).collect()
    }

    fn follow_quotient(&mut self, occasion: &mut Occasion) -> Vec<(Reg, usize, Taint)> {
        let (op, frame) = (occasion.op, &mut *self.block.frame);
        let mut lanes = frame.registers.zero_lanes(op.inputs[1], &self.block.active);
        // A divisor that is itself such a quotient is no second mistake.
        lanes.subtract(&frame.taints.lanes(&op.inputs[1..], &self.block.active));
        let bits = super::all_bits(frame.registers.class(op.outputs[0]));
        let taint = |lane| {
            let calculation = self.calculation(op, Vec::new(), 0.0, Format::F64);
            let making = Making { stack: self.stack_at(occasion), lane, calculation, is_sum: false };
            let origin = self.following().add(History { source: Source::Quotient(Arc::new(making)), turn: None });
            (op.outputs[0], lane, Taint { bits, origin: origin | DISGUISED, computed: true })
        };
        lanes.iter().map(taint).collect()
    }

    /// Finds the sums that overflow in a warp whose operands are all finite.
    fn follow_product(
        &mut self,
        occasion: &mut Occasion,
        multiply: &Multiply,
        factors: Format,
        result: Format,
    ) -> Vec<(Reg, usize, Taint)> {
        let (op, active, mut results) = (occasion.op, self.block.active.clone(), Vec::new());
        let (bytes, first_sum) = (result.bytes().max(4), op.inputs.len().saturating_sub(op.outputs.len()));
        for warp in active.warps() {
            let operands: Vec<_> = op.inputs.iter().map(|&reg| self.block.frame.registers.warp(reg, warp)).collect();
            let is_invalid = |(index, values): (usize, &[u64; 32])| {
                values.iter().any(|&bits| if index < first_sum { factors } else { result }.has_invalid(bits, bytes))
            };
            if operands.iter().enumerate().any(is_invalid) {
                continue;
            }
            let mut product = vec![[0; 32]; op.outputs.len()];
            multiply(&operands, &mut product);
            self.following().followed.work += 32 * op.outputs.len() as u64;
            for (&reg, values) in op.outputs.iter().zip(product) {
                for lane in bits(active.word(warp)).filter(|&lane| result.has_invalid(values[lane], bytes)) {
                    let value = result.widen(values[lane] >> if result.is_invalid(values[lane]) { 0 } else { 16 });
                    let (calculation, lane) = (self.calculation(op, Vec::new(), value, result), warp * 32 + lane);
                    let origin = self.made(occasion, lane, calculation, result == Format::F16);
                    results.push((reg, lane, Taint { bits: u64::MAX >> (64 - 8 * bytes), origin, computed: true }));
                }
            }
        }
        results
    }
}
