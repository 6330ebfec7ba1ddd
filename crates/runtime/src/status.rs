//! CUDA's error codes, and failures with their reasons.

use model::HostFaultKind;
use report::{Cause, Incomplete};
use std::ffi::{CStr, CString};
use std::sync::LazyLock;

/// A `cudaError_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

macro_rules! codes {
    ($($name:ident = $code:literal,)*) => {
        impl Status { $(pub const $name: Status = Status($code);)* }
    };
}

codes! {
    SUCCESS = 0, INVALID_VALUE = 1, MEMORY_ALLOCATION = 2, INITIALIZATION = 3, UNLOADING = 4, OUT_OF_RESOURCES = 701, INVALID_CONFIGURATION = 9,
    INVALID_PITCH = 12, INVALID_SYMBOL = 13, INVALID_CHANNELS = 20, INVALID_DIRECTION = 21, INVALID_FILTER = 26,
    INVALID_NORMALIZATION = 27, MISSING_CONFIGURATION = 52, INVALID_FUNCTION = 98, NO_DEVICE = 100,
    INVALID_DEVICE = 101, NO_KERNEL_IMAGE = 209, UNSUPPORTED_LIMIT = 215, PEER_UNSUPPORTED = 217, INVALID_PTX = 218,
    INVALID_CONTEXT = 201, FILE_NOT_FOUND = 301, OPERATING_SYSTEM = 304, CONTEXT_DESTROYED = 709,
    INVALID_HANDLE = 400, ILLEGAL_STATE = 401, SYMBOL_NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700,
    PEER_ALREADY_ENABLED = 704, PEER_NOT_ENABLED = 705, ASSERT = 710, ALREADY_REGISTERED = 712, NOT_REGISTERED = 713,
    ILLEGAL_INSTRUCTION = 715, MISALIGNED_ADDRESS = 716, LAUNCH_FAILURE = 719, COOPERATIVE_TOO_LARGE = 720,
    NOT_PERMITTED = 800, NOT_SUPPORTED = 801, CAPTURE_UNSUPPORTED = 900, CAPTURE_INVALIDATED = 901,
    CAPTURE_MERGE = 902, CAPTURE_UNMATCHED = 903, CAPTURE_UNJOINED = 904, CAPTURE_ISOLATION = 905,
    CAPTURE_IMPLICIT = 906, CAPTURED_EVENT = 907, CAPTURE_WRONG_THREAD = 908, GRAPH_UPDATE = 910,
    INVALID_CLUSTER_SIZE = 912, UNKNOWN = 999,
}

type Wording = Vec<(u32, [CString; 2])>;

fn read_wording(table: &str) -> Wording {
    let row = |line: &str| {
        let mut fields = line.split('\t');
        let code = fields.next()?.parse().ok()?;
        Some((code, [CString::new(fields.next()?).ok()?, CString::new(fields.next()?).ok()?]))
    };
    table.lines().filter_map(row).collect()
}

static WORDING: LazyLock<Wording> = LazyLock::new(|| read_wording(include_str!("../h100/errors.tsv")));
static DRIVER_WORDING: LazyLock<Wording> = LazyLock::new(|| read_wording(include_str!("../h100/driver-errors.tsv")));

impl Status {
    /// What `cudaGetErrorName` and `cudaGetErrorString` give.
    pub fn wording(self) -> [&'static CStr; 2] {
        let known = WORDING.iter().find(|(code, _)| *code == self.0);
        known.map_or([c"unrecognized error code"; 2], |(_, [name, text])| [name, text])
    }

    /// What `cuGetErrorName` and `cuGetErrorString` give.
    pub fn driver_wording(self) -> Option<[&'static CStr; 2]> {
        DRIVER_WORDING.iter().find(|(code, _)| *code == self.0).map(|(_, [name, text])| [name.as_c_str(), text])
    }

    pub fn name(self) -> &'static str {
        self.wording()[0].to_str().unwrap_or_default()
    }

    /// A mistake of the program. `reason` is a clause, such as "the stream has been destroyed".
    pub fn because(self, reason: impl Into<String>) -> Failure {
        self.blaming(HostFaultKind::FailedCall { error: self.name(), reason: reason.into(), tolerable: false })
    }

    /// A failure that a correct program may probe for.
    pub fn tolerably(self, reason: impl Into<String>) -> Failure {
        self.blaming(HostFaultKind::FailedCall { error: self.name(), reason: reason.into(), tolerable: true })
    }

    /// An expected answer, or the consequence of something already reported.
    pub fn quietly(self) -> Failure {
        Failure { status: self, blame: Box::new(Blame::Nobody) }
    }

    pub fn blaming(self, fault: HostFaultKind) -> Failure {
        Failure { status: self, blame: Box::new(Blame::Program(fault)) }
    }

    /// cuwhy cannot do what was asked, so the run is incomplete.
    pub fn incomplete(self, incomplete: Incomplete) -> Failure {
        Failure { status: self, blame: Box::new(Blame::Cuwhy(incomplete)) }
    }

    /// Fails with `reason` unless `holds`.
    pub fn unless(self, holds: bool, reason: &str) -> Result {
        if holds { Ok(()) } else { Err(self.because(reason)) }
    }
}

/// Why a call failed. [`Runtime::conclude`](crate::Runtime::conclude) reports it.
#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub(crate) blame: Box<Blame>,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "it is always boxed")]
pub(crate) enum Blame {
    Nobody,
    Program(HostFaultKind),
    /// The call was to read or write through a pointer to device memory.
    DevicePointer {
        address: u64,
        write: bool,
    },
    Cuwhy(Incomplete),
}

impl Failure {
    /// The same failure as a `CUresult`. The driver shares the runtime's numbers, but has fewer.
    #[must_use]
    pub fn of_driver(self) -> Self {
        let status = match self.status {
            Status::INVALID_FUNCTION => Status::INVALID_HANDLE,
            status if status.driver_wording().is_none() => Status::INVALID_VALUE,
            status => status,
        };
        self.renamed(status, status.driver_wording().and_then(|[name, _]| name.to_str().ok()).unwrap_or_default())
    }

    /// The same failure under another API's number and name.
    #[must_use]
    pub fn renamed(mut self, status: Status, name: &'static str) -> Self {
        self.status = status;
        if let Blame::Program(
            HostFaultKind::FailedCall { error, .. }
            | HostFaultKind::InvalidFree { error, .. }
            | HostFaultKind::BadCopy { error: Some(error), .. }
            | HostFaultKind::RefusedLaunch(model::RefusedLaunch { error, .. }),
        ) = &mut *self.blame
        {
            *error = name;
        }
        self
    }

    /// `what` names a call or a feature.
    pub fn unsupported(what: &str) -> Self {
        let incomplete = Incomplete::new(Cause::Unsupported, format!("the emulator does not support {what}"));
        Status::NOT_SUPPORTED.incomplete(incomplete.remedy("check this program on a real GPU, with `--device gpu`"))
    }

    /// An argument that the host must read or write points into device memory.
    pub fn device_pointer(address: u64, write: bool) -> Self {
        Failure { status: Status::INVALID_VALUE, blame: Box::new(Blame::DevicePointer { address, write }) }
    }
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Refuses flags outside `allowed`.
pub fn check_flags(flags: u32, allowed: u32) -> Result {
    match flags & !allowed {
        0 => Ok(()),
        unknown => Err(Status::INVALID_VALUE.because(format!("{unknown:#x} is no flag of this call"))),
    }
}
