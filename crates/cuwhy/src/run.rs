//! One check, from the command line's job to the written reports.

use crate::cache::{self, Cache};
use crate::collect::{Collector, Policy};
use crate::compile::{self, Sources};
use crate::console::Console;
use crate::debug::Tether;
use crate::failure::{Context, Result, failure};
use crate::supervise::Supervisor;
use crate::suppress::Suppressions;
use crate::{EXIT_FINDINGS, EXIT_INCOMPLETE, EXIT_USAGE, assemble, files, inject, machine, toolkit};
use report::render::Report;
use report::{Address, Cause, Device, Incomplete, Settings, Severity};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, io};

/// A socket's path holds 108 bytes.
const MAX_TEMP_DIR_BYTES: usize = 80;

pub enum Target {
    Sources(Sources),
    Program(OsString),
    SavedLaunch(OsString),
}

pub struct Job {
    pub target: Target,
    pub arguments: Vec<OsString>,
    pub settings: Settings,
    pub reports: Vec<PathBuf>,
    pub timeout: Option<Duration>,
    pub suppressions: Suppressions,
    pub policy: Policy,
    /// The user's libraries to load ahead of cuwhy's.
    pub preloads: Vec<OsString>,
    /// It is one of several runs: the program's output is discarded, and it reads stdin only if that is a file.
    pub is_unattended: bool,
    pub tether: Option<Tether>,
}

/// `cuwhy run`. Returns the exit status.
pub fn main(job: Job) -> i32 {
    let (report, console) = check(job, Console::stderr());
    conclude(&report, console)
}

/// Says the closing line, and returns the exit status.
pub fn conclude(report: &Report, mut console: Console) -> i32 {
    if report.complete && report.processes == 0 {
        console.remark("the program made no CUDA call, so there was nothing to check");
    } else if let Some(first) = report.findings.first() {
        console.remark(&format!("{}; for an example, run `cuwhy explain {}`", report.summary(), first.kind));
    } else {
        console.remark(&report.summary());
    }
    match report.program_status {
        _ if report.count(Severity::Error) > 0 => EXIT_FINDINGS,
        Some(0) if report.complete && report.answers.iter().any(|answer| !answer.answered) => EXIT_USAGE,
        Some(status) if report.complete => status,
        _ => EXIT_INCOMPLETE,
    }
}

/// Runs the job and writes its report files. The closing line is left to the caller.
pub fn check(mut job: Job, console: Console) -> (Report, Console) {
    let named: Vec<&OsStr> = match &job.target {
        Target::Sources(sources) => sources.files.iter().map(|file| file.as_os_str()).collect(),
        Target::Program(program) | Target::SavedLaunch(program) => vec![program],
    };
    let words = named.into_iter().chain(job.arguments.iter().map(OsString::as_os_str));
    let command = words.map(|word| word.to_string_lossy().into_owned()).collect();
    let (suppressions, policy) = (std::mem::take(&mut job.suppressions), std::mem::take(&mut job.policy));
    let mut collector = Collector::new(command, job.settings.clone(), suppressions, policy, console);
    collector.tether = job.tether.take();
    collector.report.rank = files::rank();
    write_placeholders(&job.reports, &collector.report);
    if let Err(failure) = execute(&job, &mut collector) {
        collector.incomplete(*failure);
    }
    collector.finish();
    for path in &job.reports {
        if let Err(failure) = files::write_report(path, &collector.report) {
            collector.incomplete(*failure);
        }
    }
    (collector.report, collector.console)
}

/// If cuwhy is killed, an earlier run's report must not pass for this one's. A pipe can take only one report.
fn write_placeholders(paths: &[PathBuf], empty: &Report) {
    let incomplete = vec![Incomplete::new(Cause::Interrupted, "cuwhy was ended before it had finished")];
    let report = Report { complete: false, incomplete, ..empty.clone() };
    for path in paths.iter().filter(|path| path.is_file() || !path.exists()) {
        let _ = files::write_report(path, &report);
    }
}

fn execute(job: &Job, collector: &mut Collector) -> Result<()> {
    let cache = Cache::open()?;
    let library = inject::library(&cache, job.settings.device)?;
    let gpu = (job.settings.device == Device::Gpu).then(machine::gpu).transpose().map_err(|problem| {
        failure(
            format!("`--device gpu` needs a GPU, but {problem}"),
            "leave out `--device gpu` to check on the CPU emulator",
        )
    })?;
    let architecture = gpu.map_or(job.settings.emulated_architecture, |gpu| gpu.architecture);
    collector.settings.emulated_architecture = architecture;
    let mut command = match &job.target {
        Target::Program(program) => Command::new(program),
        Target::SavedLaunch(file) => {
            let mut command = Command::new(&job.settings.executable);
            command.args(["open-launch", "--"]).arg(file);
            command
        }
        Target::Sources(sources) => {
            let build =
                compile::build(sources, (job.settings.device, architecture), &cache, &library, &mut collector.console)?;
            if !job.settings.is_debugged {
                collector.settings.debug_ptx_command = build.debug_ptx_command();
            }
            collector.settings.is_assembled = true;
            build.substitution.into_iter().for_each(|substitution| collector.incomplete(substitution));
            let mut command = Command::new(build.executable);
            command.arg0(Path::new(".").join(sources.files[0].with_extension("")));
            command
        }
    };
    if job.is_unattended {
        let input =
            Some(Path::new("/dev/stdin")).filter(|path| path.is_file()).and_then(|path| fs::File::open(path).ok());
        command.stdin(input.map_or(Stdio::null(), Stdio::from)).stdout(Stdio::null()).stderr(Stdio::null());
    }
    if let Some(tether) = &collector.tether {
        tether.redirect(&mut command).context("cannot redirect the program")?;
    }
    let usable = |path: &PathBuf| {
        path.is_absolute()
            && path.is_dir()
            && path.as_os_str().len() <= MAX_TEMP_DIR_BYTES
            && !inject::confuses_loader(path)
    };
    let temp_dir = Some(env::temp_dir()).filter(usable).unwrap_or("/tmp".into());
    let run_dir = cache::temporary_directory(&temp_dir.join("cuwhy-"))?;
    let settings = &mut collector.settings;
    let (socket, process) = (run_dir.path().join("socket"), std::process::id() as i32);
    settings.address = Address { socket, process, secret: RandomState::new().hash_one(process) };
    settings.assembly_dir = assemble::directory(&cache);
    settings.cache_dir = cache.root;
    inject::prepare(command.args(&job.arguments), &library, &job.preloads, run_dir.path(), settings)?;

    let supervisor = Supervisor::new(settings)?;
    collector.root = command.spawn().map_err(|error| cannot_start(Path::new(command.get_program()), &error))?.id();
    let status = supervisor.wait(collector, job.timeout);
    collector.report.program_status = status.code().or(status.signal().map(|signal| 128 + signal));
    if let Some(signal) = status.signal().filter(|_| collector.report.complete) {
        let name = signal_hook::low_level::signal_name(signal).map(|name| format!(" ({name})")).unwrap_or_default();
        collector.console.remark(&format!("the program was ended by signal {signal}{name}"));
    }
    if collector.processes.count() == 0 && is_static_cuda_program(Path::new(command.get_program())) {
        return Err(failure(
            "the executable is linked with `-static`, so cuwhy cannot enter it",
            "relink it without `-static`",
        ));
    }
    Ok(())
}

fn cannot_start(program: &Path, error: &io::Error) -> Box<Incomplete> {
    let name = program.display();
    let remedy = match program.extension().and_then(OsStr::to_str) {
        _ if !program.exists() => "check the name and the current directory".to_owned(),
        Some("py") => format!("run it as `cuwhy run python {name}`"),
        _ if program.components().count() == 1 && program.is_file() => {
            format!("write `./{name}` for a program in this directory")
        }
        _ => "give an executable, or a source file whose name ends in `.cu`".to_owned(),
    };
    failure(format!("cannot start `{name}`: {error}"), remedy)
}

/// Whether the file holds kernels, but names no dynamic loader that could preload anything.
fn is_static_cuda_program(program: &Path) -> bool {
    let holds = |bytes: &[u8], text: &str| String::from_utf8_lossy(bytes).contains(text);
    let bytes = toolkit::on_path(program).and_then(|path| fs::read(path).ok()).unwrap_or_default();
    bytes.starts_with(b"\x7fELF") && !holds(&bytes[..bytes.len().min(4096)], "/ld-") && holds(&bytes, ".nv_fatbin")
}
