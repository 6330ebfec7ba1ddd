//! Ways to run blocks faster than by interpreting them. None of them reports anything.
//!
//! Each first proves that no check could object, without any effect, or else undoes what it did. The interpreter then
//! takes the block or loop as if nothing had been tried.
//!
//! | Module | What it skips | Why that is sound |
//! |---|---|---|
//! | `plan`, `follow` | control flow and shared-memory checks of a block | its branches and addresses are proved equal to those of a block that passed |
//! | `stretch` | that proof for each block | addresses are affine in the block's number, so the two ends bound the rest |
//! | `loops` | interpreting a loop without barriers or atomics | each access stays in a window that is in bounds and written |
//! | `walks` | telling the observer of each of that loop's accesses | it is told of the same bytes afterwards, and doubts any that two threads share |
//! | `waivers` | telling the observer of plain reads | it has said that it need not know |
//! | `tallies` | locking for atomic sums | unused additions commute, and are handed in before any other access |

pub(super) mod follow;
mod loops;
pub(super) mod plan;
pub(super) mod stretch;
mod strides;
mod tallies;
mod waivers;
mod walks;

/// What the shortcuts of one core remember.
#[derive(Default)]
pub(super) struct Fast<'a> {
    pub recorder: Option<Box<plan::Recorder>>,
    /// For `Access::congruent`.
    pub congruent: bool,
    /// A verdict of the observer has depended on the values stored, which may differ in the next block.
    pub judged_by_value: bool,
    pub strides: strides::Strides,
    pub tallies: tallies::Tallies<'a>,
    pub waivers: waivers::Waivers<'a>,
    pub native: loops::NativeLoops<'a>,
}
