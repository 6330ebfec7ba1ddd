//! The files that a build has read, and the places where it may have looked for one.

use super::flags::Flags;
use regex_lite::Regex;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

const HEADER_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
const SYSTEM_HEADERS: [&str; 2] = ["/usr/local/include", "/usr/include"];
/// A header is asked for by the last few parts of its path, as `cuda/std/atomic` is.
const MOST_NAME_PARTS: usize = 4;

#[derive(Default)]
pub struct Inputs {
    pub read: BTreeSet<PathBuf>,
    pub sought: BTreeSet<PathBuf>,
    /// The program's own code depends on the architecture that it is built for.
    pub tests_architecture: bool,
}

/// The files that a Makefile rule from nvcc depends on. It writes one a line, and escapes only spaces.
pub fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> {
    let lines = rule.split_once(" : ").map_or("", |(_, files)| files).lines();
    lines.map(|line| line.trim_start().trim_end_matches(" \\").replace("\\ ", " ").into())
}

fn listed_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).iter().flat_map(env::split_paths).collect()
}

/// The names of headers that a text may ask for. If a macro gives one, any name in a definition may be meant.
fn header_names<'a>(texts: &'a [String]) -> BTreeSet<&'a str> {
    let pattern = |expression| Regex::new(expression).expect("the patterns are constant");
    let (name, indirect) = (pattern(r#"["<]([^"<>]+)[">]"#), pattern(r"(#\s*include\s+|__has_include\s*\(\s*)\w"));
    let lines_with = |word: &'a str| texts.iter().flat_map(|text| text.lines()).filter(move |line| line.contains(word));
    let by_macro = lines_with("include").any(|line| indirect.is_match(line));
    let lines = lines_with("include").chain(lines_with("define").filter(|_| by_macro));
    lines.flat_map(|line| name.captures_iter(line)).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

impl Inputs {
    /// `headers` are all that the compiler read, and `is_own` tells the program's from the system's and the toolkit's.
    pub fn add_sources(
        &mut self,
        sources: &[PathBuf],
        headers: Vec<PathBuf>,
        is_own: impl Fn(&Path) -> bool,
        flags: &Flags,
    ) {
        let own: BTreeSet<&PathBuf> = sources.iter().chain(headers.iter().filter(|header| is_own(header))).collect();
        let text = |file| String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
        let definitions = flags.rest.iter().map(|flag| format!("define {flag}"));
        let texts: Vec<String> = own.iter().map(text).chain(definitions).collect();
        self.tests_architecture = texts.iter().any(|text| text.contains("__CUDA_ARCH") || text.contains("NV_IF_"));

        let mut searched: Vec<PathBuf> = flags.directories(false).cloned().collect();
        searched.extend(HEADER_VARIABLES.into_iter().flat_map(listed_in));
        // Any header of the system's can be shadowed from a directory that the user adds.
        for header in &headers {
            let names = header.ancestors().skip(1).take(MOST_NAME_PARTS).flat_map(|start| header.strip_prefix(start));
            for name in names {
                self.sought.extend(searched.iter().map(|directory| directory.join(name)));
            }
        }
        searched.extend(own.iter().filter_map(|file| file.parent()).map(Path::to_owned));
        searched.extend(SYSTEM_HEADERS.map(PathBuf::from));
        searched.sort();
        searched.dedup();
        for name in header_names(&texts) {
            self.sought.extend(searched.iter().map(|directory| directory.join(name)));
        }
        self.read.extend(sources.iter().cloned().chain(headers));
    }

    /// `trace` is what the linker prints for `--trace`: a file on each line, or a member with its archive in brackets.
    pub fn add_libraries(&mut self, trace: &str, flags: &Flags) {
        let named = trace.lines().flat_map(|line| [line].into_iter().chain(line.split(['(', ')'])));
        let linked: BTreeSet<PathBuf> = named.map(PathBuf::from).filter(|file| file.is_file()).collect();
        let names: BTreeSet<&Path> = linked.iter().filter_map(|file| file.file_name()).map(Path::new).collect();
        for directory in flags.directories(true).cloned().chain(listed_in("LIBRARY_PATH")) {
            let forms = names.iter().flat_map(|name| [name.with_extension("a"), name.with_extension("so")]);
            self.sought.extend(forms.map(|name| directory.join(name)));
        }
        self.read.extend(linked);
    }

    /// Flags may name files of options, linker scripts and compilers.
    pub fn add_named_files(&mut self, flags: &Flags) {
        let words = flags.rest.iter().flat_map(|flag| flag.split([',', '=', '@']));
        let paths = words.map(PathBuf::from).chain(flags.paths.iter().map(|(_, path)| path.clone()));
        self.read.extend(paths.chain(flags.options_files.iter().cloned()).filter(|file| file.is_file()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn definitions_name_headers_only_if_a_macro_is_included() {
        let mut texts = ["#include <a/b.h>\n#if __has_include(\"c.h\")\n#define LOG \"out.txt\"".to_owned()];
        assert_eq!(Vec::from_iter(header_names(&texts)), ["a/b.h", "c.h"]);
        texts[0] += "\n#include LOG";
        assert_eq!(Vec::from_iter(header_names(&texts)), ["a/b.h", "c.h", "out.txt"]);
    }
}
