//! A finding while it is being written, and the things that every writer has at hand.

use crate::device::{self, SourcePlace};
use crate::host::{Frames, Resolver};
use crate::source::{Sources, Span};
use emulator::{Kernel, SiteId};
use model::HostCall;
use report::{Finding, Kind, Location, Related, Role, Settings};
use std::cell::RefCell;

const MOST_CAUSES: usize = 3;

/// What has been read of the program so far.
#[derive(Default)]
pub struct SourceCache {
    pub sources: RefCell<Sources>,
    pub resolver: RefCell<Resolver>,
    /// Allocations that failed, with the error's name.
    pub failed_allocations: Vec<(HostCall, &'static str)>,
}

impl SourceCache {
    pub fn frames(&self, call: &HostCall) -> Frames {
        self.resolver.borrow_mut().resolve(call, &mut self.sources.borrow_mut())
    }
}

#[derive(Clone, Copy)]
pub struct Locator<'a> {
    pub cache: &'a SourceCache,
    pub settings: &'a Settings,
}

impl Locator<'_> {
    pub fn frames(&self, call: &HostCall) -> Frames {
        self.cache.frames(call)
    }

    pub fn places(&self, kernel: &Kernel, stack: &[SiteId]) -> Vec<SourcePlace> {
        device::places(kernel, stack, &mut self.cache.sources.borrow_mut())
    }

    pub fn place(&self, kernel: &Kernel, stack: &[SiteId]) -> Option<SourcePlace> {
        self.places(kernel, stack).into_iter().next()
    }

    /// " at bug.cu:31", or nothing.
    pub fn at(&self, location: Option<&Location>) -> String {
        location
            .map(|place| format!(" at {}:{}", self.settings.display_path(&place.file), place.line))
            .unwrap_or_default()
    }

    /// " at bug.cu:31", " in `main`", or nothing.
    pub fn whereabouts(&self, frames: &Frames) -> String {
        match frames.first() {
            Some(frame) if frame.location.is_none() => format!(" in `{}`", frame.function),
            _ => self.at(frames.location().as_ref()),
        }
    }
}

/// Something that may have a place in the source.
pub trait Located {
    fn located(&self) -> Option<Location>;
}

impl Located for Span {
    fn located(&self) -> Option<Location> {
        Some(self.location())
    }
}

impl Located for Location {
    fn located(&self) -> Option<Location> {
        Some(self.clone())
    }
}

impl Located for SourcePlace {
    fn located(&self) -> Option<Location> {
        Some(self.location.clone())
    }
}

impl Located for Frames {
    fn located(&self) -> Option<Location> {
        self.location()
    }
}

impl<T: Located> Located for Option<T> {
    fn located(&self) -> Option<Location> {
        self.as_ref()?.located()
    }
}

pub struct Draft {
    pub finding: Finding,
    /// Set by a rule that is sure of the line of the mistake, so that other faults from that line can be merged.
    mistake: Option<Location>,
}

impl Draft {
    pub fn new(kind: Kind) -> Draft {
        Draft { finding: Finding::new(kind, ""), mistake: None }
    }

    pub fn headline(&mut self, message: impl Into<String>) {
        self.finding.message = message.into();
    }

    pub fn primary(&mut self, place: &impl Located, label: impl Into<String>) {
        self.finding.location = place.located();
        self.finding.label = Some(label.into()).filter(|label| !label.is_empty());
    }

    /// Adds a label, if its place is known.
    pub fn relate(&mut self, role: Role, place: &impl Located, message: impl Into<String>) {
        let related = Related { role, message: message.into(), location: place.located() };
        if related.location.is_some() && !self.finding.related.contains(&related) {
            self.finding.related.push(related);
        }
    }

    pub fn cause(&mut self, place: &impl Located, message: impl Into<String>) {
        let location = place.located();
        if self.causes().count() < MOST_CAUSES && self.causes().all(|cause| cause.location != location) {
            self.relate(Role::Cause, &location, message);
        }
    }

    fn causes(&self) -> impl Iterator<Item = &Related> {
        self.finding.related.iter().filter(|related| related.role == Role::Cause)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.finding.notes.push(note.into());
    }

    pub fn help(&mut self, help: impl Into<String>) {
        self.finding.help.push(help.into());
    }

    /// Takes the first cause for the mistake itself.
    pub fn settle(&mut self) {
        let first = self.causes().next().and_then(|cause| cause.location.clone());
        self.mistake = first;
    }

    pub fn has_same_mistake(&self, other: &Draft) -> bool {
        self.finding.kind == other.finding.kind && self.mistake.is_some() && self.mistake == other.mistake
    }

    pub fn absorb(&mut self, locator: Locator, other: Draft) {
        self.note(format!(
            "for the same reason,{} {}",
            locator.at(other.finding.location.as_ref()),
            other.finding.message
        ));
    }

    /// Joins the labels that would stand under the same code.
    pub fn finish(mut self) -> Finding {
        let related = &mut self.finding.related;
        for cause in 0..related.len() {
            for other in 0..related.len() {
                let same_place = related[other].location == related[cause].location;
                if same_place && related[cause].role == Role::Cause && related[other].role != Role::Cause {
                    let fact = std::mem::take(&mut related[other].message);
                    related[cause].message = joined(fact, &related[cause].message);
                }
            }
        }
        related.retain(|entry| entry.role != Role::Value || !entry.message.is_empty());
        crate::python::reword(&mut self.finding);
        self.finding
    }
}

fn joined(fact: String, comment: &str) -> String {
    match (fact.is_empty(), comment.is_empty()) {
        (false, false) => format!("{fact}; {comment}"),
        _ => fact + comment,
    }
}
