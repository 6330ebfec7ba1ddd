//! Leaves out the stores that would give a slot the value that it has.
//!
//! Where paths meet, a variable moves from register to register, twice in each turn of a loop. Those moves are no
//! assignments of the user's, and storing after each would take most of the time of a run. So this finds, for each
//! statement, the registers that hold the same as a slot on every path to there.

use explain::chain::destinations;
use ptx::{Instruction, Operand, Statement};
use rustc_hash::FxHashMap;

/// The code that gives a slot a new value.
pub struct Store<'a> {
    pub slot: usize,
    /// `None` for a constant.
    pub register: Option<&'a str>,
    pub code: String,
}

/// Slots, each with a register that holds the same.
type Copies<'a> = Vec<(usize, &'a str)>;

/// `stores` has those that are due after each statement. Gives the code of those that are needed.
pub fn needed<'a>(body: &'a [Statement], stores: &[Vec<Store<'a>>]) -> Vec<String> {
    let tables = body.iter().flat_map(|statement| match statement {
        Statement::BranchTargets { labels, .. } => &labels[..],
        _ => &[],
    });
    // What holds on all the branches to a label that have been seen. It only shrinks, so the passes come to an end.
    let mut at_labels: FxHashMap<&str, Copies> = tables.map(|label| (label.as_str(), Vec::new())).collect();
    loop {
        let before = at_labels.clone();
        let code = pass(body, stores, &mut at_labels);
        if at_labels == before {
            return code;
        }
    }
}

fn pass<'a>(
    body: &'a [Statement],
    stores: &[Vec<Store<'a>>],
    at_labels: &mut FxHashMap<&'a str, Copies<'a>>,
) -> Vec<String> {
    let (mut copies, mut falls_through) = (Copies::new(), true);
    let mut code = vec![String::new(); body.len()];
    for (index, statement) in body.iter().enumerate() {
        match statement {
            Statement::Label(name) => {
                if let Some(arriving) = at_labels.get(name.as_str()) {
                    copies = if falls_through { common(&copies, arriving) } else { arriving.clone() };
                    falls_through = true;
                }
            }
            Statement::Instruction(instruction) => {
                follow(instruction, &mut copies);
                if let ("bra", [Operand::Name(label)]) = (instruction.opcode(), &instruction.operands[..]) {
                    let known = at_labels.get(label.as_str()).map_or(copies.clone(), |known| common(known, &copies));
                    at_labels.extend(falls_through.then_some((label.as_str(), known)));
                    falls_through &= instruction.guard.is_some();
                }
            }
            _ => {}
        }
        for store in &stores[index] {
            let copy = store.register.map(|register| (store.slot, register));
            if copy.is_none_or(|copy| !copies.contains(&copy)) {
                copies.retain(|(slot, _)| *slot != store.slot);
                copies.extend(copy);
                code[index] += &store.code;
            }
        }
    }
    code
}

fn common<'a>(one: &Copies<'a>, other: &Copies<'a>) -> Copies<'a> {
    one.iter().filter(|copy| other.contains(copy)).copied().collect()
}

fn follow<'a>(instruction: &'a Instruction, copies: &mut Copies<'a>) {
    let written = destinations(instruction);
    copies.retain(|(_, register)| !written.contains(register));
    if let ("mov", None, [Operand::Name(to), Operand::Name(from)]) =
        (instruction.opcode(), &instruction.guard, &instruction.operands[..])
    {
        let more: Copies = copies.iter().filter(|(_, own)| own == from).map(|(slot, _)| (*slot, to.as_str())).collect();
        copies.extend(more);
    }
}
