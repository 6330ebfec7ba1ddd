//! Numbers, plurals and names as the findings spell them.

use cpp_demangle::{DemangleOptions, Symbol};
use emulator::{Wait, WaitReason};

pub const AXES: [&str; 3] = ["x", "y", "z"];
const LONGEST_NAME: usize = 48;

/// With commas between the thousands.
pub fn number(value: impl Into<i128>) -> String {
    let value = value.into();
    let digits = value.unsigned_abs().to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{}{}", if value < 0 { "-" } else { "" }, groups.join(","))
}

/// "1 byte", "1,540 bytes".
pub fn count(value: impl Into<i128>, noun: &str) -> String {
    let value = value.into();
    format!("{} {noun}{}", number(value), if value == 1 { "" } else { "s" })
}

pub fn bytes(value: impl Into<i128>) -> String {
    count(value, "byte")
}

/// "a", "a and b", "a, b and c".
pub fn list(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// The axes of `point` along which `extent` has more than one place: "7" or "(7,2)".
pub fn coordinates(point: [u32; 3], extent: [u32; 3]) -> String {
    match extent {
        [_, 1, 1] => point[0].to_string(),
        [_, _, 1] => format!("({},{})", point[0], point[1]),
        _ => format!("({},{},{})", point[0], point[1], point[2]),
    }
}

pub fn shape(extent: [u32; 3]) -> String {
    coordinates(extent, extent)
}

pub fn volume(extent: [u32; 3]) -> u64 {
    extent.iter().fold(1, |product, &length| product.saturating_mul(length.into()))
}

pub fn unflatten(index: u64, extent: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = extent.map(|length| u64::from(length.max(1)));
    [index % x, index / x % y, index / x / y].map(|place| place as u32)
}

/// With namespaces and template arguments, without parameters.
pub fn demangle(symbol: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol).ok()).flatten();
    let name = parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok());
    name.map_or_else(|| symbol.to_owned(), |name| name.replace("(anonymous namespace)::", ""))
}

/// The last identifier of a symbol's name, as a call or a declaration spells it.
pub fn identifier(symbol: &str) -> String {
    let mut depth = 0;
    let mut name = demangle(symbol);
    name.retain(|character| {
        let outside = depth == 0 && character != '<';
        depth += i32::from(character == '<') - i32::from(character == '>');
        outside
    });
    let last = name.rsplit("::").next().unwrap_or_default();
    last.split(['[', ' ', '.']).next().unwrap_or_default().to_owned()
}

/// A kernel's name as in the source, shortened if it is unwieldy.
pub fn kernel_name(mangled: &str) -> String {
    let name = demangle(mangled);
    // Numba puts a kernel in its module's namespace and adds tags.
    if name.len() > LONGEST_NAME || name.contains("[abi:") { identifier(mangled) } else { name }
}

/// What to call an instruction whose accesses an agent makes.
pub fn agent_name(kernel: &emulator::Kernel, site: emulator::SiteId) -> Option<&'static str> {
    kernel.is_by_agent(site).then(|| match kernel.site(site).instruction.opcode() {
        "wgmma" => "a `wgmma`",
        "cp" => "a bulk copy",
        _ => "an asynchronous store",
    })
}

pub fn waiters(threads: u64, verb: &str) -> String {
    format!("{} {verb}{}", count(threads, "thread"), if threads == 1 { "s" } else { "" })
}

/// "3 threads spin"
pub fn waiting(wait: &Wait) -> String {
    let (verb, rest) = match wait.reason {
        WaitReason::Spinning => ("spin", ""),
        WaitReason::WarpCollective => ("wait", " for other lanes"),
        WaitReason::Barrier => ("wait", " for a barrier"),
        WaitReason::Running => ("run", ""),
    };
    waiters(wait.threads, verb) + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_thousands() {
        assert_eq!([number(-1540), number(999), number(4_294_967_293u32)], ["-1,540", "999", "4,294,967,293"]);
    }

    #[test]
    fn names_symbols() {
        assert_eq!(kernel_name("_Z5scaleIfEvPT_i"), "scale<float>");
        assert_eq!(identifier("_Z5scaleIfEvPT_i"), "scale");
        assert_eq!(identifier("_ZZ6reducePfE4tile"), "tile");
        assert_eq!(identifier("_ZN6BufferD1Ev"), "~Buffer");
        assert_eq!(kernel_name("main"), "main");
    }
}
