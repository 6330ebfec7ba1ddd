//! Follows a value back through the instructions that made it.

use super::replay::{GUARD, Made, call_lists, elements};
use super::{Address, Arguments, Replay, Term, TermKind, spelling};
use crate::source::IntType;
use crate::words::{self, AXES, unflatten};
use emulator::{SiteId, Target};
use ptx::{Instruction, Number, Operand};
use std::cell::{Cell, RefCell};

/// Beyond these, a value is given without its parts.
const MOST_TERMS: usize = 3000;
const DEEPEST: usize = 240;

pub struct Slicer<'a> {
    pub replay: &'a Replay,
    pub arguments: Arguments<'a>,
    terms: Cell<usize>,
    /// The instructions that are being followed, each with its caller's.
    open: RefCell<Vec<(SiteId, Option<SiteId>)>>,
    /// Finding one takes a step for each turn of its loop.
    pub(super) first_turns: RefCell<rustc_hash::FxHashMap<(usize, usize), usize>>,
}

/// The type that a PTX word such as `u32` names. Untyped bits are taken for signed.
fn int_type(word: &str) -> Option<IntType> {
    let bits = word.strip_prefix(['u', 's', 'b'])?.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
    Some(IntType { bits, unsigned: word.starts_with('u') })
}

/// The types of an instruction's result and of its operands.
fn types(instruction: &Instruction) -> (&str, &str) {
    let mut words = instruction.modifiers().rev();
    let last = words.next().unwrap_or_default();
    match instruction.opcode() {
        "setp" => ("pred", last),
        "cvt" => (words.next().unwrap_or_default(), last),
        _ if instruction.has("wide") => (if last == "u32" { "u64" } else { "s64" }, last),
        _ => (last, last),
    }
}

fn operator(instruction: &Instruction) -> Option<&'static str> {
    let is_logical = instruction.has("pred");
    Some(match instruction.opcode() {
        _ if instruction.has("hi") && instruction.opcode() != "setp" || instruction.has("cc") => return None,
        "add" => "+",
        "sub" => "-",
        "mul" => "*",
        "div" => "/",
        "rem" => "%",
        "shl" => "<<",
        "shr" => ">>",
        "and" => ["&", "&&"][usize::from(is_logical)],
        "or" => ["|", "||"][usize::from(is_logical)],
        "xor" => "^",
        "not" => ["~", "!"][usize::from(is_logical)],
        "neg" => "-",
        "min" => "min",
        "max" => "max",
        "abs" => "abs",
        "setp" if instruction.operands.len() == 3 => match instruction.modifiers().next()?.trim_end_matches('u') {
            "lt" | "lo" => "<",
            "le" | "ls" => "<=",
            "gt" | "hi" => ">",
            "ge" | "hs" => ">=",
            "eq" => "==",
            "ne" => "!=",
            _ => return None,
        },
        _ => return None,
    })
}

impl Term {
    /// Gives it the value that `bits` have as the PTX type `ty`.
    pub(super) fn with_bits(mut self, bits: Option<u64>, ty: &str) -> Term {
        let Some(bits) = bits else { return self };
        match ty {
            "f32" => self.shown = Some(format!("{:?}", f32::from_bits(bits as u32))),
            "f64" => self.shown = Some(format!("{:?}", f64::from_bits(bits))),
            "pred" => (self.value, self.shown) = (Some((bits != 0).into()), Some((bits != 0).to_string())),
            _ => (self.ty, self.value) = (int_type(ty), int_type(ty).map(|ty| ty.wrap(bits.into()))),
        }
        self
    }

    /// Registers have no sign, so a value takes that of its variable, or of the instruction that depends on one.
    pub(super) fn retyped(mut self, ty: Option<IntType>) -> Term {
        if let Some(ty) = ty {
            (self.ty, self.value) = (Some(ty), self.value.map(|value| ty.wrap(value)));
        }
        self
    }

    /// A term with this one's value, and this one as its part.
    pub(super) fn wrapped(self, kind: TermKind) -> Term {
        let Term { value, ty, event, user, is_pointer, pointee, .. } = self;
        let (shown, statement) = (self.shown.clone(), self.statement.clone());
        Term { value, shown, ty, event, user, statement, is_pointer, pointee, ..Term::of(kind, vec![self]) }
    }
}

impl<'a> Slicer<'a> {
    pub fn new(replay: &'a Replay, arguments: Arguments<'a>) -> Self {
        Slicer { replay, arguments, terms: Cell::new(0), open: RefCell::default(), first_turns: RefCell::default() }
    }

    /// An operand of an event, with all that went into it.
    pub fn value(&self, event: usize, operand: usize) -> Term {
        let mut term = self.unspelled(event, operand);
        spelling::spell(&mut term, self.replay.statement(event));
        term
    }

    pub(super) fn unspelled(&self, event: usize, operand: usize) -> Term {
        self.terms.set(0);
        self.operand(event, operand, 0)
    }

    pub(super) fn operand(&self, event: usize, number: usize, element: usize) -> Term {
        let instruction = self.replay.instruction(event);
        let written = instruction.operands.get(number).and_then(|operand| elements(operand).get(element).copied());
        let ty = types(instruction).1;
        let mut term = match (self.replay.source(event, number, element), written) {
            (Some(made), _) => self.made(made),
            (None, Some(Operand::Number(number))) => {
                let bits = match *number {
                    Number::Int(value) => value as u64,
                    Number::F32(bits) => bits.into(),
                    Number::F64(bits) => bits,
                };
                Term::of(TermKind::Constant, Vec::new()).with_bits(Some(bits), ty)
            }
            (None, Some(Operand::Name(name))) if name.starts_with('%') => self.special(name).unwrap_or_default(),
            (
                None,
                Some(Operand::Name(name) | Operand::Offset(name, _) | Operand::Address { base: Some(name), .. }),
            ) if !name.starts_with('%') && !instruction.has("param") => Term {
                names: vec![words::identifier(name)],
                is_pointer: true,
                ..Term::of(TermKind::Symbol, Vec::new())
            },
            _ => Term::default(),
        };
        let knows_sign = matches!(instruction.opcode(), "cvt" | "div" | "rem" | "shr" | "min" | "max")
            || instruction.opcode() == "setp" && !instruction.has("eq") && !instruction.has("ne");
        if knows_sign && number != GUARD && matches!(term.kind, TermKind::Operator(_) | TermKind::Load) {
            let own = term.ty.map(|own| own.bits);
            term = term.retyped(int_type(ty).filter(|ty| Some(ty.bits) == own));
        }
        let (here, there) = (self.replay.statement(event), term.event.and_then(|maker| self.replay.statement(maker)));
        if let (Some(here), Some(there)) = (here, there)
            && !here.shares_line(there)
            && term.span.is_none()
            && !term.is_boundary()
        {
            term = spelling::from_other_statement(term, there);
        }
        // A library's use of a value cannot be changed, but the user's passing of it can.
        let user = if self.replay.is_users(event) { Some((event, number)) } else { term.user };
        Term { user, statement: here.cloned(), ..term }
    }

    fn special(&self, register: &str) -> Option<Term> {
        let (name, axis) = register.split_once('.')?;
        let axis = AXES.iter().position(|own| *own == axis)?;
        let (launch, thread) = (&self.replay.launch, self.replay.thread);
        let position = |index, extents: [u32; 3], across_blocks| {
            (TermKind::Position { axis, extent: extents[axis].into(), across_blocks }, unflatten(index, extents)[axis])
        };
        let (kind, value) = match name {
            "%tid" => position(thread.thread.into(), launch.block, false),
            "%ctaid" => position(thread.block, launch.grid, true),
            "%ntid" => (TermKind::Shape { axis, across_blocks: false }, launch.block[axis]),
            "%nctaid" => (TermKind::Shape { axis, across_blocks: true }, launch.grid[axis]),
            _ => return None,
        };
        Some(Term::integer(kind, value.into(), IntType::UNSIGNED))
    }

    /// The value alone.
    pub(super) fn leaf(&self, made: Made, kind: TermKind) -> Term {
        let ty = types(self.replay.instruction(made.event)).0;
        Term { event: Some(made.event), ..Term::of(kind, Vec::new()) }.with_bits(self.replay.bits(made), ty)
    }

    fn made(&self, made: Made) -> Term {
        let event = &self.replay.events[made.event];
        let key = (event.site, event.caller.map(|call| self.replay.events[call].site));
        let repeats = self.open.borrow().contains(&key) && !self.is_copy(made.event);
        self.terms.set(self.terms.get() + 1);
        let mut term = if self.terms.get() > MOST_TERMS || self.open.borrow().len() > DEEPEST {
            self.leaf(made, TermKind::Unknown)
        } else if repeats {
            self.earlier_turn(made)
        } else {
            self.open.borrow_mut().push(key);
            let term = self.computed(made);
            self.open.borrow_mut().pop();
            term
        };
        term.event = term.event.or(Some(made.event));
        let varies = term.varies || self.replay.is_merge(made.event);
        Term { varies, ..self.named(made, term) }
    }

    pub(super) fn is_copy(&self, event: usize) -> bool {
        let instruction = self.replay.instruction(event);
        let is_packing = instruction.operands.iter().any(|operand| matches!(operand, Operand::Vector(_)));
        matches!(instruction.opcode(), "mov" | "cvta") && !is_packing
    }

    fn computed(&self, made: Made) -> Term {
        let (event, instruction) = (made.event, self.replay.instruction(made.event));
        let operand = |number| self.operand(event, number, 0);
        let with = |kind, parts: Vec<Term>| {
            let is_pointer = matches!(kind, TermKind::Conversion | TermKind::Operator("+" | "-"))
                && parts.iter().filter(|part| part.is_pointer).count() == 1;
            Term { parts, is_pointer, ..self.leaf(made, kind) }
        };
        match (instruction.opcode(), operator(instruction)) {
            _ if self.is_copy(event) => match operand(1) {
                unknown if unknown.shown.is_none() && unknown.value.is_none() => {
                    unknown.with_bits(self.replay.bits(made), types(instruction).0)
                }
                copied => copied,
            },
            ("st", _) => self.operand(event, 1, made.element),
            ("ld", _) if self.replay.events[event].access.is_none() => self.parameter(made),
            _ if self.replay.events[event].access.is_some() => self.load(made),
            ("cvt", _) => with(TermKind::Conversion, vec![operand(1)]),
            ("selp", _) => {
                let condition = operand(3);
                let chosen = operand(if condition.value == Some(0) { 2 } else { 1 });
                Term { pickers: vec![condition], varies: true, ..with(TermKind::Conversion, vec![chosen]) }
            }
            ("mad" | "fma", _) if !instruction.has("hi") => {
                let mut product = Term::of(TermKind::Operator("*"), vec![operand(1), operand(2)]);
                (product.value, product.event) = (product.exact(), Some(event));
                let product = product.retyped(int_type(types(instruction).0));
                with(TermKind::Operator("+"), vec![product, operand(3)])
            }
            (_, Some(operator)) => {
                let parts = (1..instruction.operands.len()).map(operand).collect();
                arithmetic(with(TermKind::Operator(operator), parts), instruction)
            }
            _ => {
                let pickers = (1..instruction.operands.len()).map(operand).collect();
                Term { pickers, ..self.leaf(made, TermKind::Unknown) }
            }
        }
    }

    /// A kernel's argument, a function's, or a function's result.
    fn parameter(&self, made: Made) -> Term {
        let event = &self.replay.events[made.event];
        if let Some(offset) = event.argument_offset {
            let bits = ptx::type_bits(types(self.replay.instruction(made.event)).0).unwrap_or(0);
            return self.argument(made, offset + made.element as u32 * bits / 8);
        }
        let Some(stored) = self.replay.source(made.event, 1, made.element) else {
            return self.leaf(made, TermKind::Unknown);
        };
        let store = &self.replay.events[stored.event];
        let Some(call) = store.caller.filter(|_| store.depth > event.depth) else { return self.made(stored) };
        let name = words::identifier(&self.replay.site(stored.event).function.name);
        let result = self.leaf(made, TermKind::Call);
        let mut term = if self.replay.is_users(stored.event) {
            let mut returned = self.made(stored);
            let definition = spelling::returned(&mut returned, self.replay.statement(stored.event));
            Term { definition, ..returned.wrapped(TermKind::Call) }
        } else if result.value.is_none() {
            Term { parts: self.arguments_of(call), ..result }
        } else {
            match self.made(stored) {
                plain if matches!(plain.kind, TermKind::Operator("min" | "max" | "abs")) => return plain,
                inner => inner.wrapped(TermKind::Call),
            }
        };
        (term.names, term.event) = (vec![name], Some(made.event));
        term
    }

    /// Those of an operand that an earlier event made.
    pub fn operand_bits(&self, event: usize, operand: usize) -> Option<u64> {
        self.replay.bits(self.replay.source(event, operand, 0)?)
    }

    /// The events through which an event's operands were only moved or converted, the nearest first.
    pub fn carriers(&self, event: usize) -> Vec<usize> {
        const FURTHEST: usize = 200;
        let (replay, mut found, mut next) = (self.replay, vec![event], 0);
        while let Some(&own) = found.get(next).filter(|_| next < FURTHEST) {
            let operands = (1..4).flat_map(|operand| (0..4).map(move |element| (operand, element)));
            let sources: Vec<usize> =
                match replay.events[own].access.as_ref().filter(|_| replay.instruction(own).opcode() == "ld") {
                    Some(load) => load.stored_by.into_iter().collect(),
                    None => operands
                        .filter_map(|(operand, element)| Some(replay.source(own, operand, element)?.event))
                        .collect(),
                };
            let moves = |source: &usize| matches!(replay.instruction(*source).opcode(), "mov" | "cvt" | "ld" | "st");
            found.extend(sources.into_iter().filter(moves));
            next += 1;
        }
        found.split_off(1)
    }

    /// What a call passed, with the spans of its statement.
    pub fn spelled_arguments(&self, call: usize) -> Vec<Term> {
        self.terms.set(0);
        let mut arguments = self.arguments_of(call);
        arguments.iter_mut().for_each(|term| spelling::spell(term, self.replay.statement(call)));
        arguments
    }

    /// What a call passed. The stores to its parameters come just before it.
    pub fn arguments_of(&self, call: usize) -> Vec<Term> {
        let [_, passed] = call_lists(self.replay.instruction(call));
        let stores = (0..call).rev().take_while(|&event| self.replay.instruction(event).opcode() != "call");
        let stored = |name: &str| {
            let is_store = |&event: &usize| matches!(self.replay.instruction(event).operands.first(), Some(Operand::Address { base: Some(own), .. }) if own == name);
            Some(self.operand(stores.clone().find(is_store)?, 1, 0))
        };
        passed.into_iter().filter_map(stored).collect()
    }

    fn load(&self, made: Made) -> Term {
        let event = made.event;
        let Some(access) = &self.replay.events[event].access else { return Term::default() };
        let inside =
            i64::from(access.size) * made.element as i64 / self.replay.events[event].outputs.len().max(1) as i64;
        if let Some((Target::Params { .. }, offset)) = &access.target {
            return self.argument(made, (offset + inside) as u32);
        }
        let address = Address::of(self.address_operand(event));
        let mut term = self.leaf(made, TermKind::Load);
        let pointee = address.pointee.and_then(|ty| super::names::int_type(self.replay.debug(event), ty));
        let same_width = pointee.filter(|ty| ty.bits == access.size * 8);
        let unstated = term.ty.filter(|ty| ty.bits >= 32).map(|ty| IntType { unsigned: false, ..ty });
        if term.value.is_some() {
            term = term.retyped(same_width.or(unstated));
        }
        term.is_pointer = term.value.is_some_and(|value| emulator::is_device_address(value as u64));
        term.names = address.pointer.into_iter().collect();
        let pickers = address.parts.into_iter().map(|part| part.term).collect();
        match &access.target {
            Some((target @ Target::Local { .. }, offset)) => {
                Term { pickers, ..self.local(made, term, target, offset + inside) }
            }
            _ => Term { pickers, ..term },
        }
    }

    /// The address that an access was given, with its displacement.
    pub(super) fn address_operand(&self, event: usize) -> Term {
        let instruction = self.replay.instruction(event);
        let displacement = |(number, operand): (usize, &Operand)| match operand {
            Operand::Address { offset, .. } => Some((number, *offset)),
            _ => None,
        };
        let mut addresses = instruction.operands.iter().enumerate().filter_map(displacement);
        // A copy names its destination first.
        let reads =
            self.replay.events[event].access.as_ref().is_some_and(|access| access.kind == emulator::AccessKind::Read);
        match if reads { addresses.next_back() } else { addresses.next() } {
            None => Term::default(),
            Some((number, 0)) => self.operand(event, number, 0),
            Some((number, offset)) => {
                let parts = vec![
                    self.operand(event, number, 0),
                    Term::integer(TermKind::Constant, offset.into(), IntType::LONG),
                ];
                Term { is_pointer: true, ..Term::of(TermKind::Operator("+"), parts) }
            }
        }
    }

    pub fn address(&self, event: usize) -> Address {
        self.terms.set(0);
        let address = Address::of(self.address_operand(event));
        let member = address.scalar(self.replay.debug(event), 0);
        Address { member: member.map(|(path, _)| path).filter(|path| path.starts_with('.')), ..address }
    }

    /// What an event computed.
    pub(super) fn result(&self, event: usize) -> Term {
        self.terms.set(0);
        self.made(Made { event, element: 0 })
    }
}

/// Gives an operation the type that C++ would, and undoes the compiler's spelling of a multiplication.
fn arithmetic(mut term: Term, instruction: &Instruction) -> Term {
    let has_own_sign = matches!(instruction.opcode(), "div" | "rem" | "shr" | "min" | "max") || instruction.has("wide");
    if let (Some(ty), false) = (term.ty, has_own_sign) {
        let typed = term.parts.iter().take(if instruction.opcode() == "shl" { 1 } else { 2 });
        let unsigned = typed.filter_map(|part| part.ty).any(|own| own.unsigned && own.bits == ty.bits);
        term = term.retyped(Some(IntType { unsigned, ..ty }));
    }
    if let (TermKind::Operator("<<"), [_, shift]) = (term.kind, &mut term.parts[..])
        && let (TermKind::Constant, Some(places @ 0..62)) = (shift.kind, shift.value)
    {
        (shift.value, shift.ty, term.kind) = (Some(1 << places), Some(IntType::LONG), TermKind::Operator("*"));
    }
    term
}
