//! Judges the results of PyTorch's operators and of libraries' calls, whose insides are not seen.
//!
//! An invalid result has the origin of a marked input that can explain it. It has none if an input from elsewhere can.
//! Otherwise the call itself has made it.

use crate::findings::with_variable;
use crate::ranges::Ranges;
use crate::{Result, Runtime};
use emulator::{Object, OriginId};
use isa::Format;
use model::{Destination, HostCall, HostFault, HostFaultKind, InvalidOutput, NumberTurn, Tensor};
use std::sync::Arc;

/// The operators whose last operand, if infinite, gives zero.
const DIVIDING: [&str; 6] = ["div", "div_", "reciprocal", "reciprocal_", "rsqrt", "rsqrt_"];
/// The operator by which mixed-precision training looks for overflows that it expects.
const TESTING: &str = "_amp_foreach_non_finite_check_and_unscale_";
/// `Tensor.item()`
const READING: &str = "_local_scalar_dense";

/// A tensor, and the bytes of it that a call touches.
#[derive(Clone)]
pub(crate) struct Floats {
    pub object: Arc<Object>,
    pub tensor: Tensor,
    pub ranges: Ranges,
}

/// The three invalid values.
const NAN: usize = 0;
const INFINITIES: [usize; 2] = [1, 2];

fn class_of(value: f64) -> usize {
    if value.is_nan() { NAN } else { INFINITIES[usize::from(value < 0.0)] }
}

/// What is invalid in some inputs, by class.
#[derive(Clone, Copy, Default)]
struct Content {
    is_present: [bool; 3],
    /// Some of those have no mark.
    is_unmarked: [bool; 3],
    origins: [Option<OriginId>; 3],
}

enum Blame {
    Nobody,
    Input(OriginId),
    Call,
}

impl Content {
    fn blame(&self, value: f64) -> Blame {
        let (class, infinity) = (class_of(value), INFINITIES.iter().find_map(|&class| self.origins[class]));
        let can_explain = if class == NAN { &[NAN][..] } else { &INFINITIES[..] };
        match self.origins[class] {
            Some(origin) => Blame::Input(origin),
            None if can_explain.iter().any(|&class| self.is_unmarked[class]) => Blame::Nobody,
            None => infinity.map_or(Blame::Call, Blame::Input),
        }
    }
}

pub(crate) struct Computation {
    call: HostCall,
    reads: Vec<Floats>,
    /// Of the inputs that it overwrites, as they were.
    content: Content,
    overwritten: Vec<Floats>,
}

impl Runtime {
    fn survey(&self, floats: &Floats, content: &mut Content) {
        let Some(format) = floats.tensor.format().filter(|_| !floats.object.is_freed()) else { return };
        let (mut counts, object) = ([0u64; 3], &floats.object);
        for range in &floats.ranges {
            object.for_each_invalid(range.clone(), format, |_, value| counts[class_of(value)] += 1);
        }
        (0..3).for_each(|class| content.is_present[class] |= counts[class] > 0);
        for number in floats.ranges.iter().flat_map(|range| self.numbers.trail.numbers(object, range.clone())) {
            let class = class_of(number.value);
            content.origins[class].get_or_insert(number.origin);
            counts[class] = counts[class].saturating_sub(1);
        }
        (0..3).for_each(|class| content.is_unmarked[class] |= counts[class] > 0);
    }

    /// Called before the call writes anything. Each operand that it reads comes with whether it writes that too.
    pub(crate) fn begin_computation(&mut self, call: &HostCall, operands: Vec<(Floats, bool)>) -> Computation {
        let mut computation =
            Computation { call: call.clone(), reads: Vec::new(), content: Content::default(), overwritten: Vec::new() };
        if let Some((last, _)) = operands.last().filter(|_| !self.numbers.trail.is_empty()) {
            self.look_at_last_operand(call, last);
        }
        for (floats, is_written) in operands {
            if call.api == TESTING {
                floats.ranges.iter().for_each(|range| self.numbers.trail.erase(&floats.object, range.clone()));
            }
            if is_written {
                self.survey(&floats, &mut computation.content);
                computation.overwritten.push(floats);
            } else {
                computation.reads.push(floats);
            }
        }
        computation
    }

    fn look_at_last_operand(&mut self, call: &HostCall, last: &Floats) {
        if call.api == READING {
            self.deliver_numbers(&last.object, &last.ranges, call, true);
        } else if DIVIDING.contains(&call.api) {
            let trail = &self.numbers.trail;
            let mut numbers = last.ranges.iter().flat_map(|range| trail.numbers(&last.object, range.clone()));
            let sum = numbers.find(|number| number.value.is_infinite() && trail.is_sum(number.origin));
            drop(numbers);
            if let Some(sum) = sum {
                self.report_arrival(sum.origin, call, Destination::Vanished(NumberTurn::InCall(call.clone())));
            }
        }
    }

    /// Called when the results are in memory. `given` are the invalid numbers among the call's other arguments.
    pub(crate) fn end_computation(&mut self, computation: Computation, outputs: &[Floats], given: &[f64]) {
        let mut content = None;
        for output in outputs {
            let mut invalid = Vec::new();
            let format = output.tensor.format();
            for (range, format) in output.ranges.iter().filter_map(|range| Some((range, format?))) {
                output
                    .object
                    .for_each_invalid(range.clone(), format, |offset, value| invalid.push((offset, value as f32)));
            }
            if !invalid.is_empty() && content.is_none() {
                let mut all = computation.content;
                computation.reads.iter().for_each(|floats| self.survey(floats, &mut all));
                given.iter().for_each(|&value| all.is_unmarked[class_of(value)] = true);
                content = Some(all);
            }
            output.ranges.iter().for_each(|range| self.numbers.trail.erase(&output.object, range.clone()));
            if let Some((format, content)) = format.zip(content) {
                self.mark_output(&computation, content, (output, format), &invalid);
            }
        }
    }

    fn mark_output(
        &mut self,
        computation: &Computation,
        content: Content,
        (output, format): (&Floats, Format),
        invalid: &[(u64, f32)],
    ) {
        let (call, mut origins) = (&computation.call, [None; 3]);
        for &(offset, value) in invalid {
            let class = class_of(value.into());
            let origin = *origins[class].get_or_insert_with(|| {
                let origin = match content.blame(value.into()) {
                    Blame::Nobody => return None,
                    Blame::Input(origin) => origin,
                    Blame::Call => {
                        let count = invalid.iter().filter(|(_, own)| class_of((*own).into()) == class).count() as u64;
                        self.originate(computation, content, (output, format), (offset, value.into(), count))?
                    }
                };
                if class == NAN && content.origins[NAN].is_none() && content.origins.contains(&Some(origin)) {
                    self.numbers
                        .origins
                        .entry(origin)
                        .or_default()
                        .turn
                        .get_or_insert(NumberTurn::InCall(call.clone()));
                }
                self.numbers.note_carrier(origin, call, None);
                Some(origin)
            });
            if let Some(origin) = origin {
                self.numbers.trail.mark(&output.object, offset..offset + u64::from(format.bytes()), format, origin);
            }
        }
    }

    fn originate(
        &mut self,
        Computation { call, reads, overwritten, .. }: &Computation,
        content: Content,
        (output, format): (&Floats, Format),
        (offset, value, count): (u64, f64, u64),
    ) -> Option<OriginId> {
        if let Some(&known) = self.numbers.by_call.get(call) {
            return Some(known);
        }
        // `1 / (1 + exp(x))` overflows on purpose.
        let origin = self.numbers.trail.new_origin(format == Format::F16 && !call.api.starts_with("exp"))?;
        let index = output.tensor.index_of(output.object.base() + offset).unwrap_or_default();
        let mut input = |floats: &Floats, is_intact: bool| {
            let allocation = with_variable(&self.allocations.record(&floats.object).allocation, self.host);
            (floats.tensor.clone(), allocation, floats.element_for(&output.tensor, &index).filter(|_| is_intact))
        };
        let all = overwritten.iter().map(|floats| (floats, false)).chain(reads.iter().map(|floats| (floats, true)));
        let inputs = all
            .filter(|(floats, _)| floats.tensor.format().is_some())
            .map(|(own, is_intact)| input(own, is_intact))
            .collect();
        let made = InvalidOutput {
            output: output.tensor.clone(),
            allocation: self.allocations.record(&output.object).allocation.clone(),
            offset,
            value,
            count,
            inputs,
            reads_infinity: INFINITIES.iter().any(|&class| content.is_present[class] || content.is_unmarked[class]),
        };
        self.introduce_sources();
        let fault = HostFault { call: call.clone(), kind: HostFaultKind::InvalidOutput(Box::new(made)), status: 0 };
        self.numbers.origins.entry(origin).or_default().held =
            Some(self.findings.explainer.hold_on_host(&self.findings.reporter, &fault));
        self.numbers.by_call.insert(call.clone(), origin);
        Some(origin)
    }

    pub(crate) fn await_results(&mut self, computation: Option<Computation>) {
        match computation {
            Some(computation) => self.numbers.computing.insert(self.thread.id, computation),
            None => self.numbers.computing.remove(&self.thread.id),
        };
    }

    /// Python has computed the operator that this thread last declared.
    pub fn judge_results(&mut self, outputs: Vec<Tensor>, given: &[f64]) -> Result {
        let Some(computation) = self.numbers.computing.remove(&self.thread.id) else { return Ok(()) };
        let placed =
            |tensor: Tensor| self.storage_of(&tensor).map(|(object, ranges)| Floats { object, tensor, ranges });
        let outputs = outputs.into_iter().map(placed).collect::<Result<Vec<_>>>()?;
        self.end_computation(computation, &outputs, given);
        Ok(())
    }
}

impl Floats {
    /// The value that goes with an element of a result, if the two have one shape or it is repeated to fit.
    fn element_for(&self, result: &Tensor, index: &[i64]) -> Option<f64> {
        let (tensor, format) = (&self.tensor, self.tensor.format().filter(|_| !self.object.is_freed())?);
        (tensor.axes.len() <= index.len() && tensor.element_bytes == u64::from(format.bytes())).then_some(())?;
        let axes = tensor.axes.iter().rev().zip(result.axes.iter().zip(index).rev());
        let steps = axes.map(|(&(size, stride), (&(whole, _), &at))| {
            (size == 1 || size == whole).then_some(if size == 1 { 0 } else { at as u64 * stride })
        });
        let offset = tensor.address - self.object.base() + steps.sum::<Option<u64>>()? * tensor.element_bytes;
        let mut bytes = [0; 8];
        self.object.read(offset, &mut bytes[..format.bytes() as usize]);
        Some(format.widen(u64::from_le_bytes(bytes)))
    }
}
