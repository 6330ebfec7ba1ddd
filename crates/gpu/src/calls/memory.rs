//! Allocating, mapping and freeing.

use super::{Call, driver_range, sticky};
use crate::allocations::{GAP, Origin};
use crate::driver::{Answer, DEVICE_POINTER, Unrestricted, cu, current_context, get, is_capturing};
use crate::{peek, state, watch};
use model::{Allocation, HostFaultKind, MemoryKind};
use runtime::replay::{Queue, Step};
use runtime::{PAGE, Status};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The program has chosen a pool for `cudaMallocAsync`, so spare memory may be from the wrong one.
static HAS_OWN_POOL: AtomicBool = AtomicBool::new(false);

/// Takes spare memory in place of asking the driver, and says whether there was any.
fn reuse(call: &Call, queue: Queue) -> bool {
    let allocations = &mut state().allocations;
    let base = allocations.quarantine.reuse(current_context(), queue, call.get(1));
    base.inspect(|&base| peek::set_word(call.get(0), base));
    allocations.retire(base);
    base.is_some()
}

fn release_quarantine(call: &Call, waits: bool) {
    let (allocations, _unrestricted) = (&mut state().allocations, Unrestricted::new());
    let released = allocations.quarantine.release(current_context(), waits, |queue| call.queue(queue.stream) == queue);
    allocations.retire(released);
}

pub fn allocate(call: &Call) -> Answer {
    let queue = match call.hook.name {
        "cuMemAllocAsync" => Some(call.queue(call.get(2))),
        "cuMemAllocFromPoolAsync" => Some(call.queue(call.get(3))),
        _ => None,
    };
    let (kind, origin) = match call.hook.name {
        "cuMemAllocManaged" => (MemoryKind::Managed, Origin::Device),
        "cuMemAllocHost" | "cuMemHostAlloc" => (MemoryKind::Pinned, Origin::Host),
        _ if queue.is_some_and(|queue| is_capturing(queue.stream)) => (MemoryKind::Device, Origin::Foreign),
        _ => (MemoryKind::Device, Origin::Device),
    };
    let is_pitched = call.hook.name == "cuMemAllocPitch";
    let (index, extra) = if is_pitched { (3, GAP.div_ceil(call.get(2).max(1))) } else { (1, GAP) };
    if call.get(index) == 0 || call.get(0) == 0 {
        return call.forward();
    }
    if origin != Origin::Foreign {
        sticky()?;
    }
    let queue = queue.filter(|_| origin == Origin::Device);
    let may_be_reused = call.hook.name == "cuMemAllocAsync" && !HAS_OWN_POOL.load(Relaxed);
    if !queue.is_some_and(|queue| may_be_reused && reuse(call, queue)) {
        let with_gap = call.get(index).saturating_add(if origin == Origin::Foreign { 0 } else { extra });
        // Pinned memory is watched by the page, so each allocation gets pages of its own.
        let unit = if origin == Origin::Host { PAGE } else { 1 };
        let padded = [(index, with_gap.checked_next_multiple_of(unit).unwrap_or(with_gap))];
        let mut result = call.forward_with(&padded);
        if result == Err(Status::MEMORY_ALLOCATION) {
            release_quarantine(call, true);
            result = call.forward_with(&padded);
        }
        result.map_err(|status| call.failed(status))?;
    }
    let size = if is_pitched { peek::word(call.get(1)) * call.get(3) } else { call.get(1) };
    let base = peek::word(call.get(0));
    let allocation = Allocation::new(base, size, kind, Some(call.place()));
    let mut state = state();
    state.allocations.insert(allocation, origin, current_context()).may_be_reused = may_be_reused;
    state.start_replays();
    // The host's writes are not seen, and the gaps between rows are meant to stay unwritten.
    if kind == MemoryKind::Device && origin == Origin::Device && !is_pitched {
        state.follow(|replays| replays.allocated(base));
    }
    if let Some(queue) = queue {
        state.follow(|replays| replays.tell(Step::Work(queue)));
    }
    Ok(())
}

pub fn free(call: &Call) -> Answer {
    let (address, stream) = (call.get(0), call.stream(call.get(1)));
    let is_ordered = call.hook.name == "cuMemFreeAsync";
    if address == 0 || (is_ordered && is_capturing(stream)) {
        state().allocations.excuse(address);
        return call.forward().map_err(|status| call.failed(status));
    }
    let invalid = || {
        let pointer = state().describe(address);
        call.refuse(Status::INVALID_VALUE, HostFaultKind::InvalidFree { pointer, error: Status::INVALID_VALUE.name() })
    };
    let wanted = if call.hook.name == "cuMemFreeHost" { Origin::Host } else { Origin::Device };
    let known =
        state().allocations.near(address).map(|held| (held.origin, held.is_live() && held.allocation.base == address));
    let waited = match known {
        None | Some((Origin::Foreign | Origin::Registered, _)) => {
            // Memory of a graph that has not run is refused too, though this is the call that frees it.
            let is_mistake =
                |status| status == Status::INVALID_VALUE && !matches!(known, Some((Origin::Foreign, true)));
            call.forward().map_err(|status| if is_mistake(status) { invalid() } else { call.failed(status) })?;
            // It stays listed, since a graph's next launch brings its memory back unseen, at the same address.
            if !is_ordered {
                state().lose_track();
            }
            return Ok(());
        }
        Some((origin, true)) if origin == wanted && is_ordered => Ok(()),
        // The driver's own free waits for the GPU too.
        Some((origin, true)) if origin == wanted => cu!(cuCtxSynchronize()),
        Some(_) => return Err(invalid()),
    };
    sticky()?;
    waited.map_err(|status| call.failed(status))?;
    let (queue, place) = (is_ordered.then(|| call.queue(call.get(1))), call.place());
    if wanted == Origin::Host {
        watch::forget(Some(address));
    }
    let _unrestricted = Unrestricted::new();
    let mut state = state();
    let next_launch = state.launches.next_number();
    state.allocations.free(address, place.clone(), next_launch, queue);
    state.follow(|replays| {
        if !is_ordered {
            replays.tell(Step::AllFinished);
        }
        replays.freed(address, queue, place);
    });
    Ok(())
}

/// Memory that comes to the program some other way.
pub fn map(call: &Call) -> Answer {
    let name = call.hook.name;
    call.forward().map_err(|status| if name == "cuMemHostRegister" { call.failed(status) } else { status })?;
    let range = match name {
        "cuMemHostRegister" | "cuMemMap" => Some((call.get(0), call.get(1))),
        _ if name.starts_with("cuLibrary") || name.starts_with("cuModule") || name.starts_with("cuGraphics") => {
            Some((peek::word(call.get(0)), peek::word(call.get(1)))).filter(|&(base, size)| base != 0 && size != 0)
        }
        _ => driver_range(peek::word(call.get(0))),
    };
    let Some((base, size)) = range else { return Ok(()) };
    let (mut state, context) = (state(), current_context());
    if name == "cuMemHostRegister" {
        // Some systems give registered memory another address on the GPU.
        let on_device = get!(cuMemHostGetDevicePointer_v2(base, 0u64)).unwrap_or(base);
        for base in [base, on_device] {
            let allocation = Allocation::new(base, size, MemoryKind::Pinned, Some(call.place()));
            state.allocations.insert(allocation, Origin::Registered, context);
        }
    } else {
        state.allocations.add_foreign(base, size, context);
    }
    Ok(())
}

pub fn unmap(call: &Call) -> Answer {
    call.forward().map_err(|status| call.failed(status))?;
    let size = if call.hook.name == "cuMemUnmap" { call.get(1) } else { 1 };
    state().allocations.remove_within(call.get(0), size);
    state().lose_track();
    Ok(())
}

/// Hides the gap after an allocation.
pub fn address_range(call: &Call) -> Answer {
    call.forward()?;
    if let Some(held) = state().allocations.near(call.get(2)).filter(|held| held.is_padded()) {
        peek::set_word(call.get(1), held.allocation.size);
    }
    Ok(())
}

/// Triton refuses a pointer that the driver does not know. With the allocator that cuwhy gives PyTorch, a tensor that is
/// made during a capture has no memory until its graph runs.
pub fn pointer_attribute(call: &Call) -> Answer {
    let asks_for_address = u64::from(call.half(1)) == DEVICE_POINTER;
    let is_graphs = || state().allocations.near(call.get(2)).is_some_and(|held| held.origin == Origin::Foreign);
    match call.forward() {
        Err(Status::INVALID_VALUE) if asks_for_address && crate::python::has_tensors() && is_graphs() => {
            peek::set_word(call.get(0), call.get(2));
            Ok(())
        }
        answer => answer,
    }
}

/// For calls that would show that freed memory is being held back.
pub fn without_quarantine(call: &Call) -> Answer {
    HAS_OWN_POOL.fetch_or(call.hook.name.ends_with("SetMemPool"), Relaxed);
    release_quarantine(call, call.hook.name == "cuMemPoolDestroy");
    call.forward()
}

/// Memory that was freed in a stream can no longer be waited for by its handle.
pub fn end_stream(call: &Call) -> Answer {
    if !is_capturing(call.get(0)) {
        let _unrestricted = Unrestricted::new();
        state().allocations.quarantine.part_from(current_context(), call.queue(call.get(0)));
    }
    super::watched(call)
}
