//! Textures and surfaces over linear storage.

mod sampler;
mod surface;
mod texture;

pub use sampler::Read;
pub use surface::{Located, Surface, surface};
pub use texture::{TextureFunction, texture};

use crate::mnemonic::Modifiers;

#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum Format {
    #[default]
    Unsigned,
    Signed,
    Float,
}

/// What a coordinate outside the image reads.
#[derive(Clone, Copy, PartialEq, Eq, Debug, Default)]
pub enum AddressMode {
    #[default]
    Wrap,
    Clamp,
    Mirror,
    Border,
}

/// An image's storage and how it is sampled.
#[derive(Clone, Debug, Default)]
pub struct Descriptor {
    pub format: Format,
    pub channel_bits: u8,
    pub channels: u8,
    /// Width, height, and depth or layers (six to a cube). Unused axes are 1.
    pub size: [u32; 3],
    pub row_pitch: u64,
    pub slice_pitch: u64,
    /// Mip levels follow each other, tightly packed.
    pub levels: u32,
    /// Added to the mip level that an instruction asks for, which is then kept within `level_clamp`.
    pub level_bias: f32,
    pub level_clamp: [f32; 2],
    pub address: [AddressMode; 3],
    pub linear_filter: bool,
    pub linear_mip_filter: bool,
    pub normalized_coordinates: bool,
    /// Integer texels are read as fractions of their largest value.
    pub read_normalized: bool,
    pub srgb: bool,
    pub border: [f32; 4],
    /// Plain linear memory (`cudaResourceTypeLinear`), which reads as zero out of range.
    pub buffer: bool,
}

impl Descriptor {
    pub fn texel_bytes(&self) -> u64 {
        u64::from(self.channel_bits / 8) * u64::from(self.channels)
    }
}

#[derive(Clone, Copy)]
struct Geometry {
    /// The number of coordinates, not counting a layer.
    axes: usize,
    layered: bool,
    cube: bool,
}

impl Geometry {
    fn parse(m: &mut Modifiers) -> Option<Geometry> {
        let name = m.one_of(&["1d", "2d", "3d", "a1d", "a2d", "cube", "acube"])?;
        let axes = match name.trim_start_matches('a') {
            "1d" => 1,
            "2d" => 2,
            _ => 3,
        };
        Some(Geometry { axes, layered: name.starts_with('a'), cube: name.ends_with("cube") })
    }

    /// The length of the vector that holds the layer and the coordinates.
    fn registers(self) -> usize {
        (self.axes + usize::from(self.layered)).next_power_of_two()
    }

    /// The layer, and a register for each axis.
    #[inline]
    fn split(self, operands: &[u64]) -> (u32, [u32; 3]) {
        let layer = if self.layered { word(operands, 0) } else { 0 };
        let first = usize::from(self.layered);
        (layer, std::array::from_fn(|axis| if axis < self.axes { word(operands, first + axis) } else { 0 }))
    }
}

#[inline]
fn word(operands: &[u64], index: usize) -> u32 {
    operands.get(index).map_or(0, |register| *register as u32)
}
