//! Threads that make the very same update, because nothing in it depends on what tells them apart.
//!
//! An atomic would end that race, and count the update once for each of them.

use super::influence::Influence;
use super::positions::Position;
use explain::chain::Access;
use explain::draft::Draft;
use explain::scene::Scene;
use explain::source::{Expr, Node, Span};
use explain::words::{AXES, list, number};

pub struct RepeatedUpdate {
    statement: Span,
    /// The built-in values that it leaves out, such as `blockIdx.x`.
    unused: Vec<String>,
    times: i128,
}

/// `count[0] += 1` is meant to run in many threads. An update from memory, or of one element after another, is not.
fn is_more_than_counting(element: &Expr, statement: &Span) -> bool {
    let expanded = |expr: &Expr| expr.expansion().iter().flat_map(Expr::walk).cloned().collect::<Vec<_>>();
    let is_other_load = |part: &Expr| {
        matches!(part.node, Node::Index(..) | Node::Prefix("*", _)) && part.root().name() != element.root().name()
    };
    let is_stepped = |part: &Expr| {
        let variable = part.name().and(part.declaration());
        variable.is_some_and(|own| own.fixed_value().is_none() && !own.assignments().is_empty())
            || part.span.is_python() && part.span.loops().iter().any(|body| Some(body.first()) == part.name())
    };
    statement.expressions().iter().flat_map(expanded).any(|part| is_other_load(&part))
        || element.subscripts().into_iter().flat_map(expanded).any(|part| is_stepped(&part))
}

impl RepeatedUpdate {
    pub fn of(scene: &Scene, access: &Access, threads: [emulator::ThreadId; 2]) -> Option<Self> {
        let (element, statement) = access.expr.as_ref().zip(access.statement.as_ref())?;
        is_more_than_counting(element, statement).then_some(())?;
        let conditions = statement.conditions().into_iter().map(|condition| condition.span);
        let work: Vec<Expr> = conditions.chain([statement.clone()]).flat_map(|code| code.expressions()).collect();
        let [one, other] = threads.map(|thread| scene.coordinates(thread));
        let (mut unused, mut times) = (Vec::new(), 1i128);
        for (name, extents, [one, other]) in [
            ("blockIdx", scene.launch.grid, [one.block, other.block]),
            ("threadIdx", scene.launch.block, [one.thread, other.thread]),
        ] {
            for axis in (0..3).filter(|&axis| extents[axis] > 1) {
                let position = Position::along(name, axis, extents[axis]);
                let mut influence = Influence::of(scene, &position, None);
                if !work.iter().any(|expr| influence.may_reach(expr)) {
                    unused.push(format!("{name}.{}", AXES[axis]));
                    times *= i128::from(extents[axis]);
                } else if one[axis] != other[axis] {
                    return None;
                }
            }
        }
        (!unused.is_empty()).then(|| RepeatedUpdate { statement: statement.clone(), unused, times })
    }

    pub fn advise(&self, draft: &mut Draft) {
        let module = if self.statement.is_python() { "cuda." } else { "" };
        let names = list(&Vec::from_iter(self.unused.iter().map(|name| format!("`{module}{name}`"))));
        let tests: Vec<String> = self.unused.iter().map(|name| format!("{module}{name} == 0")).collect();
        let test = tests.join(if self.statement.is_python() { " and " } else { " && " });
        draft.cause(&self.statement, format!("{} threads make this same update", number(self.times)));
        draft.note(format!("it leaves out {names}, so an atomic would still apply it {} times", number(self.times)));
        draft.help(format!("share the elements out by {names}, or make the update only if `{test}`"));
    }
}
