//! Probes of textures and surfaces.

use isa::image::{AddressMode, Descriptor, Format, Located};

use crate::values::Random;
use crate::{Probe, Registers, Tolerance, vector};

const THREADS: usize = 128;

/// How the GPU holds an image. The numbers are those of `cudaArrayLayered` and its like.
#[derive(Clone, Copy)]
pub struct Storage {
    /// Width, height and depth as `cudaMalloc3DArray` takes them, with 0 for an unused axis.
    pub extent: [u32; 3],
    pub flags: u32,
    pub is_surface: bool,
}

pub struct Image {
    pub descriptor: Descriptor,
    pub storage: Storage,
    pub texels: Vec<u8>,
}

/// Each probe of a form names the ways in which its image differs from four f32 channels, unfiltered and clamped.
fn settings(form: &str) -> Vec<String> {
    let patterns: &[&str] = match form {
        "tex.2d.v4.f32.f32" => &[
            "{point,linear} {texels,normalized} {clamp,wrap,mirror,border}",
            "{point,linear} {u8 fraction,s8 fraction,u16 fraction,s16 fraction,f16,u8 fraction srgb}",
            "{point,linear} {one,two} border",
            "{point,linear} {u8 fraction,s16 fraction,f16} border",
            "linear corners",
            "{point,linear} {texels,normalized} {clamp,wrap} extreme",
            "{point,linear} offset",
        ],
        "tex.1d.v4.f32.f32" => {
            &["{point,linear} {texels,normalized} {clamp,wrap,border}", "{point,linear} normalized {wide,wider}"]
        }
        "tex.3d.v4.f32.f32" => &["{point,linear} {texels clamp,normalized wrap,normalized border}", "linear corners"],
        "tex.level.1d.v4.f32.f32" => &["normalized mipmapped {point,linear blended}{, biased}"],
        "tex.1d.v4.f32.s32" => &["{clamp,border}", "buffer", "buffer one", "buffer u8 fraction"],
        "tex.2d.v4.u32.f32" => &["{u8,u16,u32} {clamp,border}", "u8 one"],
        "tex.2d.v4.s32.f32" => &["{s8,s16,s32}"],
        _ if form.starts_with("tex.level") || form.starts_with("tex.grad") => {
            &["normalized mipmapped {point,linear blended}"]
        }
        _ if form.contains("cube") => &["normalized {point,linear} {clamp,wrap}"],
        _ if form.starts_with("tex") && form.ends_with("s32") => &["{clamp,border}"],
        _ if form.starts_with("tex") => &["point", "linear normalized wrap"],
        _ if form.starts_with("tld4") => &["clamp", "normalized wrap"],
        _ if form.starts_with("txq") => &["normalized mipmapped"],
        _ if form.contains(".v4.") => &["u32"],
        _ => &["u32 two"],
    };
    patterns.iter().flat_map(|pattern| isa::expand(pattern)).collect()
}

pub fn probes(form: &str) -> Vec<Probe> {
    settings(form).iter().map(|settings| Setup::new(form, settings).probe()).collect()
}

struct Setup<'a> {
    form: &'a str,
    name: String,
    geometry: &'a str,
    axes: usize,
    random: Random,
}

impl<'a> Setup<'a> {
    fn new(form: &'a str, settings: &str) -> Setup<'a> {
        let geometries = ["1d", "2d", "3d", "a1d", "a2d", "cube", "acube"];
        let geometry = form.split('.').find(|word| geometries.contains(word)).unwrap_or("3d");
        let axes = geometry.chars().find_map(|digit| digit.to_digit(10)).unwrap_or(3) as usize;
        let name = format!("{form} {settings}");
        Setup { form, random: Random::named(&name), name, geometry, axes }
    }

    fn has(&self, setting: &str) -> bool {
        self.name.split(' ').any(|word| word == setting)
    }

    fn choose<T: Copy>(&self, choices: &[(&str, T)], default: T) -> T {
        choices.iter().find(|(name, _)| self.has(name)).map_or(default, |(_, value)| *value)
    }

    fn storage(&self) -> Storage {
        let (extent, flags) = match self.geometry {
            "1d" => ([self.choose(&[("wide", 5000), ("wider", 50_000)], 13), 0, 0], 0),
            "2d" => ([13, 6, 0], 0),
            "3d" => ([13, 6, 5], 0),
            "a1d" => ([13, 0, 3], 1),
            "a2d" => ([13, 6, 3], 1),
            "cube" => ([8, 8, 6], 4),
            _ => ([8, 8, 12], 5),
        };
        let extent = if self.has("corners") { extent.map(|size| size.min(2)) } else { extent };
        Storage { extent, flags, is_surface: self.form.starts_with("su") }
    }

    fn descriptor(&self, storage: Storage) -> Descriptor {
        let [unsigned, signed, float] = [Format::Unsigned, Format::Signed, Format::Float];
        let formats = [
            ("u8", (unsigned, 8)),
            ("u16", (unsigned, 16)),
            ("u32", (unsigned, 32)),
            ("s8", (signed, 8)),
            ("s16", (signed, 16)),
            ("s32", (signed, 32)),
            ("f16", (float, 16)),
        ];
        let modes = [("wrap", AddressMode::Wrap), ("mirror", AddressMode::Mirror), ("border", AddressMode::Border)];
        let (format, channel_bits) = self.choose(&formats, (float, 32));
        let channels = self.choose(&[("one", 1), ("two", 2)], 4);
        let size = storage.extent.map(|size| size.max(1));
        let row_pitch = u64::from(size[0]) * u64::from(channel_bits / 8 * channels);
        Descriptor {
            format,
            channel_bits,
            channels,
            size,
            row_pitch,
            slice_pitch: row_pitch * u64::from(size[1]),
            levels: if self.has("mipmapped") { 3 } else { 1 },
            level_bias: self.choose(&[("biased", 0.75)], 0.0),
            level_clamp: self.choose(&[("biased", [0.5, 1.25])], [0.0, 2.0]),
            address: [self.choose(&modes, AddressMode::Clamp); 3],
            linear_filter: self.has("linear"),
            linear_mip_filter: self.has("blended"),
            normalized_coordinates: self.has("normalized"),
            read_normalized: self.has("fraction"),
            srgb: self.has("srgb"),
            border: [0.25, 0.5, 0.75, 1.0],
            buffer: self.has("buffer"),
        }
    }

    /// Random texels. The smaller mip levels together take less room than the first.
    fn texels(&mut self, image: &Descriptor) -> Vec<u8> {
        let count = 2 * image.slice_pitch * u64::from(image.size[2]) / 4;
        let word = |index: u64| match (image.format, image.channel_bits) {
            // Each corner shows its own weight, in a channel and a range of bits of its own.
            _ if self.has("corners") => {
                (f32::from(index / 4 % 4 == index % 4) * if index < 16 { 1.0 } else { 1.0 / 512.0 }).to_bits()
            }
            (Format::Float, 32) => self.random.between(-1.0, 1.0).to_bits(),
            (Format::Float, _) => self.random.word() as u32 & 0x8fff_8fff | 0x3000_3000,
            _ => self.random.word() as u32,
        };
        (0..count).map(word).flat_map(u32::to_le_bytes).collect()
    }

    fn coordinate(&mut self, image: &Descriptor, axis: usize) -> u32 {
        let size = image.size[axis] as f32;
        if self.form.starts_with("suld") && axis == 0 {
            let access = if self.form.contains(".v4.") { 16 } else { 8 };
            return (self.random.between(-40.0, image.row_pitch as f32 + 40.0) as i32 / access * access) as u32;
        }
        if self.form.starts_with("suld") || self.form.ends_with("s32") {
            return self.random.between(-2.0, size + 2.0) as i32 as u32;
        }
        let in_texels = match self.random.below(4) {
            _ if self.geometry.ends_with("cube") => return self.random.between(-1.0, 1.0).to_bits(),
            _ if self.has("corners") => self.random.between(0.5, 1.5),
            0 | 1 if self.has("extreme") => self.random.pick(&[f32::NAN, f32::INFINITY, f32::MIN, -0.0, -1e-20, 1e9]),
            0 => self.random.between(-2.0 * size, 3.0 * size),
            1 => (self.random.between(-1.0, size + 1.0) * 2.0).round() / 2.0,
            _ => self.random.between(0.0, size),
        };
        (if image.normalized_coordinates { in_texels / size } else { in_texels }).to_bits()
    }

    /// One thread's operands after the handle, a vector at a time.
    fn operands(&mut self, image: &Descriptor) -> Vec<Vec<u32>> {
        let mut place = Vec::from_iter(self.geometry.starts_with('a').then(|| self.random.below(4) as u32));
        place.extend((0..self.axes).map(|axis| self.coordinate(image, axis)));
        place.resize(place.len().next_power_of_two(), 0);
        let mut operands = vec![place];
        if self.form.starts_with("tex.level") {
            operands.push(vec![self.random.between(-0.5, 2.5).to_bits()]);
        } else if self.form.starts_with("tex.grad") {
            // Along one axis each, and away from the halfway points: a GPU only estimates their length.
            for (along, longest) in [(0, 4.1), (self.axes - 1, 0.1)] {
                let length = longest / self.random.pick(&[1.0, -2.0, 4.0]) / image.size[along] as f32;
                let components = 0..self.axes.next_power_of_two();
                operands.push(components.map(|axis| if axis == along { length.to_bits() } else { 0 }).collect());
            }
        } else if self.has("offset") {
            operands.push((0..self.axes).map(|_| (self.random.below(16) as u32).wrapping_sub(8)).collect());
        }
        operands
    }

    /// The instruction's text and the width of each result.
    fn instruction(&self, operands: &[Vec<u32>]) -> (String, Vec<u32>) {
        let form = self.form;
        if form.starts_with("txq") || form.starts_with("suq") {
            return (format!("{form} %d0, [%image];"), vec![32]);
        }
        let count = [(".v2.", 2), (".v4.", 4)].iter().find(|(name, _)| form.contains(name)).map_or(1, |found| found.1);
        let widths = [(".b8.", 8), (".b16.", 16), (".f16.", 16), (".b64.", 64)];
        let bits = widths.iter().find(|(name, _)| form.contains(name)).map_or(32, |found| found.1);
        let mut next = operands[0].len();
        let mut text = format!("{form} {}, [%image, {}]", vector("d", 0..count), vector("a", 0..next));
        for operand in &operands[1..] {
            let registers = if form.starts_with("tex.level") {
                format!("%a{next}")
            } else {
                vector("a", next..next + operand.len())
            };
            text += &format!(", {registers}");
            next += operand.len();
        }
        (text + ";", vec![bits; count])
    }

    /// Results are exact, except where the GPU goes through tables or rounds in ways that are not modelled.
    fn tolerance(&self) -> Tolerance {
        let absolute = match () {
            () if self.has("blended") && self.form.starts_with("tex.grad") => 1.0 / 16.0,
            () if self.has("blended") && self.axes > 1 => 1.0 / 64.0,
            () if self.has("srgb") => 1.0 / 256.0,
            () if self.has("s8") && self.has("linear") => 1.0 / 16384.0,
            () => return Tolerance::Exact,
        };
        Tolerance::Within { bits: 32, steps: 0, absolute }
    }

    fn probe(mut self) -> Probe {
        let storage = self.storage();
        let descriptor = self.descriptor(storage);
        let texels = self.texels(&descriptor);
        let cases: Vec<_> = (0..THREADS).map(|_| self.operands(&descriptor)).collect();
        let (instruction, results) = self.instruction(&cases[0]);
        let registers = Registers { sources: vec![32; cases[0].concat().len()], results };
        let (texture, surface) = (isa::image::texture(self.form), isa::image::surface(self.form));
        let model = move |probe: &Probe| {
            let Image { descriptor, texels, .. } = probe.image.as_ref().expect("an image probe has an image");
            let read = |at: u64, into: &mut [u8]| into.copy_from_slice(&texels[at as usize..][..into.len()]);
            let mut fetch = |at: u64| {
                let mut bytes = [0; 16];
                read(at, &mut bytes[..descriptor.texel_bytes() as usize]);
                u128::from_le_bytes(bytes)
            };
            let mut run = |case: &[u64]| match (&texture, &surface) {
                (Some(texture), _) => texture(descriptor, case, &mut fetch),
                (_, Some(surface)) => std::array::from_fn(|index| {
                    let (mut bytes, size) = ([0; 8], surface.element_bytes() as usize);
                    if let Located::At(at) = surface.locate(descriptor, case) {
                        read(at + (index * size) as u64, &mut bytes[..size]);
                    }
                    u64::from_le_bytes(bytes)
                }),
                _ => panic!("{} decodes", probe.name),
            };
            probe.inputs_by_thread().flat_map(|case| run(case).into_iter().take(probe.outputs_per_thread)).collect()
        };
        Probe {
            tolerance: self.tolerance(),
            threads: THREADS,
            input: cases.concat().concat().into_iter().map(u64::from).collect(),
            outputs_per_thread: registers.results.len(),
            image: Some(Image { descriptor, storage, texels }),
            body: registers.around(&instruction),
            model: Box::new(model),
            name: self.name,
        }
    }
}
