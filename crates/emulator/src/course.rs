//! What decides the accesses of a launch whose branches and addresses do not depend on memory.

use crate::{DeviceMemory, Launch};

/// In launches of one kernel with equal courses, each thread touches the same bytes between the same synchronizations.
#[derive(PartialEq, Eq, Hash)]
pub struct Course {
    shape: ([u32; 3], [u32; 3], u32),
    arguments: Vec<u8>,
    /// By id. An address of the host's may belong to another object next time.
    objects: Vec<u64>,
}

impl Course {
    /// `None` if another launch with these arguments could do something else.
    pub fn of(launch: &Launch, memory: &DeviceMemory) -> Option<Self> {
        let program = &launch.kernel.program;
        if program.steered_by_data || program.varies || program.follows_pointers || launch.is_serial() {
            return None;
        }
        let steering = program.steering_arguments.iter().filter_map(|bytes| launch.arguments.get(bytes.clone()));
        Some(Self {
            shape: (launch.grid, launch.block, launch.dynamic_shared),
            arguments: steering.flatten().copied().collect(),
            objects: launch.kernel.expected_accesses(&launch.arguments, memory).iter().map(|(id, ..)| *id).collect(),
        })
    }
}
