//! One self-contained page with no script. Every piece of the user's text goes through `escape_markup`.

use super::excerpt::{Excerpt, Layout, Mark};
use super::terminal::cause_name;
use super::{Report, escape_markup, pictures};
use crate::{Answer, Finding, Incomplete, Location, Role, Severity};
use std::collections::BTreeSet;

/// Lines shown around each marked one.
const CONTEXT: u32 = 2;

pub fn page(report: &Report) -> String {
    let (command, summary) = (escape_markup(&report.command.join(" ")), escape_markup(&report.summary()));
    let findings: String = report.findings.iter().map(finding).collect();
    let answers: String = report.answers.iter().map(answer).collect();
    let incomplete: String = report.incomplete.iter().map(incomplete).collect();
    let blind_spots: String =
        report.blind_spots.iter().map(|spot| format!("<p>Not checked: {}.</p>", escape_markup(spot))).collect();
    let checks: Vec<&str> = report.checks.iter().map(|check| check.name()).collect();
    format!(
        r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>cuwhy: {command}</title><style>{style}</style></head>
<body><header><h1>cuwhy <code>{command}</code></h1><p>{summary}. Checks: {checks}.</p>{blind_spots}</header>
<main>{findings}{answers}{incomplete}</main></body></html>
"#,
        style = include_str!("page.css"),
        checks = checks.join(", "),
    )
}

fn finding(finding: &Finding) -> String {
    let class = if finding.severity == Severity::Error { "error" } else { "warning" };
    let grid = finding.grid.iter().map(|grid| pictures::grid(grid, finding.thread));
    let figures: String = grid.chain(finding.extent.iter().map(pictures::extent)).collect();
    let body = body(finding.location.as_ref(), &Layout::of(finding), &finding.help);
    let heading = heading(&format!("{class}[{}]", finding.kind), &finding.message);
    format!("<article class=\"{class}\">{heading}{body}<div class=\"figures\">{figures}</div></article>\n")
}

fn answer(answer: &Answer) -> String {
    let class = if answer.answered { "answer" } else { "error" };
    let body = body(answer.location.as_ref(), &Layout::of_answer(answer), &answer.help);
    format!("<article class=\"{class}\">{}{body}</article>\n", heading(class, &answer.message))
}

fn incomplete(incomplete: &Incomplete) -> String {
    let layout = Layout { notes: incomplete.notes.clone(), ..Layout::at(incomplete.location.as_ref(), None) };
    let body = body(incomplete.location.as_ref(), &layout, incomplete.remedy.as_slice());
    let heading = heading(cause_name(incomplete.cause), &incomplete.message);
    format!("<article class=\"incomplete\">{heading}{body}</article>\n")
}

fn heading(tag: &str, message: &str) -> String {
    format!("<h2><span class=\"tag\">{tag}</span> {}</h2>", prose(message))
}

fn body(location: Option<&Location>, layout: &Layout, help: &[String]) -> String {
    let unread = location.filter(|_| !layout.shows_location());
    let place: String = unread.iter().map(|at| format!("<h3>{}</h3>", escape_markup(&at.to_string()))).collect();
    let excerpts: String = layout.excerpts.iter().map(excerpt).collect();
    let entries = |name: &str, texts: &[String]| -> String {
        let entry = |text: &String| {
            let class = if text.contains('\n') { " class=\"lines\"" } else { "" };
            format!("<dt class=\"{name}\">{name}</dt><dd{class}>{}</dd>", prose(text))
        };
        texts.iter().map(entry).collect()
    };
    format!("{place}{excerpts}<dl>{}{}</dl>", entries("note", &layout.notes), entries("help", help))
}

/// Escapes a message, and sets what stands between backticks as code.
pub(super) fn prose(text: &str) -> String {
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => escape_markup(part),
        _ => format!("<code>{}</code>", escape_markup(part)),
    };
    text.split('`').enumerate().map(part).collect()
}

fn excerpt(excerpt: &Excerpt) -> String {
    let around = |mark: &Mark| mark.line.saturating_sub(CONTEXT)..=mark.line + CONTEXT;
    let shown: BTreeSet<u32> = excerpt.marks.iter().flat_map(around).collect();
    let mut rows = String::new();
    let mut start = 0;
    for (number, line) in (1..).zip(excerpt.text.split_inclusive('\n')) {
        if shown.contains(&number) {
            if !rows.is_empty() && !shown.contains(&(number - 1)) {
                rows += "<tr class=\"gap\"><th>⋮</th><td></td></tr>";
            }
            let marks: Vec<&Mark> = excerpt.marks.iter().filter(|mark| mark.line == number).collect();
            rows += &source_rows(number, line.trim_end_matches('\n'), start, &marks);
        }
        start += line.len();
    }
    let place = escape_markup(&format!("{}:{}", excerpt.file, excerpt.marks[0].line));
    format!("<h3>{place}</h3><div class=\"source\"><table>{rows}</table></div>")
}

/// A source line that begins at byte `start` of its file, with a row under it for each label.
fn source_rows(number: u32, line: &str, start: usize, marks: &[&Mark]) -> String {
    let class = |mark: &Mark| match mark.role {
        None => "fault",
        Some(Role::Cause) => "cause",
        Some(_) => "context",
    };
    let edges = marks.iter().flat_map(|mark| [mark.span.start - start, mark.span.end - start]);
    let edges: BTreeSet<usize> = edges.chain([0, line.len()]).collect();
    let mut code = String::new();
    for (&from, &to) in edges.iter().zip(edges.iter().skip(1)) {
        let text = escape_markup(&line[from..to]);
        code += &match marks.iter().find(|mark| mark.span.contains(&(start + from))) {
            Some(mark) => format!("<mark class=\"{}\">{text}</mark>", class(mark)),
            None => text,
        };
    }
    let mut rows = format!("<tr><th>{number}</th><td>{code}</td></tr>");
    for mark in marks.iter().filter(|mark| !mark.label.is_empty()) {
        let indent = line[..mark.span.start - start].replace(|c| c != '\t', " ");
        let label = prose(&mark.label);
        rows += &format!("<tr><th></th><td class=\"label {}\">{indent}└ {label}</td></tr>", class(mark));
    }
    rows
}
