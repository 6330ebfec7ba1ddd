//! Hands private loops to native code, and takes them back undone if anything in them needs a closer look.

use crate::Shortcut;
use crate::code::Op;
use crate::exec::Machine;
use crate::exec::places::Home;
use crate::exec::schedule::State;
use crate::memory::Storage;
use crate::native::{Candidate, Obstacle, Runner, Window};
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::Relaxed;

/// What a core keeps of the loops that it has run.
#[derive(Default)]
pub(in crate::exec) struct NativeLoops<'a> {
    /// By function and loop.
    prepared: FxHashMap<(u32, u32), Prepared<'a>>,
    saved: Snapshot,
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
        let saved_bytes = block.local.as_ref().filter(|_| candidate.stores).map_or(0, |local| local.len());
        let registers = &block.frame.registers;
        if !candidate
            .costs
            .iter()
            .all(|costs| costs.favour_native(registers, &block.active, saved_bytes, rounds_so_far))
        {
            return false;
        }
        let key = (block.frame.index, number);
        let prepared = self.fast.native.prepared.remove(&key).or_else(|| {
            let runner = Runner::new((function, candidate), self.geometry, self.program.local_granule, options.uninit)?;
            Some(Prepared { runner, addresses: vec![None; candidate.accesses.len()] })
        });
        let Some(mut prepared) = prepared else {
            self.block.interprets = true;
            return false;
        };
        let rounds = self.attempt(candidate, &mut prepared);
        match rounds {
            Some(rounds) => self.commit(candidate, &prepared.runner, rounds),
            // One loop of a pair may still run on its own.
            None => self.block.interprets = !candidate.is_pair(),
        }
        self.fast.native.prepared.insert(key, prepared);
        rounds.is_some()
    }

    /// Returns the rounds that it took. Each access may turn out to need another window, but only once.
    fn attempt(&mut self, candidate: &Candidate, Prepared { runner, addresses }: &mut Prepared) -> Option<u64> {
        let (ops, local) = (&self.block.frame.function.ops, self.block.local.clone());
        let op = |access: usize| &ops[candidate.accesses[access]];
        let mut windows: Vec<_> =
            addresses.iter().enumerate().map(|(access, &address)| self.window(op(access), address?)).collect();
        let (changed, mut missed) = (local.as_deref().filter(|_| candidate.stores), Vec::new());
        changed.inspect(|local| self.fast.native.saved.take(local));
        loop {
            let (threads, rounds) =
                ((&self.block.frame.registers, &*self.block.active), self.block.watchdog.rounds_left());
            let obstacle = match runner.run(threads, &windows, local.as_deref(), rounds) {
                Ok(rounds) => return Some(rounds),
                Err(obstacle) => obstacle,
            };
            changed.inspect(|local| self.fast.native.saved.restore(local));
            let Obstacle::Missed { access, address } = obstacle else { return None };
            (!missed.contains(&access)).then(|| missed.push(access))?;
            (windows[access], addresses[access]) = (Some(self.window(op(access), address)?), Some(address));
        }
    }

    /// The part of the object around an address in which the access needs no further check.
    fn window(&mut self, op: &Op, address: u64) -> Option<Window<'a>> {
        let place = self.resolve(address, false).filter(|place| self.objection(place, false).is_none())?;
        match place.home {
            Home::Local { start, .. } => Some(Window::Local { base: place.base, len: place.size, start: start? }),
            Home::Object(object) => {
                self.observer.as_mut().is_none_or(|observer| observer.waives_reads(object, op.site)).then_some(())?;
                self.fast.tallies.hand_in(object);
                let written = if self.context.options.uninit { object.storage.written_prefix() } else { u64::MAX };
                Some(Window::Global { base: place.base, len: place.size.min(written), storage: &object.storage })
            }
            Home::Shared { .. } | Home::Params => None,
        }
    }

    fn commit(&mut self, candidate: &Candidate, runner: &Runner, rounds: u64) {
        let block = &mut self.block;
        let mut sleeps = false;
        for (exit, lanes) in runner.commit(&mut block.frame.registers) {
            block.park(lanes, exit.pc, if exit.sleeps { State::Asleep } else { State::Ready });
            sleeps |= exit.sleeps;
        }
        block.watchdog.count_rounds(rounds);
        block.watchdog.local_changed |= candidate.stores;
        // The loop may hang, and only the interpreter sees whether each single store changes anything.
        block.interprets |= sleeps
            && candidate.stores
            && block.local.as_ref().is_some_and(|local| self.fast.native.saved.matches(local));
        self.harvest.shortcuts.note(Shortcut::NativeLoop);
    }
}
