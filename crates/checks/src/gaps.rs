//! The words for what a run did not check.

use emulator::{Launch, Stop};
use explain::draft::Locator;
use explain::launched::launch_note;
use explain::words::{self, kernel_name, waiting};
use model::{HostCall, Operation, OperationKind};
use report::{Cause, Check, Incomplete};

/// Something that a program may do, in which one of the checks sees less than elsewhere.
#[derive(Clone, Copy, Debug)]
pub enum BlindSpot {
    KernelsThatSignal,
    LargeHostMemory,
    EdgesOfRegisteredMemory,
    MappedMemory,
    HostFunctions,
    ChildKernels,
    HostThreads,
    SeveralContexts,
    OperatorsInGraphs,
    ManyInvalidNumbers,
}

impl BlindSpot {
    pub fn check(self) -> Check {
        match self {
            Self::LargeHostMemory | Self::MappedMemory | Self::OperatorsInGraphs => Check::Uninit,
            Self::SeveralContexts => Check::Memory,
            Self::ManyInvalidNumbers => Check::Numeric,
            _ => Check::Race,
        }
    }

    /// Completes "not checked: ".
    pub fn wording(self) -> &'static str {
        match self {
            Self::KernelsThatSignal => "races between launches that signal each other through atomics or volatile data",
            Self::LargeHostMemory => "unwritten values in managed and pinned memory past the first GiB in use",
            Self::EdgesOfRegisteredMemory => "early host accesses to the first and last page of registered memory",
            Self::MappedMemory => "unwritten values in memory from `cuMemMap`, and writes to its read-only mappings",

            Self::HostFunctions => {
                "early host accesses to the results of work that a host function follows in its stream"
            }
            Self::ChildKernels => "races between kernels that device code launches",
            Self::HostThreads => "whether a host thread relies on a wait that another thread made",
            Self::OperatorsInGraphs => "unwritten values that PyTorch's operators read while a CUDA graph is replayed",
            Self::ManyInvalidNumbers => {
                "new NaNs and divisions by zero in a kernel that has already stored millions of NaNs or infinities"
            }
            Self::SeveralContexts => "whether memory is used in the context that allocated it",
        }
    }
}

/// Two operations touch one allocation in no order, and the bytes of one of them are not known.
pub fn undecided_race(earlier: &Operation, later: &Operation) -> Incomplete {
    let actor = |operation: &Operation| match &operation.what {
        OperationKind::HostCode => "host code".to_owned(),
        OperationKind::Kernel(code) | OperationKind::EarlyKernel(code) => {
            format!("`{}`", kernel_name(code.kernel.name()))
        }
        _ => format!("`{}`", operation.call.api),
    };
    let message = format!(
        "nothing orders {} and {}, which use one allocation, and cuwhy could not tell whether they use the same bytes",
        actor(earlier),
        actor(later)
    );
    Incomplete::new(Cause::Limit, message)
        .remedy("order the two with a stream or an event, or give each its own allocation")
}

/// Completes "not checked: ".
pub fn leftover(kernel: &str, parameter: &str, missed: u64, elements: u64) -> String {
    format!(
        "whether it matters that `{}` left {} of {} in `{parameter}` unwritten; the emulator follows them through later work",
        kernel_name(kernel),
        words::number(missed),
        words::count(elements, "element")
    )
}

fn after_fault(what: String) -> Incomplete {
    Incomplete::new(Cause::Setup, what).remedy("mend that fault, or stop hiding it, and run again")
}

pub fn skipped_launch(kernel: &str) -> Incomplete {
    after_fault(format!("`{}` did not run, since an earlier fault had stopped the device", kernel_name(kernel)))
}

pub fn skipped_graph() -> Incomplete {
    after_fault("a graph did not run, since an earlier fault had stopped the device".into())
}

pub fn hidden_faults(kernel: &str) -> Incomplete {
    after_fault(format!("a fault in `{}` kept a part of that launch from being checked", kernel_name(kernel)))
}

pub fn stopped(locator: Locator, stop: &Stop, launch: &Launch, call: &HostCall) -> Incomplete {
    let name = words::kernel_name(launch.kernel.name());
    let locate = |stack: &[_]| locator.place(&launch.kernel, stack).map(|place| place.location);
    let mut incomplete = match stop {
        Stop::Unsupported { stack, what } => {
            Incomplete::new(Cause::Unsupported, format!("`{name}` uses {what}, which cuwhy cannot run"))
                .at(locate(stack))
                .remedy("check this program on a GPU, with `--device gpu`")
        }
        Stop::Interrupted(waits) => {
            let mut incomplete = Incomplete::new(Cause::Interrupted, format!("interrupted while `{name}` was running"));
            incomplete.notes.extend(
                waits
                    .iter()
                    .take(6)
                    .map(|wait| format!("{}{}", waiting(wait), locator.at(locate(&wait.stack).as_ref()))),
            );
            incomplete.at(waits.first().and_then(|wait| locate(&wait.stack)))
        }
        Stop::Internal(what) => {
            Incomplete::new(Cause::Internal, format!("cuwhy failed while running `{name}`: {what}"))
                .remedy("this is a bug in cuwhy, not in your program; please report it")
        }
    };
    incomplete.location = incomplete.location.or_else(|| locator.frames(call).location());
    incomplete.notes.push(launch_note(locator, launch, call));
    incomplete
}
