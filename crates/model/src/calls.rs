//! Where the program called CUDA from.

use crate::Passed;
use std::hash::{Hash, Hasher};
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
    /// The frames that `script` finds behind the `native` stack, or else that itself.
    pub fn new(native: Arc<[u64]>, script: impl FnOnce(&[u64]) -> Option<Arc<[ScriptFrame]>>) -> Self {
        script(&native).map_or(HostStack::Native(native), HostStack::Script)
    }
}

impl Default for HostStack {
    fn default() -> Self {
        HostStack::Native(Arc::new([]))
    }
}

/// The file, line and function.
pub type ScriptFrame = (String, u32, String);

/// One call of the CUDA API, or one operator of PyTorch's. Two are equal if they are made from the same place.
#[derive(Clone, Debug, Default)]
pub struct HostCall {
    /// The function as the user spells it, such as `cudaMemcpyAsync`.
    pub api: &'static str,
    pub stack: HostStack,
    /// For a launch whose arguments a script has described.
    pub passed: Option<Arc<Passed>>,
}

impl HostCall {
    pub fn new(api: &'static str, stack: HostStack) -> Self {
        HostCall { api, stack, passed: None }
    }

    /// See [`Passed::moved`].
    pub fn moved(&self, place_of: impl FnMut(u64) -> Option<u64>) -> Self {
        HostCall { passed: self.passed.as_ref().map(|passed| Arc::new(passed.moved(place_of))), ..self.clone() }
    }
}

impl PartialEq for HostCall {
    fn eq(&self, other: &Self) -> bool {
        self.api == other.api && self.stack == other.stack
    }
}

impl Eq for HostCall {}

impl Hash for HostCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.api, &self.stack).hash(state);
    }
}
