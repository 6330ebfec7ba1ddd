//! cuBLAS's handles and their modes, and its calls that only copy.

use super::{BAD_HANDLE, Library, Objects, require};
use crate::argument::Ptr;
use runtime::{Direction, Handle, PitchedAddress, Result, Runtime, Status, Transfer};

pub static CUBLAS: Library = Library {
    name: "cuBLAS",
    prefix: "cublas",
    creator: "cublasCreate_v2",
    statuses: &[
        (BAD_HANDLE, 1, "CUBLAS_STATUS_NOT_INITIALIZED"),
        (Status::INVALID_VALUE, 7, "CUBLAS_STATUS_INVALID_VALUE"),
        (Status::INVALID_PITCH, 11, "CUBLAS_STATUS_MAPPING_ERROR"),
        (Status::NOT_SUPPORTED, 15, "CUBLAS_STATUS_NOT_SUPPORTED"),
        (Status::UNKNOWN, 13, "CUBLAS_STATUS_EXECUTION_FAILED"),
    ],
};

#[derive(Clone, Copy, Default)]
pub struct Modes {
    pub stream: Handle,
    /// Scalars are on the device if it is 1.
    pub pointers: u32,
    /// These choose between algorithms, of which the emulator has one.
    math: u32,
    atomics: u32,
}

pub static HANDLES: Objects<Modes> = Objects::new("cuBLAS handle");
const VERSION: i32 = 130_100;
const TO_DEVICE: Direction = Direction(1);
const TO_HOST: Direction = Direction(2);

fn change(handle: Handle, is_valid: bool, change: impl FnOnce(&mut Modes)) -> Result {
    HANDLES.with(handle, |modes| require(is_valid, "there is no such mode").map(|()| change(modes)))
}

/// Copies so many columns of so many elements. Each end is an address and the elements between its columns.
fn copy(
    runtime: &mut Runtime,
    sizes: [i32; 3],
    ends: [(u64, i32); 2],
    direction: Direction,
    stream: Option<Handle>,
) -> Result {
    let [rows, columns, element] = sizes;
    let is_valid = rows >= 0 && columns >= 0 && element > 0 && ends.iter().all(|(_, step)| *step > 0);
    require(is_valid, "a size is negative, or the size of an element or a step is not positive")?;
    let [from, to] = ends.map(|(address, step)| PitchedAddress::pitched(address, step as u64 * element as u64));
    runtime.copy(Transfer { to, from, extent: [rows as u64 * element as u64, columns as u64, 1], direction }, stream)
}

macro_rules! copies {
    ($($verb:literal $direction:ident;)*) => { $(library_api! { CUBLAS;
        concat!("cublas", $verb, "Vector") => (runtime, n: i32, element: i32, x: u64, incx: i32, y: u64, incy: i32) {
            copy(runtime, [1, n, element], [(x, incx), (y, incy)], $direction, None)
        }
        concat!("cublas", $verb, "VectorAsync") => (runtime, n: i32, element: i32, x: u64, incx: i32, y: u64, incy: i32, stream: Handle) {
            copy(runtime, [1, n, element], [(x, incx), (y, incy)], $direction, Some(stream))
        }
        concat!("cublas", $verb, "Matrix") => (runtime, rows: i32, columns: i32, element: i32, a: u64, lda: i32, b: u64, ldb: i32) {
            copy(runtime, [rows, columns, element], [(a, lda), (b, ldb)], $direction, None)
        }
        concat!("cublas", $verb, "MatrixAsync") => (
            runtime, rows: i32, columns: i32, element: i32, a: u64, lda: i32, b: u64, ldb: i32, stream: Handle,
        ) {
            copy(runtime, [rows, columns, element], [(a, lda), (b, ldb)], $direction, Some(stream))
        }
    })* };
}

copies! { "Set" TO_DEVICE; "Get" TO_HOST; }

library_api! { CUBLAS;
    "cublasCreate_v2" => (_, handle: Ptr<Handle>) { handle.create(|| HANDLES.add(Modes::default())) }
    "cublasLtCreate" => (_, handle: Ptr<Handle>) { handle.create(|| HANDLES.add(Modes::default())) }
    "cublasDestroy_v2" => (runtime, handle: Handle) { HANDLES.remove(handle).and_then(|()| runtime.synchronize_device()) }
    "cublasLtDestroy" => (runtime, handle: Handle) { HANDLES.remove(handle).and_then(|()| runtime.synchronize_device()) }
    "cublasGetVersion_v2" => (_, _handle: Handle, version: Ptr<i32>) { version.set(VERSION) }
    "cublasSetStream_v2" => (_, handle: Handle, stream: Handle) { change(handle, true, |modes| modes.stream = stream) }
    "cublasGetStream_v2" => (_, handle: Handle, stream: Ptr<Handle>) { stream.set(HANDLES.get(handle)?.stream) }
    "cublasSetPointerMode_v2" => (_, handle: Handle, mode: u32) { change(handle, mode <= 1, |modes| modes.pointers = mode) }
    "cublasGetPointerMode_v2" => (_, handle: Handle, mode: Ptr<u32>) { mode.set(HANDLES.get(handle)?.pointers) }
    "cublasSetMathMode" => (_, handle: Handle, mode: u32) { change(handle, mode < 32, |modes| modes.math = mode) }
    "cublasGetMathMode" => (_, handle: Handle, mode: Ptr<u32>) { mode.set(HANDLES.get(handle)?.math) }
    "cublasSetAtomicsMode" => (_, handle: Handle, mode: u32) { change(handle, mode <= 1, |modes| modes.atomics = mode) }
    "cublasGetAtomicsMode" => (_, handle: Handle, mode: Ptr<u32>) { mode.set(HANDLES.get(handle)?.atomics) }
    "cublasSetWorkspace_v2" => (runtime, handle: Handle, workspace: u64, bytes: u64) {
        HANDLES.get(handle)?;
        require(workspace.is_multiple_of(256), "the workspace is not aligned to 256 bytes")?;
        require(workspace == 0 || bytes == 0 || runtime.has_room(workspace, bytes), "the workspace is not that much device memory")
    }
}
