//! Variables, types and inlined calls, from the DWARF that `nvcc -G` puts in PTX.

mod entries;
mod sections;
mod types;

pub use types::{Member, Type, TypeId};

use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct DebugInfo {
    /// By PTX name.
    functions: FxHashMap<String, Function>,
    types: FxHashMap<TypeId, Type>,
    labels: FxHashMap<TypeId, types::Label>,
    /// Those outside any function.
    pub globals: Vec<Variable>,
}

#[derive(Default)]
pub struct Function {
    /// With those of the functions that are inlined into it.
    pub variables: Vec<Variable>,
    /// Each before those that are inlined into it.
    pub inlined: Vec<InlinedCall>,
    pub result: Option<TypeId>,
    /// The entries of `variables` that each register holds at some time.
    by_register: FxHashMap<String, Vec<usize>>,
}

pub struct Variable {
    pub name: String,
    pub ty: Option<TypeId>,
    pub is_parameter: bool,
    /// The statements of the PTX function in which it can be named.
    pub scope: Range<usize>,
    /// The PTX variable that it lies in, and where in that.
    pub symbol: Option<(String, u64)>,
    /// Where its value is if it lies in none, each with the statements for which that holds.
    pub holders: Vec<(Range<usize>, Holder)>,
    /// Of its declaration.
    pub line: u32,
    /// The entry of [`Function::inlined`] whose variable it is.
    pub inlined_in: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Holder {
    Register(String),
    Constant(u64),
    /// It is in pieces, or must be computed.
    Unknown,
}

pub struct InlinedCall {
    /// The function that is called.
    pub name: String,
    /// Of the PTX function.
    pub statements: Range<usize>,
    /// The number of a `.file`.
    pub file: u32,
    pub line: u32,
}

impl DebugInfo {
    /// It is empty if the module has no debug information, and ends early if that is damaged.
    pub fn read(module: &ptx::Module) -> DebugInfo {
        let mut info = DebugInfo::default();
        let _ = entries::read(module, &sections::Sections::assemble(module), &mut info);
        info
    }

    /// The variable outside any function that has this PTX name.
    pub fn global(&self, symbol: &str) -> Option<&Variable> {
        self.globals.iter().find(|variable| variable.symbol.as_ref().is_some_and(|(own, _)| own == symbol))
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.get(name)
    }
}

impl Function {
    pub fn in_register(&self, register: &str) -> impl Iterator<Item = &Variable> {
        self.by_register.get(register).into_iter().flatten().map(|&index| &self.variables[index])
    }

    /// The variable that holds this byte of a PTX variable, if any does, and the byte's place in it.
    pub fn in_symbol(&self, is_symbol: impl Fn(&str) -> bool, offset: u64) -> Option<(&Variable, u64)> {
        let candidates = self.variables.iter().filter_map(|variable| {
            let (_, start) = variable.symbol.as_ref().filter(|(symbol, _)| is_symbol(symbol))?;
            Some((variable, offset.checked_sub(*start)?))
        });
        candidates.min_by_key(|(_, inside)| *inside)
    }
}
