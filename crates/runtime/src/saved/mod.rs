//! A launch as a file, which opens without the program and without a GPU. `docs/gpu.md` describes the format.

mod open;
mod save;

pub use save::save_launch;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::Range;

/// The file's first line, which ends in the version.
const SIGNATURE: &str = "cuwhy launch ";
const VERSION: u32 = 1;
const MOST_HEADER_BYTES: u64 = 256 << 20;
const MOST_DATA_BYTES: u64 = 4 << 30;

/// The second line. The bytes of each object that is not freed follow it, in order.
#[derive(Serialize, Deserialize)]
struct Header {
    kernel: String,
    grid: [u32; 3],
    block: [u32; 3],
    cluster: [u32; 3],
    dynamic_shared: u32,
    cooperative: bool,
    stack_limit: u64,
    arguments: Vec<u8>,
    call: Call,
    passed: Option<Passed>,
    ptx: Vec<String>,
    /// That of the `-G` build, if there is one.
    debug_ptx: Vec<String>,
    /// The text of the user's files, by path.
    sources: BTreeMap<String, String>,
    objects: Vec<Object>,
}

#[derive(Serialize, Deserialize)]
struct Call {
    api: String,
    /// The file and line.
    place: Option<(String, u32)>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    /// What pointers to it hold.
    address: u64,
    size: u64,
    /// The name of a variable of the module.
    symbol: Option<String>,
    allocated: Option<Call>,
    freed: Option<Call>,
    unwritten: Vec<Range<u64>>,
    /// The latest, oldest first.
    writes: Vec<(Writer, Range<u64>, Call)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Writer {
    CopyFromHost,
    CopyFromDevice,
    Memset,
    /// A kernel, an operator or a library.
    Computation,
}

impl Object {
    fn stored_bytes(&self) -> u64 {
        if self.freed.is_some() { 0 } else { self.size }
    }
}

/// What a script passed.
#[derive(Serialize, Deserialize)]
struct Passed {
    is_triton: bool,
    arguments: Vec<Argument>,
}

#[derive(Serialize, Deserialize)]
struct Argument {
    name: String,
    slots: usize,
    integer: Option<i64>,
    tensor: Option<Tensor>,
}

#[derive(Serialize, Deserialize)]
struct Tensor {
    address: u64,
    dtype: String,
    element_bytes: u64,
    /// The size and the stride of each.
    axes: Vec<(u64, u64)>,
}
