//! Device memory: objects, the bytes behind them, and which of those have been written.

mod host_writes;
mod journal;
mod object;
mod storage;
mod table;

pub use host_writes::mark_at;
pub(crate) use journal::Journal;
pub use object::{HeapOrigin, Object, ObjectKind};
pub(crate) use storage::{Storage, host_has_mapped};
pub use storage::{keep_freed_pages, push_runs};
pub use table::DeviceMemory;
pub(crate) use table::Image;
pub use table::Start;
