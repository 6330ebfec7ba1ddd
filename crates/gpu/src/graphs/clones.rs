//! Gets snapshots of the kernels in a graph.
//!
//! An executable graph cannot be given more nodes. So a clone of its graph is kept, with all that the program changes in the
//! executable. While the budget allows, a clone of that is launched in its place, with copies in front of its kernels.

use super::nodes::{self, Kind, Node};
use crate::driver::{Answer, Argument, cu, current_context, get, mark};
use crate::launches::Launch;
use crate::replays::{BufferCopy, Pending, Submitted};
use crate::state::State;
use crate::transfers::{Description, Manner, Moved};
use crate::watch;
use model::HostCall;
use runtime::Status;
use runtime::replay::{Queue, Step};
use rustc_hash::FxHashMap;

const MOST_TRANSFER_CALLS: usize = 1 << 14;

#[derive(Default)]
struct Standby {
    /// It does what the executable does.
    clone: Option<u64>,
    /// The executable has a state that no graph can hold, such as a disabled node.
    is_barred: bool,
    /// CUDA orders the launches of one executable. A clone must keep that order, by its stream or by an event at its end.
    own_queue: Option<Queue>,
    clone_end: Option<u64>,
}

impl Standby {
    fn discard(&mut self) {
        if let Some(clone) = self.clone.take() {
            let _ = cu!(cuGraphDestroy(clone));
        }
    }
}

#[derive(Default)]
pub struct Clones {
    /// By executable.
    standbys: FxHashMap<u64, Standby>,
    /// Where the program put each copy or memset in a graph. Nodes get new handles in every clone, and keep their addresses.
    transfer_calls: FxHashMap<Moved, HostCall>,
}

impl Clones {
    /// Makes a change of one of the executable's nodes to that node's clone too.
    pub fn change(&mut self, executable: u64, node: u64, set: impl FnOnce(u64) -> Answer) {
        let Some(standby) = self.standbys.get_mut(&executable) else { return };
        if standby.clone.is_some_and(|clone| get!(cuGraphNodeFindInClone(node, clone)).and_then(set).is_err()) {
            standby.discard();
        }
    }

    /// Whatever had this handle before has gone with its context.
    pub(super) fn start_afresh(&mut self, executable: u64) {
        self.standbys.remove(&executable);
    }

    pub fn bar(&mut self, executable: u64) {
        self.standbys.entry(executable).or_default().is_barred = true;
        self.discard(executable);
    }

    pub fn discard(&mut self, executable: u64) {
        self.standbys.entry(executable).and_modify(Standby::discard);
    }

    pub fn forget(&mut self, executable: u64) {
        self.discard(executable);
        if let Some(end) = self.standbys.remove(&executable).and_then(|standby| standby.clone_end) {
            let _ = cu!(cuEventDestroy_v2(end));
        }
    }

    pub fn note_transfer(&mut self, moved: Moved, call: HostCall) {
        if self.transfer_calls.len() == MOST_TRANSFER_CALLS {
            self.transfer_calls.clear();
        }
        self.transfer_calls.insert(moved, call);
    }
}

/// Has `copy` made after all that a kernel's node depends on, and before the kernel.
fn put_before(kernel: &Node, copy: BufferCopy) -> Answer {
    let (after, parameters) = (kernel.dependencies.as_slice(), Description::linear(copy.to, copy.from, copy.bytes));
    let list = if after.is_empty() { 0 } else { after.word() };
    let added = get!(cuGraphAddMemcpyNode(kernel.graph, list, after.len() as u64, &parameters, current_context()))?;
    cu!(cuGraphAddDependencies_v2(kernel.graph, &added, &kernel.handle, 0u64, 1u64))
}

fn flags_of(executable: u64) -> Answer<u64> {
    let mut flags = 0u64;
    cu!(cuGraphExecGetFlags(executable, &mut flags)).map(|()| flags)
}

fn launch_once(graph: u64, flags: u64, stream: u64) -> Answer {
    let executable = get!(cuGraphInstantiateWithFlags(graph, flags))?;
    let launched = cu!(cuGraphLaunch(executable, stream));
    // The driver keeps it until it has run.
    let _ = cu!(cuGraphExecDestroy(executable));
    launched
}

/// A node, and for a checked kernel what is known of its launch.
type Planned = (Node, Option<(Launch, Pending)>);

impl State {
    fn wants_snapshot_of(&self, executable: u64) -> bool {
        self.graphs.launches_in(executable).any(|launch| self.wants_snapshot(launch))
    }

    /// The executable has just got its work from `graph`.
    pub(super) fn keep_clone(&mut self, executable: u64, graph: u64) {
        const LAUNCHED_BY_KERNELS: u64 = 4;
        let is_hosts = flags_of(executable).is_ok_and(|flags| flags & LAUNCHED_BY_KERNELS == 0);
        let is_wanted = is_hosts && self.wants_snapshot_of(executable);
        let standby = self.clones.standbys.entry(executable).or_default();
        standby.discard();
        if is_wanted && !standby.is_barred {
            standby.clone = get!(cuGraphClone(graph)).ok();
        }
    }

    /// Says whether it has launched a clone. If not, the executable itself must be launched.
    pub fn launch_clone(&mut self, executable: u64, queue: Queue, call: &dyn Fn() -> HostCall) -> bool {
        let Some(mut standby) = self.clones.standbys.remove(&executable) else { return false };
        if let Some(event) = standby.clone_end.take() {
            let _ = cu!(cuStreamWaitEvent(queue.stream, event, 0u64)).and(cu!(cuEventDestroy_v2(event)));
            self.follow(|replays| replays.tell(Step::WaitForEvent { event, queue }));
            self.follow(|replays| replays.tell(Step::EndEvent(event)));
        }
        let is_in_order = standby.own_queue.is_none_or(|own| own == queue);
        let clone = standby.clone.filter(|_| is_in_order && self.wants_snapshot_of(executable));
        let is_launched = clone.is_some_and(|clone| self.launch_with_copies(executable, clone, queue, call()).is_ok());
        if is_launched {
            standby.clone_end = mark(queue.stream).ok();
            standby.own_queue = None;
            if let Some(event) = standby.clone_end {
                self.follow(|replays| replays.pass_on(Step::Record { event, queue }));
            }
        } else {
            standby.discard();
            standby.own_queue = Some(queue);
        }
        self.clones.standbys.insert(executable, standby);
        is_launched
    }

    fn launch_with_copies(&mut self, executable: u64, clone: u64, queue: Queue, call: HostCall) -> Answer {
        if self.replays().is_none_or(|replays| replays.context != current_context()) {
            return Err(Status::NOT_SUPPORTED);
        }
        let (flags, graph) = (flags_of(executable)?, get!(cuGraphClone(clone))?);
        let launched = nodes::in_order(graph).and_then(|nodes| {
            let planned = Vec::from_iter(nodes.into_iter().map(|node| self.plan(node, queue)));
            let may_meet_host =
                |(node, launch): &Planned| node.kind == Kind::Outward || node.kind == Kind::Kernel && launch.is_none();
            if planned.iter().any(may_meet_host) {
                watch::stop();
            }
            let launched = launch_once(graph, flags, queue.stream);
            self.follow_graph(planned, queue, call, launched.is_ok());
            launched
        });
        let _ = cu!(cuGraphDestroy(graph));
        launched
    }

    fn plan(&mut self, node: Node, queue: Queue) -> Planned {
        let launch = if node.kind == Kind::Kernel { self.launch_in(node.handle) } else { None };
        let pending = launch.as_ref().and_then(|own| self.take_snapshot(own, queue, |copy| put_before(&node, copy)));
        (node, launch.zip(pending))
    }

    /// The snapshots are passed on even if the launch has failed, since their room is given back in order.
    fn follow_graph(&mut self, planned: Vec<Planned>, queue: Queue, call: HostCall, is_launched: bool) {
        let reaches_out = planned.iter().any(|(node, _)| node.kind == Kind::Outward);
        let tell = |state: &mut State, step| state.follow(|replays| replays.tell(step));
        if reaches_out {
            tell(self, Step::AllFinished);
        }
        tell(self, Step::BeginGraph { queue, call: call.clone() });
        let turn = self.launches.next_number();
        for (node, kernel) in planned {
            let moved = matches!(node.kind, Kind::Copy | Kind::Fill).then(|| node.moved().ok()).flatten();
            tell(self, Step::Node { after: node.after });
            match (kernel, moved, node.kind) {
                (Some((launch, pending)), ..) => {
                    let submitted =
                        Submitted { number: launch.number, turn, call: launch.call.filter(|_| is_launched) };
                    self.follow(|replays| replays.after_launch(pending, submitted));
                }
                (_, Some(moved), _) if is_launched => {
                    let place = self.clones.transfer_calls.get(&moved).unwrap_or(&call).clone();
                    self.follow_transfer(&moved, Manner::Node, queue, place);
                }
                (.., Kind::Kernel | Kind::Copy | Kind::Fill) => self.follow(|replays| replays.overwritten(None)),
                _ => {}
            }
        }
        tell(self, Step::EndGraph);
        if reaches_out {
            tell(self, Step::AllFinished);
        }
    }
}
