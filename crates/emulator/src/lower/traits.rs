//! Learns from data flow what each access is for, and what the kernel as a whole needs of the scheduler.

use super::Constant;
use super::builder::Draft;
use super::finish::Arranged;
use crate::AccessKind;
use crate::address::{self, Window};
use crate::code::{AtomicKind, Code, Intrinsic, Op, Order, Program, Root, Special, Strength};
use crate::gang::Dependence;
use crate::lanes::{Class, Element, Rule, ops};
use analysis::{BitSet, spread};
use rustc_hash::FxHashSet;

/// Labels that flow from a use back to what computed it.
const READ: u64 = 1;
const BRANCH: u64 = 2;
const LOOP_EXIT: u64 = 4;
const STEERS: u64 = 8;
const SWAP_EXPECTS: u64 = 16;
/// It reaches memory, an address or a call.
const KEPT: u64 = 32;

/// Flows forward, beside a bit for each root.
const LOADED: u64 = 1 << 63;

/// Returns the registers that can affect a branch, an address, a warp's mask or a call.
pub(super) fn annotate(arranged: &mut Arranged, draft: &Draft, program: &mut Program) -> BitSet {
    let (uses, origins) = (uses(arranged, draft), origins(arranged, draft, program));
    let conditional = depends_on_data(&mut arranged.ops, &origins);
    let use_of = |op: &Op| op.outputs.iter().fold(0, |labels, &reg| labels | uses[reg as usize]);
    // By line, since the compiler may peel a loop's first round.
    let in_loops = arranged.loops.iter().flat_map(|range| &arranged.ops[range.clone()]);
    let polls = in_loops.filter(|op| op.code.memory().is_some() && use_of(op) & LOOP_EXIT != 0);
    let polling: FxHashSet<u64> = polls.map(|op| program.sites[op.site.0 as usize].line).collect();
    let mut accesses: FxHashSet<_> = program.accesses.drain(..).collect();
    for (op, conditional) in arranged.ops.iter_mut().zip(conditional) {
        let (used, site) = (use_of(op), &program.sites[op.site.0 as usize]);
        let by_data = |reg: &u32| origins[*reg as usize] & LOADED != 0;
        program.steered_by_data |= match op.code {
            Code::Load(_) | Code::Store(_) | Code::Atomic(..) => by_data(&op.inputs[0]),
            // A tensor map is data.
            Code::Asynchronous(ref operation) => matches!(**operation, crate::code::Asynchronous::Bulk(_)),
            Code::Branch { .. } | Code::Switch(_) | Code::Texture(_) | Code::Surface(_) | Code::Call(None) => {
                op.inputs.iter().any(by_data)
            }
            _ => false,
        };
        program.varies |= match op.code {
            Code::Barrier(_) => op.inputs.iter().take(2).any(by_data),
            Code::Collective(_) => op.inputs.last().is_some_and(by_data),
            Code::Special(Special::ActiveMask | Special::Clock | Special::GridWorkspace { .. }) => used & STEERS != 0,
            Code::Asynchronous(_) => true,
            _ => false,
        };
        if let Code::Argument { offset, element } = op.code
            && used & STEERS != 0
        {
            program.steering_arguments.push(offset as usize..(offset + element.bytes()) as usize);
        }
        let swaps = matches!(op.code, Code::Atomic(_, atomic) if matches!(atomic.kind, AtomicKind::CompareAndSwap | AtomicKind::Exchange));
        let kind = match op.code {
            Code::Load(_) => AccessKind::Read,
            Code::Store(_) => AccessKind::Write,
            Code::Intrinsic(Intrinsic::Printf | Intrinsic::AssertFail) => continue,
            Code::Asynchronous(ref operation) => {
                program.follows_pointers |= matches!(**operation, crate::code::Asynchronous::Bulk(_));
                continue;
            }
            Code::Intrinsic(_) | Code::ClusterOpen => {
                program.communicates = true;
                continue;
            }
            _ => AccessKind::Atomic,
        };
        let Some(memory) = op.code.memory_mut() else { continue };
        let origin = origins[op.inputs[0] as usize];
        (memory.roots, memory.loaded) = (origin & !LOADED, origin & LOADED != 0);
        memory.sparse = conditional || memory.loaded;
        program.follows_pointers |= !memory.shared && !memory.local && memory.roots == 0;
        for grain in
            program.grain.iter_mut().take(if kind == AccessKind::Read { 1 } else { 2 }).filter(|_| !memory.shared)
        {
            *grain = memory.size.ilog2().min(*grain);
        }
        let order = &mut memory.order;
        if site.library && order.uncached && order.strength == Strength::Plain {
            // Before Volta, PTX has no relaxed accesses, and CUB's blocks signal each other with `.cg` ones.
            order.strength = Strength::Volatile;
        }
        (order.observed, order.steers, order.library) = (used & READ != 0, used & BRANCH != 0, site.library);
        order.only_steers = order.steers && used & KEPT == 0;
        order.polls = order.steers && polling.contains(&site.line);
        order.locks = swaps && order.polls;
        program.polls |= order.polls && order.strength != Strength::Plain;
        program.communicates |= !memory.shared && order.observed && order.strength != Strength::Plain;
        if kind == AccessKind::Read && used & SWAP_EXPECTS != 0 {
            // The first guess of a compare-and-swap loop may be stale, and is checked.
            order.strength = Strength::Atomic;
        }
        if !memory.shared && memory.roots != 0 {
            accesses.insert((
                memory.roots,
                kind,
                Order { strength: order.strength, scope: order.scope, library: order.library, ..Order::default() },
            ));
        }
    }
    program.accesses.extend(accesses);
    program.dependence = arranged.ops.iter().map(Dependence::of).fold(program.dependence, Ord::max);
    program.has_loops |= !arranged.loops.is_empty();
    let mut steering = BitSet::new(uses.len());
    (0..uses.len()).filter(|&reg| uses[reg] & STEERS != 0).for_each(|reg| steering.insert(reg));
    steering
}

fn is_copy(code: &Code) -> bool {
    matches!(code, Code::Lane(op) if op.rule == Rule::Copy)
}

fn uses(arranged: &mut Arranged, draft: &Draft) -> Vec<u64> {
    let mut innermost = vec![0..usize::MAX; arranged.ops.len()];
    arranged.loops.iter().rev().for_each(|range| innermost[range.clone()].fill(range.clone()));
    let (mut labels, mut edges) = (vec![0; draft.classes.len()], Vec::new());
    for (op, around) in arranged.ops.iter_mut().zip(innermost) {
        let leaves = op.code.targets_mut().iter().any(|target| !around.contains(&(**target as usize)));
        for (position, &input) in op.inputs.iter().enumerate() {
            labels[input as usize] |= READ
                | match (&op.code, position) {
                    (Code::Branch { .. } | Code::Switch(_), _) => STEERS | BRANCH | if leaves { LOOP_EXIT } else { 0 },
                    (Code::Atomic(_, atomic), 1) if atomic.kind == AtomicKind::CompareAndSwap => {
                        STEERS | SWAP_EXPECTS | KEPT
                    }
                    (Code::Store(_), 1..) => KEPT,
                    (Code::Collective(_), _) if position + 1 == op.inputs.len() => STEERS,
                    (Code::Lane(_) | Code::Scalar(_) | Code::Collective(_) | Code::Screen, _) => 0,
                    _ => STEERS | KEPT,
                };
            let kept = match op.code {
                Code::Load(_) | Code::Atomic(..) => 0,
                ref code if is_copy(code) || matches!(code, Code::Call(_)) && op.inputs.len() == 1 => !0,
                _ => !SWAP_EXPECTS,
            };
            edges.extend(op.outputs.iter().map(|&output| (output as usize, input as usize, kept)));
        }
    }
    draft.expected_by_swaps.iter().for_each(|&reg| labels[reg as usize] |= SWAP_EXPECTS);
    spread(&mut labels, edges);
    labels
}

fn origins(arranged: &Arranged, draft: &Draft, program: &mut Program) -> Vec<u64> {
    let (mut labels, mut edges) = (vec![0; draft.classes.len()], Vec::new());
    let mut label = |root: Root| {
        let index = program.roots.iter().position(|&known| known == root).unwrap_or(program.roots.len());
        program.roots.extend((index == program.roots.len() && index < 63).then_some(root));
        if index < 63 { 1 << index } else { 0 }
    };
    for (&(constant, _), &reg) in &draft.constants {
        if let Constant::Bits(bits) = constant
            && matches!(address::window(bits), Window::Object(id) if bits == address::object_base(id))
        {
            labels[reg as usize] = label(Root::Variable(bits));
        }
    }
    for op in &arranged.ops {
        for &output in &op.outputs {
            let scales = [&ops::MUL_64, &ops::SHL_64]
                .iter()
                .any(|&scale| matches!(op.code, Code::Lane(lane) if std::ptr::eq(lane, scale)));
            let kept = if draft.classes[output as usize] == Class::Wide && !scales { !0 } else { LOADED };
            match op.code {
                Code::Argument { offset, element: Element::B64 } => {
                    labels[output as usize] |= label(Root::Argument(offset))
                }
                Code::Load(_)
                | Code::Atomic(..)
                | Code::Call(_)
                | Code::Texture(_)
                | Code::Intrinsic(_)
                | Code::Asynchronous(_) => labels[output as usize] |= LOADED,
                _ => edges.extend(op.inputs.iter().map(|&input| (input as usize, output as usize, kept))),
            }
        }
    }
    draft.params.iter().for_each(|&param| labels[param as usize] |= LOADED);
    spread(&mut labels, edges);
    labels
}

/// For each operation, whether loaded data may decide if or how often it runs.
fn depends_on_data(ops: &mut [Op], origins: &[u64]) -> Vec<bool> {
    let (mut conditional, mut horizon) = (vec![false; ops.len()], 0);
    for (index, op) in ops.iter_mut().enumerate() {
        conditional[index] = index < horizon;
        let by_data = op.inputs.iter().any(|&input| origins[input as usize] & LOADED != 0);
        for target in op.code.targets_mut().into_iter().map(|target| *target as usize) {
            if by_data && target <= index {
                conditional[target..index].fill(true);
            } else if by_data || conditional[index] {
                horizon = horizon.max(target);
            }
        }
    }
    conditional
}
