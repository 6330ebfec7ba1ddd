//! A straight run of accesses and arithmetic, written twice: once with few checks, and once with all.
//!
//! A branch after each check would stop the GPU from having several loads in flight. So a check is made as soon as
//! its address is known, along with all others that can be; and while more checks are to come, plain loads are only
//! predicated on the result. One branch then leads to the slow copy, which starts again from the first of them.

use super::Writer;
use super::check::Group;
use crate::operands::{is_arithmetic, read, written};
use ptx::Instruction;
use rustc_hash::{FxHashMap, FxHashSet};

/// The most statements in a region, which bounds the work of grouping.
const LONGEST_REGION: usize = 1024;

/// The groups to check before each step.
type Plan<'a> = Vec<Vec<Group<'a>>>;

impl<'a> Writer<'a> {
    /// Writes the region that starts with the access at `start`, and returns where it ends.
    pub(super) fn region(&mut self, start: usize) -> usize {
        let later = (start + 1..self.statements().len()).take(LONGEST_REGION).take_while(|&at| self.may_be_copied(at));
        let last = later.filter(|&at| self.needs_check(at)).last().unwrap_or(start);
        let steps: Vec<_> = (start..=last).filter_map(|at| Some((at, self.instruction(at)?))).collect();
        let plan = self.plan(&steps);
        let mut entries = FxHashMap::default();
        let mut step = 0;
        while step < steps.len() {
            if !plan[step].is_empty() {
                let (first, branch_at) = (step, self.last_check_in_reach(&steps, &plan, step));
                let mut is_first = true;
                loop {
                    plan[step].iter().for_each(|group| self.fast_check(group, std::mem::take(&mut is_first)));
                    if step == branch_at {
                        break;
                    }
                    self.run_ahead(steps[step]);
                    step += 1;
                }
                let entry = self.label();
                put!(self, "@%cw_bad bra {entry};");
                entries.insert(steps[first].0, entry);
            }
            self.screen(steps[step].0);
            self.copy(steps[step].1);
            step += 1;
        }
        let rejoin = self.label();
        put!(self, "{rejoin}:");
        self.in_cold(|this| this.slow_copies(start..last + 1, &entries, &rejoin));
        last + 1
    }

    fn plan(&self, steps: &[(usize, &'a Instruction)]) -> Plan<'a> {
        let mut plan: Plan = steps.iter().map(|_| Vec::new()).collect();
        let mut ready_at = FxHashMap::default();
        for (step, &(at, instruction)) in steps.iter().enumerate() {
            for access in self.accesses(at) {
                let group = Group::of(access, instruction.guard.as_ref());
                let needed = group.guard.map(|guard| guard.predicate.as_str()).into_iter().chain([access.base]);
                let ready = needed.filter_map(|name| ready_at.get(name).copied()).max().unwrap_or(0);
                if !plan[ready..=step].iter_mut().flatten().any(|earlier| earlier.absorb(&group)) {
                    let place = (ready..step).find(|&earlier| !plan[earlier].is_empty()).unwrap_or(step);
                    plan[place].push(group);
                }
            }
            ready_at.extend(written(instruction).into_iter().map(|name| (name, step + 1)));
        }
        plan
    }

    /// The last step with checks such that all steps from `first` up to it can safely be run a second time.
    fn last_check_in_reach(&self, steps: &[(usize, &'a Instruction)], plan: &Plan, first: usize) -> usize {
        let (mut inputs, mut last) = (FxHashSet::default(), first);
        for (step, &(_, instruction)) in steps.iter().enumerate().skip(first) {
            if !plan[step].is_empty() {
                last = step;
            }
            inputs.extend(read(instruction));
            let plain_load = instruction.opcode() == "ld" && !super::control::may_poll(instruction);
            let repeatable = instruction.guard.is_none()
                && (is_arithmetic(instruction) || (plain_load && !self.tracks_result(instruction)))
                && written(instruction).iter().all(|name| !inputs.contains(name));
            if !repeatable {
                break;
            }
        }
        last
    }

    /// Writes a step that comes after a check and before the branch on it.
    fn run_ahead(&mut self, (at, instruction): (usize, &'a Instruction)) {
        if self.needs_check(at) || self.repeats.contains(&at) {
            // Without a value for when it does not run, the result would hold its register from the function's start.
            self.clear_results(instruction);
            put!(self, "@!%cw_bad {instruction};");
        } else {
            self.copy(instruction);
        }
    }
}
