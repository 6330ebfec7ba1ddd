//! The parts of dynamic shared memory, from the pointer variables of the `-G` build that all threads agree on.

use super::ledger::{Ledger, PartId, Touch};
use super::{Name, Overrun, Witness};
use crate::rehearsal::pointers::Pointers;
use emulator::{Access, AccessKind, BlockId, Detail, Fault, Launch, Objection, Observer, Operation, Region, SiteId};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// A pointer that takes more values than this walks through the memory.
const MOST_PARTS: usize = 64;

pub struct Shared<'a> {
    launch: &'a Launch,
    pointers: &'a Pointers,
    block: u64,
    /// What each variable points to now, if that is the start of a part.
    current: FxHashMap<SiteId, PartId>,
    ledger: Ledger<SiteId, Witness>,
    found: Vec<Fault>,
    /// Blocks that take turns would mix their parts.
    is_mixed: bool,
    is_open: bool,
}

impl<'a> Shared<'a> {
    pub fn new(launch: &'a Launch, pointers: &'a Pointers) -> Self {
        let (current, ledger, found) = Default::default();
        Shared { launch, pointers, block: 0, current, ledger, found, is_mixed: false, is_open: false }
    }

    pub fn finish(self) -> Vec<Fault> {
        self.found
    }

    fn name(&self, part: PartId) -> Name {
        let site = self.ledger.parts[&part].name;
        let (text, is_whole) = self.pointers.variables[&site].clone();
        Name { text: Some(text), is_variable: true, is_whole, place: None, site: Some(site) }
    }
}

impl Observer for Shared<'_> {
    fn detail(&self) -> Detail {
        Detail::Operations
    }

    fn watches(&self, site: SiteId) -> bool {
        self.launch.dynamic_shared > 0 && self.pointers.variables.contains_key(&site)
    }

    fn enter(&mut self, block: BlockId) {
        self.is_mixed |= self.is_open && self.block != block.index;
        (self.block, self.is_open) = (block.index, true);
    }

    fn operation(&mut self, operation: &Operation, _: &mut Vec<Objection>) -> bool {
        let site = operation.site;
        let Some(((name, is_array), values)) = self.pointers.variables.get(&site).zip(operation.outputs.first()) else {
            return true;
        };
        let value = values[operation.threads.first()];
        let is_agreed = operation.threads.count() > 1 && operation.threads.iter().all(|thread| values[thread] == value);
        let start = self.launch.kernel.offset_in_dynamic_shared(value).filter(|_| is_agreed || *is_array);
        self.current.remove(&site);
        if let Some(start) = start.filter(|_| self.ledger.parts.len() < MOST_PARTS) {
            let role = FxBuildHasher.hash_one(name);
            // A pointer that is made from an array stands for that, wherever it is declared.
            let twin = self.ledger.starts_in(&(start..start + 1)).next();
            let id = if *is_array { (start, role) } else { twin.unwrap_or((start, 0)) };
            let named = &mut self.ledger.declare(id, role, || site).name;
            if self.pointers.variables[named].1 {
                *named = site;
            }
            self.current.insert(site, id);
        }
        true
    }

    fn access(&mut self, access: &Access, _: &mut Vec<Objection>) {
        let Region::Shared { variable, .. } = access.region else { return };
        if self.ledger.parts.is_empty() || !self.launch.kernel.is_dynamic_shared(variable) {
            return;
        }
        let variables = self.pointers.accesses.get(&access.site).map_or(&[][..], |own| &own.variables);
        let part = variables.iter().rev().find_map(|site| self.current.get(site).copied());
        let kinds = [(false, access.kind != AccessKind::Write), (true, access.kind != AccessKind::Read)];
        for (writes, _) in kinds.into_iter().filter(|(_, does)| *does) {
            let touch = Touch { part, code: access.site.0.into(), writes, span: access.pattern.span() };
            self.ledger.note(&touch, |byte| Witness::find(access, self.block, byte).map(Some));
        }
    }

    fn leave(&mut self) -> bool {
        let suspects = self.ledger.crossings.iter().filter(|own| !self.is_mixed && self.ledger.is_suspect(own, false));
        if let Some(crossing) =
            suspects.min_by_key(|own| own.writes && !own.is_needed).filter(|_| self.found.is_empty())
        {
            let overrun = Overrun {
                bounds: crossing.from.0..crossing.into.0,
                end: crossing.end,
                names: [crossing.from, crossing.into].map(|part| self.name(part)),
                is_sized: false,
                matters: crossing.is_needed || !crossing.writes,
                was_overwritten: self.ledger.parts[&crossing.from].written_end > crossing.into.0,
                is_raced: false,
            };
            self.found
                .extend(self.launch.dynamic_shared_target().map(|target| crossing.witness.fault(target, overrun)));
        }
        (self.current, self.ledger, self.is_open) = Default::default();
        true
    }
}
