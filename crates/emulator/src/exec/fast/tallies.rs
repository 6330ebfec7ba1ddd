//! Sums that a core keeps to itself, so that cores which add to the same counters do not wait for each other.
//!
//! Only additions whose results go unused are held back. They commute, and any other access of the same core to the
//! object first hands them in, so no thread can tell.

use crate::Object;
use crate::memory::Storage;
use std::rc::Rc;

/// A tally costs a pass over its object.
const LARGEST_OBJECT: u64 = 16 << 10;
const MAX_TALLIES: usize = 8;

struct Tally<'a> {
    object: &'a Object,
    /// Of each counter.
    bytes: u32,
    /// `None` once handed in. The object is then updated directly.
    sums: Option<Rc<Storage>>,
}

#[derive(Default)]
pub(in crate::exec) struct Tallies<'a>(Vec<Tally<'a>>);

impl Tally<'_> {
    fn hand_in(&mut self) {
        let Some(sums) = self.sums.take() else { return };
        let (_exclusive, storage, bytes) = (self.object.atomics.lock(), &self.object.storage, self.bytes);
        for offset in (0..sums.len() / u64::from(bytes)).map(|counter| counter * u64::from(bytes)) {
            let sum = sums.get(offset, bytes);
            if sum != 0 {
                storage.put(offset, bytes, storage.get(offset, bytes).wrapping_add(sum));
            }
        }
    }
}

impl<'a> Tallies<'a> {
    /// What to add to in place of the object, if anything.
    pub fn sums_for(&mut self, object: &'a Object, bytes: u32) -> Option<Rc<Storage>> {
        if let Some(tally) = self.0.iter().find(|tally| tally.object.id() == object.id()) {
            return tally.sums.clone().filter(|_| tally.bytes == bytes);
        }
        if object.size() > LARGEST_OBJECT || object.is_host_visible() || self.0.len() == MAX_TALLIES {
            return None;
        }
        let sums = Rc::new(Storage::new(object.size())?);
        self.0.push(Tally { object, bytes, sums: Some(sums.clone()) });
        Some(sums)
    }

    /// Call it before any other access to the object.
    #[inline]
    pub fn hand_in(&mut self, object: &Object) {
        self.0.iter_mut().filter(|tally| tally.object.id() == object.id()).for_each(Tally::hand_in);
    }

    pub fn hand_in_all(&mut self) {
        self.0.iter_mut().for_each(Tally::hand_in);
    }
}
