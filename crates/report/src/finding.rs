//! One mistake in the checked program. All text is plain; `backticks` mark code.

use crate::{Fix, Kind};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub space: Option<Space>,
    /// The kernel's name as in the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The headline.
    pub message: String,
    /// The innermost frame in the user's own code.
    pub location: Option<Location>,
    /// What stands under the source at `location`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub related: Vec<Related>,
    pub notes: Vec<String>,
    pub help: Vec<String>,
    /// Alternatives, the likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fixes: Vec<Fix>,
    /// The first thread that ran into it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<Thread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<ApiCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grid: Option<Grid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extent: Option<Extent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leaked: Option<Leaked>,
    /// Filled in by the [`Reporter`](crate::Reporter).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process: Option<Process>,
    /// The test that was running, such as a pytest node id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// How many launches or calls ran into it, over all processes.
    pub count: u64,
}

impl Finding {
    /// A finding of the kind's usual severity, with nothing else known.
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self {
            kind,
            severity: kind.severity(),
            space: None,
            kernel: None,
            message: message.into(),
            location: None,
            label: None,
            related: Vec::new(),
            notes: Vec::new(),
            help: Vec::new(),
            fixes: Vec::new(),
            thread: None,
            call: None,
            grid: None,
            extent: None,
            leaked: None,
            process: None,
            test: None,
            count: 1,
        }
    }

    /// Whether another process's finding is about the same code.
    pub fn is_same_mistake(&self, other: &Self) -> bool {
        let same_place = self.location == other.location && (self.location.is_some() || self.message == other.message);
        same_place && (self.kind, self.severity, &self.kernel) == (other.kind, other.severity, &other.kernel)
    }

    /// Counts such a finding in.
    pub fn add_repeat(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.leaked = self.leaked.zip(other.leaked).map(|(own, more)| own.plus(more));
    }

    pub fn relate(&mut self, role: Role, message: impl Into<String>, location: Option<Location>) {
        self.related.push(Related { role, message: message.into(), location });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Space {
    Global,
    Shared,
    Local,
    Constant,
    Param,
    Host,
}

/// A place in a source file. Lines and columns count from 1; columns count characters, a tab as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// Absolute, or relative to [`Settings::working_dir`](crate::Settings::working_dir).
    pub file: String,
    pub line: u32,
    /// Without it, the whole line is marked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u32>,
    /// One past the last marked character. Without it, the word at `column` is marked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end_column: Option<u32>,
}

impl Location {
    pub fn line(file: impl Into<String>, line: u32) -> Self {
        Self { file: file.into(), line, column: None, end_column: None }
    }
}

/// Prints `file:line`.
impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// Another place that bears on a finding.
///
/// It is shown as a label under its source line. `Allocated` and `Launched`, and lines that cannot be read, are shown
/// as the note "MESSAGE at FILE:LINE" instead; a message that holds its FILE:LINE already stays as it is.
/// With an empty message it is in the reports' data only.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Related {
    pub role: Role,
    pub message: String,
    pub location: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Allocated,
    Freed,
    Launched,
    /// Where the memory was last written or filled.
    Written,
    /// The second side of a race or barrier mismatch.
    OtherAccess,
    /// Where the mistake is probably written: at most three, likeliest first.
    Cause,
    /// A step of the value chain.
    Value,
    /// A call on the way to `location`.
    Called,
    /// Where an uninitialized value mattered.
    Used,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    pub block: [u32; 3],
    pub thread: [u32; 3],
}

/// The memory that a leak has lost, over all processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leaked {
    pub bytes: u64,
    pub allocations: u64,
}

impl Leaked {
    #[must_use]
    pub fn plus(self, more: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_add(more.bytes),
            allocations: self.allocations.saturating_add(more.allocations),
        }
    }
}

/// The API call that a finding is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApiCall {
    pub name: String,
    /// The status that it returned.
    pub status: u32,
}

/// The shape of a launch and the threads of it that fault.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub faulting_threads: u64,
    pub faulting_blocks: u64,
    /// Counting stopped early, so more may fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub at_least: bool,
    /// The lowest faulting blocks by linear index, each with a bit per thread, 32 to a word.
    pub map: Vec<(u64, Vec<u32>)>,
}

/// An object and the bad accesses to it, in bytes from its start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub name: Option<String>,
    pub bytes: u64,
    pub element_bytes: u32,
    pub accessed: Range<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub id: u32,
    pub program: String,
}
