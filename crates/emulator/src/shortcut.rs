//! The ways in which a launch can be run or judged faster than by its plain meaning, and how often each was taken.
//!
//! No shortcut may change memory or findings. An exact run takes none, and the tests hold the two against each other.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortcut {
    /// Blocks run on several cores at once.
    Cores,
    /// Thread indexes are kept as a formula, so that one range check serves a whole access.
    Affine,
    /// A block follows the recorded run of another.
    Plan,
    /// Many blocks are proved to fit a plan at once.
    Stretch,
    /// The observers let the blocks of a stretch run unseen.
    UnseenBlocks,
    NativeLoop,
    /// A native loop tells the observers afterwards which bytes it has touched.
    LoggedLoop,
    /// The threads of a native loop run one at a time, each in objects of its own.
    OwnWindows,
    /// Several small blocks run as one.
    Gang,
    /// A fault that a sample has shown is not looked for again.
    Sample,
    /// The observers let reads go unseen.
    Waiver,
    /// A core keeps its additions to a counter to itself.
    Tally,
    /// An access is not tracked, since the kernel's code suggests that nothing conflicts with it.
    Guess,
    /// Blocks are told apart by the boxes that they keep to.
    Territory,
    /// Blocks are told apart by bitmaps.
    Bitmap,
    /// The accesses of a loop enter the bitmaps as one.
    RowWalk,
    /// A block's accesses since its last barrier are compared as patterns.
    Epoch,
    /// They are compared in a table of who has used each word.
    Owners,
    /// An access repeats one that the block has made since it last synchronized.
    Echo,
    /// Stores of one value, or reads whose warning is known, are taken for atomics.
    Mark,
    /// An object that is only written has no race if no byte is written twice.
    WrittenOnce,
    /// A grid's barrier ends all history.
    GridPhase,
    /// A launch repeats the accesses of one that had no race.
    Precedent,
}

impl Shortcut {
    pub const ALL: [Shortcut; 23] = {
        use Shortcut::*;
        [
            Cores,
            Affine,
            Plan,
            Stretch,
            UnseenBlocks,
            NativeLoop,
            LoggedLoop,
            OwnWindows,
            Gang,
            Sample,
            Waiver,
            Tally,
            Guess,
            Territory,
            Bitmap,
            RowWalk,
            Epoch,
            Owners,
            Echo,
            Mark,
            WrittenOnce,
            GridPhase,
            Precedent,
        ]
    };
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShortcutCounts([u64; Shortcut::ALL.len()]);

impl ShortcutCounts {
    #[inline(always)]
    pub fn note(&mut self, shortcut: Shortcut) {
        self.0[shortcut as usize] += 1;
    }

    pub fn of(&self, shortcut: Shortcut) -> u64 {
        self.0[shortcut as usize]
    }
}

impl std::ops::AddAssign for ShortcutCounts {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}
