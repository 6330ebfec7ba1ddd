//! What is kept of each launch, in case it turns out to have faulted.

use crate::modules::Kernel;
use model::HostCall;
use runtime::Shape;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::sync::Arc;

/// More than the driver lets wait in its queues. A fault is noticed at the next launch after it happens.
const REMEMBERED: usize = 1 << 14;
/// Launches in graphs may run at any time, but a program can make any number of them.
const REMEMBERED_IN_GRAPHS: usize = 1 << 18;

#[derive(Clone)]
pub struct Launch {
    pub number: u32,
    pub kernel: Arc<Kernel>,
    pub shape: Shape,
    pub arguments: Vec<u8>,
    pub context: u64,
    pub call: Option<HostCall>,
    /// The user has not filtered it out.
    pub heard: bool,
    /// It is in a graph, to run any number of times.
    pub is_node: bool,
    /// For a node: the objects that its arguments pointed into.
    pub given: Vec<instrument::device::Object>,
    /// The launch of the graph before which its node was given this number.
    pub graph: Option<HostCall>,
}

#[derive(Default)]
pub struct Launches {
    started: u32,
    pub by_number: FxHashMap<u32, Launch>,
    /// The numbers of direct launches, and of those in graphs, oldest first.
    ages: [VecDeque<u32>; 2],
}

impl Launches {
    pub fn next_number(&self) -> u32 {
        self.started + 1
    }

    /// Numbers stay below [`instrument::device::Object::LIVE`].
    pub fn take_number(&mut self) -> u32 {
        self.started = self.next_number() % (u32::MAX - 1);
        self.started
    }

    pub fn file(&mut self, launch: Launch) {
        let ages = &mut self.ages[usize::from(launch.is_node)];
        if ages.len() == if launch.is_node { REMEMBERED_IN_GRAPHS } else { REMEMBERED } {
            ages.pop_front().map(|oldest| self.by_number.remove(&oldest));
        }
        ages.push_back(launch.number);
        self.by_number.insert(launch.number, launch);
    }
}
