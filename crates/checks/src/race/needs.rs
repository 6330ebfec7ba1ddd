//! How closely a launch is watched. A kernel remembers what its launches have needed, and the next starts there.

use emulator::Kernel;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scrutiny {
    /// Skips accesses that the kernel's code suggests cannot conflict, and notices if that proves wrong.
    #[default]
    Guess,
    /// Screens every access.
    Thorough,
    /// Orders accesses across blocks too. It skips only reads of objects that nothing writes.
    Precise,
}

/// What a launch is watched with, or turns out to need.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Needs {
    pub scrutiny: Scrutiny,
    /// A block's irregular accesses go to a shadow, since a table of owners cannot clear them.
    pub shadow: bool,
    /// The screen keeps bitmaps, since the blocks have no territories of their own.
    pub bitmaps: bool,
    /// The kernel has written an object that its code seemed only to read.
    pub surprises: bool,
    /// A block's reads are all recorded, since a write has followed some that were not.
    pub every_read: bool,
    /// Its stores to an object that it only writes are too irregular for an epoch.
    pub scatters: bool,
    /// It writes some byte of such an object twice.
    pub rewrites: bool,
    /// Its threads store one value to the same bytes. See `marks`.
    pub marks: bool,
    /// Its blocks run on their own, and not in gangs.
    pub alone: bool,
    /// A large launch of it has had a race.
    pub has_raced: bool,
}

const FLAGS: usize = 9;

impl Needs {
    pub fn of(scrutiny: Scrutiny) -> Self {
        Self {
            scrutiny,
            shadow: scrutiny == Scrutiny::Precise,
            bitmaps: scrutiny != Scrutiny::Guess,
            ..Self::default()
        }
    }

    fn flags(self) -> [bool; FLAGS] {
        let Self { scrutiny: _, shadow, bitmaps, surprises, every_read, scatters, rewrites, marks, alone, has_raced } =
            self;
        [shadow, bitmaps, surprises, every_read, scatters, rewrites, marks, alone, has_raced]
    }

    fn with_flags(scrutiny: Scrutiny, flag: impl FnMut(usize) -> bool) -> Self {
        let [shadow, bitmaps, surprises, every_read, scatters, rewrites, marks, alone, has_raced] =
            std::array::from_fn(flag);
        Self { scrutiny, shadow, bitmaps, surprises, every_read, scatters, rewrites, marks, alone, has_raced }
    }

    pub fn and(self, other: Self) -> Self {
        Self::with_flags(self.scrutiny.max(other.scrutiny), |index| self.flags()[index] || other.flags()[index])
    }

    /// Whether objects that are only written are held to be written once.
    pub fn counts_writes(self) -> bool {
        self.scatters && !self.rewrites && !self.shadow
    }

    pub fn recall(kernel: &Kernel) -> Self {
        const LEVELS: [Scrutiny; 3] = [Scrutiny::Guess, Scrutiny::Thorough, Scrutiny::Precise];
        let packed = kernel.scrutiny.load(Relaxed);
        Self::with_flags(LEVELS[usize::from(packed >> FLAGS).min(2)], |index| packed >> index & 1 == 1)
    }

    pub fn remember(self, kernel: &Kernel) {
        let packed = self.flags().iter().rfold(self.scrutiny as u16, |packed, &flag| packed << 1 | u16::from(flag));
        kernel.scrutiny.store(packed, Relaxed);
    }
}

/// Whether the kernel's launches so far could not be cleared without a shadow of each word.
pub fn needs_exact_detector(kernel: &Kernel) -> bool {
    Needs::recall(kernel).shadow
}
