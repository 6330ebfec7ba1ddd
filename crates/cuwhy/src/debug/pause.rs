//! An editor's pause button. It is pressed on another thread than the one that waits for the program.

use report::debug::{Line, Request};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Clone, Default)]
pub struct PauseButton(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_pressed: bool,
    /// To the process whose reply is awaited.
    line: Option<Line>,
}

impl State {
    fn tell_process(&mut self) {
        if let (true, Some(line)) = (self.is_pressed, &mut self.line) {
            line.send(&Request::Pause);
        }
    }
}

impl PauseButton {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While host code runs no launch hears it, so it stays pressed for the next one.
    pub fn press(&self) {
        let mut state = self.state();
        state.is_pressed = true;
        state.tell_process();
    }

    pub fn release(&self) {
        self.state().is_pressed = false;
    }

    pub fn connect(&self, line: Option<Line>) {
        let mut state = self.state();
        state.line = line;
        state.tell_process();
    }
}
