//! The libraries that cuwhy knows of, and the refusal of their calls. A handle can be made and given a stream, so that a
//! program gets as far as it can.

use super::{BAD_HANDLE, Library, Objects};
use crate::argument::Ptr;
use crate::session::Entry;
use runtime::{Failure, Handle, Status};

const fn closed(
    name: &'static str,
    prefix: &'static str,
    creator: &'static str,
    statuses: &'static [(Status, u32, &str)],
) -> Library {
    Library { name, prefix, creator, statuses }
}

const UNSUPPORTED: Status = Status::NOT_SUPPORTED;
static CUDNN: Library = closed(
    "cuDNN",
    "cudnn",
    "cudnnCreate",
    &[(BAD_HANDLE, 2000, "CUDNN_STATUS_BAD_PARAM"), (UNSUPPORTED, 3000, "CUDNN_STATUS_NOT_SUPPORTED")],
);
static CUSOLVER: Library = closed(
    "cuSOLVER",
    "cusolver",
    "cusolverDnCreate",
    &[(BAD_HANDLE, 1, "CUSOLVER_STATUS_NOT_INITIALIZED"), (UNSUPPORTED, 9, "CUSOLVER_STATUS_NOT_SUPPORTED")],
);
static CUSPARSE: Library = closed(
    "cuSPARSE",
    "cusparse",
    "cusparseCreate",
    &[(BAD_HANDLE, 1, "CUSPARSE_STATUS_NOT_INITIALIZED"), (UNSUPPORTED, 10, "CUSPARSE_STATUS_NOT_SUPPORTED")],
);
static CUTENSOR: Library = closed(
    "cuTENSOR",
    "cutensor",
    "cutensorCreate",
    &[(BAD_HANDLE, 1, "CUTENSOR_STATUS_NOT_INITIALIZED"), (UNSUPPORTED, 15, "CUTENSOR_STATUS_NOT_SUPPORTED")],
);
static NCCL: Library = closed("NCCL", "nccl", "ncclCommInitRank", &[(UNSUPPORTED, 5, "ncclInvalidUsage")]);
static NVJPEG: Library = closed(
    "nvJPEG",
    "nvjpeg",
    "nvjpegCreateSimple",
    &[(BAD_HANDLE, 1, "NVJPEG_STATUS_NOT_INITIALIZED"), (UNSUPPORTED, 9, "NVJPEG_STATUS_IMPLEMENTATION_NOT_SUPPORTED")],
);

pub static LIBRARIES: [&Library; 9] = [
    &super::blas_handles::CUBLAS,
    &super::fft::CUFFT,
    &super::random::CURAND,
    &CUDNN,
    &CUSOLVER,
    &CUSPARSE,
    &CUTENSOR,
    &NCCL,
    &NVJPEG,
];

/// The stream of each.
static HANDLES: Objects<Handle> = Objects::new("handle");

macro_rules! handles {
    ($($library:ident: $create:literal $destroy:literal $($set:literal $get:literal)?;)*) => { $(
        library_api! { $library;
            $create => (_, handle: Ptr<Handle>) { handle.create(|| HANDLES.add(0)) }
            $destroy => (_, handle: Handle) { HANDLES.remove(handle) }
            $(
                $set => (_, handle: Handle, stream: Handle) { HANDLES.get(handle).map(|_| _ = HANDLES.put(handle, stream)) }
                $get => (_, handle: Handle, stream: Ptr<Handle>) { stream.set(HANDLES.get(handle)?) }
            )?
        }
    )* };
}

handles! {
    CUDNN: "cudnnCreate" "cudnnDestroy" "cudnnSetStream" "cudnnGetStream";
    CUSOLVER: "cusolverDnCreate" "cusolverDnDestroy" "cusolverDnSetStream" "cusolverDnGetStream";
    CUSOLVER: "cusolverSpCreate" "cusolverSpDestroy" "cusolverSpSetStream" "cusolverSpGetStream";
    CUSPARSE: "cusparseCreate" "cusparseDestroy" "cusparseSetStream" "cusparseGetStream";
    CUTENSOR: "cutensorCreate" "cutensorDestroy";
    NVJPEG: "nvjpegCreateSimple" "nvjpegDestroy";
}

/// Whether a function takes no handle and needs no device, so that the real one can run.
fn stays_on_host(name: &str) -> bool {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let describes = has(&["Create", "Destroy", "Set", "Get"])
        && has(&["Desc", "Mat", "Vec", "Csr", "Csc", "Coo", "Bsr", "Ell", "Params", "Scramble"])
        && !has(&["Size", "cublas", "Dropout"]);
    describes || has(&["GetError", "GetStatus", "GetProperty", "GetLastError"]) || name.ends_with("Version")
}

struct Refusal {
    entry: Entry,
    library: &'static Library,
}

extern "C" fn refuse(refusal: &Refusal) -> Status {
    let what = |api: &str| format!("{}'s `{api}`", refusal.library.name);
    refusal.library.enter(&refusal.entry, &|runtime| Err(Failure::unsupported(&what(runtime.call().api))))
}

/// For each of these functions that must not run, the address of code that refuses it by name.
pub fn refusals<'a>(library: &'static Library, names: impl Iterator<Item = &'a [u8]>) -> Option<Vec<(&'a [u8], u64)>> {
    let refused = names.filter_map(|name| str::from_utf8(name).ok()).filter(|name| !stays_on_host(name));
    let (mut code, mut starts) = (Vec::new(), Vec::new());
    for name in refused {
        let refusal: &Refusal = Box::leak(Box::new(Refusal { entry: Entry::named(name.to_owned().leak()), library }));
        starts.push((name.as_bytes(), code.len() as u64));
        code.extend(process::processor::jump_with_argument(
            refuse as *const () as u64,
            std::ptr::from_ref(refusal) as u64,
        ));
    }
    let base = process::processor::executable_copy(&code)?;
    Some(starts.into_iter().map(|(name, start)| (name, base + start)).collect())
}
