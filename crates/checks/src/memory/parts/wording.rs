//! The words for an access that runs from one part into the next.

use super::{Name, Overrun};
use crate::memory::bounds;
use emulator::{AccessKind, TouchedBytes};
use explain::call::Call;
use explain::draft::{Draft, Standing};
use explain::scene::{Scene, verb};
use explain::subject::{Storage, Subject};
use explain::words::number;
use report::{Role, Severity};

/// Whether the names show that the crossing is meant.
fn is_meant(overrun: &Overrun, writes: bool) -> bool {
    const BORDERS: [&str; 6] = ["halo", "ghost", "apron", "border", "pad", "boundar"];
    let [own, other] = &overrun.names;
    let is_border =
        |name: &Name| name.text.iter().any(|text| BORDERS.iter().any(|word| text.to_lowercase().contains(word)));
    let is_unproved = !overrun.is_sized && !overrun.is_raced;
    // Windows are passed as sums, and the variable that holds the whole may be used for any of it.
    is_unproved && !(own.is_variable && other.is_variable)
        || !writes && (is_border(other) || own.is_whole && is_unproved && !overrun.was_overwritten)
        || own.text.is_some() && own.text == other.text && !overrun.is_sized
}

/// Leaves the draft without a headline if the crossing is meant.
pub fn explain(scene: &Scene, overrun: &Overrun, bytes: &TouchedBytes, draft: &mut Draft) {
    if is_meant(overrun, bytes.kind != AccessKind::Read) || !overrun.matters && !overrun.is_raced {
        return;
    }
    let access = scene.access(bytes.kind, Some(&bytes.target), None);
    let mut whole = scene.subject(&bytes.target, &access, bytes.size);
    whole.name = whole.allocated_as.take().or(whole.name);
    let [own, other] = overrun.names.each_ref().map(|name| name.text.as_ref().map(|text| format!("`{text}`")));
    let is_twin = own == other;
    let own = own.unwrap_or("its part".into());
    let other = other.filter(|_| !is_twin).unwrap_or("the next part".into());
    let [_, carved] =
        overrun.names.each_ref().map(|name| name.place.clone().or_else(|| Some(scene.place(&[name.site?])?.location)));
    let (does, Overrun { bounds, end, .. }) = (verb(bytes.kind), overrun);
    let what =
        access.spelled().or(access.expr.as_ref().map(|expr| format!("`{}`", expr.span))).unwrap_or("memory".into());
    draft.finding.severity = if overrun.is_raced { Severity::Error } else { Severity::Warning };
    draft.finding.grid = None;
    if bounds.is_empty() {
        draft.headline(format!("`{}` {does}s {what}, which overwrites {other}", scene.name));
        draft.primary(&access.location, scene.in_thread());
        let declared = scene.statement().and_then(|code| code.lookup(own.trim_matches('`'))).map(|array| array.span());
        draft.cause(&declared, "all `extern __shared__` arrays start at the same address");
        return draft
            .help(format!("declare one such array, and make {own} and {other} pointers to different parts of it"));
    }

    let mut part =
        Subject { bytes: bounds.end - bounds.start, origin: carved.clone(), allocation: None, ..whole.clone() };
    (part.name, part.storage, part.declaration) = (overrun.names[0].text.clone(), Storage::Allocated, None);
    part.size.clear();
    let memory = bounds::overrun_at(bytes, bounds.start, bytes.offset.max(bounds.end)..*end);
    draft.headline(format!("`{}` {does}s {what}, past the end of {own} and into {other}", scene.name));
    draft.primary(
        &access.location,
        format!("element {} of {own}, {}", number(part.index(memory.offset)), scene.in_thread()),
    );
    draft.note(format!(
        "both are parts of {}: {own} has room for {} before {other} starts, and the launch {does}s {} more",
        whole.title(),
        part.elements(part.length()),
        number(part.index(end - bounds.end + part.element - 1))
    ));
    whole.describe(draft);
    part.mark(memory.reach.clone(), draft);
    if let Some(address) = &access.address {
        bounds::blame_within(scene, &memory, &part, (&access, address), draft);
    }
    draft.cause_of(Standing::Rival, &carved, format!("{other} starts here"));
    if !overrun.is_raced {
        draft.note("these bounds are inferred from the program's pointers");
    }
}

/// The call reads what an overrun has overwritten.
pub fn explain_use(call: &Call, draft: &mut Draft) {
    draft.relate(Role::Used, &call.frames, "the overwritten data is read here");
}
