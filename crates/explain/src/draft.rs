//! A finding while it is being written, and the things that every writer has at hand.

use crate::device::{self, SourcePlace};
use crate::host::{Frames, Resolver};
use crate::source::{Expr, Sources, Span};
use debuginfo::DebugInfo;
use emulator::{Kernel, SiteId};
use model::HostCall;
use report::{Edit, Evidence, Finding, Fix, Kind, Location, Related, Role, Settings};
use std::cell::RefCell;
use std::sync::Arc;

const MOST_CAUSES: usize = 3;

/// What has been read of the program so far.
#[derive(Default)]
pub struct SourceCache {
    pub sources: RefCell<Sources>,
    pub resolver: RefCell<Resolver>,
    debug: RefCell<Vec<(Arc<ptx::Module>, Arc<DebugInfo>)>>,
    /// The process uses PyTorch.
    pub has_tensors: bool,
    /// Allocations that failed, with the error's name.
    pub failed_allocations: Vec<(HostCall, &'static str)>,
}

impl SourceCache {
    /// `unit` is one of the kernel's module.
    pub fn debug_info(&self, kernel: &Kernel, unit: &ptx::Module) -> Arc<DebugInfo> {
        let mut known = self.debug.borrow_mut();
        if let Some((_, info)) = known.iter().find(|(own, _)| std::ptr::eq(&**own, unit)) {
            return info.clone();
        }
        let info = Arc::new(DebugInfo::read(unit));
        let owner = kernel.module().units().iter().find(|own| std::ptr::eq(&***own, unit)).cloned();
        known.extend(owner.filter(|_| !unit.sections.is_empty()).map(|owner| (owner, info.clone())));
        info
    }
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
        device::places(kernel, stack, self.cache)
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

/// Its own code, or else the statement that uses it.
impl Located for crate::chain::Term {
    fn located(&self) -> Option<Location> {
        self.span.as_ref().or(self.statement.as_ref()).map(Span::location)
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

/// How strongly the evidence points to a cause. Only the first few are shown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    /// A replay with a change there had no fault, and no other change did as well.
    Proved,
    /// The first that a rule names.
    Likeliest,
    /// One of several changes that each end the fault.
    Rival,
    Possible,
    /// It only went into another cause.
    Remote,
}

#[derive(Clone)]
pub struct Draft {
    pub finding: Finding,
    causes: Vec<(Standing, Location, String)>,
    /// Set by a rule that is sure of the line of the mistake, so that other faults from that line can be merged.
    mistake: Option<Location>,
}

impl Draft {
    pub fn new(kind: Kind) -> Draft {
        Draft { finding: Finding::new(kind, ""), causes: Vec::new(), mistake: None }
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

    pub fn has(&self, role: Role, place: &Location) -> bool {
        match role {
            Role::Cause => self.causes().iter().any(|(_, own, _)| own == place),
            _ => self.finding.related.iter().any(|own| own.role == role && own.location.as_ref() == Some(place)),
        }
    }

    pub fn cause(&mut self, place: &impl Located, message: impl Into<String>) {
        let is_first = self.causes.iter().all(|(standing, ..)| *standing != Standing::Likeliest);
        self.cause_of(if is_first { Standing::Likeliest } else { Standing::Possible }, place, message);
    }

    pub fn cause_of(&mut self, standing: Standing, place: &impl Located, message: impl Into<String>) {
        self.causes.extend(place.located().map(|place| (standing, place, message.into())));
    }

    /// Names the host's code that computed a value as a cause.
    pub fn blame_value(&mut self, value: &Expr, frames: &Frames, message: impl Into<String>) {
        self.cause(&crate::host::value_origin(value), message);
        self.trace_back(value, frames);
    }

    /// Names what went into a value of the host's, as far as there is room.
    pub fn trace_back(&mut self, value: &Expr, frames: &Frames) {
        for (name, place) in frames.lineage(value) {
            self.cause_of(Standing::Remote, &place, format!("`{name}` comes from here"));
        }
    }

    /// Those that are shown. A second one on a line gives way to the first of another.
    fn causes(&self) -> Vec<&(Standing, Location, String)> {
        let mut ranked: Vec<_> = self.causes.iter().collect();
        ranked.sort_by_key(|(standing, ..)| *standing);
        let (mut shown, mut spare) = (Vec::<&(Standing, Location, String)>::new(), Vec::new());
        for cause in ranked {
            let (standing, place, _) = cause;
            match shown.iter().find(|(_, own, _)| (&own.file, own.line) == (&place.file, place.line)) {
                None => shown.push(cause),
                Some(_) if *standing == Standing::Remote || shown.iter().chain(&spare).any(|own| own.1 == *place) => {}
                Some(_) => spare.push(cause),
            }
        }
        shown.into_iter().chain(spare).take(MOST_CAUSES).collect()
    }

    /// Offers a fix, if all its edits could be made.
    pub fn fix(&mut self, description: impl Into<String>, edits: impl IntoIterator<Item = Option<Edit>>) {
        self.tested_fix(Evidence::Untested, description, edits);
    }

    pub fn tested_fix(
        &mut self,
        evidence: Evidence,
        description: impl Into<String>,
        edits: impl IntoIterator<Item = Option<Edit>>,
    ) {
        let edits = edits.into_iter().collect::<Option<Vec<Edit>>>().filter(|edits| !edits.is_empty());
        let fixes = &mut self.finding.fixes;
        if let Some(edits) = edits.filter(|edits| fixes.iter().all(|known| known.edits != *edits)) {
            fixes.push(Fix { description: description.into(), evidence, edits });
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.finding.notes.push(note.into());
    }

    pub fn help(&mut self, help: impl Into<String>) {
        self.finding.help.push(help.into());
    }

    /// Takes the first cause for the mistake itself.
    pub fn settle(&mut self) {
        self.mistake = self.causes().first().map(|(_, place, _)| place.clone());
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
        for (_, place, message) in self.causes().into_iter().cloned().collect::<Vec<_>>() {
            self.relate(Role::Cause, &place, message);
        }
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
