//! The command line.

use crate::collect::Policy;
use crate::compile::{self, Sources};
use crate::files;
use crate::merge::{self, MergeOptions};
use crate::run::{Job, Target};
use crate::suppress::Suppressions;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, Parser, ValueEnum, ValueHint, value_parser};
use clap_complete::Shell;
use report::render::printable;
use report::{Check, Device, Kind, Question, Settings};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_DEVICES: i64 = 16;
const ALL_WARNINGS: &str = "warnings";

const RUN_HELP: &str = "\
nvcc's options that start with one dash (-I, -D, -l, -L, -std, -arch, -rdc, ...) work as they are.

Exit status:
  66   an error was found
  125  no error was found, but the check was not completed
  2    wrong usage, or `--why` names no element
  otherwise the program's own

cuwhy runs the program with your rights. It is no sandbox.";

const FIX_HELP: &str = "\
It runs the program again for each edit that it tries, in the current directory and with your rights.
An edit is kept only if it removes a finding, adds none, and leaves no result unwritten.

Exit status:
  0    no error is left, with the diff if there is one
  66   an error is left
  125  the check was not completed
  2    wrong usage";

#[derive(Parser)]
#[command(name = "cuwhy", version, about, arg_required_else_help = true)]
#[command(after_help = "`cuwhy [FLAGS] PROGRAM [ARGS]` takes the flags of compute-sanitizer, and stands in for it.")]
pub enum Command {
    /// Compile and check CUDA sources, or check a command and all its children
    #[command(after_help = RUN_HELP, args_override_self = true)]
    #[command(
        override_usage = "cuwhy run [OPTIONS] FILE.cu [MORE SOURCES] [-- ARGS]\n       cuwhy run [OPTIONS] PROGRAM [ARGS]\n       cuwhy run [OPTIONS] FILE.launch"
    )]
    Run(Box<RunOptions>),
    /// Print a diff that was built, run and found to remove a finding
    #[command(after_help = FIX_HELP, args_override_self = true)]
    #[command(override_usage = "cuwhy fix [OPTIONS] FILE.cu [MORE SOURCES] [-- ARGS]")]
    Fix(Box<FixOptions>),
    /// Step through kernels, forwards and backwards, at a prompt that reads stdin
    #[command(after_help = "At the prompt, `help` lists the commands.", args_override_self = true)]
    #[command(
        override_usage = "cuwhy debug [OPTIONS] FILE.cu [MORE SOURCES] [-- ARGS]\n       cuwhy debug [OPTIONS] PROGRAM|SCRIPT.py [ARGS]\n       cuwhy debug [OPTIONS] FILE.launch"
    )]
    Debug(Box<DebugOptions>),
    /// The debugger for editors: the Debug Adapter Protocol on stdin and stdout
    Dap,
    /// Make one report and one exit status of the JSON reports of several ranks or shards
    #[command(after_help = merge::HELP)]
    Merge(MergeOptions),
    /// Say what a kind of finding is, or what lies behind a CUDA error
    #[command(after_help = format!("Kinds:\n  {}", kind_names().join("\n  ")))]
    Explain {
        /// A kind, or a CUDA error's name, text or number
        #[arg(value_name = "KIND")]
        topic: Vec<String>,
        /// Print all kinds as one page
        #[arg(long)]
        markdown: bool,
    },
    /// Show the compiler, GPU and vector instructions that would be used
    Doctor,
    /// Print the path of nvcc for a build system, fetching it if need be
    Compiler,
    /// Print a shell's completion script
    Completions { shell: Shell },
    #[command(hide = true)]
    Assemble { request: String },
    #[command(hide = true)]
    DebugPtx { build: PathBuf },
    #[command(hide = true)]
    OpenLaunch { file: PathBuf },
}

#[derive(Args)]
pub struct RunOptions {
    /// What to check [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = check_names())]
    checks: Vec<Check>,
    /// Say who last wrote an element, such as 'd_out[17]', and from what; may be repeated
    #[arg(long, value_name = "NAME[INDEX]")]
    why: Vec<Question>,
    /// Write each launch with a finding to a file in DIR, with its data, for `cuwhy run FILE` or `cuwhy debug FILE`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    save_launch: Option<PathBuf>,
    /// On a GPU, replay all the launches just before and after launch N, counted from 1
    #[arg(long, value_name = "N")]
    replay_around: Option<u32>,
    /// Leave findings and answers to the reports, and print only the rest
    #[arg(long, requires = "report")]
    quiet: bool,
    #[command(flatten)]
    shared: SharedOptions,
    /// Pass FLAG to nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<String>,
}

#[derive(Args)]
pub struct DebugOptions {
    #[command(flatten)]
    run: RunOptions,
}

#[derive(Args)]
pub struct FixOptions {
    /// Apply the diff to the sources
    #[arg(long)]
    pub write: bool,
    #[command(flatten)]
    shared: SharedOptions,
    /// Pass FLAG to nvcc; may be repeated
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    nvcc_flag: Vec<String>,
}

// `cuwhy run`, `cuwhy fix` and the compute-sanitizer form take these.
#[derive(Args)]
pub struct SharedOptions {
    /// Check on the CPU emulator or on a real GPU
    #[arg(long, default_value = "cpu", env = "CUWHY_DEVICE")]
    device: DeviceName,
    /// Write a report: .json, .sarif, .html or .txt; may be repeated. %q{RANK} in the name is the process's rank
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = files::report_path)]
    report: Vec<PathBuf>,
    /// Read suppressions from FILE [default: the nearest cuwhy.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Count the warnings of these kinds as errors, or all `warnings`
    #[arg(long, value_name = "KIND", value_delimiter = ',', value_parser = deniable(), hide_possible_values = true)]
    deny: Vec<String>,
    /// Stop the program after this long, and show where it was
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Vary the emulator's schedule
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Which GPU to emulate [default: sm_90]
    #[arg(long, value_name = "ARCH", value_parser = architectures())]
    emulate: Option<u32>,
    /// How many GPUs to emulate
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_DEVICES))]
    devices: u32,
    /// The memory of each emulated GPU, such as 512M or 8G
    #[arg(long, value_name = "SIZE", value_parser = size)]
    device_memory: Option<u64>,
    /// With `no`, a command that never uses CUDA counts as checked
    #[arg(long, value_name = "yes|no", default_value = "yes")]
    require_cuda_init: Answer,
    /// Source files, or a program with its arguments
    #[arg(required = true, num_args = 1.., trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub program: Vec<OsString>,
}

#[derive(Clone, Copy, ValueEnum)]
enum DeviceName {
    Cpu,
    Gpu,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Answer {
    Yes,
    No,
}

fn check_names() -> impl TypedValueParser<Value = Check> {
    PossibleValuesParser::new(Check::ALL.iter().map(|check| check.name())).try_map(|name| name.parse())
}

fn deniable() -> PossibleValuesParser {
    PossibleValuesParser::new(kind_names().into_iter().chain([ALL_WARNINGS]))
}

fn architectures() -> impl TypedValueParser<Value = u32> {
    let names = PossibleValuesParser::new(["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]);
    names.try_map(|name| name.trim_start_matches("sm_").parse())
}

fn kind_names() -> Vec<&'static str> {
    Kind::ALL.iter().map(|kind| kind.name()).collect()
}

/// `None` for the compute-sanitizer form.
pub fn parse(words: &[OsString]) -> Option<Command> {
    let words = match words.get(1).map(|word| word.to_string_lossy()).as_deref() {
        Some(name @ ("run" | "fix" | "debug")) => [&words[..2], &sort_words(name, &words[2..])].concat(),
        None | Some("help" | "-h" | "--help" | "-V" | "--version") => words.to_vec(),
        Some(name) => Command::command().find_subcommand(name).map(|_| words.to_vec())?,
    };
    Some(Command::parse_from(words))
}

/// Brings the words after `run`, `fix` or `debug` into the form `OPTIONS -- PROGRAM ARGS` or `OPTIONS -- SOURCES -- ARGS`.
///
/// nvcc's options have one dash and may follow the sources, which no general parser expects.
fn sort_words(command: &str, words: &[OsString]) -> Vec<OsString> {
    let all = Command::command();
    let own = all.find_subcommand(command).expect("these commands exist");
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        if text == "--" {
            operands.extend(Some(word).filter(|_| !operands.is_empty()));
            break;
        } else if text.starts_with("--") || text == "-h" {
            let name = text.trim_start_matches('-').split('=').next();
            let known = own.get_arguments().find(|option| option.get_long() == name);
            if known.is_none() && !matches!(name, Some("h" | "help")) {
                usage_error(format!(
                    "`{text}` is no option of `cuwhy {command}`; write `--nvcc-flag={text}` for nvcc, or put it after `--` for the program"
                ));
            }
            options.push(word);
            let takes_value = known.is_some_and(|option| option.get_action().takes_values());
            options.extend((takes_value && !text.contains('=')).then(|| words.next()).flatten());
        } else if text.starts_with('-') {
            let value = compile::takes_value(&text).then(|| words.next()).flatten();
            options.extend([word].into_iter().chain(value).flat_map(|flag| ["--nvcc-flag".into(), flag]));
        } else {
            let is_program = operands.is_empty() && !compile::is_source(Path::new(&word));
            operands.push(word);
            if is_program {
                break;
            }
        }
    }
    options.into_iter().chain(["--".into()]).chain(operands).chain(words).collect()
}

impl SharedOptions {
    /// With all checks.
    pub fn job(&self) -> Job {
        let device = match self.device {
            DeviceName::Cpu => Device::Cpu,
            DeviceName::Gpu => Device::Gpu,
        };
        if device == Device::Gpu && self.emulate.is_some() {
            usage_error("`--emulate` is for the CPU emulator; leave out `--device gpu`");
        }
        let is_denied = |kind: &Kind| self.deny.iter().any(|name| name == ALL_WARNINGS || name == kind.name());
        let denied = Kind::ALL.iter().copied().filter(is_denied).collect();
        Job {
            settings: Settings {
                seed: self.seed,
                emulated_architecture: self.emulate.unwrap_or(Settings::DEFAULT_ARCHITECTURE),
                emulated_devices: self.devices,
                device_memory: self.device_memory,
                ..Settings::new(device)
            },
            target: Target::Program(self.program[0].clone()),
            arguments: self.program[1..].to_vec(),
            reports: self.report.clone(),
            timeout: self.timeout,
            suppressions: Suppressions::from_config(self.config.as_deref())
                .unwrap_or_else(|problem| usage_error(problem)),
            policy: Policy { allows_no_cuda: self.require_cuda_init == Answer::No, denied, ..Policy::default() },
            preloads: Vec::new(),
            is_unattended: false,
            tether: None,
        }
    }

    /// The same, for a command that takes sources too.
    fn job_with(&self, nvcc_flags: &[String]) -> Job {
        let (mut job, words) = (self.job(), &self.program);
        if compile::is_source(Path::new(&words[0])) {
            let mut parts = words.splitn(2, |word| word == "--");
            let files: Vec<PathBuf> = parts.next().into_iter().flatten().map(PathBuf::from).collect();
            if let Some(other) = files.iter().find(|file| !compile::is_input(file)) {
                usage_error(format!(
                    "`{}` is no source, object or library; the program's arguments go after `--`",
                    other.display()
                ));
            }
            job.arguments = parts.next().unwrap_or_default().to_vec();
            job.target = Target::Sources(Sources { files, flags: nvcc_flags.to_vec() });
        } else if let Some(flag) = nvcc_flags.first() {
            usage_error(format!("`{flag}` is for nvcc, but `{}` is no source file", OsStr::display(&words[0])));
        } else if Path::new(&words[0]).extension() == Some(Settings::LAUNCH_EXTENSION.as_ref()) {
            if words.len() > 1 || job.settings.device == Device::Gpu {
                usage_error("a saved launch runs on the CPU emulator, and takes no arguments");
            }
            job.target = Target::SavedLaunch(words[0].clone());
        }
        job
    }
}

impl RunOptions {
    pub fn job(&self) -> Job {
        let mut job = self.shared.job_with(&self.nvcc_flag);
        if !self.checks.is_empty() {
            job.settings.checks = self.checks.clone().into();
        }
        if !self.why.is_empty() && job.settings.device == Device::Gpu {
            usage_error("only the CPU emulator can answer `--why`; leave out `--device gpu`");
        }
        if self.replay_around.is_some() && job.settings.device != Device::Gpu {
            usage_error("`--replay-around` is for `--device gpu`; the emulator checks every launch in full");
        }
        job.settings.saved_launches = self.save_launch.as_ref().map(|directory| {
            let made = std::fs::create_dir_all(directory).and_then(|()| directory.canonicalize());
            made.unwrap_or_else(|error| usage_error(format!("cannot make `{}`: {error}", directory.display())))
        });
        job.settings.replay_around = self.replay_around;
        job.settings.questions = self.why.clone();
        job.policy.is_quiet = self.quiet;
        job
    }
}

impl DebugOptions {
    /// The Python script among the words that name the program.
    pub fn script(&self) -> Option<&OsString> {
        self.run
            .shared
            .program
            .iter()
            .take_while(|word| *word != "--")
            .find(|word| Path::new(word).extension() == Some("py".as_ref()))
    }

    /// The source files that the command line names.
    pub fn sources(&self) -> Vec<String> {
        let compiled = self.run.shared.program.iter().take_while(|word| compile::is_input(Path::new(word)));
        let sources = compiled.filter(|word| compile::is_source(Path::new(word))).chain(self.script());
        sources.map(|word| word.to_string_lossy().into_owned()).collect()
    }

    pub fn job(&self) -> Job {
        let mut job = self.run.job();
        if job.settings.device == Device::Gpu {
            usage_error("only the CPU emulator can be debugged; leave out `--device gpu`");
        } else if let Some(missing) = self.sources().iter().find(|file| !Path::new(file).is_file()) {
            usage_error(format!("there is no file `{missing}`"));
        }
        match &mut job.target {
            Target::Sources(sources) if sources.flags.iter().any(|flag| flag == "-G") => {}
            Target::Sources(sources) => sources.flags.push("-G".into()),
            Target::Program(program) if Some(&*program) == self.script() => {
                job.arguments.insert(0, std::mem::replace(program, "python3".into()));
            }
            Target::Program(_) | Target::SavedLaunch(_) => {}
        }
        job.settings.is_debugged = true;
        job
    }
}

impl FixOptions {
    pub fn job(&self) -> Job {
        let job = self.shared.job_with(&self.nvcc_flag);
        if let Target::Program(program) | Target::SavedLaunch(program) = &job.target {
            usage_error(format!(
                "`cuwhy fix` builds the program itself, and `{}` is no source file",
                program.display()
            ));
        } else if job.settings.device == Device::Gpu {
            usage_error("only the CPU emulator has all the checks that prove a fix; leave out `--device gpu`");
        }
        job
    }
}

pub fn completions(shell: Shell) -> String {
    let kinds = PossibleValuesParser::new(kind_names());
    let mut command = Command::command()
        .mut_subcommand("explain", |explain| explain.mut_arg("topic", |topic| topic.value_parser(kinds)));
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "cuwhy", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

pub fn usage_error(problem: impl Display) -> ! {
    eprintln!("error: {}\n\nFor more information, try 'cuwhy help'.", printable(&problem.to_string()));
    std::process::exit(crate::EXIT_USAGE)
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration =
        text.trim_end_matches('s').parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a number of seconds above 0")
}

fn size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|name| *name == unit.to_uppercase().trim_end_matches(['B', 'I']));
    let bytes = digits.parse::<u64>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.filter(|&bytes| bytes > 0).ok_or("expected a size such as 512M or 8G")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(line: &str) -> String {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        sort_words("run", &words).join(OsStr::new(" ")).into_string().unwrap()
    }

    #[test]
    fn options_may_follow_sources() {
        assert_eq!(
            sorted("-I inc a.cu b.cpp -lm --seed 3 -- -n 5"),
            "--nvcc-flag -I --nvcc-flag inc --nvcc-flag -lm --seed 3 -- a.cu b.cpp -- -n 5"
        );
    }

    #[test]
    fn a_program_keeps_all_that_follows_it() {
        assert_eq!(sorted("--seed=3 python -m x --seed 4 a.cu"), "--seed=3 -- python -m x --seed 4 a.cu");
        assert_eq!(sorted("--seed 3 -- ./app -- x"), "--seed 3 -- ./app -- x");
    }

    #[test]
    fn sizes_are_binary() {
        assert_eq!([size("512M"), size("8GiB"), size("100")], [Ok(512 << 20), Ok(8 << 30), Ok(100)]);
        assert!(size("1.5G").is_err() && size("99999999T").is_err() && size("0").is_err());
    }
}
