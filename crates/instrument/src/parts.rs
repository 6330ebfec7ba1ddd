//! Splits a large module, so that a kernel can be rewritten and compiled when the program first asks for it.
//!
//! A kernel can have a module of its own if it shares nothing with the others that has an identity: no variable that
//! the host or another kernel could change, and no function whose address is taken.

use crate::calls::{Call, CallGraph, instructions};
use crate::operands::read;
use ptx::{Function, Instruction, Module, Space, Statement, Variable};
use rustc_hash::FxHashSet;

/// Each module costs the driver about as much as a few hundred statements do, so smaller ones stay whole.
const WORTH_SPLITTING: usize = 4000;

/// Some of a module's functions, and the variables that go with them.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// By name. With `None`, it is the whole module.
    functions: Option<FxHashSet<String>>,
    /// It has only the variables of which each part may have a copy.
    is_detached: bool,
}

/// The compiler's strings and tables never change, and each block has its own shared memory.
fn may_be_copied(variable: &Variable) -> bool {
    variable.space == Space::Shared
        || ["$str", "__unnamed_", "__cudart_"].iter().any(|own| variable.name.starts_with(own))
}

fn names_reached(module: &Module, calls: &CallGraph, roots: impl Iterator<Item = usize>) -> FxHashSet<String> {
    roots.flat_map(|root| calls.reachable(root)).map(|index| module.functions[index].name.clone()).collect()
}

impl Part {
    /// What has to be loaded at once, and the names of the kernels that are left out of that.
    pub fn split(module: &Module) -> (Part, Vec<String>) {
        let (calls, all) = (CallGraph::new(module), &module.functions);
        let size: usize = all.iter().flat_map(|function| &function.body).map(Vec::len).sum();
        let kernels = Vec::from_iter((0..all.len()).filter(|&index| all[index].is_kernel && all[index].body.is_some()));
        // A block of the heap names its `malloc` by a site, which means nothing in another part.
        if size < WORTH_SPLITTING || kernels.len() < 2 || calls.uses_heap() {
            return (Part::default(), Vec::new());
        }
        let variables = module.variables.iter().filter(|own| !may_be_copied(own)).map(|own| own.name.as_str());
        let shared: FxHashSet<&str> = variables.chain(calls.address_taken().map(|own| own.name.as_str())).collect();
        let ties = |(_, instruction): (usize, &Instruction)| {
            instruction.opcode() == Instruction::UNPARSED
                || Call::of(instruction).is_some_and(|call| call.prototype.is_some())
                || read(instruction).iter().any(|name| shared.contains(name))
        };
        let is_tied = Vec::from_iter(all.iter().map(|function| instructions(function).any(ties)));
        let (tied, free): (Vec<usize>, Vec<usize>) =
            kernels.into_iter().partition(|&kernel| calls.reachable(kernel).into_iter().any(|index| is_tied[index]));
        let pointed_to = calls.address_taken().filter_map(|function| calls.definition(&function.name));
        let mut functions = names_reached(module, &calls, tied.into_iter().chain(pointed_to));
        functions.extend(calls.address_taken().map(|function| function.name.clone()));
        let left_out = free.into_iter().map(|kernel| all[kernel].name.clone()).collect();
        (Part { functions: Some(functions), is_detached: false }, left_out)
    }

    /// For a kernel that [`Part::split`] has left out.
    pub fn of_kernel(module: &Module, kernel: &str) -> Part {
        let calls = CallGraph::new(module);
        Part { functions: Some(names_reached(module, &calls, calls.definition(kernel).into_iter())), is_detached: true }
    }

    fn has_name(&self, name: &str) -> bool {
        self.functions.as_ref().is_none_or(|names| names.contains(name))
    }

    /// The declaration of an alias goes with its target.
    pub fn has_function(&self, module: &Module, function: &Function) -> bool {
        let alias = module.aliases.iter().find(|(alias, _)| *alias == function.name);
        self.has_name(alias.map_or(&function.name, |(_, target)| target))
    }

    pub(crate) fn has_variable(&self, variable: &Variable) -> bool {
        !self.is_detached || may_be_copied(variable)
    }

    /// Its share of all that is not a function. Debug information is left out.
    pub(crate) fn surroundings(&self, module: &Module) -> Module {
        Module {
            version: module.version,
            target: module.target.iter().filter(|word| *word != "debug").cloned().collect(),
            variables: module.variables.iter().filter(|own| self.has_variable(own)).cloned().collect(),
            aliases: module.aliases.iter().filter(|(_, target)| self.has_name(target)).cloned().collect(),
            pragmas: module.pragmas.clone(),
            ..Module::default()
        }
    }

    /// Its PTX without any checks.
    pub fn plain_text(&self, module: &Module) -> String {
        if self.functions.is_none() {
            return module.to_string();
        }
        let mut functions =
            Vec::from_iter(module.functions.iter().filter(|own| self.has_function(module, own)).cloned());
        for statement in functions.iter_mut().flat_map(|function| function.body.iter_mut().flatten()) {
            if let Statement::Instruction(instruction) = statement {
                instruction.location = None;
            }
        }
        Module { functions, ..self.surroundings(module) }.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Options, instrument};

    fn module(padding: usize) -> Module {
        let text = format!(
            ".version 8.0\n.target sm_90\n.address_size 64
            .global .u32 counter; .global .b8 $str[2] = {{65, 0}};
            .func helper() {{ ret; }}
            .func count() {{ red.global.add.u32 [counter], 1; ret; }}
            .func target() {{ ret; }}
            .entry alone() {{ .reg .b64 %d; call helper; mov.u64 %d, $str; {} ret; }}
            .entry other() {{ ret; }}
            .entry counts() {{ call count; ret; }}
            .entry points() {{ .reg .b64 %d; mov.u64 %d, target; ret; }}",
            "add.u64 %d, %d, 1;".repeat(padding)
        );
        ptx::parse(&text).unwrap()
    }

    fn names_in(module: &Module, part: Part) -> Vec<String> {
        let plain = ptx::parse(&part.plain_text(module)).unwrap();
        let checked = ptx::parse(&instrument(module, &Options { part, ..Options::default() }).unwrap().text).unwrap();
        let [plain, checked] = [plain, checked].map(|own| {
            let names = own.variables.into_iter().map(|it| it.name).chain(own.functions.into_iter().map(|it| it.name));
            Vec::from_iter(names.filter(|name| !name.contains("__")))
        });
        assert_eq!(plain, checked);
        plain
    }

    #[test]
    fn only_kernels_that_share_nothing_are_left_out() {
        let module = module(WORTH_SPLITTING);
        let (first, left_out) = Part::split(&module);
        assert_eq!(left_out, ["alone", "other"]);
        assert_eq!(names_in(&module, first), ["counter", "$str", "count", "target", "counts", "points"]);
        assert_eq!(names_in(&module, Part::of_kernel(&module, "alone")), ["$str", "helper", "alone"]);
    }

    #[test]
    fn a_small_module_stays_whole() {
        assert!(Part::split(&module(10)).1.is_empty());
    }
}
