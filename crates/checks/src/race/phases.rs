//! Sees where a grid's barrier divides a cooperative launch, so that the screen can forget what came before it.
//!
//! One thread of each block counts the block in at the grid's workspace, between two barriers of the block, and reads the
//! count until all are in. A block that touches global memory at any other point of that is left to the exact detector.

use emulator::{Access, AccessKind};

/// Where one block is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Passage {
    /// It has touched global memory since its last barrier.
    Working,
    #[default]
    Gathered,
    /// It is counted in to end this phase.
    Arrived(u64),
    /// Its first thread has seen that phase end.
    Released,
}

pub(super) enum Verdict {
    Fine,
    PhaseEnded,
    Irregular,
}

pub(super) struct Phases {
    blocks: u64,
    arrivals: u64,
}

impl Passage {
    pub fn pass_barrier(&mut self) {
        if !matches!(self, Passage::Arrived(_)) {
            *self = Passage::Gathered;
        }
    }
}

impl Phases {
    pub fn new(blocks: u64) -> Self {
        Self { blocks, arrivals: 0 }
    }

    /// Takes in a block's access to global memory.
    pub fn note(&mut self, passage: &mut Passage, access: &Access, is_to_workspace: bool) -> Verdict {
        let (phase, is_single) = (self.arrivals / self.blocks, access.pattern.lanes().count() == 1);
        match (*passage, is_to_workspace, access.kind) {
            (Passage::Working | Passage::Gathered, false, _) => *passage = Passage::Working,
            (Passage::Gathered, true, AccessKind::Atomic) if is_single => {
                (*passage, self.arrivals) = (Passage::Arrived(phase), self.arrivals + 1);
                if self.arrivals / self.blocks > phase {
                    return Verdict::PhaseEnded;
                }
            }
            (Passage::Arrived(own), true, AccessKind::Read) if own < phase => *passage = Passage::Released,
            (_, true, AccessKind::Read) => {}
            _ => return Verdict::Irregular,
        }
        Verdict::Fine
    }
}
