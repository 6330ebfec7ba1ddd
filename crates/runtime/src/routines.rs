//! Runs the calls of cuBLAS, cuFFT and cuRAND as work in a stream, and checks what they read and write.
//!
//! If a routine has read unwritten elements, it runs again with a NaN in each. The results that differ count as
//! unwritten in turn, so padding that is never used is no finding. Padding spoils no larger share of the results than it
//! is of the operands. So it is a finding at once if more differ, one that goes to the host does, or an operand was not
//! written at all.

use crate::device::Health;
use crate::numbers::Floats;
use crate::races::RangeAccess;
use crate::ranges::{self, Ranges};
use crate::stream::Waits;
use crate::work::Context;
use crate::{Handle, Result, Runtime, Status, Work};
use emulator::{Object, ObjectKind};
use libraries::{Device, Outcome, Routine, Stopped};
use model::{Allocation, BadOperand, HostFaultKind, LibraryOperand, OperationKind, UnwrittenOperand, Writer};
use std::ops::Range;
use std::sync::Arc;

/// An operand that lies within an object.
struct Placed {
    operand: LibraryOperand,
    object: Arc<Object>,
}

impl Placed {
    /// The object's bytes in the order of the operand's elements, as pieces of one length.
    fn pieces(&self) -> (Vec<u64>, usize) {
        let (tensor, mut length) = (&self.operand.tensor, 1);
        let mut axes: Vec<_> = tensor.axes.iter().copied().filter(|(size, _)| *size != 1).collect();
        while let Some((size, _)) = axes.pop_if(|(_, stride)| *stride == length) {
            length *= size;
        }
        let spread = |starts: Vec<u64>, (size, stride): (u64, u64)| {
            starts
                .into_iter()
                .flat_map(|start| (0..size).map(move |index| start + index * stride * tensor.element_bytes))
                .collect()
        };
        (
            axes.into_iter().fold(vec![tensor.address - self.object.base()], spread),
            (length * tensor.element_bytes) as usize,
        )
    }

    fn ranges(&self) -> Ranges {
        self.operand.tensor.ranges(self.object.base())
    }

    fn floats(&self) -> Floats {
        Floats { object: self.object.clone(), tensor: self.operand.tensor.clone(), ranges: self.ranges() }
    }

    fn gaps(&self) -> Ranges {
        self.ranges().into_iter().flat_map(|range| self.object.unwritten(range)).collect()
    }
}

/// One run of a routine. Its writes wait until it has ended.
struct Run<'a> {
    runtime: &'a mut Runtime,
    /// Unwritten bytes read as all ones, which make a NaN in every float type.
    poisons: bool,
    reads: Vec<Placed>,
    writes: Vec<(Placed, Vec<u8>)>,
    refused: Option<BadOperand>,
}

impl Run<'_> {
    fn place(&mut self, operand: &LibraryOperand, writes: bool) -> Outcome<Placed> {
        let address = operand.tensor.address;
        let fits = |object: &Arc<Object>| {
            operand.extent(None) <= object.base() + object.size() - address && object.kind() != ObjectKind::Heap
        };
        let Some(object) = self.runtime.holder(address).filter(fits) else {
            self.refused =
                Some(BadOperand { operand: operand.clone(), pointer: self.runtime.describe(address), writes });
            return Err(Stopped);
        };
        Ok(Placed { operand: operand.clone(), object })
    }
}

impl Device for Run<'_> {
    fn read(&mut self, operand: &LibraryOperand) -> Outcome<Vec<u8>> {
        if operand.tensor.elements() == 0 {
            return Ok(Vec::new());
        }
        let placed = self.place(operand, false)?;
        let (starts, length) = placed.pieces();
        let mut bytes = vec![0; starts.len() * length];
        for (&start, piece) in starts.iter().zip(bytes.chunks_exact_mut(length)) {
            placed.object.read(start, piece);
            let gaps = if self.poisons { placed.object.unwritten(start..start + length as u64) } else { Vec::new() };
            for gap in gaps {
                piece[(gap.start - start) as usize..(gap.end - start) as usize].fill(u8::MAX);
            }
        }
        self.reads.push(placed);
        Ok(bytes)
    }

    fn write(&mut self, operand: &LibraryOperand, bytes: Vec<u8>) -> Outcome {
        if operand.tensor.elements() > 0 {
            let placed = self.place(operand, true)?;
            self.writes.extend((!bytes.is_empty()).then_some((placed, bytes)));
        }
        Ok(())
    }
}

/// The bytes of the elements on which two runs disagree.
fn differing((placed, bytes): &(Placed, Vec<u8>), others: &[u8]) -> Vec<Range<u64>> {
    let ((starts, length), width) = (placed.pieces(), placed.operand.tensor.element_bytes as usize);
    let pairs = bytes.chunks(width).zip(others.chunks(width)).enumerate().filter(|(_, (one, other))| one != other);
    let start = |index: usize| starts[index * width / length] + (index * width % length) as u64;
    model::merged(pairs.map(|(index, _)| start(index)..start(index) + width as u64).collect())
}

impl Runtime {
    /// Enqueues a routine. If it `answers` the host, this waits, and gives the bytes.
    pub fn submit_routine(&mut self, stream: Handle, routine: Routine, answers: bool) -> Result<Vec<u8>> {
        let waits = if answers || self.blocks_launches() { Waits::Everything } else { Waits::Nothing };
        self.submit_and_wait(stream, Work::Routine(routine), waits)?;
        if answers && self.is_captured_stream(stream)? {
            self.synchronize_stream(stream)?;
        }
        Ok(std::mem::take(&mut self.answer))
    }

    fn is_captured_stream(&mut self, stream: Handle) -> Result<bool> {
        let resolved = self.resolve_stream(stream)?;
        self.is_captured(resolved)
    }

    /// Whether so many bytes lie within one live allocation.
    pub fn has_room(&self, address: u64, bytes: u64) -> bool {
        self.holder(address).is_some_and(|object| bytes <= object.base() + object.size() - address)
    }

    fn attempt(&mut self, routine: &Routine, poisons: bool) -> (Vec<u8>, Run<'_>) {
        let mut run = Run { runtime: self, poisons, reads: Vec::new(), writes: Vec::new(), refused: None };
        (routine(&mut run).unwrap_or_default(), run)
    }

    pub(crate) fn run_routine(&mut self, routine: &Routine, context: &Context) -> Vec<RangeAccess> {
        let (answer, Run { reads, writes, refused, .. }) = self.attempt(routine, false);
        if let Some(bad) = refused {
            if self.report(context.call.clone(), HostFaultKind::BadOperand(Box::new(bad))) {
                self.devices[context.device].health = Health::Failing(Status::ILLEGAL_ADDRESS);
            } else {
                self.findings.mask(checks::skipped_launch(context.call.api));
            }
            return Vec::new();
        }
        let source = reads.iter().filter(|read| !read.gaps().is_empty() && self.follows_unwritten(&read.object));
        let source = source.min_by_key(|read| read.gaps() != read.ranges());
        let spoiled =
            source.map(|source| self.spoiled_by(source, routine, (&answer, &writes), context)).unwrap_or_default();
        let is_judged = self.follows_numbers() && source.is_none();
        let is_written = |read: &Placed| writes.iter().any(|(own, _)| own.object.id() == read.object.id());
        let operands = reads.iter().filter(|_| is_judged).map(|read| (read.floats(), is_written(read))).collect();
        let computation = self.begin_computation(context.call, operands);
        let mut touched: Vec<_> = reads.iter().map(|read| (read, false)).collect();
        for (index, (placed, bytes)) in writes.iter().enumerate() {
            let ((starts, length), object) = (placed.pieces(), &placed.object);
            starts.iter().zip(bytes.chunks(length)).for_each(|(&start, piece)| object.write(start, piece));
            let gaps = spoiled.get(index).filter(|gaps| !gaps.is_empty());
            gaps.into_iter().flatten().for_each(|gap| object.mark_unwritten(gap.clone()));
            let by = match source.filter(|_| gaps.is_some()) {
                Some(source) => {
                    let first = self.allocations.record(&source.object).allocation.clone();
                    Writer::CopyOfUnwritten(Arc::new(Allocation { writes: Vec::new(), ..first }))
                }
                None => Writer::Operator,
            };
            self.note_result(object, starts[0]..starts[0] + placed.operand.extent(None), context.call, by);
            touched.push((placed, true));
        }
        if is_judged {
            let outputs: Vec<Floats> = writes.iter().map(|(placed, _)| placed.floats()).collect();
            self.end_computation(computation, &outputs, &[]);
        }
        self.answer = answer;
        self.findings.reporter.pulse().library_calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        touched.sort_by_key(|(placed, writes)| (placed.object.id(), *writes));
        let alike = touched.chunk_by(|one, other| one.0.object.id() == other.0.object.id() && one.1 == other.1);
        let access = |all: &[(&Placed, bool)]| {
            let ranges = model::merged(all.iter().flat_map(|(placed, _)| placed.ranges()).collect());
            RangeAccess::plain(all[0].0.object.clone(), ranges, context.operation(OperationKind::Routine, all[0].1))
        };
        alike.map(access).collect()
    }

    /// For each write, the bytes that stay unwritten. There are none if this has reported the read.
    fn spoiled_by(
        &mut self,
        source: &Placed,
        routine: &Routine,
        (answer, writes): (&[u8], &[(Placed, Vec<u8>)]),
        context: &Context,
    ) -> Vec<Ranges> {
        let (other_answer, Run { reads, writes: others, .. }) = self.attempt(routine, true);
        let spoiled: Vec<Ranges> = writes.iter().zip(&others).map(|(own, (_, other))| differing(own, other)).collect();
        let share = |part: &Ranges, whole: &Placed| ranges::total(part) as f64 / ranges::total(&whole.ranges()) as f64;
        let of_operands = reads.iter().map(|read| share(&read.gaps(), read)).sum::<f64>();
        let of_results = spoiled.iter().zip(writes).map(|(part, (whole, _))| share(part, whole)).fold(0., f64::max);
        let is_padding =
            of_results == 0. || of_results <= of_operands * (1. + 1e-9) && source.gaps() != source.ranges();
        if other_answer == answer && others.len() == writes.len() && is_padding {
            return spoiled;
        }
        let record = self.allocations.record(&source.object);
        record.excused = true;
        let read = UnwrittenOperand {
            operand: source.operand.clone(),
            allocation: record.allocation.clone(),
            unwritten: source.gaps(),
        };
        self.report(context.call.clone(), HostFaultKind::UnwrittenOperand(Box::new(read)));
        Vec::new()
    }
}
