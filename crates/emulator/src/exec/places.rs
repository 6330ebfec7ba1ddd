//! Finds the object that a pointer came from.

use super::Machine;
use super::block::storage;
use crate::address::{self, DEPTHS, SharedWindows, Window};
use crate::memory::Storage;
use crate::{Object, ObjectKind, Problem, Region, Target};
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(super) enum Home<'a> {
    Object(&'a Arc<Object>),
    Shared {
        rank: u32,
        variable: u32,
    },
    /// `start` is where the array is in each thread's local memory, if its frame is live.
    Local {
        array: u32,
        start: Option<u64>,
    },
    Params,
}

#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub home: Home<'a>,
    /// The address of its first byte.
    pub base: u64,
    pub size: u64,
}

/// Keeps a place's bytes at hand without borrowing the machine.
#[derive(Clone)]
pub(super) enum Held<'a> {
    Borrowed(&'a Storage),
    Counted(Rc<Storage>),
}

impl Deref for Held<'_> {
    type Target = Storage;

    #[inline]
    fn deref(&self) -> &Storage {
        match self {
            Held::Borrowed(storage) => storage,
            Held::Counted(storage) => storage,
        }
    }
}

impl<'a> Machine<'a> {
    /// With `shared`, the address is a 32-bit one in shared memory.
    #[inline(always)]
    pub(super) fn resolve(&self, address: u64, shared: bool) -> Option<Place<'a>> {
        if shared {
            return self.resolve_shared(address as u32, 0);
        }
        match address::window(address) {
            Window::Object(_) | Window::Other => {
                let object = self.context.memory.lookup(address)?;
                Some(Place { home: Home::Object(object), base: object.base(), size: object.size() })
            }
            Window::Shared => {
                self.resolve_shared(address.checked_sub(address::SHARED)?.try_into().ok()?, address::SHARED)
            }
            Window::Local { array, depth } => self.resolve_local(self.block.frame.id, array, depth),
            Window::Params => Some(Place {
                home: Home::Params,
                base: address::PARAMS,
                size: self.context.launch.arguments.len() as u64,
            }),
        }
    }

    #[inline(always)]
    fn resolve_shared(&self, address: u32, window: u64) -> Option<Place<'a>> {
        let windows = &self.program.windows;
        let tag =
            if windows.with_ranks { address >> SharedWindows::RANK_SHIFT << SharedWindows::RANK_SHIFT } else { 0 };
        let rank = (tag >> SharedWindows::RANK_SHIFT).checked_sub(1).unwrap_or(self.block.id.rank);
        let variable = windows.variable(address - tag)?;
        let size = self.block.cluster.shared.get(rank as usize)?.get(variable)?.len();
        Some(Place {
            home: Home::Shared { rank, variable: variable as u32 },
            base: window + u64::from(tag) + windows.base(variable),
            size,
        })
    }

    /// As a thread sees it that is in the frame `from`.
    pub(super) fn resolve_local(&self, from: u32, array: usize, depth: u32) -> Option<Place<'a>> {
        let layout = self.program.arrays.get(array)?;
        let mut frames = self.block.chain(from, 0).map(|(frame, _)| frame);
        let owner = frames.find(|frame| frame.depth % DEPTHS == depth && frame.index == layout.function);
        let home = Home::Local { array: array as u32, start: owner.map(|frame| frame.local_start + layout.offset) };
        Some(Place { home, base: address::frame_base(array, depth) + layout.offset, size: layout.bytes })
    }

    /// What forbids any such access to the place, wherever in it.
    #[inline(always)]
    pub(super) fn objection(&self, place: &Place, writes: bool) -> Option<Problem> {
        match place.home {
            Home::Object(object) if object.is_freed() => Some(Problem::Freed),
            Home::Object(object) if writes && object.kind() == ObjectKind::Constant => Some(Problem::ReadOnly),
            Home::Params if writes => Some(Problem::ReadOnly),
            Home::Local { start: None, .. } => Some(Problem::OutOfScope),
            Home::Shared { rank, .. } if self.block.cluster.ended.get() >> (rank % 32) & 1 == 1 => {
                Some(Problem::OutOfScope)
            }
            _ => None,
        }
    }

    /// For a local array, this is the local memory of all threads.
    #[inline(always)]
    pub(super) fn storage_of(&mut self, place: &Place<'a>) -> Held<'a> {
        match place.home {
            Home::Object(object) => Held::Borrowed(&object.storage),
            Home::Shared { rank, variable } => {
                Held::Counted(self.block.cluster.shared[rank as usize][variable as usize].clone())
            }
            Home::Local { .. } => Held::Counted(self.block.local.get_or_insert_with(|| Rc::new(storage(0))).clone()),
            Home::Params => Held::Counted(self.params_storage()),
        }
    }

    fn params_storage(&mut self) -> Rc<Storage> {
        let arguments = &self.context.launch.arguments;
        let filled = || {
            let params = storage(arguments.len() as u64);
            params.write(0, arguments);
            params.mark_written(0..params.len());
            Rc::new(params)
        };
        self.params.get_or_insert_with(filled).clone()
    }

    /// Where a lane's byte at `offset` in the place is within `storage_of`.
    #[inline]
    pub(super) fn stored_at(&self, place: &Place, lane: usize, offset: u64) -> u64 {
        let Home::Local { start, .. } = place.home else { return offset };
        let (offset, granule) = (start.unwrap_or(0) + offset, self.program.local_granule);
        (((offset >> granule) * self.geometry.warps() as u64 * 32 + lane as u64) << granule) + offset % (1 << granule)
    }

    pub(super) fn target(&self, place: &Place) -> Target {
        match place.home {
            Home::Object(object) => Target::Object(object.clone()),
            Home::Shared { variable, .. } => {
                let variable = &self.program.shared[variable as usize];
                Target::Shared { name: variable.name.clone(), bytes: place.size, dynamic: variable.bytes.is_none() }
            }
            Home::Local { array, .. } => {
                let layout = &self.program.arrays[array as usize];
                let source = self.program.functions[layout.function as usize].source;
                let function = self.context.launch.kernel.module.function(source).1.name.clone();
                Target::Local { function, frame_offset: layout.offset, bytes: layout.bytes, site: layout.site }
            }
            Home::Params => Target::Params { bytes: place.size },
        }
    }
}

pub(crate) fn identity_of(region: Region) -> u64 {
    match region {
        Region::Global(object) => {
            object.heap_origin().map_or(object.id(), |origin| 4 << 60 | u64::from(origin.stack[0].0))
        }
        Region::Shared { variable, .. } => 1 << 60 | u64::from(variable),
    }
}

impl<'a> Place<'a> {
    /// `None` for what only one thread can reach, or none can change.
    #[inline(always)]
    pub fn region(&self) -> Option<Region<'a>> {
        match self.home {
            Home::Object(object) => Some(Region::Global(object)),
            Home::Shared { rank, variable } => Some(Region::Shared { rank, variable }),
            Home::Local { .. } | Home::Params => None,
        }
    }

    /// Tells apart the storages of one block.
    pub fn storage_key(&self) -> u64 {
        match self.home {
            Home::Object(object) => object.id(),
            Home::Shared { rank, variable } => 1 << 60 | u64::from(rank) << 32 | u64::from(variable),
            Home::Local { .. } => 2 << 60,
            Home::Params => 3 << 60,
        }
    }

    /// Equal for what the source code treats as one array, such as the blocks from one `malloc` in a kernel.
    pub fn identity(&self) -> u64 {
        match self.home {
            Home::Object(object) => identity_of(Region::Global(object)),
            Home::Shared { rank, variable } => identity_of(Region::Shared { rank, variable }),
            Home::Local { array, .. } => 2 << 60 | u64::from(array),
            Home::Params => 3 << 60,
        }
    }
}
