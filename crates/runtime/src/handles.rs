//! Handles are numbers that are never used twice, so a stale or invented one is told from a live one.

use crate::{Failure, Result, Status};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub type Handle = u64;

const FIRST: Handle = 0x00c0_da00_0000;
const STEP: Handle = 16;
static NEXT: AtomicU64 = AtomicU64::new(FIRST);

pub fn fresh() -> Handle {
    NEXT.fetch_add(STEP, Relaxed)
}

pub(crate) struct Table<T> {
    noun: &'static str,
    status: Status,
    pub entries: FxHashMap<Handle, T>,
}

impl<T> Table<T> {
    pub fn new(noun: &'static str) -> Self {
        Self::failing_with(noun, Status::INVALID_HANDLE)
    }

    pub fn failing_with(noun: &'static str, status: Status) -> Self {
        Table { noun, status, entries: FxHashMap::default() }
    }

    pub fn add(&mut self, entry: T) -> Handle {
        let handle = fresh();
        self.entries.insert(handle, entry);
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<&T> {
        self.entries.get(&handle).ok_or_else(|| missing(self.noun, self.status, handle))
    }

    pub fn get_mut(&mut self, handle: Handle) -> Result<&mut T> {
        self.entries.get_mut(&handle).ok_or_else(|| missing(self.noun, self.status, handle))
    }

    pub fn remove(&mut self, handle: Handle) -> Result<T> {
        self.entries.remove(&handle).ok_or_else(|| missing(self.noun, self.status, handle))
    }
}

fn missing(noun: &str, status: Status, handle: Handle) -> Failure {
    let issued = (FIRST..NEXT.load(Relaxed)).contains(&handle) && handle.is_multiple_of(STEP);
    status.because(match handle {
        0 => format!("the {noun} is null"),
        _ if issued => format!("the {noun} has been destroyed"),
        _ => format!("the {noun}, {handle:#x}, was never created"),
    })
}
