//! Makes, updates, launches and destroys executable graphs.

use super::Call;
use crate::driver::{Answer, Unrestricted, is_capturing};
use crate::{peek, state};
use std::sync::atomic::Ordering::Relaxed;

pub fn instantiate(call: &Call) -> Answer {
    call.forward().map_err(|status| call.failed(status))?;
    state().instantiated(peek::word(call.get(0)), call.get(1));
    Ok(())
}

pub fn update(call: &Call) -> Answer {
    call.forward().map(|()| state().updated(call.get(0), call.get(1)))
}

pub fn destroy(call: &Call) -> Answer {
    match call.hook.name {
        "cuGraphExecDestroy" => call.forward().map(|()| state().graphs.forget(call.get(0))),
        "cuGraphDestroyNode" => call.forward().map(|()| state().graphs.forget_node(call.get(0))),
        _ if state().graphs.keeps(call.get(0)) => Ok(()),
        _ => call.forward(),
    }
}

/// A graph's kernels must see what has been allocated and freed since it was built.
pub fn launch(call: &Call) -> Answer {
    if !is_capturing(call.stream(call.get(1))) {
        let (mut state, _unrestricted) = (state(), Unrestricted::new());
        state.admit_launch(|_| checks::skipped_graph())?;
        state.refresh_table()?;
        state.refresh_graph(call.get(0), &|| call.place());
        state.lose_track();
        let pulse = state.findings.reporter.pulse();
        pulse.begin_launch("a graph", 0);
        pulse.replayed.graph_launches.fetch_add(1, Relaxed);
    }
    call.forward().map_err(|status| call.failed(status))
}
