//! Where the program called CUDA from.

use std::sync::Arc;

/// The host calls that led to an API call, innermost first. Frames of cuwhy itself may be left in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HostStack {
    /// Return addresses in this process. For a faulting instruction, give its address plus one.
    Native(Arc<[u64]>),
    /// Frames of an interpreter. Those of installed packages may be left in.
    Script(Arc<[ScriptFrame]>),
}

impl HostStack {
    /// The files, lines and functions that `script` finds behind the `native` stack, or else that itself.
    pub fn new(native: Arc<[u64]>, script: impl FnOnce(&[u64]) -> Option<Vec<(String, u32, String)>>) -> Self {
        let frame = |(file, line, function)| ScriptFrame { file, line, function };
        script(&native)
            .map_or(HostStack::Native(native), |frames| HostStack::Script(frames.into_iter().map(frame).collect()))
    }
}

impl Default for HostStack {
    fn default() -> Self {
        HostStack::Native(Arc::new([]))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ScriptFrame {
    pub file: String,
    pub line: u32,
    pub function: String,
}

/// One call of the CUDA API.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HostCall {
    /// The function as the user spells it, such as `cudaMemcpyAsync`.
    pub api: &'static str,
    pub stack: HostStack,
}
