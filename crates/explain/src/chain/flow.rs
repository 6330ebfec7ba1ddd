//! Follows a value's bits back, through copies, shared memory and shuffles, to the loads that went into it.

use super::replay::{Made, elements};
use super::{Replay, Slicer, Term, spelling};
use crate::numbers::NumberType;
use emulator::{AccessKind, Target};
use ptx::{Instruction, Number, Operand};
use rustc_hash::FxHashSet;
use std::rc::Rc;

/// The other threads of a block.
pub trait Threads {
    fn replay(&self, thread: u32) -> Option<Rc<Replay>>;

    /// The event that last wrote the shared byte at a load's address plus `byte`, in its own thread's replay.
    fn shared_store(&self, replay: &Replay, load: usize, byte: u32) -> Option<(Rc<Replay>, usize)>;
}

/// An operand of an event.
#[derive(Clone)]
pub struct Value {
    pub replay: Rc<Replay>,
    pub event: usize,
    pub(super) operand: usize,
    element: usize,
    /// Where it starts in a register that holds several.
    byte: u32,
    /// The type that it is used as. Copies move bits, and say nothing true of their type.
    used_as: Option<NumberType>,
}

/// A result that came into a thread from outside it.
#[derive(Clone)]
pub struct Input {
    pub replay: Rc<Replay>,
    /// A load, an atomic or a shuffle.
    pub event: usize,
    /// From the start of the access.
    pub byte: u32,
    /// From that byte on.
    pub bits: Option<u64>,
    /// The value that takes it.
    user: Value,
}

/// What a value passed through on its way.
#[derive(Clone, Default)]
pub struct Route {
    /// By their PTX names.
    pub shared: Vec<String>,
    pub has_shuffles: bool,
    pub crossings: u32,
    /// It was in a variable that several statements set, as an accumulator is.
    pub(super) is_carried: bool,
}

impl Route {
    pub(super) fn join(&mut self, other: &Route) {
        let new: Vec<String> = other.shared.iter().filter(|name| !self.shared.contains(name)).cloned().collect();
        self.shared.extend(new);
        self.has_shuffles |= other.has_shuffles;
    }
}

/// The bytes of each element of an instruction's last type.
fn width(instruction: &Instruction) -> u32 {
    instruction.modifiers().filter_map(ptx::type_bits).next_back().map_or(1, |bits| (bits / 8).max(1))
}

/// A shuffle gives a flag too, whether or not its instruction takes it.
fn result(replay: &Replay, made: Made) -> Option<u64> {
    let event = &replay.events[made.event];
    replay.bits(made).or_else(|| event.partner.and(event.outputs.get(made.element).copied()))
}

fn count_elements(instruction: &Instruction, operand: usize) -> u32 {
    instruction.operands.get(operand).map_or(0, |own| elements(own).len() as u32)
}

impl Value {
    pub(super) fn of(replay: &Rc<Replay>, event: usize, operand: usize) -> Value {
        Value { replay: replay.clone(), event, operand, element: 0, byte: 0, used_as: None }
    }

    /// The two sides of a comparison.
    pub fn compared(replay: &Rc<Replay>, event: usize) -> [Value; 2] {
        let used_as = NumberType::of_instruction(replay.instruction(event));
        [1, 2].map(|operand| Value { used_as, ..Value::of(replay, event, operand) })
    }

    pub fn used_as(self, number: NumberType) -> Value {
        Value { used_as: Some(number), ..self }
    }

    /// What a store or an atomic gave for the byte at `address`.
    pub fn stored(replay: &Rc<Replay>, store: usize, address: u64) -> Option<Value> {
        let (instruction, access) = (replay.instruction(store), replay.events[store].access.as_ref()?);
        // A generic pointer to shared memory ends in the shared address.
        let byte = Some(address.wrapping_sub(access.address) as u32).filter(|&byte| byte < access.size)?;
        let operand = match instruction.opcode() {
            "st" => 1,
            "red" | "atom" => instruction.operands.len() - 1 - usize::from(instruction.has("L2::cache_hint")),
            _ => return None,
        };
        let each = access.size / count_elements(instruction, operand).max(1);
        Some(Value { element: (byte / each) as usize, byte: byte % each, ..Value::of(replay, store, operand) })
    }

    fn made(&self) -> Option<Made> {
        self.replay.source(self.event, self.operand, self.element)
    }

    /// The event that made it.
    pub fn maker(&self) -> Option<usize> {
        Some(self.made()?.event)
    }

    /// The same bytes of an operand of another event of its thread.
    pub(super) fn beside(&self, event: usize, operand: usize) -> Value {
        Value { byte: self.byte, ..Value::of(&self.replay, event, operand) }
    }

    pub(super) fn written(&self) -> Option<&Operand> {
        elements(self.replay.instruction(self.event).operands.get(self.operand)?).get(self.element).copied()
    }

    /// `number` is the type of a product that was fused, which the run never held.
    pub fn bits(&self, number: NumberType) -> Option<u64> {
        let Some(made) = self.made() else {
            let Operand::Number(literal) = self.written()? else { return None };
            let bits = match *literal {
                Number::Int(value) => value as u64,
                Number::F32(bits) => bits.into(),
                Number::F64(bits) => bits,
            };
            return Some(number.cut(bits >> (8 * self.byte)));
        };
        match (result(&self.replay, made), self.replay.instruction(made.event).opcode()) {
            (Some(bits), _) => Some(number.cut(bits >> (8 * self.byte))),
            (None, "mul") => self.beside(made.event, 1).product(number),
            (None, "mov" | "st" | "ld") => self.passed_on()?.bits(number),
            _ => None,
        }
    }

    /// Of this operand and the next.
    pub(super) fn product(&self, number: NumberType) -> Option<u64> {
        let [left, right] = [self.bits(number)?, self.beside(self.event, self.operand + 1).bits(number)?];
        let is_plain = !self.replay.instruction(self.event).has("wide");
        is_plain.then(|| match number.is_float() {
            true => number.nearest(number.real(left) * number.real(right)),
            false => number.cut(left.wrapping_mul(right)),
        })
    }

    /// The value of the same thread that its maker only copied, converted or picked.
    fn passed_on(&self) -> Option<Value> {
        let earlier = self.copied_from()?;
        let used_as = match self.opcode() {
            "cvt" => NumberType::of_instruction(self.replay.instruction(earlier.event)),
            _ => self.used_as,
        };
        Some(Value { used_as, ..earlier })
    }

    fn copied_from(&self) -> Option<Value> {
        let Made { event, element } = self.made()?;
        let (replay, instruction) = (&self.replay, self.replay.instruction(event));
        let (operand, whole) = (|number| self.beside(event, number), |number| Value::of(replay, event, number));
        match (instruction.opcode(), &replay.events[event].access) {
            ("mov", _) if count_elements(instruction, 0) > 1 => {
                let each = width(instruction) / count_elements(instruction, 0);
                Some(Value { byte: self.byte + element as u32 * each, ..operand(1) })
            }
            ("mov", _) if count_elements(instruction, 1) > 1 => {
                let each = width(instruction) / count_elements(instruction, 1);
                Some(Value { element: (self.byte / each) as usize, byte: self.byte % each, ..operand(1) })
            }
            ("mov" | "cvta", _) => Some(operand(1)),
            // Of two numbers that are packed into a pair, the first is the upper.
            ("cvt", _) if instruction.operands.len() == 3 => Some(whole(if self.byte > 0 { 1 } else { 2 })),
            ("cvt", _) => Some(whole(1)),
            ("selp", _) => Some(operand(if whole(3).bits(NumberType::Bool)? != 0 { 1 } else { 2 })),
            ("st" | "ld", None) if replay.events[event].argument_offset.is_none() => {
                Some(Value { element, ..operand(1) })
            }
            ("ld", Some(access)) if matches!(access.target, Some((Target::Local { .. }, _))) => {
                let byte = u64::from(element as u32 * width(instruction) + self.byte);
                // A trace knows the store of a load's first byte only, and a struct is stored member by member.
                let store = match byte {
                    0 => access.stored_by?,
                    _ => replay.stores_to(access.generic_address() + byte, event).next()?,
                };
                Value::stored(replay, store, access.address + byte)
            }
            _ => None,
        }
    }

    /// The type that the nearest instruction on its way names.
    pub fn number_type(&self) -> Option<NumberType> {
        let instruction = self.replay.instruction(self.maker()?);
        let own = NumberType::of_instruction(instruction).filter(|_| instruction.opcode() != "cvt");
        own.or_else(|| self.passed_on().filter(|_| instruction.opcode() != "cvt")?.number_type())
    }

    /// The operand that its maker, a `min` or `max`, picked.
    fn extreme(&self) -> Option<Value> {
        let event = self.maker()?;
        let instruction = Some(self.replay.instruction(event)).filter(|own| matches!(own.opcode(), "min" | "max"))?;
        let number = NumberType::of_instruction(instruction)?;
        let result = self.bits(number)?;
        (1..instruction.operands.len())
            .map(|operand| self.beside(event, operand))
            .find(|own| own.bits(number) == Some(result))
    }

    /// Its maker, if that brought it into the thread.
    pub fn input(&self) -> Option<Input> {
        let made = self.made()?;
        let (event, instruction) = (&self.replay.events[made.event], self.replay.instruction(made.event));
        let target = event.access.as_ref().and_then(|access| access.target.as_ref());
        let is_load = matches!(target, Some((Target::Object(_) | Target::Shared { .. }, _)));
        let comes_in = match instruction.opcode() {
            "ld" | "ldu" | "atom" => is_load,
            opcode => opcode == "shfl" && made.element == 0,
        };
        comes_in.then(|| Input {
            replay: self.replay.clone(),
            event: made.event,
            byte: made.element as u32 * width(instruction) + self.byte,
            bits: result(&self.replay, made).map(|bits| bits >> (8 * self.byte)),
            user: self.clone(),
        })
    }

    /// The earliest value that it is a copy of, in any thread of the block.
    pub fn origin(&self, threads: &dyn Threads) -> (Value, Route) {
        let (mut value, mut route) = (self.clone(), Route::default());
        loop {
            let maker = value.maker().filter(|_| route.crossings == 0);
            route.is_carried |= maker.is_some_and(|event| {
                let target = value.replay.events[event].access.as_ref().and_then(|access| access.target.as_ref());
                value.replay.is_merge(event) || matches!(target, Some((Target::Local { .. }, _)))
            });
            if let Some(earlier) = value.passed_on().or_else(|| value.extreme()) {
                value = earlier;
            } else if let Some((input, earlier)) =
                value.input().and_then(|own| own.sent(threads).map(|sent| (own, sent)))
            {
                match input.target() {
                    Some((Target::Shared { name, .. }, _)) if route.shared.contains(name) => {}
                    Some((Target::Shared { name, .. }, _)) => route.shared.push(name.clone()),
                    _ => route.has_shuffles = true,
                }
                (value, route.crossings) = (earlier, route.crossings + 1);
            } else {
                return (value, route);
            }
        }
    }

    /// The values of its thread that its maker computed it from. For a load, that is its address.
    pub(super) fn operands(&self) -> Vec<Value> {
        let Some(event) = self.maker() else { return Vec::new() };
        let instruction = self.replay.instruction(event);
        let byte = if instruction.mnemonic.ends_with("x2") { self.byte } else { 0 };
        let used_as = NumberType::of_instruction(instruction).filter(|_| self.replay.events[event].access.is_none());
        let all = (1..instruction.operands.len()).flat_map(|operand| {
            let elements = 0..count_elements(instruction, operand) as usize;
            elements.map(move |element| Value { element, byte, used_as, ..Value::of(&self.replay, event, operand) })
        });
        all.collect()
    }

    /// All that came into its thread and went into it or into an address on its way, in the order of the run. What
    /// went only into the event `cut` is left out.
    pub fn inputs(&self, cut: Option<usize>) -> Vec<Input> {
        let (mut waiting, mut seen, mut found) = (vec![self.clone()], FxHashSet::default(), Vec::new());
        while let Some(value) = waiting.pop() {
            let Some(made) = value.made().filter(|made| Some(made.event) != cut) else { continue };
            if !seen.insert((made.event, made.element, value.byte)) {
                continue;
            }
            let input = value.input();
            match value.passed_on() {
                Some(earlier) => waiting.push(earlier),
                None if input.as_ref().is_some_and(|own| own.target().is_none()) => {}
                None if input.is_some() && self.replay.instruction(made.event).opcode() == "atom" => {}
                None => waiting.extend(value.operands()),
            }
            found.extend(input);
        }
        found.sort_by_key(|input| (input.event, input.byte));
        found
    }

    /// Itself and the nearest values that its thread computed it from, the nearest first.
    pub fn steps(&self) -> Vec<Value> {
        const MOST: usize = 256;
        let (mut steps, mut next) = (vec![self.clone()], 0);
        while let Some(value) = steps.get(next).filter(|_| next < MOST).cloned() {
            if value.input().is_none() {
                steps.extend(value.passed_on().map_or_else(|| value.operands(), |earlier| vec![earlier]));
            }
            next += 1;
        }
        steps
    }

    /// Of its maker.
    pub fn opcode(&self) -> &str {
        self.maker().map_or("", |event| self.replay.instruction(event).opcode())
    }
}

impl Input {
    /// The load with which an asynchronous copy began.
    pub fn copied_by(replay: &Rc<Replay>, store: usize, address: u64) -> Option<Input> {
        let byte = address.wrapping_sub(replay.events[store].access.as_ref()?.address) as u32;
        let same_copy = (0..store).rev().take_while(|&event| replay.events[event].site == replay.events[store].site);
        let event = same_copy.into_iter().find(|&event| replay.events[event].access.is_some())?;
        let reads =
            replay.events[event].access.as_ref().is_some_and(|own| own.kind == AccessKind::Read && byte < own.size);
        (reads && replay.instruction(store).opcode() == "cp").then(|| Input {
            replay: replay.clone(),
            event,
            byte,
            bits: None,
            user: Value::of(replay, store, 0),
        })
    }

    /// For any but a shuffle: the object, and the offset in it.
    pub fn target(&self) -> Option<(&Target, i64)> {
        let (target, offset) = self.replay.events[self.event].access.as_ref()?.target.as_ref()?;
        Some((target, offset + i64::from(self.byte)))
    }

    /// A load of floats names their type. Any other may only move bits, so what they are used as goes first.
    pub fn number_type(&self) -> Option<NumberType> {
        let named = |event| NumberType::of_instruction(self.replay.instruction(event));
        let used_as = self.user.used_as.filter(|own| own.bytes() <= self.width());
        named(self.event).filter(|own| own.is_float()).or(used_as).or(named(self.event)).or(named(self.user.event))
    }

    /// The member of a struct that it is, such as `.low`, with its type. `address` is that of its load.
    pub fn member(&self, address: &super::Address) -> Option<(String, NumberType)> {
        let debug = self.replay.debug(self.event);
        let (path, ty) = address.scalar(debug, self.byte).filter(|(path, _)| path.starts_with('.'))?;
        Some((path, NumberType::declared(debug, ty)?))
    }

    /// The bytes of each element of its instruction.
    pub fn width(&self) -> u32 {
        width(self.replay.instruction(self.event))
    }

    /// What a thread of the block gave to the shuffle, or stored to the shared memory.
    pub fn sent(&self, threads: &dyn Threads) -> Option<Value> {
        let event = &self.replay.events[self.event];
        let sent = match (event.partner, &event.access) {
            (Some(partner), _) => {
                let theirs = threads.replay(partner)?;
                let shuffles = theirs.events.iter().enumerate().filter(|(_, own)| own.partner.is_some());
                let (met, _) = shuffles.min_by_key(|(_, own)| own.time.abs_diff(event.time))?;
                Value { byte: self.byte, ..Value::of(&theirs, met, 1) }
            }
            (_, Some(access)) if matches!(access.target, Some((Target::Shared { .. }, _))) => {
                let (theirs, store) = threads.shared_store(&self.replay, self.event, self.byte)?;
                (access.kind == AccessKind::Read && theirs.instruction(store).opcode() == "st").then_some(())?;
                Value::stored(&theirs, store, access.address + u64::from(self.byte))?
            }
            _ => return None,
        };
        // A store that the replay did not see, such as a bulk copy, may have come between.
        let rest = |value: &Value| width(value.replay.instruction(value.event)).saturating_sub(value.byte);
        let common = NumberType::integer(rest(&sent).min(self.width() - self.byte % self.width()));
        (sent.bits(common) == self.bits.map(|bits| common.cut(bits)))
            .then_some(Value { used_as: self.user.used_as, ..sent })
    }
}

impl Replay {
    /// Its events before `end` that write the byte at a generic address, the latest first.
    pub fn stores_to(&self, address: u64, end: usize) -> impl Iterator<Item = usize> {
        let kernel = &self.launch.kernel;
        (0..end).rev().filter(move |&event| {
            self.events[event].access.as_ref().is_some_and(|access| {
                access.kind != AccessKind::Read
                    && kernel.canonical(address).wrapping_sub(kernel.canonical(access.generic_address()))
                        < access.size.into()
            })
        })
    }
}

impl super::Address {
    /// The member of a struct that it is of, such as `.low`.
    pub fn member(&self) -> Option<&str> {
        self.member.as_deref()
    }
}

impl Slicer<'_> {
    /// A value of this slicer's thread, with names.
    pub fn term(&self, value: &Value) -> Term {
        if value.element == 0 {
            return self.value(value.event, value.operand);
        }
        let mut term = self.operand(value.event, value.operand, value.element);
        spelling::spell(&mut term, self.replay.statement(value.event));
        term
    }
}
