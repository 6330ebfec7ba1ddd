//! Parts that a program carves from one allocation, or from dynamic shared memory.
//!
//! A part starts wherever the program passes or derives a pointer, and ends where the next starts. Nothing declares
//! those bounds, so `ledger` decides whether an access across one looks like a mistake or like a wider view.

mod global;
mod ledger;
mod shared;
mod wording;

pub use global::{Allocations, Observed};
pub use shared::Shared;
pub use wording::{explain, explain_use};

use emulator::{AccessKind, Fault, FaultKind, Objected, Pattern, Reason, SiteId, Target, ThreadId, TouchedBytes};
use report::Location;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// What the program calls a part.
#[derive(Clone, Debug, Default)]
pub struct Name {
    pub text: Option<String>,
    /// It is a variable or a member, and no sum.
    pub is_variable: bool,
    /// It is the variable that holds the whole.
    pub is_whole: bool,
    /// Where it is computed.
    pub place: Option<Location>,
    /// The same, in a kernel.
    pub site: Option<SiteId>,
}

/// An access through one part that has run into the next.
#[derive(Clone, Debug)]
pub struct Overrun {
    pub bounds: Range<u64>,
    /// The end of all such accesses.
    pub end: u64,
    pub names: [Name; 2],
    /// The kernel was given the part's length.
    pub is_sized: bool,
    /// What it overwrote is read afterwards, or it only reads.
    pub matters: bool,
    /// The part's own data lay there before the other's did.
    pub was_overwritten: bool,
    /// Threads race on those bytes, which no wider view explains.
    pub is_raced: bool,
}

impl Reason for Overrun {}

pub fn of(fault: &Fault) -> Option<(&Overrun, &TouchedBytes)> {
    let FaultKind::Objected(objected) = &fault.kind else { return None };
    (&*objected.reason as &dyn Any).downcast_ref().zip(objected.bytes.as_ref())
}

/// The same fault, now that a race is known to follow from it.
pub fn with_race(fault: &Fault) -> Fault {
    let mut fault = fault.clone();
    if let Some(overrun) = of(&fault).map(|(overrun, _)| Overrun { is_raced: true, ..overrun.clone() })
        && let FaultKind::Objected(objected) = &mut fault.kind
    {
        objected.reason = Arc::new(overrun);
    }
    fault
}

/// One thread's access to the first byte of a part.
#[derive(Clone, Copy)]
struct Witness {
    site: SiteId,
    thread: ThreadId,
    kind: AccessKind,
    offset: u64,
    size: u32,
}

impl Witness {
    fn find(access: &emulator::Access, block: u64, byte: u64) -> Option<Witness> {
        let (pattern, size): (&Pattern, _) = (access.pattern, access.pattern.size());
        let lane = pattern.lanes().iter().find(|&lane| byte.wrapping_sub(pattern.offset(lane)) < size.into())?;
        let thread = ThreadId { block, thread: lane as u32 };
        Some(Witness { site: access.site, thread, kind: access.kind, offset: pattern.offset(lane), size })
    }

    fn fault(self, target: Target, overrun: Overrun) -> Fault {
        let bytes = Some(TouchedBytes { kind: self.kind, target, offset: self.offset, size: self.size });
        let kind = FaultKind::Objected(Objected { reason: Arc::new(overrun), bytes, other: None });
        Fault { kind, stack: vec![self.site], thread: self.thread, spread: Default::default() }
    }
}

/// Equal for the copies that the compiler makes of one access.
fn code_of(kernel: &emulator::Kernel, id: SiteId) -> u64 {
    let site = kernel.site(id);
    let place = site.instruction.location.and_then(|at| site.function.locations.get(at as usize));
    place.map_or(id.0.into(), |own| {
        1 << 63 | u64::from(own.file) << 48 | u64::from(own.line) << 16 | u64::from(own.column)
    })
}
