//! All that has written device memory, in order, with what it takes to run each launch again.

use super::Element;
use crate::numbers::little_endian;
use emulator::{Camera, Contents, DeviceMemory, Launch, Object, Snapshot};
use model::{HostCall, Operation, Tensor};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// Beyond these the oldest are forgotten, and an answer that needs them says so.
const MOST_ENTRIES: usize = 1 << 16;
const MOST_SNAPSHOT_BYTES: u64 = 1 << 30;

pub(super) struct Recorded {
    pub launch: Launch,
    pub call: HostCall,
    /// From 1.
    pub number: u64,
    /// `None` once it has been forgotten.
    pub start: Option<Snapshot>,
    /// The ids of the objects that it stored to. `None` until it has run.
    written: Option<Vec<u64>>,
}

impl Recorded {
    pub fn may_write(&self, object: &Object) -> bool {
        self.written.as_ref().is_none_or(|ids| ids.contains(&object.id()))
    }
}

/// A copy, a memset, an operator or a library's call.
pub(super) struct CallWrite {
    pub object: u64,
    pub ranges: Vec<Range<u64>>,
    pub operation: Operation,
    /// For a copy within the device: the same bytes, in the same order.
    pub source: Option<(Arc<Object>, Vec<Range<u64>>)>,
}

impl CallWrite {
    /// The address that the byte at `offset` was copied from.
    pub fn source_of(&self, offset: u64) -> Option<u64> {
        let (object, ranges) = self.source.as_ref()?;
        let mut before: u64 = self.ranges.iter().map(|own| offset.clamp(own.start, own.end) - own.start).sum();
        ranges.iter().find_map(|range| match before.checked_sub(range.end - range.start) {
            Some(rest) => {
                before = rest;
                None
            }
            None => Some(object.base() + range.start + before),
        })
    }
}

pub(super) enum Entry {
    Launch(Recorded),
    Call(CallWrite),
    /// What an object held when it was freed.
    Freed(u64, Option<Arc<Contents>>),
}

#[derive(Default)]
pub struct History {
    pub(super) entries: VecDeque<Entry>,
    pub(super) has_lost_entries: bool,
    pub launches: u64,
    /// What a script's variables last held.
    pub(super) variables: Vec<(String, Tensor)>,
    /// The entries before it hold no memory any more.
    emptied: usize,
    camera: Camera,
}

impl History {
    pub fn before_launch(&mut self, launch: &Launch, call: &HostCall, memory: &DeviceMemory) {
        let mut start = Snapshot::default();
        self.camera.add_launch(&mut start, launch, memory);
        self.launches += 1;
        let (launch, call, number) = (launch.clone(), call.clone(), self.launches);
        self.push(Entry::Launch(Recorded { launch, call, number, start: Some(start), written: None }));
    }

    pub fn after_launch(&mut self, written: impl Iterator<Item = u64>) {
        if let Some(Entry::Launch(recorded)) = self.entries.back_mut() {
            recorded.written = Some(written.collect());
        }
    }

    pub fn note_write(
        &mut self,
        (object, ranges): (&Object, Vec<Range<u64>>),
        operation: Operation,
        source: Option<(Arc<Object>, Vec<Range<u64>>)>,
    ) {
        self.push(Entry::Call(CallWrite { object: object.id(), ranges, operation, source }));
    }

    /// A script frees many temporaries, so of its objects only those are kept that a launch could reach.
    pub fn before_free(&mut self, object: &Arc<Object>, is_scripts: bool, memory: &DeviceMemory) {
        if !is_scripts || self.camera.has_seen(object) {
            let contents = self.camera.copy(object, memory);
            self.push(Entry::Freed(object.id(), Some(contents)));
        }
    }

    pub fn note_variable(&mut self, name: &str, tensor: Tensor) {
        self.variables.retain(|(own, _)| own != name);
        self.variables.push((name.into(), tensor));
    }

    fn push(&mut self, entry: Entry) {
        while self.camera.held_bytes() > MOST_SNAPSHOT_BYTES && self.emptied < self.entries.len() {
            match &mut self.entries[self.emptied] {
                Entry::Launch(recorded) => recorded.start = None,
                Entry::Freed(_, contents) => *contents = None,
                Entry::Call(_) => {}
            }
            self.emptied += 1;
        }
        if self.entries.len() == MOST_ENTRIES {
            self.entries.pop_front();
            (self.has_lost_entries, self.emptied) = (true, self.emptied.saturating_sub(1));
        }
        self.entries.push_back(entry);
    }

    /// The latest first, each with its place among the entries.
    pub(super) fn recorded_launches(&self) -> impl Iterator<Item = (usize, &Recorded)> {
        self.entries.iter().enumerate().rev().filter_map(|(index, entry)| match entry {
            Entry::Launch(recorded) => Some((index, recorded)),
            _ => None,
        })
    }

    pub(super) fn latest_launch(&self) -> Option<usize> {
        Some(self.recorded_launches().next()?.0)
    }

    /// The memory that the latest launch started from.
    pub fn latest_start(&self) -> Option<&Snapshot> {
        self.recorded_launches().next()?.1.start.as_ref()
    }

    pub(super) fn has_kernel_written(&self, object: &Object) -> bool {
        self.recorded_launches().any(|(_, recorded)| recorded.may_write(object))
    }

    /// What an element holds now, or held when it was freed. `None` if that is not known, or it is unwritten.
    pub(super) fn latest_bits(&self, object: &Object, element: &Element) -> Option<u64> {
        let start = element.address - object.base();
        let range = start..start + u64::from(element.number.bytes());
        if !object.is_freed() {
            return bits_in(object, range);
        }
        self.entries.iter().rev().find_map(|entry| match entry {
            Entry::Freed(id, Some(contents)) if *id == object.id() => {
                Some(little_endian(&contents.read(range.clone())?))
            }
            _ => None,
        })
    }
}

/// Up to 8 bytes, if they are there and have been written.
pub(super) fn bits_in(object: &Object, range: Range<u64>) -> Option<u64> {
    let is_there = !object.is_freed() && range.end <= object.size() && object.unwritten(range.clone()).is_empty();
    let mut bytes = vec![0; (range.end - range.start) as usize];
    is_there.then(|| object.read(range.start, &mut bytes)).map(|()| little_endian(&bytes))
}
