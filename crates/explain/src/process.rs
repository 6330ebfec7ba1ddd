//! What an explanation may ask of the process that it is about.

use model::{Allocation, HostCall};
use std::sync::Arc;

/// What the runtime knows of the process. It is asked only while a finding is being written.
pub trait Process {
    /// The allocation or variable that starts at `base`, live or freed.
    fn allocation(&self, base: u64) -> Option<Allocation>;

    /// The PTX name of the `__device__` or `__constant__` variable whose host stand-in holds `address`.
    fn variable_behind(&self, address: u64) -> Option<String>;

    /// The call that encoded the tensor maps which carry this number.
    fn tensor_map_origin(&self, _number: u64) -> Option<HostCall> {
        None
    }

    /// The region of a pool that the program has described with NVTX.
    fn region(&self, _address: u64) -> Option<model::Region> {
        None
    }

    /// The same kernel from a `-G` build (see `Module::twin`), if one can be had.
    fn debug_twin(
        &self,
        _kernel: &Arc<emulator::Kernel>,
        _memory: &mut emulator::DeviceMemory,
    ) -> Option<Arc<emulator::Kernel>> {
        None
    }
}

/// A launch that has just run, or is about to.
#[derive(Clone, Copy)]
pub struct LaunchContext<'a> {
    pub launch: &'a emulator::Launch,
    /// The host's launch; for a launch from device code, that of its ancestor.
    pub call: &'a HostCall,
    pub refused_malloc: Option<&'a emulator::RefusedMalloc>,
    /// The emulator's memory, before any later launch or copy. Without it there is no replay, so no value chain.
    pub memory: Option<&'a dyn crate::chain::Lend>,
    /// The launch of the graph that it is a node of.
    pub graph: Option<&'a HostCall>,
    /// Its device, if there are several.
    pub device: Option<usize>,
    pub process: &'a dyn Process,
}
