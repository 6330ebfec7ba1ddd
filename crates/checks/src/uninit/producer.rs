//! Why the launch that filled an allocation left some of it out.
//!
//! The launch is replayed, from memory that later work may have changed. That counts only if it leaves out the same.

use crate::suspects::{self, Suspects};
use crate::trials::{Run, Trials};
use emulator::{AccessKind, Control, Observer, Region, RunOptions, Target, ThreadId};
use explain::chain::{Access, Guard, Rerun, Slicer, TermKind};
use explain::draft::Draft;
use explain::launched::Launched;
use explain::sizing::rounded_up;
use explain::subject::Subject;
use explain::values::Chain;
use explain::words::number;
use model::Store;
use report::Role;
use std::sync::Mutex;

/// Looks for the store that comes nearest to a byte, preferably from below.
struct Nearest {
    base: u64,
    offset: u64,
    block: u64,
    found: Option<((bool, u64), ThreadId, u64)>,
}

impl Observer for Nearest {
    fn enter(&mut self, block: emulator::BlockId) {
        self.block = block.index;
    }

    fn access(&mut self, access: &emulator::Access, _: &mut Vec<emulator::Objection>) {
        if access.kind != AccessKind::Read
            && matches!(access.region, Region::Global(object) if object.base() == self.base)
        {
            access.pattern.for_each_offset(|lane, offset| {
                let distance = (offset > self.offset, offset.abs_diff(self.offset));
                if self.found.is_none_or(|(best, ..)| distance <= best) {
                    self.found = Some((distance, ThreadId { block: self.block, thread: lane as u32 }, offset));
                }
            });
        }
    }
}

/// The thread whose store comes nearest to a byte, and that store's offset.
fn nearest_store(rerun: &Rerun, trials: &Trials, base: u64, offset: u64) -> Option<(ThreadId, u64)> {
    let found = Mutex::new(None);
    let options = RunOptions {
        journal: true,
        seed: rerun.locator.settings.seed,
        trial: Some(trials.largest()),
        ..RunOptions::default()
    };
    rerun.rehearse(&mut |memory| {
        emulator::run(&rerun.launch, memory, options, &Control::default(), &|work| {
            let mut nearest = Nearest { base, offset, block: 0, found: None };
            work(&mut [&mut nearest]);
            _ = found.lock().map(|mut found| *found = nearest.found);
        });
    });
    found.into_inner().ok()?.map(|(_, thread, offset)| (thread, offset))
}

/// `offset` is the first byte of `subject` that is missed.
pub fn explain(launched: &Launched, store: &Store, subject: &Subject, offset: u64, draft: &mut Draft) {
    let reruns = launched.reruns();
    if launched.is_triton() {
        let base = subject.allocation.as_ref().map_or(0, |own| own.base);
        let trials = reruns.first().and_then(|rerun| Trials::of_any_build(rerun, 0));
        let is_grid_short =
            trials.filter(Trials::is_whole).map(|trials| short_axis(launched, &trials, base, offset).is_some());
        return super::tensors::blame_launch(launched, store, subject, is_grid_short, draft);
    }
    if reruns.first().and_then(|rerun| replayed(launched, rerun, subject, offset, draft)).is_some() {
        return;
    }
    let place = launched.place(&[store.site]);
    draft.relate(Role::Written, &place, format!("`{}` writes only a part of it", launched.name));
    draft.cause(&place, "");
    launched.blame_configuration(0, "", draft);
    draft.help(format!(
        "make `{}` write every element that is used: check its grid, its guards and its index",
        launched.name
    ));
}

/// The axis along which one more block would write a byte.
fn short_axis(launched: &Launched, trials: &Trials, base: u64, offset: u64) -> Option<usize> {
    (0..3).find(|&axis| {
        let mut grid = launched.launch.grid;
        grid[axis] += 1;
        trials.with_grid(grid).is_some_and(|run| run.written(base).any(|range| range.contains(&offset)))
    })
}

fn replayed(launched: &Launched, rerun: &Rerun, subject: &Subject, offset: u64, draft: &mut Draft) -> Option<()> {
    let (base, trials) = (subject.allocation.as_ref()?.base, Trials::new(rerun, launched.launch.blocks() / 2)?);
    let fills = |run: &Run| run.written(base).any(|range| range.contains(&offset));

    let (thread, stored) = nearest_store(rerun, &trials, base, offset)?;
    let replay = rerun.replay(thread, &|_| false);
    let is_store = |event: &explain::chain::Event| {
        let access = event.access.as_ref().filter(|own| own.kind != AccessKind::Read);
        matches!(access.and_then(|own| own.target.as_ref()), Some((Target::Object(object), at)) if object.base() == base && *at == stored as i64)
    };
    let (event, slicer) = (replay.events.iter().rposition(is_store)?, launched.slicer(&replay));
    let (access, guards) = (launched.access_of(&slicer, event), slicer.guards(event));
    let address = access.address.as_ref()?;
    if stored == offset || fills(trials.baseline()) {
        return passed_on(launched, &slicer, event, &access, draft);
    }
    let nearest = if trials.is_whole() {
        format!("the nearest that `{}` writes", launched.name)
    } else {
        format!("`{}` writes", launched.name)
    };
    let joint = if trials.is_whole() { " is" } else { "" };
    draft.relate(
        Role::Written,
        &access.location,
        format!("{nearest}{joint} element {}, in {}", number(subject.index(stored)), launched.thread(thread)),
    );
    draft.note(format!("`{}` was {}", launched.name, launched.note()));

    let written = |run: &Run| run.written(base).map(|range| range.end - range.start).sum::<u64>();
    let serves = |run: &Run, before: &Run| {
        if trials.is_whole() {
            // Moving every index by one writes that element too, and leaves out another.
            !run.is_whole || fills(run) && written(run) > written(before)
        } else {
            !std::ptr::eq(before, trials.baseline()) || written(run) > written(before)
        }
    };
    let suspects = Suspects::among(suspects::candidates(&slicer, &address.terms(), &guards), &trials, serves);
    let larger_grid = short_axis(launched, &trials, base, offset);
    let outcome = format!("writes element {} too", number(subject.index(offset)));
    let rounding = larger_grid.and_then(|axis| rounded_down(launched, axis, &guards, draft));
    // Many changes write that one element and still leave gaps.
    if rounding.is_some() || !suspects.fills_outputs() || suspects.convict(&outcome, draft).is_none() {
        suspects.list_as(&outcome, draft);
        if rounding.is_none() {
            undecided(launched, larger_grid.is_some(), &guards, subject, draft);
        }
        draft.cause(&access.location, "");
    } else if larger_grid.is_some() {
        launched.blame_configuration(0, "a larger grid would reach it too", draft);
    }
    // Values that steer the launch may have changed since it ran.
    if !launched.launch.kernel.is_steered_by_data() {
        Chain::new(launched, &replay).show_address(address, subject, |_| false, draft);
    }
    Some(())
}

/// The launch did store there, but only a copy of what it had read from other unwritten memory.
fn passed_on(launched: &Launched, slicer: &Slicer, store: usize, access: &Access, draft: &mut Draft) -> Option<()> {
    let value = slicer.value(store, 1);
    let read =
        slicer.replay.events[value.core().event.filter(|_| value.core().kind == TermKind::Load)?].access.as_ref()?;
    let (target @ Target::Object(object), offset) = read.target.as_ref()? else { return None };
    let offset = u64::try_from(*offset).ok()?;
    object.unwritten(offset..offset + u64::from(read.size)).first()?;
    let source = launched.subject(target, &Access::default(), read.size);
    let said = format!("`{}` copies it from {}, which was never written", launched.name, source.element_at(offset));
    draft.relate(Role::Written, &access.location, said);
    // Without a device to replay on, this goes no further back, so it cannot go round in a circle.
    super::copies::blame_unwritten(launched.locator, None, &source, offset, draft);
    draft.cause(&access.location, "");
    Some(())
}

/// One more block along `axis` would do, and the host's division left it out.
fn rounded_down(launched: &Launched, axis: usize, guards: &[Guard], draft: &mut Draft) -> Option<()> {
    let divisions = rounded_up(launched.configuration(0)?);
    let (division, mended) = divisions.get(axis).or(divisions.first())?;
    draft.cause(division, "this division rounds down, which leaves the last elements without threads");
    let surplus = if guards.is_empty() { ", and let the kernel skip the surplus threads" } else { "" };
    draft.help(format!(
        "round up, with `{mended}`{surplus}: replayed with one more block, the launch writes the first missing element"
    ));
    draft.fix("round the grid up", divisions.iter().map(|(division, mended)| division.replaced_by(mended)));
    Some(())
}

fn undecided(launched: &Launched, is_grid_short: bool, guards: &[Guard], subject: &Subject, draft: &mut Draft) {
    let (name, title) = (&launched.name, subject.title());
    let bound =
        guards.iter().find(|guard| guard.limit().is_some() && guard.bound.is_uniform() && !guard.subject.is_uniform());
    if is_grid_short {
        launched.blame_configuration(0, "the grid ends before it", draft);
        draft.help(format!("the grid and the part of {title} that is used disagree: one more block would write the first missing element"));
    } else if let Some(guard) = bound {
        let limit = guard.bound.stated().or(guard.bound.shown()).unwrap_or_default();
        draft.cause(&guard.location, format!("this stops `{}` at {limit}", guard.subject));
        if let TermKind::Argument(position) = guard.bound.core().kind {
            launched.blame_argument(position, limit, draft);
        }
        draft.help(format!(
            "more of {title} is used than `{name}` makes, on any grid; the run does not tell which of the two is wrong"
        ));
    } else {
        launched.blame_configuration(1, "", draft);
        draft.help(format!("make `{name}` write every element that is used: check its launch and its index"));
    }
}
