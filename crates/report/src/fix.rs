//! A change to the source that may mend a finding.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    pub description: String,
    pub evidence: Evidence,
    pub edits: Vec<Edit>,
}

/// How far a fix has been tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// Only `cuwhy fix` hears of it.
    Untested,
    /// The launch was replayed with the same change made to its code, and had no fault.
    Replayed,
    /// The edited program was built and checked.
    Rebuilt,
}

/// Replaces the text from `start` up to `end`. A line feed in `text` stands for the file's own line ending.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit {
    pub file: String,
    pub start: Position,
    pub end: Position,
    pub text: String,
}

/// Counted as in a [`Location`](crate::Location).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}
