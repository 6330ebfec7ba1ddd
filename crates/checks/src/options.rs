//! What a launch is to be checked for, and what comes of that.

use emulator::{AccessKind, Object, Outcome, SiteId};
use report::{Check, Checks};
use std::ops::Range;
use std::sync::Arc;

/// Bad memory accesses and deadlocks are always found, since a launch cannot run on without knowing of them.
#[derive(Clone, Copy, Default)]
pub struct Options {
    pub checks: Checks,
    pub seed: u64,
    pub footprint: Footprinted,
    /// It must be possible to play the launch back, whatever the checks.
    pub journal: bool,
    /// The launch may start before the one that it follows has ended.
    pub starts_early: bool,
    /// No shortcut is taken.
    pub exact: bool,
    pub trial: Option<emulator::Trial>,
}

/// The objects of which the bytes that a launch touches are wanted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Footprinted {
    #[default]
    Nothing,
    HostVisible,
    Everything,
}

impl Options {
    pub fn has(&self, check: Check) -> bool {
        self.checks.contains(check)
    }
}

pub struct Checked {
    pub outcome: Outcome,
    /// Empty unless asked for.
    pub footprint: Vec<Touched>,
    /// The part of it that comes before a block waits for the launch before, if this one starts early.
    pub early_footprint: Vec<Touched>,
    /// In a trial: the bytes of shared memory that were read, and those that were written.
    pub shared_reach: u64,
}

/// The bytes of an object that a launch accessed in one way, in order, and one site that did so.
pub struct Touched {
    pub object: Arc<Object>,
    pub kind: AccessKind,
    pub site: SiteId,
    /// Some of the accesses were volatile or atomic.
    pub strong: bool,
    pub ranges: Vec<Range<u64>>,
}
