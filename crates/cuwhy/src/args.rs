//! The command line.

use crate::collect::Policy;
use crate::compile::{self, Sources};
use crate::run::{Job, Target};
use crate::suppress::Suppressions;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint, value_parser};
use clap_complete::Shell;
use report::render::{Format, printable};
use report::{Check, Checks, Device, Kind, Settings};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_DEVICES: i64 = 16;

const RUN_HELP: &str = "\
nvcc's options that start with one dash (-I, -D, -l, -L, -std, -arch, -rdc, ...) work as they are.

Exit status:
  66   an error was found
  125  no error was found, but the check was not completed
  2    wrong usage
  otherwise the program's own

cuwhy runs the program with your rights. It is no sandbox.";

fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

/// The options that both `cuwhy run` and the compute-sanitizer form take.
pub fn shared_options() -> [Arg; 8] {
    [
        option("device", "DEVICE", "Check on the CPU emulator or on a real GPU")
            .value_parser(["cpu", "gpu"])
            .default_value("cpu")
            .env("CUWHY_DEVICE"),
        option("report", "FILE", "Write a report: .json, .sarif, .html or .txt; may be repeated")
            .action(ArgAction::Append)
            .value_hint(ValueHint::FilePath)
            .value_parser(report_path),
        option("config", "FILE", "Read suppressions from FILE [default: the nearest cuwhy.toml]")
            .value_parser(value_parser!(PathBuf)),
        option("timeout", "SECONDS", "Stop the program after this long, and show where it was").value_parser(seconds),
        option("seed", "N", "Vary the emulator's schedule").value_parser(value_parser!(u64)).default_value("0"),
        option("devices", "N", "How many GPUs to emulate")
            .value_parser(value_parser!(u32).range(1..=MAX_DEVICES))
            .default_value("1"),
        option("device-memory", "SIZE", "The memory of each emulated GPU, such as 512M or 8G").value_parser(size),
        option("require-cuda-init", "yes|no", "With `no`, a command that never uses CUDA counts as checked")
            .value_parser(["yes", "no"])
            .default_value("yes"),
    ]
}

/// The program and its arguments, which end the options.
pub fn command_words() -> Arg {
    let words = Arg::new("program").value_name("PROGRAM").required(true).num_args(1..).trailing_var_arg(true);
    words.value_parser(value_parser!(OsString)).value_hint(ValueHint::CommandWithArguments)
}

fn run_command() -> Command {
    let checks = PossibleValuesParser::new(Check::ALL.iter().map(|check| check.name()));
    Command::new("run")
        .about("Compile and check CUDA sources, or check a command and all its children")
        .override_usage(
            "cuwhy run [OPTIONS] FILE.cu [MORE SOURCES] [-- ARGS]\n       cuwhy run [OPTIONS] PROGRAM [ARGS]",
        )
        .after_help(RUN_HELP)
        .args_override_self(true)
        .arg(
            option("checks", "LIST", "What to check [default: all that the device has]")
                .value_delimiter(',')
                .action(ArgAction::Append)
                .value_parser(checks),
        )
        .args(shared_options())
        .arg(
            option("nvcc-flag", "FLAG", "Pass FLAG to nvcc; may be repeated")
                .action(ArgAction::Append)
                .allow_hyphen_values(true),
        )
        .arg(command_words().help("Source files, or a program with its arguments"))
}

fn command() -> Command {
    let kinds: Vec<&str> = Kind::ALL.iter().map(|kind| kind.name()).collect();
    Command::new("cuwhy")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help("`cuwhy [FLAGS] PROGRAM [ARGS]` takes the flags of compute-sanitizer, and stands in for it.")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(run_command())
        .subcommand(
            Command::new("explain")
                .about("Say what a kind of finding is, or what lies behind a CUDA error")
                .after_help(format!("Kinds:\n  {}", kinds.join("\n  ")))
                .arg(
                    Arg::new("topic")
                        .value_name("KIND")
                        .num_args(1..)
                        .help("A kind, or a CUDA error's name, text or number"),
                )
                .arg(
                    Arg::new("markdown")
                        .long("markdown")
                        .action(ArgAction::SetTrue)
                        .help("Print all kinds as one page"),
                ),
        )
        .subcommand(Command::new("doctor").about("Show the compiler, GPU and vector instructions that would be used"))
        .subcommand(Command::new("compiler").about("Print the path of nvcc for a build system, fetching it if need be"))
        .subcommand(
            Command::new("completions")
                .about("Print a shell's completion script")
                .arg(Arg::new("shell").required(true).value_parser(value_parser!(Shell))),
        )
        .subcommand(Command::new("assemble").hide(true).arg(Arg::new("request").required(true)))
        .subcommand(
            Command::new("debug-ptx")
                .hide(true)
                .arg(Arg::new("build").required(true).value_parser(value_parser!(PathBuf))),
        )
}

/// The subcommand and its options, or `None` for the compute-sanitizer form.
pub fn parse(words: &[OsString]) -> Option<(String, ArgMatches)> {
    let command = command();
    let words = match words.get(1).map(|word| word.to_string_lossy()).as_deref() {
        Some("run") => [&words[..2], &sort_run_words(&words[2..])].concat(),
        None | Some("help" | "-h" | "--help" | "-V" | "--version") => words.to_vec(),
        Some(name) => command.find_subcommand(name).map(|_| words.to_vec())?,
    };
    command.get_matches_from(words).remove_subcommand()
}

/// Brings the words after `run` into the form `OPTIONS -- PROGRAM ARGS` or `OPTIONS -- SOURCES -- ARGS`.
///
/// nvcc's options have one dash and may follow the sources, which no general parser expects.
fn sort_run_words(words: &[OsString]) -> Vec<OsString> {
    let run = run_command();
    let (mut options, mut operands) = (Vec::new(), Vec::new());
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        if text == "--" {
            operands.extend(Some(word).filter(|_| !operands.is_empty()));
            break;
        } else if text.starts_with("--") || text == "-h" {
            let name = text.trim_start_matches('-').split('=').next();
            let known = run.get_arguments().any(|option| option.get_long() == name);
            if !known && !matches!(name, Some("h" | "help")) {
                usage_error(format!(
                    "`{text}` is no option of `cuwhy run`; write `--nvcc-flag={text}` for nvcc, or put it after `--` for the program"
                ));
            }
            options.push(word);
            options.extend((known && !text.contains('=')).then(|| words.next()).flatten());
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

/// The job that [`shared_options`] and [`command_words`] describe, with all the checks that the device has.
pub fn shared_job(options: &ArgMatches) -> Job {
    let device =
        if options.get_one::<String>("device").is_some_and(|name| name == "gpu") { Device::Gpu } else { Device::Cpu };
    let mut words = many::<OsString>(options, "program");
    let suppressions = Suppressions::from_config(options.get_one::<PathBuf>("config").map(PathBuf::as_path));
    Job {
        settings: Settings {
            seed: *options.get_one("seed").expect("it has a default"),
            emulated_devices: *options.get_one("devices").expect("it has a default"),
            device_memory: options.get_one("device-memory").copied(),
            ..Settings::new(device)
        },
        target: Target::Program(words.remove(0)),
        arguments: words,
        reports: many(options, "report"),
        timeout: options.get_one("timeout").copied(),
        suppressions: suppressions.unwrap_or_else(|problem| usage_error(problem)),
        policy: Policy {
            allows_no_cuda: options.get_one::<String>("require-cuda-init").is_some_and(|answer| answer == "no"),
            ..Policy::default()
        },
        preloads: Vec::new(),
    }
}

pub fn job(options: &ArgMatches) -> Job {
    let mut job = shared_job(options);
    let asked: Checks = many::<String>(options, "checks").iter().filter_map(|name| name.parse().ok()).collect();
    if asked != Checks::default() {
        select_checks(&mut job.settings, asked);
    }
    let (words, flags) = (many::<OsString>(options, "program"), many::<String>(options, "nvcc-flag"));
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
        job.target = Target::Sources(Sources { files, flags });
    } else if let Some(flag) = flags.first() {
        usage_error(format!("`{flag}` is for nvcc, but `{}` is no source file", OsStr::display(&words[0])));
    }
    job
}

pub fn select_checks(settings: &mut Settings, checks: Checks) {
    if let Some(missing) = checks.iter().find(|&check| !Checks::of(settings.device).contains(check)) {
        usage_error(format!("only the CPU emulator has the `{missing}` check; leave out `--device gpu`"));
    }
    settings.checks = checks;
}

pub fn many<T: Clone + Send + Sync + 'static>(options: &ArgMatches, name: &str) -> Vec<T> {
    options.get_many(name).into_iter().flatten().cloned().collect()
}

pub fn completions(options: &ArgMatches) -> String {
    let kinds = PossibleValuesParser::new(Kind::ALL.iter().map(|kind| kind.name()));
    let mut command =
        command().mut_subcommand("explain", |explain| explain.mut_arg("topic", |topic| topic.value_parser(kinds)));
    let mut script = Vec::new();
    clap_complete::generate(
        *options.get_one::<Shell>("shell").expect("it is required"),
        &mut command,
        "cuwhy",
        &mut script,
    );
    String::from_utf8_lossy(&script).into_owned()
}

pub fn usage_error(problem: impl Display) -> ! {
    eprintln!("error: {}\n\nFor more information, try 'cuwhy help'.", printable(&problem.to_string()));
    std::process::exit(crate::EXIT_USAGE)
}

/// Refuses now what would fail only after a long run.
fn report_path(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    Format::of(&path).ok_or("the name must end in .json, .sarif, .html or .txt")?;
    Ok(path)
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
        sort_run_words(&words).join(OsStr::new(" ")).into_string().unwrap()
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
