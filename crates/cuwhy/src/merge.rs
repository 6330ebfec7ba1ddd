//! `cuwhy merge`: the JSON reports of several ranks or shards, as the report of one run.

use crate::args::usage_error;
use crate::console::Console;
use crate::{files, run};
use clap::{Args, ValueHint, value_parser};
use report::render::{Report, counted};
use report::{Cause, Checks, Device, Incomplete};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

/// How many reports or ranks a note names.
const NAMED: usize = 5;

pub const HELP: &str = "\
Exit status:
  66   a report holds an error
  125  none does, but one is missing, broken or incomplete
  2    wrong usage
  otherwise the first status of a program that is not 0";

#[derive(Args)]
pub struct MergeOptions {
    /// Write the merged report: .json, .sarif, .html or .txt; may be repeated
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, value_parser = files::report_path)]
    report: Vec<PathBuf>,
    /// How many reports there should be [default: one for each rank of their job]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    expect: Option<u64>,
    /// JSON reports of `cuwhy run` or `cuwhy merge`
    #[arg(required = true, value_name = "REPORT", value_hint = ValueHint::FilePath)]
    inputs: Vec<PathBuf>,
}

/// A report with the name of its file.
struct Part {
    name: String,
    report: Report,
}

pub fn main(mut options: MergeOptions) -> i32 {
    let identity = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let mut seen = BTreeSet::new();
    options.inputs.retain(|path| seen.insert(identity(path)));
    if let Some(path) = options.report.iter().find(|path| seen.contains(&identity(path))) {
        usage_error(format!("`{}` is one of the reports to merge; write the result elsewhere", path.display()));
    }

    let (mut parts, mut gaps) = (Vec::new(), Vec::new());
    for path in &options.inputs {
        let name = path.display().to_string();
        match read(path) {
            Ok(report) => parts.push(Part { name, report }),
            Err(problem) => gaps.push(missing(format!("cannot use the report `{name}`: {problem}"))),
        }
    }
    match options.expect {
        Some(expected) if expected > options.inputs.len() as u64 => {
            gaps.push(missing(format!("expected {}, and got {}", counted(expected, "report"), options.inputs.len())));
        }
        Some(_) => {}
        None => gaps.extend(missing_ranks(&parts)),
    }
    let mut report = merged(&parts);
    report.incomplete.append(&mut gaps);
    report.complete = report.incomplete.is_empty();
    for path in &options.report {
        if let Err(failure) = files::write_report(path, &report) {
            report.incomplete.push(*failure);
            report.complete = false;
        }
    }

    let mut console = Console::stderr();
    report.findings.iter().for_each(|finding| console.finding(finding));
    report.answers.iter().for_each(|answer| console.answer(answer));
    report.incomplete.iter().for_each(|incomplete| console.incomplete(incomplete));
    console.caveats(&report);
    if parts.is_empty() {
        console.remark("no report could be read, so nothing is known to be checked");
        return crate::EXIT_INCOMPLETE;
    }
    run::conclude(&report, console)
}

fn missing(message: String) -> Incomplete {
    Incomplete::new(Cause::Setup, message).remedy("run that rank or shard again with `--report FILE.json`")
}

fn read(path: &Path) -> Result<Report, String> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut file = BufReader::new(File::open(path).map_err(|error| error.to_string())?);
    if file.fill_buf().map_err(|error| error.to_string())?.starts_with(BYTE_ORDER_MARK) {
        file.consume(BYTE_ORDER_MARK.len());
    }
    let foreign = |error| format!("it is no whole JSON report of cuwhy ({error})");
    let json: serde_json::Value = serde_json::from_reader(file).map_err(foreign)?;
    if let Some(version) = json["version"].as_u64().filter(|version| *version != u64::from(Report::VERSION)) {
        return Err(format!("it is of version {version}, and this cuwhy reads version {}", Report::VERSION));
    }
    let mut report: Report = serde_json::from_value(json).map_err(foreign)?;
    if !report.complete && report.incomplete.is_empty() {
        report.incomplete.push(Incomplete::new(Cause::Setup, "a run was incomplete, and its report does not say why"));
    }
    Ok(report)
}

/// A shell's pattern leaves out the file that was never written, but the other ranks know how many they were.
fn missing_ranks(parts: &[Part]) -> Vec<Incomplete> {
    let mut jobs: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
    for rank in parts.iter().filter_map(|part| part.report.rank).filter(|rank| rank.index < rank.count) {
        jobs.entry(rank.count).or_default().insert(rank.index);
    }
    let gap = |(count, present): (u32, BTreeSet<u32>)| {
        let absent = (0..count).filter(|index| !present.contains(index));
        let names = listed(absent.map(|index| index.to_string()), count as usize - present.len());
        let noun = if count as usize - present.len() == 1 { "rank" } else { "ranks" };
        let mut gap = missing(format!("there is no report of {noun} {names}, in a job of {count}"));
        gap.notes.push("if only some ranks ran under cuwhy, say how many with `--expect`".into());
        gap
    };
    jobs.into_iter().filter(|(count, present)| present.len() < *count as usize).map(gap).collect()
}

/// The first few of `total` names.
fn listed(names: impl Iterator<Item = String>, total: usize) -> String {
    let first = names.take(NAMED).collect::<Vec<_>>().join(", ");
    if total > NAMED { format!("{first} and {} more", total - NAMED) } else { first }
}

/// The items of all parts, with the names of the parts that have each. An item is joined to one that `is_same`, but
/// never to another of its own part.
fn gathered<T: Clone>(
    parts: &[Part],
    items_of: impl Fn(&Report) -> &Vec<T>,
    is_same: impl Fn(&T, &T) -> bool,
    join: impl Fn(&mut T, &T),
) -> Vec<(T, Vec<&str>)> {
    let mut all: Vec<(T, Vec<&str>)> = Vec::new();
    for part in parts {
        for item in items_of(&part.report) {
            match all.iter_mut().find(|(earlier, names)| names.last() != Some(&&*part.name) && is_same(earlier, item)) {
                Some((earlier, names)) => {
                    join(earlier, item);
                    names.push(&part.name);
                }
                None => all.push((item.clone(), vec![&part.name])),
            }
        }
    }
    all
}

fn distinct<T: Clone + PartialEq>(parts: &[Part], items_of: impl Fn(&Report) -> &Vec<T>) -> Vec<(T, Vec<&str>)> {
    gathered(parts, items_of, T::eq, |_, _| {})
}

fn merged(parts: &[Part]) -> Report {
    let Some(Part { report: first, .. }) = parts.first() else {
        return Report::new(Device::Cpu, Checks::default(), 0, Vec::new());
    };
    let reports = || parts.iter().map(|part| &part.report);
    let checks = reports().flat_map(|report| report.checks.iter()).collect();
    let mut all = Report::new(first.device, checks, first.seed, first.command.clone());
    let share = |names: &[&str]| {
        let some = listed(names.iter().map(|name| format!("`{name}`")), names.len());
        format!("in {} of {}: {some}", names.len(), counted(parts.len() as u64, "report"))
    };

    let findings = |items_of: fn(&Report) -> &Vec<report::Finding>| {
        let found = gathered(parts, items_of, report::Finding::is_same_mistake, report::Finding::add_repeat);
        let noted = found.into_iter().map(|(mut finding, names)| {
            finding.notes.push(share(&names));
            finding
        });
        noted.collect()
    };
    all.findings = findings(|report| &report.findings);
    all.suppressed = findings(|report| &report.suppressed);
    for (mut incomplete, names) in distinct(parts, |report| &report.incomplete) {
        incomplete.notes.push(share(&names));
        all.incomplete.push(incomplete);
    }
    // As in one run, a process that does not know a buffer gives way to one that does.
    let answers = distinct(parts, |report| &report.answers);
    let answered: BTreeSet<&String> =
        answers.iter().filter(|(it, _)| it.answered).map(|(it, _)| &it.question).collect();
    for (answer, names) in answers.iter().filter(|(it, _)| it.answered || !answered.contains(&it.question)) {
        let mut answer = answer.clone();
        answer.notes.push(share(names));
        all.answers.push(answer);
    }

    all.unchecked_kernels = distinct(parts, |report| &report.unchecked_kernels).into_iter().map(|it| it.0).collect();
    all.blind_spots = distinct(parts, |report| &report.blind_spots).into_iter().map(|it| it.0).collect();
    for check in checks.iter() {
        let without = parts.iter().filter(|part| !part.report.checks.contains(check));
        let names: Vec<&str> = without.map(|part| &*part.name).collect();
        all.blind_spots.extend((!names.is_empty()).then(|| format!("the `{check}` check, {}", share(&names))));
    }
    let unused = distinct(parts, |report| &report.unused_suppressions).into_iter();
    all.unused_suppressions = unused.filter(|(_, names)| names.len() == parts.len()).map(|it| it.0).collect();

    let sum = |count_of: fn(&Report) -> u64| reports().map(count_of).fold(0, u64::saturating_add);
    all.processes = sum(|report| report.processes);
    all.launches = sum(|report| report.launches);
    all.operators = sum(|report| report.operators);
    all.library_calls = sum(|report| report.library_calls);
    all.replayed = reports().filter_map(|report| report.replayed).reduce(report::Replayed::plus);
    let statuses = || reports().filter_map(|report| report.program_status);
    all.program_status = statuses().find(|status| *status != 0).or(statuses().next());
    all
}
