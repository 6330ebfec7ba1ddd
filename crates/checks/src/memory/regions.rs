//! An access that leaves a region which the program has registered with NVTX.

use super::bounds;
use emulator::{Target, TouchedBytes};
use explain::draft::Draft;
use explain::scene::{Scene, verb};
use explain::subject::Subject;
use explain::words::number;
use report::Role;

/// `argument` is the offset of the pointer that the access was held to. Leaves the draft without a headline if that
/// is the pool's own pointer, which may be used for any region.
pub fn explain(scene: &Scene, bytes: &TouchedBytes, argument: Option<u32>, draft: &mut Draft) -> Option<()> {
    let Target::Object(object) = &bytes.target else { return None };
    let access = scene.access(bytes.kind, Some(&bytes.target), argument);
    let mut whole = scene.subject(&bytes.target, &access, bytes.size);
    whole.name = whole.allocated_as.take().or(whole.name);
    let what =
        access.spelled().or(access.expr.as_ref().map(|expr| format!("`{}`", expr.span))).unwrap_or("memory".into());
    let start = format!("`{}` {}s {what}", scene.name, verb(bytes.kind));
    let landing = scene.process.region(object.base() + bytes.offset + u64::from(bytes.size) - 1);
    let pointer = argument.and_then(|offset| scene.launch.arguments.get(offset as usize..)?.first_chunk().copied());
    let Some(region) = pointer.and_then(|word| scene.process.region(u64::from_le_bytes(word))) else {
        draft.headline(format!("{start}, which is in no region that is registered in {}", whole.title()));
        draft.primary(&access.location, scene.in_thread());
        whole.describe(draft);
        draft.help("the region may have been given back already, or its pool reset");
        return Some(());
    };
    let passed = argument.and_then(|offset| scene.passed(scene.arguments.position_at(offset)?));
    let passed = passed.map(|expr| expr.without_casts().span.text());
    if landing.is_some() && passed.is_some() && passed == whole.name {
        return None;
    }

    let frames = scene.locator.frames(&region.registered);
    let (name, origin) = (region.name.clone().or(passed), frames.0.last().and_then(|frame| frame.location.clone()));
    let size = region.bytes.end - region.bytes.start;
    let part = Subject { name, bytes: size, origin, size: Vec::new(), allocation: None, ..whole.clone() };
    let memory = bounds::overrun_at(
        bytes,
        region.bytes.start - object.base(),
        bytes.offset..bytes.offset + u64::from(bytes.size),
    );
    let into = landing.filter(|own| own.bytes != region.bytes).map(|own| match own.name {
        Some(name) => format!(" and into `{name}`"),
        None => " and into another region".into(),
    });
    draft.headline(format!("{start}, {}{}", part.position(memory.offset.into()), into.unwrap_or_default()));
    draft.primary(&access.location, format!("element {}, {}", number(part.index(memory.offset)), scene.in_thread()));
    draft.note(scene.pattern(&format!("{} outside it", verb(bytes.kind))));
    let registered = scene.locator.at(part.origin.as_ref());
    draft.note(format!(
        "{} is a region of {} in {}, registered{registered}",
        part.title(),
        part.amount(size),
        whole.title()
    ));
    draft.relate(Role::Allocated, &part.origin, "");
    part.mark(memory.reach.clone(), draft);
    bounds::blame_within(scene, &memory, &part, (&access, access.address.as_ref()?), draft);
    Some(())
}
