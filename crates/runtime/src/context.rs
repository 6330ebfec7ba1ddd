//! The driver API's contexts. Those of one device share its streams, modules and errors, and each owns its memory.

use crate::handles::Table;
use crate::{Handle, Result, Runtime, Status};
use rustc_hash::FxHashMap;

pub struct DriverContext {
    pub device: usize,
    pub flags: u32,
    /// How often a primary context is retained.
    pub users: u32,
}

pub(crate) struct Contexts {
    table: Table<DriverContext>,
    primary: FxHashMap<usize, Handle>,
    /// By thread: what is under its current context.
    pushed: FxHashMap<u64, Vec<Handle>>,
    /// The devices on which the runtime API holds the primary context.
    held_by_runtime: Vec<usize>,
    initialized: bool,
}

impl Default for Contexts {
    fn default() -> Self {
        let (primary, pushed, held_by_runtime) = Default::default();
        let table = Table::failing_with("context", Status::INVALID_CONTEXT);
        Contexts { table, primary, pushed, held_by_runtime, initialized: false }
    }
}

impl Runtime {
    pub fn initialize_driver(&mut self) {
        self.contexts.initialized = true;
    }

    pub fn is_driver_initialized(&self) -> bool {
        self.contexts.initialized
    }

    /// The runtime API makes its device's primary context current, unless another of that device is.
    pub fn follow_device(&mut self) {
        let device = self.thread.device;
        if self.contexts.table.entries.get(&self.thread.context).is_none_or(|context| context.device != device) {
            self.contexts.initialized = true;
            self.thread.context = self.primary_context(device);
        }
        if !self.contexts.held_by_runtime.contains(&device) && self.thread.context == self.primary_context(device) {
            self.contexts.held_by_runtime.push(device);
            self.retain_primary_context(device);
        }
    }

    pub fn primary_context(&mut self, device: usize) -> Handle {
        let Contexts { table, primary, .. } = &mut self.contexts;
        *primary.entry(device).or_insert_with(|| table.add(DriverContext { device, flags: 0, users: 0 }))
    }

    pub fn retain_primary_context(&mut self, device: usize) -> Handle {
        let handle = self.primary_context(device);
        self.contexts.table.entries.entry(handle).and_modify(|context| context.users += 1);
        handle
    }

    pub fn release_primary_context(&mut self, device: usize) -> Result {
        let handle = self.primary_context(device);
        let users = &mut self.context(handle)?.users;
        Status::INVALID_CONTEXT.unless(*users > 0, "the primary context is released more often than it is retained")?;
        *users -= 1;
        if *users == 0 { self.clear_context(handle) } else { Ok(()) }
    }

    pub fn context(&mut self, context: Handle) -> Result<&mut DriverContext> {
        self.contexts.table.get_mut(context)
    }

    /// The thread's current context.
    pub fn current_context(&mut self) -> Result<&mut DriverContext> {
        let reason = "this thread has no current context; call `cuCtxSetCurrent` or `cuCtxCreate` first";
        Status::INVALID_CONTEXT.unless(self.thread.context != 0, reason)?;
        let destroyed = |_| Status::CONTEXT_DESTROYED.because("this thread's current context has been destroyed");
        self.context(self.thread.context).map_err(destroyed)
    }

    /// The current context if it is of `device`, and else the primary one.
    pub fn context_on(&mut self, device: usize) -> Handle {
        let is_current = self.current_context().is_ok_and(|context| context.device == device);
        if is_current { self.thread.context } else { self.primary_context(device) }
    }

    pub fn create_context(&mut self, device: usize, flags: u32) -> Result<Handle> {
        crate::status::check_flags(flags, 0xff)?;
        if self.contexts.table.entries.values().any(|other| other.device == device && other.users > 0) {
            self.note_blind_spot(checks::BlindSpot::SeveralContexts);
        }
        let context = self.contexts.table.add(DriverContext { device, flags, users: 1 });
        self.push_context(context).map(|()| context)
    }

    pub fn destroy_context(&mut self, context: Handle) -> Result {
        let is_primary = self.contexts.primary.values().any(|primary| *primary == context);
        Status::INVALID_CONTEXT.unless(!is_primary, "a primary context is released, not destroyed")?;
        self.clear_context(context)?;
        self.contexts.table.remove(context)?;
        if self.thread.context == context { self.pop_context().map(drop) } else { Ok(()) }
    }

    /// Frees what a context holds, which is then no leak.
    pub fn clear_context(&mut self, context: Handle) -> Result {
        let device = self.context(context)?.device;
        let mut others = self.contexts.table.entries.iter().filter(|(other, _)| **other != context);
        if others.any(|(_, other)| other.device == device && other.users > 0) {
            let _ = self.wait_for_device(device);
            self.release_all(|record| record.context == context);
        } else {
            self.on_device(device, Self::reset_device);
        }
        Ok(())
    }

    /// Does `work` as if `device` were the current one.
    pub fn on_device<T>(&mut self, device: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let own = std::mem::replace(&mut self.thread.device, device);
        let result = work(self);
        self.thread.device = own;
        result
    }

    /// Replaces the current context. A null one pops it.
    pub fn set_context(&mut self, context: Handle) -> Result {
        if context == 0 {
            return if self.thread.context == 0 { Ok(()) } else { self.pop_context().map(drop) };
        }
        (self.thread.device, self.thread.context) = (self.context(context)?.device, context);
        Ok(())
    }

    pub fn push_context(&mut self, context: Handle) -> Result {
        let below = self.thread.context;
        self.context(context)?;
        self.contexts.pushed.entry(self.thread.id).or_default().push(below);
        self.set_context(context)
    }

    pub fn pop_context(&mut self) -> Result<Handle> {
        Status::INVALID_CONTEXT.unless(self.thread.context != 0, "this thread has no context to pop")?;
        let below = self.contexts.pushed.get_mut(&self.thread.id).and_then(Vec::pop).unwrap_or(0);
        self.thread.device = self.contexts.table.entries.get(&below).map_or(0, |context| context.device);
        Ok(std::mem::replace(&mut self.thread.context, below))
    }
}
