//! An access that stays inside an allocation, but leaves the views of it that the launch was given.

use emulator::{Access, Fault, FaultKind, MemoryFault, Objection, Observer, Problem, Reason, Region, View};
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

#[derive(Debug)]
struct OutsideView;

impl Reason for OutsideView {
    /// A race on those bytes only follows from it.
    fn weight(&self) -> u8 {
        u8::MAX
    }
}

pub struct Views<'a>(pub &'a [View]);

fn holds(view: &View, bytes: Range<u64>) -> bool {
    let next = view.ranges.partition_point(|range| range.end <= bytes.start);
    view.ranges.get(next).is_some_and(|range| range.start <= bytes.start && bytes.end <= range.end)
}

impl Observer for Views<'_> {
    fn access(&mut self, access: &Access, objections: &mut Vec<Objection>) {
        let Region::Global(object) = access.region else { return };
        let Some(view) = self.0.iter().find(|view| view.base == object.base()) else { return };
        if !holds(view, access.pattern.span()) {
            access.pattern.for_each_offset(|lane, offset| {
                if !holds(view, offset..offset + u64::from(access.pattern.size())) {
                    objections.push(Objection { lane, offset: None, other: None, reason: Arc::new(OutsideView) });
                }
            });
        }
    }
}

/// The fault as an overrun, at its first byte outside the view.
pub fn overrun(fault: &Fault, views: &[View]) -> Option<MemoryFault> {
    let FaultKind::Objected(objected) = &fault.kind else { return None };
    let bytes = objected.bytes.as_ref().filter(|_| (&*objected.reason as &dyn Any).is::<OutsideView>())?;
    let emulator::Target::Object(object) = &bytes.target else { return None };
    let (view, end) = (views.iter().find(|view| view.base == object.base()), bytes.offset + u64::from(bytes.size));
    let offset = (bytes.offset..end).find(|&byte| view.is_none_or(|view| !holds(view, byte..byte + 1)))?;
    Some(MemoryFault {
        problem: Problem::OutOfBounds,
        access: bytes.kind,
        size: (end - offset) as u32,
        address: object.base() + offset,
        target: Some(bytes.target.clone()),
        offset: offset as i64,
        reach: offset as i64..end as i64,
        argument_offset: None,
        tensor_map: None,
    })
}
