//! Everything that is known of one fault in a kernel, and the parts that all such findings share.

use crate::LaunchContext;
use crate::chain::{Access, Guard, Rerun, Slicer, Sought};
use crate::device::SourcePlace;
use crate::draft::Draft;
use crate::launched::Launched;
use crate::meeting::Meeting;
use crate::source::Span;
use crate::words::{self, AXES, number, unflatten, volume};
use emulator::{AccessKind, Fault, Launch, RefusedMalloc, Target};
use report::{Grid, Kind, Location, Role, Thread};

/// Of a longer stack, so many calls are shown from each end.
const CALLERS_AT_EACH_END: usize = 2;

pub struct Scene<'a> {
    launched: &'a Launched<'a>,
    context: &'a LaunchContext<'a>,
    pub fault: &'a Fault,
    pub refused_malloc: Option<&'a RefusedMalloc>,
    /// The fault's stack.
    pub places: Vec<SourcePlace>,
    pub rerun: Option<&'a Rerun<'a>>,
    /// The faulting thread's replay, and the fault's event in it.
    pub own: Option<(Slicer<'a>, usize)>,
    /// The same for the other side of a race or of a barrier.
    pub other: Option<(Slicer<'a>, usize)>,
}

impl<'a> std::ops::Deref for Scene<'a> {
    type Target = Launched<'a>;

    fn deref(&self) -> &Launched<'a> {
        self.launched
    }
}

pub fn verb(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "update",
    }
}

/// Labels the calls on a stack.
pub fn show_callers(places: &[SourcePlace], label: &str, draft: &mut Draft) {
    let mut callers: Vec<&SourcePlace> =
        places.iter().skip(1).filter(|caller| caller.location != places[0].location).collect();
    callers.dedup_by_key(|caller| &caller.location);
    if callers.len() > 2 * CALLERS_AT_EACH_END {
        callers.drain(CALLERS_AT_EACH_END..callers.len() - CALLERS_AT_EACH_END);
    }
    for caller in callers {
        if !draft.has(Role::Called, &caller.location) {
            draft.relate(Role::Called, caller, label);
        }
    }
}

impl<'a> Scene<'a> {
    pub fn new(
        launched: &'a Launched<'a>,
        fault: &'a Fault,
        meeting: Option<&'a Meeting<'a>>,
        context: &'a LaunchContext<'a>,
    ) -> Self {
        let places = match meeting.map(|meeting| &meeting.own) {
            Some(own) => launched.locator.places(&own.replay.launch.kernel, &own.replay.stack(own.event)),
            None => launched.locator.places(&launched.launch.kernel, &fault.stack),
        };
        let [own, other] = [meeting.map(|meeting| &meeting.own), meeting.and_then(|meeting| meeting.other.as_ref())]
            .map(|moment| moment.map(|moment| (launched.slicer(&moment.replay), moment.event)));
        let rerun = meeting.map(|meeting| &meeting.rerun);
        Scene { launched, context, fault, refused_malloc: context.refused_malloc, places, rerun, own, other }
    }

    /// The same fault, at an event that its check has found itself.
    pub fn at<'b>(&'b self, rerun: &'b Rerun<'b>, replay: &'b crate::chain::Replay, event: usize) -> Scene<'b> {
        let Scene { launched, context, fault, refused_malloc, .. } = *self;
        let (places, own) = (self.places.clone(), Some((self.slicer(replay), event)));
        Scene { launched, context, fault, refused_malloc, places, rerun: Some(rerun), own, other: None }
    }

    pub fn coordinates(&self, id: emulator::ThreadId) -> Thread {
        Thread { block: unflatten(id.block, self.launch.grid), thread: unflatten(id.thread.into(), self.launch.block) }
    }

    pub fn draft(&self, kind: Kind) -> Draft {
        let mut draft = Draft::new(kind);
        let (Launch { grid, block, .. }, Fault { thread, spread, .. }) = (self.launch, self.fault);
        draft.finding.kernel = Some(self.name.clone());
        draft.finding.thread = Some(self.coordinates(*thread));
        let words = volume(*block).div_ceil(32).min(32) as usize;
        let map = spread.map.iter().map(|(block, bits)| (*block, bits[..words].to_vec())).collect();
        draft.finding.grid = Some(Grid {
            grid: *grid,
            block: *block,
            faulting_threads: spread.threads,
            faulting_blocks: spread.blocks,
            at_least: spread.is_partial,
            map,
        });
        draft
    }

    /// Adds the calls that led to the fault, the launch, and what would have told more.
    pub fn close(&self, draft: &mut Draft) {
        show_callers(&self.places, "called from here", draft);
        if draft.finding.location.is_none() {
            draft.finding.location = self.host.location();
        }
        let device = self.context.device.map(|device| format!(" on device {device}")).unwrap_or_default();
        draft.note(format!("{}{device}", self.note()));
        draft.relate(Role::Launched, &self.host, "");
        if let Some(graph) = self.context.graph.map(|call| self.locator.frames(call)) {
            let at = self.locator.whereabouts(&graph);
            draft.note(format!(
                "it runs in the graph that is launched{at}, with the arguments that it had when the graph was made"
            ));
            draft.relate(Role::Launched, &graph, "");
        }
        if self.launch.kernel.source().locations.is_empty() {
            draft.help(format!(
                "`{}` has no line information; compile it with `-lineinfo` to see the source line and the values",
                self.name
            ));
        } else if self.host.first().is_some_and(|frame| frame.location.is_none()) {
            draft.help("compile with `-g` to see the lines of the host code too");
        }
    }

    pub fn is_in_graph(&self) -> bool {
        self.context.graph.is_some()
    }

    pub fn location(&self) -> Option<Location> {
        self.places.first().map(|place| place.location.clone())
    }

    pub fn statement(&self) -> Option<&Span> {
        self.places.first()?.statement.as_ref()
    }

    pub fn in_thread(&self) -> String {
        format!("in {}", self.thread(self.fault.thread))
    }

    /// "449 of 150,528 threads DO, all with blockIdx.y = 0". `does` is the verb for several threads, and the rest.
    pub fn pattern(&self, does: &str) -> String {
        let (Launch { grid, block, .. }, spread) = (self.launch, &self.fault.spread);
        let total = volume(*grid).saturating_mul(volume(*block));
        let (verb, rest) = does.split_at(does.find(' ').unwrap_or(does.len()));
        let at_least = if spread.is_partial { "at least " } else { "" };
        if self.is_triton() {
            let ending = if spread.blocks == 1 { "s" } else { "" };
            return format!(
                "{at_least}{} of {} {verb}{ending}{rest}",
                number(spread.blocks),
                words::count(volume(*grid), "program")
            );
        }
        if spread.threads <= 1 {
            return format!("{at_least}1 of {} {verb}s{rest}", words::count(total, "thread"));
        }
        if spread.threads == total {
            return format!("all {} threads {does}", number(total));
        }
        if spread.is_partial {
            return format!("at least {} of {} threads {does}", number(spread.threads), number(total));
        }
        let boxes = [("blockIdx", spread.block_box, grid), ("threadIdx", spread.thread_box, block)];
        let limits = boxes.into_iter().flat_map(|(name, [low, high], extent)| {
            (0..3)
                .filter(move |&axis| {
                    // A range that leaves out only a few threads of a block says little.
                    let length = high[axis] - low[axis] + 1;
                    length < extent[axis] && (name == "blockIdx" || length * 2 <= extent[axis])
                })
                .map(move |axis| match (AXES[axis], low[axis], high[axis]) {
                    (axis, low, high) if low == high => format!("{name}.{axis} = {low}"),
                    (axis, low, high) => format!("{name}.{axis} from {low} to {high}"),
                })
        });
        let limits: Vec<String> = limits.take(2).collect();
        let all_with = if limits.is_empty() { String::new() } else { format!(", all with {}", words::list(&limits)) };
        format!("{} of {} threads {does}{all_with}", number(spread.threads), number(total))
    }

    /// The access that faulted. `argument_offset` is where the emulator saw its pointer come from.
    pub fn access(&self, kind: AccessKind, target: Option<&Target>, argument_offset: Option<u32>) -> Access {
        match &self.own {
            Some((slicer, event)) if slicer.replay.events[*event].access.is_some() => self.access_of(slicer, *event),
            _ => {
                let parameter = argument_offset.and_then(|offset| self.arguments.position_at(offset));
                Access::find(self.places.first(), None, Sought { kind, target, parameter }, &self.arguments)
            }
        }
    }

    /// The guards that the faulting thread passed on its way, the latest first.
    pub fn guards(&self) -> Vec<Guard> {
        self.own.as_ref().map(|(slicer, event)| slicer.guards(*event)).unwrap_or_default()
    }
}
