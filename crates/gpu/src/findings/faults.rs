//! Turns the records of a launch into the emulator's faults, so that both devices' findings are written by one hand.

use super::NULL_ZONE;
use super::mirror::Mirror;
use crate::contexts::Context;
use crate::launches::Launch;
use crate::peek;
use crate::state::State;
use checks::LaunchContext;
use emulator::{
    AccessKind, DeviceMemory, Fault, FaultKind, HeapOrigin, MemoryFault, Problem, Spread, Start, Target, ThreadId,
};
use instrument::device::{Blamed, MOST_RECORDS, Record, word_at};
use instrument::{Direction, Root, Site, SiteKind};
use model::Allocation;
use report::{Cause, Check, Event, Incomplete};
use runtime::Status;
use runtime::shape::volume;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use std::time::Duration;

/// A launch of no more threads than this is run again in full on the emulator, for at most so long.
const MOST_RERUN_THREADS: u64 = 1 << 20;
const LONGEST_RERUN: Duration = Duration::from_secs(5);
/// An address this far from a null pointer is no longer blamed on it.
const NULL_REACH: u64 = 1 << 36;
const LONGEST_TEXT: u64 = 4096;

struct Books<'a> {
    state: &'a State,
    allocations: &'a FxHashMap<u64, Allocation>,
}

impl checks::Process for Books<'_> {
    fn allocation(&self, base: u64) -> Option<Allocation> {
        self.allocations.get(&base).cloned()
    }

    fn variable_behind(&self, address: u64) -> Option<String> {
        self.state.variable_behind(address)
    }

    fn debug_twin(&self, kernel: &Arc<emulator::Kernel>, memory: &mut DeviceMemory) -> Option<Arc<emulator::Kernel>> {
        self.state.findings.twins.kernel(kernel, self.state.findings.reporter.settings(), memory)
    }
}

impl State {
    /// Reports the first launch to have faulted in the current context. A GPU would have run none after it.
    pub(super) fn collect(&mut self, current: u64) {
        let _unrestricted = crate::driver::Unrestricted::new();
        // Earlier launches come first.
        let saved = self.catch_up(false);
        self.lose_track();
        let (records, all_fitted) = match self.contexts[&current].take_records() {
            Ok(taken) => taken,
            Err(status) => {
                self.note_stop(current, status);
                self.contexts.entry(current).and_modify(|context| context.sticky = Some(status));
                return;
            }
        };
        let launch_of = |record: &Record| self.launches.by_number.get(&record.launch);
        let wanted = |launch: &Launch, record: &Record| {
            let is_access = matches!(launch.site(record).kind, SiteKind::Access { .. });
            !is_access || (launch.heard && self.findings.reporter.settings().checks.contains(Check::Memory))
        };
        let first = records.iter().find(|record| launch_of(record).is_none_or(|launch| wanted(launch, record)));
        let Some(first) = first else { return };
        let own: Vec<Record> = records.iter().filter(|record| record.launch == first.launch).copied().collect();
        let status = launch_of(first)
            .cloned()
            .and_then(|launch| self.report_launch(&launch, &own, saved == Some(launch.number)));
        if status.is_none() {
            self.incomplete(Incomplete::new(
                Cause::Internal,
                "a kernel faulted on the GPU, and its launch could not be traced",
            ));
        } else if !all_fitted {
            let note = format!("more than {MOST_RECORDS} threads faulted, and only the first so many are counted");
            self.findings.reporter.send(Event::Note(note));
        }
        // PyTorch would abort the process from a tensor's destructor.
        let runs_on = crate::python::has_tensors() || self.findings.reporter.settings().survives_faults;
        let status = status.or(Some(Status::ILLEGAL_ADDRESS)).filter(|_| !runs_on);
        self.contexts.entry(current).and_modify(|context| context.sticky = status);
    }

    /// Gives the error that a GPU answers these faults with.
    fn report_launch(&mut self, launch: &Launch, records: &[Record], is_saved: bool) -> Option<Status> {
        self.findings.introduce_sources();
        let mut explainer = std::mem::take(&mut self.findings.explainer);
        if crate::python::has_tensors() {
            explainer.speak_of_tensors();
        }
        let status = Mirror::new(self, launch).and_then(|mirror| {
            let context = &self.contexts[&launch.context];
            let mut reader = Reader { launch, context, mirror };
            let mut faults = reader.faults(records);
            let replayable = reader.mirror.fill(context, launch.number) && reader.confirm(&mut faults);
            let Mirror { mut memory, launch: emulated, allocations, call, .. } = reader.mirror;
            let memory = std::cell::RefCell::new(&mut memory);
            let context = LaunchContext {
                launch: &emulated,
                call: &call,
                refused_malloc: None,
                memory: replayable.then_some(&memory),
                graph: launch.graph.as_ref(),
                device: None,
                process: &Books { state: self, allocations: &allocations },
            };
            if launch.heard {
                let told = explainer.kernel_faults(self.findings.reporter, &faults, &context);
                if !is_saved && told.iter().any(|own| own.new_id.is_some()) {
                    runtime::save_launch(&mut explainer, self.findings.reporter, &context, Start::BeforeLastLaunch);
                }
            }
            faults.iter().find_map(runtime::error_of)
        });
        self.findings.explainer = explainer;
        status
    }
}

impl Launch {
    fn site(&self, record: &Record) -> Site {
        self.kernel.module.checked.sites[record.site as usize]
    }

    fn thread(&self, record: &Record) -> ThreadId {
        let linear = |index: [u32; 3], size: [u32; 3]| {
            (0..3).rev().fold(0, |sum, axis| sum * u64::from(size[axis]) + u64::from(index[axis]))
        };
        ThreadId {
            block: linear(record.block, self.shape.grid),
            thread: linear(record.thread, self.shape.block) as u32,
        }
    }

    /// `group` is in the order of its threads.
    fn spread(&self, group: &[&Record]) -> Spread {
        let enclosing = |index: fn(&Record) -> [u32; 3]| {
            let along = |axis: usize| group.iter().map(move |record| index(record)[axis]);
            [[0, 1, 2].map(|axis| along(axis).min().unwrap_or(0)), [0, 1, 2].map(|axis| along(axis).max().unwrap_or(0))]
        };
        let blocks = || group.chunk_by(|a, b| a.block == b.block);
        let map = blocks().take(Spread::MAPPED_BLOCKS).map(|block| {
            let mut bits = [0u32; 32];
            block
                .iter()
                .map(|record| self.thread(record).thread)
                .for_each(|thread| bits[thread as usize / 32] |= 1 << (thread % 32));
            (self.thread(block[0]).block, bits)
        });
        let (thread_box, block_box) = (enclosing(|record| record.thread), enclosing(|record| record.block));
        Spread {
            is_partial: false,
            threads: group.len() as u64,
            blocks: blocks().count() as u64,
            thread_box,
            block_box,
            map: map.collect(),
        }
    }

    /// Records with the same answer show one mistake: bad accesses to one object, or else faults at one site.
    fn mistake(&self, record: &Record) -> (u8, u64) {
        match (self.site(record).kind, record.blamed()) {
            (SiteKind::Access { root: Some(Root::Variable(index)), .. }, _) => (0, index as u64),
            (SiteKind::Access { root: Some(Root::Argument(offset)), .. }, _) => (1, offset.into()),
            (SiteKind::Access { .. }, Blamed::Listed) => (2, record.origin),
            _ => (3, record.site.into()),
        }
    }
}

struct Reader<'a> {
    launch: &'a Launch,
    context: &'a Context,
    mirror: Mirror<'a>,
}

impl Reader<'_> {
    /// A block's later faults may only follow from its first, as the threads that were ended left their work undone.
    /// So a mistake counts only if it came first in some block.
    fn faults(&mut self, records: &[Record]) -> Vec<Fault> {
        let (launch, mut blocks) = (self.launch, FxHashSet::default());
        let leading: FxHashSet<_> =
            records.iter().filter(|record| blocks.insert(record.block)).map(|it| launch.mistake(it)).collect();
        let mut records: Vec<&Record> =
            records.iter().filter(|record| leading.contains(&launch.mistake(record))).collect();
        records.sort_by_cached_key(|record| (launch.mistake(record), launch.thread(record)));
        let groups = records.chunk_by(|a, b| launch.mistake(a) == launch.mistake(b));
        let mut faults: Vec<Fault> = groups.filter_map(|group| self.fault(shown(group), group)).collect();
        faults.sort_by_key(|fault| fault.thread.block);
        faults
    }

    /// `group` is in the order of its threads.
    fn fault(&mut self, first: &Record, group: &[&Record]) -> Option<Fault> {
        let site = self.launch.site(first);
        let function = self.launch.kernel.module.original.functions[site.function].name.clone();
        let stack = vec![self.mirror.launch.kernel.site_of(&function, site.statement)?];
        let kind = match site.kind {
            SiteKind::Access { direction, bytes, root } => {
                let access = match direction {
                    Direction::Read => AccessKind::Read,
                    Direction::Write => AccessKind::Write,
                    Direction::Atomic => AccessKind::Atomic,
                };
                FaultKind::Memory(self.memory_fault(first, group, access, bytes, root))
            }
            SiteKind::IndirectCall => FaultKind::Memory(self.memory_fault(first, group, AccessKind::Read, 0, None)),
            SiteKind::Recursion => {
                let (left, before) = (i64::from(first.address as i32), i64::from((first.address >> 32) as i32));
                let limit = self.mirror.launch.stack_limit;
                let needed = limit.saturating_add_signed(-left);
                FaultKind::StackOverflow {
                    needed,
                    limit,
                    depth: (needed / (before - left).max(1) as u64) as u32,
                    function,
                }
            }
            SiteKind::Assert => {
                let [condition, file, function] =
                    [first.address, first.origin, first.size].map(|address| self.text(address));
                FaultKind::Assert { condition, file, line: first.detail, function }
            }
            SiteKind::Trap => FaultKind::Trap,
            SiteKind::Screened => return None,
            SiteKind::Malloc | SiteKind::Free => {
                let found = self.target(first, None).and_then(|(target, start)| match target {
                    Target::Object(object) => {
                        Some((object.base().wrapping_add(first.address.wrapping_sub(start)), object))
                    }
                    _ => None,
                });
                let (address, object) = found.unzip();
                FaultKind::InvalidFree { address: address.unwrap_or(first.address), object }
            }
        };
        let spread = self.launch.spread(group);
        Some(Fault { kind, stack, thread: self.launch.thread(first), spread })
    }

    fn text(&mut self, address: u64) -> String {
        let end =
            self.mirror.object_near(address, self.launch.number).map_or(address, |(object, base)| base + object.size());
        let bytes = self.context.read(address, end.saturating_sub(address).min(LONGEST_TEXT)).unwrap_or_default();
        String::from_utf8_lossy(bytes.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned()
    }

    fn memory_fault(
        &mut self,
        first: &Record,
        group: &[&Record],
        access: AccessKind,
        size: u32,
        root: Option<Root>,
    ) -> MemoryFault {
        let argument_offset = if let Some(Root::Argument(offset)) = root { Some(offset) } else { None };
        let origin = argument_offset.map_or(first.origin, |offset| word_at(&self.launch.arguments, offset as usize));
        let found = if size == 0 { None } else { self.target(&Record { origin, ..*first }, root) };
        let (target, start) = found.unzip();
        let offset_of = |record: &&Record| record.address.wrapping_sub(start.unwrap_or(first.address)) as i64;
        let offset = offset_of(&first);
        let problem = match &target {
            Some(Target::Object(object)) if object.is_freed() => Problem::Freed,
            Some(target) if offset >= 0 && offset as u64 + u64::from(size) <= target.bytes() => Problem::Misaligned,
            Some(_) => Problem::OutOfBounds,
            None if first.blamed() == Blamed::DeadFrame => Problem::OutOfScope,
            None if origin < NULL_ZONE && (first.address as i64).unsigned_abs() < NULL_REACH => Problem::Null,
            None if peek::is_readable(first.address) => Problem::Host,
            None => Problem::Wild,
        };
        let address = match &target {
            Some(Target::Object(object)) => object.base().wrapping_add_signed(offset),
            _ => first.address,
        };
        let offsets = || group.iter().filter(|record| target.is_some() && record.origin == first.origin).map(offset_of);
        let reach = offsets().min().unwrap_or(0)..offsets().max().unwrap_or(0).saturating_add(size.into());
        MemoryFault { problem, access, size, address, target, offset, reach, argument_offset, tensor_map: None }
    }

    /// The object to blame, and its start in the terms of the record's address.
    fn target(&mut self, record: &Record, root: Option<Root>) -> Option<(Target, u64)> {
        match (root, record.blamed()) {
            (Some(Root::Variable(index)), _) => Some((self.variable(index)?, 0)),
            (_, Blamed::Variable(index)) => Some((self.variable(index)?, record.origin)),
            (_, Blamed::Heap { site, freed }) => {
                self.mirror.memory.set_heap_limit(u64::MAX);
                let block = match self.heap_origin(site) {
                    Some(origin) => self.mirror.memory.heap_allocate(record.size, origin)?,
                    None => self.mirror.memory.allocate(record.size)?,
                };
                if freed {
                    self.mirror.memory.free(&block);
                }
                Some((Target::Object(block), record.origin))
            }
            (_, Blamed::DeadFrame | Blamed::Shared) => None,
            (_, Blamed::Listed | Blamed::Nothing) => {
                let mut near = |address| self.mirror.object_near(address, self.launch.number);
                near(record.origin)
                    .or_else(|| near(record.address))
                    .map(|(object, base)| (Target::Object(object), base))
            }
        }
    }

    /// The `malloc` at a site, with a kernel that can reach it. Which thread ran it is not known.
    fn heap_origin(&self, site: u32) -> Option<HeapOrigin> {
        let (module, emulated) = (&self.launch.kernel.module, self.mirror.launch.kernel.module());
        let site = module.checked.sites.get(site as usize).filter(|site| site.kind == SiteKind::Malloc)?;
        let others = module.original.functions.iter().filter(|function| function.is_kernel).map(|kernel| &kernel.name);
        [&self.launch.kernel.name].into_iter().chain(others).find_map(|name| {
            let kernel = emulated.kernel(name)?;
            let stack = vec![kernel.site_of(&module.original.functions[site.function].name, site.statement)?];
            Some(HeapOrigin { call: emulator::HeapCall { kernel, stack }.into(), thread: ThreadId::default() })
        })
    }

    fn variable(&self, index: usize) -> Option<Target> {
        let (module, kernel) = (&self.launch.kernel.module, &self.mirror.launch.kernel);
        let variable = &module.checked.variables[index];
        let bytes = variable.bytes.unwrap_or(self.launch.shape.dynamic_shared);
        Some(match variable.space {
            ptx::Space::Shared => {
                Target::Shared { name: variable.name.clone(), bytes, dynamic: variable.bytes.is_none() }
            }
            ptx::Space::Local => {
                let function = module.original.functions[variable.function?].name.clone();
                let site = variable.statement.and_then(|statement| kernel.site_of(&function, statement));
                Target::Local { function, frame_offset: variable.start, bytes, site }
            }
            ptx::Space::Param | ptx::Space::Reg => Target::Params { bytes },
            ptx::Space::Global | ptx::Space::Const => Target::Object(kernel.module().variable(&variable.name)?),
        })
    }

    /// Whether the emulator runs into the first fault too, although the launch has changed the memory since.
    /// What it knows more of a fault, such as the calls that led there and how far a loop would have gone, is kept.
    fn confirm(&mut self, faults: &mut [Fault]) -> bool {
        let Mirror { launch, memory, .. } = &mut self.mirror;
        let is_same = |met: &Fault, fault: &Fault| {
            let place = |fault: &Fault| match &fault.kind {
                FaultKind::Memory(memory) if memory.problem != Problem::OutOfScope => {
                    Some((memory.problem, memory.offset))
                }
                _ => None,
            };
            met.thread == fault.thread && met.stack.first() == fault.stack.first() && place(met) == place(fault)
        };
        let mut confirmed = Vec::new();
        for fault in faults.iter_mut() {
            let mut fault_of =
                |thread| emulator::Playback::of_last_launch(launch, memory, 0).trace(thread, &|_| true).fault;
            let instruction = launch.kernel.site(fault.stack[0]).instruction;
            if matches!(instruction.opcode(), "wmma" | "ldmatrix" | "stmatrix") || instruction.has("bulk") {
                // The GPU knows only which warp it was, and the ends of the tile or copy, or a row's address.
                let first = fault.thread.thread / 32 * 32;
                let met = (first..first + 32).find_map(|thread| fault_of(ThreadId { thread, ..fault.thread }));
                if let Some(met) = met.filter(|met| met.stack.first() == fault.stack.first()) {
                    (fault.thread, fault.kind) = (met.thread, met.kind);
                }
            }
            let met = fault_of(fault.thread).filter(|met| is_same(met, fault));
            confirmed.push(met.is_some());
            if let Some(Fault { mut kind, stack, .. }) = met {
                if let (FaultKind::Memory(met), FaultKind::Memory(own)) = (&mut kind, &fault.kind) {
                    met.reach = own.reach.clone();
                }
                (fault.kind, fault.stack) = (kind, stack);
            }
        }
        if confirmed.contains(&true) && volume(launch.grid).saturating_mul(volume(launch.block)) <= MOST_RERUN_THREADS {
            for met in rerun(launch, memory) {
                faults.iter_mut().filter(|fault| is_same(&met, fault)).for_each(|fault| *fault = met.clone());
            }
        }
        confirmed.iter().all(|confirmed| *confirmed)
    }
}

/// The record that stands for a group: in the lowest block, the lowest thread at the site where the first faulted.
/// The log is in the order of time, so that is also the order of the records' addresses.
fn shown<'a>(group: &[&'a Record]) -> &'a Record {
    let lowest = || group.iter().copied().take_while(|record| record.block == group[0].block);
    let site = lowest().min_by_key(|&record| std::ptr::from_ref(record)).map(|record| record.site);
    lowest().find(|record| Some(record.site) == site).unwrap_or(group[0])
}

/// Threads end at their first fault on the GPU, and run on here.
fn rerun(launch: &emulator::Launch, memory: &mut DeviceMemory) -> Vec<Fault> {
    emulator::Control::within(LONGEST_RERUN, |control| {
        // With this check on, the emulator keeps what the launch overwrites, for the replays that follow.
        let outcome = checks::run(
            launch,
            memory,
            checks::Options { checks: [report::Check::Uninit].into_iter().collect(), ..Default::default() },
            control,
        )
        .outcome;
        if outcome.stopped.is_none() { outcome.faults } else { Vec::new() }
    })
}
