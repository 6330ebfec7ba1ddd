//! The files that a run leaves: their names, which may hold its rank, and writing them.

use crate::failure::Result;
use crate::{cache, manual};
use report::render::{Format, Rank, Report};
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The variables with a process's rank and the number of ranks: torchrun's, Open MPI's, MPICH's and srun's. One launcher
/// may run inside another, so the innermost comes first.
const LAUNCHERS: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// Which of a job's ranks this run of cuwhy is.
pub fn rank() -> Option<Rank> {
    let number = |name| env::var(name).ok()?.parse().ok();
    let ranks =
        LAUNCHERS.into_iter().filter_map(|(index, count)| Some(Rank { index: number(index)?, count: number(count)? }));
    ranks.into_iter().find(|rank| rank.index < rank.count)
}

fn variable(name: &str) -> Option<OsString> {
    let launchers = || rank().filter(|_| name == "RANK").map(|rank| rank.index.to_string().into());
    env::var_os(name).or_else(launchers)
}

/// A name with `%p`, `%q{VARIABLE}` and `%%` replaced, as far as they could be.
#[derive(Default)]
struct Expansion {
    name: OsString,
    unset_variable: Option<String>,
    has_stray_sign: bool,
}

fn expand(pattern: &str) -> Expansion {
    let mut expansion = Expansion::default();
    let mut rest = pattern;
    while let Some((before, after)) = rest.split_once('%') {
        expansion.name.push(before);
        if let Some((name, after)) = after.strip_prefix("q{").and_then(|inside| inside.split_once('}')) {
            match variable(name) {
                Some(value) => expansion.name.push(value),
                None => expansion.unset_variable = Some(name.to_owned()),
            }
            rest = after;
        } else if let Some(after) = after.strip_prefix('p') {
            expansion.name.push(std::process::id().to_string());
            rest = after;
        } else {
            expansion.has_stray_sign |= !after.starts_with('%');
            expansion.name.push("%");
            rest = after.strip_prefix('%').unwrap_or(after);
        }
    }
    expansion.name.push(rest);
    expansion
}

/// For `--log-file` and `--save`, by compute-sanitizer's rules.
pub fn log_path(pattern: &str) -> std::result::Result<PathBuf, &'static str> {
    match expand(pattern) {
        Expansion { has_stray_sign: true, .. } => Err("`%` must be followed by `p`, `q{VARIABLE}` or `%`"),
        Expansion { name, .. } => Ok(name.into()),
    }
}

/// For `--report`. It refuses now what would fail only after a long run.
pub fn report_path(pattern: &str) -> std::result::Result<PathBuf, String> {
    let Expansion { name, unset_variable, .. } = expand(pattern);
    if let Some(variable) = unset_variable {
        return Err(format!("`{variable}` is not set, so all ranks would write the same file"));
    }
    Format::of(Path::new(&name)).ok_or("the name must end in .json, .sarif, .html or .txt")?;
    Ok(name.into())
}

pub fn write_report(path: &Path, report: &Report) -> Result<()> {
    let format = Format::of(path).expect("the option's parser has checked it");
    cache::write_atomically(path, report.render(format, manual::prose))
}
