//! Two threads of a launch that touch the same bytes with nothing ordering them.

use super::barriers::{Barrier, Placement};
use super::repeats::RepeatedUpdate;
use super::strides::ShortStep;
use super::updates::{LostUpdate, read_then_write};
use super::{Missing, Race};
use crate::suspects::{self, Suspects};
use crate::trials::Trials;
use emulator::{AccessKind, Object, SiteId, Target, ThreadId};
use explain::chain::{Access, Slicer, Sought, Term, TermKind};
use explain::device::SourcePlace;
use explain::draft::{Draft, Standing};
use explain::scene::{Scene, show_callers, verb};
use explain::source::{Node, Span};
use explain::subject::Subject;
use explain::values::{Chain, Step, definitions};
use report::{Role, Severity};
use std::sync::Arc;

/// Of each thread's chain.
const MOST_STEPS: usize = 3;

/// One of the two accesses.
pub struct Side<'a> {
    kind: AccessKind,
    thread: ThreadId,
    pub access: Access,
    pub places: Vec<SourcePlace>,
    moment: Option<&'a (Slicer<'a>, usize)>,
}

impl<'a> Side<'a> {
    fn new(
        scene: &Scene,
        race: &Race,
        made: (AccessKind, ThreadId, &[SiteId]),
        moment: Option<&'a (Slicer<'a>, usize)>,
    ) -> Self {
        let (kind, thread, stack) = made;
        let places = match moment {
            Some((slicer, event)) => scene.locator.places(&slicer.replay.launch.kernel, &slicer.replay.stack(*event)),
            None => scene.locator.places(&scene.launch.kernel, stack),
        };
        let sought = Sought { kind, target: Some(&race.target), parameter: None };
        let access = match moment {
            Some((slicer, event)) => scene.access_of(slicer, *event),
            None => Access::find(places.first(), None, sought, &scene.arguments),
        };
        Side { kind, thread, access, places, moment }
    }

    fn line(&self) -> String {
        self.access
            .location
            .as_ref()
            .map_or_else(|| format!("the {}", verb(self.kind)), |own| format!("line {}", own.line))
    }

    /// Its line in the innermost function from which both sides were reached.
    fn parting(&self, other: &Side) -> Option<&SourcePlace> {
        let outwards = self.places.iter().rev();
        let shared = outwards
            .clone()
            .zip(other.places.iter().rev())
            .take_while(|(one, other)| one.location == other.location)
            .count();
        outwards.clone().nth(shared).or(self.places.first())
    }
}

struct Pair<'a> {
    scene: &'a Scene<'a>,
    /// In the order in which the emulator ran them.
    earlier: Side<'a>,
    later: Side<'a>,
    subject: Subject,
    object: Option<Arc<Object>>,
    trials: Option<Trials<'a>>,
}

pub fn explain<'a>(scene: &'a Scene<'a>, race: &Race, draft: &mut Draft) {
    let later = Side::new(scene, race, (race.access, scene.fault.thread, &scene.fault.stack), scene.own.as_ref());
    let earlier =
        Side::new(scene, race, (race.other_access, race.other_thread, &[race.other_site]), scene.other.as_ref());
    let named = if later.access.expr.is_some() { &later.access } else { &earlier.access };
    let subject = scene.subject(&race.target, named, race.size);
    let (name, element) = (&scene.name, element(&subject, &later.access, race.offset));
    draft.headline(match (race.missing, earlier.kind, later.kind) {
        (Missing::AsyncWait, ..) => {
            format!("`{name}` {}s {element} while an asynchronous copy may still be under way", verb(later.kind))
        }
        (Missing::Coherence, ..) => format!("`{name}` reads {element} through the read-only cache after writing it"),
        (_, AccessKind::Read, _) | (.., AccessKind::Read) => {
            format!("one thread of `{name}` reads {element} while another writes it")
        }
        _ => format!("two threads of `{name}` write {element} at the same time"),
    });
    let [this, that] = [&later, &earlier].map(|side| format!("{} {}s it", scene.thread(side.thread), verb(side.kind)));
    if earlier.access.location == later.access.location && later.access.location.is_some() {
        draft.primary(&later.access.location, format!("{this}, and {that}"));
        draft.relate(Role::OtherAccess, &earlier.access.location, "");
    } else {
        draft.primary(&later.access.location, this);
        draft.relate(Role::OtherAccess, &earlier.access.location, that);
    }
    if later.access.location.is_none() {
        draft.note(format!("the threads are {} and {}", scene.thread(later.thread), scene.thread(earlier.thread)));
    }
    subject.describe(draft);
    subject.mark(race.offset as i64..(race.offset + u64::from(race.size)) as i64, draft);
    let is_warning = matches!(race.missing, Missing::VolatileFlag | Missing::Precheck);
    let object = if let Target::Object(object) = &race.target { Some(object.clone()) } else { None };
    let pair = Pair {
        scene,
        earlier,
        later,
        subject,
        object,
        trials: if is_warning { None } else { suspects::trials(scene) },
    };
    pair.remedy(race.missing, draft);
    pair.show_threads(draft);
}

fn element(subject: &Subject, access: &Access, offset: u64) -> String {
    match &access.expr {
        Some(expr) if matches!(expr.node, Node::Member(..)) => format!("`{}`", expr.span),
        Some(expr) if expr.subscripts().len() > 1 => access.spelled().unwrap_or_else(|| subject.element_at(offset)),
        _ => subject.element_at(offset),
    }
}

impl Pair<'_> {
    /// Shows how each thread came to the address, and through which calls.
    fn show_threads(&self, draft: &mut Draft) {
        let is_one_block = self.earlier.thread.block == self.later.thread.block;
        let calls = |side: &Side| side.places.iter().skip(1).map(|own| own.location.clone()).collect::<Vec<_>>();
        let sides = [&self.earlier, &self.later];
        let steps = sides.map(|side| {
            let chain = side.moment.zip(side.access.address.as_ref());
            chain
                .map(|((slicer, _), address)| Chain::new(self.scene, slicer.replay).steps_to(address, &self.subject))
                .unwrap_or_default()
        });
        for (own, side) in sides.into_iter().enumerate() {
            let whole = self.scene.thread(side.thread);
            let thread = whole.split(" of block").next().filter(|_| is_one_block).unwrap_or(&whole);
            if calls(&self.earlier) != calls(&self.later) {
                show_callers(&side.places, &format!("{thread} is in this call"), draft);
            }
            // What both threads compute alike says nothing of how they came together.
            let differing = steps[own].iter().filter(|step| !steps[1 - own].contains(step));
            for step in differing.take(MOST_STEPS) {
                draft.relate(Role::Value, &step.place, format!("in {thread}, {}", step.label()));
                let meets = |other: &Step| other.place == step.place && other.result == step.result;
                if steps[1 - own].iter().any(meets) {
                    draft.cause_of(Standing::Remote, &step.place, "");
                }
            }
        }
        // Then they differ only in a position that the address leaves out.
        for step in steps[0]
            .iter()
            .filter(|_| steps[0] == steps[1] && self.earlier.thread != self.later.thread)
            .take(MOST_STEPS)
        {
            draft.relate(Role::Value, &step.place, format!("in both threads, {}", step.label()));
        }
    }

    fn remedy(&self, missing: Missing, draft: &mut Draft) {
        let Pair { scene, earlier, later, .. } = self;
        let statement = |site| scene.place(&[site]).and_then(|place| place.statement);
        let is_one_block = earlier.thread.block == later.thread.block;
        let is_one_warp = is_one_block && earlier.thread.thread / 32 == later.thread.thread / 32;
        match missing {
            // Volatile data that threads exchange is no signal that a fence would mend.
            Missing::ReleaseFence { signal, .. }
                if statement(signal).is_some_and(|own| Some(own) == earlier.access.statement) =>
            {
                let unordered = if is_one_warp {
                    Missing::Syncwarp
                } else if is_one_block {
                    Missing::Barrier
                } else {
                    Missing::GridOrder
                };
                self.unordered(unordered, draft);
            }
            Missing::ReleaseFence { .. } | Missing::AcquireFence { .. }
                if is_one_block && self.place_barrier(is_one_warp, true, draft).is_some() => {}
            Missing::ReleaseFence { signal, observe } => {
                draft.cause(&scene.place(&[signal]), "this signals the other thread, but no fence comes before it");
                draft.cause(&scene.place(&[observe]), "the other thread sees the signal here");
                draft.help("atomics and volatile order nothing else: call `__threadfence()` before the signal and after seeing it, or use `cuda::atomic_ref` with release and acquire");
                let before = statement(signal).and_then(|own| own.statement_before("__threadfence();"));
                draft.fix("add the fences", [before.clone(), fence_before(later)]);
                draft.fix("add the fence", [before]);
            }
            Missing::AcquireFence { observe } => {
                draft.cause(&scene.place(&[observe]), "this sees the other thread's signal, but no fence follows it");
                draft.help(
                    "call `__threadfence()` after seeing the signal, or load it with `cuda::memory_order_acquire`",
                );
                draft.fix("add the fence", [fence_before(later)]);
            }
            Missing::Scope => {
                draft.cause(&later.access.location, "");
                draft.help("the scope of this atomic or fence leaves the other thread out: drop the `_block` suffix, or use `cuda::thread_scope_device`");
            }
            Missing::Coherence => {
                draft.cause(&later.access.location, "this may give the old value, whatever barrier comes before it");
                draft.help("textures, `__ldg` and `const __restrict__` pointers are for data that the launch does not change: use a plain load, or write in an earlier launch");
            }
            Missing::AsyncWait => unawaited_copy(earlier, later, draft),
            Missing::VolatileFlag => {
                draft.finding.severity = Severity::Warning;
                draft.help("polling a volatile flag works on today's GPUs, but orders no other data; `cuda::atomic_ref` makes it well defined");
            }
            Missing::Precheck => {
                draft.finding.severity = Severity::Warning;
                draft.help("the plain read may be out of date by the time it is tested; that is harmless only if the atomic's own result decides what happens. `cuda::atomic_ref` with a relaxed load makes the read well defined");
            }
            _ => self.unordered(missing, draft),
        }
        draft.settle();
    }

    /// Tries changes to the indexes and guards of both accesses.
    fn suspects(&self) -> Suspects {
        let sides =
            [&self.later, &self.earlier].into_iter().filter_map(|side| side.moment.zip(side.access.address.as_ref()));
        let sides: Vec<_> = sides.map(|((slicer, event), address)| (slicer, address, slicer.guards(*event))).collect();
        self.trials.as_ref().map(|trials| Suspects::of_race(trials, &sides)).unwrap_or_default()
    }

    fn place_barrier(&self, is_one_warp: bool, must_be_clean: bool, draft: &mut Draft) -> Option<()> {
        let barriers = if self.is_written_for_a_warp() {
            [Barrier::Warp, Barrier::Block]
        } else {
            [Barrier::Block, Barrier::Warp]
        };
        let usable = barriers.into_iter().filter(|&barrier| barrier == Barrier::Block || is_one_warp);
        let found: Vec<Placement> =
            usable.filter_map(|barrier| Placement::find(self.scene, self.trials.as_ref()?, barrier)).collect();
        let placement = found.iter().find(|own| own.is_clean()).or(found.first().filter(|_| !must_be_clean))?;
        placement.advise(draft);
        let [first, second] =
            if placement.is_other_first() { [&self.earlier, &self.later] } else { [&self.later, &self.earlier] };
        draft.cause(&first.parting(second).cloned(), "");
        draft.cause(&second.parting(first).cloned(), "");
        draft.note(format!(
            "in the code, the {} on {} comes before the {} on {}, but nothing makes one thread wait for the other",
            verb(first.kind),
            first.line(),
            verb(second.kind),
            second.line()
        ));
        Some(())
    }

    /// Whether only the first warp comes here, as after `if (tid < 32)`, or the array is `volatile` for a warp's sake.
    fn is_written_for_a_warp(&self) -> bool {
        let array = self.later.access.array().and_then(|own| own.declaration());
        let is_warp_test = |guard: &explain::chain::Guard| guard.bound.is_uniform() && guard.limit() == Some(32);
        array.is_some_and(|own| own.specifiers().has("volatile")) || self.scene.guards().iter().any(is_warp_test)
    }

    /// Nothing at all orders the two.
    fn unordered(&self, missing: Missing, draft: &mut Draft) {
        let Pair { scene, earlier, later, .. } = self;
        if let Some(step) = ShortStep::of(scene, later, earlier) {
            return step.advise(draft);
        }
        // Of `if (x > *top) *top = x`, either part may have come first.
        let update = LostUpdate::of(earlier, later).or_else(|| LostUpdate::of(later, earlier));
        let is_one_warp = missing == Missing::Syncwarp;
        // Where blocks wait for each other, one thread does so for its block, and a barrier must pass that on.
        let may_lack_barrier = (missing != Missing::GridOrder || self.scene.launch.kernel.waits_for_other_blocks())
            && !update.as_ref().is_some_and(LostUpdate::has_atomic);
        if may_lack_barrier && self.place_barrier(is_one_warp, true, draft).is_some() {
            return;
        }
        let suspects = self.suspects();
        // Two threads may share an element on purpose. They do not if that leaves other elements to none.
        if (suspects.gains() || update.is_none()) && suspects.convict("has no fault", draft).is_some() {
            return;
        }
        let repeated = || RepeatedUpdate::of(scene, &later.access, [earlier.thread, later.thread]);
        if let Some(repeated) =
            update.as_ref().filter(|_| earlier.access.statement == later.access.statement).and_then(|_| repeated())
        {
            repeated.advise(draft);
            return suspects.list(draft);
        }
        let is_misindexed = suspects.gains() || self.leaves_elements_out();
        if let Some(update) = update.filter(|_| !is_misindexed) {
            return update.advise(draft);
        } else if may_lack_barrier && self.place_barrier(is_one_warp, false, draft).is_some() {
            return suspects.list(draft);
        }
        suspects.list(draft);
        self.guess_remedy(missing, is_misindexed, draft);
    }

    /// For when no change has been tried with success.
    fn guess_remedy(&self, missing: Missing, is_misindexed: bool, draft: &mut Draft) {
        let Pair { earlier, later, .. } = self;
        let is_one_store = earlier.access.statement == later.access.statement && earlier.kind == later.kind;
        let barrier =
            if missing == Missing::Syncwarp && self.is_written_for_a_warp() { Barrier::Warp } else { Barrier::Block };
        if is_misindexed {
            draft.help("the threads share this element while others go to none, so check their indexes before making it atomic");
            let offsets = self.later.access.parts().iter().filter_map(|part| part.derivation.as_ref());
            offsets.for_each(|offset| draft.cause(offset, ""));
            self.blame_sharing(draft);
        } else if self.blame_sharing(draft) {
            draft.help("keep each thread within its own row: the bound must be the row's true length");
        } else if is_one_store {
            draft.cause(&later.access.location, "");
            draft.help("the last write wins, and which one that is varies: give each thread its own element, let only one thread write, or use an atomic");
        } else if missing == Missing::GridOrder {
            self.across_blocks(draft);
        } else if earlier.access.statement != later.access.statement
            || read_then_write(later, barrier, draft).is_none() && draft.finding.help.is_empty()
        {
            self.between_lines(barrier, draft);
        }
        if barrier == Barrier::Warp {
            draft.note("since Volta the lanes of a warp do not run in lockstep, and `volatile` does not order them");
        }
    }

    /// Whether the launch writes only a part of the array, though its index comes from the threads' positions alone.
    fn leaves_elements_out(&self) -> bool {
        let terms = || self.later.access.parts().iter().flat_map(|part| part.term.walk());
        let is_position = |term: &Term| matches!(term.kind, TermKind::Position { .. });
        let is_by_position = terms().any(is_position) && terms().all(|term| term.kind != TermKind::Load);
        let written = self
            .trials
            .as_ref()
            .filter(|trials| trials.is_whole())
            .zip(self.object.as_ref())
            .map(|(trials, object)| trials.baseline().share_written(object));
        is_by_position && written.is_some_and(|share| share < 0.9)
    }

    /// Names what brought both threads to one element. Says whether it is a guard that admits more than a row.
    fn blame_sharing(&self, draft: &mut Draft) -> bool {
        let mut spills = false;
        for ((slicer, event), address) in
            [&self.later, &self.earlier].into_iter().filter_map(|side| side.moment.zip(side.access.address.as_ref()))
        {
            let linear = address.linear();
            for guard in slicer.guards(*event) {
                let weight = linear.iter().find(|(own, _)| own.is_same(&guard.subject)).map(|(_, weight)| *weight);
                let Some((weight, value)) = weight.zip(guard.subject.value).filter(|_| guard.limit().is_some()) else {
                    continue;
                };
                if let Some((_, row)) = linear.iter().find(|(own, row)| {
                    !own.is_uniform()
                        && weight > 0
                        && *row > weight
                        && value * weight >= *row
                        && !guard.subject.uses(own)
                }) {
                    let said = format!(
                        "this lets `{}` reach {value}, but the next row starts at {}",
                        guard.subject,
                        row / weight
                    );
                    let bound = definitions(&[&guard.bound]).first().and_then(|own| own.definition.clone());
                    draft.cause_of(Standing::Proved, &bound.map(|own| own.location()).or(guard.location), said);
                    spills = true;
                }
            }
            for step in definitions(&address.terms()).into_iter().take(2) {
                draft.cause_of(Standing::Remote, &step.definition, "");
            }
        }
        spills
    }

    /// Where no replay could test a barrier, or none helped.
    fn between_lines(&self, barrier: Barrier, draft: &mut Draft) {
        let [one, other] = [(&self.earlier, &self.later), (&self.later, &self.earlier)]
            .map(|(own, other)| own.parting(other).cloned());
        draft.cause(&one, "");
        draft.cause(&other, "");
        let between = format!("between {} and {}", self.earlier.line(), self.later.line());
        draft.help(match self.trials {
            Some(_) => format!("these threads pass no barrier {between}, and a replay with one at any single place there still has a fault"),
            None => format!("these threads pass no barrier {between}: call `{}` on the way from one to the other, where all threads reach it", barrier.call()),
        });
    }

    fn across_blocks(&self, draft: &mut Draft) {
        let (writer, reader) = if self.later.kind == AccessKind::Read {
            (&self.earlier, &self.later)
        } else {
            (&self.later, &self.earlier)
        };
        draft.cause(&writer.access.location, "");
        draft.note("the two threads are in different blocks, which run in any order; `__syncthreads()` holds only within a block");
        let [write, read] = [(writer, reader), (reader, writer)]
            .map(|(own, other)| own.parting(other).and_then(|place| place.statement.as_ref()));
        let in_place = write.zip(read).is_some_and(|(write, read)| !write.is_before(read));
        draft.help(if in_place && reader.kind == AccessKind::Read {
            format!(
                "read from {} and write to a second buffer, and swap the two between launches",
                self.subject.title()
            )
        } else {
            let mut sides = [writer, reader];
            sides.sort_by_key(|side| side.access.location.as_ref().map(|own| own.line));
            format!("do {} and {} in separate launches", sides[0].line(), sides[1].line())
        });
    }
}

fn fence_before(side: &Side) -> Option<report::Edit> {
    side.access.statement.as_ref()?.statement_before("__threadfence();")
}

fn unawaited_copy(copy: &Side, usage: &Side, draft: &mut Draft) {
    let [from, to] = [(copy, usage), (usage, copy)]
        .map(|(own, other)| own.parting(other).and_then(|place| place.statement.as_ref()));
    let between: Option<Span> = from.zip(to).map(|(from, to)| from.until(to));
    let barrier = between.as_ref().and_then(|code| code.calls("__syncthreads").pop()).map(|call| call.span);
    let commit = between.as_ref().and_then(|code| code.calls("__pipeline_commit").pop()).map(|call| call.span);
    draft.cause(&barrier, "this does not wait for asynchronous copies");
    draft.cause(&commit, "committed, but not waited for");
    draft.cause(&copy.access.location, "");
    draft.help("wait for the copy, as with `__pipeline_wait_prior(0)`, before the barrier that precedes its use");
    let wait = barrier.as_ref().or(to).and_then(|own| own.statement_before("__pipeline_wait_prior(0);"));
    draft.fix("wait for the copy", [wait.filter(|_| commit.is_some())]);
}
