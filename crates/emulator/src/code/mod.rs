//! Modules and kernels, and the lowered form in which they run.

mod asynchronous;
mod kernel;
mod module;
mod numeric;
mod op;

pub(crate) use asynchronous::*;
pub(crate) use kernel::{Function, LocalArray, Program, Root, SharedVariable, SiteInfo, is_library_header};
pub use kernel::{Kernel, Site, SiteId, is_toolkit_header};
pub use module::Module;
pub(crate) use module::{Symbol, literal_bits};
pub(crate) use numeric::{FloatOp, Numeric};
pub(crate) use op::*;
pub use op::{Order, Scope, Strength};
