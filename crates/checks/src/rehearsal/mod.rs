//! Runs some blocks of a launch in the program's `-G` build, just before the launch itself.
//!
//! The optimizer deletes code whose undefined behaviour it can see, reads an unset variable as whatever suits it, and
//! folds the subscripts of `tile[y][x]` into one offset. Unoptimized code keeps all three, but is several times slower.
//! So it runs only for kernels that have such things, for the first few launches of each, and for a number of
//! operations that is the same on every machine.

pub mod pointers;

use crate::memory::{Subscripts, parts};
use emulator::{
    Control, DeviceMemory, Fault, FaultKind, Kernel, Launch, Observer, Problem, RunOptions, Start, Target, Trial,
};
use explain::draft::Locator;
use explain::{LaunchContext, device};
use pointers::Pointers;
use report::Check;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

/// Operations of a whole block. The emulator gets through those of a launch in a few milliseconds.
const PER_LAUNCH: u64 = 60_000;
const PER_KERNEL: u64 = 4 * PER_LAUNCH;
/// What starting a block counts as.
const PER_BLOCK: u64 = 500;
/// For counting the threads that have a fault, once one is found.
const PER_FINDING: u64 = 2_000_000;

struct Twin {
    kernel: Arc<Kernel>,
    pointers: Pointers,
    spent: u64,
    /// The hashes of the shapes and arguments that it has run with.
    seen: FxHashSet<u64>,
}

/// By the address of the kernel that the program runs. `None` if there is nothing to look for, or no more time.
#[derive(Default)]
pub struct Rehearsals(FxHashMap<usize, Option<Twin>>);

/// What only the `-G` build has shown.
pub struct Rehearsed {
    pub launch: Launch,
    pub faults: Vec<Fault>,
    /// The faults count the threads of all blocks.
    pub is_whole: bool,
}

pub fn address(kernel: &Arc<Kernel>) -> usize {
    Arc::as_ptr(kernel).addr()
}

pub fn fingerprint(launch: &Launch) -> u64 {
    FxBuildHasher.hash_one((
        address(&launch.kernel),
        launch.grid,
        launch.block,
        launch.dynamic_shared,
        &launch.arguments,
    ))
}

/// The last block and the first, the other corners, and then others that are spread over the grid.
fn blocks_in_order(launch: &Launch) -> impl Iterator<Item = u64> {
    /// A prime, so that its multiples meet every block of nearly any grid.
    const STEP: u128 = 2_654_435_761;
    let (count, width, mut seen) = (launch.blocks(), u64::from(launch.grid[0]), FxHashSet::default());
    let spread =
        (1..count.min(PER_LAUNCH / PER_BLOCK)).map(move |index| (u128::from(index) * STEP % u128::from(count)) as u64);
    [count - 1, 0, width - 1, count - width].into_iter().chain(spread).filter(move |&block| seen.insert(block))
}

/// The optimized build would have shown the others, if they mattered.
fn is_hidden_by_optimizer(fault: &Fault) -> bool {
    match &fault.kind {
        FaultKind::Memory(memory) => {
            matches!(memory.problem, Problem::OutOfBounds | Problem::OutOfScope)
                && matches!(memory.target, Some(Target::Local { .. }))
        }
        FaultKind::Uninitialized(read) => matches!(read.target, Target::Local { .. }),
        FaultKind::UnsetVariable { .. } | FaultKind::Objected(_) => true,
        _ => false,
    }
}

impl Twin {
    fn of(locator: Locator, context: &LaunchContext) -> Option<Twin> {
        let (own, mut kernel) = (&context.launch.kernel, None);
        own.sites().next().filter(|(_, site)| device::is_users(site))?;
        context.memory?.lend(&mut |memory| kernel = context.process.debug_twin(own, memory));
        let kernel = kernel?;
        let pointers = Pointers::of(&kernel, locator.cache);
        let has_risks = pointers.has_local_arrays
            || !pointers.subscripts.is_empty()
            || kernel.has_dynamic_shared()
            || kernel.may_read_unset_registers();
        has_risks.then(|| Twin { kernel, pointers, spent: 0, seen: FxHashSet::default() })
    }

    /// Gives the faults, the operations, and whether it ran to its end.
    fn run(
        &self,
        launch: &Launch,
        (locator, memory): (Locator, &mut DeviceMemory),
        trial: Trial,
        control: &Control,
    ) -> (Vec<Fault>, u64, bool) {
        let (settings, pointers) = (locator.settings, &self.pointers);
        let uninit = settings.checks.contains(Check::Uninit);
        let options = RunOptions {
            uninit,
            unset: uninit,
            journal: true,
            seed: settings.seed,
            trial: Some(trial),
            ..RunOptions::default()
        };
        let (outcome, carved) = memory.rehearse(Start::Now, |memory| {
            emulator::run(launch, memory, options, control, &|work| {
                let (mut subscripts, mut carved) = (Subscripts::new(pointers), parts::Shared::new(launch, pointers));
                work(&mut [&mut subscripts as &mut dyn Observer, &mut carved]);
                carved.finish()
            })
        });
        let mut faults = outcome.faults;
        // What a library does with a value that it will throw away is its own affair.
        let is_users = |site| device::is_users(&launch.kernel.site(site));
        faults.retain(|fault| match &fault.kind {
            FaultKind::Uninitialized(emulator::UninitializedUse { used_at, usage, .. })
            | FaultKind::UnsetVariable { used_at, usage } => {
                is_users(fault.stack[0]) && (is_users(used_at[0]) || *usage != emulator::Usage::Branch)
            }
            _ => true,
        });
        faults.retain(is_hidden_by_optimizer);
        faults.extend(carved.into_iter().flatten());
        (faults, outcome.operations, outcome.stopped.is_none())
    }

    fn rehearse(
        &mut self,
        launch: Launch,
        (locator, memory): (Locator, &mut DeviceMemory),
        control: &Control,
    ) -> Option<Rehearsed> {
        let mut left = PER_LAUNCH;
        // Blocks that communicate always run from the first on.
        let most_runs = if launch.kernel.communicates() { 1 } else { usize::MAX };
        for block in blocks_in_order(&launch).take(most_runs) {
            let trial = Trial { sample: Some([block; 4]), ends_at_error: false, most_operations: left };
            let (faults, operations, _) = self.run(&launch, (locator, memory), trial, control);
            self.spent += operations + PER_BLOCK;
            if !faults.is_empty() {
                let trial = Trial { sample: None, most_operations: PER_FINDING, ..trial };
                let (all, operations, is_whole) = self.run(&launch, (locator, memory), trial, control);
                // The launches that follow would mostly repeat it.
                self.spent += operations;
                let is_whole = is_whole && !all.is_empty();
                return Some(Rehearsed {
                    launch: launch.clone(),
                    faults: if is_whole { all } else { faults },
                    is_whole,
                });
            }
            left = left.checked_sub(operations + PER_BLOCK)?;
        }
        None
    }
}

impl Rehearsals {
    pub fn is_due(&self, launch: &Launch) -> bool {
        self.0
            .get(&address(&launch.kernel))
            .is_none_or(|twin| twin.as_ref().is_some_and(|own| !own.seen.contains(&fingerprint(launch))))
    }

    pub fn run(&mut self, locator: Locator, context: &LaunchContext, control: &Control) -> Option<Rehearsed> {
        let slot = self.0.entry(address(&context.launch.kernel)).or_insert_with(|| Twin::of(locator, context));
        let (twin, mut rehearsed) = (slot.as_mut()?, None);
        twin.seen.insert(fingerprint(context.launch)).then_some(())?;
        let launch = explain::chain::Rerun::launch_of(&twin.kernel, context.launch);
        context.memory?.lend(&mut |memory| rehearsed = twin.rehearse(launch.clone(), (locator, memory), control));
        slot.take_if(|twin| twin.spent >= PER_KERNEL);
        rehearsed
    }
}
