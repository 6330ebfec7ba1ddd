//! Running cuwhy, and looking at what it left.

use serde_json::Value;
use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{env, fs, panic};

pub const CUWHY: &str = env!("CARGO_BIN_EXE_cuwhy");
pub const FOUND: i32 = 66;
pub const INCOMPLETE: i32 = 125;
pub const USAGE: i32 = 2;

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join(path)
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display()))
}

/// A directory in which commands run.
pub struct Place(pub PathBuf);

impl Place {
    /// An empty directory. Tests that run at once must use different names.
    pub fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = fs::remove_dir_all(&path);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.0.join(name).parent().unwrap()).unwrap();
        fs::write(self.0.join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        read(self.0.join(name))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env("CUWHY_NVCC", "pinned").env("NO_COLOR", "1").stdin(Stdio::null());
        command
    }

    /// `cuwhy WORDS`.
    pub fn cuwhy(&self, words: &[&str]) -> Outcome {
        Outcome::of(self.command(CUWHY).args(words))
    }

    /// `cuwhy run WORDS`, with the JSON report.
    pub fn run(&self, words: &[&str]) -> Outcome {
        self.run_with(words, |_| {})
    }

    pub fn run_with(&self, words: &[&str], adjust: impl FnOnce(&mut Command)) -> Outcome {
        static RUNS: AtomicU32 = AtomicU32::new(0);
        let name = format!("report-{}-{}.json", std::process::id(), RUNS.fetch_add(1, Relaxed));
        let report = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        let mut command = self.command(CUWHY);
        adjust(command.args(["run", "--timeout", "300", "--report"]).arg(&report).args(words));
        let mut outcome = Outcome::of(&mut command);
        outcome.report = fs::read(&report).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap());
        let _ = fs::remove_file(report);
        outcome
    }

    /// `cuwhy debug WORDS`, with `script` in a pipe.
    pub fn debug(&self, words: &[&str], script: &str) -> Outcome {
        let (commands, mut pipe) = io::pipe().unwrap();
        pipe.write_all(script.as_bytes()).unwrap();
        drop(pipe);
        Outcome::of(self.command(CUWHY).args(["debug", "--timeout", "300"]).args(words).stdin(commands))
    }

    /// Runs plain `nvcc WORDS`, which must work.
    pub fn nvcc(&self, words: &[&str]) {
        Outcome::of(self.command(&*NVCC).args(words)).exits(0);
    }
}

pub static NVCC: LazyLock<String> =
    LazyLock::new(|| Place::new("compiler").cuwhy(&["compiler"]).exits(0).stdout.trim().to_owned());

/// `tests/fixtures/steps.cu`, as plain nvcc builds it.
pub static STEPS: LazyLock<String> = LazyLock::new(|| {
    let place = Place::new("steps");
    place.nvcc(&["-lineinfo", "-g", repository("tests/fixtures/steps.cu").to_str().unwrap(), "-o", "steps"]);
    place.0.join("steps").to_str().unwrap().to_owned()
});

/// A running `cuwhy debug`, with both its streams in one pipe.
pub struct Conversation(Child, BufReader<PipeReader>);

impl Conversation {
    pub fn start(place: &Place, source: &str) -> Self {
        let (replies, pipe) = io::pipe().unwrap();
        let mut command = place.command(CUWHY);
        command.args(["debug", source]).stdin(Stdio::piped()).stdout(pipe.try_clone().unwrap()).stderr(pipe);
        Conversation(command.spawn().unwrap(), BufReader::new(replies))
    }

    pub fn ask(&mut self, commands: &str) -> String {
        // A pipe gets no prompt, so the complaint about an unknown command marks the end of the reply.
        writeln!(self.0.stdin.as_ref().unwrap(), "{commands}\nover").unwrap();
        let lines = (&mut self.1).lines().map(Result::unwrap);
        lines.take_while(|line| !line.contains("no command `over`")).map(|line| line + "\n").collect()
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        let _ = self.0.wait();
    }
}

pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub report: Value,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            report: Value::Null,
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Stderr holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no `{text}` in:\n{}", self.stderr);
        self
    }

    /// Stdout holds `text`.
    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no `{text}` in:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// The findings are of exactly these kinds.
    #[track_caller]
    pub fn finds(self, kinds: &[&str]) -> Self {
        let found: Vec<&str> = self.findings().iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
        assert_eq!(found, kinds, "\n{}", self.stderr);
        self
    }

    /// The check is complete and silent, and the program prints exactly `stdout`.
    #[track_caller]
    pub fn clean(self, stdout: &str) -> Self {
        let outcome = self.finds(&[]).exits(0);
        assert_eq!((outcome.stdout.as_str(), &outcome.report["complete"]), (stdout, &Value::Bool(true)));
        outcome
    }

    #[track_caller]
    pub fn findings(&self) -> &[Value] {
        self.report["findings"].as_array().unwrap_or_else(|| panic!("no report:\n{}", self.stderr))
    }
}

/// Holds `text` against a committed file, or rewrites the file under `BLESS=1`.
#[track_caller]
pub fn snapshot(path: &Path, text: &str) {
    if env::var_os("BLESS").is_some() {
        fs::write(path, text).unwrap();
    }
    let recorded = fs::read_to_string(path).unwrap_or_default();
    assert!(recorded == text, "{} differs; if this is right, rerun with BLESS=1:\n{text}", path.display());
}

/// Tests each item whose name holds `$ONLY`, and names all that fail.
pub fn for_each<T>(items: impl IntoIterator<Item = (String, T)>, test: impl Fn(T)) {
    let only = env::var("ONLY").unwrap_or_default();
    let items: Vec<_> = items.into_iter().collect();
    assert!(!items.is_empty());
    let fails = |(name, item): (String, T)| {
        let failed = name.contains(&only) && panic::catch_unwind(panic::AssertUnwindSafe(|| test(item))).is_err();
        failed.then(|| eprintln!("^^^ in {name}\n")).map(|()| name)
    };
    let failed: Vec<String> = items.into_iter().filter_map(fails).collect();
    assert!(failed.is_empty(), "failed: {failed:?}");
}

/// The entries of a directory of the repository by name, in order.
pub fn listing(directory: &str) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(repository(directory)).unwrap().map(Result::unwrap);
    let mut named: Vec<_> = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path())).collect();
    named.sort();
    named
}

/// Gives the same choices for the same seed.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn pick<'a>(&mut self, items: &'a [impl AsRef<str>]) -> &'a str {
        items[self.below(items.len())].as_ref()
    }
}

/// The number of the only line of a file in the repository that holds `text`.
#[track_caller]
pub fn line_of(path: &str, text: &str) -> usize {
    let source = read(repository(path));
    let found: Vec<usize> =
        (1..).zip(source.lines()).filter(|(_, line)| line.contains(text)).map(|own| own.0).collect();
    assert_eq!(found.len(), 1, "the lines of {path} with `{text}`");
    found[0]
}
