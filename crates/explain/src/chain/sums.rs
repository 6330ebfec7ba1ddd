//! Takes a sum apart into its terms, through every turn of a loop and across the threads of a reduction.
//!
//! In `total += x - mean` the difference is one term and not two, though both operators add. An operand is taken
//! apart in turn only if it is an accumulator or another thread's, or else if it continues the same expression.

use super::{Route, Threads, Value};
use crate::numbers::NumberType;
use ptx::Operand;
use rustc_hash::FxHashSet;

/// A sum with more is not counted to its end.
const MOST_TERMS: u64 = 1 << 22;
/// So many instructions before a value are tried as the end of a sum.
const MOST_CANDIDATES: usize = 48;

pub struct Sum {
    /// What its last addition gave.
    pub total: Value,
    pub number: NumberType,
    pub terms: u64,
    /// Some thread could not be replayed or there were too many terms, so it may have more.
    pub is_partial: bool,
    pub threads: usize,
    /// All its terms are constants, as a loop's counter has.
    is_counter: bool,
    pub route: Route,
    /// The term of the greatest magnitude, or the first that is NaN.
    pub largest: Option<Addend>,
}

pub struct Addend {
    /// The term, or the two factors of one that is a product.
    pub values: Vec<Value>,
    pub bits: u64,
    pub is_subtracted: bool,
}

/// An operand of an addition, and where it came from.
struct Side {
    value: Value,
    origin: Value,
    route: Route,
    is_subtracted: bool,
}

/// The type in which a value's maker adds, if it does.
fn addition(value: &Value) -> Option<NumberType> {
    let instruction = value.replay.instruction(value.maker()?);
    let adds = matches!(instruction.opcode(), "add" | "sub" | "fma" | "mad") && !instruction.has("hi");
    NumberType::of_instruction(instruction).filter(|_| adds)
}

fn line(value: &Value) -> Option<u32> {
    Some(value.replay.place(value.maker()?)?.location.line)
}

fn is_literal(origin: &Value) -> bool {
    origin.maker().is_none() && matches!(origin.written(), Some(Operand::Number(_)))
}

/// A `threadIdx` or the like.
fn is_position(origin: &Value) -> bool {
    origin.maker().is_none() && matches!(origin.written(), Some(Operand::Name(name)) if name.contains("id."))
}

fn sides(total: &Value, is_subtracted: bool, threads: &dyn Threads) -> Vec<Side> {
    let Some(event) = total.maker() else { return Vec::new() };
    let operands: &[usize] = if matches!(total.opcode(), "fma" | "mad") { &[3] } else { &[1, 2] };
    let side = |&operand: &usize| {
        let value = total.beside(event, operand);
        let value = addition(total).map_or(value.clone(), |number| value.used_as(number));
        let (origin, route) = value.origin(threads);
        Side { value, origin, route, is_subtracted: is_subtracted != (total.opcode() == "sub" && operand == 2) }
    };
    operands.iter().map(side).collect()
}

impl Sum {
    /// The one with the most terms among those that lead to `value` in its last few steps.
    pub fn behind(value: &Value, threads: &dyn Threads) -> Option<Sum> {
        let (mut candidates, mut counted) = (vec![value.clone()], FxHashSet::default());
        let mut best: Option<Sum> = None;
        for index in 0..MOST_CANDIDATES {
            let Some((origin, route)) = candidates.get(index).map(|own| own.origin(threads)) else { break };
            let Some(event) = origin.maker().filter(|_| origin.input().is_none()) else { continue };
            if let Some(number) = addition(&origin).filter(|_| !counted.contains(&(origin.replay.thread, event))) {
                let mut sum = Sum::ending_in(&origin, number, threads, &mut counted);
                sum.route.join(&route);
                if !sum.is_counter || sum.threads > 1 {
                    best = best.filter(|best| best.terms >= sum.terms).or(Some(sum));
                }
            }
            // A library's function such as `expf` has sums of its own, which mean nothing to its caller.
            let is_in_library = origin.replay.literal && !origin.replay.is_users(event);
            if !is_in_library && best.as_ref().is_none_or(|best| best.threads == 1) {
                candidates.extend(origin.operands());
            }
        }
        best.filter(|sum| sum.terms > 2 || sum.terms == 2 && sum.threads > 1)
    }

    fn ending_in(
        total: &Value,
        number: NumberType,
        threads: &dyn Threads,
        counted: &mut FxHashSet<(emulator::ThreadId, usize)>,
    ) -> Sum {
        let route = Route::default();
        let mut sum = Sum {
            total: total.clone(),
            number,
            terms: 0,
            is_partial: false,
            is_counter: !number.is_float(),
            threads: 0,
            route,
            largest: None,
        };
        let (mut waiting, mut adders) = (vec![(total.clone(), false)], FxHashSet::default());
        while let Some((part, is_subtracted)) = waiting.pop_if(|_| sum.terms < MOST_TERMS) {
            let (Some(event), Some(own)) = (part.maker(), addition(&part)) else { continue };
            counted.insert((part.replay.thread, event));
            adders.insert(part.replay.thread);
            if matches!(part.opcode(), "fma" | "mad") {
                let factors = vec![part.beside(event, 1).used_as(own), part.beside(event, 2).used_as(own)];
                sum.is_counter = false;
                sum.add(factors[0].product(own), own, factors, is_subtracted);
            }
            let sides = sides(&part, is_subtracted, threads);
            for side in &sides {
                sum.route.join(&side.route);
                adders.insert(side.origin.replay.thread);
                let is_alike = addition(&side.origin).is_some_and(|inner| inner.is_float() == own.is_float());
                if is_alike && continues(&part, side, &sides) && (own.is_float() || !is_index(side, &sides, threads)) {
                    waiting.push((side.origin.clone(), side.is_subtracted));
                } else if !(is_literal(&side.origin) && side.value.bits(own).is_some_and(|bits| own.real(bits) == 0.)) {
                    sum.is_counter &= is_literal(&side.origin);
                    sum.is_partial |= side.origin.input().is_some_and(|input| input.target().is_none());
                    sum.add(side.value.bits(own), own, vec![side.value.clone()], side.is_subtracted);
                }
            }
        }
        Sum { is_partial: sum.is_partial || !waiting.is_empty(), threads: adders.len(), ..sum }
    }

    /// `bits` are of the type `number`.
    fn add(&mut self, bits: Option<u64>, number: NumberType, values: Vec<Value>, is_subtracted: bool) {
        self.terms += 1;
        self.is_partial |= bits.is_none();
        let Some(bits) =
            bits.map(|bits| if number == self.number { bits } else { self.number.nearest(number.real(bits)) })
        else {
            return;
        };
        if self
            .largest
            .as_ref()
            .is_none_or(|largest| self.number.magnitude(bits) >= self.number.magnitude(largest.bits))
        {
            self.largest = Some(Addend { values, bits, is_subtracted });
        }
    }
}

/// Whether an operand that is itself an addition is a part of the same sum.
fn continues(total: &Value, side: &Side, sides: &[Side]) -> bool {
    if side.route.is_carried || side.route.crossings > 0 {
        return true;
    }
    let others = sides.iter().filter(|other| !std::ptr::eq(*other, side));
    match others.into_iter().find(|other| other.route.crossings == 0) {
        Some(other) if other.route.is_carried && other.origin.input().is_none() => false,
        Some(other) if addition(&other.origin).is_some() => {
            line(&side.origin) == line(total) && side.origin.opcode() != "sub"
        }
        _ => true,
    }
}

/// Whether an integer addition only makes an index or steps a counter, and so is one term of what takes it.
fn is_index(side: &Side, beside: &[Side], threads: &dyn Threads) -> bool {
    let has = |all: &[Side], test: fn(&Value) -> bool| all.iter().any(|own| test(&own.origin));
    let is_step = |own: &Side| is_literal(&own.origin) && !own.route.is_carried && own.route.crossings == 0;
    let inner = sides(&side.origin, false, threads);
    has(&inner, is_position) || side.route.crossings == 0 && inner.iter().any(is_step) && !beside.iter().any(is_step)
}
