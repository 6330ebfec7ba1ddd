//! Which loops can be compiled.

use super::compile::{Routine, compile};
use super::costs::Costs;
use super::homes;
use super::runner::Setting;
use crate::SiteId;
use crate::code::{Code, Function, Memory, Op, Strength};
use crate::lanes::{Class, Reg};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;

/// A longer loop is always interpreted.
pub(crate) const MAX_OPS: usize = 2048;

pub(crate) fn is_plain(code: &Code) -> bool {
    match code {
        Code::Lane(_) | Code::Jump(_) | Code::Branch { .. } | Code::Loop(_) | Code::Screen => true,
        Code::Load(memory) | Code::Store(memory) => memory.order.strength == Strength::Plain,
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
    /// By access: the first that is likely to go on with the same run of bytes, as the copies that unrolling makes do.
    pub leaders: Vec<usize>,
    pub stores_locally: bool,
    /// How many elements a round may store outside local memory.
    pub outer_stores: usize,
    /// It has stores outside local memory, or shared accesses.
    pub needs_log: bool,
    /// What the observer took over a round of one thread when it was last logged, in nanoseconds.
    pub observing: AtomicU32,
    /// Of each loop.
    pub costs: Vec<Costs>,
    /// Without and with the check for unwritten bytes, and then without and with a log.
    routines: [[OnceLock<Option<Routine>>; 2]; 2],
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
            serves(op.regs[1], if memory.shared { Class::Narrow } else { Class::Wide })
                && values.all(|&reg| has(reg, memory.element.class()))
        }
        _ => true,
    }
}

impl Candidate {
    pub fn of(function: &Function, region: &Region, line_of: &dyn Fn(SiteId) -> u64) -> Option<Self> {
        let range = region.span.clone();
        let ops = &function.ops[range.clone()];
        // Threads that jumped back into an outer loop would run on ahead of the others.
        let stays_ahead = |op: &Op| op.code.clone().targets_mut().iter().all(|target| **target as usize >= range.start);
        ops.iter().all(|op| is_plain(&op.code) && is_well_typed(function, op) && stays_ahead(op)).then_some(())?;
        let live = &function.live[ops[0].segment as usize];
        let used = ops.iter().flat_map(|op| op.inputs.iter().chain(&op.outputs)).copied();
        let mut inputs: Vec<Reg> = used.filter(|&reg| reg < function.lasting && live.contains(reg as usize)).collect();
        inputs.sort_unstable();
        inputs.dedup();
        let costs = |round: &Range<usize>| {
            Costs::of(function, &function.ops[range.start..round.start], &function.ops[round.clone()], &inputs)
        };
        let accesses = || ops.iter().filter_map(|op| Some((op, op.code.memory()?, matches!(op.code, Code::Store(_)))));
        let family = |(op, memory, stores): (&Op, &Memory, bool)| {
            let pointer = if memory.roots == 0 { op.regs[1] } else { 0 };
            (stores, memory.local, memory.order.read_only, memory.roots, pointer, line_of(op.site))
        };
        let families: Vec<_> = accesses().map(family).collect();
        let outer_stores = accesses().filter(|(_, memory, stores)| *stores && !memory.local);
        let outer_stores = outer_stores.map(|(op, ..)| op.inputs.len() - 1).sum();
        Some(Self {
            accesses: range.clone().filter(|&pc| function.ops[pc].code.memory().is_some()).collect(),
            leaders: families.iter().map(|own| families.iter().take_while(|other| *other != own).count()).collect(),
            stores_locally: accesses().any(|(_, memory, stores)| stores && memory.local),
            outer_stores,
            needs_log: outer_stores > 0 || accesses().any(|(_, memory, _)| memory.shared),
            observing: 0.into(),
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
    pub(super) fn routine(&self, function: &Function, setting: Setting) -> Option<&Routine> {
        let routine = &self.routines[usize::from(setting.uninit)][usize::from(setting.logs)];
        routine.get_or_init(|| compile(function, self, setting)).as_ref()
    }
}
