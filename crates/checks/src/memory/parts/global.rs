//! The parts of allocations, from the pointers that the program passes to launches and copies.
//!
//! A launch that is given a pointer into carved memory first runs once more on its own, to learn how far it reaches
//! through each of its arguments.

use super::ledger::{Crossing, Ledger, Touch};
use super::{Name, Overrun, Witness, code_of};
use crate::Held;
use crate::rehearsal::{address, fingerprint};
use emulator::{
    Access, AccessKind, BlockId, Control, DeviceMemory, Fault, Launch, Object, Objection, Observer, Region, RunOptions,
    SiteId, Start, Target,
};
use explain::Process;
use explain::draft::Locator;
use explain::launched::Launched;
use explain::source::{Expr, Node};
use model::{HostCall, HostStack};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

/// With more, an allocation is an array whose elements or rows are passed one by one.
const MOST_PARTS: usize = 1024;
/// The launches from one place whose reach is measured. Later ones with the same arguments are taken to repeat them.
const MOST_MEASURED: u32 = 32;

/// Where a pointer was passed.
#[derive(Clone)]
enum Passing {
    /// With its offset in the arguments.
    Launch(HostCall, Arc<Launch>, u32),
    /// With its position, if that is known.
    Call(HostCall, Option<usize>),
}

/// What is known of a crossing.
struct Evidence {
    witness: Witness,
    is_sized: bool,
    /// Its launch has been looked into.
    is_drafted: bool,
    held: Option<Arc<Held>>,
    reader: Option<HostCall>,
}

/// What one piece of code does through one argument: the object, the argument's offset, whether it writes, and the code.
type Key = (u64, Option<u32>, bool, u64);

#[derive(Clone)]
struct Reach {
    span: Range<u64>,
    /// By the start of a part.
    witnesses: BTreeMap<u64, Witness>,
}

type Reaches = BTreeMap<Key, Reach>;

/// What a launch does in carved memory. `None` if that was not measured.
pub struct Observed(Option<Arc<Reaches>>);

#[derive(Default)]
pub struct Allocations {
    /// By object.
    ledgers: FxHashMap<u64, Ledger<Passing, Evidence>>,
    /// By the launch's fingerprint, and the number of parts that were known.
    measured: FxHashMap<(u64, usize), Arc<Reaches>>,
    counts: FxHashMap<HostCall, u32>,
    /// The findings that have been written, by the place of the launch and the code in it.
    drafts: FxHashMap<(HostCall, u64), Option<Arc<Held>>>,
}

struct Meter<'a> {
    launch: &'a Launch,
    /// By object: where its parts start, and the arguments that point into it.
    objects: &'a FxHashMap<u64, (Vec<u64>, Vec<u32>)>,
    roots: &'a FxHashMap<SiteId, Vec<u32>>,
    block: u64,
    by_site: FxHashMap<(SiteId, u64, AccessKind), Reach>,
}

impl Observer for Meter<'_> {
    fn enter(&mut self, block: BlockId) {
        self.block = block.index;
    }

    fn access(&mut self, access: &Access, _: &mut Vec<Objection>) {
        let Region::Global(object) = access.region else { return };
        let (Some((starts, _)), span) = (self.objects.get(&object.id()), access.pattern.span()) else { return };
        let new = || Reach { span: span.clone(), witnesses: BTreeMap::new() };
        let reach = self.by_site.entry((access.site, object.id(), access.kind)).or_insert_with(new);
        reach.span = reach.span.start.min(span.start)..reach.span.end.max(span.end);
        for &start in
            starts[starts.partition_point(|&own| own < span.start)..].iter().take_while(|&&own| own < span.end)
        {
            if !reach.witnesses.contains_key(&start) {
                reach.witnesses.extend(Witness::find(access, self.block, start).map(|witness| (start, witness)));
            }
        }
    }

    fn waives_reads(&mut self, object: &Object, _: SiteId) -> bool {
        !self.objects.contains_key(&object.id())
    }
}

impl Meter<'_> {
    fn add_to(self, reaches: &mut Reaches) {
        for ((site, object, kind), reach) in self.by_site {
            let roots =
                self.roots.get(&site).into_iter().flatten().filter(|root| self.objects[&object].1.contains(root));
            let (argument, code) = (explain::source::only(roots).copied(), code_of(&self.launch.kernel, site));
            for writes in [false, true]
                .into_iter()
                .filter(|&writes| kind != [AccessKind::Write, AccessKind::Read][usize::from(writes)])
            {
                let all = reaches.entry((object, argument, writes, code)).or_insert_with(|| reach.clone());
                all.span = all.span.start.min(reach.span.start)..all.span.end.max(reach.span.end);
                for (start, witness) in &reach.witnesses {
                    let known = all.witnesses.entry(*start).or_insert(*witness);
                    *known = std::cmp::min_by_key(*known, *witness, |own| (own.thread, own.site));
                }
            }
        }
    }
}

/// The arguments that point into memory: the offset of each, its object, and where in that.
fn pointers<'a>(launch: &'a Launch, memory: &'a DeviceMemory) -> impl Iterator<Item = (u32, &'a Arc<Object>, u64)> {
    launch.arguments.as_chunks().0.iter().zip((0..).step_by(8)).filter_map(|(word, offset)| {
        let object = memory.lookup(u64::from_le_bytes(*word)).filter(|object| !object.is_freed())?;
        Some((offset, object, u64::from_le_bytes(*word).checked_sub(object.base()).filter(|&at| at < object.size())?))
    })
}

fn is_given(launch: &Launch, bytes: u64, element: u32) -> bool {
    let is_it = |word: &[u8; 4]| u64::from(u32::from_le_bytes(*word)) * u64::from(element) == bytes;
    bytes > element.into() && launch.arguments.as_chunks().0.iter().any(is_it)
}

impl Passing {
    fn name(&self, locator: Locator, process: &dyn Process, whole: Option<&str>) -> Name {
        let expr: Option<Expr> = match self {
            Passing::Launch(call, launch, offset) => {
                let launched = Launched::new(locator, launch, call, process, None);
                let is_pointer = |&position: &usize| launched.arguments.bits(position).is_some();
                launched
                    .arguments
                    .position_at(*offset)
                    .filter(is_pointer)
                    .and_then(|position| launched.passed(position))
                    .cloned()
            }
            Passing::Call(call, position) => {
                position.and_then(|position| locator.frames(call).argument(position).cloned())
            }
        };
        let Some(expr) = expr.as_ref().map(Expr::without_casts) else { return Name::default() };
        let (text, place) = (expr.span.text(), Some(explain::host::value_origin(expr).location()));
        let is_variable = matches!(expr.node, Node::Name(_) | Node::Member(..));
        Name { is_whole: whole == Some(&text), text: Some(text), is_variable, place, site: None }
    }
}

impl Allocations {
    /// A script's views have lengths of their own, and may overlap at will.
    pub fn concerns(&self, launch: &Launch, call: &HostCall, memory: &DeviceMemory) -> bool {
        let is_carved = |(_, object, at): (u32, &Arc<Object>, u64)| at > 0 || self.ledgers.contains_key(&object.id());
        matches!(call.stack, HostStack::Native(_)) && launch.views.is_empty() && pointers(launch, memory).any(is_carved)
    }

    /// Called before the launch runs.
    pub fn observe(
        &mut self,
        launch: &Launch,
        call: &HostCall,
        (memory, seed): (&mut DeviceMemory, u64),
        control: &Control,
    ) -> Observed {
        let (shared, mut objects) = (Arc::new(launch.clone()), FxHashMap::<u64, (Vec<u64>, Vec<u32>)>::default());
        pointers(launch, memory)
            .filter(|(.., at)| *at > 0)
            .for_each(|(_, object, _)| _ = self.ledgers.entry(object.id()).or_default());
        for (offset, object, at) in pointers(launch, memory) {
            let Some(ledger) = self.ledgers.get_mut(&object.id()).filter(|own| own.parts.len() < MOST_PARTS) else {
                continue;
            };
            let (role, passing) = (FxBuildHasher.hash_one((address(&launch.kernel), offset)), || {
                Passing::Launch(call.clone(), shared.clone(), offset)
            });
            ledger.declare((at, 0), role, passing);
            objects.entry(object.id()).or_default().1.push(offset);
        }
        objects
            .iter_mut()
            .for_each(|(id, (starts, _))| starts.extend(self.ledgers[id].parts.keys().map(|part| part.0)));
        let key = (fingerprint(launch), objects.values().map(|(starts, _)| starts.len()).sum());
        let count = self.counts.entry(call.clone()).or_default();
        if self.measured.contains_key(&key)
            || *count >= MOST_MEASURED
            || objects.is_empty()
            || launch.kernel.waits_for_other_blocks()
        {
            return Observed(self.measured.get(&key).cloned());
        }
        *count += 1;
        let (roots, options) =
            (&launch.kernel.arguments_behind_sites(), RunOptions { journal: true, seed, ..RunOptions::default() });
        let (outcome, meters) = memory.rehearse(Start::Now, |memory| {
            emulator::run(launch, memory, options, control, &|work| {
                let mut meter = Meter { launch, objects: &objects, roots, block: 0, by_site: FxHashMap::default() };
                work(&mut [&mut meter]);
                meter
            })
        });
        let mut reaches = Reaches::new();
        meters.into_iter().for_each(|meter| meter.add_to(&mut reaches));
        let is_sound = outcome.stopped.is_none() && outcome.faults.is_empty();
        Observed(is_sound.then(|| self.measured.entry(key).or_insert(Arc::new(reaches)).clone()))
    }

    /// Called when the launch has run. Gives the objects in which it has made new crossings.
    pub fn note_launch(
        &mut self,
        Observed(reaches): &Observed,
        launch: &Launch,
        call: &HostCall,
        memory: &DeviceMemory,
    ) -> Vec<Arc<Object>> {
        let starts: FxHashMap<u32, u64> = pointers(launch, memory).map(|(offset, _, at)| (offset, at)).collect();
        let Some(reaches) = reaches else {
            pointers(launch, memory)
                .for_each(|(_, object, _)| _ = self.ledgers.get_mut(&object.id()).map(Ledger::lose_track));
            return Vec::new();
        };
        // The later parts come first, so that what this launch writes through them counts as their data.
        let mut touches: Vec<_> = reaches.iter().collect();
        touches.sort_by_key(|((_, argument, writes, _), _)| {
            (std::cmp::Reverse(argument.and_then(|own| starts.get(&own))), *writes)
        });
        for (&(object, argument, writes, code), reach) in touches {
            let Some(ledger) = self.ledgers.get_mut(&object) else { continue };
            let part = argument.and_then(|own| Some((*starts.get(&own)?, 0)));
            ledger.note(&Touch { part, code, writes, span: reach.span.clone() }, |byte| {
                let witness = *reach.witnesses.get(&byte)?;
                let is_sized =
                    part.is_some_and(|(start, _)| is_given(launch, byte.saturating_sub(start), witness.size));
                Some(Some(Evidence { witness, is_sized, is_drafted: false, held: None, reader: None }))
            });
            note_readers(ledger, call);
        }
        let has_news = |object: &&Arc<Object>| {
            self.ledgers
                .get(&object.id())
                .is_some_and(|ledger| ledger.crossings.iter().any(|own| !own.witness.is_drafted))
        };
        pointers(launch, memory).map(|(_, object, _)| object).filter(has_news).cloned().collect()
    }

    /// A copy, a memset or a library's call has touched `ranges` of an object.
    pub fn note_call(&mut self, object: &Object, ranges: &[Range<u64>], writes: bool, call: &HostCall) {
        let Some(span) = ranges.first().zip(ranges.last()).map(|(first, last)| first.start..last.end) else { return };
        if span.start == 0 && !self.ledgers.contains_key(&object.id()) || !matches!(call.stack, HostStack::Native(_)) {
            return;
        }
        let ledger = self.ledgers.entry(object.id()).or_default();
        let part = (ledger.parts.len() < MOST_PARTS).then_some((span.start, 0));
        let position = (call.api.contains("Memcpy") || call.api.contains("Memset")).then_some(usize::from(!writes));
        // A copy says nothing of what a part is for, so each has a role of its own.
        part.inspect(|&id| _ = ledger.declare(id, id.0, || Passing::Call(call.clone(), position)));
        let covers =
            |byte: u64| ranges.get(ranges.partition_point(|own| own.end <= byte)).is_some_and(|own| own.start <= byte);
        // How far a call reaches is no evidence of how far a kernel meant to.
        let only_own = part.filter(|_| writes || ledger.crossings.iter().all(|own| Some(own.from) != part));
        ledger.note(&Touch { part: only_own, code: 0, writes, span }, |byte| covers(byte).then_some(None));
        let taken = ledger.crossings.iter_mut().filter(|own| !writes && own.witness.is_sized && covers(own.into.0));
        taken.for_each(|own| own.is_needed = true);
        note_readers(ledger, call);
    }

    /// Has `draft` write a finding for each new crossing that looks like a mistake so far. Its launch has just run.
    pub fn draft_crossings(
        &mut self,
        object: &Arc<Object>,
        (locator, context): (Locator, &explain::LaunchContext),
        mut draft: impl FnMut(&Fault) -> Option<Held>,
    ) {
        let Some(ledger) = self.ledgers.get_mut(&object.id()) else { return };
        for index in 0..ledger.crossings.len() {
            let crossing = &ledger.crossings[index];
            if !crossing.witness.is_drafted && ledger.is_suspect(crossing, crossing.witness.is_sized) {
                let key = (context.call.clone(), code_of(&context.launch.kernel, crossing.witness.witness.site));
                let new = || draft(&fault_of(ledger, crossing, object.clone(), locator, context.process)).map(Arc::new);
                ledger.crossings[index].witness.held = self.drafts.entry(key).or_insert_with(new).clone();
            }
            ledger.crossings[index].witness.is_drafted = true;
        }
    }

    /// The findings that now stand, each with the call that read what was overwritten. An overwritten part that has not
    /// been read yet stays in doubt.
    pub fn judge(&mut self) -> Vec<(Arc<Held>, Option<HostCall>)> {
        let mut ids: Vec<u64> =
            self.ledgers.iter().filter(|(_, own)| !own.crossings.is_empty()).map(|(id, _)| *id).collect();
        ids.sort_unstable();
        let mut found = Vec::new();
        for id in ids {
            let Some(ledger) = self.ledgers.get_mut(&id) else { continue };
            let stands = |own: &&Crossing<Evidence>| {
                (own.is_needed || !own.writes) && ledger.is_suspect(own, own.witness.is_sized)
            };
            let mut standing: Vec<_> =
                ledger.crossings.iter().filter(stands).filter(|own| own.witness.held.is_some()).collect();
            // One overrun may cross several parts, and both read and write.
            standing.sort_by_key(|own| (own.from, !own.writes, own.into));
            standing.dedup_by_key(|own| own.from);
            found.extend(
                standing.iter().filter_map(|own| Some((own.witness.held.clone()?, own.witness.reader.clone()))),
            );
            ledger.crossings.retain(|own| own.writes && !own.is_needed && own.witness.held.is_some());
        }
        found
    }

    pub fn forget(&mut self, object: &Object) {
        self.ledgers.remove(&object.id());
    }
}

fn note_readers(ledger: &mut Ledger<Passing, Evidence>, call: &HostCall) {
    let read = ledger.crossings.iter_mut().filter(|own| own.is_needed && own.writes);
    read.for_each(|own| _ = own.witness.reader.get_or_insert_with(|| call.clone()));
}

fn fault_of(
    ledger: &Ledger<Passing, Evidence>,
    crossing: &Crossing<Evidence>,
    object: Arc<Object>,
    locator: Locator,
    process: &dyn Process,
) -> Fault {
    let allocated = process.allocation(object.base()).and_then(|own| own.allocated);
    let whole = allocated.and_then(|call| explain::host::allocation_name(&locator.frames(&call)));
    let overrun = Overrun {
        bounds: crossing.from.0..crossing.into.0,
        end: crossing.end,
        names: [crossing.from, crossing.into].map(|id| ledger.parts[&id].name.name(locator, process, whole.as_deref())),
        is_sized: crossing.witness.is_sized,
        matters: true,
        was_overwritten: ledger.parts[&crossing.from].written_end > crossing.into.0,
        is_raced: false,
    };
    crossing.witness.witness.fault(Target::Object(object), overrun)
}
