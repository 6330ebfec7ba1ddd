//! A run of tokens, and the statements and functions around it.

use super::{Declaration, File, Function, Scope, StatementKind};
use report::Location;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone)]
pub struct Span {
    pub(super) file: Arc<File>,
    pub(super) tokens: Range<usize>,
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.tokens == other.tokens
    }
}

/// Prints the code on one line.
impl std::fmt::Display for Span {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut previous_end = None;
        for at in self.tokens.clone() {
            let bytes = &self.file.tokens[at].bytes;
            let gap = if previous_end.is_some_and(|end| end != bytes.start) { " " } else { "" };
            write!(out, "{gap}{}", self.file.word(at))?;
            previous_end = Some(bytes.end);
        }
        Ok(())
    }
}

/// A condition that held, or did not, on the way to some code.
pub struct Condition {
    pub span: Span,
    pub holds: bool,
    pub is_loop: bool,
    /// Whether it is an `if` that leaves early, and not one around the code.
    pub exits: bool,
}

impl Span {
    pub(super) fn new(file: &Arc<File>, tokens: Range<usize>) -> Span {
        let end = tokens.end.min(file.tokens.len());
        Span { file: file.clone(), tokens: tokens.start.min(end)..end }
    }

    pub(super) fn part(&self, tokens: Range<usize>) -> Span {
        Span::new(&self.file, tokens)
    }

    /// All the code of a file.
    pub fn whole(file: &Arc<File>) -> Span {
        Span::new(file, 0..file.code_end)
    }

    /// The body of the function around this span, or the whole of a script that has it at its top level.
    pub fn scope(&self) -> Span {
        self.function().map_or_else(|| Span::whole(&self.file), |function| function.body())
    }

    /// This file and the headers that it includes.
    pub fn visible_files(&self) -> Vec<Span> {
        let mut files = vec![self.file.clone()];
        let mut next = 0;
        while let Some(file) = files.get(next).cloned() {
            for header in &file.includes {
                if !files.iter().any(|known| Arc::ptr_eq(known, header)) {
                    files.push(header.clone());
                }
            }
            next += 1;
        }
        files.iter().map(Span::whole).collect()
    }

    /// The statement at a compiler's line and column, which is 0 if unknown.
    pub fn statement_at(file: &Arc<File>, line: u32, column: u32) -> Option<Span> {
        let tokens = || Span::tokens_on(file, line);
        let at = tokens().rev().find(|token| file.tokens[token.tokens.start].column <= column);
        at.into_iter().chain(tokens()).find_map(|token| token.statement())
    }

    /// From the first to the last statement that touches a line.
    pub fn statements_on(file: &Arc<File>, line: u32) -> Option<Span> {
        let statements = || Span::tokens_on(file, line).filter_map(|token| token.statement());
        Some(
            statements()
                .min_by_key(|first| first.tokens.start)?
                .through(&statements().max_by_key(|last| last.tokens.end)?),
        )
    }

    /// Whether the compiler's line numbers cannot tell the two apart.
    pub fn shares_line(&self, other: &Span) -> bool {
        let last_line = |span: &Span| span.last_token().line();
        Arc::ptr_eq(&self.file, &other.file) && self.line() <= last_line(other) && other.line() <= last_line(self)
    }

    /// This statement and those that share a line with it.
    pub fn line_mates(&self) -> Vec<Span> {
        let all = self.file.statements.iter().map(|known| self.part(known.tokens.clone()));
        all.filter(|statement| !statement.is_empty() && statement.shares_line(self)).collect()
    }

    /// Whether this statement is the condition of an `if` or a part of a loop's head.
    pub fn is_control(&self) -> bool {
        self.word_before() == "("
            || self.word_after() == ")"
            || self.word_before() == ";" && self.loops().iter().any(|body| body.starts_with(self))
    }

    /// Without parentheses around the whole.
    pub fn unwrapped(&self) -> Span {
        let is_wrapped = self.first() == "(" && self.file.skip(self.tokens.start) == self.tokens.end;
        if is_wrapped { self.part(self.file.inside(self.tokens.start)) } else { self.clone() }
    }

    pub fn function_on(file: &Arc<File>, line: u32) -> Option<FunctionText> {
        Span::tokens_on(file, line).find_map(|token| token.function())
    }

    fn tokens_on(file: &Arc<File>, line: u32) -> impl DoubleEndedIterator<Item = Span> {
        let code = &file.tokens[..file.code_end];
        let on_line = code.partition_point(|token| token.line < line)..code.partition_point(|token| token.line <= line);
        on_line.map(|at| Span::new(file, at..at + 1))
    }

    pub fn is_python(&self) -> bool {
        self.file.python
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn text(&self) -> String {
        self.to_string()
    }

    /// The text with a part of it replaced.
    pub fn replacing(&self, part: &Span, with: &str) -> String {
        let bytes = |token: usize| &self.file.tokens[token].bytes;
        if part.is_empty() || !self.contains(part) {
            return self.text();
        }
        let before = &self.file.text[bytes(self.tokens.start).start..bytes(part.tokens.start).start];
        let after = &self.file.text[bytes(part.tokens.end - 1).end..bytes(self.tokens.end - 1).end];
        format!("{before}{with}{after}").split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.tokens.clone().map(|at| self.file.word(at))
    }

    pub fn first(&self) -> &str {
        self.words().next().unwrap_or_default()
    }

    pub fn last(&self) -> &str {
        self.words().next_back().unwrap_or_default()
    }

    pub fn has(&self, word: &str) -> bool {
        self.words().any(|own| own == word)
    }

    pub fn count(&self, word: &str) -> usize {
        self.words().filter(|own| *own == word).count()
    }

    /// Each token that is `word`.
    pub fn find(&self, word: &str) -> Vec<Span> {
        self.tokens.clone().filter(|&at| self.file.word(at) == word).map(|at| self.part(at..at + 1)).collect()
    }

    pub fn line(&self) -> u32 {
        self.file.tokens.get(self.tokens.start).map_or(0, |token| token.line)
    }

    /// The part of this span that is on its first line.
    pub fn location(&self) -> Location {
        let mut location = Location::line(&self.file.path, self.line());
        let tokens = &self.file.tokens[self.tokens.clone()];
        if let Some(last) = tokens.iter().take_while(|token| token.line == location.line).last() {
            let width = self.file.text[last.bytes.clone()].lines().next().unwrap_or_default().chars().count();
            (location.column, location.end_column) = (Some(tokens[0].column), Some(last.column + width as u32));
        }
        location
    }

    pub fn contains(&self, other: &Span) -> bool {
        let Range { start, end } = other.tokens;
        Arc::ptr_eq(&self.file, &other.file) && self.tokens.start <= start && end <= self.tokens.end
    }

    pub fn is_before(&self, other: &Span) -> bool {
        Arc::ptr_eq(&self.file, &other.file) && self.tokens.end <= other.tokens.start
    }

    /// From the end of this span to the start of `other`.
    pub fn until(&self, other: &Span) -> Span {
        self.part(self.tokens.end..other.tokens.start)
    }

    /// From the start of this span to the end of `other`.
    pub fn through(&self, other: &Span) -> Span {
        self.part(self.tokens.start..other.tokens.end)
    }

    /// From the start of this span to the start of `other`.
    pub fn up_to(&self, other: &Span) -> Span {
        self.part(self.tokens.start..other.tokens.start)
    }

    pub fn starts_with(&self, other: &Span) -> bool {
        self.contains(other) && self.tokens.start == other.tokens.start
    }

    pub fn first_token(&self) -> Span {
        self.part(self.tokens.start..self.tokens.start + 1)
    }

    pub fn last_token(&self) -> Span {
        self.part(self.tokens.end.saturating_sub(1)..self.tokens.end)
    }

    /// The innermost statement around the start of this span. A control statement is its condition.
    pub fn statement(&self) -> Option<Span> {
        let at = self.tokens.start;
        let started = &self.file.statements[..self.file.statements.partition_point(|known| known.start <= at)];
        let around = started.iter().rev().find(|known| at < known.tokens.end);
        Some(self.part(around?.tokens.clone()))
    }

    /// The statements that start in this span.
    pub fn statements(&self) -> Vec<Span> {
        let inside = self.file.statements.iter().filter(|known| self.tokens.contains(&known.tokens.start));
        inside.map(|known| self.part(known.tokens.clone())).collect()
    }

    /// The conditions that decided whether this code ran, innermost first.
    pub fn conditions(&self) -> Vec<Condition> {
        let Some(function) = self.function() else { return Vec::new() };
        let at = self.tokens.start;
        let earlier = self.file.statements.iter().filter(|known| known.start < at);
        let in_function = earlier.filter(|known| function.function.body.contains(&known.start));
        let conditions = in_function.rev().filter_map(|known| {
            let span = self.part(known.tokens.clone());
            let (holds, is_loop, exits) = match &known.kind {
                _ if known.tokens.contains(&at) => return None,
                StatementKind::Loop { body } if body.contains(&at) => (true, true, false),
                StatementKind::If { then, .. } if then.contains(&at) => (true, false, false),
                StatementKind::If { otherwise, .. } if otherwise.contains(&at) => (false, false, false),
                StatementKind::If { then, .. } if self.part(then.clone()).leaves() && span.dominates(self) => {
                    (false, false, true)
                }
                _ => return None,
            };
            Some(Condition { span, holds, is_loop, exits })
        });
        conditions.collect()
    }

    fn leaves(&self) -> bool {
        let last = self.statements().pop().filter(|last| self.dominated_by_start(last));
        last.is_some_and(|last| matches!(last.first(), "return" | "continue" | "break"))
    }

    /// Whether `inner` runs whenever this block does.
    fn dominated_by_start(&self, inner: &Span) -> bool {
        inner.controlled_ranges().all(|range| range.start <= self.tokens.start)
    }

    /// The branches and loop bodies that this span lies in.
    fn controlled_ranges(&self) -> impl Iterator<Item = &Range<usize>> {
        let ranges = self.file.statements.iter().flat_map(|known| match &known.kind {
            StatementKind::Simple => [None, None],
            StatementKind::If { then, otherwise } => [Some(then), Some(otherwise)],
            StatementKind::Loop { body } => [Some(body), None],
        });
        ranges.flatten().filter(|range| range.contains(&self.tokens.start))
    }

    /// Whether this code always runs before `later` does.
    pub fn dominates(&self, later: &Span) -> bool {
        self.is_before(later) && self.controlled_ranges().all(|range| range.contains(&later.tokens.start))
    }

    /// The loops around this span, innermost first.
    pub fn loops(&self) -> Vec<Span> {
        let bodies = self.file.statements.iter().rev().filter_map(|known| match &known.kind {
            StatementKind::Loop { body } if body.contains(&self.tokens.start) => Some(self.part(body.clone())),
            _ => None,
        });
        bodies.collect()
    }

    /// The innermost function around this span.
    pub fn function(&self) -> Option<FunctionText> {
        let around = self.file.functions.iter().filter(|function| function.whole.contains(&self.tokens.start));
        let function = around.max_by_key(|function| function.whole.start)?;
        Some(FunctionText { file: self.file.clone(), function: function.clone() })
    }

    /// The definitions of that name in this file and its headers.
    pub fn functions_named(&self, name: &str) -> Vec<FunctionText> {
        let files = self.visible_files().into_iter().map(|span| span.file);
        let all = files.flat_map(|file| {
            let named = file.functions.iter().filter(|function| file.word(function.name) == name);
            named.map(|function| FunctionText { file: file.clone(), function: function.clone() }).collect::<Vec<_>>()
        });
        all.collect()
    }
}

/// The definition of a function.
#[derive(Clone)]
pub struct FunctionText {
    file: Arc<File>,
    function: Function,
}

impl FunctionText {
    pub fn name(&self) -> Span {
        Span::new(&self.file, self.function.name..self.function.name + 1)
    }

    pub fn whole(&self) -> Span {
        Span::new(&self.file, self.function.whole.clone())
    }

    pub fn head(&self) -> Span {
        Span::new(&self.file, self.function.whole.start..self.function.body.start)
    }

    pub fn body(&self) -> Span {
        Span::new(&self.file, self.function.body.clone())
    }

    pub fn template_parameters(&self) -> Vec<String> {
        let start = self.function.whole.start;
        let end = self.file.skip_template(start + 1).filter(|_| self.file.word(start) == "template");
        let parameters = end.map(|end| self.file.split(start + 2..end - 1, ",")).unwrap_or_default();
        let name = |own: Range<usize>| {
            self.file.word(self.file.split(own.clone(), "=").first().map_or(own.end, |head| head.end) - 1).to_owned()
        };
        parameters.into_iter().map(name).collect()
    }

    pub fn is_kernel(&self) -> bool {
        self.head().has("__global__")
    }

    /// Whether it is the kernel of a launch. In Python only the name tells.
    pub fn is_source_of(&self, kernel: &str) -> bool {
        self.is_kernel() || self.file.python && self.name().text() == crate::words::identifier(kernel)
    }

    pub fn is_destructor(&self) -> bool {
        self.file.word(self.function.name.wrapping_sub(1)) == "~"
    }

    pub fn parameter_count(&self) -> usize {
        self.function.parameters.len()
    }

    pub fn parameter(&self, position: usize) -> Option<Declaration> {
        self.parameters().into_iter().find(|known| known.scope() == Scope::Parameter(position))
    }

    /// Those that have names.
    pub fn parameters(&self) -> Vec<Declaration> {
        self.head().declarations()
    }

    pub fn returns(&self) -> Vec<Span> {
        self.body().statements().into_iter().filter(|statement| statement.first() == "return").collect()
    }
}
