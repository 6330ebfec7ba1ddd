//! cuRAND's XORWOW and Philox generators, in their default ordering.
//!
//! A generator is many streams of numbers, as it is many threads on a GPU. They take turns: each of XORWOW's 4,096 gives
//! one value or one normal pair, and each of Philox's 65,536 four values.

use crate::operands::operand;
use crate::{DataType, Routine, routine};
use model::Parameter;
use std::f64::consts::TAU;
use std::sync::LazyLock;

const XORWOW_STREAMS: u64 = 4096;
const PHILOX_STREAMS: u64 = 65_536;

#[derive(Clone, Copy, PartialEq)]
pub enum Distribution {
    Bits,
    Uniform,
    Normal { mean: f64, deviation: f64, is_logarithm: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Xorwow,
    Philox,
}

type Register = [u32; 5];

fn shifted([first, a, b, c, last]: Register) -> Register {
    let mixed = first ^ first >> 2;
    [a, b, c, last, last ^ last << 4 ^ mixed ^ mixed << 1]
}

/// Some steps of XORWOW's shift register. They are linear, so it is enough to know what they make of each bit.
struct Leap(Vec<Register>);

impl Leap {
    fn apply(&self, register: Register) -> Register {
        let set = self.0.iter().enumerate().filter(|(bit, _)| register[bit / 32] >> (bit % 32) & 1 == 1);
        set.fold([0; 5], |sum, (_, image)| std::array::from_fn(|word| sum[word] ^ image[word]))
    }
}

/// By the logarithm of their length. XORWOW's streams start 2^67 steps apart.
static LEAPS: LazyLock<Vec<Leap>> = LazyLock::new(|| {
    let unit = |bit: usize| std::array::from_fn(|word| u32::from(word == bit / 32) << (bit % 32));
    let doubled = |leap: &Leap| Some(Leap(leap.0.iter().map(|&image| leap.apply(image)).collect()));
    std::iter::successors(Some(Leap((0..160).map(|bit| shifted(unit(bit))).collect())), doubled).take(68).collect()
});

#[derive(Clone, Copy)]
struct Xorwow {
    register: Register,
    counter: u32,
}

impl Xorwow {
    const INCREMENT: u32 = 362_437;

    fn seeded(seed: u64) -> Self {
        let low = (seed as u32 ^ 0xaad2_6b49).wrapping_mul(1_099_087_573);
        let high = ((seed >> 32) as u32 ^ 0xf7dc_efdd).wrapping_mul(2_591_861_531);
        let register = [
            low.wrapping_add(123_456_789),
            low ^ 362_436_069,
            high.wrapping_add(521_288_629),
            high ^ 88_675_123,
            low.wrapping_add(5_783_321),
        ];
        Xorwow { register, counter: low.wrapping_add(high).wrapping_add(6_615_241) }
    }

    fn skipping(self, steps: u64) -> Self {
        let leaps = LEAPS.iter().zip(0..64).filter(|(_, bit)| steps >> bit & 1 == 1);
        let register = leaps.fold(self.register, |register, (leap, _)| leap.apply(register));
        Xorwow { register, counter: self.counter.wrapping_add(Self::INCREMENT.wrapping_mul(steps as u32)) }
    }

    fn draw(&mut self) -> u32 {
        *self = Xorwow { register: shifted(self.register), counter: self.counter.wrapping_add(Self::INCREMENT) };
        self.register[4].wrapping_add(self.counter)
    }
}

/// Philox 4x32 with ten rounds (Salmon and others, 2011).
fn philox(seed: u64, stream: u64, count: u64) -> [u32; 4] {
    let (mut words, mut key) =
        ([count, count >> 32, stream, 0].map(|word| word as u32), [seed as u32, (seed >> 32) as u32]);
    for _ in 0..10 {
        let (one, other) = (u64::from(words[0]) * 0xd251_1f53, u64::from(words[2]) * 0xcd9e_8d57);
        words = [
            (other >> 32) as u32 ^ words[1] ^ key[0],
            other as u32,
            (one >> 32) as u32 ^ words[3] ^ key[1],
            one as u32,
        ];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words
}

/// Appends the one value, or the normal pair, that some draws give.
fn shape(distribution: Distribution, ty: DataType, draw: &mut impl FnMut() -> u32, values: &mut Vec<f64>) {
    let mut uniform = || match ty {
        DataType::F64 => ((u64::from(draw()) ^ u64::from(draw()) << 21) as f64 + 0.5) / 2f64.powi(53),
        _ => ((draw() as f32 + 0.5) / 2f32.powi(32)).into(),
    };
    match distribution {
        Distribution::Bits => values.push(draw().cast_signed().into()),
        Distribution::Uniform => values.push(uniform()),
        Distribution::Normal { mean, deviation, is_logarithm } => {
            let (radius, angle) = ((-2. * uniform().ln()).sqrt(), TAU * uniform());
            let pair = [angle.sin(), angle.cos()].map(|part| part * radius * deviation + mean);
            values.extend(pair.map(|value| if is_logarithm { value.exp() } else { value }));
        }
    }
}

pub struct Generator {
    algorithm: Algorithm,
    seed: u64,
    offset: u64,
    /// The turns taken, from the offset on.
    position: u64,
    /// These are set up at the first use.
    xorwows: Vec<Xorwow>,
    counts: Vec<u64>,
}

impl Generator {
    pub fn new(algorithm: Algorithm, seed: u64, offset: u64) -> Self {
        Generator { algorithm, seed, offset, position: offset, xorwows: Vec::new(), counts: Vec::new() }
    }

    /// Sets its streams up again. A new seed alone does not take it back to its start: cuRAND has moved the offset on,
    /// for Philox by one for each whole group of four.
    pub fn restart(&mut self, seed: Option<u64>, offset: Option<u64>) {
        let by_groups = self.offset.wrapping_add((self.position / 4).wrapping_sub(self.offset / 4));
        let reached = if self.algorithm == Algorithm::Philox && by_groups != 0 { by_groups } else { self.position };
        *self = Generator::new(self.algorithm, seed.unwrap_or(self.seed), offset.unwrap_or(reached));
    }

    /// `ty` is `I32` for bits. XORWOW gives normal values only in pairs.
    pub fn generate(&mut self, distribution: Distribution, ty: DataType, count: usize) -> Vec<u8> {
        let mut values = Vec::with_capacity(count + 3);
        match self.algorithm {
            Algorithm::Xorwow => self.by_xorwow(distribution, ty, count, &mut values),
            Algorithm::Philox => self.by_philox(distribution, ty, count, &mut values),
        }
        ty.encode(&values[..count])
    }

    fn by_xorwow(&mut self, distribution: Distribution, ty: DataType, count: usize, values: &mut Vec<f64>) {
        if self.xorwows.is_empty() {
            let first = Xorwow::seeded(self.seed).skipping(self.offset / XORWOW_STREAMS);
            let next = |own: &Xorwow| Some(Xorwow { register: LEAPS[67].apply(own.register), ..*own });
            self.xorwows.extend(std::iter::successors(Some(first), next).take(XORWOW_STREAMS as usize));
            self.xorwows[..(self.offset % XORWOW_STREAMS) as usize].iter_mut().for_each(|own| _ = own.draw());
        }
        while values.len() < count {
            let stream = &mut self.xorwows[(self.position % XORWOW_STREAMS) as usize];
            shape(distribution, ty, &mut || stream.draw(), values);
            self.position = self.position.wrapping_add(1);
        }
    }

    /// A stream moves on only when the last of its four values has been taken.
    fn by_philox(&mut self, distribution: Distribution, ty: DataType, count: usize, values: &mut Vec<f64>) {
        if self.counts.is_empty() {
            self.counts.extend(
                (0..PHILOX_STREAMS).map(|stream| (self.offset / 4 + PHILOX_STREAMS - 1 - stream) / PHILOX_STREAMS),
            );
        }
        let mut group = Vec::new();
        while values.len() < count {
            let (stream, first) = (self.position / 4 % PHILOX_STREAMS, self.position as usize % 4);
            let (mut next, mut drawn, mut words) = (self.counts[stream as usize], 0, [0; 4]);
            let mut draw = || {
                if drawn % 4 == 0 {
                    (words, next) = (philox(self.seed, stream, next), next + 1);
                }
                drawn += 1;
                words[(drawn - 1) % 4]
            };
            group.clear();
            while group.len() < 4 {
                shape(distribution, ty, &mut draw, &mut group);
            }
            let end = (first + count - values.len()).min(4);
            values.extend(&group[first..end]);
            self.position = self.position.wrapping_add((end - first) as u64);
            if end == 4 {
                self.counts[stream as usize] = next;
            }
        }
    }
}

/// Stores generated numbers. Without any, it only checks that `count` of them would fit.
pub fn store(address: u64, ty: DataType, count: u64, bytes: Vec<u8>) -> Routine {
    let output = operand(Parameter { name: "outputPtr", position: 1 }, address, ty, vec![(count, 1)]);
    routine(move |device| device.write(&output, bytes.clone()))
}
