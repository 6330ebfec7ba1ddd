//! Findings as data, the channel that carries them out of a checked process, and their renderers.
//!
//! A checked process reads its [`Settings`] from the environment and sends what it finds through a [`Reporter`].
//! The command line collects the [`Event`]s of all processes. Nothing here knows how a finding was made.

mod answer;
mod assembly;
mod channel;
mod coverage;
pub mod debug;
mod environment;
mod finding;
mod fix;
mod incomplete;
mod kind;
mod pulse;
#[cfg(feature = "render")]
pub mod render;
mod settings;
mod source;

pub use answer::{Answer, Question};
pub use assembly::{Assembly, AssemblyRequest};
pub use channel::{Address, Event, LOSS_SIGNAL, Message, Reporter};
pub use coverage::Replayed;
pub use environment::{Placement, Variable};
pub use finding::{ApiCall, Extent, Finding, Grid, Leaked, Location, Process, Related, Role, Severity, Space, Thread};
pub use fix::{Edit, Evidence, Fix, Position};
pub use incomplete::{Cause, Incomplete};
pub use kind::{Check, Checks, Kind};
pub use pulse::{Pulse, SharedPulse};
pub use settings::{ApiErrors, Device, KernelFilter, KernelPattern, Settings};
pub use source::read_source;
