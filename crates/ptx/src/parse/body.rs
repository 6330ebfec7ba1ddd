//! The statements of a function.

use super::constant::WARP_SIZE_NAME;
use super::cursor::{Cursor, Parsed, starts_name};
use super::{MAX_NESTING, MAX_REGISTERS};
use crate::{Guard, Instruction, Linkage, Loc, Operand, Space, Statement};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub locations: Vec<Loc>,
    /// `inlined_at` names a place, and means the latest `.loc` of that place.
    latest: FxHashMap<[u32; 3], u32>,
    registers: usize,
}

impl Body {
    /// Reads statements up to the unmatched `}` or the end of the text, which is not consumed.
    pub fn read(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let mut depth = 0;
        loop {
            match cursor.peek() {
                b'}' | 0 if depth == 0 => return Ok(()),
                b'{' if depth == MAX_NESTING => return Err(cursor.past_limit("levels of nesting", MAX_NESTING)),
                b'{' => {
                    depth += 1;
                    self.statements.push(Statement::Open);
                }
                b'}' => {
                    depth -= 1;
                    self.statements.push(Statement::Close);
                }
                b';' => {}
                _ => {
                    self.statement_or_its_text(cursor)?;
                    continue;
                }
            }
            cursor.at += 1;
        }
    }

    fn statement_or_its_text(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.at;
        match self.statement(cursor) {
            Err(stuck) if !stuck.fatal => {
                cursor.at = start;
                let text = Operand::Name(cursor.until(b';')?.to_owned());
                self.instruction(None, Instruction::UNPARSED.to_owned(), vec![text]);
                Ok(())
            }
            result => result,
        }
    }

    fn instruction(&mut self, guard: Option<Guard>, mnemonic: String, operands: Vec<Operand>) {
        let location = self.locations.len().checked_sub(1).map(|index| index as u32);
        self.statements.push(Statement::Instruction(Instruction { guard, mnemonic, operands, location }));
    }

    fn statement(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let start = cursor.at;
        match cursor.peek_directive() {
            Some("loc") => return self.location(cursor),
            Some("pragma") => return self.verbatim(cursor, start),
            Some(_) => return self.declarations(cursor),
            None => {}
        }
        let guard = if cursor.eat(b'@') {
            Some(Guard { negated: cursor.eat(b'!'), predicate: cursor.name()?.to_owned() })
        } else {
            None
        };
        let mut word = cursor.dotted_name()?.to_owned();
        if guard.is_none() && cursor.eat(b':') {
            if matches!(cursor.peek_directive(), Some("callprototype" | "calltargets")) {
                return self.verbatim(cursor, start);
            }
            let statement = if cursor.eat_directive("branchtargets") {
                Statement::BranchTargets { name: word, labels: cursor.list(b';', |c| c.name().map(str::to_owned))? }
            } else {
                Statement::Label(word)
            };
            self.statements.push(statement);
            return Ok(());
        }
        // Inline assembly may have blanks between modifiers.
        while cursor.peek_directive().is_some() {
            cursor.at += 1;
            word = word + "." + cursor.dotted_name()?;
        }
        let is_call = word.starts_with("call");
        let operands = cursor.list(b';', |cursor| {
            if is_call && cursor.eat(b'(') { cursor.list(b')', operand).map(Operand::List) } else { operand(cursor) }
        })?;
        self.instruction(guard, word, operands);
        Ok(())
    }

    fn verbatim(&mut self, cursor: &mut Cursor, start: usize) -> Parsed<()> {
        cursor.until(b';')?;
        self.statements.push(Statement::Verbatim(cursor.text[start..cursor.at].to_owned()));
        Ok(())
    }

    fn declarations(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        for variable in cursor.declarations(Linkage::Internal)? {
            if variable.space == Space::Reg {
                self.registers += variable.range.unwrap_or(1) as usize;
            }
            self.statements.push(Statement::Declare(Box::new(variable)));
        }
        if self.registers > MAX_REGISTERS { Err(cursor.past_limit("registers", MAX_REGISTERS)) } else { Ok(()) }
    }

    fn location(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let place = |cursor: &mut Cursor| Ok([cursor.decimal()?, cursor.decimal()?, cursor.decimal()?]);
        cursor.directive();
        let here = place(cursor)?;
        let (mut inlined_at, mut function_name) = (None, None);
        while cursor.eat(b',') {
            match cursor.name()? {
                "function_name" => {
                    let section = cursor.directive().map(|name| format!(".{name}"));
                    let label = section.map_or_else(|| cursor.name().map(str::to_owned), Ok)?;
                    let offset = cursor.displacement()?;
                    function_name = Some(if offset == 0 { label } else { format!("{label}+{offset}") });
                }
                "inlined_at" => {
                    let call = place(cursor)?;
                    let known = self.latest.get(&call).copied();
                    inlined_at = Some(known.unwrap_or_else(|| self.add_location(call, None, None)));
                }
                _ => return Err(cursor.expected("`function_name` or `inlined_at`")),
            }
        }
        // Newer LLVM counts the lines of inline assembly on from its own, though Triton's source has no such lines.
        let is_counted = cursor.assembly_locations.is_some_and(|earlier| earlier > 0);
        cursor.assembly_locations = cursor.assembly_locations.map(|earlier| earlier.saturating_add(1));
        if !is_counted {
            self.add_location(here, inlined_at, function_name);
        }
        Ok(())
    }

    fn add_location(&mut self, place: [u32; 3], inlined_at: Option<u32>, function_name: Option<String>) -> u32 {
        let (index, [file, line, column]) = (self.locations.len() as u32, place);
        self.locations.push(Loc { file, line, column, inlined_at, function_name });
        self.latest.insert(place, index);
        index
    }
}

fn operand(cursor: &mut Cursor) -> Parsed<Operand> {
    let first = single_operand(cursor)?;
    Ok(if cursor.eat(b'|') { Operand::Pair(Box::new(first), Box::new(single_operand(cursor)?)) } else { first })
}

fn single_operand(cursor: &mut Cursor) -> Parsed<Operand> {
    if cursor.eat(b'{') {
        return cursor.list(b'}', operand).map(Operand::Vector);
    }
    if cursor.eat(b'[') {
        let mut entries = cursor.list(b']', operand)?;
        let (base, offset) = match entries.as_mut_slice() {
            [Operand::Name(name)] => (Some(std::mem::take(name)), 0),
            [Operand::Offset(name, offset)] => (Some(std::mem::take(name)), *offset),
            [Operand::Number(crate::Number::Int(offset))] => (None, *offset),
            [] | [_] => return Err(cursor.expected("an address")),
            _ => return Ok(Operand::Indexed(entries)),
        };
        return Ok(Operand::Address { base, offset });
    }
    let start = cursor.at;
    let sign = [b'!', b'-'].into_iter().find(|sign| cursor.eat(*sign));
    let name = if starts_name(cursor.peek()) { cursor.dotted_name()? } else { "" };
    if name.is_empty() || name == WARP_SIZE_NAME {
        cursor.at = start;
        return cursor.constant().map(Operand::Number);
    }
    Ok(match (sign, cursor.displacement()?) {
        (None, 0) => Operand::Name(name.to_owned()),
        (None, offset) => Operand::Offset(name.to_owned(), offset),
        (Some(b'!'), 0) => Operand::Not(name.to_owned()),
        (Some(_), 0) => Operand::Negated(name.to_owned()),
        (Some(_), _) => return Err(cursor.expected("no offset after a negated name")),
    })
}
