//! `tex`, `tld4`, `txq` and `suq`.

use super::sampler::{Blend, Level, ONE, Read, Texel, interior, reads_floats};
use super::{Descriptor, Geometry, word};
use crate::float::{Format, Rounding};
use crate::mnemonic::Modifiers;

/// Maps an image and the source registers after its handle, flattened, to the destination registers.
pub type TextureFunction = Box<dyn Fn(&Descriptor, &[u64], Read) -> [u64; 4] + Send + Sync>;

pub fn texture(mnemonic: &str) -> Option<TextureFunction> {
    Modifiers::decode(mnemonic, |opcode, m| match opcode {
        "tex" => sample(m),
        "tld4" => gather(m),
        "txq" | "suq" => query(m),
        _ => None,
    })
}

/// Where the mip level comes from.
#[derive(Clone, Copy)]
enum Detail {
    Base,
    Level,
    Gradients,
}

fn float(operands: &[u64], index: usize) -> f32 {
    f32::from_bits(word(operands, index))
}

/// The optional vector of texel offsets that starts at `first`.
#[inline]
fn shift(operands: &[u64], first: usize) -> [i64; 3] {
    std::array::from_fn(|axis| ((word(operands, first + axis) << 28) as i32 >> 28).into())
}

/// The level and layer that the operands name, and the coordinates within it.
#[inline]
fn locate<'a>(image: &'a Descriptor, geometry: Geometry, number: u32, operands: &[u64]) -> (Level<'a>, [f32; 3]) {
    let (layer, words) = geometry.split(operands);
    let coordinates = words.map(f32::from_bits);
    if !geometry.cube {
        return (Level::new(image, geometry.axes, number, layer), coordinates);
    }
    let (face, on_face) = cube_face(coordinates);
    let cube = layer.min((image.size[2] / 6).saturating_sub(1));
    (Level::new(image, 2, number, 6 * cube + face).into_face(), on_face)
}

/// The face that a direction points at, and the normalized coordinates on it.
fn cube_face([x, y, z]: [f32; 3]) -> (u32, [f32; 3]) {
    let (first_face, major, s, t) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (4, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (2, y, x, z * y.signum())
    } else {
        (0, x, -z * x.signum(), -y)
    };
    (first_face + u32::from(major < 0.0), [s, t, 0.0].map(|at| (at / major.abs() + 1.0) / 2.0))
}

/// The mip level at which a step along either gradient covers about one texel.
fn level_from_gradients(image: &Descriptor, axes: usize, gradients: &[u64]) -> f32 {
    let length = |first: usize| {
        let in_texels = |axis: usize| {
            float(gradients, first + axis) * if image.normalized_coordinates { image.size[axis] as f32 } else { 1.0 }
        };
        (0..axes).map(in_texels).fold(0.0, f32::hypot)
    };
    length(0).max(length(axes.next_power_of_two())).log2()
}

fn sample(m: &mut Modifiers) -> Option<TextureFunction> {
    let details = [("base", Detail::Base), ("level", Detail::Level), ("grad", Detail::Gradients)];
    let (detail, geometry) = (m.choose(&details).unwrap_or(Detail::Base), Geometry::parse(m)?);
    if geometry.cube && matches!(detail, Detail::Gradients) {
        return None;
    }
    let result = m.one_of(&["u32", "s32", "f32", "f16", "f16x2"])?;
    m.require(if result == "f16x2" { "v2" } else { "v4" })?;
    let whole_coordinates = m.choose(&[("s32", true), ("f32", false)])?;
    let (to_half, paired) = (result.starts_with("f16"), result == "f16x2");
    let after = geometry.registers();
    let first_shift = match detail {
        Detail::Base => after,
        Detail::Level => after + 1,
        Detail::Gradients => after + 2 * geometry.axes.next_power_of_two(),
    };
    let is_flat = !geometry.layered && !geometry.cube && !to_half && matches!(detail, Detail::Base);
    Some(Box::new(move |image, operands, read| {
        if is_flat
            && operands.len() == after
            && let Some(texel) = interior(image, &operands[..geometry.axes], whole_coordinates, read)
        {
            return texel.map(u64::from);
        }
        let shift = shift(operands, first_shift);
        let detail = match detail {
            _ if image.levels <= 1 => 0.0,
            Detail::Base => 0.0,
            Detail::Level if whole_coordinates => word(operands, after) as i32 as f32,
            Detail::Level => float(operands, after),
            Detail::Gradients => level_from_gradients(image, geometry.axes, operands.get(after..).unwrap_or_default()),
        };
        let (number, next_weight) = choose_levels(image, detail);
        let (level, coordinates) = locate(image, geometry, number, operands);
        let texel = if whole_coordinates {
            let place = std::array::from_fn(|axis| i64::from(coordinates[axis].to_bits() as i32) + shift[axis]);
            if geometry.split(operands).0 < image.size[2] { level.load(place, read) } else { [0; 4] }
        } else if next_weight == 0 && !(image.linear_filter && reads_floats(image)) {
            level.nearest(coordinates, shift, read)
        } else {
            let mut blend = Blend::new(image);
            level.filter(coordinates, shift, ONE - next_weight, &mut blend, read);
            if next_weight > 0 {
                locate(image, geometry, number + 1, operands).0.filter(
                    coordinates,
                    shift,
                    next_weight,
                    &mut blend,
                    read,
                );
            }
            blend.finish()
        };
        if to_half { halves(texel, paired) } else { texel.map(u64::from) }
    }))
}

/// The mip level to sample, and the weight of the next one.
#[inline]
fn choose_levels(image: &Descriptor, detail: f32) -> (u32, i64) {
    let [detail, bias, lowest, highest] = [detail, image.level_bias, image.level_clamp[0], image.level_clamp[1]]
        .map(|level| i64::from((level * ONE as f32) as i32));
    let fixed = (detail + bias).min(highest).max(lowest).clamp(0, i64::from(image.levels.saturating_sub(1)) * ONE);
    if image.linear_mip_filter && reads_floats(image) {
        ((fixed / ONE) as u32, fixed % ONE)
    } else {
        (((fixed + ONE / 2) / ONE) as u32, 0)
    }
}

fn halves(texel: Texel, paired: bool) -> [u64; 4] {
    let [r, g, b, a] = texel.map(|bits| Format::F16.narrow(f32::from_bits(bits).into(), Rounding::Nearest));
    if paired { [r | g << 16, b | a << 16, 0, 0] } else { [r, g, b, a] }
}

/// `tld4`: one channel of the four texels that linear filtering would blend.
fn gather(m: &mut Modifiers) -> Option<TextureFunction> {
    let channel = m.choose(&[("r", 0), ("g", 1), ("b", 2), ("a", 3)])?;
    let geometry = Geometry::parse(m).filter(|geometry| geometry.axes == 2 || geometry.cube)?;
    m.require("v4")?;
    m.one_of(&["u32", "s32", "f32"])?;
    m.require("f32")?;
    Some(Box::new(move |image, operands, read| {
        let (level, coordinates) = locate(image, geometry, 0, operands);
        let ([x, y, _], _) = level.footprint(coordinates, shift(operands, geometry.registers()));
        [[x, y + 1, 0], [x + 1, y + 1, 0], [x + 1, y, 0], [x, y, 0]]
            .map(|place| level.fetch(place, read)[channel].into())
    }))
}

fn query(m: &mut Modifiers) -> Option<TextureFunction> {
    m.require("b32")?;
    let has_level = m.flag("level");
    if let Some(axis) = m.choose(&[("width", 0), ("height", 1), ("depth", 2), ("array_size", 2)]) {
        return Some(Box::new(move |image, operands, _| {
            let number = if has_level { word(operands, 0).min(image.levels.saturating_sub(1)) } else { 0 };
            [Level::new(image, 3, number, 0).size()[axis] as u64, 0, 0, 0]
        }));
    }
    let levels: fn(&Descriptor) -> u64 = |image| image.levels.into();
    let property =
        m.choose(&[("num_mipmap_levels", levels), ("normalized_coords", |image| image.normalized_coordinates.into())])?;
    Some(Box::new(move |image, _, _| [property(image), 0, 0, 0]))
}
