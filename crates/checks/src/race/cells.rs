//! The screen's bitmaps: what has been read, written and updated, by the latest block to come by and by earlier ones.

use emulator::bits;
use std::sync::{Mutex, PoisonError};

pub(super) const READ: usize = 0;
pub(super) const WRITE: usize = 1;
/// Accesses that are atomic across the whole device.
pub(super) const ATOMIC: usize = 2;

/// 64 grains of memory.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(super) struct Cell {
    pub block: u64,
    pub current: [u64; 3],
    pub earlier: [u64; 3],
}

impl Cell {
    #[inline(always)]
    pub fn all(&self) -> [u64; 3] {
        let Cell { current, earlier, .. } = self;
        [current[READ] | earlier[READ], current[WRITE] | earlier[WRITE], current[ATOMIC] | earlier[ATOMIC]]
    }
}

#[inline(always)]
pub(super) fn opposing(touched: &[u64; 3], class: usize) -> u64 {
    touched[WRITE] | if class == READ { 0 } else { touched[READ] } | if class == ATOMIC { 0 } else { touched[ATOMIC] }
}

pub(super) const CELLS: usize = 64;

/// A cell is cleared when it is first used, since a walk down a column uses one in each page.
pub(super) struct Page {
    /// The spare one keeps the cells of a column out of one set of the processor's cache.
    cells: &'static mut [Cell; CELLS + 1],
    used: u64,
}

impl Page {
    #[inline(always)]
    pub fn cell(&mut self, index: usize) -> &mut Cell {
        if self.used >> index & 1 == 0 {
            (self.cells[index], self.used) = (Cell::default(), self.used | 1 << index);
        }
        &mut self.cells[index]
    }

    /// Takes in another core's page, and returns whether any conflict with its own. Unless `atomics_commute`, those do too.
    pub fn absorb(&mut self, other: &Page, atomics_commute: bool) -> bool {
        let mut overlap = 0;
        for index in bits(other.used as u32).chain(bits((other.used >> 32) as u32).map(|index| index + 32)) {
            let (mine, theirs) = (self.cell(index), other.cells[index].all());
            let touched = mine.all();
            overlap |= (0..3).fold(0, |all, class| all | opposing(&touched, class) & theirs[class]);
            overlap |= if atomics_commute { 0 } else { touched[ATOMIC] & theirs[ATOMIC] };
            mine.earlier = std::array::from_fn(|class| touched[class] | theirs[class]);
        }
        overlap != 0
    }
}

/// Pages outlive launches, since fresh memory costs more than clearing them.
static SPARE_PAGES: Mutex<Vec<Page>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(super) struct Pages {
    pub live: Vec<Page>,
    pub spare: Vec<Page>,
    /// Entries of `live` that belonged to objects which have been freed.
    pub vacant: Vec<usize>,
}

impl Pages {
    /// Gives the entry of a blank page.
    #[cold]
    pub fn add(&mut self) -> usize {
        let entry = self.vacant.pop().unwrap_or_else(|| {
            let page = self.take_spare();
            self.live.push(page);
            self.live.len() - 1
        });
        self.live[entry].used = 0;
        entry
    }

    fn take_spare(&mut self) -> Page {
        let batch = self.live.len().clamp(2, 64);
        if self.spare.is_empty() {
            let mut shared = SPARE_PAGES.lock().unwrap_or_else(PoisonError::into_inner);
            let kept = shared.len().saturating_sub(batch);
            self.spare.extend(shared.drain(kept..));
        }
        self.spare.pop().unwrap_or_else(|| {
            // A helper thread's heap grows by a system call for each allocation, which holds up the other cores too.
            let (first, others) = vec![[Cell::default(); CELLS + 1]; batch].leak().split_at_mut(1);
            self.spare.extend(others.iter_mut().map(|cells| Page { cells, used: 0 }));
            Page { cells: &mut first[0], used: 0 }
        })
    }

    pub fn clear(&mut self) {
        self.vacant.clear();
        self.spare.append(&mut self.live);
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.clear();
        if !self.spare.is_empty() {
            SPARE_PAGES.lock().unwrap_or_else(PoisonError::into_inner).append(&mut self.spare);
        }
    }
}
