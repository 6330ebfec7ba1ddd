//! Checks the arguments of a cuBLAS call as the library does, and makes operands of them.

use super::blas_handles::{HANDLES, Modes};
use super::require;
use crate::argument::Word;
use libraries::blas::Triangle;
use libraries::{DataType, Matrix, Routine, Scalar, Vector};
use model::Parameter;
use runtime::{Handle, Result, Runtime, Status};

/// A value, with the name and position of its parameter.
pub type Given<T> = (T, &'static str, usize);

pub fn parameter<T>((_, name, position): Given<T>) -> Parameter {
    Parameter { name, position }
}

pub fn size(value: impl Into<i64>, name: &str) -> Result<u64> {
    let value = value.into();
    value.try_into().map_err(|_| Status::INVALID_VALUE.because(format!("`{name}` is {value}, which is negative")))
}

pub fn vector(ty: DataType, length: u64, pointer: Given<u64>, increment: Given<i64>) -> Vector {
    let increment = (Some(parameter(increment)), increment.0);
    Vector { parameter: parameter(pointer), ty, address: pointer.0, length, increment, scaled_by: None }
}

/// The vector of a level 2 call, whose increment may not be zero.
pub fn stepping_vector(ty: DataType, length: u64, pointer: Given<u64>, increment: Given<i64>) -> Result<Vector> {
    require(increment.0 != 0, &format!("`{}` is 0", increment.1)).map(|()| vector(ty, length, pointer, increment))
}

/// `shape` is as it is used, after the `cublasOperation_t`.
pub fn matrix(
    ty: DataType,
    shape: (u64, u64),
    operation: u32,
    pointer: Given<u64>,
    leading: Given<i64>,
) -> Result<Matrix> {
    require(operation <= 2, &format!("{operation} is no `cublasOperation_t`"))?;
    let (rows, columns) = if operation == 0 { shape } else { (shape.1, shape.0) };
    if leading.0 < rows.max(1) as i64 {
        let (given, name, matrix) = (leading.0, leading.1, pointer.1);
        return Err(
            Status::INVALID_VALUE.because(format!("`{name}` is {given}, but `{matrix}` is stored with {rows} rows"))
        );
    }
    Ok(Matrix {
        parameter: parameter(pointer),
        ty,
        address: pointer.0,
        rows,
        columns,
        leading: (Some(parameter(leading)), leading.0 as u64),
        batch: (1, 0),
        is_transposed: operation != 0,
        is_conjugated: operation == 2,
        scaled_by: None,
    })
}

pub fn triangle(fill: u32, diagonal: u32) -> Result<Triangle> {
    require(fill <= 1 && diagonal <= 1, "there is no such `uplo` or `diag`")?;
    Ok(Triangle { is_upper: fill == 1, is_unit: diagonal == 1 })
}

pub fn scalar(ty: DataType, pointer: Given<Word>, is_on_device: bool) -> Result<Scalar> {
    let (name, address) = (pointer.1, pointer.0.address());
    require(address != 0, &format!("`{name}` is null"))?;
    let advice =
        format!("`{name}` points to device memory, but the pointer mode is the host's, so a GPU's host would crash");
    require(is_on_device || !emulator::is_device_address(address), &advice)?;
    let on_host = if is_on_device { None } else { Some(pointer.0.read(ty.bytes() as usize)?) };
    Ok(Scalar { parameter: parameter(pointer), ty, address, on_host })
}

impl Modes {
    pub fn of(handle: Handle) -> Result<Modes> {
        HANDLES.get(handle)
    }

    pub fn scalar(&self, ty: DataType, pointer: Given<Word>) -> Result<Scalar> {
        scalar(ty, pointer, self.pointers == 1)
    }

    /// Where a result goes. cuBLAS tells device memory by its address, whatever the mode.
    pub fn result(&self, ty: DataType, pointer: Given<Word>) -> Result<Scalar> {
        scalar(ty, pointer, self.pointers == 1 || emulator::is_device_address(pointer.0.address()))
    }

    pub fn run(&self, runtime: &mut Runtime, routine: Routine) -> Result {
        runtime.submit_routine(self.stream, routine, false).map(drop)
    }

    /// Runs a routine that has a scalar result.
    pub fn ask(&self, runtime: &mut Runtime, result: Word, routine: Routine) -> Result {
        let waits = self.pointers == 0;
        result.write(&runtime.submit_routine(self.stream, routine, waits)?)
    }
}
