//! Keeps bounds beside the pointers that have no fixed root, and lists the variables that such a one may point to.

use super::{CONTEXT, LAST_ARGUMENT, Writer};
use crate::calls::{Call, instructions};
use crate::device::{Claim, argument, variable_tag};
use crate::operands::written;
use crate::provenance::{Bounds, Source};
use crate::variables::FRAME_PREFIX;
use crate::{Root, Variable, Window};
use ptx::{Instruction, Space};

/// How many windows fit beside 4 KiB of the program's own arguments, with room to spare.
pub const MOST_WINDOWS: usize = 1024;
/// Local memory ends within this distance of any frame.
const LOCAL_REACH: u64 = 1 << 20;

impl<'a> Writer<'a> {
    pub(super) fn choose_tracked(&mut self) {
        let mut pending: Vec<&str> = self.all_accesses().map(|access| access.base).collect();
        while let Some(name) = pending.pop() {
            if self.provenance.bounds(name) == Bounds::Tracked && !self.tracked.contains_key(name) {
                self.tracked.insert(name, self.tracked.len());
                let definitions = self.provenance.definitions(name).iter();
                pending.extend(definitions.flat_map(|definition| self.provenance.source(name, definition).names()));
            }
        }
    }

    pub(super) fn prologue(&mut self) {
        put!(
            self,
            ".reg .b64 %cw_a, %cw_b, %cw_c, %cw_d, %cw_further, %cw_scopes; .reg .b32 %cw_m, %cw_n, %cw_odd, %cw_bytes, %cw_stack, %cw_site, %cw_polls;"
        );
        put!(self, ".reg .pred %cw_p, %cw_q, %cw_bad, %cw_freed;");
        if !self.tracked.is_empty() {
            put!(self, ".reg .b64 %cw_low<{0}>, %cw_high<{0}>;", self.tracked.len());
        }
        if self.function.is_kernel {
            CONTEXT.iter().for_each(|(ty, name)| put!(self, ".reg .{ty} {name};"));
            put!(self, "mov.u64 %cw_outer, 0; ld.param.u32 %cw_allowance, [{LAST_ARGUMENT}+{}];", argument::STACK);
        }
        self.frees = instructions(self.function).any(|(_, it)| Call::of(it).is_some_and(|call| call.callee == "free"));
        put!(self, "mov.u64 %cw_scopes, %cw_outer; setp.ne.u32 %cw_freed, 0, 0;");
        // A device function may be one round of its caller's spinning, so it looks at once.
        put!(self, "mov.u32 %cw_polls, {};", if self.function.is_kernel { 0 } else { -1 });
        self.charge_stack();
        if self.looks_up() {
            self.publish_variables();
        }
    }

    /// Whether the function, or one that it calls, may have to find a pointer's object by its value.
    pub(super) fn looks_up(&self) -> bool {
        let mut calls = instructions(self.function).filter_map(|(_, instruction)| Call::of(instruction));
        calls.any(|call| call.prototype.is_some() || self.around.calls.definition(call.callee).is_some())
            || self.all_accesses().any(|access| !matches!(self.provenance.bounds(access.base), Bounds::Fixed(_)))
    }

    /// Adds a link to `scopes`, so that pointers to this function's shared and local variables can be looked up.
    fn publish_variables(&mut self) {
        let mut named = self.provenance.named_variables();
        named.retain(|&index| {
            let variable = &self.checked.variables[index];
            variable.function.is_some() || variable.space == Space::Shared
        });
        let first_alloca = instructions(self.function).find(|(_, instruction)| instruction.opcode() == "alloca");
        let count = named.len() + usize::from(first_alloca.is_some());
        if count == 0 {
            return;
        }
        put!(self, ".local .align 8 .b8 __cuwhy_link[{}]; mov.u64 %cw_scopes, __cuwhy_link;", 16 + 24 * count);
        put!(self, "st.local.u64 [%cw_scopes], %cw_outer; st.local.u32 [%cw_scopes+8], {count};");
        for slot in 0..count {
            let tag = if let Some(&index) = named.get(slot) {
                self.variable_start(index, None, "%cw_a");
                self.variable_size(index, "%cw_b");
                // A frame comes after its arrays, and so stands only for the bytes before the first.
                let Variable { name, statement, .. } = &self.checked.variables[index];
                let is_frame = name.starts_with(FRAME_PREFIX) && statement.is_none();
                variable_tag(index, if is_frame { Claim::None } else { Claim::Forward })
            } else {
                // What `alloca` gives is not followed, so any local address must pass.
                put!(self, "cvta.local.u64 %cw_a, %cw_scopes; sub.u64 %cw_a, %cw_a, {LOCAL_REACH};");
                put!(self, "mov.u64 %cw_b, {};", 2 * LOCAL_REACH);
                Claim::None as u32
            };
            let entry = 16 + 24 * slot;
            put!(self, "st.local.u64 [%cw_scopes+{entry}], %cw_a; st.local.u64 [%cw_scopes+{}], %cw_b;", entry + 8);
            put!(self, "st.local.u32 [%cw_scopes+{}], {tag};", entry + 20);
        }
    }

    /// Sets `%cw_control` and `%cw_launch`. A kernel reloads them at each use, so that they hold no registers between.
    pub(super) fn load_context(&mut self) {
        if self.function.is_kernel {
            put!(self, "ld.param.u64 %cw_control, [{LAST_ARGUMENT}+{}];", argument::CONTROL);
            put!(self, "ld.param.u32 %cw_launch, [{LAST_ARGUMENT}+{}];", argument::LAUNCH);
        }
    }

    /// Puts a variable's address in a 64-bit register: in its own space if that is `space`, and otherwise generic.
    pub(super) fn variable_start(&mut self, index: usize, space: Option<Space>, into: &str) {
        let Variable { name, start, space: own, .. } = self.checked.variables[index].clone();
        put!(self, "mov.u64 {into}, {name};");
        if space != Some(own) {
            put!(self, "cvta.{}.u64 {into}, {into};", own.name());
        }
        if start != 0 {
            put!(self, "add.u64 {into}, {into}, {start};");
        }
    }

    pub(super) fn variable_size(&mut self, index: usize, into: &str) {
        match self.checked.variables[index].bytes {
            Some(bytes) => put!(self, "mov.u64 {into}, {bytes};"),
            None => put!(self, "mov.u32 %cw_m, %dynamic_smem_size; cvt.u64.u32 {into}, %cw_m;"),
        }
    }

    /// Loads the lowest and highest address that the host allows for a window.
    pub(super) fn load_window(&mut self, window: Window, [low, high]: [&str; 2]) {
        let index = self.windows.iter().position(|known| *known == window).unwrap_or(self.windows.len());
        if index == MOST_WINDOWS {
            return put!(self, "mov.u64 {low}, 1; mov.u64 {high}, 0;");
        }
        if index == self.windows.len() {
            self.windows.push(window);
        }
        let at = argument::WINDOWS + 16 * index;
        put!(self, "ld.param.u64 {low}, [{LAST_ARGUMENT}+{at}]; ld.param.u64 {high}, [{LAST_ARGUMENT}+{}];", at + 8);
    }

    /// The registers that hold a register's tracked bounds.
    pub(super) fn tracked_bounds(&self, name: &str) -> Option<[String; 2]> {
        self.tracked.get(name).map(|number| [format!("%cw_low{number}"), format!("%cw_high{number}")])
    }

    /// Puts bounds in two registers as generic addresses. `name` is where they are tracked, if they are.
    pub(super) fn load_bounds(&mut self, bounds: Bounds, name: &str, [low, high]: [&str; 2]) {
        match (bounds, self.tracked_bounds(name)) {
            (Bounds::Fixed(Root::Argument(argument)), _) => {
                self.load_window(Window { argument, reach: 0..0, alignment: 1 }, [low, high]);
            }
            (Bounds::Fixed(Root::Variable(index)), _) => {
                self.variable_start(index, None, low);
                self.variable_size(index, high);
                put!(self, "add.u64 {high}, {high}, {low};");
            }
            (_, Some([from_low, from_high])) => put!(self, "mov.u64 {low}, {from_low}; mov.u64 {high}, {from_high};"),
            (_, None) => put!(self, "mov.u64 {low}, 0; mov.u64 {high}, 0;"),
        }
    }

    pub(super) fn tracks_result(&self, instruction: &Instruction) -> bool {
        written(instruction).iter().any(|name| self.tracked.contains_key(name))
    }

    /// Brings the bounds of an instruction's results up to date.
    pub(super) fn track(&mut self, instruction: &'a Instruction) {
        for name in written(instruction) {
            let Some([low, high]) = self.tracked_bounds(name) else { continue };
            let (into, spare) = ([low.as_str(), high.as_str()], ["%cw_c", "%cw_d"]);
            let after = self.skip_unless_guard(instruction);
            match self.provenance.source(name, instruction) {
                Source::Constant | Source::Unknown => self.load_bounds(Bounds::Unknown, "", into),
                Source::Root(root) => self.load_bounds(Bounds::Fixed(root), "", into),
                Source::Same(other) => self.load_bounds(self.provenance.bounds(other), other, into),
                Source::Either(first, second) => {
                    self.load_bounds(self.provenance.bounds(second), second, spare);
                    self.load_bounds(self.provenance.bounds(first), first, into);
                    let choice = instruction.operands.last().map(ToString::to_string).unwrap_or_default();
                    put!(self, "selp.b64 {low}, {low}, %cw_c, {choice}; selp.b64 {high}, {high}, %cw_d, {choice};");
                }
                Source::LookUp(pointer) => {
                    self.load_context();
                    put!(self, "{{ .param .align 8 .b8 __cuwhy_pair[16];");
                    put!(
                        self,
                        "call (__cuwhy_pair), __cuwhy_bounds, (%cw_control, %cw_launch, %cw_scopes, {pointer});"
                    );
                    put!(self, "ld.param.b64 {low}, [__cuwhy_pair]; ld.param.b64 {high}, [__cuwhy_pair+8]; }}");
                }
                Source::Mapped(other) => {
                    self.load_bounds(self.provenance.bounds(other), other, into);
                    put!(self, "sub.u64 %cw_c, {name}, {other}; add.u64 {low}, {low}, %cw_c;");
                    put!(self, "add.u64 {high}, {high}, %cw_c;");
                }
            }
            if instruction.guard.is_some() {
                put!(self, "{after}:");
            }
        }
    }
}
