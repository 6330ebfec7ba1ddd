//! The common forms of `mma`, in vector registers. `isa` has the plain meaning of all forms.
//!
//! Lane `4 * g + t` holds rows `g` and `g + 8` of A and of the sums, and column `g` of B. Sorting the lanes by `t` gives
//! whole columns of 16 rows, so each step along `k` is eight vector products.
#![allow(unsafe_code)]

use super::backend::{Backend, versions};
use super::halves::from_half;
use super::math::canonical;
type Warp = [u32; 32];
type Routine = unsafe fn(&[Warp], &mut [Warp; 4]);

/// A product of shape `m16n8` with f32 sums.
#[derive(Clone, Copy)]
pub struct Tile {
    routines: [Routine; 3],
    /// The registers of A and B together.
    pub factors: usize,
}

trait Format {
    /// The elements in a register.
    const PARTS: usize;
    fn widen(bits: u32) -> f32;
}

struct HalfFloat;
struct BrainFloat;
struct TensorFloat;
struct Single;

impl Format for HalfFloat {
    const PARTS: usize = 2;
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        from_half(bits)
    }
}

impl Format for BrainFloat {
    const PARTS: usize = 2;
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits << 16)
    }
}

impl Format for Single {
    const PARTS: usize = 1;
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits)
    }
}

impl Format for TensorFloat {
    const PARTS: usize = 1;
    #[inline(always)]
    fn widen(bits: u32) -> f32 {
        f32::from_bits(bits >> 13 << 13)
    }
}

/// For each place in a group of four, the values of the 16 rows.
#[inline(always)]
fn by_place(upper: &Warp, lower: &Warp) -> [[u32; 16]; 4] {
    let mut rows = [[0; 16]; 4];
    for (place, rows) in rows.iter_mut().enumerate() {
        for group in 0..8 {
            (rows[group], rows[group + 8]) = (upper[4 * group + place], lower[4 * group + place]);
        }
    }
    rows
}

#[inline(always)]
fn widened<F: Format, const LANES: usize>(values: &[u32; LANES], part: usize) -> [f32; LANES] {
    let mut wide = [0.; LANES];
    for (wide, bits) in wide.iter_mut().zip(values) {
        *wide = F::widen(bits >> (16 * part));
    }
    wide
}

#[inline(always)]
unsafe fn multiply<V, F: Format>(factors: &[Warp], result: &mut [Warp; 4]) {
    let _ = std::marker::PhantomData::<V>;
    let (a, b) = factors.split_at(factors.len() / 3 * 2);
    let mut columns = [[0.; 16]; 8];
    for parity in 0..2 {
        for (place, bits) in by_place(&result[parity], &result[2 + parity]).iter().enumerate() {
            columns[2 * place + parity] = widened::<Single, 16>(bits, 0);
        }
    }
    for ([upper, lower], b) in a.as_chunks::<2>().0.iter().zip(b) {
        let b = [widened::<F, 32>(b, 0), widened::<F, 32>(b, F::PARTS - 1)];
        // In the order of `k`, as `isa` adds them.
        for (place, a) in by_place(upper, lower).iter().enumerate() {
            for (part, b) in b.iter().enumerate().take(F::PARTS) {
                add_outer_product(&mut columns, &widened::<F, 16>(a, part), &b[place..]);
            }
        }
    }
    for (column, sums) in columns.iter().enumerate() {
        for (row, sum) in sums.iter().enumerate() {
            result[row / 8 * 2 + column % 2][row % 8 * 4 + column / 2] = canonical(*sum).to_bits();
        }
    }
}

/// Each fourth of `b` is a factor.
#[inline(always)]
fn add_outer_product(columns: &mut [[f32; 16]; 8], a: &[f32; 16], b: &[f32]) {
    for (column, sums) in columns.iter_mut().enumerate() {
        let factor = b[4 * column];
        for (sum, a) in sums.iter_mut().zip(a) {
            *sum += a * factor;
        }
    }
}

impl Tile {
    pub fn of(mnemonic: &str) -> Option<Tile> {
        let (shape, types) = mnemonic.strip_prefix("mma.sync.aligned.")?.split_once(".row.col.")?;
        let (routines, depth) = match types {
            "f32.f16.f16.f32" => (versions!(multiply<HalfFloat>(factors: &[Warp], result: &mut [Warp; 4])), 8),
            "f32.bf16.bf16.f32" => (versions!(multiply<BrainFloat>(factors: &[Warp], result: &mut [Warp; 4])), 8),
            "f32.tf32.tf32.f32" => (versions!(multiply<TensorFloat>(factors: &[Warp], result: &mut [Warp; 4])), 4),
            _ => return None,
        };
        // For AVX-512 the compiler sorts the lanes with gathers, which makes that version ten times slower.
        let routines = [routines[0], routines[1], routines[1]];
        let slices = shape.strip_prefix("m16n8k")?.parse::<usize>().ok()? / depth;
        (1..=2).contains(&slices).then_some(Tile { routines, factors: 3 * slices })
    }

    /// Adds the product of A and B, whose registers are in `factors`, to `sums`.
    pub fn add_product(&self, factors: &[Warp], sums: &mut [Warp; 4]) {
        self.add_product_with(Backend::chosen(), factors, sums);
    }

    fn add_product_with(&self, backend: Backend, factors: &[Warp], sums: &mut [Warp; 4]) {
        // SAFETY: the body is safe code, and a `Backend` picks only what can run here.
        unsafe { backend.pick(&self.routines)(factors, sums) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::array::from_fn;

    #[test]
    fn each_form_agrees_with_its_plain_meaning() {
        let mut rng = fastrand::Rng::with_seed(3);
        for form in ["k16 f16", "k8 f16", "k16 bf16", "k8 bf16", "k8 tf32", "k4 tf32"] {
            let (depth, ty) = form.split_once(' ').unwrap();
            let mnemonic = format!("mma.sync.aligned.m16n8{depth}.row.col.f32.{ty}.{ty}.f32");
            let (tile, plain) = (Tile::of(&mnemonic).unwrap(), isa::matrix::multiply(&mnemonic).unwrap());
            // Without the top bit of each exponent, there is no infinity or NaN.
            for (backend, mask) in Backend::available().flat_map(|own| [(own, u32::MAX), (own, 0xbfff_bfff)]) {
                let inputs: Vec<Warp> = (0..tile.factors + 4).map(|_| from_fn(|_| rng.u32(..) & mask)).collect();
                let (mut sums, mut expected) = (from_fn(|index| inputs[tile.factors + index]), [[0; 32]; 4]);
                tile.add_product_with(backend, &inputs[..tile.factors], &mut sums);
                plain(&inputs.iter().map(|own| own.map(u64::from)).collect::<Vec<_>>(), &mut expected);
                assert_eq!(sums.map(|own| own.map(u64::from)), expected, "{mnemonic}");
            }
        }
    }
}
