//! The closing lines, which scripts search for.

use crate::console::Console;
use report::render::{Report, counted};
use report::{Check, Leaked, Severity};

pub fn print(report: &Report, console: &mut Console) {
    // A script that looks for "0 errors" must not take an incomplete check for a clean one.
    let errors = report.count(Severity::Error) + report.incomplete.len() as u64;
    if report.checks.contains(Check::Race) {
        let warnings = report.count(Severity::Warning);
        let (hazards, errors, warnings) =
            (counted(errors + warnings, "hazard"), counted(errors, "error"), counted(warnings, "warning"));
        console.print(&format!("RACECHECK SUMMARY: {hazards} displayed ({errors}, {warnings})"));
    }
    if report.checks.contains(Check::Leak) {
        let leaks = report.findings.iter().filter_map(|finding| finding.leaked);
        let Leaked { bytes, allocations } = leaks.fold(Leaked::default(), Leaked::plus);
        console.print(&format!("LEAK SUMMARY: {bytes} bytes leaked in {allocations} allocations"));
    }
    print_errors(errors, console);
}

pub fn print_errors(errors: u64, console: &mut Console) {
    console.print(&format!("ERROR SUMMARY: {}", counted(errors, "error").replace(',', "")));
}
