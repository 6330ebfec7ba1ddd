//! The user's nvcc flags, sorted by what cuwhy has to do with them.

use super::options::{Value, takes_value, value_of};
use std::path::{Path, PathBuf};

/// Their value may follow with nothing between.
const GLUED_OPTIONS: &[&str] = &["-I", "-L", "-D", "-U"];

/// The same flags, after others that put `moved` versions of their include directories first.
pub fn with_include_paths(words: &[String], moved: impl Fn(&Path) -> PathBuf) -> Vec<String> {
    let paths =
        Flags::parse(words).paths.into_iter().filter(|(option, _)| ["-I", "--include-path"].contains(&&**option));
    let first = paths.flat_map(|(option, path)| [option, moved(&path).to_string_lossy().into_owned()]);
    first.chain(words.iter().cloned()).collect()
}

/// The one architecture to build for, such as "80" or "90a".
pub struct Architecture {
    pub built: String,
    /// The one that was asked for, if the device or the compiler lacks it.
    pub refused: Option<String>,
    /// `built` is newer than that.
    pub is_newer: bool,
}

#[derive(Default, Debug, PartialEq)]
pub struct Flags {
    /// Options whose value is a path, which has to be made safe for nvcc's shell.
    pub paths: Vec<(String, PathBuf)>,
    /// Such as "80" or "90a".
    architectures: Vec<String>,
    /// The language that `-x` forces on the sources.
    pub language: Option<String>,
    pub chooses_runtime: bool,
    /// The files whose options have been taken in.
    pub options_files: Vec<PathBuf>,
    pub rest: Vec<String>,
}

impl Flags {
    pub fn parse(words: &[String]) -> Self {
        let mut flags = Self::default();
        flags.add_words(words);
        flags
    }

    fn add_words(&mut self, words: &[String]) {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let glued = GLUED_OPTIONS.iter().find_map(|&option| Some((option, word.strip_prefix(option)?)));
            let (option, value) = match word.split_once(['=', ' ']).filter(|(option, _)| takes_value(option)) {
                _ if takes_value(word) => (word.as_str(), words.next().map_or("", String::as_str)),
                Some(pair) => pair,
                None => glued.unwrap_or((word, "")),
            };
            self.add(option, value);
        }
    }

    /// Its options may name an architecture or a path too. A file that cannot be read is left for nvcc to complain of.
    fn add_options_file(&mut self, path: &Path) {
        if self.options_files.iter().any(|earlier| earlier == path) {
            return;
        }
        self.options_files.push(path.into());
        match report::read_source(path).and_then(|text| shlex::split(&text.replace('\r', " "))) {
            Some(words) => self.add_words(&words),
            None => self.paths.push(("-optf".into(), path.into())),
        }
    }

    fn add(&mut self, option: &str, value: &str) {
        // nvcc takes commas to separate paths.
        let paths = || if Path::new(value).exists() { vec![value] } else { value.split(',').collect() };
        match (option, value_of(option)) {
            (_, Some(Value::Path)) => {
                self.paths.extend(paths().into_iter().map(|path| (option.to_owned(), path.into())))
            }
            (_, Some(Value::OptionsFile)) => {
                paths().into_iter().for_each(|path| self.add_options_file(Path::new(path)))
            }
            // The source sees only the virtual architecture, which `-arch` or `arch=` gives.
            ("-code" | "--gpu-code", _) => {}
            (_, Some(Value::Architecture)) => {
                let name = value.split_once("arch=").map_or(value, |(_, rest)| rest);
                let number = |(_, rest): (&str, &str)| rest.chars().take_while(char::is_ascii_alphanumeric).collect();
                self.architectures.extend(name.split_once('_').map(number));
            }
            (_, Some(Value::Output)) => {}
            ("-x" | "--x", _) => self.language = Some(value.to_owned()),
            _ => {
                self.chooses_runtime |= matches!(option, "-cudart" | "--cudart");
                self.rest.extend([option, value].into_iter().filter(|word| !word.is_empty()).map(str::to_owned));
            }
        }
    }

    /// The directories that are searched for libraries, or else those for headers.
    pub fn directories(&self, for_libraries: bool) -> impl Iterator<Item = &PathBuf> {
        let is_wanted = move |option: &str| match option {
            "-include" | "--pre-include" => false,
            _ => matches!(option, "-L" | "--library-path") == for_libraries,
        };
        self.paths.iter().filter(move |(option, _)| is_wanted(option)).map(|(_, path)| path)
    }

    /// The newest asked for that both the device and the compiler have, or else the nearest that they have.
    pub fn architecture(&self, newest: u32, compiler_major: u32) -> Architecture {
        let oldest = if compiler_major >= 13 { 75 } else { 50 };
        let number = |name: &str| name.trim_end_matches(char::is_alphabetic).parse::<u32>().ok();
        let asked = self.architectures.iter().filter_map(|name| Some((number(name)?, name)));
        let (built, refused, is_newer) = match asked.clone().filter(|(number, _)| *number <= newest).max() {
            Some((number, name)) if number < oldest => (oldest.to_string(), Some(name), true),
            Some((_, name)) => (name.clone(), None, false),
            None => (newest.to_string(), asked.min().map(|(_, name)| name), false),
        };
        Architecture { built, refused: refused.cloned(), is_newer }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Flags {
        Flags::parse(&line.split(' ').map(str::to_owned).collect::<Vec<_>>())
    }

    #[test]
    fn every_spelling_of_a_path_is_found() {
        let flags = parse("-Ia -I b --include-path=c,d -L=e -DN=4 -lm -o app -O2");
        let paths: Vec<&str> = flags.paths.iter().map(|(_, path)| path.to_str().unwrap()).collect();
        assert_eq!(paths, ["a", "b", "c", "d", "e"]);
        assert_eq!(flags.rest, ["-D", "N=4", "-lm", "-O2"]);
    }

    #[test]
    fn the_architecture_is_one_that_can_be_built_and_run() {
        let chosen = |line| parse(line).architecture(90, 13).built;
        assert_eq!(chosen("-gencode arch=compute_80,code=sm_90"), "80");
        assert_eq!(parse("-arch=sm_120").architecture(90, 13).refused.unwrap(), "120");
        assert_eq!(chosen("-arch=sm_80"), "80");
        assert_eq!(chosen("-arch sm_90a"), "90a");
        assert_eq!(chosen("-arch=sm_20"), "75");
        assert_eq!(chosen("-arch=native"), "90");
        assert_eq!(chosen("-gencode arch=compute_86,code=sm_86 -gencode=arch=compute_120,code=sm_120"), "86");
        assert_eq!(parse("-O2").architecture(89, 12).built, "89");
    }
}
