//! cuBLASLt's descriptors. Each is a set of attributes, which `matmul` reads.

use super::blas_handles::CUBLAS;
use super::{Objects, require};
use crate::argument::{Ptr, Word};
use runtime::{Handle, Result};
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Attributes(BTreeMap<u32, u64>);

/// The bytes of an attribute.
type Width = fn(u32) -> usize;

pub mod layout {
    pub const TYPE: u32 = 0;
    pub const ORDER: u32 = 1;
    pub const ROWS: u32 = 2;
    pub const COLUMNS: u32 = 3;
    pub const LEADING: u32 = 4;
    pub const BATCH_COUNT: u32 = 5;
    pub const BATCH_STRIDE: u32 = 6;
    pub const WIDTH: super::Width = |attribute| if matches!(attribute, 2..=4 | 6 | 7) { 8 } else { 4 };
}

pub mod operation {
    pub const COMPUTE_TYPE: u32 = 0;
    pub const SCALE_TYPE: u32 = 1;
    pub const POINTER_MODE: u32 = 2;
    pub const TRANSPOSE_A: u32 = 3;
    pub const TRANSPOSE_B: u32 = 4;
    pub const EPILOGUE: u32 = 7;
    pub const BIAS: u32 = 8;
    pub const BIAS_STRIDE: u32 = 10;
    pub const AUXILIARY: u32 = 11;
    pub const AUXILIARY_LEADING: u32 = 12;
    pub const AUXILIARY_STRIDE: u32 = 13;
    pub const MULTIPROCESSORS: u32 = 15;
    pub const A_SCALE: u32 = 17;
    pub const B_SCALE: u32 = 18;
    pub const C_SCALE: u32 = 19;
    pub const D_SCALE: u32 = 20;
    pub const LARGEST_OF_D: u32 = 21;
    pub const AUXILIARY_TYPE: u32 = 22;
    pub const FAST_SUMS: u32 = 25;
    pub const BIAS_TYPE: u32 = 26;
    pub const WIDTH: super::Width = |attribute| match attribute {
        8 | 10..=14 | 17..=21 | 23 | 24 | 29 | 30 | 36 => 8,
        FAST_SUMS => 1,
        _ => 4,
    };
}

const PREFERENCE_WIDTH: Width = |attribute| if matches!(attribute, 1 | 12) { 8 } else { 4 };

impl Attributes {
    pub fn given(&self, attribute: u32) -> Option<u64> {
        self.0.get(&attribute).copied()
    }

    pub fn get(&self, attribute: u32) -> u64 {
        self.given(attribute).unwrap_or(0)
    }

    /// An attribute that is not zero, and not among `known`.
    pub fn other_than(&self, known: impl Fn(u32) -> bool) -> Option<u32> {
        self.0.iter().find(|(attribute, value)| **value != 0 && !known(**attribute)).map(|(attribute, _)| *attribute)
    }
}

pub static LAYOUTS: Objects<Attributes> = Objects::new("matrix layout");
pub static OPERATIONS: Objects<Attributes> = Objects::new("matmul descriptor");
static PREFERENCES: Objects<Attributes> = Objects::new("preference");

fn new_layout(ty: u32, rows: u64, columns: u64, leading: u64) -> Attributes {
    use layout::*;
    Attributes([(TYPE, ty.into()), (ROWS, rows), (COLUMNS, columns), (LEADING, leading), (BATCH_COUNT, 1)].into())
}

fn new_operation(compute: u32, scale: u32) -> Attributes {
    use operation::*;
    Attributes([(COMPUTE_TYPE, compute.into()), (SCALE_TYPE, scale.into()), (EPILOGUE, 1)].into())
}

fn require_width(bytes: usize, width: usize) -> Result {
    require(bytes == width, &format!("the attribute has {width} bytes, not {bytes}"))
}

macro_rules! descriptors {
    ($($name:literal $objects:ident $width:path, $new:expr, ($($parameter:ident: $type:ty),*);)*) => { $(library_api! { CUBLAS;
        concat!("cublasLt", $name, "Create") => (_, handle: Ptr<Handle> $(, $parameter: $type)*) { handle.create(|| $objects.add($new($($parameter),*))) }
        // The program has the room for it, whose address is then its handle.
        concat!("cublasLt", $name, "Init_internal") => (_, room: Word, _bytes: usize $(, $parameter: $type)*) {
            require(!room.is_null(), "the descriptor is null").map(|()| _ = $objects.put(room.address(), $new($($parameter),*)))
        }
        concat!("cublasLt", $name, "Destroy") => (_, handle: Handle) { if handle == 0 { Ok(()) } else { $objects.remove(handle) } }
        concat!("cublasLt", $name, "SetAttribute") => (_, handle: Handle, attribute: u32, value: Word, bytes: usize) {
            require_width(bytes, $width(attribute))?;
            let value = value.read(bytes)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
            $objects.with(handle, |own| Ok(own.0.insert(attribute, value))).map(drop)
        }
        concat!("cublasLt", $name, "GetAttribute") => (_, handle: Handle, attribute: u32, value: Word, bytes: usize, written: Ptr<usize>) {
            written.offer($width(attribute))?;
            if bytes == 0 {
                return Ok(());
            }
            require_width(bytes, $width(attribute))?;
            value.write(&$objects.get(handle)?.get(attribute).to_le_bytes()[..bytes])
        }
    })* };
}

descriptors! {
    "MatrixLayout" LAYOUTS layout::WIDTH, new_layout, (ty: u32, rows: u64, columns: u64, leading: u64);
    "MatmulDesc" OPERATIONS operation::WIDTH, new_operation, (compute: u32, scale: u32);
    "MatmulPreference" PREFERENCES PREFERENCE_WIDTH, || Attributes(BTreeMap::new()), ();
}
