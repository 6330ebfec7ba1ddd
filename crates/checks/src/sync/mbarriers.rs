//! A kernel that waits for a phase of an mbarrier which never ends.

use emulator::{AccessKind, StalledMbarrier};
use explain::chain::{Access, Sought};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::words::{bytes, count, number};
use report::Role;

const MOST_SHOWN: usize = 3;

fn name_of(scene: &Scene, barrier: &StalledMbarrier) -> String {
    let sought = Sought { kind: AccessKind::Read, target: Some(&barrier.target), parameter: None };
    let subject = scene.subject(&barrier.target, &Access::find(None, None, sought, &scene.arguments), 8);
    match subject.name {
        Some(_) if subject.element == 8 => subject.element_at(barrier.offset),
        _ => format!("at byte {} of {}", number(barrier.offset), subject.title()),
    }
}

/// One whose threads have all arrived lacks only bytes, which no other wait can be the reason for.
fn lacks_only_bytes(barrier: &StalledMbarrier) -> bool {
    barrier.arrivals == barrier.expected_arrivals && barrier.expected_bytes != barrier.sent_bytes
}

pub fn explain(scene: &Scene, stalled: &[StalledMbarrier], draft: &mut Draft) -> Option<()> {
    let barrier =
        stalled.iter().max_by_key(|own| (lacks_only_bytes(own), own.arrivals > 0, std::cmp::Reverse(own.offset)))?;
    let (name, place) = (name_of(scene, barrier), |stack: &Option<Vec<_>>| scene.place(stack.as_ref()?));
    let places = scene.locator.places(&scene.launch.kernel, &barrier.awaited_at);
    draft.primary(&places.first().cloned(), "threads wait here for its phase to end");
    explain::scene::show_callers(&places, "called from here", draft);
    let start = format!("`{}` can never finish: the mbarrier {name}", scene.name);
    if lacks_only_bytes(barrier) {
        let (expected, sent) = (bytes(barrier.expected_bytes), number(barrier.sent_bytes));
        draft.headline(format!("{start} expects {expected} in this phase, and {sent} were sent"));
        draft.cause(&place(&barrier.expected_at), format!("this makes it expect {expected}"));
        draft.help("`expect_tx` must give exactly the bytes of the copies that count towards this phase; a tile counts in full, even where it lies outside its tensor");
    } else {
        let (expected, arrived) = (count(barrier.expected_arrivals, "arrival"), number(barrier.arrivals));
        draft.headline(format!("{start} expects {expected} in this phase, and has had {arrived}"));
        if barrier.arrivals > 0 {
            draft.cause(
                &place(&barrier.initialized_at),
                format!("this sets the count to {}", barrier.expected_arrivals),
            );
        }
        draft.cause(&places.last().cloned(), "");
        draft.help("check the count that it is initialized with, that each of those threads arrives in every phase, and the parity that is waited for, which must flip after each phase");
    }
    let mut others: Vec<_> = stalled.iter().filter(|other| other.awaited_at != barrier.awaited_at).collect();
    others.dedup_by_key(|other| &other.awaited_at);
    for other in others.into_iter().take(MOST_SHOWN) {
        let waits = scene.locator.places(&scene.launch.kernel, &other.awaited_at).pop();
        let arrivals = format!("{} of {}", other.arrivals, count(other.expected_arrivals, "arrival"));
        draft.relate(
            Role::OtherAccess,
            &waits,
            format!("others wait for the mbarrier {}, which has {arrivals}", name_of(scene, other)),
        );
    }
    Some(())
}
