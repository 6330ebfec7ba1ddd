//! Shuffles, votes and the other instructions for which the lanes named in a mask wait for each other.

use super::Machine;
use super::schedule::State;
use super::taint::Taint;
use crate::code::{Code, Collective, Fold, Op, Shuffle};
use crate::collect::Key;
use crate::lanes::Class;
use crate::{FaultKind, LaneSet, Sync, WarpMaskFault, bits};

/// Lanes of one warp that take part from one place.
#[derive(Clone, Copy)]
struct Party<'a> {
    frame: u32,
    op: &'a Op,
    lanes: u32,
}

pub(super) fn mask_register(op: &Op) -> u32 {
    op.inputs[op.inputs.len() - 1]
}

impl<'a> Machine<'a> {
    /// Returns whether the active threads go on.
    pub(super) fn collective(&mut self, op: &Op, kind: Collective) -> bool {
        let (active, frame) = (self.block.active.clone(), self.block.frame.id);
        let party = |warp| Party { frame, op, lanes: active.word(warp) };
        let names_all = self.block.frame.registers.uniform(mask_register(op)) == Some(u32::MAX.into());
        if names_all && active.warps().all(|warp| active.word(warp) == u32::MAX) && self.among_whole_warps(op, kind) {
            return true;
        }
        if active
            .warps()
            .any(|warp| self.named(party(warp), warp) & self.block.alive.word(warp) & !active.word(warp) != 0)
        {
            self.block.park(&active, self.block.pc, State::AtCollective);
            self.resolve_collectives(false);
            return false;
        }
        let is_plain = !self.block.tainted && !self.context.options.exact;
        if matches!(kind, Collective::Shuffle(mode) if is_plain && self.among_parts_of_warps(op, mode)) {
            return true;
        }
        self.open_outputs(op);
        active.warps().for_each(|warp| self.exchange(kind, warp, &[party(warp)]));
        true
    }

    /// All lanes that any of the party's masks name.
    fn named(&mut self, party: Party, warp: usize) -> u32 {
        let (registers, mask) = (&mut self.block.frame_at_mut(party.frame).registers, mask_register(party.op));
        if let Some(named) = registers.uniform(mask) {
            return named as u32;
        } else if registers.class(mask) == Class::Narrow && party.lanes == u32::MAX {
            return registers.narrow(mask, 1 << warp)[warp * 32..][..32].iter().fold(0, |named, own| named | own);
        }
        bits(party.lanes).fold(0, |named, lane| named | registers.get(mask, warp * 32 + lane) as u32)
    }

    fn mask_of(&self, party: Party, lane: usize) -> u32 {
        self.block.frame_at(party.frame).registers.get(mask_register(party.op), lane) as u32
    }

    /// Completes the collectives that all their lanes have reached, and returns whether there were any. With `force`,
    /// nothing else can run, so lanes that are still missing are reported and done without.
    pub(super) fn resolve_collectives(&mut self, force: bool) -> bool {
        let mut resolved = false;
        for warp in self.block.alive.warps() {
            while let Some((kind, parties, groups)) = self.find_complete(warp, force && !resolved) {
                for party in &parties {
                    party
                        .op
                        .outputs
                        .iter()
                        .for_each(|&reg| _ = self.block.frame_at_mut(party.frame).registers.open(reg, true));
                }
                self.exchange(kind, warp, &parties);
                let running = self.block.frame.id;
                for (party, group) in parties.iter().zip(groups) {
                    let (lanes, pc) = (LaneSet::in_warp(warp, party.lanes), self.block.groups[group].pc);
                    self.block.groups[group].lanes.subtract(&lanes);
                    self.block.switch_frame(party.frame);
                    self.block.park(&lanes, pc + 1, State::Ready);
                }
                self.block.switch_frame(running);
                resolved = true;
            }
        }
        self.block.groups.retain(|group| !group.lanes.is_empty());
        resolved
    }

    /// Waiting lanes of a warp that can go on together, with the groups that they are in.
    fn find_complete(&mut self, warp: usize, force: bool) -> Option<(Collective, Vec<Party<'a>>, Vec<usize>)> {
        let mut waiting = Vec::new();
        for (index, group) in
            self.block.groups.iter().enumerate().filter(|(_, group)| group.state == State::AtCollective)
        {
            let op = &self.block.frame_at(group.frame).function.ops[group.pc];
            if let (&Code::Collective(kind), lanes @ 1..) = (&op.code, group.lanes.word(warp)) {
                waiting.push((kind, Party { frame: group.frame, op, lanes }, index));
            }
        }
        for &(kind, party, _) in &waiting {
            let mut untried = party.lanes;
            while let Some(lane) = bits(untried).next() {
                let mask = self.mask_of(party, warp * 32 + lane);
                let with_mask = |party: Party| {
                    bits(party.lanes)
                        .filter(|lane| self.mask_of(party, warp * 32 + lane) == mask)
                        .fold(0, |lanes, lane| lanes | 1 << lane)
                };
                let alike = waiting
                    .iter()
                    .filter(|(other, ..)| *other == kind)
                    .map(|&(_, party, group)| (Party { lanes: with_mask(party), ..party }, group));
                let (parties, groups): (Vec<_>, Vec<_>) = alike.filter(|(party, _)| party.lanes != 0).unzip();
                let present = parties.iter().fold(0, |present, party| present | party.lanes);
                let missing = mask & self.block.alive.word(warp) & !present;
                if missing != 0 && force {
                    let others = self.block.groups.iter().find(|group| group.lanes.word(warp) & missing != 0);
                    let elsewhere =
                        others.map(|group| self.block.stack_of(group.frame, self.block.waiting_site(group)));
                    self.report_mask(party, warp * 32 + lane, WarpMaskFault::NeverArrive { mask, missing, elsewhere });
                }
                if missing == 0 || force {
                    return Some((kind, parties, groups));
                }
                untried &= !present;
            }
        }
        None
    }

    /// `None` if faults in its mask would be no news.
    pub(super) fn mask_key(&self, op: &Op) -> Option<Key> {
        let key = Key::Mask { line: self.context.launch.kernel.info(op.site).line };
        (self.context.options.sync && !self.context.known.has(key)).then_some(key)
    }

    fn report_mask(&mut self, party: Party, lane: usize, fault: WarpMaskFault) {
        if let Some(key) = self.mask_key(party.op) {
            self.record(key, lane, |this| {
                (this.block.stack_of(party.frame, party.op.site), FaultKind::WarpMask(fault))
            });
        }
    }

    /// The results must be open.
    fn exchange(&mut self, kind: Collective, warp: usize, parties: &[Party]) {
        let (mut operands, mut masks, mut present) = ([[0; 32]; 3], [0; 32], 0);
        for &party in parties {
            let registers = &mut self.block.frame_at_mut(party.frame).registers;
            let targets = operands.iter_mut().take(party.op.inputs.len() - 1).chain([&mut masks]);
            for (values, &reg) in targets.zip(&party.op.inputs) {
                let given = registers.warp(reg, warp);
                if present == 0 {
                    *values = given
                } else {
                    bits(party.lanes).for_each(|lane| values[lane] = given[lane])
                }
            }
            present |= party.lanes;
            let absent = (0..32).fold(0, |absent, lane| absent | !masks[lane] as u32 & 1 << lane) & party.lanes;
            for lane in bits(if absent != 0 && self.mask_key(party.op).is_some() { absent } else { 0 }) {
                self.report_mask(party, warp * 32 + lane, WarpMaskFault::CallerAbsent { mask: masks[lane] as u32 });
            }
        }
        let peers = masks.map(|mask| mask as u32 & present);
        let (mut results, mut sources) = ([[0; 32]; 2], [0; 32]);
        if let Collective::Shuffle(mode) = kind {
            for lane in 0..32 {
                let source = shuffle_source(mode, lane as u32, operands[1][lane] as u32, operands[2][lane] as u32);
                sources[lane] = source.unwrap_or(lane as u32) % 32;
                let offered = peers[lane] >> sources[lane] & 1 == 1;
                (results[0][lane], results[1][lane]) =
                    (if offered { operands[0][sources[lane] as usize] } else { 0 }, source.is_some().into());
            }
            let absent =
                (0..32).fold(0, |absent, lane| absent | (!(peers[lane] | 1 << lane) >> sources[lane] & 1) << lane);
            if self.block.tainted
                || absent & present != 0 && parties.iter().any(|party| self.mask_key(party.op).is_some())
            {
                self.shuffle_taint(warp, parties, &sources, absent, &masks);
            }
        } else {
            let mut last = (None, [0; 2]);
            for lane in bits(present) {
                if last.0 != Some(peers[lane]) || matches!(kind, Collective::MatchAny | Collective::Elect) {
                    last = (Some(peers[lane]), combine(kind, &operands[0], peers[lane], lane));
                    if kind == Collective::Sync {
                        self.announce(&Sync::Warp { warp, lanes: self.with_ended(warp, peers[lane]) });
                    }
                }
                [results[0][lane], results[1][lane]] = last.1;
            }
            if self.block.tainted && !matches!(kind, Collective::Sync | Collective::Elect) {
                self.combined_taint(kind, warp, parties, &operands[0], &peers);
            }
        }
        if kind != Collective::Sync && peers[present.trailing_zeros() as usize % 32] == self.block.alive.word(warp) {
            self.announce(&Sync::Exchange { warps: 1 << warp });
        }
        for party in parties {
            let registers = &mut self.block.frame_at_mut(party.frame).registers;
            party
                .op
                .outputs
                .iter()
                .zip(&results)
                .for_each(|(&reg, values)| registers.put_warp(reg, warp, party.lanes, values));
        }
    }

    /// When all the remaining lanes of a warp meet, those that have ended are as good as there.
    fn with_ended(&self, warp: usize, lanes: u32) -> u32 {
        if lanes == self.block.alive.word(warp) { u32::MAX } else { lanes }
    }

    /// The taint of each lane's operand.
    fn offered_taints(&self, warp: usize, parties: &[Party]) -> [Taint; 32] {
        let mut offered = [Taint::CLEAN; 32];
        for party in parties {
            let taints = &self.block.frame_at(party.frame).taints;
            bits(party.lanes).for_each(|lane| offered[lane] = taints.get(party.op.inputs[0], warp * 32 + lane));
        }
        offered
    }

    /// A vote, match or reduction is unwritten if any lane's operand is, unless a written one decides it.
    fn combined_taint(
        &mut self,
        kind: Collective,
        warp: usize,
        parties: &[Party],
        values: &[u64; 32],
        peers: &[u32; 32],
    ) {
        let offered = self.offered_taints(warp, parties);
        let unwritten = (0..32).fold(0, |lanes, lane| lanes | u32::from(offered[lane].bits != 0) << lane);
        for party in parties {
            for lane in bits(party.lanes) {
                let (unknown, known) = (peers[lane] & unwritten, peers[lane] & !unwritten);
                let tainted_bits = match kind {
                    Collective::Ballot => unknown,
                    Collective::Any if bits(known).any(|peer| values[peer] != 0) => 0,
                    Collective::All if bits(known).any(|peer| values[peer] == 0) => 0,
                    _ => u32::MAX,
                };
                let source = bits(unknown).next().map(|peer| offered[peer]);
                let taint =
                    source.map_or(Taint::CLEAN, |source| Taint { bits: tainted_bits.into(), computed: true, ..source });
                let taints = &mut self.block.frame_at_mut(party.frame).taints;
                party.op.outputs.iter().for_each(|&reg| taints.set(reg, warp * 32 + lane, taint));
            }
        }
    }

    /// A value from a lane that takes no part is like unwritten memory: a fault only if it comes to matter.
    fn shuffle_taint(&mut self, warp: usize, parties: &[Party], sources: &[u32; 32], absent: u32, masks: &[u64; 32]) {
        let offered = self.offered_taints(warp, parties);
        for party in parties {
            let absent = if self.mask_key(party.op).is_some() { absent } else { 0 };
            for lane in bits(party.lanes) {
                let taint = if absent >> lane & 1 == 1 {
                    self.absent_lane_taint((party.frame, party.op), warp * 32 + lane, masks[lane] as u32, sources[lane])
                } else {
                    offered[sources[lane] as usize]
                };
                self.block.frame_at_mut(party.frame).taints.set(party.op.outputs[0], warp * 32 + lane, taint);
            }
        }
    }
}

/// `None` when the source lies outside the lane's segment, so that it keeps its own value.
#[inline]
pub(super) fn shuffle_source(mode: Shuffle, lane: u32, selector: u32, control: u32) -> Option<u32> {
    let (selector, segment) = (selector & 31, control >> 8 & 31);
    let bound = lane & segment | control & 31 & !segment;
    match mode {
        Shuffle::Up => lane.checked_sub(selector).filter(|&source| source >= bound),
        Shuffle::Down => Some(lane + selector).filter(|&source| source <= bound),
        Shuffle::Butterfly => Some(lane ^ selector).filter(|&source| source <= bound),
        Shuffle::Index => Some(lane & segment | selector & !segment).filter(|&source| source <= bound),
    }
}

fn combine(kind: Collective, values: &[u64; 32], peers: u32, lane: usize) -> [u64; 2] {
    let those = |test: &dyn Fn(u64) -> bool| {
        bits(peers).fold(0, |found: u32, peer| found | u32::from(test(values[peer])) << peer)
    };
    let (ballot, alike) = (|| those(&|value| value != 0), || those(&|value| value == values[lane]));
    match kind {
        Collective::Sync | Collective::Shuffle(_) => [0, 0],
        Collective::All => [(ballot() == peers).into(), 0],
        Collective::Any => [(ballot() != 0).into(), 0],
        Collective::Unanimous => [(alike() == peers).into(), 0],
        Collective::Ballot => [ballot().into(), 0],
        Collective::MatchAny => [alike().into(), 0],
        Collective::MatchAll if alike() == peers => [peers.into(), 1],
        Collective::MatchAll => [0, 0],
        Collective::Elect => [peers.trailing_zeros().into(), (peers.trailing_zeros() as usize == lane).into()],
        Collective::Reduce(fold) => {
            let step = |a: u32, b: u32| match fold {
                Fold::Add => a.wrapping_add(b),
                Fold::Min { signed: true } => (a as i32).min(b as i32) as u32,
                Fold::Max { signed: true } => (a as i32).max(b as i32) as u32,
                Fold::Min { .. } => a.min(b),
                Fold::Max { .. } => a.max(b),
                Fold::And => a & b,
                Fold::Or => a | b,
                Fold::Xor => a ^ b,
            };
            [bits(peers).map(|peer| values[peer] as u32).reduce(step).unwrap_or(0).into(), 0]
        }
    }
}
