//! Calls a loop's code for each thread, on copies of their registers.
#![allow(unsafe_code)]

use super::Candidate;
use super::compile::{Exit, MISSED, Routine, UNWRITTEN, words};
use crate::code::{Function, Memory};
use crate::lanes::{Class, Reg, Registers};
use crate::memory::Storage;
use crate::{Geometry, LaneSet};
use std::rc::Rc;

/// The bytes that one access may touch: `len` of them, from the address `base`.
#[derive(Clone, Copy)]
pub(crate) enum Window<'a> {
    Global {
        base: u64,
        len: u64,
        storage: &'a Storage,
    },
    /// `start` is its place in each thread's local memory.
    Local {
        base: u64,
        len: u64,
        start: u64,
    },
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
    lanes: u64,
    words: Vec<u64>,
    /// By exit, the threads that took it.
    leavers: Vec<LaneSet>,
}

impl<'a> Runner<'a> {
    /// `None` if this machine cannot run the code.
    pub fn new(
        (function, candidate): (&'a Function, &'a Candidate),
        geometry: &Rc<Geometry>,
        granule: u32,
        uninit: bool,
    ) -> Option<Self> {
        let routine = geometry.has_avx2().then(|| candidate.routine(function, granule, uninit))??;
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
        })
    }

    /// Runs each thread for at most `rounds` rounds, and returns the most that one took. Of all that the threads can
    /// see, it changes local memory only. `windows` has an entry for each access.
    pub fn run(
        &mut self,
        (registers, lanes): (&Registers, &LaneSet),
        windows: &[Option<Window>],
        local: Option<&Storage>,
        rounds: u64,
    ) -> Result<u64, Obstacle> {
        assert!(rounds > 0 && (lanes.last() as u64) < self.lanes);
        for (access, &pc) in self.candidate.accesses.iter().enumerate() {
            let memory = self.function.ops[pc].code.memory().expect("an access");
            let fields = windows[access].and_then(|window| self.fields(memory, window, local));
            for (index, field) in words::window(access).into_iter().zip(fields.unwrap_or_default()) {
                self.words[index] = field;
            }
        }
        self.stage(registers, lanes, local);
        self.leavers.fill(LaneSet::default());
        // SAFETY: `compile` made the code as a function of this type, and `new` saw that the processor can run it.
        let code = unsafe { std::mem::transmute::<*const u8, Entry>(self.routine.code.as_ptr()) };
        let mut fewest_left = rounds;
        for lane in lanes.iter() {
            (self.words[words::LANE], self.words[words::ROUNDS]) = (lane as u64, rounds);
            self.words[words::LOCAL_COLUMN] = (lane as u64) << self.routine.granule;
            // SAFETY: it touches its words, this lane of the staged registers, and bytes within the windows, which
            // `fields` has held against the storages that are borrowed here.
            match unsafe { code(self.words.as_mut_ptr()) } {
                UNWRITTEN => return Err(Obstacle::Unwritten),
                missed @ MISSED.. => return Err(self.miss((missed - MISSED) as usize)),
                exit => self.leavers[exit as usize].insert(lane),
            }
            fewest_left = fewest_left.min(self.words[words::ROUNDS]);
        }
        Ok(rounds - fewest_left)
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
        let (size, granule) = (u64::from(memory.size), self.routine.granule);
        let (base, len, start) = match window {
            Window::Global { base, len, storage } => (!memory.local && len <= storage.len())
                .then(|| (base, len, storage.data().expose_provenance() as u64))?,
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
            self.words[words::LOCAL_ROW] = self.lanes << self.routine.granule;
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
