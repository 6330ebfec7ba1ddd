//! Shows each operation with its values to the observers that ask for that.

use super::Machine;
use crate::Operation;
use crate::code::{Code, Op};
use crate::lanes::Reg;

impl<'a> Machine<'a> {
    fn values_of(&mut self, regs: &[Reg]) -> Vec<Vec<u64>> {
        let (registers, geometry) = (&mut self.block.frame.registers, self.geometry);
        let all = |&reg| {
            let mut values = Vec::with_capacity(geometry.warps() * 32);
            (0..geometry.warps()).for_each(|warp| values.extend_from_slice(&registers.warp(reg, warp)));
            values.truncate(geometry.threads);
            values
        };
        regs.iter().map(all).collect()
    }

    /// Runs the operation first if it only computes or loads, so that its results can be shown. Returns whether it has
    /// run, or `None` if the active threads do not go on.
    pub(super) fn show_operation(&mut self, op: &'a Op) -> Option<bool> {
        if !self.observer.as_ref()?.watches(op.site) {
            return Some(false);
        }
        let inputs = self.values_of(&op.inputs);
        let has_run = match &op.code {
            Code::Lane(lane) => {
                let block = &mut self.block;
                let keep = block.keeps(op.regs[0]);
                block.frame.registers.compute(lane, &op.regs, &block.active, &block.extent, keep);
                true
            }
            Code::Scalar(_) | Code::Argument { .. } | Code::Special(_) | Code::Matrix(..) => {
                self.perform_other(op).then_some(true)?
            }
            Code::Load(memory) => self.access(op, memory).then_some(true)?,
            _ => false,
        };
        let outputs = if has_run { self.values_of(&op.outputs) } else { Vec::new() };
        let operation = Operation { site: op.site, block: self.block.id, threads: &self.block.active, inputs, outputs };
        let observer = self.observer.as_mut()?;
        self.halted |= !observer.operation(&operation, &mut self.objections);
        self.report_objections(op, None);
        (!self.halted).then_some(has_run)
    }
}
