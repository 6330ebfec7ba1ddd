//! Encodes tensor maps, by the rules that `cuda.h` gives.

use crate::{Result, Runtime, Status};
use isa::tensor_map::{self, Field, TensorMap};

/// The arguments that both kinds of map have.
#[derive(Clone)]
pub struct TensorDescription {
    /// A `CUtensorMapDataType`.
    pub ty: u32,
    pub address: u64,
    pub sizes: Vec<u64>,
    pub strides: Vec<u64>,
    pub steps: Vec<u32>,
    pub interleave: u32,
    pub swizzle: u32,
    pub promotion: u32,
    pub fill: u32,
}

#[derive(Clone)]
pub enum Traversal {
    Tile(Vec<u32>),
    Im2col { lower: Vec<i32>, upper: Vec<i32>, channels: u32, pixels: u32 },
}

/// For each `CUtensorMapDataType` that sm_90 has, the number that PTX gives it.
const TYPE_NUMBERS: [u64; 13] = [0, 1, 2, 3, 4, 5, 6, 7, 9, 10, 8, 11, 12];

fn require(holds: bool, reason: &str) -> Result {
    Status::INVALID_VALUE.unless(holds, reason)
}

fn widened<T: Copy + Into<i64>>(values: &[T]) -> Vec<u64> {
    values.iter().map(|&value| value.into() as u64).collect()
}

impl TensorDescription {
    /// From its first element to the end of its last.
    pub fn bytes(&self) -> u64 {
        let mut typed = TensorMap([0; tensor_map::BYTES]);
        typed.set(Field::TYPE, &[TYPE_NUMBERS.get(self.ty as usize).copied().unwrap_or(0)]);
        let element = typed.element().1;
        let strides = [element].into_iter().chain(self.strides.iter().copied());
        let reaches =
            self.sizes.iter().zip(strides).map(|(size, stride)| size.saturating_sub(1).saturating_mul(stride));
        reaches.fold(element, u64::saturating_add)
    }

    fn check(&self) -> Result {
        let alignment = if self.interleave == 2 { 32 } else { 16 };
        require((self.ty as usize) < TYPE_NUMBERS.len(), "this GPU has no such `tensorDataType`")?;
        require(self.interleave <= 2 && self.swizzle <= 3, "this GPU has no such `interleave` or `swizzle`")?;
        require(self.promotion <= 3 && self.fill <= 1, "there is no such `l2Promotion` or `oobFill`")?;
        require(self.fill == 0 || self.ty >= 6, "only a tensor of floats can be filled with NaN")?;
        require(self.interleave == 0 || self.sizes.len() >= 3, "an interleaved tensor needs three axes")?;
        require(
            self.address.is_multiple_of(alignment),
            &format!("`globalAddress` is not aligned to {alignment} bytes"),
        )?;
        require(
            self.sizes.iter().all(|size| (1..=1 << 32).contains(size)),
            "each of `globalDim` must be from 1 to 2^32",
        )?;
        let is_bad = |stride: &&u64| !stride.is_multiple_of(alignment) || **stride >= 1 << 40;
        if let Some(stride) = self.strides.iter().find(is_bad) {
            let reason = format!("`globalStrides` counts bytes, and {stride} is no multiple of {alignment} below 2^40");
            return Err(Status::INVALID_VALUE.because(reason));
        }
        require(self.steps.iter().all(|step| (1..=8).contains(step)), "each of `elementStrides` must be from 1 to 8")
    }
}

impl Runtime {
    pub fn encode_tensor_map(
        &mut self,
        tensor: &TensorDescription,
        traversal: &Traversal,
    ) -> Result<[u8; tensor_map::BYTES]> {
        if emulator::Gpu::emulated().architecture < 90 {
            return Err(Status::NOT_SUPPORTED.because("tensor maps need compute capability 9.0"));
        }
        tensor.check()?;
        let mut map = TensorMap([0; tensor_map::BYTES]);
        let (call, origins) = (self.call(), &mut self.allocations.tensor_map_origins);
        let next = origins.len() as u64 + 1;
        map.set(Field::ORIGIN, &[*origins.entry(call).or_insert(next)]);
        map.set(Field::ADDRESS, &[tensor.address]);
        map.set(Field::RANK, &[tensor.sizes.len() as u64 - 1]);
        map.set(Field::TYPE, &[TYPE_NUMBERS[tensor.ty as usize]]);
        map.set(Field::INTERLEAVE, &[tensor.interleave.into()]);
        map.set(Field::SWIZZLE, &[tensor.swizzle.into()]);
        map.set(Field::FILL, &[tensor.fill.into()]);
        map.set(Field::SIZE, &tensor.sizes);
        map.set(Field::STRIDE, &tensor.strides);
        map.set(Field::STEP, &widened(&tensor.steps));
        match traversal {
            Traversal::Tile(sides) => {
                require(sides.iter().all(|side| (1..=256).contains(side)), "each of `boxDim` must be from 1 to 256")?;
                map.set(Field::BOX, &widened(sides));
            }
            Traversal::Im2col { lower, upper, channels, pixels } => {
                let limit = [1 << 15, 128, 16][lower.len() - 1];
                let fits = lower.iter().chain(upper).all(|corner| (-limit..limit).contains(corner));
                require(fits, &format!("the corners must be from {} to {}", -limit, limit - 1))?;
                require((1..=256).contains(channels), "`channelsPerPixel` must be from 1 to 256")?;
                require((1..=1024).contains(pixels), "`pixelsPerColumn` must be from 1 to 1024")?;
                map.set(Field::BOX, &widened(&[*channels, *pixels]));
                map.set(Field::LOWER_CORNER, &widened(lower));
                map.set(Field::UPPER_CORNER, &widened(upper));
            }
        }
        let (row, width) = (map.get(Field::BOX, 0) * map.element().1, u64::from(map.swizzle_width()));
        if tensor.interleave == 0 {
            require(row.is_multiple_of(16), &format!("a row of the box has {row} bytes, which is no multiple of 16"))?;
            require(
                tensor.swizzle == 0 || row <= width,
                &format!("a row of the box has {row} bytes, more than the swizzle's {width}"),
            )?;
        }
        let is_im2col = matches!(traversal, Traversal::Im2col { .. });
        require(map.is_valid(map.axes(), is_im2col), "the box is larger than shared memory")?;
        Ok(map.0)
    }
}
