//! The device runtime's grid barrier, which Numba calls where C++ has its own inline code.

use super::Lowered;
use super::asynchronous::synchronizing;
use super::builder::Builder;
use super::memory::Address;
use crate::code::{Atomic, AtomicKind, Barrier, Code, Scope, Special, ZERO};
use crate::lanes::{Class, Element, Reg, ops};

impl Builder<'_, '_> {
    /// The handle is the address of a counter of arrivals. It is null unless the launch is cooperative.
    pub fn grid_handle(&mut self, result: Reg) -> Lowered {
        let halves = [false, true].map(|high| self.read_special(Special::GridWorkspace { high }));
        let address = self.apply(&ops::JOIN_HALVES, &halves);
        let address = self.convert(address, self.class(result), false)?;
        self.copy(result, address);
        Ok(())
    }

    /// Each block's first thread counts it in, and waits until the count is a multiple of the blocks.
    pub fn synchronize_grid(&mut self, status: Reg, handle: Reg) -> Lowered {
        let counter =
            Address { base: self.convert(handle, Class::Wide, false)?, displacement: 0, shared: false, local: false };
        let (one, thread) = (self.constant(1, Class::Narrow), self.fold_axes(&ops::OR_32, Special::Thread));
        self.synchronize_block();
        let is_first = self.apply(&ops::EQ_32, &[thread, ZERO]);
        self.when(is_first, |this| {
            let blocks = this.fold_axes(&ops::MUL_32, Special::GridShape);
            let add = Atomic { update: |old, amount, _| old.wrapping_add(amount), kind: AtomicKind::IntegerAdd };
            let memory = counter.access(Element::B32, 1, synchronizing(Scope::Device, true, true));
            let ticket = this.produce(Code::Atomic(memory, add), Class::Narrow, &[counter.base, one, ZERO]);
            let round = this.apply(&ops::DIV_U32, &[ticket, blocks]);
            let (if_true, if_false) = (this.new_label(), this.new_label());
            this.place(if_true);
            let count = this.read(counter, Element::B32, 1, synchronizing(Scope::Device, true, false))[0];
            let present = this.apply(&ops::DIV_U32, &[count, blocks]);
            let is_closed = this.apply(&ops::EQ_32, &[present, round]);
            this.emit(Code::Branch { if_true, if_false }, &[], &[is_closed]);
            this.place(if_false);
            Ok(())
        })?;
        self.synchronize_block();
        let success = self.constant(0, self.class(status));
        self.copy(status, success);
        Ok(())
    }

    fn synchronize_block(&mut self) {
        self.emit(Code::Barrier(Barrier { waits: true, aligned: false, reduction: None }), &[], &[ZERO, ZERO]);
    }

    fn read_special(&mut self, special: Special) -> Reg {
        self.produce(Code::Special(special), Class::Narrow, &[])
    }

    fn fold_axes(&mut self, op: &'static crate::lanes::LaneOp, special: fn(usize) -> Special) -> Reg {
        let [x, y, z] = [0, 1, 2].map(|axis| self.read_special(special(axis)));
        let plane = self.apply(op, &[x, y]);
        self.apply(op, &[plane, z])
    }
}
