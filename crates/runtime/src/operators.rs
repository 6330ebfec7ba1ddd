//! PyTorch's own operators. Python computes each with a CPU kernel, in the device's memory. Here it is work in a stream,
//! with the bytes that it reads and writes.

use crate::numbers::Floats;
use crate::races::RangeAccess;
use crate::ranges::Ranges;
use crate::stream::Waits;
use crate::work::Context;
use crate::{Handle, Result, Runtime, Status, Work};
use emulator::Object;
use model::{BadIndex, HostCall, HostFaultKind, OperationKind, Passed, Tensor, Write, Writer};
use std::sync::Arc;

#[derive(Clone)]
pub struct Operand {
    object: Arc<Object>,
    tensor: Tensor,
    ranges: Ranges,
    reads: bool,
    writes: bool,
}

impl Operand {
    fn floats(&self) -> Floats {
        Floats { object: self.object.clone(), tensor: self.tensor.clone(), ranges: self.ranges.clone() }
    }
}

#[derive(Clone)]
pub struct Operator {
    operands: Arc<[Operand]>,
    /// Python works out which of its results count as written.
    is_followed: bool,
    /// In a graph: computes the results.
    replay: Option<Arc<dyn Fn() + Send + Sync>>,
    /// In a graph: the NaNs and infinities among its other arguments.
    given: Vec<f64>,
}

/// What Python is to do about an operator that it has declared.
#[derive(Clone, Copy)]
pub enum Verdict {
    Compute,
    /// Some of its input is unwritten.
    Follow,
    /// Its stream is being captured, so nothing has been noted.
    Capture,
}

impl Runtime {
    /// Follows PyTorch's ways from here on. Its destructors abort the process on any error, so a kernel's failure is
    /// told once and does not stick. Its allocator hands freed memory only to later work in the same stream.
    pub fn serve_pytorch(&mut self) {
        self.serves_pytorch = true;
        emulator::keep_freed_pages();
        self.findings.explainer.speak_of_tensors();
    }

    /// Says what the script has passed to the launches that this thread makes next.
    pub fn describe_launches(&mut self, passed: Option<Passed>) {
        match passed {
            Some(passed) => self.passed.insert(self.thread.id, Arc::new(passed)),
            None => self.passed.remove(&self.thread.id),
        };
    }

    /// The parts of objects that a launch may touch, for each that it was given only a part of.
    pub(crate) fn views(&mut self, arguments: &[u8]) -> Arc<[emulator::View]> {
        let mut views: Vec<emulator::View> = Vec::new();
        let Some(passed) = self.call().passed else { return self.views_of_regions(arguments).into() };
        for (_, tensor) in passed.tensors() {
            let Some(object) = self.holder(tensor.address) else { continue };
            let (base, ranges) = (object.base(), tensor.ranges(object.base()));
            match views.iter_mut().find(|view| view.base == base) {
                Some(view) => view.ranges = model::merged([ranges, std::mem::take(&mut view.ranges)].concat()),
                None => views.push(emulator::View { base, argument: None, ranges }),
            }
        }
        views.retain(|view| self.holder(view.base).is_some_and(|own| crate::ranges::total(&view.ranges) < own.size()));
        views.into()
    }

    /// The allocation behind a tensor that has elements.
    pub(crate) fn storage_of(&mut self, tensor: &Tensor) -> Result<(Arc<Object>, Ranges)> {
        let object = self.holder(tensor.address);
        let found = object.map(|object| (tensor.ranges(object.base()), object));
        match found.filter(|(ranges, object)| ranges.last().is_none_or(|last| last.end <= object.size())) {
            Some((ranges, object)) => Ok((object, ranges)),
            None => Err(Status::ILLEGAL_ADDRESS.because("a tensor's memory has been freed, or is too small for it")),
        }
    }

    /// With `picks`, the operator touches only the elements at those offsets from the tensor's first.
    pub fn operand(&mut self, tensor: Tensor, reads: bool, writes: bool, picks: Option<&[u64]>) -> Result<Operand> {
        let (object, whole) = self.storage_of(&tensor)?;
        let (start, width) = (tensor.address - object.base(), tensor.element_bytes);
        let element = |pick: &u64| start + pick * width..start + (pick + 1) * width;
        let ranges = picks.map_or(whole, |picks| model::merged(picks.iter().map(element).collect()));
        Ok(Operand { object, tensor, ranges, reads, writes })
    }

    fn reads_unwritten(&mut self, operand: &Operand) -> bool {
        operand.reads
            && operand.ranges.iter().any(|range| !operand.object.unwritten(range.clone()).is_empty())
            && self.follows_unwritten(&operand.object)
    }

    /// Notes an operator that Python is about to compute. One that `waits` returns a value to the host.
    pub fn declare_operator(&mut self, operands: Vec<Operand>, stream: Handle, waits: bool) -> Result<Verdict> {
        let resolved = self.resolve_stream(stream)?;
        if self.is_captured(resolved)? {
            return if waits {
                self.synchronize_stream(stream).map(|()| Verdict::Capture)
            } else {
                Ok(Verdict::Capture)
            };
        }
        let is_followed = operands.iter().any(|operand| self.reads_unwritten(operand));
        let work = Work::Operator(Operator { operands: operands.into(), is_followed, replay: None, given: Vec::new() });
        let waits = if waits || self.blocks_launches() { Waits::Everything } else { Waits::Nothing };
        self.submit_and_wait(stream, work, waits)?;
        self.loans.latest = Some((self.thread.id, self.call()));
        Ok(if is_followed { Verdict::Follow } else { Verdict::Compute })
    }

    /// Adds an operator, with its results among its operands, to the graph that is being captured.
    pub fn capture_operator(
        &mut self,
        operands: Vec<Operand>,
        stream: Handle,
        replay: Arc<dyn Fn() + Send + Sync>,
        given: Vec<f64>,
    ) -> Result {
        self.submit(
            stream,
            Work::Operator(Operator { operands: operands.into(), is_followed: false, replay: Some(replay), given }),
        )
    }

    pub(crate) fn run_operator(&mut self, operator: &Operator, context: &Context) -> Result<Vec<RangeAccess>> {
        let is_live = operator.operands.iter().all(|operand| !operand.object.is_freed());
        // What is computed from unwritten elements may be anything.
        let computation = (self.follows_numbers() && is_live && !operator.is_followed).then(|| {
            let reads = operator.operands.iter().filter(|own| own.reads && own.tensor.format().is_some());
            self.begin_computation(context.call, reads.map(|own| (own.floats(), own.writes)).collect())
        });
        if let Some(replay) = &operator.replay {
            Status::ILLEGAL_ADDRESS.unless(is_live, "a tensor that the graph uses has been freed since its capture")?;
            if operator.operands.iter().any(|operand| self.reads_unwritten(operand)) {
                self.note_blind_spot(checks::BlindSpot::OperatorsInGraphs);
            }
            replay();
            let outputs: Vec<Floats> = operator.operands.iter().filter(|own| own.writes).map(Operand::floats).collect();
            computation.into_iter().for_each(|own| self.end_computation(own, &outputs, &operator.given));
        } else {
            self.await_results(computation);
        }
        self.findings.reporter.pulse().operators.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let mut accesses = Vec::with_capacity(operator.operands.len());
        for Operand { object, ranges, writes, .. } in operator.operands.iter().filter(|own| !own.ranges.is_empty()) {
            if *writes {
                if !operator.is_followed {
                    ranges.iter().for_each(|range| object.mark_written(range.clone()));
                }
                self.note_result(object, ranges[0].start..ranges[ranges.len() - 1].end, context.call, Writer::Operator);
            }
            let operation = context.operation(OperationKind::Operator, *writes);
            accesses.push(RangeAccess::plain(object.clone(), ranges.clone(), operation));
        }
        Ok(accesses)
    }

    pub(crate) fn note_result(
        &mut self,
        object: &Arc<Object>,
        range: std::ops::Range<u64>,
        call: &HostCall,
        by: Writer,
    ) {
        self.version += 1;
        let record = self.allocations.record(object);
        record.allocation.record(Write { call: call.clone(), range, by });
        record.version = self.version;
    }

    pub fn report_bad_index(&mut self, mut bad: BadIndex) {
        let holder = self.holder(bad.indexes.tensor.address);
        bad.allocation = holder.map(|object| self.allocations.record(&object).allocation.clone());
        let call = self.call();
        self.report(call, HostFaultKind::BadIndex(Box::new(bad)));
    }

    /// The operator was given values for which its GPU kernel would fail an assertion.
    pub fn report_bad_values(&mut self, rule: String) {
        let call = self.call();
        self.report(call, HostFaultKind::BadValues { rule });
    }
}
