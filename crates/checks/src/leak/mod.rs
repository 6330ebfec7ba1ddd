//! The `leak` check: memory that is still allocated after the program's last destructor.

mod wording;

pub use wording::heap_leaks;

use explain::call::Call;
use explain::draft::Draft;
use model::{HostFault, HostFaultKind};
use report::Kind;

pub struct Leak;

impl crate::Rules for Leak {
    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        matches!(fault.kind, HostFaultKind::Leak { .. }).then_some(Kind::Leak)
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        if let HostFaultKind::Leak { first, count, bytes } = &fault.kind {
            wording::leak(call, first, *count, *bytes, draft);
        }
    }
}
