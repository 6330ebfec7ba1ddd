//! Has the driver compile the checked form of a module, or of one of its kernels.

use crate::driver::{Argument, current_context, get};
use crate::modules::{Handle, Module};
use crate::peek;
use instrument::{ADDRESSES_KERNEL, Checked, Options, Part};
use report::{Cause, Incomplete};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::sync::Arc;

const MOST_THREADS: u64 = 0;
const REGISTERS: u64 = 4;
/// With no more registers than this, a kernel can have the largest block.
const UNLIMITING_REGISTERS: u64 = 64;
const LARGEST_BLOCK: u64 = 1024;
/// The driver's highest level of optimization.
const FULLY: u64 = 4;

pub struct Failure {
    pub cause: Cause,
    pub reason: String,
}

impl Failure {
    /// For when `what` runs as it is.
    pub fn of(&self, what: &str) -> Incomplete {
        Incomplete::new(self.cause, format!("{what} runs unchecked: {}", self.reason))
    }
}

pub struct Source<'a> {
    pub original: &'a Arc<ptx::Module>,
    pub part: Part,
    /// The cap that the module was compiled with.
    pub most_registers: Option<u32>,
    pub is_library: bool,
}

impl Source<'_> {
    pub fn load_checked(&self) -> Result<Module, Failure> {
        let unbounded = self.kernels().filter(|kernel| kernel.directives.is_empty());
        let asked: FxHashMap<_, _> =
            unbounded.filter_map(|kernel| Some((kernel.name.clone(), self.most_registers?))).collect();
        let (mut handle, mut checked) = self.attempt(asked.clone())?;
        let limits = if asked.is_empty() { self.register_limits(handle) } else { FxHashMap::default() };
        if !limits.is_empty() {
            handle.unload();
            (handle, checked) = self.attempt(limits)?;
        }
        let (original, most_registers, left_out) = (self.original.clone(), self.most_registers, Default::default());
        Ok(Module { handle, context: current_context(), original, checked, most_registers, left_out, whole: None })
    }

    /// `kernel` is any in it.
    pub fn load_plain(&self, kernel: &str) -> Result<Handle, Failure> {
        compile(&self.part.plain_text(self.original), kernel, self.is_library, FULLY)
    }

    fn kernels(&self) -> impl Iterator<Item = &ptx::Function> {
        self.original.functions.iter().filter(|own| own.is_kernel && self.part.has_function(self.original, own))
    }

    fn attempt(&self, register_limits: FxHashMap<String, u32>) -> Result<(Handle, Checked), Failure> {
        let screens_floats = process::run::reporter().is_some_and(|own| own.wants(report::Kind::InvalidNumber));
        let options = Options { part: self.part.clone(), register_limits, screens_floats };
        let mut checked = instrument::instrument(self.original, &options)
            .map_err(|reason| Failure { cause: Cause::Unsupported, reason })?;
        let text = std::mem::take(&mut checked.text);
        let at_level = |level| compile(&text, ADDRESSES_KERNEL, self.is_library, level);
        // The driver's optimizer gives up on a few kernels that have calls, and slow checks are better than none.
        Ok((at_level(FULLY).or_else(|_| at_level(0))?, checked))
    }

    /// Caps for the kernels whose checks take so many registers that a block which fitted before would not.
    fn register_limits(&self, handle: Handle) -> FxHashMap<String, u32> {
        let attribute = |handle: Handle, name: &str, which: u64| handle.attribute(handle.find(name).ok()?, which);
        let is_limited = |name: &&String| {
            attribute(handle, name, REGISTERS) > Some(UNLIMITING_REGISTERS)
                && attribute(handle, name, MOST_THREADS) < Some(LARGEST_BLOCK)
        };
        // The compiler itself keeps a kernel with launch bounds within them.
        let unbounded =
            self.kernels().filter(|kernel| !kernel.directives.iter().any(|(name, _)| name.ends_with("ntid")));
        let hungry: Vec<&String> = unbounded.map(|kernel| &kernel.name).filter(is_limited).collect();
        let Some(Ok(plain)) = hungry.first().map(|name| self.load_plain(name)) else { return FxHashMap::default() };
        let has_lost = |name: &&String| attribute(plain, name, MOST_THREADS) > attribute(handle, name, MOST_THREADS);
        let limit = |name: &String| {
            let registers = attribute(plain, name, REGISTERS).unwrap_or(0).next_multiple_of(8);
            (name.clone(), registers.clamp(UNLIMITING_REGISTERS, 255) as u32)
        };
        let limits = hungry.into_iter().filter(has_lost).map(limit).collect();
        plain.unload();
        limits
    }
}

/// The driver keeps what it compiles in its own cache, by the text. `kernel` is any in it.
fn compile(text: &str, kernel: &str, is_library: bool, optimized: u64) -> Result<Handle, Failure> {
    /// The error log and its size, the level of optimization, and the threads to use, which came with CUDA 13.
    const OPTIONS: [u32; 4] = [5, 6, 7, 34];
    const ALL_CORES: u64 = 0;
    let count: u64 = if get!(cuDriverGetVersion()).unwrap_or(0) >= 13_000 { 4 } else { 3 };
    let text = CString::new(text).unwrap_or_default();
    // A library may write to its log whenever it is compiled for another device.
    let log: &mut [u8] = vec![0; 1024].leak();
    let log_at = (&mut *log).word();
    let (options, mut values) = (&OPTIONS, [log_at, log.len() as u64 - 1, optimized, ALL_CORES]);
    let loaded = if is_library {
        get!(cuLibraryLoadData(&*text, options, &mut values, count, 0u64, 0u64, 0u64))
    } else {
        get!(cuModuleLoadDataEx(&*text, count, options, &mut values))
    };
    // The driver compiles on first use, and by then the original could not take over.
    let compiled = loaded
        .map(|address| Handle::new(address, is_library))
        .and_then(|handle| handle.find(kernel).map(|_| handle).inspect_err(|_| handle.unload()));
    compiled.map_err(|status| {
        let said = peek::text(log_at).to_string_lossy().lines().next().map(|line| format!(": {line}"));
        let reason = format!("the driver refused its checked form with {}{}", status.name(), said.unwrap_or_default());
        Failure { cause: Cause::Internal, reason }
    })
}
