//! Memory that passes between Python and the device without a copy, and what PyTorch's allocator makes of a free.

use crate::races::{Pending, RangeAccess};
use crate::work::Context;
use crate::{Failure, Handle, Result, Runtime};
use emulator::Object;
use model::{HostCall, Operation, OperationKind};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;

/// The result of an operator, in the host's memory.
struct Offer {
    bytes: Range<u64>,
    operator: HostCall,
}

/// Memory that was freed while another stream could still use it.
struct EarlyFree {
    user: Arc<Pending>,
    free: Operation,
}

#[derive(Default)]
pub(crate) struct Loans {
    /// By thread.
    offers: FxHashMap<u64, Offer>,
    /// The latest operator, with its thread.
    pub latest: Option<(u64, HostCall)>,
    /// The objects that Python has a CPU tensor for, and that have since been freed.
    pub ended: Vec<u64>,
    /// By the stream that they were freed in.
    early_frees: FxHashMap<Handle, Vec<EarlyFree>>,
}

impl Runtime {
    /// The thread's next allocation takes these bytes for its own. Python keeps them until it hears that the loan has ended.
    pub fn offer(&mut self, bytes: Range<u64>) -> Result {
        // Taking the stack again for each result would cost more than the rest.
        let latest =
            self.loans.latest.clone().filter(|(thread, call)| *thread == self.thread.id && call.api == self.api);
        let operator = latest.map_or_else(|| self.call(), |(_, call)| call);
        match self.loans.offers.insert(self.thread.id, Offer { bytes, operator }) {
            Some(_) => Err(Failure::unsupported("an allocator for PyTorch other than the one that cuwhy sets")),
            None => Ok(()),
        }
    }

    /// The host's address for a new object, if this thread has offered one. The allocation then counts as the operator's.
    pub(crate) fn take_offer(&mut self, size: u64) -> Option<u64> {
        let offer =
            self.loans.offers.remove(&self.thread.id).filter(|offer| size <= offer.bytes.end - offer.bytes.start)?;
        (self.api, self.stack) = (offer.operator.api, Some(offer.operator.stack));
        Some(offer.bytes.start)
    }

    /// The base and the size of the object at `address`, and where the host has its bytes.
    pub fn borrow(&mut self, address: u64) -> Option<[u64; 3]> {
        let object = self.holder(address)?;
        self.allocations.record(&object).is_lent = true;
        Some([object.base(), object.size(), object.host_address()])
    }

    pub fn take_ended_loans(&mut self, most: usize) -> Vec<u64> {
        let kept = self.loans.ended.len().saturating_sub(most);
        self.loans.ended.split_off(kept)
    }

    /// In PyTorch a free is no race by itself: it becomes one when its stream allocates again.
    pub(crate) fn defer_races_of_free(&mut self, object: &Arc<Object>, stream: Handle) -> Result {
        let (stream, call) = (self.resolve_stream(stream)?, self.call());
        let kind = self.streams.table.get(stream)?.kind.clone();
        let free = Context { stream: &kind, ..Context::in_legacy_stream(&call) }.operation(OperationKind::Free, true);
        let (access, clock) = (RangeAccess::whole(object.clone(), free), self.frontier(stream)?);
        for user in self.unfinished.opposing(&access, &clock) {
            let early = EarlyFree { user: user.clone(), free: access.operation.clone() };
            self.loans.early_frees.entry(stream).or_default().push(early);
        }
        self.unfinished.forget(object);
        Ok(())
    }

    /// A resolved stream allocates, and so may get memory that it freed early.
    pub(crate) fn check_reuse(&mut self, stream: Handle, size: u64) -> Result {
        let Some(mut frees) = self.loans.early_frees.remove(&stream) else { return Ok(()) };
        let clock = self.frontier(stream)?;
        frees.retain(|early| !clock.covers(early.user.stamp));
        for EarlyFree { user, free } in frees.extract_if(.., |early| size <= early.user.access.object.size()) {
            self.report_race(&user, free, 0..user.access.object.size());
        }
        self.loans.early_frees.extend((!frees.is_empty()).then_some((stream, frees)));
        Ok(())
    }
}
