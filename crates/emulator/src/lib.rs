//! Runs PTX kernels on the CPU, a whole block at a time in vector registers.
//!
//! It stops bad accesses and hangs itself, since it cannot run without knowing of them, and it follows unwritten
//! values through registers. Anything else, such as a race, is left to an [`Observer`].

mod address;
mod code;
mod collect;
mod control;
mod cores;
mod course;
mod exec;
mod fault;
mod gang;
mod gpu;
mod lanes;
mod launch;
mod lower;
mod memory;
mod native;
mod numbers;
mod observer;
mod playback;
mod sample;
mod shortcut;
mod timeline;
mod trace;

pub use address::is_device_address;
pub use code::{Kernel, Module, Order, Scope, Site, SiteId, Strength, is_toolkit_header};
pub use control::Control;
pub use course::Course;
pub use exec::{Anchor, NextAccess, Paused, SuspectWords, Unreadable};
pub use fault::*;
pub use gang::Gang;
pub use gpu::Gpu;
pub use lanes::{Brick, Formula, Geometry, HalfWarp, LaneSet, Layout, Pattern, Stripe, bits, vector_backend, words_of};
pub use launch::*;
pub use memory::{
    Camera, Contents, DeviceMemory, HeapCall, HeapOrigin, Object, ObjectKind, Snapshot, Start, keep_freed_pages,
    mark_at, push_runs,
};
pub use numbers::{Calculation, Doubts, Followed, MarkedNumber, OriginId, Trail, Turn};
pub use observer::*;
pub use playback::Playback;
pub use sample::{KnownFaults, Sample, Sampling};
pub use shortcut::{Shortcut, ShortcutCounts};
pub use timeline::Timeline;
pub use trace::*;
