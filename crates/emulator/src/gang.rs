//! Runs several small blocks as one, since each operation has a cost of its own however few threads are at it.
//!
//! Blocks without barriers or shared memory cannot tell. To observers a gang is a block whose threads are never ordered
//! across its members, so they doubt whatever they would doubt between blocks. A gang reports nothing: the members of one
//! that had a fault are played back on their own.

use crate::code::{Code, Intrinsic, Op, Special};
use crate::lanes::Affine;
use crate::{Launch, ThreadId};
use std::ops::Range;

/// With more, the registers outgrow the processor's first cache.
const THREADS: u32 = 256;
const FEWEST_MEMBERS: u32 = 4;
/// Fewer would not keep the cores busy, or gain anything worth the risk of a second run.
const FEWEST_GANGS: u32 = 32;

/// Blocks of one row, which follow each other along the grid's x axis.
#[derive(Clone, Copy)]
pub struct Gang {
    members: u32,
    /// Of a member.
    width: u32,
    /// The grid's own width.
    blocks: u32,
}

/// What an operation needs of the block that it runs in.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Dependence {
    #[default]
    Nothing,
    WholeWarps,
    OwnBlock,
}

impl Dependence {
    pub fn of(op: &Op) -> Self {
        use Special::*;
        match op.code {
            Code::Special(Thread(_) | BlockShape(_) | Block(_) | GridShape(_)) => Self::Nothing,
            Code::Special(Lane | LaneMask { .. } | ActiveMask) | Code::Collective(_) | Code::Matrix(..) => {
                Self::WholeWarps
            }
            Code::Intrinsic(Intrinsic::AssertFail) => Self::Nothing,
            Code::Special(_)
            | Code::Intrinsic(_)
            | Code::Barrier(_)
            | Code::Asynchronous(_)
            | Code::GatherWarpgroup => Self::OwnBlock,
            Code::ClusterArrive { .. } | Code::ClusterOpen | Code::AwaitPrimary => Self::OwnBlock,
            // An atomic of a block's scope must not pass for one that covers the gang.
            _ if op.code.memory().is_some_and(|memory| memory.order.scope != crate::Scope::Device) => Self::OwnBlock,
            _ => Self::Nothing,
        }
    }
}

impl Gang {
    pub fn of(launch: &Launch) -> Option<Self> {
        let (program, [width, height, depth]) = (&launch.kernel.program, launch.block);
        let members = THREADS / width;
        let allowed = if width % 32 == 0 { Dependence::WholeWarps } else { Dependence::Nothing };
        let is_possible = program.dependence <= allowed && program.shared.is_empty() && !launch.is_serial();
        let is_worthwhile = members >= FEWEST_MEMBERS && launch.grid[0] >= members * FEWEST_GANGS;
        (is_possible && is_worthwhile && height * depth == 1 && launch.chosen.is_none()).then_some(Self {
            members,
            width,
            blocks: launch.grid[0],
        })
    }

    /// The launch as observers see it, with a block for each gang.
    pub fn launch(self, plain: &Launch) -> Launch {
        let block = if self.width == 1 { [self.members, 1, 1] } else { [self.width, self.members, 1] };
        Launch { grid: [self.in_row(), plain.grid[1], plain.grid[2]], block, ..plain.clone() }
    }

    fn in_row(self) -> u32 {
        self.blocks.div_ceil(self.members)
    }

    pub(crate) fn size(self) -> u64 {
        self.members.into()
    }

    /// How many gangs of a row have all their members.
    pub(crate) fn whole_in_row(self) -> u32 {
        self.blocks / self.members
    }

    /// Of the gang at this place in its row.
    pub(crate) fn threads_at(self, x: u32) -> usize {
        ((self.blocks - x * self.members).min(self.members) * self.width) as usize
    }

    /// The numbers of a gang's blocks.
    pub(crate) fn members_of(self, gang: u64) -> Range<u64> {
        let (row, x) = (gang / u64::from(self.in_row()), gang % u64::from(self.in_row()));
        let first = row * u64::from(self.blocks) + x * self.size();
        first..first + self.threads_at(x as u32) as u64 / u64::from(self.width)
    }

    pub(crate) fn plain_thread(self, ThreadId { block, thread }: ThreadId) -> ThreadId {
        ThreadId { block: self.members_of(block).start + u64::from(thread / self.width), thread: thread % self.width }
    }

    /// A special register as the members see it, if that differs from the gang's own. `x` is the gang's place in its row.
    #[inline]
    pub(crate) fn special(self, special: Special, x: u32) -> Option<Affine> {
        let is_lone = self.width == 1;
        let value = match special {
            Special::Block(0) => {
                return Some(Affine { base: (x * self.members).into(), ..Affine::axis((!is_lone).into()) });
            }
            Special::Thread(axis) if axis > 0 || is_lone => 0,
            Special::BlockShape(axis) => [self.width, 1, 1][axis],
            Special::GridShape(0) => self.blocks,
            _ => return None,
        };
        Some(Affine::uniform(value.into()))
    }
}
