//! Decides which threads of a block run next.
//!
//! Threads at one place in one frame form a group. The group in the deepest frame, and there at the earliest
//! operation, runs first, so groups meet again where their paths do. A group that loops for long goes to sleep until
//! the others have had their turn, which gives independent thread scheduling.

use super::Machine;
use super::block::Block;
use crate::lanes::Reg;
use crate::{LaneSet, SiteId};
use rustc_hash::{FxHashSet, FxHasher};
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum State {
    Ready,
    Asleep,
    AtBarrier(u32),
    AtCollective,
}

#[derive(Hash)]
pub(super) struct Group {
    pub lanes: LaneSet,
    pub frame: u32,
    pub depth: u32,
    pub pc: usize,
    pub segment: u32,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Done,
    /// It may be waiting for another block.
    Waiting,
    /// It is in a state that it has been in before, and memory has not changed since.
    Repeating,
    Halted,
}

/// Notices loops that wait.
#[derive(Default)]
pub(super) struct Watchdog {
    /// An atomic or volatile read has been made since the last loop ended a round.
    pub polled: bool,
    /// The site of the last such read.
    pub poll: Option<SiteId>,
    /// Stores are compared with memory, to learn whether they change it.
    pub doubts: bool,
    pub local_changed: bool,
    rounds: u16,
    idle_polls: u8,
    changes_at_round: u64,
    changes_at_rest: u64,
    rests: u32,
    states: FxHashSet<u64>,
}

impl Watchdog {
    #[inline]
    pub fn restart(&mut self) {
        if self.doubts || self.rounds != 0 {
            *self = Self::default();
        }
    }

    /// Until the running group must sleep.
    pub fn rounds_left(&self) -> u64 {
        (1 << u16::BITS) - u64::from(self.rounds)
    }

    /// Takes note of rounds that were not interpreted.
    pub fn count_rounds(&mut self, rounds: u64) {
        self.doubts |= rounds == self.rounds_left();
        self.rounds = self.rounds.wrapping_add(rounds as u16);
    }
}

impl Block<'_> {
    pub fn park(&mut self, lanes: &LaneSet, pc: usize, state: State) {
        let (frame, segment) = (self.frame.id, self.frame.function.ops[pc].segment);
        match self.groups.iter_mut().find(|group| group.pc == pc && group.frame == frame && group.state == state) {
            Some(group) => group.lanes.add(lanes),
            None => {
                self.groups.push(Group { lanes: lanes.clone(), frame, depth: self.frame.depth, pc, segment, state })
            }
        }
    }

    pub fn park_active(&mut self, pc: usize, state: State) {
        self.park(&self.active.clone(), pc, state);
    }

    /// Whether threads that are not running may still read the register.
    #[inline(always)]
    pub fn keeps(&self, reg: Reg) -> bool {
        if reg < u64::BITS {
            self.kept >> reg & 1 == 1
        } else {
            reg < self.frame.function.lasting && self.is_live_elsewhere(reg)
        }
    }

    /// Brings `kept` up to date with a group.
    #[inline]
    pub fn keep_for(&mut self, frame: u32, segment: u32) {
        let function = self.frame.function;
        self.kept |= if frame == self.frame.id {
            function.live[segment as usize].first_word()
        } else {
            !u64::MAX.unbounded_shl(function.lasting)
        };
    }

    #[inline(never)]
    fn is_live_elsewhere(&self, reg: Reg) -> bool {
        const WORTH_ASKING: usize = 8;
        let frame = &self.frame;
        let needs = |group: &Group| match group.frame == frame.id {
            true => frame.function.live[group.segment as usize].contains(reg as usize),
            false => frame.lanes.contains(group.lanes.first()),
        };
        self.groups.len() > WORTH_ASKING || self.groups.iter().any(needs)
    }

    pub fn waiting_site(&self, group: &Group) -> SiteId {
        let ops = &self.frame_at(group.frame).function.ops;
        let polling =
            self.watchdog.poll.filter(|&site| group.state == State::Asleep && ops.iter().any(|op| op.site == site));
        polling.unwrap_or(ops[group.pc].site)
    }

    /// Everything that decides what the block will do, but for memory.
    fn fingerprint(&self) -> u64 {
        let mut hasher = FxHasher::default();
        for group in &self.groups {
            (&group.lanes, group.pc, group.depth, group.state).hash(&mut hasher);
            for (frame, pc) in self.chain(group.frame, group.pc) {
                let live = frame.function.live[frame.function.ops[pc].segment as usize].iter();
                for reg in live.filter(|&reg| frame.function.steering.contains(reg)) {
                    match frame.registers.affine(reg as Reg) {
                        Some(formula) => formula.hash(&mut hasher),
                        None => group.lanes.for_each(|lane| hasher.write_u64(frame.registers.get(reg as Reg, lane))),
                    }
                }
            }
        }
        hasher.finish()
    }
}

impl Machine<'_> {
    pub(super) fn run_block(&mut self) -> Progress {
        if let Some(observer) = &mut self.observer {
            observer.enter(self.block.id);
        }
        self.fast.waivers.end_interval();
        if self.block.groups.is_empty() {
            if self.context.control.interrupt.load(Relaxed) {
                self.block.park_active(0, State::Ready);
                return Progress::Halted;
            }
            self.interpret();
        } else {
            self.wake();
        }
        while !self.halted {
            if self.block.groups.is_empty() {
                return Progress::Done;
            } else if self.pick() {
                self.interpret();
            } else if let Some(progress) = self.rest() {
                return progress;
            }
        }
        Progress::Halted
    }

    #[inline]
    fn pick(&mut self) -> bool {
        let block = &mut self.block;
        let ready = block.groups.iter().enumerate().filter(|(_, group)| group.state == State::Ready);
        let Some((index, _)) = ready.min_by_key(|(_, group)| (!group.depth, group.frame, group.pc)) else {
            return false;
        };
        let active = Rc::make_mut(&mut block.active);
        let Group { frame, pc, .. } = block.groups[index];
        active.clone_from(&block.groups[index].lanes);
        block.groups.swap_remove(index);
        block.rendezvous = usize::MAX;
        block.groups.retain(|group| {
            let beside = group.state == State::Ready && group.frame == frame;
            if beside && group.pc == pc {
                active.add(&group.lanes);
            } else if beside {
                block.rendezvous = block.rendezvous.min(group.pc);
            }
            !beside || group.pc != pc
        });
        (block.pc, block.extent) = (pc, self.geometry.extent(active));
        block.switch_frame(frame);
        block.kept = 0;
        for index in 0..block.groups.len() {
            let group = &block.groups[index];
            if group.frame == frame || block.frame.lanes.contains(group.lanes.first()) {
                block.keep_for(group.frame, group.segment);
            }
        }
        true
    }

    fn wake(&mut self) {
        self.block
            .groups
            .iter_mut()
            .filter(|group| group.state == State::Asleep)
            .for_each(|group| group.state = State::Ready);
    }

    /// No group is ready. Readies some and returns `None`, or says why the block should give way.
    #[cold]
    fn rest(&mut self) -> Option<Progress> {
        /// A block that polls gives way this often even while it changes memory.
        const PATIENCE: u32 = 64;
        if self.resolve_collectives(false) {
            return None;
        }
        if !self.block.groups.iter().any(|group| group.state == State::Asleep) {
            return (!self.resolve_collectives(true)).then_some(Progress::Repeating);
        }
        if self.context.control.interrupt.load(Relaxed) || self.block.turn > self.context.last_turn.load(Relaxed) {
            return Some(Progress::Halted);
        }
        let watchdog = &mut self.block.watchdog;
        let changed = std::mem::replace(&mut watchdog.changes_at_rest, self.changes) != self.changes;
        if changed | std::mem::take(&mut watchdog.local_changed) {
            watchdog.states.clear();
        }
        watchdog.rests = watchdog.rests.wrapping_add(1);
        let gives_way = watchdog.poll.is_some() && (!changed || watchdog.rests.is_multiple_of(PATIENCE));
        if !changed && !self.remember_state() {
            return Some(Progress::Repeating);
        } else if gives_way {
            return Some(Progress::Waiting);
        }
        self.wake();
        None
    }

    /// Returns whether the state is new.
    fn remember_state(&mut self) -> bool {
        const REMEMBERED: usize = 1 << 12;
        let state = self.block.fingerprint();
        let states = &mut self.block.watchdog.states;
        if states.len() >= REMEMBERED {
            states.clear();
        }
        states.insert(state)
    }

    /// Notes an atomic or volatile read.
    #[inline]
    pub(super) fn poll(&mut self, site: SiteId) {
        let watchdog = &mut self.block.watchdog;
        (watchdog.polled, watchdog.poll, watchdog.doubts) = (true, Some(site), true);
    }

    /// Called as a loop goes round. Returns whether the running group should sleep.
    #[inline]
    pub(super) fn is_spinning(&mut self) -> bool {
        const IDLE_POLLS: u8 = 4;
        const ROUNDS_PER_QUESTION: u16 = 64;
        let watchdog = &mut self.block.watchdog;
        watchdog.rounds = watchdog.rounds.wrapping_add(1);
        if watchdog.rounds == 0 {
            watchdog.doubts = true;
            return true;
        }
        if watchdog.rounds.is_multiple_of(ROUNDS_PER_QUESTION) && self.gives_up() {
            return true;
        }
        let watchdog = &mut self.block.watchdog;
        if !std::mem::take(&mut watchdog.polled) {
            return false;
        }
        let idle = std::mem::replace(&mut watchdog.changes_at_round, self.changes) == self.changes;
        watchdog.idle_polls = if idle { (watchdog.idle_polls + 1) % IDLE_POLLS } else { 0 };
        idle && watchdog.idle_polls == 0
    }
}
