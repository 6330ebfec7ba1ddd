//! From what the driver and the checks saw to findings. This file has the host's side.

mod faults;
mod mirror;

use crate::allocations::Origin;
use crate::contexts::Context;
use crate::driver::{Answer, Unrestricted, cu, current_context, in_context};
use crate::modules::{Kernel, is_foreign};
use crate::peek;
use crate::state::State;
use checks::Explainer;
use instrument::device::FirstNan;
use model::{HostBlock, HostCall, HostFault, HostFaultKind, HostStack, MemoryKind, Pointer};
use report::{Cause, Incomplete, Kind, Reporter};
use runtime::{Status, Twins};
use rustc_hash::FxHashSet;
use std::sync::atomic::Ordering::Relaxed;

/// No memory is mapped this close to zero.
const NULL_ZONE: u64 = 1 << 16;

pub struct Findings {
    pub reporter: &'static Reporter,
    pub explainer: Explainer,
    twins: Twins,
    knows_own_sources: bool,
    gaps: FxHashSet<String>,
}

impl Findings {
    pub fn new(reporter: &'static Reporter) -> Self {
        let (explainer, twins, gaps) = Default::default();
        Findings { reporter, explainer, twins, knows_own_sources: false, gaps }
    }

    /// The runtime loads a module when it is first used, which may be after a mistake in the same source file.
    fn introduce_sources(&mut self) {
        if !std::mem::replace(&mut self.knows_own_sources, true) {
            let executable = std::fs::read(process::objects::OWN_PATH).unwrap_or_default();
            let fatbins = ptx::fatbin::in_elf(&executable).unwrap_or_default();
            let texts = fatbins.into_iter().flat_map(|fatbin| ptx::fatbin::best_ptx(fatbin, 0).unwrap_or_default());
            texts.filter_map(|text| ptx::parse(&text).ok()).for_each(|unit| self.explainer.add_ptx(&unit));
        }
    }

    fn host_fault(&mut self, fault: &HostFault) {
        self.introduce_sources();
        self.explainer.host_fault(self.reporter, fault, None);
    }

    pub fn shadowed_symbols(&mut self, kernel: &Kernel, call: &HostCall) {
        let module = &kernel.module.whole().unwrap_or_else(|| kernel.module.clone());
        let mut names = module.checked.globals.iter().map(|&index| &module.checked.variables[index].name);
        // The compiler's and the toolkit's own variables are not worth reading the source for.
        let is_users =
            |name: &String| !name.starts_with('$') && !name.starts_with("__") && !name.contains("_INTERNAL_");
        if self.reporter.wants(Kind::ShadowedSymbol)
            && names.any(is_users)
            && let Some(kernel) = mirror::emulated(kernel, &mut emulator::DeviceMemory::new())
        {
            self.explainer.shadowed_symbols(self.reporter, &kernel, call);
        }
    }
}

/// Whether a library made the call for its own purposes. Libraries probe for errors, and keep memory to the end.
fn is_librarys(call: &HostCall) -> bool {
    let HostStack::Native(frames) = &call.stack else { return true };
    calling_file(frames).is_some_and(|file| is_foreign(&file))
}

/// The executable or library that called CUDA.
pub fn calling_file(frames: &[u64]) -> Option<String> {
    let own = peek::file_at(is_librarys as fn(&HostCall) -> bool as usize as u64);
    let mut files = frames.iter().filter_map(|&frame| peek::file_at(frame));
    files.find(|file| Some(file) != own.as_ref() && !file.contains("libcudart."))
}

impl State {
    pub fn incomplete(&mut self, incomplete: Incomplete) {
        if self.findings.gaps.insert(incomplete.message.clone()) {
            self.findings.reporter.incomplete(incomplete);
        }
    }

    pub fn blind_spot(&mut self, what: String) {
        if self.findings.gaps.insert(what.clone()) {
            self.findings.reporter.send(report::Event::BlindSpot(what));
        }
    }

    /// The GPU is using memory that it shares with the host, and [`crate::watch`] does not cover that.
    pub fn name_unwatched_host(&mut self) {
        if self.findings.reporter.wants(Kind::StreamRace) {
            let what =
                "whether the host touches managed or pinned memory while the GPU uses it; the emulator checks that";
            self.blind_spot(what.into());
        }
    }

    /// Fails a launch that follows a fault, as a GPU would.
    pub fn admit_launch(&mut self, skipped: impl FnOnce(&mut Self) -> Incomplete) -> Answer {
        self.sticky().inspect_err(|_| {
            self.lose_track();
            let skipped = skipped(self);
            if self.findings.gaps.insert(skipped.message.clone()) {
                self.findings.reporter.send(report::Event::Masked(skipped));
            }
        })
    }

    /// Reports the faults of the current context if it has any, which it learns without a call to the driver.
    pub fn sticky(&mut self) -> Answer {
        let current = current_context();
        if self.contexts.get(&current).is_some_and(|context| context.sticky.is_none() && context.alarm().is_raised()) {
            self.collect(current);
        }
        self.contexts.get(&current).and_then(|context| context.sticky).map_or(Ok(()), Err)
    }

    pub fn wait_and_collect(&mut self, context: u64) {
        if self.contexts.contains_key(&context) {
            let _unrestricted = Unrestricted::new();
            let waited = in_context(context, || cu!(cuCtxSynchronize()).and(self.sticky()));
            waited.err().into_iter().for_each(|status| self.note_stop(context, status));
        }
        self.catch_up(false);
    }

    pub fn collect_everywhere(&mut self, is_ending: bool) {
        for context in Vec::from_iter(self.contexts.keys().copied()) {
            self.wait_and_collect(context);
            if is_ending {
                self.tell_of_first_nan(context);
            }
        }
        self.settle();
    }

    /// Only a replay can tell where a NaN began, and whether it matters.
    pub fn tell_of_first_nan(&mut self, context: u64) {
        let first = in_context(context, || Ok(self.contexts.get(&context).and_then(Context::first_nan)));
        let Ok(Some(FirstNan { site, launch: number })) = first else { return };
        if self.replays().is_none_or(|replays| replays.has_replayed(number)) {
            return;
        }
        let settings = self.findings.reporter.settings();
        let by = self.launches.by_number.get(&number).map_or("a kernel".to_owned(), |launch| {
            let place = launch
                .kernel
                .module
                .line_of(site)
                .map(|(file, line)| format!(" at {}:{line}", settings.display_path(file)));
            format!("`{}`{}", launch.kernel.spoken_name, place.unwrap_or_default())
        });
        self.findings.reporter.send(report::Event::BlindSpot(format!(
            "the origin of the first NaN, which {by} stored in launch {number}; run again with `--replay-around {number}`"
        )));
    }

    /// Notes that the host has waited for the GPU, and that the faults so far have been reported.
    pub fn settle(&self) {
        self.findings.reporter.existing_pulse().inspect(|pulse| pulse.busy.store(false, Relaxed));
    }

    /// Notes that the GPU itself stopped a kernel, if that is what `status` says.
    pub(super) fn note_stop(&mut self, context: u64, status: Status) {
        let is_explained = self.contexts.get_mut(&context).is_some_and(|context| {
            let screen = context.index_screen.as_mut().filter(|_| status == Status::ASSERT);
            context.sticky.is_some() || screen.is_some_and(|own| own.explain(|bad| self.findings.host_fault(bad)))
        });
        if is_fatal(status) && !is_explained {
            let message =
                format!("the GPU stopped a kernel with {} at something that is not checked there", status.name());
            self.incomplete(
                Incomplete::new(Cause::Unsupported, message)
                    .remedy("check this program on the CPU, without `--device gpu`"),
            );
        }
    }

    /// Reports a call that fails with `status`, and gives the status to answer it with.
    pub fn blame_call(&mut self, call: HostCall, status: Status, kind: HostFaultKind) -> Status {
        let current = current_context();
        // What the call would have written is no further mistake.
        self.lose_track();
        if is_fatal(status) {
            self.note_stop(current, status);
            return status;
        }
        let is_failed_call = matches!(kind, HostFaultKind::FailedCall { .. });
        if is_librarys(&call) && is_failed_call {
            return status;
        }
        // An earlier kernel's fault comes first, and may be why this call went wrong. A failed call may be in a
        // capture or a probe, where waiting would disturb the program.
        if !is_failed_call {
            self.wait_and_collect(current);
        }
        if let Some(sticky) = self.contexts.get(&current).and_then(|context| context.sticky) {
            return sticky;
        }
        self.findings.host_fault(&HostFault { call, kind, status: status.0 });
        status
    }

    /// What an address is. This is quick enough for every copy.
    pub fn describe(&self, address: u64) -> Pointer {
        match self.allocations.near(address) {
            _ if address < NULL_ZONE => Pointer::Null,
            Some(held) => {
                Pointer::Known { allocation: held.allocation.clone(), offset: (address - held.allocation.base) as i64 }
            }
            None if peek::is_readable(address) => {
                let block = process::blocks::or_variable(address);
                let block = block.map(|it| HostBlock {
                    base: it.base,
                    size: it.size,
                    allocated: it.stack.map(HostStack::Native),
                });
                Pointer::Host { address, block }
            }
            None => Pointer::Wild(address),
        }
    }

    /// The PTX name of the variable whose stand-in in the executable holds `address`.
    fn variable_behind(&self, address: u64) -> Option<String> {
        let name = checks::kernel_name(&process::variables::name_at(address)?);
        let mut variables = self.allocations.all().filter(|held| matches!(held.origin, Origin::Variable(_)));
        variables.find_map(|held| held.allocation.symbol.clone().filter(|symbol| checks::kernel_name(symbol) == name))
    }

    pub fn is_closed_to_host(&self, address: u64) -> bool {
        let is_shared = |kind| matches!(kind, MemoryKind::Managed | MemoryKind::Pinned);
        self.allocations.nearest(address).is_some_and(|held| !is_shared(held.allocation.kind))
    }

    pub fn host_touched(&mut self, address: u64, write: bool, stack: HostStack) {
        self.collect_everywhere(true);
        let Some(allocation) = self.allocations.nearest(address).map(|held| held.allocation.clone()) else { return };
        let offset = address.wrapping_sub(allocation.base) as i64;
        let kind = HostFaultKind::DevicePointerOnHost { allocation, offset, write: Some(write) };
        self.findings.host_fault(&HostFault { call: HostCall::new("", stack), kind, status: 0 });
    }

    /// The process is ending. One that gave up with a failure is not blamed for what it did not free.
    pub fn finish(&mut self, succeeded: bool) {
        let reporter = self.findings.reporter;
        self.catch_up(true);
        if succeeded && !reporter.is_derailed() && reporter.wants(Kind::Leak) {
            let owed = self.allocations.all().filter(|held| held.is_owed()).map(|held| &held.allocation);
            let leaks = runtime::leaks(owed.chain(&self.allocations.abandoned));
            leaks.iter().filter(|leak| !is_librarys(&leak.call)).for_each(|leak| self.findings.host_fault(leak));
        }
        self.settle();
    }
}

/// Whether the driver gives this status for every call after a kernel has gone wrong.
fn is_fatal(status: Status) -> bool {
    matches!(status.0, 700 | 702 | 710 | 714..=719)
}
