//! The API call that a finding is about.

use crate::draft::Locator;
use crate::host::Frames;
use crate::source::Expr;

/// The call that a finding is about.
pub struct Call<'a> {
    pub locator: Locator<'a>,
    pub api: &'static str,
    pub frames: Frames,
    /// For a replay of the launch that wrote what the call is about.
    pub device: Option<(&'a dyn crate::Process, &'a dyn crate::chain::Lend)>,
}

impl Call<'_> {
    pub fn argument(&self, position: usize) -> Option<&Expr> {
        self.frames
            .call()
            .filter(|call| call.call().is_some_and(|(name, _)| name.starts_with("cu")))
            .and(self.frames.argument(position))
    }

    /// An argument, or else the whole call.
    pub fn location_of(&self, position: usize) -> Option<report::Location> {
        self.argument(position).map(|argument| argument.span.location()).or_else(|| self.frames.location())
    }
}
