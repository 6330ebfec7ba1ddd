//! Branches, barriers, fences and warp collectives.

use super::builder::Builder;
use super::memory::scope_of;
use super::{Lowered, malformed};
use crate::code::{Asynchronous, Barrier, Code, Collective, Fold, Reduction, Shuffle, Special, ZERO};
use crate::lanes::Class::{Narrow, Predicate};
use crate::lanes::Reg;
use analysis::Binding;
use ptx::{Instruction, Operand, Statement};

impl Builder<'_, '_> {
    fn labelled(&self, name: &str) -> Lowered<usize> {
        match self.names.lookup(self.statement, name) {
            Some(Binding::Statement(statement)) => Ok(statement),
            _ => malformed(),
        }
    }

    fn label_named(&mut self, name: &str) -> Lowered<u32> {
        let statement = self.labelled(name)?;
        if matches!(self.statements()[statement], Statement::Label(_)) {
            Ok(self.label_of(statement))
        } else {
            malformed()
        }
    }

    pub fn target(&mut self, operand: Option<&Operand>) -> Lowered<u32> {
        let Some(Operand::Name(name)) = operand else { return malformed() };
        self.label_named(name)
    }

    pub fn flow(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        let (code, inputs) = match (instruction.opcode(), operands.get(1)) {
            ("bra", _) => (Code::Jump(self.target(operands.first())?), None),
            ("brx", Some(Operand::Name(table))) => {
                let Statement::BranchTargets { labels, .. } = &self.statements()[self.labelled(table)?] else {
                    return malformed();
                };
                let targets = labels.iter().map(|label| self.label_named(label)).collect::<Lowered<_>>()?;
                (Code::Switch(targets), Some(self.nth(operands, 0, "u32")?))
            }
            ("ret", _) => {
                self.leave();
                return Ok(());
            }
            ("exit", _) => (Code::Exit, None),
            ("trap" | "brkpt", _) => (Code::Trap, None),
            _ => return malformed(),
        };
        self.emit(code, &[], inputs.as_slice());
        Ok(())
    }

    pub fn whole_warp(&mut self) -> Reg {
        self.constant(u32::MAX.into(), Narrow)
    }

    pub fn sync_warp(&mut self) {
        let mask = self.whole_warp();
        self.emit(Code::Collective(Collective::Sync), &[], &[mask]);
    }

    pub fn barrier(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands[..];
        if instruction.has("warp") {
            let mask = self.nth(operands, 0, "b32")?;
            self.emit(Code::Collective(Collective::Sync), &[], &[mask]);
        } else if instruction.has("cluster") && instruction.has("arrive") {
            self.emit(Code::ClusterArrive { releases: !instruction.has("relaxed") }, &[], &[]);
        } else if instruction.has("cluster") {
            let (if_false, if_true) = (self.new_label(), self.new_label());
            self.place(if_false);
            let open = self.produce(Code::ClusterOpen, Predicate, &[]);
            self.emit(Code::Branch { if_true, if_false }, &[], &[open]);
            self.place(if_true);
        } else {
            let reductions = [("popc", Reduction::Count), ("and", Reduction::All), ("or", Reduction::Any)];
            let reduction =
                reductions.into_iter().find(|(word, _)| instruction.has(word)).map(|(_, reduction)| reduction);
            let aligned = instruction.opcode() == "bar" || instruction.has("aligned");
            let code = Code::Barrier(Barrier { waits: !instruction.has("arrive"), aligned, reduction });
            let numbers = if reduction.is_some() {
                operands.get(1..operands.len().max(1) - 1).unwrap_or_default()
            } else {
                operands
            };
            let mut inputs =
                vec![self.nth(numbers, 0, "u32")?, if numbers.len() > 1 { self.nth(numbers, 1, "u32")? } else { ZERO }];
            let Some(reduction) = reduction else {
                self.emit(code, &[], &inputs);
                return Ok(());
            };
            inputs.push(self.nth(operands, operands.len() - 1, "pred")?);
            let class = if reduction == Reduction::Count { Narrow } else { Predicate };
            self.emit_into(code, operands.first(), &[class], &inputs, false)?;
        }
        Ok(())
    }

    pub fn dependent_launch(&mut self, instruction: &Instruction) -> Lowered {
        if instruction.has("wait") {
            self.emit(Code::AwaitPrimary, &[], &[]);
        } else {
            self.linker.program.triggers_early = true;
        }
        Ok(())
    }

    pub fn fence(&mut self, instruction: &Instruction) -> Lowered {
        if !instruction.has("proxy") {
            self.emit(Code::Fence(scope_of(instruction)), &[], &[]);
        } else if instruction.modifiers().any(|word| word.starts_with("async")) {
            self.emit_asynchronous(Asynchronous::ProxyFence, &[], &[])?;
        }
        Ok(())
    }

    pub fn collective(&mut self, instruction: &Instruction) -> Lowered {
        let operands = &instruction.operands;
        let words: Vec<&str> = instruction.mnemonic.split('.').filter(|&word| word != "sync").collect();
        let shuffle = |mode| (Collective::Shuffle(mode), &[Narrow, Predicate][..], &["b32"; 3][..]);
        let vote = |kind| (kind, &[Predicate][..], &["pred"][..]);
        let fold = |fold| (Collective::Reduce(fold), &[Narrow][..], &["b32"][..]);
        let (kind, results, types) = match words[..] {
            ["activemask", _] => {
                return self.emit_into(Code::Special(Special::ActiveMask), operands.first(), &[Narrow], &[], false);
            }
            ["shfl", "up", _] => shuffle(Shuffle::Up),
            ["shfl", "down", _] => shuffle(Shuffle::Down),
            ["shfl", "bfly", _] => shuffle(Shuffle::Butterfly),
            ["shfl", "idx", _] => shuffle(Shuffle::Index),
            ["vote", "all", _] => vote(Collective::All),
            ["vote", "any", _] => vote(Collective::Any),
            ["vote", "uni", _] => vote(Collective::Unanimous),
            ["vote", "ballot", _] => (Collective::Ballot, &[Narrow][..], &["pred"][..]),
            ["match", "any", _] => (Collective::MatchAny, &[Narrow][..], &words[2..]),
            ["match", "all", _] => (Collective::MatchAll, &[Narrow, Predicate][..], &words[2..]),
            ["redux", "add", "u32" | "s32"] => fold(Fold::Add),
            ["redux", "min", ty @ ("u32" | "s32")] => fold(Fold::Min { signed: ty == "s32" }),
            ["redux", "max", ty @ ("u32" | "s32")] => fold(Fold::Max { signed: ty == "s32" }),
            ["redux", "and", _] => fold(Fold::And),
            ["redux", "or", _] => fold(Fold::Or),
            ["redux", "xor", _] => fold(Fold::Xor),
            ["elect"] => (Collective::Elect, &[Narrow, Predicate][..], &[][..]),
            _ => return malformed(),
        };
        let mut inputs =
            (1..).zip(types).map(|(index, ty)| self.nth(operands, index, ty)).collect::<Lowered<Vec<_>>>()?;
        inputs.push(if instruction.has("sync") {
            self.nth(operands, types.len() + 1, "b32")?
        } else {
            self.produce(Code::Special(Special::ActiveMask), Narrow, &[])
        });
        self.emit_into(Code::Collective(kind), operands.first(), results, &inputs, false)
    }
}
