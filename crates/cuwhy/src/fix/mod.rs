//! `cuwhy fix`: tries each fix that a finding offers on a copy of the program, and keeps those that are proved.

mod mirror;
mod texts;

use crate::compile::Sources;
use crate::console::Console;
use crate::failure::{Context, Result, failure};
use crate::run::{self, Job, Target};
use crate::{EXIT_FINDINGS, EXIT_INCOMPLETE};
use mirror::Mirror;
use report::render::{Report, counted};
use report::{Evidence, Finding, Fix, Kind, Severity};
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use texts::Texts;

/// Each costs a build and a run.
const MOST_ATTEMPTS: usize = 16;
/// An edit may make the program hang. Without `--timeout`, it gets this long, and so many times the first check's time.
const LEAST_PATIENCE: Duration = Duration::from_secs(120);
const SLOWDOWN: u32 = 20;

struct Search<'a> {
    job: &'a dyn Fn() -> Job,
    console: Console,
    patience: Duration,
    is_stopped: Arc<AtomicBool>,
    /// The program with the fixes that are proved so far, and its report.
    texts: Texts,
    report: Report,
    tried: Vec<(Vec<report::Edit>, usize)>,
    proved: Vec<(Finding, Fix)>,
}

/// `job` must be of sources. Returns the exit status.
pub fn main(job: &dyn Fn() -> Job, write: bool) -> Result<i32> {
    let mut console = Console::stderr();
    console.remark("`cuwhy fix` runs the program once, and again for each edit that it tries; its output is discarded");
    let (is_stopped, started) = (Arc::default(), Instant::now());
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped)).context("cannot watch for signals")?;
    }
    let (mut original, console) = run::check(Job { reports: Vec::new(), ..unattended(job()) }, console);
    let (texts, report) = (Texts::default(), original.clone());
    let patience = LEAST_PATIENCE + started.elapsed() * SLOWDOWN;
    let mut search =
        Search { job, console, patience, is_stopped, texts, report, tried: Vec::new(), proved: Vec::new() };
    while search.mend_one()? {}

    let Search { mut console, texts, report, proved, .. } = search;
    let _ = std::io::stdout().write_all(&texts.diff(&job().settings));
    keep_proved(&mut original, &proved);
    for path in &job().reports {
        crate::files::write_report(path, &original)?;
    }
    if write {
        texts.write()?;
    }
    let left = counted(report.findings.len() as u64, "finding");
    console.remark(&match (proved.is_empty(), original.findings.is_empty()) {
        (_, true) => format!("{}, so there is nothing to fix", original.summary()),
        (true, false) => format!("no edit could be proved to remove a finding; {left} left, and nothing changed"),
        (false, false) => {
            let done = if write { "it has been applied" } else { "`--write` applies it" };
            format!("with this diff the program has {left}; {done}. Check that it is what you meant")
        }
    });
    Ok(match report.count(Severity::Error) {
        0 if report.complete => 0,
        0 => EXIT_INCOMPLETE,
        _ => EXIT_FINDINGS,
    })
}

fn unattended(mut job: Job) -> Job {
    (job.is_unattended, job.policy.keeps_untested_fixes) = (true, true);
    job
}

/// Leaves each finding only the fix that was proved of it. Later ones are edits of a file that earlier ones changed,
/// so they count only if the finding offered the same.
fn keep_proved(report: &mut Report, proved: &[(Finding, Fix)]) {
    for finding in report.findings.iter_mut().chain(&mut report.suppressed) {
        let is_proved = |fix: &Fix, kind, message: &String| {
            proved
                .iter()
                .any(|(own, done)| (own.kind, &own.message, &done.description) == (kind, message, &fix.description))
        };
        let fixes =
            std::mem::take(&mut finding.fixes).into_iter().filter(|fix| is_proved(fix, finding.kind, &finding.message));
        finding.fixes = fixes.take(1).map(|fix| Fix { evidence: Evidence::Rebuilt, ..fix }).collect();
    }
}

impl Search<'_> {
    /// Says whether a finding has gone.
    fn mend_one(&mut self) -> Result<bool> {
        let mut findings = self.report.findings.clone();
        findings.sort_by_key(|finding| finding.severity);
        for finding in &findings {
            let Some((fix, texts, report)) = self.best_fix(finding)? else { continue };
            self.console.remark(&format!("proved: {}; that removes the `{}` finding", fix.description, finding.kind));
            (self.texts, self.report) = (texts, report);
            self.proved.push((finding.clone(), fix.clone()));
            return Ok(true);
        }
        Ok(false)
    }

    /// The fix that leaves the fewest errors, since one mistake can be behind several.
    fn best_fix<'f>(&mut self, finding: &'f Finding) -> Result<Option<(&'f Fix, Texts, Report)>> {
        let mut passed: Vec<(&Fix, Texts, Report)> = Vec::new();
        for fix in &finding.fixes {
            if self.is_stopped.load(Relaxed) {
                return Err(failure(
                    "the search was stopped by a signal, and nothing changed",
                    "run `cuwhy fix` again",
                ));
            }
            let attempt = (fix.edits.clone(), self.proved.len());
            let is_done = passed.iter().any(|(.., report)| report.count(Severity::Error) == 0);
            if is_done || self.tried.len() == MOST_ATTEMPTS || self.tried.contains(&attempt) {
                continue;
            }
            self.tried.push(attempt);
            let Some(texts) = self.texts.edited(&fix.edits) else { continue };
            self.console.status(Some(&format!("trying: {}", fix.description)));
            let report = self.check(&texts)?;
            match objection(&self.report, &report, finding) {
                Some(objection) => self.console.remark(&format!("tried \"{}\", but {objection}", fix.description)),
                None => passed.push((fix, texts, report)),
            }
        }
        Ok(passed.into_iter().min_by_key(|(.., report)| report.count(Severity::Error)))
    }

    fn check(&self, texts: &Texts) -> Result<Report> {
        let job = unattended((self.job)());
        let Target::Sources(sources) = &job.target else { unreachable!("the command line takes only sources") };
        let mirror = Mirror::new(texts, &sources.files)?;
        let files = sources.files.iter().map(|file| mirror.path(file)).collect();
        let flags = crate::compile::with_include_paths(&sources.flags, |path| mirror.path(path));
        let (target, timeout) = (Target::Sources(Sources { files, flags }), job.timeout.or(Some(self.patience)));
        let job = Job { target, timeout, reports: Vec::new(), ..job };
        let (mut report, _) = run::check(job, Console::prefixed(Box::new(std::io::sink()), String::new()));
        let edits = report.findings.iter_mut().flat_map(|finding| &mut finding.fixes).flat_map(|fix| &mut fix.edits);
        edits.for_each(|edit| edit.file = mirror.original(&edit.file));
        // A suppression names a file by its own path, which the copy does not have.
        let is_suppressed = |finding: &Finding| {
            self.report.suppressed.iter().any(|own| (own.kind, &own.message) == (finding.kind, &finding.message))
        };
        report.suppressed.extend(report.findings.extract_if(.., |finding| is_suppressed(finding)));
        Ok(report)
    }
}

/// Why an edit is no fix of `target`.
fn objection(before: &Report, after: &Report, target: &Finding) -> Option<String> {
    let alike = |report: &Report, finding: &Finding| {
        report.findings.iter().filter(|own| (own.kind, &own.kernel) == (finding.kind, &finding.kernel)).count()
    };
    // Leaks are not looked for after a kernel has failed, so those that show now were there before.
    let is_new = |finding: &&Finding| {
        alike(after, finding) > alike(before, finding) && (finding.kind != Kind::Leak || target.thread.is_none())
    };
    let errors = after.count(Severity::Error);
    if let Some(reason) = after.incomplete.iter().find(|own| errors == 0 || !before.incomplete.contains(own)) {
        Some(format!("then the check was not completed: {}", reason.message))
    } else if alike(after, target) >= alike(before, target) {
        Some("the finding remains".into())
    } else if let Some(new) = after.findings.iter().find(is_new) {
        Some(format!("then {}", new.message))
    } else if after.findings.iter().any(|own| own.kind == Kind::Uninitialized) {
        Some("a result is still unwritten".into())
    } else {
        // A program that checks its own answer has the last word.
        let status = after.program_status.filter(|&status| status != 0 && errors == 0)?;
        Some(format!("then the program ends with status {status}"))
    }
}
