//! Tensor maps, and the bytes that a copy through one moves.
//!
//! A map's 128 bytes are opaque, so this layout is cuwhy's own. Zeros are a valid start, as Triton expects. Byte 10 is
//! unused, since CUTLASS and Triton clear a bit of it to get round a fault of some drivers.

use crate::Update;

pub const BYTES: usize = 128;
pub const MOST_AXES: usize = 5;

/// Where a field lies in a map, and how wide each of its entries is.
#[derive(Clone, Copy)]
pub struct Field {
    offset: usize,
    pub bytes: usize,
    entries: usize,
}

macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident = $offset:literal, $bytes:literal x $entries:literal;)*) => {
        impl Field { $($(#[$doc])* pub const $name: Field = Field { offset: $offset, bytes: $bytes, entries: $entries };)* }
    };
}

fields! {
    ADDRESS = 0, 8 x 1;
    /// One less than the number of axes.
    RANK = 8, 1 x 1;
    /// An entry of [`TYPES`].
    TYPE = 9, 1 x 1;
    INTERLEAVE = 11, 1 x 1;
    SWIZZLE = 12, 1 x 1;
    FILL = 13, 1 x 1;
    /// 0 stands for 2^32.
    SIZE = 16, 4 x 5;
    /// For im2col: the channels, then the pixels.
    BOX = 36, 2 x 5;
    STEP = 46, 1 x 5;
    /// In bytes, from the second axis on.
    STRIDE = 56, 8 x 4;
    LOWER_CORNER = 88, 2 x 3;
    UPPER_CORNER = 94, 2 x 3;
    /// The runtime's number for the call that encoded it, or 0.
    ORIGIN = 100, 4 x 1;
}

impl Field {
    /// A field of `tensormap.replace`.
    pub fn named(name: &str) -> Option<Field> {
        Some(match name {
            "global_address" => Field::ADDRESS,
            "rank" => Field::RANK,
            "elemtype" => Field::TYPE,
            "interleave_layout" => Field::INTERLEAVE,
            "swizzle_mode" => Field::SWIZZLE,
            "fill_mode" => Field::FILL,
            "global_dim" => Field::SIZE,
            "box_dim" => Field::BOX,
            "element_stride" => Field::STEP,
            "global_stride" => Field::STRIDE,
            _ => return None,
        })
    }

    pub fn offset(self, entry: usize) -> Option<usize> {
        (entry < self.entries).then(|| self.offset + entry * self.bytes)
    }
}

/// The types of elements, as PTX numbers them, with their bytes. Those that flush subnormals repeat `f32` and `tf32`.
#[rustfmt::skip]
pub const TYPES: [(&str, u64); 13] = [
    ("u8", 1), ("u16", 2), ("u32", 4), ("s32", 4), ("u64", 8), ("s64", 8), ("f16", 2), ("f32", 4), ("f32", 4),
    ("f64", 8), ("bf16", 2), ("tf32", 4), ("tf32", 4),
];

/// Moves a 16-byte unit within its row of `width` bytes, by the number of its 128-byte line less `phase`.
#[inline]
pub fn swizzle(address: u32, width: u32, phase: u32) -> u32 {
    address ^ ((address >> 7).wrapping_sub(phase) & (width / 16 - 1)) << 4
}

/// The update of a bulk reduction, and the bytes of its elements.
pub fn reduction(operation: &str, ty: &str) -> Option<(Update, u32)> {
    let (ty, rounding) = match ty {
        "tf32" => ("f32", ""),
        "f16" | "bf16" => (ty, ".noftz"),
        _ => (ty, ""),
    };
    crate::atomic(&format!("red.global.{operation}{rounding}.{ty}")).map(|(kind, update)| (update, kind.bits() / 8))
}

#[derive(Clone, Debug)]
pub struct TensorMap(pub [u8; BYTES]);

/// Bytes that lie in a row both in the tensor and, before any swizzle, in shared memory.
pub struct Run {
    /// `None` outside the tensor, where a load fills in and a store writes nothing.
    pub address: Option<u64>,
    pub tile_offset: u32,
    pub bytes: u32,
}

impl TensorMap {
    pub fn get(&self, field: Field, entry: usize) -> u64 {
        let bytes = field.offset(entry).map_or(&[][..], |offset| &self.0[offset..offset + field.bytes]);
        bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn set(&mut self, field: Field, values: &[u64]) {
        for (offset, value) in (0..).map_while(|entry| field.offset(entry)).zip(values) {
            self.0[offset..offset + field.bytes].copy_from_slice(&value.to_le_bytes()[..field.bytes]);
        }
    }

    pub fn address(&self) -> u64 {
        self.get(Field::ADDRESS, 0)
    }

    pub fn axes(&self) -> usize {
        self.get(Field::RANK, 0) as usize % MOST_AXES + 1
    }

    /// The type's name and bytes.
    pub fn element(&self) -> (&'static str, u64) {
        TYPES[self.get(Field::TYPE, 0) as usize % TYPES.len()]
    }

    pub fn size(&self, axis: usize) -> u64 {
        u64::from((self.get(Field::SIZE, axis) as u32).wrapping_sub(1)) + 1
    }

    pub fn stride(&self, axis: usize) -> u64 {
        axis.checked_sub(1).map_or(self.element().1, |entry| self.get(Field::STRIDE, entry))
    }

    /// From its first byte to past its last.
    pub fn extent(&self) -> u64 {
        let reach = |axis| (self.size(axis) - 1).saturating_mul(self.stride(axis));
        (0..self.axes()).map(reach).fold(self.element().1, u64::saturating_add)
    }

    pub fn swizzle_width(&self) -> u32 {
        16 << (self.get(Field::SWIZZLE, 0) % 4)
    }

    /// What a load puts in each 16 bits outside the tensor.
    pub fn fill(&self) -> u16 {
        if self.get(Field::FILL, 0) == 0 { 0 } else { 0x7ff7 }
    }

    /// Whether it could be a map of so many axes. Bytes that were never encoded are none.
    pub fn is_valid(&self, axes: usize, is_im2col: bool) -> bool {
        let limits = if is_im2col { &[256, 1024][..] } else { &[256; MOST_AXES][..axes] };
        let boxes = || limits.iter().enumerate().map(|(axis, &most)| (self.get(Field::BOX, axis), most));
        let bytes = (1..limits.len())
            .map(|axis| self.get(Field::BOX, axis).div_ceil(if is_im2col { 1 } else { self.step(axis) }));
        self.get(Field::RANK, 0) as usize + 1 == axes
            && (self.get(Field::TYPE, 0) as usize) < TYPES.len()
            && boxes().all(|(side, most)| (1..=most).contains(&side))
            && bytes.product::<u64>() * self.get(Field::BOX, 0) * self.element().1 <= 1 << 18
    }

    /// The same tensor as a store sees it. That writes whole units of 16 bytes, even past the end of a row.
    pub fn for_store(&self) -> TensorMap {
        let (mut widened, element) = (self.clone(), self.element().1);
        widened.set(Field::SIZE, &[(self.size(0) * element).next_multiple_of(16) / element]);
        widened
    }

    fn step(&self, axis: usize) -> u64 {
        self.get(Field::STEP, axis).max(1)
    }

    /// The runs of the box whose first element is at `corner`.
    pub fn tile(&self, corner: &[i64]) -> Vec<Run> {
        let counts: Vec<u64> =
            (1..corner.len()).map(|axis| self.get(Field::BOX, axis).div_ceil(self.step(axis))).collect();
        let (mut runs, mut at) = (Vec::new(), corner.to_vec());
        for row in 0..counts.iter().product() {
            let mut rest = row;
            for (axis, count) in (1..).zip(&counts) {
                at[axis] = corner[axis] + (rest % count * self.step(axis)) as i64;
                rest /= count;
            }
            self.add_row(&at, row as u32, &mut runs);
        }
        runs
    }

    /// The runs of a column of pixels. They go on from `start` through the map's window, and then into the next image.
    pub fn im2col(&self, start: &[i64], offsets: &[i64]) -> Vec<Run> {
        let corner = |field, axis: usize| i64::from(self.get(field, axis - 1) as i16);
        let (mut runs, mut at, image) = (Vec::new(), start.to_vec(), start.len() - 1);
        for row in 0..self.get(Field::BOX, 1) {
            let mut pixel = at.clone();
            pixel[1..image].iter_mut().zip(offsets).for_each(|(place, offset)| *place += offset);
            self.add_row(&pixel, row as u32, &mut runs);
            for (axis, place) in at.iter_mut().enumerate().skip(1) {
                *place += self.step(axis) as i64;
                if axis == image || *place < self.size(axis) as i64 + corner(Field::UPPER_CORNER, axis) {
                    break;
                }
                *place = corner(Field::LOWER_CORNER, axis);
            }
        }
        runs
    }

    fn add_row(&self, at: &[i64], row: u32, runs: &mut Vec<Run>) {
        let (element, length) = (self.element().1 as i64, self.get(Field::BOX, 0) as i64);
        let pitch = ((length * element) as u32).max(self.swizzle_width());
        let is_inside = (1..at.len()).all(|axis| (0..self.size(axis) as i64).contains(&at[axis]));
        let first = if is_inside { (-at[0]).clamp(0, length) } else { length };
        let end = (self.size(0) as i64 - at[0]).clamp(first, length);
        let offset = |axis: usize| (at[axis] as u64).wrapping_mul(self.stride(axis));
        let address =
            (0..at.len()).map(offset).fold(self.address(), u64::wrapping_add).wrapping_add_signed(first * element);
        for (address, from, to) in [(None, 0, first), (Some(address), first, end), (None, end, length)] {
            let (tile_offset, bytes) = (row * pitch + (from * element) as u32, ((to - from) * element) as u32);
            runs.extend((bytes > 0).then_some(Run { address, tile_offset, bytes }));
        }
    }
}

/// What a load through a map of tf32 makes of a float.
pub fn round_to_tf32(bits: u64) -> u64 {
    use crate::float::{Format, Rounding};
    let value = f32::from_bits(bits as u32);
    if value.is_nan() { bits } else { Format::TF32.narrow(value.into(), Rounding::Nearest) << Format::TF32.padding() }
}
