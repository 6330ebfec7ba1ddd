//! Runs PTX kernels on the CPU, a whole block at a time in vector registers.
//!
//! It stops bad accesses and hangs itself, since it cannot run without knowing of them, and it follows unwritten
//! values through registers. Anything else, such as a race, is left to an [`Observer`].

mod address;
mod code;
mod collect;
mod control;
mod cores;
mod exec;
mod fault;
mod gpu;
mod lanes;
mod launch;
mod lower;
mod memory;
mod native;
mod observer;
mod playback;
mod shortcut;
mod trace;

pub use address::is_device_address;
pub use code::{Kernel, Module, Order, Scope, Site, SiteId, Strength, is_toolkit_header};
pub use control::Control;
pub use exec::SuspectWords;
pub use fault::*;
pub use gpu::Gpu;
pub use lanes::{Geometry, LaneSet, Layout, Pattern, Stripe, bits, vector_backend};
pub use launch::*;
pub use memory::{DeviceMemory, HeapOrigin, Object, ObjectKind, Start, keep_freed_pages, mark_at, push_runs};
pub use observer::*;
pub use playback::{Checkpoint, Pause, Playback};
pub use shortcut::{Shortcut, ShortcutCounts};
pub use trace::*;
