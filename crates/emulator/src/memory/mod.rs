//! Device memory: objects, the bytes behind them, and which of those have been written.

mod host_writes;
mod journal;
mod object;
mod pages;
mod snapshot;
mod storage;
mod table;
mod undo;
mod written;

pub use host_writes::mark_at;
pub(crate) use journal::{CHUNK_BITS, Journal};
pub use object::{HeapCall, HeapOrigin, Object, ObjectKind};
pub(crate) use pages::host_has_mapped;
pub use pages::keep_freed_pages;
pub use snapshot::{Camera, Contents, Snapshot};
pub(crate) use storage::Storage;
pub use table::DeviceMemory;
pub(crate) use table::Image;
pub use table::Start;
pub use written::push_runs;
