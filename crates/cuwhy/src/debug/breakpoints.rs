//! The user's breakpoints and watchpoints, which outlast a run.

use report::Location;
use report::debug::{Breakpoint, Placement, Trigger};

pub struct Entry {
    pub breakpoint: Breakpoint,
    pub is_enabled: bool,
    /// It is deleted at its first hit.
    pub is_temporary: bool,
    pub hits: u64,
    /// What the latest launch that it applied to has made of it.
    pub placement: Option<Placement>,
}

impl Entry {
    pub fn is_watch(&self) -> bool {
        matches!(self.breakpoint.trigger, Trigger::Watch(_))
    }

    pub fn location(&self) -> Option<&Location> {
        self.placement.as_ref()?.location.as_ref()
    }

    /// "Breakpoint 2"
    pub fn title(&self) -> String {
        let noun = match (self.is_watch(), self.is_temporary) {
            (true, _) => "Watchpoint",
            (_, true) => "Temporary breakpoint",
            _ => "Breakpoint",
        };
        format!("{noun} {}", self.breakpoint.number)
    }

    /// "Breakpoint 2 at a.cu:17 if i == 3"
    pub fn description(&self) -> String {
        let place = match (&self.breakpoint.trigger, self.location()) {
            (Trigger::Watch(expression), _) => format!(": {expression}"),
            (Trigger::Function(name), Some(location)) => format!(" in {name} at {location}"),
            (Trigger::Function(name), None) => format!(" in {name}"),
            (_, Some(location)) => format!(" at {location}"),
            (Trigger::Line { file: Some(file), line }, _) => format!(" at {file}:{line}"),
            (Trigger::Line { line, .. }, _) => format!(" at line {line}"),
            (Trigger::Entry, _) => " at the first launch".into(),
        };
        let condition = self.breakpoint.condition.as_ref().map(|text| format!(" if {text}")).unwrap_or_default();
        format!("{}{place}{condition}", self.title())
    }

    /// Why it had no effect on a run, if it applied to no launch.
    pub fn complaint(&self) -> Option<String> {
        let why = match &self.placement {
            Some(Placement { problem: Some(problem), .. }) if self.is_watch() => problem,
            None if !self.is_watch() => "no kernel that ran has code there; host code is not stepped",
            _ => return None,
        };
        self.is_enabled.then(|| format!("{} never applied: {why}.", self.description()))
    }
}

#[derive(Default)]
pub struct Breakpoints {
    pub entries: Vec<Entry>,
    made: u32,
}

impl Breakpoints {
    pub fn add(&mut self, trigger: Trigger, condition: Option<String>, is_temporary: bool) -> u32 {
        self.made += 1;
        let breakpoint = Breakpoint { number: self.made, trigger, condition };
        self.entries.push(Entry { breakpoint, is_enabled: true, is_temporary, hits: 0, placement: None });
        self.made
    }

    pub fn get(&mut self, number: u32) -> Result<&mut Entry, String> {
        let entry = self.entries.iter_mut().find(|entry| entry.breakpoint.number == number);
        entry.ok_or_else(|| format!("there is no breakpoint {number}"))
    }

    pub fn remove(&mut self, number: u32) {
        self.entries.retain(|entry| entry.breakpoint.number != number);
    }

    pub fn enabled(&self) -> Vec<Breakpoint> {
        self.entries.iter().filter(|entry| entry.is_enabled).map(|entry| entry.breakpoint.clone()).collect()
    }
}
