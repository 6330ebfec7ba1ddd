//! Calls that need more stack than a thread has.

use explain::draft::Draft;
use explain::scene::Scene;
use explain::words::{self, bytes, count, number};
use report::Space;

/// The most stack that CUDA gives a thread.
const LARGEST_STACK: u64 = 512 << 10;

pub fn stack_overflow(scene: &Scene, [needed, limit]: [u64; 2], depth: u32, function: &str, draft: &mut Draft) {
    let callee = words::identifier(function);
    let call = scene.statement().and_then(|statement| statement.calls(&callee).pop()).map(|call| call.span.location());
    let call = call.or_else(|| scene.location());
    draft.finding.space = Some(Space::Local);
    draft.headline(format!(
        "`{}` overflows its stack of {} in `{callee}`, {} deep",
        scene.name,
        bytes(limit),
        count(depth, "call")
    ));
    draft.primary(&call, format!("this call needs {}, {}", bytes(needed), scene.in_thread()));
    draft.note(scene.pattern("overflow"));
    draft.cause(&call, "");
    draft.cause(&scene.host, format!("launched with a stack of {} per thread", bytes(limit)));
    let larger = (limit.max(needed) * 16).next_power_of_two().min(LARGEST_STACK);
    let per_call = number(needed.div_ceil(depth.max(1).into()));
    draft.help(format!("if the recursion is meant to go deeper, call `cudaDeviceSetLimit(cudaLimitStackSize, {larger})` before the launch; each call takes about {per_call} bytes"));
    draft.help("otherwise check its base case, or turn it into a loop");
    let raise = format!("cudaDeviceSetLimit(cudaLimitStackSize, {larger});");
    draft.fix("raise the stack's limit", [scene.text.as_ref().and_then(|text| text.span.statement_before(&raise))]);
}
