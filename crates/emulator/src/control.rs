//! How a running launch is watched and stopped from outside.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Control<'a> {
    pub interrupt: &'a AtomicBool,
    pub blocks_done: &'a AtomicU64,
}

/// For a launch that nobody watches.
impl Default for Control<'_> {
    fn default() -> Self {
        static NEVER: AtomicBool = AtomicBool::new(false);
        static UNREAD: AtomicU64 = AtomicU64::new(0);
        Self { interrupt: &NEVER, blocks_done: &UNREAD }
    }
}

impl Control<'_> {
    /// Gives `run` a control that interrupts it after `limit`.
    pub fn within<T>(limit: Duration, run: impl FnOnce(&Control) -> T) -> T {
        let interrupt = &AtomicBool::new(false);
        let (running, ended) = std::sync::mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let _ = ended.recv_timeout(limit);
                interrupt.store(true, Relaxed);
            });
            let _running = running;
            run(&Control { interrupt, ..Control::default() })
        })
    }
}
