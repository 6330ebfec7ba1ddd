//! `D = A * B + C`. PTX leaves the order and rounding of float sums open; here they are made in f32 or f64, in order.

use super::layout::{Element, Layout, Role, Shape};
use super::sparse::Sparsity;
use super::{WarpFunction, row_major};
use crate::float::{Format, Rounding};
use crate::low_bits;
use crate::mnemonic::{Int, Modifiers};

/// The most elements that an operand of any shape has, apart from those of single bits.
const LARGEST: usize = 1024;
const LARGEST_OF_BITS: usize = 4096;
const LARGEST_ACCUMULATOR: usize = 256;

/// One operand: for each register and part, each lane's index into the row-major matrix.
struct Operand {
    element: Element,
    indices: Vec<[u16; 32]>,
    registers: usize,
}

impl Operand {
    fn new(layout: &Layout, columns: usize) -> Operand {
        let parts = layout.element.per_register();
        let index = |lane, i| {
            let [row, column] = layout.place(lane, i / parts, i % parts);
            (row * columns + column) as u16
        };
        let indices = (0..layout.distinct_registers() * parts).map(|i| std::array::from_fn(|lane| index(lane, i)));
        Operand { element: layout.element, indices: indices.collect(), registers: layout.registers() }
    }

    #[inline]
    fn unpack<T>(&self, registers: &[[u64; 32]], matrix: &mut [T], read: impl Fn(u64) -> T) {
        for (register, parts) in registers.iter().zip(self.indices.chunks(self.element.per_register())) {
            for (part, indices) in parts.iter().enumerate() {
                let shift = part * self.element.bits();
                for (value, index) in register.map(|bits| read(bits >> shift)).into_iter().zip(indices) {
                    matrix[usize::from(*index)] = value;
                }
            }
        }
    }

    #[inline]
    fn pack<T: Copy>(&self, matrix: &[T], registers: &mut [[u64; 32]], write: impl Fn(T) -> u64) {
        for (register, parts) in registers.iter_mut().zip(self.indices.chunks(self.element.per_register())) {
            *register = [0; 32];
            for (part, indices) in parts.iter().enumerate() {
                for (bits, index) in register.iter_mut().zip(indices) {
                    *bits |= write(matrix[usize::from(*index)]) << (part * self.element.bits());
                }
            }
        }
    }
}

/// A type in which sums are made.
trait Number: Copy + Default {
    fn unpack(operand: &Operand, registers: &[[u64; 32]], matrix: &mut [Self]);
}

impl Number for f32 {
    fn unpack(operand: &Operand, registers: &[[u64; 32]], matrix: &mut [f32]) {
        let single = |bits: u64| f32::from_bits(bits as u32);
        match operand.element {
            Element::Float(Format::F32) => operand.unpack(registers, matrix, single),
            Element::Float(Format::TF32) => operand.unpack(registers, matrix, |bits| single(bits >> 13 << 13)),
            Element::Float(Format::BF16) => operand.unpack(registers, matrix, |bits| single(bits << 16)),
            Element::Float(Format::E4M3) => operand.unpack(registers, matrix, |bits| Format::E4M3.widen(bits) as f32),
            Element::Float(Format::E5M2) => operand.unpack(registers, matrix, |bits| half_to_single(bits << 8)),
            _ => operand.unpack(registers, matrix, half_to_single),
        }
    }
}

/// Widens an f16 without branches, so that a register's lanes convert together.
#[inline]
pub fn half_to_single(bits: u64) -> f32 {
    let (sign, magnitude) = ((bits as u32 & 0x8000) << 16, bits as u32 & 0x7fff);
    let rebias = if magnitude >= 0x7c00 { 224 << 23 } else { 112 << 23 };
    let subnormal = (magnitude as i32 as f32 / 16_777_216.0).to_bits();
    f32::from_bits(sign | if magnitude < 0x400 { subnormal } else { (magnitude << 13) + rebias })
}

impl Number for f64 {
    fn unpack(operand: &Operand, registers: &[[u64; 32]], matrix: &mut [f64]) {
        operand.unpack(registers, matrix, f64::from_bits);
    }
}

impl Number for i64 {
    fn unpack(operand: &Operand, registers: &[[u64; 32]], matrix: &mut [i64]) {
        if let Element::Int(int) = operand.element {
            operand.unpack(registers, matrix, |bits| int.field(bits, 0));
        }
    }
}

struct Product {
    shape: Shape,
    /// The number of separate products, stacked along the rows.
    stacked: usize,
    /// A holds only half of each row. Its metadata and their selector follow C.
    is_sparse: bool,
    a: Operand,
    b: Operand,
    c: Operand,
    d: Operand,
}

impl Product {
    /// `step` adds the product of two elements to a sum, and `write` gives a finished sum's bits.
    fn function<T: Number, const CAPACITY: usize>(
        self,
        step: impl Fn(T, T, T) -> T + Send + Sync + 'static,
        write: impl Fn(T) -> u64 + Send + Sync + 'static,
    ) -> Option<WarpFunction> {
        let Shape { m, n, k } = self.shape;
        let held = if self.is_sparse { k / 2 } else { k };
        if self.stacked * (m * held).max(n * k) > CAPACITY {
            return None;
        }
        Some(Box::new(move |sources, results| {
            let Some((a_registers, rest)) = sources.split_at_checked(self.a.registers) else { return };
            let Some((b_registers, c_registers)) = rest.split_at_checked(self.b.registers) else { return };
            let (mut a, mut b) = ([T::default(); CAPACITY], [T::default(); CAPACITY]);
            let mut sums = [T::default(); LARGEST_ACCUMULATOR];
            T::unpack(&self.a, a_registers, &mut a);
            T::unpack(&self.b, b_registers, &mut b);
            T::unpack(&self.c, c_registers, &mut sums);
            if let ([.., metadata, selector], true) = (c_registers, self.is_sparse) {
                let sparsity = Sparsity::new(&metadata.map(|bits| bits as u32), selector[0], self.a.element.bits(), k);
                for (row, index) in (0..m * held).map(|at| (at / held, at % held)) {
                    let b_row = &b[sparsity.column(row, index) * n..][..n];
                    let sums = sums[row * n..].iter_mut().zip(b_row);
                    sums.for_each(|(sum, other)| *sum = step(a[row * held + index], *other, *sum));
                }
                return self.d.pack(&sums, results, &write);
            }
            for product in 0..self.stacked {
                let (a, b) = (&a[product * m * k..][..m * k], &b[product * k * n..][..k * n]);
                let sums = &mut sums[product * m * n..][..m * n];
                match n {
                    8 => accumulate::<T, 8>(a, b, sums, &step),
                    16 => accumulate::<T, 16>(a, b, sums, &step),
                    _ => accumulate::<T, 32>(a, b, sums, &step),
                }
            }
            self.d.pack(&sums, results, &write);
        }))
    }
}

/// With the row length fixed, a row of sums stays in vector registers.
#[inline]
fn accumulate<T: Copy, const N: usize>(a: &[T], b: &[T], sums: &mut [T], step: &impl Fn(T, T, T) -> T) {
    let (b_rows, sum_rows) = (b.as_chunks::<N>().0, sums.as_chunks_mut::<N>().0);
    for (a_row, sum_row) in a.chunks_exact(b_rows.len()).zip(sum_rows) {
        let mut row = *sum_row;
        for (factor, b_row) in a_row.iter().zip(b_rows) {
            for (sum, other) in row.iter_mut().zip(b_row) {
                *sum = step(*factor, *other, *sum);
            }
        }
        *sum_row = row;
    }
}

pub fn decode(is_wmma: bool, m: &mut Modifiers) -> Option<WarpFunction> {
    let (shape, a_row_major, b_row_major) = (Shape::parse(m)?, row_major(m)?, row_major(m)?);
    let half = Element::Float(Format::F16);
    let [d, a, b, c] = match std::iter::from_fn(|| Element::parse(m)).collect::<Vec<_>>()[..] {
        [d, c] if is_wmma => [d, half, half, c],
        [d, a, b, c] => [d, a, b, c],
        _ => return None,
    };
    let in_quad_pairs = !is_wmma && a == half && (shape.m, shape.k) == (8, 4);
    let is_sparse = !is_wmma && m.one_of(&["sp", "sp::ordered_metadata"]).is_some();
    let operand = |role, element, row_major| {
        let shape = if is_sparse && role == Role::A { Shape { k: shape.k / 2, ..shape } } else { shape };
        let layout = match (is_wmma, in_quad_pairs) {
            (true, _) => Layout::wmma(role, shape, element)?,
            (_, true) => Layout::quad_pairs(role, element, row_major),
            _ => Layout::mma(role, shape, element)?,
        };
        Some(Operand::new(&layout, shape.size(role)[1]))
    };
    let product = Product {
        shape,
        stacked: if in_quad_pairs { 4 } else { 1 },
        is_sparse,
        a: operand(Role::A, a, a_row_major)?,
        b: operand(Role::B, b, b_row_major)?,
        c: operand(Role::Accumulator, c, true)?,
        d: operand(Role::Accumulator, d, true)?,
    };
    match (d, a, b, c) {
        (Element::Int(Int::S32), Element::Int(_), Element::Int(_), Element::Int(Int::S32)) => integer(product, m),
        (Element::Float(Format::F64), ..) if [a, b, c] == [d; 3] => double(product, m),
        (
            Element::Float(format @ (Format::F16 | Format::F32)),
            Element::Float(_),
            Element::Float(_),
            Element::Float(_),
        ) => product.function::<f32, { LARGEST / 2 }>(
            |a, b, sum| a * b + sum,
            move |sum| format.narrow(sum.into(), Rounding::Nearest),
        ),
        _ => None,
    }
}

fn integer(product: Product, m: &mut Modifiers) -> Option<WarpFunction> {
    let saturates = m.flag("satfinite");
    let write = move |sum: i64| (if saturates { Int::S32.clamp(sum.into()) as u64 } else { sum as u64 }) & low_bits(32);
    if product.a.element.bits() > 1 {
        return product.function::<i64, LARGEST>(|a, b, sum| i64::from(a as i32 * b as i32) + sum, write);
    }
    m.require("popc")?;
    let is_xor = m.choose(&[("xor", true), ("and", false)])?;
    product.function::<i64, LARGEST_OF_BITS>(move |a, b, sum| sum + if is_xor { a ^ b } else { a & b }, write)
}

fn double(product: Product, m: &mut Modifiers) -> Option<WarpFunction> {
    match Rounding::parse(m).unwrap_or(Rounding::Nearest) {
        Rounding::Nearest => product.function::<f64, LARGEST_ACCUMULATOR>(f64::mul_add, f64::to_bits),
        rounding => product.function::<f64, LARGEST_ACCUMULATOR>(
            move |a, b, sum| f64::from_bits(crate::float::fused(a, b, sum, rounding)),
            f64::to_bits,
        ),
    }
}
