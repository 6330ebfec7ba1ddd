//! The kinds of finding, and the checks that they belong to.

use crate::{Device, Severity};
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
    Check { Memory = "memory", Api = "api", Leak = "leak", Uninit = "uninit", Race = "race", Sync = "sync", }
}

named! {
    /// The stable name of a fault.
    Kind {
        OutOfBounds = "out-of-bounds",
        NullPointer = "null-pointer",
        HostPointer = "host-pointer",
        WildPointer = "wild-pointer",
        Misaligned = "misaligned",
        UseAfterFree = "use-after-free",
        UseAfterScope = "use-after-scope",
        StackOverflow = "stack-overflow",
        DevicePointerOnHost = "device-pointer-on-host",
        InvalidLaunch = "invalid-launch",
        InvalidCopy = "invalid-copy",
        InvalidFree = "invalid-free",
        ApiError = "api-error",
        Assert = "assert",
        ShadowedSymbol = "shadowed-symbol",
        LostOutput = "lost-output",
        Leak = "leak",
        Uninitialized = "uninitialized",
        DataRace = "data-race",
        StreamRace = "stream-race",
        BarrierDivergence = "barrier-divergence",
        InvalidWarpMask = "invalid-warp-mask",
        Deadlock = "deadlock",
    }
}

impl Kind {
    pub fn check(self) -> Check {
        use Kind::*;
        match self {
            OutOfBounds | NullPointer | HostPointer | WildPointer | Misaligned | UseAfterFree | UseAfterScope
            | StackOverflow | DevicePointerOnHost => Check::Memory,
            InvalidLaunch | InvalidCopy | InvalidFree | ApiError | Assert | ShadowedSymbol | LostOutput => Check::Api,
            Leak => Check::Leak,
            Uninitialized => Check::Uninit,
            DataRace | StreamRace => Check::Race,
            BarrierDivergence | InvalidWarpMask | Deadlock => Check::Sync,
        }
    }

    /// The usual severity. A finding is a warning all the same if a correct program may do it on purpose.
    pub fn severity(self) -> Severity {
        match self {
            Kind::Leak | Kind::ShadowedSymbol | Kind::LostOutput => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

/// A set of checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Check>", into = "Vec<Check>")]
pub struct Checks(u8);

impl Checks {
    /// All the checks that `device` has.
    pub fn of(device: Device) -> Self {
        match device {
            Device::Cpu => Check::ALL.iter().copied().collect(),
            Device::Gpu => [Check::Memory, Check::Api, Check::Leak].into_iter().collect(),
        }
    }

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
