//! A marked kernel as its source has it: lines, frames, and where a breakpoint goes.

use crate::marks;
use debuginfo::DebugInfo;
use emulator::{Kernel, SiteId};
use explain::words::{demangle, identifier, kernel_name};
use report::debug::Trigger;
use report::{Location, Settings};
use std::path::Path;
use std::sync::Arc;

pub struct Code {
    pub kernel: Arc<Kernel>,
    /// By site.
    is_mark: Vec<bool>,
    /// For each of the module's units.
    debug: Vec<Arc<DebugInfo>>,
}

/// A call as the source has it, which may have been inlined.
#[derive(Clone)]
pub struct Level {
    pub site: SiteId,
    /// That of the PTX function's frame.
    pub depth: u32,
    /// The entry of the function's inlined calls.
    pub inlined: Option<usize>,
    pub function: String,
    pub location: Location,
}

impl Code {
    pub fn new(kernel: Arc<Kernel>) -> Self {
        let debug = kernel.module().units().iter().map(|unit| Arc::new(DebugInfo::read(unit))).collect();
        Code { is_mark: kernel.instructions().map(marks::is_mark).collect(), kernel, debug }
    }

    #[inline]
    pub fn is_mark(&self, site: SiteId) -> bool {
        self.is_mark[site.0 as usize]
    }

    pub fn sites(&self) -> usize {
        self.is_mark.len()
    }

    pub fn debug(&self, site: SiteId) -> &Arc<DebugInfo> {
        let unit = self.kernel.site(site).unit;
        &self.debug[self.kernel.module().units().iter().position(|own| std::ptr::eq(&**own, unit)).unwrap_or(0)]
    }

    pub fn described(&self, site: SiteId) -> Option<&debuginfo::Function> {
        self.debug(site).function(&self.kernel.site(site).function.name)
    }

    /// The user's calls on a stack, the innermost first.
    pub fn levels(&self, stack: &[SiteId]) -> Vec<Level> {
        let depths = (0..stack.len() as u32).rev();
        stack.iter().zip(depths).flat_map(|(&site, depth)| self.levels_of(site, depth)).collect()
    }

    fn levels_of(&self, id: SiteId, depth: u32) -> Vec<Level> {
        let site = self.kernel.site(id);
        let locations = &site.function.locations;
        let marked = site.instruction.location.and_then(|index| locations.get(..=index as usize));
        let own = marked.and_then(|marked| marked.iter().rfind(|loc| loc.line > 0)).or(locations.first());
        let shown = |file: u32, line| {
            let path = site.unit.files.get(&file).filter(|path| explain::device::is_shown(path))?;
            Some(Location::line(path, line))
        };
        // Optimized code has its inlined calls in the line marks alone, without their variables.
        let mut outwards = std::iter::successors(own, |loc| locations.get(loc.inlined_at? as usize));
        let mut location = outwards.find_map(|loc| shown(loc.file, loc.line));
        let mut levels = Vec::new();
        let calls = self.described(id).into_iter().flat_map(|own| own.inlined.iter().enumerate().rev());
        for (index, call) in calls.filter(|(_, call)| call.statements.contains(&site.statement)) {
            let level =
                |location| Level { site: id, depth, inlined: Some(index), function: call.name.clone(), location };
            levels.extend(std::mem::replace(&mut location, shown(call.file, call.line)).map(level));
        }
        let function = kernel_name(&site.function.name);
        levels.extend(location.map(|location| Level { site: id, depth, inlined: None, function, location }));
        levels
    }

    /// The first mark of the line or function in each copy of its code, with its place.
    pub fn marks_for(&self, trigger: &Trigger, settings: &Settings) -> Vec<(SiteId, Location)> {
        let sites = (0..self.sites() as u32).map(SiteId).filter(|&site| self.is_mark(site));
        let mut marks: Vec<Level> = sites.filter_map(|site| self.levels_of(site, 0).into_iter().next()).collect();
        let copy = |mark: &Level| (std::ptr::from_ref(self.kernel.site(mark.site).function), mark.inlined);
        match trigger {
            Trigger::Line { file, line } => {
                let own_file = marks.iter().find(|mark| mark.inlined.is_none()).map(|mark| mark.location.file.clone());
                let Some(wanted) = file.clone().or(own_file) else { return Vec::new() };
                let mut known = rustc_hash::FxHashMap::default();
                marks.retain(|mark| {
                    *known
                        .entry(mark.location.file.clone())
                        .or_insert_with(|| is_same_file(&mark.location.file, &wanted, settings))
                });
                // A line with no code stands for the next that has some, within its function.
                let head = |mark: &Level| match mark.inlined {
                    None => self.kernel.site(mark.site).function.locations.first().map(|loc| loc.line),
                    Some(_) => marks.iter().filter(|own| copy(own) == copy(mark)).map(|own| own.location.line).min(),
                };
                let later = marks.iter().filter(|mark| mark.location.line >= *line);
                let inside = later.filter(|mark| mark.location.line == *line || head(mark) <= Some(*line));
                let next = inside.map(|mark| mark.location.line).min();
                marks.retain(|mark| Some(mark.location.line) == next);
            }
            Trigger::Function(name) => marks.retain(|mark| {
                let symbol =
                    if mark.inlined.is_some() { &mark.function } else { &self.kernel.site(mark.site).function.name };
                let whole = demangle(symbol);
                let template = whole.split('<').next().filter(|_| whole.ends_with('>')).unwrap_or_default();
                [identifier(symbol), template.into(), whole].contains(name)
            }),
            Trigger::Entry => {
                marks.retain(|mark| self.kernel.site(mark.site).function.is_kernel && mark.inlined.is_none())
            }
            Trigger::Watch(_) => return Vec::new(),
        }
        let mut copies = rustc_hash::FxHashSet::default();
        marks.into_iter().filter(|mark| copies.insert(copy(mark))).map(|mark| (mark.site, mark.location)).collect()
    }
}

/// `wanted` is a path as the user gave it, or its last parts.
fn is_same_file(path: &str, wanted: &str, settings: &Settings) -> bool {
    let real = |path: &str| settings.working_dir.join(settings.display_path(path)).canonicalize().ok();
    real(path).is_some_and(|path| path.ends_with(wanted) || Some(path) == real(wanted))
        || Path::new(path).ends_with(wanted)
}
