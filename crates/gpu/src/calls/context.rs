//! Limits, and the end of a context.

use super::{Call, sticky};
use crate::contexts::STACK_SIZE;
use crate::driver::{Answer, cu, current_context, get};
use crate::{peek, state, watch};

/// Checked code needs more stack than the program asks for, so the program's own figure is kept apart.
pub fn limit(call: &Call) -> Answer {
    call.forward().map_err(|status| if call.hook.name == "cuCtxSetLimit" { call.failed(status) } else { status })?;
    if let Some(context) = state().contexts.get_mut(&current_context()) {
        match call.hook.name {
            "cuCtxSetLimit" if u64::from(call.half(0)) == STACK_SIZE => context.stack_was_set(),
            "cuCtxGetLimit" if u64::from(call.half(1)) == STACK_SIZE => peek::set_word(call.get(0), context.stack),
            _ => {}
        }
    }
    Ok(())
}

fn active_primary_context(device: u64) -> Option<u64> {
    let (mut flags, mut active) = (0u32, 0u32);
    cu!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)).ok().filter(|()| active != 0)?;
    get!(cuDevicePrimaryCtxRetain(device)).ok().filter(|_| cu!(cuDevicePrimaryCtxRelease_v2(device)).is_ok())
}

pub fn end(call: &Call) -> Answer {
    let device = u64::from(call.half(0));
    let context = if call.hook.name == "cuCtxDestroy" { Some(call.get(0)) } else { active_primary_context(device) };
    let Some(context) = context else { return call.forward() };
    let is_release = call.hook.name == "cuDevicePrimaryCtxRelease";
    // A release is often not the last, so it must not wait for the GPU.
    if is_release {
        _ = sticky()
    } else {
        state().wait_and_collect(context)
    }
    // The replays use the context too.
    state().catch_up(false);
    state().tell_of_first_nan(context);
    watch::forget(None);
    call.forward()?;
    if !is_release || active_primary_context(device).is_none() {
        // The runtime releases its context as the process ends, which excuses no leak.
        state().forget_context(context, !is_release);
    }
    Ok(())
}
