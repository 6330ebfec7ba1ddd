//! The words for a tensor.

use crate::words::number;
use model::Tensor;

/// "(30, 50)", as Python prints it.
fn tuple(numbers: impl Iterator<Item = u64>) -> String {
    let texts: Vec<String> = numbers.map(|number| number.to_string()).collect();
    format!("({}{})", texts.join(", "), if texts.len() == 1 { "," } else { "" })
}

pub fn shape(tensor: &Tensor) -> String {
    tuple(tensor.axes.iter().map(|(size, _)| *size))
}

pub fn strides(tensor: &Tensor) -> String {
    tuple(tensor.axes.iter().map(|(_, stride)| *stride))
}

/// "a float32 tensor of shape (30, 50) and strides (100, 1)"
pub fn describe(tensor: &Tensor) -> String {
    let article = if tensor.dtype.starts_with('i') { "an" } else { "a" };
    match tensor.axes.len() {
        0 => format!("{article} {} scalar", tensor.dtype),
        _ => format!("{article} {} tensor of shape {} and strides {}", tensor.dtype, shape(tensor), strides(tensor)),
    }
}

/// "x[3, 17]", or "element [3, 17]" of a tensor with no name.
pub fn element(name: Option<&str>, index: &[i64]) -> String {
    let subscripts = index.iter().map(i64::to_string).collect::<Vec<_>>().join(", ");
    match name {
        Some(name) if index.is_empty() => format!("`{name}`"),
        Some(name) => format!("{name}[{subscripts}]"),
        None => format!("element [{subscripts}]"),
    }
}

pub fn element_at(name: Option<&str>, tensor: &Tensor, address: u64) -> String {
    tensor.index_of(address).map_or_else(
        || {
            let distance = address.wrapping_sub(tensor.address) as i64 / tensor.element_bytes as i64;
            let owner = name.map_or("the tensor".into(), |name| format!("`{name}`"));
            format!("offset {} from the start of {owner}", number(distance))
        },
        |index| element(name, &index),
    )
}
