//! Device memory: objects, the bytes behind them, and which of those have been written.

mod host_writes;
mod journal;
mod object;
mod snapshot;
mod storage;
mod table;
mod written;

pub use host_writes::mark_at;
pub(crate) use journal::{CHUNK_BITS, Journal};
pub use object::{HeapCall, HeapOrigin, Object, ObjectKind};
pub use snapshot::{Camera, Contents, Snapshot};
pub use storage::keep_freed_pages;
pub(crate) use storage::{Storage, host_has_mapped};
pub use table::DeviceMemory;
pub(crate) use table::Image;
pub use table::Start;
pub use written::push_runs;
