//! `cp.async` and mbarriers, as loads, stores and atomics that the checks already understand.

use super::builder::Builder;
use super::memory::{Address, names_shared};
use super::{Lowered, malformed};
use crate::code::{
    Asynchronous, Atomic, AtomicKind, Code, MbarrierState as State, MbarrierStep, Order, Scope, Strength, Update, ZERO,
};
use crate::lanes::{Class, Element, Reg, ops};
use ptx::{Instruction, Number, Operand};

const ARRIVE: Update = |old, arrivals, bytes| State::of(old).after(arrivals, bytes);
const ARRIVE_AND_DROP: Update = |old, arrivals, bytes| {
    State { expected: State::of(old).expected.wrapping_sub(arrivals), ..State::of(old) }.after(arrivals, bytes)
};
const COMPLETE: Update = |old, _, bytes| State::of(old).after(0, bytes.wrapping_neg());
/// Publishes a thread's finished copies without counting as an arrival.
const PUBLISH: Update = |old, _, _| old;

pub(super) fn synchronizing(scope: Scope, acquires: bool, releases: bool) -> Order {
    Order { strength: Strength::Atomic, scope, acquires, releases, uncached: true, ..Order::default() }
}

impl Builder<'_, '_> {
    pub fn emit_asynchronous(&mut self, operation: Asynchronous, outputs: &[Reg], inputs: &[Reg]) -> Lowered {
        self.linker.program.has_agents |=
            matches!(operation, Asynchronous::Bulk(_) | Asynchronous::Remote { .. } | Asynchronous::Product(_));
        self.emit(Code::Asynchronous(std::sync::Arc::new(operation)), outputs, inputs);
        Ok(())
    }

    /// Says what the access before it did to an mbarrier. That, not the access, orders threads.
    fn note_step(&mut self, barrier: Address, step: MbarrierStep, state: Reg, number: Reg) -> Lowered {
        let add = if barrier.shared { &ops::ADD_32 } else { &ops::ADD_64 };
        let address = self.apply_with(add, barrier.base, barrier.displacement as u64);
        self.emit_asynchronous(Asynchronous::Mbarrier(step), &[], &[address, state, number])
    }

    /// `inputs` are the arrivals and the bytes. Gives the state before.
    fn signal(&mut self, barrier: Address, update: Update, inputs: [Reg; 2], step: MbarrierStep) -> Lowered<Reg> {
        let order = synchronizing(Scope::Cluster, false, false);
        let code = Code::Atomic(barrier.access(Element::B64, 1, order), Atomic { update, kind: AtomicKind::Other });
        let state = self.produce(code, Class::Wide, &[barrier.base, inputs[0], inputs[1]]);
        self.note_step(barrier, step, state, inputs[1]).map(|()| state)
    }

    pub fn mbarrier(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        let action = instruction.modifiers().next().unwrap_or_default();
        if action == "pending_count" {
            let state = self.nth(operands, 1, "b64")?;
            let count = self.computed(Class::Narrow, &[state], |[state, ..]| State::of(*state).pending);
            return self.assign(operands.first(), count, false);
        }
        let at = usize::from(!matches!(operands.first(), Some(Operand::Address { .. })));
        let barrier = self.address(operands.get(at), names_shared(instruction))?;
        let arrival = MbarrierStep::Arrive { releases: action != "expect_tx" && !instruction.has("relaxed") };
        let one = self.constant(1, Class::Narrow);
        let waits_on_state = action.ends_with("_wait") && !instruction.has("parity");
        let number = if operands.len() > at + 1 {
            self.nth(operands, at + 1, if waits_on_state { "b64" } else { "u32" })?
        } else {
            one
        };
        match action {
            "init" | "inval" => {
                let state = self.computed(Class::Wide, &[number], |[count, ..]| State::initial(*count));
                self.write(barrier, Element::B64, &[state], Order::default());
                self.note_step(barrier, MbarrierStep::Init, state, ZERO)?;
            }
            "expect_tx" => _ = self.signal(barrier, ARRIVE, [ZERO, number], arrival)?,
            "complete_tx" => _ = self.signal(barrier, COMPLETE, [ZERO, number], MbarrierStep::Complete)?,
            "arrive" | "arrive_drop" => {
                let inputs = if instruction.has("expect_tx") { [one, number] } else { [number, ZERO] };
                let update = if action == "arrive" { ARRIVE } else { ARRIVE_AND_DROP };
                let state = self.signal(barrier, update, inputs, arrival)?;
                self.assign(operands.first(), state, false)?;
            }
            "test_wait" | "try_wait" => {
                let state = self.read(barrier, Element::B64, 1, synchronizing(Scope::Cluster, false, false))[0];
                let done = self.computed(Class::Predicate, &[state, number], move |&[state, token, ..]| {
                    State::of(state).phase ^ if waits_on_state { State::of(token).phase } else { token & 1 }
                });
                self.note_step(barrier, MbarrierStep::Poll, state, done)?;
                self.assign(operands.first(), done, false)?;
            }
            _ => return malformed(),
        }
        Ok(())
    }

    pub fn asynchronous_copy(&mut self, instruction: &Instruction) -> Lowered {
        let words: Vec<&str> = instruction.modifiers().collect();
        let operands = &instruction.operands;
        match (&words[..], operands.first()) {
            (["async", "commit_group"], _) => self.emit(Code::AsyncCommit, &[], &[]),
            (["async", "wait_all"], _) => self.emit(Code::AsyncWait(None), &[], &[]),
            (["async", "wait_group"], Some(&Operand::Number(Number::Int(left)))) => {
                self.emit(Code::AsyncWait(Some(left as u32)), &[], &[])
            }
            (["async", "mbarrier", "arrive", ..], _) => {
                let barrier = self.address(operands.first(), names_shared(instruction))?;
                self.emit(Code::AsyncWait(None), &[], &[]);
                let inputs = [self.constant(1, Class::Narrow), ZERO];
                let update = if instruction.has("noinc") { ARRIVE } else { PUBLISH };
                self.signal(barrier, update, inputs, MbarrierStep::Arrive { releases: true })?;
            }
            (["async", "ca" | "cg", ..], _) => self.small_copy(instruction)?,
            _ => return malformed(),
        }
        Ok(())
    }

    fn small_copy(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands[..];
        let operands =
            if instruction.has("L2::cache_hint") { &operands[..operands.len().max(1) - 1] } else { operands };
        let Some(&Operand::Number(Number::Int(size @ (4 | 8 | 16)))) = operands.get(2) else { return malformed() };
        let (to, from) = (self.address(operands.first(), true)?, self.address(operands.get(1), false)?);
        let (count, plain) = (size as usize / 4, Order::default());
        let words = match operands.get(3).filter(|&given| Some(given) != operands.get(2)) {
            None => self.read(from, Element::B32, count, plain),
            Some(given) => {
                let (mut valid, whole) =
                    (self.flattened(given)?.pop().unwrap_or(ZERO), self.constant(size as u64, Class::Narrow));
                if self.class(valid) == Class::Predicate {
                    valid = self.apply(&ops::SELECT_32, &[ZERO, whole, valid]);
                }
                let valid = self.convert(valid, Class::Narrow, false)?;
                let words: Vec<Reg> = (0..count).map(|_| self.apply(&ops::MOVE_32, &[ZERO])).collect();
                let complete = self.apply(&ops::LE_U32, &[whole, valid]);
                self.when(complete, |this| {
                    this.emit(Code::Load(from.access(Element::B32, count, plain)), &words, &[from.base]);
                    Ok(())
                })?;
                let (less_one, last) = (self.apply_with(&ops::SUB_32, valid, 1), size as u64 - 1);
                let partial = self.apply_with(&ops::LT_U32, less_one, last);
                self.when(partial, |this| {
                    (0..last).try_for_each(|byte| this.copy_byte_if_valid(from, byte, valid, &words))
                })?;
                words
            }
        };
        self.write(to, Element::B32, &words, Order { strength: Strength::Async, ..plain });
        Ok(())
    }

    fn copy_byte_if_valid(&mut self, from: Address, byte: u64, valid: Reg, words: &[Reg]) -> Lowered {
        let index = self.constant(byte, Class::Narrow);
        let present = self.apply(&ops::LT_U32, &[index, valid]);
        self.when(present, |this| {
            let value = this.read(from.plus(byte as i64), Element::U8, 1, Order::default())[0];
            let (word, value) = (words[byte as usize / 4], this.apply_with(&ops::SHL_32, value, byte % 4 * 8));
            this.emit(Code::Lane(&ops::OR_32), &[word], &[word, value]);
            Ok(())
        })
    }

    pub fn advanced(&mut self, address: Address, bytes: Reg) -> Lowered<Address> {
        let bytes = self.convert(bytes, self.class(address.base), false)?;
        Ok(Address {
            base: self.apply(if address.shared { &ops::ADD_32 } else { &ops::ADD_64 }, &[address.base, bytes]),
            ..address
        })
    }
}
