//! BLAS of levels 1 and 2, and `geam`. They are computed in f64, and rounded once.

use crate::numbers::Number;
use crate::{DataType, Device, Matrix, Outcome, Routine, Scalar, Vector};
use ndarray::{Array1, Array2, Axis, arr0};
use num_complex::Complex64;
use std::sync::Arc;

/// The half of a square matrix that is used.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub is_upper: bool,
    /// Its diagonal is taken to be ones.
    pub is_unit: bool,
}

pub enum Blas {
    /// `y += alpha * x`
    Axpy {
        alpha: Scalar,
        x: Vector,
        y: Vector,
    },
    Scale {
        alpha: Scalar,
        x: Vector,
    },
    Copy {
        x: Vector,
        y: Vector,
    },
    Swap {
        x: Vector,
        y: Vector,
    },
    Rotate {
        x: Vector,
        y: Vector,
        cosine: Scalar,
        sine: Scalar,
    },
    Dot {
        x: Vector,
        y: Vector,
        conjugates: bool,
        result: Scalar,
    },
    Norm {
        x: Vector,
        result: Scalar,
    },
    AbsoluteSum {
        x: Vector,
        result: Scalar,
    },
    /// The place, counted from 1, of the first element of the largest or the least magnitude.
    Extreme {
        x: Vector,
        is_largest: bool,
        result: Scalar,
    },
    /// `y = alpha * A * x + beta * y`. With a triangle, A is symmetric or, if it is complex, Hermitian.
    Product {
        alpha: Scalar,
        a: Matrix,
        mirrored: Option<Triangle>,
        x: Vector,
        beta: Scalar,
        y: Vector,
    },
    /// `A += alpha * x * y`
    Outer {
        alpha: Scalar,
        x: Vector,
        y: Vector,
        conjugates: bool,
        a: Matrix,
    },
    /// `x = A * x`, or the `x` that solves that.
    Triangular {
        a: Matrix,
        triangle: Triangle,
        x: Vector,
        solves: bool,
    },
    /// `C = alpha * A + beta * B`
    Sum {
        alpha: Scalar,
        a: Matrix,
        beta: Scalar,
        b: Matrix,
        c: Matrix,
    },
}

fn magnitude<T: Number>(value: &T) -> f64 {
    value.complex().l1_norm()
}

impl Blas {
    /// `ty` is that of its vectors.
    pub fn routine(self, ty: DataType) -> Routine {
        Arc::new(move |device| if ty.is_complex() { self.run::<Complex64>(device) } else { self.run::<f64>(device) })
    }

    fn run<T: Number>(&self, device: &mut dyn Device) -> Outcome<Vec<u8>> {
        match self {
            Blas::Dot { x, y, conjugates, result } => {
                let pairs = x.get::<T>(device)?.into_iter().zip(y.get::<T>(device)?);
                result.set(device, pairs.fold(T::zero(), |sum, (x, y)| sum + x.conjugate_if(*conjugates) * y))
            }
            Blas::Norm { x, result } => {
                let norm = x.get::<T>(device)?.iter().fold(0f64, |norm, value| norm.hypot(value.complex().norm()));
                result.set(device, norm)
            }
            Blas::AbsoluteSum { x, result } => {
                let sum = x.get::<T>(device)?.iter().fold(0., |sum, value| sum + magnitude(value));
                result.set(device, sum)
            }
            Blas::Extreme { x, is_largest, result } => {
                let (values, sign) = (x.get::<T>(device)?, if *is_largest { -1. } else { 1. });
                let best = (1..)
                    .zip(&values)
                    .min_by(|one, other| (sign * magnitude(one.1)).total_cmp(&(sign * magnitude(other.1))));
                result.set(device, f64::from(best.map_or(0, |(place, _)| place)))
            }
            _ => self.update::<T>(device).map(|()| Vec::new()),
        }
    }

    fn update<T: Number>(&self, device: &mut dyn Device) -> Outcome {
        let vector = |device: &mut dyn Device, own: &Vector| own.get::<T>(device).map(Array1::from);
        let scalar = |device: &mut dyn Device, own: &Scalar| own.get::<T>(device).map(arr0);
        // By row and column.
        let matrix =
            |device: &mut dyn Device, own: &Matrix| Ok(own.get::<T>(device)?.remove_axis(Axis(0)).reversed_axes());
        let (target, values) = match self {
            Blas::Axpy { alpha, .. } | Blas::Outer { alpha, .. } if alpha.get::<T>(device)?.is_zero() => return Ok(()),
            Blas::Axpy { alpha, x, y } => (y, vector(device, x)? * scalar(device, alpha)? + vector(device, y)?),
            Blas::Scale { alpha, x } => (x, vector(device, x)? * scalar(device, alpha)?),
            Blas::Copy { x, y } => (y, vector(device, x)?),
            Blas::Swap { x, y } => {
                let (one, other) = (vector(device, x)?, y.get::<T>(device)?);
                x.set(device, other)?;
                (y, one)
            }
            Blas::Rotate { x, y, cosine, sine } => {
                let (one, other) = (vector(device, x)?, vector(device, y)?);
                let (cosine, sine) = (scalar(device, cosine)?, scalar(device, sine)?);
                x.set(device, (&one * &cosine + &other * &sine).to_vec())?;
                (y, other * cosine - one * sine.mapv(|own| own.conjugate_if(true)))
            }
            Blas::Product { alpha, a, mirrored, x, beta, y } => {
                let mut a: Array2<T> = matrix(device, a)?;
                mirrored.inspect(|triangle| a = triangle.mirror(&a));
                let (product, beta) = (a.dot(&vector(device, x)?) * scalar(device, alpha)?, beta.get::<T>(device)?);
                (y, if beta.is_zero() { product } else { product + vector(device, y)? * arr0(beta) })
            }
            Blas::Triangular { a, triangle, x, solves } => {
                let triangle = Triangle { is_upper: triangle.is_upper != a.is_transposed, ..*triangle };
                (x, triangle.apply(&matrix(device, a)?, vector(device, x)?, *solves))
            }
            Blas::Outer { alpha, x, y, conjugates, a } => {
                let row = vector(device, y)?.mapv(|own| own.conjugate_if(*conjugates)).insert_axis(Axis(1));
                let sum = a.get::<T>(device)? + row * (vector(device, x)? * scalar(device, alpha)?);
                return a.set(device, sum.view());
            }
            Blas::Sum { alpha, a, beta, b, c } => {
                let mut sum = c.blank::<T>(device)?;
                for (factor, term) in [(alpha.get::<T>(device)?, a), (beta.get(device)?, b)] {
                    if !factor.is_zero() {
                        sum.scaled_add(factor, &term.get::<T>(device)?);
                    }
                }
                return c.set(device, sum.view());
            }
            _ => return Ok(()),
        };
        target.set(device, values.to_vec())
    }
}

impl Triangle {
    fn mirror<T: Number>(self, a: &Array2<T>) -> Array2<T> {
        Array2::from_shape_fn(a.dim(), |(row, column)| match row == column {
            true => T::real(a[[row, row]].complex().re),
            false if (row < column) == self.is_upper => a[[row, column]],
            false => a[[column, row]].conjugate_if(true),
        })
    }

    fn apply<T: Number>(self, a: &Array2<T>, mut x: Array1<T>, solves: bool) -> Array1<T> {
        let n = x.len();
        // A product needs the other elements as they were, and a solution as they will be.
        for row in (0..n).map(|step| if self.is_upper == solves { n - 1 - step } else { step }) {
            let others = if self.is_upper { row + 1..n } else { 0..row };
            let sum = others.fold(T::zero(), |sum, column| sum + a[[row, column]] * x[column]);
            let diagonal = if self.is_unit { T::one() } else { a[[row, row]] };
            x[row] = if solves { (x[row] - sum) / diagonal } else { x[row] * diagonal + sum };
        }
        x
    }
}
