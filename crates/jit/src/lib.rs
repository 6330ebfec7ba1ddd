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
