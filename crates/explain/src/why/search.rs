//! Goes back through the history to the last write of an element.

use super::history::{CallWrite, Entry, Recorded, bits_in};
use super::study::{Block, Study};
use super::writes::{Spot, Write, Writes};
use super::{Element, Inquiry};
use emulator::{Control, Object, ObjectKind};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// A value whose writer is sought.
pub(super) struct Lead<'a> {
    pub element: Element,
    pub bits: Option<u64>,
    pub before: Before<'a>,
}

/// When it was seen.
pub(super) enum Before<'a> {
    Entry(usize),
    Moment { block: Rc<Block<'a>>, lane: u32, time: u64 },
}

pub(super) enum Writer<'a> {
    /// `block` is given if the writes were seen in its own build, so that their times are those of its replays.
    Kernel {
        study: Rc<Study<'a>>,
        writes: Box<Writes>,
        block: Option<Rc<Block<'a>>>,
    },
    /// With its place in the history.
    Call(usize, &'a CallWrite),
    /// The launch changed it, but with no store or atomic.
    Unseen(Rc<Study<'a>>),
    /// The search came to a launch that can no longer be run, or to the history's start.
    Forgotten(Option<&'a Recorded>),
    /// Of managed or pinned memory.
    HostCode,
    Initializer,
    Nobody,
}

/// The latest launch that wrote other elements of the buffer, and its writes on either side.
pub(super) type Nearest<'a> = (Rc<Study<'a>>, Vec<Write>);

pub(super) struct Search<'a> {
    pub inquiry: Inquiry<'a>,
    /// Those that an answer has come to. Each holds a copy of its memory.
    studies: RefCell<Vec<Rc<Study<'a>>>>,
}

impl<'a> Search<'a> {
    pub fn new(inquiry: Inquiry<'a>) -> Self {
        Search { inquiry, studies: RefCell::default() }
    }

    pub fn writer(&self, lead: &Lead<'a>) -> (Writer<'a>, Option<Nearest<'a>>) {
        let Element { address, number, .. } = lead.element;
        let spot = Spot { address, size: number.bytes(), object: self.inquiry.object_at(address) };
        let end = match &lead.before {
            Before::Entry(index) => *index,
            Before::Moment { block, lane, time } => match within_launch(block, &spot, *lane, *time) {
                Some(writer) => return (writer, None),
                None => block.study.index,
            },
        };
        let mut nearest = None;
        let writer = match &spot.object {
            Some(object) => self.among_entries(end, lead, (&spot, object), &mut nearest),
            None => Writer::Nobody,
        };
        (writer, nearest)
    }

    fn among_entries(
        &self,
        end: usize,
        lead: &Lead,
        (spot, object): (&Spot, &Arc<Object>),
        nearest: &mut Option<Nearest<'a>>,
    ) -> Writer<'a> {
        let (history, offset) = (self.inquiry.history, spot.address.wrapping_sub(object.base()));
        let mut fruitless: Vec<&Recorded> = Vec::new();
        for (index, entry) in history.entries.iter().enumerate().take(end).rev() {
            match entry {
                Entry::Call(write)
                    if write.object == object.id() && write.ranges.iter().any(|own| own.contains(&offset)) =>
                {
                    return Writer::Call(index, write);
                }
                Entry::Launch(recorded) if recorded.may_write(object) => {
                    if fruitless.iter().any(|other| stores_alike(other, recorded)) {
                        continue;
                    }
                    let known = self.studies.borrow().iter().find(|own| own.index == index).cloned();
                    let Some(study) = known.or_else(|| Study::open(self.inquiry, index)) else {
                        return Writer::Forgotten(Some(recorded));
                    };
                    if let Some(writer) = in_launch(&study, lead, (spot, object), nearest) {
                        self.studies.borrow_mut().push(study);
                        return writer;
                    }
                    fruitless.push(recorded);
                }
                _ => {}
            }
        }
        match object.kind() {
            _ if history.has_lost_entries => Writer::Forgotten(None),
            ObjectKind::Variable | ObjectKind::Constant => Writer::Initializer,
            _ if object.is_host_visible() && lead.bits.is_some() => Writer::HostCode,
            _ => Writer::Nobody,
        }
    }
}

/// Whether two launches must have stored to the same addresses.
fn stores_alike(one: &Recorded, other: &Recorded) -> bool {
    let (one, other) = (&one.launch, &other.launch);
    Arc::ptr_eq(&one.kernel, &other.kernel)
        && !one.kernel.is_steered_by_data()
        && (one.grid, one.block, &one.arguments) == (other.grid, other.block, &other.arguments)
}

fn in_launch<'a>(
    study: &Rc<Study<'a>>,
    lead: &Lead,
    (spot, object): (&Spot, &Arc<Object>),
    nearest: &mut Option<Nearest<'a>>,
) -> Option<Writer<'a>> {
    let (mut timeline, control) = (study.timeline.borrow_mut(), Control::default());
    let offset = spot.address.wrapping_sub(object.base());
    let held =
        |memory: &emulator::DeviceMemory| bits_in(memory.lookup(spot.address)?, offset..offset + u64::from(spot.size));
    let (mut writes, turns) = (Writes::new(spot.clone()), timeline.turns());
    let before = timeline.seek(0, &control).ok().and_then(held);
    let ran_through = timeline.play(0..turns, &mut writes, &control).is_ok();
    let expected = if writes.last.is_some() { writes.bits } else { before };
    let after = if ran_through { timeline.seek(turns, &control).ok().and_then(held) } else { expected };
    // Floating-point atomics on several cores may have added in another order.
    if object.is_host_visible() && lead.bits.is_some() && after != lead.bits && writes.additions.is_none() {
        return Some(Writer::HostCode);
    } else if after != expected {
        return Some(Writer::Unseen(study.clone()));
    } else if writes.last.is_some() {
        return Some(Writer::Kernel { study: study.clone(), writes: writes.into(), block: None });
    }
    let sides: Vec<Write> = writes.below.into_iter().chain(writes.above).collect();
    if nearest.is_none() && !sides.is_empty() {
        *nearest = Some((study.clone(), sides));
    }
    None
}

fn within_launch<'a>(block: &Rc<Block<'a>>, spot: &Spot, lane: u32, time: u64) -> Option<Writer<'a>> {
    let study = &block.study;
    if spot.object.as_ref().is_some_and(|object| !study.recorded.may_write(object)) {
        return None;
    }
    let mut writes = Writes::new(spot.clone());
    block.add_writes(&mut writes, lane, time);
    let turn = study.timeline.borrow().turn_of(block.index);
    let is_settled = writes.last.is_some() && writes.additions.as_ref().is_none_or(|all| all.follow_a_store);
    if spot.object.is_some() && !is_settled && turn > 0 {
        writes = Writes::new(spot.clone());
        let _ = study.timeline.borrow_mut().play(0..turn, &mut writes, &Control::default());
        block.add_writes(&mut writes, lane, time);
    }
    writes.last.is_some().then(|| Writer::Kernel {
        study: study.clone(),
        writes: writes.into(),
        block: Some(block.clone()),
    })
}
