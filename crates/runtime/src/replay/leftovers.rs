//! Names a tensor that a kernel has left partly unwritten, when work that is not replayed takes it over.
//!
//! That work may read the rest, fill it in or leave it alone, so this is no finding.

use crate::unwritten::{History, judge};
use crate::{Runtime, ranges};
use emulator::Object;
use model::{Write, Writer};
use std::sync::Arc;

impl Runtime {
    /// Completes "not checked: ", if the object's last kernel seems to have missed a part of a tensor that it was given.
    pub(super) fn leftover_in(&mut self, object: &Arc<Object>) -> Option<String> {
        if !self.follows_unwritten(object) {
            return None;
        }
        let record = self.allocations.record(object);
        let Write { call, by: Writer::Kernel(store), .. } = record.allocation.writes.last()? else { return None };
        let passed = call.passed.as_ref()?;
        let history = History { producer: record.producer.as_ref(), ..History::default() };
        let inside = passed.tensors().filter(|(_, own)| own.address.wrapping_sub(object.base()) < object.size());
        inside.into_iter().find_map(|(position, tensor)| {
            let covered = tensor.ranges(object.base());
            let span = covered.first()?.start..covered.last()?.end;
            let gaps = covered.iter().flat_map(|range| object.unwritten(range.clone())).collect();
            let (gaps, _) = judge(gaps, &span, &history).filter(|(_, verdict)| verdict.is_mistake)?;
            let (missed, name) = (ranges::total(&gaps) / tensor.element_bytes, passed.arguments[position].name);
            Some(checks::leftover(store.launch.kernel.name(), name, missed, tensor.elements()))
        })
    }
}
