//! Runs ptxas for a checked process: to learn a kernel's registers, or whether a GPU would accept the PTX at all.
//!
//! Each question goes to a child, `cuwhy assemble`, since the supervisor must go on reading events, and collects every
//! child's exit status itself.

use crate::cache::{self, Cache};
use crate::failure::{Context, Result, failure};
use crate::toolkit::Compiler;
use regex_lite::Regex;
use report::{Assembly, AssemblyRequest, Cause, Incomplete};
use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

const GROUP: &str = "ptxas";
const KEPT_UNITS: usize = 2000;

/// Where the answers of the compiler in use are kept, as another one may count other registers.
pub fn directory(cache: &Cache) -> PathBuf {
    let nvcc = Compiler::find(cache).map(|compiler| compiler.nvcc).filter(|nvcc| !nvcc.starts_with(&cache.root));
    let identity = nvcc.map(|nvcc| (nvcc.metadata().and_then(|file| file.modified()).ok(), nvcc));
    cache.root.join(GROUP).join(cache::key(&identity))
}

#[derive(Default)]
pub struct Assembler {
    helpers: BTreeSet<u32>,
    /// The requests whose answer nobody waits for.
    judged: Vec<AssemblyRequest>,
}

impl Assembler {
    /// The helper holds `connection` open until it has answered.
    pub fn start(&mut self, request: AssemblyRequest, connection: UnixStream) -> Result<()> {
        if self.judged.contains(&request) {
            return Ok(());
        }
        let mut helper = Command::new(env::current_exe().context("cannot find cuwhy's own executable")?);
        helper.arg("assemble").arg(serde_json::to_string(&request).context("cannot pass a path to ptxas")?);
        helper.stdin(OwnedFd::from(connection)).stdout(Stdio::null());
        self.helpers.insert(helper.spawn().context("cannot start ptxas")?.id());
        self.judged.extend(request.kernel.is_none().then_some(request));
        Ok(())
    }

    pub fn is_helper(&self, process: u32) -> bool {
        self.helpers.contains(&process)
    }

    /// Call it when the helpers have ended.
    pub fn objections(&self) -> Vec<Incomplete> {
        let objection = |request: &AssemblyRequest| match request.answered() {
            Some(Assembly::Accepted { .. }) => None,
            Some(Assembly::Refused(said)) => {
                let message = "ptxas refuses device code of the program, so a GPU would not run it";
                let notes = said.lines().map(str::to_owned).collect();
                Some(Incomplete { notes, ..Incomplete::new(Cause::Setup, message) })
            }
            Some(Assembly::Unavailable(why)) => {
                Some(Incomplete::new(Cause::Setup, format!("ptxas could not judge the program's inline PTX: {why}")))
            }
            None => Some(Incomplete::new(Cause::Interrupted, "ptxas did not finish judging the program's inline PTX")),
        };
        self.judged.iter().filter_map(objection).collect()
    }
}

/// `cuwhy assemble REQUEST`.
pub fn main(request: &str) -> Result<()> {
    let request: AssemblyRequest = serde_json::from_str(request).context("cannot read the request")?;
    let cache = Cache::open()?;
    let units = directory(&cache);
    // Verdicts are in no hurry, so they take turns and leave the other cores to the program.
    let _turn = request.kernel.is_none().then(|| cache::lock(&units)).transpose()?;
    cache::prune(&units, KEPT_UNITS);
    let answer = assemble(&request, &cache).unwrap_or_else(|failure| Assembly::Unavailable(failure.message));
    cache::write_atomically(&request.answer, serde_json::to_vec(&answer).context("cannot record the answer")?)
}

fn assemble(request: &AssemblyRequest, cache: &Cache) -> Result<Assembly> {
    let ptxas = Compiler::find_or_fetch(cache)?.ptxas();
    let mut outcome = run(&ptxas, request, &request.ptx)?;
    // A newer compiler marks its PTX with its own version, though it seldom uses anything new.
    if let Err(said) = &outcome
        && let Some(newest) = pattern(r"current version is '(\d+\.\d+)'").captures(said)
    {
        let text = fs::read_to_string(&request.ptx).context("cannot read the PTX")?;
        let older = request.ptx.with_extension("older.ptx");
        let line = format!(".version {}", &newest[1]);
        cache::write_atomically(&older, pattern(r"(?m)^\s*\.version\s+\S+").replace(&text, line).as_bytes())?;
        let too_old = |said| failure(format!("`{}` is older than the PTX: {said}", ptxas.display()), "");
        outcome = Ok(run(&ptxas, request, &older)?.map_err(too_old)?);
    }
    let figure = |said: &str, expression: &str| {
        pattern(expression).captures_iter(said).filter_map(|found| found[1].parse::<u64>().ok()).max().unwrap_or(0)
    };
    Ok(outcome.map_or_else(Assembly::Refused, |said| Assembly::Accepted {
        registers: figure(&said, r"Used (\d+) registers") as u32,
        stack_bytes: figure(&said, r"(\d+) bytes (?:stack frame|cumulative stack size)"),
    }))
}

fn pattern(expression: &str) -> Regex {
    Regex::new(expression).expect("the patterns are constant")
}

/// All that ptxas said if it accepted the PTX, or else its complaints.
fn run(ptxas: &Path, request: &AssemblyRequest, ptx: &Path) -> Result<std::result::Result<String, String>> {
    let mut command = Command::new(ptxas);
    command.args(&request.options).args(request.kernel.iter().flat_map(|kernel| ["--verbose", "--entry", kernel]));
    command.args(["--output-file", "/dev/null"]).arg(ptx).stdin(Stdio::null());
    let output = command.output().context(format!("cannot run `{}`", ptxas.display()))?;
    let said = String::from_utf8_lossy(&output.stderr).replace(&format!("{}, ", ptx.display()), "");
    match output.status.code() {
        Some(0) => Ok(Ok(said)),
        Some(_) => Ok(Err(said.lines().filter(|line| !line.starts_with("ptxas info")).collect::<Vec<_>>().join("\n"))),
        None => Err(failure("ptxas was ended by a signal", "")),
    }
}
