//! The words for a race in which a bulk copy, a remote store or a `wgmma` takes part.

use super::transits::Completion;
use super::{Missing, Race};
use emulator::{AccessKind, SiteId};
use explain::chain::{Access, Sought};
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::words::agent_name;
use report::Role;

pub fn explain(scene: &Scene, race: &Race, draft: &mut Draft) -> Option<()> {
    let (kernel, site) = (&scene.launch.kernel, scene.fault.stack[0]);
    let [later, earlier] = [site, race.other_site].map(|site| agent_name(kernel, site));
    later.or(earlier)?;
    let (here, there) = (scene.places.first().cloned(), scene.place(&[race.other_site]));
    let sought = Sought { kind: race.access, target: Some(&race.target), parameter: None };
    let subject = scene.subject(&race.target, &Access::find(None, None, sought, &scene.arguments), 1);
    let (name, element) = (&scene.name, subject.element_at(race.offset));
    let [this, that] = [later, earlier].map(|agent| agent.unwrap_or("a thread"));
    let doing = if race.other_access == AccessKind::Read { "reading" } else { "writing" };
    draft.headline(match race.missing {
        Missing::ProxyFence => format!("{this} of `{name}` may read {element} as it was before a thread wrote it"),
        _ => format!("{this} of `{name}` {}s {element} while {that} may still be {doing} it", verb(race.access)),
    });
    let label = |agent: Option<&str>, thread, kind| match agent {
        Some(agent) => format!("{} starts {agent} that {}s it", scene.thread(thread), verb(kind)),
        None => format!("{} {}s it", scene.thread(thread), verb(kind)),
    };
    draft.primary(&here, label(later, scene.fault.thread, race.access));
    draft.relate(Role::OtherAccess, &there, label(earlier, race.other_thread, race.other_access));
    subject.describe(draft);
    subject.mark(race.offset as i64..(race.offset + u64::from(race.size)) as i64, draft);
    match race.missing {
        Missing::ProxyFence => {
            draft.cause(&there, "no `fence.proxy.async` follows this write");
            draft.cause(&here, "");
            draft
                .note(format!("{this} reads through the async proxy, which a barrier alone does not bring up to date"));
            draft.help("call `cuda::ptx::fence_proxy_async()` in the threads that write, before the barrier");
            let (statement, fence) =
                (there.and_then(|place| place.statement), r#"asm volatile("fence.proxy.async;" ::: "memory");"#);
            draft.fix("add the proxy fence", [statement.and_then(|own| own.statement_after(fence))]);
        }
        Missing::Completion { completion, arrival, wait } => {
            unawaited(scene, completion, [arrival, wait], draft);
            draft.cause(&there, "");
        }
        Missing::AsyncWait => {
            draft.cause(&there, "this has not been waited for");
            draft.help("wait for the copy with `cp.async.wait_group`, and then for the other threads, before its use");
        }
        _ => {
            draft.cause(&here, format!("nothing makes this wait for the thread that {}s it", verb(race.other_access)));
            draft.cause(&there, "");
            draft.help(format!("before starting {this}, wait at a barrier, or at the phase of an mbarrier, at which that thread arrives after its {}", verb(race.other_access)));
        }
    }
    draft.settle();
    Some(())
}

fn unawaited(scene: &Scene, completion: Completion, [arrival, wait]: [Option<SiteId>; 2], draft: &mut Draft) {
    let [arrival, wait] = [arrival, wait].map(|site| scene.place(&[site?]));
    draft.cause(&arrival, "this lets the other thread go on too early");
    draft.cause(&wait, "this wait comes too late, or leaves that group under way");
    draft.help(match completion {
        Completion::Products => "a `wgmma` reads shared memory until `wgmma.wait_group` has waited for its group: commit it and wait before its stage is released or overwritten",
        Completion::BulkReads => "a bulk copy reads its source until `cp.async.bulk.wait_group.read` has waited for its group: the thread that starts it must commit it and wait, before the barrier that frees the tile",
        Completion::BulkWrites => "a bulk copy writes until `cp.async.bulk.wait_group`, without `.read`, has waited for its group",
        Completion::Mbarrier => "wait for the phase of the mbarrier to which the copy's bytes count: check the parity that is waited for, and that `expect_tx` covers every copy of the phase",
    });
    if let Some((arrival, wait)) = arrival.and_then(|own| own.statement).zip(wait.and_then(|own| own.statement))
        && arrival.is_before(&wait)
    {
        draft.fix("arrive after the wait", [arrival.removal(), wait.statement_after(&format!("{arrival};"))]);
    }
}
