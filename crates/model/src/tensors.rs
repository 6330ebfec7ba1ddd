//! Tensors, as PyTorch and Triton describe them.

use crate::Allocation;
use std::ops::Range;

/// A strided view of an allocation.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Of its first element.
    pub address: u64,
    /// Such as "float32".
    pub dtype: &'static str,
    pub element_bytes: u64,
    /// The size and the stride, in elements, of each axis.
    pub axes: Vec<(u64, u64)>,
}

/// The words of a request from cuwhy's Python package, which `python/cuwhy/runtime.py` packs.
pub trait Words {
    type Error;

    fn word(&mut self) -> Result<u64, Self::Error>;

    fn name(&mut self) -> Result<&'static str, Self::Error>;

    fn list<T>(&mut self, mut each: impl FnMut(&mut Self) -> Result<T, Self::Error>) -> Result<Vec<T>, Self::Error> {
        (0..self.word()?).map(|_| each(self)).collect()
    }

    fn tensor(&mut self) -> Result<Tensor, Self::Error> {
        let (address, dtype, element_bytes) = (self.word()?, self.name()?, self.word()?);
        let sizes = self.list(Self::word)?;
        let axes = sizes.into_iter().map(|size| Ok((size, self.word()?))).collect::<Result<_, _>>()?;
        Ok(Tensor { address, dtype, element_bytes, axes })
    }

    /// `None` ends a description.
    fn passed(&mut self) -> Result<Option<Passed>, Self::Error> {
        let is_triton = self.word()? != 0;
        let arguments = self.list(|words| {
            let (name, slots) = (words.name()?, words.word()? as usize);
            let value = match words.word()? {
                0 => Value::Other,
                1 => Value::Integer(words.word()? as i64),
                _ => Value::Tensor(words.tensor()?),
            };
            Ok(Argument { name, slots, value })
        })?;
        Ok((is_triton || !arguments.is_empty()).then_some(Passed { is_triton, arguments }))
    }
}

impl Tensor {
    pub fn elements(&self) -> u64 {
        self.axes.iter().map(|(size, _)| size).product()
    }

    /// The axes that lead to other bytes, the one with the shortest step first.
    fn stepping_axes(&self) -> Vec<usize> {
        let mut order: Vec<usize> = (0..self.axes.len()).rev().collect();
        order.retain(|&axis| self.axes[axis].0 > 1 && self.axes[axis].1 > 0);
        order.sort_by_key(|&axis| self.axes[axis].1);
        order
    }

    /// The bytes that it covers of an allocation at `base`, in order.
    pub fn ranges(&self, base: u64) -> Vec<Range<u64>> {
        let start = self.address.wrapping_sub(base);
        let mut ranges = Vec::from_iter((self.elements() > 0).then(|| start..start + self.element_bytes));
        for (size, stride) in self.stepping_axes().into_iter().map(|axis| self.axes[axis]) {
            let step = stride * self.element_bytes;
            match &mut ranges[..] {
                [only] if only.end - only.start >= step => only.end += (size - 1) * step,
                _ => {
                    let moved = |by: u64| ranges.iter().map(move |own| own.start + by..own.end + by);
                    ranges = merged((0..size).flat_map(|index| moved(index * step)).collect());
                }
            }
        }
        ranges
    }

    /// The index that leads to an address. Outside the tensor, it is out of range on some axis.
    pub fn index_of(&self, address: u64) -> Option<Vec<i64>> {
        let mut rest = (address.wrapping_sub(self.address) as i64).div_euclid(self.element_bytes as i64);
        let (mut index, mut order) = (vec![0; self.axes.len()], self.stepping_axes());
        if order.is_empty() && !index.is_empty() {
            index[self.axes.len() - 1] = std::mem::take(&mut rest);
        }
        while let Some(axis) = order.pop() {
            let stride = self.axes[axis].1 as i64;
            (index[axis], rest) = (rest / stride, rest % stride);
        }
        (rest == 0).then_some(index)
    }

    /// Whether it is laid out row by row with no gap.
    pub fn is_contiguous(&self) -> bool {
        let longer = self.axes.iter().rev().filter(|(size, _)| *size != 1);
        longer
            .into_iter()
            .try_fold(1, |expected, &(size, stride)| (stride == expected).then_some(stride * size))
            .is_some()
    }
}

/// Sorts ranges, and joins those that touch.
pub fn merged(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
    ranges
}

/// A tensor with what the script calls it, or "" if that is not known.
#[derive(Clone, Debug)]
pub struct NamedTensor {
    pub name: &'static str,
    pub tensor: Tensor,
}

/// What a script passed to a Triton kernel, or to the function of an extension that makes a launch.
#[derive(Clone, Debug)]
pub struct Passed {
    pub is_triton: bool,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// The parameter's name.
    pub name: &'static str,
    /// How many parameters of the PTX it takes. One that Triton compiles in takes none.
    pub slots: usize,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Tensor(Tensor),
    Integer(i64),
    Other,
}

impl Passed {
    /// For a copy of the memory at other addresses. A tensor that has no place there is left undescribed.
    pub fn moved(&self, mut place_of: impl FnMut(u64) -> Option<u64>) -> Passed {
        let mut moved = self.clone();
        for Argument { value, .. } in &mut moved.arguments {
            if let Value::Tensor(tensor) = value {
                *value = place_of(tensor.address)
                    .map_or(Value::Other, |address| Value::Tensor(Tensor { address, ..tensor.clone() }));
            }
        }
        moved
    }

    /// Each with its position.
    pub fn tensors(&self) -> impl Iterator<Item = (usize, &Tensor)> {
        self.arguments.iter().enumerate().filter_map(|(position, argument)| match &argument.value {
            Value::Tensor(tensor) => Some((position, tensor)),
            _ => None,
        })
    }
}

/// An operator of PyTorch's read elements that nothing had written.
#[derive(Clone, Debug)]
pub struct UnwrittenRead {
    pub allocation: Allocation,
    pub read: NamedTensor,
    pub unwritten: Vec<Range<u64>>,
    /// The operator only moved them.
    pub is_copy: bool,
    /// A correct program may do this.
    pub is_tolerable: bool,
}

/// An operator of PyTorch's was given an index that is out of range.
#[derive(Clone, Debug)]
pub struct BadIndex {
    pub indexes: NamedTensor,
    /// Where the first bad one stands among them, and how many are bad.
    pub position: Vec<i64>,
    pub count: u64,
    pub value: i64,
    pub allowed: Range<i64>,
    pub indexed: NamedTensor,
    pub axis: u64,
    /// That of `indexes`, if it is on the device.
    pub allocation: Option<Allocation>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(offset: u64, axes: &[(u64, u64)]) -> Tensor {
        Tensor { address: 1000 + offset, dtype: "float32", element_bytes: 4, axes: axes.to_vec() }
    }

    #[test]
    fn a_view_covers_its_own_bytes() {
        assert_eq!(floats(8, &[(2, 10), (3, 1)]).ranges(1000), [8..20, 48..60]);
        assert_eq!(floats(0, &[(2, 2), (2, 10)]).ranges(1000), [0..4, 8..12, 40..44, 48..52]);
        for (axes, end) in [(&[(3, 1), (2, 3)][..], 24), (&[(5, 0), (2, 1)], 8), (&[(4, 1), (3, 1)], 24), (&[], 4)] {
            assert_eq!(floats(0, axes).ranges(1000), std::slice::from_ref(&(0..end)));
        }
        assert!(floats(0, &[(0, 4), (4, 1)]).ranges(1000).is_empty());
    }

    #[test]
    fn an_address_has_an_index() {
        assert_eq!(floats(0, &[(30, 100), (50, 1)]).index_of(1000 + 4 * 350).unwrap(), [3, 50]);
        assert_eq!(floats(0, &[(3, 1), (2, 3)]).index_of(1000 + 4 * 5).unwrap(), [2, 1]);
        assert_eq!(floats(0, &[(1, 1)]).index_of(996).unwrap(), [-1]);
        assert_eq!(floats(0, &[(8, 2)]).index_of(1004), None);
    }
}
