//! Makes, updates, launches and destroys executable graphs.

use super::Call;
use crate::driver::{Answer, Function, Unrestricted, answer, is_capturing};
use crate::{peek, state, watch};
use runtime::Status;
use runtime::shape::volume;
use std::ffi::CString;
use std::sync::atomic::Ordering::Relaxed;

pub fn instantiate(call: &Call) -> Answer {
    call.forward().map_err(|status| call.failed(status))?;
    state().instantiated(peek::word(call.get(0)), call.get(1));
    Ok(())
}

pub fn update(call: &Call) -> Answer {
    state().clones.discard(call.get(0));
    call.forward().map(|()| state().updated(call.get(0), call.get(1)))
}

pub fn change(call: &Call) -> Answer {
    call.forward().map_err(|status| call.failed(status))?;
    match call.hook.name {
        "cuGraphNodeSetEnabled" => state().clones.bar(call.get(0)),
        _ => repeat_in_clone(call, call.get(2)),
    }
    Ok(())
}

/// For a call that has set the parameters of a node in an executable. Without `Exec`, its name is that of the call which
/// does so in a graph, if there is one.
pub fn repeat_in_clone(call: &Call, parameters: u64) {
    let suffix = if call.hook.name.contains("Kernel") && call.hook.revised { "_v2" } else { "" };
    state().clones.change(call.get(0), call.get(1), |node| {
        let name = CString::new(call.hook.name.replace("Exec", "") + suffix).unwrap_or_default();
        answer(Function::named(&name).ok_or(Status::NOT_SUPPORTED)?.call(&[node, parameters]))
    });
}

pub fn destroy(call: &Call) -> Answer {
    match call.hook.name {
        "cuGraphExecDestroy" => call.forward().map(|()| {
            let mut state = state();
            state.graphs.forget(call.get(0));
            state.clones.forget(call.get(0));
        }),
        "cuGraphDestroyNode" => call.forward().map(|()| state().graphs.forget_node(call.get(0))),
        _ if state().graphs.keeps(call.get(0)) => Ok(()),
        _ => call.forward(),
    }
}

/// A graph's kernels must see what has been allocated and freed since it was built.
pub fn launch(call: &Call) -> Answer {
    let (executable, queue) = (call.get(0), call.queue(call.get(1)));
    if !is_capturing(queue.stream) {
        let (mut state, _unrestricted) = (state(), Unrestricted::new());
        state.admit_launch(|_| checks::skipped_graph())?;
        state.refresh_table()?;
        state.refresh_graph(executable, &|| call.place());
        let (pulse, mut numbers) = (state.findings.reporter.pulse(), Vec::new());
        pulse.begin_launch("a graph", 0);
        for launch in state.graphs.launches_in(executable).filter(|launch| launch.heard) {
            pulse.launches.fetch_add(1, Relaxed);
            pulse.replayed.launched_blocks.fetch_add(volume(launch.shape.grid), Relaxed);
            numbers.push(launch.number);
        }
        watch::open_all();
        if state.launch_clone(executable, queue, &|| call.place()) {
            return Ok(());
        }
        // Its nodes may order the host and the GPU.
        watch::stop();
        state.lose_track();
        state.replays().into_iter().for_each(|replays| replays.skip(numbers.drain(..)));
        pulse.replayed.graph_launches.fetch_add(1, Relaxed);
    }
    call.forward().map_err(|status| call.failed(status))
}
