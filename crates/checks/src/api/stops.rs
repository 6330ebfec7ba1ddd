//! What ends a thread or a launch early: an assertion, a trap, a full stack, or something that cuwhy cannot run.

use explain::chain::{Term, TermKind};
use explain::draft::Draft;
use explain::host::value_origin;
use explain::scene::Scene;
use explain::source::{Expr, Node, apply};
use explain::values::{Loaded, show_chain};
use explain::words::{self};

pub fn assertion(scene: &Scene, condition: &str, draft: &mut Draft) {
    draft.headline(format!("the assertion `{condition}` fails in `{}`", scene.name));
    draft.primary(&scene.location(), format!("false {}", scene.in_thread()));
    draft.note(scene.pattern("fail it"));
    let Some(now) = &scene.now else { return };
    let is_false = |expr: Expr| {
        let Node::Binary(operator, ..) = expr.node else { return None };
        let [left, right] = scene.evaluator.compared(&expr, now)?;
        (apply(operator, left.value?, right.value?)? == 0).then_some((expr, [left, right]))
    };
    let Some((comparison, sides)) = now.statement.subexpressions().into_iter().find_map(is_false) else { return };
    let named = sides.iter().filter(|side| !matches!(side.span.expr().node, Node::Number(_)));
    let values: Vec<String> = named.filter_map(Term::stated).collect();
    draft.primary(&comparison.span, format!("false for {}, {}", words::list(&values), scene.in_thread()));
    show_chain(scene, &[&sides[0], &sides[1]], |_| false, draft);
    for term in sides.iter().flat_map(Term::walk) {
        match term.kind {
            TermKind::Load(_) => drop(Loaded::of(scene, term).inspect(|loaded| loaded.blame(draft))),
            TermKind::Argument(position) => {
                draft.cause(&scene.passed(position).map(value_origin), term.stated().unwrap_or_default())
            }
            _ => {}
        }
    }
    if let Some(definition) = sides.iter().find_map(Term::definition) {
        draft.cause(definition, "");
    }
}

pub fn trap(scene: &Scene, draft: &mut Draft) {
    draft.headline(format!("`{}` runs into a trap", scene.name));
    draft.primary(&scene.location(), scene.in_thread());
    draft.note(scene.pattern("stop here"));
    if let Some(condition) = scene.statement().and_then(|statement| statement.conditions().into_iter().next()) {
        draft.cause(&condition.span, format!("this was {}", condition.holds));
    }
}

pub fn refused_child(scene: &Scene, kernel: &str, reason: &str, draft: &mut Draft) {
    draft.headline(format!("`{}` launches `{}`, which never runs: {reason}", scene.name, words::kernel_name(kernel)));
    draft.primary(&scene.location(), scene.in_thread());
    draft.note(scene.pattern("make such a launch"));
    if let Some(launch) = scene.statement().and_then(|statement| statement.launches().pop()) {
        launch.configuration.iter().take(2).for_each(|shape| draft.cause(&value_origin(shape), ""));
    }
}
