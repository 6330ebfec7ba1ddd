//! The `numeric` check: NaNs and infinities that arithmetic has made and that reach a result, and divisions by zero.
//!
//! The emulator follows them (`emulator/src/numbers`), and the runtime carries them from launch to launch. Here are
//! the words for where one began, and for where it got to.

mod advice;
mod arrival;
mod calls;
mod division;
mod moment;
mod origin;

pub use division::follows_from_division;

use emulator::{ArithmeticFault, Fault, FaultKind};
use explain::call::Call;
use explain::draft::Draft;
use explain::scene::Scene;
use model::{HostFault, HostFaultKind};
use report::Kind;

pub struct Numeric;

impl crate::Rules for Numeric {
    fn kind_in_kernel(&self, fault: &Fault) -> Option<Kind> {
        match fault.kind {
            FaultKind::Arithmetic(ArithmeticFault::InvalidNumber { .. }) => Some(Kind::InvalidNumber),
            FaultKind::Arithmetic(ArithmeticFault::DivisionByZero { .. }) => Some(Kind::DivisionByZero),
            _ => None,
        }
    }

    fn explain_in_kernel(&self, scene: &Scene, draft: &mut Draft) {
        match &scene.fault.kind {
            FaultKind::Arithmetic(ArithmeticFault::InvalidNumber { calculation, .. }) => {
                origin::explain(scene, calculation, draft)
            }
            FaultKind::Arithmetic(ArithmeticFault::DivisionByZero { used_at, usage }) => {
                division::explain(scene, used_at, *usage, draft)
            }
            _ => {}
        }
    }

    fn kind_on_host(&self, fault: &HostFault) -> Option<Kind> {
        matches!(fault.kind, HostFaultKind::InvalidOutput(_) | HostFaultKind::InvalidResult(_))
            .then_some(Kind::InvalidNumber)
    }

    fn explain_on_host(&self, call: &Call, fault: &HostFault, draft: &mut Draft) {
        match &fault.kind {
            HostFaultKind::InvalidOutput(made) => calls::explain(call, made, draft),
            HostFaultKind::InvalidResult(arrival) => arrival::explain(call, arrival, draft),
            _ => {}
        }
    }
}
