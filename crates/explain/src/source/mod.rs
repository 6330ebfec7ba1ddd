//! The user's source text, read just far enough to find spans and to follow the host's names.
//!
//! This is no compiler: it runs no preprocessor and checks no types, so no value of a kernel's comes from here. Every
//! query may answer "unknown".

mod callees;
mod constants;
mod declarations;
mod edits;
mod expr;
mod lex;
mod outline;
mod queries;
mod span;
#[cfg(test)]
mod tests;

pub use constants::{IntType, apply};
pub use declarations::{Declaration, Scope};
pub use expr::{Expr, Node};
pub use queries::{Assignment, LaunchText};
pub use span::{Condition, FunctionText, Span};

use lex::{Token, TokenKind};
use outline::{Function, Statement, StatementKind};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

const DEEPEST_INCLUDE: usize = 4;

/// The one item, if there is exactly one.
pub fn only<T>(items: impl IntoIterator<Item = T>) -> Option<T> {
    let mut items = items.into_iter();
    items.next().filter(|_| items.next().is_none())
}

#[derive(Default)]
pub struct File {
    pub path: String,
    pub python: bool,
    text: String,
    /// The code, and then the directives.
    tokens: Vec<Token>,
    code_end: usize,
    /// For each bracket its partner, and for any other token itself.
    partners: Vec<usize>,
    statements: Vec<Statement>,
    functions: Vec<Function>,
    declarations: Vec<declarations::Declared>,
    /// The name and body of each struct.
    records: Vec<(usize, Range<usize>)>,
    /// The name and body of each `#define` that takes no arguments.
    defines: Vec<(usize, Range<usize>)>,
    /// Each `#define` that does, from its name on.
    macros: Vec<Range<usize>>,
    /// The name and type of each `typedef` and `using`.
    aliases: Vec<(usize, Range<usize>)>,
    includes: Vec<Arc<File>>,
}

impl File {
    pub fn parse(path: &str, text: &str) -> File {
        let python = path.ends_with(".py");
        let text = text.to_owned();
        let mut tokens = lex::lex(&text, python);
        tokens.sort_by_key(|token| token.directive);
        let code_end = tokens.partition_point(|token| !token.directive);
        let mut file = File { path: path.to_owned(), python, text, tokens, code_end, ..File::default() };
        file.pair_brackets();
        file.find_defines();
        file.outline();
        file
    }

    fn word(&self, token: usize) -> &str {
        self.tokens.get(token).map_or("", |token| &self.text[token.bytes.clone()])
    }

    fn is_word(&self, token: usize) -> bool {
        self.tokens.get(token).is_some_and(|token| token.kind == TokenKind::Word)
    }

    /// The token after this one, or after the group that it opens.
    fn skip(&self, token: usize) -> usize {
        self.partners.get(token).map_or(token, |&partner| partner.max(token)) + 1
    }

    /// The tokens of `range` that are outside brackets, and the opening brackets.
    fn top_level(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(range.start), |&at| Some(self.skip(at))).take_while(move |&at| at < range.end)
    }

    /// What the bracket at `open` encloses.
    fn inside(&self, open: usize) -> Range<usize> {
        open + 1..(self.skip(open) - 1).max(open + 1)
    }

    /// The token after the template arguments that open at `open`, if that is what they are.
    fn skip_template(&self, open: usize) -> Option<usize> {
        if self.word(open) != "<" {
            return None;
        }
        let mut depth = 0;
        for at in self.top_level(open..self.tokens.len()).take(64) {
            match self.word(at) {
                "<" => depth += 1,
                close @ (">" | ">>" | ">>>") => depth -= close.len() as i32,
                ";" | "{" | "}" | ")" | "]" | "&&" | "||" | "?" | "<<<" => return None,
                _ => {}
            }
            if depth <= 0 {
                return (depth == 0).then_some(at + 1);
            }
        }
        None
    }

    /// Splits at the separators that are outside brackets and template arguments.
    fn split(&self, range: Range<usize>, separator: &str) -> Vec<Range<usize>> {
        let (mut parts, mut start, mut at) = (Vec::new(), range.start, range.start);
        while at < range.end {
            if self.word(at) == separator {
                parts.push(start..at);
                start = at + 1;
            }
            let template = self.skip_template(at).filter(|&end| separator == "," && end <= range.end);
            at = template.unwrap_or_else(|| self.skip(at));
        }
        if !range.is_empty() {
            parts.push(start..range.end);
        }
        parts
    }

    fn pair_brackets(&mut self) {
        let mut partners: Vec<usize> = (0..self.tokens.len()).collect();
        let mut open = Vec::new();
        for at in 0..self.tokens.len() {
            let opener = match self.word(at) {
                "(" | "[" | "{" | "<<<" => {
                    open.push(at);
                    continue;
                }
                ")" => "(",
                "]" => "[",
                "}" => "{",
                ">>>" => "<<<",
                _ => continue,
            };
            if let Some(start) = open.pop_if(|start| self.word(*start) == opener) {
                (partners[start], partners[at]) = (at, start);
            }
        }
        self.partners = partners;
    }

    fn directives(&self, name: &str) -> Vec<Range<usize>> {
        let starts: Vec<usize> = (self.code_end..self.tokens.len()).filter(|&at| self.word(at) == "#").collect();
        let ends = starts.iter().copied().skip(1).chain([self.tokens.len()]);
        let named = starts.iter().zip(ends).filter(|&(&start, end)| self.word(start + 1) == name && start + 2 < end);
        named.map(|(start, end)| start + 2..end).collect()
    }

    fn find_defines(&mut self) {
        let takes_arguments = |name: usize| self.text[self.tokens[name].bytes.end..].starts_with('(');
        let (macros, plain): (Vec<_>, Vec<_>) =
            self.directives("define").into_iter().partition(|words| takes_arguments(words.start));
        self.defines = plain.into_iter().map(|words| (words.start, words.start + 1..words.end)).collect();
        self.macros = macros;
    }
}

/// Reads each file once.
#[derive(Default)]
pub struct Sources {
    files: FxHashMap<String, Option<Arc<File>>>,
}

impl Sources {
    pub fn file(&mut self, path: &str) -> Option<Arc<File>> {
        self.load(path, 0)
    }

    fn load(&mut self, path: &str, depth: usize) -> Option<Arc<File>> {
        if let Some(known) = self.files.get(path) {
            return known.clone();
        }
        // This entry also ends a cycle of includes.
        self.files.insert(path.to_owned(), None);
        let mut file = File::parse(path, &report::read_source(path)?);
        for include in file.directives("include").into_iter().filter(|_| depth < DEEPEST_INCLUDE) {
            let name = file.word(include.start).strip_prefix('"').map(|name| name.trim_end_matches('"'));
            let beside = name.zip(Path::new(path).parent()).map(|(name, folder)| folder.join(name));
            file.includes.extend(beside.and_then(|header| self.load(&header.to_string_lossy(), depth + 1)));
        }
        let file = Arc::new(file);
        self.files.insert(path.to_owned(), Some(file.clone()));
        Some(file)
    }
}
