//! The marks in a process's memory, and the playback that moves them on.

use super::{Doubts, FORMAT_BITS, Marks, OriginId, Turn, format_code, format_of};
use crate::exec::{Context, Following};
use crate::launch::{guarded, work};
use crate::{Control, DeviceMemory, Fault, FaultKind, Launch, Object, RunOptions, SiteId, Stack, Start};
use isa::Format;
use rustc_hash::FxHashMap;
use std::ops::Range;

#[derive(Default)]
pub struct Trail {
    /// By object.
    pub(crate) marks: Marks<u64, u16>,
    /// For each origin, whether it is a half-precision sum that overflowed.
    sums: Vec<bool>,
    /// By the kernel's address, and the line.
    lines: FxHashMap<(usize, u64), OriginId>,
}

/// An element that has a mark, and is still invalid.
#[derive(Clone, Copy)]
pub struct MarkedNumber {
    pub origin: OriginId,
    pub offset: u64,
    pub format: Format,
    pub value: f64,
}

/// What came of following a launch.
#[derive(Default)]
pub struct Followed {
    /// Divisions by zero that were used, and the origins in this launch of numbers that it stored or printed.
    pub faults: Vec<Fault>,
    /// The first for each origin.
    pub turns: FxHashMap<OriginId, Turn>,
    /// The origins of the numbers that it stored, each once.
    pub stored: Vec<OriginId>,
    /// Those that it printed, and where.
    pub printed: Vec<(OriginId, Stack)>,
    /// The sums that overflowed, turned into zero, and were stored as that.
    pub vanished: Vec<(OriginId, Turn)>,
    /// The objects, by id, from which it loaded marked numbers.
    pub read: Vec<u64>,
    pub work: u64,
    /// It ran out of its allowance, or was stopped.
    pub is_cut: bool,
}

impl Trail {
    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    /// `None` once the marks have no room for another.
    pub fn new_origin(&mut self, is_sum: bool) -> Option<OriginId> {
        let number = u16::try_from(self.sums.len() + 1).ok().filter(|number| number >> (16 - FORMAT_BITS) == 0)?;
        self.sums.push(is_sum);
        Some(OriginId(number))
    }

    pub(crate) fn origin_at(&mut self, line: (usize, u64), is_sum: bool) -> Option<OriginId> {
        let origin = self.lines.get(&line).copied().or_else(|| self.new_origin(is_sum))?;
        Some(*self.lines.entry(line).or_insert(origin))
    }

    pub fn is_sum(&self, origin: OriginId) -> bool {
        self.sums[usize::from(origin.0) - 1]
    }

    pub fn has_marks(&self, object: &Object) -> bool {
        self.marks.may_have(object.id(), 0..object.size())
    }

    pub fn marked_objects(&self) -> Vec<u64> {
        let mut ids: Vec<u64> = self.marks.storages().collect();
        ids.sort_unstable();
        ids
    }

    pub fn mark(&mut self, object: &Object, bytes: Range<u64>, format: Format, origin: OriginId) {
        self.marks.set(object.id(), bytes, origin.0 << FORMAT_BITS | format_code(format) as u16);
    }

    pub fn erase(&mut self, object: &Object, bytes: Range<u64>) {
        self.marks.erase(object.id(), bytes);
    }

    pub fn forget(&mut self, object: &Object) {
        self.marks.forget(object.id());
    }

    /// Gives the bytes from `start` on the marks of those that they are a copy of.
    pub fn carry(&mut self, (to, start): (&Object, u64), from: &Object, bytes: Range<u64>) {
        let marks: Vec<_> = self.marks.among(from.id(), bytes.clone()).collect();
        self.erase(to, start..start + (bytes.end - bytes.start));
        for (at, mark) in marks.into_iter().map(|(at, mark)| (at - bytes.start + start, mark)) {
            self.marks.set(to.id(), at..at + 1, mark);
        }
    }

    /// In order. Code that takes a number apart leaves marks on bytes that are no such number, so each is read again.
    pub fn numbers<'a>(&'a self, object: &'a Object, bytes: Range<u64>) -> impl Iterator<Item = MarkedNumber> + 'a {
        self.marks.among(object.id(), bytes).filter_map(|(at, mark)| {
            let format = format_of(mark.into())?;
            // The highest byte tells.
            let offset = (at + 1).checked_sub(format.bytes().into())?;
            (object.base() + offset).is_multiple_of(format.bytes().into()).then_some(())?;
            let value = format.widen(object.storage.get(offset, format.bytes()));
            (!value.is_finite()).then_some(MarkedNumber {
                origin: OriginId(mark >> FORMAT_BITS),
                offset,
                format,
                value,
            })
        })
    }

    /// The marked objects, by id, that a launch may have touched.
    pub fn reached_by(&self, launch: &Launch, memory: &DeviceMemory) -> Vec<u64> {
        if self.is_empty() || launch.kernel.program.follows_pointers {
            return self.marked_objects();
        }
        let expected = launch.kernel.expected_accesses(&launch.arguments, memory);
        let mut ids: Vec<u64> = expected.into_iter().map(|(id, ..)| id).collect();
        ids.retain(|&id| self.has_marks(memory.object(id)));
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Plays a launch back, and moves the marks as it moves the numbers. With `doubts`, only their blocks run.
    pub fn follow(
        &mut self,
        launch: &Launch,
        (memory, start): (&mut DeviceMemory, Start),
        doubts: Option<&Doubts>,
        (seed, allowance): (u64, u64),
        control: &Control,
    ) -> Followed {
        let options = RunOptions { journal: true, seed, ..RunOptions::default() };
        let run = memory.rehearse(start, |memory| {
            let mut journals = memory.begin_launch(1);
            let mut context = Context::new(launch, memory, options, control, 1);
            context.only_blocks = doubts.filter(|doubts| !doubts.spans_blocks).map(|doubts| &doubts.blocks[..]);
            context.following = Some(Box::new(Following::new(std::mem::take(self), allowance))).into();
            let run = guarded(&context, || work(&context, &mut [], &mut journals[0], None).0);
            memory.end_launch(journals);
            run
        });
        let Some((following, harvest)) = run.ok().and_then(|mut harvest| Some((harvest.following.take()?, harvest)))
        else {
            return Followed { is_cut: true, ..Followed::default() };
        };
        let (trail, mut followed) = following.finish();
        *self = trail;
        followed.is_cut = harvest.stop.is_some();
        followed.faults = harvest.faults.in_order(|fault| matches!(fault.kind, FaultKind::Arithmetic(_)));
        followed
    }
}

impl crate::Kernel {
    /// The likeliest format of the floats that it computes and stores with an instruction.
    pub fn format_stored_at(&self, site: SiteId) -> Option<Format> {
        let ops = self.program.functions.iter().flat_map(|function| &function.ops).filter(|op| op.site == site);
        let mut formats = ops.filter_map(|op| Some((op.code.memory()?, op.numeric.screened())));
        formats.find_map(|(memory, formats)| formats.iter().find(|format| format.bytes() <= memory.element.bytes()))
    }
}

impl Object {
    /// Gives the offset and value of each NaN and infinity among some floats, in order.
    pub fn for_each_invalid(&self, bytes: Range<u64>, format: Format, mut visit: impl FnMut(u64, f64)) {
        let (mut buffer, width) = ([0; 4096], format.bytes() as usize);
        for start in bytes.clone().step_by(buffer.len()) {
            let piece = &mut buffer[..(bytes.end - start).min(4096) as usize];
            self.read(start, piece);
            if !format.any_invalid(piece) {
                continue;
            }
            for (element, offset) in piece.chunks_exact(width).zip((start..).step_by(width)) {
                let bits = element.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
                if format.is_invalid(bits) {
                    visit(offset, format.widen(bits));
                }
            }
        }
    }
}
