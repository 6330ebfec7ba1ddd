//! Which functions call which.

use ptx::{Function, Initial, Instruction, Module, Operand, Statement};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// The parts of a `call`.
pub struct Call<'a> {
    pub results: &'a [Operand],
    pub callee: &'a str,
    pub arguments: &'a [Operand],
    /// An indirect call has one.
    pub prototype: Option<&'a str>,
}

impl<'a> Call<'a> {
    pub fn of(instruction: &'a Instruction) -> Option<Self> {
        let list = |operands: &'a [Operand]| match operands {
            [Operand::List(items), rest @ ..] => (items.as_slice(), rest),
            _ => (&operands[..0], operands),
        };
        let (results, [Operand::Name(callee), rest @ ..]) = list(&instruction.operands) else { return None };
        let (arguments, rest) = list(rest);
        let prototype = if let [Operand::Name(name)] = rest { Some(name.as_str()) } else { None };
        (instruction.opcode() == "call").then_some(Call { results, callee, arguments, prototype })
    }
}

pub fn instructions(function: &Function) -> impl Iterator<Item = (usize, &Instruction)> {
    function.body.iter().flatten().enumerate().filter_map(|(index, statement)| match statement {
        Statement::Instruction(instruction) => Some((index, instruction)),
        _ => None,
    })
}

pub struct CallGraph<'a> {
    module: &'a Module,
    /// The definition, where there is one. An alias leads to its target's.
    by_name: FxHashMap<&'a str, usize>,
    address_taken: BTreeSet<usize>,
    /// An indirect call counts as a call of every function whose address is taken.
    callees: Vec<BTreeSet<usize>>,
}

impl<'a> CallGraph<'a> {
    pub fn new(module: &'a Module) -> Self {
        let mut by_name = FxHashMap::default();
        for (index, function) in module.functions.iter().enumerate() {
            if function.body.is_some() || !by_name.contains_key(function.name.as_str()) {
                by_name.insert(function.name.as_str(), index);
            }
        }
        for (alias, target) in &module.aliases {
            by_name.extend(by_name.get(target.as_str()).map(|&index| (alias.as_str(), index)));
        }
        let mut address_taken = BTreeSet::new();
        for initial in module.variables.iter().flat_map(|variable| &variable.initializer) {
            if let Initial::Address { name, .. } = initial {
                address_taken.extend(by_name.get(name.as_str()));
            }
        }
        let mut callees = vec![BTreeSet::new(); module.functions.len()];
        let mut indirect = BTreeSet::new();
        for (index, function) in module.functions.iter().enumerate() {
            for (_, instruction) in instructions(function) {
                match (Call::of(instruction), instruction.operands.as_slice()) {
                    (Some(Call { prototype: Some(_), .. }), _) => indirect.extend([index]),
                    (Some(call), _) => callees[index].extend(by_name.get(call.callee)),
                    (None, [_, Operand::Name(name)]) => address_taken.extend(by_name.get(name.as_str())),
                    _ => {}
                }
            }
        }
        indirect.into_iter().for_each(|index| callees[index].extend(&address_taken));
        CallGraph { module, by_name, address_taken, callees }
    }

    pub fn address_taken(&self) -> impl Iterator<Item = &'a Function> {
        self.address_taken.iter().map(|&index| &self.module.functions[index])
    }

    pub fn definition(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied().filter(|&index| self.module.functions[index].body.is_some())
    }

    /// Whether the module declares the driver's `malloc` or `free`.
    pub fn uses_heap(&self) -> bool {
        ["malloc", "free"].iter().any(|name| self.by_name.contains_key(name) && self.definition(name).is_none())
    }

    fn called_from(&self, caller: usize) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![caller]);
        while let Some(next) = pending.pop() {
            pending.extend(self.callees[next].iter().filter(|&&callee| found.insert(callee)));
        }
        found
    }

    /// The function and all that it may lead to.
    pub fn reachable(&self, function: usize) -> BTreeSet<usize> {
        let mut found = self.called_from(function);
        found.insert(function);
        found
    }

    pub fn is_recursive(&self, function: usize) -> bool {
        self.called_from(function).contains(&function)
    }

    pub fn has_recursion(&self) -> bool {
        (0..self.callees.len()).any(|function| self.is_recursive(function))
    }
}
