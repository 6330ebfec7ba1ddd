//! Memory that was never freed.

use emulator::Object;
use explain::call::Call;
use explain::draft::{Draft, Locator};
use explain::lifetimes::freeing_call;
use explain::source::{Scope, Span, only};
use explain::subject::Subject;
use explain::words::{self, bytes, count};
use model::Allocation;
use report::{Kind, Leaked, Role};
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn leak(call: &Call, first: &Allocation, times: u64, total: u64, draft: &mut Draft) {
    let subject = Subject::of_allocation(call.locator, first, None);
    let free = freeing_call(first);
    draft.finding.space = Some(subject.space);
    draft.finding.leaked = Some(Leaked { bytes: total, allocations: times });
    draft.headline(format!("{} is never freed", subject.title()));
    draft.primary(
        &call.frames,
        if times == 1 {
            format!("{} allocated here", bytes(total))
        } else {
            format!("{} in {} from here", bytes(total), count(times, "allocation"))
        },
    );
    draft.relate(Role::Allocated, &call.frames, "");
    draft.help(format!("call `{free}({})` after its last use", subject.variable()));
    let Some(variable) =
        call.argument(0).and_then(|target| target.root().declaration()).filter(|own| own.scope() == Scope::Local)
    else {
        return;
    };
    let (reach, name) = (variable.reach(), variable.name());
    if name.text() != subject.variable() {
        return;
    }
    let exits: Vec<Span> = reach.statements().into_iter().filter(|last| last.first() == "return").collect();
    match reach.calls(free).into_iter().find(|own| own.span.has(name.first())) {
        None => {
            let end = exits.last().cloned().or_else(|| reach.calls(free).pop().map(|last| last.span));
            let release = format!("{free}({name});");
            let last = reach.statements().pop().filter(|last| last.first() == "return");
            let edit = match last {
                Some(exit) => exit.statement_before(&release),
                None => reach.block_end().statement_at_end(&release),
            };
            draft.fix(format!("free `{name}`"), [edit]);
            draft.cause(&end.unwrap_or_else(|| reach.last_token()), format!("`{name}` is still allocated after this"));
        }
        Some(own)
            if call
                .argument(0)
                .is_some_and(|target| target.span.loops().iter().any(|body| !body.contains(&own.span))) =>
        {
            draft.cause(&call.frames, "each turn of the loop replaces the pointer");
            draft.cause(&own.span, "this frees only the last one");
        }
        Some(own) => draft.cause(
            &only(exits.into_iter().filter(|exit| exit.is_before(&own.span))),
            format!("this leaves before the `{free}` of line {}", own.span.line()),
        ),
    }
}

pub fn heap_leaks(locator: Locator, blocks: &[Arc<Object>]) -> Vec<Draft> {
    let mut by_stack = BTreeMap::new();
    for (origin, size) in blocks.iter().filter_map(|block| Some((block.heap_origin()?, block.size()))) {
        let (_, blocks, total) = by_stack.entry((origin.kernel.name(), &origin.stack)).or_insert((origin, 0u64, 0));
        (*blocks, *total) = (*blocks + 1, *total + size);
    }
    let mut by_line = BTreeMap::new();
    for (origin, more_blocks, more_bytes) in by_stack.into_values() {
        let subject = explain::subject::heap_block(locator, origin, 0);
        let key = (subject.origin.clone(), words::kernel_name(origin.kernel.name()));
        let (_, blocks, total) = by_line.entry(key).or_insert((subject, 0, 0));
        (*blocks, *total) = (*blocks + more_blocks, *total + more_bytes);
    }
    let drafts = by_line.into_iter().map(|((location, kernel), (subject, blocks, total))| {
        let mut draft = Draft::new(Kind::Leak);
        draft.headline(format!("`{kernel}` never frees {}", subject.title()));
        draft.primary(&location, format!("{} in {} from here", bytes(total), count(blocks, "block")));
        draft.relate(Role::Allocated, &location, "");
        draft.finding.leaked = Some(Leaked { bytes: total, allocations: blocks });
        draft.help("the device heap outlives the kernel and is small: `free` or `delete` each block in device code");
        (draft.finding.kernel, draft.finding.space) = (Some(kernel), Some(subject.space));
        draft
    });
    drafts.collect()
}
