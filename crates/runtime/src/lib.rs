//! Safe core of devices, allocations, streams, graphs and modules.
//!
//! Device work runs at once, when the host enqueues it. The order that CUDA would have guaranteed is tracked apart,
//! with vector clocks, and decides which accesses race and when errors and printed text reach the host.
//!
//! Each API call is [`Runtime::begin`], one or more methods, then [`Runtime::conclude`] if one of them failed.

mod activity;
mod array;
mod callback;
mod capture;
mod clock;
mod context;
mod copy;
mod debugging;
mod device;
mod environment;
mod event;
mod findings;
mod graph;
mod graph_exec;
mod graves;
mod handles;
mod hints;
mod host;
mod kernel;
mod launch;
mod ledger;
mod library;
mod loans;
mod memory;
mod module;
mod numbers;
mod operators;
mod pool;
mod query;
mod questions;
mod races;
mod ranges;
mod regions;
mod relocation;
pub mod replay;
mod resources;
mod routines;
mod saved;
mod shadows;
pub mod shape;
mod status;
mod stream;
mod tensor_map;
mod texture;
mod untracked;
mod unwritten;
mod user_object;
mod virtual_memory;
mod watch;
mod work;

pub use activity::Activity;
pub use array::{Array, ArrayFlags, Channels};
pub use capture::CaptureInfo;
pub use context::DriverContext;
pub use copy::{Direction, Fill, PitchedAddress, Transfer};
pub use device::{Limit, attribute};
pub use findings::leaks;
pub use graph::{Branching, Node};
pub use graph_exec::Mismatch;
pub use handles::{Handle, fresh as fresh_handle};
pub use hints::Location;
pub use host::{Host, PAGE};
pub use kernel::{Function, FunctionAttributes};
pub use launch::{KernelWork, error_of};
pub use library::Link;
pub use memory::PointerInfo;
pub use model::Protection;
pub use module::{Code, Twins, Unusable};
pub use operators::{Operand, Operator};
pub use ranges::{common, pages_of};
pub use saved::save_launch;
pub use shadows::Fate;
pub use shape::Shape;
pub use status::{Failure, Result, Status, check_flags};
pub use stream::{LEGACY_STREAM, PER_THREAD_STREAM};
pub use tensor_map::{TensorDescription, Traversal};
pub use texture::{Resource, Sampling};
pub use virtual_memory::{GRANULARITY, PhysicalProperties};
pub use watch::{Touch, Watch};
pub use work::{Callback, Work};

use model::{HostCall, HostStack};
use report::Reporter;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What CUDA keeps for each host thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thread {
    /// Any number that no other thread has had.
    pub id: u64,
    pub device: usize,
    /// The driver API's current context, or 0.
    pub context: Handle,
    /// A `cudaStreamCaptureMode`.
    pub capture_mode: u32,
}

/// The emulated devices of one process.
pub struct Runtime {
    /// The calling thread. Calls may change it.
    pub thread: Thread,
    api: &'static str,
    per_thread_default: bool,
    stack: Option<HostStack>,

    host: &'static dyn Host,
    findings: findings::Findings,
    activity: Arc<Activity>,
    watch: Arc<Watch>,

    environment: Option<environment::Environment>,
    devices: Vec<device::Device>,
    memory: emulator::DeviceMemory,
    allocations: memory::Allocations,
    pools: pool::Pools,
    contexts: context::Contexts,
    virtual_memory: virtual_memory::VirtualMemory,
    arrays: handles::Table<Array>,
    images: FxHashMap<u64, texture::Image>,
    modules: module::Modules,
    streams: stream::Streams,
    events: handles::Table<event::Event>,
    captures: FxHashMap<u64, capture::Capture>,
    graphs: graph::Graphs,
    callbacks: callback::Callbacks,
    serves_pytorch: bool,
    loans: loans::Loans,
    numbers: numbers::Numbers,
    regions: regions::Regions,
    history: checks::History,
    debugging: debugging::Debugging,
    /// What the latest routine has for the host.
    answer: Vec<u8>,
    /// What a script has passed to the launches that each thread is making.
    passed: FxHashMap<u64, Arc<model::Passed>>,

    timeline: clock::Timeline,
    unfinished: races::Unfinished,
    untracked: untracked::Untracked,
    queries: query::Queries,
    launches: u64,
    /// Counts the operations that write memory.
    version: u64,
    /// The host thread that first enqueued work.
    first_thread: Option<u64>,
    /// What kernels have printed since the host last waited, and the first launch that did.
    printed: Vec<u8>,
    printer: Option<(HostCall, Arc<emulator::Kernel>)>,
}

impl Runtime {
    pub fn new(host: &'static dyn Host, reporter: Arc<Reporter>) -> Self {
        let settings = reporter.settings();
        emulator::Gpu::choose(settings.emulated_architecture);
        let mut memory = emulator::DeviceMemory::new();
        memory.error_wording = |error| Status(error).wording();
        Runtime {
            thread: Thread::default(),
            api: "",
            per_thread_default: false,
            stack: None,
            host,
            activity: Arc::new(Activity::new(reporter.clone())),
            environment: None,
            watch: Arc::new(Watch::new(host)),
            devices: (0..settings.emulated_devices).map(|_| device::Device::new(settings.device_memory)).collect(),
            memory,
            allocations: Default::default(),
            pools: Default::default(),
            contexts: Default::default(),
            virtual_memory: Default::default(),
            arrays: handles::Table::new("array"),
            images: Default::default(),
            modules: Default::default(),
            streams: Default::default(),
            events: handles::Table::new("event"),
            captures: Default::default(),
            graphs: Default::default(),
            callbacks: Default::default(),
            serves_pytorch: false,
            loans: Default::default(),
            numbers: Default::default(),
            regions: Default::default(),
            history: Default::default(),
            debugging: Default::default(),
            answer: Vec::new(),
            passed: Default::default(),
            timeline: Default::default(),
            unfinished: Default::default(),
            untracked: Default::default(),
            queries: Default::default(),
            launches: 0,
            version: 0,
            first_thread: None,
            printer: None,
            printed: Vec::new(),
            findings: findings::Findings::new(reporter),
        }
    }

    /// Starts the API call `api`. With `per_thread_default`, stream 0 is the thread's own.
    pub fn begin(&mut self, api: &'static str, thread: Thread, per_thread_default: bool) {
        (self.api, self.thread, self.per_thread_default, self.stack) = (api, thread, per_thread_default, None);
        self.report_host_races();
    }

    /// Starts a call that was made earlier, or in another process.
    fn resume(&mut self, call: &HostCall) {
        (self.api, self.stack) = (call.api, Some(call.stack.clone()));
        self.describe_launches(call.passed.as_deref().cloned());
    }

    /// The call in progress. Its stack is taken on first use.
    pub fn call(&mut self) -> HostCall {
        let stack = self.stack.get_or_insert_with(|| self.host.stack()).clone();
        HostCall { api: self.api, stack, passed: self.passed.get(&self.thread.id).cloned() }
    }

    /// The running launch, which a signal handler may interrupt without access to the runtime.
    pub fn activity(&self) -> Arc<Activity> {
        self.activity.clone()
    }

    /// The protected pages, which a signal handler may ask about without access to the runtime.
    pub fn watch(&self) -> Arc<Watch> {
        self.watch.clone()
    }

    /// The process is ending. One that gave up with a failure is not blamed for what it did not free.
    pub fn finish(&mut self, succeeded: bool) {
        self.report_host_races();
        self.report_unanswered(None);
        self.report_all_overruns();
        self.findings.explainer.judge_parts(&self.findings.reporter, None);
        self.settle_all_numbers();
        self.report_lost_output();
        if succeeded {
            self.findings.explainer.withdraw_late_calls(&self.findings.reporter);
            self.report_leaks();
        }
        self.answer_questions();
    }

    /// A GPU prints nothing at exit. After a fault or without the check for it, the text is more use than that.
    fn report_lost_output(&mut self) {
        let is_asked = self.findings.reporter.wants(report::Kind::LostOutput) && !self.findings.reporter.is_derailed();
        match self.printer.take().filter(|_| is_asked) {
            Some((call, kernel)) => {
                let text = String::from_utf8_lossy(&std::mem::take(&mut self.printed)).into_owned();
                self.report(call, model::HostFaultKind::LostOutput { kernel: kernel.name().to_owned(), text });
            }
            None => self.flush_printed(),
        }
    }

    fn flush_printed(&mut self) {
        if !self.printed.is_empty() {
            self.printer = None;
            self.host.print(&std::mem::take(&mut self.printed));
        }
    }
}
