//! The reasons for which a run does not count as checked.

use crate::Location;
use serde::{Deserialize, Serialize};

/// Why a part of the program was not checked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incomplete {
    pub cause: Cause,
    pub message: String,
    pub location: Option<Location>,
    pub notes: Vec<String>,
    pub remedy: Option<String>,
}

impl Incomplete {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), location: None, notes: Vec::new(), remedy: None }
    }

    #[must_use]
    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    #[must_use]
    pub fn at(self, location: Option<Location>) -> Self {
        Self { location, ..self }
    }
}

/// Whose fault it is that a check is incomplete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The program could not be built or started, or was built in a way that cannot be checked.
    Setup,
    Unsupported,
    Limit,
    /// By Ctrl-C or `--timeout`.
    Interrupted,
    /// A bug in cuwhy.
    Internal,
}
