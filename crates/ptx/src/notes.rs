//! What is known of a unit of PTX besides its text. It travels as comments at the text's end, so that it passes through
//! the program's own hands and through linking.

const OPTIONS: &str = "\n// cuwhy: ptxas ";
const ASSEMBLED: &str = "\n// cuwhy: assembled";

pub fn add_options(text: &mut String, options: &str) {
    let words: Vec<&str> = options.split_whitespace().collect();
    if !words.is_empty() {
        text.extend([OPTIONS, &words.join(" "), "\n"]);
    }
}

/// The options that the unit's author gave for ptxas.
pub fn options(text: &str) -> impl Iterator<Item = &str> {
    text.split(OPTIONS).skip(1).filter_map(|rest| rest.lines().next()).flat_map(str::split_whitespace)
}

/// Whether the last `-fmad` among them is `false`.
pub(crate) fn forbids_fusing(text: &str) -> bool {
    let words: Vec<&str> = options(text).flat_map(|option| option.split('=')).collect();
    words.windows(2).rfind(|pair| matches!(pair[0], "-fmad" | "--fmad")).is_some_and(|pair| pair[1] == "false")
}

pub fn mark_assembled(text: &mut String) {
    text.extend([ASSEMBLED, "\n"]);
}

/// Whether ptxas has accepted the unit.
pub fn is_assembled(text: &str) -> bool {
    text.contains(ASSEMBLED)
}
