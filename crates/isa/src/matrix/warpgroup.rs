//! `wgmma`: four warps multiply 64 rows of A by a B in shared memory. Float sums are made in f32, in order.

use super::layout::Element;
use super::product::half_to_single;
use super::sparse::Sparsity;
use crate::float::{Format, Rounding};
use crate::mnemonic::{Int, Modifiers};
use crate::tensor_map::swizzle;
use std::ops::{AddAssign, Mul};

type Warp = [u32; 32];

/// Says where a matrix lies in shared memory.
#[derive(Clone, Copy)]
pub struct Descriptor(pub u64);

impl Descriptor {
    /// Shared memory is read in units of this many bytes.
    pub const UNIT: usize = 16;

    fn field(self, shift: u32) -> u32 {
        (self.0 >> shift) as u32 % (1 << 14) * Self::UNIT as u32
    }

    pub fn start(self) -> u32 {
        self.field(0)
    }

    /// The addresses of the units of `rows` rows. Each eight rows come together, in the order that
    /// [`Factor::from_units`] takes.
    pub fn units(self, rows: usize, row_bytes: usize, is_transposed: bool) -> Vec<u32> {
        let (leading, stride, phase) = (self.field(16), self.field(32), (self.0 >> 49) as u32 % 8);
        let (width, units) = ([16, 128, 64, 32][(self.0 >> 62) as usize], (row_bytes / Self::UNIT) as u32);
        let side_by_side: u32 = width / 16;
        let (within, across) = (|unit: u32| unit & (side_by_side - 1), |unit: u32| unit >> side_by_side.ilog2());
        let offset = |group: u32, index: u32| match (is_transposed, width) {
            (false, _) => {
                let (row, unit) = (index >> units.ilog2(), index & (units - 1));
                group * stride + row * width + within(unit) * 16 + across(unit) * leading
            }
            (true, 16) => group * stride + index % 8 * 16 + index / 8 * leading,
            (true, _) => within(group) * 16 + across(group) * leading + index % 8 * width + index / 8 * stride,
        };
        let mut addresses = Vec::with_capacity(rows * units as usize);
        for group in 0..rows as u32 / 8 {
            addresses.extend((0..8 * units).map(|index| swizzle(self.start() + offset(group, index), width, phase)));
        }
        addresses
    }
}

/// The bytes of A, or of B's transpose, row after row.
pub struct Factor {
    bytes: Vec<u8>,
    row_bytes: usize,
}

impl Factor {
    /// A transposed unit holds one 16-bit element of each of eight rows.
    pub fn from_units(mut bytes: Vec<u8>, row_bytes: usize, is_transposed: bool) -> Self {
        for group in bytes.chunks_exact_mut(8 * row_bytes).filter(|_| is_transposed) {
            let units = group.as_chunks::<2>().0.to_vec();
            for (row, bytes) in group.chunks_exact_mut(row_bytes).enumerate() {
                let units = units.as_chunks::<8>().0;
                bytes.as_chunks_mut().0.iter_mut().zip(units).for_each(|(element, unit)| *element = unit[row]);
            }
        }
        Factor { bytes, row_bytes }
    }

    /// One warp's 16 rows of A, from its four registers.
    pub fn from_registers(registers: &[Warp]) -> Self {
        let mut bytes = vec![0; 16 * 32];
        for (index, word) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
            let (row, column) = (index / 8, index % 8);
            *word = registers[column / 4 * 2 + row / 8][row % 8 * 4 + column % 4].to_le_bytes();
        }
        Factor { bytes, row_bytes: 32 }
    }

    pub fn rows(&self) -> std::slice::ChunksExact<'_, u8> {
        self.bytes.chunks_exact(self.row_bytes)
    }

    fn elements(&self, bits: usize) -> Vec<u32> {
        match bits {
            32 => self.bytes.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect(),
            16 => self.bytes.as_chunks().0.iter().map(|bytes| u16::from_le_bytes(*bytes).into()).collect(),
            8 => self.bytes.iter().map(|&byte| byte.into()).collect(),
            _ => self.bytes.iter().flat_map(|byte| (0..8).map(move |bit| u32::from(byte >> bit & 1))).collect(),
        }
    }

    fn floats(&self, format: Format) -> Vec<f32> {
        let bits = self.elements(Element::Float(format).bits()).into_iter();
        match format {
            Format::F16 => bits.map(|bits| half_to_single(bits.into())).collect(),
            Format::BF16 => bits.map(|bits| f32::from_bits(bits << 16)).collect(),
            Format::TF32 => bits.map(|bits| f32::from_bits(bits >> 13 << 13)).collect(),
            _ => bits.map(|bits| format.widen(bits.into()) as f32).collect(),
        }
    }

    fn integers(&self, int: Int) -> Vec<i64> {
        self.elements(int.bits as usize).into_iter().map(|bits| int.field(bits.into(), 0)).collect()
    }
}

pub struct WarpgroupProduct {
    /// The columns of B and of the sums.
    pub n: usize,
    pub is_sparse: bool,
    k: usize,
    a: Element,
    b: Element,
    d: Element,
    saturates: bool,
}

/// One warp's part in a product.
pub struct Part {
    pub a: Factor,
    /// For a sparse A: each lane's metadata, and the selector.
    pub metadata: Option<(Warp, u64)>,
    /// The registers of D.
    pub sums: Vec<Warp>,
}

impl WarpgroupProduct {
    pub const A_ROW_BYTES: usize = 32;

    pub fn decode(mnemonic: &str) -> Option<Self> {
        Modifiers::decode(mnemonic, |_, m| {
            ["mma_async", "sync", "aligned"].into_iter().try_for_each(|word| m.require(word))?;
            let size = |text: &str| text.parse::<usize>().ok();
            let (n, k) =
                m.take(|word| word.strip_prefix("m64n")?.split_once('k').and_then(|(n, k)| size(n).zip(size(k))))?;
            let (d, a, b) = (Element::parse(m)?, Element::parse(m)?, Element::parse(m)?);
            if a.bits() == 1 {
                m.require("and").and(m.require("popc"))?;
            }
            let product = Self { n, k, a, b, d, is_sparse: m.flag("sp"), saturates: m.flag("satfinite") };
            let is_integer = |element| matches!(element, Element::Int(_));
            let types_agree = a.bits() == b.bits() && [a, b].iter().all(|&own| is_integer(own) == is_integer(d));
            let fits = n % 8 == 0 && (8..=256).contains(&n) && k <= 256 && k * a.bits() == product.b_row_bytes() * 8;
            (types_agree && fits && matches!(a.bits(), 1 | 8 | 16 | 32) && matches!(d.bits(), 16 | 32))
                .then_some(product)
        })
    }

    pub fn b_row_bytes(&self) -> usize {
        Self::A_ROW_BYTES << usize::from(self.is_sparse)
    }

    /// Of D, in each thread.
    pub fn registers(&self) -> usize {
        self.n / 2 / self.d.per_register()
    }

    /// Whether the instruction goes on with a sign for each factor.
    pub fn takes_signs(&self) -> bool {
        matches!(self.a, Element::Float(_))
    }

    /// The row and the first column of the elements in a lane's register of D, and how many there are.
    pub fn place(&self, lane: usize, register: usize) -> (usize, usize, usize) {
        let index = register * self.d.per_register();
        (lane / 4 + index / 2 % 2 * 8, index / 4 * 8 + lane % 4 * 2 + index % 2, self.d.per_register())
    }

    /// Adds the product, or its negative, to each part's sums.
    pub fn accumulate(&self, parts: &mut [Part], b: &Factor, negates: bool) {
        match (self.a, self.b, self.d) {
            (Element::Float(a_format), Element::Float(b_format), Element::Float(format)) => {
                let mut b = b.floats(b_format);
                b.iter_mut().filter(|_| negates).for_each(|value| *value = -*value);
                let a = |a: &Factor| a.floats(a_format);
                if format == Format::F32 {
                    let write = |sum: f32| if sum.is_nan() { format.canonical_nan() as u32 } else { sum.to_bits() };
                    self.sum(parts, a, &b, f32::from_bits, write);
                } else {
                    let write = |sum: f32| format.narrow(sum.into(), Rounding::Nearest) as u32;
                    self.sum(parts, a, &b, |bits| half_to_single(bits.into()), write);
                }
            }
            (Element::Int(a_type), Element::Int(b_type), _) => {
                let write = |sum: i64| if self.saturates { Int::S32.clamp(sum.into()) as u32 } else { sum as u32 };
                self.sum(parts, |a| a.integers(a_type), &b.integers(b_type), |bits| (bits as i32).into(), write);
            }
            _ => {}
        }
    }

    fn sum<T: Copy + Default + AddAssign + Mul<Output = T>>(
        &self,
        parts: &mut [Part],
        elements: impl Fn(&Factor) -> Vec<T>,
        b_transposed: &[T],
        read: impl Fn(u32) -> T,
        write: impl Fn(T) -> u32,
    ) {
        let (k, per_register) = (self.k, self.d.per_register());
        // The factors are laid out as the sums are: four neighbouring lanes share a row, and have every second column.
        let mut b = vec![[T::default(); 4]; self.n / 4 * k];
        for (column, values) in b_transposed.chunks_exact(k).enumerate() {
            let own = &mut b[(column / 8 * 2 + column % 2) * k..];
            own.iter_mut().zip(values).for_each(|(four, &value)| four[column / 2 % 4] = value);
        }
        for part in parts {
            let rows = elements(&part.a);
            let depth = rows.len() / 16;
            let mut a = vec![[[T::default(); 4]; 8]; 2 * depth];
            for (row, values) in rows.chunks_exact(depth).enumerate() {
                a[row / 8 * depth..].iter_mut().zip(values).for_each(|(lanes, &value)| lanes[row % 8] = [value; 4]);
            }
            let sparsity = part.metadata.map(|(words, selector)| Sparsity::new(&words, selector, self.a.bits(), k));
            for index in 0..part.sums.len() * per_register {
                let (values, shift, lower) =
                    (&mut part.sums[index / per_register], index % per_register * 16, index / 2 % 2);
                let (a, b) = (&a[lower * depth..][..depth], &b[(index / 4 * 2 + index % 2) * k..][..k]);
                let mut sums = [[T::default(); 4]; 8];
                sums.as_flattened_mut().iter_mut().zip(&*values).for_each(|(sum, bits)| *sum = read(bits >> shift));
                sums = match &sparsity {
                    None => add_products(sums, a, |step, _| b[step]),
                    Some(sparsity) => add_products(sums, a, |step, row| b[sparsity.column(lower * 8 + row, step)]),
                };
                let others = if per_register == 1 { 0 } else { 0xffff_0000 >> shift };
                values
                    .iter_mut()
                    .zip(sums.as_flattened())
                    .for_each(|(bits, &sum)| *bits = *bits & others | write(sum) << shift);
            }
        }
    }
}

/// Eight rows of four sums. `b` gives the other factors for a step and a row.
#[inline(never)]
fn add_products<T: Copy + AddAssign + Mul<Output = T>>(
    mut sums: [[T; 4]; 8],
    a: &[[[T; 4]; 8]],
    b: impl Fn(usize, usize) -> [T; 4],
) -> [[T; 4]; 8] {
    for (step, a) in a.iter().enumerate() {
        for row in 0..8 {
            let b = b(step, row);
            for column in 0..4 {
                sums[row][column] += a[row][column] * b[column];
            }
        }
    }
    sums
}
