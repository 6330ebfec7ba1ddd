//! Hands facts to the explainer, which reports them.

use crate::Runtime;
use crate::memory::{Allocations, Origin};
use crate::module::Modules;
use crate::status::{Blame, Failure, Status};
use checks::{BlindSpot, Explainer};
use emulator::{DeviceMemory, Kernel, Object};
use model::{Allocation, HostCall, HostFault, HostFaultKind, HostStack};
use report::{Event, Incomplete, Kind, Reporter};
use rustc_hash::{FxHashMap, FxHashSet};

use std::sync::Arc;

pub struct Findings {
    pub reporter: Arc<Reporter>,
    pub explainer: Explainer,
    races: FxHashSet<(HostCall, HostCall)>,
    /// The copies that have been looked at for their length.
    pub doubted_copies: FxHashSet<HostCall>,
    gaps: FxHashSet<String>,
    remarks: FxHashSet<&'static str>,
    /// cuwhy has refused a call, which might have written memory.
    has_refused: bool,
}

impl Findings {
    pub fn new(reporter: Arc<Reporter>) -> Self {
        let (explainer, races, doubted_copies, gaps, remarks, has_refused) = Default::default();
        Findings { reporter, explainer, races, doubted_copies, gaps, remarks, has_refused }
    }

    pub fn report_gap_once(&mut self, incomplete: Incomplete) {
        if self.gaps.insert(incomplete.message.clone()) {
            self.reporter.incomplete(incomplete);
        }
    }

    pub fn remark_once(&mut self, text: &'static str, event: fn(String) -> Event) {
        if self.remarks.insert(text) {
            self.reporter.send(event(text.into()));
        }
    }

    /// Notes that a fault keeps something from being checked.
    pub fn mask(&mut self, incomplete: Incomplete) {
        if self.gaps.insert(incomplete.message.clone()) {
            self.reporter.send(Event::Masked(incomplete));
        }
    }

    /// Memory that a refused call or launch was to write is unwritten through no fault of the program.
    pub fn reports_unwritten(&self) -> bool {
        !self.has_refused && self.reporter.wants(Kind::Uninitialized)
    }

    /// Two calls race once, whichever comes first. All of the host's early accesses to a call's bytes are one race.
    pub fn is_new_race(&mut self, earlier: &HostCall, later: &HostCall) -> bool {
        let later = if later.api.is_empty() { HostCall::default() } else { later.clone() };
        self.races.insert((earlier.clone(), later.clone())) | self.races.insert((later, earlier.clone()))
    }
}

/// The parts of the runtime that an explanation may ask about.
pub struct Records<'a> {
    pub allocations: &'a Allocations,
    pub modules: &'a Modules,
    pub regions: &'a crate::regions::Regions,
    pub reporter: &'a Reporter,
    pub host: &'a dyn crate::Host,
}

/// An allocation as a finding shows it.
pub(crate) fn with_variable(allocation: &Allocation, host: &dyn crate::Host) -> Allocation {
    Allocation { variable: host.variable_in(allocation.base, allocation.size).map(Box::new), ..allocation.clone() }
}

impl checks::Process for Records<'_> {
    fn allocation(&self, base: u64) -> Option<Allocation> {
        let record = self.allocations.records.get(&base);
        record
            .map(|record| with_variable(&record.allocation, self.host))
            .or_else(|| self.allocations.graves.allocation(base))
    }

    fn variable_behind(&self, address: u64) -> Option<String> {
        self.modules.variable_behind(address)
    }

    fn tensor_map_origin(&self, number: u64) -> Option<HostCall> {
        self.allocations.tensor_map_origins.iter().find(|(_, own)| **own == number).map(|(call, _)| call.clone())
    }

    fn region(&self, address: u64) -> Option<model::Region> {
        self.regions.holding(address).cloned()
    }

    fn debug_twin(&self, kernel: &Arc<Kernel>, memory: &mut DeviceMemory) -> Option<Arc<Kernel>> {
        self.modules.twins.kernel(kernel, self.reporter.settings(), memory)
    }
}

/// One fault for each call that made any of these allocations, in the order in which they come.
pub fn leaks<'a>(live: impl Iterator<Item = &'a Allocation>) -> Vec<HostFault> {
    let mut places = FxHashMap::default();
    let mut leaks: Vec<HostFault> = Vec::new();
    for allocation in live {
        let Some(call) = &allocation.allocated else { continue };
        let index = *places.entry(call).or_insert_with(|| {
            let kind = HostFaultKind::Leak { first: allocation.clone(), count: 0, bytes: 0 };
            leaks.push(HostFault { call: call.clone(), kind, status: 0 });
            leaks.len() - 1
        });
        if let HostFaultKind::Leak { count, bytes, .. } = &mut leaks[index].kind {
            *count += 1;
            *bytes += allocation.size;
        }
    }
    leaks
}

impl Runtime {
    /// Reports the failure of the call in progress, and gives its status.
    pub fn conclude(&mut self, failure: Failure) -> Status {
        let call = self.call();
        self.blame(failure, call)
    }

    pub(crate) fn blame(&mut self, failure: Failure, call: HostCall) -> Status {
        match *failure.blame {
            Blame::Nobody => {}
            Blame::Program(kind) => _ = self.send(&HostFault { call, kind, status: failure.status.0 }),
            Blame::DevicePointer { address, write } => _ = self.host_touched(address, Some(write), call.stack),
            Blame::Cuwhy(incomplete) => {
                self.findings.has_refused |= failure.status != Status::SUCCESS;
                if self.findings.gaps.insert(incomplete.message.clone()) {
                    self.introduce_sources();
                    let location = self.findings.explainer.locate(&call.stack);
                    self.findings.reporter.incomplete(incomplete.at(location));
                }
            }
        }
        failure.status
    }

    pub(crate) fn note_blind_spot(&mut self, spot: BlindSpot) {
        if self.findings.reporter.settings().checks.contains(spot.check()) {
            self.findings.remark_once(spot.wording(), Event::BlindSpot);
        }
    }

    /// The call in progress comes after the runtime has shut down, as one in a global's destructor does. Tidying up that
    /// late is harmless unless the program gives up over the error.
    pub fn late_call(&mut self, only_tidies: bool) -> Failure {
        let status = Status::UNLOADING;
        let kind = HostFaultKind::LateCall { error: status.name(), only_tidies };
        if !only_tidies {
            return status.blaming(kind);
        }
        let fault = HostFault { call: self.call(), kind, status: status.0 };
        self.findings.explainer.late_call(&self.findings.reporter, fault);
        status.quietly()
    }

    /// Reports host code that faulted on `address`, if that is in device memory, or is freed or beside memory of both sides.
    pub fn host_touched(&mut self, address: u64, write: Option<bool>, stack: HostStack) -> bool {
        let Some(object) = self.memory.find(address) else { return false };
        let allocation = self.allocations.record(&object).allocation.clone();
        let offset = address.wrapping_sub(object.base()) as i64;
        let kind = match object.is_host_visible() && !object.is_freed() {
            true if (0..object.size() as i64).contains(&offset) => return false,
            true => HostFaultKind::HostOverrun { allocation, reach: offset..offset + 1, write },
            false => HostFaultKind::DevicePointerOnHost { allocation, offset, write },
        };
        self.report(HostCall::new("", stack), kind);
        true
    }

    /// Whether `address` is just outside live memory of both sides. A host that has a GPU seldom crashes there.
    pub fn is_beside_shared_memory(&self, address: u64) -> bool {
        self.memory.find(address).is_some_and(|object| object.is_host_visible() && !object.is_freed())
    }

    /// Reports what the host has written past the end of pinned or managed memory, where no page boundary stopped it.
    pub(crate) fn report_overrun(&mut self, object: &Arc<Object>) {
        let record = self.allocations.record(object);
        let is_shared = object.is_host_visible() && !object.is_freed() && record.origin != Origin::Registered;
        if let Some(call) = record.allocation.allocated.clone().filter(|_| is_shared && !record.is_overrun)
            && let Some(reach) = self.host.overrun(object)
        {
            record.is_overrun = true;
            let (allocation, reach) = (record.allocation.clone(), reach.start as i64..reach.end as i64);
            self.report(call, HostFaultKind::HostOverrun { allocation, reach, write: Some(true) });
        }
    }

    pub(crate) fn report_all_overruns(&mut self) {
        let objects = self.allocations.records.values().map(|record| &record.object);
        let mut shared: Vec<_> =
            objects.filter(|object| object.is_host_visible() && !object.is_freed()).cloned().collect();
        shared.sort_by_key(|object| object.id());
        shared.iter().for_each(|object| self.report_overrun(object));
    }

    /// Says whether the facts make a finding.
    pub(crate) fn report(&mut self, call: HostCall, kind: HostFaultKind) -> bool {
        self.send(&HostFault { call, kind, status: 0 })
    }

    fn send(&mut self, fault: &HostFault) -> bool {
        self.introduce_sources();
        let (reporter, memory) = (&self.findings.reporter, std::cell::RefCell::new(&mut self.memory));
        let process = Records {
            allocations: &self.allocations,
            modules: &self.modules,
            regions: &self.regions,
            reporter,
            host: self.host,
        };
        self.findings.explainer.host_fault(reporter, fault, Some((&process, &memory)))
    }

    pub(crate) fn report_leaks(&mut self) {
        let has_failed = self.devices.iter().any(|device| !matches!(device.health, crate::device::Health::Sound));
        if has_failed || self.findings.reporter.is_derailed() || !self.findings.reporter.wants(Kind::Leak) {
            return;
        }
        let mut live: Vec<_> = self.allocations.records.values().filter(|record| record.is_owed()).collect();
        live.sort_by_key(|record| record.object.id());
        leaks(live.iter().map(|record| &record.allocation)).iter().for_each(|leak| _ = self.send(leak));
        self.findings.explainer.heap_leaks(&self.findings.reporter, &self.memory.heap_blocks());
    }
}
