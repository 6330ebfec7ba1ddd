//! Elements of a tensor that are used though nothing has written them.

use super::copies::blame_unwritten;
use emulator::AccessKind;
use explain::call::Call;
use explain::draft::Draft;
use explain::launched::Launched;
use explain::source::{Expr, Node};
use explain::subject::Subject;
use explain::triton::{self, MemoryCall};
use explain::words::{count, number};
use model::{Store, UnwrittenRead};
use report::{Role, Severity};

pub fn read_by_operator(call: &Call, read: &UnwrittenRead, draft: &mut Draft) {
    let mut subject = Subject::of_allocation(call.locator, &read.allocation, None);
    subject.take_tensor(&read.read.tensor, Some(read.read.name.to_owned()).filter(|name| !name.is_empty()));
    let (title, first) = (subject.title(), &read.unwritten[0]);
    let missing = read.unwritten.iter().map(|gap| (gap.end - gap.start).div_ceil(subject.element)).sum::<u64>();
    let portion = match missing >= read.read.tensor.elements() {
        true => "which was never written".into(),
        false => format!("of which {} never got a value", count(missing, "element")),
    };
    draft.headline(match read.is_copy {
        true => format!("the host is given {title}, {portion}"),
        false => format!("`{}` reads {title}, {portion}", call.api),
    });
    let (low, high) = (subject.element_at(first.start), subject.element_at(first.end - 1));
    let stretch = if low == high { format!("{low} is unwritten") } else { format!("{low} to {high} are unwritten") };
    let more = if read.unwritten.len() > 1 { ", and more after that" } else { "" };
    draft.primary(&call.frames, stretch + more);
    subject.describe(draft);
    subject.mark(first.start as i64..first.end as i64, draft);
    if read.is_copy && read.is_tolerable {
        draft.finding.severity = Severity::Warning;
        draft.note("this is harmless if the host does not use those elements");
        return draft.help(format!("otherwise write them too, or make {title} with `torch.zeros`"));
    }
    blame_unwritten(call.locator, call.device, &subject, first.start, draft);
}

/// No kernel has written the tensor.
pub fn blame_allocation(subject: &Subject, draft: &mut Draft) {
    let title = subject.title();
    draft.cause(&subject.origin, "this does not clear memory");
    match subject.allocation.as_ref().is_some_and(|own| own.writes.is_empty()) {
        true => draft.help(format!("write {title} before it is read; if it is a sum, start it with `torch.zeros`")),
        false => draft.help(format!("read only the part of {title} that was filled, or fill all of it")),
    }
}

/// Why a Triton launch left a part of its result out. `is_grid_short` says whether one more program would write it, if that was tried.
pub fn blame_launch(
    launched: &Launched,
    store: &Store,
    subject: &Subject,
    is_grid_short: Option<bool>,
    draft: &mut Draft,
) {
    let (name, title, place) = (&launched.name, subject.title(), launched.place(&[store.site]));
    let call = place.as_ref().and_then(|own| MemoryCall::find(own.statement.as_ref()?, AccessKind::Write, None));
    draft.relate(Role::Written, &place, format!("`{name}` stores only a part of it"));
    draft.note(format!("`{name}` was {}", launched.note()));
    if is_grid_short == Some(true) {
        let grid: Vec<Expr> = launched.configuration(0).map(Expr::expansion).unwrap_or_default();
        let division = grid.iter().flat_map(Expr::walk).find_map(|part| match &part.node {
            Node::Binary("//", total, each) if !total.span.has("+") => Some((part, total, each)),
            _ => None,
        });
        let proof = "replayed with one more program, the launch stores the first missing element";
        match division {
            Some((part, total, each)) => {
                draft.cause(&part.span, "this rounds down, which leaves the last elements without a program");
                draft.help(format!("round up, with `triton.cdiv({}, {})`: {proof}", total.span, each.span));
            }
            None => {
                launched.blame_configuration(
                    0,
                    format!("{} programs end before it", number(launched.launch.blocks())),
                    draft,
                );
                draft.help(format!("the grid does not cover {title}: {proof}"));
            }
        }
        return;
    }
    let mask = call.as_ref().and_then(|call| call.mask.as_ref());
    let made = mask.map(|mask| {
        triton::steps(mask).into_iter().next().filter(|_| mask.name().is_some()).unwrap_or(mask.span.clone())
    });
    draft.cause(&place, "");
    draft.cause(&made, "");
    draft.cause(&launched.host, "");
    let grid = if is_grid_short.is_some() { "one more program would not help: check" } else { "check the grid," };
    draft.help(format!("{grid} that the block is as wide as {title}, and the store's offsets, strides and mask"));
}
