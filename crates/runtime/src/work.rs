//! The things that a stream or a graph node can do, and running them.

use crate::clock::Clock;
use crate::device::Health;
use crate::memory::Origin;
use crate::races::RangeAccess;
use crate::{Branching, Fill, Handle, KernelWork, Result, Runtime, Status, Transfer};
use emulator::Object;
use model::{HostCall, Operation, OperationKind};
use std::sync::Arc;

#[derive(Clone)]
pub struct Callback {
    pub run: Arc<dyn Fn(Status) + Send + Sync>,
    /// It runs after a failure too, to be told of it.
    pub takes_status: bool,
    /// The program's function and its argument, for when it asks for them back.
    pub given: [u64; 2],
}

#[derive(Clone)]
pub enum Work {
    Empty,
    Kernel(KernelWork),
    Copy(Transfer),
    Fill(Fill),
    Operator(crate::Operator),
    /// A call of cuBLAS, cuFFT or cuRAND.
    Routine(libraries::Routine),
    Host(Callback),
    Record(Handle),
    Wait(Handle),
    Allocate(u64),
    Free(u64),
    /// A graph that belongs to the node.
    Graph(Handle),
    Conditional {
        condition: Handle,
        branching: Branching,
        bodies: Vec<Handle>,
    },
}

/// Where a piece of work came from.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub call: &'a HostCall,
    pub stream: &'a model::Stream,
    pub device: usize,
    /// Whether other work might run beside it.
    pub overlaps: bool,
    /// For a kernel that may start early: the work that it follows even so.
    pub early: Option<&'a Overlap>,
    /// The launch of the graph that the work is a node of.
    pub graph: Option<&'a HostCall>,
}

/// How a kernel stands to the one before it, if it is allowed to start before that has ended.
#[derive(Clone, Default)]
pub(crate) struct Overlap {
    /// The work that the kernel before it followed.
    pub after: Clock,
    /// That kernel lets this one start while it still runs. Otherwise only its writes may be unfinished.
    pub is_triggered: bool,
}

impl Work {
    /// What a kernel that starts early follows, if it comes next after this work, which itself followed `start`.
    pub(crate) fn overlap(&self, start: &Clock) -> Option<Overlap> {
        let Work::Kernel(kernel) = self else { return None };
        Some(Overlap { after: start.clone(), is_triggered: kernel.launch.kernel.triggers_early() })
    }
}

impl<'a> Context<'a> {
    pub fn in_legacy_stream(call: &'a HostCall) -> Self {
        Context { call, stream: &model::Stream::Legacy, device: 0, overlaps: true, early: None, graph: None }
    }
    pub fn operation(&self, what: OperationKind, writes: bool) -> Operation {
        Operation { call: self.call.clone(), what, writes, stream: self.stream.clone(), graph: self.graph.cloned() }
    }

    fn whole(&self, object: Arc<Object>, what: OperationKind) -> Vec<RangeAccess> {
        vec![RangeAccess::whole(object, self.operation(what, true))]
    }
}

impl Runtime {
    /// Checks what can be checked of work that is put in a graph, to run later.
    pub(crate) fn check_work(&mut self, work: &Work) -> Result {
        match work {
            Work::Copy(transfer) => self.check_copy(transfer).map(drop),
            Work::Fill(fill) => self.check_fill(fill).map(drop),
            Work::Record(0) | Work::Wait(0) => Err(Status::INVALID_VALUE.because("the event is null")),
            Work::Record(event) | Work::Wait(event) => self.events.get(*event).map(drop),
            Work::Free(address) => match self.allocations.records.get(address).map(|record| record.origin) {
                Some(Origin::Graph { .. }) => Ok(()),
                _ => Err(Status::INVALID_VALUE.because("a graph can free only memory that a graph allocates")),
            },
            _ => Ok(()),
        }
    }

    /// Runs `work`, which follows all that is in `clock`, and adds it to `clock`.
    pub(crate) fn run(&mut self, work: &Work, context: &Context, clock: &mut Clock) -> Result {
        if let Health::Failing(status) | Health::Failed(status) = self.devices[context.device].health {
            return match work {
                Work::Host(callback) if callback.takes_status => self.run_callback(callback, status, clock),
                Work::Record(event) => self.run_record(*event, clock),
                Work::Kernel(work) => {
                    self.findings.mask(checks::skipped_launch(work.launch.kernel.name()));
                    Ok(())
                }
                Work::Graph(graph) => self.run_graph(*graph, context, clock),
                _ => Ok(()),
            };
        }
        let accesses = match work {
            Work::Empty => return Ok(()),
            Work::Record(event) => return self.run_record(*event, clock),
            Work::Wait(event) => return self.events.get(*event).map(|event| clock.join(&event.clock)),
            Work::Host(callback) => return self.run_callback(callback, Status::SUCCESS, clock),
            Work::Graph(graph) => return self.run_graph(*graph, context, clock),
            Work::Conditional { condition, branching, bodies } => {
                return self.run_conditional(*condition, *branching, bodies, context, clock);
            }
            Work::Kernel(kernel) => return self.admit_device().map(|()| self.run_kernel(kernel, context, clock)),
            Work::Copy(transfer) => self.admit_device().and_then(|()| self.run_copy(transfer, context))?,
            Work::Fill(fill) => self.admit_device().and_then(|()| self.run_fill(fill, context))?,
            Work::Operator(operator) => self.admit_device().and_then(|()| self.run_operator(operator, context))?,
            Work::Routine(routine) => self.admit_device().map(|()| self.run_routine(routine, context))?,
            Work::Allocate(address) => {
                let object = self.revive(*address)?;
                let is_result =
                    !self.allocations.record(&object).allocation.writes.is_empty() && context.graph.is_none();
                context.whole(object, if is_result { OperationKind::Operator } else { OperationKind::Allocate })
            }
            Work::Free(address) => {
                let freeable =
                    |origin| matches!(origin, Origin::Malloc | Origin::Pool(_) | Origin::Graph { live: true });
                let object = self.owned(*address, freeable)?;
                self.note_accesses(context.whole(object.clone(), OperationKind::Free), clock);
                self.release(&object, context.call);
                return Ok(());
            }
        };
        self.record_accesses(&accesses);
        self.note_use_of_parts(work, &accesses);
        self.note_accesses(accesses, clock);
        Ok(())
    }

    fn note_use_of_parts(&mut self, work: &Work, accesses: &[RangeAccess]) {
        let crate::findings::Findings { explainer, reporter, .. } = &mut self.findings;
        if !matches!(work, Work::Copy(_) | Work::Fill(_) | Work::Routine(_))
            || !reporter.wants(report::Kind::OutOfBounds)
        {
            return;
        }
        for RangeAccess { object, ranges, operation, .. } in accesses {
            explainer.note_call(object, ranges, operation.writes, &operation.call);
        }
        let is_for_host = accesses.iter().all(|own| !own.operation.writes || own.object.is_host_visible());
        if is_for_host {
            explainer.judge_parts(reporter, None);
        }
    }

    fn admit_device(&mut self) -> Result {
        self.await_callback()?;
        self.watch.admit_device();
        Ok(())
    }

    fn revive(&mut self, address: u64) -> Result<Arc<Object>> {
        let record = self.allocations.records.get_mut(&address).ok_or_else(|| Status::INVALID_VALUE.quietly())?;
        if let Origin::Graph { live } = &mut record.origin {
            Status::INVALID_VALUE.unless(!*live, "the graph's allocation from its last launch has not been freed")?;
            (*live, record.allocation.freed) = (true, None);
            self.pools.graph_usage.grow(record.object.size());
        }
        Ok(record.object.clone())
    }
}
