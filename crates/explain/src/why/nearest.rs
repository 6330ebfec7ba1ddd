//! For an element that a launch left out: the threads that came nearest, and what kept the next one away.

use super::Element;
use super::inputs::{buffer_of, name_in};
use super::labels::Labels;
use super::search::Nearest;
use super::study::Block;
use super::writes::Write;
use crate::draft::Draft;
use crate::words::volume;
use emulator::{AccessKind, ThreadId};
use report::Role;

const MOST_LABELS: usize = 4;

pub(super) fn tell((study, sides): &Nearest, element: &Element, draft: &mut Draft) {
    let launched = &study.launched;
    let distance = |write: &&Write| write.address.abs_diff(element.address);
    let closest = sides.iter().min_by_key(distance).map(|write| write.thread);
    for write in sides {
        let is_below = write.address < element.address;
        // Of a vector, the element that is nearest.
        let last = write.address + u64::from(write.size.saturating_sub(element.number.bytes()));
        let address = if is_below { last } else { write.address };
        let builds = study.twin.iter().chain([study.launch()]);
        let found = builds.map(|build| Block::new(study, build.clone(), write.thread.block)).find_map(|block| {
            let replay = block.thread(write.thread.thread)?;
            let store = replay.stores_to(address, replay.events.len()).next()?;
            Some((block, replay, store))
        });
        let named = found.as_ref().and_then(|(_, replay, store)| {
            let (subject, access) = buffer_of(launched, replay, *store, element.number.bytes())?;
            let member = access.address.as_ref().and_then(|own| own.member());
            Some((
                name_in(&subject, member, address.wrapping_sub(subject.address_at(0)) as i64, element.number),
                access,
            ))
        });
        let name = named.as_ref().map_or("an element".into(), |(name, _)| name.clone());
        let place = named.as_ref().and_then(|(_, access)| access.location.clone());
        let place = place.or_else(|| Some(launched.place(&write.stack)?.location));
        let (side, thread) = (if is_below { "before" } else { "after" }, launched.thread(write.thread));
        let at = launched.locator.at(place.as_ref());
        draft.note(format!("the nearest write {side} it is to {name}, by {thread} in `{}`{at}", launched.name));
        if closest != Some(write.thread) {
            continue;
        }
        let label = format!("{thread} comes nearest, with {name}");
        if draft.finding.location.is_none() {
            draft.primary(&place, label);
        } else {
            draft.relate(Role::Written, &place, label);
        }
        if let (Some((block, replay, _)), Some((_, access))) = (&found, &named) {
            let terms: Vec<_> = access.parts().iter().map(|part| part.term.clone()).collect();
            Labels { block, replay, inputs: &[] }.add(&terms, &[], MOST_LABELS, None, draft);
            tell_of_next(block, write.thread, is_below, draft);
        }
    }
    draft.note(launched.note());
    draft.relate(Role::Launched, &launched.host, "");
}

/// The thread beside the nearest one, if it stores nothing to global memory, or there is none.
fn tell_of_next(block: &Block, nearest: ThreadId, is_later: bool, draft: &mut Draft) -> Option<()> {
    let (launched, threads) = (&block.study.launched, volume(block.build.block));
    let next =
        (nearest.block * threads + u64::from(nearest.thread)).checked_add_signed(if is_later { 1 } else { -1 })?;
    if next == threads * block.build.blocks() {
        draft.note(format!("{} is the last of its launch", launched.thread(nearest)));
        return None;
    }
    let next = ThreadId { block: next / threads, thread: (next % threads) as u32 };
    let replay = Block::new(&block.study, block.build.clone(), next.block).thread(next.thread)?;
    let stores = replay.events.iter().filter_map(|event| event.access.as_ref()).any(|access| {
        access.kind != AccessKind::Read && matches!(access.target, Some((emulator::Target::Object(_), _)))
    });
    let last_branch =
        (0..replay.events.len()).rfind(|&event| replay.events[event].branch.is_some() && replay.is_users(event));
    let guards = launched.slicer(&replay).guards_of(vec![last_branch.filter(|_| !stores && !launched.is_triton())?]);
    let guard = guards.first().filter(|guard| !guard.values().is_empty())?;
    draft.relate(
        Role::Value,
        &guard.location,
        format!("{} turns away here, with {}", launched.thread(next), guard.values()),
    );
    Some(())
}
