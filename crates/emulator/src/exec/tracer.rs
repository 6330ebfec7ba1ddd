//! Records what one thread does during a replay.

use super::Machine;
use super::access::kind_of;
use super::collectives::shuffle_source;
use crate::code::{Code, Collective, Function, Memory, Op};
use crate::lanes::Reg;
use crate::{AccessKind, Branch, Fault, SiteId, Step, StepAccess, ThreadId, Trace};
use rustc_hash::FxHashMap;

/// A replay ends at any of these, which bound its memory and its time. The finding then does without it.
const MAX_STEPS: usize = 1 << 20;
const MAX_WRITTEN_BYTES: usize = 1 << 20;
/// Operations of the block, and bytes stored by any of its threads.
const MAX_WORK: u64 = 1 << 26;

pub(crate) struct Tracer<'a> {
    pub thread: ThreadId,
    /// Says which of the thread's faults ends the replay.
    pub until: &'a dyn Fn(&Fault) -> bool,
    trace: Trace,
    /// The branches that the thread has taken and whose sides have not yet met again, the latest last.
    open: Vec<OpenBranch>,
    /// By function: for each operation, where the paths from it meet.
    joins: FxHashMap<usize, Vec<Option<usize>>>,
    /// The last step's results, which are read once it has run.
    pending: Option<(u32, &'a [Reg])>,
    writers: Writers,
    /// The objects whose stores are left out of `writers`, as the kernel seems not to read them.
    unread: Vec<u64>,
    work: u64,
    time: u64,
}

#[derive(Clone, Copy)]
struct LastStore {
    site: SiteId,
    thread: ThreadId,
    time: u64,
    /// If the thread is the traced one.
    step: Option<usize>,
}

/// The last store to each byte. Most stores are of whole words, which take one entry for four bytes.
#[derive(Default)]
struct Writers {
    /// By storage and offset.
    bytes: FxHashMap<(u64, u64), LastStore>,
    words: FxHashMap<(u64, u64), LastStore>,
}

impl Writers {
    const WORD: u64 = 4;

    fn of(&self, (storage, offset): (u64, u64)) -> Option<&LastStore> {
        let word = self.words.get(&(storage, offset / Self::WORD * Self::WORD));
        word.into_iter().chain(self.bytes.get(&(storage, offset))).max_by_key(|store| store.time)
    }

    fn covered_bytes(&self) -> usize {
        self.bytes.len() + self.words.len() * Self::WORD as usize
    }
}

struct OpenBranch {
    step: usize,
    depth: u32,
    pc: usize,
    join: Option<usize>,
}

fn joins(function: &Function) -> Vec<Option<usize>> {
    let successors = |(pc, op): (usize, &Op)| match op.code.falls_through() {
        true => vec![pc + 1],
        false => op.code.clone().targets_mut().iter().map(|target| **target as usize).collect(),
    };
    analysis::joins(&function.ops.iter().enumerate().map(successors).collect::<Vec<_>>())
}

impl<'a> Tracer<'a> {
    pub fn new(thread: ThreadId, until: &'a dyn Fn(&Fault) -> bool, unread: Vec<u64>) -> Self {
        Self {
            thread,
            until,
            trace: Trace::default(),
            open: Vec::new(),
            joins: FxHashMap::default(),
            pending: None,
            writers: Writers::default(),
            unread,
            work: 0,
            time: 0,
        }
    }

    pub fn into_trace(self) -> Trace {
        self.trace
    }
}

impl<'a> Machine<'a> {
    pub(super) fn end_trace(&mut self, fault: Option<Fault>) {
        if let (Some(tracer), false) = (&mut self.tracer, self.halted) {
            tracer.trace.fault = fault;
        }
        self.halted = true;
    }

    /// Called before each operation of the traced thread's block.
    pub(super) fn trace(&mut self, op: &'a Op) {
        let Some(mut tracer) = self.tracer.take_if(|tracer| tracer.thread.block == self.block.id.index) else { return };
        let lane = tracer.thread.thread as usize;
        let runs = lane < self.geometry.threads && self.block.active.contains(lane);
        if runs && let (Some((frame, regs)), Some(step)) = (tracer.pending.take(), tracer.trace.steps.last_mut()) {
            step.outputs = regs.iter().map(|&reg| self.block.frame_at(frame).registers.get(reg, lane)).collect();
            self.halted |= tracer.trace.steps.len() >= MAX_STEPS;
        }
        if runs && !self.halted {
            let under = self.follow_control(&mut tracer, op);
            if !matches!(op.code, Code::Jump(_)) {
                self.add_step(&mut tracer, op, lane, under);
            }
        }
        match &op.code {
            Code::Store(memory) | Code::Atomic(memory, _) => self.note_writers(&mut tracer, op, memory, lane),
            // Who wrote it is not known after all.
            Code::Load(memory) if runs => {
                self.halted |=
                    self.byte_key(op, memory, lane, 0).is_some_and(|(object, _)| tracer.unread.contains(&object));
            }
            _ => {}
        }
        tracer.work += 1;
        tracer.time += 1;
        self.halted |= tracer.work > MAX_WORK || tracer.writers.covered_bytes() > MAX_WRITTEN_BYTES;
        self.tracer = Some(tracer);
    }

    fn note_writers(&self, tracer: &mut Tracer, op: &Op, memory: &Memory, traced: usize) {
        for writer in self.block.active.iter() {
            tracer.work += 1;
            let first = self.byte_key(op, memory, writer, 0).filter(|(object, _)| !tracer.unread.contains(object));
            let Some(first) = first else { continue };
            let step = tracer.trace.steps.len().checked_sub(1).filter(|_| writer == traced);
            let store = LastStore { site: op.site, thread: self.thread(writer), time: tracer.time, step };
            let is_whole = (first.1 | u64::from(memory.size)).is_multiple_of(Writers::WORD);
            let (entries, width) =
                if is_whole { (&mut tracer.writers.words, Writers::WORD) } else { (&mut tracer.writers.bytes, 1) };
            let rest = (width..memory.size.into()).step_by(width as usize);
            for key in std::iter::once(first).chain(rest.filter_map(|byte| self.byte_key(op, memory, writer, byte))) {
                entries.insert(key, store);
            }
            tracer.work += u64::from(memory.size);
        }
    }

    fn byte_key(&self, op: &Op, memory: &Memory, lane: usize, byte: u64) -> Option<(u64, u64)> {
        let address = self.address_in(op, memory, lane).wrapping_add(byte);
        let place = self.resolve(address, memory.shared)?;
        let offset = Some(address.wrapping_sub(place.base)).filter(|&offset| offset < place.size)?;
        Some((place.storage_key(), self.stored_at(&place, lane, offset)))
    }

    /// Gives the branch that `op` depends on.
    fn follow_control(&self, tracer: &mut Tracer, op: &Op) -> Option<usize> {
        let (function, depth) = (self.block.frame.function, self.block.frame.depth);
        let pc = (std::ptr::from_ref(op).addr() - function.ops.as_ptr().addr()) / size_of::<Op>();
        // A loop's test replaces its own last turn, and with it all that the body left open.
        let is_over =
            |open: &OpenBranch| open.depth > depth || open.depth == depth && (open.join == Some(pc) || open.pc == pc);
        let still_open = tracer.open.iter().position(is_over).unwrap_or(tracer.open.len());
        tracer.open.truncate(still_open);
        let under = tracer.open.last().map(|open| open.step);
        if matches!(op.code, Code::Branch { .. } | Code::Switch(_)) {
            let join = tracer.joins.entry(function.source).or_insert_with(|| joins(function))[pc];
            tracer.open.push(OpenBranch { step: tracer.trace.steps.len(), depth, pc, join });
        }
        under
    }

    fn branch_of(&self, op: &Op, lane: usize) -> Option<Branch> {
        matches!(op.code, Code::Branch { .. } | Code::Switch(_)).then(|| {
            let way = |lane| self.block.frame.registers.get(op.inputs[0], lane);
            let parted = self.block.active.filter(|other| way(other) != way(lane));
            Branch { splits: !parted.is_empty(), parted_lanes: parted.word(lane / 32) }
        })
    }

    fn partner_of(&self, op: &Op, lane: usize) -> Option<u32> {
        let Code::Collective(Collective::Shuffle(mode)) = op.code else { return None };
        let [selector, control] = [2, 3].map(|input| self.block.frame.registers.get(op.regs[input], lane) as u32);
        let own = lane as u32 % 32;
        Some(lane as u32 - own + shuffle_source(mode, own, selector, control).unwrap_or(own))
    }

    fn add_step(&self, tracer: &mut Tracer<'a>, op: &'a Op, lane: usize, under: Option<usize>) {
        let frame = &self.block.frame;
        let access = op.code.memory().map(|memory| {
            let (address, kind) = (self.address_in(op, memory, lane), kind_of(op));
            let target = self
                .resolve(address, memory.shared)
                .map(|place| (self.target(&place), address.wrapping_sub(place.base) as i64));
            let writer = self
                .byte_key(op, memory, lane, 0)
                .and_then(|key| tracer.writers.of(key))
                .filter(|_| kind != AccessKind::Write);
            let (stored_by, written_at) = (writer.and_then(|store| store.step), writer.map(|store| store.time));
            let last_writer = writer.map(|store| (store.site, store.thread));
            Box::new(StepAccess { kind, address, size: memory.size, target, stored_by, last_writer, written_at })
        });
        tracer.pending = Some((frame.id, if matches!(op.code, Code::Call(_)) { &[] } else { &op.outputs }));
        let argument_offset = if let Code::Argument { offset, .. } = op.code { Some(offset) } else { None };
        tracer.trace.steps.push(Step {
            site: op.site,
            time: tracer.time,
            depth: frame.depth,
            partner: self.partner_of(op, lane),
            outputs: Default::default(),
            branch: self.branch_of(op, lane),
            under,
            access,
            argument_offset,
        });
    }
}
