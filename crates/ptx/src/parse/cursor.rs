//! Reading words, strings and punctuation from PTX text.

use super::MAX_NESTING;

/// What stopped the parser. The line is worked out only if this reaches the caller.
pub struct Stuck {
    pub at: usize,
    pub message: String,
    /// A limit was passed, so skipping the statement is no remedy.
    pub fatal: bool,
}

pub type Parsed<T> = Result<T, Stuck>;

/// `at` only ever stops at an ASCII byte or just after one, so slicing at it is safe.
pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
    depth: usize,
    /// Inside inline assembly, as LLVM's comments mark it: how many `.loc`s it has had.
    pub assembly_locations: Option<u32>,
}

pub fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || matches!(byte, b'_' | b'$' | b'%')
}

pub fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$')
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Cursor { text, at: 0, depth: 0, assembly_locations: None }
    }

    /// The byte `ahead` places on, or 0 past the end.
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn skip_past(&mut self, end: &str) {
        self.at = self.rest().find(end).map_or(self.text.len(), |found| self.at + found + end.len());
    }

    /// Skips blanks and comments, and returns the next byte, or 0 at the end.
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte(0) {
                b' ' | b'\t'..=b'\r' => self.at += 1,
                b'/' if self.byte(1) == b'/' => {
                    if self.rest().starts_with("// begin inline asm") {
                        self.assembly_locations = Some(0);
                    } else if self.rest().starts_with("// end inline asm") {
                        self.assembly_locations = None;
                    }
                    self.skip_past("\n");
                }
                b'/' if self.byte(1) == b'*' => {
                    self.at += 2;
                    self.skip_past("*/");
                }
                b'#' => self.skip_past("\n"),
                byte => return byte,
            }
        }
    }

    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == byte;
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, byte: u8) -> Parsed<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(&format!("`{}`", char::from(byte)))) }
    }

    pub fn expected(&self, what: &str) -> Stuck {
        let found: String = self.rest().chars().take_while(|c| !c.is_whitespace()).take(24).collect();
        let found = if self.rest().is_empty() { "the end".to_owned() } else { format!("`{}`", found.escape_debug()) };
        Stuck { at: self.at, message: format!("expected {what}, found {found}"), fatal: false }
    }

    pub fn past_limit(&self, what: &str, limit: usize) -> Stuck {
        Stuck { at: self.at, message: format!("more than {limit} {what}"), fatal: true }
    }

    pub fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        self.at += self.rest().bytes().take_while(|byte| wanted(*byte)).count();
        &self.text[start..self.at]
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        if !starts_name(self.peek()) {
            return Err(self.expected("a name"));
        }
        let start = self.at;
        self.at += 1;
        self.take_while(continues_name);
        Ok(&self.text[start..self.at])
    }

    /// A name with whatever is joined to it by `.` or `::`, as in `%tid.x` and `ld.shared::cta.u32`.
    pub fn dotted_name(&mut self) -> Parsed<&'a str> {
        let start = self.name().map(|name| self.at - name.len())?;
        loop {
            match (self.byte(0), self.byte(1)) {
                (b'.', next) if continues_name(next) => self.at += 1,
                (b':', b':') => self.at += 2,
                _ => return Ok(&self.text[start..self.at]),
            }
            self.take_while(continues_name);
        }
    }

    /// The next word without its dot, if it has one. Nothing is consumed.
    pub fn peek_directive(&mut self) -> Option<&'a str> {
        if self.peek() != b'.' || !starts_name(self.byte(1)) {
            return None;
        }
        let rest = &self.rest()[1..];
        Some(&rest[..rest.bytes().take_while(|byte| continues_name(*byte)).count()])
    }

    pub fn directive(&mut self) -> Option<&'a str> {
        self.peek_directive().inspect(|word| self.at += 1 + word.len())
    }

    pub fn eat_directive(&mut self, word: &str) -> bool {
        self.peek_directive() == Some(word) && self.directive().is_some()
    }

    /// Digits alone, for places where an expression could run on into the next line.
    pub fn decimal<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        self.peek();
        self.take_while(|byte| byte.is_ascii_digit()).parse().map_err(|_| self.expected("a number"))
    }

    /// A quoted string with C's escapes undone.
    pub fn string(&mut self) -> Parsed<String> {
        self.expect(b'"')?;
        let mut bytes = Vec::new();
        loop {
            bytes.extend(self.take_while(|byte| !matches!(byte, b'"' | b'\\' | b'\n')).bytes());
            if self.byte(0) != b'\\' {
                self.expect(b'"')?;
                return Ok(String::from_utf8_lossy(&bytes).into_owned());
            }
            self.at += 1;
            let octal = self.rest().get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
            let (byte, length) = match (octal, self.byte(0)) {
                (Some(byte), _) => (byte, 3),
                (None, b't') => (b'\t', 1),
                (None, b'n') => (b'\n', 1),
                (None, byte @ (b'"' | b'\\')) => (byte, 1),
                (None, _) => (b'\\', 0),
            };
            bytes.push(byte);
            self.at += length;
        }
    }

    /// Consumes up to and including `end`, ignoring any in comments and strings. Returns the text before it.
    pub fn until(&mut self, end: u8) -> Parsed<&'a str> {
        let start = self.at;
        loop {
            match self.peek() {
                byte if byte == end => break,
                0 => return Err(self.expected(&format!("`{}`", char::from(end)))),
                b'"' => drop(self.string()?),
                b'/' => self.at += 1,
                _ => drop(self.take_while(|byte| byte != end && !matches!(byte, 0 | b'"' | b'/'))),
            }
        }
        self.at += 1;
        Ok(&self.text[start..self.at - 1])
    }

    /// Runs a step that may recurse, within the limit on nesting.
    pub fn nested<T>(&mut self, step: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(self.past_limit("levels of nesting", MAX_NESTING));
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }

    /// One or more items with commas between them.
    pub fn separated<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        loop {
            items.push(item(self)?);
            if !self.eat(b',') {
                return Ok(items);
            }
        }
    }

    /// Any number of items with commas between them, then `end`.
    pub fn list<T>(&mut self, end: u8, item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        if self.eat(end) {
            return Ok(Vec::new());
        }
        let items = self.nested(|cursor| cursor.separated(item))?;
        self.expect(end)?;
        Ok(items)
    }
}
