//! The memory that CUDA knows, and who wrote it.

use crate::{HostCall, HostStack};
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Device,
    Managed,
    Pinned,
    /// A `__device__` variable.
    Variable,
    Constant,
}

/// What the host may do with a page that it shares with the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Open,
    ReadOnly,
    Closed,
}

/// A piece of memory that CUDA knows, and what has happened to it.
#[derive(Clone, Debug)]
pub struct Allocation {
    /// The address that the program sees.
    pub base: u64,
    pub size: u64,
    pub kind: MemoryKind,
    /// The PTX name of a variable.
    pub symbol: Option<String>,
    /// `None` for a variable.
    pub allocated: Option<HostCall>,
    pub freed: Option<HostCall>,
    /// The latest writes, oldest first. Add to it with [`Allocation::record`].
    pub writes: Vec<Write>,
    /// What a script has it as. That is looked up only for a finding.
    pub variable: Option<Box<crate::NamedTensor>>,
}

impl Allocation {
    const KEPT_WRITES: usize = 16;

    pub fn new(base: u64, size: u64, kind: MemoryKind, allocated: Option<HostCall>) -> Self {
        Allocation { base, size, kind, symbol: None, allocated, freed: None, writes: Vec::new(), variable: None }
    }

    /// Notes a write. A repeat from the same place replaces its forerunner, and only the latest few are kept.
    pub fn record(&mut self, write: Write) {
        self.writes.retain(|old| old.call != write.call || old.range != write.range);
        if self.writes.len() == Self::KEPT_WRITES {
            self.writes.remove(0);
        }
        self.writes.push(write);
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    /// The copy, memset or launch.
    pub call: HostCall,
    /// From the start of the allocation. A kernel's is the whole allocation, unless more is known.
    pub range: Range<u64>,
    pub by: Writer,
}

#[derive(Clone, Debug)]
pub enum Writer {
    CopyFromHost,
    CopyFromDevice,
    /// A copy from this allocation, of which some bytes had never been written.
    CopyOfUnwritten(Arc<Allocation>),
    Memset,
    /// One of PyTorch's, or a library's call.
    Operator,
    Kernel(Store),
}

/// One of the instructions by which a launch wrote to an allocation.
#[derive(Clone)]
pub struct Store {
    pub launch: Arc<emulator::Launch>,
    pub site: emulator::SiteId,
}

impl std::fmt::Debug for Store {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:?}", self.launch.kernel.name(), self.site)
    }
}

/// A place in a kernel.
#[derive(Clone)]
pub struct DeviceCode {
    pub kernel: Arc<emulator::Kernel>,
    pub site: emulator::SiteId,
}

impl std::fmt::Debug for DeviceCode {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} at {:?}", self.kernel.name(), self.site)
    }
}

/// What an address given to the API turned out to be.
#[derive(Clone, Debug)]
pub enum Pointer {
    Null,
    /// In or near an allocation, which may be freed.
    Known {
        allocation: Allocation,
        offset: i64,
    },
    /// Ordinary host memory, with the `malloc` block that it is in, if known.
    Host {
        address: u64,
        block: Option<HostBlock>,
    },
    /// The host's stand-in for the variable of this PTX name.
    StandIn(String),
    Wild(u64),
}

#[derive(Clone, Debug)]
pub struct HostBlock {
    pub base: u64,
    pub size: u64,
    /// Without it, the source text is searched for the allocation.
    pub allocated: Option<HostStack>,
}

impl Pointer {
    pub fn is_on_device(&self) -> bool {
        matches!(self, Pointer::Known { allocation, .. } if allocation.kind != MemoryKind::Pinned)
    }
}

/// A part of a memory pool, which the program has registered with NVTX.
#[derive(Clone, Debug)]
pub struct Region {
    /// Its addresses.
    pub bytes: Range<u64>,
    pub name: Option<String>,
    pub registered: HostCall,
}
