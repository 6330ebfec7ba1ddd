//! `cublasLtMatmul`.

use super::blas_arguments::{Given, parameter, scalar};
use super::blas_handles::{CUBLAS, HANDLES};
use super::gemm::{data_type, sum_type};
use super::matmul_descriptors::{Attributes, LAYOUTS, OPERATIONS, layout, operation};
use super::require;
use crate::argument::{Ptr, Word};
use libraries::gemm::{Activation, Epilogue, Gemm, Summed};
use libraries::{DataType, Matrix, Scalar};
use runtime::{Failure, Handle, Result, Status};

const ROW_MAJOR: u64 = 1;

fn matrix(descriptor: Handle, pointer: Given<u64>, transposition: u64) -> Result<Matrix> {
    use layout::*;
    let own = LAYOUTS.get(descriptor)?;
    if own.get(ORDER) > ROW_MAJOR || own.other_than(|attribute| attribute <= BATCH_STRIDE).is_some() {
        return Err(Failure::unsupported("a tiled, planar or indirect matrix layout of cuBLASLt"));
    }
    let is_by_rows = own.get(ORDER) == ROW_MAJOR;
    let [rows, columns] = if is_by_rows { [COLUMNS, ROWS] } else { [ROWS, COLUMNS] }.map(|size| own.get(size));
    let (name, leading) = (pointer.1, own.get(LEADING));
    require(
        leading as i64 >= rows as i64,
        &format!("the leading dimension of `{name}` is {leading}, less than the {rows} elements that it must span"),
    )?;
    Ok(Matrix {
        parameter: parameter(pointer),
        ty: data_type(own.get(TYPE) as u32)?,
        address: pointer.0,
        rows,
        columns,
        leading: (Some(parameter(((), "ld", pointer.2 + 1))), leading),
        batch: (own.get(BATCH_COUNT), own.get(BATCH_STRIDE)),
        is_transposed: is_by_rows != (transposition != 0),
        is_conjugated: transposition == 2,
        scaled_by: None,
    })
}

/// A, B, C and D, whose shapes agree.
fn matrices(operation: &Attributes, layouts: [Handle; 4], [a, b, c, d]: [u64; 4]) -> Result<[Matrix; 4]> {
    let a = matrix(layouts[0], (a, "A", 3), operation.get(operation::TRANSPOSE_A))?;
    let b = matrix(layouts[1], (b, "B", 5), operation.get(operation::TRANSPOSE_B))?;
    let (c, d) = (matrix(layouts[2], (c, "C", 8), 0)?, matrix(layouts[3], (d, "D", 10), 0)?);
    let shapes = [a, b, c, d].map(|own| own.shape());
    let [(m, k), (inner, n), ..] = shapes;
    let reason = format!("after transposing, the shapes of A, B, C and D are {shapes:?}, which do not make a product");
    require(k == inner && shapes[2..] == [(m, n); 2], &reason)?;
    require([a, b, c].iter().all(|own| own.batch.0 == d.batch.0), "the matrices' batch counts differ")?;
    sum_type(operation.get(operation::COMPUTE_TYPE) as u32).map(|_| [a, b, c, d])
}

fn epilogue(own: &Attributes, d: &Matrix) -> Result<Epilogue> {
    use operation::*;
    let is_known = |attribute| matches!(attribute, COMPUTE_TYPE..=TRANSPOSE_B | EPILOGUE..=AUXILIARY_STRIDE | MULTIPROCESSORS..=AUXILIARY_TYPE | FAST_SUMS | BIAS_TYPE);
    if let Some(attribute) = own.other_than(is_known).or((own.get(POINTER_MODE) > 1).then_some(POINTER_MODE)) {
        return Err(Failure::unsupported(&format!("this value of the `cublasLtMatmulDescAttributes_t` {attribute}")));
    }
    let (kind, (m, n)) = (own.get(EPILOGUE), d.shape());
    let has = |bits: u64| kind & bits != 0;
    require(own.get(BIAS) == 0 || kind == 1 || has(4 | 16 | 256 | 512), "a bias is set, but the epilogue has none")?;
    let is_narrow = d.ty.bytes() == 1;
    let beside = |name, [pointer, ty, stride]: [u32; 3], (rows, columns), leading| -> Result<Matrix> {
        require(own.get(pointer) != 0, &format!("the epilogue needs a pointer to its {name}"))?;
        let given = own.given(ty).map(|number| number as u32).filter(|&number| number != u32::MAX);
        let ty = given.map_or(Ok(if is_narrow { DataType::BF16 } else { d.ty }), data_type)?;
        let (parameter, address, batch) = (parameter(((), name, 1)), own.get(pointer), (d.batch.0, own.get(stride)));
        Ok(Matrix {
            parameter,
            ty,
            address,
            rows,
            columns,
            leading: (None, leading),
            batch,
            is_transposed: false,
            ..*d
        })
    };
    let bias = |length| beside("bias", [BIAS, BIAS_TYPE, BIAS_STRIDE], (length, 1), length);
    let activation = [(2 | 8, Activation::Relu), (32 | 64, Activation::Gelu)]
        .into_iter()
        .find(|(bits, _)| has(*bits))
        .map(|own| own.1);
    let auxiliary = || -> Result<Matrix> {
        let plain = beside(
            "auxiliary matrix",
            [AUXILIARY, AUXILIARY_TYPE, AUXILIARY_STRIDE],
            (m, n),
            own.get(AUXILIARY_LEADING),
        )?;
        require(plain.leading.1 >= m, "the auxiliary matrix's leading dimension is less than D's rows")?;
        // For ReLU it counts bits.
        let (leading, batch) = ((None, plain.leading.1 / 8), (plain.batch.0, plain.batch.1 / 8));
        let bits = Matrix { ty: DataType::I8, rows: m.div_ceil(8), leading, batch, ..plain };
        Ok(if activation == Some(Activation::Relu) { bits } else { plain })
    };
    let summed =
        [(16, Summed::D, m), (256, Summed::A, m), (512, Summed::B, n)].into_iter().find(|(bits, ..)| has(*bits));
    let scale = |attribute, name| {
        let on_device =
            |address| Scalar { parameter: parameter(((), name, 1)), ty: DataType::F32, address, on_host: None };
        own.given(attribute).filter(|&address| address != 0).map(on_device)
    };
    Ok(Epilogue {
        factor_scales: scale(A_SCALE, "scale of A").into_iter().chain(scale(B_SCALE, "scale of B")).collect(),
        c_scale: scale(C_SCALE, "scale of C"),
        bias: has(4).then(|| bias(m)).transpose()?,
        activation,
        auxiliary: has(128).then(auxiliary).transpose()?,
        is_backward: has(8 | 64),
        bias_gradient: summed.map(|(_, summed, length)| bias(length).map(|bias| (summed, bias))).transpose()?,
        largest: scale(LARGEST_OF_D, "amax of D"),
        d_scale: scale(D_SCALE, "scale of D").filter(|_| is_narrow),
    })
}

/// A `cublasLtMatmulHeuristicResult_t`: an algorithm that needs no workspace, with a status of success.
type Heuristic = [u64; 12];

library_api! { CUBLAS;
    "cublasLtMatmulAlgoGetHeuristic" => (
        _, handle: Handle, operation: Handle, a: Handle, b: Handle, c: Handle, d: Handle, _preference: Handle,
        wanted: i32, results: Ptr<Heuristic>, count: Ptr<i32>,
    ) {
        HANDLES.get(handle)?;
        require(wanted > 0, "`requestedAlgoCount` is not positive")?;
        matrices(&OPERATIONS.get(operation)?, [a, b, c, d], [0; 4])?;
        results.set([0; 12]).and(count.set(1))
    }
    "cublasLtMatmul" => (
        runtime, handle: Handle, descriptor: Handle, alpha: Word, a: u64, a_layout: Handle, b: u64, b_layout: Handle,
        beta: Word, c: u64, c_layout: Handle, d: u64, d_layout: Handle, _algorithm: Word, workspace: u64, bytes: u64,
        stream: Handle,
    ) {
        HANDLES.get(handle)?;
        let own = OPERATIONS.get(descriptor)?;
        let [a, b, c, d] = matrices(&own, [a_layout, b_layout, c_layout, d_layout], [a, b, c, d])?;
        let has_workspace = bytes == 0 || workspace == 0 || runtime.has_room(workspace, bytes);
        Status::INVALID_VALUE.unless(has_workspace, "the workspace is not that much device memory")?;
        let (ty, is_on_device) = (data_type(own.get(operation::SCALE_TYPE) as u32)?, own.get(operation::POINTER_MODE) == 1);
        let epilogue = epilogue(&own, &d)?;
        let (alpha, beta) = (scalar(ty, (alpha, "alpha", 2), is_on_device)?, scalar(ty, (beta, "beta", 7), is_on_device)?);
        let c = Matrix { scaled_by: Some(beta.parameter), ..c };
        runtime.submit_routine(stream, Gemm { alpha, beta, a, b, c, d, epilogue }.routine(), false).map(drop)
    }
}
