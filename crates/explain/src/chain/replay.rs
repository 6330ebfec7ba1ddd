//! One thread's recorded instructions, each linked to those that it depends on and to the user's source.

use crate::device::{self, SourcePlace};
use crate::draft::SourceCache;
use crate::source::Span;
use debuginfo::DebugInfo;
use emulator::{AccessKind, Branch, Fault, Kernel, Launch, Site, SiteId, Stack, Step, StepAccess, ThreadId, Trace};
use ptx::{Instruction, Operand, Statement};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::sync::Arc;

/// The operand number of an instruction's `@p`.
pub(super) const GUARD: usize = usize::MAX;

pub struct Replay {
    pub launch: Launch,
    pub thread: ThreadId,
    pub events: Vec<Event>,
    /// Whether the code is unoptimized, so that its instructions mirror the source.
    pub literal: bool,
    /// The fault at the last event.
    pub fault: Option<Fault>,
    sites: FxHashMap<SiteId, SiteFacts>,
}

/// One run of an instruction. All links are indexes of events.
pub struct Event {
    pub site: SiteId,
    /// That of its access if it makes one, and else of its first operation.
    pub time: u64,
    pub depth: u32,
    /// For a shuffle: the thread of the block whose value it takes.
    pub partner: Option<u32>,
    pub outputs: SmallVec<[u64; 2]>,
    pub access: Option<Box<StepAccess>>,
    pub argument_offset: Option<u32>,
    pub branch: Option<Branch>,
    /// The latest branch that decided whether it would run.
    pub under: Option<usize>,
    /// The call that led into its function.
    pub caller: Option<usize>,
    /// How many `__syncthreads()` the thread had passed.
    pub barriers: u32,
    /// By operand and its element.
    sources: Vec<((usize, usize), Made)>,
}

/// One of the results of an event.
#[derive(Clone, Copy)]
pub(super) struct Made {
    pub event: usize,
    pub element: usize,
}

struct SiteFacts {
    lines: Vec<SourcePlace>,
    is_users: bool,
    /// Other instructions set its register too, as where two paths meet.
    is_merge: bool,
    debug: Arc<DebugInfo>,
}

/// The registers of a call, and its parameters by name and offset.
struct Frame<'a> {
    caller: Option<usize>,
    makers: FxHashMap<(&'a str, i64), Made>,
}

pub(super) fn elements(operand: &Operand) -> Vec<&Operand> {
    match operand {
        Operand::Vector(items) | Operand::List(items) => items.iter().collect(),
        Operand::Pair(first, second) => vec![first, second],
        single => vec![single],
    }
}

fn name_in(operand: &Operand) -> Option<&str> {
    match operand {
        Operand::Name(name) | Operand::Not(name) | Operand::Address { base: Some(name), .. } => Some(name),
        _ => None,
    }
}

pub fn destinations(instruction: &Instruction) -> Vec<&str> {
    let only_reads = matches!(instruction.opcode(), "bra" | "brx" | "call")
        || matches!(instruction.opcode(), "bar" | "barrier") && !instruction.has("red");
    match instruction.operands.first() {
        Some(first) if !only_reads && !matches!(first, Operand::Address { .. }) => {
            elements(first).into_iter().filter_map(name_in).collect()
        }
        _ => Vec::new(),
    }
}

/// The name and offset of each element of a parameter that is loaded or stored.
fn parameter_slot(instruction: &Instruction, operand: usize, element: usize) -> Option<(&str, i64)> {
    let Operand::Address { base: Some(name), offset } = instruction.operands.get(operand)? else { return None };
    let bytes = ptx::type_bits(instruction.modifiers().next_back()?)? / 8;
    instruction.has("param").then_some((name, offset + i64::from(bytes) * element as i64))
}

/// The names in a call's list of results, and in its list of arguments.
pub(super) fn call_lists(call: &Instruction) -> [Vec<&str>; 2] {
    let list = |index: usize| match call.operands.get(index) {
        Some(Operand::List(items)) => items.iter().filter_map(name_in).collect(),
        _ => Vec::new(),
    };
    [list(0), list(if matches!(call.operands.first(), Some(Operand::List(_))) { 2 } else { 1 })]
}

fn merge_steps(steps: Vec<Step>) -> Vec<Event> {
    let (mut events, mut owners) = (Vec::<Event>::new(), Vec::with_capacity(steps.len()));
    for Step { site, time, depth, partner, outputs, mut access, argument_offset, branch, under } in steps {
        access.iter_mut().for_each(|access| access.stored_by = access.stored_by.map(|step| owners[step]));
        let continues = |last: &&mut Event| {
            (last.site, last.depth) == (site, depth)
                && last.branch.or(branch).is_none()
                && (last.access.is_none() || access.is_none())
        };
        if let Some(last) = events.last_mut().filter(continues) {
            // The copies that deliver a vector's elements must not replace the whole.
            if outputs.len() >= last.outputs.len() {
                last.outputs = outputs;
            }
            last.time = if access.is_some() { time } else { last.time };
            last.partner = last.partner.or(partner);
            last.access = last.access.take().or(access);
            last.argument_offset = last.argument_offset.or(argument_offset);
        } else {
            let (under, sources) = (under.map(|step| owners[step]), Vec::new());
            events.push(Event {
                site,
                time,
                depth,
                partner,
                outputs,
                access,
                argument_offset,
                branch,
                under,
                caller: None,
                barriers: 0,
                sources,
            });
        }
        owners.push(events.len() - 1);
    }
    events
}

fn link(kernel: &Kernel, events: &mut [Event]) {
    let (mut frames, mut barriers) = (vec![Frame { caller: None, makers: FxHashMap::default() }], 0);
    for index in 0..events.len() {
        let (site, depth) = (kernel.site(events[index].site), events[index].depth as usize);
        frames.resize_with(depth + 1, || Frame { caller: index.checked_sub(1), makers: FxHashMap::default() });
        let (instruction, caller) = (site.instruction, frames[depth].caller);
        let lists = || caller.map(|call| call_lists(kernel.site(events[call].site).instruction));
        let results = destinations(instruction);
        let mut sources = Vec::new();
        let mut read = |place, frame: &Frame, key| sources.extend(frame.makers.get(&key).map(|made| (place, *made)));
        if let Some(guard) = &instruction.guard {
            read((GUARD, 0), &frames[depth], (&guard.predicate, 0));
        }
        for (number, operand) in instruction.operands.iter().enumerate().skip(results.len().min(1)) {
            for (element, name) in elements(operand).into_iter().map(name_in).enumerate() {
                name.inspect(|name| read((number, element), &frames[depth], (name, 0)));
            }
        }
        if instruction.opcode() == "ld" && parameter_slot(instruction, 1, 0).is_some() {
            sources.clear();
            for element in 0..results.len() {
                let Some((name, offset)) = parameter_slot(instruction, 1, element) else { continue };
                let position = site.function.params.iter().position(|own| own.name == name);
                let maker = match position.zip(lists()) {
                    Some((position, [_, passed])) => {
                        passed.get(position).and_then(|name| frames[depth - 1].makers.get(&(*name, offset)))
                    }
                    None => frames[depth].makers.get(&(name, offset)),
                };
                sources.extend(maker.map(|made| ((1, element), *made)));
            }
        }
        if events[index].branch.is_none() {
            for (element, name) in results.into_iter().enumerate() {
                frames[depth].makers.insert((name, 0), Made { event: index, element });
            }
            for element in 0..instruction.operands.get(1).map_or(0, |values| elements(values).len()) {
                let Some((name, offset)) = parameter_slot(instruction, 0, element) else { break };
                let is_result = site.function.returns.iter().any(|own| own.name == name);
                let received = lists().filter(|_| is_result).and_then(|[results, _]| results.first().copied());
                let (frame, name) = received.map_or((depth, name), |name| (depth - 1, name));
                frames[frame].makers.insert((name, offset), Made { event: index, element });
            }
        }
        (events[index].sources, events[index].caller, events[index].barriers) = (sources, caller, barriers);
        barriers += u32::from(is_block_barrier(instruction) && events[index].branch.is_none());
    }
}

fn is_block_barrier(instruction: &Instruction) -> bool {
    matches!(instruction.opcode(), "bar" | "barrier") && !instruction.has("warp") && !instruction.has("arrive")
}

fn writes_by_register(function: &ptx::Function) -> FxHashMap<&str, u32> {
    let mut writes = FxHashMap::default();
    for statement in function.body.iter().flatten() {
        if let Statement::Instruction(instruction) = statement {
            destinations(instruction).into_iter().for_each(|name| *writes.entry(name).or_default() += 1);
        }
    }
    writes
}

impl Replay {
    pub(crate) fn new(launch: Launch, thread: ThreadId, trace: Trace, cache: &SourceCache) -> Replay {
        let (kernel, mut events) = (launch.kernel.clone(), merge_steps(trace.steps));
        link(&kernel, &mut events);
        let (mut sites, mut writes) = (FxHashMap::default(), FxHashMap::default());
        for event in &events {
            sites.entry(event.site).or_insert_with(|| {
                let site = kernel.site(event.site);
                let writes = writes.entry(&site.function.name).or_insert_with(|| writes_by_register(site.function));
                // Each address conversion has a `%tmp` of its own.
                let is_merge = destinations(site.instruction).iter().any(|name| *name != "%tmp" && writes[name] > 1);
                let (lines, debug) = (device::lines(&kernel, event.site, cache), cache.debug_info(&kernel, site.unit));
                SiteFacts { lines, is_users: device::is_users(&site), is_merge, debug }
            });
        }
        let literal = kernel.site(SiteId(0)).unit.target.iter().any(|word| word == "debug");
        Replay { launch, thread, events, literal, fault: trace.fault, sites }
    }

    pub fn site(&self, event: usize) -> Site<'_> {
        self.launch.kernel.site(self.events[event].site)
    }

    pub fn instruction(&self, event: usize) -> &Instruction {
        self.site(event).instruction
    }

    fn facts(&self, event: usize) -> &SiteFacts {
        &self.sites[&self.events[event].site]
    }

    /// Whether the user wrote it, and not a library.
    pub fn is_users(&self, event: usize) -> bool {
        self.facts(event).is_users
    }

    pub(super) fn is_merge(&self, event: usize) -> bool {
        self.facts(event).is_merge
    }

    pub(super) fn debug(&self, event: usize) -> &DebugInfo {
        &self.facts(event).debug
    }

    /// The event and the calls that led to it.
    pub fn callers(&self, event: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(event), |&event| self.events[event].caller)
    }

    pub fn stack(&self, event: usize) -> Stack {
        self.callers(event).map(|event| self.events[event].site).collect()
    }

    /// The branches that decided whether it would run, the latest first.
    pub fn branches_above(&self, event: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.events[event].under, |&branch| self.events[branch].under)
    }

    /// The innermost line of the user's. An event in a library belongs to the line that called it.
    pub fn place(&self, event: usize) -> Option<&SourcePlace> {
        self.callers(event).find_map(|event| self.facts(event).lines.first())
    }

    pub fn statement(&self, event: usize) -> Option<&Span> {
        self.place(event)?.statement.as_ref()
    }

    pub(super) fn source(&self, event: usize, operand: usize, element: usize) -> Option<Made> {
        self.events[event].sources.iter().find(|(place, _)| *place == (operand, element)).map(|(_, made)| *made)
    }

    pub(super) fn bits(&self, made: Made) -> Option<u64> {
        let outputs = &self.events[made.event].outputs;
        outputs.get(made.element).copied().filter(|_| outputs.len() == destinations(self.instruction(made.event)).len())
    }

    /// The accesses of this kind to a target, each with its offset.
    pub fn accesses(&self, kind: AccessKind, target: &emulator::Target) -> impl Iterator<Item = (usize, i64)> {
        // Comparing two shared variables takes demangling their names.
        let mut verdicts = rustc_hash::FxHashMap::default();
        self.events.iter().enumerate().filter_map(move |(index, event)| {
            let (own, offset) = event.access.as_ref().filter(|access| access.kind == kind)?.target.as_ref()?;
            let compare = || super::is_same_target(own, target);
            let is_same = match own {
                emulator::Target::Shared { name, .. } => *verdicts.entry(name).or_insert_with(compare),
                _ => compare(),
            };
            is_same.then_some((index, *offset))
        })
    }
}
