//! The emulator's stand-ins for a GPU's buffers, and the copies and frees that touch them.

use super::{Buffer, Queue, Replayer, Span, Transfer};
use crate::races::RangeAccess;
use crate::stream::Waits;
use crate::work::Context;
use crate::{PitchedAddress, Result, Runtime, Status, ranges};
use emulator::{Object, ObjectKind};
use model::{Allocation, HostCall, HostStack, MemoryKind, OperationKind, Writer};
use report::Event;
use std::sync::Arc;

/// Past this many bytes of snapshots, buffers give theirs up after a replay.
const MOST_HELD_BYTES: u64 = 4 << 30;

pub(super) struct Followed {
    pub object: Arc<Object>,
    kind: MemoryKind,
    /// Its invalid numbers are still where they have been marked.
    pub is_current: bool,
    /// It has been given values, and so takes the host's memory.
    pub is_filled: bool,
}

impl Runtime {
    /// An object that findings describe as they would `allocation`.
    pub(crate) fn stand_in_for(&mut self, allocation: &Allocation) -> Result<Arc<Object>> {
        let object = self.memory.allocate(allocation.size).ok_or_else(|| Status::MEMORY_ALLOCATION.quietly())?;
        self.devices[0].used_bytes += allocation.size;
        self.allocations.record(&object).allocation = Allocation { base: object.base(), ..allocation.clone() };
        Ok(object)
    }
}

impl Replayer {
    /// A variable has the `object` that its module gave it.
    pub(super) fn object(&mut self, buffer: &Buffer, variable: Option<Arc<Object>>) -> Result<Arc<Object>> {
        let Allocation { base, size, kind, .. } = buffer.allocation;
        let known = self.buffers.get(&base).map(|known| &known.object);
        let fits = |known: &&Arc<Object>| variable.as_ref().map_or(known.size() == size, |own| Arc::ptr_eq(own, known));
        if let Some(known) = known.filter(fits).filter(|_| !buffer.is_fresh) {
            return Ok(known.clone());
        }
        self.let_go(base, &HostCall::default());
        let object = variable.map_or_else(|| self.runtime.stand_in_for(&buffer.allocation), Ok)?;
        if !buffer.is_fresh {
            object.mark_written(0..object.size());
        }
        self.buffers.insert(base, Followed { object: object.clone(), kind, is_current: false, is_filled: false });
        Ok(object)
    }

    fn let_go(&mut self, base: u64, call: &HostCall) {
        self.settle_numbers(base, call);
        if let Some(known) = self.buffers.remove(&base).filter(|known| known.object.kind() == ObjectKind::Device) {
            self.runtime.release(&known.object, call);
        }
    }

    pub(super) fn settle_numbers(&mut self, base: u64, call: &HostCall) {
        if let Some(Followed { object, kind, is_current, .. }) = self.buffers.get(&base) {
            let is_seen = *is_current && matches!(kind, MemoryKind::Managed | MemoryKind::Pinned);
            self.runtime.settle_numbers_if(is_seen, object, call);
        }
    }

    pub(super) fn forgive(&mut self, base: u64) {
        if let Some(known) = self.buffers.get_mut(&base) {
            let leftover = self.runtime.leftover_in(&known.object);
            leftover.into_iter().for_each(|what| self.runtime.findings.reporter.send(Event::BlindSpot(what)));
            known.object.mark_written(0..known.object.size());
            if std::mem::take(&mut known.is_current) {
                self.lost.extend(self.runtime.numbers.held_origin_in(&known.object));
            }
        }
    }

    pub(super) fn keep_within_budget(&mut self) {
        let filled = self.buffers.iter().filter(|(_, known)| known.is_filled);
        let mut filled = Vec::from_iter(filled.map(|(base, known)| (known.object.size(), *base)));
        filled.sort_unstable();
        let mut held = 0;
        for (size, base) in filled {
            held += size;
            if held > MOST_HELD_BYTES {
                self.forgive(base);
                self.let_go(base, &HostCall::default());
            }
        }
    }

    pub(super) fn free(&mut self, base: u64, queue: Option<Queue>, call: &HostCall) -> Result {
        self.runtime.resume(call);
        if let (Some(queue), Some(object)) = (queue, self.buffers.get(&base).map(|known| known.object.clone())) {
            self.take_turn(queue, Waits::Nothing, |runtime, context, clock| {
                runtime.note_accesses(
                    vec![RangeAccess::whole(object, context.operation(OperationKind::Free, true))],
                    clock,
                );
            })?;
        }
        self.let_go(base, call);
        Ok(())
    }

    pub(super) fn transfer(&mut self, transfer: &Transfer, queue: Queue, call: &HostCall) -> Result {
        self.runtime.resume(call);
        let mut end = |span| Option::map(span, |span: &Span| self.object(&span.buffer, None)).transpose();
        let (to, from) = (end(transfer.to.as_ref())?, end(transfer.from.as_ref())?);
        let base = |span: &Option<Span>| span.as_ref().map(|span| span.buffer.allocation.base);
        let is_current = base(&transfer.from).is_some_and(|base| self.buffers[&base].is_current);
        if let Some(known) = base(&transfer.to).and_then(|base| self.buffers.get_mut(&base)).filter(|_| is_current) {
            known.is_current |= !self.runtime.numbers.trail.has_marks(&known.object);
        }
        let waits = if transfer.waits { Waits::Everything } else { Waits::Nothing };
        self.take_turn(queue, waits, |runtime, context, clock| {
            let ends = (transfer.to.as_ref().zip(to), transfer.from.as_ref().zip(from));
            let accesses = runtime.follow_transfer(transfer, ends, is_current, context);
            runtime.note_accesses(accesses, clock);
        })
    }

    /// Reports the unfinished copy that the access races with, if there is one.
    pub(super) fn host_access(&mut self, base: u64, offset: u64, writes: bool, stack: HostStack) {
        let Some(known) = self.buffers.get(&base) else { return };
        let call = HostCall::new("", stack);
        let operation = Context::in_legacy_stream(&call).operation(OperationKind::HostCode, writes);
        let access = RangeAccess::plain(known.object.clone(), ranges::single(offset..offset + 1), operation);
        let mut finished = self.runtime.timeline.host.clone();
        self.runtime.check_races(&[access], &mut finished, |_| true);
    }
}

type End<'a> = Option<(&'a Span, Arc<Object>)>;

impl Runtime {
    /// No bytes move, unless they carry something that is followed.
    fn follow_transfer(
        &mut self,
        transfer: &Transfer,
        (to, from): (End, End),
        is_current: bool,
        context: &Context,
    ) -> Vec<RangeAccess> {
        let is_on_host = |end: &End| end.as_ref().is_none_or(|own| own.0.buffer.allocation.kind == MemoryKind::Pinned);
        let mut accesses = Vec::new();
        if let Some((Span { bytes, .. }, object)) = &from {
            let copied = ranges::single(bytes.clone());
            if is_on_host(&to) && !transfer.is_internal {
                self.check_written(object, &copied, context.call);
                if self.numbers.trail.has_marks(object) && (is_current || transfer.delivered.is_some()) {
                    transfer.delivered.iter().for_each(|values| object.set_values(bytes.start, values));
                    self.deliver_numbers(object, &copied, context.call, true);
                }
            }
            accesses.push(RangeAccess::plain(object.clone(), copied, context.operation(OperationKind::Copy, false)));
        }
        let Some((Span { bytes, .. }, object)) = &to else { return accesses };
        let (length, trail) = (bytes.end - bytes.start, &mut self.numbers.trail);
        let carries = |(span, source): &&(&Span, Arc<Object>)| {
            !is_on_host(&to)
                && (is_current && trail.has_marks(source) || !source.unwritten(span.bytes.clone()).is_empty())
        };
        if let Some((span, source)) = from.as_ref().filter(carries) {
            trail.carry((object, bytes.start), source, span.bytes.clone());
            object.copy_from(bytes.start, source, span.bytes.start, length);
            let excused = self.allocations.record(source).excused;
            self.allocations.record(object).excused |= excused;
        } else {
            trail.erase(object, bytes.clone());
            object.mark_written(bytes.clone());
        }
        let by = match (transfer.is_fill, is_on_host(&from)) {
            (true, _) => Writer::Memset,
            (_, true) => Writer::CopyFromHost,
            _ => Writer::CopyFromDevice,
        };
        let place = PitchedAddress::linear(object.base() + bytes.start);
        accesses.push(self.note_write(object.clone(), place, [length, 1, 1], by, context));
        accesses
    }
}
