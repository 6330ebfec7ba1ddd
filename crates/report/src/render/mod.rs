//! The result of a run, and the forms that it is written in.

mod coverage;
mod excerpt;
mod html;
mod pictures;
mod sarif;
mod terminal;

pub use terminal::{Terminal, printable};

use crate::{Answer, Checks, Device, Finding, Incomplete, Kind, Replayed, Severity};
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Serializes as the JSON report. A field that the first release lacked needs a default, for `cuwhy merge`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub version: u32,
    pub device: Device,
    pub complete: bool,
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub answers: Vec<Answer>,
    pub incomplete: Vec<Incomplete>,
    pub suppressed: Vec<Finding>,
    pub unused_suppressions: Vec<String>,
    pub unchecked_kernels: Vec<UncheckedKernel>,
    #[serde(default)]
    pub blind_spots: Vec<String>,
    pub checks: Checks,
    pub seed: u64,
    pub command: Vec<String>,
    /// How many processes used CUDA.
    pub processes: u64,
    pub launches: u64,
    /// Those of PyTorch, on the emulator.
    #[serde(default)]
    pub operators: u64,
    /// Those of cuBLAS, cuFFT and cuRAND, on the emulator.
    #[serde(default)]
    pub library_calls: u64,
    /// On a GPU, if a check is on that needs replays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<Replayed>,
    /// 128 + N for signal N. `None` if the program never ran.
    pub program_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<Rank>,
}

/// The place of a run in the job that a launcher such as `mpirun` has started.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rank {
    pub index: u32,
    pub count: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UncheckedKernel {
    pub kernel: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Sarif,
    Html,
    Text,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        match name.rsplit_once('.')? {
            (stem, "json") if stem.ends_with(".sarif") => Some(Self::Sarif),
            (_, "json") => Some(Self::Json),
            (_, "sarif") => Some(Self::Sarif),
            (_, "html" | "htm") => Some(Self::Html),
            (_, "txt" | "log") => Some(Self::Text),
            _ => None,
        }
    }
}

impl Report {
    pub const VERSION: u32 = 1;

    pub fn new(device: Device, checks: Checks, seed: u64, command: Vec<String>) -> Self {
        Self {
            version: Self::VERSION,
            device,
            complete: true,
            findings: Vec::new(),
            answers: Vec::new(),
            incomplete: Vec::new(),
            suppressed: Vec::new(),
            unused_suppressions: Vec::new(),
            unchecked_kernels: Vec::new(),
            blind_spots: Vec::new(),
            checks,
            seed,
            command,
            processes: 0,
            launches: 0,
            operators: 0,
            library_calls: 0,
            replayed: None,
            program_status: None,
            rank: None,
        }
    }

    pub fn count(&self, severity: Severity) -> u64 {
        self.findings.iter().filter(|finding| finding.severity == severity).count() as u64
    }

    /// The closing line, such as "1 error in 3 launches on the CPU emulator".
    pub fn summary(&self) -> String {
        let mut parts = Vec::new();
        for (severity, noun) in [(Severity::Error, "error"), (Severity::Warning, "warning")] {
            parts.extend(Some(self.count(severity)).filter(|&count| count > 0).map(|count| counted(count, noun)));
        }
        let mut text = if parts.is_empty() { "no findings".to_owned() } else { parts.join(" and ") };
        if !self.suppressed.is_empty() {
            text += &format!(" ({} suppressed)", self.suppressed.len());
        }
        text += &format!(" in {}", counted(self.launches, "launch"));
        if self.operators > 0 {
            text += &format!(" and {}", counted(self.operators, "PyTorch operator"));
        }
        if self.library_calls > 0 {
            text += &format!(" and {}", counted(self.library_calls, "library call"));
        }
        if self.processes > 1 {
            text += &format!(" of {}", counted(self.processes, "process"));
        }
        text += match self.device {
            Device::Cpu => " on the CPU emulator",
            Device::Gpu => " on the GPU",
        };
        let covered = self.replayed.filter(|_| self.launches > 0).map(|own| format!(" ({})", own.wording(self.checks)));
        let covered = covered.unwrap_or_default();
        match (self.complete, self.program_status) {
            (true, _) => text + &covered,
            (false, None) => "the program was not run, so nothing was checked".to_owned(),
            (false, Some(_)) => format!("the check is incomplete; {text} so far{covered}"),
        }
    }

    /// Relative source paths are read from the current directory. `describe` says what a kind is.
    pub fn render(&self, format: Format, describe: fn(Kind) -> String) -> String {
        match format {
            Format::Json => pretty(self),
            Format::Sarif => pretty(&sarif::log(self, describe)),
            Format::Html => html::page(self),
            Format::Text => Terminal::PLAIN.report(self),
        }
    }
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports hold only strings, numbers and lists") + "\n"
}

/// "1 launch", "1,024 launches".
pub fn counted(count: u64, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with(['h', 's']) => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", grouped(count.into()))
}

fn grouped(number: i128) -> String {
    match number.abs() {
        ..1000 => number.to_string(),
        size => format!("{},{:03}", grouped(number / 1000), size % 1000),
    }
}

/// Makes text safe inside an HTML or XML element or a quoted attribute.
pub fn escape_markup(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
