//! Links PTX units, and gives their variables memory.

use super::Kernel;
use crate::{DeviceMemory, Object, ObjectKind, address, lower};
use ptx::{Initial, Linkage, Number, Space};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

#[derive(Clone)]
pub(crate) enum Symbol {
    Function(usize),
    Object(Arc<Object>),
    /// A shared or local variable, by unit and index.
    Declared(usize, usize),
}

#[derive(Clone)]
struct Entry {
    unit: usize,
    index: usize,
    number: u64,
}

type Placement<'a> = &'a dyn Fn(&ptx::Variable) -> Option<Arc<Object>>;

/// Its kernels refer back to it, so a module that has run lives as long as the process.
pub struct Module {
    units: Vec<Arc<ptx::Module>>,
    functions: Vec<Entry>,
    /// A table per unit for its internal names, then one for the names that all share.
    symbols: Vec<FxHashMap<String, Symbol>>,
    kernels: Mutex<FxHashMap<usize, Arc<Kernel>>>,
    /// Stands for the site of a function's closing brace.
    pub(super) implied_return: ptx::Instruction,
}

impl Module {
    /// `placed` may give the object to use for a variable, which is then initialized like any other.
    pub fn load(
        units: Vec<Arc<ptx::Module>>,
        placed: Placement,
        memory: &mut DeviceMemory,
    ) -> Result<Arc<Self>, String> {
        Self::link(units, placed, None, memory)
    }

    /// Another compilation of the same source, which shares this module's variables and function pointers.
    pub fn twin(&self, units: Vec<Arc<ptx::Module>>, memory: &mut DeviceMemory) -> Result<Arc<Self>, String> {
        Self::link(units, &|_| None, Some(self), memory)
    }

    fn link(
        units: Vec<Arc<ptx::Module>>,
        placed: Placement,
        original: Option<&Self>,
        memory: &DeviceMemory,
    ) -> Result<Arc<Self>, String> {
        static FUNCTIONS_SEEN: AtomicU64 = AtomicU64::new(0);
        let (mut functions, mut fresh) = (Vec::new(), Vec::new());
        let mut symbols = vec![FxHashMap::default(); units.len() + 1];
        for (unit, text) in units.iter().enumerate() {
            let table = |linkage| if linkage == Linkage::Internal { unit } else { units.len() };
            for (index, function) in text.functions.iter().enumerate().filter(|(_, function)| function.body.is_some()) {
                let number = match original.and_then(|original| original.anywhere(&function.name)) {
                    Some(&Symbol::Function(twin)) => original.map_or(0, |original| original.functions[twin].number),
                    _ => FUNCTIONS_SEEN.fetch_add(1, Relaxed),
                };
                symbols[table(function.linkage)]
                    .entry(function.name.clone())
                    .or_insert(Symbol::Function(functions.len()));
                functions.push(Entry { unit, index, number });
            }
            for (index, variable) in text.variables.iter().enumerate() {
                let (name, bytes) = (&variable.name, variable.bytes());
                let kind = match variable.space {
                    Space::Global => ObjectKind::Variable,
                    Space::Const => ObjectKind::Constant,
                    _ => {
                        let table = if bytes == 0 { unit } else { table(variable.linkage) };
                        symbols[table].entry(name.clone()).or_insert(Symbol::Declared(unit, index));
                        continue;
                    }
                };
                if variable.linkage == Linkage::Extern || symbols[table(variable.linkage)].contains_key(name) {
                    continue;
                }
                // The compiler numbers its own constants anew in each compilation.
                let generated = name.starts_with('$') || name.starts_with("__unnamed");
                let kept = original
                    .and_then(|original| original.variable(name))
                    .filter(|kept| !generated && kept.size() == bytes);
                let object = match kept {
                    Some(object) => object,
                    None => {
                        let object = placed(variable).or_else(|| memory.allocate_variable(name, bytes, kind));
                        let object = object.ok_or_else(|| format!("no memory for the {bytes} bytes of `{name}`"))?;
                        fresh.push((unit, variable, object.clone()));
                        object
                    }
                };
                symbols[table(variable.linkage)].insert(name.clone(), Symbol::Object(object));
            }
            for (alias, target) in &text.aliases {
                let found = [unit, units.len()].iter().find_map(|&table| symbols[table].get(target).cloned());
                symbols[units.len()].extend(found.map(|symbol| (alias.clone(), symbol)));
            }
        }
        let implied_return =
            ptx::Instruction { guard: None, mnemonic: "ret".into(), operands: Vec::new(), location: None };
        let module = Self { units: units.clone(), functions, symbols, kernels: Mutex::default(), implied_return };
        fresh.iter().for_each(|(unit, variable, object)| module.initialize(*unit, variable, object));
        Ok(Arc::new(module))
    }

    pub(crate) fn initialize(&self, unit: usize, variable: &ptx::Variable, object: &Object) {
        let size = variable.element_bytes().min(8) as usize;
        let element = |initial: &Initial| match initial {
            Initial::Number(number) => literal_bits(*number, &variable.ty),
            Initial::Address { name, offset, byte, .. } => {
                let address = self.resolve(unit, name).and_then(|symbol| self.address_of(symbol)).unwrap_or(0);
                address.wrapping_add_signed(*offset) >> (byte.unwrap_or(0) % 8 * 8)
            }
        };
        let bytes =
            variable.initializer.iter().flat_map(|initial| element(initial).to_le_bytes().into_iter().take(size));
        object.write(0, &bytes.take(object.size() as usize).collect::<Vec<u8>>());
    }

    pub fn units(&self) -> &[Arc<ptx::Module>] {
        &self.units
    }

    pub fn variable(&self, name: &str) -> Option<Arc<Object>> {
        match self.anywhere(name)? {
            Symbol::Object(object) => Some(object.clone()),
            _ => None,
        }
    }

    pub fn kernel(self: &Arc<Self>, name: &str) -> Option<Arc<Kernel>> {
        match *self.anywhere(name)? {
            Symbol::Function(function) => self.kernel_at(function),
            _ => None,
        }
    }

    /// The kernel whose address device code took.
    pub(crate) fn kernel_behind(self: &Arc<Self>, pointer: u64) -> Option<Arc<Kernel>> {
        let number = address::function_number(pointer)?;
        self.kernel_at(self.functions.iter().position(|entry| entry.number == number)?)
    }

    fn kernel_at(self: &Arc<Self>, function: usize) -> Option<Arc<Kernel>> {
        self.function(function).1.is_kernel.then(|| {
            let mut kernels = self.kernels.lock().unwrap_or_else(PoisonError::into_inner);
            kernels.entry(function).or_insert_with(|| self.lower(function)).clone()
        })
    }

    fn lower(self: &Arc<Self>, function: usize) -> Arc<Kernel> {
        Arc::new(Kernel {
            module: self.clone(),
            program: lower::program(self, function),
            block_nanoseconds: 0.into(),
            scrutiny: 0.into(),
            cleared: Default::default(),
            allowed_shared_bytes: 0.into(),
        })
    }

    /// `kernel` with other bodies for its functions. `units` must declare all that this module's do, in the same order.
    pub fn edited(&self, kernel: &Kernel, units: Vec<Arc<ptx::Module>>) -> Arc<Kernel> {
        let (functions, symbols, implied_return) =
            (self.functions.clone(), self.symbols.clone(), self.implied_return.clone());
        Arc::new(Self { units, functions, symbols, kernels: Mutex::default(), implied_return })
            .lower(kernel.program.functions[0].source)
    }

    fn anywhere(&self, name: &str) -> Option<&Symbol> {
        self.symbols.iter().rev().find_map(|table| table.get(name))
    }

    pub(crate) fn resolve(&self, unit: usize, name: &str) -> Option<&Symbol> {
        self.symbols[unit].get(name).or_else(|| self.symbols[self.units.len()].get(name))
    }

    pub(crate) fn address_of(&self, symbol: &Symbol) -> Option<u64> {
        match symbol {
            Symbol::Function(function) => Some(address::function_pointer(self.functions[*function].number)),
            Symbol::Object(object) => Some(object.base()),
            Symbol::Declared(..) => None,
        }
    }

    pub(crate) fn function(&self, function: usize) -> (&ptx::Module, &ptx::Function) {
        let entry = &self.functions[function];
        (&self.units[entry.unit], &self.units[entry.unit].functions[entry.index])
    }

    pub(crate) fn unit_of(&self, function: usize) -> usize {
        self.functions[function].unit
    }

    /// The device functions that a pointer can lead to, with their numbers.
    pub(crate) fn address_taken(&self) -> Vec<(usize, u64)> {
        let mut taken = vec![false; self.functions.len()];
        for (unit, text) in self.units.iter().enumerate() {
            let in_tables =
                text.variables.iter().flat_map(|variable| &variable.initializer).filter_map(|initial| match initial {
                    Initial::Address { name, .. } => Some(name),
                    Initial::Number(_) => None,
                });
            let statements = text.functions.iter().flat_map(|function| function.body.iter().flatten());
            let in_code = statements.filter_map(|statement| match statement {
                ptx::Statement::Instruction(instruction) if instruction.opcode() == "mov" => {
                    match instruction.operands.get(1) {
                        Some(ptx::Operand::Name(name)) => Some(name),
                        _ => None,
                    }
                }
                _ => None,
            });
            for name in in_tables.chain(in_code) {
                if let Some(&Symbol::Function(function)) = self.resolve(unit, name) {
                    taken[function] = !self.function(function).1.is_kernel;
                }
            }
        }
        (0..taken.len())
            .filter(|&function| taken[function])
            .map(|function| (function, self.functions[function].number))
            .collect()
    }
}

/// The bits of a literal as a value of the named type.
pub(crate) fn literal_bits(number: Number, ty: &str) -> u64 {
    match (number, ty) {
        (Number::Int(value), "f32") => (value as f32).to_bits().into(),
        (Number::Int(value), "f64") => (value as f64).to_bits(),
        (Number::Int(value), "pred") => (value != 0).into(),
        (Number::Int(value), _) => value as u64,
        (Number::F32(bits), "f64") => f64::from(f32::from_bits(bits)).to_bits(),
        (Number::F32(bits), _) => bits.into(),
        (Number::F64(bits), "f32" | "b32") => (f64::from_bits(bits) as f32).to_bits().into(),
        (Number::F64(bits), _) => bits,
    }
}
