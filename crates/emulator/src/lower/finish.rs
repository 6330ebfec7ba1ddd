//! Turns a draft into a function: orders its segments for reconvergence, and maps its registers onto few.

use super::builder::Draft;
use super::{Constant, regions, traits};
use crate::code::{Code, Function, Numeric, Op, Program, Regs, ZERO};
use crate::lanes::{Class, Reg};
use crate::native::{Candidate, Region};
use analysis::{BitSet, Effects};
use std::ops::Range;

const UNASSIGNED: Reg = Reg::MAX;

/// Operations in their final order. Targets are indexes of `ops`.
pub(super) struct Arranged {
    pub ops: Vec<Op>,
    segments: Vec<Range<usize>>,
    successors: Vec<Vec<usize>>,
    pub loops: Vec<Range<usize>>,
    /// By the number in the `Code::Loop` that each starts with.
    regions: Vec<Region>,
}

pub(super) fn finish(mut draft: Draft, program: &mut Program) -> Function {
    let mut arranged = arrange(&mut draft);
    let steering = traits::annotate(&mut arranged, &draft, program);
    let effects = effects(&arranged, draft.classes.len());
    let mut physical = vec![UNASSIGNED; draft.classes.len()];
    let mut classes = Vec::new();
    let mut assign = |reg: Reg, classes: &mut Vec<Class>| {
        if physical[reg as usize] == UNASSIGNED {
            physical[reg as usize] = classes.len() as Reg;
            classes.push(draft.classes[reg as usize]);
        }
        physical[reg as usize]
    };
    assign(ZERO, &mut classes);
    let mut constant = BitSet::new(draft.classes.len());
    draft.constants.values().for_each(|&reg| constant.insert(reg as usize));
    let params = draft.params.iter().map(|&reg| assign(reg, &mut classes)).collect();
    for &reg in effects.iter().flat_map(|segment| &segment.reads).filter(|&&reg| !constant.contains(reg)) {
        assign(reg as Reg, &mut classes);
    }
    let lasting = classes.len();
    let value = |constant| match constant {
        Constant::Bits(bits) => bits,
        Constant::Shared(variable) => program.windows.base(variable),
    };
    let constants =
        draft.constants.iter().map(|(&(constant, _), &reg)| (assign(reg, &mut classes), value(constant))).collect();
    let lasting_only = |regs: &mut dyn Iterator<Item = usize>| -> Vec<usize> {
        regs.map(|reg| physical[reg] as usize).filter(|&reg| (1..lasting).contains(&reg)).collect()
    };
    let narrowed = |segment: &Effects| Effects {
        reads: lasting_only(&mut segment.reads.iter().copied()),
        writes: lasting_only(&mut segment.writes.iter().copied()),
    };
    let live = analysis::live_in(&arranged.successors, &effects.iter().map(narrowed).collect::<Vec<_>>(), lasting);
    let mut steers = BitSet::new(lasting);
    lasting_only(&mut steering.iter()).into_iter().for_each(|reg| steers.insert(reg));
    let mut temporaries = Temporaries {
        virtual_classes: &draft.classes,
        held: physical.clone(),
        physical,
        classes,
        free: Default::default(),
    };
    arranged.segments.iter().for_each(|segment| temporaries.rewrite(&mut arranged.ops[segment.clone()]));
    let mut function = Function {
        source: draft.source,
        ops: arranged.ops,
        classes: temporaries.classes,
        constants,
        lasting: lasting as Reg,
        live,
        steering: steers,
        loops: Vec::new(),
        params,
        declared_bytes: draft.declared_bytes,
        frame_bytes: draft.frame_bytes.next_multiple_of(16),
    };
    function.loops = arranged
        .regions
        .iter()
        .map(|region| Candidate::of(&function, region, &|site| program.sites[site.0 as usize].line))
        .collect();
    function
}

/// Pure operations whose results nothing reads, and screens with nothing to look for.
fn dead_ops(draft: &Draft) -> Vec<bool> {
    let mut reads = vec![0u32; draft.classes.len()];
    draft.ops.iter().flat_map(|op| &op.inputs).for_each(|&reg| reads[reg as usize] += 1);
    let mut dead = vec![false; draft.ops.len()];
    for (index, op) in draft.ops.iter().enumerate().rev() {
        let is_unread =
            matches!(op.code, Code::Lane(_) | Code::FrameAddress { .. }) && reads[op.outputs[0] as usize] == 0;
        if is_unread || matches!((&op.code, op.numeric), (Code::Screen, Numeric::Other)) {
            dead[index] = true;
            op.inputs.iter().for_each(|&reg| reads[reg as usize] -= 1);
        }
    }
    dead
}

fn arrange(draft: &mut Draft) -> Arranged {
    let dead = dead_ops(draft);
    let mut starts = vec![false; draft.ops.len() + 1];
    starts[0] = true;
    for (index, op) in draft.ops.iter_mut().enumerate() {
        starts[index] |= op.code.may_wait();
        starts[index + 1] |= op.code.may_wait() || !op.code.falls_through();
        for target in op.code.targets_mut() {
            *target = draft.labels[*target as usize] as u32;
            starts[*target as usize] = true;
        }
    }
    let segment_of: Vec<u32> = starts
        .iter()
        .scan(0, |seen, &start| Some(*seen + u32::from(start)).inspect(|count| *seen = *count))
        .map(|count| count - 1)
        .collect();
    let mut bodies: Vec<Vec<Op>> = Vec::new();
    for (index, mut op) in std::mem::take(&mut draft.ops).into_iter().enumerate() {
        bodies.resize_with(segment_of[index] as usize + 1, Vec::new);
        op.code.targets_mut().into_iter().for_each(|target| *target = segment_of[*target as usize]);
        let onward = (starts[index + 1] && op.code.falls_through()).then(|| {
            let code = Code::Jump(segment_of[index + 1]);
            Op::new(code, &[], &[], op.site)
        });
        bodies[segment_of[index] as usize].extend((!dead[index]).then_some(op).into_iter().chain(onward));
    }
    let mut targets = |body: &mut Vec<Op>| -> Vec<usize> {
        body.last_mut()
            .map(|op| op.code.targets_mut().iter().map(|target| **target as usize).collect())
            .unwrap_or_default()
    };
    let successors: Vec<Vec<usize>> = bodies.iter_mut().map(&mut targets).collect();
    let layout = analysis::layout(&successors);
    let regions = regions::mark(&mut bodies, &successors, &layout);
    let mut place = vec![0; bodies.len()];
    layout.order.iter().enumerate().for_each(|(position, &segment)| place[segment] = position);
    let (mut ops, mut segments) = (Vec::new(), Vec::new());
    for (position, &segment) in layout.order.iter().enumerate() {
        let (mut body, start) = (std::mem::take(&mut bodies[segment]), ops.len());
        body.pop_if(|op| matches!(op.code, Code::Jump(target) if place[target as usize] == position + 1));
        ops.extend(body.into_iter().map(|op| Op { segment: position as u32, ..op }));
        segments.push(start..ops.len());
    }
    for target in ops.iter_mut().flat_map(|op| op.code.targets_mut()) {
        *target = segments[place[*target as usize]].start as u32;
    }
    let in_ops = |range: &Range<usize>| segments[range.start].start..segments[range.end - 1].end;
    let region_in_ops =
        |Region { span, loops }: &Region| Region { span: in_ops(span), loops: loops.iter().map(in_ops).collect() };
    Arranged {
        ops,
        loops: layout.loops.iter().map(in_ops).collect(),
        regions: regions.iter().map(region_in_ops).collect(),
        successors: layout
            .order
            .iter()
            .map(|&segment| successors[segment].iter().map(|&next| place[next]).collect())
            .collect(),
        segments,
    }
}

fn effects(arranged: &Arranged, registers: usize) -> Vec<Effects> {
    let mut written_in = vec![usize::MAX; registers];
    let of_segment = |(segment, range): (usize, &Range<usize>)| {
        let mut effects = Effects::default();
        for op in &arranged.ops[range.clone()] {
            effects.reads.extend(op.inputs.iter().map(|&reg| reg as usize).filter(|&reg| written_in[reg] != segment));
            op.outputs.iter().for_each(|&reg| written_in[reg as usize] = segment);
            effects.writes.extend(op.outputs.iter().map(|&reg| reg as usize));
        }
        effects
    };
    arranged.segments.iter().enumerate().map(of_segment).collect()
}

/// Registers whose values never leave a segment share a small pool, which stays in the cache.
struct Temporaries<'a> {
    virtual_classes: &'a [Class],
    /// The fixed assignments.
    physical: Vec<Reg>,
    /// Those, and the pool's registers that are in use.
    held: Vec<Reg>,
    classes: Vec<Class>,
    free: [Vec<Reg>; 3],
}

impl Temporaries<'_> {
    fn hold(&mut self, reg: Reg) -> Reg {
        if self.held[reg as usize] == UNASSIGNED {
            let class = self.virtual_classes[reg as usize];
            self.held[reg as usize] = self.free[class as usize].pop().unwrap_or_else(|| {
                self.classes.push(class);
                self.classes.len() as Reg - 1
            });
        }
        self.held[reg as usize]
    }

    fn release(&mut self, reg: Reg) {
        let held = std::mem::replace(&mut self.held[reg as usize], self.physical[reg as usize]);
        if held != self.physical[reg as usize] {
            self.free[self.classes[held as usize] as usize].push(held);
        }
    }

    fn rewrite(&mut self, segment: &mut [Op]) {
        for op in segment.iter_mut().rev() {
            let outputs: Regs = op.outputs.iter().map(|&reg| self.hold(reg)).collect();
            // A lane operation can work in place. Others may write a result before they have read all operands.
            if matches!(op.code, Code::Lane(_)) {
                self.release(op.outputs[0]);
            }
            let inputs: Regs = op.inputs.iter().map(|&reg| self.hold(reg)).collect();
            op.outputs.iter().filter(|reg| !op.inputs.contains(reg)).for_each(|&reg| self.release(reg));
            let input = |index: usize| inputs.get(index).copied().unwrap_or(ZERO);
            op.regs = [outputs.first().copied().unwrap_or(ZERO), input(0), input(1), input(2)];
            (op.outputs, op.inputs) = (outputs, inputs);
        }
    }
}
