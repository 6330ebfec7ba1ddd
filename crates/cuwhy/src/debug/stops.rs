//! The words for where a thread is, after gdb's and cuda-gdb's.

use super::listing;
use report::debug::{Frame, Halt, Reason};

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// "block (3,0,0), thread (5,0,0)"
pub fn thread(halt: &Halt) -> String {
    format!("block {}, thread {}", triple(halt.focus.block), triple(halt.focus.thread))
}

/// "[launch 2, scale<<<(4,1,1),(256,1,1)>>> from a.cu:40, block (3,0,0), thread (5,0,0)]"
pub fn focus(halt: &Halt) -> String {
    let Halt { launch, kernel, grid, block, frames, .. } = halt;
    let caller = frames.iter().find(|frame| frame.is_host).and_then(|frame| frame.location.as_ref());
    let from = caller.map(|location| format!(" from {location}")).unwrap_or_default();
    format!("[launch {launch}, {kernel}<<<{},{}>>>{from}, {}]\n", triple(*grid), triple(*block), thread(halt))
}

/// "scale (n=4) at a.cu:17"
pub fn call(frame: &Frame) -> String {
    let at = frame.location.as_ref().map(|location| format!(" at {location}")).unwrap_or_default();
    let arguments = if frame.is_host { "[host]".into() } else { format!("({})", frame.arguments) };
    format!("{} {arguments}{at}\n", frame.function)
}

pub fn source_line(frame: &Frame) -> String {
    frame.location.as_ref().map(listing::line).unwrap_or_default()
}

/// Why it has stopped, in a line or a few. `cause` names the breakpoint or the finding.
pub fn reason(halt: &Halt, cause: &str) -> String {
    match &halt.reason {
        Reason::Breakpoint(_) => format!("{cause}, "),
        Reason::Watchpoint { old, new, .. } => format!("{cause}\nOld value = {old}\nNew value = {new}\n"),
        Reason::Finding(_) => format!("Stopped just before {cause}\n"),
        Reason::ThreadEnd => "The thread has run its last line; `continue` goes on with the others.\n".into(),
        Reason::ThreadStart => "No more reverse-execution history: this is the thread's first line.\n".into(),
        Reason::Interrupted => "Interrupted.\n".into(),
        Reason::Stepped | Reason::Returned(_) | Reason::Focused => String::new(),
    }
}

/// What is the same as at the stop before is left out.
pub fn stop(halt: &Halt, cause: &str, before: Option<&Halt>) -> String {
    let same_thread =
        before.filter(|own| (own.launch, own.focus) == (halt.launch, halt.focus) && halt.reason != Reason::Focused);
    let calls = |halt: &Halt| halt.frames.iter().map(|frame| frame.function.clone()).collect::<Vec<_>>();
    let is_plain = matches!(halt.reason, Reason::Stepped | Reason::ThreadEnd | Reason::ThreadStart);
    let is_same_call = is_plain && same_thread.is_some_and(|before| calls(before) == calls(halt));
    let mut text = if same_thread.is_some() { String::new() } else { focus(halt) };
    text.extend(halt.remarks.iter().map(|remark| format!("{remark}\n")));
    text += &reason(halt, cause);
    text.extend(halt.frames.first().filter(|_| !is_same_call).map(call));
    text.extend(halt.frames.first().map(source_line));
    text
}
