//! The words for an argument of cuBLAS, cuFFT or cuRAND.

use crate::call::Call;
use crate::words::{count, number};
use model::LibraryOperand;

/// "its `B`, `weights`"
pub fn title(call: &Call, operand: &LibraryOperand) -> String {
    let passed = call.argument(operand.parameter.position).map(|own| own.without_casts().span.text());
    let passed = passed.filter(|text| text != operand.parameter.name).map(|text| format!(", `{text}`"));
    format!("its argument `{}`{}", operand.parameter.name, passed.unwrap_or_default())
}

/// "24 x 40 elements of float32, with `ldb` = 56"
pub fn shape(operand: &LibraryOperand) -> String {
    let mut sizes: Vec<u64> = operand.tensor.axes.iter().map(|(size, _)| *size).collect();
    let batch = if sizes.len() > 1 { sizes.remove(0) } else { 1 };
    // A matrix is stored by columns, and named by its rows first.
    if operand.parameter.name.starts_with(char::is_uppercase) {
        sizes.reverse();
    }
    let last = count(sizes.pop().unwrap_or(1), "element");
    let own = sizes.into_iter().map(|size| format!("{} x ", number(size))).collect::<String>() + &last;
    let batch = if batch == 1 {
        String::new()
    } else {
        format!("a batch of {batch}, {} apart, of ", number(operand.tensor.axes[0].1))
    };
    let spacing = operand.spacing.map(|(by, given, _)| format!(", with `{}` = {given}", by.name));
    format!("{batch}{own} of {}{}", operand.tensor.dtype, spacing.unwrap_or_default())
}
