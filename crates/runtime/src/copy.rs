//! Copies and memsets, checked on both sides.

use crate::memory::Origin;
use crate::races::RangeAccess;
use crate::ranges::{self, Ranges};
use crate::stream::Waits;
use crate::work::Context;
use crate::{Failure, Handle, Result, Runtime, Status, Work, unwritten};
use emulator::{Object, ObjectKind};
use model::{Allocation, CopyProblem, HostCall, HostFaultKind, OperationKind, Pointer, Side, Write, Writer};
use std::sync::Arc;

/// A `cudaMemcpyKind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Direction(pub u32);

impl Direction {
    const HOST_TO_HOST: Direction = Direction(0);
    pub const HOST_TO_DEVICE: Direction = Direction(1);
    pub const DEVICE_TO_HOST: Direction = Direction(2);
    pub const DEVICE_TO_DEVICE: Direction = Direction(3);
    pub const INFERRED: Direction = Direction(4);

    fn name(self) -> Option<&'static str> {
        let names =
            ["cudaMemcpyHostToHost", "cudaMemcpyHostToDevice", "cudaMemcpyDeviceToHost", "cudaMemcpyDeviceToDevice"];
        if self == Self::INFERRED { Some("cudaMemcpyDefault") } else { names.get(self.0 as usize).copied() }
    }

    /// Whether `side` is said to be on the device, if anything is said.
    fn on_device(self, side: Side) -> Option<bool> {
        (self.0 < 4).then_some(self.0 & if side == Side::Destination { 1 } else { 2 } != 0)
    }

    /// Refuses a direction that puts an array or a variable on the host.
    pub fn require_device(self, side: Side, bytes: u64) -> Result {
        if self.on_device(side) != Some(false) {
            return Ok(());
        }
        let clause = format!("it is on the device, but the direction is `{}`", self.name().unwrap_or_default());
        Err(bad_copy(Status::INVALID_DIRECTION, side, bytes, CopyProblem::Other(clause)))
    }
}

/// The first byte of a box, and the distances between its rows and between its slices.
#[derive(Clone, Copy, Debug, Default)]
pub struct PitchedAddress {
    pub address: u64,
    pub pitch: u64,
    pub slice_pitch: u64,
}

impl PitchedAddress {
    pub fn linear(address: u64) -> Self {
        PitchedAddress::pitched(address, u64::MAX)
    }

    pub fn pitched(address: u64, pitch: u64) -> Self {
        PitchedAddress { address, pitch, slice_pitch: 0 }
    }

    /// The bytes from the first of a box that is not empty to its last.
    fn span(self, [width, height, depth]: [u64; 3]) -> u64 {
        let slices = (depth - 1).saturating_mul(self.slice_pitch);
        slices.saturating_add((height - 1).saturating_mul(self.pitch)).saturating_add(width)
    }

    /// Where each row starts, if the first does at `start`.
    fn rows(self, start: u64, [_, height, depth]: [u64; 3]) -> impl Iterator<Item = u64> {
        (0..depth).flat_map(move |z| (0..height).map(move |y| start + z * self.slice_pitch + y * self.pitch))
    }

    fn ranges(self, object: &Object, extent: [u64; 3]) -> Ranges {
        ranges::merged(self.rows(self.address - object.base(), extent).map(|row| row..row + extent[0]).collect())
    }
}

/// `extent` is in bytes, rows and slices.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub to: PitchedAddress,
    pub from: PitchedAddress,
    pub extent: [u64; 3],
    pub direction: Direction,
}

impl Transfer {
    pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Self {
        Transfer {
            to: PitchedAddress::linear(to),
            from: PitchedAddress::linear(from),
            extent: [bytes, 1, 1],
            direction,
        }
    }
}

/// Fills with the low `element_bytes` of `value`. `extent` is in bytes, rows and slices.
#[derive(Clone, Copy, Debug)]
pub struct Fill {
    pub to: PitchedAddress,
    pub extent: [u64; 3],
    pub value: u32,
    pub element_bytes: u32,
}

pub(crate) fn bad_copy(status: Status, side: Side, bytes: u64, problem: CopyProblem) -> Failure {
    status.blaming(HostFaultKind::BadCopy { side, bytes, problem, error: Some(status.name()) })
}

fn is_on_host(end: &Option<Arc<Object>>) -> bool {
    end.as_ref().is_none_or(|object| object.kind() == ObjectKind::Pinned)
}

fn is_device_only(end: &Option<Arc<Object>>) -> bool {
    end.as_ref().is_some_and(|object| !matches!(object.kind(), ObjectKind::Pinned | ObjectKind::Managed))
}

/// One side of a copy or memset, as the program gave it.
struct End {
    side: Side,
    place: PitchedAddress,
    extent: [u64; 3],
    on_device: Option<bool>,
    other: Option<u64>,
    stated: &'static str,
}

impl Runtime {
    /// A copy that waits as `cudaMemcpy` does, or with a `stream`, as `cudaMemcpyAsync` does.
    pub fn copy(&mut self, transfer: Transfer, stream: Option<Handle>) -> Result {
        self.usable()?;
        let ends = self.check_copy(&transfer).inspect_err(|_| self.excuse(transfer.to.address))?;
        let Some([to, from]) = ends else { return Ok(()) };
        let crosses = stream.is_none() && self.wait_for_owners([&to, &from])?;
        let stays_on_host = is_on_host(&to) && is_on_host(&from)
            || transfer.direction == Direction::HOST_TO_HOST && !is_device_only(&to) && !is_device_only(&from);
        let waits = match stream {
            None if crosses || !is_device_only(&to) => Waits::Everything,
            None if is_device_only(&from) => Waits::Nothing,
            // Pageable memory is staged, and may reach the device only after the call has returned.
            None if from.is_none() => Waits::EarlierWork,
            None => Waits::Everything,
            Some(_) if to.is_none() || stays_on_host => Waits::Everything,
            Some(_) => Waits::Nothing,
        };
        self.submit_and_wait(stream.unwrap_or(0), Work::Copy(transfer), waits)
    }

    /// A memset. Without a `stream` it waits only if the host can see the memory.
    pub fn fill(&mut self, fill: Fill, stream: Option<Handle>) -> Result {
        self.usable()?;
        let to = self.check_fill(&fill).inspect_err(|_| self.excuse(fill.to.address))?;
        let waits = stream.is_none() && (self.wait_for_owners([&to])? || !is_device_only(&to));
        let waits = if waits { Waits::Everything } else { Waits::Nothing };
        if to.is_none() { Ok(()) } else { self.submit_and_wait(stream.unwrap_or(0), Work::Fill(fill), waits) }
    }

    /// A call without a stream is ordered with the work of each other device whose memory it touches, if there is one.
    fn wait_for_owners<const N: usize>(&mut self, ends: [&Option<Arc<Object>>; N]) -> Result<bool> {
        let mut crosses = false;
        for object in ends.into_iter().filter(|end| is_device_only(end)).flatten() {
            let owner = self.allocations.record(object).device;
            if owner != self.thread.device {
                self.wait_for_device(owner)?;
                crosses = true;
            }
        }
        Ok(crosses)
    }

    fn end_of(transfer: &Transfer, side: Side) -> End {
        let (place, other) =
            if side == Side::Destination { (transfer.to, transfer.from) } else { (transfer.from, transfer.to) };
        let (on_device, stated) = (transfer.direction.on_device(side), transfer.direction.name().unwrap_or_default());
        End { side, place, extent: transfer.extent, on_device, other: Some(other.address), stated }
    }

    /// The objects written and read, with `None` for ordinary host memory; or nothing if the copy is empty.
    pub(crate) fn check_copy(&mut self, transfer: &Transfer) -> Result<Option<[Option<Arc<Object>>; 2]>> {
        if transfer.direction.name().is_none() {
            return Err(Status::INVALID_DIRECTION.because(format!("{} is no `cudaMemcpyKind`", transfer.direction.0)));
        }
        if transfer.extent.contains(&0) {
            return Ok(None);
        }
        let [to, from] = [Side::Destination, Side::Source].map(|side| Self::end_of(transfer, side));
        // A wrong pointer is the likelier mistake than a size that does not fit it.
        let objects = [self.check_pointer(&to)?, self.check_pointer(&from)?];
        self.check_size(&to, objects[0].as_deref())?;
        self.check_size(&from, objects[1].as_deref())?;
        Ok(Some(objects))
    }

    pub(crate) fn check_fill(&mut self, fill: &Fill) -> Result<Option<Arc<Object>>> {
        Status::INVALID_VALUE
            .unless(matches!(fill.element_bytes, 1 | 2 | 4), "an element must have 1, 2 or 4 bytes")?;
        if fill.extent.contains(&0) {
            return Ok(None);
        }
        let (side, on_device) = (Side::Destination, Some(true));
        let end = End { side, place: fill.to, extent: fill.extent, on_device, other: None, stated: "" };
        let object = self.check_pointer(&end)?;
        self.check_size(&end, object.as_deref()).map(|()| object)
    }

    fn wrong_pointer(&mut self, end: &End) -> CopyProblem {
        let (pointer, other) = (self.describe(end.place.address), end.other.map(|other| self.describe(other)));
        CopyProblem::WrongPointer { pointer, other, stated: end.stated }
    }

    fn check_pointer(&mut self, end: &End) -> Result<Option<Arc<Object>>> {
        let address = end.place.address;
        let object = self.memory.find(address);
        let fine = match &object {
            Some(object) => !object.is_freed() && object.kind() != ObjectKind::Heap,
            None => end.on_device != Some(true) && self.host.is_mapped(address..address.saturating_add(1)),
        };
        if fine {
            return Ok(object);
        }
        self.refuse_truncated(address)?;
        Err(bad_copy(Status::INVALID_VALUE, end.side, end.place.span(end.extent), self.wrong_pointer(end)))
    }

    fn check_size(&mut self, end: &End, object: Option<&Object>) -> Result {
        let (PitchedAddress { address, pitch, .. }, [width, height, depth]) = (end.place, end.extent);
        let bytes = end.place.span(end.extent);
        let (is_copy, has_rows) = (end.other.is_some(), height > 1 || depth > 1);
        if width > pitch && (has_rows || is_copy && pitch != 0) {
            let status = if is_copy && has_rows { Status::INVALID_PITCH } else { Status::INVALID_VALUE };
            let clause = format!("the width, {width} bytes, exceeds the pitch, {pitch}");
            return Err(bad_copy(status, end.side, bytes, CopyProblem::Other(clause)));
        }
        let fits =
            |base: u64, size: u64| address.checked_sub(base).is_some_and(|offset| offset.saturating_add(bytes) <= size);
        let inside = match object {
            Some(object) => fits(object.base(), object.size()),
            None => match self.host.block(address) {
                Some(block) => fits(block.base, block.size),
                None => self.host.is_mapped(address..address.saturating_add(bytes)),
            },
        };
        if inside {
            return Ok(());
        }
        // A GPU does not know where host memory ends, and would run over it.
        let error = object.map(|_| Status::INVALID_VALUE.name());
        let problem = CopyProblem::Overrun(self.describe(address));
        Err(Status::INVALID_VALUE.blaming(HostFaultKind::BadCopy { side: end.side, bytes, problem, error }))
    }

    pub(crate) fn run_copy(&mut self, transfer: &Transfer, context: &Context) -> Result<Vec<RangeAccess>> {
        let Some([to, from]) = self.check_copy(transfer)? else { return Ok(Vec::new()) };
        self.check_direction(transfer, [&to, &from], context.call);
        if is_device_only(&to) {
            self.check_overlap(transfer, context.call);
        }
        from.iter().for_each(|object| self.report_overrun(object));
        if let Some(object) = from.as_ref().filter(|_| is_on_host(&to) && !self.numbers.trail.is_empty()) {
            self.deliver_numbers(object, &transfer.from.ranges(object, transfer.extent), context.call, true);
        }
        self.move_bytes(transfer, to.as_deref(), from.as_deref());

        let mut accesses = Vec::new();
        let mut by = if is_on_host(&from) { Writer::CopyFromHost } else { Writer::CopyFromDevice };
        if let Some(object) = &from {
            let ranges = transfer.from.ranges(object, transfer.extent);
            if is_on_host(&to) {
                self.check_written(object, &ranges, context.call);
                self.check_length(object, transfer, context.call);
            }
            if to.is_some() && ranges.iter().any(|range| !object.unwritten(range.clone()).is_empty()) {
                let source = self.allocations.record(object);
                by = Writer::CopyOfUnwritten(Arc::new(Allocation { writes: Vec::new(), ..source.allocation.clone() }));
                // What has been said of the source holds for its copy.
                let excused = source.excused;
                to.iter().for_each(|to| self.allocations.record(to).excused |= excused);
            }
            let operation = context.operation(OperationKind::Copy, false);
            accesses.push(RangeAccess::plain(object.clone(), ranges, operation));
        }
        if let Some(object) = to {
            accesses.push(self.note_write(object, transfer.to, transfer.extent, by, context));
        }
        Ok(accesses)
    }

    fn move_bytes(&mut self, transfer: &Transfer, to: Option<&Object>, from: Option<&Object>) {
        let start = |place: PitchedAddress, object: Option<&Object>| place.address - object.map_or(0, Object::base);
        let (width, extent) = (transfer.extent[0], transfer.extent);
        let targets = transfer.to.rows(start(transfer.to, to), extent);
        for (target, source) in targets.zip(transfer.from.rows(start(transfer.from, from), extent)) {
            match (to, from.filter(|_| to.is_some_and(|to| to.kind() != ObjectKind::Pinned))) {
                (Some(to), Some(from)) => self.numbers.trail.carry((to, target), from, source..source + width),
                (Some(to), None) => self.numbers.trail.erase(to, target..target + width),
                (None, _) => {}
            }
            match (to, from) {
                (Some(to), Some(from)) => to.copy_from(target, from, source, width),
                (Some(to), None) => self.host.view(source..source + width, &mut |bytes| to.write(target, bytes)),
                (None, Some(from)) => self.host.edit(target..target + width, &mut |bytes| from.read(source, bytes)),
                (None, None) => {
                    let mut staged = Vec::new();
                    self.host.view(source..source + width, &mut |bytes| staged = bytes.to_vec());
                    self.host.edit(target..target + width, &mut |bytes| bytes.copy_from_slice(&staged));
                }
            }
        }
    }

    /// A GPU lets device memory pass for host memory, though the manual leaves the outcome undefined.
    fn check_direction(&mut self, transfer: &Transfer, objects: [&Option<Arc<Object>>; 2], call: &HostCall) {
        let ends = [Side::Destination, Side::Source].map(|side| Self::end_of(transfer, side));
        let mut sides = ends.iter().zip(objects);
        // The host may read a `constexpr` variable, so only a stand-in that is written is surely a mistake.
        let to_stand_in =
            |end: &End| end.side == Side::Destination && self.modules.variable_behind(end.place.address).is_some();
        if let Some((end, _)) =
            sides.find(|(end, object)| end.on_device == Some(false) && is_device_only(object) || to_stand_in(end))
        {
            let (bytes, problem) = (end.place.span(end.extent), self.wrong_pointer(end));
            let kind = HostFaultKind::BadCopy { side: end.side, bytes, problem, error: None };
            self.report(call.clone(), kind);
        }
    }

    fn check_overlap(&mut self, transfer: &Transfer, call: &HostCall) {
        let (distance, [bytes, rows @ ..]) = (transfer.to.address.abs_diff(transfer.from.address), transfer.extent);
        if rows == [1, 1] && (1..bytes).contains(&distance) {
            let problem = CopyProblem::Other("its source and its destination overlap".into());
            self.report(call.clone(), HostFaultKind::BadCopy { side: Side::Destination, bytes, problem, error: None });
        }
    }

    /// Has the source looked at for a copy that takes as many bytes of a kernel's results as there may be elements.
    fn check_length(&mut self, object: &Arc<Object>, transfer: &Transfer, call: &HostCall) {
        const ELEMENT_SIZES: [u64; 5] = [2, 4, 8, 12, 16];
        const POINTER: u64 = 8;
        let ([bytes, rows @ ..], size) = (transfer.extent, object.size());
        let is_fraction =
            ELEMENT_SIZES.iter().any(|&element| bytes * element == size) || bytes == POINTER && size > bytes;
        if !is_fraction
            || rows != [1, 1]
            || transfer.from.address != object.base()
            || !object.unwritten(bytes..size).is_empty()
        {
            return;
        }
        let to = transfer.to.address;
        let block = self
            .holder(to)
            .map(|own| own.base() + own.size())
            .or_else(|| self.host.block(to).map(|own| own.base + own.size));
        let (room, allocation) = (block.map(|end| end - to), &self.allocations.record(object).allocation);
        if room.is_none_or(|room| room >= size) && self.findings.doubted_copies.insert(call.clone()) {
            let kind = HostFaultKind::ShortCopy { allocation: allocation.clone(), bytes, room };
            self.report(call.clone(), kind);
        }
    }

    pub(crate) fn check_written(&mut self, object: &Arc<Object>, copied: &Ranges, call: &HostCall) {
        let record = self.allocations.record(object);
        let tracked =
            matches!(object.kind(), ObjectKind::Device | ObjectKind::Managed) && record.origin != Origin::Array;
        if !tracked || record.excused || !self.findings.reports_unwritten() {
            return;
        }
        let gaps: Ranges = copied.iter().flat_map(|range| object.unwritten(range.clone())).collect();
        let copied = copied[0].start..copied[copied.len() - 1].end;
        let (sparse, garbage) = (object.written_sparsely(), object.holds_garbage());
        let history = unwritten::History { rows: record.rows, producer: record.producer.as_ref(), sparse, garbage };
        let Some((unwritten, verdict)) = unwritten::judge(gaps, &copied, &history) else { return };
        if verdict.period.is_some() && verdict.period == record.padding {
            return;
        }
        let kind = HostFaultKind::UnwrittenCopy { allocation: record.allocation.clone(), copied, unwritten, verdict };
        let is_reported = self.report(call.clone(), kind);
        let record = self.allocations.record(object);
        // After a mere warning, a kernel that reads those bytes is still news.
        record.excused = is_reported && verdict.is_mistake;
        record.padding = verdict.period.filter(|_| !is_reported);
    }

    pub(crate) fn run_fill(&mut self, fill: &Fill, context: &Context) -> Result<Vec<RangeAccess>> {
        let Some(object) = self.check_fill(fill)? else { return Ok(Vec::new()) };
        let element = &fill.value.to_le_bytes()[..fill.element_bytes as usize];
        let width = fill.extent[0];
        let mixed = element.iter().any(|byte| *byte != element[0]);
        let row = mixed.then(|| element.repeat(width as usize / element.len()));
        for start in fill.to.rows(fill.to.address - object.base(), fill.extent) {
            self.numbers.trail.erase(&object, start..start + width);
            match &row {
                Some(row) => object.write(start, row),
                None => object.fill(start, width, element[0]),
            }
        }
        Ok(vec![self.note_write(object, fill.to, fill.extent, Writer::Memset, context)])
    }

    pub(crate) fn note_write(
        &mut self,
        object: Arc<Object>,
        place: PitchedAddress,
        extent: [u64; 3],
        by: Writer,
        context: &Context,
    ) -> RangeAccess {
        let what = if matches!(by, Writer::Memset) { OperationKind::Memset } else { OperationKind::Copy };
        let start = place.address - object.base();
        let write = Write { call: context.call.clone(), range: start..start + place.span(extent), by };
        self.version += 1;
        let record = self.allocations.record(&object);
        record.allocation.record(write);
        record.version = self.version;
        let (ranges, operation) = (place.ranges(&object, extent), context.operation(what, true));
        RangeAccess::plain(object, ranges, operation)
    }

    /// A copy to or from (as `side` says) the variable whose stand-in is at `symbol`; `other` is the other side.
    pub fn symbol_transfer(
        &mut self,
        side: Side,
        (symbol, offset): (u64, u64),
        other: u64,
        bytes: u64,
        direction: Direction,
    ) -> Result<Transfer> {
        let variable = self.symbol(symbol)?;
        direction.require_device(side, bytes)?;
        if offset.saturating_add(bytes) > variable.size() {
            let allocation = self.allocations.record(&variable).allocation.clone();
            let problem = CopyProblem::Overrun(Pointer::Known { allocation, offset: offset as i64 });
            return Err(bad_copy(Status::INVALID_VALUE, side, bytes, problem));
        }
        let address = variable.base() + offset;
        let (to, from) = if side == Side::Destination { (address, other) } else { (other, address) };
        Ok(Transfer::linear(to, from, bytes, direction))
    }
}
