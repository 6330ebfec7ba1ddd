//! Shuffles and votes for which all the lanes are there already, and which therefore act on whole registers.

use super::Machine;
use super::collectives::{mask_register, shuffle_source};
use crate::code::{Collective, Op, Shuffle};
use crate::lanes::{Class, Registers, Sources};
use crate::{Sync, bits};

/// Each lane's source, and a bit for those that have one.
type Route = ([u32; 32], u32);
/// By a shuffle's mode, selector and control.
pub(super) type Routes = rustc_hash::FxHashMap<(Shuffle, u32, u32), Route>;

fn route(&(mode, selector, control): &(Shuffle, u32, u32)) -> Route {
    let source = |lane: usize| shuffle_source(mode, lane as u32, selector, control);
    let valid = (0..32).fold(0, |valid, lane| valid | u32::from(source(lane).is_some()) << lane);
    (std::array::from_fn(|lane| source(lane).unwrap_or(lane as u32)), valid)
}

/// `None` unless all lanes have one selector and control.
#[inline]
fn fixed_route<'r>(routes: &'r mut Routes, registers: &Registers, op: &Op, mode: Shuffle) -> Option<&'r Route> {
    let (selector, control) = (registers.uniform(op.regs[2])?, registers.uniform(op.regs[3])?);
    Some(routes.entry((mode, selector as u32 % 32, control as u32 & 0x1f1f)).or_insert_with_key(route))
}

impl Machine<'_> {
    /// With every lane there and named, nothing can wait or go wrong. Returns false for a form that it leaves alone.
    pub(super) fn among_whole_warps(&mut self, op: &Op, kind: Collective) -> bool {
        let (warps, registers) = (self.block.active.warp_bits(), &self.block.frame.registers);
        let mode = match kind {
            Collective::Sync => {
                bits(warps).for_each(|warp| self.announce(&Sync::Warp { warp, lanes: u32::MAX }));
                return true;
            }
            _ if self.block.tainted => return false,
            Collective::Ballot | Collective::All | Collective::Any => return self.vote_in_whole_warps(op, kind),
            Collective::Shuffle(mode) => mode,
            _ => return false,
        };
        let is_narrow = [op.regs[0], op.regs[1]].iter().all(|&reg| registers.class(reg) == Class::Narrow);
        if mode == Shuffle::Index
            && is_narrow
            && registers.class(op.regs[2]) == Class::Narrow
            && registers.uniform(op.regs[3]) == Some(31)
        {
            return self.pick_in_whole_warps(op);
        }
        let Some(&(sources, valid)) = fixed_route(&mut self.routes, registers, op, mode).filter(|_| is_narrow) else {
            return false;
        };
        self.open_outputs(op);
        let registers = &mut self.block.frame.registers;
        registers.shuffle(op.regs[0], op.regs[1], Sources::Fixed(&sources), warps);
        if let Some(&reg) = op.outputs.get(1) {
            bits(warps).for_each(|warp| registers.put_flags(reg, warp, valid));
        }
        self.announce(&Sync::Exchange { warps });
        true
    }

    /// Each lane names the one that it reads, as in `ldmatrix`.
    fn pick_in_whole_warps(&mut self, op: &Op) -> bool {
        self.open_outputs(op);
        let (warps, registers) = (self.block.active.warp_bits(), &mut self.block.frame.registers);
        registers.shuffle(op.regs[0], op.regs[1], Sources::Register(op.regs[2]), warps);
        if let Some(&reg) = op.outputs.get(1) {
            bits(warps).for_each(|warp| registers.put_flags(reg, warp, u32::MAX));
        }
        self.announce(&Sync::Exchange { warps });
        true
    }

    fn vote_in_whole_warps(&mut self, op: &Op, kind: Collective) -> bool {
        let (warps, registers) = (self.block.active.warp_bits(), &self.block.frame.registers);
        let result = if kind == Collective::Ballot { Class::Narrow } else { Class::Predicate };
        if [op.regs[0], op.regs[1]].map(|reg| registers.class(reg)) != [result, Class::Predicate] {
            return false;
        }
        self.open_outputs(op);
        let registers = &mut self.block.frame.registers;
        for warp in bits(warps) {
            let ballot = registers.flags(op.regs[1], warps)[warp];
            let carried = if kind == Collective::All { ballot == u32::MAX } else { ballot != 0 };
            match kind {
                Collective::Ballot => registers.put_narrow(op.regs[0], warp, [ballot; 32]),
                _ => registers.put_flags(op.regs[0], warp, if carried { u32::MAX } else { 0 }),
            }
        }
        self.announce(&Sync::Exchange { warps });
        true
    }

    /// A shuffle by a fixed distance within parts of warps, such as tiles. The lanes that their masks name must be there.
    /// Returns false if a lane needs a closer look.
    pub(super) fn among_parts_of_warps(&mut self, op: &Op, mode: Shuffle) -> bool {
        let (active, masks, is_judged) = (self.block.active.clone(), mask_register(op), self.mask_key(op).is_some());
        let registers = &mut self.block.frame.registers;
        let is_narrow = [op.regs[0], op.regs[1], masks].iter().all(|&reg| registers.class(reg) == Class::Narrow);
        let Some(&(sources, valid)) = fixed_route(&mut self.routes, registers, op, mode).filter(|_| is_narrow) else {
            return false;
        };
        let masks = registers.narrow(masks, active.warp_bits()).as_chunks::<32>().0;
        // By warp: the lanes whose source takes part with them.
        let (mut served, mut all_meet) = ([0; 32], 0);
        for warp in active.warps() {
            let (present, mut named) = (active.word(warp), 0);
            for (lane, (mask, source)) in masks[warp].into_iter().zip(sources).enumerate() {
                served[warp] |= ((mask & present) >> (source % 32) & 1) << lane;
                named |= mask & 1 << lane;
            }
            if is_judged && present & !(served[warp] & named) != 0 {
                return false;
            }
            all_meet |=
                u32::from(masks[warp][present.trailing_zeros() as usize] & present == self.block.alive.word(warp))
                    << warp;
        }
        self.open_outputs(op);
        let registers = &mut self.block.frame.registers;
        for warp in active.warps() {
            let [old, offered] =
                [0, 1].map(|index| registers.narrow(op.regs[index], 1 << warp).as_chunks::<32>().0[warp]);
            let (present, mut new) = (active.word(warp), old);
            for lane in bits(present) {
                new[lane] = offered[sources[lane] as usize % 32] & (served[warp] >> lane & 1).wrapping_neg();
            }
            registers.put_narrow(op.regs[0], warp, new);
            if let Some(&reg) = op.outputs.get(1) {
                let old = registers.flags(reg, 1 << warp)[warp];
                registers.put_flags(reg, warp, old & !present | valid & present);
            }
        }
        if all_meet != 0 {
            self.announce(&Sync::Exchange { warps: all_meet });
        }
        true
    }
}
