//! Tells the replays how the program orders its work.

use super::Call;
use crate::driver::{Answer, is_capturing};
use crate::replays::TENSOR_MAP_BYTES;
use crate::transfers::Moved;
use crate::{peek, state, watch};
use runtime::replay::{Step, TensorMap};
use runtime::{TensorDescription, Traversal};

/// Calls with these in their names write memory, or order work, in ways that are not followed.
const UNFOLLOWED: [&str; 7] = [
    "cuMemcpy",
    "cuMemPrefetch",
    "cuStreamAttach",
    "cuCtx",
    // Another process or device is given the memory.
    "cuIpc",
    "ExportPointer",
    "cuPointerSetAttribute",
];

/// So do these, and they can also make a stream wait for the host, or tell the host how far it is.
const MEETING_THE_HOST: [&str; 5] =
    ["cuLaunchHostFunc", "cuStreamAddCallback", "cuStreamBatch", "Value", "SemaphoresAsync"];

fn is_among(name: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| name.contains(part))
}

/// Comes before the call, since a host function may run at once.
pub fn prepare(call: &Call) {
    if is_among(call.hook.name, &MEETING_THE_HOST) {
        watch::stop();
    }
}

/// For a call that has succeeded.
pub fn follow(call: &Call) {
    if !state().has_replays() {
        return;
    }
    let enqueued = |index: usize| Some(call.queue(call.get(index))).filter(|queue| !is_capturing(queue.stream));
    let step = match call.hook.name {
        "cuStreamCreate" | "cuStreamCreateWithPriority" => {
            Some(Step::NewStream { stream: peek::word(call.get(0)), flags: call.half(1), call: call.place() })
        }
        "cuStreamDestroy" => Some(Step::EndStream(call.get(0))),
        "cuEventRecord" | "cuEventRecordWithFlags" => {
            enqueued(1).map(|queue| Step::Record { event: call.get(0), queue })
        }
        "cuStreamWaitEvent" => enqueued(0).map(|queue| Step::WaitForEvent { event: call.get(1), queue }),
        "cuEventDestroy" => Some(Step::EndEvent(call.get(0))),
        "cuStreamSynchronize" | "cuStreamQuery" => Some(Step::StreamFinished(call.queue(call.get(0)))),
        "cuEventSynchronize" | "cuEventQuery" => Some(Step::EventFinished(call.get(0))),
        "cuCtxSynchronize" | "cuEventElapsedTime" => Some(Step::AllFinished),
        name @ ("cuGraphAddMemcpyNode" | "cuGraphAddMemsetNode") => {
            let (moved, place) = (Moved::by_node(call.get(4), name.contains("Memset")), call.place());
            return state().clones.note_transfer(moved, place);
        }
        name if is_among(name, &UNFOLLOWED) || is_among(name, &MEETING_THE_HOST) => return state().lose_track(),
        _ => None,
    };
    if let Some(step) = step {
        state().follow(|replays| replays.tell(step));
    }
}

/// `cuTensorMapEncodeTiled`
pub fn tensor_map(call: &Call) -> Answer {
    call.forward().map_err(|status| call.failed(status))?;
    let axes = u64::from(call.half(2));
    let words = |index, count: u64| (0..count).map(|axis| peek::word(call.get(index) + 8 * axis)).collect();
    let halves = |index| (0..axes).map(|axis| peek::half(call.get(index) + 4 * axis)).collect();
    let [ty, interleave, swizzle, promotion, fill] = [1, 8, 9, 10, 11].map(|index| call.half(index));
    let (address, sizes, strides, steps) = (call.get(3), words(4, axes), words(5, axes - 1), halves(7));
    let tensor = TensorDescription { ty, address, sizes, strides, steps, interleave, swizzle, promotion, fill };
    let map = TensorMap { tensor, traversal: Traversal::Tile(halves(6)), call: call.place() };
    state().follow(|replays| replays.add_tensor_map(peek::bytes(call.get(0), TENSOR_MAP_BYTES), map));
    Ok(())
}
