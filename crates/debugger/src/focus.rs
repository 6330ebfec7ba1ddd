//! Where another thread is taken up.

use crate::code::Code;
use crate::tape::{Position, Tape, runs};
use crate::triggers::Hit;
use emulator::{Control, ThreadId};
use report::debug::Reason;
use std::sync::atomic::Ordering::Relaxed;

/// A live thread of the same block is wherever it is at this moment. Any other has run or is yet to run, and is taken up
/// where it comes to the present line as often as the thread in focus has, or else as near to that as it gets.
pub fn switch(
    tape: &mut Tape,
    code: &Code,
    from: Position,
    thread: ThreadId,
    control: &Control,
) -> Result<Hit, String> {
    let (mut arrivals, mut last_mark, mut is_beside) = (vec![0u64; code.sites()], None, false);
    tape.visit(from.thread.block, control, &mut |moment, paused| {
        if code.is_mark(paused.site()) && runs(paused, from.thread) {
            arrivals[paused.site().0 as usize] += 1;
            last_mark = Some(paused.site());
        }
        is_beside =
            thread.block == from.thread.block && moment == from.moment && paused.is_alive(thread.thread as usize);
        moment < from.moment
    })?;
    if is_beside {
        return Ok(Hit::new(Position { thread, ..from }, Reason::Focused));
    }
    let mut left = last_mark.map_or(0, |site| arrivals[site.0 as usize]);
    let (mut same_line, mut last_line) = (None, None);
    tape.visit(thread.block, control, &mut |moment, paused| {
        if code.is_mark(paused.site()) && runs(paused, thread) {
            last_line = Some(Position { moment, thread });
            if Some(paused.site()) == last_mark {
                (same_line, left) = (last_line, left - 1);
            }
        }
        (left > 0 || last_line.is_none()) && !control.interrupt.load(Relaxed)
    })?;
    let remark = match (same_line, left) {
        (Some(_), 0) => None,
        (Some(_), _) => Some("This thread comes to that line less often; this is its last time there."),
        (None, _) => Some("This thread never comes to that line; this is its last."),
    };
    let position = same_line.or(last_line).ok_or("that thread runs none of the user's lines")?;
    Ok(Hit { remark: remark.map(String::from), ..Hit::new(position, Reason::Focused) })
}

/// The first line of the first thread to run.
pub fn entry(tape: &mut Tape, code: &Code) -> Result<Option<Position>, String> {
    let mut found = None;
    tape.play(0..1, &Control::default(), &mut |moment, paused| {
        found = code.is_mark(paused.site()).then(|| Position::of(moment, paused, paused.running().first()));
        found.is_none()
    })?;
    Ok(found)
}
