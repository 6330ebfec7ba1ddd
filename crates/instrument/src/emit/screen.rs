//! Notes the first NaN that any kernel computes and stores.
//!
//! A store costs one comparison, and no branch: the thread keeps the site, and tells of it as it ends.

use super::Writer;
use crate::SiteKind;
use crate::access::space_of;
use crate::calls::instructions;
use crate::device::FirstNan;
use crate::operands::{read, written};
use ptx::{Function, Instruction, Space};
use rustc_hash::FxHashMap;

const ARITHMETIC: [&str; 14] =
    ["add", "sub", "mul", "fma", "mad", "div", "rcp", "sqrt", "rsqrt", "ex2", "lg2", "sin", "cos", "cvt"];

#[derive(Clone, Copy)]
pub enum Float {
    Double,
    Single,
    /// One or two of 16 bits, with the bits of an infinity.
    Halves(u32),
}

impl Float {
    fn made_by(instruction: &Instruction) -> Option<Self> {
        let result = instruction.modifiers().find(|word| ptx::type_bits(word).is_some())?;
        match result {
            "f64" => Some(Float::Double),
            "f32" => Some(Float::Single),
            "f16" | "f16x2" => Some(Float::Halves(0x7c00)),
            "bf16" | "bf16x2" => Some(Float::Halves(0x7f80)),
            _ => None,
        }
    }
}

/// The registers that may hold a float which the function has computed itself.
pub fn computed_floats(function: &Function) -> FxHashMap<&str, Float> {
    let mut floats = FxHashMap::default();
    // The second pass follows the copies that a loop makes for its next round.
    for (_, instruction) in instructions(function).chain(instructions(function)) {
        let float = match instruction.opcode() {
            "mov" | "selp" => read(instruction).into_iter().find_map(|name| floats.get(name).copied()),
            opcode => Float::made_by(instruction).filter(|_| ARITHMETIC.contains(&opcode)),
        };
        floats.extend(written(instruction).into_iter().filter_map(|name| Some((name, float?))));
    }
    floats
}

impl<'a> Writer<'a> {
    fn screened(&self, at: usize) -> Vec<(&'a str, Float, u32)> {
        let is_global =
            |store: &&Instruction| store.opcode() == "st" && matches!(space_of(store), None | Some(Space::Global));
        // Nothing may come between the storing of a function's result and its return.
        let is_wanted = self.function.returns.is_empty();
        let stored = self.instruction(at).filter(|_| is_wanted).filter(is_global).map(read).unwrap_or_default();
        let typed =
            stored.into_iter().filter_map(|name| Some((name, *self.floats.get(name)?, self.provenance.bits(name)?)));
        let fits = |(_, float, bits): &(&str, Float, u32)| {
            matches!((float, bits), (Float::Double, 64) | (Float::Single, 32) | (Float::Halves(_), 16 | 32))
        };
        typed.filter(fits).collect()
    }

    fn screens_any(&self) -> bool {
        (0..self.statements().len()).any(|at| !self.screened(at).is_empty())
    }

    pub(super) fn start_screen(&mut self) {
        self.screens = self.screens_any();
        if self.screens {
            put!(self, ".reg .b32 %cw_nan; mov.u32 %cw_nan, 0;");
        }
    }

    /// Comes before the statement.
    pub(super) fn screen(&mut self, at: usize) {
        let Some(instruction) = self.instruction(at).filter(|_| self.screens) else { return };
        if matches!(instruction.opcode(), "ret" | "exit") {
            return self.tell_of_nan();
        }
        for (name, float, bits) in self.screened(at) {
            match float {
                Float::Double => put!(self, "setp.nan.f64 %cw_p, {name}, {name};"),
                Float::Single => put!(self, "setp.nan.f32 %cw_p, {name}, {name};"),
                Float::Halves(infinity) => {
                    let both = if bits == 16 { format!("{{{name}, {name}}}") } else { name.to_owned() };
                    // Anything above an infinity carries into the sign.
                    put!(self, "mov.b32 %cw_n, {both}; and.b32 %cw_n, %cw_n, 0x7fff7fff;");
                    put!(self, "add.u32 %cw_n, %cw_n, {};", (0x7fff - infinity) * 0x1_0001);
                    put!(self, "and.b32 %cw_n, %cw_n, 0x80008000; setp.ne.u32 %cw_p, %cw_n, 0;");
                }
            }
            if let Some(guard) = &instruction.guard {
                put!(self, "{}.pred %cw_q, {};", if guard.negated { "not" } else { "mov" }, guard.predicate);
                put!(self, "and.pred %cw_p, %cw_p, %cw_q;");
            }
            let site = self.site(at, SiteKind::Screened);
            put!(self, "@%cw_p mov.u32 %cw_nan, {};", site + 1);
        }
    }

    fn tell_of_nan(&mut self) {
        let (after, at) = (self.label(), FirstNan::AT);
        put!(self, "setp.eq.u32 %cw_p, %cw_nan, 0; @%cw_p bra {after};");
        self.load_context();
        put!(self, "ld.volatile.global.u64 %cw_a, [%cw_control+{at}]; setp.eq.u64 %cw_p, %cw_a, 0;");
        put!(self, "mov.b64 %cw_a, {{%cw_nan, %cw_launch}}; @%cw_p st.volatile.global.u64 [%cw_control+{at}], %cw_a;");
        put!(self, "{after}:");
    }
}
