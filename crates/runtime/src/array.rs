//! CUDA arrays, kept as tightly packed rows. The levels of a mipmap follow each other.

use crate::copy::bad_copy;
use crate::memory::Origin;
use crate::{Direction, Failure, Handle, PitchedAddress, Result, Runtime, Status};
use emulator::Object;
use model::{CopyProblem, Side};
use std::sync::Arc;

/// A `cudaChannelFormatDesc`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Channels {
    pub bits: [i32; 4],
    /// A `cudaChannelFormatKind`.
    pub kind: u32,
}

impl Channels {
    pub const SIGNED: u32 = 0;
    pub const UNSIGNED: u32 = 1;
    pub const FLOAT: u32 = 2;
    const NONE: u32 = 3;

    pub fn count(&self) -> usize {
        self.bits.iter().take_while(|bits| **bits != 0).count()
    }

    /// Checks the format.
    pub fn element_bytes(&self) -> Result<u64> {
        if self.kind > Self::NONE {
            return Err(Failure::unsupported("normalized, planar and block-compressed channel formats"));
        }
        let (used, unused) = self.bits.split_at(self.count());
        let sizes: &[i32] = if self.kind == Self::FLOAT { &[16, 32] } else { &[8, 16, 32] };
        let valid = self.kind != Self::NONE
            && matches!(used.len(), 1 | 2 | 4)
            && sizes.contains(&used[0])
            && used.iter().all(|bits| *bits == used[0])
            && unused.iter().all(|bits| *bits == 0);
        Status::INVALID_CHANNELS.unless(valid, "an element must have 1, 2 or 4 equal channels of 8, 16 or 32 bits")?;
        Ok(used.len() as u64 * used[0] as u64 / 8)
    }
}

pub struct ArrayFlags;

impl ArrayFlags {
    pub const LAYERED: u32 = 1;
    const SURFACE: u32 = 2;
    pub const CUBEMAP: u32 = 4;
    const GATHER: u32 = 8;
    const ALL: u32 = 0xff;

    /// Refuses a shape that an H100 has no array of.
    fn check(flags: u32, [width, height, depth]: [u64; 3]) -> Result {
        const FACES: u64 = 6;
        crate::check_flags(flags, Self::ALL)?;
        let has = |flag: u32| flags & flag != 0;
        let within = |most: [u64; 3]| width > 0 && width <= most[0] && height <= most[1] && depth <= most[2];
        let is_cube = width == height && depth > 0 && depth.is_multiple_of(FACES);
        let (fits, rule) = match (has(Self::CUBEMAP), has(Self::LAYERED), height, depth) {
            _ if has(Self::GATHER) => (
                height > 0 && within([32_768, 32_768, 0]),
                "an array for gathering has two dimensions, of up to 32,768",
            ),
            (true, true, ..) => (
                is_cube && within([32_768, 32_768, 2046]),
                "a layered cube map is square, with a multiple of 6 layers up to 2,046",
            ),
            (true, ..) => (is_cube && within([32_768, 32_768, FACES]), "a cube map is square, and its depth is 6"),
            (_, true, ..) => (
                depth > 0 && within([32_768, 32_768, 2048]),
                "a layered array has 1 to 2,048 layers, of up to 32,768 a side",
            ),
            (.., 0, 0) if has(Self::SURFACE) => {
                (within([32_768, 0, 0]), "a one-dimensional surface is 1 to 32,768 wide")
            }
            (.., 0) => (within([131_072, 65_536, 0]), "an array is 1 to 131,072 wide, and up to 65,536 high"),
            _ => {
                let is_deep = !has(Self::SURFACE) && within([8192, 8192, 32_768]);
                (
                    height > 0 && (within([16_384; 3]) || is_deep),
                    "a three-dimensional array has 1 to 16,384 along each axis",
                )
            }
        };
        Status::INVALID_VALUE.unless(fits, rule)
    }
}

#[derive(Clone)]
pub struct Array {
    pub channels: Channels,
    /// In elements, with 0 for an axis that it does not have.
    pub extent: [u64; 3],
    pub flags: u32,
    pub element_bytes: u64,
    pub(crate) texels: Arc<Object>,
    pub(crate) offset: u64,
    /// The arrays that stand for the levels of a mipmap.
    pub(crate) levels: Vec<Handle>,
}

impl Array {
    /// In bytes, rows and slices.
    pub fn size(&self) -> [u64; 3] {
        [self.extent[0] * self.element_bytes, self.extent[1].max(1), self.extent[2].max(1)]
    }
}

impl Runtime {
    /// With `levels` it is a mipmapped array.
    pub fn create_array(
        &mut self,
        channels: Channels,
        extent: [u64; 3],
        flags: u32,
        levels: Option<u32>,
    ) -> Result<Handle> {
        self.usable()?;
        let element_bytes = channels.element_bytes()?;
        ArrayFlags::check(flags, extent)?;
        let scaled_axes = if flags & (ArrayFlags::LAYERED | ArrayFlags::CUBEMAP) == 0 { 3 } else { 2 };
        let most_levels = extent[..scaled_axes].iter().max().map_or(1, |longest| longest.ilog2() + 1);

        let (mut layout, mut bytes) = (Vec::new(), 0);
        for level in 0..levels.unwrap_or(1).clamp(1, most_levels) {
            let mut extent = extent;
            extent[..scaled_axes].iter_mut().filter(|axis| **axis > 0).for_each(|axis| *axis = (*axis >> level).max(1));
            layout.push((extent, bytes));
            bytes += extent.iter().map(|axis| *axis.max(&1)).product::<u64>() * element_bytes;
        }
        let texels = self.new_device_object(bytes, Origin::Array)?;
        let mut array = Array { channels, extent, flags, element_bytes, texels, offset: 0, levels: Vec::new() };
        if levels.is_some() {
            let level = |(extent, offset)| self.arrays.add(Array { extent, offset, ..array.clone() });
            array.levels = layout.into_iter().map(level).collect();
        }
        Ok(self.arrays.add(array))
    }

    pub fn array(&self, array: Handle) -> Result<&Array> {
        self.arrays.get(array)
    }

    pub fn array_level(&self, array: Handle, level: u32) -> Result<Handle> {
        let found = self.array(array)?.levels.get(level as usize).copied();
        found.ok_or_else(|| Status::INVALID_VALUE.because(format!("the array has no level {level}")))
    }

    pub fn free_array(&mut self, array: Handle) -> Result {
        self.usable()?;
        if array != 0 {
            let texels = self.array(array)?.texels.clone();
            self.free_object(&texels)?;
            self.arrays.entries.retain(|_, other| !other.texels.is_freed());
        }
        Ok(())
    }

    /// One side of a copy: the box of `extent` at `corner`, both in bytes, rows and slices.
    pub fn array_place(
        &self,
        array: Handle,
        corner: [u64; 3],
        extent: [u64; 3],
        side: Side,
        direction: Direction,
    ) -> Result<PitchedAddress> {
        let array = self.array(array)?;
        let (size, bytes) = (array.size(), extent.iter().fold(1, |bytes: u64, axis| bytes.saturating_mul(*axis)));
        direction.require_device(side, bytes)?;
        if let Some(axis) = (0..3).find(|&axis| corner[axis].saturating_add(extent[axis]) > size[axis]) {
            let (unit, reach) = (["bytes in a row", "rows", "slices"][axis], corner[axis].saturating_add(extent[axis]));
            let clause = format!("the copy needs {reach} {unit}, and the array has {}", size[axis]);
            return Err(bad_copy(Status::INVALID_VALUE, side, bytes, CopyProblem::Other(clause)));
        }
        let (pitch, slice_pitch) = (size[0], size[0] * size[1]);
        let address = array.texels.base() + array.offset + corner[2] * slice_pitch + corner[1] * pitch + corner[0];
        Ok(PitchedAddress { address, pitch, slice_pitch })
    }
}
