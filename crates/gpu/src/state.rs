//! All that is known of the process, and what a launch needs of it.

use crate::allocations::{Allocations, Origin};
use crate::calls::driver_range;
use crate::contexts::Context;
use crate::driver::{Answer, Unrestricted, cu, current_context, is_capturing};
use crate::findings::{Findings, calling_file};
use crate::graphs::{Clones, Graphs};
use crate::indexes::{IndexScreen, Indexing};
use crate::launches::{Launch, Launches};
use crate::lifetime;
use crate::modules::{Handle, Kernel, Module, Modules, Resolved, is_vendors};
use crate::replays::{BufferCopy, Pending, Replays, Submitted};
use model::{Allocation, HostCall, MemoryKind};
use report::{Cause, Event, Incomplete, Kind, Reporter};
use runtime::replay::Queue;
use runtime::shape::volume;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub struct State {
    pub findings: Findings,
    pub allocations: Allocations,
    pub modules: Modules,
    pub launches: Launches,
    pub graphs: Graphs,
    pub clones: Clones,
    /// Those in which a checked kernel has been launched, or indexes have been screened.
    pub contexts: FxHashMap<u64, Context>,
    /// For the first context in use, if a check needs them. An error stays, so that they are not tried again.
    pub replays: Option<Answer<Replays>>,
    /// The kernels that have been launched, by name.
    met: FxHashSet<String>,
}

/// What to add to a launch.
pub struct Prepared {
    pub number: u32,
    pub last_argument: Vec<u8>,
    pub may_be_lean: bool,
}

impl State {
    pub fn new(reporter: &'static Reporter) -> Self {
        let (allocations, modules, launches, graphs, clones, contexts, met) = Default::default();
        State {
            findings: Findings::new(reporter),
            allocations,
            modules,
            launches,
            graphs,
            clones,
            contexts,
            replays: None,
            met,
        }
    }

    pub fn add_module(&mut self, module: Module) {
        self.findings.explainer.add_ptx(&module.original);
        self.modules.checked.push(Arc::new(module));
    }

    pub fn forget_module(&mut self, address: u64) {
        self.modules.forget(|handle, _| handle.address() == address);
        self.allocations.forget(|origin, _| origin == Origin::Variable(address));
        self.contexts.values_mut().for_each(|context| drop(context.variables.remove(&address)));
    }

    /// A program that destroys a context itself has not leaked what was in it.
    pub fn forget_context(&mut self, context: u64, on_purpose: bool) {
        let owed = self.allocations.all().filter(|held| held.context == context && held.is_owed() && !on_purpose);
        let owed: Vec<_> = owed.map(|held| held.allocation.clone()).collect();
        self.allocations.abandoned.extend(owed);
        self.allocations.forget(|_, owner| owner == context);
        self.modules.forget(|handle, owner| matches!(handle, Handle::Module(_)) && owner == context);
        self.contexts.remove(&context);
        self.graphs.forget_context(context);
        if self.replays().is_some_and(|replays| replays.context == context) {
            self.catch_up(true);
            self.replays = None;
        }
    }

    /// Identifies the kernel of a launch, and names it to the user if it runs unchecked.
    pub fn resolve(&mut self, function: u64) -> Resolved {
        let resolved = self.modules.resolve(function);
        if let Resolved::Unchecked { name, reason, is_excused } = &resolved
            && !name.is_empty()
            && !self.met.contains(&**name)
        {
            self.met.insert(name.to_string());
            let (kernel, reporter) = (checks::kernel_name(name), self.findings.reporter);
            // A vendor's library also launches code that it has compiled or unpacked itself.
            let is_vendors = || calling_file(&process::stack::capture()).is_some_and(|file| is_vendors(&file));
            if !is_excused && reporter.settings().kernels.selects_name(name) && !is_vendors() {
                let remedy =
                    "check it on the CPU, without `--device gpu`, or build it as one unit with PTX for this GPU";
                reporter.incomplete(
                    Incomplete::new(Cause::Unsupported, format!("`{kernel}` ran unchecked: {reason}")).remedy(remedy),
                );
            }
            reporter.send(Event::Unchecked { kernel, reason: reason.to_string() });
        }
        resolved
    }

    /// Comes before any launch that may look an address up, which a lean one never does.
    pub fn refresh_table(&mut self) -> Answer {
        let _unrestricted = Unrestricted::new();
        self.contexts.get_mut(&current_context()).map_or(Ok(()), |context| context.refresh(&self.allocations))
    }

    pub fn prepare(&mut self, kernel: &Kernel, arguments: &[u8]) -> Answer<Prepared> {
        self.try_to_prepare(kernel, arguments).inspect_err(|status| {
            let name = checks::kernel_name(&kernel.name);
            self.incomplete(Incomplete::new(
                Cause::Limit,
                format!("the checks of `{name}` could not be set up: {}", status.name()),
            ));
        })
    }

    fn try_to_prepare(&mut self, kernel: &Kernel, arguments: &[u8]) -> Answer<Prepared> {
        let _unrestricted = Unrestricted::new();
        let (current, module, allocations) = (current_context(), &kernel.module, &mut self.allocations);
        let context = context_in(&mut self.contexts, current)?;
        context.provide_for(module)?;
        // The host can pass a kernel the address of a variable that it does not name.
        for module in module.whole().iter().chain([module]) {
            if context.variables.contains_key(&module.handle.address()) {
                continue;
            }
            let mut changeable = Vec::new();
            for (&index, base) in module.checked.globals.iter().zip(context.variable_addresses(module)?) {
                allocations.insert(variable(module, index, base), Origin::Variable(module.handle.address()), current);
                changeable.extend(module.is_data(&module.checked.variables[index].name).then_some(base));
            }
            context.refresh(allocations)?;
            context.variables.insert(module.handle.address(), changeable);
            lifetime::collect_at_exit();
        }
        // Memory may have come to the program in a way that was not seen.
        for pointer in kernel.plan().pointers(arguments) {
            if pointer != 0
                && allocations.nearest(pointer).is_none()
                && let Some((base, size)) = driver_range(pointer)
            {
                allocations.add_foreign(base, size, current);
            }
        }
        let find = |pointer| allocations.live_object(pointer);
        let may_be_lean = kernel.plan().lean_form(arguments, find).is_some();
        let number = self.launches.take_number();
        Ok(Prepared {
            number,
            last_argument: kernel.plan().last_argument(context.header(number), arguments, find),
            may_be_lean,
        })
    }

    /// Comes just before one of PyTorch's operators is put in `stream`.
    pub fn screen_indexes(&mut self, indexing: Indexing, stream: u64) -> Answer {
        let current = current_context();
        let is_here = self.allocations.near(indexing.indexes.address).is_some_and(|held| held.context == current);
        if !is_here || is_capturing(stream) || !self.findings.reporter.wants(Kind::OutOfBounds) {
            return Ok(());
        }
        let _unrestricted = Unrestricted::new();
        lifetime::collect_at_exit();
        match &mut context_in(&mut self.contexts, current)?.index_screen {
            Some(screen) => screen.look_through(indexing, stream),
            empty => empty.insert(IndexScreen::new()?).look_through(indexing, stream),
        }
    }

    /// Keeps a launch that is about to be submitted. One without a queue goes into a graph.
    pub fn file(&mut self, mut launch: Launch, queue: Option<Queue>) -> Option<Pending> {
        launch.heard = self.findings.reporter.launch(&launch.kernel.name);
        self.start_replays();
        let pending = queue.and_then(|queue| {
            self.take_snapshot(&launch, queue, |BufferCopy { to, from, bytes }| {
                cu!(cuMemcpyAsync(to, from, bytes, queue.stream))
            })
        });
        if launch.is_node {
            let pointers = launch.kernel.plan().pointers(&launch.arguments);
            launch.given = pointers.filter_map(|pointer| self.allocations.live_object(pointer)).collect();
        }
        self.launches.file(launch);
        pending
    }

    /// `call` is `None` if the driver has refused the launch.
    pub fn launched(&mut self, number: u32, call: Option<HostCall>, pending: Option<Pending>, is_node: bool) {
        match (self.replays(), pending) {
            (Some(replays), Some(pending)) => {
                replays.after_launch(pending, Submitted { number, turn: number, call: call.clone() })
            }
            _ if is_node => {}
            _ => self.lose_track(),
        }
        let Some(launch) = self.launches.by_number.get_mut(&number) else { return };
        let (kernel, reporter) = (launch.kernel.clone(), self.findings.reporter);
        // A node counts each time that its graph is launched.
        if call.is_none() || is_node {
            reporter.pulse().launches.fetch_sub(launch.heard.into(), Relaxed);
        }
        let Some(call) = call else { return };
        launch.call = Some(call.clone());
        if launch.heard && !is_node {
            reporter.pulse().begin_launch(&kernel.spoken_name, 0);
            reporter.pulse().replayed.launched_blocks.fetch_add(volume(launch.shape.grid), Relaxed);
        }
        if !launch.heard || self.met.contains(&kernel.name) {
            return;
        }
        self.met.insert(kernel.name.clone());
        self.findings.shadowed_symbols(&kernel, &call);
        if !kernel.plan().unchecked.is_empty() {
            let (name, which) =
                (checks::kernel_name(&kernel.name), Vec::from_iter(kernel.plan().unchecked.clone()).join(", "));
            reporter.send(Event::BlindSpot(format!(
                "these instructions of `{name}`, except in the blocks that are replayed: {which}"
            )));
        }
    }
}

impl State {
    pub fn start_replays(&mut self) {
        let reporter = process::run::reporter().filter(|own| own.settings().checks.replayed().next().is_some());
        if let Some(reporter) = reporter.filter(|_| self.replays.is_none()) {
            lifetime::collect_at_exit();
            if let Err(status) = *self.replays.insert(Replays::start(reporter)) {
                let message = format!("no launch can be replayed, since setting that up failed with {}", status.name());
                self.incomplete(Incomplete::new(Cause::Limit, message).remedy("run with `--checks memory,api,leak`"));
            }
        }
    }

    pub fn replays(&mut self) -> Option<&mut Replays> {
        self.replays.as_mut()?.as_mut().ok()
    }

    pub fn has_replays(&self) -> bool {
        matches!(self.replays, Some(Ok(_)))
    }

    pub fn wants_snapshot(&self, launch: &Launch) -> bool {
        let (Some(Ok(replays)), Some(context)) = (&self.replays, self.contexts.get(&launch.context)) else {
            return false;
        };
        replays.context == launch.context && replays.wants(launch, &self.allocations, context)
    }

    /// See [`Replays::before_launch`]. `None` if the launch's context has no replays.
    pub fn take_snapshot(
        &mut self,
        launch: &Launch,
        queue: Queue,
        enqueue: impl FnMut(BufferCopy) -> Answer,
    ) -> Option<Pending> {
        let replays = self.replays.as_mut()?.as_mut().ok().filter(|own| own.context == launch.context)?;
        let pending =
            replays.before_launch(launch, queue, (&self.allocations, self.contexts.get(&launch.context)?), enqueue);
        if pending.shares_with_host {
            self.name_unwatched_host();
        }
        Some(pending)
    }

    /// Tells the replays of a call in the current context.
    pub fn follow(&mut self, tell: impl FnOnce(&mut Replays)) {
        match self.replays() {
            Some(replays) if replays.context == current_context() => tell(replays),
            _ => self.lose_track(),
        }
    }

    pub fn lose_track(&mut self) {
        self.replays().into_iter().for_each(Replays::lose_track);
    }

    /// See [`Replays::catch_up`].
    pub fn catch_up(&mut self, is_ending: bool) -> Option<u32> {
        self.replays()?.catch_up(is_ending)
    }
}

fn context_in(contexts: &mut FxHashMap<u64, Context>, current: u64) -> Answer<&mut Context> {
    Ok(match contexts.entry(current) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(Context::new()?),
    })
}

fn variable(module: &Module, index: usize, base: u64) -> Allocation {
    let variable = &module.checked.variables[index];
    let kind = match variable.space {
        ptx::Space::Const => MemoryKind::Constant,
        _ if module.original.variables.iter().any(|it| it.managed && it.name == variable.name) => MemoryKind::Managed,
        _ => MemoryKind::Variable,
    };
    Allocation { symbol: Some(variable.name.clone()), ..Allocation::new(base, variable.bytes.unwrap_or(0), kind, None) }
}
