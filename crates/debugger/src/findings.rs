//! Finds the moment of a fault.

use crate::tape::{Position, Tape, runs};
use emulator::{ArithmeticFault, Control, Fault, FaultKind, Paused, Unreadable};

/// Whether the faulting thread, which is at the fault's instruction, is about to make the fault and not just to run that.
fn is_at_fault(fault: &Fault, paused: &Paused) -> bool {
    let lane = fault.thread.thread as usize;
    let access = paused.access(lane);
    let offset = access.and_then(|access| paused.target(lane, access.address)).map(|(_, offset)| offset);
    match &fault.kind {
        FaultKind::Memory(memory) if memory.target.is_some() => offset == Some(memory.offset),
        FaultKind::Memory(memory) => access.is_none_or(|access| access.address == memory.address) || offset.is_none(),
        FaultKind::Uninitialized(read) => access.is_some_and(|access| {
            let inside = offset.and_then(|offset| read.offset.checked_sub(offset as u64));
            let is_unwritten = |inside| paused.read(lane, access.address + inside, 1) == Err(Unreadable::Unwritten);
            inside.filter(|&inside| inside < access.size.into()).is_some_and(is_unwritten)
        }),
        FaultKind::Objected(objected) => {
            objected.bytes.as_ref().is_none_or(|bytes| offset == Some(bytes.offset as i64))
        }
        FaultKind::Arithmetic(ArithmeticFault::DivisionByZero { .. }) => paused.operand(lane) == Some(0),
        FaultKind::BarrierDivergence { threads_here, .. } => paused.running().count() == *threads_here,
        FaultKind::StackOverflow { .. } | FaultKind::Deadlock(_) => false,
        _ => true,
    }
}

/// Just before the fault, or else where its thread last came to its instruction.
pub fn position_of(fault: &Fault, tape: &mut Tape, control: &Control) -> Option<Position> {
    let (lane, mut found) = (fault.thread.thread as usize, None);
    let _ = tape.visit(fault.thread.block, control, &mut |moment, paused| {
        let is_there = paused.site() == fault.stack[0] && runs(paused, fault.thread);
        if is_there && paused.stack(lane).is_some_and(|stack| stack.starts_with(&fault.stack)) {
            found = Some(Position { moment, thread: fault.thread });
            return !is_at_fault(fault, paused);
        }
        true
    });
    found
}
