//! Finds the small change to a kernel that ends a fault, and says how sure that is.
//!
//! Many changes end a fault by doing less. The one that was meant usually has the launch reach all of its arrays, so
//! changes are ranked by how much of those they reach, and then by how common their slip is.

use crate::trials::{Run, Trials};
use explain::chain::{Address, Guard, Slicer, Term};
use explain::changes::{Change, Slip, changes};
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use report::Evidence;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

/// A change that reaches or does less than this share of what the faulty launch did only hides the fault.
const LEAST_COVERAGE: f64 = 0.8;
/// A commoner slip is preferred unless it reaches this much less, as a stencil that leaves out its border does.
const SLIP_WEIGHT: f64 = 0.02;
const NEGLIGIBLE: f64 = 1e-9;
const MOST_RIVALS: usize = 2;

/// A change with which the launch has no fault.
struct Passed {
    change: Change,
    coverage: f64,
    /// The launch then reaches all of its arrays.
    is_complete: bool,
    fills_outputs: bool,
    score: f64,
}

#[derive(Default)]
pub struct Suspects {
    /// The best of each line, the likeliest first.
    ranked: Vec<Passed>,
    /// Other changes on the best one's line that do just as well.
    ties: Vec<Change>,
    /// The best one reaches this much more than the faulty launch did, in objects.
    gain: f64,
    extent: &'static str,
    /// The changes were tested on the whole grid, and none that could do better was left untested.
    is_thorough: bool,
}

fn rarity(slip: Slip) -> f64 {
    match slip {
        Slip::Word => 0.,
        Slip::Operator | Slip::Size => 1.,
        Slip::Count => 2.,
        Slip::Index => 3.,
    }
}

pub fn guard_terms(guards: &[Guard]) -> impl Iterator<Item = &Term> {
    guards.iter().map(|guard| &guard.comparison)
}

/// There are none if the `-G` build runs without the fault, since any change would then seem to end it.
pub fn trials<'a>(scene: &Scene<'a>) -> Option<Trials<'a>> {
    Trials::new(scene.rerun?, scene.fault.thread.block).filter(|trials| trials.clean(&[], |_, _| true).is_none())
}

impl Suspects {
    /// Tries changes to these expressions of the faulting thread, and to the guards on its way.
    pub fn of_fault(scene: &Scene, trials: Option<&Trials>, terms: &[&Term], guards: &[Guard]) -> Suspects {
        let Some(((slicer, _), trials)) = scene.own.as_ref().zip(trials) else { return Suspects::default() };
        Suspects::among(candidates(slicer, terms, guards), trials, |_, _| true)
    }

    /// The same for an access outside its object. `room` is how far it could move and be inside, in bytes.
    pub fn of_overrun(
        scene: &Scene,
        trials: Option<&Trials>,
        address: &Address,
        guards: &[Guard],
        room: Range<i128>,
    ) -> Suspects {
        let Some(((slicer, _), trials)) = scene.own.as_ref().zip(trials) else { return Suspects::default() };
        let mut changes = candidates(slicer, &address.terms(), guards);
        let is_promising = |change: &Change| {
            change.shift(slicer.replay, address).is_none_or(|shift| room.contains(&shift))
                || change.turns_away(slicer.replay, guards)
        };
        // Of the many changes that shrink an index, the one that was meant shrinks it little.
        let distance = |change: &Change| change.shift(slicer.replay, address).map(i128::abs);
        changes.sort_by_cached_key(|change| (!is_promising(change), change.slip, distance(change)));
        Suspects::in_order(changes, trials, |_, _| true)
    }

    /// The same for the two sides of a race, each with its address and guards.
    pub fn of_race(trials: &Trials, sides: &[(&Slicer, &Address, Vec<Guard>)]) -> Suspects {
        let (mut shifts, mut changes) = (FxHashMap::<_, [Option<i128>; 2]>::default(), Vec::new());
        for (side, (slicer, address, guards)) in sides.iter().enumerate() {
            for change in candidates(slicer, &address.terms(), guards) {
                let shift = change.shift(slicer.replay, address).filter(|_| !change.turns_away(slicer.replay, guards));
                shifts.entry(change.patch.clone()).or_insert([Some(0); 2])[side] = shift;
                changes.push(change);
            }
        }
        let moves_both_alike =
            |change: &Change| matches!(shifts[&change.patch], [Some(one), Some(other)] if one == other);
        changes.sort_by_cached_key(|change| (moves_both_alike(change), change.slip));
        Suspects::in_order(changes, trials, |_, _| true)
    }

    /// `serves` must hold of a change's run too, beside that of the launch as it was.
    pub fn among(mut candidates: Vec<Change>, trials: &Trials, serves: impl Fn(&Run, &Run) -> bool) -> Suspects {
        candidates.sort_by_key(|change| change.slip);
        Suspects::in_order(candidates, trials, serves)
    }

    fn in_order(mut candidates: Vec<Change>, trials: &Trials, serves: impl Fn(&Run, &Run) -> bool) -> Suspects {
        let (mut seen, before) = (FxHashSet::default(), trials.baseline());
        candidates.retain(|change| seen.insert(change.patch.clone()));
        let test = |change: Change| {
            let run = trials.clean(std::slice::from_ref(&change.patch), &serves).filter(|run| !run.neglects(before))?;
            let (coverage, work) = (run.coverage(), run.work as f64 / before.work.max(1) as f64);
            let least = if change.slip == Slip::Index { 1. - NEGLIGIBLE } else { LEAST_COVERAGE };
            let does_as_much =
                coverage >= before.coverage() * least && (work >= LEAST_COVERAGE || change.slip == Slip::Word);
            let passed = Passed {
                change,
                coverage,
                is_complete: run.is_complete(),
                fills_outputs: run.fills_outputs(),
                score: 0.,
            };
            (coverage > before.coverage() + NEGLIGIBLE || does_as_much).then_some(passed)
        };
        let mut passed: Vec<Passed> = candidates.into_iter().filter_map(test).collect();
        let most = passed.iter().map(|own| own.coverage).fold(NEGLIGIBLE, f64::max);
        passed.retain(|own| own.coverage >= most * LEAST_COVERAGE);
        passed.iter_mut().for_each(|own| own.score = own.coverage / most - rarity(own.change.slip) * SLIP_WEIGHT);
        passed.sort_by(|one, other| {
            other.score.total_cmp(&one.score).then(other.change.affinity.cmp(&one.change.affinity))
        });

        let mut suspects = Suspects { extent: trials.extent(), ..Suspects::default() };
        for own in passed {
            let is_beside = |known: &Passed| {
                known.change.location.file == own.change.location.file
                    && known.change.location.line == own.change.location.line
            };
            match suspects.ranked.iter().position(is_beside) {
                None => suspects.ranked.push(own),
                Some(0) if own.score > suspects.ranked[0].score - NEGLIGIBLE => suspects.ties.push(own.change),
                Some(_) => {}
            }
        }
        if let Some(best) = suspects.ranked.first() {
            suspects.gain = best.coverage - before.coverage();
            suspects.is_thorough = trials.is_whole() && (best.is_complete || !trials.is_spent());
        }
        suspects
    }

    /// Whether the best change has the launch reach memory that it did not.
    pub fn gains(&self) -> bool {
        self.gain > NEGLIGIBLE
    }

    /// Whether the launch, with the best change, writes all but a border of each object that it writes.
    pub fn fills_outputs(&self) -> bool {
        self.ranked.first().is_some_and(|best| best.fills_outputs)
    }

    /// The change that the evidence decides for.
    pub fn culprit(&self) -> Option<&Change> {
        let best = self.ranked.first().filter(|_| self.is_thorough)?;
        let is_alone = self.ranked.get(1).is_none_or(|next| next.score < best.score - NEGLIGIBLE);
        // Any index can be pushed back into range, so a rarer slip must also explain memory that was left out.
        let is_borne_out = match best.change.slip {
            Slip::Word => self.gain > -NEGLIGIBLE,
            Slip::Operator => self.gains(),
            Slip::Size | Slip::Count | Slip::Index => self.gains() && best.is_complete,
        };
        (is_alone && is_borne_out).then_some(&best.change)
    }

    /// Leads with the culprit, if there is one.
    pub fn convict(&self, outcome: &str, draft: &mut Draft) -> Option<()> {
        let Change { location, old, new, edit, equals, .. } = self.culprit()?;
        let ties = self.ties.iter().map(|tie| (&tie.new, &tie.old)).chain(equals.iter().map(|name| (name, old)));
        let ties: Vec<String> = ties.take(MOST_RIVALS).map(|(new, old)| format!("`{new}` for `{old}`")).collect();
        if !ties.is_empty() {
            draft.note(format!("with this run's sizes, {} would do as well", ties.join(" or ")));
        }
        draft.cause_of(Standing::Proved, location, format!("this should probably be `{new}`"));
        draft.help(format!("write `{new}` for `{old}`: replayed with that, {} {outcome}", self.extent));
        draft.tested_fix(Evidence::Replayed, format!("write `{new}` for `{old}`"), [edit.clone()]);
        if let Some(Passed { change: rival, .. }) = self.ranked.get(1) {
            draft.cause_of(Standing::Remote, &rival.location, format!("`{}` here would end the fault too", rival.new));
        }
        draft.settle();
        Some(())
    }

    /// Names the changes that end the fault, and says that that proves none of them right.
    pub fn list(&self, draft: &mut Draft) {
        self.list_as("has no fault", draft);
    }

    /// Like `list`, for a fault whose own rule names a cause that most small changes would only hide.
    pub fn list_common(mut self, draft: &mut Draft) {
        self.ranked.retain(|own| own.change.slip < Slip::Count);
        self.list(draft);
    }

    pub fn list_as(&self, outcome: &str, draft: &mut Draft) {
        let rivals: Vec<&Change> = self.ranked.iter().map(|own| &own.change).take(MOST_RIVALS).collect();
        for Change { location, new, .. } in &rivals {
            draft.cause_of(Standing::Rival, location, format!("`{new}` here would end the fault"));
        }
        let named = rivals.iter().map(|own| format!("`{}` for `{}` on line {}", own.new, own.old, own.location.line));
        if !rivals.is_empty() {
            let changes = named.collect::<Vec<_>>().join(", or with ");
            draft.note(format!(
                "{} {outcome} when replayed with {changes}; the run does not tell whether that was meant",
                self.extent
            ));
        }
    }
}

/// The changes to `terms`, to `guards`, and to the guards that chose among their values.
pub fn candidates(slicer: &Slicer, terms: &[&Term], guards: &[Guard]) -> Vec<Change> {
    let mut roots: Vec<&Term> = terms.iter().copied().chain(guard_terms(guards)).collect();
    let choices = slicer.choices(&roots, guards);
    roots.extend(guard_terms(&choices));
    changes(slicer, &roots)
}
