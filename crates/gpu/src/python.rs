//! What cuwhy's Python package calls, through ctypes.
#![allow(unsafe_code)]

use crate::indexes::Indexing;
use crate::{lifetime, peek};
use model::{HostCall, HostStack, Passed, Words};
use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_TENSORS: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What the script has passed to the launches that this thread is making.
    static PASSED: RefCell<Option<Arc<Passed>>> = const { RefCell::new(None) };
}

/// Whether the process has imported PyTorch.
pub fn has_tensors() -> bool {
    HAS_TENSORS.load(Relaxed)
}

pub fn passed() -> Option<Arc<Passed>> {
    PASSED.try_with(|passed| passed.borrow().clone()).ok().flatten()
}

/// Inductor launches the kernels that it has written from C++, so the script does not say that they are Triton's.
pub fn described(mut launch: HostCall, kernel: &str) -> HostCall {
    if launch.passed.is_none() && has_tensors() && kernel.starts_with("triton_") {
        launch.passed = Some(Arc::new(Passed { is_triton: true, arguments: Vec::new() }));
    }
    launch
}

/// The address of the next word.
struct Request(u64);

impl Words for Request {
    type Error = Infallible;

    fn word(&mut self) -> Result<u64, Infallible> {
        self.0 += 8;
        Ok(peek::word(self.0 - 8))
    }

    fn name(&mut self) -> Result<&'static str, Infallible> {
        self.word().map(process::python_setup::named)
    }
}

impl Request {
    fn indexing(&mut self) -> Result<(u64, Indexing), Infallible> {
        let call = HostCall::new(self.name()?, HostStack::Script(process::python::frames().unwrap_or_default()));
        let (stream, indexes, indexed, axis) = (self.word()?, self.tensor()?, self.tensor()?, self.word()?);
        let [least, size, ignored] = [self.word()?, self.word()?, self.word()?].map(u64::cast_signed);
        Ok((stream, Indexing { call, indexes, indexed, axis, allowed: least..size, ignored }))
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuwhy_expect_pytorch() {
    HAS_TENSORS.store(true, Relaxed);
}

/// The first word names the call.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_describe_launches(words: u64) -> runtime::Status {
    let Ok(passed) = Request(words + 8).passed();
    PASSED.set(passed.map(Arc::new));
    runtime::Status::SUCCESS
}

/// The words are the operator, its stream, and then an [`Indexing`]. A failure here only leaves an assertion unexplained.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_screen_indexes(words: u64) {
    let Ok((stream, indexing)) = Request(words).indexing();
    lifetime::with_state(|state| _ = state.screen_indexes(indexing, stream));
}

/// After a test, so that its findings are its own.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_catch_up() {
    lifetime::with_state(|state| state.collect_everywhere(false));
}

/// Between two tests. The checks end a thread before it harms the context, so later kernels can run.
#[unsafe(no_mangle)]
extern "C" fn cuwhy_recover() {
    lifetime::with_state(|state| state.contexts.values_mut().for_each(|context| context.sticky = None));
}
