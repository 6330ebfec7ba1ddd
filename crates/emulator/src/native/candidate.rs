//! Which loops can be compiled.

use super::compile::{Routine, compile};
use super::costs::Costs;
use super::homes;
use crate::code::{Code, Function, Op, Strength};
use crate::lanes::{Class, Reg};
use std::ops::Range;
use std::sync::OnceLock;

/// A longer loop is always interpreted.
pub(crate) const MAX_OPS: usize = 2048;

pub(crate) fn is_private(code: &Code) -> bool {
    match code {
        Code::Lane(_) | Code::Jump(_) | Code::Branch { .. } | Code::Loop(_) => true,
        Code::Load(memory) => !memory.shared && memory.order.strength == Strength::Plain,
        Code::Store(memory) => memory.local && memory.order.strength == Strength::Plain,
        _ => false,
    }
}

/// One loop, or two in a row with what leads to them.
pub(crate) struct Region {
    pub span: Range<usize>,
    pub loops: Vec<Range<usize>>,
}

pub(crate) struct Candidate {
    pub(super) ops: Range<usize>,
    /// The registers that it uses and that are live at its start.
    pub(super) inputs: Vec<Reg>,
    /// The operations that load or store.
    pub accesses: Vec<usize>,
    pub stores: bool,
    /// Of each loop.
    pub costs: Vec<Costs>,
    /// Without and with the check for unwritten bytes.
    routines: [OnceLock<Option<Routine>>; 2],
}

/// Whether registers have the classes in which the operation takes and gives values. A constant serves as any.
fn is_well_typed(function: &Function, op: &Op) -> bool {
    let has = |reg: Reg, class: Class| function.classes[reg as usize] == class;
    let serves = |reg: Reg, class: Class| {
        has(reg, class) || homes::constant(function, reg).is_some_and(|bits| class != Class::Predicate || bits < 2)
    };
    match &op.code {
        Code::Lane(lane) => {
            has(op.regs[0], lane.result)
                && lane
                    .sources
                    .iter()
                    .zip(&op.regs[1..])
                    .all(|(class, &reg)| class.is_none_or(|class| serves(reg, class)))
        }
        Code::Load(memory) | Code::Store(memory) => {
            let mut values = op.outputs.iter().chain(&op.inputs[1..]);
            has(op.regs[1], Class::Wide) && values.all(|&reg| has(reg, memory.element.class()))
        }
        _ => true,
    }
}

impl Candidate {
    pub fn of(function: &Function, region: &Region) -> Option<Self> {
        let range = region.span.clone();
        let ops = &function.ops[range.clone()];
        // Threads that jumped back into an outer loop would run on ahead of the others.
        let stays_ahead = |op: &Op| op.code.clone().targets_mut().iter().all(|target| **target as usize >= range.start);
        ops.iter().all(|op| is_private(&op.code) && is_well_typed(function, op) && stays_ahead(op)).then_some(())?;
        let live = &function.live[ops[0].segment as usize];
        let used = ops.iter().flat_map(|op| op.inputs.iter().chain(&op.outputs)).copied();
        let mut inputs: Vec<Reg> = used.filter(|&reg| reg < function.lasting && live.contains(reg as usize)).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let costs = |round: &Range<usize>| {
            Costs::of(function, &function.ops[range.start..round.start], &function.ops[round.clone()], &inputs)
        };
        Some(Self {
            accesses: range.clone().filter(|&pc| function.ops[pc].code.memory().is_some()).collect(),
            stores: ops.iter().any(|op| matches!(op.code, Code::Store(_))),
            costs: region.loops.iter().map(costs).collect(),
            routines: Default::default(),
            inputs,
            ops: range,
        })
    }

    pub fn is_pair(&self) -> bool {
        self.costs.len() > 1
    }

    /// `None` if this machine gives no executable memory.
    pub(super) fn routine(&self, function: &Function, granule: u32, uninit: bool) -> Option<&Routine> {
        self.routines[usize::from(uninit)].get_or_init(|| compile(function, self, granule, uninit)).as_ref()
    }
}
