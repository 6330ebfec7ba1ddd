//! Findings for mistakes that show in host code.

mod copies;
mod launches;
mod lifetimes;
mod streams;
mod symbols;
mod unwritten;
mod waits;

pub use lifetimes::{blame_free, blame_null};
pub use symbols::shadowed_symbols;
pub use unwritten::blame_unwritten;

use crate::draft::{Desk, Draft, Library};
use crate::host::Frames;
use crate::source::Expr;
use crate::{HostFault, HostFaultKind, Key};
use report::{ApiCall, Kind, Role, Severity};

const MOST_CALLERS: usize = 2;
const KEPT_FAILURES: usize = 64;

/// The call that a finding is about.
pub struct Call<'a> {
    desk: Desk<'a>,
    api: &'static str,
    frames: Frames,
}

impl Call<'_> {
    fn argument(&self, position: usize) -> Option<&Expr> {
        self.frames
            .call()
            .filter(|call| call.call().is_some_and(|(name, _)| name.starts_with("cu")))
            .and(self.frames.argument(position))
    }

    /// An argument, or else the whole call.
    fn location_of(&self, position: usize) -> Option<report::Location> {
        self.argument(position).map(|argument| argument.span.location()).or_else(|| self.frames.location())
    }
}

pub fn kind(fault: &HostFault) -> Kind {
    match &fault.kind {
        HostFaultKind::RefusedLaunch(_) => Kind::InvalidLaunch,
        HostFaultKind::BadCopy { .. } => Kind::InvalidCopy,
        HostFaultKind::InvalidFree { .. } => Kind::InvalidFree,
        HostFaultKind::FailedCall { .. } | HostFaultKind::EarlyTiming { .. } | HostFaultKind::LateCall { .. } => {
            Kind::ApiError
        }
        HostFaultKind::LostOutput { .. } => Kind::LostOutput,
        HostFaultKind::HostOverrun { .. } => Kind::OutOfBounds,
        HostFaultKind::Leak { .. } => Kind::Leak,
        HostFaultKind::DevicePointerOnHost { allocation, .. } if copies::is_stale_host_memory(allocation) => {
            Kind::UseAfterFree
        }
        HostFaultKind::DevicePointerOnHost { .. } => Kind::DevicePointerOnHost,
        HostFaultKind::StreamRace { .. } => Kind::StreamRace,
        HostFaultKind::UnwrittenCopy { .. } => Kind::Uninitialized,
    }
}

/// Whether what the source says of the memory makes the facts harmless.
pub fn is_harmless(desk: Desk, fault: &HostFault) -> bool {
    matches!(&fault.kind, HostFaultKind::UnwrittenCopy { allocation, unwritten, verdict, .. }
        if unwritten::is_within_elements(desk, allocation, unwritten, *verdict))
}

pub(crate) fn key(desk: Desk, fault: &HostFault) -> Key {
    let frames = desk.frames(&fault.call);
    let mut lines: Vec<_> = match &fault.kind {
        HostFaultKind::StreamRace { earlier, .. } => {
            frames.location().into_iter().chain(desk.frames(&earlier.call).location()).collect()
        }
        _ => frames.0.iter().map_while(|frame| frame.location.clone()).collect(),
    };
    lines.sort();
    if frames.location().is_none() {
        Key::Call(kind(fault), fault.call.clone())
    } else {
        Key::Lines(kind(fault), lines)
    }
}

/// Remembers an allocation that failed, which may explain a null pointer later.
pub fn note_failed_allocation(library: &mut Library, fault: &HostFault) {
    if let HostFaultKind::FailedCall { error, .. } = fault.kind
        && fault.call.api.to_lowercase().contains("alloc")
        && library.failed_allocations.len() < KEPT_FAILURES
    {
        library.failed_allocations.push((fault.call.clone(), error));
    }
}

pub fn explain(desk: Desk, fault: &HostFault) -> Draft {
    let call = Call { desk, api: fault.call.api, frames: desk.frames(&fault.call) };
    let mut draft = Draft::new(kind(fault));
    draft.primary(&call.frames, "");
    if !call.api.is_empty() {
        draft.finding.call = Some(ApiCall { name: call.api.to_owned(), status: fault.status });
    }
    match &fault.kind {
        HostFaultKind::RefusedLaunch(launch) => launches::refused(&call, launch, &mut draft),
        HostFaultKind::BadCopy { side, bytes, problem, error } => {
            copies::bad_copy(&call, *side, *bytes, problem, *error, &mut draft)
        }
        HostFaultKind::InvalidFree { pointer, error } => lifetimes::invalid_free(&call, pointer, error, &mut draft),
        HostFaultKind::FailedCall { error, reason, tolerable } => {
            draft.headline(format!(
                "`{}` fails with {error}{}{reason}",
                call.api,
                if reason.is_empty() { "" } else { ": " }
            ));
            if *tolerable {
                draft.finding.severity = Severity::Warning;
                draft.note("this is harmless if the program expects it and handles the status");
            }
        }
        HostFaultKind::Leak { first, count, bytes } => lifetimes::leak(&call, first, *count, *bytes, &mut draft),
        HostFaultKind::DevicePointerOnHost { allocation, offset, write } => {
            copies::touched_by_host(&call, allocation, *offset, *write, &mut draft)
        }
        HostFaultKind::StreamRace { allocation, range, earlier, later } => {
            streams::race(desk, allocation, range, [earlier, later], &mut draft)
        }
        HostFaultKind::UnwrittenCopy { allocation, copied, unwritten, verdict } => {
            unwritten::copied_to_host(&call, allocation, copied, unwritten, *verdict, &mut draft)
        }
        HostFaultKind::HostOverrun { allocation, reach, write } => {
            copies::overrun_by_host(&call, allocation, reach, *write, &mut draft)
        }
        HostFaultKind::EarlyTiming { error } => waits::early_timing(&call, error, &mut draft),
        HostFaultKind::LostOutput { kernel, text } => waits::lost_output(&call, kernel, text, &mut draft),
        HostFaultKind::LateCall { error, only_tidies } => waits::late_call(&call, error, *only_tidies, &mut draft),
    }
    for caller in call.frames.0.iter().skip(1).take(MOST_CALLERS) {
        draft.relate(Role::Called, &caller.location, "called from here");
    }
    if draft.finding.location.is_none() && call.frames.first().is_some() {
        draft.note(format!("this is{}", desk.whereabouts(&call.frames)));
        draft.help("compile with `-g` to see the lines of the host code");
    }
    draft
}
