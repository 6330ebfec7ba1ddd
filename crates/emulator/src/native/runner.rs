//! Calls a loop's code for each thread, on copies of their registers.
#![allow(unsafe_code)]

use super::Candidate;
use super::compile::{Exit, MISSED, Routine, UNWRITTEN, words};
use super::log::{Old, Run, Saver};
use crate::code::{Function, Memory};
use crate::lanes::{Class, Reg, Registers};
use crate::memory::{CHUNK_BITS, Storage};
use crate::{Geometry, LaneSet};
use smallvec::{SmallVec, smallvec};
use std::rc::Rc;
use std::sync::atomic::AtomicU32;

/// The bytes that one access may touch: `len` of them, from the address `base`.
#[derive(Clone, Copy)]
pub(crate) enum Window<'a> {
    /// In global or shared memory. `start` is its place in the storage.
    Outer {
        base: u64,
        len: u64,
        start: u64,
        storage: &'a Storage,
        /// For a store: the journal's stamps of the object's chunks. The window then starts with the object.
        stamps: Option<(&'a [AtomicU32], u32)>,
        is_logged: bool,
    },
    /// `start` is its place in each thread's local memory.
    Local { base: u64, len: u64, start: u64 },
}

/// What a loop's code is compiled for.
#[derive(Clone, Copy)]
pub(crate) struct Setting {
    pub granule: u32,
    pub uninit: bool,
    pub logs: bool,
}

pub(crate) enum Obstacle {
    /// An entry of `Candidate::accesses` was misaligned, or outside its window.
    Missed {
        access: usize,
        address: u64,
    },
    Unwritten,
}

/// One core's means to run one loop.
pub(crate) struct Runner<'a> {
    function: &'a Function,
    candidate: &'a Candidate,
    routine: &'a Routine,
    /// By entry of `Routine::staged`. Predicates are narrow here.
    staged: Registers,
    pub setting: Setting,
    lanes: u64,
    words: Vec<u64>,
    /// By exit, the threads that took it.
    leavers: Vec<LaneSet>,
    runs: Vec<Run>,
    /// Each thread, with the end of its part of `runs`.
    ends: Vec<(usize, usize)>,
    olds: Vec<Old>,
    /// What the last run did.
    pub thread_rounds: u64,
    pub has_changed: bool,
}

impl<'a> Runner<'a> {
    /// `None` if this machine cannot run the code.
    pub fn new(
        (function, candidate): (&'a Function, &'a Candidate),
        geometry: &Rc<Geometry>,
        setting: Setting,
    ) -> Option<Self> {
        assert!(setting.logs || !candidate.needs_log);
        let routine = geometry.has_avx2().then(|| candidate.routine(function, setting))??;
        let class =
            |&reg: &Reg| if function.classes[reg as usize] == Class::Wide { Class::Wide } else { Class::Narrow };
        Some(Self {
            function,
            candidate,
            routine,
            staged: Registers::new(&routine.staged.iter().map(class).collect::<Vec<_>>(), geometry.clone()),
            lanes: geometry.warps() as u64 * 32,
            words: vec![0; routine.words],
            leavers: vec![LaneSet::default(); routine.exits.len()],
            setting,
            runs: Vec::new(),
            ends: Vec::new(),
            olds: Vec::new(),
            thread_rounds: 0,
            has_changed: false,
        })
    }

    /// Runs each thread for at most `rounds` rounds, and returns the most that one took. `windows` has an entry for each
    /// access. After an obstacle only local memory has changed.
    pub fn run<'w>(
        &mut self,
        (registers, lanes): (&Registers, &LaneSet),
        (windows, local): (impl Iterator<Item = Option<Window<'w>>>, Option<&Storage>),
        mut saver: Saver,
        rounds: u64,
    ) -> Result<u64, Obstacle> {
        assert!(rounds > 0 && (lanes.last() as u64) < self.lanes);
        let unlogged = self.open(windows, local);
        self.words[words::SAVER] = std::ptr::from_mut(&mut saver).expose_provenance() as u64;
        self.stage(registers, lanes, local);
        self.leavers.fill(LaneSet::default());
        self.runs.clear();
        self.ends.clear();
        self.olds.clear();
        self.thread_rounds = 0;
        let mut most = 0;
        for lane in lanes.iter() {
            let exit =
                if self.setting.logs { self.call_logged(lane, rounds, &unlogged) } else { self.call(lane, rounds) };
            if exit >= MISSED {
                // SAFETY: the stores were within the windows.
                self.olds.iter().rev().for_each(|old| unsafe { old.restore() });
                return Err(if exit == UNWRITTEN { Obstacle::Unwritten } else { self.miss((exit - MISSED) as usize) });
            }
            self.leavers[exit as usize].insert(lane);
            let taken = rounds - self.words[words::ROUNDS];
            (most, self.thread_rounds) = (most.max(taken), self.thread_rounds + taken + 1);
        }
        // SAFETY: as above.
        self.has_changed = self.olds.iter().any(|old| unsafe { old.differs() });
        Ok(most)
    }

    #[inline(always)]
    fn call(&mut self, lane: usize, rounds: u64) -> u32 {
        (self.words[words::LANE], self.words[words::ROUNDS]) = (lane as u64, rounds);
        self.words[words::LOCAL_COLUMN] = (lane as u64) << self.setting.granule;
        // SAFETY: `compile` made the code as a function of this type, and `new` saw that the processor can run it. It
        // touches its words, this lane of the staged registers, the room that `call_logged` has made, and bytes within
        // the windows, which `fields` has held against the storages that `run` borrows.
        unsafe { std::mem::transmute::<*const u8, Entry>(self.routine.code.as_ptr())(self.words.as_mut_ptr()) }
    }

    /// `unlogged` has a flag for each access.
    fn call_logged(&mut self, lane: usize, rounds: u64, unlogged: &[bool]) -> u32 {
        let leaders =
            || self.candidate.leaders.iter().enumerate().filter(|(own, leader)| own == *leader).map(|(own, _)| own);
        for leader in leaders() {
            // Every address is within the run of one that is not logged.
            let [start, end] = words::run(leader);
            (self.words[start], self.words[end]) = (0, if unlogged[leader] { u64::MAX } else { 0 });
        }
        // Each jump back counts as a round, so no access is made twice in one.
        self.runs.reserve(rounds as usize * self.candidate.accesses.len());
        self.olds.reserve(rounds as usize * self.candidate.outer_stores);
        let first_run = self.runs.spare_capacity_mut().as_mut_ptr().expose_provenance();
        let first_old = self.olds.spare_capacity_mut().as_mut_ptr().expose_provenance();
        (self.words[words::NEXT_RUN], self.words[words::NEXT_OLD]) = (first_run as u64, first_old as u64);
        let candidate = self.candidate;
        let exit = self.call(lane, rounds);
        // SAFETY: the code has written the entries up to where its words point.
        unsafe {
            self.runs.set_len(self.runs.len() + (self.words[words::NEXT_RUN] as usize - first_run) / size_of::<Run>());
            self.olds.set_len(self.olds.len() + (self.words[words::NEXT_OLD] as usize - first_old) / size_of::<Old>());
        }
        for (access, _) in
            candidate.leaders.iter().enumerate().filter(|&(own, &leader)| own == leader && !unlogged[own])
        {
            let [start, end] = words::run(access).map(|index| self.words[index]);
            self.runs.extend((start < end).then_some(Run { start, end, leader: access as u64 }));
        }
        self.ends.push((lane, self.runs.len()));
        exit
    }

    /// Each thread of the last run, with the runs of bytes that it touched. Some are empty.
    pub fn log(&self) -> impl Iterator<Item = (usize, &[Run])> {
        let starts = std::iter::once(0).chain(self.ends.iter().map(|(_, end)| *end));
        self.ends.iter().zip(starts).map(|(&(lane, end), start)| (lane, &self.runs[start..end]))
    }

    /// Hands the code its windows. Returns for each leader whether none of its accesses has to be logged.
    fn open<'w>(
        &mut self,
        windows: impl Iterator<Item = Option<Window<'w>>>,
        local: Option<&Storage>,
    ) -> SmallVec<[bool; 64]> {
        let mut unlogged = smallvec![true; self.candidate.accesses.len()];
        // An access without a window misses at once.
        let windows = windows.chain(std::iter::repeat(None));
        for (access, (&pc, window)) in self.candidate.accesses.iter().zip(windows).enumerate() {
            let memory = self.function.ops[pc].code.memory().expect("an access");
            let fields = window.and_then(|window| self.fields(memory, window, local));
            for (index, field) in words::window(access).into_iter().zip(fields.unwrap_or_default()) {
                self.words[index] = field;
            }
            let Some(Window::Outer { stamps, is_logged, .. }) = window else { continue };
            assert!(self.setting.logs || !is_logged);
            unlogged[self.candidate.leaders[access]] &= !is_logged;
            let [first, mask] = words::stamps(access);
            // Without stamps, the code compares the journal's own with itself.
            let own = self.words.as_ptr().wrapping_add(words::STAMP).cast();
            self.words[first] = stamps.map_or(own, |(stamps, _)| stamps.as_ptr()).expose_provenance() as u64;
            self.words[mask] = if stamps.is_some() { u64::MAX } else { 0 };
            if let Some((_, stamp)) = stamps {
                self.words[words::STAMP] = stamp.into();
            }
        }
        unlogged
    }

    /// After a run that met no obstacle: hands the threads their results, and says where they are.
    pub fn commit(&self, registers: &mut Registers) -> impl Iterator<Item = (&Exit, &LaneSet)> + use<'_> {
        let taken = || self.routine.exits.iter().zip(&self.leavers).filter(|(_, lanes)| !lanes.is_empty());
        for (exit, lanes) in taken() {
            for &index in &exit.results {
                registers.copy_from(self.routine.staged[index], &self.staged, index as Reg, lanes, true);
            }
        }
        taken()
    }

    /// As `words::window` has them. `None` if the access cannot use the window.
    fn fields(&self, memory: &Memory, window: Window, local: Option<&Storage>) -> Option<[u64; 3]> {
        let (size, granule) = (u64::from(memory.size), self.setting.granule);
        let (base, len, start) = match window {
            Window::Outer { base, len, start, storage, stamps, .. } => {
                let has_stamps =
                    stamps.is_none_or(|(stamps, _)| start == 0 && len <= (stamps.len() as u64) << CHUNK_BITS);
                let first = storage.data().expose_provenance() as u64 + start;
                (!memory.local && start + len <= storage.len() && has_stamps).then_some((base, len, first))?
            }
            Window::Local { base, len, start } => {
                let local = local.filter(|local| !local.bitmap().is_empty())?;
                let fits = (start + len).next_multiple_of(1 << granule) * self.lanes <= local.len();
                let is_whole = memory.element.bytes() <= 1 << granule && start.is_multiple_of(size);
                (memory.local && fits && is_whole).then_some((base, len, start))?
            }
        };
        base.is_multiple_of(size).then(|| [(memory.displacement as u64).wrapping_sub(base), len / size, start])
    }

    fn stage(&mut self, registers: &Registers, lanes: &LaneSet, local: Option<&Storage>) {
        let first = self.words.len() - self.routine.staged.len();
        for (index, &reg) in self.routine.staged.iter().enumerate() {
            if index < self.candidate.inputs.len() {
                self.staged.copy_from(index as Reg, registers, reg, lanes, false);
            }
            self.words[first + index] = self.staged.open(index as Reg, true).expose_provenance() as u64;
        }
        if let Some(local) = local {
            self.words[words::LOCAL_ROW] = self.lanes << self.setting.granule;
            self.words[words::LOCAL_DATA] = local.data().expose_provenance() as u64;
            self.words[words::LOCAL_BITMAP] = local.bitmap().as_ptr().expose_provenance() as u64;
        }
    }

    fn miss(&self, access: usize) -> Obstacle {
        let memory = self.function.ops[self.candidate.accesses[access]].code.memory().expect("an access");
        let held = self.words[words::SPARE].wrapping_sub(self.words[words::window(access)[0]]);
        Obstacle::Missed { access, address: held.wrapping_add_signed(memory.displacement) }
    }
}

type Entry = unsafe extern "C" fn(words: *mut u64) -> u32;
