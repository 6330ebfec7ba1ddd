//! Finds the accesses that repeat an earlier one exactly. Unrolled loops over tiles have hundreds, and the time that the
//! driver takes to compile grows faster than the number of checks.

use crate::calls::instructions;
use crate::operands::{read, written};
use analysis::Dominance;
use ptx::{Function, Instruction, Operand, Statement};
use rustc_hash::{FxHashMap, FxHashSet};

/// An access is compared with so many earlier ones like it. More would only serve code with many arms.
const CANDIDATES: usize = 4;

/// A statement that may leave the function is taken to go on too, which only adds paths.
fn successors(statements: &[Statement]) -> Vec<Vec<usize>> {
    let (mut labels, mut in_tables) = (FxHashMap::default(), Vec::new());
    for (at, statement) in statements.iter().enumerate() {
        match statement {
            Statement::Label(name) => _ = labels.insert(name.as_str(), at),
            Statement::BranchTargets { labels, .. } => in_tables.extend(labels.iter().map(String::as_str)),
            _ => {}
        }
    }
    let from = |(at, statement): (usize, &Statement)| {
        let (targets, goes_on) = match statement {
            Statement::Instruction(own) if own.opcode() == "bra" => (read(own), own.guard.is_some()),
            Statement::Instruction(own) if own.opcode() == "brx" => (in_tables.clone(), true),
            _ => (Vec::new(), true),
        };
        let next = Some(at + 1).filter(|&next| goes_on && next < statements.len());
        targets.into_iter().filter_map(|name| labels.get(name).copied()).chain(next).collect()
    };
    statements.iter().enumerate().map(from).collect()
}

/// The statements of a flat function that can be reached only through another with the same mnemonic and the same values
/// of `place`, which gives the operands that say what an instruction touches, or none if it is not of interest.
pub fn repeats<'a>(function: &'a Function, place: impl Fn(&'a Instruction) -> Vec<&'a Operand>) -> FxHashSet<usize> {
    let accesses =
        Vec::from_iter(instructions(function).map(|(at, own)| (at, own, place(own))).filter(|own| !own.2.is_empty()));
    // What cannot be parsed may set any register, or jump anywhere.
    if accesses.len() < 2 || instructions(function).any(|(_, own)| own.opcode() == Instruction::UNPARSED) {
        return FxHashSet::default();
    }
    let dominance = Dominance::new(&successors(function.body.as_deref().unwrap_or_default()));
    let mut definitions = FxHashMap::<&str, Vec<usize>>::default();
    for (at, instruction) in instructions(function) {
        written(instruction).into_iter().for_each(|name| definitions.entry(name).or_default().push(at));
    }
    // With one definition, which comes before the first access, a register cannot change without that running again.
    let keeps_value = |operand: &Operand, first: usize| {
        let (Operand::Name(name) | Operand::Address { base: Some(name), .. }) = operand else { return true };
        definitions
            .get(name.as_str())
            .is_none_or(|all| matches!(all[..], [only] if dominance.comes_before(only, first)))
    };
    let (mut firsts, mut found) = (FxHashMap::<_, Vec<usize>>::default(), FxHashSet::default());
    for (at, instruction, operands) in accesses {
        let key = (&instruction.mnemonic, Vec::from_iter(operands.iter().map(ToString::to_string)));
        let earlier = firsts.entry(key).or_default();
        if earlier.iter().rev().take(CANDIDATES).any(|&first| dominance.comes_before(first, at)) {
            found.insert(at);
        } else if instruction.guard.is_none() && operands.iter().all(|operand| keeps_value(operand, at)) {
            earlier.push(at);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    fn count(body: &str) -> usize {
        let text = format!(".version 8.0\n.entry k() {{ .reg .b32 %a, %v; .reg .pred %p; mov.u32 %a, 0; {body} }}");
        let function = crate::flatten::flatten(
            &ptx::parse(&text.replace("LOAD", "ld.shared.u32 %v, [%a];")).unwrap().functions[0],
        );
        super::repeats(&function, |own| own.operands.iter().skip(1).filter(|_| own.opcode() == "ld").collect()).len()
    }

    #[test]
    fn only_what_surely_follows_the_same_access_is_a_repeat() {
        assert_eq!(count("LOAD LOAD L: LOAD @%p bra L; @%p LOAD"), 3);
        for body in [
            "@%p LOAD LOAD",
            "@%p bra L; LOAD L: LOAD",
            "LOAD add.u32 %a, %a, 4; LOAD",
            "LOAD L: LOAD add.u32 %a, %a, 4; @%p bra L;",
            "@%p bra M; LOAD L: LOAD ret; M: bra L;",
            "T: .branchtargets L; brx.idx %v, T; LOAD L: LOAD",
            "LOAD ld.shared.u32 %v, [%a+4];",
        ] {
            assert_eq!(count(body), 0, "{body}");
        }
    }
}
