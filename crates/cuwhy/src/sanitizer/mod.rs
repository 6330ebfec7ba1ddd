//! `cuwhy [FLAGS] PROGRAM [ARGS]`: compute-sanitizer's flags, streams and exit statuses, for scripts written for it.

mod xml;

use crate::args::{self, many, usage_error};
use crate::collect::Policy;
use crate::console::Console;
use crate::run::{self, Job};
use crate::{EXIT_INCOMPLETE, cache, compile, toolkit};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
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

fn command() -> Command {
    let option = |name: &'static str| Arg::new(name).long(name);
    let switch = |name| option(name).action(ArgAction::SetTrue);
    let list = |name| option(name).action(ArgAction::Append);
    let choice =
        |name, values: &'static [&'static str]| option(name).value_parser(values.to_vec()).default_value(values[0]);
    let number = |name, default| option(name).value_parser(value_parser!(u64)).default_value(default);
    Command::new("cuwhy")
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .args_override_self(true)
        .infer_long_args(true)
        .args([
            choice("tool", &["memcheck", "racecheck", "initcheck", "synccheck"]),
            choice("leak-check", &["no", "full"]),
            choice("report-api-errors", &["explicit", "all", "no"]),
            choice("target-processes", &["all", "application-only"]),
            choice("print-level", &["warn", "info", "error", "fatal"]),
            choice("check-exit-code", &["yes", "no"]),
            choice("mode", &["launch-and-attach"]),
            option("error-exitcode").value_parser(value_parser!(i32)).allow_negative_numbers(true),
            number("print-limit", "100"),
            number("launch-skip", "0").short('s'),
            number("launch-count", "0").short('c'),
            list("kernel-name").alias("kernel-regex").value_parser(kernel_patterns),
            list("kernel-name-exclude").alias("kernel-regex-exclude").value_parser(kernel_patterns),
            list("target-processes-filter").value_delimiter(',').value_parser(process_pattern),
            list("preload-library").value_delimiter(',').value_parser(value_parser!(OsString)),
            list("suppressions").value_parser(value_parser!(PathBuf)),
            option("log-file").value_parser(expand_file_name),
            option("save").value_parser(expand_file_name),
            option("prefix").default_value("========="),
            switch("xml"),
            switch("quiet").short('q'),
            option("version").short('v').action(ArgAction::Version),
        ])
        .args(IGNORED_OPTIONS.split_whitespace().map(|name| option(name).hide(true)))
        .args(IGNORED_SWITCHES.split_whitespace().map(|name| switch(name).hide(true)))
        .args(args::shared_options())
        .arg(args::command_words())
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
    let options = command().get_matches_from(without_switch_values(words));
    let is = |name, value| options.get_one::<String>(name).is_some_and(|given| given == value);
    let program = PathBuf::from(many::<OsString>(&options, "program").remove(0));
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
    let mut job = job(&options);
    let mut console = console(&options);
    let quiet = options.get_flag("quiet");
    if !quiet {
        console.print("COMPUTE-SANITIZER");
    }
    let Some(found) = found else {
        console.print("Target application doesn't exist or is not a valid executable");
        return EXIT_NO_PROGRAM;
    };
    job.target = run::Target::Program(found.into());

    // If cuwhy is killed, the records of an earlier run must not pass for this one's.
    if let Some(path) = options.get_one::<PathBuf>("save").filter(|path| path.is_file() && !path.is_symlink()) {
        let _ = std::fs::remove_file(path);
    }
    let (mut report, mut console) = run::check(job, console);
    if let Some(path) = options.get_one::<PathBuf>("save")
        && let Err(failure) = cache::write_atomically(path, xml::records(&report))
    {
        console.incomplete(&failure);
        report.complete = false;
    }
    if report.incomplete == [crate::collect::nothing_attached()] {
        console.print("Error: Target application terminated before first instrumented API call");
        return EXIT_NO_CUDA;
    }
    if report.program_status.is_some_and(|status| status != 0) && is("check-exit-code", "yes") {
        console.print("Target application returned an error");
    }
    if !quiet || !report.findings.is_empty() || !report.complete {
        print_summary(&report, &mut console);
    }
    exit_status(&report, options.get_one("error-exitcode").copied())
}

fn job(options: &ArgMatches) -> Job {
    let text = |name| options.get_one::<String>(name).map_or("", String::as_str);
    let number = |name| *options.get_one::<u64>(name).expect("it has a default");
    let mut job = args::shared_job(options);
    let checks: &[Check] = match (text("tool"), text("leak-check")) {
        ("racecheck", _) => &[Check::Race],
        ("initcheck", _) => &[Check::Uninit],
        ("synccheck", _) => &[Check::Sync],
        (_, "full") => &[Check::Memory, Check::Api, Check::Leak],
        _ => &[Check::Memory, Check::Api],
    };
    args::select_checks(&mut job.settings, checks.iter().copied().collect());
    job.settings.api_errors = if text("report-api-errors") == "no" { ApiErrors::Ignored } else { ApiErrors::Reported };
    job.settings.kernels = KernelFilter {
        include: many::<Vec<KernelPattern>>(options, "kernel-name").concat(),
        exclude: many::<Vec<KernelPattern>>(options, "kernel-name-exclude").concat(),
        launch_skip: number("launch-skip"),
        launch_count: Some(number("launch-count")).filter(|&count| count > 0),
    };
    job.policy = Policy {
        root_process_only: text("target-processes") == "application-only",
        process_names: many(options, "target-processes-filter"),
        strict: true,
        hide_warnings: matches!(text("print-level"), "error" | "fatal"),
        print_limit: Some(number("print-limit") as usize).filter(|&limit| limit > 0),
        ..job.policy
    };
    job.preloads = many(options, "preload-library");
    for path in many::<PathBuf>(options, "suppressions") {
        if let Err(problem) = xml::add_suppressions(&path, &mut job.suppressions) {
            usage_error(format!("in `{}`: {problem}", path.display()));
        }
    }
    job
}

fn console(options: &ArgMatches) -> Console {
    let sink: Box<dyn Write> =
        match options.get_one::<PathBuf>("log-file").map(|path| (path, std::fs::File::create(path))) {
            Some((_, Ok(file))) => Box::new(file),
            Some((path, Err(error))) => usage_error(format!("cannot write `{}`: {error}", path.display())),
            None => Box::new(io::stdout()),
        };
    let prefix = options.get_one::<String>("prefix").expect("it has a default");
    Console::prefixed(sink, if prefix.is_empty() { String::new() } else { format!("{prefix} ") })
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
