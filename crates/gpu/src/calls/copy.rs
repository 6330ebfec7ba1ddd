//! Copies and memsets. The driver would let one run into the gap after an allocation, or past a host block.

use super::{Call, driver_range, waited};
use crate::driver::{Answer, is_capturing};
use crate::state;
use crate::transfers::{Description, End, Manner, Moved};
use model::{CopyProblem, HostFaultKind, Pointer, Side, Write, Writer};
use runtime::Status;
use runtime::replay::Queue;

fn form(name: &str) -> &str {
    name.trim_end_matches("Async").trim_end_matches("Unaligned")
}

/// Whether the destination and the source are said to be on the device, where anything is said.
#[derive(Clone, Copy)]
struct Stated([Option<bool>; 2]);

impl Stated {
    fn is_on_device(self, side: Side) -> bool {
        self.0[usize::from(side == Side::Source)] == Some(true)
    }

    /// The `cudaMemcpyKind` that the call stands for.
    fn kind(self, moved: &Moved) -> &'static str {
        match self.0 {
            _ if moved.is_fill => "",
            [Some(true), Some(true)] => "cudaMemcpyDeviceToDevice",
            [Some(true), Some(false)] => "cudaMemcpyHostToDevice",
            [Some(false), Some(true)] => "cudaMemcpyDeviceToHost",
            _ => "cudaMemcpyDefault",
        }
    }
}

fn moved_by(call: &Call) -> (Moved, Stated) {
    if let Some(shape) = form(call.hook.name).strip_prefix("cuMemsetD") {
        let element = shape.trim_start_matches("2D").parse().map_or(1, |bits: u64| bits / 8);
        let (width, height) = if shape.starts_with("2D") { (call.get(3), call.get(4)) } else { (call.get(2), 1) };
        return (
            Moved::filled(call.get(0), width.saturating_mul(element), height, call.get(1)),
            Stated([Some(true), None]),
        );
    }
    match &form(call.hook.name)["cuMemcpy".len()..] {
        shape @ ("2D" | "3D") => {
            let description = Description { address: call.get(0), is_3d: shape == "3D" };
            let stated = |side| if description.address == 0 { None } else { description.on_device(side) };
            (Moved::described(description), Stated([Side::Destination, Side::Source].map(stated)))
        }
        direction => {
            let stated = |letter: usize| direction.as_bytes().get(letter).map(|letter| *letter == b'D');
            (Moved::linear(call.get(0), call.get(1), call.get(2)), Stated([3, 0].map(stated)))
        }
    }
}

fn is_wrong(end: &End, pointer: &Pointer, stated: Stated) -> bool {
    match pointer {
        Pointer::Known { allocation, .. } => allocation.freed.is_some(),
        Pointer::Host { .. } | Pointer::StandIn(_) if !stated.is_on_device(end.side) => false,
        // Memory that came to the program in a way that was not seen is for the driver to judge.
        _ => driver_range(end.address).is_none(),
    }
}

fn overruns(end: &End, pointer: &Pointer) -> bool {
    let fits =
        |base: u64, size: u64| end.address.checked_sub(base).is_some_and(|it| it.saturating_add(end.bytes) <= size);
    match pointer {
        // One mapping may run on into the next, so only what has an allocating call or a name has a known end.
        Pointer::Known { allocation, .. } => {
            (allocation.allocated.is_some() || allocation.symbol.is_some()) && !fits(allocation.base, allocation.size)
        }
        Pointer::Host { block: Some(block), .. } => !fits(block.base, block.size),
        _ => false,
    }
}

pub fn transfer(call: &Call) -> Answer {
    let (moved, stated) = moved_by(call);
    let ends = &moved.ends;
    let pointers: Vec<Pointer> = ends.iter().map(|end| state().describe(end.address)).collect();
    let refuse = |end: &End, problem, passes: bool| {
        let error = (!passes).then(|| Status::INVALID_VALUE.name());
        call.refuse(Status::INVALID_VALUE, HostFaultKind::BadCopy { side: end.side, bytes: end.bytes, problem, error })
    };
    let wrong_pointer = |index: usize| {
        let other = pointers.get(1 - index).cloned();
        refuse(
            &ends[index],
            CopyProblem::WrongPointer { pointer: pointers[index].clone(), other, stated: stated.kind(&moved) },
            false,
        )
    };
    if let Some(index) = (0..ends.len()).find(|&index| is_wrong(&ends[index], &pointers[index], stated)) {
        return Err(wrong_pointer(index));
    }
    if let Some((end, pointer)) = ends.iter().zip(&pointers).find(|(end, pointer)| overruns(end, pointer)) {
        return Err(refuse(end, CopyProblem::Overrun(pointer.clone()), matches!(pointer, Pointer::Host { .. })));
    }
    let result = call.forward();
    if !call.hook.name.ends_with("Async") {
        waited()?;
    }
    result.map_err(|status| call.failed(status))?;
    if state().has_replays() {
        follow(call, &moved);
    }
    if let Some(End { side: Side::Destination, address, bytes, .. }) = ends.first()
        && let Pointer::Known { allocation, offset } = &pointers[0]
    {
        let by = match pointers.get(1) {
            _ if moved.is_fill => Writer::Memset,
            Some(Pointer::Known { .. }) => Writer::CopyFromDevice,
            _ => Writer::CopyFromHost,
        };
        let write = Write { call: call.place(), range: *offset as u64..address + bytes - allocation.base, by };
        state().allocations.note_write(allocation.base, write);
    }
    Ok(())
}

/// The stream is the last argument, if there is one.
fn queue_of(call: &Call) -> Queue {
    let index = match form(call.hook.name) {
        "cuMemcpy2D" | "cuMemcpy3D" => 1,
        name if name.starts_with("cuMemsetD2D") => 5,
        _ => 3,
    };
    call.queue(if call.hook.name.ends_with("Async") { call.get(index) } else { 0 })
}

/// Tells the replays of a transfer that has been made.
fn follow(call: &Call, moved: &Moved) {
    let (queue, place) = (queue_of(call), call.place());
    if !call.hook.name.ends_with("Async") {
        state().follow_transfer(moved, Manner::Blocking, queue, place);
    } else if is_capturing(queue.stream) {
        state().clones.note_transfer(moved.clone(), place);
    } else {
        state().follow_transfer(moved, Manner::Async, queue, place);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::{Argument, Function};

    fn spans(name: &str, given: &[u64]) -> (Vec<(u64, u64)>, &'static str) {
        let hook = Box::leak(Box::new(super::super::hook(name, Function(1), None).unwrap()));
        let (moved, stated) =
            moved_by(&Call::new(hook, std::array::from_fn(|index| given.get(index).copied().unwrap_or(0))));
        (moved.ends.iter().map(|end| (end.address, end.bytes)).collect(), stated.kind(&moved))
    }

    #[test]
    fn each_form_spans_its_first_byte_to_its_last() {
        assert_eq!(spans("cuMemcpyDtoHAsync_v2", &[100, 200, 8]), (vec![(100, 8), (200, 8)], "cudaMemcpyDeviceToHost"));
        assert_eq!(spans("cuMemsetD32_v2", &[100, 7, 5]).0, [(100, 20)]);
        assert_eq!(spans("cuMemsetD2D16Async", &[100, 512, 7, 5, 3]).0, [(100, 1034)]);
        let description: [u64; 16] = [4, 1, 1, 1000, 0, 0, 40, 0, 0, 2, 0, 5000, 0, 512, 32, 3];
        let wanted = (vec![(5000, 1056), (1044, 112)], "cudaMemcpyHostToDevice");
        assert_eq!(spans("cuMemcpy2DUnaligned_v2", &[(&description).word()]), wanted);
    }
}
