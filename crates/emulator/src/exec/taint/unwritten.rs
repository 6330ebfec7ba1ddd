//! Where unwritten values come from, how they pass through memory, and the report when one matters.

use super::dependence::{Flow, Partial};
use super::{Taint, all_bits};
use crate::code::{Atomic, AtomicKind, Memory, Op};
use crate::collect::Key;
use crate::exec::Machine;
use crate::exec::places::{Home, Place};
use crate::{FaultKind, Launch, Pattern, SiteId, Stack, UninitializedUse, Usage, WarpMaskFault};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;

/// Whether a fault tells how much of an object was written at the launch's start, and not at the time of the read.
/// That spares large objects a survey in each block, and hides how far blocks on other cores had come.
pub(crate) fn is_surveyed_later(launch: &Launch, bytes: u64) -> bool {
    const SURVEYED_AT_ONCE: u64 = 64 << 10;
    bytes > SURVEYED_AT_ONCE || launch.blocks() > 1 && !launch.is_serial()
}

/// How many bytes have been written, and how many of those form the start.
pub(crate) fn survey(gaps: Vec<Range<u64>>, size: u64) -> (u64, u64) {
    (size - gaps.iter().map(|gap| gap.end - gap.start).sum::<u64>(), gaps.first().map_or(size, |gap| gap.start))
}

enum Source<'a> {
    Memory { place: Place<'a>, offset: u64, size: u32, written: (u64, u64) },
    AbsentLane { mask: u32, source: u32 },
    Register,
}

struct Origin<'a> {
    stack: Rc<Stack>,
    lane: usize,
    source: Source<'a>,
}

#[derive(Default)]
pub(in crate::exec) struct Provenance<'a> {
    origins: Vec<Origin<'a>>,
    by_thread: FxHashMap<(SiteId, u32), u32>,
    stacks: FxHashMap<SiteId, Rc<Stack>>,
    surveys: FxHashMap<u64, (u64, u64)>,
    /// The taint that was stored to each unwritten word, by storage and word.
    stored: FxHashMap<(u64, u64), Taint>,
    pub(super) detours: Vec<super::detours::Detour>,
}

/// Widens a bit per byte to all the byte's bits.
fn byte_mask(bytes: u64) -> u64 {
    (0..8).fold(0, |mask, byte| mask | (bytes >> byte & 1) << (byte * 8)) * 0xff
}

impl<'a> Machine<'a> {
    /// One origin per site and thread, which bounds their number.
    fn originate(&mut self, (frame, site): (u32, SiteId), lane: usize, source: Source<'a>) -> u32 {
        (self.block.tainted, self.block.watched) = (true, true);
        let known = self.block.provenance.stacks.get(&site).cloned();
        let stack = known.unwrap_or_else(|| Rc::new(self.block.stack_of(frame, site)));
        let provenance = &mut self.block.provenance;
        provenance.stacks.entry(site).or_insert_with(|| stack.clone());
        *provenance.by_thread.entry((site, lane as u32)).or_insert_with(|| {
            provenance.origins.push(Origin { stack, lane, source });
            provenance.origins.len() as u32 - 1
        })
    }

    pub(in crate::exec) fn absent_lane_taint(
        &mut self,
        (frame, op): (u32, &Op),
        lane: usize,
        mask: u32,
        source: u32,
    ) -> Taint {
        Taint {
            bits: u32::MAX.into(),
            origin: self.originate((frame, op.site), lane, Source::AbsentLane { mask, source }),
            computed: false,
        }
    }

    /// Called when the running frame is entered.
    #[cold]
    pub(in crate::exec) fn taint_unset_registers(&mut self) {
        let (function, frame, lanes) = (self.block.frame.function, self.block.frame.id, self.block.frame.lanes.clone());
        for (reg, site) in function.unset_registers(self.program) {
            for lane in lanes.iter() {
                let (bits, origin) =
                    (all_bits(function.classes[reg as usize]), self.originate((frame, site), lane, Source::Register));
                self.block.frame.taints.set(reg, lane, Taint { bits, origin, computed: false });
            }
        }
    }

    pub(in crate::exec) fn may_be_tainted(&mut self, place: &Place<'a>, bytes: Range<u64>) -> bool {
        self.may_be_marked(place, || bytes.clone())
            || self.context.options.uninit && self.storage_of(place).has_unwritten(bytes)
    }

    /// The taint of up to eight bytes at a lane's `offset` in a place.
    pub(in crate::exec) fn taint_in_memory(
        &mut self,
        op: &Op,
        place: &Place<'a>,
        lane: usize,
        offset: u64,
        size: u32,
    ) -> Taint {
        if self.harvest.following.is_some() {
            return self.marked_taint(place, lane, offset, size);
        }
        let (storage, at) = (self.storage_of(place), self.stored_at(place, lane, offset));
        let bytes = storage.unwritten_bits(at, size);
        if bytes == 0 || self.context.known.has_unwritten(place.identity()) {
            return Taint::CLEAN;
        }
        let bits = byte_mask(bytes) & !storage.written_bits_among_unwritten(at, size);
        let word = (at + u64::from(bytes.trailing_zeros())) / 4;
        if let Some(stored) = self.block.provenance.stored.get(&(place.storage_key(), word)) {
            return Taint { bits, ..*stored };
        }
        let origin = self.block.provenance.by_thread.get(&(op.site, lane as u32)).copied().unwrap_or_else(|| {
            let written = self.survey_place(place, lane);
            self.originate(
                (self.block.frame.id, op.site),
                lane,
                Source::Memory { place: *place, offset, size, written },
            )
        });
        Taint { bits, origin, computed: false }
    }

    fn survey_place(&mut self, place: &Place<'a>, lane: usize) -> (u64, u64) {
        let key = if let Home::Local { .. } = place.home { place.identity() } else { place.storage_key() };
        if let Some(&known) = self.block.provenance.surveys.get(&key) {
            return known;
        }
        let storage = self.storage_of(place);
        let gaps = match place.home {
            Home::Local { .. } => {
                let unwritten = |&byte: &u64| storage.unwritten_bits(self.stored_at(place, lane, byte), 1) != 0;
                (0..place.size).filter(unwritten).map(|byte| byte..byte + 1).collect()
            }
            Home::Object(_) if is_surveyed_later(self.context.launch, place.size) => Vec::new(),
            _ => storage.unwritten(0..place.size),
        };
        *self.block.provenance.surveys.entry(key).or_insert(survey(gaps, place.size))
    }

    #[cold]
    pub(in crate::exec) fn load_unwritten(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, pattern: &Pattern) {
        let bytes = memory.element.bytes();
        for lane in pattern.lanes().iter() {
            for (&reg, index) in op.outputs.iter().zip(0..) {
                let taint =
                    self.taint_in_memory(op, place, lane, pattern.offset(lane) + u64::from(index * bytes), bytes);
                self.block.frame.taints.set(reg, lane, Taint { bits: memory.element.extend(taint.bits), ..taint });
            }
        }
    }

    /// Called after the store, which has marked its bytes as written.
    pub(in crate::exec) fn store_taint(&mut self, op: &Op, memory: &Memory, place: &Place<'a>, pattern: &Pattern) {
        let bytes = memory.element.bytes();
        for (&reg, index) in op.inputs[1..].iter().zip(0..) {
            for lane in self.block.frame.taints.lanes(&[reg], pattern.lanes()).iter() {
                let taint = self.block.frame.taints.get(reg, lane);
                let at = (lane, pattern.offset(lane) + u64::from(index * bytes));
                self.keep_taint(op, (bytes, memory.order.library), place, at, taint);
            }
        }
    }

    /// Marks the bytes that a bulk copy has written, or `combined` with what was there.
    pub(in crate::exec) fn carry_unwritten(
        &mut self,
        op: &Op,
        lane: usize,
        (target, to): (&Place<'a>, u64),
        from: Option<(&Place<'a>, u64)>,
        bytes: u32,
        combined: bool,
    ) {
        let (storage, length) = (self.storage_of(target), u64::from(bytes));
        let mut taints = Vec::new();
        for (place, start) in from.into_iter().chain(combined.then_some((target, to))) {
            if self.may_be_tainted(place, start..start + length) {
                let words = (0..length).step_by(4).map(|at| (at, (length - at).min(4) as u32));
                taints.extend(
                    words.map(|(at, size)| (at, size, self.taint_in_memory(op, place, lane, start + at, size))),
                );
            }
        }
        storage.mark_written(to..to + length);
        self.erase_marks(target, lane, to, bytes);
        for (at, size, taint) in taints {
            let taint = Taint { computed: taint.computed || combined, ..taint };
            self.keep_taint(op, (size, false), target, (lane, to + at), taint);
        }
    }

    pub(in crate::exec) fn keep_taint(
        &mut self,
        op: &Op,
        (bytes, is_of_library): (u32, bool),
        place: &Place<'a>,
        (lane, offset): (usize, u64),
        taint: Taint,
    ) {
        if taint.bits << (64 - bytes * 8) == 0 || self.confirm_suspicion() {
            return;
        } else if self.harvest.following.is_some() {
            return self.keep_mark(op, bytes, place, (lane, offset), taint);
        }
        if let Home::Object(object) = place.home {
            let is_from_memory =
                matches!(self.block.provenance.origins[taint.origin as usize].source, Source::Memory { .. });
            // A library may keep garbage in its scratch memory. If that comes to matter, it is reported then.
            let kernel = &self.context.launch.kernel;
            let in_library = kernel.info(op.site).foreign && kernel.info(SiteId(0)).foreign;
            if (taint.computed || !is_from_memory) && !in_library {
                return self.report_use(op, lane, taint, Usage::Kept);
            } else if (in_library || is_of_library) && self.context.options.trial.is_none() {
                let flag = if taint.computed { &object.garbage } else { &object.sparse };
                flag.store(true, std::sync::atomic::Ordering::Relaxed);
            }
        }
        let (storage, at) = (self.storage_of(place), self.stored_at(place, lane, offset));
        for byte in (0..u64::from(bytes)).filter(|byte| (taint.bits >> (byte * 8)) as u8 != 0) {
            storage.mark_bits_unwritten(at + byte, (taint.bits >> (byte * 8)) as u8);
            if !matches!(place.home, Home::Object(_)) {
                self.block.provenance.stored.insert((place.storage_key(), (at + byte) / 4), taint);
            }
        }
    }

    /// Called before the atomic runs.
    #[cold]
    pub(in crate::exec) fn atomic_taint(
        &mut self,
        op: &Op,
        memory: &Memory,
        atomic: Atomic,
        place: &Place<'a>,
        pattern: &Pattern,
    ) {
        let (bytes, storage) = (memory.element.bytes(), self.storage_of(place));
        for lane in pattern.lanes().iter() {
            let offset = pattern.offset(lane);
            let old = if self.context.options.uninit {
                self.taint_in_memory(op, place, lane, offset, bytes)
            } else {
                Taint::CLEAN
            };
            let frame = &mut self.block.frame;
            let (given, swapped_in) = (frame.taints.get(op.regs[2], lane), frame.taints.get(op.regs[3], lane));
            let operand = if given.bits == 0 { swapped_in } else { given };
            let argument = Partial { value: frame.registers.get(op.regs[2], lane), unknown: given.bits };
            frame.taints.set(op.regs[0], lane, old);
            let at = self.stored_at(place, lane, offset);
            storage.mark_written(at..at + u64::from(bytes));
            let all = all_bits(memory.element.class());
            let source = if old.bits == 0 { operand } else { old };
            let new = match atomic.kind {
                AtomicKind::Exchange => operand,
                AtomicKind::Bitwise => {
                    let operands = [Partial { value: storage.get(at, bytes), unknown: old.bits }, argument];
                    let update = |inputs: &[u64; 5]| (atomic.update)(inputs[0], inputs[1], 0);
                    let bits = Flow::Routes { controls: usize::MAX }.unknown_bits(&operands, all, &update);
                    Taint { bits: bits & all, computed: true, ..source }
                }
                _ if source.bits == 0 => source,
                _ => Taint { bits: all, computed: true, ..source },
            };
            self.keep_taint(op, (bytes, memory.order.library), place, (lane, offset), new);
        }
    }

    pub(in crate::exec) fn report_use(&mut self, op: &Op, lane: usize, taint: Taint, usage: Usage) {
        if self.harvest.following.is_some() {
            return self.note_use(op, lane, taint, usage);
        } else if self.confirm_suspicion() || self.block.dropped.get(lane).is_some_and(|&dropped| dropped > 0) {
            return;
        }
        let origin = &self.block.provenance.origins[taint.origin as usize];
        let key = match origin.source {
            Source::Memory { place, .. } => Key::Uninitialized { target: place.identity() },
            Source::AbsentLane { .. } => Key::Mask { line: self.context.launch.kernel.info(origin.stack[0]).line },
            Source::Register => Key::Line("register", origin.stack[0].0.into()),
        };
        self.record(key, origin.lane, |this| {
            let (origin, used_at) = (&this.block.provenance.origins[taint.origin as usize], this.stack(op));
            let kind = match origin.source {
                Source::Memory { place, offset, size, written: (written, written_prefix) } => {
                    FaultKind::Uninitialized(UninitializedUse {
                        target: this.target(&place),
                        offset,
                        size,
                        written,
                        written_prefix,
                        before_launch: false,
                        used_at,
                        usage,
                    })
                }
                Source::Register => FaultKind::UnsetVariable { used_at, usage },
                Source::AbsentLane { mask, source } => {
                    FaultKind::WarpMask(WarpMaskFault::SourceAbsent { mask, source, used_at })
                }
            };
            (origin.stack.to_vec(), kind)
        });
    }
}
