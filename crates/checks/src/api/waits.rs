//! Calls that come too early or too late, and a wait that never comes.

use explain::call::Call;
use explain::draft::Draft;
use explain::words::{self, count};
use report::Severity;

const LONGEST_QUOTE: usize = 60;

pub fn early_timing(call: &Call, error: &str, draft: &mut Draft) {
    let event = call.argument(2).map_or_else(|| "stop".into(), |event| event.span.text());
    draft.headline(format!("`{}` asks for a time before anything has waited for its events", call.api));
    draft.primary(&call.frames, format!("returns {error} and sets no time while the work is under way"));
    draft.cause(&call.frames, "");
    draft.help(format!("call `cudaEventSynchronize({event})` first"));
    let wait = format!("cudaEventSynchronize({event});");
    draft.fix("wait for the event", [call.argument(2).and_then(|own| own.span.statement_before(&wait))]);
}

pub fn lost_output(call: &Call, kernel: &str, text: &str, draft: &mut Draft) {
    let name = words::kernel_name(kernel);
    let location = call.frames.launch(kernel).map(|text| text.span.location()).or_else(|| call.frames.location());
    let first: String = text.lines().next().unwrap_or_default().chars().take(LONGEST_QUOTE).collect();
    draft.headline(format!("what `{name}` prints is lost, since the program ends without waiting for it"));
    draft.primary(&location, "this returns at once");
    draft.cause(&location, "");
    draft.note(format!("it printed {}, starting with {first:?}", count(text.lines().count() as u64, "line")));
    draft.help("call `cudaDeviceSynchronize()` before the program ends");
    let wait = call.frames.launch(kernel).and_then(|text| text.span.statement_after("cudaDeviceSynchronize();"));
    draft.fix("wait for the kernel", [wait]);
    draft.finding.kernel = Some(name);
}

pub fn late_call(call: &Call, error: &str, only_tidies: bool, draft: &mut Draft) {
    draft.headline(format!("`{}` fails with {error}: it is called after CUDA has shut down", call.api));
    draft.cause(&call.frames, "this runs while the program exits");
    draft.note("an object that is made before the first CUDA call, as a global is, is destroyed after CUDA shuts down");
    draft.help("release the object before `main` returns, or make it a local variable of `main`");
    if only_tidies {
        draft.finding.severity = Severity::Warning;
    }
}
