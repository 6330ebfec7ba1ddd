//! What to do about each function of the driver API.

mod context;
mod copy;
mod graph;
mod kernels;
mod launch;
mod load;
mod memory;
mod order;

use crate::driver::{Answer, Arguments, Function, answer, cu, get};
use crate::{intercept, peek, state};
use api::Role;
use model::{HostCall, HostFaultKind, HostStack};
use runtime::Status;
use runtime::replay::Queue;
use std::cell::OnceCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

type Handler = fn(&Call) -> Answer;

const PER_THREAD_STREAM: u64 = 2;

/// One of the driver's functions, with what stands in front of it.
pub struct Hook {
    real: Function,
    /// Without suffixes.
    pub name: &'static str,
    /// What the program called: the runtime's function, if the runtime asked for this one.
    api: &'static str,
    handler: Handler,
    /// The newer of two forms that differ in their arguments.
    revised: bool,
    per_thread: bool,
}

impl Hook {
    pub fn is_same(&self, other: &Hook) -> bool {
        (self.real, self.api, self.revised, self.per_thread) == (other.real, other.api, other.revised, other.per_thread)
    }
}

fn handler(role: Role) -> Handler {
    match role {
        Role::Watch => watched,
        Role::LookUp => procedure_address,
        Role::LoadImage => load::image,
        Role::LoadFile => load::file,
        Role::Unload => load::unload,
        Role::FindKernel => kernels::find,
        Role::ListKernels => kernels::list,
        Role::KernelOwner => kernels::owner,
        Role::ParameterInfo => launch::parameter_info,
        Role::Launch => launch::kernel,
        Role::LaunchConfigured => launch::configured,
        Role::Node => launch::node,
        Role::Instantiate => graph::instantiate,
        Role::UpdateGraph => graph::update,
        Role::ChangeGraph => graph::change,
        Role::LaunchGraph => graph::launch,
        Role::DestroyGraph => graph::destroy,
        Role::Allocate => memory::allocate,
        Role::Free => memory::free,
        Role::Map => memory::map,
        Role::Unmap => memory::unmap,
        Role::AddressRange => memory::address_range,
        Role::PointerAttribute => memory::pointer_attribute,
        Role::Pool => memory::without_quarantine,
        Role::EndStream => memory::end_stream,
        Role::Limit => context::limit,
        Role::EndContext => context::end,
        Role::Transfer => copy::transfer,
        Role::TensorMap => order::tensor_map,
    }
}

fn runtime_name(name: &str) -> String {
    let asynchronous = if name.ends_with("Async") { "Async" } else { "" };
    let shape = ["2D", "3D", "Peer"].into_iter().find(|shape| name.contains(shape)).unwrap_or_default();
    match name {
        "cuMemHostAlloc" => "cudaMallocHost".into(),
        "cuCtxSynchronize" => "cudaDeviceSynchronize".into(),
        "cuCtxSetLimit" => "cudaDeviceSetLimit".into(),
        "cuDevicePrimaryCtxReset" => "cudaDeviceReset".into(),
        "cuKernelSetAttribute" => "cudaFuncSetAttribute".into(),
        _ if name.starts_with("cuMemcpy") => format!("cudaMemcpy{shape}{asynchronous}"),
        _ if name.starts_with("cuMemset") => format!("cudaMemset{shape}{asynchronous}"),
        _ => name
            .replace("MemAlloc", "Malloc")
            .replace("MemFree", "Free")
            .replace("MemHost", "Host")
            .replacen("cu", "cuda", 1),
    }
}

/// `asked` is the version and flags given to `cuGetProcAddress`, whose names have no suffixes.
pub fn hook(symbol: &str, real: Function, asked: Option<(u32, u64)>) -> Option<Hook> {
    let call = api::named(symbol.split('_').next()?)?;
    let (name, handler) = (call.name, handler(call.role?));
    if asked.is_none() && !call.symbols().any(|known| known.name == symbol && known.is_wrapped) {
        return None;
    }
    let revised_in = if name == "cuGraphAddNode" { 12030 } else { 12000 };
    let revised = asked.map_or(symbol.contains("_v2"), |(version, _)| version >= revised_in);
    let per_thread = asked.map_or(symbol.contains("_pt"), |(_, flags)| flags & PER_THREAD_STREAM != 0);
    let api = if asked.is_some() { runtime_name(name) } else { name.to_owned() };
    Some(Hook { real, name, api: api.leak(), handler, revised, per_thread })
}

/// A call that the program has made.
pub struct Call {
    pub hook: &'static Hook,
    arguments: Arguments,
    place: OnceCell<HostCall>,
}

impl Call {
    pub fn new(hook: &'static Hook, arguments: Arguments) -> Self {
        Call { hook, arguments, place: OnceCell::new() }
    }

    pub fn handle(&self) -> Answer {
        (self.hook.handler)(self)
    }

    fn get(&self, index: usize) -> u64 {
        self.arguments[index]
    }

    /// A 32-bit argument, whose register may have anything in its upper half.
    fn half(&self, index: usize) -> u32 {
        self.arguments[index] as u32
    }

    /// A stream handle that means the same to any form of any function.
    fn stream(&self, handle: u64) -> u64 {
        if handle == 0 && self.hook.per_thread { PER_THREAD_STREAM } else { handle }
    }

    fn queue(&self, handle: u64) -> Queue {
        static THREADS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static THREAD: u64 = THREADS.fetch_add(1, Relaxed));
        let stream = self.stream(handle);
        Queue { stream, thread: if stream == PER_THREAD_STREAM { THREAD.with(|own| *own) } else { 0 } }
    }

    pub fn forward(&self) -> Answer {
        self.forward_with(&[])
    }

    /// Calls the driver with some arguments replaced.
    fn forward_with(&self, changes: &[(usize, u64)]) -> Answer {
        let mut arguments = self.arguments;
        changes.iter().for_each(|&(index, value)| arguments[index] = value);
        answer(self.hook.real.call(&arguments))
    }

    /// Where the program made the call. The stack is taken on first use.
    fn place(&self) -> HostCall {
        self.place
            .get_or_init(|| {
                let stack = HostStack::new(process::stack::capture(), process::python::frames_behind);
                HostCall { api: self.hook.api, stack, passed: crate::python::passed() }
            })
            .clone()
    }

    /// Reports a mistake in this call, and gives the status to answer it with.
    fn refuse(&self, status: Status, kind: HostFaultKind) -> Status {
        state().blame_call(self.place(), status, kind)
    }

    /// Reports an error of the driver that nothing more is known about.
    fn failed(&self, status: Status) -> Status {
        const DEINITIALIZED: Status = Status(4);
        const NO_CONTEXT: Status = Status(201);
        // The runtime answers the last two itself, by making a context or by staying quiet as the process ends.
        if [Status::NOT_READY, DEINITIALIZED, NO_CONTEXT].contains(&status) {
            return status;
        }
        let probes =
            [Status::MEMORY_ALLOCATION, Status::NOT_SUPPORTED, Status::ALREADY_REGISTERED, Status::GRAPH_UPDATE];
        let reason = status.wording()[1].to_string_lossy().into_owned();
        self.refuse(
            status,
            HostFaultKind::FailedCall { error: status.name(), reason, tolerable: probes.contains(&status) },
        )
    }
}

/// Fails if a kernel of the current context has faulted, as a GPU would. It waits for the GPU only if one has.
fn sticky() -> Answer {
    state().sticky()
}

/// As [`sticky`], after a call that waits for the GPU.
fn waited() -> Answer {
    let mut state = state();
    let answer = state.sticky();
    state.settle();
    answer
}

fn watched(call: &Call) -> Answer {
    order::prepare(call);
    let result = call.forward();
    let name = call.hook.name;
    // Looking at a fault means waiting for the GPU, which is not allowed in a capture. These calls are not either.
    if name.ends_with("Synchronize") || name.ends_with("Query") && result.is_ok() {
        waited()?;
    } else if name.ends_with("Query") || name == "cuEventElapsedTime" {
        sticky()?;
    }
    result.map_err(|status| call.failed(status)).map(|()| order::follow(call))
}

fn procedure_address(call: &Call) -> Answer {
    call.forward()?;
    let (name, found) = (peek::text(call.get(0)), peek::word(call.get(1)));
    let asked = Some((call.half(2), call.get(3)));
    let hook = name.to_str().ok().filter(|_| found != 0).and_then(|name| hook(name, Function(found as usize), asked));
    peek::set_word(call.get(1), hook.and_then(intercept::wrap).map_or(found, |address| address as u64));
    Ok(())
}

/// The start and size of the driver's allocation at an address.
pub fn driver_range(address: u64) -> Option<(u64, u64)> {
    const RANGE_START: u64 = 11;
    const RANGE_SIZE: u64 = 12;
    let mut start = 0u64;
    cu!(cuPointerGetAttribute(&mut start, RANGE_START, address)).ok()?;
    Some((start, get!(cuPointerGetAttribute(RANGE_SIZE, address)).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runtimes_calls_get_the_names_that_users_write() {
        for (driver, written) in [
            ("cuMemAllocManaged", "cudaMallocManaged"),
            ("cuMemFreeAsync", "cudaFreeAsync"),
            ("cuMemcpyDtoHAsync", "cudaMemcpyAsync"),
            ("cuMemsetD2D8", "cudaMemset2D"),
            ("cuStreamWaitEvent", "cudaStreamWaitEvent"),
        ] {
            assert_eq!(hook(driver, Function(1), Some((13000, 0))).unwrap().api, written);
        }
    }

    #[test]
    fn suffixes_and_versions_choose_the_same_form() {
        let form = |name, asked| hook(name, Function(1), asked).map(|hook| (hook.name, hook.revised, hook.per_thread));
        assert_eq!(form("cuGraphAddNode_v2", None), form("cuGraphAddNode", Some((12030, 1))));
        assert_eq!(form("cuGraphAddNode", None), form("cuGraphAddNode", Some((12020, 1))));
        assert_eq!(form("cuLaunchKernel_ptsz", None), form("cuLaunchKernel", Some((7000, 2))));
        assert_eq!(form("cuGetExportTable", None), None);
    }
}
