//! Finds where a barrier would end a race, by replaying the launch with one at each statement between the two accesses.

use super::Race;
use crate::trials::{Run, Trials};
use emulator::{Fault, Kernel};
use explain::chain::{Patch, Replay};
use explain::draft::{Draft, Standing};
use explain::scene::Scene;
use explain::source::Span;
use report::Evidence;

const MOST_PLACES: usize = 48;

#[derive(Clone, Copy, PartialEq)]
pub enum Barrier {
    Block,
    Warp,
}

impl Barrier {
    pub fn call(self) -> &'static str {
        if self == Barrier::Block { "__syncthreads()" } else { "__syncwarp()" }
    }

    fn instruction(self) -> &'static str {
        if self == Barrier::Block { "bar.sync 0" } else { "bar.warp.sync -1" }
    }
}

/// The start of a statement that a thread ran.
struct Place<'a> {
    replay: &'a Replay,
    event: usize,
    statement: &'a Span,
    /// Whether the thread had made its racing access by then.
    is_after_access: bool,
    is_other_thread: bool,
}

pub struct Placement<'a> {
    barrier: Barrier,
    /// The first and the last of the places that do equally well.
    places: [Place<'a>; 2],
    /// The launch then has no fault at all.
    is_clean: bool,
    extent: &'static str,
}

impl Place<'_> {
    /// Lower is better: all threads should come here, and as seldom as will do.
    fn depth(&self) -> (usize, usize) {
        let branches = || self.replay.branches_above(self.event);
        let splits =
            branches().filter(|&branch| self.replay.events[branch].branch.is_some_and(|own| own.splits)).count();
        (splits, branches().count() + self.replay.events[self.event].depth as usize)
    }
}

/// The statements that a thread ran between the barriers on either side of its access, those after it first.
fn places(replay: &Replay, access: usize, is_other_thread: bool) -> Vec<Place<'_>> {
    let events = &replay.events;
    let in_epoch = |&event: &usize| events[event].barriers == events[access].barriers;
    let starts_line = |event: usize| {
        let statement = replay.statement(event).filter(|_| replay.is_users(event))?;
        let before = (0..event).rev().find(|&earlier| events[earlier].depth <= events[event].depth)?;
        let is_new =
            events[before].depth < events[event].depth || replay.statement(before).is_none_or(|own| own != statement);
        is_new.then_some(Place { replay, event, statement, is_after_access: event > access, is_other_thread })
    };
    let (mut seen, earlier) =
        (rustc_hash::FxHashSet::default(), (0..=access).rev().take_while(in_epoch).last().unwrap_or(access));
    let epoch = (access + 1..events.len()).take_while(in_epoch).chain(earlier..=access);
    epoch.filter(|&event| seen.insert(events[event].site)).filter_map(starts_line).collect()
}

/// The lines of a race's two accesses.
fn lines(scene: &Scene, kernel: &Kernel, fault: &Fault) -> Option<[Option<u32>; 2]> {
    let line = |stack: &[_]| scene.locator.place(kernel, stack).map(|place| place.location.line);
    let mut lines = [line(&fault.stack), line(&[Race::of(fault)?.other_site])];
    lines.sort_unstable();
    Some(lines)
}

impl<'a> Placement<'a> {
    pub fn find(scene: &'a Scene, trials: &Trials, barrier: Barrier) -> Option<Self> {
        let ((own, own_access), (other, other_access)) = scene.own.as_ref().zip(scene.other.as_ref())?;
        let mut candidates = places(other.replay, *other_access, true);
        candidates.extend(places(own.replay, *own_access, false));
        candidates.sort_by_key(|place| (place.depth(), !place.is_after_access));
        let mut seen = rustc_hash::FxHashSet::default();
        candidates.retain(|place| seen.insert(place.replay.events[place.event].site));
        // A second barrier may be missing too, which is another finding.
        let ours = lines(scene, &scene.launch.kernel, scene.fault);
        let is_another = |run: &Run, fault: &Fault| {
            lines(scene, &run.launch.kernel, fault).is_some_and(|own| Some(own) != ours && !own.contains(&None))
        };
        let mut passed: Vec<(Place, bool)> = Vec::new();
        for place in candidates.into_iter().take(MOST_PLACES) {
            if passed.iter().any(|(known, is_clean)| *is_clean && known.depth() < place.depth()) {
                break;
            }
            let code = format!("{}; {};", barrier.instruction(), place.replay.instruction(place.event));
            let patch = Patch { site: place.replay.events[place.event].site, code };
            let run = trials.test(&[patch], |run, _| run.errors().all(|fault| is_another(run, fault)));
            passed.extend(run.map(|run| (place, run.errors().next().is_none())));
        }
        let best = passed.iter().map(|(place, is_clean)| (!is_clean, place.depth())).min()?;
        let mut equals =
            passed.into_iter().filter(|(place, is_clean)| (!is_clean, place.depth()) == best).map(|(place, _)| place);
        let first = equals.next()?;
        let last = equals.rfind(|own| own.is_other_thread == first.is_other_thread).unwrap_or(Place { ..first });
        Some(Placement { barrier, places: [first, last], is_clean: !best.0, extent: trials.extent() })
    }

    pub fn is_clean(&self) -> bool {
        self.is_clean
    }

    /// Whether the access of the fault's other thread is the one that is meant to come first.
    pub fn is_other_first(&self) -> bool {
        self.places[0].is_after_access == self.places[0].is_other_thread
    }

    pub fn advise(&self, draft: &mut Draft) {
        let ([first, last], call) = (&self.places, self.barrier.call());
        let (place, said, edit) = match first.statement.loop_stepped() {
            Some(body) => {
                let said = format!("at the end of the loop's body, on line {}", body.last_token().line());
                (body.last_token(), said, body.statement_at_end(&format!("{call};")))
            }
            None => {
                let said = format!("before line {}", first.statement.line());
                (first.statement.clone(), said, first.statement.statement_before(&format!("{call};")))
            }
        };
        draft.cause_of(Standing::Proved, &place, "no barrier stands here");
        if last.statement != first.statement && last.statement.loop_stepped().is_none() {
            draft.cause_of(Standing::Rival, last.statement, "a barrier before this would do too");
        }
        let outcome = if self.is_clean { "has no fault" } else { "no longer has this race" };
        draft.help(format!("call `{call}` {said}: replayed with that, {} {outcome}", self.extent));
        let evidence = if self.is_clean { Evidence::Replayed } else { Evidence::Untested };
        draft.tested_fix(evidence, format!("call `{call}` {said}"), [edit]);
    }
}
