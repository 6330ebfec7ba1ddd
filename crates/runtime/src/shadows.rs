//! Unwritten values on their way through PyTorch's operators.
//!
//! Python works out which elements of a result come from unwritten ones, and those count as unwritten in turn. Each
//! such result remembers the first operator that computed with them, which is the one to report if they come to matter.

use crate::ranges::Ranges;
use crate::{Result, Runtime, Status, unwritten};
use emulator::{Object, push_runs};
use model::{Allocation, HostCall, HostFaultKind, NamedTensor, Tensor, UnwrittenRead, Writer};
use std::sync::Arc;

pub(crate) struct Source {
    call: HostCall,
    read: UnwrittenRead,
}

/// What an operator does with the unwritten elements that it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Copied,
    Computed,
    CopiedToHost,
}

impl Runtime {
    /// Whether the object's unwritten bytes would still be news.
    pub(crate) fn follows_unwritten(&mut self, object: &Arc<Object>) -> bool {
        let record = self.allocations.record(object);
        let (is_excused, first) = (record.excused, record.source.as_ref().map(|source| source.read.allocation.base));
        let was_told = first.and_then(|base| self.allocations.records.get(&base)).is_some_and(|first| first.excused);
        !is_excused && !was_told && self.findings.reports_unwritten()
    }

    /// A byte for each element from a tensor's first to its last, which is 1 if the element is unwritten.
    pub fn read_shadow(&mut self, tensor: &Tensor, shadow: &mut [u8]) -> Result {
        let (object, _) = self.storage_of(tensor)?;
        let (start, width) = (tensor.address - object.base(), tensor.element_bytes);
        let end = start + shadow.len() as u64 * width;
        Status::INVALID_VALUE.unless(end <= object.size(), "the shadow is longer than the tensor")?;
        shadow.fill(0);
        if self.follows_unwritten(&object) {
            for gap in object.unwritten(start..end) {
                shadow[((gap.start - start) / width) as usize..(gap.end - start).div_ceil(width) as usize].fill(1);
            }
        }
        Ok(())
    }

    /// Sets which elements of a result are unwritten. They got that from `input`.
    pub fn write_shadow(&mut self, tensor: &Tensor, shadow: &[u8], input: NamedTensor, fate: Fate) -> Result {
        let (object, ranges) = self.storage_of(tensor)?;
        let (start, width) = (tensor.address - object.base(), tensor.element_bytes);
        let mut elements = Ranges::new();
        for (index, flags) in shadow.chunks(64).enumerate() {
            let bits = flags.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag != 0));
            push_runs(&mut elements, index as u64 * 64, bits);
        }
        let is_in_place = self.holder(input.tensor.address).is_some_and(|own| own.base() == object.base());
        let source = if elements.is_empty() { None } else { self.source_of(input, fate)? };
        ranges.into_iter().for_each(|range| object.mark_written(range));
        elements.iter().for_each(|run| object.mark_unwritten(start + run.start * width..start + run.end * width));
        // Filling a part of a tensor in place leaves the rest as it was.
        if let Some(source) = source.filter(|_| !is_in_place || fate == Fate::Computed) {
            let variable = Some(Box::new(source.read.read.clone()));
            let first = Arc::new(Allocation { writes: Vec::new(), variable, ..source.read.allocation.clone() });
            self.note_result(&object, 0..object.size(), &source.call, Writer::CopyOfUnwritten(first));
            self.allocations.record(&object).source = Some(source);
        }
        Ok(())
    }

    fn source_of(&mut self, input: NamedTensor, fate: Fate) -> Result<Option<Arc<Source>>> {
        let ((object, ranges), call) = (self.storage_of(&input.tensor)?, self.call());
        let (is_copy, record) = (fate != Fate::Computed, self.allocations.record(&object));
        if let Some(known) = &record.source {
            let is_first = known.read.is_copy && fate != Fate::Copied;
            let first = || Arc::new(Source { call, read: UnwrittenRead { is_copy, ..known.read.clone() } });
            return Ok(Some(if is_first { first() } else { known.clone() }));
        }
        let gaps: Ranges = ranges.iter().flat_map(|range| object.unwritten(range.clone())).collect();
        let Some(span) = ranges.first().zip(ranges.last()).map(|(first, last)| first.start..last.end) else {
            return Ok(None);
        };
        // A script that assigns to some slices of a buffer knows which those are. A kernel may have missed some.
        let (sparse, garbage) = (object.written_sparsely(), object.holds_garbage());
        let history = unwritten::History { rows: None, producer: record.producer.as_ref(), sparse, garbage };
        let is_tolerable = match record.producer {
            Some(_) => unwritten::judge(gaps.clone(), &span, &history).is_none_or(|(_, verdict)| !verdict.is_mistake),
            None => gaps != ranges,
        };
        let read = UnwrittenRead {
            allocation: record.allocation.clone(),
            read: input,
            unwritten: gaps,
            is_copy,
            is_tolerable,
        };
        Ok((!read.unwritten.is_empty()).then(|| Arc::new(Source { call, read })))
    }

    /// The unwritten elements of `input` decide a whole result, or reach the host.
    pub fn report_unwritten(&mut self, input: NamedTensor, fate: Fate) -> Result {
        let (object, _) = self.storage_of(&input.tensor)?;
        if let Some(source) = self.source_of(input, fate)? {
            self.report(source.call.clone(), HostFaultKind::UnwrittenRead(Box::new(source.read.clone())));
            self.allocations.record(&object).excused = true;
            self.allocations.records.entry(source.read.allocation.base).and_modify(|first| first.excused = true);
        }
        Ok(())
    }
}
