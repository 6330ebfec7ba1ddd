//! Finds a write again, as an event in a replay of its thread.

use super::Element;
use super::study::{Block, Study};
use super::writes::Write;
use crate::chain::{Replay, Value};
use std::rc::Rc;

/// Two builds that fuse other products differ by no more than this share, unless their terms cancel.
const ROUNDING: f64 = 1e-3;

/// A write, in a replay of its thread.
pub(super) struct Store<'a> {
    pub block: Rc<Block<'a>>,
    pub replay: Rc<Replay>,
    pub event: usize,
    /// What this build stores, if it rounds differently.
    pub rounded: Option<u64>,
}

/// Finds a write again in the `-G` build if that stores the same, and else in the code that ran. `seen_in` is the
/// block in whose build it was seen, and `bits` is what it stored or added.
pub(super) fn locate<'a>(
    study: &Rc<Study<'a>>,
    write: &Write,
    seen_in: Option<&Rc<Block<'a>>>,
    element: &Element,
    bits: Option<u64>,
) -> Option<Store<'a>> {
    let number = element.number;
    let in_block = |block: Rc<Block<'a>>, time: Option<u64>| {
        let replay = block.thread(write.thread.thread)?;
        let given = |event: usize| Value::stored(&replay, event, element.address)?.bits(number);
        let is_close = |event: &usize| match given(*event).zip(bits) {
            Some((own, real)) if own != real => {
                number.is_float() && (number.real(own) - number.real(real)).abs() <= ROUNDING * number.magnitude(real)
            }
            _ => true,
        };
        let mut stores = replay.stores_to(element.address, replay.events.len());
        let event = match time {
            Some(time) => stores.find(|&event| replay.events[event].time <= time),
            None if write.is_atomic => stores.find(is_close),
            None => stores.next().filter(is_close),
        }?;
        let rounded = given(event).filter(|own| time.is_none() && bits.is_some_and(|real| real != *own));
        drop(stores);
        Some(Store { block, replay, event, rounded })
    };
    if let Some(block) = seen_in.filter(|block| block.index == write.thread.block) {
        return in_block(block.clone(), Some(write.time));
    }
    let mut builds = study.twin.iter().chain([study.launch()]);
    builds.find_map(|build| in_block(Block::new(study, build.clone(), write.thread.block), None))
}
