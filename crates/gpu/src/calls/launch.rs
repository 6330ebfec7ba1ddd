//! Launches, directly or as nodes of a graph. A checked kernel gets its added argument here.

use super::Call;
use crate::driver::{Answer, Argument, current_context, is_capturing};
use crate::launches::Launch;
use crate::modules::{Kernel, Resolved};
use crate::{peek, state, watch};
use model::{HostFaultKind, RefusedLaunch};
use runtime::replay::{Queue, Step};
use runtime::{Shape, Status};

/// A launch as the program describes it.
struct Request {
    function: u64,
    shape: Shape,
    /// The address of each argument.
    pointers: u64,
    /// A list of options, which may give all arguments in one buffer.
    extra: u64,
    /// `None` if it goes into a graph, to run any number of times.
    queue: Option<Queue>,
}

/// Reads a grid, a block and a size of shared memory, which all descriptions of a launch have in this order.
fn shape(field: impl Fn(usize) -> u32) -> Shape {
    Shape {
        grid: [0, 1, 2].map(&field),
        block: [3, 4, 5].map(&field),
        dynamic_shared: field(6).into(),
        ..Shape::default()
    }
}

fn unless_captured(call: &Call, stream: u64) -> Option<Queue> {
    Some(call.queue(stream)).filter(|queue| !is_capturing(queue.stream))
}

impl Request {
    /// The argument bytes, laid out as the kernel reads them.
    fn arguments(&self, kernel: &Kernel) -> Option<Vec<u8>> {
        let params = &kernel.plan().params;
        let mut bytes = vec![0; params.last().map_or(0, |last| last.end)];
        if self.pointers != 0 {
            for (index, place) in params.iter().enumerate() {
                bytes[place.clone()]
                    .copy_from_slice(&peek::bytes(peek::word(self.pointers + 8 * index as u64), place.len()));
            }
        } else if !params.is_empty() {
            let options = || (self.extra..).step_by(16).take_while(|&option| peek::word(option) != 0);
            let value = |key| options().find(|&option| peek::word(option) == key).map(|option| peek::word(option + 8));
            let length = bytes.len().min(peek::word(value(2)?) as usize);
            bytes[..length].copy_from_slice(&peek::bytes(value(1)?, length));
        }
        Some(bytes)
    }

    /// `submit` passes the launch on with a function and, for a checked kernel, new argument pointers.
    /// Gives the launch's number, if it is checked.
    fn run(&self, call: &Call, submit: impl Fn(u64, Option<u64>) -> Answer) -> Answer<Option<u32>> {
        let is_node = self.queue.is_none();
        if !is_node {
            state().admit_launch(|state| checks::skipped_launch(state.modules.resolve(self.function).name()))?;
        }
        let resolved = state().resolve(self.function);
        let Some((kernel, arguments)) = resolved.checked().and_then(|kernel| Some((kernel, self.arguments(kernel)?)))
        else {
            // It may raise a flag for the host.
            watch::open_all();
            submit(self.function, None).map_err(|status| self.refused(call, &resolved, status))?;
            self.queue.into_iter().for_each(|queue| {
                state().follow(|replays| {
                    replays.overwritten(None);
                    replays.tell(Step::Work(queue));
                })
            });
            return Ok(None);
        };
        let prepared = state().prepare(kernel, &arguments)?;
        let starts = kernel.plan().params.iter().map(|place| arguments[place.start..].word());
        let pointers: Vec<u64> = starts.chain([prepared.last_argument.as_slice().word()]).collect();
        let submit = |function| submit(function, Some(pointers.as_slice().word()));
        let (context, shape, number) = (current_context(), self.shape, prepared.number);
        let launch = Launch {
            number,
            kernel: kernel.clone(),
            shape,
            arguments: arguments.clone(),
            context,
            call: None,
            heard: true,
            is_node,
            given: Vec::new(),
            graph: None,
        };
        // It is filed first, as another thread may come upon its fault before this one goes on.
        let pending = state().file(launch, self.queue);
        // A graph shows its functions to the program, which would not know the lean one.
        let lean = kernel.lean.filter(|_| prepared.may_be_lean && !is_node && kernel.lean_admits(&shape));
        let submitted = if lean.is_some_and(|lean| submit(lean).is_ok()) {
            Ok(())
        } else {
            let refreshed = state().refresh_table();
            refreshed.and_then(|()| submit(self.function))
        };
        // Taking the stack is slow, and by now the GPU has its work.
        let place = submitted.is_ok().then(|| crate::python::described(call.place(), &kernel.name));
        state().launched(number, place, pending, is_node);
        submitted.map(|()| Some(number)).map_err(|status| self.refused(call, &resolved, status))
    }

    fn refused(&self, call: &Call, resolved: &Resolved, status: Status) -> Status {
        let Some((name, limit)) = resolved.broken_limit(self.function, &self.shape, status) else {
            return call.failed(status);
        };
        let Shape { grid, block, dynamic_shared, .. } = self.shape;
        let refused = RefusedLaunch { kernel: name, grid, block, dynamic_shared, limit, error: status.name() };
        call.refuse(status, HostFaultKind::RefusedLaunch(refused))
    }

    /// For the calls that take the function, the pointers and the options as arguments at these places.
    fn run_directly(&self, call: &Call, [function_at, pointers_at, extra_at]: [usize; 3]) -> Answer {
        self.run(call, |function, pointers| match pointers {
            Some(pointers) => call.forward_with(&[(function_at, function), (pointers_at, pointers), (extra_at, 0)]),
            None => call.forward(),
        })
        .map(drop)
    }
}

pub fn kernel(call: &Call) -> Answer {
    let cooperative = call.hook.name == "cuLaunchCooperativeKernel";
    let shape = Shape { cooperative, ..shape(|field| call.half(1 + field)) };
    let (extra, queue) = (if cooperative { 0 } else { call.get(10) }, unless_captured(call, call.get(8)));
    Request { function: call.get(0), shape, pointers: call.get(9), extra, queue }.run_directly(call, [0, 9, 10])
}

/// `cuLaunchKernelEx`, whose first argument is a `CUlaunchConfig`.
pub fn configured(call: &Call) -> Answer {
    const ATTRIBUTE_BYTES: u64 = 72;
    const COOPERATIVE: u32 = 2;
    const CLUSTER_DIMENSION: u32 = 4;
    let config = call.get(0);
    if config == 0 {
        return call.forward();
    }
    let mut shape = shape(|field| peek::half(config + 4 * field as u64));
    for attribute in
        (0..peek::half(config + 48)).map(|index| peek::word(config + 40) + u64::from(index) * ATTRIBUTE_BYTES)
    {
        match peek::half(attribute) {
            COOPERATIVE => shape.cooperative = peek::half(attribute + 8) != 0,
            CLUSTER_DIMENSION => shape.cluster = Some([8, 12, 16].map(|at| peek::half(attribute + at))),
            _ => {}
        }
    }
    let queue = unless_captured(call, peek::word(config + 32));
    Request { function: call.get(1), shape, pointers: call.get(2), extra: call.get(3), queue }
        .run_directly(call, [1, 2, 3])
}

/// The calls that take the parameters of a kernel or allocation node, alone or in a `CUgraphNodeParams`.
pub fn node(call: &Call) -> Answer {
    const KERNEL: u32 = 0;
    const ALLOCATION: u32 = 10;
    let name = call.hook.name;
    let index = match name {
        "cuGraphAddNode" if call.hook.revised => 5,
        _ if name.starts_with("cuGraphAdd") => 4,
        _ if name.starts_with("cuGraphExec") => 2,
        _ => 1,
    };
    let given = call.get(index);
    let (kind, start, length) = match name {
        "cuGraphAddMemAllocNode" => (ALLOCATION, 0, 0),
        _ if name.contains("Kernel") => (KERNEL, 0, if call.hook.revised { 72 } else { 56 }),
        _ => (peek::half(given), 16, 256),
    };
    let field = |at: u64| peek::word(given + start + at);
    let is_executables = name.starts_with("cuGraphExec");
    let forward = |parameters: u64| {
        call.forward_with(&[(index, parameters)])?;
        if is_executables {
            super::graph::repeat_in_clone(call, parameters);
        }
        Ok(())
    };
    if given == 0 || kind != KERNEL {
        forward(given).map_err(|status| call.failed(status))?;
        if kind == ALLOCATION {
            state().allocations.add_foreign(field(112), field(104), current_context());
        }
        return Ok(());
    }
    // The function may be given as a `CUkernel` further on instead.
    let function = if field(0) == 0 && length > 56 { field(56) } else { field(0) };
    let shape = shape(|field| peek::half(given + start + 8 + 4 * field as u64));
    let request = Request { function, shape, pointers: field(40), extra: field(48), queue: None };
    let number = request.run(call, |_, pointers| {
        let Some(pointers) = pointers else { return forward(given) };
        let mut copy: Vec<u64> = instrument::device::words_of(&peek::bytes(given, length)).collect();
        copy[start as usize / 8 + 5..][..2].copy_from_slice(&[pointers, 0]);
        forward(copy.as_slice().word())
    })?;
    if is_executables {
        let mut state = state();
        let launch = number.and_then(|number| state.launches.by_number.get(&number).cloned());
        state.graphs.replace(call.get(0), call.get(1), launch);
    }
    Ok(())
}

/// Hides the added argument from a program that counts a kernel's.
pub fn parameter_info(call: &Call) -> Answer {
    let resolved = state().modules.resolve(call.get(0));
    if resolved.checked().is_some_and(|kernel| call.get(1) >= kernel.plan().params.len() as u64) {
        return Err(Status::INVALID_VALUE);
    }
    call.forward()
}
