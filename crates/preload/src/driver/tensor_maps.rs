//! Tensor maps.

use crate::argument::Ptr;
use runtime::{Result, Status, TensorDescription, Traversal};

type Map = Ptr<[u8; 128]>;

fn axes(map: Map, rank: u32, least: u32) -> Result<usize> {
    Status::INVALID_VALUE.unless(map.address().is_multiple_of(64), "`tensorMap` is not aligned to 64 bytes")?;
    Status::INVALID_VALUE.unless((least..=5).contains(&rank), &format!("`tensorRank` must be from {least} to 5"))?;
    Ok(rank as usize)
}

api! {
    cuTensorMapEncodeTiled(
        runtime, map: Map, ty: u32, rank: u32, address: u64, sizes: Ptr<u64>, strides: Ptr<u64>, sides: Ptr<u32>,
        steps: Ptr<u32>, interleave: u32, swizzle: u32, promotion: u32, fill: u32,
    ) {
        let axes = axes(map, rank, 1)?;
        let (sizes, strides, steps) = (sizes.read(axes)?, strides.read(axes - 1)?, steps.read(axes)?);
        let tensor = TensorDescription { ty, address, sizes, strides, steps, interleave, swizzle, promotion, fill };
        map.set(runtime.encode_tensor_map(&tensor, &Traversal::Tile(sides.read(axes)?))?)
    }
    cuTensorMapEncodeIm2col(
        runtime, map: Map, ty: u32, rank: u32, address: u64, sizes: Ptr<u64>, strides: Ptr<u64>, lower: Ptr<i32>,
        upper: Ptr<i32>, channels: u32, pixels: u32, steps: Ptr<u32>, interleave: u32, swizzle: u32, promotion: u32,
        fill: u32,
    ) {
        let axes = axes(map, rank, 3)?;
        let (sizes, strides, steps) = (sizes.read(axes)?, strides.read(axes - 1)?, steps.read(axes)?);
        let tensor = TensorDescription { ty, address, sizes, strides, steps, interleave, swizzle, promotion, fill };
        let traversal = Traversal::Im2col { lower: lower.read(axes - 2)?, upper: upper.read(axes - 2)?, channels, pixels };
        map.set(runtime.encode_tensor_map(&tensor, &traversal)?)
    }
    // The address comes first in a map.
    cuTensorMapReplaceAddress(_, map: Ptr<u64>, address: u64) {
        Status::INVALID_VALUE.unless(address.is_multiple_of(16), "`globalAddress` is not aligned to 16 bytes")?;
        map.set(address)
    }
}
