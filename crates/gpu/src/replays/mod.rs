//! Tells the emulator, which follows on another thread, what the program does, and takes snapshots for it to replay.

mod arena;
mod budget;
mod snapshots;
mod worker;

pub use snapshots::{BufferCopy, Pending, Submitted};

use crate::driver::{Answer, Unrestricted, current_context};
use crate::watch;
use arena::Arena;
use budget::Budget;
use model::{Allocation, HostCall};
use report::Reporter;
use runtime::replay::{Buffer, Queue, Step, TensorMap};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::sync::Arc;
use worker::{Job, Worker};

/// Waking the other thread costs as much as a launch, so steps go over in batches.
const BATCH: usize = 256;
const KEPT_TENSOR_MAPS: usize = 256;
pub const TENSOR_MAP_BYTES: usize = 128;

/// For one context. Work in any other counts as unseen.
pub struct Replays {
    pub context: u64,
    reporter: &'static Reporter,
    arena: Arena,
    worker: Worker,
    budget: Budget,
    jobs: Vec<Job>,
    /// The buffers, by address, that nothing can have written and the emulator has not heard of.
    fresh: FxHashSet<u64>,
    /// Those that it has heard of, and those among them of which it knows which bytes are written.
    followed: FxHashSet<u64>,
    exact: FxHashSet<u64>,
    /// Where the latest step put work, if it did. More work there changes no order.
    latest: Option<Queue>,
    /// The host has waited for all the work that the emulator has heard of.
    is_idle: bool,
    tensor_maps: VecDeque<(Vec<u8>, TensorMap)>,
}

impl Replays {
    /// For the current context.
    pub fn start(reporter: &'static Arc<Reporter>) -> Answer<Self> {
        let _unrestricted = Unrestricted::new();
        let (context, arena) = (current_context(), Arena::new()?);
        let worker = Worker::start(reporter, context)?;
        let (jobs, fresh, followed, exact, tensor_maps) = Default::default();
        let budget = Budget::new(reporter.settings().replay_around);
        Ok(Replays {
            context,
            reporter,
            arena,
            worker,
            budget,
            jobs,
            fresh,
            followed,
            exact,
            latest: None,
            is_idle: true,
            tensor_maps,
        })
    }

    pub fn tell(&mut self, step: Step) {
        watch::follow(&step);
        self.pass_on(step);
    }

    /// For a step that is not the program's own, so that the host cannot wait by it.
    pub fn pass_on(&mut self, step: Step) {
        match step {
            Step::Work(queue) if self.latest == Some(queue) => return,
            Step::AllFinished | Step::StreamFinished(_) | Step::EventFinished(_) if self.is_idle => return,
            Step::Work(_) if self.is_idle => return,
            Step::Work(queue) => self.latest = Some(queue),
            Step::AllFinished => self.is_idle = true,
            Step::Transfer(..) | Step::Free { queue: Some(_), .. } | Step::EndGraph => {
                (self.latest, self.is_idle) = (None, false)
            }
            _ => self.latest = None,
        }
        self.jobs.push(Job::Step(step));
        if self.jobs.len() >= BATCH {
            self.worker.send(std::mem::take(&mut self.jobs));
        }
    }

    /// For a step that may be a finding.
    pub fn tell_now(&mut self, step: Step) {
        self.tell(step);
        self.worker.send(std::mem::take(&mut self.jobs));
    }

    pub fn allocated(&mut self, base: u64) {
        self.fresh.insert(base);
    }

    pub fn freed(&mut self, base: u64, queue: Option<Queue>, call: HostCall) {
        self.fresh.remove(&base);
        self.exact.remove(&base);
        if self.followed.remove(&base) {
            self.tell(Step::Free { base, queue, call });
        } else {
            queue.into_iter().for_each(|queue| self.tell(Step::Work(queue)));
        }
    }

    /// For a step that is about to be told.
    pub fn buffer(&mut self, allocation: &Allocation) -> Buffer {
        self.followed.insert(allocation.base);
        self.exact.insert(allocation.base);
        let is_fresh = self.fresh.remove(&allocation.base);
        Buffer { allocation: Allocation { writes: Vec::new(), ..allocation.clone() }, is_fresh }
    }

    /// Work that is not followed may have written these buffers, or any.
    pub fn overwritten(&mut self, bases: Option<&[u64]>) {
        let told: Vec<u64> = match bases {
            Some(bases) => {
                bases.iter().for_each(|base| _ = self.fresh.remove(base));
                bases.iter().copied().filter(|base| self.exact.remove(base)).collect()
            }
            None => std::mem::take(&mut self.exact).into_iter().collect(),
        };
        if bases.is_none() && !self.fresh.is_empty() {
            self.fresh = FxHashSet::default();
        }
        if !told.is_empty() {
            self.tell(Step::Overwritten(told));
        }
    }

    /// Something has happened that may have written any buffer and ordered any work.
    pub fn lose_track(&mut self) {
        self.overwritten(None);
        self.tell(Step::AllFinished);
    }

    pub fn add_tensor_map(&mut self, bytes: Vec<u8>, map: TensorMap) {
        self.tensor_maps.truncate(KEPT_TENSOR_MAPS - 1);
        self.tensor_maps.push_front((bytes, map));
    }

    /// Waits for the emulator, for a limited time. Gives the latest launch that it has saved after a fault on the GPU.
    pub fn catch_up(&mut self, is_ending: bool) -> Option<u32> {
        self.worker.catch_up(std::mem::take(&mut self.jobs), is_ending)
    }

    /// These nodes of a graph run once more, without a snapshot.
    pub fn skip(&mut self, numbers: impl IntoIterator<Item = u32>) {
        self.worker.skip(numbers);
    }

    /// Whether the launch of this number has been replayed with all its blocks, each time that it has run.
    pub fn has_replayed(&self, number: u32) -> bool {
        self.worker.has_replayed(number)
    }
}
