//! Words an answer: the last write, and then, breadth first, the writes of what that was made from.

use super::history::CallWrite;
use super::inputs::{element_of, grouped, listed};
use super::labels::{Labels, is_free};
use super::search::{Before, Lead, Search, Writer};
use super::stores::{Store, locate};
use super::study::{Block, Study};
use super::writes::{Additions, Writes};
use super::{Element, Inquiry, nearest};
use crate::chain::{Input, Replay, Route, Sum, Value};
use crate::draft::Draft;
use crate::numbers::NumberType;
use crate::subject::Subject;
use crate::words::{self, count, list, number, unflatten};
use model::OperationKind;
use report::{Answer, Kind, Location, Role, Thread};
use std::collections::VecDeque;
use std::rc::Rc;

/// An answer names so many stores, and no more than a few that one instruction made, as in a time loop.
const MOST_STORES: usize = 10;
const MOST_ALIKE: usize = 3;
/// Of the loads from one buffer, so many are followed.
const FOLLOWED: usize = 2;
const OWN_LABELS: usize = 10;
const OTHERS_LABELS: usize = 3;
const MOST_CONDITIONS: usize = 2;

/// Their operands lie in other threads or in a texture.
const OPAQUE: [&str; 8] = ["mma", "wgmma", "wmma", "ldmatrix", "redux", "tex", "tld4", "suld"];

pub(super) struct Story<'a> {
    search: Search<'a>,
    /// The name of the element that the answer is about.
    asked: String,
    draft: Draft,
    waiting: VecDeque<Lead<'a>>,
    /// Where each store that has been told of is.
    stores: Vec<Option<Location>>,
    /// The launches, and the calls, that have been named, by their places in the history.
    named: Vec<usize>,
    /// The thread whose labels need not say whose they are.
    main: Option<Rc<Replay>>,
    has_labelled_main: bool,
    is_cut_short: bool,
}

impl Lead<'_> {
    /// "d_out[17] = 1.5"
    fn stated(&self) -> String {
        let Element { name, number, .. } = &self.element;
        self.bits.map_or(name.clone(), |bits| format!("{name} = {}", number.show(bits)))
    }
}

/// " through `tile` and shuffles"
fn through(route: &Route) -> String {
    let shared = route.shared.iter().map(|name| match words::identifier(name) {
        name if name.starts_with('_') || name == "global_smem" => "shared memory".to_owned(),
        name => format!("the shared `{name}`"),
    });
    let mut ways: Vec<String> = shared.chain(route.has_shuffles.then(|| "shuffles".into())).collect();
    ways.dedup();
    if ways.is_empty() { String::new() } else { format!(" through {}", list(&ways)) }
}

impl<'a> Story<'a> {
    pub fn tell(inquiry: Inquiry<'a>, lead: Lead<'a>) -> Answer {
        let (waiting, stores, named, main, has_labelled_main, is_cut_short) = Default::default();
        let draft = Draft::new(Kind::Assert);
        let mut story = Story {
            search: Search::new(inquiry),
            asked: lead.element.name.clone(),
            draft,
            waiting,
            stores,
            named,
            main,
            has_labelled_main,
            is_cut_short,
        };
        story.follow(&lead);
        while let Some(lead) = story.waiting.pop_front() {
            story.follow(&lead);
        }
        if story.is_cut_short {
            story.draft.note("the chain goes further back than is shown here");
        }
        Answer::worded_as(lead.element.name, story.draft.finish())
    }

    fn is_at_start(&self) -> bool {
        self.draft.finding.message.is_empty()
    }

    /// The first sentence is the headline.
    fn say(&mut self, sentence: String) {
        if self.is_at_start() {
            self.draft.headline(sentence);
        } else if !self.draft.finding.notes.contains(&sentence) {
            self.draft.note(sentence);
        }
    }

    fn follow(&mut self, lead: &Lead<'a>) {
        if self.stores.len() >= MOST_STORES {
            self.is_cut_short = true;
            return;
        }
        let ((writer, nearest), is_asked, it) = (self.search.writer(lead), self.is_at_start(), lead.stated());
        match writer {
            Writer::Kernel { study, writes, block } => {
                return self.tell_of_kernel(lead, &study, &writes, block.as_ref());
            }
            Writer::Call(index, write) => self.tell_of_call(lead, index, write),
            Writer::Unseen(study) => {
                let how = "with a bulk copy, a surface or `memcpy`, which cuwhy does not follow";
                self.say(format!("{it} was last written by `{}`, {how}", study.launched.name));
                return self.name_launch(&study);
            }
            Writer::Forgotten(launch) => {
                let which = launch.map_or("earlier work".into(), |own| format!("launch {}", number(own.number)));
                return self.say(format!("{it} may come from {which}, which is too far back for cuwhy to have kept"));
            }
            Writer::HostCode => self.say(format!("{it} was last written by host code")),
            Writer::Initializer => self.say(format!("{it} still has its initial value")),
            Writer::Nobody if is_asked => self.say(format!("nothing has written {}", lead.element.name)),
            Writer::Nobody => self.say(format!("cuwhy saw no store to {} before it was read", lead.element.name)),
        }
        if let Some(nearest) = nearest.filter(|_| is_asked) {
            nearest::tell(&nearest, &lead.element, &mut self.draft);
        }
    }

    fn tell_of_call(&mut self, lead: &Lead<'a>, index: usize, write: &CallWrite) {
        let inquiry = self.search.inquiry;
        let (call, object) = (&write.operation.call, inquiry.object_at(lead.element.address));
        let source = object.as_ref().and_then(|object| write.source_of(lead.element.address - object.base()));
        let source = source.and_then(|address| {
            let base = inquiry.object_at(address)?.base();
            let mut subject = Subject::of_allocation(inquiry.locator, &inquiry.process.allocation(base)?, None);
            subject.element = lead.element.number.bytes().into();
            Some(Element { name: subject.element_at(address - base), address, ..lead.element })
        });
        let how = match (&write.operation.what, &source) {
            (OperationKind::Copy, Some(source)) => format!("copied from {}", source.name),
            (OperationKind::Copy, None) => "copied from the host".into(),
            (OperationKind::Memset, _) => format!("set by `{}`", call.api),
            _ => format!("written by `{}`", call.api),
        };
        let doubt =
            object.filter(|own| own.is_host_visible()).map_or("", |_| ", unless host code has changed it since");
        let frames = inquiry.locator.frames(call);
        if self.is_at_start() {
            self.say(format!("{} was {how}{doubt}, and no kernel wrote it after that", lead.stated()));
            self.draft.primary(&frames, "last written here");
        } else if self.named.contains(&index) {
            return;
        } else {
            self.say(format!("{} was {how}{}{doubt}", lead.stated(), inquiry.locator.whereabouts(&frames)));
            self.draft.relate(Role::Written, &frames, "");
        }
        self.named.push(index);
        self.waiting.extend(source.map(|element| Lead { element, bits: lead.bits, before: Before::Entry(index) }));
    }

    fn name_launch(&mut self, study: &Study) {
        if !self.named.contains(&study.index) {
            let (launched, launches) = (&study.launched, self.search.inquiry.history.launches);
            let which =
                format!("launch {} of {} is `{}`", number(study.recorded.number), number(launches), launched.name);
            self.say(format!("{which}, {}", launched.note()));
            self.draft.relate(Role::Launched, &launched.host, "");
            self.named.push(study.index);
        }
    }

    fn tell_of_kernel(
        &mut self,
        lead: &Lead<'a>,
        study: &Rc<Study<'a>>,
        writes: &Writes,
        seen_in: Option<&Rc<Block<'a>>>,
    ) {
        let Some(last) = &writes.last else { return };
        let (launched, element, is_asked) = (&study.launched, &lead.element, self.is_at_start());
        let given = if last.is_atomic { Some(element.number.cut(last.operand)) } else { writes.bits };
        let store = locate(study, last, seen_in, element, given);
        let access =
            store.as_ref().and_then(|own| launched.access_of(&launched.slicer(&own.replay), own.event).location);
        let is_seen_in_twin = seen_in.is_some_and(|block| block.index == last.thread.block);
        let place = access.or_else(|| Some(launched.place(&last.stack).filter(|_| !is_seen_in_twin)?.location));
        if self.stores.iter().filter(|own| **own == place).count() >= MOST_ALIKE {
            self.is_cut_short = true;
            return;
        }
        self.stores.push(place.clone());
        let (it, thread, kernel) = (lead.stated(), launched.thread(last.thread), &launched.name);
        let verb = if last.is_atomic { "updated" } else { "written" };
        let opening = if is_asked {
            self.say(format!("{it} was last {verb} by {thread} in `{kernel}`"));
            let shown = given.map(|bits| element.number.show(bits)).unwrap_or_default();
            self.draft
                .primary(&place, format!("{} {shown}", if writes.additions.is_some() { "adds" } else { "stores" }));
            let (grid, block) = (study.launch().grid, study.launch().block);
            let thread = Thread {
                block: unflatten(last.thread.block, grid),
                thread: unflatten(last.thread.thread.into(), block),
            };
            (self.draft.finding.kernel, self.draft.finding.thread) = (Some(kernel.clone()), Some(thread));
            self.main = store.as_ref().map(|store| store.replay.clone());
            None
        } else {
            let label = Some(format!("{it}, by {thread}"))
                .filter(|_| place.as_ref().is_some_and(|own| is_free(&self.draft, own)));
            self.draft.relate(Role::Written, &place, label.unwrap_or_default());
            let is_same_launch =
                matches!(&lead.before, Before::Moment { block, .. } if block.study.index == study.index);
            let launch =
                if is_same_launch { String::new() } else { format!(" in launch {}", number(study.recorded.number)) };
            Some(format!("{it} was {verb}{} by {thread}{launch}", launched.locator.at(place.as_ref())))
        };
        match (&writes.additions, store) {
            (Some(additions), store) if additions.count > 1 => {
                opening.into_iter().for_each(|sentence| self.say(sentence));
                drop(store);
                self.tell_of_additions(lead, study, additions, seen_in);
            }
            (_, Some(store)) => self.tell_of_store(&store, element, opening),
            (_, None) => {
                opening.into_iter().for_each(|sentence| self.say(sentence));
                self.say(format!("{thread} runs too long for cuwhy to trace what it made {} from", element.name));
            }
        }
        if let Some(Additions { start, follow_a_store: false, .. }) = writes.additions {
            self.waiting.push_back(Lead { element: element.clone(), bits: start, before: Before::Entry(study.index) });
        }
        if let Some(bits) = writes.bits.filter(|bits| lead.bits.is_some_and(|real| real != *bits) && seen_in.is_none())
        {
            let shown = element.number.show(bits);
            self.say(format!("with its blocks run one after another, as for this answer, the launch gives {shown}"));
        }
        self.name_launch(study);
    }

    fn tell_of_additions(
        &mut self,
        lead: &Lead,
        study: &Rc<Study<'a>>,
        all: &Additions,
        seen_in: Option<&Rc<Block<'a>>>,
    ) {
        let Additions { count: additions, blocks, number, largest, .. } = all;
        let (bits, element) = (number.cut(largest.operand), Element { number: *number, ..lead.element.clone() });
        let start = all.start.map(|bits| format!(" to {}", number.show(bits))).unwrap_or_default();
        let (terms, blocks) = (count(*additions, "term"), count(*blocks, "block"));
        self.say(format!("{} is a sum of {terms}, which atomics in {blocks} added{start}", element.name));
        let opening =
            format!("the largest is {}, added by {}", number.show(bits), study.launched.thread(largest.thread));
        match locate(study, largest, seen_in, &element, Some(bits)) {
            Some(store) => self.tell_of_store(&store, &element, Some(opening)),
            None => self.say(opening),
        }
    }

    /// `opening` is the sentence so far, unless that was the headline.
    fn tell_of_store(&mut self, store: &Store<'a>, element: &Element, opening: Option<String>) {
        let Store { block, replay, event, rounded } = store;
        if let Some(value) = Value::stored(replay, *event, element.address) {
            let is_asked = opening.is_none();
            let is_made_of_nothing = value.inputs(None).is_empty();
            self.tell_of_value(block, value.used_as(element.number), opening);
            if is_asked && is_made_of_nothing {
                self.tell_of_conditions(store);
            }
        } else {
            let copied = Vec::from_iter(Input::copied_by(replay, *event, element.address));
            self.say_inputs(block, &copied, opening);
            self.wait_for(block, &copied);
            if copied.is_empty() {
                let opcode = replay.instruction(*event).opcode();
                self.say(format!(
                    "a `{opcode}` instruction stored {}, and cuwhy does not follow its operands",
                    element.name
                ));
            }
        }
        if let Some(bits) = rounded {
            let (name, shown) = (&element.name, element.number.show(*bits));
            self.say(format!("the values on the way to {name} are those of a `-G` build, which rounds it to {shown}"));
        }
    }

    /// What led a thread to a store, for a value that has nothing else behind it.
    fn tell_of_conditions(&mut self, Store { block, replay, event, .. }: &Store<'a>) {
        let launched = &block.study.launched;
        let guards = launched.slicer(replay).guards(*event);
        for guard in guards.iter().filter(|guard| !guard.is_of_loop() && !launched.is_triton()).take(MOST_CONDITIONS) {
            let comparison = guard.comparison.event.filter(|&event| replay.instruction(event).opcode() == "setp");
            let sides = comparison.into_iter().flat_map(|event| Value::compared(replay, event));
            let inputs: Vec<Input> = sides.flat_map(|side| side.inputs(None)).collect();
            if !guard.values().is_empty() {
                self.draft.relate(Role::Value, &guard.location, format!("leads to the store, with {}", guard.values()));
            }
            if !inputs.is_empty() {
                let at = launched.locator.at(guard.location.as_ref());
                self.say(format!("the condition{at} that leads to the store is made from {}", listed(block, &inputs)));
                self.wait_for(block, &inputs);
            }
        }
    }

    fn say_inputs(&mut self, block: &Block, inputs: &[Input], opening: Option<String>) {
        match (opening, listed(block, inputs)) {
            (Some(opening), from) if from.is_empty() => self.say(opening),
            (Some(opening), from) => self.say(format!("{opening}, from {from}")),
            (None, from) if from.is_empty() => {}
            (None, from) => self.say(format!("it is made from {from}")),
        }
    }

    fn label(&mut self, block: &Block, values: &[Value], inputs: &[Input]) {
        let (launched, replay) = (&block.study.launched, &values[0].replay);
        let (slicer, labels) = (launched.slicer(replay), Labels { block, replay, inputs });
        let terms: Vec<_> = values.iter().map(|value| slicer.term(value)).collect();
        let is_main = self.main.as_ref().is_some_and(|main| Rc::ptr_eq(main, replay));
        if is_main && !std::mem::replace(&mut self.has_labelled_main, true) {
            // The debugger stores a variable after its assignment, which has a label of its own.
            if terms[0].name() != Some(&self.asked) {
                self.draft.finding.label.iter_mut().for_each(|label| *label += &labels.from(&terms[0]));
            }
            labels.add(&terms, values, OWN_LABELS, None, &mut self.draft);
            crate::scene::show_callers(
                &launched.locator.places(&replay.launch.kernel, &replay.stack(values[0].event)),
                "called from here",
                &mut self.draft,
            );
        } else {
            labels.add(
                &terms,
                values,
                OTHERS_LABELS,
                Some(&*launched.thread(replay.thread)).filter(|_| !is_main),
                &mut self.draft,
            );
        }
    }

    fn tell_of_value(&mut self, block: &Rc<Block<'a>>, value: Value, opening: Option<String>) {
        let inputs = value.inputs(None);
        self.label(block, std::slice::from_ref(&value), &inputs);
        self.say_inputs(block, &inputs, opening);
        if let Some(opcode) = value.steps().iter().map(Value::opcode).find(|opcode| OPAQUE.contains(opcode)) {
            self.say(format!("it also comes from a `{opcode}` instruction, whose operands cuwhy does not follow"));
        }
        let (origin, route) = value.origin(&**block);
        let sum = Sum::behind(&value, &**block);
        sum.iter().for_each(|sum| self.tell_of_sum(block, sum));
        match sum {
            // The loads of a long sum are too many to follow, and those of a reduction only lead to its parts.
            Some(sum) if sum.threads > 1 || inputs.len() > 2 * FOLLOWED => {
                let mut others =
                    value.inputs(sum.total.maker().filter(|_| Rc::ptr_eq(&sum.total.replay, &value.replay)));
                let is_total = |input: &Input| {
                    input.sent(&**block).is_some_and(|sent| {
                        let (source, _) = sent.origin(&**block);
                        Rc::ptr_eq(&source.replay, &sum.total.replay) && source.maker() == sum.total.maker()
                    })
                };
                others.retain(|input| !is_total(input));
                self.wait_for(block, &others);
            }
            _ if route.crossings > 1 => {
                let thread = block.thread_name(origin.replay.thread);
                self.tell_of_value(block, origin, Some(format!("the value comes{} from {thread}", through(&route))));
            }
            _ => self.wait_for(block, &inputs),
        }
    }

    fn tell_of_sum(&mut self, block: &Rc<Block<'a>>, sum: &Sum) {
        let locator = block.study.launched.locator;
        let at = |replay: &Replay, event: usize| locator.at(replay.place(event).map(|place| &place.location));
        let total = sum.total.bits(sum.number).map(|bits| format!(" {}", sum.number.show(bits))).unwrap_or_default();
        let made_at = sum.total.maker().map(|event| at(&sum.total.replay, event)).unwrap_or_default();
        let is_partial = sum.is_partial || block.has_refused.get();
        let terms = format!("{}{}", if is_partial { "at least " } else { "" }, count(sum.terms, "term"));
        let gathered = if sum.threads > 1 {
            format!(", gathered from {}{}", count(sum.threads as u64, "thread"), through(&sum.route))
        } else {
            String::new()
        };
        self.say(format!("the sum{total}{made_at} has {terms}{gathered}"));
        let Some(largest) = sum.largest.as_ref().filter(|own| sum.number.magnitude(own.bits) > 0.) else {
            return self.say(format!("all {}its terms are zero", if is_partial { "that were traced of " } else { "" }));
        };
        let values = match &largest.values[..] {
            [only] => vec![only.origin(&**block).0],
            factors => factors.to_vec(),
        };
        let (replay, mut inputs) = (&values[0].replay, Vec::new());
        values.iter().for_each(|value| inputs.extend(value.inputs(None)));
        let which = if is_partial { "the largest that was traced" } else { "its largest term" };
        let shown =
            format!("{}{}", if largest.is_subtracted { "the subtracted " } else { "" }, sum.number.show(largest.bits));
        let thread = if sum.threads > 1 { format!(" in {}", block.thread_name(replay.thread)) } else { String::new() };
        let made_at = at(replay, values[0].maker().filter(|_| values.len() == 1).unwrap_or(values[0].event));
        self.say_inputs(block, &inputs, Some(format!("{which} is {shown},{made_at}{thread}")));
        self.label(block, &values, &inputs);
        self.wait_for(block, &inputs);
    }

    /// Puts the first few loads from each buffer in line, and follows a shuffle at once.
    fn wait_for(&mut self, block: &Rc<Block<'a>>, all: &[Input]) {
        for input in grouped(all).into_iter().flat_map(|group| group.into_iter().take(FOLLOWED)) {
            if let Some((element, _)) = element_of(block, input) {
                let (lane, time) = (input.replay.thread.thread, input.replay.events[input.event].time);
                let bits = input.bits.map(|bits| element.number.cut(bits));
                // The pointers that a kernel loads are plumbing.
                if element.number != NumberType::Pointer {
                    self.waiting.push_back(Lead {
                        element,
                        bits,
                        before: Before::Moment { block: block.clone(), lane, time },
                    });
                }
            } else if let Some(sent) = input.sent(&**block).filter(|_| self.stores.len() < MOST_STORES) {
                self.stores.push(None);
                let opening = Some(format!("the shuffled value was made in {}", block.thread_name(sent.replay.thread)));
                self.tell_of_value(block, sent, opening);
            }
        }
    }
}
