//! Follows a suspect value through a branch that only picks between results.

use crate::LaneSet;
use crate::code::{Code, Op};
use crate::exec::Machine;

/// How far branches may nest in a detour.
const DEEPEST: u32 = 4;

fn suspect(class: crate::lanes::Class) -> super::Taint {
    super::Taint { bits: super::all_bits(class), origin: 0, computed: true }
}

/// Code that some lanes may or may not run, as a suspect value decides.
pub(in crate::exec) struct Detour {
    frame: u32,
    segments: Vec<u32>,
    lanes: LaneSet,
}

/// The operations from `start` to the first that does more than compute, each with whether it is sure to be reached.
fn pure_way(ops: &[Op], start: usize, depth: u32) -> Vec<(usize, bool)> {
    const LONGEST: usize = 512;
    let (mut way, mut next) = (Vec::new(), Some(start));
    while let Some(index) = next.filter(|&index| index < ops.len() && way.len() < LONGEST) {
        way.push((index, true));
        next = match ops[index].code {
            Code::Lane(_) | Code::Scalar(_) => Some(index + 1),
            Code::Jump(target) => Some(target as usize),
            _ => ways_meet(ops, index, depth).map(|(between, meeting)| {
                way.extend(between.into_iter().map(|index| (index, false)));
                meeting
            }),
        };
    }
    way
}

/// The operations between a branch and the place where its ways meet, and that place, if all that they do is compute.
fn ways_meet(ops: &[Op], branch: usize, depth: u32) -> Option<(Vec<usize>, usize)> {
    let (Code::Branch { if_true, if_false }, 1..) = (&ops[branch].code, depth) else { return None };
    let ways = [if_true, if_false].map(|&start| pure_way(ops, start as usize, depth - 1));
    let meeting = *ways[0].iter().find(|step| step.1 && ways[1].contains(step))?;
    let between = ways.iter().flat_map(|way| way.iter().take_while(|&&step| step != meeting));
    Some((between.map(|step| step.0).collect(), meeting.0))
}

impl Machine<'_> {
    /// A branch inside a function such as `tanhf` only picks a value, so the suspicion passes to that value.
    pub(super) fn follow_suspect_branch(&mut self, op: &Op) -> bool {
        let frame = &mut *self.block.frame;
        let ops = &frame.function.ops;
        let first = ops.partition_point(|other| other.segment < op.segment);
        let branch = self.context.suspects.and_then(|_| ops[first..].iter().position(|other| std::ptr::eq(other, op)));
        let Some((between, _)) = branch.and_then(|index| ways_meet(ops, first + index, DEEPEST)) else { return false };
        let lanes = frame.taints.lanes(&op.inputs, &self.block.active);
        for &reg in between.iter().flat_map(|&index| &ops[index].outputs) {
            lanes.iter().for_each(|lane| frame.taints.set(reg, lane, suspect(frame.registers.class(reg))));
        }
        let mut segments: Vec<u32> = between.iter().map(|&index| ops[index].segment).collect();
        segments.dedup();
        let detours = &mut self.block.provenance.detours;
        match detours.iter_mut().find(|known| known.frame == frame.id && known.segments == segments) {
            Some(known) => known.lanes.add(&lanes),
            None => detours.push(Detour { frame: frame.id, segments, lanes }),
        }
        true
    }

    pub(super) fn taint_detours(&mut self, op: &Op) {
        let frame = &mut *self.block.frame;
        let detours = self.block.provenance.detours.iter();
        for detour in detours.filter(|detour| detour.frame == frame.id && detour.segments.contains(&op.segment)) {
            for lane in detour.lanes.iter().filter(|&lane| self.block.active.contains(lane)) {
                op.outputs.iter().for_each(|&reg| frame.taints.set(reg, lane, suspect(frame.registers.class(reg))));
            }
        }
    }
}
