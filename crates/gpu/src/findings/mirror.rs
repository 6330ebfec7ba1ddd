//! A launch on the emulator, over a copy of the device memory that it can reach.
//!
//! The emulator gives each object addresses of its own, so any 64 bits that point into a copied allocation are
//! changed to match. A number that only looks like a pointer can at worst keep a replay from reaching its fault.

use crate::allocations::{Held, Origin};
use crate::contexts::Context;
use crate::driver::{DEVICE_POINTER, get};
use crate::launches::Launch;
use crate::modules::Kernel;
use crate::state::State;
use emulator::{DeviceMemory, Object};
use model::{Allocation, HostCall};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// A launch that reaches more memory than this is not replayed.
const MOST_COPIED_BYTES: u64 = 2 << 30;
const PIECE_BYTES: u64 = 16 << 20;

pub fn emulated(kernel: &Kernel, memory: &mut DeviceMemory) -> Option<Arc<emulator::Kernel>> {
    emulator::Module::load(vec![kernel.module.original.clone()], &|_| None, memory).ok()?.kernel(&kernel.name)
}

pub struct Mirror<'a> {
    state: &'a State,
    extent: Range<u64>,
    pub memory: DeviceMemory,
    pub launch: emulator::Launch,
    pub call: HostCall,
    /// By address on the GPU.
    objects: FxHashMap<u64, Arc<Object>>,
    /// By address on the emulator, which is also their `base` here.
    pub allocations: FxHashMap<u64, Allocation>,
    /// Objects that have no contents yet, with their addresses on the GPU.
    empty: Vec<(u64, Arc<Object>)>,
}

impl<'a> Mirror<'a> {
    pub fn new(state: &'a State, launch: &Launch) -> Option<Self> {
        let mut memory = DeviceMemory::new();
        let kernel = emulated(&launch.kernel, &mut memory)?;
        let call = launch.call.clone().unwrap_or_default();
        let emulated = launch.shape.launch(kernel, Vec::new(), state.contexts.get(&launch.context)?.stack, &call);
        let ((objects, allocations, empty), extent) = (Default::default(), state.allocations.extent());
        let mut mirror = Mirror { state, extent, memory, launch: emulated, call, objects, allocations, empty };
        let module = Origin::Variable(launch.kernel.module.handle.address());
        for held in state.allocations.all().filter(|held| held.origin == module && held.context == launch.context) {
            let object = held.allocation.symbol.as_ref().and_then(|name| mirror.launch.kernel.module().variable(name));
            let is_data = held.allocation.symbol.as_ref().is_some_and(|name| launch.kernel.module.is_data(name));
            object.into_iter().for_each(|object| mirror.adopt(held, object, is_data));
        }
        let mut arguments = launch.arguments.clone();
        mirror.relocate(&mut arguments, launch.number);
        mirror.launch.arguments = arguments;
        mirror.call = mirror.call.clone().moved(|address| mirror.moved(address, launch.number));
        Some(mirror)
    }

    fn adopt(&mut self, held: &Held, object: Arc<Object>, to_fill: bool) {
        self.allocations.insert(object.base(), Allocation { base: object.base(), ..held.allocation.clone() });
        self.empty.extend(to_fill.then(|| (held.allocation.base, object.clone())));
        self.objects.insert(held.allocation.base, object);
    }

    /// The object that stands for the allocation in or beside which an address lies, and that one's start on the GPU.
    pub fn object_near(&mut self, address: u64, launch: u32) -> Option<(Arc<Object>, u64)> {
        let held = self.state.allocations.nearest_for(address, launch)?;
        let base = held.allocation.base;
        if !self.objects.contains_key(&base) {
            let object = self.memory.allocate(held.allocation.size)?;
            if held.freed_at <= launch {
                self.memory.free(&object);
            }
            // A graph's own memory may be gone again, and a copy would then take its address for the host's.
            let is_there = held.origin != Origin::Foreign || get!(cuPointerGetAttribute(DEVICE_POINTER, base)).is_ok();
            self.adopt(held, object, held.freed_at > launch && is_there);
        }
        Some((self.objects[&base].clone(), base))
    }

    fn moved(&mut self, address: u64, launch: u32) -> Option<u64> {
        let (object, base) = self.extent.contains(&address).then(|| self.object_near(address, launch))??;
        Some(object.base().wrapping_add(address.wrapping_sub(base)))
    }

    fn relocate(&mut self, bytes: &mut [u8], launch: u32) {
        for word in bytes.as_chunks_mut::<8>().0 {
            if let Some(moved) = self.moved(u64::from_le_bytes(*word), launch) {
                *word = moved.to_le_bytes();
            }
        }
    }

    /// Copies what the arguments and variables lead to, and says whether that was all of it.
    pub fn fill(&mut self, context: &Context, launch: u32) -> bool {
        let mut copied = 0;
        while let Some((address, object)) = self.empty.pop() {
            copied += object.size();
            for offset in (0..object.size()).step_by(PIECE_BYTES as usize) {
                let piece = (copied <= MOST_COPIED_BYTES)
                    .then(|| context.read(address + offset, PIECE_BYTES.min(object.size() - offset)));
                let Some(Ok(mut bytes)) = piece else { return false };
                self.relocate(&mut bytes, launch);
                object.write(offset, &bytes);
            }
        }
        true
    }
}
