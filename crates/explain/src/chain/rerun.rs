//! Runs a launch again, as it was or with changes to its code.

use super::Replay;
use crate::Process;
use crate::draft::Locator;
use emulator::{DeviceMemory, Fault, Launch, Playback, SiteId, Start, Target, ThreadId};
use ptx::Statement;
use rustc_hash::FxHashSet;
use std::cell::{OnceCell, RefCell};
use std::mem::discriminant;
use std::sync::Arc;

/// Unoptimized code takes more stack.
const LEAST_STACK: u64 = 1 << 16;

/// The emulator's memory, for each who needs it in turn.
pub trait Lend {
    fn lend(&self, borrower: &mut dyn FnMut(&mut DeviceMemory));
}

impl Lend for RefCell<&mut DeviceMemory> {
    fn lend(&self, borrower: &mut dyn FnMut(&mut DeviceMemory)) {
        borrower(&mut self.borrow_mut());
    }
}

/// PTX statements that take the place of one instruction.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Patch {
    pub site: SiteId,
    pub code: String,
}

pub struct Rerun<'a> {
    pub launch: Launch,
    pub locator: Locator<'a>,
    memory: &'a dyn Lend,
    /// The module without the functions that the kernel cannot reach, which makes it quick to copy.
    reachable: OnceCell<Vec<ptx::Module>>,
}

impl<'a> Rerun<'a> {
    /// In the `-G` build, if there is one, and then in the code that ran. Each starts from memory as it was before the
    /// last launch.
    pub fn both(locator: Locator<'a>, launch: &Launch, memory: &'a dyn Lend, process: &dyn Process) -> Vec<Self> {
        let mut twin = None;
        if !launch.kernel.source().locations.is_empty() {
            memory.lend(&mut |memory| twin = process.debug_twin(&launch.kernel, memory));
        }
        let rerun =
            |kernel| Rerun { launch: Self::launch_of(kernel, launch), locator, memory, reachable: OnceCell::new() };
        twin.iter().filter(|twin| !Arc::ptr_eq(twin, &launch.kernel)).chain([&launch.kernel]).map(rerun).collect()
    }

    /// The same launch of another build.
    pub fn launch_of(kernel: &Arc<emulator::Kernel>, launch: &Launch) -> Launch {
        Launch { kernel: kernel.clone(), stack_limit: launch.stack_limit.max(LEAST_STACK), ..launch.clone() }
    }

    /// Records a thread until it ends, or has a fault for which `until` holds.
    pub fn replay(&self, thread: ThreadId, until: &dyn Fn(&Fault) -> bool) -> Replay {
        let mut trace = Default::default();
        self.memory.lend(&mut |memory| {
            trace = Playback::of_last_launch(&self.launch, memory, self.locator.settings.seed).trace(thread, until);
        });
        Replay::new(self.launch.clone(), thread, trace, self.locator.cache)
    }

    /// Lets `run` launch a kernel with a journal, and then undoes all that it did.
    pub fn rehearse(&self, run: &mut dyn FnMut(&mut DeviceMemory)) {
        self.memory.lend(&mut |memory| memory.rehearse(Start::BeforeLastLaunch, &mut *run));
    }

    pub fn patched(&self, patches: &[Patch]) -> Option<Launch> {
        let (kernel, module) = (&self.launch.kernel, self.launch.kernel.module());
        let mut units = self.reachable.get_or_init(|| reachable(&self.launch)).clone();
        let mut patches: Vec<_> = patches.iter().map(|patch| (kernel.site(patch.site), &patch.code)).collect();
        patches.sort_by_key(|(site, _)| std::cmp::Reverse(site.statement));
        for (site, code) in patches {
            let unit = module.units().iter().position(|unit| std::ptr::eq(&**unit, site.unit))?;
            let function = site.unit.functions.iter().position(|own| std::ptr::eq(own, site.function))?;
            let mut statements = ptx::parse_statements(&format!("{{ {code} }}")).ok()?;
            for statement in &mut statements {
                if let Statement::Instruction(instruction) = statement {
                    instruction.location = site.instruction.location;
                }
            }
            let body = units[unit].functions[function].body.as_mut().filter(|body| site.statement < body.len())?;
            body.splice(site.statement..=site.statement, statements);
        }
        Some(Launch { kernel: module.edited(kernel, units.into_iter().map(Arc::new).collect()), ..self.launch.clone() })
    }
}

fn reachable(launch: &Launch) -> Vec<ptx::Module> {
    let reached: FxHashSet<&str> = launch.kernel.functions().map(|function| &*function.name).collect();
    let pruned = |function: &ptx::Function| match reached.contains(&*function.name) {
        true => function.clone(),
        false => ptx::Function { name: function.name.clone(), is_kernel: function.is_kernel, ..Default::default() },
    };
    let copy = |unit: &Arc<ptx::Module>| ptx::Module {
        version: unit.version,
        target: unit.target.clone(),
        files: unit.files.clone(),
        variables: unit.variables.clone(),
        functions: unit.functions.iter().map(pruned).collect(),
        ..Default::default()
    };
    launch.kernel.module().units().iter().map(copy).collect()
}

/// Whether they are the same memory, in one build or in two.
pub fn is_same_target(one: &Target, other: &Target) -> bool {
    match (one, other) {
        (Target::Object(one), Target::Object(other)) => {
            one.id() == other.id() || one.heap_origin().is_some() && one.size() == other.size()
        }
        (Target::Shared { name: one, dynamic: false, .. }, Target::Shared { name: other, .. }) => {
            crate::words::identifier(one) == crate::words::identifier(other)
        }
        (Target::Shared { .. }, Target::Shared { dynamic, .. }) => *dynamic,
        _ => discriminant(one) == discriminant(other),
    }
}
