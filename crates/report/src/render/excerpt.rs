//! Lays a finding out as marks on source text and notes, for the terminal and the HTML page alike.

use super::{counted, printable};
use crate::{Answer, Finding, Location, Related, Role, read_source};
use std::ops::Range;

pub struct Layout {
    /// The file of the finding's own location comes first.
    pub excerpts: Vec<Excerpt>,
    pub notes: Vec<String>,
}

pub struct Excerpt {
    pub file: String,
    /// The whole file, with plain line ends and no control characters.
    pub text: String,
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub line: u32,
    /// Bytes of the excerpt's text.
    pub span: Range<usize>,
    pub label: String,
    /// `None` for the finding's own location.
    pub role: Option<Role>,
}

impl Layout {
    pub fn of(finding: &Finding) -> Self {
        let Finding { location, label, notes, related, test, count, .. } = finding;
        let mut layout = Self::with(location, label, notes, related);
        layout.notes.extend(test.iter().map(|test| format!("while running the test `{test}`")));
        if *count > 1 {
            layout.notes.push(format!("this happened {}", counted(*count, "time")));
        }
        layout
    }

    pub fn of_answer(answer: &Answer) -> Self {
        Self::with(&answer.location, &answer.label, &answer.notes, &answer.related)
    }

    fn with(location: &Option<Location>, label: &Option<String>, notes: &[String], related: &[Related]) -> Self {
        let mut layout = Self::at(location.as_ref(), label.as_deref());
        if layout.excerpts.is_empty() {
            layout.notes.extend(label.clone());
        }
        layout.notes.extend(notes.iter().cloned());
        for related in related.iter().filter(|related| !related.message.is_empty()) {
            let message = &related.message;
            let aside = matches!(related.role, Role::Allocated | Role::Launched);
            match &related.location {
                Some(location) if !aside && layout.mark(location, message, Some(related.role)) => {}
                Some(location) if !message.contains(&location.to_string()) => {
                    layout.notes.push(format!("{message} at {location}"));
                }
                _ => layout.notes.push(message.clone()),
            }
        }
        layout
    }

    pub fn at(location: Option<&Location>, label: Option<&str>) -> Self {
        let mut layout = Self { excerpts: Vec::new(), notes: Vec::new() };
        if let Some(location) = location {
            layout.mark(location, label.unwrap_or_default(), None);
        }
        layout
    }

    /// Whether the finding's own location is among the marks.
    pub fn shows_location(&self) -> bool {
        self.excerpts.first().is_some_and(|excerpt| excerpt.marks[0].role.is_none())
    }

    /// Returns false if the line cannot be read.
    fn mark(&mut self, location: &Location, label: &str, role: Option<Role>) -> bool {
        let mark = |text: &str| {
            span(text, location).map(|span| Mark { line: location.line, span, label: printable(label), role })
        };
        if let Some(excerpt) = self.excerpts.iter_mut().find(|excerpt| excerpt.file == location.file) {
            let Some(mark) = mark(&excerpt.text) else { return false };
            if !excerpt.marks.iter().any(|other| other.span == mark.span && other.label == mark.label) {
                excerpt.marks.push(mark);
            }
            return true;
        }
        let Some(text) = read_source(&location.file) else { return false };
        let text = printable(&text.replace("\r\n", "\n").replace('\r', "\n"));
        let Some(mark) = mark(&text) else { return false };
        self.excerpts.push(Excerpt { file: location.file.clone(), text, marks: vec![mark] });
        true
    }
}

fn span(text: &str, location: &Location) -> Option<Range<usize>> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(location.line.checked_sub(1)? as usize).map(str::len).sum();
    let line = lines.next()?.trim_end();
    let offset = |column: u32| line.char_indices().nth(column.saturating_sub(1) as usize).map(|(offset, _)| offset);
    let within = match location.column.filter(|&column| column > 0).and_then(offset) {
        Some(first) => {
            let rest = &line[first..];
            let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            let end = location.end_column.map_or(first + word, |column| offset(column).unwrap_or(line.len()));
            first..end.max(first + rest.chars().next().map_or(0, char::len_utf8))
        }
        None => line.len() - line.trim_start().len()..line.len(),
    };
    Some(start + within.start..start + within.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(line: u32, column: Option<u32>, end_column: Option<u32>) -> Option<&'static str> {
        let text = "first\n\t/* é */ out[i] = 1;  \n";
        span(text, &Location { file: String::new(), line, column, end_column }).map(|span| &text[span])
    }

    #[test]
    fn columns_count_characters() {
        assert_eq!(marked(2, Some(10), Some(16)), Some("out[i]"));
        assert_eq!(marked(2, Some(10), None), Some("out"));
        assert_eq!(marked(2, Some(13), None), Some("["));
    }

    #[test]
    fn a_place_that_the_file_no_longer_has_marks_the_line_or_nothing() {
        assert_eq!(marked(2, Some(99), None), Some("/* é */ out[i] = 1;"));
        assert_eq!(marked(2, Some(10), Some(2)), Some("o"));
        assert_eq!(marked(3, None, None), None);
        assert_eq!(marked(0, None, None), None);
    }
}
