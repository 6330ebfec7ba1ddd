//! Loads, stores, atomics and address spaces.

use super::builder::Builder;
use super::operands::class_of;
use super::{Lowered, malformed};
use crate::address::{self, SharedWindows, Window};
use crate::code::{Atomic, AtomicKind, Code, Memory, Order, Scope, Special, Strength};
use crate::lanes::{Class, Element, Reg, ops};
use ptx::{Instruction, Operand, type_bits};

/// A register and a displacement.
#[derive(Clone, Copy)]
pub(super) struct Address {
    pub base: Reg,
    pub displacement: i64,
    pub shared: bool,
    pub local: bool,
}

impl Address {
    pub fn access(self, element: Element, count: usize, order: Order) -> Memory {
        let size = element.bytes() * count as u32;
        let Self { shared, local, displacement, .. } = self;
        Memory { shared, local, displacement, element, size, order, roots: 0, sparse: false, loaded: false }
    }

    pub fn plus(self, bytes: i64) -> Self {
        Self { displacement: self.displacement.wrapping_add(bytes), ..self }
    }
}

pub(super) fn names_shared(instruction: &Instruction) -> bool {
    instruction.modifiers().any(|word| word.starts_with("shared"))
}

pub(super) fn scope_of(instruction: &Instruction) -> Scope {
    match (instruction.has("cta"), instruction.has("cluster")) {
        (true, _) => Scope::Block,
        (_, true) => Scope::Cluster,
        _ => Scope::Device,
    }
}

pub(super) fn order_of(instruction: &Instruction) -> Order {
    let any = |words: &[&str]| instruction.modifiers().any(|word| words.contains(&word));
    let atomic = matches!(instruction.opcode(), "atom" | "red") || any(&["relaxed", "acquire", "release"]);
    let strength = match (atomic, any(&["volatile"])) {
        (true, _) => Strength::Atomic,
        (_, true) => Strength::Volatile,
        _ => Strength::Plain,
    };
    Order {
        strength,
        scope: scope_of(instruction),
        acquires: any(&["acquire", "acq_rel"]),
        releases: any(&["release", "acq_rel"]),
        uncached: strength != Strength::Plain || any(&["cg", "cv"]),
        read_only: any(&["nc"]) || instruction.opcode() == "ldu",
        ..Order::default()
    }
}

/// The type of one register's worth, and its element.
pub(super) fn element_of(instruction: &Instruction) -> Lowered<(&str, Element)> {
    let Some(ty) = instruction.modifiers().rfind(|word| type_bits(word).is_some()) else { return malformed() };
    let ty = if ty == "b128" { "b64" } else { ty };
    Element::of(type_bits(ty).unwrap_or(0) / 8, ty.starts_with('s')).map_or_else(malformed, |element| Ok((ty, element)))
}

impl Builder<'_, '_> {
    pub fn address(&mut self, operand: Option<&Operand>, shared: bool) -> Lowered<Address> {
        let class = if shared { Class::Narrow } else { Class::Wide };
        let (base, displacement) = match operand {
            Some(Operand::Address { base: Some(name), offset }) => (self.value(name)?, *offset),
            Some(&Operand::Address { base: None, offset }) => (self.constant(offset as u64, class), 0),
            _ => return malformed(),
        };
        // Only a shared variable's name gives a narrow address.
        let shared = shared || self.class(base) == Class::Narrow;
        Ok(Address {
            base: self.convert(base, if shared { Class::Narrow } else { class }, false)?,
            displacement,
            shared,
            local: false,
        })
    }

    fn address_in(&mut self, instruction: &Instruction, operand: usize) -> Lowered<Address> {
        let address = self.address(instruction.operands.get(operand), names_shared(instruction))?;
        Ok(Address { local: instruction.has("local") && !address.shared, ..address })
    }

    /// Notes what an access to a generic address may need of local memory.
    fn widen_granule(&mut self, instruction: &Instruction, element: Element) {
        if element == Element::B64
            && !names_shared(instruction)
            && !["global", "const", "param"].iter().any(|space| instruction.has(space))
        {
            self.linker.program.local_granule = 3;
        }
    }

    pub fn read(&mut self, from: Address, element: Element, count: usize, order: Order) -> Vec<Reg> {
        let outputs: Vec<Reg> = (0..count).map(|_| self.temporary(element.class())).collect();
        self.emit(Code::Load(from.access(element, count, order)), &outputs, &[from.base]);
        outputs
    }

    pub fn write(&mut self, to: Address, element: Element, values: &[Reg], order: Order) {
        self.emit(Code::Store(to.access(element, values.len(), order)), &[], &[&[to.base], values].concat());
    }

    pub fn load(&mut self, instruction: &Instruction) -> Lowered {
        let ((ty, element), operands) = (element_of(instruction)?, &instruction.operands);
        let destinations = self.destinations(operands.first())?;
        if !destinations.len().is_power_of_two() || destinations.len() > 8 {
            return malformed();
        }
        if let Some((declaration, offset)) = self.param_operand(operands.get(1)) {
            return destinations.into_iter().zip(0..).try_for_each(|(to, index)| {
                let value = self.read_param(declaration, offset + index * element.bytes(), element)?;
                self.deliver(to, value, ty.starts_with('s'))
            });
        }
        self.widen_granule(instruction, element);
        let from = self.address_in(instruction, 1)?;
        let values = self.read(from, element, destinations.len(), order_of(instruction));
        self.assign_all(operands.first(), &values, ty.starts_with('s'))
    }

    pub fn store(&mut self, instruction: &Instruction) -> Lowered {
        let ((ty, element), operands) = (element_of(instruction)?, &instruction.operands);
        let values = self.sources(operands.get(1), ty)?;
        if !values.len().is_power_of_two() || values.len() > 8 {
            return malformed();
        }
        if let Some((declaration, offset)) = self.param_operand(operands.first()) {
            let write = |(value, index): (Reg, u32)| {
                self.write_param(declaration, offset + index * element.bytes(), element, value)
            };
            return values.into_iter().zip(0..).try_for_each(write);
        }
        self.widen_granule(instruction, element);
        let to = self.address_in(instruction, 0)?;
        self.write(to, element, &values, order_of(instruction));
        Ok(())
    }

    pub fn atomic(&mut self, instruction: &Instruction) -> Lowered {
        let ((ty, element), false) = (element_of(instruction)?, instruction.has("b128")) else { return malformed() };
        let Some((_, update)) = isa::atomic(&instruction.mnemonic) else { return malformed() };
        let returns = instruction.opcode() == "atom";
        let operands = instruction.operands.get(usize::from(returns)..).unwrap_or_default();
        let kind = match ty {
            _ if instruction.has("cas") => AtomicKind::CompareAndSwap,
            _ if instruction.has("exch") => AtomicKind::Exchange,
            _ if ["and", "or", "xor"].iter().any(|word| instruction.has(word)) => AtomicKind::Bitwise,
            "u32" | "s32" | "u64" | "s64" if instruction.has("add") => AtomicKind::IntegerAdd,
            "f32" if instruction.has("add") => AtomicKind::SingleAdd,
            _ => AtomicKind::Other,
        };
        let at = self.address(operands.first(), names_shared(instruction))?;
        let second = if kind == AtomicKind::CompareAndSwap {
            self.nth(operands, 2, ty)?
        } else {
            self.constant(0, element.class())
        };
        let mut results = Vec::new();
        for (value, index) in self.sources(operands.get(1), ty)?.into_iter().zip(0..) {
            let memory = at.plus(index * i64::from(element.bytes())).access(element, 1, order_of(instruction));
            results.push(self.produce(
                Code::Atomic(memory, Atomic { update, kind }),
                element.class(),
                &[at.base, value, second],
            ));
        }
        if returns { self.assign_all(instruction.operands.first(), &results, false) } else { Ok(()) }
    }

    pub fn address_space(&mut self, instruction: &Instruction) -> Lowered {
        const OWN_BLOCK: u64 = (1 << SharedWindows::RANK_SHIFT) - 1;
        let (operands, shared) = (&instruction.operands, names_shared(instruction));
        let ty = instruction.modifiers().next_back().filter(|word| type_bits(word).is_some()).unwrap_or("u64");
        let pointer = self.nth(operands, 1, ty)?;
        let sized = |narrow, wide| class_of(ty).map(|class| if class == Class::Wide { wide } else { narrow });
        let result = match instruction.opcode() {
            "cvta" if !shared || ty != "u64" => pointer,
            "cvta" if instruction.has("to") => self.apply_with(&ops::SUB_64, pointer, address::SHARED),
            "cvta" => self.apply_with(&ops::ADD_64, pointer, address::SHARED),
            "isspacep" => {
                let space = instruction
                    .modifiers()
                    .next()
                    .unwrap_or_default()
                    .split(':')
                    .next()
                    .unwrap_or_default()
                    .to_string();
                self.computed(Class::Predicate, &[pointer], move |[pointer, ..]| {
                    let found = match address::window(*pointer) {
                        Window::Shared => "shared",
                        Window::Local { .. } => "local",
                        Window::Params => "param",
                        Window::Object(_) | Window::Other => "global",
                    };
                    (found == space).into()
                })
            }
            "mapa" => {
                self.linker.uses_cluster_addresses = true;
                let rank = self.nth(operands, 2, "u32")?;
                let rank = self.convert(rank, class_of(ty)?, false)?;
                let rank = self.apply_with(sized(&ops::ADD_32, &ops::ADD_64)?, rank, 1);
                let inputs = [
                    self.apply_with(sized(&ops::SHL_32, &ops::SHL_64)?, rank, SharedWindows::RANK_SHIFT.into()),
                    self.apply_with(sized(&ops::AND_32, &ops::AND_64)?, pointer, OWN_BLOCK | u64::MAX << 32),
                ];
                self.apply(sized(&ops::ADD_32, &ops::ADD_64)?, &inputs)
            }
            _ => {
                self.linker.uses_cluster_addresses = true;
                let own = self.produce(Code::Special(Special::RankInCluster), Class::Narrow, &[]);
                self.computed(Class::Narrow, &[pointer, own], |&[pointer, own, ..]| {
                    u64::from(pointer as u32 >> SharedWindows::RANK_SHIFT).checked_sub(1).unwrap_or(own)
                })
            }
        };
        self.assign(operands.first(), result, false)
    }
}
