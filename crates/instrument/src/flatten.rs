//! Removes nested scopes, so that code can be copied to the end of its function.

use crate::operands::rename_in;
use analysis::{Binding, Names};
use ptx::{Function, Statement};

/// The same function with unique names and no braces. Statements keep their places.
pub fn flatten(function: &Function) -> Function {
    let names = Names::new(function);
    let mut flat = Function { locations: Vec::new(), ..function.clone() };
    let mut nested = vec![false; function.params.len() + function.returns.len()];
    let mut depth = 0;
    for statement in flat.body.iter_mut().flatten() {
        match statement {
            Statement::Open => depth += 1,
            Statement::Close => depth -= 1,
            Statement::Declare(variable) => {
                // Other variables are named in findings, and compilers give them unique names.
                let renamed = depth > 0 && matches!(variable.space, ptx::Space::Reg | ptx::Space::Param);
                if renamed {
                    variable.name = format!("__cw{}_", nested.len());
                }
                nested.push(renamed);
            }
            _ => {}
        }
    }
    for (index, statement) in flat.body.iter_mut().flatten().enumerate() {
        let mut rename = |name: &mut String| {
            let (stem, selector) = name.split_at(name.find('.').unwrap_or(name.len()));
            *name = match names.lookup(index, stem) {
                Some(Binding::Statement(place)) => format!("$cw_label{place}"),
                Some(Binding::Declared { declaration, member }) if nested[declaration] => {
                    let member = names.declarations()[declaration].range.map(|_| member.to_string());
                    format!("__cw{declaration}_{}{selector}", member.unwrap_or_default())
                }
                _ => return,
            };
        };
        match statement {
            Statement::Open | Statement::Close => *statement = Statement::Verbatim(String::new()),
            Statement::Label(name) => rename(name),
            Statement::BranchTargets { name, labels } => labels.iter_mut().chain([name]).for_each(rename),
            Statement::Instruction(instruction) => {
                instruction.location = None;
                instruction.guard.iter_mut().for_each(|guard| rename(&mut guard.predicate));
                instruction.operands.iter_mut().for_each(|operand| rename_in(operand, &mut rename));
            }
            Statement::Declare(_) | Statement::Verbatim(_) => {}
        }
    }
    flat
}
