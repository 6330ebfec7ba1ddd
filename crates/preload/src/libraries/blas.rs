//! cuBLAS's calls of levels 1 and 2, and `geam`.

use super::blas_arguments::{matrix, size, stepping_vector, triangle, vector};
use super::blas_handles::{CUBLAS, Modes};
use crate::argument::Word;
use libraries::DataType::{self, C32, C64, F32, F64, I32};
use libraries::blas::Blas;
use libraries::{Scalar, Vector};
use runtime::{Handle, Result, Runtime};

/// A pointer and an increment.
type Strided = (u64, i32);

/// The `x` and `y` of a level 1 call, which follow each other from `position` on. A negative length is none.
fn pair(ty: DataType, n: i32, position: usize, x: Strided, y: Strided) -> (Vector, Vector) {
    let length = n.max(0) as u64;
    let x = vector(ty, length, (x.0, "x", position), (x.1.into(), "incx", position + 1));
    (x, vector(ty, length, (y.0, "y", position + 2), (y.1.into(), "incy", position + 3)))
}

/// The `x` of a call that has no other vector. It is empty unless it runs forwards.
fn single(ty: DataType, n: i32, position: usize, x: Strided) -> Vector {
    pair(ty, if x.1 > 0 { n } else { 0 }, position, x, x).0
}

fn reduce(
    runtime: &mut Runtime,
    handle: Handle,
    x: Vector,
    (to, ty): (Word, DataType),
    call: fn(Vector, Scalar) -> Blas,
) -> Result {
    let modes = Modes::of(handle)?;
    modes.ask(runtime, to, call(x, modes.result(ty, (to, "result", 4))?).routine(x.ty))
}

/// The calls whose names have one letter for their type, then those that have two for a complex one.
macro_rules! for_type {
    ($($ty:ident $letter:literal $lower:literal $mixed:literal $mirrored:literal;)*) => { $(library_api! { CUBLAS;
        concat!("cublas", $letter, "axpy_v2") => (runtime, handle: Handle, n: i32, alpha: Word, x: u64, incx: i32, y: u64, incy: i32) {
            let (modes, (x, y)) = (Modes::of(handle)?, pair($ty, n, 3, (x, incx), (y, incy)));
            modes.run(runtime, Blas::Axpy { alpha: modes.scalar($ty, (alpha, "alpha", 2))?, x, y }.routine($ty))
        }
        concat!("cublas", $letter, "copy_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, y: u64, incy: i32) {
            let (x, y) = pair($ty, n, 2, (x, incx), (y, incy));
            Modes::of(handle)?.run(runtime, Blas::Copy { x, y }.routine($ty))
        }
        concat!("cublas", $letter, "swap_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, y: u64, incy: i32) {
            let (x, y) = pair($ty, n, 2, (x, incx), (y, incy));
            Modes::of(handle)?.run(runtime, Blas::Swap { x, y }.routine($ty))
        }
        concat!("cublas", $letter, "rot_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, y: u64, incy: i32, c: Word, s: Word) {
            let (modes, (x, y)) = (Modes::of(handle)?, pair($ty, n, 2, (x, incx), (y, incy)));
            let (cosine, sine) = (modes.scalar($ty.real(), (c, "c", 6))?, modes.scalar($ty, (s, "s", 7))?);
            modes.run(runtime, Blas::Rotate { x, y, cosine, sine }.routine($ty))
        }
        concat!("cublasI", $lower, "amax_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, result: Word) {
            reduce(runtime, handle, single($ty, n, 2, (x, incx)), (result, I32), |x, result| Blas::Extreme { x, is_largest: true, result })
        }
        concat!("cublasI", $lower, "amin_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, result: Word) {
            reduce(runtime, handle, single($ty, n, 2, (x, incx)), (result, I32), |x, result| Blas::Extreme { x, is_largest: false, result })
        }
        concat!("cublas", $mixed, "nrm2_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, result: Word) {
            reduce(runtime, handle, single($ty, n, 2, (x, incx)), (result, $ty.real()), |x, result| Blas::Norm { x, result })
        }
        concat!("cublas", $mixed, "asum_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, result: Word) {
            reduce(runtime, handle, single($ty, n, 2, (x, incx)), (result, $ty.real()), |x, result| Blas::AbsoluteSum { x, result })
        }
        concat!("cublas", $letter, "gemv_v2") => (
            runtime, handle: Handle, operation: u32, m: i32, n: i32, alpha: Word, a: u64, lda: i32, x: u64, incx: i32,
            beta: Word, y: u64, incy: i32,
        ) {
            let (modes, m, n) = (Modes::of(handle)?, size(m, "m")?, size(n, "n")?);
            let (rows, columns) = if operation == 0 { (m, n) } else { (n, m) };
            let a = matrix($ty, (rows, columns), operation, (a, "A", 5), (lda.into(), "lda", 6))?;
            let x = stepping_vector($ty, columns, (x, "x", 7), (incx.into(), "incx", 8))?;
            let (alpha, beta) = (modes.scalar($ty, (alpha, "alpha", 4))?, modes.scalar($ty, (beta, "beta", 9))?);
            let y = Vector { scaled_by: Some(beta.parameter), ..stepping_vector($ty, rows, (y, "y", 10), (incy.into(), "incy", 11))? };
            if m == 0 || n == 0 {
                return Ok(());
            }
            modes.run(runtime, Blas::Product { alpha, a, mirrored: None, x, beta, y }.routine($ty))
        }
        concat!("cublas", $letter, $mirrored, "_v2") => (
            runtime, handle: Handle, fill: u32, n: i32, alpha: Word, a: u64, lda: i32, x: u64, incx: i32, beta: Word,
            y: u64, incy: i32,
        ) {
            let (modes, mirrored, n) = (Modes::of(handle)?, Some(triangle(fill, 0)?), size(n, "n")?);
            let a = matrix($ty, (n, n), 0, (a, "A", 4), (lda.into(), "lda", 5))?;
            let x = stepping_vector($ty, n, (x, "x", 6), (incx.into(), "incx", 7))?;
            let (alpha, beta) = (modes.scalar($ty, (alpha, "alpha", 3))?, modes.scalar($ty, (beta, "beta", 8))?);
            let y = Vector { scaled_by: Some(beta.parameter), ..stepping_vector($ty, n, (y, "y", 9), (incy.into(), "incy", 10))? };
            modes.run(runtime, Blas::Product { alpha, a, mirrored, x, beta, y }.routine($ty))
        }
        concat!("cublas", $letter, "trmv_v2") => (
            runtime, handle: Handle, fill: u32, operation: u32, diagonal: u32, n: i32, a: u64, lda: i32, x: u64, incx: i32,
        ) {
            Modes::of(handle)?.run(runtime, triangular($ty, [fill, operation, diagonal], n, [(a, lda), (x, incx)], false)?.routine($ty))
        }
        concat!("cublas", $letter, "trsv_v2") => (
            runtime, handle: Handle, fill: u32, operation: u32, diagonal: u32, n: i32, a: u64, lda: i32, x: u64, incx: i32,
        ) {
            Modes::of(handle)?.run(runtime, triangular($ty, [fill, operation, diagonal], n, [(a, lda), (x, incx)], true)?.routine($ty))
        }
        concat!("cublas", $letter, "geam") => (
            runtime, handle: Handle, of_a: u32, of_b: u32, m: i32, n: i32, alpha: Word, a: u64, lda: i32, beta: Word,
            b: u64, ldb: i32, c: u64, ldc: i32,
        ) {
            let (modes, shape) = (Modes::of(handle)?, (size(m, "m")?, size(n, "n")?));
            let (alpha, beta) = (modes.scalar($ty, (alpha, "alpha", 5))?, modes.scalar($ty, (beta, "beta", 8))?);
            let mut a = matrix($ty, shape, of_a, (a, "A", 6), (lda.into(), "lda", 7))?;
            let mut b = matrix($ty, shape, of_b, (b, "B", 9), (ldb.into(), "ldb", 10))?;
            let c = matrix($ty, shape, 0, (c, "C", 11), (ldc.into(), "ldc", 12))?;
            (a.scaled_by, b.scaled_by) = (Some(alpha.parameter), Some(beta.parameter));
            let clashes = |own: &libraries::Matrix| own.address == c.address && (own.is_transposed || own.leading.1 != c.leading.1);
            super::require(![a, b].iter().any(clashes), "`C` can be an input only if that is laid out alike and not transposed")?;
            modes.run(runtime, Blas::Sum { alpha, a, beta, b, c }.routine($ty))
        }
    })* };
}

for_type! {
    F32 "S" "s" "S" "symv";
    F64 "D" "d" "D" "symv";
    C32 "C" "c" "Sc" "hemv";
    C64 "Z" "z" "Dz" "hemv";
}

fn triangular(
    ty: DataType,
    [fill, operation, diagonal]: [u32; 3],
    n: i32,
    [a, x]: [Strided; 2],
    solves: bool,
) -> Result<Blas> {
    let (triangle, n) = (triangle(fill, diagonal)?, size(n, "n")?);
    let a = matrix(ty, (n, n), operation, (a.0, "A", 5), (a.1.into(), "lda", 6))?;
    Ok(Blas::Triangular { a, triangle, x: stepping_vector(ty, n, (x.0, "x", 7), (x.1.into(), "incx", 8))?, solves })
}

/// The calls that have a plain and a conjugating form for complex types.
macro_rules! for_conjugation {
    ($($ty:ident $letter:literal $ending:literal;)*) => { $(library_api! { CUBLAS;
        concat!("cublas", $letter, "dot", $ending, "_v2") => (runtime, handle: Handle, n: i32, x: u64, incx: i32, y: u64, incy: i32, to: Word) {
            let (modes, (x, y)) = (Modes::of(handle)?, pair($ty, n, 2, (x, incx), (y, incy)));
            let result = modes.result($ty, (to, "result", 6))?;
            modes.ask(runtime, to, Blas::Dot { x, y, conjugates: $ending == "c", result }.routine($ty))
        }
        concat!("cublas", $letter, "ger", $ending, "_v2") => (
            runtime, handle: Handle, m: i32, n: i32, alpha: Word, x: u64, incx: i32, y: u64, incy: i32, a: u64, lda: i32,
        ) {
            let (modes, m, n) = (Modes::of(handle)?, size(m, "m")?, size(n, "n")?);
            let x = stepping_vector($ty, m, (x, "x", 4), (incx.into(), "incx", 5))?;
            let y = stepping_vector($ty, n, (y, "y", 6), (incy.into(), "incy", 7))?;
            let (alpha, a) = (modes.scalar($ty, (alpha, "alpha", 3))?, matrix($ty, (m, n), 0, (a, "A", 8), (lda.into(), "lda", 9))?);
            modes.run(runtime, Blas::Outer { alpha, x, y, conjugates: $ending == "c", a }.routine($ty))
        }
    })* };
}

for_conjugation! { F32 "S" ""; F64 "D" ""; C32 "C" "u"; C32 "C" "c"; C64 "Z" "u"; C64 "Z" "c"; }

macro_rules! scales {
    ($($name:literal $ty:ident by $factor:ident;)*) => { $(library_api! { CUBLAS;
        concat!("cublas", $name, "scal_v2") => (runtime, handle: Handle, n: i32, alpha: Word, x: u64, incx: i32) {
            let modes = Modes::of(handle)?;
            let alpha = modes.scalar($factor, (alpha, "alpha", 2))?;
            modes.run(runtime, Blas::Scale { alpha, x: single($ty, n, 3, (x, incx)) }.routine($ty))
        }
    })* };
}

scales! { "S" F32 by F32; "D" F64 by F64; "C" C32 by C32; "Z" C64 by C64; "Cs" C32 by F32; "Zd" C64 by F64; }
