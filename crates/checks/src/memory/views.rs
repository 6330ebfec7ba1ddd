//! An access that stays inside an allocation, but leaves the views of it that the launch was given.

use emulator::{
    Access, Fault, FaultKind, Launch, MemoryFault, Objection, Observer, Reason, Region, SiteId, TouchedBytes, View,
};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
pub struct OutsideView {
    /// That of the view.
    pub argument: Option<u32>,
}

impl Reason for OutsideView {
    /// A race on those bytes only follows from it.
    fn weight(&self) -> u8 {
        u8::MAX
    }
}

pub struct Views<'a> {
    views: &'a [View],
    /// The arguments behind each site, if some view is for one.
    roots: FxHashMap<SiteId, Vec<u32>>,
}

fn holds(view: &View, bytes: Range<u64>) -> bool {
    let next = view.ranges.partition_point(|range| range.end <= bytes.start);
    view.ranges.get(next).is_some_and(|range| range.start <= bytes.start && bytes.end <= range.end)
}

impl<'a> Views<'a> {
    pub fn new(launch: &'a Launch) -> Self {
        let is_by_argument = launch.views.iter().any(|view| view.argument.is_some());
        Views {
            views: &launch.views,
            roots: if is_by_argument { launch.kernel.arguments_behind_sites() } else { Default::default() },
        }
    }
}

impl Observer for Views<'_> {
    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        let Region::Global(object) = access.region else { return };
        let views = || self.views.iter().filter(|view| view.base == object.base());
        let is_behind =
            |view: &&View| self.roots.get(&access.site).zip(view.argument).is_some_and(|(all, own)| all.contains(&own));
        let view =
            explain::source::only(views().filter(is_behind)).or_else(|| views().find(|view| view.argument.is_none()));
        if let Some(view) = view.filter(|view| !holds(view, access.pattern.span())) {
            access.pattern.for_each_offset(|lane, offset| {
                if !holds(view, offset..offset + u64::from(access.pattern.size())) {
                    let reason = Arc::new(OutsideView { argument: view.argument });
                    objections.push(Objection { lane, offset: None, other: None, reason });
                }
            });
        }
    }
}

pub fn of(fault: &Fault) -> Option<(&OutsideView, &TouchedBytes)> {
    let FaultKind::Objected(objected) = &fault.kind else { return None };
    (&*objected.reason as &dyn Any).downcast_ref().zip(objected.bytes.as_ref())
}

/// The fault as an overrun, at its first byte outside the view.
pub fn overrun(fault: &Fault, views: &[View]) -> Option<MemoryFault> {
    let (_, bytes) = of(fault)?;
    let emulator::Target::Object(object) = &bytes.target else { return None };
    let (view, end) = (views.iter().find(|view| view.base == object.base()), bytes.offset + u64::from(bytes.size));
    let offset = (bytes.offset..end).find(|&byte| view.is_none_or(|view| !holds(view, byte..byte + 1)))?;
    Some(MemoryFault {
        size: (end - offset) as u32,
        address: object.base() + offset,
        ..super::bounds::overrun_at(bytes, 0, offset..end)
    })
}
