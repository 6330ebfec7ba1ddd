//! Lowers a kernel's PTX to operations. An instruction that cannot be lowered becomes one that stops the launch, if a
//! thread ever reaches it.

mod arithmetic;
mod asynchronous;
mod builder;
mod bulk;
mod calls;
mod contract;
mod control;
mod conversion;
mod finish;
mod grid_sync;
mod memory;
mod numbers;
mod operands;
mod regions;
mod tensor;
mod traits;
mod warpgroup;

use crate::address::SharedWindows;
use crate::code::{Code, Module, Program, SharedVariable};
use builder::Builder;
use rustc_hash::FxHashMap;

/// Why an instruction cannot run.
struct Refusal(String);

type Lowered<T = ()> = Result<T, Refusal>;

fn malformed<T>() -> Lowered<T> {
    Err(Refusal(String::new()))
}

/// A number that a register holds from the start.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Constant {
    Bits(u64),
    /// The address of a shared variable, known once all have been seen.
    Shared(usize),
}

/// What the functions of one kernel share while they are lowered.
struct Linker<'a> {
    module: &'a Module,
    program: Program,
    /// The module's functions that the kernel can reach, in the order of `Program::functions`.
    reached: Vec<usize>,
    indexes: FxHashMap<usize, u32>,
    shared: FxHashMap<*const ptx::Variable, usize>,
    uses_cluster_addresses: bool,
    uses_descriptors: bool,
}

impl Linker<'_> {
    fn reach(&mut self, function: usize) -> u32 {
        *self.indexes.entry(function).or_insert_with(|| {
            self.reached.push(function);
            self.reached.len() as u32 - 1
        })
    }

    fn reach_all_callable(&mut self) {
        if self.program.callable.is_empty() {
            self.program.callable =
                self.module.address_taken().iter().map(|&(function, number)| (number, self.reach(function))).collect();
        }
    }

    fn shared_variable(&mut self, variable: &ptx::Variable) -> usize {
        let bytes = Some(variable.bytes()).filter(|&bytes| bytes != 0);
        // All unsized arrays name the one block of dynamic shared memory.
        let key = if bytes.is_some() { variable as *const _ } else { std::ptr::null() };
        *self.shared.entry(key).or_insert_with(|| {
            let start = self.program.shared_bytes.checked_next_multiple_of(variable.alignment()).unwrap_or(u64::MAX);
            self.program.shared_bytes = bytes.map_or(self.program.shared_bytes, |bytes| start.saturating_add(bytes));
            self.program.shared.push(SharedVariable { name: variable.name.clone(), bytes });
            self.program.shared.len() - 1
        })
    }
}

pub(crate) fn program(module: &Module, kernel: usize) -> Program {
    let mut linker = Linker {
        module,
        program: Program { local_granule: 2, grain: [2; 2], ..Program::default() },
        reached: Vec::new(),
        indexes: FxHashMap::default(),
        shared: FxHashMap::default(),
        uses_cluster_addresses: false,
        uses_descriptors: false,
    };
    linker.reach(kernel);
    let mut drafts = Vec::new();
    while let Some(&function) = linker.reached.get(drafts.len()) {
        drafts.push(Builder::lower(&mut linker, function, drafts.len() as u32));
    }
    let mut program = linker.program;
    let sizes: Vec<_> = program.shared.iter().map(|variable| variable.bytes).collect();
    let windows = match linker.uses_descriptors && !sizes.is_empty() {
        true => SharedWindows::packed(&sizes, linker.uses_cluster_addresses),
        false => SharedWindows::new(sizes.len(), linker.uses_cluster_addresses),
    };
    match windows {
        Some(windows) => program.windows = windows,
        None => {
            drafts[0].ops[0].code =
                Code::Unsupported(format!("{} shared variables in one kernel", program.shared.len()).into())
        }
    }
    drafts.iter_mut().filter(|draft| !module.function(draft.source).0.forbids_fusing).for_each(contract::fuse);
    numbers::annotate(&mut drafts, &program, module);
    for draft in drafts {
        let function = finish::finish(draft, &mut program);
        program.functions.push(function);
    }
    program
}
