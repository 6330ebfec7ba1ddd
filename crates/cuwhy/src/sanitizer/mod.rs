//! `cuwhy [FLAGS] PROGRAM [ARGS]`: compute-sanitizer's flags, streams and exit statuses, for scripts written for it.

mod xml;

use crate::args::{self, Answer, SharedOptions, usage_error};
use crate::collect::Policy;
use crate::console::Console;
use crate::run::{self, Job};
use crate::{EXIT_INCOMPLETE, cache, compile, toolkit};
use clap::{Arg, ArgAction, Parser, ValueEnum};
use regex_lite::Regex;
use report::render::{Report, counted};
use report::{ApiErrors, Check, KernelFilter, KernelPattern, Severity};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const EXIT_NO_PROGRAM: i32 = 1;
const EXIT_NO_CUDA: i32 = 255;

/// Options that tune what cuwhy does anyway or has no need of.
const IGNORED_OPTIONS: &str = "backtrace-short check-api-memory-access check-bulk-copy check-device-heap \
    check-tensor-ops check-warpgroup-mma coredump-behavior coredump-name demangle destroy-on-device-error \
    force-synchronization-limit injection-path injection-path32 language launch-timeout max-connections \
    missing-barrier-init-is-fatal num-callers-device num-callers-host num-cuda-barriers nvtx padding port \
    racecheck-continue-on-deadlock racecheck-deadlock-timeout racecheck-detect-level racecheck-memcpy-async \
    racecheck-num-workers racecheck-report racecheck-trace-sync show-backtrace strip-paths \
    track-stream-ordered-races unused-memory-threshold";
const IGNORED_SWITCHES: &str = "check-cache-control check-optix check-optix-leaks detect-missing-module-unload \
    force-blocking-launches generate-coredump ignore-getprocaddress-notfound kill print-session-details \
    save-session-details support-32bit track-unused-memory";

#[derive(Parser)]
#[command(name = "cuwhy", version, disable_version_flag = true, args_override_self = true, infer_long_args = true)]
#[command(args = other_flags())]
struct Flags {
    #[arg(long, default_value = "memcheck")]
    tool: Tool,
    #[arg(long, default_value = "no", value_parser = ["no", "full"])]
    leak_check: String,
    #[arg(long, default_value = "explicit", value_parser = ["explicit", "all", "no"])]
    report_api_errors: String,
    #[arg(long, default_value = "all", value_parser = ["all", "application-only"])]
    target_processes: String,
    #[arg(long, default_value = "warn", value_parser = ["warn", "info", "error", "fatal"])]
    print_level: String,
    #[arg(long, default_value = "yes")]
    check_exit_code: Answer,
    #[arg(long, allow_negative_numbers = true)]
    error_exitcode: Option<i32>,
    #[arg(long, default_value_t = 100)]
    print_limit: usize,
    #[arg(long, short = 's', default_value_t = 0)]
    launch_skip: u64,
    #[arg(long, short = 'c', default_value_t = 0)]
    launch_count: u64,
    #[arg(long, alias = "kernel-regex", value_parser = kernel_patterns)]
    kernel_name: Vec<Patterns>,
    #[arg(long, alias = "kernel-regex-exclude", value_parser = kernel_patterns)]
    kernel_name_exclude: Vec<Patterns>,
    #[arg(long, value_delimiter = ',', value_parser = process_pattern)]
    target_processes_filter: Vec<Regex>,
    #[arg(long, value_delimiter = ',')]
    preload_library: Vec<OsString>,
    #[arg(long)]
    suppressions: Vec<PathBuf>,
    #[arg(long, value_parser = expand_file_name)]
    log_file: Option<PathBuf>,
    #[arg(long, value_parser = expand_file_name)]
    save: Option<PathBuf>,
    #[arg(long, default_value = "=========")]
    prefix: String,
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    shared: SharedOptions,
}

/// Those of one `--kernel-name`.
type Patterns = Vec<KernelPattern>;

#[derive(Clone, Copy, ValueEnum)]
#[allow(clippy::enum_variant_names)]
enum Tool {
    Memcheck,
    Racecheck,
    Initcheck,
    Synccheck,
}

/// The flags whose values nothing reads.
fn other_flags() -> Vec<Arg> {
    let option = |name: &'static str| Arg::new(name).long(name);
    let switch = |name| option(name).action(ArgAction::SetTrue);
    let mut flags = vec![
        option("mode").value_parser(["launch-and-attach"]),
        switch("xml"),
        option("version").short('v').action(ArgAction::Version),
    ];
    flags.extend(IGNORED_OPTIONS.split_whitespace().map(|name| option(name).hide(true)));
    flags.extend(IGNORED_SWITCHES.split_whitespace().map(|name| switch(name).hide(true)));
    flags
}

/// Older releases gave `yes` or `no` after options that are switches now.
fn without_switch_values(words: &[OsString]) -> Vec<OsString> {
    let is_switch = |word: &str| {
        word.strip_prefix("--")
            .is_some_and(|name| name == "xml" || IGNORED_SWITCHES.split_whitespace().any(|switch| switch == name))
    };
    let mut kept: Vec<OsString> = Vec::new();
    let mut in_options = true;
    for word in words {
        let (text, before) = (word.to_string_lossy(), kept.last().map(|word| word.to_string_lossy().into_owned()));
        let after_switch = before.as_deref().is_some_and(is_switch);
        match text.split_once('=') {
            Some((switch, "yes" | "no")) if in_options && is_switch(switch) => kept.push(switch.into()),
            _ if in_options && after_switch && matches!(&*text, "yes" | "no") => {}
            _ => {
                let is_value =
                    before.is_none_or(|before| before.starts_with('-') && !before.contains('=') && !after_switch);
                in_options &= text.starts_with('-') || is_value;
                kept.push(word.clone());
            }
        }
    }
    kept
}

pub fn main(words: &[OsString]) -> i32 {
    let flags = Flags::parse_from(without_switch_values(words));
    let program = PathBuf::from(&flags.shared.program[0]);
    if compile::is_source(&program) {
        usage_error(format!("to compile and check a source file, write `cuwhy run {}`", program.display()));
    }
    // compute-sanitizer also looks in the current directory.
    let found = toolkit::on_path(&program)
        .map(|_| program.clone())
        .or_else(|| toolkit::on_path(&Path::new(".").join(&program)));
    if found.is_none() && program.components().count() == 1 && words[1] == program {
        usage_error(format!("`{}` is neither a command of cuwhy nor a program", program.display()));
    }
    let mut job = job(&flags);
    let mut console = console(&flags);
    if !flags.quiet {
        console.print("COMPUTE-SANITIZER");
    }
    let Some(found) = found else {
        console.print("Target application doesn't exist or is not a valid executable");
        return EXIT_NO_PROGRAM;
    };
    job.target = run::Target::Program(found.into());

    // If cuwhy is killed, the records of an earlier run must not pass for this one's.
    if let Some(path) = flags.save.as_ref().filter(|path| path.is_file() && !path.is_symlink()) {
        let _ = std::fs::remove_file(path);
    }
    let (mut report, mut console) = run::check(job, console);
    if let Some(path) = &flags.save
        && let Err(failure) = cache::write_atomically(path, xml::records(&report))
    {
        console.incomplete(&failure);
        report.complete = false;
    }
    if report.incomplete == [crate::collect::nothing_attached()] {
        console.print("Error: Target application terminated before first instrumented API call");
        return EXIT_NO_CUDA;
    }
    if report.program_status.is_some_and(|status| status != 0) && flags.check_exit_code == Answer::Yes {
        console.print("Target application returned an error");
    }
    if !flags.quiet || !report.findings.is_empty() || !report.complete {
        print_summary(&report, &mut console);
    }
    exit_status(&report, flags.error_exitcode)
}

fn job(flags: &Flags) -> Job {
    let mut job = flags.shared.job();
    let checks: &[Check] = match flags.tool {
        Tool::Racecheck => &[Check::Race],
        Tool::Initcheck => &[Check::Uninit],
        Tool::Synccheck => &[Check::Sync],
        Tool::Memcheck if flags.leak_check == "full" => &[Check::Memory, Check::Api, Check::Leak],
        Tool::Memcheck => &[Check::Memory, Check::Api],
    };
    args::select_checks(&mut job.settings, checks.iter().copied().collect());
    job.settings.api_errors = if flags.report_api_errors == "no" { ApiErrors::Ignored } else { ApiErrors::Reported };
    job.settings.kernels = KernelFilter {
        include: flags.kernel_name.concat(),
        exclude: flags.kernel_name_exclude.concat(),
        launch_skip: flags.launch_skip,
        launch_count: Some(flags.launch_count).filter(|&count| count > 0),
    };
    job.policy = Policy {
        root_process_only: flags.target_processes == "application-only",
        process_names: flags.target_processes_filter.clone(),
        strict: true,
        hide_warnings: matches!(flags.print_level.as_str(), "error" | "fatal"),
        print_limit: Some(flags.print_limit).filter(|&limit| limit > 0),
        ..job.policy
    };
    job.preloads = flags.preload_library.clone();
    for path in &flags.suppressions {
        if let Err(problem) = xml::add_suppressions(path, &mut job.suppressions) {
            usage_error(format!("in `{}`: {problem}", path.display()));
        }
    }
    job
}

fn console(flags: &Flags) -> Console {
    let sink: Box<dyn Write> = match flags.log_file.as_ref().map(|path| (path, std::fs::File::create(path))) {
        Some((_, Ok(file))) => Box::new(file),
        Some((path, Err(error))) => usage_error(format!("cannot write `{}`: {error}", path.display())),
        None => Box::new(io::stdout()),
    };
    Console::prefixed(sink, if flags.prefix.is_empty() { String::new() } else { format!("{} ", flags.prefix) })
}

fn print_summary(report: &Report, console: &mut Console) {
    // A script that looks for "0 errors" must not take an incomplete check for a clean one.
    let errors = report.count(Severity::Error) + report.incomplete.len() as u64;
    if report.checks.contains(Check::Race) {
        let warnings = report.count(Severity::Warning);
        let (hazards, errors, warnings) =
            (counted(errors + warnings, "hazard"), counted(errors, "error"), counted(warnings, "warning"));
        console.print(&format!("RACECHECK SUMMARY: {hazards} displayed ({errors}, {warnings})"));
    }
    console.print(&format!("ERROR SUMMARY: {}", counted(errors, "error").replace(',', "")));
}

/// `--error-exitcode` replaces only the status of a program that succeeded.
fn exit_status(report: &Report, error_exitcode: Option<i32>) -> i32 {
    let on_error = error_exitcode.filter(|&status| status != 0 && report.count(Severity::Error) > 0);
    match (report.program_status, on_error) {
        (Some(0), Some(status)) => status,
        (Some(status), _) if status != 0 || report.complete => status,
        _ => EXIT_INCOMPLETE,
    }
}

fn kernel_patterns(text: &str) -> Result<Vec<KernelPattern>, String> {
    let (key, rest) = text.split_once('=').ok_or("expected kne=NAME, kns=SUBSTRING or regex=EXPRESSION")?;
    if key == "regex" {
        Regex::new(rest).map_err(|error| error.to_string())?;
        return Ok(vec![KernelPattern::Regex(rest.to_owned())]);
    }
    let (value, others) = rest.split_once(',').map_or((rest, None), |(value, others)| (value, Some(others)));
    let pattern = match key {
        "kernel_name" | "kne" => KernelPattern::Exact(value.to_owned()),
        "kernel_substring" | "kns" => KernelPattern::Substring(value.to_owned()),
        _ => return Err(format!("`{key}` is none of kernel_name, kne, kernel_substring, kns and regex")),
    };
    Ok([vec![pattern], others.map(kernel_patterns).transpose()?.unwrap_or_default()].concat())
}

fn process_pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    Regex::new(&text.strip_prefix("regex:").map_or_else(|| format!("^{}$", regex_lite::escape(text)), str::to_owned))
}

/// Replaces `%p`, `%q{VARIABLE}` and `%%`.
fn expand_file_name(pattern: &str) -> Result<PathBuf, String> {
    let mut name = OsString::new();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        let (value, after) =
            match (after.split_at_checked(1), after.strip_prefix("q{").and_then(|it| it.split_once('}'))) {
                (_, Some((variable, after))) => (std::env::var_os(variable).unwrap_or_default(), after),
                (Some(("p", after)), _) => (std::process::id().to_string().into(), after),
                (Some(("%", after)), _) => ("%".into(), after),
                _ => return Err("`%` must be followed by `p`, `q{VARIABLE}` or `%`".into()),
            };
        name.extend([before.into(), value]);
        rest = after;
    }
    name.push(rest);
    Ok(name.into())
}
