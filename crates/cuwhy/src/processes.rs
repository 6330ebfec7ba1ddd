//! The processes that use CUDA, and what each would leave unsaid if it ended now.

use crate::descendants;
use report::{Finding, Pulse, Replayed, SharedPulse};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

/// The pulses of ended processes are let go in batches of this size.
const SWEEP_EVERY: usize = 256;

#[derive(Default)]
pub struct Processes {
    attached: BTreeSet<u32>,
    pulses: Vec<(u32, SharedPulse)>,
    /// Those of the pulses that have been let go.
    past_launches: u64,
    past_operators: u64,
    past_library_calls: u64,
    past_replayed: Replayed,
    /// Findings whose explanation has not come yet, by process.
    pub provisional: BTreeMap<u32, Vec<Finding>>,
    /// Since when those of a process have been whole, if they have not been shown yet.
    pub foretold_at: BTreeMap<u32, Instant>,
}

impl Processes {
    pub fn attach(&mut self, process: u32) {
        self.attached.insert(process);
    }

    pub fn is_attached(&self, process: u32) -> bool {
        self.attached.contains(&process)
    }

    pub fn count(&self) -> u64 {
        self.attached.len() as u64
    }

    pub fn add_pulse(&mut self, process: u32, pulse: SharedPulse) {
        self.pulses.push((process, pulse));
        if self.pulses.len().is_multiple_of(SWEEP_EVERY) {
            let is_over = |(id, pulse): &mut (u32, SharedPulse)| !descendants::exists(*id) && !pulse.busy.load(Relaxed);
            for (_, pulse) in self.pulses.extract_if(.., is_over) {
                self.past_launches += pulse.launches.load(Relaxed);
                self.past_operators += pulse.operators.load(Relaxed);
                self.past_library_calls += pulse.library_calls.load(Relaxed);
                self.past_replayed = self.past_replayed.plus(pulse.replayed.read());
            }
        }
    }

    pub fn launches(&self) -> u64 {
        self.past_launches + self.pulses.iter().map(|(_, pulse)| pulse.launches.load(Relaxed)).sum::<u64>()
    }

    pub fn operators(&self) -> u64 {
        self.past_operators + self.pulses.iter().map(|(_, pulse)| pulse.operators.load(Relaxed)).sum::<u64>()
    }

    pub fn library_calls(&self) -> u64 {
        self.past_library_calls + self.pulses.iter().map(|(_, pulse)| pulse.library_calls.load(Relaxed)).sum::<u64>()
    }

    pub fn replayed(&self) -> Replayed {
        self.pulses.iter().map(|(_, pulse)| pulse.replayed.read()).fold(self.past_replayed, Replayed::plus)
    }

    pub fn interrupt_launches(&self) {
        self.pulses.iter().for_each(|(_, pulse)| pulse.interrupt.store(true, Relaxed));
    }

    /// The processes that are inside a launch, or that ended inside one.
    pub fn busy(&self) -> impl Iterator<Item = (u32, &Pulse)> {
        self.pulses.iter().filter(|(_, pulse)| pulse.busy.load(Relaxed)).map(|(id, pulse)| (*id, &**pulse))
    }

    /// Some launch that is running now.
    pub fn running(&self) -> Option<&Pulse> {
        self.busy().find(|(id, _)| descendants::exists(*id)).map(|(_, pulse)| pulse)
    }
}
