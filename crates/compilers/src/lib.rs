//! Makes NVRTC and nvJitLink hand over PTX with line information, where a program asks them for machine code.
//!
//! Every call that loads a cubin also takes PTX, so the program need not know. A library that links this crate exports
//! some of their functions, and should answer `dlsym` with [`stand_in`].

pub mod image;
mod linker;
mod nvrtc;
mod real;

pub use real::stand_in;

use report::Settings;
use std::sync::LazyLock;

/// `None` in a process that cuwhy did not start, where every call is passed on as it is.
static SETTINGS: LazyLock<Option<&Settings>> = LazyLock::new(|| process::run::reporter().map(|it| it.settings()));
/// The limit on registers among a compiler's or linker's options, as ptxas spells it. PTX does not carry it.
fn register_limit<'a>(options: impl IntoIterator<Item = &'a std::ffi::CStr>) -> String {
    let mut options = options.into_iter().flat_map(|option| option.to_str());
    let limit = options.find_map(|option| option.trim_start_matches('-').strip_prefix("maxrregcount="));
    limit.map(|limit| format!("--maxrregcount={limit}")).unwrap_or_default()
}
