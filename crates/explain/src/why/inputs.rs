//! Names the loads that went into a value, each by its buffer and index.

use super::Element;
use super::study::Block;
use crate::chain::{Access, Input, Replay, is_same_target};
use crate::launched::Launched;
use crate::numbers::NumberType;
use crate::subject::Subject;
use crate::words::{count, list, number};
use emulator::{Target, ThreadId};

/// Of more loads from one buffer, only the ends are named.
const MOST_LISTED: usize = 9;

/// The buffer of an event's access, counted in the elements that it was allocated for.
pub(super) fn buffer_of(launched: &Launched, replay: &Replay, event: usize, size: u32) -> Option<(Subject, Access)> {
    let made = replay.events[event].access.as_ref()?;
    let (target, _) = made.target.as_ref()?;
    let access = launched.access_of(&launched.slicer(replay), event);
    let plain = launched.subject(target, &Access { statement: access.statement.clone(), ..Access::default() }, size);
    let mut subject = if plain.element_type.is_some() { plain } else { launched.subject(target, &access, size) };
    let arrays =
        (0..launched.arguments.count()).filter_map(|position| Some((position, launched.arguments.array(position)?)));
    let holds = |(_, array): &(usize, model::Tensor)| {
        let is_inside = |index: Vec<i64>| index.iter().zip(&array.axes).all(|(&at, &(size, _))| (at as u64) < size);
        array.index_of(made.address).is_some_and(is_inside)
    };
    if let Some((position, array)) = arrays.into_iter().find(holds) {
        let passed = launched.passed(position).and_then(|own| own.name().map(str::to_owned));
        subject.take_tensor(&array, passed.or_else(|| Some(launched.arguments.parameter(position)?.name().text())));
    }
    Some((subject, access))
}

/// "a[3]", or "points[3].x" if that member is known to lie there.
pub(super) fn name_in(subject: &Subject, member: Option<&str>, offset: i64, number: NumberType) -> String {
    let element = subject.element_at(offset);
    match member {
        _ if u64::from(number.bytes()) >= subject.element => element,
        Some(member) => element + member,
        None => format!("{element} at byte {}", offset.rem_euclid(subject.element as i64)),
    }
}

/// `None` for a shuffle.
pub(super) fn element_of(block: &Block, input: &Input) -> Option<(Element, Subject)> {
    let ((target, offset), replay) = (input.target()?, &input.replay);
    let (subject, access) = buffer_of(&block.study.launched, replay, input.event, input.width())?;
    let declared = subject.tensor.as_ref().map(|tensor| tensor.dtype).or(subject.element_type.as_deref());
    let declared = declared.and_then(NumberType::named).filter(|own| own.bytes() <= input.width());
    let used = input.number_type().filter(|own| own.bytes() <= input.width());
    let member = access.address.as_ref().and_then(|address| input.member(address));
    let of_member = member.as_ref().map(|(_, number)| *number).filter(|own| own.bytes() <= input.width());
    let number = declared.or(of_member).or(used).unwrap_or(NumberType::integer(input.width()));
    let is_plain = matches!(target, Target::Shared { .. }) && u64::from(number.bytes()) == subject.element;
    let spelled = access.spelled().filter(|_| is_plain && input.byte == 0);
    let name =
        spelled.unwrap_or_else(|| name_in(&subject, member.as_ref().map(|(path, _)| path.as_str()), offset, number));
    let address = replay.events[input.event].access.as_ref()?.generic_address() + u64::from(input.byte);
    Some((Element { name, address, number }, subject))
}

/// "a[3] = 1.5", or "1.5 (shuffled from thread 4 of block 0)".
pub(super) fn stated(block: &Block, input: &Input) -> Option<String> {
    let Some((Element { name, number, .. }, _)) = element_of(block, input) else {
        let sender = ThreadId { block: block.index, thread: input.replay.events[input.event].partner? };
        let number = input.number_type().or_else(|| input.sent(block)?.number_type());
        let value = number.zip(input.bits).map_or("a value".into(), |(number, bits)| number.show(bits));
        return Some(format!("{value} (shuffled from {})", block.thread_name(sender)));
    };
    Some(input.bits.map_or(name.clone(), |bits| format!("{name} = {}", number.show(bits))))
}

fn have_one_source(one: &Input, other: &Input) -> bool {
    match (one.target(), other.target()) {
        (Some((one, _)), Some((other, _))) => is_same_target(one, other),
        (one, other) => one.is_none() && other.is_none(),
    }
}

/// By buffer, each element once. The shuffles are one group.
pub(super) fn grouped(inputs: &[Input]) -> Vec<Vec<&Input>> {
    let mut groups: Vec<Vec<&Input>> = Vec::new();
    let mut seen = rustc_hash::FxHashSet::default();
    for input in inputs {
        let address = input.replay.events[input.event].access.as_ref().map(|access| access.address);
        if !seen.insert((address.unwrap_or(input.event as u64) + u64::from(input.byte), input.bits)) {
            continue;
        }
        match groups.iter_mut().find(|group| have_one_source(group[0], input)) {
            Some(group) => group.push(input),
            None => groups.push(vec![input]),
        }
    }
    groups
}

/// "a[3] = 1.5 and 512 elements of `b` (b[0] = 1.0 to b[1022] = 4.0, 2 apart)"
pub(super) fn listed(block: &Block, inputs: &[Input]) -> String {
    let group = |group: &Vec<&Input>| -> Vec<String> {
        let subject = element_of(block, group[0]).map(|(_, subject)| subject);
        match subject {
            None if group.len() > 2 => vec![count(group.len() as u64, "shuffle")],
            Some(subject) if group.len() > MOST_LISTED => {
                // An element that was loaded twice counts twice.
                let group: Vec<&Input> = inputs.iter().filter(|own| have_one_source(group[0], own)).collect();
                let offsets: Vec<i64> = group.iter().filter_map(|own| Some(own.target()?.1)).collect();
                let step = offsets[1] - offsets[0];
                let is_even = offsets.windows(2).all(|pair| pair[1] - pair[0] == step);
                let apart = match subject.index(step.abs()) {
                    elements @ 2.. if is_even => format!(", {} apart", number(elements)),
                    _ => String::new(),
                };
                let [first, last] = [0, group.len() - 1].map(|end| stated(block, group[end]).unwrap_or_default());
                let loads = count(group.len() as u64, "load");
                vec![format!("{loads} of {} (first {first}, last {last}{apart})", subject.title())]
            }
            _ => group.iter().filter_map(|input| stated(block, input)).collect(),
        }
    };
    list(&grouped(inputs).iter().flat_map(group).collect::<Vec<_>>())
}

impl Block<'_> {
    /// Triton has no word for a thread.
    pub fn thread_name(&self, thread: ThreadId) -> String {
        let launched = &self.study.launched;
        if launched.is_triton() { format!("a thread of {}", launched.thread(thread)) } else { launched.thread(thread) }
    }
}
