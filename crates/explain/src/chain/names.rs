//! Names and types values by the DWARF of a `-G` build.

use super::replay::{Made, destinations};
use super::{Slicer, Term, TermKind, spelling};
use crate::source::IntType;
use debuginfo::{DebugInfo, Type, TypeId, Variable};
use emulator::Target;
use ptx::{Operand, Statement};

const DEPOT: &str = "__local_depot";

pub(super) fn int_type(debug: &DebugInfo, ty: TypeId) -> Option<IntType> {
    match *debug.resolve(ty)? {
        Type::Integer { bytes: bytes @ 1..=8, signed } => Some(IntType { bits: bytes as u32 * 8, unsigned: !signed }),
        Type::Array(element, _) if element != ty => int_type(debug, element),
        _ => None,
    }
}

/// Reads `bits` as the declared type.
fn typed(mut term: Term, bits: Option<u64>, debug: &DebugInfo, ty: Option<TypeId>) -> Term {
    let bits = bits.or(term.value.map(|value| value as u64));
    match ty.and_then(|ty| debug.resolve(ty)) {
        Some(Type::Integer { .. }) => {
            (term.value, term.shown, term.is_pointer) = (bits.map(i128::from), None, false);
            term.retyped(ty.and_then(|ty| int_type(debug, ty)))
        }
        Some(Type::Bool) => term.with_bits(bits.map(|bits| bits & 0xff), "pred"),
        Some(Type::Float { bytes }) => {
            Term { value: None, ..term }.with_bits(bits, if *bytes == 4 { "f32" } else { "f64" })
        }
        Some(Type::Pointer(pointee)) => Term { is_pointer: true, pointee: *pointee, ..term },
        // The bits of a struct such as `__half` are no number.
        Some(_) if !term.is_pointer => Term { value: None, shown: None, ..term },
        _ => term,
    }
}

impl Slicer<'_> {
    fn variables(&self, event: usize) -> Option<&debuginfo::Function> {
        self.replay.debug(event).function(&self.replay.site(event).function.name)
    }

    /// The variables of the user's that take an event's result.
    fn holders(&self, made: Made) -> Vec<&Variable> {
        let site = self.replay.site(made.event);
        let register = destinations(site.instruction).get(made.element).copied();
        let known = self.variables(made.event).zip(register).filter(|_| self.replay.is_users(made.event));
        let Some((function, register)) = known else { return Vec::new() };
        let parameter = match site.instruction.operands.get(1) {
            Some(Operand::Address { base: Some(name), offset: 0 }) if site.instruction.has("param") => {
                function.in_symbol(|symbol| symbol == name, 0).map(|(variable, _)| variable)
            }
            _ => None,
        };
        let debug = self.replay.debug(made.event);
        let is_scalar = |own: &&Variable| !matches!(own.ty.and_then(|ty| debug.resolve(ty)), Some(Type::Record { .. }));
        parameter.into_iter().chain(function.in_register(register)).filter(is_scalar).collect()
    }

    /// Wraps a value in the variable that takes it, unless it only moves on within one.
    pub(super) fn named(&self, made: Made, mut term: Term) -> Term {
        let mut holders = self.holders(made);
        let is_passed = self.replay.instruction(made.event).has("param")
            && !matches!(term.kind, TermKind::Argument(_) if self.replay.events[made.event].argument_offset.is_some());
        let is_held = |own: &Variable| {
            matches!(term.kind, TermKind::Variable | TermKind::Argument(_)) && term.names.contains(&own.name)
        };
        holders.retain(|own| !is_held(own) || is_passed && own.is_parameter);
        let Some(first) = holders.first() else { return term };
        let names: Vec<String> = holders.iter().map(|own| own.name.clone()).collect();
        let statement = self.replay.statement(made.event);
        let definition = match self.replay.events[made.event].caller.filter(|_| is_passed && first.is_parameter) {
            Some(call) => spelling::passed(&mut term, self.replay.statement(call)),
            None => spelling::assigned(&mut term, &names, statement)
                .or_else(|| first.is_parameter.then(|| spelling::passed(&mut term, statement)).flatten()),
        };
        let variable = Term { names, definition, event: Some(made.event), ..term.wrapped(TermKind::Variable) };
        typed(variable, self.replay.bits(made), self.replay.debug(made.event), first.ty)
    }

    /// The name, such as `m.width`, and the type of the scalar at `offset` of the kernel's arguments.
    fn describe_argument(&self, offset: usize) -> Option<(String, TypeId)> {
        let kernel = &self.replay.launch.kernel;
        kernel.params().iter().zip(&kernel.source().params).enumerate().find_map(|(position, (bytes, parameter))| {
            let inside = offset.checked_sub(bytes.start).filter(|&inside| inside < bytes.len())?;
            let function = self.variables(0)?;
            // A struct whose address is taken is described where its copy lies.
            let copied = || {
                let name = self.arguments.parameter(position)?.name().text();
                let is_copy = |own: &&Variable| own.is_parameter && own.symbol.is_some() && own.name == name;
                Some((function.variables.iter().find(is_copy)?, inside as u64))
            };
            let (variable, inside) =
                function.in_symbol(|symbol| symbol == parameter.name, inside as u64).or_else(copied)?;
            let (path, ty) = self.replay.debug(0).scalar_at(variable.ty?, inside)?;
            Some((format!("{}{path}", variable.name), ty))
        })
    }

    /// For a member of a struct that the kernel was passed: the members beside it of the same type, with their values.
    pub fn sibling_members(&self, member: &Term) -> Vec<(String, i128)> {
        let known = member.name().and_then(|name| name.rsplit_once('.')).zip(member.ty);
        let (TermKind::Argument(_), Some(((owner, own), ty))) = (member.kind, known) else { return Vec::new() };
        let width = ty.bits as usize / 8;
        let sibling = |(index, bytes): (usize, &[u8])| {
            let (path, declared) = self.describe_argument(index * width)?;
            let name =
                path.strip_prefix(owner)?.strip_prefix('.').filter(|name| *name != own && !name.contains('.'))?;
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | i128::from(byte));
            (int_type(self.replay.debug(0), declared) == Some(ty)).then(|| (name.to_owned(), ty.wrap(bits)))
        };
        self.replay.launch.arguments.chunks_exact(width).enumerate().filter_map(sibling).collect()
    }

    /// The bytes at `offset` of the kernel's arguments.
    pub(super) fn argument(&self, made: Made, offset: u32) -> Term {
        let Some(position) = self.arguments.position_at(offset) else { return self.leaf(made, TermKind::Unknown) };
        let mut term = self.leaf(made, TermKind::Argument(position));
        if let Some((name, ty)) = self.describe_argument(offset as usize) {
            term.names = vec![name];
            return typed(term, self.replay.bits(made), self.replay.debug(0), Some(ty));
        }
        let (name, ty, is_pointer) = self.arguments.declared_at(offset);
        let signed = term.ty.map(|own| IntType { unsigned: false, ..own });
        (term.names, term.is_pointer) = (name.into_iter().collect(), is_pointer);
        if term.value.is_some() { term.retyped(ty.or(signed)) } else { term }
    }

    /// The variable that holds a byte of a function's frame, with the path to that byte and its type.
    pub fn local_name(&self, target: &Target, offset: i64) -> Option<(&Variable, Option<(String, TypeId)>)> {
        let Target::Local { function, bytes, site, .. } = target else { return None };
        let kernel = &self.replay.launch.kernel;
        let is_depot = |statement: &Statement| matches!(statement, Statement::Declare(own) if own.name.starts_with(DEPOT) && own.bytes() == *bytes);
        let start = match site.and_then(|site| kernel.site(site).instruction.operands.get(2)) {
            Some(Operand::Number(ptx::Number::Int(start))) => *start,
            _ => kernel
                .functions()
                .find(|own| own.name == *function)?
                .body
                .as_ref()?
                .iter()
                .any(is_depot)
                .then_some(0)?,
        };
        let debug = self.replay.debug(0);
        let byte = u64::try_from(start + offset).ok()?;
        let (variable, inside) = debug.function(function)?.in_symbol(|symbol| symbol.starts_with(DEPOT), byte)?;
        Some((variable, variable.ty.and_then(|ty| debug.scalar_at(ty, inside))))
    }

    /// The scalar, such as `tile[1][0]`, that lies at `offset` of a shared or local variable called `name`.
    pub fn scalar_in(&self, target: &Target, offset: i64, name: &str) -> Option<String> {
        let (variable, (path, _)) = match target {
            Target::Shared { name: symbol, .. } => {
                let (debug, is_it) =
                    (self.replay.debug(0), |own: &&Variable| own.symbol.as_ref().is_some_and(|(own, _)| own == symbol));
                let variable = self.variables(0)?.variables.iter().chain(&debug.globals).find(is_it)?;
                (variable, debug.scalar_at(variable.ty?, u64::try_from(offset).ok()?)?)
            }
            _ => self.local_name(target, offset).and_then(|(variable, scalar)| Some((variable, scalar?)))?,
        };
        (variable.name == name).then(|| format!("{name}{path}"))
    }

    /// The store that made what a load read, past copies of a struct that moved it in other pieces.
    fn first_store(&self, load: usize) -> Option<usize> {
        let (replay, wanted) = (self.replay, self.replay.events[load].access.as_ref()?);
        let width = |event| replay.instruction(event).modifiers().next_back().and_then(ptx::type_bits);
        let mut reader = load;
        loop {
            let read = replay.events[reader].access.as_ref()?;
            let store = read.stored_by.filter(|&store| replay.instruction(store).opcode() == "st")?;
            let stored = replay.events[store].access.as_ref().filter(|stored| stored.address == read.address)?;
            if stored.size == wanted.size && width(store) == width(load) {
                return Some(store);
            }
            let moved = |maker: &usize| {
                Some(replay.source(*maker, 1, 0).filter(|_| replay.events[*maker].access.is_none())?.event)
            };
            reader = std::iter::successors(Some(replay.source(store, 1, 0)?.event), moved).last()?;
            (replay.instruction(reader).opcode() == "ld").then_some(())?;
        }
    }

    /// A load from the thread's own memory is a variable, whose value is what the thread stored there.
    pub(super) fn local(&self, made: Made, load: Term, target: &Target, offset: i64) -> Term {
        let store = self.first_store(made.event);
        let stored = store.map(|store| self.operand(store, 1, made.element));
        let has_same_bits = |own: &Term| {
            own.value.zip(load.value).zip(load.ty).is_none_or(|((own, loaded), ty)| ty.wrap(own) == loaded)
        };
        let mut stored = stored.filter(has_same_bits);
        let described = self.local_name(target, offset).and_then(|(variable, scalar)| Some((variable, scalar?)));
        let Some((variable, (path, ty))) = described.filter(|_| self.replay.is_users(made.event)) else {
            return stored.unwrap_or(load);
        };
        let names = vec![format!("{}{path}", variable.name)];
        let definition = stored
            .as_mut()
            .zip(store)
            .and_then(|(value, store)| spelling::assigned(value, &names, self.replay.statement(store)));
        let term = Term { kind: TermKind::Variable, names, definition, parts: stored.into_iter().collect(), ..load };
        typed(term, self.replay.bits(made), self.replay.debug(0), Some(ty))
    }

    /// The variables that can be named at an event, each with the register that holds it and its value.
    pub fn in_scope(&self, event: usize) -> Vec<(&str, &str, Term)> {
        const LOOK_BACK: usize = 4096;
        let (events, site) = (&self.replay.events, self.replay.site(event));
        let start = events[event].caller.map_or(0, |call| call + 1);
        // Variables that a long loop leaves alone were set near the start of the function.
        let earlier = (start..event).rev().filter(|&other| other + LOOK_BACK > event || other < start + LOOK_BACK);
        let mut found: Vec<(&str, &str, Term)> = Vec::new();
        for other in earlier.filter(|&other| events[other].caller == events[event].caller) {
            for variable in self.holders(Made { event: other, element: 0 }) {
                if variable.scope.contains(&site.statement) && found.iter().all(|(name, ..)| *name != variable.name) {
                    let is_integer = variable.ty.and_then(|ty| int_type(self.replay.debug(other), ty)).is_some();
                    let value = if is_integer { self.result(other) } else { Term::default() };
                    found.push((&variable.name, destinations(self.replay.instruction(other))[0], value));
                }
            }
        }
        found
    }
}
