//! Merges the events of all processes into one report, and shows each finding as it comes.

use crate::answers::Answers;
use crate::assemble::Assembler;
use crate::console::Console;
use crate::debug::{Happening, Tether};
use crate::inbox::Letter;
use crate::processes::Processes;
use crate::suppress::Suppressions;
use regex_lite::Regex;
use report::render::{Report, Terminal, UncheckedKernel, counted};
use report::{
    ApiErrors, Cause, Check, Event, Evidence, Finding, Incomplete, Kind, Location, Settings, Severity, SharedPulse,
};
use std::collections::{BTreeSet, HashMap};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

/// A launch's progress is shown once it has run for about this long.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);
/// A finding of a launch that runs on is shown after this long. Mostly the launch has ended by then.
const FORETOLD_AFTER: Duration = Duration::from_millis(500);

/// What the options, most of them compute-sanitizer's, change about the findings.
#[derive(Default)]
pub struct Policy {
    pub allows_no_cuda: bool,
    pub root_process_only: bool,
    /// If there are any, an executable's name must match one.
    pub process_names: Vec<Regex>,
    /// Leaks and failed calls are errors, even those that a correct program may have.
    pub strict: bool,
    /// The kinds whose warnings count as errors.
    pub denied: Vec<Kind>,
    pub hide_warnings: bool,
    /// Findings and answers go to the reports alone.
    pub is_quiet: bool,
    pub print_limit: Option<usize>,
    /// For `cuwhy fix`, which tests them.
    pub keeps_untested_fixes: bool,
}

#[derive(Clone, Copy)]
enum Slot {
    Reported(usize),
    Suppressed(usize),
}

pub struct Collector {
    pub report: Report,
    pub console: Console,
    pub settings: Settings,
    /// The process that cuwhy started.
    pub root: u32,
    pub processes: Processes,
    pub assembler: Assembler,
    pub tether: Option<Tether>,
    suppressions: Suppressions,
    policy: Policy,
    slots: HashMap<(u32, u64), Slot>,
    /// The errors that each process has run into since its last [`Event::Recap`].
    recent: HashMap<u32, BTreeSet<usize>>,
    /// The same for the entries of the report's answers.
    recent_answers: HashMap<u32, Vec<usize>>,
    answers: Answers,
    /// Checks that are off, but whose faults the program ran into.
    unasked: BTreeSet<Check>,
    notes: BTreeSet<String>,
    /// What faults have kept from being checked.
    masked: Vec<Incomplete>,
    /// Findings that were shown while their launch ran on.
    shown_early: Vec<Finding>,
    /// When progress was last looked at, and how many launches there had been by then.
    last_look: (Instant, u64),
}

pub fn nothing_attached() -> Incomplete {
    Incomplete::new(Cause::Setup, "no process used CUDA under cuwhy, so nothing was checked")
        .remedy("run cuwhy where the CUDA program runs, inside any container or ssh; or pass `--require-cuda-init no`")
}

impl Collector {
    pub fn new(
        command: Vec<String>,
        settings: Settings,
        suppressions: Suppressions,
        policy: Policy,
        console: Console,
    ) -> Self {
        Self {
            report: Report::new(settings.device, settings.checks, settings.seed, command),
            console,
            settings,
            root: 0,
            processes: Processes::default(),
            assembler: Assembler::default(),
            tether: None,
            masked: Vec::new(),
            shown_early: Vec::new(),
            last_look: (Instant::now(), 0),
            suppressions,
            policy,
            slots: HashMap::new(),
            recent: HashMap::new(),
            recent_answers: HashMap::new(),
            answers: Answers::default(),
            unasked: BTreeSet::new(),
            notes: BTreeSet::new(),
        }
    }

    pub fn lost_event(&mut self) {
        let message = "a message from the program did not reach cuwhy whole, so a finding may be lost";
        self.incomplete(Incomplete::new(Cause::Internal, message));
    }

    /// Shows what a long launch has found so far. The report gets it when the launch ends.
    fn show_foretold(&mut self) {
        let due = self.processes.foretold_at.iter().filter(|(_, since)| since.elapsed() >= FORETOLD_AFTER);
        for process in due.map(|(&process, _)| process).collect::<Vec<_>>() {
            self.processes.foretold_at.remove(&process);
            for finding in self.processes.provisional[&process].clone() {
                if let Some(finding) = self.adjusted(finding)
                    && !self.suppressions.covers(&finding, &self.settings.working_dir)
                    && !self.report.findings.iter().any(|earlier| earlier.is_same_mistake(&finding))
                    && self.show(process, &finding)
                {
                    self.console.remark("the launch runs on; Ctrl-C stops it");
                    self.shown_early.push(finding);
                }
            }
        }
    }

    pub fn show_progress(&mut self) {
        self.show_foretold();
        if self.console.interactive
            && self.settings.device == report::Device::Cpu
            && self.last_look.0.elapsed() >= PROGRESS_INTERVAL
        {
            let launches = self.processes.launches();
            self.console.progress(self.processes.running().filter(|_| launches == self.last_look.1));
            self.last_look = (Instant::now(), launches);
        }
    }

    pub fn letter(&mut self, letter: Letter) {
        let Letter { process, event, file, mut connection, .. } = letter;
        let is_heard = !self.policy.root_process_only || process == self.root;
        let Some(event) = event else { return self.lost_event() };
        if is_heard && !matches!(event, Event::Recap | Event::Note(_)) {
            self.processes.attach(process);
        }
        match event {
            Event::Assemble(request) => {
                if let Err(failure) = self.assembler.start(request, connection) {
                    self.incomplete(*failure);
                }
            }
            _ if !is_heard => {}
            Event::Attached => {}
            Event::Launch => {
                if let Some(tether) = &self.tether {
                    tether.tell(Happening::Launch(process, connection));
                }
            }
            Event::Pulse => match file.and_then(|file| SharedPulse::open(&file).ok()) {
                Some(pulse) => self.processes.add_pulse(process, pulse),
                None => self.lost_event(),
            },
            Event::Provisional(findings) => {
                self.processes.foretold_at.remove(&process);
                self.processes.provisional.insert(process, findings);
            }
            Event::Foretold(findings) => {
                self.processes.foretold_at.entry(process).or_insert_with(Instant::now);
                self.processes.provisional.insert(process, findings);
            }
            Event::Finding { id, finding } => {
                if let Some(slot) = self.finding(process, *finding) {
                    self.slots.insert((process, id), slot);
                    self.note_recent(process, id);
                    if let (Some(tether), Slot::Reported(index)) = (&self.tether, slot) {
                        let Finding { kind, severity, message, .. } = &self.report.findings[index];
                        let (headline, is_error) = (format!("{kind}: {message}"), *severity == Severity::Error);
                        tether.tell(Happening::Finding { process, id, headline, is_error });
                    }
                }
            }
            Event::Repeat { id, times } => match self.slots.get(&(process, id)) {
                Some(&Slot::Reported(index)) => {
                    self.report.findings[index].count += times;
                    self.note_recent(process, id);
                }
                Some(&Slot::Suppressed(index)) => self.report.suppressed[index].count += times,
                None => {}
            },
            Event::Leaked { id, more } => {
                if let Some(&Slot::Reported(index)) = self.slots.get(&(process, id)) {
                    let leaked = &mut self.report.findings[index].leaked;
                    *leaked = leaked.map(|earlier| earlier.plus(more));
                }
            }
            Event::Answers(question, mut answers) => {
                answers.iter_mut().for_each(|answer| answer.shorten_paths(&self.settings));
                self.answers.add(question, answers);
            }
            Event::TestAnswer(mut answer) => {
                answer.shorten_paths(&self.settings);
                self.recent_answers.entry(process).or_default().push(self.report.answers.len());
                self.report.answers.push(*answer);
            }
            Event::Recap => {
                let answers = self.recent_answers.remove(&process).unwrap_or_default();
                let answers = answers.into_iter().map(|index| Terminal::PLAIN.answer(&self.report.answers[index]));
                let recent = self.recent.remove(&process).unwrap_or_default();
                let text: String = recent
                    .into_iter()
                    .map(|index| Terminal::PLAIN.finding(&self.report.findings[index]))
                    .chain(answers)
                    .collect();
                // A process that has died meanwhile needs no answer.
                let _ = connection.write_all(text.as_bytes());
            }
            Event::Incomplete(incomplete) => self.incomplete(incomplete),
            Event::Masked(incomplete) => self.masked.push(incomplete),
            Event::NoDevice(_) if self.policy.allows_no_cuda => {}
            Event::NoDevice(incomplete) => self.incomplete(incomplete),
            Event::BlindSpot(spot) if self.report.blind_spots.contains(&spot) => {}
            Event::BlindSpot(spot) => self.report.blind_spots.push(spot),
            Event::Unchecked { kernel, reason } => {
                let unchecked = UncheckedKernel { kernel, reason };
                if !self.report.unchecked_kernels.contains(&unchecked) {
                    self.report.unchecked_kernels.push(unchecked);
                }
            }
            Event::Note(text) => {
                if self.notes.insert(text.clone()) {
                    self.console.remark(&text);
                }
            }
        }
    }

    fn note_recent(&mut self, process: u32, id: u64) {
        if let Some(&Slot::Reported(index)) = self.slots.get(&(process, id))
            && self.report.findings[index].severity == Severity::Error
        {
            self.recent.entry(process).or_default().insert(index);
        }
    }

    /// The finding as the options want it, if they do.
    fn adjusted(&mut self, mut finding: Finding) -> Option<Finding> {
        if !self.is_wanted(&finding) {
            return None;
        }
        let is_strict = self.policy.strict && (finding.kind == Kind::Leak || is_failed_call(&finding));
        if is_strict || self.policy.denied.contains(&finding.kind) {
            finding.severity = Severity::Error;
        }
        let related = finding.related.iter_mut().map(|related| &mut related.location);
        related.chain([&mut finding.location]).flatten().for_each(|location| self.shorten(location));

        finding.fixes.retain(|fix| fix.evidence > Evidence::Untested || self.policy.keeps_untested_fixes);
        for edit in finding.fixes.iter_mut().flat_map(|fix| &mut fix.edits) {
            edit.file = self.settings.display_path(&edit.file);
        }
        Some(finding)
    }

    fn finding(&mut self, process: u32, finding: Finding) -> Option<Slot> {
        let finding = self.adjusted(finding)?;
        if self.suppressions.covers(&finding, &self.settings.working_dir) {
            self.report.suppressed.push(finding);
            return Some(Slot::Suppressed(self.report.suppressed.len() - 1));
        }
        // Each process reports a mistake once; this merges ranks and tests that run the same code.
        let is_repeated = |earlier: &Finding| earlier.process != finding.process && earlier.is_same_mistake(&finding);
        if let Some(index) = self.report.findings.iter().position(is_repeated) {
            self.report.findings[index].add_repeat(&finding);
            return Some(Slot::Reported(index));
        }
        self.show(process, &finding);
        self.shown_early.retain(|early| !early.is_same_mistake(&finding));
        self.report.findings.push(finding);
        Some(Slot::Reported(self.report.findings.len() - 1))
    }

    /// Returns whether it has printed the finding.
    fn show(&mut self, process: u32, finding: &Finding) -> bool {
        let is_hidden = self.policy.is_quiet || self.policy.hide_warnings && finding.severity == Severity::Warning;
        let printed = self.report.findings.len() + self.shown_early.len();
        let is_old = self.shown_early.iter().any(|early| early.is_same_mistake(finding));
        if is_hidden || is_old || self.policy.print_limit.is_some_and(|limit| printed >= limit) {
            return false;
        }
        let mut shown = finding.clone();
        if process != self.root {
            shown.notes.push(format!("in `{}`, process {process}", program_of(finding)));
        }
        self.console.finding(&shown);
        true
    }

    fn is_wanted(&mut self, finding: &Finding) -> bool {
        let check = finding.kind.check();
        if !self.settings.checks.contains(check) {
            self.unasked.extend(Some(check).filter(|_| finding.severity == Severity::Error));
            return false;
        }
        let names = &self.policy.process_names;
        let ignored = self.settings.api_errors == ApiErrors::Ignored && is_failed_call(finding);
        !ignored && (names.is_empty() || names.iter().any(|name| name.is_match(&program_of(finding))))
    }

    fn shorten(&self, location: &mut Location) {
        location.file = self.settings.display_path(&location.file);
    }

    pub fn incomplete(&mut self, mut incomplete: Incomplete) {
        incomplete.location.iter_mut().for_each(|location| self.shorten(location));
        self.report.complete = false;
        if !self.report.incomplete.contains(&incomplete) {
            self.console.incomplete(&incomplete);
            self.report.incomplete.push(incomplete);
        }
    }

    /// Reports what the processes, which have all ended, did not live to say.
    fn account_for_silence(&mut self) {
        for (process, findings) in std::mem::take(&mut self.processes.provisional) {
            findings.into_iter().for_each(|finding| _ = self.finding(process, finding));
        }
        let cut_short = |(_, pulse): (u32, &report::Pulse)| {
            let message = format!("a process ended before its launch of `{}` had been checked", pulse.kernel());
            Incomplete::new(Cause::Interrupted, message)
        };
        let mut reasons: Vec<Incomplete> = self.processes.busy().map(cut_short).collect();
        reasons.extend(self.assembler.objections());
        if self.report.complete && self.report.count(Severity::Error) == 0 {
            reasons.append(&mut self.masked);
        }
        reasons.into_iter().for_each(|reason| self.incomplete(reason));
        if self.report.complete && self.processes.count() == 0 && !self.policy.allows_no_cuda {
            self.incomplete(nothing_attached());
        }
    }

    /// Completes the report, and says what else the user should know about the run.
    pub fn finish(&mut self) {
        self.console.status(None);
        self.account_for_silence();
        for question in self.settings.questions.iter().filter(|_| self.report.program_status.is_some()) {
            for answer in self.answers.to(question) {
                if !self.policy.is_quiet {
                    self.console.answer(&answer);
                }
                self.report.answers.push(answer);
            }
        }
        self.report.processes = self.processes.count();
        self.report.launches = self.processes.launches();
        self.report.operators = self.processes.operators();
        self.report.library_calls = self.processes.library_calls();
        let replays = self.settings.device == report::Device::Gpu && self.settings.checks.replayed().next().is_some();
        self.report.replayed = replays.then(|| self.processes.replayed());
        if self.report.complete {
            self.report.unused_suppressions = self.suppressions.unused();
        }
        for check in &self.unasked {
            self.console.remark(&format!("the program has a fault that the `{check}` check would show"));
        }
        self.console.caveats(&self.report);
        if let Some(limit) = self.policy.print_limit.filter(|&limit| self.report.findings.len() > limit) {
            let rest = counted((self.report.findings.len() - limit) as u64, "more finding");
            self.console.remark(&format!("{rest} not shown; raise --print-limit"));
        }
    }
}

/// The name of the executable that it is from.
fn program_of(finding: &Finding) -> String {
    let path = finding.process.as_ref().map_or("", |process| &process.program);
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the finding is about an API call that CUDA refuses.
pub fn is_failed_call(finding: &Finding) -> bool {
    matches!(finding.kind, Kind::ApiError | Kind::InvalidLaunch)
        || finding.call.as_ref().is_some_and(|call| call.status != 0)
}
