//! Every form of cuBLAS's `gemm`.

use super::blas_arguments::{matrix, size};
use super::blas_handles::{CUBLAS, Modes};
use crate::argument::Word;
use libraries::DataType::{self, BF16, C32, C64, F16, F32, F64, I8, I32};
use libraries::Matrix;
use libraries::gemm::Gemm;
use runtime::{Failure, Handle, Result, Runtime, Status};

/// A matrix's address, type, leading dimension and stride.
type Layout = (u64, DataType, i64, i64);

#[derive(Clone, Copy)]
enum Batch {
    Single,
    Strided(i64),
    Pointers(i64),
}

struct Call {
    operations: [u32; 2],
    /// `m`, `n` and `k`.
    sizes: [i64; 3],
    /// `alpha` and `beta`, and their type.
    factors: (Word, Word, DataType),
    matrices: [Layout; 3],
    batch: Batch,
    /// Each matrix's pointer is followed by its type.
    names_types: bool,
}

impl Call {
    fn run(self, runtime: &mut Runtime, handle: Handle) -> Result {
        let modes = Modes::of(handle)?;
        let (m, n, k) = (size(self.sizes[0], "m")?, size(self.sizes[1], "n")?, size(self.sizes[2], "k")?);
        let (typed, strided) = (usize::from(self.names_types), usize::from(matches!(self.batch, Batch::Strided(_))));
        let (count, width) = match self.batch {
            Batch::Single => (1, 2 + typed),
            Batch::Strided(count) | Batch::Pointers(count) => (size(count, "batchCount")?, 2 + typed + strided),
        };
        let operand = |index: usize, names: [&'static str; 2], shape, operation| -> Result<Matrix> {
            // `beta` stands between B and C.
            let ((address, ty, leading, stride), position) = (self.matrices[index], 7 + index * width + index / 2);
            let plain =
                matrix(ty, shape, operation, (address, names[0], position), (leading, names[1], position + 1 + typed))?;
            let stride = stride.try_into().map_err(|_| Failure::unsupported("a negative stride between matrices"))?;
            Ok(Matrix { batch: (if strided == 1 { count } else { 1 }, stride), ..plain })
        };
        let (a, b) = (
            operand(0, ["A", "lda"], (m, k), self.operations[0])?,
            operand(1, ["B", "ldb"], (k, n), self.operations[1])?,
        );
        let c = operand(2, ["C", "ldc"], (m, n), 0)?;
        if m == 0 || n == 0 || count == 0 {
            return Ok(());
        }
        let (alpha, beta, ty) = self.factors;
        let (alpha, beta) = (modes.scalar(ty, (alpha, "alpha", 6))?, modes.scalar(ty, (beta, "beta", 7 + 2 * width))?);
        let c = Matrix { scaled_by: Some(beta.parameter), ..c };
        let gemm = Gemm { alpha, beta, a, b, c, d: c, epilogue: Default::default() };
        modes.run(runtime, if let Batch::Pointers(_) = self.batch { gemm.batched(count) } else { gemm.routine() })
    }
}

pub fn data_type(number: u32) -> Result<DataType> {
    DataType::numbered(number).ok_or_else(|| Failure::unsupported(&format!("the `cudaDataType` {number}")))
}

/// The type in which a `cublasComputeType_t`, or the `cudaDataType` that older code gives in its place, makes sums.
pub fn sum_type(compute: u32) -> Result<DataType> {
    Ok(match compute {
        64 | 65 | 2 => F16,
        68 | 69 | 74 | 75 | 77 | 78 | 0 | 4 => F32,
        70 | 71 | 79 | 1 | 5 => F64,
        72 | 73 | 10 => I32,
        _ => return Err(Status::NOT_SUPPORTED.because(format!("{compute} is no `cublasComputeType_t`"))),
    })
}

/// The types of A, B and C, and then of the factors, if cuBLAS has that combination.
fn types(numbers: [u32; 3], compute: u32) -> Result<[DataType; 4]> {
    let (a, b, c, sum) = (data_type(numbers[0])?, data_type(numbers[1])?, data_type(numbers[2])?, sum_type(compute)?);
    let exists = a == b
        && match (sum, a, c) {
            (F32, F16 | BF16 | I8, F32) | (I32, I8, I32) => true,
            (F32, F16 | BF16, _) => a == c,
            _ => a == c && a.real() == sum && sum != I32,
        };
    let names = [a, b, c, sum].map(DataType::name);
    let reason = format!("it cannot multiply {} by {} into {} with sums in {}", names[0], names[1], names[2], names[3]);
    Status::NOT_SUPPORTED.unless(exists, &reason).map(|()| [a, b, c, if c.is_complex() { c } else { sum }])
}

macro_rules! typed {
    ($int:ty, $wide:literal; $($ty:ident $name:literal $version:literal;)*) => { $(library_api! { CUBLAS;
        concat!("cublas", $name, $version, $wide) => (
            runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, lda: $int,
            b: u64, ldb: $int, beta: Word, c: u64, ldc: $int,
        ) {
            let matrices = [(a, lda), (b, ldb), (c, ldc)].map(|(address, leading)| (address, $ty, i64::from(leading), 0));
            let (sizes, batch) = ([m, n, k].map(i64::from), Batch::Single);
            Call { operations: [of_a, of_b], sizes, factors: (alpha, beta, $ty), matrices, batch, names_types: false }.run(runtime, handle)
        }
        concat!("cublas", $name, "Batched", $wide) => (
            runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, lda: $int,
            b: u64, ldb: $int, beta: Word, c: u64, ldc: $int, count: $int,
        ) {
            let matrices = [(a, lda), (b, ldb), (c, ldc)].map(|(address, leading)| (address, $ty, i64::from(leading), 0));
            let (sizes, batch) = ([m, n, k].map(i64::from), Batch::Pointers(i64::from(count)));
            Call { operations: [of_a, of_b], sizes, factors: (alpha, beta, $ty), matrices, batch, names_types: false }.run(runtime, handle)
        }
        concat!("cublas", $name, "StridedBatched", $wide) => (
            runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, lda: $int,
            stride_a: i64, b: u64, ldb: $int, stride_b: i64, beta: Word, c: u64, ldc: $int, stride_c: i64, count: $int,
        ) {
            let matrices = [(a, lda, stride_a), (b, ldb, stride_b), (c, ldc, stride_c)]
                .map(|(address, leading, stride)| (address, $ty, i64::from(leading), stride));
            let (sizes, batch) = ([m, n, k].map(i64::from), Batch::Strided(i64::from(count)));
            Call { operations: [of_a, of_b], sizes, factors: (alpha, beta, $ty), matrices, batch, names_types: false }.run(runtime, handle)
        }
    })* };
}

/// A matrix of an `Ex` call: its address, `cudaDataType`, leading dimension and stride.
type Untyped = (u64, u32, i64, i64);

fn extended(
    operations: [u32; 2],
    sizes: [i64; 3],
    factors: [Word; 2],
    given: [Untyped; 3],
    compute: u32,
    batch: Batch,
) -> Result<Call> {
    let types = types(given.map(|own| own.1), compute)?;
    let matrices = std::array::from_fn(|index| (given[index].0, types[index], given[index].2, given[index].3));
    Ok(Call { operations, sizes, factors: (factors[0], factors[1], types[3]), matrices, batch, names_types: true })
}

macro_rules! single_extended {
    ($int:ty, $name:expr, compute = $compute:expr, $($last:ident)?) => {
        library_api! { CUBLAS;
            $name => (
                runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, a_type: u32,
                lda: $int, b: u64, b_type: u32, ldb: $int, beta: Word, c: u64, c_type: u32, ldc: $int $(, $last: u32)?
            ) {
                let given = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)].map(|own| (own.0, own.1, i64::from(own.2), 0));
                extended([of_a, of_b], [m, n, k].map(i64::from), [alpha, beta], given, $compute, Batch::Single)?.run(runtime, handle)
            }
        }
    };
}

macro_rules! for_integer {
    ($($int:ty, $wide:literal;)*) => { $(
        typed! { $int, $wide;
            F32 "Sgemm" "_v2"; F64 "Dgemm" "_v2"; C32 "Cgemm" "_v2"; C64 "Zgemm" "_v2"; F16 "Hgemm" ""; C32 "Cgemm3m" ""; C64 "Zgemm3m" "";
        }
        single_extended!($int, concat!("cublasSgemmEx", $wide), compute = 0, );
        single_extended!($int, concat!("cublasCgemmEx", $wide), compute = 4, );
        single_extended!($int, concat!("cublasGemmEx", $wide), compute = compute, compute);
        library_api! { CUBLAS;
            concat!("cublasGemmBatchedEx", $wide) => (
                runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, a_type: u32,
                lda: $int, b: u64, b_type: u32, ldb: $int, beta: Word, c: u64, c_type: u32, ldc: $int, count: $int, compute: u32,
            ) {
                let given = [(a, a_type, lda), (b, b_type, ldb), (c, c_type, ldc)].map(|own| (own.0, own.1, i64::from(own.2), 0));
                let batch = Batch::Pointers(i64::from(count));
                extended([of_a, of_b], [m, n, k].map(i64::from), [alpha, beta], given, compute, batch)?.run(runtime, handle)
            }
            concat!("cublasGemmStridedBatchedEx", $wide) => (
                runtime, handle: Handle, of_a: u32, of_b: u32, m: $int, n: $int, k: $int, alpha: Word, a: u64, a_type: u32,
                lda: $int, stride_a: i64, b: u64, b_type: u32, ldb: $int, stride_b: i64, beta: Word, c: u64, c_type: u32,
                ldc: $int, stride_c: i64, count: $int, compute: u32,
            ) {
                let given = [(a, a_type, lda, stride_a), (b, b_type, ldb, stride_b), (c, c_type, ldc, stride_c)]
                    .map(|own| (own.0, own.1, i64::from(own.2), own.3));
                let batch = Batch::Strided(i64::from(count));
                extended([of_a, of_b], [m, n, k].map(i64::from), [alpha, beta], given, compute, batch)?.run(runtime, handle)
            }
        }
    )* };
}

for_integer! { i32, ""; i64, "_64"; }
