//! SARIF 2.1.0, as code scanning services read it.

use super::Report;
use crate::{Edit, Finding, Fix, Kind, Location};
use serde_json::{Value, json};

/// GitHub takes no longer description of a rule.
const MOST_DESCRIPTION_CHARS: usize = 1024;

pub fn log(report: &Report, describe: fn(Kind) -> String) -> Value {
    let rules: Vec<Value> = Kind::ALL.iter().map(|&kind| rule(kind, &describe(kind))).collect();
    let results = |findings: &[Finding]| findings.iter().map(|finding| result(finding, report)).collect::<Value>();
    let notifications: Vec<Value> = (report.incomplete.iter())
        .map(|incomplete| {
            let locations: Vec<Value> = incomplete.location.iter().map(location).collect();
            json!({"level": "error", "message": message(&incomplete.message), "locations": locations})
        })
        .collect();
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "cuwhy", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": report.complete, "toolExecutionNotifications": notifications}],
            "columnKind": "unicodeCodePoints",
            "results": results(&report.findings),
            // GitHub raises an alert for every result, whatever its `suppressions` say.
            "properties": {"suppressed": results(&report.suppressed)},
        }],
    })
}

fn rule(kind: Kind, prose: &str) -> Value {
    let mut description = String::new();
    for sentence in prose.split_inclusive(". ") {
        if escaped(&description).len() + escaped(sentence).len() > MOST_DESCRIPTION_CHARS {
            break;
        }
        description += sentence;
    }
    json!({
        "id": kind,
        "shortDescription": {"text": kind.name().replace('-', " ")},
        "fullDescription": message(description.trim_end()),
        "help": message(&format!("{prose}\n\nRun `cuwhy explain {kind}` for a faulty and a mended example.")),
        "defaultConfiguration": {"level": kind.severity()},
        "properties": {"tags": [kind.check()]},
    })
}

/// GitHub refuses a whole log for one result without a location. The nearest known place stands in, or else the program.
fn place(finding: &Finding, report: &Report) -> Location {
    let related = finding.related.iter().map(|related| &related.location);
    let known = [&finding.location].into_iter().chain(related).flatten().find(|location| !location.file.is_empty());
    let program = report.command.first().map(|word| word.trim_start_matches("./")).filter(|word| !word.is_empty());
    known.cloned().unwrap_or_else(|| Location::line(program.unwrap_or("."), 1))
}

fn result(finding: &Finding, report: &Report) -> Value {
    let notes = finding.notes.iter().map(|note| format!("\nnote: {note}"));
    let help = finding.help.iter().map(|help| format!("\nhelp: {help}"));
    let text = finding.message.clone() + &notes.chain(help).collect::<String>();
    let related: Vec<Value> = (finding.related.iter().enumerate())
        .filter_map(|(id, related)| {
            let mut place = location(related.location.as_ref()?);
            place["id"] = json!(id);
            place["properties"] = json!({"role": related.role});
            if !related.message.is_empty() {
                place["message"] = message(&related.message);
            }
            Some(place)
        })
        .collect();
    let mut result = json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&text),
        "locations": [location(&place(finding, report))],
        "relatedLocations": related,
        "occurrenceCount": finding.count,
    });
    if !finding.fixes.is_empty() {
        result["fixes"] = finding.fixes.iter().map(fix).collect();
    }
    result
}

fn fix(fix: &Fix) -> Value {
    let replacement = |Edit { start, end, text, .. }: &Edit| {
        let region =
            json!({"startLine": start.line, "startColumn": start.column, "endLine": end.line, "endColumn": end.column});
        json!({"deletedRegion": region, "insertedContent": {"text": text}})
    };
    let files: std::collections::BTreeSet<&String> = fix.edits.iter().map(|edit| &edit.file).collect();
    let changes = files.into_iter().map(|file| {
        let replacements: Value = fix.edits.iter().filter(|edit| edit.file == *file).map(replacement).collect();
        json!({"artifactLocation": {"uri": uri(file)}, "replacements": replacements})
    });
    json!({
        "description": message(&fix.description),
        "artifactChanges": changes.collect::<Value>(),
        "properties": {"evidence": fix.evidence},
    })
}

/// In SARIF, `[text](target)` is a link and `{0}` a placeholder, and source text must become neither.
fn escaped(text: &str) -> String {
    text.replace("](", "] (").replace('{', "{{").replace('}', "}}")
}

fn message(text: &str) -> Value {
    json!({"text": escaped(text)})
}

fn location(location: &Location) -> Value {
    let mut region = json!({"startLine": location.line.max(1)});
    for (name, column) in [("startColumn", location.column), ("endColumn", location.end_column)] {
        if let Some(column) = column.filter(|&column| column > 0) {
            region[name] = json!(column);
        }
    }
    json!({"physicalLocation": {"artifactLocation": {"uri": uri(&location.file)}, "region": region}})
}

fn uri(path: &str) -> String {
    let encode = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    scheme.to_owned() + &path.bytes().map(encode).collect::<String>()
}
