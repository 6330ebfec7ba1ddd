//! Products of matrices, with cuBLASLt's epilogues. Sums are made in f32 or f64, so tensor cores' last bits differ.

use crate::numbers::Number;
use crate::{DataType, Device, Matrix, Outcome, Routine, Scalar, routine};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array3, ArrayView2, ArrayViewMut2, Axis, Zip};
use num_complex::Complex64;

/// `D = alpha * A * B + beta * C`.
#[derive(Clone)]
pub struct Gemm {
    pub alpha: Scalar,
    pub beta: Scalar,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub d: Matrix,
    pub epilogue: Epilogue,
}

/// The steps that follow the product, in the order of the fields. A vector is a matrix of one column.
#[derive(Clone, Default)]
pub struct Epilogue {
    /// Those of A and B, which multiply `alpha`.
    pub factor_scales: Vec<Scalar>,
    pub c_scale: Option<Scalar>,
    pub bias: Option<Matrix>,
    pub activation: Option<Activation>,
    /// The activation's input, or for ReLU a bit for each element. It is written going forward, and read going back.
    pub auxiliary: Option<Matrix>,
    pub is_backward: bool,
    pub bias_gradient: Option<(Summed, Matrix)>,
    pub largest: Option<Scalar>,
    pub d_scale: Option<Scalar>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    Relu,
    Gelu,
}

/// What a bias's gradient sums: the rows of D or of A, or the columns of B.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summed {
    D,
    A,
    B,
}

impl Gemm {
    pub fn routine(self) -> Routine {
        routine(move |device| self.run(device))
    }

    /// The matrices' addresses are those of arrays of so many pointers.
    pub fn batched(self, count: u64) -> Routine {
        routine(move |device| {
            (0..count).try_for_each(|index| {
                let (a, b, c) =
                    (self.a.behind(device, index)?, self.b.behind(device, index)?, self.c.behind(device, index)?);
                Gemm { a, b, c, d: c, ..self.clone() }.run(device)
            })
        })
    }

    fn run(&self, device: &mut dyn Device) -> Outcome {
        match self.a.ty {
            DataType::C32 | DataType::C64 => self.run_in::<Complex64>(device),
            DataType::F64 | DataType::I8 => self.run_in::<f64>(device),
            _ => self.run_in::<f32>(device),
        }
    }

    fn run_in<T: Number>(&self, device: &mut dyn Device) -> Outcome {
        let epilogue = &self.epilogue;
        let mut scaled = |own: &Scalar, scales: &[Scalar]| {
            scales.iter().try_fold(own.get::<T>(device)?, |value, scale| Ok(value * scale.get(device)?))
        };
        let (alpha, beta) =
            (scaled(&self.alpha, &epilogue.factor_scales)?, scaled(&self.beta, epilogue.c_scale.as_slice())?);
        let factors = if alpha.is_zero() { None } else { Some((self.a.get::<T>(device)?, self.b.get::<T>(device)?)) };
        let mut d = if beta.is_zero() { self.d.blank(device)? } else { self.c.get::<T>(device)? * ndarray::arr0(beta) };
        if let Some((a, b)) = &factors {
            // The arrays are by column, which is to say transposed.
            Zip::from(d.outer_iter_mut())
                .and(a.outer_iter())
                .and(b.outer_iter())
                .for_each(|d, a, b| multiply(alpha, b, a, d));
        }
        if let Some(bias) = &epilogue.bias {
            d = d + bias.get::<T>(device)?;
        }
        if let Some(activation) = epilogue.activation {
            epilogue.activate(device, activation, &mut d)?;
        }
        if let Some((summed, gradient)) = &epilogue.bias_gradient {
            let sums = match summed {
                Summed::D => d.sum_axis(Axis(1)),
                Summed::A => self.a.get::<T>(device)?.sum_axis(Axis(1)),
                Summed::B => self.b.get::<T>(device)?.sum_axis(Axis(2)),
            };
            gradient.set(device, sums.insert_axis(Axis(1)).view())?;
        }
        if let Some(largest) = &epilogue.largest {
            largest.set(device, d.iter().map(|value| value.complex().re.abs()).fold(0., f64::max))?;
        }
        if let Some(scale) = &epilogue.d_scale {
            d = d * ndarray::arr0(scale.get::<T>(device)?);
        }
        self.d.set(device, d.view())
    }
}

/// `sum += alpha * left * right`, on all cores if that pays.
fn multiply<T: Number>(alpha: T, left: ArrayView2<T>, right: ArrayView2<T>, mut sum: ArrayViewMut2<T>) {
    const WORTH_A_THREAD: usize = 1 << 23;
    let wanted = sum.len().saturating_mul(right.nrows()) / WORTH_A_THREAD;
    if wanted < 2 {
        return general_mat_mul(alpha, &left, &right, T::one(), &mut sum);
    }
    let rows = sum.nrows().div_ceil(std::thread::available_parallelism().map_or(1, usize::from).min(wanted));
    std::thread::scope(|scope| {
        for (left, mut sum) in left.axis_chunks_iter(Axis(0), rows).zip(sum.axis_chunks_iter_mut(Axis(0), rows)) {
            scope.spawn(move || general_mat_mul(alpha, &left, &right, T::one(), &mut sum));
        }
    });
}

/// The approximation by `tanh` that cuBLASLt uses, and its derivative.
fn gelu(x: f64) -> (f64, f64) {
    let (scale, cubic) = (std::f64::consts::FRAC_2_PI.sqrt(), 0.044_715);
    let tanh = (scale * (x + cubic * x * x * x)).tanh();
    (0.5 * x * (1. + tanh), 0.5 * (1. + tanh) + 0.5 * x * (1. - tanh * tanh) * scale * (1. + 3. * cubic * x * x))
}

impl Epilogue {
    fn activate<T: Number>(&self, device: &mut dyn Device, activation: Activation, d: &mut Array3<T>) -> Outcome {
        let real = |value: T| value.complex().re;
        match (activation, &self.auxiliary, self.is_backward) {
            (Activation::Gelu, Some(input), true) => {
                Zip::from(d).and(&input.get::<T>(device)?).for_each(|d, &x| *d = *d * T::real(gelu(real(x)).1));
            }
            (Activation::Relu, Some(mask), true) => {
                let mask = mask.get::<f32>(device)?;
                let is_set = |(batch, column, row): (usize, usize, usize)| {
                    mask[[batch, column, row / 8]] as i8 >> (row % 8) & 1 == 1
                };
                d.indexed_iter_mut().filter(|(at, _)| !is_set(*at)).for_each(|(_, d)| *d = T::zero());
            }
            (Activation::Gelu, input, _) => {
                input.iter().try_for_each(|input| input.set(device, d.view()))?;
                d.mapv_inplace(|x| T::real(gelu(real(x)).0));
            }
            (Activation::Relu, mask, _) => {
                if let Some(mask) = mask {
                    let mut bits = mask.blank::<f32>(device)?.mapv(|_| 0i8);
                    let positive = d.indexed_iter().filter(|(_, value)| real(**value) > 0.);
                    positive.for_each(|((batch, column, row), _)| bits[[batch, column, row / 8]] |= 1 << (row % 8));
                    mask.set(device, bits.mapv(f32::from).view())?;
                }
                d.mapv_inplace(|x| if real(x) < 0. { T::zero() } else { x });
            }
        }
        Ok(())
    }
}
