//! Edits to the source that keep to its layout.

use super::{Span, StatementKind};
use report::{Edit, Position};

impl Span {
    fn start(&self) -> Option<Position> {
        let token = self.file.tokens.get(self.tokens.start).filter(|_| !self.is_empty())?;
        Some(Position { line: token.line, column: token.column })
    }

    fn end(&self) -> Option<Position> {
        let Position { line, column } = self.last_token().start().filter(|_| !self.last().contains('\n'))?;
        Some(Position { line, column: column + self.last().chars().count() as u32 })
    }

    fn edit(&self, start: Position, end: Position, text: String) -> Option<Edit> {
        (!self.is_python()).then(|| Edit { file: self.file.path.clone(), start, end, text })
    }

    pub fn replaced_by(&self, text: impl Into<String>) -> Option<Edit> {
        self.edit(self.start()?, self.end()?, text.into())
    }

    pub fn preceded_by(&self, text: impl Into<String>) -> Option<Edit> {
        self.edit(self.start()?, self.start()?, text.into())
    }

    pub fn followed_by(&self, text: impl Into<String>) -> Option<Edit> {
        self.edit(self.end()?, self.end()?, text.into())
    }

    /// What stands on its line before it.
    fn line_start(&self) -> &str {
        let before = &self.file.text[..self.file.tokens.get(self.tokens.start).map_or(0, |token| token.bytes.start)];
        before.rsplit('\n').next().unwrap_or_default()
    }

    /// What puts another statement on a line of its own beside this one, or on the same line if this shares its own.
    pub fn separator(&self) -> String {
        if self.line_start().trim().is_empty() { format!("\n{}", self.line_start()) } else { " ".into() }
    }

    /// The statement around this code, with its keyword or semicolon, if others can stand beside it. Of a control
    /// statement it is only the keyword.
    fn in_block(&self) -> Option<Span> {
        let own = self.statement()?;
        let head = self
            .file
            .statements
            .iter()
            .filter(|known| known.kind != StatementKind::Simple)
            .find(|known| (known.start..self.file.skip(known.start + 1)).contains(&own.tokens.start));
        let whole = head.map_or(own.tokens.start..own.tokens.end + 1, |head| head.start..head.start + 1);
        Some(self.part(whole)).filter(|whole| matches!(whole.word_before(), ";" | "{" | "}"))
    }

    /// The body of the `if` or loop that this statement is the whole of, which has no braces.
    fn controller(&self) -> Option<Span> {
        let own = self.statement().filter(|own| own.word_before() == ")")?;
        self.part(own.tokens.start - 2..own.tokens.start - 1).statement()
    }

    /// Puts a statement before the one around this code, and before any braceless `if` or loop that that is the body of.
    pub fn statement_before(&self, text: &str) -> Option<Edit> {
        let Some(whole) = self.in_block() else { return self.controller()?.statement_before(text) };
        whole.preceded_by(format!("{text}\n").replace('\n', &whole.separator()))
    }

    /// Puts a statement after the simple one around this code.
    pub fn statement_after(&self, text: &str) -> Option<Edit> {
        let whole = self.in_block().filter(|whole| whole.last() == ";")?;
        let start = whole.end()?;
        let rest =
            self.file.text[self.file.tokens[whole.tokens.end - 1].bytes.end..].lines().next().unwrap_or_default();
        // A comment at the end of the line stays with its statement.
        let comment = if rest.trim_start().starts_with("//") { rest.chars().count() as u32 } else { 0 };
        let at = Position { column: start.column + comment, ..start };
        let separator = if comment > 0 { format!("\n{}", whole.indentation()) } else { whole.separator() };
        self.edit(at, at, format!("\n{text}").replace('\n', &separator))
    }

    fn indentation(&self) -> &str {
        &self.line_start()[..self.line_start().len() - self.line_start().trim_start().len()]
    }

    /// Puts a statement before the brace that this span ends with.
    pub fn statement_at_end(&self, text: &str) -> Option<Edit> {
        let brace = Some(self.last_token()).filter(|last| last.first() == "}")?;
        let first = self.part(self.file.partners[brace.tokens.start] + 1..brace.tokens.start);
        let deeper = first.indentation().strip_prefix(brace.line_start()).unwrap_or_default();
        brace.preceded_by(format!("{deeper}{text}{}", brace.separator()))
    }

    /// Replaces the simple statement around this code with several, in braces if it needs them.
    pub fn statements_instead(&self, lines: &[String]) -> Option<Edit> {
        let own = self.statement()?;
        let whole = Some(self.part(own.tokens.start..own.tokens.end + 1)).filter(|whole| whole.last() == ";")?;
        match self.in_block() {
            Some(_) => whole.replaced_by(lines.join(&whole.separator())),
            None => whole.replaced_by(format!("{{ {} }}", lines.join(" "))),
        }
    }

    /// Removes the statement that this span is, and its line if it has that to itself.
    pub fn removal(&self) -> Option<Edit> {
        let whole = self.in_block().filter(|whole| whole.tokens == (self.tokens.start..self.tokens.end + 1))?;
        let (start, end) = (whole.start()?, whole.end()?);
        let next_line = self.file.tokens.get(whole.tokens.end).map(|token| token.line);
        if whole.line_start().trim().is_empty() && next_line > Some(end.line) {
            return self.edit(
                Position { column: 1, ..start },
                Position { line: end.line + 1, column: 1 },
                String::new(),
            );
        }
        whole.replaced_by("")
    }

    /// The token after this span, which for the reach of a variable is the brace that ends it.
    pub fn block_end(&self) -> Span {
        self.part(self.tokens.end..self.tokens.end + 1)
    }

    /// The loop whose step this statement is.
    pub fn loop_stepped(&self) -> Option<Span> {
        self.loops().into_iter().next().filter(|_| self.word_before() == ";" && self.word_after() == ")")
    }

    /// The condition among the statements of this one's line, or else this one.
    pub fn control_mate(&self) -> Span {
        let is_condition = |mate: &Span| {
            self.file.statements.iter().any(|known| known.tokens == mate.tokens && known.kind != StatementKind::Simple)
        };
        super::only(self.line_mates().into_iter().filter(is_condition)).unwrap_or_else(|| self.clone())
    }
}
