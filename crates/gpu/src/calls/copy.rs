//! Copies and memsets. The driver would let one run into the gap after an allocation, or past a host block.

use super::{Call, driver_range, waited};
use crate::driver::{Answer, is_capturing};
use crate::{peek, state};
use model::{Allocation, CopyProblem, HostFaultKind, HostStack, MemoryKind, Pointer, Side, Write, Writer};
use runtime::Status;
use runtime::replay::{Queue, Span, Step, Transfer};

/// One side of a transfer, from its first byte to its last.
#[derive(Clone, Copy)]
struct End {
    side: Side,
    address: u64,
    bytes: u64,
    on_device: Option<bool>,
}

fn form(name: &str) -> &str {
    name.trim_end_matches("Async").trim_end_matches("Unaligned")
}

/// The bytes that a box spans, or 0 if it is empty.
fn span([width, height, depth]: [u64; 3], pitch: u64, rows: u64) -> u64 {
    let last_row = || (depth - 1).saturating_mul(rows).saturating_add(height - 1);
    if [width, height, depth].contains(&0) { 0 } else { last_row().saturating_mul(pitch).saturating_add(width) }
}

/// A side of a `CUDA_MEMCPY2D` or `CUDA_MEMCPY3D`, unless it is an array.
fn described(side: Side, description: u64, is_3d: bool) -> Option<End> {
    let (side_words, type_at) = if is_3d { (11, 4) } else { (7, 2) };
    let word = |index: u64| peek::word(description + 8 * index);
    let own = |index: u64| word(index + if side == Side::Source { 0 } else { side_words });
    let (on_device, start) = match own(type_at) as u32 {
        1 => (Some(false), own(type_at + 1)),
        2 => (Some(true), own(type_at + 2)),
        4 => (None, own(type_at + 2)),
        _ => return None,
    };
    let (z, pitch, rows, depth) = if is_3d { (own(2), own(9), own(10), word(24)) } else { (0, own(6), 0, 1) };
    let row = z.wrapping_mul(rows).wrapping_add(own(1));
    let address = start.wrapping_add(row.wrapping_mul(pitch)).wrapping_add(own(0));
    Some(End {
        side,
        address,
        bytes: span([word(2 * side_words), word(2 * side_words + 1), depth], pitch, rows),
        on_device,
    })
}

/// The destination and any source, and the `cudaMemcpyKind` that the call stands for.
fn ends(call: &Call) -> (Vec<End>, &'static str) {
    let sides = [Side::Destination, Side::Source];
    if let Some(shape) = form(call.hook.name).strip_prefix("cuMemsetD") {
        let element = shape.trim_start_matches("2D").parse().map_or(1, |bits: u64| bits / 8);
        let (width, height) = if shape.starts_with("2D") { (call.get(3), call.get(4)) } else { (call.get(2), 1) };
        let bytes = span([width.saturating_mul(element), height, 1], call.get(1), 0);
        return (vec![End { side: sides[0], address: call.get(0), bytes, on_device: Some(true) }], "");
    }
    let ends: Vec<End> = match &form(call.hook.name)["cuMemcpy".len()..] {
        _ if call.get(0) == 0 && call.hook.name.contains(['2', '3']) => Vec::new(),
        shape @ ("2D" | "3D") => {
            sides.into_iter().filter_map(|side| described(side, call.get(0), shape == "3D")).collect()
        }
        direction => {
            let on_device = |letter: usize| direction.as_bytes().get(letter).map(|letter| *letter == b'D');
            let end = |index, letter| End {
                side: sides[index],
                address: call.get(index),
                bytes: call.get(2),
                on_device: on_device(letter),
            };
            vec![end(0, 3), end(1, 0)]
        }
    };
    let stated = match ends.iter().map(|end| end.on_device).collect::<Vec<_>>()[..] {
        [Some(true), Some(true)] => "cudaMemcpyDeviceToDevice",
        [Some(true), Some(false)] => "cudaMemcpyHostToDevice",
        [Some(false), Some(true)] => "cudaMemcpyDeviceToHost",
        _ => "cudaMemcpyDefault",
    };
    (ends, stated)
}

fn is_wrong(end: &End, pointer: &Pointer) -> bool {
    match pointer {
        Pointer::Known { allocation, .. } => allocation.freed.is_some(),
        Pointer::Host { .. } | Pointer::StandIn(_) if end.on_device != Some(true) => false,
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
    let (mut ends, stated) = ends(call);
    ends.retain(|end| end.bytes != 0);
    let pointers: Vec<Pointer> = ends.iter().map(|end| state().describe(end.address)).collect();
    let refuse = |end: &End, problem, passes: bool| {
        let error = (!passes).then(|| Status::INVALID_VALUE.name());
        call.refuse(Status::INVALID_VALUE, HostFaultKind::BadCopy { side: end.side, bytes: end.bytes, problem, error })
    };
    let wrong_pointer = |index: usize| {
        let other = pointers.get(1 - index).cloned();
        refuse(&ends[index], CopyProblem::WrongPointer { pointer: pointers[index].clone(), other, stated }, false)
    };
    if let Some(index) = (0..ends.len()).find(|&index| is_wrong(&ends[index], &pointers[index])) {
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
        follow(call, &ends, &pointers);
    }
    if let Some(End { side: Side::Destination, address, bytes, .. }) = ends.first()
        && let Pointer::Known { allocation, offset } = &pointers[0]
    {
        let by = match pointers.get(1) {
            _ if stated.is_empty() => Writer::Memset,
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
fn follow(call: &Call, ends: &[End], pointers: &[Pointer]) {
    /// Up to so many bytes that reach the host are kept, to see whether a NaN is among them.
    const MOST_DELIVERED: u64 = 64 << 10;
    let (name, queue) = (call.hook.name, queue_of(call));
    let is_async = name.ends_with("Async");
    if ends.is_empty() && !name.contains("2D") && !name.contains("3D") || is_async && is_capturing(queue.stream) {
        return;
    }
    let known = |side: Side| {
        ends.iter().zip(pointers).find_map(|(end, pointer)| match pointer {
            Pointer::Known { allocation, offset } if end.side == side => Some((allocation, *offset as u64, end.bytes)),
            _ => None,
        })
    };
    let (to, from, is_fill) = (known(Side::Destination), known(Side::Source), name.starts_with("cuMemset"));
    let is_on_device = |end: Option<(&Allocation, u64, u64)>| end.is_some_and(|own| own.0.kind == MemoryKind::Device);
    let stays_on_device = is_on_device(to) && (is_fill || is_on_device(from));
    let waits =
        if is_async { to.is_none() || !is_on_device(to) && !is_on_device(from) && !is_fill } else { !stays_on_device };
    let fits = |end: Option<(&Allocation, u64, u64)>| end.is_none_or(|(own, offset, bytes)| offset + bytes <= own.size);
    if name.contains("2D") || name.contains("3D") || !fits(to) || !fits(from) {
        return state().follow(|replays| {
            replays.overwritten(Some(to.map(|own| own.0.base).as_slice()));
            replays.tell(Step::Work(queue));
            if waits {
                replays.tell(Step::StreamFinished(queue));
            }
        });
    }
    let is_delivered = from.is_some() && matches!(pointers[0], Pointer::Host { .. }) && ends[0].bytes <= MOST_DELIVERED;
    let (delivered, place) = (is_delivered.then(|| peek::bytes(ends[0].address, ends[0].bytes as usize)), call.place());
    let is_internal = crate::python::has_tensors()
        && matches!(&place.stack, HostStack::Script(frames) if frames.first().is_some_and(|own| !checks::is_user_file(&own.0)));
    state().follow(|replays| {
        let mut span =
            |(allocation, offset, bytes)| Span { buffer: replays.buffer(allocation), bytes: offset..offset + bytes };
        let (from, to) = (from.map(&mut span), to.map(&mut span));
        replays.tell(Step::Transfer(
            Box::new(Transfer { to, from, is_fill, waits, is_internal, delivered }),
            queue,
            place,
        ));
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::{Argument, Function};

    fn spans(name: &str, given: &[u64]) -> (Vec<(u64, u64)>, &'static str) {
        let hook = Box::leak(Box::new(super::super::hook(name, Function(1), None).unwrap()));
        let (ends, stated) =
            ends(&Call::new(hook, std::array::from_fn(|index| given.get(index).copied().unwrap_or(0))));
        (ends.iter().map(|end| (end.address, end.bytes)).collect(), stated)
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
