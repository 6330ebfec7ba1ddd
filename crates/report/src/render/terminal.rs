//! Findings as rustc would print them.

use super::Report;
use super::excerpt::Layout;
use crate::{Answer, Cause, Finding, Incomplete, Location, Severity};
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet, Title};

/// Source lines are cut to this width where the terminal's is unknown.
const DEFAULT_WIDTH: usize = 160;
/// Room for the gutter and "= note: ".
const NOTE_INDENT: usize = 14;

#[derive(Clone, Copy, Debug)]
pub struct Terminal {
    pub colour: bool,
    /// Notes are wrapped to it.
    pub width: Option<usize>,
}

/// Replaces the characters that could drive a terminal or reorder text, one for one.
pub fn printable(text: &str) -> String {
    let unsafe_char = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(unsafe_char, "\u{fffd}")
}

pub(super) fn cause_name(cause: Cause) -> &'static str {
    match cause {
        Cause::Setup => "cannot check",
        Cause::Unsupported => "unsupported",
        Cause::Limit => "limit reached",
        Cause::Interrupted => "interrupted",
        Cause::Internal => "internal error in cuwhy",
    }
}

impl Terminal {
    pub const PLAIN: Self = Self { colour: false, width: None };

    pub fn finding(self, finding: &Finding) -> String {
        let level = match finding.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title = level.primary_title(printable(&finding.message)).id(finding.kind.name());
        self.diagnostic(title, finding.location.as_ref(), &Layout::of(finding), &finding.help)
    }

    pub fn answer(self, answer: &Answer) -> String {
        let level = if answer.answered { Level::NOTE.with_name("answer") } else { Level::ERROR };
        let title = level.primary_title(printable(&answer.message));
        self.diagnostic(title, answer.location.as_ref(), &Layout::of_answer(answer), &answer.help)
    }

    pub fn incomplete(self, incomplete: &Incomplete) -> String {
        let title = Level::ERROR.with_name(cause_name(incomplete.cause)).primary_title(printable(&incomplete.message));
        let layout = Layout { notes: incomplete.notes.clone(), ..Layout::at(incomplete.location.as_ref(), None) };
        self.diagnostic(title, incomplete.location.as_ref(), &layout, incomplete.remedy.as_slice())
    }

    /// One line from cuwhy itself.
    pub fn remark(self, text: &str) -> String {
        let title = Level::NOTE.with_name("cuwhy").secondary_title(printable(text));
        self.renderer().render(&[Group::with_title(title)])
    }

    pub(super) fn report(self, report: &Report) -> String {
        let findings = report.findings.iter().map(|finding| self.finding(finding));
        let answers = report.answers.iter().map(|answer| self.answer(answer));
        let incomplete = report.incomplete.iter().map(|incomplete| self.incomplete(incomplete));
        let blind_spots = report.blind_spots.iter().map(|spot| self.remark(&format!("not checked: {spot}")));
        let remarks = blind_spots.chain([self.remark(&report.summary())]);
        findings.chain(answers).chain(incomplete).chain(remarks).collect::<Vec<_>>().join("\n\n") + "\n"
    }

    fn renderer(self) -> Renderer {
        let renderer = if self.colour { Renderer::styled() } else { Renderer::plain() };
        renderer.term_width(self.width.unwrap_or(DEFAULT_WIDTH))
    }

    fn diagnostic(self, title: Title, location: Option<&Location>, layout: &Layout, help: &[String]) -> String {
        let origin = location.filter(|_| !layout.shows_location());
        let origin = origin.map(|location| Origin::path(printable(&location.file)).line(location.line as usize));
        let snippets = layout.excerpts.iter().map(|excerpt| {
            let annotations = excerpt.marks.iter().map(|mark| {
                let kind = if mark.role.is_none() { AnnotationKind::Primary } else { AnnotationKind::Context };
                kind.span(mark.span.clone()).label(Some(mark.label.as_str()).filter(|label| !label.is_empty()))
            });
            Snippet::source(excerpt.text.as_str()).path(printable(&excerpt.file)).annotations(annotations)
        });
        let notes = layout.notes.iter().map(|note| Level::NOTE.message(self.wrapped(note)));
        let help = help.iter().map(|help| Level::HELP.message(self.wrapped(help)));
        self.renderer().render(&[title.elements(origin).elements(snippets).elements(notes).elements(help)])
    }

    fn wrapped(self, text: &str) -> String {
        let text = printable(text);
        let Some(width) = self.width.filter(|_| !text.contains('\n')) else { return text };
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            match lines.last_mut() {
                Some(line) if line.chars().count() + word.chars().count() + NOTE_INDENT < width => {
                    *line += &format!(" {word}");
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines.join("\n")
    }
}
