//! The names that an instruction reads and writes, and whether it does anything else.

use isa::{Opcode, Unit};
use ptx::{Instruction, Operand};

pub fn is_arithmetic(instruction: &Instruction) -> bool {
    Opcode::named(instruction.opcode()).is_pure() && !instruction.has("cc")
}

fn collect<'a>(operand: &'a Operand, into: &mut Vec<&'a str>) {
    match operand {
        Operand::Name(name)
        | Operand::Not(name)
        | Operand::Negated(name)
        | Operand::Offset(name, _)
        | Operand::Address { base: Some(name), .. } => into.extend(name.split('.').next().filter(|name| *name != "_")),
        Operand::Pair(first, second) => [first, second].into_iter().for_each(|part| collect(part, into)),
        Operand::Vector(items) | Operand::List(items) | Operand::Indexed(items) => {
            items.iter().for_each(|item| collect(item, into));
        }
        Operand::Number(_) | Operand::Address { base: None, .. } => {}
    }
}

fn result_count(instruction: &Instruction) -> usize {
    let opcode = Opcode::named(instruction.opcode());
    usize::from(match (opcode.unit, instruction.operands.first()) {
        (_, None | Some(Operand::Address { .. } | Operand::Indexed(_))) => false,
        (Unit::Call, Some(first)) => matches!(first, Operand::List(_)),
        (Unit::Barrier, _) => instruction.has("red"),
        _ => opcode.has_result,
    })
}

pub fn written(instruction: &Instruction) -> Vec<&str> {
    let mut names = Vec::new();
    instruction.operands[..result_count(instruction)].iter().for_each(|operand| collect(operand, &mut names));
    names
}

pub fn read(instruction: &Instruction) -> Vec<&str> {
    let mut names: Vec<&str> = instruction.guard.iter().map(|guard| guard.predicate.as_str()).collect();
    instruction.operands[result_count(instruction)..].iter().for_each(|operand| collect(operand, &mut names));
    names
}

pub fn rename_in(operand: &mut Operand, rename: &mut impl FnMut(&mut String)) {
    match operand {
        Operand::Name(name) | Operand::Not(name) | Operand::Negated(name) | Operand::Offset(name, _) => rename(name),
        Operand::Address { base, .. } => base.iter_mut().for_each(rename),
        Operand::Pair(first, second) => [first, second].into_iter().for_each(|part| rename_in(part, rename)),
        Operand::Vector(items) | Operand::List(items) | Operand::Indexed(items) => {
            items.iter_mut().for_each(|item| rename_in(item, rename));
        }
        Operand::Number(_) => {}
    }
}
