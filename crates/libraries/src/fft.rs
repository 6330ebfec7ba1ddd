//! cuFFT's transforms, computed in f64. As there, none is normalized.

use crate::operands::operand;
use crate::{DataType, Routine, routine};
use model::{LibraryOperand, Parameter};
use ndarray::{ArrayD, Axis, Slice};
use num_complex::Complex64;
use rustfft::{FftDirection, FftPlanner};

/// Where the elements of a batch of signals lie.
#[derive(Clone)]
pub struct Layout {
    /// The sizes of the array that each signal is a part of.
    pub embedding: Vec<u64>,
    pub stride: u64,
    pub distance: u64,
}

#[derive(Clone)]
pub struct Plan {
    /// The outermost first.
    pub sizes: Vec<u64>,
    pub batch: u64,
    /// Of the input, then of the output.
    pub types: [DataType; 2],
    /// Without them, the signals are packed.
    pub layouts: Option<[Layout; 2]>,
}

impl Plan {
    fn is_real(&self) -> bool {
        self.types[0] != self.types[1]
    }

    /// A real signal's transform keeps only the half of its last axis that the rest mirrors.
    fn sizes_of(&self, side: usize) -> Vec<u64> {
        let mut sizes = self.sizes.clone();
        if let Some(last) = sizes.last_mut().filter(|_| self.is_real() && self.types[side].is_complex()) {
            *last = *last / 2 + 1;
        }
        sizes
    }

    fn operand(&self, side: usize, address: u64, is_in_place: bool) -> LibraryOperand {
        let sizes = self.sizes_of(side);
        let layout = self.layouts.as_ref().map(|layouts| layouts[side].clone()).unwrap_or_else(|| {
            let mut embedding = sizes.clone();
            // In place, each real row has room for its transform.
            if let Some(last) = embedding.last_mut().filter(|_| is_in_place && !self.types[side].is_complex()) {
                *last = (*last / 2 + 1) * 2;
            }
            Layout { distance: embedding.iter().fold(1, |all, size| all.saturating_mul(*size)), embedding, stride: 1 }
        });
        let stride = |axis: usize| {
            layout.embedding[axis + 1..].iter().fold(layout.stride, |all, size| all.saturating_mul(*size))
        };
        let axes = [(self.batch, layout.distance)]
            .into_iter()
            .chain(sizes.iter().enumerate().map(|(axis, &size)| (size, stride(axis))));
        operand(
            Parameter { name: ["idata", "odata"][side], position: 1 + side },
            address,
            self.types[side],
            axes.collect(),
        )
    }

    pub fn routine(self, [from, to]: [u64; 2], is_inverse: bool) -> Routine {
        routine(move |device| {
            let (input, output) = (self.operand(0, from, from == to), self.operand(1, to, from == to));
            let values = self.types[0].decode::<Complex64>(&device.read(&input)?);
            let shape: Vec<usize> = input.tensor.axes.iter().map(|(size, _)| *size as usize).collect();
            let signals = self
                .transform(ArrayD::from_shape_vec(shape, values).expect("a device gives every element"), is_inverse);
            device.write(&output, self.types[1].encode(&signals.iter().copied().collect::<Vec<_>>()))
        })
    }

    fn transform(&self, mut signals: ArrayD<Complex64>, is_inverse: bool) -> ArrayD<Complex64> {
        let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let (mut planner, last) = (FftPlanner::new(), self.sizes.len());
        for (axis, size) in (1..).zip(self.sizes.iter().map(|&size| size as usize)) {
            let (fft, mut shape) = (planner.plan_fft(size, direction), signals.shape().to_vec());
            let (held, mut line) = (std::mem::replace(&mut shape[axis], size), Vec::new());
            let (mut results, mut scratch) =
                (ArrayD::zeros(shape), vec![Complex64::ZERO; fft.get_inplace_scratch_len()]);
            for (from, mut to) in signals.lanes(Axis(axis)).into_iter().zip(results.lanes_mut(Axis(axis))) {
                line.clear();
                line.extend((0..size).map(|index| if index < held { from[index] } else { from[size - index].conj() }));
                fft.process_with_scratch(&mut line, &mut scratch);
                to.iter_mut().zip(&line).for_each(|(to, value)| *to = *value);
            }
            signals = results;
        }
        signals.slice_axis_move(Axis(last), Slice::from(..self.sizes_of(1)[last - 1] as usize))
    }
}
