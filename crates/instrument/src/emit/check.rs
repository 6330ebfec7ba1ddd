//! The fast check of a group of accesses, and the slow check of one.

use super::Writer;
use crate::access::CheckedAccess;
use crate::device::code_of;
use crate::provenance::Bounds;
use crate::{Root, SiteKind, Window};
use ptx::{Guard, Instruction, Operand, Space, Statement};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Offsets further apart than this are checked separately, which keeps the sums in 32 bits.
const WIDEST_GROUP: i64 = 1 << 24;

/// Accesses at fixed distances from one value of a register, which one comparison covers.
pub struct Group<'a> {
    /// The member that needs most alignment. If it is aligned, all are.
    pub widest: CheckedAccess<'a>,
    pub guard: Option<&'a Guard>,
    pub reach: Range<i64>,
}

impl<'a> Group<'a> {
    pub fn of(access: CheckedAccess<'a>, guard: Option<&'a Guard>) -> Self {
        Group { widest: access, guard, reach: access.offset..access.offset.saturating_add(access.bytes.into()) }
    }

    /// Takes in another group if one check can cover both.
    pub fn absorb(&mut self, other: &Group<'a>) -> bool {
        let (mine, theirs) = (self.widest, other.widest);
        let fits = (mine.held_in, mine.space, self.guard) == (theirs.held_in, theirs.space, other.guard)
            && mine.offset.abs_diff(theirs.offset) < WIDEST_GROUP as u64
            && mine.offset.abs_diff(theirs.offset) % u64::from(mine.bytes.min(theirs.bytes)) == 0;
        if fits {
            self.widest = if theirs.bytes > mine.bytes { theirs } else { mine };
            self.reach = self.reach.start.min(other.reach.start)..self.reach.end.max(other.reach.end);
        }
        fits
    }
}

impl<'a> Writer<'a> {
    /// Whether an access needs no check: it is proved good, or nothing is known to check it against.
    pub(super) fn is_settled(&self, access: &CheckedAccess<'a>) -> bool {
        let by_name = self.provenance.bits(access.base).is_none();
        match self.provenance.bounds(access.base) {
            _ if by_name && access.space == Some(Space::Param) => true,
            Bounds::Fixed(Root::Variable(index)) => {
                let offset = self.provenance.constant_offset(access.base).and_then(|it| it.checked_add(access.offset));
                let end = offset.and_then(|it| u64::try_from(it).ok()).map(|it| it + u64::from(access.bytes));
                end.is_some() && end <= self.checked.variables[index].bytes && self.is_aligned(access)
            }
            _ if access.space == Some(Space::Param) || (by_name && access.base != "0") => true,
            Bounds::Unset | Bounds::Unknown => !matches!(access.space, None | Some(Space::Global)),
            Bounds::Fixed(Root::Argument(_)) | Bounds::Tracked => false,
        }
    }

    fn is_aligned(&self, access: &CheckedAccess) -> bool {
        self.provenance.alignment(access.base) >= access.bytes.into() && access.offset % i64::from(access.bytes) == 0
    }

    /// Puts the address, with `offset` for its own, in `%cw_a`. It is in the access's own space.
    fn address(&mut self, access: &CheckedAccess, offset: i64) {
        self.base_plus(access, offset);
        if access.is_further {
            put!(self, "add.s64 %cw_a, %cw_a, %cw_further;");
        }
    }

    fn base_plus(&mut self, access: &CheckedAccess, offset: i64) {
        let base = access.held_in;
        match (self.provenance.bits(access.base), self.provenance.bounds(access.base)) {
            (Some(32), _) => return put!(self, "add.s32 %cw_n, {base}, {}; cvt.u64.u32 %cw_a, %cw_n;", offset as i32),
            (None, Bounds::Fixed(Root::Variable(index))) if access.space.is_none() => {
                self.variable_start(index, None, "%cw_a");
            }
            _ => put!(self, "mov.b64 %cw_a, {base};"),
        }
        put!(self, "add.s64 %cw_a, %cw_a, {offset};");
    }

    fn generic_address(&mut self, access: &CheckedAccess, offset: i64) {
        self.address(access, offset);
        if let Some(space) = access.space.filter(|space| *space != Space::Global) {
            put!(self, "cvta.{}.u64 %cw_a, %cw_a;", space.name());
        }
    }

    /// Puts the distance from a variable's start to `base + offset` in `%cw_a`.
    /// Returns whether only its low 32 bits count, which are then in `%cw_n` too.
    fn distance(&mut self, access: &CheckedAccess, offset: i64, index: usize) -> bool {
        let own = self.checked.variables[index].space;
        // A device function's parameter, addressed by a register, is in local memory.
        let space = access.space.map(|space| if space == Space::Param { own } else { space });
        if space == Some(own) {
            self.address(access, offset);
        } else {
            self.generic_address(access, offset);
        }
        self.variable_start(index, space, "%cw_b");
        let short = space == Some(own) && own != Space::Global;
        if short {
            put!(self, "cvt.u32.u64 %cw_n, %cw_a; cvt.u32.u64 %cw_m, %cw_b; sub.s32 %cw_n, %cw_n, %cw_m;");
            put!(self, "cvt.s64.s32 %cw_a, %cw_n;");
        } else {
            put!(self, "sub.s64 %cw_a, %cw_a, %cw_b;");
        }
        short
    }

    /// Puts the low bits that must be zero in `%cw_odd`.
    fn misalignment(&mut self, access: &CheckedAccess) {
        if self.is_aligned(access) {
            return put!(self, "mov.u32 %cw_odd, 0;");
        }
        self.address(access, access.offset);
        put!(self, "cvt.u32.u64 %cw_odd, %cw_a; and.b32 %cw_odd, %cw_odd, {};", access.bytes - 1);
    }

    /// Sets `%cw_p` unless every access of the group is surely good.
    fn doubt(&mut self, group: &Group) {
        let (access, reach) = (&group.widest, group.reach.clone());
        let (aligned, span) = (self.is_aligned(access), reach.end - reach.start);
        self.misalignment(access);
        match (self.provenance.bounds(access.base), self.tracked_bounds(access.base)) {
            (Bounds::Fixed(Root::Variable(index)), _) => {
                let (bits, distance) =
                    if self.distance(access, reach.start, index) { (32, "%cw_n") } else { (64, "%cw_a") };
                match self.checked.variables[index].bytes.map(|bytes| bytes.saturating_sub(span as u64 - 1)) {
                    Some(starts) => put!(self, "setp.ge.u{bits} %cw_p, {distance}, {starts};"),
                    None => {
                        put!(self, "mov.u32 %cw_m, %dynamic_smem_size; sub.s32 %cw_m, %cw_m, {};", span - 1);
                        put!(self, "max.s32 %cw_m, %cw_m, 0; cvt.u64.u32 %cw_b, %cw_m;");
                        put!(
                            self,
                            "setp.ge.u{bits} %cw_p, {distance}, {};",
                            if bits == 32 { "%cw_m" } else { "%cw_b" }
                        );
                    }
                }
            }
            (Bounds::Fixed(Root::Argument(argument)), _) => {
                self.generic_address(access, 0);
                let alignment = if aligned { access.bytes.into() } else { 1 };
                self.load_window(Window { argument, reach, alignment }, ["%cw_c", "%cw_d"]);
                put!(self, "setp.lt.s64 %cw_p, %cw_a, %cw_c; setp.gt.or.s64 %cw_p, %cw_a, %cw_d, %cw_p;");
            }
            (_, Some([low, high])) => {
                self.generic_address(access, reach.start);
                put!(self, "setp.lt.s64 %cw_p, %cw_a, {low}; sub.s64 %cw_b, {high}, {span};");
                put!(self, "setp.gt.or.s64 %cw_p, %cw_a, %cw_b, %cw_p;");
                if self.frees {
                    put!(self, "or.pred %cw_p, %cw_p, %cw_freed;");
                }
            }
            (_, None) => put!(self, "setp.eq.u32 %cw_p, 0, 0;"),
        }
        if !aligned {
            put!(self, "setp.ne.or.u32 %cw_p, %cw_odd, 0, %cw_p;");
        }
    }

    /// Sets `%cw_bad` if the group is in doubt. Unless this is the `first` check, it also stays set.
    pub(super) fn fast_check(&mut self, group: &Group, first: bool) {
        self.doubt(group);
        if let Some(guard) = group.guard {
            put!(self, "{}.pred %cw_q, {};", if guard.negated { "not" } else { "mov" }, guard.predicate);
            put!(self, "and.pred %cw_p, %cw_p, %cw_q;");
        }
        put!(self, "{}", if first { "mov.pred %cw_bad, %cw_p;" } else { "or.pred %cw_bad, %cw_bad, %cw_p;" });
    }

    /// Writes these statements again, with each access checked on its own. `entries` are labels to put before some.
    pub(super) fn slow_copies(&mut self, run: Range<usize>, entries: &FxHashMap<usize, String>, rejoin: &str) {
        let (fault, start) = (self.label(), self.out.len());
        for at in run.clone() {
            entries.get(&at).iter().for_each(|entry| put!(self, "{entry}:"));
            match &self.statements()[at] {
                // A run's branches stay within it.
                Statement::Instruction(branch) if branch.opcode() == "bra" => put!(self, "{branch}_slow;"),
                Statement::Label(name) => put!(self, "{name}_slow:"),
                Statement::Instruction(instruction) if self.needs_check(at) => self.slow_copy(at, instruction, &fault),
                Statement::Instruction(instruction) => self.copy(instruction),
                _ => {}
            }
        }
        // Code that never comes back lets the GPU run the fast copy without preparing to reconverge.
        if run.into_iter().all(|at| self.is_checked_exactly(at)) {
            put!(self, "exit;")
        } else {
            put!(self, "bra {rejoin};")
        }
        if self.out[start..].contains(&format!("bra {fault};")) {
            put!(self, "{fault}:");
            self.record_and_exit();
        }
    }

    /// Writes an instruction so that it runs only if its accesses are good. Otherwise it may go to `fault`.
    fn slow_copy(&mut self, at: usize, instruction: &'a Instruction, fault: &str) {
        let after = self.skip_unless_guard(instruction);
        for access in self.accesses(at) {
            self.slow_check(at, &access, fault);
        }
        put!(self, "{after}:");
        self.screen(at);
        self.copy(instruction);
    }

    pub(super) fn slow_check(&mut self, at: usize, access: &CheckedAccess, fault: &str) {
        let root = if let Bounds::Fixed(root) = self.provenance.bounds(access.base) { Some(root) } else { None };
        let site = self.site(at, SiteKind::Access { direction: access.direction, bytes: access.bytes, root });
        match access.fewer {
            Some(Operand::Name(ignore)) if self.provenance.bits(ignore) == Some(1) => {
                put!(self, "selp.u32 %cw_bytes, 0, {}, {ignore};", access.bytes);
            }
            Some(count) => put!(self, "mov.b32 %cw_bytes, {count};"),
            None => put!(self, "mov.b32 %cw_bytes, {};", access.bytes),
        }
        self.misalignment(access);
        if let Some(Root::Variable(index)) = root {
            self.distance(access, access.offset, index);
            self.variable_size(index, "%cw_c");
            put!(self, "mov.u64 %cw_b, 0;");
        } else {
            self.generic_address(access, access.offset);
            self.load_bounds(self.provenance.bounds(access.base), access.base, ["%cw_b", "%cw_c"]);
        }
        if self.searches_inline || matches!(root, Some(Root::Variable(_))) {
            put!(self, "cvt.u64.u32 %cw_d, %cw_bytes; sub.s64 %cw_c, %cw_c, %cw_d;");
            put!(self, "setp.lt.s64 %cw_p, %cw_a, %cw_b; setp.gt.or.s64 %cw_p, %cw_a, %cw_c, %cw_p;");
            put!(self, "setp.ne.or.u32 %cw_p, %cw_odd, 0, %cw_p; setp.ne.and.u32 %cw_p, %cw_bytes, 0, %cw_p;");
            if !self.lean && matches!(root, Some(Root::Argument(_))) {
                self.load_context();
                put!(self, "{}", code_of(include_str!("../search.ptx")));
            }
            return put!(self, "mov.u32 %cw_site, {site}; @%cw_p bra {fault};");
        }
        self.load_context();
        put!(self, "add.u32 %cw_bytes, %cw_bytes, {};", 256 * (access.bytes - 1));
        put!(self, "call __cuwhy_check, (%cw_control, %cw_launch, %cw_scopes, {site}, %cw_bytes, %cw_b, %cw_a);");
    }

    /// Whether the fast check of a statement fails only for a bad access.
    fn is_checked_exactly(&self, at: usize) -> bool {
        self.accesses(at).iter().all(|access| self.is_exact(access))
    }

    pub(super) fn is_exact(&self, access: &CheckedAccess) -> bool {
        let bounds = self.provenance.bounds(access.base);
        access.fewer.is_none() && (self.lean || matches!(bounds, Bounds::Fixed(Root::Variable(_))))
    }
}
