//! `cuwhy [FLAGS] PROGRAM [ARGS]`: compute-sanitizer's flags, streams and exit statuses, for scripts written for it.

mod summary;
mod xml;

use crate::args::{Answer, SharedOptions, usage_error};
use crate::collect::Policy;
use crate::console::Console;
use crate::run::{self, Job};
use crate::{EXIT_INCOMPLETE, cache, compile, files, toolkit};
use clap::{Arg, ArgAction, Parser, ValueEnum};
use regex_lite::Regex;
use report::render::{Report, printable};
use report::{ApiErrors, Check, KernelFilter, KernelPattern, Severity};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const EXIT_NO_PROGRAM: i32 = 1;
const EXIT_NO_CUDA: i32 = 255;

/// Options that tune what cuwhy does anyway or has no need of.
const IGNORED_OPTIONS: &str = "backtrace-short check-api-memory-access check-bulk-copy check-device-heap \
    check-tensor-ops check-warpgroup-mma coredump-behavior coredump-name demangle \
    initcheck-address-space initcheck-track-filtered-global-memory racecheck-fence-proxy-async \
    report-device-side-allocation-failure unused-shared-memory-report-limit \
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
#[command(args = other_flags(), mut_arg("program", |program| program.required(false).required_unless_present("read")))]
struct Flags {
    #[arg(long, default_value = "memcheck")]
    tool: Tool,
    #[arg(long, default_value = "no", value_parser = ["no", "full"])]
    leak_check: String,
    #[arg(long, default_value = "extended", value_parser = ["extended", "explicit", "all", "no"])]
    report_api_errors: String,
    #[arg(long, default_value = "all", value_parser = ["all", "application-only"])]
    target_processes: String,
    #[arg(long, default_value = "auto", value_parser = ["auto", "warn", "info", "error", "fatal"])]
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
    #[arg(long, value_parser = files::log_path)]
    log_file: Option<PathBuf>,
    #[arg(long, value_parser = files::log_path)]
    save: Option<PathBuf>,
    #[arg(long)]
    read: Option<PathBuf>,
    #[arg(long, default_value = "context", value_parser = ["context", "kernel"])]
    destroy_on_device_error: String,
    #[arg(long)]
    dump_kernel_launches: bool,
    #[arg(long)]
    nvtx_include: Vec<String>,
    #[arg(long)]
    nvtx_exclude: Vec<String>,
    #[arg(long)]
    racecheck_filter_cluster_id: Option<u64>,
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
    if let Some(path) = &flags.read {
        return print_saved(path, &flags);
    }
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
    remark_on_unmet_flags(&flags, &mut console);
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
        summary::print(&report, &mut console);
    }
    exit_status(&report, flags.error_exitcode)
}

/// `--read`.
fn print_saved(path: &Path, flags: &Flags) -> i32 {
    let records = xml::saved(path).unwrap_or_else(|problem| usage_error(format!("in `{}`: {problem}", path.display())));
    let mut console = console(flags);
    if !flags.quiet {
        console.print("COMPUTE-SANITIZER");
    }
    records.iter().for_each(|record| console.print(&printable(&record.text)));
    let errors = records.iter().filter(|record| record.is_error).count() as u64;
    summary::print_errors(errors, &mut console);
    flags.error_exitcode.filter(|_| errors > 0).unwrap_or(0)
}

/// A filter that is not applied hides no finding, but the user may wonder at the others.
fn remark_on_unmet_flags(flags: &Flags, console: &mut Console) {
    if !flags.nvtx_include.is_empty() || !flags.nvtx_exclude.is_empty() {
        console.remark("kernels are checked whatever their NVTX range; choose them with --kernel-name");
    }
    if flags.racecheck_filter_cluster_id.is_some() {
        console.remark("all clusters are checked, not only the one of --racecheck-filter-cluster-id");
    }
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
    job.settings.checks = checks.iter().copied().collect();
    job.settings.api_errors = if flags.report_api_errors == "no" { ApiErrors::Ignored } else { ApiErrors::Reported };
    job.settings.survives_faults = flags.destroy_on_device_error == "kernel";
    job.settings.lists_launches = flags.dump_kernel_launches;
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
