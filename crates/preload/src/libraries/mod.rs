//! NVIDIA's closed libraries. The common calls of cuBLAS, cuFFT and cuRAND are done here, and all others that would
//! compute are refused by name. The program still links with the real libraries, whose entry points are redirected.

/// Exports each function under a name that may be a `concat!`. The body's CUDA errors become the library's own.
macro_rules! library_api {
    ($library:expr; $($name:expr => ($runtime:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => { $(
        const _: () = {
            #[allow(unsafe_code, clippy::too_many_arguments)]
            #[unsafe(export_name = $name)]
            extern "C" fn call($($parameter: $type),*) -> runtime::Status {
                const ENTRY: $crate::session::Entry = $crate::session::Entry::named($name);
                $library.enter(&ENTRY, &|$runtime| $body)
            }
        };
    )* };
}

mod blas;
mod blas_arguments;
mod blas_handles;
mod closed;
mod fft;
mod gemm;
mod matmul;
mod matmul_descriptors;
mod random;

pub use closed::{LIBRARIES, refusals};

use crate::session::{self, Entry};
use runtime::{Handle, Result, Runtime, Status};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

pub struct Library {
    pub name: &'static str,
    /// What its functions' names start with, as does its file's after `lib`.
    pub prefix: &'static str,
    /// The function that makes a handle, which tells that the library is linked in.
    pub creator: &'static str,
    /// Its number and name for each CUDA error that the bodies use. The last serves for any other.
    statuses: &'static [(Status, u32, &'static str)],
}

/// What the bodies fail with for a handle or descriptor that is not live.
const BAD_HANDLE: Status = Status::INITIALIZATION;

impl Library {
    fn enter(&self, entry: &Entry, body: &dyn Fn(&mut Runtime) -> Result) -> Status {
        session::call(entry, &|runtime| {
            runtime.require_device().and_then(|()| body(runtime)).map_err(|failure| {
                let known = self.statuses.iter().find(|(own, ..)| *own == failure.status);
                let (_, number, name) = known.unwrap_or(&self.statuses[self.statuses.len() - 1]);
                failure.renamed(Status(*number), name)
            })
        })
    }

    /// Whether a symbol is one of its public functions.
    pub fn has(&self, symbol: &[u8]) -> bool {
        let rest = symbol.strip_prefix(self.prefix.as_bytes());
        rest.is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_uppercase))
    }
}

/// A library's objects of one kind, by handle.
struct Objects<T> {
    noun: &'static str,
    entries: Mutex<BTreeMap<Handle, T>>,
}

impl<T> Objects<T> {
    const fn new(noun: &'static str) -> Self {
        Objects { noun, entries: Mutex::new(BTreeMap::new()) }
    }

    fn put(&self, handle: Handle, entry: T) -> Handle {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner).insert(handle, entry);
        handle
    }

    fn add(&self, entry: T) -> Result<Handle> {
        Ok(self.put(runtime::fresh_handle(), entry))
    }

    fn missing(&self, handle: Handle) -> runtime::Failure {
        let state = if handle == 0 { "is null" } else { "has been destroyed, or was never created" };
        BAD_HANDLE.because(format!("the {} {state}", self.noun))
    }

    fn with<R>(&self, handle: Handle, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        work(
            self.entries
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .get_mut(&handle)
                .ok_or_else(|| self.missing(handle))?,
        )
    }

    fn get(&self, handle: Handle) -> Result<T>
    where
        T: Clone,
    {
        self.with(handle, |entry| Ok(entry.clone()))
    }

    fn remove(&self, handle: Handle) -> Result {
        let removed = self.entries.lock().unwrap_or_else(PoisonError::into_inner).remove(&handle);
        removed.map(drop).ok_or_else(|| self.missing(handle))
    }
}

fn require(holds: bool, reason: &str) -> Result {
    Status::INVALID_VALUE.unless(holds, reason)
}
