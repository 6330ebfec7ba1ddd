//! Turns faults into findings by their checks' rules, and sends each once.

use crate::{Rules, api, gaps, leak, numeric, race, uninit};
use emulator::{Fault, Kernel, Launch, Object, Stop};
use explain::call::Call;
use explain::chain::Lend;
use explain::draft::{Draft, Locator, SourceCache};
use explain::launched::Launched;
use explain::meeting::Meeting;
use explain::scene::Scene;
use explain::words::kernel_name;
use explain::{LaunchContext, Process, host};
use model::{HostCall, HostFault, HostFaultKind, HostStack};
use report::{ApiCall, Event, Finding, Kind, Location, Reporter, Role};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MOST_CALLERS: usize = 2;
const KEPT_FAILURES: usize = 64;

/// What makes two faults the same mistake: the kind, and the places involved.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Lines(Kind, Vec<Location>),
    /// For code without line information.
    Sites(Kind, String, emulator::SiteId),
    Call(Kind, HostCall),
}

/// A finding that has been written, and is sent only if what it is about comes to matter.
pub struct Held {
    key: Key,
    draft: Draft,
}

/// A fault that the user has heard of.
pub struct Told {
    pub fault: Fault,
    /// That of its finding, if it is the fault behind a new one.
    pub new_id: Option<u64>,
}

/// Writes and sends the findings of one process, each once.
#[derive(Default)]
pub struct Explainer {
    pub(crate) cache: SourceCache,
    pub(crate) rehearsals: crate::rehearsal::Rehearsals,
    pub(crate) parts: crate::memory::parts::Allocations,
    /// The id of the finding for each mistake.
    pub(crate) reported: FxHashMap<Key, u64>,
    pub(crate) foretold: crate::foretold::Foretold,
    /// See [`Explainer::late_call`].
    late_calls: FxHashMap<Key, Finding>,
}

const _: fn() = || {
    fn is_send<T: Send>() {}
    is_send::<Explainer>();
};

impl Explainer {
    /// Notes a unit's source files. They are searched for host code too, if the program has no line table.
    pub fn add_ptx(&mut self, unit: &ptx::Module) {
        let files = unit.files.values().filter(|path| host::is_user_file(path));
        self.cache.resolver.get_mut().add_device_files(files);
    }

    pub fn locator<'a>(&'a self, reporter: &'a Reporter) -> Locator<'a> {
        Locator { cache: &self.cache, settings: reporter.settings() }
    }

    /// Advice is for PyTorch from here on.
    pub fn speak_of_tensors(&mut self) {
        self.cache.has_tensors = true;
    }

    /// The innermost frame in the user's own code.
    pub fn locate(&mut self, stack: &HostStack) -> Option<Location> {
        self.cache.frames(&HostCall::new("", stack.clone())).location()
    }

    /// Reports the faults of a launch that has just run.
    pub fn kernel_faults(&mut self, reporter: &Reporter, faults: &[Fault], context: &LaunchContext) -> Vec<Told> {
        self.kernel_faults_with(reporter, faults, context, |_, _| {})
    }

    /// `amend` is given each new draft.
    pub(crate) fn kernel_faults_with(
        &mut self,
        reporter: &Reporter,
        faults: &[Fault],
        context: &LaunchContext,
        amend: impl Fn(&Fault, &mut Draft),
    ) -> Vec<Told> {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let mut drafts: Vec<(Vec<Key>, Draft, usize)> = Vec::new();
        let (mut repeated, mut told) = (Vec::new(), Vec::new());
        let launch = context.launch;
        let keyed: Vec<(&Fault, Key)> = faults
            .iter()
            .filter(|fault| {
                reporter.wants(owner_in_kernel(fault).1)
                    && !race::follows_from_overrun(locator, &launch.kernel, fault, faults)
                    && !numeric::follows_from_division(fault, faults)
                    && !api::follows_from_stop(fault, faults)
            })
            .map(|fault| (fault, key_in_kernel(locator, &launch.kernel, fault)))
            .collect();
        // The process may be killed while it explains, so the facts go first.
        let new: Vec<_> = keyed.iter().filter(|(_, key)| !self.reported.contains_key(key)).collect();
        let has_news = !new.is_empty();
        if has_news {
            reporter.provisional(new.iter().map(|(fault, _)| bare_facts(locator, fault, launch)));
        }
        for (fault, key) in keyed {
            if let Some(&id) = self.reported.get(&key) {
                repeated.push(id);
            } else if !drafts.iter().any(|(keys, ..)| keys.contains(&key)) {
                let foretold = self.foretold.draft(&key, fault).cloned();
                let Some(mut draft) = foretold.or_else(|| draft_in_kernel(locator, fault, context)) else { continue };
                amend(fault, &mut draft);
                match drafts.iter_mut().find(|(_, earlier, _)| earlier.has_same_mistake(&draft)) {
                    Some((keys, earlier, _)) => {
                        keys.push(key);
                        earlier.absorb(locator, draft);
                    }
                    None => drafts.push((vec![key], draft, told.len())),
                }
            }
            told.push(Told { fault: fault.clone(), new_id: None });
        }
        repeated.sort_unstable();
        repeated.dedup();
        repeated.into_iter().for_each(|id| reporter.send(Event::Repeat { id, times: 1 }));
        for (keys, draft, index) in drafts {
            let id = reporter.finding(draft.finish());
            self.reported.extend(keys.into_iter().map(|key| (key, id)));
            told[index].new_id = Some(id);
        }
        if has_news {
            reporter.provisional([]);
        }
        told
    }

    /// `None` if a closer look shows that it is no fault.
    pub fn hold_in_kernel(&self, reporter: &Reporter, fault: &Fault, context: LaunchContext) -> Option<Held> {
        hold(self.locator(reporter), fault, &context)
    }

    pub fn hold_on_host(&self, reporter: &Reporter, fault: &HostFault) -> Held {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        Held { key: key_on_host(locator, fault), draft: draft_on_host(locator, fault, None) }
    }

    /// Sends a held finding, with what its check says of the `sequel` by which it has come to matter.
    pub fn release(&mut self, reporter: &Reporter, held: &Held, sequel: Option<&HostFault>) {
        if let Some(&id) = self.reported.get(&held.key) {
            return reporter.send(Event::Repeat { id, times: 1 });
        }
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let mut draft = held.draft.clone();
        if let Some(sequel) = sequel {
            let call = Call { locator, api: sequel.call.api, frames: locator.frames(&sequel.call), device: None };
            owner_on_host(sequel).0.explain_on_host(&call, sequel, &mut draft);
        }
        self.reported.insert(held.key.clone(), reporter.finding(draft.finish()));
    }

    /// Says whether the facts make a finding. With `device`, the launches that led to it can be replayed.
    pub fn host_fault(
        &mut self,
        reporter: &Reporter,
        fault: &HostFault,
        device: Option<(&dyn Process, &dyn Lend)>,
    ) -> bool {
        // A failed allocation may explain a null pointer later.
        if let HostFaultKind::FailedCall { error, .. } = fault.kind
            && fault.call.api.to_lowercase().contains("alloc")
            && self.cache.failed_allocations.len() < KEPT_FAILURES
        {
            self.cache.failed_allocations.push((fault.call.clone(), error));
        }
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let is_padding = || {
            matches!(&fault.kind, HostFaultKind::UnwrittenCopy { allocation, unwritten, verdict, .. }
                if uninit::is_within_elements(locator, allocation, unwritten, *verdict))
        };
        if !reporter.wants(owner_on_host(fault).1) || is_padding() {
            return false;
        }
        let key = key_on_host(locator, fault);
        if let Some(&id) = self.reported.get(&key) {
            reporter.send(Event::Repeat { id, times: 1 });
            if let HostFaultKind::Leak { count, bytes, .. } = fault.kind {
                reporter.send(Event::Leaked { id, more: report::Leaked { bytes, allocations: count } });
            }
            return true;
        }
        let draft = draft_on_host(locator, fault, device);
        let is_fault = !draft.finding.message.is_empty();
        self.reported.extend(is_fault.then(|| (key, reporter.finding(draft.finish()))));
        is_fault
    }

    /// Reports a call that failed during the exit, unless [`Explainer::withdraw_late_calls`] follows.
    pub fn late_call(&mut self, reporter: &Reporter, fault: HostFault) {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let key = key_on_host(locator, &fault);
        if reporter.wants(owner_on_host(&fault).1) && !self.late_calls.contains_key(&key) {
            self.late_calls.insert(key, draft_on_host(locator, &fault, None).finish());
            reporter.provisional(self.late_calls.values().cloned());
        }
    }

    pub fn withdraw_late_calls(&mut self, reporter: &Reporter) {
        if !std::mem::take(&mut self.late_calls).is_empty() {
            reporter.provisional([]);
        }
    }

    /// Reports the blocks of the device heap that are still live, by the line that allocated them.
    pub fn heap_leaks(&mut self, reporter: &Reporter, blocks: &[Arc<Object>]) {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        for draft in leak::heap_leaks(locator, blocks).into_iter().filter(|_| reporter.wants(Kind::Leak)) {
            reporter.finding(draft.finish());
        }
    }

    /// Reports parameters that hide `__device__` variables, and such variables that `call` passes by value.
    pub fn shadowed_symbols(&mut self, reporter: &Reporter, kernel: &Arc<Kernel>, call: &HostCall) {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        let draft = reporter.wants(Kind::ShadowedSymbol).then(|| api::shadowed_symbols(locator, kernel, call));
        if let Some(finding) = draft.flatten().map(Draft::finish) {
            let key = Key::Lines(finding.kind, finding.location.iter().cloned().collect());
            self.reported.entry(key).or_insert_with(|| reporter.finding(finding));
        }
    }

    /// Reports that a launch was not checked to its end.
    pub fn stop(&mut self, reporter: &Reporter, stop: &Stop, launch: &Launch, call: &HostCall) {
        let locator = Locator { cache: &self.cache, settings: reporter.settings() };
        reporter.incomplete(gaps::stopped(locator, stop, launch, call));
    }
}

pub(crate) fn hold(locator: Locator, fault: &Fault, context: &LaunchContext) -> Option<Held> {
    let key = key_in_kernel(locator, &context.launch.kernel, fault);
    Some(Held { key, draft: draft_in_kernel(locator, fault, context)? })
}

fn owner(kind: impl Fn(&dyn Rules) -> Option<Kind>) -> (&'static dyn Rules, Kind) {
    crate::ALL.iter().find_map(|&check| Some((check, kind(check)?))).expect("every fault belongs to a check")
}

pub(crate) fn owner_in_kernel(fault: &Fault) -> (&'static dyn Rules, Kind) {
    owner(|check| check.kind_in_kernel(fault))
}

fn owner_on_host(fault: &HostFault) -> (&'static dyn Rules, Kind) {
    owner(|check| check.kind_on_host(fault))
}

pub(crate) fn key_in_kernel(locator: Locator, kernel: &Kernel, fault: &Fault) -> Key {
    let (_, kind) = owner_in_kernel(fault);
    let Some(place) = locator.place(kernel, &fault.stack) else {
        return Key::Sites(kind, kernel.name().to_owned(), fault.stack[0]);
    };
    let other = fault.other_access().and_then(|other| locator.place(kernel, &[other.site]));
    let mut lines: Vec<_> = [place].into_iter().chain(other).map(|place| place.location).collect();
    lines.sort();
    Key::Lines(kind, lines)
}

fn key_on_host(locator: Locator, fault: &HostFault) -> Key {
    let (_, kind) = owner_on_host(fault);
    let frames = locator.frames(&fault.call);
    let mut lines: Vec<_> = match &fault.kind {
        _ if frames.location().is_none() => return Key::Call(kind, fault.call.clone()),
        HostFaultKind::StreamRace { earlier, .. } => {
            frames.location().into_iter().chain(locator.frames(&earlier.call).location()).collect()
        }
        _ => frames.0.iter().map_while(|frame| frame.location.clone()).collect(),
    };
    lines.sort();
    Key::Lines(kind, lines)
}

/// What is known of a fault before any work is spent on it.
fn bare_facts(locator: Locator, fault: &Fault, launch: &Launch) -> Finding {
    let name = kernel_name(launch.kernel.name());
    let mut finding = Finding::new(owner_in_kernel(fault).1, format!("`{name}` has a fault of this kind"));
    finding.location = locator.place(&launch.kernel, &fault.stack).map(|place| place.location);
    finding.kernel = Some(name);
    finding.notes.push("the process ended before cuwhy could explain it".into());
    finding
}

/// `None` if its check gives it no headline, since the source shows that it is none.
pub(crate) fn draft_in_kernel(locator: Locator, fault: &Fault, context: &LaunchContext) -> Option<Draft> {
    let (check, kind) = owner_in_kernel(fault);
    let launched = Launched::new(locator, context.launch, context.call, context.process, context.memory);
    let meeting = Meeting::find(&launched, fault);
    let fault = meeting.as_ref().map_or_else(|| fault.clone(), |meeting| meeting.restate(fault));
    let scene = Scene::new(&launched, &fault, meeting.as_ref(), context);
    let mut draft = scene.draft(kind);
    check.explain_in_kernel(&scene, &mut draft);
    scene.close(&mut draft);
    Some(draft).filter(|draft| !draft.finding.message.is_empty())
}

fn draft_on_host(locator: Locator, fault: &HostFault, device: Option<(&dyn Process, &dyn Lend)>) -> Draft {
    let (check, kind) = owner_on_host(fault);
    let call = Call { locator, api: fault.call.api, frames: locator.frames(&fault.call), device };
    let mut draft = Draft::new(kind);
    draft.primary(&call.frames, "");
    if !call.api.is_empty() {
        draft.finding.call = Some(ApiCall { name: call.api.to_owned(), status: fault.status });
    }
    check.explain_on_host(&call, fault, &mut draft);
    for caller in call.frames.0.iter().skip(1).take(MOST_CALLERS) {
        draft.relate(Role::Called, &caller.location, "called from here");
    }
    if draft.finding.location.is_none() && call.frames.first().is_some() {
        draft.note(format!("this is{}", locator.whereabouts(&call.frames)));
        draft.help("compile with `-g` to see the lines of the host code");
    }
    draft
}
