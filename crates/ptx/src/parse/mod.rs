//! PTX text to tree. This file reads what stands outside functions.

mod body;
mod constant;
mod cursor;
mod variable;

use crate::{Function, Linkage, Module, Statement};
use body::Body;
use cursor::{Cursor, Parsed, Stuck, continues_name};
use std::fmt;

/// The most text in one module.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// The deepest that scopes, brackets and expressions may each be nested.
pub const MAX_NESTING: usize = 64;
/// The most registers that one function may declare.
pub const MAX_REGISTERS: usize = 1 << 22;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {} of the PTX: {}", self.line, self.message)
    }
}

impl std::error::Error for Error {}

/// Parses a module, which ends at the first NUL if it has one.
///
/// A statement in a function that cannot be parsed is no error: see [`crate::Instruction::UNPARSED`].
pub fn parse(text: &str) -> Result<Module, Error> {
    Ok(Module { forbids_fusing: crate::notes::forbids_fusing(text), ..read(text, module)? })
}

/// Parses a run of statements, such as code to be inserted into a function.
pub fn parse_statements(text: &str) -> Result<Vec<Statement>, Error> {
    read(text, |cursor| {
        let mut body = Body::default();
        body.read(cursor)?;
        cursor.expect(0).map(|()| body.statements)
    })
}

fn read<T>(text: &str, whole: impl FnOnce(&mut Cursor) -> Parsed<T>) -> Result<T, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let mut cursor = Cursor::new(text);
    let result =
        if text.len() > MAX_TEXT_BYTES { Err(cursor.past_limit("bytes", MAX_TEXT_BYTES)) } else { whole(&mut cursor) };
    result.map_err(|Stuck { at, message, .. }| Error {
        line: 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count(),
        message,
    })
}

fn module(cursor: &mut Cursor) -> Parsed<Module> {
    let mut module = Module::default();
    if !cursor.eat_directive("version") {
        return Err(cursor.expected("`.version`"));
    }
    module.version.0 = cursor.decimal()?;
    cursor.expect(b'.')?;
    module.version.1 = cursor.decimal()?;
    while cursor.peek() != 0 {
        if !cursor.eat(b';') {
            item(cursor, &mut module)?;
        }
    }
    Ok(module)
}

fn item(cursor: &mut Cursor, module: &mut Module) -> Parsed<()> {
    let start = cursor.at;
    let linkages = [
        ("visible", Linkage::Visible),
        ("extern", Linkage::Extern),
        ("weak", Linkage::Weak),
        ("common", Linkage::Common),
    ];
    let linkage = linkages.iter().find(|(word, _)| cursor.eat_directive(word)).map_or(Linkage::Internal, |pair| pair.1);
    let after_linkage = cursor.at;
    match cursor.directive().ok_or_else(|| cursor.expected("a directive"))? {
        "target" => module.target = cursor.separated(|cursor| cursor.name().map(str::to_owned))?,
        "address_size" => {
            if cursor.decimal::<u32>()? != 64 {
                cursor.at = start;
                return Err(cursor.expected("64-bit addresses"));
            }
        }
        "file" => {
            let (number, mut path) = (cursor.decimal()?, cursor.string()?);
            if cursor.peek() == b'"' {
                path = std::path::Path::new(&path).join(cursor.string()?).to_string_lossy().into_owned();
            }
            while cursor.eat(b',') {
                cursor.decimal::<u64>()?;
            }
            module.files.insert(number, path);
        }
        "section" => {
            cursor.peek();
            let name = cursor.take_while(|byte| byte == b'.' || continues_name(byte)).to_owned();
            cursor.expect(b'{')?;
            module.sections.push((name, cursor.until(b'}')?.to_owned()));
        }
        "alias" => {
            let name = cursor.name()?.to_owned();
            cursor.expect(b',')?;
            module.aliases.push((name, cursor.name()?.to_owned()));
        }
        "pragma" => module.pragmas.push(format!(".pragma{};", cursor.until(b';')?)),
        word @ ("entry" | "func") => module.functions.push(function(cursor, linkage, word == "entry")?),
        _ => {
            cursor.at = after_linkage;
            module.variables.extend(cursor.declarations(linkage)?);
        }
    }
    Ok(())
}

fn function(cursor: &mut Cursor, linkage: Linkage, is_kernel: bool) -> Parsed<Function> {
    let parameters =
        |cursor: &mut Cursor| if cursor.eat(b'(') { cursor.list(b')', Cursor::parameter) } else { Ok(Vec::new()) };
    let (returns, name, params) = (parameters(cursor)?, cursor.name()?.to_owned(), parameters(cursor)?);
    let mut function = Function { name, linkage, is_kernel, returns, params, ..Function::default() };
    let mut body = Body::default();
    while let Some(word) = cursor.directive() {
        if word == "pragma" {
            body.statements.push(Statement::Verbatim(format!(".pragma{};", cursor.until(b';')?)));
            continue;
        }
        let values = if cursor.peek().is_ascii_digit() { cursor.separated(Cursor::integer)? } else { Vec::new() };
        function.directives.push((word.to_owned(), values));
    }
    if !cursor.eat(b';') {
        cursor.expect(b'{')?;
        body.read(cursor)?;
        cursor.expect(b'}')?;
        (function.body, function.locations) = (Some(body.statements), body.locations);
    }
    Ok(function)
}
