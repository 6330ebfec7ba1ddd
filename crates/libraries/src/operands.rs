//! Scalars, vectors and matrices, as BLAS lays them out.

use crate::numbers::Number;
use crate::{DataType, Device, Outcome};
use model::{LibraryOperand, Parameter, Tensor};
use ndarray::{Array3, ArrayView3};

pub(crate) fn operand(parameter: Parameter, address: u64, ty: DataType, axes: Vec<(u64, u64)>) -> LibraryOperand {
    let tensor = Tensor { address, dtype: ty.name(), element_bytes: ty.bytes(), axes };
    LibraryOperand { parameter, tensor, spacing: None, scaled_by: None }
}

#[derive(Clone)]
pub struct Scalar {
    pub parameter: Parameter,
    pub ty: DataType,
    pub address: u64,
    /// Its bytes, if it is on the host. For a result they are empty.
    pub on_host: Option<Vec<u8>>,
}

impl Scalar {
    fn operand(&self) -> LibraryOperand {
        operand(self.parameter, self.address, self.ty, Vec::new())
    }

    pub(crate) fn get<T: Number>(&self, device: &mut dyn Device) -> Outcome<T> {
        let bytes = self.on_host.clone().map_or_else(|| device.read(&self.operand()), Ok)?;
        Ok(self.ty.decode(&bytes)[0])
    }

    /// Gives what is left for the host to store.
    pub(crate) fn set<T: Number>(&self, device: &mut dyn Device, value: T) -> Outcome<Vec<u8>> {
        let bytes = self.ty.encode(&[value]);
        if self.on_host.is_some() { Ok(bytes) } else { device.write(&self.operand(), bytes).map(|()| Vec::new()) }
    }
}

#[derive(Clone, Copy)]
pub struct Vector {
    pub parameter: Parameter,
    pub ty: DataType,
    pub address: u64,
    pub length: u64,
    /// With a negative one, the last element is at the address.
    pub increment: (Option<Parameter>, i64),
    pub scaled_by: Option<Parameter>,
}

impl Vector {
    fn operand(&self) -> LibraryOperand {
        let (by, step) = (self.increment.0, self.increment.1.unsigned_abs());
        let plain = operand(self.parameter, self.address, self.ty, vec![(self.length, step)]);
        LibraryOperand { spacing: by.map(|by| (by, step, 1)), scaled_by: self.scaled_by, ..plain }
    }

    pub(crate) fn get<T: Number>(&self, device: &mut dyn Device) -> Outcome<Vec<T>> {
        let mut values = self.ty.decode(&device.read(&self.operand())?);
        if self.increment.1 < 0 {
            values.reverse();
        }
        Ok(values)
    }

    pub(crate) fn set<T: Number>(&self, device: &mut dyn Device, mut values: Vec<T>) -> Outcome {
        if self.increment.1 < 0 {
            values.reverse();
        }
        device.write(&self.operand(), self.ty.encode(&values))
    }
}

/// A batch of matrices that are stored column by column.
#[derive(Clone, Copy)]
pub struct Matrix {
    pub parameter: Parameter,
    pub ty: DataType,
    pub address: u64,
    /// As it is stored.
    pub rows: u64,
    pub columns: u64,
    pub leading: (Option<Parameter>, u64),
    /// How many there are, and the elements from one to the next.
    pub batch: (u64, u64),
    pub is_transposed: bool,
    pub is_conjugated: bool,
    pub scaled_by: Option<Parameter>,
}

impl Matrix {
    /// As it is used.
    pub fn shape(&self) -> (u64, u64) {
        if self.is_transposed { (self.columns, self.rows) } else { (self.rows, self.columns) }
    }

    fn operand(&self) -> LibraryOperand {
        let (by, leading) = self.leading;
        let plain =
            operand(self.parameter, self.address, self.ty, vec![self.batch, (self.columns, leading), (self.rows, 1)]);
        LibraryOperand { spacing: by.map(|by| (by, leading, self.rows)), scaled_by: self.scaled_by, ..plain }
    }

    /// By member of the batch, column and row, as it is used.
    pub(crate) fn get<T: Number>(&self, device: &mut dyn Device) -> Outcome<Array3<T>> {
        let mut values: Vec<T> = self.ty.decode(&device.read(&self.operand())?);
        if self.is_conjugated {
            values.iter_mut().for_each(|value| *value = value.conjugate_if(true));
        }
        let shape = [self.batch.0, self.columns, self.rows].map(|size| size as usize);
        let stored = Array3::from_shape_vec(shape, values).expect("a device gives every element");
        Ok(if self.is_transposed { stored.permuted_axes([0, 2, 1]) } else { stored })
    }

    /// Zeros in its shape, once it is known to be there.
    pub(crate) fn blank<T: Number>(&self, device: &mut dyn Device) -> Outcome<Array3<T>> {
        device.write(&self.operand(), Vec::new())?;
        let (rows, columns) = self.shape();
        Ok(Array3::zeros([self.batch.0, columns, rows].map(|size| size as usize)))
    }

    pub(crate) fn set<T: Number>(&self, device: &mut dyn Device, values: ArrayView3<T>) -> Outcome {
        let stored = if self.is_transposed { values.permuted_axes([0, 2, 1]) } else { values };
        device.write(&self.operand(), self.ty.encode(stored.as_standard_layout().as_slice().unwrap_or_default()))
    }

    /// The matrix that an entry of an array of pointers, at `self.address`, leads to.
    pub(crate) fn behind(&self, device: &mut dyn Device, index: u64) -> Outcome<Matrix> {
        let entry = operand(self.parameter, self.address.wrapping_add(8 * index), DataType::F64, Vec::new());
        let address = device.read(&entry)?.first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes));
        Ok(Matrix { address, ..*self })
    }
}
