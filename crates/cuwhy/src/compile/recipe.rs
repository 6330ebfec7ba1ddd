//! Running nvcc.

use crate::cache;
use crate::failure::{Context, Result, failure};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

/// The folder of the `-G` PTX.
pub const DEBUG: &str = "debug";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How nvcc is called for one program. Every word is safe for its shell.
#[derive(Serialize, Deserialize)]
pub struct Recipe {
    pub nvcc: PathBuf,
    pub working_dir: PathBuf,
    pub directory: PathBuf,
    pub flags: Vec<String>,
    /// For each source, its path and the flags that only it needs.
    pub units: Vec<Vec<String>>,
    pub link: Vec<String>,
    /// The `-arch` flag with which ptxas judges the PTX, if the build itself makes no machine code.
    pub judged_as: Option<String>,
}

/// What one or more runs of nvcc came to.
#[derive(Default)]
pub struct Outcome {
    pub failed: bool,
    pub messages: String,
    /// The files that the linker read.
    pub trace: String,
}

impl Outcome {
    fn of(output: Output) -> Self {
        let messages = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        Self { failed: !output.status.success(), messages, trace: String::new() }
    }

    fn and(self, other: Self) -> Self {
        let (messages, trace) = (self.messages + &other.messages, self.trace + &other.trace);
        Self { failed: self.failed || other.failed, messages, trace }
    }
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}

impl Recipe {
    fn file(&self, name: &str) -> String {
        self.directory.join(name).to_string_lossy().into_owned()
    }

    /// ptxas works beside the host's compiler and the linker, which take longer, so its verdict costs no time.
    pub fn make_executable(&self) -> Result<Outcome> {
        let kept = cache::temporary_directory(&self.directory.join("kept-"))?;
        let has_ended = AtomicBool::new(false);
        thread::scope(|scope| {
            let verdict = scope.spawn(|| self.judge(kept.path(), &has_ended));
            let built = self.compile_and_link(kept.path());
            has_ended.store(true, Relaxed);
            Ok(built?.and(verdict.join().expect("running nvcc does not panic")?))
        })
    }

    fn compile_and_link(&self, kept: &Path) -> Result<Outcome> {
        let objects: Vec<String> = (0..self.units.len()).map(|unit| self.file(&format!("{unit}.o"))).collect();
        let compile = |(index, unit): (usize, &Vec<String>)| {
            let mut output = words(&["-c", "-o", &objects[index], "-MD", "-MF", &self.file(&format!("{index}.d"))]);
            if self.judged_as.is_some() && unit[0].ends_with(".cu") {
                output.extend(words(&["--keep", "--keep-dir", &kept.to_string_lossy()]));
            }
            [&unit[..], &self.flags[..], &output[..]].concat()
        };
        let compiled = self.run_all(self.units.iter().enumerate().map(compile).collect())?;
        if compiled.failed {
            return Ok(compiled);
        }
        let output = words(&["-o", &self.file("linked"), "-Xlinker", "--trace"]);
        let mut linked = self.run(&[&objects, &self.link, &self.flags, &output[..]].concat())?;
        objects.iter().for_each(|object| drop(fs::remove_file(object)));
        let trace = String::from_utf8_lossy(&std::mem::take(&mut linked.stdout)).into_owned();
        Ok(compiled.and(Outcome { trace, ..Outcome::of(linked) }))
    }

    /// Waits for the PTX to appear in `kept`, and has it assembled. It is whole once nvcc has made a fatbin of it.
    fn judge(&self, kept: &Path, has_ended: &AtomicBool) -> Result<Outcome> {
        let find = |ending: &str| cache::entries(kept).find(|file| file.extension().is_some_and(|own| own == ending));
        let Some(architecture) = &self.judged_as else { return Ok(Outcome::default()) };
        while !has_ended.load(Relaxed) && find("fatbin").is_none() {
            thread::sleep(POLL_INTERVAL);
        }
        let Some(ptx) = find("fatbin").and(find("ptx")) else { return Ok(Outcome::default()) };
        let mut command = words(&[&ptx.to_string_lossy(), architecture, "-cubin", "-o"]);
        command.push(ptx.with_extension("judged").to_string_lossy().into_owned());
        command.extend(self.flags.iter().filter(|flag| !flag.starts_with("-gencode=")).cloned());
        let outcome = Outcome::of(self.run(&command)?);
        Ok(Outcome { messages: outcome.messages.replace(&format!("{}/", kept.display()), ""), ..outcome })
    }

    /// Gives the files that hold the `-G` PTX, which names a program's variables and keeps its undefined behaviour.
    pub fn make_debug_ptx(&self) -> Result<Vec<PathBuf>> {
        let debug = self.directory.join(DEBUG);
        let _lock = cache::lock(&debug)?;
        let units: Vec<_> = self.units.iter().filter(|unit| unit[0].ends_with(".cu")).collect();
        let paths: Vec<PathBuf> = (0..units.len()).map(|index| debug.join(format!("{index}.ptx"))).collect();
        if !debug.join("done").exists() {
            let flags: Vec<String> =
                self.flags.iter().filter(|flag| !matches!(flag.as_str(), "-lineinfo" | "-G")).cloned().collect();
            let command = |(unit, path): (&&Vec<String>, &PathBuf)| {
                [&unit[..], &flags[..], &["-G", "-ptx", "-o", &path.to_string_lossy()].map(str::to_owned)[..]].concat()
            };
            let outcome = self.run_all(units.iter().zip(&paths).map(command).collect())?;
            if outcome.failed {
                return Err(failure("the sources do not compile with -G", outcome.messages));
            }
            cache::write_atomically(&debug.join("done"), "")?;
        }
        Ok(paths)
    }

    fn run_all(&self, commands: Vec<Vec<String>>) -> Result<Outcome> {
        let mut all = Outcome::default();
        for batch in commands.chunks(thread::available_parallelism().map_or(1, usize::from)) {
            let results: Vec<_> = thread::scope(|scope| {
                let running: Vec<_> = batch.iter().map(|words| scope.spawn(|| self.run(words))).collect();
                running.into_iter().map(|thread| thread.join().expect("running nvcc does not panic")).collect()
            });
            for result in results {
                all = all.and(Outcome::of(result?));
            }
        }
        Ok(all)
    }

    fn run(&self, words: &[String]) -> Result<Output> {
        let mut nvcc = Command::new(&self.nvcc);
        // Repairs go by the compiler's English messages.
        nvcc.args(words).current_dir(&self.working_dir).env("TMPDIR", &self.directory).env("LC_ALL", "C");
        nvcc.stdin(Stdio::null()).output().context(format!("cannot run `{}`", self.nvcc.display()))
    }
}
