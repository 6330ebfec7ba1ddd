//! Addressing, texel formats and filtering within one mip level.

use super::{AddressMode, Descriptor, Format};
use crate::float::{Format as FloatFormat, Rounding};
use crate::mnemonic::Int;

/// Fetches the texel at an offset into an image's storage, as it is stored.
pub type Read<'a> = &'a mut dyn FnMut(u64) -> u128;

/// Four channels: integers, or the bits of f32 values.
pub type Texel = [u32; 4];

/// Filter weights have eight fractional bits.
pub const ONE: i64 = 256;

/// One mip level of an image, or one layer of that.
pub struct Level<'a> {
    image: &'a Descriptor,
    /// The axes along which it is addressed and filtered.
    axes: usize,
    size: [i64; 3],
    start: u64,
    row_pitch: u64,
    slice_pitch: u64,
    address: [AddressMode; 3],
    normalized: bool,
}

impl<'a> Level<'a> {
    #[inline]
    pub fn new(image: &'a Descriptor, axes: usize, number: u32, layer: u32) -> Level<'a> {
        let mut size = image.size.map(|size| u64::from(size.max(1)));
        let (mut start, mut row_pitch, mut slice_pitch) = (0, image.row_pitch, image.slice_pitch);
        for _ in 0..number {
            start += slice_pitch * size[2];
            size[..axes].iter_mut().for_each(|size| *size = (*size / 2).max(1));
            row_pitch = size[0] * image.texel_bytes();
            slice_pitch = size[1] * row_pitch;
        }
        start += u64::from(layer).min(size[2] - 1) * slice_pitch;
        let normalized = image.normalized_coordinates;
        // Only normalized coordinates wrap or mirror.
        let address =
            image.address.map(|mode| if normalized || mode == AddressMode::Border { mode } else { AddressMode::Clamp });
        Level { image, axes, size: size.map(|size| size as i64), start, row_pitch, slice_pitch, address, normalized }
    }

    /// This level as the face of a cube.
    pub fn into_face(self) -> Level<'a> {
        Level { normalized: true, ..self }
    }

    pub fn size(&self) -> [i64; 3] {
        self.size
    }

    /// The texel at integer coordinates, to which address modes do not apply.
    #[inline]
    pub fn load(&self, place: [i64; 3], read: Read) -> Texel {
        let is_inside = (0..self.axes).all(|axis| (0..self.size[axis]).contains(&place[axis]));
        // In one dimension, only a buffer can be read this way.
        if is_inside && (self.axes > 1 || self.image.buffer) { self.fetch(place, read) } else { [0; 4] }
    }

    #[inline]
    pub fn fetch(&self, place: [i64; 3], read: Read) -> Texel {
        let texel = self.fetch_to_filter(place, read);
        if self.image.read_normalized && self.image.format == Format::Signed {
            texel.map(|bits| f32::from_bits(bits).max(-1.0).to_bits())
        } else {
            texel
        }
    }

    /// The lowest signed fraction enters a filter as a little less than -1.
    #[inline]
    fn fetch_to_filter(&self, place: [i64; 3], read: Read) -> Texel {
        let mut offset = self.start;
        for (axis, pitch) in
            [self.image.texel_bytes(), self.row_pitch, self.slice_pitch][..self.axes].iter().enumerate()
        {
            let (at, size) = (place[axis], self.size[axis]);
            let inside = match self.address[axis] {
                _ if (0..size).contains(&at) => at,

                AddressMode::Border => return self.border(),
                AddressMode::Clamp => at.clamp(0, size - 1),
                AddressMode::Wrap => at.rem_euclid(size),
                AddressMode::Mirror => at.rem_euclid(2 * size).min((-1 - at).rem_euclid(2 * size)),
            };
            offset += inside as u64 * pitch;
        }
        let stored = read(offset);
        if self.image.channel_bits == 32 && !self.image.read_normalized {
            return words(stored);
        }
        self.channels(|channel| self.decode((stored >> (channel * self.channel_type().bits as usize)) as u64, channel))
    }

    #[inline]
    fn channel_type(&self) -> Int {
        Int { bits: self.image.channel_bits.clamp(8, 32).into(), signed: self.image.format == Format::Signed }
    }

    #[inline]
    fn channels(&self, value: impl Fn(usize) -> u32) -> Texel {
        std::array::from_fn(|channel| if channel < self.image.channels.into() { value(channel) } else { 0 })
    }

    fn border(&self) -> Texel {
        let int = self.channel_type();
        self.channels(|channel| {
            let colour = self.image.border[channel];
            // The colour is held in the texels' format.
            let stored = match self.image.format {
                Format::Float if int.bits == 16 => FloatFormat::F16.narrow(colour.into(), Rounding::Nearest),
                Format::Unsigned | Format::Signed if self.image.read_normalized => {
                    int.clamp((colour * int.clamp(i128::MAX) as f32 - 0.5).ceil() as i128) as u64
                }
                _ => colour.to_bits().into(),
            };
            self.decode(stored, channel)
        })
    }

    #[inline]
    fn decode(&self, stored: u64, channel: usize) -> u32 {
        let int = self.channel_type();
        match self.image.format {
            Format::Float if int.bits == 32 => stored as u32,
            Format::Float => (FloatFormat::F16.widen(stored) as f32).to_bits(),
            _ if !self.image.read_normalized => int.extend(stored) as u32,
            _ => {
                let fraction = int.field(stored, 0) as f32 / int.clamp(i128::MAX) as u32 as f32;
                if self.image.srgb && channel < 3 { srgb_to_linear(fraction) } else { fraction }.to_bits()
            }
        }
    }

    /// Coordinates in texels.
    #[inline]
    fn scale(&self, coordinates: [f32; 3]) -> [f64; 3] {
        // Far enough out for every address mode, and small enough to count in fixed point.
        const FAR: f32 = (1u64 << 31) as f32;
        std::array::from_fn(|axis| {
            let at = coordinates[axis];
            let at = if at.is_normal() || at.is_infinite() { f64::from(at.clamp(-FAR, FAR)) } else { 0.0 };
            // A normalized coordinate is cut to fixed point before it is scaled.
            let steps = f64::from(if self.size[axis] > 8192 { 1 << 22 } else { 1 << 21 });
            if self.normalized { floor(at * steps) as f64 / steps * self.size[axis] as f64 } else { at }
        })
    }

    /// The lowest corner of the texels that linear filtering blends, and the weight of the upper texel on each axis.
    #[inline]
    pub fn footprint(&self, coordinates: [f32; 3], shift: [i64; 3]) -> ([i64; 3], [i64; 3]) {
        let fixed = self.scale(coordinates).map(|at| floor(at * ONE as f64 + 0.5) - ONE / 2);
        let corner = std::array::from_fn(|axis| fixed[axis].div_euclid(ONE) + shift[axis]);
        (corner, std::array::from_fn(|axis| if axis < self.axes { fixed[axis].rem_euclid(ONE) } else { 0 }))
    }

    #[inline]
    pub fn nearest(&self, coordinates: [f32; 3], shift: [i64; 3], read: Read) -> Texel {
        let place = self.scale(coordinates);
        self.fetch(std::array::from_fn(|axis| floor(place[axis]) + shift[axis]), read)
    }

    /// Adds the texels around a point to `blend`, with weights that come to `share`.
    #[inline]
    pub fn filter(&self, coordinates: [f32; 3], shift: [i64; 3], share: i64, blend: &mut Blend, read: Read) {
        if !self.image.linear_filter {
            return blend.add(self.nearest(coordinates, shift, read), share);
        }
        // The hardware splits each weight in two, so that the parts add up exactly.
        let part = |whole: i64, fraction: i64| (whole * fraction + ONE / 2) / ONE;
        let ([x, y, z], [right, down, back]) = self.footprint(coordinates, shift);
        // A clamped point moves onto the edge texel, which changes how the weights round.
        let is_clamped =
            |axis: usize, at: i64| self.address[axis] == AddressMode::Clamp && !(0..self.size[axis] - 1).contains(&at);
        let [right, down, back] = [(0, x, right), (1, y, down), (2, z, back)]
            .map(|(axis, at, weight)| if is_clamped(axis, at) { 0 } else { weight });
        let mut share = share;
        if self.axes == 1 && self.address[1] == AddressMode::Border {
            // One dimension is sampled as the upper edge of a single row, half of which is border.
            blend.add(self.border(), share / 2);
            share -= share / 2;
        }
        let back = part(share, back);
        for (z, share) in [(z, share - back), (z + 1, back)] {
            let right = part(share, right);
            let (upper_left, lower_right) = (part(share - right, ONE - down), part(right, down));
            let weights = [upper_left, right - lower_right, share - right - upper_left, lower_right];
            for (corner, weight) in (0..).zip(weights).filter(|(_, weight)| *weight != 0) {
                blend.add(self.fetch_to_filter([x + corner % 2, y + corner / 2, z], read), weight);
            }
        }
    }
}

#[inline]
fn words(stored: u128) -> Texel {
    [0, 32, 64, 96].map(|shift| (stored >> shift) as u32)
}

/// The commonest fetch, which needs no address mode, filter or conversion: one texel of 32-bit channels, inside the image.
#[inline]
pub fn interior(image: &Descriptor, coordinates: &[u64], whole: bool, read: Read) -> Option<Texel> {
    if image.channel_bits != 32
        || image.read_normalized
        || image.normalized_coordinates
        || image.levels > 1
        || coordinates.len() == 1 && !(whole && image.buffer)
    {
        return None;
    }
    let mut offset = 0;
    for ((register, size), pitch) in
        coordinates.iter().zip(image.size).zip([image.texel_bytes(), image.row_pitch, image.slice_pitch])
    {
        let at = if whole { f64::from(*register as i32) } else { f32::from_bits(*register as u32).into() };
        let is_blended = image.linear_filter && !whole && at - (at as i64) as f64 != 0.5;
        if is_blended || !(0.0..size.into()).contains(&at) {
            return None;
        }
        offset += at as i64 as u64 * pitch;
    }
    Some(words(read(offset)))
}

pub fn reads_floats(image: &Descriptor) -> bool {
    image.format == Format::Float || image.read_normalized
}

/// Faster than `f64::floor` where the processor's rounding instruction cannot be assumed.
#[inline]
fn floor(value: f64) -> i64 {
    let truncated = value as i64;
    truncated - i64::from((truncated as f64) > value)
}

fn srgb_to_linear(encoded: f32) -> f32 {
    if encoded <= 0.04045 { encoded / 12.92 } else { ((encoded + 0.055) / 1.055).powf(2.4) }
}

/// A weighted sum of texels that are read as floats.
pub struct Blend {
    sums: [f64; 4],
    precision: Precision,
}

/// The precision of a filtered result, which depends on the texels' format.
#[derive(Clone, Copy)]
enum Precision {
    Float(FloatFormat),
    /// Integers are filtered as 16-bit fractions with this denominator.
    Fraction(f64),
}

impl Blend {
    #[inline]
    pub fn new(image: &Descriptor) -> Blend {
        let precision = match image.format {
            Format::Float if image.channel_bits == 16 => Precision::Float(FloatFormat::F16),
            Format::Float => Precision::Float(FloatFormat::F32),
            Format::Unsigned => Precision::Fraction(u16::MAX.into()),
            Format::Signed => Precision::Fraction(i16::MAX.into()),
        };
        Blend { sums: [0.0; 4], precision }
    }

    #[inline]
    pub fn add(&mut self, texel: Texel, weight: i64) {
        for (sum, bits) in self.sums.iter_mut().zip(texel) {
            let value = f64::from(f32::from_bits(bits));
            *sum += weight as f64
                * match self.precision {
                    Precision::Float(_) => value,
                    Precision::Fraction(denominator) => floor(value * denominator + 0.5) as f64,
                };
        }
    }

    #[inline]
    pub fn finish(self) -> Texel {
        self.sums.map(|sum| {
            match self.precision {
                Precision::Float(format) => format.widen(format.narrow(sum / ONE as f64, Rounding::Away)) as f32,
                Precision::Fraction(denominator) => {
                    (floor(sum / ONE as f64 + 0.5) as f32 / denominator as f32).max(-1.0)
                }
            }
            .to_bits()
        })
    }
}
