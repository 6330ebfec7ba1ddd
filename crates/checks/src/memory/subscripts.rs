//! A subscript that leaves its row, or its member of a struct, and stays inside the variable or allocation.

use super::bounds;
use crate::rehearsal::pointers::{Array, Pointers, Subscript};
use emulator::{AccessKind, Detail, Fault, FaultKind, Objection, Observer, Operation, Reason, SiteId, TouchedBytes};
use explain::chain::Access;
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::source::{Expr, Node, Span};
use explain::subject::{Storage, Subject};
use explain::words::{count, number};
use report::{Role, Space};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::sync::Arc;

#[derive(Debug)]
pub struct Outside {
    site: SiteId,
    subscript: Subscript,
    index: i64,
}

impl Reason for Outside {}

pub fn of(fault: &Fault) -> Option<&Outside> {
    let FaultKind::Objected(objected) = &fault.kind else { return None };
    (&*objected.reason as &dyn Any).downcast_ref()
}

/// Forming an address outside an array is common, as for the end of a row. So it objects only to the access.
pub struct Subscripts<'a> {
    pointers: &'a Pointers,
    /// For each subscript, the threads whose latest index is outside, with that.
    outside: FxHashMap<SiteId, FxHashMap<usize, i64>>,
}

impl<'a> Subscripts<'a> {
    pub fn new(pointers: &'a Pointers) -> Self {
        Subscripts { pointers, outside: FxHashMap::default() }
    }
}

impl Observer for Subscripts<'_> {
    fn detail(&self) -> Detail {
        Detail::Operations
    }

    fn watches(&self, site: SiteId) -> bool {
        let is_pending = |subscript: &SiteId| self.outside.contains_key(subscript);
        self.pointers.subscripts.contains_key(&site)
            || !self.outside.is_empty()
                && self.pointers.accesses.get(&site).is_some_and(|own| own.subscripts.iter().any(is_pending))
    }

    fn operation(&mut self, operation: &Operation, objections: &mut Vec<Objection>) -> bool {
        let site = operation.site;
        if let Some((subscript, distances)) =
            self.pointers.subscripts.get(&site).and_then(|own| Some((own, operation.inputs.get(own.operand - 1)?)))
        {
            let mut outside = self.outside.remove(&site).unwrap_or_default();
            outside.retain(|&thread, _| !operation.threads.contains(thread));
            let beyond = operation
                .threads
                .iter()
                .filter(|&thread| distances[thread] >= subscript.length * subscript.element_bytes);
            outside.extend(beyond.map(|thread| (thread, distances[thread] as i64 / subscript.element_bytes as i64)));
            self.outside.extend((!outside.is_empty()).then_some((site, outside)));
        }
        for &site in self.pointers.accesses.get(&site).into_iter().flat_map(|own| &own.subscripts) {
            let Some(outside) = self.outside.get(&site) else { continue };
            for (lane, &index) in operation.threads.iter().filter_map(|lane| Some((lane, outside.get(&lane)?))) {
                let reason = Arc::new(Outside { site, subscript: self.pointers.subscripts[&site].clone(), index });
                objections.push(Objection { lane, offset: None, other: None, reason });
            }
        }
        true
    }
}

/// Whether a line indexes a pointer that it has made from `root`, as in `((float *)tile)[i]`. That compiles to the
/// same code as `tile[0][i]`.
fn has_flat_view(statement: &Span, root: &str) -> bool {
    let written: Vec<Expr> = statement.line_mates().iter().flat_map(Span::subexpressions).collect();
    let expanded: Vec<Expr> = written.iter().filter_map(Expr::macro_expansion).collect();
    let is_flat = |expr: &Expr| {
        let pointer = match &expr.node {
            Node::Index(pointer, _) | Node::Prefix("*", pointer) => &**pointer,
            Node::Call(..) => {
                return expr.arguments().iter().any(|own| {
                    own.without_casts().operator() == Some("+") && own.span.has(root) && !own.span.has("[")
                });
            }
            _ => return false,
        };
        pointer.span.has(root)
            && !matches!(pointer.node, Node::Name(_) | Node::Member(..) | Node::Index(..) | Node::Prefix("*", _))
    };
    written.iter().chain(expanded.iter().flat_map(Expr::walk)).any(is_flat)
}

/// The array that the subscript is applied to, as the access spells it, and the array's declaration.
fn spelled_array<'e>(access: &'e Access, index: Option<&Span>) -> Option<&'e Expr> {
    let is_it = |own: &Expr| index.is_some_and(|index| own.span.contains(index));
    access.expr.as_ref()?.walk().into_iter().find_map(|expr| match &expr.node {
        Node::Index(array, own) if is_it(own) => Some(&**array),
        _ => None,
    })
}

/// Leaves the draft without a headline if the source shows a flat view.
pub fn explain(scene: &Scene, Outside { site, subscript, index }: &Outside, draft: &mut Draft) -> Option<()> {
    if subscript.array != Array::Whole && has_flat_view(scene.statement()?, &subscript.root) {
        return None;
    }
    let rerun = scene.reruns().into_iter().next()?;
    let replay = rerun.replay(scene.fault.thread, &|_| false);
    let (slicer, distance) = (scene.slicer(&replay), index.wrapping_mul(subscript.element_bytes as i64));
    let is_it = |&event: &usize| {
        replay.events[event].site == *site && slicer.operand_bits(event, subscript.operand) == Some(distance as u64)
    };
    let sum = (0..replay.events.len()).find(is_it);
    // For an atomic, the access is inside the function that is called.
    let event =
        sum.and_then(|sum| (sum..replay.events.len()).find(|&event| replay.events[event].site == scene.fault.stack[0]));
    let made = event.and_then(|event| {
        (event..replay.events.len()).find(|&own| {
            replay.events[own].access.as_ref().is_some_and(|it| {
                own == event
                    || it.kind != AccessKind::Read && !matches!(it.target, Some((emulator::Target::Local { .. }, _)))
            })
        })
    });
    let scene = scene.at(&rerun, &replay, made.or(event).unwrap_or(0));
    let kind =
        made.and_then(|event| replay.events[event].access.as_ref()).map_or(AccessKind::Read, |access| access.kind);
    let access = made.map(|event| scene.access_of(&slicer, event)).unwrap_or_default();

    let mut address = access.address.clone().unwrap_or_default();
    address.parts.retain(|part| part.scale == subscript.element_bytes.into() && part.bytes() == Some(distance.into()));
    address.parts.truncate(1);
    let array = spelled_array(&access, address.parts.first().and_then(|part| part.term.span.as_ref()));
    let (root, length) = (&subscript.root, subscript.length);
    let (title, declaration) = match &subscript.array {
        Array::Whole => (format!("`{root}`"), scene.statement()?.lookup(root)),
        Array::Row => {
            let name = array.and_then(|own| own.walk().into_iter().find(|own| !matches!(own.node, Node::Index(..))));
            let name = name.map_or(root.as_str(), |own| own.span.last());
            (
                format!("its row of `{name}`"),
                scene.statement()?.lookup(name).or_else(|| scene.statement()?.member(name)),
            )
        }
        Array::Member(name) => (format!("the member `{name}`"), scene.statement()?.member(name)),
    };
    let what = access.spelled().or(access.expr.as_ref().map(|expr| format!("`{}`", expr.span)));
    let side = if *index < 0 { "before the start" } else { "past the end" };
    draft.headline(format!(
        "`{}` {}s {}, {side} of {title}",
        scene.name,
        verb(kind),
        what.unwrap_or(format!("element {}", number(*index)))
    ));
    let place = access.location.clone().or(scene.location());
    draft.primary(&place, format!("index {} of {}, {}", number(*index), count(length, "element"), scene.in_thread()));
    draft.note(scene.pattern(&format!("{} outside it", verb(kind))));
    let target = made.and_then(|event| replay.events[event].access.as_ref()?.target.clone());
    if let Some(landing) =
        target.as_ref().and_then(|(target, offset)| slicer.scalar_in(target, *offset, &subscript.root))
    {
        draft.note(format!("that is where `{landing}` lies"));
    }

    let mut subject = Subject::new(length * subscript.element_bytes, Space::Local, Storage::Declared);
    subject.declare(scene.locator, declaration);
    subject.element_type = subject.element_type.take().filter(|_| subject.element == subscript.element_bytes);
    (subject.element, subject.declaration) = (subscript.element_bytes, None);
    subject.name = array.map(|own| own.span.text()).or(subject.name);
    draft.relate(Role::Allocated, &subject.origin, "");
    let reach = distance as u64..(distance as u64).wrapping_add(subscript.element_bytes);
    let bytes = TouchedBytes { kind, target: target?.0, offset: reach.start, size: subscript.element_bytes as u32 };
    let memory = bounds::overrun_at(&bytes, 0, reach);
    subject.mark(memory.reach.clone(), draft);
    bounds::blame_within(&scene, &memory, &subject, (&access, &address), draft);
    Some(())
}
