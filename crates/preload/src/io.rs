//! Opens the watched pages that a system call needs.

use crate::session;
use runtime::Touch;
use std::ops::Range;

pub struct SystemCalls;

impl process::io::Guard for SystemCalls {
    fn is_active(&self) -> bool {
        session::existing().is_some_and(|session| session.watch.is_active())
    }

    fn access(&self, mut buffers: Vec<Range<u64>>, writes: bool, call: &mut dyn FnMut()) {
        let Some(session) = session::existing() else { return call() };
        let stack = crate::signals::interrupted_stack;
        buffers.retain(|buffer| session.watch.touch(buffer.clone(), writes, &stack) == Touch::Step);
        crate::signals::report_races(session);
        call();
        buffers.into_iter().for_each(|buffer| session.watch.restore(buffer));
    }

    fn with_all_open(&self, call: &mut dyn FnMut()) {
        if let Some(session) = session::existing().filter(|_| !session::is_in_runtime()) {
            session.watch.with_all_open(call);
        }
    }
}
