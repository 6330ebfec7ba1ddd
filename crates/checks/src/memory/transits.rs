//! A bulk copy or a `wgmma` that leaves its object, or is not aligned.

use emulator::{MemoryFault, Problem, Target};
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::subject::Subject;
use explain::words::{agent_name, bytes, number};
use isa::tensor_map::{Field, TensorMap};

pub fn explain(scene: &Scene, memory: &MemoryFault, draft: &mut Draft) -> Option<()> {
    let agent = agent_name(&scene.launch.kernel, scene.fault.stack[0])?;
    let target =
        memory.target.as_ref().filter(|_| matches!(memory.problem, Problem::OutOfBounds | Problem::Misaligned))?;
    let subject = scene.subject(target, &scene.access(memory.access, Some(target), None), 1);
    let (name, does, title) = (&scene.name, verb(memory.access), subject.title());
    draft.primary(&scene.location(), format!("started {}", scene.in_thread()));
    subject.describe(draft);
    subject.mark(memory.reach.clone(), draft);
    if memory.problem == Problem::Misaligned {
        let at = number(memory.offset);
        draft.headline(format!(
            "{agent} of `{name}` {does}s at byte {at} of {title}, which is not aligned to {}",
            bytes(memory.size)
        ));
        draft.cause(&scene.location(), "");
        draft.help("a tile in shared memory must start at a multiple of 128 bytes, and both ends of a plain bulk copy at one of 16");
        return Some(());
    }
    draft.headline(match memory.reach.end - subject.bytes as i64 {
        beyond @ 1.. => format!("{agent} of `{name}` {does}s up to {} past the end of {title}", bytes(beyond)),
        _ => format!("{agent} of `{name}` {does}s {}", subject.position(memory.reach.start.into())),
    });
    match (memory.tensor_map.as_deref(), target) {
        (Some((map, corner)), Target::Object(object)) => wide_map(scene, map, corner, object.base(), &subject, draft),
        (Some((map, _)), _) => {
            blame_encoding(scene, map, "the map's box is set here", draft);
            subject.blame_size(draft);
            draft.help("the tile in shared memory must have room for the map's whole box");
        }
        _ => {
            draft.cause(&scene.location(), "");
            subject.blame_size(draft);
            draft.help(if agent.contains("wgmma") {
                "check the descriptor's start address, its two offsets and its swizzle"
            } else {
                "check the copy's offsets and its length, which counts bytes"
            });
        }
    }
    Some(())
}

/// A helper that encodes maps is given their sizes by its caller, so that comes first.
fn blame_encoding(scene: &Scene, map: &TensorMap, label: &str, draft: &mut Draft) {
    let call = scene.process.tensor_map_origin(map.get(Field::ORIGIN, 0));
    let frames = call.map(|call| scene.locator.frames(&call)).unwrap_or_default();
    let is_helper = frames.call().is_some_and(|call| !frames.lineage(call).is_empty()) && frames.0.len() > 1;
    for (index, frame) in
        frames.0.iter().take(if is_helper || frames.call().is_none() { 2 } else { 1 }).rev().enumerate()
    {
        draft.cause(&frame.location, if index == 0 { label } else { "" });
    }
}

fn wide_map(scene: &Scene, map: &TensorMap, corner: &[i64], base: u64, subject: &Subject, draft: &mut Draft) {
    let list = |values: Vec<String>| format!("{{{}}}", values.join(", "));
    let sizes = list((0..map.axes()).map(|axis| map.size(axis).to_string()).collect());
    let strides = list((1..map.axes()).map(|axis| map.stride(axis).to_string()).collect());
    let start = map.address().wrapping_sub(base) as i64;
    let from = if start == 0 { String::new() } else { format!(" from byte {}", number(start)) };
    draft.note(format!(
        "the tensor map has the sizes {sizes} and the strides {strides}, so it describes {}{from}",
        bytes(map.extent())
    ));
    draft.note(format!("the tile starts at {}", list(corner.iter().map(i64::to_string).collect())));
    blame_encoding(scene, map, &format!("this map describes more than {} holds", subject.title()), draft);
    subject.blame_size(draft);
    draft.help("give the map the tensor's true sizes, innermost first; a copy leaves out whatever lies past them");
}
