//! Two threads of a launch that touch the same bytes with nothing ordering them.

use super::{Missing, Race};
use emulator::AccessKind;
use explain::chain::AccessExpr;
use explain::device::SourcePlace;
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::source::{Expr, Node, Span};
use explain::subject::Subject;
use report::{Location, Role, Severity};

/// One of the two accesses.
struct Side {
    kind: AccessKind,
    location: Option<Location>,
    statement: Option<Span>,
    access: Option<AccessExpr>,
}

impl Side {
    fn new(kind: AccessKind, place: Option<SourcePlace>, access: Option<AccessExpr>) -> Side {
        let location = access
            .as_ref()
            .map(|access| access.expr.span.location())
            .or(place.as_ref().map(|place| place.location.clone()));
        let statement =
            access.as_ref().map(|access| access.moment.statement.clone()).or(place.and_then(|place| place.statement));
        Side { kind, location, statement, access }
    }

    fn line(&self) -> String {
        self.location
            .as_ref()
            .map_or_else(|| format!("the {}", verb(self.kind)), |location| format!("line {}", location.line))
    }
}

pub fn explain(scene: &Scene, race: &Race, draft: &mut Draft) {
    let access = |stack: &[_], thread, kind| {
        Side::new(kind, scene.place(stack), scene.access_at(stack, thread, kind, &race.target, race.offset))
    };
    let later = access(&scene.fault.stack, scene.fault.thread, race.access);
    let earlier = access(&[race.other_site], race.other_thread, race.other_access);
    let subject = scene.subject(&race.target, later.access.as_ref().or(earlier.access.as_ref()), race.size);
    let element = element(&subject, later.access.as_ref(), race.offset);
    let clash = match (earlier.kind, later.kind) {
        (AccessKind::Read, _) | (_, AccessKind::Read) => {
            format!("one thread of `{}` reads {element} while another writes it", scene.name)
        }
        _ => format!("two threads of `{}` write {element} at the same time", scene.name),
    };
    draft.headline(match race.missing {
        Missing::AsyncWait => format!(
            "`{}` {}s {element} while an asynchronous copy may still be under way",
            scene.name,
            verb(later.kind)
        ),
        Missing::Coherence => format!("`{}` reads {element} through the read-only cache after writing it", scene.name),
        _ => clash,
    });
    let (this, that) = (scene.thread(scene.fault.thread), scene.thread(race.other_thread));
    if earlier.location == later.location && later.location.is_some() {
        draft.primary(
            &later.location,
            format!("{this} {}s it, and {that} {}s it", verb(later.kind), verb(earlier.kind)),
        );
        draft.relate(Role::OtherAccess, &earlier.location, "");
    } else {
        draft.primary(&later.location, format!("{this} {}s it", verb(later.kind)));
        draft.relate(Role::OtherAccess, &earlier.location, format!("{that} {}s it", verb(earlier.kind)));
    }
    if later.location.is_none() {
        draft.note(format!("the threads are {this} and {that}"));
    }
    subject.describe(draft);
    subject.mark(race.offset as i64..(race.offset + u64::from(race.size)) as i64, draft);
    remedy(scene, race, [&earlier, &later], &subject, draft);
}

fn element(subject: &Subject, access: Option<&AccessExpr>, offset: u64) -> String {
    match access {
        Some(access) if matches!(access.expr.node, Node::Member(..)) => format!("`{}`", access.expr.span),
        Some(access) if access.parts.len() > 1 && access.derivations.is_empty() => {
            explain::chain::spelled(access).unwrap_or_else(|| subject.element_at(offset))
        }
        _ => subject.element_at(offset),
    }
}

fn remedy(scene: &Scene, race: &Race, [earlier, later]: [&Side; 2], subject: &Subject, draft: &mut Draft) {
    let site = |site| scene.place(&[site]);
    let (one, other) = (scene.fault.thread, race.other_thread);
    let missing =
        match race.missing {
            // Volatile data that lanes exchange is no signal that a fence would mend.
            Missing::ReleaseFence { signal, .. }
                if one.block == other.block
                    && site(signal)
                        .is_some_and(|own| own.statement.is_some() && own.statement == earlier.statement) =>
            {
                if one.thread / 32 == other.thread / 32 { Missing::Syncwarp } else { Missing::Barrier }
            }
            missing => missing,
        };
    match missing {
        Missing::ReleaseFence { signal, observe } => {
            draft.cause(&site(signal), "this signals the other thread, but no fence comes before it");
            draft.cause(&site(observe), "the other thread sees the signal here");
            draft.help("atomics and volatile order nothing else: call `__threadfence()` before the signal and after seeing it, or use `cuda::atomic_ref` with release and acquire");
        }
        Missing::AcquireFence { observe } => {
            draft.cause(&site(observe), "this sees the other thread's signal, but no fence follows it");
            draft.help("call `__threadfence()` after seeing the signal, or load it with `cuda::memory_order_acquire`");
        }
        Missing::Scope => {
            draft.cause(&later.location, "");
            draft.help("the scope of this atomic or fence leaves the other thread out: drop the `_block` suffix, or use `cuda::thread_scope_device`");
        }
        Missing::Coherence => {
            draft.cause(&later.location, "this may give the old value, whatever barrier comes before it");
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
        Missing::Syncwarp | Missing::Barrier | Missing::GridOrder => {
            if lost_update(earlier, later, draft).is_some() {
                return;
            }
            match missing {
                _ if earlier.statement == later.statement && earlier.kind == later.kind => {
                    draft.cause(&later.location, "");
                    let definition =
                        later.access.iter().flat_map(AccessExpr::terms).find_map(|term| term.definition().cloned());
                    draft.cause(&definition, "this gives both threads the same place");
                    draft.help("the last write wins, and which one that is varies: give each thread its own element, let only one thread write, or use an atomic");
                }
                Missing::GridOrder => across_blocks(earlier, later, subject, draft),
                // Lanes of one warp are only the first to meet; in a larger block other warps do too.
                Missing::Syncwarp if is_within_warp(scene, later) => {
                    missing_barrier("__syncwarp()", earlier, later, draft)
                }
                _ => missing_barrier("__syncthreads()", earlier, later, draft),
            }
        }
    }
    draft.settle();
}

/// Whether the code is written for one warp, as `if (tid < 32)` and `volatile` are.
fn is_within_warp(scene: &Scene, side: &Side) -> bool {
    let conditions = scene.places.iter().filter_map(|place| place.statement.as_ref()).flat_map(Span::conditions);
    let is_warp_test = |test: &Span| {
        test.subexpressions().iter().any(|part| matches!(&part.node, Node::Binary("<", _, bound) if bound.constant().is_some_and(|bound| bound <= 32)))
    };
    let array = side.access.as_ref().and_then(|access| access.array().declaration());
    let names_lane = side.statement.as_ref().is_some_and(|code| code.text().to_lowercase().contains("lane"));
    array.is_some_and(|array| array.specifiers().has("volatile"))
        || names_lane
        || conditions.into_iter().any(|condition| is_warp_test(&condition.span))
}

/// Both threads update one element in place, as in `counts[hour]++`.
fn lost_update(earlier: &Side, later: &Side, draft: &mut Draft) -> Option<()> {
    let access = later.access.as_ref()?;
    let statement = later.statement.as_ref()?;
    let exprs = statement.subexpressions();
    let spelled = access.expr.span.text();
    let is_target = |target: &Expr| target.span.text() == spelled || target.span.starts_with(&access.expr.span);
    let (target, how) = exprs.iter().filter_map(Expr::assignment).find(|(target, _)| is_target(target))?;
    let same_array = |expr: &&Expr| {
        matches!(expr.node, Node::Index(..) | Node::Prefix("*", _))
            && expr.root().span.text() == access.array().span.text()
    };
    let reads: Vec<&Expr> = how.value.iter().flat_map(Expr::walk).filter(same_array).collect();
    let is_guarded = earlier
        .statement
        .as_ref()
        .is_some_and(|test| statement.conditions().iter().any(|condition| condition.span == *test));
    (reads.iter().all(|read| read.span.text() == spelled)
        && (earlier.statement.as_ref() == Some(statement) || is_guarded))
        .then_some(())?;
    (how.operator.is_some() || !reads.is_empty() || is_guarded).then_some(())?;
    let address = match &target.node {
        Node::Prefix("*", pointer) => pointer.span.text(),
        _ => format!("&{}", target.span),
    };
    let operand = how.value.as_ref().map_or_else(|| "1".into(), |value| value.span.text());
    let function = [("+", "Add"), ("-", "Sub"), ("|", "Or"), ("&", "And"), ("^", "Xor")]
        .into_iter()
        .find(|(operator, _)| how.operator == Some(*operator));
    draft.cause(&how.span, "this reads and then writes, so one thread's update can overwrite another's");
    draft.help(match function {
        _ if statement.is_python() => {
            let name = function.map_or("add".into(), |(_, name)| name.to_lowercase().replace("and", "and_"));
            let index = target
                .span
                .text()
                .split_once('[')
                .map(|(_, index)| index.strip_suffix(']').unwrap_or(index).to_owned())?;
            let index = if index.contains(',') { format!("({index})") } else { index };
            let name = if name == "or" { "or_" } else { &name };
            format!("make it one step, as in `cuda.atomic.{name}({}, {index}, {operand})`", access.array().span)
        }
        Some((_, function)) => format!("make it one step: `atomic{function}({address}, {operand})`"),
        None => format!("make it one step, with `atomicAdd`, `atomicMax`, `atomicMin` or `atomicCAS` on `{address}`"),
    });
    draft.settle();
    Some(())
}

fn missing_barrier(barrier: &str, earlier: &Side, later: &Side, draft: &mut Draft) {
    let (Some(one), Some(other)) = (&earlier.statement, &later.statement) else {
        draft.cause(&earlier.location, "");
        return draft.help(format!("put `{barrier}` between the two accesses"));
    };
    if barrier == "__syncwarp()" {
        draft.note("since Volta the lanes of a warp do not run in lockstep, and `volatile` does not order them");
    }
    if one == other {
        draft.cause(one, "");
        let has_barrier = one.loops().first().is_none_or(|body| body.has(barrier.trim_end_matches("()")));
        return draft.help(if has_barrier || barrier == "__syncwarp()" {
            format!("read into a variable, call `{barrier}`, then write, and call it again before the next read")
        } else {
            format!(
                "each turn of the loop reads what the last one wrote: call `{barrier}` at its end, outside any `if`"
            )
        });
    }
    let (first, second) = if other.is_before(one) { (other, one) } else { (one, other) };
    let common_loop = first.loops().into_iter().find(|body| body.contains(second));
    let between = first.until(second).find("__syncthreads");
    let is_separated = between.iter().any(|call| {
        call.conditions().iter().all(|condition| second.conditions().iter().any(|own| own.span == condition.span))
    });
    match common_loop.filter(|_| is_separated) {
        Some(body) => {
            draft.cause(
                &body.last_token(),
                format!(
                    "no barrier here, so the next turn can reach line {} while slower threads are at line {}",
                    first.line(),
                    second.line()
                ),
            );
            draft.cause(second, "");
            draft.help(format!("call `{barrier}` at the end of the loop's body too"));
        }
        None => {
            draft.cause(first, "no barrier follows this");
            draft.cause(second, "");
            draft.help(format!(
                "call `{barrier}` between line {} and line {}, where all threads reach it",
                first.line(),
                second.line()
            ));
        }
    }
}

fn across_blocks(earlier: &Side, later: &Side, subject: &Subject, draft: &mut Draft) {
    let (writer, reader) = if later.kind == AccessKind::Read { (earlier, later) } else { (later, earlier) };
    draft.cause(&writer.location, "");
    draft.note(
        "the two threads are in different blocks, which run in any order; `__syncthreads()` holds only within a block",
    );
    let in_place =
        writer.statement.as_ref().zip(reader.statement.as_ref()).is_some_and(|(write, read)| !write.is_before(read));
    draft.help(if in_place && reader.kind == AccessKind::Read {
        format!("read from {} and write to a second buffer, and swap the two between launches", subject.title())
    } else {
        format!("do {} and {} in separate launches", writer.line(), reader.line())
    });
}

fn unawaited_copy(copy: &Side, usage: &Side, draft: &mut Draft) {
    let between = copy.statement.as_ref().zip(usage.statement.as_ref()).map(|(copy, usage)| copy.until(usage));
    let barrier = between.as_ref().and_then(|code| code.calls("__syncthreads").pop());
    let commit = between.as_ref().and_then(|code| code.calls("__pipeline_commit").pop());
    draft.cause(&barrier.map(|call| call.span), "this does not wait for asynchronous copies");
    draft.cause(&commit.map(|call| call.span), "committed, but not waited for");
    draft.cause(&copy.location, "");
    draft.help("wait for the copy, as with `__pipeline_wait_prior(0)`, before the barrier that precedes its use");
}
