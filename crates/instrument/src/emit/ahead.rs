//! Checks a run of short `if`s all at once, before the first.
//!
//! ptxas turns `if (i < n) sum += a[i];` into predicated instructions, so that the loads of several such lines are in
//! flight together. A check inside each `if` would stop that. So the conditions and addresses are worked out ahead, in
//! registers of our own, and if all is well the run follows exactly as it was written.

use super::Writer;
use super::check::Group;
use crate::access::CheckedAccess;
use crate::calls::instructions;
use crate::operands::{read, rename_in, written};
use crate::provenance::Bounds;
use ptx::{Function, Guard, Instruction, Operand, Statement};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// ptxas keeps the branch round a longer body, and its addresses would cost the threads that skip it.
const LONGEST_BODY: usize = 12;
/// Each address holds registers from its check to its use.
const MOST_IFS: usize = 8;
const MOST_STATEMENTS_BETWEEN: usize = 16;

/// On integers these are cheap, and give the same result each time.
const REPEATABLE: [&str; 18] = [
    "add", "sub", "mul", "mad", "neg", "min", "max", "shl", "shr", "and", "or", "xor", "not", "mov", "cvt", "cvta",
    "setp", "selp",
];
/// Other special registers, such as the clock, may change between two readings.
const STEADY_REGISTERS: [&str; 4] = ["%tid", "%ntid", "%ctaid", "%nctaid"];

/// How many statements name each label.
pub fn label_uses(function: &Function) -> FxHashMap<&str, usize> {
    let branches = instructions(function).filter(|(_, own)| own.opcode() == "bra").flat_map(|(_, own)| read(own));
    let tables = function.body.iter().flatten().flat_map(|statement| match statement {
        Statement::BranchTargets { labels, .. } => labels.as_slice(),
        _ => &[],
    });
    let mut uses = FxHashMap::default();
    branches.chain(tables.map(String::as_str)).for_each(|name| *uses.entry(name).or_default() += 1);
    uses
}

/// A branch over a few statements.
struct If<'a> {
    skip: &'a Guard,
    body: Range<usize>,
}

/// An access, the register that has its base ahead of time, and when it is made.
#[derive(Clone)]
struct Foreseen<'a> {
    access: CheckedAccess<'a>,
    base: String,
    guard: Option<Guard>,
}

/// What can be known of a run before it starts.
#[derive(Clone, Default)]
struct Foresight<'a> {
    /// For each register that the run has set so far, the one of ours that has its value, if any can.
    copies: FxHashMap<&'a str, Option<String>>,
    /// The declarations and instructions that set ours.
    code: String,
    accesses: Vec<Foreseen<'a>>,
    ifs: usize,
    end: usize,
}

impl Foresight<'_> {
    fn value_of(&self, name: &str) -> Option<String> {
        self.copies.get(name).cloned().unwrap_or_else(|| Some(name.to_owned()))
    }

    fn guard_of(&self, guard: &Guard, inverted: bool) -> Option<Guard> {
        Some(Guard { predicate: self.value_of(&guard.predicate)?, negated: guard.negated != inverted })
    }
}

impl<'a> Writer<'a> {
    /// If a run of `if`s with accesses starts here, writes it and returns where it ends.
    pub(super) fn run_of_ifs(&mut self, start: usize) -> Option<usize> {
        self.if_at(start)?;
        let mut known = Foresight { end: start, ..Foresight::default() };
        while let Some(further) = self.with_next_if(&known).filter(|_| known.ifs < MOST_IFS) {
            known = further;
        }
        if known.ifs < 2 {
            return None;
        }
        put!(self, "{}", known.code);
        for (index, group) in groups_of(&known.accesses).iter().enumerate() {
            self.fast_check(group, index == 0);
        }
        let (slow, rejoin) = (self.label(), self.label());
        put!(self, "@%cw_bad bra {slow};");
        for at in start..known.end {
            match (self.instruction(at), &self.statements()[at]) {
                (Some(instruction), _) => {
                    self.screen(at);
                    self.copy(instruction);
                }
                (None, label @ Statement::Label(_)) => put!(self, "{label}"),
                _ => {}
            }
        }
        put!(self, "{rejoin}:");
        self.in_cold(|this| {
            put!(this, "{slow}:");
            this.slow_copies(start..known.end, &FxHashMap::default(), &rejoin);
        });
        Some(known.end)
    }

    /// One whose body has an access to check, and to whose end nothing else jumps.
    fn if_at(&self, at: usize) -> Option<If<'a>> {
        let branch = self.instruction(at).filter(|own| own.opcode() == "bra")?;
        let (skip, [Operand::Name(label)]) = (branch.guard.as_ref()?, &branch.operands[..]) else { return None };
        let end = (at + 1..self.statements().len()).take(LONGEST_BODY + 1).find(|&at| !self.may_be_copied(at))?;
        let ends_there = matches!(&self.statements()[end], Statement::Label(name) if name == label);
        let is_wanted = ends_there && self.label_uses[label.as_str()] == 1 && (at..end).any(|at| self.needs_check(at));
        is_wanted.then_some(If { skip, body: at + 1..end })
    }

    /// `None` if no `if` follows soon, or an access up to its end cannot be foreseen.
    fn with_next_if(&self, known: &Foresight<'a>) -> Option<Foresight<'a>> {
        let mut near = (known.end..self.statements().len()).take(MOST_STATEMENTS_BETWEEN + 1);
        let branch = near.find(|&at| !self.may_be_copied(at))?;
        let If { skip, body } = self.if_at(branch)?;
        let mut further = Foresight { ifs: known.ifs + 1, end: body.end + 1, ..known.clone() };
        for at in known.end..branch {
            self.foresee(&mut further, at, None)?;
        }
        let condition = further.guard_of(skip, true)?;
        for at in body.clone() {
            self.foresee(&mut further, at, Some(&condition))?;
        }
        // After the `if`, these depend on whether it was entered.
        further.copies.extend(body.filter_map(|at| self.instruction(at)).flat_map(written).map(|name| (name, None)));
        Some(further)
    }

    /// Takes in a statement that runs under `condition`. `None` if it has an access that cannot be foreseen.
    fn foresee(&self, known: &mut Foresight<'a>, at: usize, condition: Option<&Guard>) -> Option<()> {
        let Some(instruction) = self.instruction(at) else { return Some(()) };
        for access in self.accesses(at) {
            let has_fixed_bounds = matches!(self.provenance.bounds(access.base), Bounds::Fixed(_));
            let base = known.value_of(access.base).filter(|_| has_fixed_bounds)?;
            let guard = match (&instruction.guard, condition) {
                (Some(_), Some(_)) => return None,
                (Some(own), None) => Some(known.guard_of(own, false)?),
                (None, condition) => condition.cloned(),
            };
            known.accesses.push(Foreseen { access, base, guard });
        }
        let copy = self.compute_ahead(known, at, instruction);
        known.copies.extend(written(instruction).into_iter().map(|name| (name, copy.clone())));
        Some(())
    }

    /// Repeats an instruction on our registers if that gives the same result, and names the one that has it.
    fn compute_ahead(&self, known: &mut Foresight<'a>, at: usize, instruction: &Instruction) -> Option<String> {
        let is_known = |name: &str| {
            let is_special = name.starts_with('%') && self.provenance.declaration(name).is_none();
            known.value_of(name).is_some() && (!is_special || STEADY_REGISTERS.contains(&name))
        };
        // ptxas may fuse a product of floats with a sum in one copy and not in the other.
        let has_floats = instruction.modifiers().any(|word| word.contains('f') && ptx::type_bits(word).is_some());
        let is_repeatable = REPEATABLE.contains(&instruction.opcode()) && instruction.guard.is_none() && !has_floats;
        let [Operand::Name(result), ..] = &instruction.operands[..] else { return None };
        if !is_repeatable || !read(instruction).into_iter().all(is_known) {
            return None;
        }
        let ty = &self.provenance.declaration(result).filter(|declared| declared.vector == 1)?.ty;
        let (mut copy, ours) = (instruction.clone(), format!("%cw_ahead{at}"));
        for operand in &mut copy.operands {
            rename_in(operand, &mut |name| *name = known.value_of(name).unwrap_or_default());
        }
        copy.operands[0] = Operand::Name(ours.clone());
        known.code += &format!(".reg .{ty} {ours}; {copy};\n");
        Some(ours)
    }
}

fn groups_of<'a>(accesses: &'a [Foreseen]) -> Vec<Group<'a>> {
    let mut groups: Vec<Group> = Vec::new();
    for Foreseen { access, base, guard } in accesses {
        let group = Group::of(CheckedAccess { held_in: base, ..*access }, guard.as_ref());
        if !groups.iter_mut().any(|earlier| earlier.absorb(&group)) {
            groups.push(group);
        }
    }
    groups
}
