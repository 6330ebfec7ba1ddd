//! PTX in, self-checking PTX out, for a real GPU. Knows neither the driver nor the emulator.
//!
//! Each access is compared with the bounds of the object that its pointer came from. Code that passes runs on in a
//! fast copy. Anything else falls into a slow copy, which decides for certain, and at a bad access records it and ends the thread.
//! [`device`] lays out the memory that the checks share with the host.

mod access;
mod calls;
pub mod device;
mod emit;
mod flatten;
mod operands;
mod parts;
mod provenance;
mod repeats;
mod variables;

pub use access::Direction;
pub use parts::Part;
pub use variables::Variable;

use calls::CallGraph;
use ptx::{Function, Module, Space};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

/// A kernel of every checked module. It writes the address of each of [`Checked::globals`] to its one argument.
pub const ADDRESSES_KERNEL: &str = "__cuwhy_addresses";

/// The first version with 32 KiB of kernel arguments, which leaves room for ours.
const LEAST_VERSION: (u32, u32) = (8, 1);
/// The support code needs the memory model of this architecture.
const LEAST_ARCHITECTURE: u32 = 70;

/// A rewritten module.
#[derive(Debug, Default)]
pub struct Checked {
    pub text: String,
    pub kernels: FxHashMap<String, Kernel>,
    /// By [`device::Record::site`].
    pub sites: Vec<Site>,
    pub variables: Vec<Variable>,
    /// The entries of `variables` that the host must put in the table of objects.
    pub globals: Vec<usize>,
    /// The module calls `malloc` or `free`, so [`device::Control::heap`] must be set.
    pub uses_heap: bool,
    /// How much stack it needs is not known before it runs.
    pub stack_is_unknown: bool,
}

/// How to launch a rewritten kernel. It takes one more argument, which [`Kernel::last_argument`] makes.
#[derive(Debug, Default)]
pub struct Kernel {
    /// The place of each original argument among the argument bytes.
    pub params: Vec<Range<usize>>,
    windows: Vec<Window>,
    /// The offsets of the arguments that are surely pointers.
    certain_pointers: Vec<u32>,
    /// The name of a second form, in which a failed comparison is final, so that it needs fewer registers.
    pub lean: Option<String>,
    /// It may reach memory that no argument and no variable names.
    pub follows_pointers: bool,
    /// The instructions that it can reach whose accesses are not checked.
    pub unchecked: BTreeSet<String>,
}

/// A check on a pointer argument, which the host turns into the lowest and highest address that passes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Window {
    /// Where the pointer is among the argument bytes.
    argument: u32,
    /// The bytes touched, from the address that is compared.
    reach: Range<i64>,
    /// What the check takes for granted of the pointer.
    alignment: u64,
}

/// An instruction of the original module that can fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// The index in `Module::functions`.
    pub function: usize,
    pub statement: usize,
    pub kind: SiteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SiteKind {
    Access {
        direction: Direction,
        bytes: u32,
        root: Option<Root>,
    },
    IndirectCall,
    /// A call that would overflow the stack. The address holds the bytes left after this frame, then before it.
    Recursion,
    Assert,
    Trap,
    Malloc,
    Free,
    /// No fault: a store of a computed float, for [`device::FirstNan`].
    Screened,
}

/// Where a pointer comes from, when that is the same every time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// At this offset of the kernel's argument bytes.
    Argument(u32),
    /// An entry of [`Checked::variables`].
    Variable(usize),
}

#[derive(Default)]
pub struct Options {
    pub part: Part,
    /// Caps for the kernels that it names.
    pub register_limits: FxHashMap<String, u32>,
    /// Notes the [`device::FirstNan`].
    pub screens_floats: bool,
}

pub fn instrument(original: &Module, options: &Options) -> Result<Checked, String> {
    let calls = CallGraph::new(original);
    if let Some(kernel) = calls.address_taken().find(|function| function.is_kernel) {
        return Err(format!("device code launches `{}`", kernel.name));
    }
    let mut checked = Checked {
        stack_is_unknown: calls.has_recursion() || calls.address_taken().next().is_some(),
        ..Checked::default()
    };
    checked.variables.extend(original.variables.iter().filter_map(|variable| Variable::declared(variable, None)));
    let surroundings = options.part.surroundings(original);
    let present: FxHashSet<&str> = surroundings.variables.iter().map(|variable| variable.name.as_str()).collect();
    let in_table = |own: &Variable| matches!(own.space, Space::Global | Space::Const) && present.contains(&*own.name);
    checked.globals = (0..checked.variables.len()).filter(|&index| in_table(&checked.variables[index])).collect();
    checked.uses_heap = calls.uses_heap();

    let shared = emit::Surroundings::new(original, &calls, &checked.variables, options.screens_floats);
    let mut unchecked = Vec::new();
    let mut functions = Vec::new();
    for (index, function) in original.functions.iter().enumerate() {
        if !options.part.has_function(original, function) {
            unchecked.push(BTreeSet::new());
            continue;
        }
        let (forms, skipped) = emit::function(&shared, index, &mut checked);
        for mut form in forms {
            if let Some(limit) = options.register_limits.get(&form.name) {
                form.directives.retain(|(name, _)| name != "maxnreg");
                form.directives.push(("maxnreg".to_owned(), vec![u64::from(*limit)]));
            }
            functions.push(form);
        }
        unchecked.push(skipped);
    }
    for (index, function) in original.functions.iter().enumerate() {
        if let Some(kernel) = checked.kernels.get_mut(&function.name) {
            kernel.unchecked.extend(calls.reachable(index).into_iter().flat_map(|other| unchecked[other].clone()));
        }
    }
    checked.text = assemble(surroundings, functions, &calls, &checked);
    Ok(checked)
}

/// Debug information is left out: findings are explained from the original module.
fn assemble(mut module: Module, functions: Vec<Function>, calls: &CallGraph, checked: &Checked) -> String {
    let architecture = module.target.iter().find_map(|word| {
        word.strip_prefix("sm_")?.trim_end_matches(|c: char| c.is_ascii_alphabetic()).parse::<u32>().ok()
    });
    if architecture < Some(LEAST_ARCHITECTURE) {
        module.target = vec![format!("sm_{LEAST_ARCHITECTURE}")];
    }
    module.version = module.version.max(LEAST_VERSION);
    let defined = |name: &str| functions.iter().any(|function| function.name == name);
    let last = last_definitions(calls.address_taken().filter(|function| defined(&function.name)), checked);
    let support = device::support(checked.uses_heap, architecture >= Some(90), &last);
    let declarations = support.iter().filter(|function| !function.is_kernel && !defined(&function.name));
    module.functions.extend(declarations.map(|function| Function { body: None, ..function.clone() }));
    module.functions.extend(functions);
    module.functions.extend(support.into_iter().filter(|function| function.body.is_some()));
    module.to_string()
}

/// The support code that names the module's own functions and variables.
fn last_definitions<'a>(callable: impl Iterator<Item = &'a Function>, checked: &Checked) -> String {
    let mut text = ".func (.reg .b32 known) __cuwhy_callable(.reg .b64 target) {
        .reg .pred same; .reg .b64 address; mov.u32 known, 0;"
        .to_owned();
    for Function { name, .. } in callable {
        let _ = write!(text, "mov.u64 address, {name}; setp.eq.u64 same, address, target; @same mov.u32 known, 1;");
    }
    let _ = write!(
        text,
        "ret; }} .visible .entry {ADDRESSES_KERNEL}(.param .u64 __cuwhy_out) {{
        .reg .b64 %out, %address; ld.param.u64 %out, [__cuwhy_out];"
    );
    for (slot, &index) in checked.globals.iter().enumerate() {
        let Variable { name, space, .. } = &checked.variables[index];
        let _ = write!(text, "cvta.{}.u64 %address, {name}; st.u64 [%out+{}], %address;", space.name(), slot * 8);
    }
    text + "ret; }"
}
