//! Breakpoints and watchpoints in one launch, and which threads hit them.

use crate::code::Code;
use crate::expression::{Lanes, Node, Operand, Scope, Type};
use crate::tape::{Moment, Position};
use emulator::{AccessKind, Paused, SiteId, Target, ThreadId};
use report::debug::Reason;

/// Memory that is watched.
#[derive(Clone)]
pub struct Watch {
    pub number: u32,
    pub condition: Option<String>,
    pub is_enabled: bool,
    address: u64,
    size: u64,
    ty: Type,
    /// Whose it is, for shared and for local memory.
    block: Option<u64>,
    lane: Option<usize>,
}

impl Watch {
    pub fn on(number: u32, operand: &Operand, lanes: &Lanes) -> Result<Watch, String> {
        let (ty, address) = operand.in_memory(lanes)?;
        let (paused, lane, size) = (lanes.paused, lanes.lanes[0], ty.size().ok_or("its size is not known")?);
        let (block, lane) = match paused.target(lane, address).ok_or("it is in no device memory")?.0 {
            Target::Object(_) => (None, None),
            Target::Shared { .. } => (Some(paused.block()), None),
            Target::Local { .. } => (Some(paused.block()), Some(lane)),
            Target::Params { .. } => return Err("it is an argument of the launch, which never changes".into()),
        };
        Ok(Watch { number, condition: None, is_enabled: true, address, size, ty, block, lane })
    }

    pub fn outlasts_launch(&self) -> bool {
        self.block.is_none()
    }

    /// The last of the running threads that is about to write it.
    fn writer(&self, paused: &Paused) -> Option<usize> {
        (self.is_enabled && self.block.is_none_or(|block| block == paused.block())).then_some(())?;
        let start = paused.kernel().canonical(self.address);
        let writes =
            |address: u64, size: u32| address < start + self.size && start < address.saturating_add(size.into());
        match self.lane {
            Some(lane) => {
                let access = paused.running().contains(lane).then(|| paused.access(lane))??;
                writes(paused.kernel().canonical(access.address), access.size).then_some(lane)
            }
            None => paused
                .running()
                .iter()
                .filter(|&lane| paused.access(lane).is_some_and(|own| writes(own.address, own.size)))
                .last(),
        }
    }

    fn shown(&self, paused: &Paused, lane: usize) -> String {
        let lanes = Lanes { paused, lanes: &[lane], depth: 0, are_running: false };
        Operand::Memory(self.ty.clone(), Node::Constant(self.address))
            .show(&lanes, None)
            .unwrap_or_else(|why| format!("<{why}>"))
    }
}

/// A breakpoint at one site.
pub struct Placed {
    pub number: u32,
    pub condition: Option<Result<Node, String>>,
}

#[derive(Clone)]
pub struct Hit {
    pub position: Position,
    pub reason: Reason,
    pub remark: Option<String>,
    /// Each thread for which a condition holds is a stop of its own. A plain breakpoint stops the threads together.
    pub is_conditional: bool,
}

impl Hit {
    pub fn new(position: Position, reason: Reason) -> Self {
        Hit { position, reason, remark: None, is_conditional: false }
    }
}

/// Looks for hits during one run.
pub struct Triggers<'t> {
    pub code: &'t Code,
    /// By site.
    pub breakpoints: &'t [Vec<Placed>],
    pub watches: &'t [Watch],
    /// The writes of the operation before: each with its watch, its position, and what it found.
    pub unsettled: Vec<(&'t Watch, Position, String)>,
}

fn failed_condition(problem: &str) -> Option<String> {
    Some(format!("The condition could not be tested: {problem}."))
}

impl<'t> Triggers<'t> {
    #[inline]
    pub fn may_hit(&self, paused: &Paused) -> bool {
        !self.watches.is_empty() || !self.breakpoints[paused.site().0 as usize].is_empty()
    }

    /// By lane. With `only`, no other thread counts.
    pub fn breakpoints(&self, moment: Moment, paused: &Paused, only: Option<ThreadId>) -> Vec<Hit> {
        let placed = &self.breakpoints[paused.site().0 as usize];
        if placed.is_empty() || only.is_some_and(|thread| !crate::tape::runs(paused, thread)) {
            return Vec::new();
        }
        let running: Vec<usize> = match (only, paused.running().count()) {
            (Some(thread), _) => vec![thread.thread as usize],
            (None, count) if count == paused.launch().block.iter().product::<u32>() => (0..count as usize).collect(),
            (None, _) => paused.running().iter().collect(),
        };
        let lanes = Lanes { paused, lanes: &running, depth: paused.depth(), are_running: true };
        let mut hits = Vec::new();
        for Placed { number, condition } in placed {
            let hit = |lane| Hit::new(Position::of(moment, paused, lane), Reason::Breakpoint(*number));
            match condition {
                None => hits.extend(running.iter().map(|&lane| hit(lane))),
                Some(Err(problem)) => hits.push(Hit { remark: failed_condition(problem), ..hit(running[0]) }),
                Some(Ok(condition)) => {
                    let outcomes = condition.evaluate(&lanes);
                    if outcomes.is_all_zero() {
                        continue;
                    }
                    for (index, &lane) in running.iter().enumerate().filter(|(index, _)| outcomes.get(*index) != Ok(0))
                    {
                        let remark =
                            outcomes.get(index).err().and_then(|problem| failed_condition(&problem.to_string()));
                        hits.push(Hit { is_conditional: remark.is_none(), remark, ..hit(lane) });
                    }
                }
            }
        }
        hits.sort_by_key(|hit| hit.position.thread);
        hits
    }

    /// Call it for each operation whose writes count, after [`Triggers::changes`].
    pub fn note_writes(&mut self, moment: Moment, paused: &Paused) {
        let writes = || paused.access(paused.running().first()).is_some_and(|access| access.kind != AccessKind::Read);
        if !self.watches.is_empty() && writes() {
            let write = |watch: &'t Watch| {
                let lane = watch.writer(paused)?;
                Some((watch, Position::of(moment, paused, lane), watch.shown(paused, lane)))
            };
            self.unsettled.extend(self.watches.iter().filter_map(write));
        }
    }

    /// A watched value that the operation before has changed. The hit is just before that operation.
    pub fn changes(&mut self, paused: &Paused) -> Option<Hit> {
        std::mem::take(&mut self.unsettled).into_iter().find_map(|(watch, position, old)| {
            let new = Some(watch.shown(paused, position.lane())).filter(|new| *new != old)?;
            let holds = watch.condition.as_ref().map_or(Ok(true), |text| self.holds(text, paused, position.lane()));
            let remark = holds.as_ref().err().and_then(|problem| failed_condition(problem));
            (holds != Ok(false))
                .then(|| Hit { remark, ..Hit::new(position, Reason::Watchpoint { number: watch.number, old, new }) })
        })
    }

    fn holds(&self, condition: &str, paused: &Paused, lane: usize) -> Result<bool, String> {
        let stack: Vec<SiteId> = paused.stack(lane).unwrap_or_default();
        let level = self.code.levels(&stack).into_iter().next().ok_or("the writer is in none of the user's code")?;
        let node = Scope::new(self.code, paused.launch(), &level).condition(condition)?;
        Ok(node.value(&Lanes { paused, lanes: &[lane], depth: level.depth, are_running: false })? != 0)
    }
}
