//! Ways to run blocks faster than by interpreting them. None of them reports anything.
//!
//! Each first proves that no check could object, without any effect, or else undoes what it did. The interpreter then
//! takes the block or loop as if nothing had been tried.
//!
//! | Module | What it skips | Why that is sound |
//! |---|---|---|
//! | `plan`, `follow` | control flow and shared-memory checks of a block | its branches and addresses are proved equal to those of a block that passed |
//! | `stretch` | that proof for each block | addresses are affine in the block's number, so the two ends bound the rest |
//! | `loops` | interpreting a loop that writes only registers and local arrays | each access stays in a window that is in bounds, written and unwatched |
//! | `tallies` | locking for atomic sums | unused additions commute, and are handed in before any other access |

pub(super) mod follow;
mod loops;
pub(super) mod plan;
pub(super) mod stretch;
mod tallies;

/// What the shortcuts of one core remember.
#[derive(Default)]
pub(super) struct Fast<'a> {
    pub recorder: Option<Box<plan::Recorder>>,
    /// For `Access::congruent`.
    pub congruent: bool,
    /// A verdict of the observer has depended on the values stored, which may differ in the next block.
    pub judged_by_value: bool,
    pub tallies: tallies::Tallies<'a>,
    pub native: loops::NativeLoops<'a>,
}
