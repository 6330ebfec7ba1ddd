//! Says where the threads of a launch are that hangs, or has been interrupted.

use super::Machine;
use super::grid::Queue;
use super::schedule::State;
use crate::collect::Key;
use crate::{Deadlock, FaultKind, Stop, ThreadId, Wait, WaitReason};
use std::sync::atomic::Ordering::Relaxed;

impl Machine<'_> {
    /// Where the threads of all resident blocks are.
    pub(super) fn waits(&self, queue: &Queue) -> Vec<Wait> {
        let interrupted = self.context.control.interrupt.load(Relaxed);
        let mut waits: Vec<Wait> = Vec::new();
        for block in std::iter::once(&self.block).chain(&queue.residents) {
            for group in &block.groups {
                let reason = match group.state {
                    State::Asleep if !interrupted => WaitReason::Spinning,
                    State::Ready | State::Asleep => WaitReason::Running,
                    State::AtBarrier(_) => WaitReason::Barrier,
                    State::AtCollective => WaitReason::WarpCollective,
                };
                let stack = block.stack_of(group.frame, block.waiting_site(group));
                let (threads, first) = (
                    group.lanes.count().into(),
                    ThreadId { block: block.id.index, thread: group.lanes.first() as u32 },
                );
                let first = self.context.options.gang.map_or(first, |gang| gang.plain_thread(first));
                match waits.iter_mut().find(|wait| wait.reason == reason && wait.stack == stack) {
                    Some(wait) => (wait.threads, wait.first) = (wait.threads + threads, wait.first.min(first)),
                    None => waits.push(Wait { stack, reason, threads, first }),
                }
            }
        }
        waits.sort_by_key(|wait| (wait.reason, wait.first));
        waits
    }

    pub(super) fn report_deadlock(&mut self, queue: &Queue) {
        if self.context.options.gang.is_some() {
            return self.abandon();
        }
        let waits = self.waits(queue);
        let Some(Wait { stack, first, reason, .. }) = waits.first().cloned() else { return };
        if self.polled_host && reason == WaitReason::Spinning {
            return self
                .stop(Stop::Unsupported { stack, what: "a kernel that waits for the host to change memory".into() });
        }
        let launch = self.context.launch;
        let started = if self.may_help() { queue.claimed.start.min(queue.turns) } else { queue.turns };
        let (resident_blocks, unstarted_blocks) =
            (queue.residents.len() as u64 + 1, (queue.turns - started) * u64::from(launch.cluster_size()));
        let block = queue.residents.iter().find(|block| block.id.index == first.block).unwrap_or(&self.block);
        let mbarriers = self.stalled_mbarriers(block);
        let polls = std::iter::once(&self.block).chain(&queue.residents).any(|block| block.watchdog.poll.is_some());
        let deadlock = FaultKind::Deadlock(Deadlock { waits, resident_blocks, unstarted_blocks, polls, mbarriers });
        let entry = self.record(Key::Line("deadlock", 0), first.thread as usize, |_| (stack, deadlock));
        self.block.faults[entry].fault.thread = first;
        self.halt();
    }
}
