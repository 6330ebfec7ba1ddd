//! A loop that waits for nobody, and never ends.

use crate::suspects::{self, Suspects};
use explain::chain::{Guard, TermKind};
use explain::draft::Draft;
use explain::scene::Scene;
use explain::values::{Chain, definitions};

pub fn explain(scene: &Scene, draft: &mut Draft) {
    draft.headline(format!("`{}` can never finish: a loop comes back to the same values for ever", scene.name));
    let mut may_wait = true;
    if let Some((slicer, test)) = &scene.own {
        let mut guards = slicer.guards_of(vec![*test]);
        guards.retain(Guard::is_of_loop);
        let terms: Vec<_> = suspects::guard_terms(&guards).collect();
        for guard in &guards {
            draft.cause(&guard.location, guard.label("this never ends the loop", &scene.thread(scene.fault.thread)));
        }
        let trials = suspects::trials(scene);
        Suspects::of_fault(scene, trials.as_ref(), &terms, &[]).list(draft);
        for step in definitions(&terms).into_iter().filter(|step| step.varies) {
            draft.cause(&step.definition, "");
        }
        Chain::new(scene, slicer.replay).show(&terms, |_| false, draft);
        let mut inputs = terms.iter().flat_map(|term| term.inputs());
        may_wait = terms.is_empty() || inputs.any(|input| input.core().kind == TermKind::Load);
    }
    draft.help("make every turn bring the loop nearer to its end");
    if may_wait {
        draft.note("if it waits for another thread, it must read the value through an atomic or a `volatile` pointer");
    }
}
