//! Register-to-register instructions: as vector operations where there are some, and otherwise lane by lane.

use super::builder::Builder;
use super::contract::Contractible;
use super::operands::{class_of, split_selector};
use super::{Lowered, malformed};
use crate::code::{Code, Numeric, ZERO};
use crate::lanes::ops::*;
use crate::lanes::{Class, LaneOp, Reg};
use isa::Kind;
use ptx::{Instruction, Operand, type_bits};
use std::sync::Arc;

#[derive(Clone, Copy)]
pub(super) struct Integer<'a> {
    pub ty: &'a str,
    pub bits: u32,
    pub signed: bool,
}

impl<'a> Integer<'a> {
    pub fn named(ty: &'a str) -> Option<Self> {
        let bits = ty.strip_prefix(['u', 's', 'b'])?.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?;
        Some(Self { ty, bits, signed: ty.starts_with('s') })
    }

    fn sized(self, narrow: &'static LaneOp, wide: &'static LaneOp) -> &'static LaneOp {
        if self.bits == 64 { wide } else { narrow }
    }

    /// From unsigned and signed 32-bit forms, then 64-bit ones.
    fn pick(self, forms: [&'static LaneOp; 4]) -> &'static LaneOp {
        forms[usize::from(self.bits == 64) * 2 + usize::from(self.signed)]
    }
}

impl Builder<'_, '_> {
    pub fn arithmetic(&mut self, instruction: &Instruction) -> Lowered {
        let words: Vec<&str> = instruction.mnemonic.split('.').collect();
        let Some((destination, operands)) = instruction.operands.split_first() else { return malformed() };
        let (Some((&ty, form)), false) = (words.split_last(), operands.is_empty()) else { return malformed() };
        if form.first() == Some(&"mov") {
            return self.move_(destination, &operands[0], ty);
        }
        if let (["div" | "rem"], Some(integer)) = (form, Integer::named(ty))
            && !matches!(operands.get(1), Some(Operand::Number(ptx::Number::Int(divisor))) if *divisor != 0)
        {
            let divisor = self.extended(operands, 1, integer)?;
            self.screen(divisor, Numeric::Divisor);
        }
        let result = match (Integer::named(ty), ty) {
            _ if matches!(destination, Operand::Pair(..)) => None,
            _ if form == ["selp"] => {
                let inputs = [self.nth(operands, 0, ty)?, self.nth(operands, 1, ty)?, self.nth(operands, 2, "pred")?];
                Some(self.apply(class_of(ty)?.select(), &inputs))
            }
            _ if form.first() == Some(&"cvt") => self.conversion(&words[1..], operands)?,
            (Some(integer), _) => match self.depot_array(instruction)? {
                Some(address) => Some(address),
                None => self.integer(form, integer, operands)?,
            },
            (_, "f32" | "f64") => self.float(form, ty, operands)?,
            (_, "f16" | "f16x2" | "bf16" | "bf16x2") => self.half(form, ty, operands)?,
            (_, "pred") => match form {
                ["and"] => Some(self.uniformly(&AND_PRED, operands, ty)?),
                ["or"] => Some(self.uniformly(&OR_PRED, operands, ty)?),
                ["xor"] => Some(self.uniformly(&XOR_PRED, operands, ty)?),
                ["not"] => Some(self.uniformly(&NOT_PRED, operands, ty)?),
                _ => None,
            },
            _ => None,
        };
        match result {
            Some(result) => {
                self.note_contractible(instruction);
                self.assign(Some(destination), result, form[0] == "cvt" && form[form.len() - 1].starts_with('s'))
            }
            None => self.lane_by_lane(instruction),
        }
    }

    /// Called when the instruction's operation is the last one emitted.
    fn note_contractible(&mut self, instruction: &Instruction) {
        self.draft.contractible.extend(Contractible::of(&instruction.mnemonic, self.draft.ops.len().wrapping_sub(1)));
    }

    /// Applies an operation to all the operands, which have one type.
    pub(super) fn uniformly(&mut self, op: &'static LaneOp, operands: &[Operand], ty: &str) -> Lowered<Reg> {
        let inputs = (0..op.sources.iter().flatten().count())
            .map(|index| self.nth(operands, index, ty))
            .collect::<Lowered<Vec<_>>>()?;
        Ok(self.apply(op, &inputs))
    }

    /// Gives the upper bits of a value under 32 bits their meaning.
    pub fn extend(&mut self, reg: Reg, bits: u32, signed: bool) -> Reg {
        match (bits, signed) {
            (8, true) => self.apply(&EXTEND_S8, &[reg]),
            (16, true) => self.apply(&EXTEND_S16, &[reg]),
            (8 | 16, false) => self.apply_with(&AND_32, reg, (1 << bits) - 1),
            _ => reg,
        }
    }

    pub(super) fn extended(&mut self, operands: &[Operand], index: usize, integer: Integer) -> Lowered<Reg> {
        let reg = self.nth(operands, index, integer.ty)?;
        Ok(self.extend(reg, integer.bits, integer.signed))
    }

    fn integer(&mut self, form: &[&str], integer: Integer, operands: &[Operand]) -> Lowered<Option<Reg>> {
        let Integer { ty, bits, signed } = integer;
        let narrow = |unsigned, signed_form| if signed { signed_form } else { unsigned };
        let modular = match form {
            _ if bits == 8 => return Ok(None),
            ["add"] => Some(integer.sized(&ADD_32, &ADD_64)),
            ["sub"] => Some(integer.sized(&SUB_32, &SUB_64)),
            ["mul", "lo"] => Some(integer.sized(&MUL_32, &MUL_64)),
            ["mad", "lo"] => Some(integer.sized(&MAD_32, &MAD_64)),
            ["and"] => Some(integer.sized(&AND_32, &AND_64)),
            ["or"] => Some(integer.sized(&OR_32, &OR_64)),
            ["xor"] => Some(integer.sized(&XOR_32, &XOR_64)),
            ["setp", "eq"] => Some(if bits == 16 { &EQ_16 } else { integer.sized(&EQ_32, &EQ_64) }),
            ["setp", "ne"] => Some(if bits == 16 { &NE_16 } else { integer.sized(&NE_32, &NE_64) }),
            ["shf", "l", "wrap"] if bits == 32 => Some(&FUNNEL_LEFT),
            ["shf", "r", "wrap"] if bits == 32 => Some(&FUNNEL_RIGHT),
            ["mul24", "lo"] if bits == 32 => Some(narrow(&MUL_U24, &MUL_S24)),
            ["prmt"] if bits == 32 => Some(&PERMUTE_BYTES),
            ["dp4a", "u32"] => Some(narrow(&DOT_UU, &DOT_US)),
            ["dp4a", "s32"] => Some(narrow(&DOT_SU, &DOT_SS)),
            ["abs"] if bits == 32 => Some(&ABS_S32),
            ["popc"] if bits == 32 => Some(&POPC_32),
            ["clz"] if bits == 32 => Some(&CLZ_32),
            _ => None,
        };
        if let Some(op) = modular {
            return self.uniformly(op, operands, ty).map(Some);
        }
        let less = integer.pick([&LT_U32, &LT_S32, &LT_U64, &LT_S64]);
        let at_most = integer.pick([&LE_U32, &LE_S32, &LE_U64, &LE_S64]);
        let (op, swapped) = match form {
            ["neg" | "not"] => {
                let from = self.constant(if form == ["not"] { u64::MAX } else { 0 }, class_of(ty)?);
                let value = self.nth(operands, 0, ty)?;
                return Ok(Some(self.apply(integer.sized(&SUB_32, &SUB_64), &[from, value])));
            }
            ["shl" | "shr"] => {
                let right = integer.pick([&SHR_U32, &SHR_S32, &SHR_U64, &SHR_S64]);
                let inputs = [self.extended(operands, 0, integer)?, self.nth(operands, 1, "u32")?];
                return Ok(Some(
                    self.apply(if form == ["shl"] { integer.sized(&SHL_32, &SHL_64) } else { right }, &inputs),
                ));
            }
            ["setp", "lt" | "lo"] => (less, false),
            ["setp", "gt" | "hi"] => (less, true),
            ["setp", "le" | "ls"] => (at_most, false),
            ["setp", "ge" | "hs"] => (at_most, true),
            ["min"] => (integer.pick([&MIN_U32, &MIN_S32, &MIN_U64, &MIN_S64]), false),
            ["max"] => (integer.pick([&MAX_U32, &MAX_S32, &MAX_U64, &MAX_S64]), false),
            ["mul" | "mad", "wide"] if bits == 16 => (&MUL_32, false),
            ["mul" | "mad", "wide"] if bits == 32 => (narrow(&MUL_WIDE_U32, &MUL_WIDE_S32), false),
            ["mul", "hi"] if bits == 32 => (narrow(&MUL_HI_U32, &MUL_HI_S32), false),
            ["div"] if bits == 32 => (narrow(&DIV_U32, &DIV_S32), false),
            ["rem"] if bits == 32 => (narrow(&REM_U32, &REM_S32), false),
            _ => return Ok(None),
        };
        let (a, b) = (self.extended(operands, 0, integer)?, self.extended(operands, 1, integer)?);
        let result = self.apply(op, &if swapped { [b, a] } else { [a, b] });
        if form[0] != "mad" {
            return Ok(Some(result));
        }
        let (add, ty) = if bits == 16 { (&ADD_32, "b32") } else { (&ADD_64, "b64") };
        let addend = self.nth(operands, 2, ty)?;
        Ok(Some(self.apply(add, &[result, addend])))
    }

    fn float(&mut self, form: &[&str], ty: &str, operands: &[Operand]) -> Lowered<Option<Reg>> {
        let single = ty == "f32";
        let (form, flushes) = form.strip_suffix(&["ftz"]).filter(|_| single).map_or((form, false), |form| (form, true));
        let sized = |narrow, wide| if single { narrow } else { wide };
        let (less, at_most, equal) = (sized(&LT_F32, &LT_F64), sized(&LE_F32, &LE_F64), sized(&EQ_F32, &EQ_F64));
        let op: &'static LaneOp = match form {
            ["add"] | ["add", "rn"] if flushes => &ADD_FTZ,
            ["sub"] | ["sub", "rn"] if flushes => &SUB_FTZ,
            ["mul"] | ["mul", "rn"] if flushes => &MUL_FTZ,
            ["div", "rn" | "full"] if flushes => &DIV_FTZ,
            ["fma" | "mad", "rn"] if flushes => &FMA_FTZ,
            ["fma", "rm"] if single && !flushes => &FMA_DOWN_F32,
            ["div", "full"] if single => &DIV_F32,
            ["div", "approx"] if single => &DIV_APPROX_F32,
            ["ex2", "approx"] if single => &EX2_F32,
            ["lg2", "approx"] if single => &LG2_F32,
            ["sin", "approx"] if single => &SIN_F32,
            ["cos", "approx"] if single => &COS_F32,
            ["add"] | ["add", "rn"] => sized(&ADD_F32, &ADD_F64),
            ["sub"] | ["sub", "rn"] => sized(&SUB_F32, &SUB_F64),
            ["mul"] | ["mul", "rn"] => sized(&MUL_F32, &MUL_F64),
            ["fma" | "mad", "rn"] => sized(&FMA_F32, &FMA_F64),
            ["div", "rn"] => sized(&DIV_F32, &DIV_F64),
            ["sqrt", "rn"] => sized(&SQRT_F32, &SQRT_F64),
            ["rcp", "rn"] => sized(&RCP_F32, &RCP_F64),
            ["sqrt", "approx"] if single => &SQRT_F32,
            ["rcp", "approx"] if single => &RCP_F32,
            ["rcp", "approx", "ftz"] if !single => &RCP_ROUGH_F64,
            ["rsqrt", "approx"] if single => &RSQRT_F32,
            ["neg"] => sized(&NEG_F32, &NEG_F64),
            ["abs"] => sized(&ABS_F32, &ABS_F64),
            ["min"] if single && operands.len() == 2 => &MIN_F32,
            ["max"] if single && operands.len() == 2 => &MAX_F32,
            ["setp", "eq" | "neu"] => equal,
            ["setp", "lt" | "gt" | "geu" | "leu"] => less,
            ["setp", "le" | "ge" | "gtu" | "ltu"] => at_most,
            _ => return Ok(None),
        };
        let flushes = flushes && !op.name.ends_with("FTZ");
        let mut inputs = Vec::new();
        for index in 0..op.sources.iter().flatten().count() {
            let input = self.nth(operands, index, ty)?;
            inputs.push(if flushes { self.apply(&FLUSH_F32, &[input]) } else { input });
        }
        if matches!(form, [_, "gt" | "ge" | "leu" | "ltu"]) {
            inputs.reverse();
        }
        let result = self.apply(op, &inputs);
        Ok(Some(match form {
            ["setp", unordered] if unordered.ends_with('u') => self.apply(&NOT_PRED, &[result]),
            _ if flushes && op.result == Class::Narrow => self.apply(&FLUSH_F32, &[result]),
            _ => result,
        }))
    }

    fn half(&mut self, form: &[&str], ty: &str, operands: &[Operand]) -> Lowered<Option<Reg>> {
        let ops = match form {
            ["add"] | ["add", "rn"] => [&ADD_F16, &ADD_BF16],
            ["sub"] | ["sub", "rn"] => [&SUB_F16, &SUB_BF16],
            ["mul"] | ["mul", "rn"] => [&MUL_F16, &MUL_BF16],
            ["fma", "rn"] => [&FMA_F16, &FMA_BF16],
            _ => return Ok(None),
        };
        self.uniformly(ops[usize::from(ty.starts_with('b'))], operands, "b32").map(Some)
    }

    fn move_(&mut self, destination: &Operand, source: &Operand, ty: &str) -> Lowered {
        let Some(bits) = type_bits(ty) else { return malformed() };
        let wanted = self.destinations(Some(destination))?.len() as u32;
        let given = match source {
            Operand::Vector(elements) => elements.len() as u32,
            Operand::Name(name) => self.parts(name).map_or(1, |parts| parts.len() as u32),
            _ => 1,
        };
        let values = match (given, wanted) {
            _ if given == wanted => self.sources(Some(source), if bits == 128 { "b64" } else { ty })?,
            (2.., _) if given % wanted.max(1) == 0 && wanted * 64 >= bits => {
                let parts = self.sources(Some(source), &format!("b{}", bits / given))?;
                parts.chunks((given / wanted) as usize).map(|parts| self.pack(parts, bits / given)).collect()
            }
            (_, 2..) if wanted.is_multiple_of(given.max(1)) && bits / wanted >= 8 => {
                let mut parts = Vec::new();
                for whole in self.sources(Some(source), &format!("b{}", bits / given.max(1)))? {
                    parts.extend((0..wanted / given).map(|index| self.extract(whole, index * bits / wanted)));
                }
                parts
            }
            _ => return malformed(),
        };
        self.assign_all(Some(destination), &values, false)
    }

    /// Joins parts of `bits` each, lowest first.
    pub fn pack(&mut self, parts: &[Reg], bits: u32) -> Reg {
        let [_, _, ..] = parts else { return parts.first().copied().unwrap_or(ZERO) };
        let (low, high) = parts.split_at(parts.len() / 2);
        let (half, low, high) = (low.len() as u32 * bits, self.pack(low, bits), self.pack(high, bits));
        match half {
            32 => self.apply(&JOIN_HALVES, &[low, high]),
            16 => self.apply(&JOIN_QUARTERS, &[low, high]),
            _ => {
                let inputs = [self.extend(low, 8, false), self.apply_with(&SHL_32, high, 8)];
                self.apply(&OR_32, &inputs)
            }
        }
    }

    /// A narrow register with the bits of `whole` from `first` up to the end of their word.
    pub fn extract(&mut self, whole: Reg, first: u32) -> Reg {
        let word = match self.class(whole) {
            Class::Wide => self.apply(if first < 32 { &NARROW } else { &HIGH_HALF }, &[whole]),
            _ => whole,
        };
        if first.is_multiple_of(32) { word } else { self.apply_with(&SHR_U32, word, (first % 32).into()) }
    }

    fn lane_by_lane(&mut self, instruction: &Instruction) -> Lowered {
        let selector = |operand: &Operand| match operand {
            Operand::Name(name) if self.declared(split_selector(name).0).is_some_and(|found| found.2.vector == 1) => {
                split_selector(name).1.to_string()
            }
            Operand::Negated(name) => format!("-{}", split_selector(name).1),
            _ => String::new(),
        };
        let selectors: Vec<String> = instruction.operands.iter().map(selector).collect();
        let of_sources: Vec<&str> = selectors[1..].iter().map(String::as_str).collect();
        let Some(scalar) = isa::decode(&instruction.mnemonic, &selectors[0], &of_sources) else { return malformed() };
        let mut inputs = Vec::new();
        for (index, &kind) in scalar.inputs.iter().enumerate() {
            inputs.push(self.nth(&instruction.operands, index + 1, type_name(kind))?);
        }
        inputs.extend(scalar.reads_carry.then_some(self.carry));
        let kinds = scalar.outputs.iter().take(if scalar.writes_carry { 1 } else { 2 });
        let mut outputs: Vec<Reg> =
            kinds.map(|&kind| Ok(self.temporary(class_of(type_name(kind))?))).collect::<Lowered<_>>()?;
        let (named, first) = (outputs.len(), scalar.outputs.first().copied());
        outputs.extend(scalar.writes_carry.then_some(self.carry));
        self.emit(Code::Scalar(Arc::new(scalar)), &outputs, &inputs);
        self.note_contractible(instruction);
        if let Some(Kind::Signed(bits)) = first {
            outputs[0] = self.extend(outputs[0], bits.into(), true);
        }
        self.assign_all(instruction.operands.first(), &outputs[..named], matches!(first, Some(Kind::Signed(_))))
    }

    /// Emits a function of registers that has no instruction of its own.
    pub fn computed(
        &mut self,
        class: Class,
        inputs: &[Reg],
        run: impl Fn(&[u64; 5]) -> u64 + Send + Sync + 'static,
    ) -> Reg {
        let scalar = isa::Scalar {
            inputs: Vec::new(),
            outputs: Vec::new(),
            reads_carry: false,
            writes_carry: false,
            run: Box::new(move |inputs| [run(inputs), 0]),
        };
        self.produce(Code::Scalar(Arc::new(scalar)), class, inputs)
    }
}

pub(super) fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Pred => "pred",
        Kind::Float(32) => "f32",
        Kind::Float(64) => "f64",
        Kind::Unsigned(64) | Kind::Signed(64) | Kind::Packed(64) => "b64",
        _ => "b32",
    }
}
