//! Runs a GPU's launch again on the emulator, from a snapshot of what it could reach.

use super::{Buffer, Queue, Replayer};
use crate::clock::Clock;
use crate::relocation::Relocation;
use crate::stream::Waits;
use crate::work::Context;
use crate::{Runtime, Shape, TensorDescription, Traversal};
use checks::{Checked, Preview};
use emulator::{Control, Fault, FaultKind, Kernel, Launch, Module, Problem, Start, Stop};
use model::{Allocation, HostCall};
use report::Event;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A launch of more threads is narrowed at once, and any other if it takes longer than this.
const MOST_THREADS: u64 = 1 << 22;
const LONGEST_RUN: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct TensorMap {
    pub tensor: TensorDescription,
    pub traversal: Traversal,
    pub call: HostCall,
}

pub struct Snapshot {
    pub ptx: Arc<ptx::Module>,
    pub kernel: String,
    pub shape: Shape,
    pub stack_limit: u64,
    pub arguments: Vec<u8>,
    /// Those among the arguments, by offset. The emulator has a layout of its own for them.
    pub tensor_maps: Vec<(usize, TensorMap)>,
    /// With the module's variables.
    pub buffers: Vec<Buffer>,
    /// The freed allocations that its tensor maps describe.
    pub freed: Vec<Allocation>,
    pub queue: Queue,
    pub call: HostCall,
}

/// What the checks on the GPU have made of a launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Sound,
    /// Its fault is reported from there.
    Faulted,
    /// It followed a fault, or nobody is waiting for it any more.
    Moot,
}

/// Fills a piece of the buffer that has an index, from an offset on. Says whether it could.
pub type Reader<'a> = &'a mut dyn FnMut(usize, u64, &mut [u8]) -> bool;

type Reason = String;

/// Whether a GPU would have stopped at it. As the launch ended well there, the replay must have gone another way.
fn is_astray(fault: &Fault, kernel: &Kernel) -> bool {
    let is_plain = |site| matches!(kernel.site(site).instruction.opcode(), "ld" | "ldu" | "st" | "atom" | "red");
    match &fault.kind {
        // These the GPU lets pass, and does not check.
        FaultKind::Memory(memory) if matches!(memory.problem, Problem::OutOfBounds | Problem::Freed) => {
            fault.stack.first().is_none_or(|site| is_plain(*site))
        }
        _ => crate::error_of(fault).is_some(),
    }
}

/// The launch, and then fewer and fewer of its blocks. The first that ends in time counts.
pub(super) fn attempts(whole: Launch) -> Vec<Launch> {
    if whole.cooperative {
        return vec![whole];
    }
    let is_small = whole.blocks().saturating_mul(crate::shape::volume(whole.block)) <= MOST_THREADS;
    let fewer = [whole.narrowed(), whole.narrowed_to_ends()];
    let mut all = Vec::from_iter(is_small.then_some(whole).into_iter().chain(fewer));
    all.dedup_by_key(|launch| launch.running_blocks());
    all
}

impl Replayer {
    /// Says whether the snapshot could be used.
    pub fn replay(&mut self, snapshot: &Snapshot, verdict: Verdict, read: Reader) -> bool {
        let mut restored = false;
        let followed = self.restore(snapshot, verdict, read).and_then(|launch| {
            let Some(launch) = launch else { return Ok(None) };
            let mut result = Ok(None);
            restored = true;
            let _ = self.take_turn(snapshot.queue, Waits::Nothing, |runtime, context, clock| {
                let context = &Context { overlaps: true, ..*context };
                match verdict {
                    Verdict::Sound => result = runtime.run_again(launch, context, clock).map(Some),
                    _ => runtime.save_launch(&launch, Start::Now, context),
                }
            });
            result
        });
        self.runtime.recover();
        self.runtime.printed.clear();
        if !restored {
            self.follow(super::Step::Work(snapshot.queue));
        }
        if let Err(reason) = &followed {
            let kernel = checks::kernel_name(&snapshot.kernel);
            let spot = format!("what only a replay shows, in a launch of `{kernel}`: {reason}");
            self.runtime.findings.reporter.send(Event::BlindSpot(spot));
        }
        let launch = followed.ok().flatten();
        // Which thread writes where may differ from the GPU if it depends on data or on the schedule.
        let is_exact = launch
            .as_ref()
            .is_some_and(|own| own.chosen.is_none() && !(own.is_serial() && own.kernel.is_steered_by_data()));
        for base in snapshot.buffers.iter().map(|buffer| buffer.allocation.base) {
            match self.buffers.get(&base) {
                Some(_) if launch.is_none() => self.forgive(base),
                Some(known) if !is_exact || known.object.written_sparsely() => {
                    known.object.mark_written(0..known.object.size());
                }
                _ => {}
            }
        }
        self.keep_within_budget();
        restored
    }

    fn module(&mut self, ptx: &Arc<ptx::Module>) -> Option<Arc<Module>> {
        let Runtime { memory, findings, .. } = &mut self.runtime;
        let load = || {
            findings.explainer.add_ptx(ptx);
            let unit = checks::without_unused_scratch((**ptx).clone());
            (ptx.clone(), Module::load(vec![Arc::new(unit)], &|_| None, memory).ok())
        };
        self.modules.entry(Arc::as_ptr(ptx).addr()).or_insert_with(load).1.clone()
    }

    /// `None` if there is nothing to do about it.
    pub(super) fn restore(
        &mut self,
        snapshot: &Snapshot,
        verdict: Verdict,
        read: Reader,
    ) -> Result<Option<Launch>, Reason> {
        let saves = self.runtime.findings.reporter.settings().saved_launches.is_some();
        if verdict == Verdict::Moot || verdict == Verdict::Faulted && !saves {
            return Ok(None);
        }
        let module = self.module(&snapshot.ptx).ok_or("the emulator cannot load its module")?;
        let kernel = module.kernel(&snapshot.kernel).ok_or("the emulator cannot find it")?;
        let mut relocation = Relocation::default();
        for buffer in &snapshot.buffers {
            let variable = buffer.allocation.symbol.as_ref().and_then(|name| module.variable(name));
            let object = self.object(buffer, variable).map_err(|_| "the host has no room for its memory")?;
            relocation.0.insert(buffer.allocation.base, object);
        }
        for allocation in &snapshot.freed {
            let object = self.runtime.stand_in_for(allocation).map_err(|_| "the host has no room for its memory")?;
            self.runtime.release(&object, &allocation.freed.clone().unwrap_or_default());
            relocation.0.insert(allocation.base, object);
        }
        for (index, base) in snapshot.buffers.iter().map(|buffer| buffer.allocation.base).enumerate() {
            let piece = |offset, piece: &mut [u8]| read(index, offset, piece).then_some(()).ok_or(());
            let filled = relocation.fill(&relocation.0[&base], kernel.follows_pointers(), piece);
            filled.map_err(|()| "its snapshot could not be read")?;
            self.buffers.entry(base).and_modify(|known| (known.is_current, known.is_filled) = (true, true));
        }
        let (mut arguments, call) = (snapshot.arguments.clone(), snapshot.call.moved(|own| relocation.moved(own)));
        for (offset, TensorMap { tensor, traversal, call }) in &snapshot.tensor_maps {
            self.runtime.resume(call);
            let map = self
                .runtime
                .encode_tensor_map(tensor, traversal)
                .map_err(|_| "the emulator lacks its kind of tensor map")?;
            arguments[*offset..][..map.len()].copy_from_slice(&map);
        }
        relocation.apply(&mut arguments);
        self.runtime.thread.id = snapshot.queue.thread;
        self.runtime.resume(&call);
        let views = self.runtime.views(&arguments);
        Ok(Some(Launch { views, ..snapshot.shape.launch(kernel, arguments, snapshot.stack_limit, &call) }))
    }
}

impl Runtime {
    /// Gives the launch as it was run.
    fn run_again(&mut self, whole: Launch, context: &Context, clock: &mut Clock) -> Result<Launch, Reason> {
        let options = checks::Options { journal: true, ..self.options(&whole, true, context) };
        for launch in attempts(whole) {
            let ran = Control::within(LONGEST_RUN, |control| checks::run(&launch, &mut self.memory, options, control));
            let Checked { outcome, .. } = &ran;
            match &outcome.stopped {
                Some(Stop::Interrupted(_)) => self.memory.undo_launch(),
                Some(Stop::Unsupported { what, .. } | Stop::Internal(what)) => {
                    return Err(format!("the emulator stops at {what}"));
                }
                None if outcome.faults.iter().any(|fault| is_astray(fault, &launch.kernel)) => {
                    return Err("it uses what a snapshot does not hold, such as a texture or the device heap".into());
                }
                None => {
                    self.take_in(&launch, (ran, options, Preview::default()), true, context, clock);
                    let counters = &self.findings.reporter.pulse().replayed;
                    counters.blocks.fetch_add(launch.running_blocks(), Relaxed);
                    if launch.chosen.is_some() { &counters.sampled_launches } else { &counters.whole_launches }
                        .fetch_add(1, Relaxed);
                    return Ok(launch);
                }
            }
        }
        Err(format!("its blocks take more than {} s on the emulator", LONGEST_RUN.as_secs()))
    }
}
