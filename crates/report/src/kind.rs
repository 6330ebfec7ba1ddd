//! The kinds of finding, and the checks that they belong to.

use crate::Severity;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Declares an enum whose variants have one spelling in reports, options and messages.
macro_rules! named {
    ($(#[$doc:meta])* $enum:ident { $($variant:ident = $name:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum $enum { $(#[serde(rename = $name)] $variant,)* }

        impl $enum {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }

        impl fmt::Display for $enum {
            fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl FromStr for $enum {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let found = Self::ALL.iter().copied().find(|value| value.name() == text);
                found.ok_or_else(|| format!("`{text}` is none of {}", [$($name),*].join(", ")))
            }
        }
    };
}

named! {
    /// A family of kinds that is turned on or off as one.
    Check { Memory = "memory", Api = "api", Leak = "leak", Uninit = "uninit", Race = "race", Sync = "sync", Numeric = "numeric", }
}

macro_rules! kinds {
    ($($variant:ident = $name:literal, $check:ident, $severity:ident;)*) => {
        named! {
            /// The stable name of a fault.
            Kind { $($variant = $name,)* }
        }

        impl Kind {
            pub fn check(self) -> Check {
                match self { $(Self::$variant => Check::$check,)* }
            }

            /// The usual severity. A finding is a warning all the same if a correct program may do it on purpose.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity,)* }
            }
        }
    };
}

kinds! {
    OutOfBounds = "out-of-bounds", Memory, Error;
    NullPointer = "null-pointer", Memory, Error;
    HostPointer = "host-pointer", Memory, Error;
    WildPointer = "wild-pointer", Memory, Error;
    Misaligned = "misaligned", Memory, Error;
    UseAfterFree = "use-after-free", Memory, Error;
    UseAfterScope = "use-after-scope", Memory, Error;
    StackOverflow = "stack-overflow", Memory, Error;
    DevicePointerOnHost = "device-pointer-on-host", Memory, Error;
    InvalidLaunch = "invalid-launch", Api, Error;
    InvalidCopy = "invalid-copy", Api, Error;
    InvalidFree = "invalid-free", Api, Error;
    ApiError = "api-error", Api, Error;
    Assert = "assert", Api, Error;
    ShadowedSymbol = "shadowed-symbol", Api, Warning;
    LostOutput = "lost-output", Api, Warning;
    Leak = "leak", Leak, Warning;
    Uninitialized = "uninitialized", Uninit, Error;
    DataRace = "data-race", Race, Error;
    StreamRace = "stream-race", Race, Error;
    BarrierDivergence = "barrier-divergence", Sync, Error;
    InvalidWarpMask = "invalid-warp-mask", Sync, Error;
    Deadlock = "deadlock", Sync, Error;
    InvalidNumber = "invalid-number", Numeric, Warning;
    DivisionByZero = "division-by-zero", Numeric, Error;
}

/// A set of checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Check>", into = "Vec<Check>")]
pub struct Checks(u32);

impl Checks {
    pub const ALL: Self = Self((1 << Check::ALL.len()) - 1);

    #[must_use]
    pub const fn without(self, check: Check) -> Self {
        Self(self.0 & !(1 << check as u8))
    }

    #[inline]
    pub fn contains(self, check: Check) -> bool {
        self.0 & (1 << check as u8) != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Check> {
        Check::ALL.iter().copied().filter(move |&check| self.contains(check))
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<I: IntoIterator<Item = Check>>(checks: I) -> Self {
        Self(checks.into_iter().fold(0, |bits, check| bits | (1 << check as u8)))
    }
}

impl From<Vec<Check>> for Checks {
    fn from(checks: Vec<Check>) -> Self {
        checks.into_iter().collect()
    }
}

impl From<Checks> for Vec<Check> {
    fn from(checks: Checks) -> Self {
        checks.iter().collect()
    }
}
