//! Hands plain loops to native code, and takes them back undone if anything in them needs a closer look.

use crate::code::{Code, Op};
use crate::exec::Machine;
use crate::exec::places::{Held, Home, Place};
use crate::exec::schedule::State;
use crate::memory::Storage;
use crate::native::{Candidate, Obstacle, Runner, Setting, Window};
use crate::{LaneSet, Shortcut};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// What a core keeps of the loops that it has run.
#[derive(Default)]
pub(in crate::exec) struct NativeLoops<'a> {
    /// By function and loop.
    prepared: FxHashMap<(u32, u32), Box<Prepared<'a>>>,
    /// Those that have turned out to read what the observer must know of.
    logged: Vec<(u32, u32)>,
    saved: Snapshot,
    /// Room for those of one attempt.
    openings: Vec<Option<Opening<'a>>>,
    /// Room for the ranges of a walk.
    pub(super) ranges: Vec<Range<u64>>,
}

enum Refusal {
    /// The observer must know of an access, and the code keeps no log.
    Watched,
    /// The threads of one access are in different objects.
    Scattered,
    Unfit,
}

/// The bytes of a place that one access may touch.
#[derive(Clone)]
pub(super) struct Opening<'a> {
    pub place: Place<'a>,
    pub storage: Held<'a>,
    bytes: Range<u64>,
    /// For a store to an object: the journal's stamps.
    stamps: Option<(&'a [AtomicU32], u32)>,
    pub is_logged: bool,
}

impl Opening<'_> {
    fn window(&self) -> Window<'_> {
        let (start, len) = (self.bytes.start, self.bytes.end.saturating_sub(self.bytes.start));
        if let Home::Local { start, .. } = self.place.home {
            return Window::Local { base: self.place.base, len, start: start.unwrap_or(0) };
        }
        let (base, storage) = (self.place.base + start, &*self.storage);
        Window::Outer { base, len, start, storage, stamps: self.stamps, is_logged: self.is_logged }
    }
}

struct Prepared<'a> {
    runner: Runner<'a>,
    /// By access: an address in the object that it used last.
    addresses: Vec<Option<u64>>,
}

/// Local memory as it was before the loop.
#[derive(Default)]
struct Snapshot {
    bytes: Vec<u8>,
    written: Vec<u64>,
}

impl Snapshot {
    fn take(&mut self, local: &Storage) {
        self.bytes.resize(local.len() as usize, 0);
        local.read(0, &mut self.bytes);
        self.written.clear();
        self.written.extend(local.bitmap().iter().map(|word| word.load(Relaxed)));
    }

    fn restore(&self, local: &Storage) {
        local.write(0, &self.bytes);
        local.bitmap().iter().zip(&self.written).for_each(|(word, &bits)| word.store(bits, Relaxed));
    }

    fn matches(&self, local: &Storage) -> bool {
        self.bytes.iter().zip(0..).all(|(&byte, offset)| local.get(offset, 1) == byte.into())
    }
}

impl<'a> Machine<'a> {
    /// Called at the start of each round. Returns whether the active threads have run on, and now wait elsewhere.
    #[inline]
    pub(in crate::exec) fn run_natively(&mut self, number: u32) -> bool {
        /// Weighing costs as much as a few operations.
        const ROUNDS_PER_CHOICE: u32 = 8;
        let rounds = if self.block.streak.0 == self.block.pc { self.block.streak.1 } else { 0 };
        rounds % ROUNDS_PER_CHOICE == 0 && self.run_natively_if_faster(number, rounds)
    }

    #[inline(never)]
    fn run_natively_if_faster(&mut self, number: u32, rounds_so_far: u32) -> bool {
        let (block, options, function) = (&self.block, self.context.options, self.block.frame.function);
        // The watchdog judges a poll at the end of the next round, which therefore has to be interpreted.
        let is_allowed = !(block.watched || block.interprets || block.watchdog.polled || options.exact);
        let Some(candidate) = function.loops[number as usize].as_ref().filter(|_| is_allowed) else { return false };
        let key = (block.frame.index, number);
        let logs = candidate.needs_log || self.fast.native.logged.contains(&key);
        let saved_bytes = block.local.as_ref().filter(|_| candidate.stores_locally).map_or(0, |local| local.len());
        let extras = (saved_bytes, logs.then(|| candidate.observing.load(Relaxed) as f32));
        let threads = (&block.frame.registers, &*block.active);
        if !candidate.costs.iter().all(|costs| costs.favour_native(threads, extras, rounds_so_far))
            || logs && !self.may_log(candidate)
        {
            return false;
        }
        let setting = Setting { granule: self.program.local_granule, uninit: options.uninit, logs };
        let prepared = self.fast.native.prepared.remove(&key).filter(|known| known.runner.setting.logs == logs);
        let Some(mut prepared) = prepared.or_else(|| {
            let runner = Runner::new((function, candidate), self.geometry, setting)?;
            Some(Box::new(Prepared { runner, addresses: vec![None; candidate.accesses.len()] }))
        }) else {
            self.block.interprets = true;
            return false;
        };
        let mut result = self.attempt(candidate, &mut prepared);
        if matches!(result, Err(Refusal::Scattered)) && rounds_so_far > 0 {
            result = self.attempt_singly(candidate, &mut prepared);
        }
        self.fast.native.prepared.insert(key, prepared);
        match result {
            Err(Refusal::Watched) if self.may_log(candidate) => {
                self.fast.native.logged.push(key);
                return self.run_natively_if_faster(number, rounds_so_far);
            }
            // It pays to take them singly only in a long loop.
            Err(Refusal::Scattered) if rounds_so_far == 0 => {}
            // One loop of a pair may still run on its own.
            Err(_) => self.block.interprets = !candidate.is_pair(),
            Ok(()) => {}
        }
        if result.is_ok() && logs {
            self.gives_up();
        }
        result.is_ok()
    }

    /// Threads that store may take their turns one by one only if someone would notice that the order matters.
    fn may_log(&self, candidate: &Candidate) -> bool {
        let keeps_order = candidate.outer_stores == 0 || self.block.active.first() == self.block.active.last();
        !self.clustered
            && !self.program.has_agents
            && self.observer.as_ref().map_or(keeps_order, |observer| observer.takes_walks())
    }

    /// Gives each thread windows of its own, as for the rows of a jagged array. From the first that fails, they wait here.
    fn attempt_singly(&mut self, candidate: &Candidate, prepared: &mut Prepared) -> Result<(), Refusal> {
        let (all, pc) = (LaneSet::clone(&self.block.active), self.block.pc);
        let mut left = all.clone();
        for lane in all.iter() {
            self.block.activate(&LaneSet::single(lane), self.geometry);
            match self.attempt(candidate, prepared) {
                Ok(()) => left.subtract(&LaneSet::single(lane)),
                Err(refusal) if left == all => {
                    self.block.activate(&all, self.geometry);
                    return Err(refusal);
                }
                Err(_) => {
                    self.block.park(&left, pc, State::Ready);
                    self.block.interprets = true;
                    break;
                }
            }
        }
        self.harvest.shortcuts.note(Shortcut::OwnWindows);
        Ok(())
    }

    /// Each access may turn out to need another window, but only once.
    fn attempt(&mut self, candidate: &Candidate, prepared: &mut Prepared) -> Result<(), Refusal> {
        /// Of all threads together, which keeps a log in the processor's caches.
        const LOGGED_ROUNDS: u64 = 2048;
        const FEWEST_LOGGED_ROUNDS: u64 = 256;
        let (Prepared { runner, addresses }, local) = (prepared, self.block.local.clone());
        let (ops, logs) = (&self.block.frame.function.ops, runner.setting.logs);
        let op = |access: usize| &ops[candidate.accesses[access]];
        let mut openings = std::mem::take(&mut self.fast.native.openings);
        for (access, &address) in addresses.iter().enumerate() {
            let (leader, size) =
                (candidate.leaders[access], |access| op(access).code.memory().map(|memory| memory.size));
            let of_leader = openings.get(leader).and_then(Option::as_ref).filter(|_| size(leader) == size(access));
            openings.push(address.and_then(|address| {
                let shared = of_leader.filter(|own| own.bytes.contains(&address.wrapping_sub(own.place.base)));
                shared.cloned().or_else(|| self.opening(op(access), address, logs).ok())
            }));
        }
        let share = (LOGGED_ROUNDS / u64::from(self.block.active.count())).max(FEWEST_LOGGED_ROUNDS);
        let rounds = self.block.watchdog.rounds_left().min(if logs { share } else { u64::MAX });
        let (changed, mut missed) = (local.as_deref().filter(|_| candidate.stores_locally), Vec::new());
        changed.inspect(|local| self.fast.native.saved.take(local));
        let rounds = loop {
            let obstacle = match self.run_threads(runner, &openings, rounds) {
                Ok(rounds) => break rounds,
                Err(obstacle) => obstacle,
            };
            changed.inspect(|local| self.fast.native.saved.restore(local));
            let Obstacle::Missed { access, address } = obstacle else { return Err(Refusal::Unfit) };
            if missed.contains(&access) {
                let place = op(access).code.memory().and_then(|memory| self.resolve(address, memory.shared));
                let is_other =
                    place.zip(openings[access].as_ref()).is_some_and(|(new, old)| new.base != old.place.base);
                return Err(if is_other { Refusal::Scattered } else { Refusal::Unfit });
            }
            missed.push(access);
            (openings[access], addresses[access]) = (Some(self.opening(op(access), address, logs)?), Some(address));
        };
        if logs {
            self.tell_of_walks(candidate, runner, &openings);
        }
        self.commit(candidate, runner, rounds);
        openings.clear();
        self.fast.native.openings = openings;
        Ok(())
    }

    fn run_threads(
        &mut self,
        runner: &mut Runner,
        openings: &[Option<Opening<'a>>],
        rounds: u64,
    ) -> Result<u64, Obstacle> {
        let (block, journal) = (&self.block, &mut self.journal);
        let windows = openings.iter().map(|opening| opening.as_ref().map(Opening::window));
        let mut save = |access: usize, offset: u64| {
            if let (Some(Opening { place: Place { home: Home::Object(object), .. }, .. }), Some(journal)) =
                (&openings[access], journal.as_mut())
            {
                journal.save_range(object, offset..offset + 1);
            }
        };
        runner.run((&block.frame.registers, &block.active), (windows, block.local.as_deref()), &mut save, rounds)
    }

    /// The part of the object around an address in which the access needs no further check.
    fn opening(&mut self, op: &Op, address: u64, logs: bool) -> Result<Opening<'a>, Refusal> {
        let (memory, stores) = (op.code.memory().ok_or(Refusal::Unfit)?, matches!(op.code, Code::Store(_)));
        let place = self.resolve(address, memory.shared).filter(|place| self.objection(place, stores).is_none());
        let place = place.filter(|place| !matches!(place.home, Home::Params)).ok_or(Refusal::Unfit)?;
        let storage = self.storage_of(&place);
        if let Home::Local { .. } = place.home {
            return Ok(Opening { place, storage, bytes: 0..place.size, stamps: None, is_logged: false });
        }
        let is_logged = stores
            || self.observer.as_mut().is_some_and(|observer| match place.home {
                Home::Object(object) => !observer.waives_reads(object, op.site),
                _ => true,
            });
        if is_logged && !logs {
            return Err(Refusal::Watched);
        } else if let Home::Object(object) = place.home {
            self.fast.tallies.hand_in(object);
        }
        let bytes = match !stores && self.follows_unwritten(&place) {
            true => storage.written_around(address.wrapping_sub(place.base)),
            false => 0..place.size,
        };
        let bytes = bytes.start.next_multiple_of(memory.size.into()).min(bytes.end)..bytes.end.min(place.size);
        let stamps = match (place.home, &self.journal) {
            (Home::Object(object), Some(journal)) if stores => Some(journal.stamps(object)),
            _ => None,
        };
        Ok(Opening { place, storage, bytes, stamps, is_logged })
    }

    fn commit(&mut self, candidate: &Candidate, runner: &Runner, rounds: u64) {
        let block = &mut self.block;
        let (is_tired, mut sleeps) = (rounds == block.watchdog.rounds_left(), false);
        for (exit, lanes) in runner.commit(&mut block.frame.registers) {
            block.park(lanes, exit.pc, if exit.sleeps && is_tired { State::Asleep } else { State::Ready });
            sleeps |= exit.sleeps && is_tired;
        }
        block.watchdog.count_rounds(rounds);
        block.watchdog.local_changed |= candidate.stores_locally;
        // The loop may hang, and only the interpreter sees whether each single store changes anything.
        block.interprets |= sleeps
            && candidate.stores_locally
            && block.local.as_ref().is_some_and(|local| self.fast.native.saved.matches(local));
        self.harvest.shortcuts.note(Shortcut::NativeLoop);
    }
}
