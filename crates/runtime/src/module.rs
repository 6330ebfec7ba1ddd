//! Device code as the program registers it. Nothing is parsed or loaded before it is needed.

use crate::handles::Table;
use crate::kernel::FunctionEntry;
use crate::{Handle, Result, Runtime, Status};
use emulator::{DeviceMemory, Kernel, Module, Object, ObjectKind};
use report::{Cause, Incomplete, Settings};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

type Units = Vec<Arc<ptx::Module>>;

/// Gives the texts of the PTX units that make up a module.
pub type Code = Box<dyn FnOnce() -> std::result::Result<Vec<String>, Unusable> + Send>;

/// Why a module cannot run.
#[derive(Clone, Debug)]
pub struct Unusable {
    pub status: Status,
    pub incomplete: Box<Incomplete>,
}

impl Unusable {
    pub fn invalid(message: String) -> Self {
        Unusable { status: Status::INVALID_PTX, incomplete: Box::new(Incomplete::new(Cause::Unsupported, message)) }
    }
}

impl From<Unusable> for crate::Failure {
    fn from(unusable: Unusable) -> Self {
        unusable.status.incomplete(*unusable.incomplete)
    }
}

struct Entry {
    code: Option<Code>,
    texts: Vec<String>,
    units: std::result::Result<Units, Unusable>,
    /// Part of the executable, so its source files are the user's.
    is_own: bool,
    /// Each device has its own copy of the variables.
    loaded: FxHashMap<usize, Arc<Module>>,
    managed: FxHashMap<String, Arc<Object>>,
    managed_initialized: bool,
}

/// A module, and the same from a `-G` build if that could be had.
type Twin = (Arc<Module>, Option<Arc<Module>>);

/// The kernels of the program's `-G` build, which is made when one is first asked for.
#[derive(Default)]
pub struct Twins {
    debug_units: OnceCell<Units>,
    known: RefCell<Vec<Twin>>,
}

fn parse(text: &str) -> std::result::Result<Arc<ptx::Module>, ptx::Error> {
    ptx::parse(text).map(checks::without_unused_scratch).map(Arc::new)
}

impl Twins {
    pub(crate) fn of(debug_units: Units) -> Self {
        Twins { debug_units: debug_units.into(), ..Twins::default() }
    }

    pub fn kernel(&self, kernel: &Kernel, settings: &Settings, memory: &mut DeviceMemory) -> Option<Arc<Kernel>> {
        if kernel.site(emulator::SiteId(0)).unit.target.iter().any(|word| word == "debug") {
            return kernel.module().kernel(kernel.name());
        }
        let (module, mut twins) = (kernel.module(), self.known.borrow_mut());
        let index = twins.iter().position(|(original, _)| Arc::ptr_eq(original, &module)).unwrap_or_else(|| {
            let read = |path| parse(&std::fs::read_to_string(path).ok()?).ok();
            let mut units =
                self.debug_units.get_or_init(|| settings.debug_ptx().into_iter().filter_map(read).collect()).clone();
            if module.units().len() == 1 {
                units.retain(|unit| unit.functions.iter().any(|function| function.name == kernel.name()));
                units.truncate(1);
            }
            let twin = if units.is_empty() { None } else { module.twin(units, memory).ok() };
            twins.push((module, twin));
            twins.len() - 1
        });
        twins[index].1.as_ref()?.kernel(kernel.name())
    }
}

struct StandIn {
    module: Handle,
    name: String,
    size: u64,
}

pub(crate) struct Modules {
    table: Table<Entry>,
    /// By the address of the host's stub, or by a handle.
    pub functions: FxHashMap<u64, FunctionEntry>,
    /// The functions that have been asked for by name.
    pub named: FxHashMap<(Handle, String), Handle>,
    pub links: Table<crate::Link>,
    stand_ins: BTreeMap<u64, StandIn>,
    pub twins: Twins,
}

impl Default for Modules {
    fn default() -> Self {
        let (functions, named, stand_ins, twins) = Default::default();
        Modules { table: Table::new("module"), links: Table::new("link"), named, functions, stand_ins, twins }
    }
}

impl Modules {
    pub fn reset(&mut self, device: usize) {
        self.table.entries.values_mut().for_each(|entry| drop(entry.loaded.remove(&device)));
        self.functions.values_mut().for_each(|function| drop(function.loaded.remove(&device)));
    }

    /// Empty until the module's units have been asked for.
    pub fn texts(&self, module: Handle) -> Result<&[String]> {
        Ok(&self.table.get(module)?.texts)
    }

    pub fn variable_behind(&self, address: u64) -> Option<String> {
        let (start, stand_in) = self.stand_ins.range(..=address).next_back()?;
        (address - start < stand_in.size).then(|| stand_in.name.clone())
    }
}

impl Runtime {
    /// `is_own` marks the executable's modules, as against a library's.
    pub fn add_module(&mut self, code: Code, is_own: bool) -> Handle {
        let (loaded, managed) = Default::default();
        let entry = Entry {
            code: Some(code),
            texts: Vec::new(),
            units: Ok(Units::new()),
            is_own,
            loaded,
            managed,
            managed_initialized: false,
        };
        self.modules.table.add(entry)
    }

    /// Forgets the module's functions and variables, whose host addresses may be used again.
    pub fn remove_module(&mut self, module: Handle) -> Result {
        if !self.modules.table.get(module)?.is_own {
            self.modules.table.remove(module)?;
            self.modules.functions.retain(|_, function| function.module != module);
            self.modules.named.retain(|(owner, _), _| *owner != module);
            self.modules.stand_ins.retain(|_, stand_in| stand_in.module != module);
        }
        Ok(())
    }

    pub fn add_variable(&mut self, module: Handle, stand_in: u64, name: String, size: u64) {
        self.modules.stand_ins.insert(stand_in, StandIn { module, name, size });
    }

    /// Gives the address of a `__managed__` variable. It has its first value once the module is loaded.
    pub fn add_managed_variable(&mut self, module: Handle, name: String, size: u64) -> Result<u64> {
        let object = self.new_shared_object(size.max(1), ObjectKind::Managed, false)?;
        self.allocations.host_visible += 1;
        self.allocations.record(&object).allocation.symbol = Some(name.clone());
        self.modules.table.get_mut(module)?.managed.insert(name, object.clone());
        Ok(object.base())
    }

    pub(crate) fn units(&mut self, module: Handle) -> Result<Units> {
        let entry = self.modules.table.get_mut(module)?;
        if let Some(code) = entry.code.take() {
            let unreadable = |error| Unusable::invalid(format!("the PTX cannot be read: {error}"));
            entry.units = code().and_then(|texts| {
                entry.texts = texts;
                entry.texts.iter().map(|text| parse(text).map_err(unreadable)).collect()
            });
            entry.units.iter().flatten().for_each(|unit| self.findings.explainer.add_ptx(unit));
        }
        entry.units.clone().map_err(Into::into)
    }

    /// Tells the explainer of the executable's source files, which it knows from their PTX.
    pub(crate) fn introduce_sources(&mut self) {
        let unread = self.modules.table.entries.iter().filter(|(_, entry)| entry.is_own && entry.code.is_some());
        for module in unread.map(|(handle, _)| *handle).collect::<Vec<_>>() {
            let _ = self.units(module);
        }
    }

    /// The module on the current device, loaded now if need be.
    pub fn load_module(&mut self, module: Handle) -> Result<Arc<Module>> {
        let device = self.thread.device;
        if let Some(loaded) = self.modules.table.get(module)?.loaded.get(&device) {
            return Ok(loaded.clone());
        }
        let units = self.units(module)?;
        let emulated = emulator::Gpu::emulated().architecture;
        let mut targets = units.iter().filter_map(|unit| crate::resources::target(unit));
        if let Some((name, _)) = targets.find(|(_, number)| (emulated + 1..=90).contains(number)) {
            return Err(Status::INVALID_PTX.because(format!("the PTX is for {name}, and the device is sm_{emulated}")));
        }
        if !(self.modules.table.get(module)?.is_own && self.findings.reporter.settings().is_assembled) {
            self.have_judged(module)?;
        }
        let variables = || units.iter().flat_map(|unit| &unit.variables);
        for variable in variables().filter(|variable| variable.managed && variable.linkage != ptx::Linkage::Extern) {
            if !self.modules.table.get(module)?.managed.contains_key(&variable.name) {
                self.add_managed_variable(module, variable.name.clone(), variable.bytes())?;
            }
        }

        // All devices share the managed variables, so only the first load may give them their initial values.
        let entry = self.modules.table.get_mut(module)?;
        let contents = |object: &Arc<Object>| {
            let mut bytes = vec![0; object.size() as usize];
            object.read(0, &mut bytes);
            (object.clone(), bytes)
        };
        let kept: Vec<_> = entry.managed.values().filter(|_| entry.managed_initialized).map(contents).collect();
        let loaded =
            Module::load(units.clone(), &|variable| entry.managed.get(&variable.name).cloned(), &mut self.memory);
        kept.iter().for_each(|(object, bytes)| object.write(0, bytes));
        let loaded = loaded.map_err(|why| {
            Status::INVALID_PTX
                .incomplete(Incomplete::new(Cause::Unsupported, format!("the device code cannot be loaded: {why}")))
        })?;
        entry.managed_initialized = true;
        entry.loaded.insert(device, loaded.clone());
        for object in variables().filter_map(|variable| loaded.variable(&variable.name)) {
            self.allocations.record(&object).device = device;
        }
        Ok(loaded)
    }

    /// The variable whose host stand-in starts at `address`.
    pub fn symbol(&mut self, address: u64) -> Result<Arc<Object>> {
        self.usable()?;
        let mut entries = self.modules.table.entries.iter();
        let registered = self.modules.stand_ins.get(&address).map(|stand_in| (stand_in.module, stand_in.name.clone()));
        let found = registered.or_else(|| {
            entries.find_map(|(module, entry)| {
                entry
                    .managed
                    .iter()
                    .find(|(_, object)| object.base() == address)
                    .map(|(name, _)| (*module, name.clone()))
            })
        });
        let Some((module, name)) = found else {
            return Err(Status::INVALID_SYMBOL.because(match self.describe(address) {
                model::Pointer::Known { .. } => "the symbol is a pointer to device memory, not a variable itself",
                model::Pointer::StandIn(_) => "the symbol is a part of a variable, not the whole of one",
                _ => "the symbol is no device variable; pass the variable itself, without `&` or quotes",
            }));
        };
        let variable = self.load_module(module)?.variable(&name);
        variable.ok_or_else(|| Status::INVALID_SYMBOL.because(format!("the device code has no variable `{name}`")))
    }
}
