//! Assembles the `.b8` to `.b64` data of PTX's debug sections into bytes.
//!
//! PTX has no addresses, so a label stands for its function and statement, and any other symbol for its number.

use ptx::Statement;
use rustc_hash::FxHashMap;

const IS_SYMBOL: u64 = 1 << 62;

#[derive(Default)]
pub struct Sections<'a> {
    bytes: FxHashMap<&'a str, Vec<u8>>,
    labels: FxHashMap<&'a str, u64>,
    symbols: Vec<&'a str>,
}

impl<'a> Sections<'a> {
    pub fn assemble(module: &'a ptx::Module) -> Self {
        let mut sections = Sections::default();
        if !module.sections.iter().any(|(name, _)| name == ".debug_info") {
            return sections;
        }
        for (number, function) in (1u64..).zip(&module.functions) {
            for (index, statement) in (0..).zip(function.body.iter().flatten()) {
                if let Statement::Label(name) = statement {
                    sections.labels.insert(name, number << 32 | index);
                }
            }
        }
        for (name, text) in &module.sections {
            text.lines().for_each(|line| sections.add_line(name, line));
        }
        sections
    }

    fn add_line(&mut self, section: &'a str, line: &'a str) {
        let code = line.split("//").next().unwrap_or_default().trim();
        let Some((directive, values)) = code.split_once(char::is_whitespace) else { return };
        let width = match directive {
            ".b8" => 1,
            ".b16" => 2,
            ".b32" => 4,
            ".b64" => 8,
            _ => return,
        };
        for sum in values.split(',') {
            let value = sum.split('+').fold(0u64, |total, word| total.wrapping_add(self.value_of(word.trim())));
            self.bytes.entry(section).or_default().extend(&value.to_le_bytes()[..width]);
        }
    }

    fn value_of(&mut self, word: &'a str) -> u64 {
        if let Ok(number) = word.parse::<i128>() {
            number as u64
        } else if let Some(&label) = self.labels.get(word) {
            label
        } else if word.starts_with(".debug") {
            0
        } else {
            self.symbols.push(word);
            IS_SYMBOL | (self.symbols.len() as u64 - 1)
        }
    }

    pub fn get(&self, name: &str) -> &[u8] {
        self.bytes.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn symbol(&self, address: u64) -> Option<&'a str> {
        self.symbols.get(address.checked_sub(IS_SYMBOL)? as usize).copied()
    }
}

/// The function's place in its module, and the statement's in the function.
pub fn code_at(address: u64) -> Option<(usize, usize)> {
    (address < IS_SYMBOL).then_some((((address >> 32) as usize).checked_sub(1)?, address as u32 as usize))
}
