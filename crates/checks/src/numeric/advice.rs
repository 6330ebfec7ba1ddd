//! Spells a calculation, and says what usually mends it.

use emulator::Calculation;
use isa::Format;

/// With as few digits as tell it from its neighbours.
pub fn float(value: f64) -> String {
    let text = if f64::from(value as f32) == value { format!("{:?}", value as f32) } else { format!("{value:?}") };
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}

pub fn noun(value: f64) -> &'static str {
    if value.is_nan() { "a NaN" } else { "an infinity" }
}

pub fn precision(format: Format) -> &'static str {
    match format {
        Format::F64 => "double precision",
        Format::F16 => "half precision",
        Format::BF16 => "bfloat16",
        Format::E4M3 | Format::E5M2 => "fp8",
        _ => "single precision",
    }
}

/// "inf / inf", if its operands are known.
pub fn spelled(calculation: &Calculation) -> Option<String> {
    let operands: Vec<String> = calculation.operands.iter().copied().map(float).collect();
    Some(match (&*calculation.opcode, &operands[..]) {
        (_, []) => return None,
        ("add", [a, b]) => format!("{a} + {b}"),
        ("sub", [a, b]) => format!("{a} - {b}"),
        ("mul", [a, b]) => format!("{a} * {b}"),
        ("div", [a, b]) => format!("{a} / {b}"),
        ("rcp", [a]) => format!("1 / {a}"),
        ("fma", [a, b, c]) => format!("{a} * {b} + {c}"),
        ("fms", [a, b, c]) => format!("{a} * {b} - {c}"),
        ("fnma", [a, b, c]) => format!("{c} - {a} * {b}"),
        ("cvt", [a]) => a.clone(),
        ("ex2", [a]) => format!("exp2({a})"),
        ("lg2", [a]) => format!("log2({a})"),
        (name, _) => format!("{name}({})", operands.join(", ")),
    })
}

/// Why a function or an operation has no finite answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Exponential,
    Logarithm,
    Root,
    Arc,
    Power,
    ZeroDivisor,
    Overflow,
    Infinities,
}

impl Trouble {
    /// For a function of C, of PTX, of Triton or of PyTorch.
    pub fn of_function(name: &str) -> Option<Trouble> {
        let name = name.rsplit('.').next()?.trim_matches('_');
        let name = ["h2", "h", "nv_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        let starts = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem) && name.len() <= stem.len() + 3);
        Some(match () {
            _ if starts(&["exp", "ex2", "sinh", "cosh"]) && !name.starts_with("expa") => Trouble::Exponential,
            _ if starts(&["log", "lg2"]) => Trouble::Logarithm,
            _ if starts(&["sqrt", "rsqrt"]) => Trouble::Root,
            _ if starts(&["acos", "asin"]) && !name.contains('h') => Trouble::Arc,
            _ if starts(&["pow"]) => Trouble::Power,
            _ => return None,
        })
    }

    pub fn of(name: &str, operands: &[f64], result: f64) -> Option<Trouble> {
        let divides = ["div", "rcp", "recipro"].iter().any(|stem| name.contains(stem));
        match Trouble::of_function(name) {
            _ if operands.iter().any(|operand| operand.is_infinite()) => Some(Trouble::Infinities),
            Some(Trouble::Power) if operands.first().is_some_and(|base| *base > 0.0) => Some(Trouble::Overflow),
            Some(trouble) => Some(trouble),
            None if divides && operands.last() == Some(&0.0) => Some(Trouble::ZeroDivisor),
            None => result.is_infinite().then_some(Trouble::Overflow),
        }
    }

    /// "overflows half precision", or "is NaN"
    pub fn outcome(trouble: Option<Trouble>, result: f64, format: Format) -> String {
        match (trouble, format) {
            (Some(Trouble::Overflow | Trouble::Exponential), Format::F32) => "overflows".into(),
            (Some(Trouble::Overflow | Trouble::Exponential), _) => format!("overflows {}", precision(format)),
            _ => format!("is {}", float(result)),
        }
    }

    pub fn help(self, format: Format) -> String {
        let largest = format.widen(format.infinity() - 1);
        let half = if format == Format::F16 { ", and do this in single precision" } else { "" };
        match self {
            Trouble::Exponential => format!(
                "`exp` overflows above {:.1}: if its results are normalized later, as in a softmax, subtract the largest argument first",
                largest.ln()
            ),
            Trouble::Logarithm => "a logarithm needs an argument above 0: keep that above a small epsilon, or give 0 a case of its own".into(),
            Trouble::Root => format!(
                "a root needs an argument of at least 0, and a reciprocal root one above 0: clamp it or add an epsilon{half}"
            ),
            Trouble::Arc => "rounding can take the argument just outside -1 to 1: clamp it to that range".into(),
            Trouble::Power => "a negative base needs a whole exponent, and a base of 0 one that is not negative".into(),
            Trouble::ZeroDivisor => format!("give a divisor of 0 a case of its own, or add an epsilon to it{half}"),
            Trouble::Overflow if format.bytes() < 4 && format != Format::BF16 => {
                format!("{} ends at {}: compute in single precision, or scale the values down first", precision(format), float(largest))
            }
            Trouble::Overflow => "the values have grown without bound: look at where they come from, such as a step that is too large".into(),
            Trouble::Infinities => "`inf - inf` and `0 * inf` are NaN: give a case of its own to where all values are masked, or mask with a large finite number".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_known_in_each_spelling() {
        let is = |trouble, names: &[&str]| names.iter().all(|name| Trouble::of_function(name) == trouble);
        assert!(is(Some(Trouble::Exponential), &["expf", "__expf", "h2exp", "tl.exp", "exp_", "expm1f"]));
        assert!(is(Some(Trouble::Logarithm), &["log", "log10f", "hlog", "math.log"]));
        assert!(is(None, &["expand", "logical_and", "asinh", "hypotf"]));
    }
}
