//! A kernel's arguments as its source counts them. In Numba, each array is several parameters of the PTX. In Triton, a constant is none.

use super::{Term, TermKind};
use crate::source::{Declaration, FunctionText, IntType, Scope};
use emulator::Launch;
use std::ops::Range;

/// An array is two null pointers, its size, its element's size, its data, and then its shape and strides.
const SIZE: usize = 2;
const DATA: usize = 4;
const SHAPE: usize = 5;

#[derive(Clone)]
pub struct Arguments<'a> {
    launch: &'a Launch,
    /// The PTX parameters of each argument.
    groups: Vec<Range<usize>>,
    /// The kernel's source, if that has as many parameters.
    function: Option<FunctionText>,
}

/// The bits of the PTX parameter at `index`.
fn bits(launch: &Launch, index: usize) -> Option<u64> {
    let bytes = launch.arguments.get(launch.kernel.params().get(index)?.clone())?;
    (bytes.len() <= 8).then(|| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

/// What follows the start of each array's type in a mangled name.
fn array_types(name: &str) -> impl Iterator<Item = &str> {
    name.split("5ArrayI").skip(1).filter(|_| name.contains("7mutable") || name.contains("8readonly"))
}

/// The number of axes of each array in a mangled name.
fn ranks(name: &str) -> impl Iterator<Item = usize> {
    let rank = |rest: &str| rest.split("Li").skip(1).find_map(|after| after.split_once("E1")?.0.parse().ok());
    array_types(name).filter_map(rank)
}

/// NumPy's name for the type with which a mangled one starts.
fn dtype(mangled: &str) -> &'static str {
    const CODES: [(&str, &str); 12] = [
        ("Dh", "float16"),
        ("f", "float32"),
        ("d", "float64"),
        ("b", "bool"),
        ("a", "int8"),
        ("h", "uint8"),
        ("s", "int16"),
        ("t", "uint16"),
        ("i", "int32"),
        ("j", "uint32"),
        ("x", "int64"),
        ("y", "uint64"),
    ];
    CODES.iter().find(|(code, _)| mangled.starts_with(code)).map_or("record", |(_, name)| name)
}

/// The PTX parameters of each argument. Outside Numba there is one each.
fn group(launch: &Launch) -> Vec<Range<usize>> {
    let (mut ranks, count) = (ranks(launch.kernel.name()).peekable(), launch.kernel.params().len());
    let (mut found, mut at) = (Vec::new(), 0);
    while at < count {
        let is_zero = |offset| bits(launch, at + offset) == Some(0);
        let starts_array = is_zero(0) && is_zero(1) && !is_zero(SIZE + 1) && (!is_zero(SIZE) || is_zero(DATA));
        let width = ranks.next_if(|_| starts_array).map_or(1, |rank| SHAPE + 2 * rank);
        found.push(at..at + width);
        at += width;
    }
    found
}

impl<'a> Arguments<'a> {
    pub fn new(launch: &'a Launch, function: Option<&FunctionText>, triton: Option<&model::Passed>) -> Self {
        let next =
            |end: &mut usize, argument: &model::Argument| Some(std::mem::replace(end, *end + argument.slots)..*end);
        let groups: Vec<_> =
            triton.map_or_else(|| group(launch), |passed| passed.arguments.iter().scan(0, next).collect());
        let fits =
            |own: &&FunctionText| own.is_source_of(launch.kernel.name()) && own.parameter_count() == groups.len();
        Arguments { launch, function: function.filter(fits).cloned(), groups }
    }

    fn ptx_parameter_at(&self, offset: u32) -> Option<usize> {
        self.launch.kernel.params().iter().position(|range| range.contains(&(offset as usize)))
    }

    /// The argument that this byte of the launch's arguments belongs to.
    pub fn position_at(&self, offset: u32) -> Option<usize> {
        let index = self.ptx_parameter_at(offset)?;
        self.groups.iter().position(|group| group.contains(&index))
    }

    /// The bits of a scalar, or the address of an array.
    pub fn bits(&self, position: usize) -> Option<u64> {
        let group = self.groups.get(position).filter(|group| !group.is_empty())?;
        bits(self.launch, group.start + if group.len() > 1 { DATA } else { 0 })
    }

    pub fn count(&self) -> usize {
        self.groups.len()
    }

    /// A Numba kernel's array.
    pub fn array(&self, position: usize) -> Option<model::Tensor> {
        let group = self.groups.get(position).filter(|group| group.len() >= SHAPE)?;
        let (field, rank) = (|index| bits(self.launch, group.start + index), (group.len() - SHAPE) / 2);
        let element_bytes = field(SIZE + 1).filter(|&bytes| bytes > 0)?;
        let axis = |axis| Some((field(SHAPE + axis)?, field(SHAPE + rank + axis)? / element_bytes));
        let earlier = self.groups[..position].iter().filter(|group| group.len() >= SHAPE).count();
        let dtype = dtype(array_types(self.launch.kernel.name()).nth(earlier)?);
        Some(model::Tensor {
            address: field(DATA)?,
            dtype,
            element_bytes,
            axes: (0..rank).map(axis).collect::<Option<_>>()?,
        })
    }

    pub fn parameter(&self, position: usize) -> Option<Declaration> {
        self.function.as_ref()?.parameter(position)
    }

    pub fn parameters(&self) -> Vec<Declaration> {
        self.function.iter().flat_map(FunctionText::parameters).collect()
    }

    /// The position of a parameter of the kernel itself.
    pub fn position_of(&self, variable: &Declaration) -> Option<usize> {
        let Scope::Parameter(position) = variable.scope() else { return None };
        (self.parameter(position).as_ref() == Some(variable)).then_some(position)
    }

    /// What the source says of the bytes at `offset`: their name, their type if an integer, and whether they are a pointer.
    pub(super) fn declared_at(&self, offset: u32) -> (Option<String>, Option<IntType>, bool) {
        let known = self.position_at(offset).zip(self.ptx_parameter_at(offset));
        let is_address = known.and_then(|(_, index)| bits(self.launch, index)).is_some_and(emulator::is_device_address);
        let Some((parameter, position, index)) = known.and_then(|(at, index)| Some((self.parameter(at)?, at, index)))
        else {
            return (None, None, is_address);
        };
        let (name, group, ptx) =
            (parameter.name().text(), &self.groups[position], &self.launch.kernel.source().params[index]);
        let rank = group.len().saturating_sub(SHAPE) / 2;
        match index - group.start {
            _ if !ptx.dimensions.is_empty() => (None, None, is_address),
            0 if parameter.name().is_python() && group.len() == 1 => {
                let ty = [("u64", IntType::LONG), ("u32", IntType::INT)].into_iter().find(|(word, _)| ptx.ty == *word);
                (Some(name), ty.map(|(_, ty)| ty), is_address)
            }
            0 if group.len() == 1 => {
                let is_pointer = parameter.rank() > 0 || parameter.is_reference();
                (Some(name), parameter.int_type().filter(|_| !is_pointer), is_pointer || is_address)
            }
            DATA => (Some(name), None, true),
            SIZE => (Some(format!("{name}.size")), Some(IntType::LONG), false),
            field if (SHAPE..SHAPE + rank).contains(&field) => {
                (Some(format!("{name}.shape[{}]", field - SHAPE)), Some(IntType::LONG), false)
            }
            _ => (None, None, false),
        }
    }

    /// The integers among them that the source has names for.
    pub fn integers(&self) -> Vec<Term> {
        let integer = |(index, bytes): (usize, &Range<usize>)| {
            let offset = bytes.start as u32;
            let (name, ty, _) = self.declared_at(offset);
            let kind = TermKind::Argument(self.position_at(offset)?);
            Some(Term { names: vec![name?], ..Term::integer(kind, bits(self.launch, index)?.into(), ty?) })
        };
        self.launch.kernel.params().iter().enumerate().filter_map(integer).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_are_read_from_the_name() {
        let name = "_ZN8__main__3addB2v1E5ArrayIfLi2E1C7mutable7alignedEx5ArrayIxLi1E1A8readonly7alignedE";
        assert_eq!(super::ranks(name).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(super::ranks("_Z3add5ArrayIfLi2E1CE").count(), 0);
    }
}
